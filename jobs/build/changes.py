"""Telling which known files are unchanged, renamed, changed or gone.

Copying gives files new stamps and tidying gives them new names, and neither may cost a new
extraction. So a file that could be a known one is compared with it by checksum.
"""

from collections import defaultdict
from collections.abc import Iterator

from cbir.jobs.build.state import Build
from cbir.storage.read_ahead import ahead
from cbir.storage.remote import UnreachableError
from cbir.storage.sources.fetching import fetch
from cbir.storage.sources.listing import Listing, locate
from cbir.storage.workspace.contents.catalogue import Entry
from cbir.storage.workspace.contents.shard_summary import Fault
from cbir.storage.workspace.contents.shards import Shard, ShardReader
from cbir.storage.workspace.integrity import checksum
from cbir.storage.workspace.store import Store

_READERS = 8  # threads


def surviving(build: Build, entries: list[Entry], extracted: dict[str, Shard]) -> dict[int, Entry]:
    """By id, those of `entries` whose content is still there, under their present names.

    `extracted` has the finished shards, by name. A file that is to be tried again does not survive.
    """
    listing = build.listing
    retried = {
        image
        for shard in extracted.values()
        for image, skip in shard.contents.skipped.items()
        if skip.fault is Fault.UNREAD or build.retry_skipped
    }
    kept, doubtful = {}, []
    for entry in entries:
        stamp = listing.files.get(entry.path)
        if stamp is None and _is_hidden_by_error(entry.path, listing):
            kept[entry.id] = entry
        elif entry.id in retried:
            continue
        elif entry.version and stamp == (entry.size, entry.version):
            kept[entry.id] = entry
        else:
            doubtful.append(entry)
    unclaimed = listing.files.keys() - {entry.path for entry in kept.values()}
    return kept | _found_by_content(build, doubtful, unclaimed, extracted)


def _is_hidden_by_error(path: str, listing: Listing) -> bool:
    """A file that gave an error, or whose folder did, is not known to be gone."""
    folders = (path[:at] for at, letter in enumerate(path) if letter == "/")
    return bool(listing.blocked) and any(p in listing.blocked for p in (path, *folders))


def _found_by_content(
    build: Build, entries: list[Entry], paths: set[str], extracted: dict[str, Shard]
) -> dict[int, Entry]:
    """The entries whose content one of `paths` now has."""
    files, known = build.listing.files, _stored_checksums(build.store, entries, extracted)
    waiting = {entry.path: entry for entry in entries if entry.id in known}
    sizes = {entry.size for entry in waiting.values()}
    candidates = sorted(path for path in paths if path in waiting or files[path].size in sizes)

    found, strays = {}, defaultdict(list)
    for path, content in _read_checksums(build, candidates):
        entry = waiting.get(path)
        if isinstance(content, OSError):
            if entry:  # it stays, until it can be read
                found[entry.id] = waiting.pop(path)
                build.listing.fail(path, content)
        elif entry and known[entry.id] == content:
            found[entry.id] = waiting.pop(path)._replace(**files[path]._asdict())
        else:
            strays[content].append(path)
    for entry in waiting.values():
        if renamed := strays[known[entry.id]]:
            path = renamed.pop(0)
            found[entry.id] = entry._replace(path=path, **files[path]._asdict())
    return found


def _stored_checksums(
    store: Store, entries: list[Entry], extracted: dict[str, Shard]
) -> dict[int, str]:
    """By id, those of the files in the entries' shards, as they were when they were extracted."""
    checksums: dict[int, str] = {}
    for name in {entry.shard for entry in entries} & extracted.keys():
        reader, contents = ShardReader(store, extracted[name]), extracted[name].contents
        checksums |= {image: reader.checksum(row) for row, image in enumerate(contents.ids)}
        checksums |= {i: skip.checksum for i, skip in contents.skipped.items() if skip.checksum}
    return checksums


def _read_checksums(build: Build, paths: list[str]) -> Iterator[tuple[str, str | OSError]]:
    def read(path: str) -> str | OSError:
        try:
            with fetch(locate(build.listing.root, path), build.listing.files[path].size) as file:
                return checksum(file)
        except UnreachableError:
            raise
        except OSError as error:
            return error

    if paths:
        with build.progress.step("scan contents", len(paths), "files") as advance:
            for path, content in zip(paths, ahead(read, paths, _READERS), strict=True):
                yield path, content.result()
                advance(1)
