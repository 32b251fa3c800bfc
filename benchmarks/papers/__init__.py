"""Tests of the papers' claims, which `make reproduce-…` runs."""
