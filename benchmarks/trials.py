"""Laying out the trials' collections, and running the command on them.

DATA holds `oxford/images`, `oxford/gt`, `distractors`, `ukbench` and `scenes`.
"""

import compileall
import os
import shutil
import subprocess
import sys
import tempfile
import time
from itertools import chain
from pathlib import Path

# Where these are set they slow OpenBLAS, and every system is compared without them.
for _name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(_name, None)
os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

# As pip does when it installs, in case Python has been told to keep no bytecode.
for _name in ("cbir", "storage", "cluster", "jobs", "ui"):
    compileall.compile_dir(Path(__file__).parents[1] / _name, quiet=1)

COMMAND = Path(sys.executable).with_name("cbir")


def oxford_queries(data):
    """Each query's image and box."""
    lines = [path.read_text().split() for path in sorted(data.glob("oxford/gt/*_query.txt"))]
    images = data / "oxford" / "images"
    return [(images / f"{n.removeprefix('oxc1_')}.jpg", [*map(float, box)]) for n, *box in lines]


def members(data, trial):
    oxford, others = (
        sorted(data.glob(f"{name}/*.jpg")) for name in ("oxford/images", "distractors")
    )
    queries = {path for path, _ in oxford_queries(data)}
    return {
        "oxford": oxford + others,
        "oxford-strict": [path for path in oxford if path not in queries] + others,
        "ukbench": sorted(data.glob("ukbench/*.jpg")),
        "scenes": sorted(data.glob("scenes/*/*.jpg")) + others,
    }[trial]


def lay(data, paths, folder):
    """Copy into `folder` those of `paths` that are not there yet."""
    for path in paths:
        target = folder / path.relative_to(data)
        if not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, target)
    return folder


def timed(*command):
    """The wall time of a whole process."""
    start = time.perf_counter()
    done = subprocess.run([*map(str, command)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - start


def cbir_command(*words):
    return timed(COMMAND, *words)


def built(images, *more):
    """The collection of a folder, in a workspace beside it, and the seconds that its build took."""
    import cbir

    taken = cbir_command("build", images, workspace := images.with_suffix(".cbir"), *more)
    return cbir.open(workspace), taken


def seconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def print_table(header, rows):
    for row in chain([header, ["---"] * len(header)], rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()


def run_parts(description, parts):
    """Print one table from the rows that each part yields, given the data and a scratch folder."""
    from benchmarks.claims import parser_with_data

    parser = parser_with_data(description)
    parser.add_argument("--only", choices=parts, action="append")
    arguments = parser.parse_args()

    def rows():
        for name in arguments.only or parts:
            with tempfile.TemporaryDirectory() as folder:
                yield from parts[name](arguments.data, Path(folder))

    print_table(["what", "target", "measured"], rows())
