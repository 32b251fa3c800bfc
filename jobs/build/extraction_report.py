"""After extraction: settle which images make up the collection, and stop if too few do."""

from collections import Counter

from cbir.errors import CbirError
from cbir.jobs.build.state import Build
from cbir.jobs.extract_files import unread
from cbir.storage import locations
from cbir.storage.sources import extensions
from cbir.storage.workspace.contents.directory import Report
from cbir.storage.workspace.contents.shard_summary import Fault, Skip

_FEW_BAD = 10  # so many undecodable files never fail a build, even if they are most of it


def take_stock(build: Build) -> None:
    listing = build.listing
    paths = {entry.id: entry.path for entries in build.entries.values() for entry in entries}
    skips = [(path, unread(cause)) for path, cause in listing.blocked.items()]
    skips += [(path, Skip(Fault.UNREAD, cause)) for path, cause in listing.absent.items()]
    features = many_frames = 0
    for contents in (shard.contents for shard in build.shards.values()):
        for image, count in zip(contents.ids, contents.counts, strict=True):
            if image in paths:
                build.indexed[image] = paths[image]
                features += count
        many_frames += sum(image in paths for image in contents.many_frames)
        skips += [(paths[i], skip) for i, skip in contents.skipped.items() if i in paths]

    others, failures = Counter(listing.others), []
    for path, skip in sorted(skips):
        if skip.fault is Fault.NOT_AN_IMAGE:
            others[extensions.extension(locations.name_of(path))] += 1
        else:
            failures.append((path, skip))
    build.report = Report(
        images=len(build.indexed),
        features=features,
        skipped=[{"path": path, "reason": skip.reason} for path, skip in failures],
        other_files=dict(sorted(others.items())),
        many_frames=many_frames,
    )
    _require_enough(build, failures)


def _require_enough(build: Build, failures: list[tuple[str, Skip]]) -> None:
    root, example = locations.redacted(build.listing.root), ""
    if failures:
        path, skip = failures[0]
        example = f" For example, {path!r}: {skip.reason}."
    if not build.indexed:
        raise CbirError(f"No file in {root} could be read as an image.{example}")
    unreadable = sum(skip.fault is Fault.UNREAD for _, skip in failures)
    failed = len(failures) if len(failures) > _FEW_BAD else unreadable
    if failed > len(build.indexed) and not build.accept_losses:
        raise CbirError(
            f"Most files in {root} failed: {len(failures):,}, against {len(build.indexed):,} read."
            f"{example} To build from the rest, pass --accept-losses."
        )
