"""Compiles gram_row.c for this processor, and calls it."""

import ctypes
import functools
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from bench.timing import Work
from bench.workloads import Steps
from kerceptron._core.structs import padded_zeros


@functools.cache
def _kernel(dtype: str) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_name("gram_row.c"), f"{folder}/{dtype}.so"
        flags = ["-O3", "-march=native", "-shared", "-fPIC", *["-DDOUBLE"] * (dtype == "float64")]
        subprocess.run(["cc", *flags, source, "-o", library], check=True)
        kernel = ctypes.CDLL(library).gram_rows
    array = np.ctypeslib.ndpointer(dtype, flags="C")
    kernel.argtypes, kernel.restype = [*[array] * 5, *[ctypes.c_int64] * 5, ctypes.c_double], None
    return kernel


def _aligned_columns(matrix: np.ndarray) -> np.ndarray:
    columns = padded_zeros(matrix.dtype, *matrix.shape)
    columns[:, : len(matrix)] = matrix.T
    return columns


def gram_rows(steps: Steps) -> Work:
    X, out, count = steps.X, np.empty_like(steps.Y), len(steps.points[0])
    if count % 128:
        raise ValueError(f"the C kernel needs a multiple of 128 points, not {count}")
    points, coefficients = map(_aligned_columns, (*steps.points, *steps.coefficients))
    kernel, row = _kernel(X.dtype.name), padded_zeros(X.dtype, count)
    sizes = (*X.shape, out.shape[1], count, points.shape[1])

    def work() -> np.ndarray:
        kernel(points, coefficients, X, row, out, *sizes, steps.gamma)
        return out

    return work
