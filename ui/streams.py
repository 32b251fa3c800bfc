"""The command's standard output and error.

A reader may leave early, as under `| head`. That must cost only the text that it did not want:
the command still writes its files, and exits with its true status.
"""

import io
import sys

from cbir.errors import UsageError

TYPE_CHECKING = False  # importing `typing` would slow `cbir --help`
if TYPE_CHECKING:
    from typing import TextIO

    from _typeshed import ReadableBuffer


class _Pipe(io.FileIO):
    abandoned = False

    def write(self, data: "ReadableBuffer") -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            self.abandoned = True
            return memoryview(data).nbytes


def prepare() -> None:
    """Make both streams take any file name, and outlast their readers."""
    sys.stdout, sys.stderr = _lasting(sys.stdout), _lasting(sys.stderr)


def _lasting(stream: "TextIO") -> "TextIO":
    buffer = stream.buffer
    if not stream.isatty():
        buffer = io.BufferedWriter(_Pipe(stream.fileno(), "w", closefd=False))
    return io.TextIOWrapper(buffer, stream.encoding, "backslashreplace", line_buffering=True)


def is_abandoned() -> bool:
    """Whether nobody reads the output any more."""
    pipe = getattr(sys.stdout.buffer, "raw", None)
    return isinstance(pipe, _Pipe) and pipe.abandoned


def complain(error: Exception) -> int:
    """Print an error as one line, and return its exit status."""
    from cbir.jobs.messages import printable
    from cbir.storage.locations import redacted

    print(f"cbir: {printable(redacted(str(error)))}", file=sys.stderr)
    return 2 if isinstance(error, UsageError) else 1
