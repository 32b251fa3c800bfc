"""How our Numba kernels are compiled, and the few primitives that they share.

Numba's cache does not notice a change to a helper in another file, so a kernel calls only
kernels of its own module and the primitives here.
"""

import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import intrinsic
from numpy.typing import NDArray

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

log = logging.getLogger(__name__)


def kernel(function: Function) -> Function:
    """Compile `function` at its first call, and keep the machine code for later processes."""
    compiled = numba.njit(
        fastmath={"nsz", "arcp", "contract", "afn", "reassoc", "nnan"},
        error_model="numpy",
        nogil=True,
        no_cfunc_wrapper=True,
    )(function)
    try:
        compiled.enable_caching()
    except RuntimeError:
        _Announcer.message = (
            "Compiling kernels for this processor. No cache folder is writable, so this recurs: "
            "set NUMBA_CACHE_DIR to one that is."
        )
    return cast(Function, compiled)


def _popcount(context: Any, value: Any) -> Any:
    return numba.int64(numba.uint64), lambda _context, builder, _type, args: builder.ctpop(args[0])


popcount: Callable[[Any], int] = intrinsic(_popcount)


class _Announcer(event.Listener):  # type: ignore[misc]
    """Explains the wait, the first time in a process that a kernel is not in the cache."""

    message = "Compiling kernels for this processor. This happens once; they are then cached."
    said = False

    def on_start(self, started: Any) -> None:
        if not self.said and started.data["dispatcher"].py_func.__module__.startswith("cbir."):
            self.said = True
            log.warning(self.message)

    def on_end(self, ended: Any) -> None:
        """The end needs no announcement."""


event.register("numba:compile", _Announcer())
