"""Writing the files that users ask for."""

import csv
import io
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is complete."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with draft.open("wb") as file:
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def utf8(path: str) -> str:
    """For a format that holds only UTF-8: a name's other bytes are written as escapes."""
    return os.fsencode(path).decode(errors="backslashreplace")


def path_cell(path: str) -> str:
    """A spreadsheet takes =1+1.jpg for a formula. ./=1+1.jpg is text, and the same path."""
    return utf8(path if path[0].isalpha() or path[0] == "/" else f"./{path}")


def spreadsheet(rows: Iterable[Iterable[object]]) -> bytes:
    """A CSV file in which no text is taken for a formula."""

    def inert(cell: object) -> object:
        risky = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{cell}" if risky else cell

    # Unquoted, a semicolon would start a new cell wherever it is the usual separator.
    writer = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(map(inert, row) for row in rows)
    return text.getvalue().encode("utf-8-sig")
