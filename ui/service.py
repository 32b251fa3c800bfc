"""What the server holds between requests."""

import asyncio
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from copy import copy
from typing import Any, TypeVar

import cv2

from cbir.errors import CbirError, NotFoundError
from cbir.jobs.browsing import Indexed
from cbir.jobs.collection import Collection
from cbir.ui.background import DuplicatesJob
from cbir.ui.uploads import Uploads

Item = TypeVar("Item")
_REFRESH_SECONDS = 1


class Service:
    def __init__(self, collection: Collection) -> None:
        self.collection, self.uploads = collection, Uploads()
        self.duplicates = DuplicatesJob(copy(collection))
        self._looked = time.monotonic()
        # More searches at once than cores would only cost memory.
        self._pool = ThreadPoolExecutor(cv2.getNumberOfCPUs())

    async def compute(self, work: Callable[..., Item], *arguments: Any) -> Item:
        return await asyncio.wrap_future(self._pool.submit(work, *arguments))

    async def current(self) -> "Service":
        """With the latest build, which it keeps to even if another finishes during a request."""
        if time.monotonic() - self._looked > _REFRESH_SECONDS:
            self._looked = time.monotonic()
            with suppress(CbirError):  # what is open still answers
                await asyncio.to_thread(self.collection.refresh)
        collection = copy(self.collection)
        if self.duplicates.collection.snapshot is not collection.snapshot:
            self.duplicates.outdated = True
            self.duplicates = DuplicatesJob(copy(collection))
        pinned = copy(self)
        pinned.collection = collection
        return pinned

    def source(self, image: str) -> Indexed | bytes:
        if image.startswith("u"):
            return self.uploads[image]
        if not (image.isascii() and image.isdigit() and len(image) < 12):
            raise NotFoundError("Name an image by its id.")
        return self.collection.image(int(image))

    def facts(self, paths: Sequence[str]) -> list[dict[str, Any]]:
        return [image.to_json() for image in self.collection.images(paths)]
