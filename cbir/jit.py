"""How our Numba kernels are compiled, and the few primitives that they share.

Numba's cache does not notice a change to a helper in another file, so a kernel calls only
kernels of its own module and the primitives here.
"""

import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils, event
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import intrinsic
from numpy.typing import NDArray

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

log = logging.getLogger(__name__)


class _Cache(FunctionCache):  # type: ignore[misc]
    """Numba's own imports its whole compiler before it loads, which is a third of a search."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def kernel(function: Function) -> Function:
    """Compile `function` at its first call, and keep the machine code for later processes."""
    compiled = numba.njit(
        fastmath={"nsz", "arcp", "contract", "afn", "reassoc", "nnan"},
        error_model="numpy",
        nogil=True,
        no_cfunc_wrapper=True,
    )(function)
    try:
        compiled._cache = _Cache(function)
    except RuntimeError:
        _Announcer.message = (
            "Compiling kernels for this processor. No cache folder is writable, so this recurs: "
            "set NUMBA_CACHE_DIR to one that is."
        )
    return cast(Function, compiled)


def awaits_caching(compiled: Any) -> bool:
    """Whether there is a cache for a kernel, with nothing in it for the kernel's present source."""
    return isinstance(compiled._cache, _Cache) and not compiled._cache._cache_file._load_index()


def frozen(array: Array) -> Array:
    """Read-only, like a mapped file, since Numba would compile each kind apart."""
    view = array.view()
    view.flags.writeable = False
    return view


def _popcount(context: Any, value: Any) -> Any:
    return numba.int64(numba.uint64), lambda _context, builder, _type, args: builder.ctpop(args[0])


def _prefetch(context: Any, array: Any, row: Any) -> Any:
    def generate(target: Any, builder: Any, _type: Any, args: Any) -> None:
        given = target.make_array(array)(target, builder, args[0])
        step = cgutils.unpack_tuple(builder, given.strides)[0]
        address = cgutils.pointer_add(builder, given.data, builder.mul(args[1], step))
        address = builder.bitcast(address, cgutils.voidptr_t)
        hints = [cgutils.int32_t(value) for value in (0, 3, 1)]  # to read, soon, and it is data
        kind = ir.FunctionType(ir.VoidType(), [address.type, *(hint.type for hint in hints)])
        call = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(call, [address, *hints])

    return numba.void(array, numba.int64), generate


popcount: Callable[[Any], int] = intrinsic(_popcount)
# Start to load a row of an array. One beyond its end does no harm.
prefetch: Callable[[Array, Any], None] = intrinsic(_prefetch)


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
