"""Measurements of accuracy and speed. `make help` lists them."""
