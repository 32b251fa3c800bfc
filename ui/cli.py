"""The `cbir` command's arguments. Nothing heavy is imported until a command runs."""

import argparse
import gc
import os
import sys
from collections.abc import Sequence

import cbir
from cbir.errors import CbirError
from cbir.ui import streams

TYPE_CHECKING = False  # importing `typing` would slow `cbir --help`
if TYPE_CHECKING:
    from typing import NoReturn

_EXAMPLES = """examples:
  cbir build ~/photos photos.cbir
  cbir search photos.cbir query.jpg --box 120,80,640,560 --save hits.jpg
  cbir serve photos.cbir
"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> "NoReturn":
        self.exit(2, f"{self.prog}: {message}. See `{self.prog} --help`.\n")


def _build_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("images", metavar="IMAGES", help="a folder, a URL, or a text, CSV or Parquet list of paths")
    add("workspace", metavar="WORKSPACE", help="the folder or URL that will hold the collection")
    add("--until", metavar="STAGE", help="stop after a stage, such as extract or index")
    add("--preset", metavar="NAME", action="append", help="such as upright or compact")
    add("--config", metavar="FILE.toml", help="a file of options")
    add("--set", metavar="KEY=VALUE", action="append", default=[], help="see `cbir options`")
    _cluster_arguments(parser)
    add("--vocabulary", metavar="OTHER_WORKSPACE", help="use its model instead of learning one")
    add("--retry-skipped", action="store_true", help="try again the files found to be bad")
    add("--accept-losses", action="store_true", help="go on even if most files are gone or fail")


def _cluster_arguments(parser: argparse.ArgumentParser) -> None:
    where = parser.add_mutually_exclusive_group().add_argument
    where("--workers", metavar="N", type=int, help="local workers (default: one a core)")
    where("--cluster", metavar="ADDRESS_OR_SPEC", help="a scheduler, its file, or a TOML spec")


def _groups_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--level", metavar="NAME", default="verified", help="verified (default), fine or coarse")
    add("--outliers", action="store_true", help="list the images that are in no group instead")
    add("--save", metavar="FILE.jpg", help="draw a contact sheet of the largest groups")


def _duplicates_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--against", metavar="OTHER_IMAGES", help="find copies of these instead")
    add("--save", metavar="FILE.jpg", help="draw a contact sheet of the largest sets")
    add("--unjudged", action="store_true", help="list the images that could not be judged instead")
    add("--images", metavar="ROOT", help="where the collection's images are, if they have moved")
    _cluster_arguments(parser)


def _recipe_arguments(parser: argparse.ArgumentParser) -> None:
    from dataclasses import fields

    from cbir.option_fields import choices
    from cbir.recipe import Recipe

    add = parser.add_argument_group("how to search").add_argument
    for field in fields(Recipe):
        doc = field.metadata["doc"]
        default = "" if ";" in doc else f" The default is {field.default}."
        metavar = "|".join(choices(field)) or ("N" if isinstance(field.default, int) else "SHARE")
        flag = f"--{field.name.replace('_', '-')}"
        if field.type is bool:
            add(flag, action="store_true", help=doc)
        else:
            add(flag, metavar=metavar, help=doc + default)


def _search_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("images", metavar="IMAGE", nargs="*", default=[], help="a picture of what to look for")
    add(
        "--box",
        metavar="X1,Y1,X2,Y2",
        help="the object's corners, in pixels as a viewer shows them",
    )
    add("--queries", metavar="FILE.csv", help="many queries, with the columns path,x1,y1,x2,y2")
    add("--top", metavar="N", type=int, default=20, help="hits to show for each (default: 20)")
    add("--save", metavar="FILE.jpg", help="draw the query and its hits, with outlines")
    _recipe_arguments(parser)


def _evaluate_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("protocol", metavar="PROTOCOL", help="oxford, ukbench, holidays or labels")
    add("truth", metavar="TRUTH", nargs="?", help="oxford: its folder; labels: a CSV of path,label")
    add("--images", metavar="ROOT", help="where the collection's images are, if they have moved")
    add("--top", metavar="N", type=int, help="score only the first N hits")
    _recipe_arguments(parser)


def _export_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("what", metavar="WHAT", help="pairs, groups, duplicates, graph, matches, vectors or faiss")
    add("workspace", metavar="WORKSPACE", help="what `cbir build` made")
    add(
        "file", metavar="FILE", help="for groups, a folder or .csv; for duplicates, Parquet or .csv"
    )
    add("--overwrite", action="store_true", help="replace FILE if it exists")
    add("--images", metavar="ROOT", help="where the collection's images are, if they have moved")
    _cluster_arguments(parser)


def _serve_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("workspace", metavar="WORKSPACE", help="what `cbir build` made")
    add("--port", metavar="N", type=int, help="(default: 8765, or any if that is taken)")
    add("--images", metavar="ROOT", help="where the collection's images are, if they have moved")
    add("--host", metavar="ADDRESS", default="127.0.0.1", help="listen elsewhere, with a token")


def _workspace_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("workspace", metavar="WORKSPACE", help="what `cbir build` made")
    parser.add_argument("--json", action="store_true", help="print JSON Lines")


# Each command's summary, and the functions that add its arguments.
_COMMANDS = {
    "build": ("make a collection, or bring it up to date", [_build_arguments]),
    "search": ("find the pictures of an object", [_workspace_arguments, _search_arguments]),
    "serve": ("search and explore a collection in a web page", [_serve_arguments]),
    "groups": ("list the scenes in a collection", [_workspace_arguments, _groups_arguments]),
    "duplicates": ("find copies of one picture", [_workspace_arguments, _duplicates_arguments]),
    "info": ("show what a workspace holds, and which files were skipped", [_workspace_arguments]),
    "check": ("check every file of a workspace for damage", [_workspace_arguments]),
    "evaluate": (
        "score searches against ground truth",
        [_workspace_arguments, _evaluate_arguments],
    ),
    "export": ("write a collection's data for other tools", [_export_arguments]),
    "options": ("list the options of a build", []),
}


def _parse(words: list[str]) -> argparse.Namespace:
    if not words or words[0] not in _COMMANDS:
        parser = _Parser(
            prog="cbir",
            description="Find every picture of an object in a large collection of images.",
            epilog=_EXAMPLES,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        parser.add_argument("--version", action="version", version=f"cbir {cbir.__version__}")
        commands = parser.add_subparsers(metavar="COMMAND", required=True)
        for name, (summary, _) in _COMMANDS.items():
            commands.add_parser(name, help=summary)
        parser.parse_args(words or ["--help"])
        parser.error("name a command first")
    summary, additions = _COMMANDS[words[0]]
    parser = _Parser(prog=f"cbir {words[0]}", description=f"{summary[0].upper()}{summary[1:]}.")
    for add_arguments in additions:
        add_arguments(parser)
    # argparse would take a box that starts left of the image, -5,0,90,90, for a flag.
    for at in reversed([at for at, word in enumerate(words[:-1]) if word == "--box"]):
        words[at : at + 2] = [f"--box={words[at + 1]}"]
    return parser.parse_intermixed_args(words[1:])


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    arguments = _parse(words)
    # Our own threads and workers use the cores; a pool inside each would only fight them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        from cbir.ui import commands as actions

        status: int = getattr(actions, words[0])(arguments)
        sys.stdout.flush()
    except (CbirError, OSError) as error:
        return streams.complain(error)
    except KeyboardInterrupt:
        kept = " Finished work is kept: build again to go on." if words[0] == "build" else ""
        print(f"cbir: Interrupted.{kept}", file=sys.stderr)
        return 130
    return status


def run() -> "NoReturn":
    """As a process. Collecting garbage while modules load, or at the end, only costs time."""
    gc.set_threshold(200_000)
    streams.prepare()
    status = main()
    gc.freeze()
    sys.exit(status)
