"""Testing a published claim: a paired bootstrap over the queries."""

import argparse
from pathlib import Path

import numpy as np

HEADER = ["claim", "published", "difference here", "95% interval", "verdict"]


def claim(text, published, better, worse, digits=1):
    """A table's row on whether `better` beats `worse`, given each one's score for every query."""
    differences = np.subtract(better, worse)
    draws = np.random.default_rng(0).choice(differences, (10_000, len(differences))).mean(axis=1)
    low, high = np.percentile(draws, (2.5, 97.5))
    verdict = "higher" if low > 0 else "lower" if high < 0 else "no clear difference"
    interval = f"{low:+.{digits}f} to {high:+.{digits}f}"
    return text, published, f"{differences.mean():+.{digits}f}", interval, verdict


def parser_with_data(description):
    def folder(text):
        if not (Path(text) / "oxford" / "gt").is_dir():
            raise argparse.ArgumentTypeError(f"{text} has no oxford/gt: see docs/performance.md")
        return Path(text).resolve()

    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=folder)
    return parser
