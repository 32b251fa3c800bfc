"""From users' files to their features and thumbnails, or to the reason why each is skipped."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from functools import partial
from typing import IO, NamedTuple

from cbir import extractor
from cbir.extractor.features import pack_frames
from cbir.options import ExtractOptions
from cbir.storage import locations
from cbir.storage.read_ahead import ahead
from cbir.storage.remote import UnreachableError
from cbir.storage.sources import extensions, pictures
from cbir.storage.sources.fetching import fetch
from cbir.storage.sources.listing import locate
from cbir.storage.workspace.contents.catalogue import Entry
from cbir.storage.workspace.contents.shard_summary import Fault, Skip
from cbir.storage.workspace.contents.shards import Extracted
from cbir.storage.workspace.integrity import checksum

_FETCHERS = 3  # threads that read the next files while one is worked on
_LARGE_FILE = 10**8  # bytes; one that is skipped is not worth reading to its end


class Outcome(NamedTuple):
    result: Extracted | Skip
    has_more_frames: bool = False


class _Loaded(NamedTuple):
    picture: pictures.Picture
    checksum: str
    file_size: int


def extract_files(
    root: str, entries: Sequence[Entry], options: ExtractOptions
) -> Iterator[Outcome]:
    files = ahead(lambda entry: fetch(locate(root, entry.path), entry.size), entries, _FETCHERS)
    for entry, file in zip(entries, files, strict=True):
        loaded = _load(entry, file, options)
        if isinstance(loaded, Skip):
            yield Outcome(loaded)
        else:
            yield Outcome(_describe(entry, loaded, options), loaded.picture.has_more_frames)


def unread(cause: str) -> Skip:
    return Skip(Fault.UNREAD, f"could not be read, and will be tried again: {cause}")


def _load(entry: Entry, fetched: Future[IO[bytes]], options: ExtractOptions) -> _Loaded | Skip:
    try:
        with fetched.result() as file:
            size = file.seek(0, os.SEEK_END)
            if entry.size and size != entry.size:
                return unread("its size changed after it was listed")
            file.seek(0)
            picture = _decode(entry, file, options)
            if isinstance(picture, Skip) and entry.size > _LARGE_FILE:
                return picture
            file.seek(0)
            content = checksum(file)
    except UnreachableError:
        raise
    except (OSError, MemoryError) as error:
        return unread(locations.describe(error))
    if isinstance(picture, Skip):
        return picture._replace(checksum=content)
    return _Loaded(picture, content, size)


def _decode(entry: Entry, file: IO[bytes], options: ExtractOptions) -> pictures.Picture | Skip:
    try:
        picture = pictures.decode(file, partial(extractor.working_scale, options=options))
    except pictures.NotAnImageError as error:
        is_image = extensions.is_named_as_image(locations.name_of(entry.path))
        return Skip(Fault.BAD if is_image else Fault.NOT_AN_IMAGE, str(error))
    except pictures.BadImageError as error:
        return Skip(Fault.BAD, str(error))
    if picture.is_sheet:  # it would match everything that it shows
        return Skip(Fault.BAD, "it is a contact sheet that cbir drew")
    return picture


def _describe(entry: Entry, loaded: _Loaded, options: ExtractOptions) -> Extracted:
    picture = loaded.picture
    grey, _ = picture.grey(extractor.working_scale(*picture.size, options))
    features = extractor.extract(grey, options)
    return Extracted(
        id=entry.id,
        checksum=loaded.checksum,
        file_size=loaded.file_size,
        size=picture.size,
        working_size=(grey.shape[1], grey.shape[0]),
        orientation=picture.orientation,
        thumbnail=picture.thumbnail(),
        frames=pack_frames(features.frames, max(grey.shape)),
        descriptors=features.descriptors,
    )
