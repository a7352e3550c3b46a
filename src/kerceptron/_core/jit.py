"""How functions are compiled, and how the entry points are cached on disk."""

import contextlib
import functools
import hashlib
import threading
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba import types

Function = TypeVar("Function", bound=Callable[..., Any])

# Without Numba's runtime an allocation does not compile, and nothing counts references.
# Without fastmath, NaN checks survive and sums keep the order in which they are written.
_OPTIONS = {"_nrt": False, "fastmath": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def compiled(function: Function, *, inline: bool = False) -> Function:
    """Compile a function that only other compiled functions call."""
    dispatcher = numba.njit(
        no_cpython_wrapper=True, no_rewrites=True, forceinline=inline, **_OPTIONS
    )(function)
    resolve = dispatcher.get_call_template
    # Numba would compile the function again for each constant that is passed to it.
    dispatcher.get_call_template = lambda args, kws: resolve(tuple(map(types.unliteral, args)), kws)
    return cast(Function, dispatcher)


def inlined(function: Function) -> Function:
    """Like `compiled`, for a function whose packs must stay in its caller's registers."""
    return compiled(function, inline=True)


def array_type(dtype: Any, ndim: int, *, readonly: bool = False) -> Any:
    """The Numba type of a C-ordered argument. A read-only one accepts writable arrays too."""
    return types.Array(dtype, ndim, "C", readonly=readonly)


@functools.cache
def _core_digest() -> str:
    digest = hashlib.sha256(repr(numba.config.BOUNDSCHECK).encode())
    for path in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:12]


class EntryPoint(dict[Any, Any]):
    """A function that Python calls, as `function[dtype](...)`. It compiles on first use."""

    def __init__(self, function: Any, arguments: Callable[[Any], tuple[Any, ...]]) -> None:
        self._function = function
        self._arguments = arguments
        self._lock = threading.Lock()

    def __missing__(self, dtype: np.dtype[Any]) -> Any:
        with self._lock:
            if dtype not in self:
                self[dtype] = self._compile(dtype)
        return self[dtype]

    def _compile(self, dtype: np.dtype[Any]) -> Any:
        # Numba names cache files after the function, and only sees edits to its own file. With
        # the digest in the name, any edit to the core misses the cache. With the dtype in it,
        # processes that compile at the same time never disagree about what a file holds.
        copy = FunctionType(self._function.__code__, self._function.__globals__)
        copy.__qualname__ = f"{self._function.__name__}_{dtype.name}_{_core_digest()}"
        dispatcher = numba.njit(nogil=True, **_OPTIONS)(copy)
        with contextlib.suppress(RuntimeError):  # no folder is writable
            dispatcher.enable_caching()
        with contextlib.suppress(OSError):  # compiled, but the disk is full
            dispatcher.compile(self._arguments(numba.from_dtype(dtype)))
        dispatcher.disable_compile()
        return dispatcher


def entry_point(arguments: Callable[[Any], tuple[Any, ...]]) -> Callable[[Any], EntryPoint]:
    """Declare an entry point. `arguments` gives its argument types from the floating type."""
    return lambda function: EntryPoint(function, arguments)
