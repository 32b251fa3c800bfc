"""Pins: outputs that are learned from the collection, and then stay while its images change.

By its key alone, a model would be learned again whenever an image came or went, and so would all
that is made with it. A pin names the output that serves for as long as its settings hold.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from cbir.jobs.build.tasks import version_of
from cbir.storage.workspace.keys import digest
from cbir.storage.workspace.outputs import Output

GROWTH = 4  # what is pinned is learned again once the collection has grown so many times over


class Pin(NamedTuple):
    name: str
    settings: object  # the options and outputs whose change has it learned again

    @property
    def digest(self) -> str:
        return digest(self.settings, [version_of(stage) for stage in ("extract", "train", "index")])


class Pins:
    """A plan's pins. `stored` is changed in place, and `save` is called when one is set."""

    def __init__(
        self,
        stored: dict[str, dict[str, str]],
        done: Mapping[str, Output],
        save: Callable[[], None],
    ) -> None:
        self._stored, self._done, self._save = stored, done, save

    def key(self, pin: Pin) -> str | None:
        """Of the output last pinned under that name, whatever its settings were."""
        return self._stored.get(pin.name, {}).get("key")

    def holds(self, pin: Pin) -> bool:
        """Whether it was set with these settings, though its output may since have been lost."""
        return self._stored.get(pin.name, {}).get("settings") == pin.digest

    def output(self, pin: Pin) -> Output | None:
        """What is pinned, unless the settings have changed or its files are lost."""
        return self._done.get(self._stored[pin.name]["key"]) if self.holds(pin) else None

    def set(self, pin: Pin, output: Output) -> Output:
        self._stored[pin.name] = {"settings": pin.digest, "key": output.key}
        self._save()
        return output

    def clear(self) -> None:
        self._stored.clear()
