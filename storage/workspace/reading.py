"""Reading ranges of a workspace's files, locally or from a bucket, and refusing damaged ones."""

from collections.abc import Callable
from functools import lru_cache

from cbir.storage import locations, remote
from cbir.storage.workspace.array_files import Read, mapped
from cbir.storage.workspace.cache import Cache
from cbir.storage.workspace.integrity import Expected, changed_at

Refusal = Callable[[str], Exception]  # makes the error, given what is wrong with the file


def read_local(path: str, expected: Expected, refusal: Refusal, trusted: bool) -> Read:
    """Map a file. Unless it is `trusted`, each block is checked when it is first read."""
    try:
        whole, intact = mapped(path), _intact_blocks(path, changed_at(path))
    except FileNotFoundError:
        raise refusal("is missing") from None
    if len(whole) != expected.size:
        raise refusal("has the wrong size")

    def read(start: int, stop: int) -> memoryview:
        for first, last in () if trusted else expected.blocks_round(start, stop):
            if first not in intact:
                if not expected.holds(first, whole[first:last]):
                    raise refusal("is damaged")
                intact.add(first)
        return whole[start:stop]

    return read


@lru_cache(maxsize=4096)
def _intact_blocks(path: str, changed_at: int) -> set[int]:
    """Where the blocks start that this process has checked, so that its next task need not."""
    return set()


def read_remote(url: str, expected: Expected, refusal: Refusal, cache: Cache) -> Read:
    """Read a file through the cache: by block, or in one mapped piece for a long range."""

    def fetched(start: int, stop: int) -> bytes:
        try:
            data = remote.read(
                url, lambda fs, path: bytes(fs.cat_file(path, start=start, end=stop))
            )
        except OSError as error:
            if locations.is_not_found(error):
                raise refusal("is missing") from None
            raise
        if len(data) != stop - start:
            raise refusal("has the wrong size")
        if not expected.holds(start, memoryview(data)):
            raise refusal("is damaged")
        return data

    @lru_cache(maxsize=1)  # a file of one large block would be checked again for every row
    def piece(start: int, stop: int) -> memoryview:
        name = f"{expected.checksum}-{start}-{stop}"
        cached = cache.get(name)
        if cached is not None and len(cached) == stop - start and expected.holds(start, cached):
            return cached
        return cache.put(name, fetched(start, stop))

    def read(start: int, stop: int) -> memoryview:
        blocks = list(expected.blocks_round(start, stop))
        if not blocks:
            return memoryview(b"")
        first, last = blocks[0][0], blocks[-1][1]
        if len(blocks) == 2:  # a short range across a boundary, whose blocks others will want too
            data = memoryview(b"".join(piece(*block) for block in blocks))
        else:
            data = piece(first, last)
        return data[start - first : stop - first]

    return read
