"""How functions are compiled, and the entry points by which Python calls them."""

import contextlib
import functools
import gc
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar

import numba
import numpy as np
from numba import types
from numba.core import cgutils, compiler
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin

from kerceptron._jit.cache import Cache

Function = TypeVar("Function", bound=Callable[..., Any])
Arguments = Callable[[Any], tuple[Any, ...]]

# Without Numba's runtime an allocation does not compile, and nothing counts references.
# Without fastmath, NaN checks survive and sums keep the order in which they are written.
_OPTIONS = {"_nrt": False, "fastmath": False, "error_model": "numpy", "no_cfunc_wrapper": True}
DTYPES, ONLY_FLOAT64 = ("float32", "float64"), ("float64",)
ENTRY_POINTS: list["EntryPoint"] = []


class _LinkOnlyLibrary(JITCodeLibrary):
    """Holds a function's LLVM code until an entry point links it, optimises it and emits it.

    Numba would do both for every function, with all its callees again, which triples the time.
    These methods are private to Numba. If it renames them, compiling is only slower.
    """

    def _optimize_functions(self, ll_module: Any) -> None:
        ll_module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def compiled(function: Function, *, inline: bool = False, variant: str = "") -> Function:
    """Make a function callable from compiled code, in nopython mode, once for each signature.

    Closures of one `def` each need a `variant`: cached code from different processes is linked
    by name, and could otherwise call the wrong one.
    """
    function.__qualname__ += variant

    @functools.cache
    def compile_for(arguments: tuple[Any, ...]) -> Any:
        flags = compiler.Flags()
        cpu_target.options.parse_as_flags(
            flags, {**_OPTIONS, "nopython": True, "forceinline": inline}
        )
        flags.no_compile = flags.no_cpython_wrapper = flags.no_rewrites = True
        typing, target = cpu_target.typing_context, cpu_target.target_context
        library = _LinkOnlyLibrary(target.codegen(), function.__qualname__)
        return compiler.compile_extra(typing, target, function, arguments, None, flags, {}, library)

    class Call(AbstractTemplate):
        key = function

        def generic(self, arguments: tuple[Any, ...], keywords: Any) -> Any:
            return compile_for(tuple(map(types.unliteral, arguments))).signature

    @lower_builtin(function, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result = compile_for(signature.args)
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, signature, arguments)

    infer_global(function, types.Function(Call))
    return function


def inlined(function: Function) -> Function:
    """Like `compiled`, for a function whose packs must stay in its caller's registers."""
    return compiled(function, inline=True)


def array_type(dtype: Any, ndim: int, *, readonly: bool = False) -> Any:
    """The Numba type of a C-ordered argument. A read-only one accepts writable arrays too."""
    return types.Array(dtype, ndim, "C", readonly=readonly)


def require_compiler() -> None:
    if numba.config.DISABLE_JIT:
        raise ImportError(
            "kerceptron's core exists only as compiled code, so it cannot run with "
            "NUMBA_DISABLE_JIT: unset that variable"
        )


@functools.cache
def announce() -> None:
    """Only where someone is waiting, and never into a log."""
    if sys.stderr and (sys.stderr.isatty() or "ipykernel" in sys.modules):
        print("kerceptron is compiling its loops. This happens once.", file=sys.stderr, flush=True)


@contextlib.contextmanager
def _uncollected() -> Iterator[None]:
    """Numba makes millions of objects, and a fifth of its time would go to searching them."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class EntryPoint(dict[Any, Any]):
    """A function that Python calls, as `function[dtype](...)`. It compiles on first use."""

    def __init__(
        self, function: Any, arguments: Arguments, returns: Any, dtypes: Sequence[str]
    ) -> None:
        self.dtypes = dtypes
        self._function = function
        self.arguments = arguments
        self._returns = returns
        ENTRY_POINTS.append(self)

    def __missing__(self, dtype: np.dtype[Any]) -> Any:
        with global_compiler_lock, _uncollected():
            if dtype not in self:
                self[dtype] = self._compile(dtype)
        return self[dtype]

    @property
    def place(self) -> tuple[str, str]:
        """Its module and its name."""
        return self._function.__module__, self._function.__name__

    def is_ready(self, dtype: np.dtype[Any]) -> bool:
        return dtype in self or self._cache(dtype).exists()

    def _cache(self, dtype: np.dtype[Any]) -> Cache:
        source = Path(self._function.__globals__["__file__"])
        return Cache(f"{source.stem}.{self._function.__name__}_{dtype.name}", source.parent)

    def _compile(self, dtype: np.dtype[Any]) -> Any:
        require_compiler()
        cache = self._cache(dtype)
        if not cache.exists():
            announce()
        # Code from different processes is linked by name, so each result has its own.
        copy = FunctionType(self._function.__code__, self._function.__globals__)
        copy.__qualname__ = cache.name
        dispatcher = numba.njit(nogil=True, **_OPTIONS)(copy)
        dispatcher._cache = cache
        arguments = self.arguments(numba.from_dtype(dtype))
        dispatcher.compile(arguments if self._returns is None else self._returns(*arguments))
        dispatcher.disable_compile()
        return dispatcher

    def address(self, dtype: np.dtype[Any]) -> int:
        """Where the machine code is, in this process, for the function that `caller` makes."""
        (result,) = self[dtype].overloads.values()
        with global_compiler_lock:
            return result.library.get_pointer_to_function(result.fndesc.llvm_func_name)

    def unchecked(self, dtype: np.dtype[Any]) -> Callable[..., Any]:
        """Without Numba's look at the arguments' types, which takes longer than a row does."""
        (result,) = self[dtype].overloads.values()
        return result.entry_point


def entry_point(
    arguments: Arguments, returns: Any = None, dtypes: Sequence[str] = DTYPES
) -> Callable[[Any], EntryPoint]:
    """Declare an entry point. `arguments` gives its argument types from the floating type."""
    return lambda function: EntryPoint(function, arguments, returns, dtypes)


def caller(arguments: Arguments, returns: Any = types.int64) -> Any:
    """Make `call(code_address, struct, *arguments)`, by which compiled code calls an entry point.

    That is then compiled once, and not again inside each caller. It must declare what it
    `returns`, and begin with the struct's address and a number that gives the dtype.
    """

    @intrinsic
    def call(typing: Any, code_address: Any, struct: Any, *given: Any) -> Any:
        wanted = arguments(struct.dtype)

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            values = zip(cgutils.unpack_tuple(builder, args[2]), given, wanted[2:], strict=True)
            address = builder.ptrtoint(args[1], args[0].type)
            passed = [address, context.get_constant(wanted[1], 0)]
            passed += [context.cast(builder, *value) for value in values]
            convention = context.call_conv
            kind = convention.get_function_type(returns, wanted)
            callee = builder.inttoptr(args[0], kind.as_pointer())
            return convention.call_function(builder, callee, returns, wanted, passed)[1]

        return returns(types.int64, struct, types.StarArgTuple.from_types(given)), emit

    return call
