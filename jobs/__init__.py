"""The stages of a build, and what is done with a built collection."""
