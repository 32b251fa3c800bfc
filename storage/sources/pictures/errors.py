"""Why a file gives no picture."""

from cbir.errors import CbirError

MOST_PIXELS = 500_000_000


class BadImageError(CbirError):
    """The file was read, but its content cannot be used."""


class NotAnImageError(BadImageError):
    """The content is of no format that we accept."""


def too_large() -> BadImageError:
    return BadImageError(f"over the limit of {MOST_PIXELS // 10**6} megapixels")


def cut_short() -> BadImageError:
    return BadImageError("cannot be decoded: the file is truncated")
