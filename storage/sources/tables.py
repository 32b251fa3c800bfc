"""Reading the CSV and TOML files that people write."""

import csv
import io
import tomllib
from contextlib import suppress
from typing import Any, NamedTuple

from cbir.errors import CbirError
from cbir.storage import locations


class Row(NamedTuple):
    line: int
    cells: dict[str, str]


def read_text(place: str, errors: str = "strict") -> str:
    shown = locations.redacted(place)
    try:
        text = locations.read_bytes(place).decode("utf-8-sig", errors)
    except OSError as error:
        raise CbirError(f"Cannot read {shown}: {locations.describe(error)}") from error
    except UnicodeDecodeError:
        text = None
    if text is None or "\0" in text:
        raise CbirError(f"{shown} is not UTF-8 text. Save it with the encoding UTF-8.")
    return text


def read_toml(place: locations.Place) -> dict[str, Any]:
    place = locations.normalised(place)
    try:
        return tomllib.loads(read_text(place))
    except tomllib.TOMLDecodeError as error:
        raise CbirError(f"{locations.redacted(place)} is not valid TOML: {error}") from None


def read_csv(place: str, known: tuple[str, ...]) -> list[Row]:
    """The rows of a table whose header has the column `known[0]`.

    The `known` columns are matched in any letter case; the others keep their names. The header
    decides the separator. Anything above it, and blank rows, are passed over.
    """
    text, shown = read_text(place), locations.redacted(place)
    for separator in ",;\t|":
        lines = io.StringIO(text, newline="")
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
        with suppress(csv.Error):
            if header := next(
                (r for r in reader if known[0] in (c.strip().lower() for c in r)), []
            ):
                break
    else:
        raise CbirError(f"{shown} has no header with a column named {known[0]!r}.")
    try:
        body = [(reader.line_num, row) for row in reader]
    except csv.Error as error:
        raise CbirError(f"{shown} has a stray quote by line {reader.line_num}: {error}.") from None

    names = [c.strip().lower() if c.strip().lower() in known else c.strip() for c in header]
    if repeated := [name for name in names if name and names.count(name) > 1]:
        raise CbirError(f"{shown} has two columns named {repeated[0]!r}.")
    rows = []
    for line, row in body:
        cells = [cell.strip() for cell in row]
        if any(cells[len(names) :]):
            raise CbirError(
                f"{shown}, line {line} has more cells than the header. "
                f"Put quotes round a value that contains {separator!r}."
            )
        if any(cells) and row != header:
            cells += [""] * (len(names) - len(cells))
            rows.append(Row(line, {n: c for n, c in zip(names, cells, strict=False) if n}))
    if nameless := [row.line for row in rows if not row.cells[known[0]]]:
        raise CbirError(f"{shown}, line {nameless[0]} has no {known[0]}.")
    return rows
