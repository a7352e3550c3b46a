"""Compiling before the need, on two cores. The two processes meet only in the cache."""

import gc
import importlib
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numba
import numpy as np

from kerceptron._jit.jit import DTYPES, ENTRY_POINTS, EntryPoint, announce
from kerceptron._system.processes import beside

Work = Sequence[tuple[EntryPoint, np.dtype[Any]]]


def _compile_named(cache: str, work: Sequence[tuple[str, str, np.dtype[Any]]]) -> None:
    numba.config.CACHE_DIR = cache
    gc.disable()  # the process ends with this call
    for module, name, dtype in work:
        getattr(importlib.import_module(module), name)[dtype]


def compile_together(own: Work, others: Work) -> None:
    """This process compiles the first lot, and another what the cache lacks of the second."""
    if lacking := [(*entry.place, dtype) for entry, dtype in others if not entry.is_ready(dtype)]:
        announce()
        with beside(_compile_named, numba.config.CACHE_DIR, lacking) as wait:
            compile_together(own, ())
            wait()
    for entry, dtype in own:
        if not entry.is_ready(dtype):
            entry[dtype]


def all_work(dtypes: Sequence[str]) -> list[tuple[EntryPoint, np.dtype[Any]]]:
    """Every entry point that is imported, with each of these dtypes that it has."""
    pairs = itertools.product(ENTRY_POINTS, dtypes)
    return [(entry, np.dtype(dtype)) for entry, dtype in pairs if dtype in entry.dtypes]


def compile_all(dtypes: Sequence[str] = DTYPES) -> list[Path]:
    """Fill the cache with `all_work`. Returns its files."""
    paths = []
    for entry, dtype in all_work(dtypes):
        path = entry[dtype]._cache.path
        if path is None:
            raise OSError(
                "the compiled code cannot be kept: set NUMBA_CACHE_DIR to a folder that is "
                "writable and has room"
            )
        paths.append(path)
    return paths
