"""What `make run` does round a build: `demo FOLDER` before it, `search WORKSPACE` after."""

import os
import shlex
import sys
from pathlib import Path

import numpy as np

import cbir
from cbir.jobs.demo import make_demo
from cbir.jobs.messages import printable
from cbir.storage.sources.listing import locate
from cbir.ui.cli import main

_SHEET = "hits.jpg"


def show_a_search(workspace: str) -> int:
    """Search for the middle of the best linked image, and say how to go on."""
    snapshot = cbir.open(workspace).snapshot
    directory = snapshot.directory
    links = 0 if snapshot.options.vectors.only else np.diff(snapshot.adjacency.first)
    image = int(np.argmax((1 + links) * directory.alive))
    width, height = directory.size(image)
    box = f"{width // 5},{height // 5},{width - width // 5},{height - height // 5}"
    query = locate(snapshot.manifest.plan.images, directory.path(image))
    words = ["search", workspace, query, "--box", box, "--top", "9", "--save", _SHEET]
    command = shlex.quote(os.path.relpath(Path(sys.executable).with_name("cbir")))
    print(f"\n$ {command} {printable(shlex.join(words))}", flush=True)
    status = main(words)
    if status == 0:
        print(
            f"\nOpen {_SHEET} to see these hits outlined. Next:\n"
            f"  {command} search {shlex.quote(workspace)} PHOTO.jpg --box X1,Y1,X2,Y2\n"
            f"  {command} serve {shlex.quote(workspace)}\n"
            f"  {command} groups {shlex.quote(workspace)}\n"
            "  make run IMAGES=~/photos"
        )
    return status


if __name__ == "__main__":
    if sys.argv[1] == "demo":
        make_demo(Path(sys.argv[2]))
    else:
        sys.exit(show_a_search(sys.argv[2]))
