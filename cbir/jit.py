"""How our Numba kernels are compiled and cached, and the few primitives that they share.

This is the one module that uses private names of Numba's, which is why `pyproject.toml` bounds
its version from above.
"""

import inspect
import logging
import pickle
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeVar, cast

import numba
import numpy as np
import xxhash
from llvmlite import ir
from numba.core import cgutils, event
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import intrinsic, is_jitted

from cbir.arrays import AnyArray

Function = TypeVar("Function", bound=Callable[..., Any])

log = logging.getLogger(__name__)


class _Cache(FunctionCache):  # type: ignore[misc]
    """Numba's cache, made to notice changes in other files than the kernel's own."""

    def _index_key(self, sig: Any, codegen: Any) -> tuple[Any, ...]:
        record_fields = tuple(getattr(argument, "fields", ()) for argument in sig)
        return self._conditions(codegen), record_fields, super()._index_key(sig, codegen)

    def _conditions(self, codegen: Any) -> tuple[Any, str]:
        """The processor, and all that is compiled into the kernel."""
        return codegen.magic_tuple(), _ingredients(self._py_func)

    def has_any(self, codegen: Any) -> bool:
        return any(key[0] == self._conditions(codegen) for key in self._cache_file._load_index())

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Numba's own imports its whole compiler before it loads, which is a third of a search."""
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


@cache
def _ingredients(function: FunctionType) -> str:
    """A hash of a kernel's file, of this one, and of the constants and helpers that it names."""
    parts = [_source(__file__), _source(inspect.getfile(function))]
    for value in _named_values(function):
        helper = value.py_func if is_jitted(value) else value
        if isinstance(helper, FunctionType):
            if helper is not function and _package(helper) == _package(function):
                parts.append(_ingredients(helper).encode())
        elif isinstance(value, type) and hasattr(value, "_fields"):  # a record that it makes
            parts.append(pickle.dumps(value._fields))
        elif isinstance(value, int | float | str | tuple | np.generic | np.ndarray | np.dtype):
            parts.append(pickle.dumps(value))
    return xxhash.xxh3_64_hexdigest(b"".join(parts))


def _package(function: FunctionType) -> str:
    return function.__module__.partition(".")[0]


@cache
def _source(path: str) -> bytes:
    return xxhash.xxh3_64_digest(Path(path).read_bytes())


def _named_values(function: FunctionType) -> Iterator[Any]:
    """The globals that a function uses, as `NAME` or as `module.NAME`."""
    names = sorted(set(_names_in(function.__code__)))
    for value in (function.__globals__.get(name) for name in names):
        if isinstance(value, ModuleType):
            yield from (vars(value).get(name) for name in names)
        else:
            yield value


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):  # a comprehension or an inner function
            yield from _names_in(constant)


def kernel(function: Function) -> Function:
    """Compile `function` at its first call, and keep the machine code for later processes."""
    compiled = numba.njit(
        fastmath={"nsz", "arcp", "contract", "afn", "reassoc", "nnan"},
        error_model="numpy",
        nogil=True,
        no_cfunc_wrapper=True,
    )(function)
    # Otherwise its first call loads every installed extension of Numba's. We use none.
    compiled._compilation_chain_init_hook = lambda: None
    try:
        compiled._cache = _Cache(function)
    except RuntimeError:
        _Announcer.message = (
            "Compiling kernels for this processor. No cache folder is writable, so this recurs: "
            "set NUMBA_CACHE_DIR to one that is."
        )
    return cast(Function, compiled)


def awaits_caching(compiled: Any) -> bool:
    """Whether there is a cache for a kernel, with nothing in it for this code and processor."""
    stored = compiled._cache
    return isinstance(stored, _Cache) and not stored.has_any(compiled.targetctx.codegen())


def frozen(array: AnyArray) -> AnyArray:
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
prefetch: Callable[[AnyArray, Any], None] = intrinsic(_prefetch)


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
