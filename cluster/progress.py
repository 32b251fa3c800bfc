"""Progress on standard error: bars on a terminal, plain lines in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich import progress
from rich.console import Console

_LINE_SECONDS = 10  # between two lines about one step in a log


class Progress:
    def __init__(self, shown: bool | Callable[[int], None] = True) -> None:
        """A function, given instead, is told how much of the current step is done."""
        self._watch = shown if callable(shown) else lambda done: None
        self._console = Console(stderr=True, quiet=shown is not True, markup=False, highlight=False)
        self._said: set[str] = set()

    def say(self, message: str) -> None:
        """Print a line, unless it has been printed before."""
        if message not in self._said:
            self._said.add(message)
            self._console.print(message, soft_wrap=True, emoji=False)

    @contextmanager
    def step(self, label: str, total: int, unit: str) -> Iterator[Callable[[int], None]]:
        """Show one step of a stage. Yields the function that advances it."""
        start = last_line = time.monotonic()
        done = 0
        bar = progress.Progress(
            progress.TextColumn("{task.description:<18}"),
            progress.BarColumn(bar_width=20),
            progress.TextColumn("{task.fields[state]}"),
            console=self._console,
            disable=not self._console.is_interactive,
            transient=True,
        )
        task = bar.add_task(label, total=total, state=f"0/{total:,} {unit}")

        def advance(count: int) -> None:
            nonlocal done, last_line
            done += count
            self._watch(done)
            now = time.monotonic()
            rate = max(done, 1) / max(now - start, 1e-3)
            left = timedelta(seconds=round((total - done) / rate))
            state = f"{done:,}/{total:,} {unit}, {rate:,.1f}/s, {left} left"
            bar.update(task, completed=done, state=state)
            if bar.disable and now - last_line >= _LINE_SECONDS and done < total:
                last_line = now
                self.say(f"{label:<18} {state}")

        if not bar.disable:
            bar.start()
        try:
            yield advance
        finally:
            if not bar.disable:
                bar.stop()
        seconds = max(time.monotonic() - start, 1e-3)
        amount = f"{done:,} {unit} in " if total > 1 else ""
        rate = f", {done / seconds:,.1f}/s" if total > 1 else ""
        self._console.print(f"{label:<18} {amount}{seconds:.1f} s{rate}", soft_wrap=True)
