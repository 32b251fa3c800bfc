"""The ranking methods. Each is a function, listed in `registry`, that scores the collection."""
