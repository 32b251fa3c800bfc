"""The extract stage: each shard's images become features, thumbnails and sizes."""

import os
import platform
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

from cbir import extractor
from cbir.errors import CbirError
from cbir.features import pack_frames
from cbir.jobs.erasure import erase_removed
from cbir.jobs.tasks import Build, Task, key_of, task
from cbir.options import ExtractOptions
from cbir.storage import formats, locations, pictures
from cbir.storage.ahead import ahead
from cbir.storage.catalogue import Entry
from cbir.storage.fetching import fetch
from cbir.storage.integrity import checksum
from cbir.storage.listing import locate
from cbir.storage.outputs import Output
from cbir.storage.remote import UnreachableError
from cbir.storage.shards import Extracted, Shard, ShardReader, write_extracted
from cbir.storage.store import Store

_STEP = "extract/shard"
# Why a file is skipped. Only one that could not be read is tried again by the next build.
BAD, UNREAD, NOT_AN_IMAGE = "bad", "unread", "other"
_FETCHERS = 3  # threads that read the next files while one is worked on
_LARGE_FILE = 10**8  # bytes; one that is skipped is not worth reading to its end
_FEW_BAD = 10  # so many undecodable files never fail a build, even if they are most of it


def extraction_key(shard: str, options: ExtractOptions) -> str:
    return key_of(_STEP, shard, options)


def extract(build: Build) -> None:
    options = build.options.extract

    def work(name: str, entries: list[Entry], donors: Sequence[Output], **more: Any) -> Task:
        given = {"root": build.listing.root, "entries": entries, "donors": donors, **more}
        return task(_STEP, _extract, name, options, weight=len(entries), **given)

    def donors(name: str) -> list[Output]:
        keys = (extraction_key(donor, options) for donor in build.plan.donors.get(name, ()))
        return [build.done[key] for key in keys if key in build.done]

    def one_by_one(name: str, entries: list[Entry]) -> Output:
        """Find the images that crash a worker, and make their shard from the others."""
        singles = [work(f"{name}/{entry.id}", [entry], donors(name)) for entry in entries]
        outputs = build.attempt("extract singly", "images", singles)
        crashed = [entry.id for entry, output in zip(entries, outputs, strict=True) if not output]
        if len(crashed) > max(3, len(entries) / 2) and not build.accept_losses:
            raise CbirError(
                "Workers die on most images, so the fault is likely theirs: too little memory, or "
                "a broken installation. To skip those images instead, pass --accept-losses."
            )
        donated = [output for output in outputs if output]
        return build.run_one("extract", work(name, entries, donated, crashed=crashed))

    # The largest first, so that the workers finish together.
    names = sorted(build.entries, key=lambda name: -sum(e.size for e in build.entries[name]))
    tasks = [work(name, build.entries[name], donors(name)) for name in names]
    outputs = dict(zip(names, build.attempt("extract", "images", tasks), strict=True))
    for name, entries in build.entries.items():
        build.shards[name] = Shard(outputs[name] or one_by_one(name, entries))
    erase_removed(build)
    build.keep(*(shard.features for shard in build.shards.values()))
    build.plan.donors = {}
    _take_stock(build)


def _extract(
    store: Store,
    folder: Path,
    shard: str,
    options: ExtractOptions,
    *,
    root: str,
    entries: list[Entry],
    donors: Sequence[Output],
    crashed: Sequence[int] = (),
) -> dict[str, Any]:
    images: dict[int, Extracted] = {}
    skipped = dict.fromkeys(crashed, _Skip(BAD, "it crashes the worker that decodes it"))
    many_frames: set[int] = set()
    for donor in donors:
        reader, contents = (
            ShardReader(store, Shard(donor)),
            dict(donor.summary["skipped_contents"]),
        )
        images |= {image.id: image for image in map(reader.extracted, range(len(reader.ids)))}
        skipped |= {
            i: _Skip(kind, why, contents.get(i, "")) for i, kind, why in donor.summary["skipped"]
        }
        many_frames.update(donor.summary["many_frames"])

    todo = [entry for entry in entries if entry.id not in images and entry.id not in skipped]
    for entry, (result, more_frames) in zip(todo, extract_files(root, todo, options), strict=True):
        if isinstance(result, _Skip):
            skipped[entry.id] = result
        else:
            images[entry.id] = result
            many_frames.update([entry.id] * more_frames)
    if todo and not images and not locations.is_remote(root) and not os.path.isdir(root):
        raise CbirError(f"A worker on {platform.node()} cannot see the images in {root}.")

    ours = [images[entry.id] for entry in entries if entry.id in images]
    left = {entry.id: skipped[entry.id] for entry in entries if entry.id not in images}
    write_extracted(folder, ours)
    return {
        "ids": [image.id for image in ours],
        "counts": [len(image.frames) for image in ours],
        "skipped": [[image, skip.kind, skip.reason] for image, skip in left.items()],
        "skipped_contents": [[image, skip.content] for image, skip in left.items() if skip.content],
        "many_frames": [image.id for image in ours if image.id in many_frames],
    }


