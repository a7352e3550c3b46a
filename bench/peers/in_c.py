"""Compiles step.c for this processor, and calls it."""

import ctypes
import functools
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from llvmlite import binding

from bench.timing import Work
from bench.workloads import MOVING_RATES, RATE, Steps

# What each instruction set adds to `-march=native`.
INSTRUCTION_SETS = {"AVX-512": [], "AVX2": ["-mno-avx512f"]}
_FLAGS = ["-O3", "-march=native", "-fno-math-errno", "-fno-strict-aliasing", "-shared", "-fPIC"]


def instruction_sets() -> list[str]:
    """Those that this processor has, the widest first."""
    return ["AVX-512", "AVX2"] if binding.get_host_cpu_features().get("avx512f") else ["AVX2"]


@functools.cache
def _library(dtype: str, instructions: str) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_name("step.c"), f"{folder}/step.so"
        flags = [*_FLAGS, *INSTRUCTION_SETS[instructions], *["-DDOUBLE"] * (dtype == "float64")]
        subprocess.run(["cc", *flags, source, "-o", library, "-lm"], check=True)
        return ctypes.CDLL(library)


def _call(function: Any, arrays: list[np.ndarray], sizes: list[int], *numbers: float) -> Work:
    """The last of the arrays is the answer."""
    pointer = np.ctypeslib.ndpointer(arrays[-1].dtype, flags="C")
    kinds = [pointer] * len(arrays) + [ctypes.c_int64] * len(sizes)
    function.argtypes, function.restype = kinds + [ctypes.c_double] * len(numbers), None
    arrays = [np.ascontiguousarray(array) for array in arrays]

    def work() -> np.ndarray:
        function(*arrays, *sizes, *numbers)
        return arrays[-1]

    return work


def _steps_library(steps: Steps, instructions: str) -> ctypes.CDLL:
    if any(points.shape != (256, 16) for points in steps.points) or steps.Y.shape[1] != 1:
        raise ValueError("the C steps need 256 points of 16 inputs, and one target")
    return _library(steps.X.dtype.name, instructions)


def learning(steps: Steps, instructions: str) -> Work:
    """The reference step."""
    (first_points, last_points), (first_terms, last_terms) = steps.points, steps.coefficients
    start = [first_points, first_terms, last_points, last_terms]
    arrays = [*start, steps.X, steps.Y, np.empty_like(steps.Y)]
    function = _steps_library(steps, instructions).reference_steps
    return _call(function, arrays, [len(steps.X)], steps.gamma, RATE)


def moving_learning(steps: Steps, instructions: str) -> Work:
    """The steps of `workloads.moving_network`."""
    arrays = [steps.points[0], steps.X, steps.Y, np.empty_like(steps.Y)]
    function = _steps_library(steps, instructions).moving_steps
    return _call(function, arrays, [len(steps.X)], steps.gamma, *MOVING_RATES)
