"""Connecting to Dask, and running sharded work on it."""