class _Skip(NamedTuple):
    kind: str
    reason: str
    content: str = ""  # the file's checksum, so that a copy of it is not tried again


class _Loaded(NamedTuple):
    picture: pictures.Picture
    checksum: str
    file_size: int


def extract_files(
    root: str, entries: Sequence[Entry], options: ExtractOptions
) -> Iterator[tuple[Extracted | _Skip, bool]]:
    """Each file's result, and whether it has frames beyond the first."""
    files = ahead(lambda entry: fetch(locate(root, entry.path), entry.size), entries, _FETCHERS)
    for entry, file in zip(entries, files, strict=True):
        loaded = _load(entry, file, options)
        if isinstance(loaded, _Skip):
            yield loaded, False
        else:
            yield _describe(entry, loaded, options), loaded.picture.has_more_frames


def _load(entry: Entry, fetched: Future[IO[bytes]], options: ExtractOptions) -> _Loaded | _Skip:
    try:
        with fetched.result() as file:
            size = file.seek(0, os.SEEK_END)
            if entry.size and size != entry.size:
                return _Skip(UNREAD, _unread("its size changed after it was listed"))
            file.seek(0)
            picture = _decode(entry, file, options)
            if isinstance(picture, _Skip) and entry.size > _LARGE_FILE:
                return picture
            file.seek(0)
            content = checksum(file)
    except UnreachableError:
        raise
    except (OSError, MemoryError) as error:
        return _Skip(UNREAD, _unread(locations.describe(error)))
    return (
        picture._replace(content=content)
        if isinstance(picture, _Skip)
        else _Loaded(picture, content, size)
    )


def _decode(entry: Entry, file: IO[bytes], options: ExtractOptions) -> pictures.Picture | _Skip:
    try:
        picture = pictures.decode(file, partial(extractor.working_scale, options=options))
    except pictures.NotAnImageError as error:
        is_image = formats.is_named_as_image(locations.name_of(entry.path))
        return _Skip(BAD if is_image else NOT_AN_IMAGE, str(error))
    except pictures.BadImageError as error:
        return _Skip(BAD, str(error))
    # A sheet would match everything that it shows.
    return _Skip(BAD, "it is a contact sheet that cbir drew") if picture.is_sheet else picture


def _unread(cause: str) -> str:
    return f"could not be read, and will be tried again: {cause}"


def _describe(entry: Entry, loaded: _Loaded, options: ExtractOptions) -> Extracted:
    picture = loaded.picture
    grey, _ = picture.grey(extractor.working_scale(*picture.size, options))
    features = extractor.extract(grey, options)
    return Extracted(
        entry.id,
        loaded.checksum,
        loaded.file_size,
        picture.size,
        (grey.shape[1], grey.shape[0]),
        picture.orientation,
        picture.thumbnail(),
        pack_frames(features.frames, max(grey.shape)),
        features.descriptors,
    )


def _take_stock(build: Build) -> None:
    """Settle which images make up the collection, and stop if too few do."""
    listing = build.listing
    paths = {entry.id: entry.path for entries in build.entries.values() for entry in entries}
    failures = [(path, UNREAD, _unread(cause)) for path, cause in listing.blocked.items()]
    failures += [(path, UNREAD, cause) for path, cause in listing.absent.items()]
    others, features, many_frames = Counter(listing.others), 0, 0
    for shard in build.shards.values():
        summary = shard.features.summary
        for image, count in zip(summary["ids"], summary["counts"], strict=True):
            if image in paths:
                build.indexed[image] = paths[image]
                features += count
        many_frames += sum(image in paths for image in summary["many_frames"])
        failures += [(paths[i], kind, why) for i, kind, why in summary["skipped"] if i in paths]
    names = (locations.name_of(path) for path, kind, _ in failures if kind == NOT_AN_IMAGE)
    others.update(map(formats.extension, names))
    failures = sorted(failure for failure in failures if failure[1] != NOT_AN_IMAGE)
    build.report = {
        "images": len(build.indexed),
        "features": features,
        "skipped": [{"path": path, "reason": reason} for path, _, reason in failures],
        "other_files": dict(sorted(others.items())),
        "many_frames": many_frames,
    }

    root = locations.redacted(listing.root)
    example = f" For example, {failures[0][0]!r}: {failures[0][2]}." if failures else ""
    if not build.indexed:
        raise CbirError(f"No file in {root} could be read as an image.{example}")
    failed = len(failures) if len(failures) > _FEW_BAD else sum(f[1] == UNREAD for f in failures)
    if failed > len(build.indexed) and not build.accept_losses:
        raise CbirError(
            f"Most files in {root} failed: {len(failures):,}, against {len(build.indexed):,} read."
            f"{example} To build from the rest, pass --accept-losses."
        )
