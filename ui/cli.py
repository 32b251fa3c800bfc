"""The `cbir` command's arguments. Nothing heavy is imported until a command runs."""

import argparse
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

import cbir
from cbir.errors import CbirError, UsageError

_EXAMPLES = """examples:
  cbir build ~/photos photos.cbir
  cbir search photos.cbir query.jpg --box 120,80,640,560 --save hits.jpg
"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See `{self.prog} --help`.\n")


def _build_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("images", metavar="IMAGES", help="a folder, a URL, or a text, CSV or Parquet list of paths")
    add("workspace", metavar="WORKSPACE", help="the folder or URL that will hold the collection")
    add("--until", metavar="STAGE", help="stop after scan, extract, train, encode, index or graph")
    add("--preset", metavar="NAME", help="`upright` is more accurate if no image is turned")
    add("--config", metavar="FILE.toml", help="a file of options")
    add("--set", metavar="KEY=VALUE", action="append", default=[], help="see `cbir options`")
    where = parser.add_mutually_exclusive_group().add_argument
    where("--workers", metavar="N", type=int, help="local workers (default: one a core)")
    where("--cluster", metavar="ADDRESS_OR_SPEC", help="a scheduler, its file, or a TOML spec")
    add("--vocabulary", metavar="OTHER_WORKSPACE", help="use its model instead of learning one")
    add("--retry-skipped", action="store_true", help="try again the files found to be bad")
    add("--accept-losses", action="store_true", help="go on even if most files are gone or fail")


def _recipe_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--method", metavar="NAME", help="asmk (default) or vlad")
    add("--verify", metavar="N", type=int, help="check the geometry of the N best (asmk: 200)")
    add("--expand", metavar="NAME", help="diffusion (default with asmk) or none")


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


def _parsers() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    parser = _Parser(
        prog="cbir",
        description="Find every picture of an object in a large collection of images.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"cbir {cbir.__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)

    def command(name: str, summary: str, reads: bool = True) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        if reads:
            added.add_argument("workspace", metavar="WORKSPACE", help="what `cbir build` made")
            added.add_argument("--json", action="store_true", help="print JSON Lines")
        return added

    _build_arguments(command("build", "make a collection, or bring it up to date", reads=False))
    _search_arguments(command("search", "find the pictures of an object"))
    command("info", "show what a workspace holds, and which files were skipped")
    command("check", "check every file of a workspace for damage")
    _evaluate_arguments(command("evaluate", "score searches against ground truth"))
    command("options", "list the options of a build", reads=False)
    return parser, dict(commands.choices)


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    parser, commands = _parsers()
    if not words or words[0] not in commands:
        parser.parse_args(words or ["--help"])
    arguments = commands[words[0]].parse_intermixed_args(words[1:])
    # Our own threads and workers use the cores; a pool inside each would only fight them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        from cbir.ui import commands as actions

        status: int = getattr(actions, words[0])(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (CbirError, OSError) as error:
        return complain(error)
    except KeyboardInterrupt:
        kept = " Finished work is kept: build again to go on." if words[0] == "build" else ""
        print(f"cbir: Interrupted.{kept}", file=sys.stderr)
        return 130
    return status


def complain(error: Exception) -> int:
    """Print an error as one line, and return its exit status."""
    from cbir.jobs.wording import printable
    from cbir.storage.locations import redacted

    print(f"cbir: {printable(redacted(str(error)))}", file=sys.stderr)
    return 2 if isinstance(error, UsageError) else 1
