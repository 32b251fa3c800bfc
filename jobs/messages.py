"""Putting facts into words that are safe to print."""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cbir.storage.workspace.contents.directory import Report


def amount(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def size(count: float) -> str:
    """A number of bytes."""
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6)):
        if count >= scale:
            return f"{count / scale:,.1f} {unit}"
    return f"{count / 1e3:.0f} kB"


def left_out(report: "Report", most: int | None = None) -> Iterator[str]:
    """In words, what is not indexed, naming at most `most` skipped files."""
    skipped = report.skipped
    if skipped:
        yield f"Skipped files: {len(skipped):,}"
    for file in skipped[:most]:
        yield f"  {printable(file['path'])}: {printable(file['reason'])}"
    if most is not None and len(skipped) > most:
        yield f"  and {len(skipped) - most:,} more, which `cbir info` lists"
    if others := Counter(report.other_files):
        kinds = ", ".join(
            f"{count:,} {printable(kind)}" for kind, count in others.most_common(most)
        )
        more = ", and others" if most is not None and len(others) > most else ""
        yield f"Not images, so not indexed: {kinds}{more}"
    if count := report.many_frames:
        yield f"Files with several frames or pages, indexed by their first: {count:,}"


def printable(text: str) -> str:
    """A file's name may hold a newline, a terminal's escape codes, or bytes that are no text."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
