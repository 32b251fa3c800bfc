"""The one runner of sharded work: a Dask bag with a partition for each piece."""

import logging
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from cbir.cluster.connecting import ClusterError
from cbir.cluster.progress import Progress

if TYPE_CHECKING:
    from distributed import Client

Result = TypeVar("Result")

_RETRIES = 2  # of a piece that raised an error
_HOPELESS = 4  # if so many pieces kill their workers and none succeeds, the rest are not tried
_TOPIC = "cbir"
_PATIENCE = 20  # seconds without a result, after which we look whether there are workers at all


class Piece(NamedTuple, Generic[Result]):
    """Work for one task. It should carry paths and return a summary, never arrays."""

    run: Callable[[], Result]
    weight: int = 1  # in the units of the progress bar


class Runner:
    """Connects when it is first given work, so a build with nothing to do starts no cluster."""

    def __init__(
        self, connect: Callable[[], AbstractContextManager["Client"]], progress: Progress
    ) -> None:
        self._connect, self._progress = connect, progress
        self._client: Client | None = None
        self._stack = ExitStack()

    def close(self) -> None:
        self._stack.close()

    @property
    def client(self) -> "Client":
        if self._client is None:
            self._client = client = self._stack.enter_context(self._connect())
            client.subscribe_topic(_TOPIC, lambda event: self._progress.say(event[1]))
            if client.dashboard_link:
                self._progress.say(f"Dask dashboard: {client.dashboard_link}")
        return self._client

    def map(self, label: str, unit: str, pieces: Sequence[Piece[Result]]) -> list[Result | None]:
        """Each piece's result, or None where it kills its worker even when it runs alone.

        The pieces start in the order given.
        """
        if not pieces:
            return []
        from distributed.client import FutureCancelledError
        from distributed.comm.core import CommClosedError

        client = self.client
        try:
            return self._map(client, label, unit, pieces)
        except Exception as error:
            is_cut_off = isinstance(error, FutureCancelledError | CommClosedError)
            if not is_cut_off and client.status == "running":
                raise
            with self._stack:  # whoever made the connection sees why it ends
                raise ClusterError(
                    f"The Dask scheduler was lost during the step '{label}'. Start it again, and "
                    "run the same command: a build keeps its finished work."
                ) from error

    def _map(
        self, client: "Client", label: str, unit: str, pieces: Sequence[Piece[Result]]
    ) -> list[Result | None]:
        results: dict[int, Result] = {}
        with self._progress.step(label, sum(piece.weight for piece in pieces), unit) as advance:
            for number, result in self._survivors(client, label, pieces):
                results[number] = result
                advance(pieces[number].weight)
            # A dying worker takes along the pieces that waited beside the culprit.
            for tried, number in enumerate([n for n in range(len(pieces)) if n not in results]):
                if tried == _HOPELESS and not results:
                    break
                for _, result in self._survivors(client, label, [pieces[number]]):
                    results[number] = result
                    advance(pieces[number].weight)
        return [results.get(number) for number in range(len(pieces))]

    def _survivors(
        self, client: "Client", label: str, pieces: Sequence[Piece[Result]]
    ) -> Iterator[tuple[int, Result]]:
        from dask import bag
        from dask.base import annotate
        from distributed import KilledWorker, futures_of

        name = f"{label.replace(' ', '')}-{uuid.uuid4().hex}"
        graph: Any = {
            (name, n): (partial(_on_worker, piece.run),) for n, piece in enumerate(pieces)
        }
        with annotate(priority=lambda key: -key[1]):
            work = bag.Bag(graph, name, len(pieces))
        futures = futures_of(client.persist(work, optimize_graph=False, retries=_RETRIES))
        arrivals: SimpleQueue[Any] = SimpleQueue()
        for future in futures:
            future.add_done_callback(arrivals.put)
        try:
            for _ in futures:
                future = self._next_arrival(client, arrivals)
                try:
                    yield future.key[1], future.result()[0]
                except KilledWorker:
                    self._progress.say(f"A worker died during {label}; its work is run again.")
        finally:
            if not all(future.done() for future in futures) and client.status == "running":
                client.cancel(futures)

    def _next_arrival(self, client: "Client", arrivals: SimpleQueue[Any]) -> Any:
        while True:
            with suppress(Empty):
                return arrivals.get(timeout=_PATIENCE)
            if not client.nthreads():
                self._progress.say("The cluster has no workers. Waiting for some to join.")


class _ToClient(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from distributed import get_worker

        get_worker().log_event(_TOPIC, record.getMessage())


def _on_worker(run: Callable[[], Result]) -> list[Result]:
    """Run a piece on one thread, passing what it logs on to the client."""
    from threadpoolctl import threadpool_limits

    logger, handler = logging.getLogger(_TOPIC), _ToClient()
    logger.addHandler(handler)
    try:
        with threadpool_limits(1):
            return [run()]
    finally:
        logger.removeHandler(handler)
