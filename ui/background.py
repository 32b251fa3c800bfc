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
        self.state = {"state": "running", "done": done}

    def _run(self) -> None:
        try:
            self.found = self.collection.duplicates(progress=self._advance)
            self.state = {"state": "done", "unjudged": len(self.found.unjudged)}
        except Exception as error:
            if not isinstance(error, CbirError):
                logging.exception("Finding duplicates failed")
            self.state = {"state": "failed", "reason": str(error)}
