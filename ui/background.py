"""Finding duplicates takes a pass over the collection, so the page starts it and then watches."""

import logging
from threading import Thread
from typing import TYPE_CHECKING, Any

from cbir.errors import CbirError
from cbir.jobs.collection import Collection

if TYPE_CHECKING:
    from cbir.jobs.duplicates import Duplicates


class DuplicatesJob:
    def __init__(self, collection: Collection) -> None:
        self.collection, self.outdated = collection, False
        self.found: Duplicates | None = None
        self.state: dict[str, Any] = {"state": "idle"}

    def start(self) -> None:
        if self.state["state"] in ("idle", "failed"):
            self._advance(0)
            Thread(target=self._run, daemon=True).start()

    def _advance(self, done: int) -> None:
        if self.outdated:
            raise CbirError("The collection has changed.")
        # The first step counts every image, and the later ones start again from nothing.
        done = min(max(done, self.state.get("done", 0)), len(self.collection))
        self.state = {"state": "running", "done": done}

    def _run(self) -> None:
        try:
            self.found = found = self.collection.duplicates(progress=self._advance)
            self.state = {
                "state": "done",
                **{cause: len(paths) for cause, paths in found.doubts.items()},
                "removable": len(found.removable),
                "freed_bytes": found.freed_bytes,
                "summary": found.summary(),
            }
        except Exception as error:
            if not isinstance(error, CbirError):
                logging.exception("Finding duplicates failed")
            self.state = {"state": "failed", "reason": str(error)}
