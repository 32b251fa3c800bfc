"""Single numbers out of EXIF, and of other metadata that is laid out as a TIFF directory.

Pillow's parser warns at each flaw in a block, and Python cannot silence a warning in one thread
alone. Viewers ignore broken metadata, and so does this.
"""

import struct
from contextlib import suppress

PREFIX = b"Exif\0\0"
_BYTE_ORDERS = {b"II": "<", b"MM": ">"}
_INTEGER_TYPES = {1: "B", 3: "H", 4: "I", 8: "h", 9: "i"}
_ENTRY_BYTES = 12


def integer(block: bytes, tag: int) -> int | None:
    """A tag's value in the first directory, which is the main image's and not a thumbnail's."""
    while block.startswith(PREFIX):
        block = block.removeprefix(PREFIX)
    with suppress(KeyError, struct.error):
        order = _BYTE_ORDERS[block[:2]]
        (directory,) = struct.unpack_from(order + "I", block, 4)
        (entries,) = struct.unpack_from(order + "H", block, directory)
        for entry in range(entries):
            start = directory + 2 + entry * _ENTRY_BYTES
            found, kind, _, value = struct.unpack_from(order + "HHI4s", block, start)
            if found == tag:
                return int(struct.unpack_from(order + _INTEGER_TYPES[kind], value)[0])
    return None
