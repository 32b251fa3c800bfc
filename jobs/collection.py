"""A built collection, as Python programs use it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from os.path import isdir
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar, Unpack

import cv2

from cbir.coordinates import OriginalPixels
from cbir.errors import CbirError, UsageError
from cbir.jobs import browsing, scenes
from cbir.jobs.search.pipeline import correspondences, search
from cbir.jobs.search.query import Query
from cbir.jobs.search.query_image import Source
from cbir.jobs.search.results import Results
from cbir.jobs.snapshot import Snapshot
from cbir.recipe import How, Recipe
from cbir.storage import locations
from cbir.storage.read_ahead import ahead
from cbir.storage.workspace.root_files import reaching
from cbir.storage.workspace.store import DamageError, Store

if TYPE_CHECKING:
    from distributed import Client

    from cbir.jobs.duplicates import Duplicates, DuplicateSet

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")
Request = tuple[Source, Sequence[float] | None]


class Collection:
    """A workspace, opened for searching. Threads may share one."""

    def __init__(self, workspace: locations.Place, images: locations.Place | None = None) -> None:
        self._images = None if images is None else locations.normalised(images)
        if self._images and not locations.is_remote(self._images) and not isdir(self._images):
            raise CbirError(f"There is no folder {self._images}.")
        self.shelves = browsing.Shelves(Snapshot(Store(workspace), images=self._images))

    @property
    def snapshot(self) -> Snapshot:
        return self.shelves.snapshot

    def __repr__(self) -> str:
        return f"<Collection of {len(self):,} images in {self.snapshot.store}>"

    def __len__(self) -> int:
        return int(self.snapshot.directory.alive.sum())

    @property
    def paths(self) -> list[str]:
        """The indexed images."""
        return self._reading(lambda snapshot: sorted(snapshot.directory.ids))

    def image(self, image: int | str) -> browsing.Indexed:
        """An indexed image, by its id or its path. It can be searched with."""
        return self._reading(browsing.indexed, image)

    def images(self, images: Sequence[int | str]) -> list[browsing.Indexed]:
        """Several at once, which is quicker, and has them all from one build."""
        return self._reading(lambda snapshot: [browsing.indexed(snapshot, each) for each in images])

    def picture(self, image: int | str, large: bool = False) -> bytes:
        """An upright JPEG: the thumbnail, or a `large` view if the original is there."""
        return self._reading(
            lambda snapshot: browsing.picture(snapshot, browsing.indexed(snapshot, image), large)
        )

    def refresh(self) -> bool:
        """Move on to the latest complete build. Returns whether that was a change."""
        latest = Snapshot(self.snapshot.store, images=self._images)
        changed = latest.manifest != self.snapshot.manifest
        if changed:
            self.shelves = browsing.Shelves(latest)
        return changed

    def recipe(self, **how: Unpack[How]) -> Recipe:
        """How a search with these keywords is done, with every default filled in."""
        return Recipe.of(self.snapshot.options.vectors.only, **how)

    def search(
        self,
        image: Source,
        box: Sequence[float] | None = None,
        top: int = 20,
        **how: Unpack[How],
    ) -> Results:
        """Find the pictures of what is in `image`, or in a box on it.

        Args:
            image: A path or URL, a file's bytes, a Pillow image, a grey or RGB array, or
                what `Collection.image` returns.
            box: x1, y1, x2, y2 in pixels of the full-size image as a viewer shows it.
            top: The most hits to return.
            how: `method`, `verify`, `expand`, `augment` and the other fields of
                `cbir.recipe.Recipe`, which are the flags of `cbir search`.
        """
        if not isinstance(top, Integral) or top < 1:
            raise UsageError(f"top must be 1 or more, not {top}.")

        def run(snapshot: Snapshot) -> Results:
            recipe = Recipe.of(snapshot.options.vectors.only, **how)
            results = search(snapshot, Query.of(snapshot, image, box), recipe, top)
            return replace(results, _html=partial(self._as_html, image))

        return self._reading(run)

    def search_many(
        self, requests: Iterable[Source | Request], top: int = 20, **how: Unpack[How]
    ) -> Iterator[Results | CbirError]:
        """Search for each image, or image and box, on every core, with the arguments of `search`.

        Yields in order. A query that fails yields its error, and the others go on.
        """

        def attempt(request: Source | Request) -> Results | CbirError:
            try:
                if isinstance(request, tuple | list) and len(request) == 2:
                    return self.search(request[0], request[1], top, **how)
                return self.search(request, None, top, **how)
            except CbirError as error:
                return error

        return (answer.result() for answer in ahead(attempt, requests, cv2.getNumberOfCPUs()))

    def compare(
        self,
        image: Source,
        other: int | str,
        box: Sequence[float] | None = None,
        mirror: bool = False,
    ) -> OriginalPixels:
        """The points that agree between a query and an indexed image: rows of x, y in each."""

        def run(snapshot: Snapshot) -> OriginalPixels:
            snapshot.require_local_features("Comparing points")
            query, theirs = Query.of(snapshot, image, box), browsing.indexed(snapshot, other)
            return correspondences(snapshot, query, theirs.id, mirror)

        return self._reading(run)

    def groups(self, level: str = "verified") -> list[scenes.Group]:
        """The scenes, largest first, at the level "verified", "fine" or "coarse"."""
        return self._reading(scenes.groups, level)

    def outliers(self, level: str = "verified") -> list[str]:
        """The images that are in no group."""
        return self._reading(scenes.outliers, level)

    def duplicates(
        self,
        against: locations.Place | None = None,
        *,
        workers: int | None = None,
        cluster: locations.Place | None = None,
        client: "Client | None" = None,
        progress: bool | Callable[[int], None] = True,
    ) -> "Duplicates":
        """Sets of copies within the collection; or, of the images in `against`, their copies in it.

        This runs on a cluster, and takes `workers`, `cluster`, `client` and `progress` as
        `cbir.build` does.
        """
        from cbir.jobs.duplicates import duplicates

        return self._reading(
            duplicates, against, workers=workers, cluster=cluster, client=client, progress=progress
        )

    def draw_groups(self, groups: Sequence[scenes.Group], path: locations.Place) -> None:
        """Save a contact sheet of up to ten images from each of the first hundred groups."""
        from cbir.jobs.export.sheets import save_groups

        self._reading(save_groups, groups, path)

    def draw_duplicates(self, sets: Sequence["DuplicateSet"], path: locations.Place) -> None:
        """Save a contact sheet of up to ten images from each of the first hundred sets."""
        from cbir.jobs.export.sheets import save_duplicates

        self._reading(save_duplicates, sets, path)

    def info(self) -> dict[str, Any]:
        """What `cbir info --json` prints."""
        from cbir.jobs.info import info

        return info(self.snapshot.store.url)

    def export(
        self, what: str, path: locations.Place, overwrite: bool = False, **where: Any
    ) -> list[str]:
        """Write one of the files of `cbir export`. Returns any notes on how to use it.

        For "duplicates", `where` is as in `Collection.duplicates`.
        """
        from cbir.jobs.export.registry import export

        return self._reading(export, what, path, overwrite, **where)

    def draw(self, searches: Sequence[tuple[Source, Results]], path: locations.Place) -> None:
        """Save a picture of each query image beside its results, with the matches outlined."""
        from cbir.jobs.export.sheets import save_results

        self._reading(save_results, searches, path)

    def _as_html(self, image: Source, results: Results) -> str:
        from cbir.jobs.export.sheets import as_html

        return self._reading(as_html, image, results)

    def _reading(
        self,
        work: Callable[Concatenate[Snapshot, Arguments], Answer],
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Answer:
        """Do something with the open build or, if a later one has cleared it away, with that."""
        while True:
            snapshot = self.snapshot
            try:
                if snapshot.has_been_written_to():  # opening it again checks what has changed
                    snapshot = Snapshot(snapshot.store, images=self._images)
                    self.shelves = browsing.Shelves(snapshot)
                with reaching(snapshot.store):
                    return work(snapshot, *arguments, **keywords)
            except DamageError:
                if not self.refresh() and self.snapshot is snapshot:
                    raise


def open(workspace: locations.Place, images: locations.Place | None = None) -> Collection:
    """Open a workspace, a folder or an fsspec URL, for searching.

    Its images are not needed. If they have moved, `images` says where they now are.
    """
    return Collection(workspace, images)
