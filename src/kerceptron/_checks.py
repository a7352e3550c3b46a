"""Checks on what users pass in, which copy none of it, and the error of a run-away network."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

from kerceptron._core.codes import BOUND
from kerceptron._description import Array, WrongKindError

_CELLS_AT_ONCE = 1 << 20
_ALWAYS_FITS = 10**6  # bytes; a small model does not wait for the limits to be read


def numeric(name: str, values: Any) -> Array:
    """An array of real numbers, in the dtype that it came in if that is one."""
    if hasattr(values, "toarray"):
        raise WrongKindError(f"{name} is sparse; pass dense slices, or use an estimator")
    try:
        array = np.asarray(values)
        if array.dtype.kind == "O":
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise WrongKindError(f"{name} must be a rectangular array of numbers: {error}") from error
    if array.dtype.kind not in "biuf":
        raise WrongKindError(f"{name} must hold real numbers, not {array.dtype}")
    return array


def matrix(name: str, values: Any, columns: int | None = None) -> Array:
    array = numeric(name, values)
    if array.ndim != 2 or array.shape[1] == 0:
        raise ValueError(f"{name} must have shape (rows, columns), but its shape is {array.shape}")
    if columns is not None and array.shape[1] != columns:
        raise ValueError(f"{name} has {array.shape[1]} columns, but {columns} are expected")
    return array


def one_row(name: str, values: Any) -> Array:
    """A number or a 1-D array."""
    row = np.asarray(values)
    if row.dtype.kind not in "biuf":
        row = numeric(name, row)
    if row.ndim > 1:
        raise ValueError(f"{name} must be one row, with one axis, but its shape is {row.shape}")
    return row


def refuse_cells(name: str, array: Array, is_valid: Callable[[Array], Array], rule: str) -> None:
    """Name the first cell of a matrix that fails `is_valid`."""
    step = max(1, _CELLS_AT_ONCE // array.shape[1])
    for start in range(0, len(array), step):
        valid = is_valid(array[start : start + step])
        if not valid.all():
            row, column = np.argwhere(~valid)[0] + (start, 0)
            value = "NaN" if np.isnan(array[row, column]) else array[row, column]
            raise ValueError(f"{name} holds {value} at row {row}, column {column}: {rule}")


def check_within(name: str, array: Array, bound: float) -> None:
    """Every cell of a matrix must be finite, and of magnitude at most `bound`."""
    if array.size and not (-bound <= float(array.min()) and float(array.max()) <= bound):
        refuse_cells(name, array, np.isfinite, "every value must be finite")
        rule = f"magnitudes must be below {bound:.3g}, so scale the data"
        refuse_cells(name, array, lambda part: np.abs(part, dtype=np.float64) <= bound, rule)


def sample_weights(values: Any, rows: int) -> Array:
    """One finite weight of at least 0 for each row, in float64."""
    weights = numeric("sample_weight", values).astype(np.float64, copy=False)
    if weights.ndim == 0:
        weights = np.full(rows, weights)
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight must have shape ({rows},), not {weights.shape}")
    if rows and not 0 <= weights.min() <= weights.max() < np.inf:
        row = np.argmin(np.isfinite(weights) & (weights >= 0))
        raise ValueError(
            f"sample_weight is {weights[row]} at row {row}: it must be finite and not negative"
        )
    return np.ascontiguousarray(weights)


@functools.cache
def limit() -> float:
    """Half of what the process may have, because growing holds the old arrays beside the new."""
    import proclimits

    container = proclimits.get_memory_budget()
    memory = container.limit if container else proclimits.get_machine_memory_bytes()
    return (memory or 2**47) / 2


def check_fits(size: int, what: str, advice: str = "") -> None:
    if size > _ALWAYS_FITS and size > limit():
        raise MemoryError(
            f"{what} would take {size // 10**6:,} MB, and the limit on this machine is "
            f"{limit() / 1e6:,.0f} MB. {advice}".strip()
        )


def user_functions() -> Any:
    """The module, which few programs need."""
    return importlib.import_module("kerceptron._user_functions")


INDEFINITE = (
    "the kernel proves not to be positive definite, which the policy 'project' and RLS need: "
    "use policy='merge', with another update than RLS."
)


class DivergenceError(ArithmeticError):
    """Learning ran away. The row that showed it changed nothing, and earlier rows stay learned.

    Parameters
    ----------
    row : int
        From 0 within the call. It is kept as an attribute, as is `layer`.
    layer : int
        From 0 at the input.

    Examples
    --------
    >>> from kerceptron import DivergenceError, DualLayer, Network, kernels
    >>> net = Network([DualLayer(1, kernels.Linear(), learning_rate=5)])
    >>> try:
    ...     net.learn([[1.0]] * 100, [1.0] * 100)
    ... except DivergenceError as error:
    ...     print(error.layer, error.row == net.n_samples_seen)
    0 True
    """

    def __init__(self, row: int, layer: int) -> None:
        super().__init__(
            f"learning diverged at row {row}, in layer {layer}: a value was not finite, or reached "
            f"{BOUND:g}. Lower learning_rate, use update='normalized', or scale the data; "
            "with RLS, scale it or raise the ridge. Earlier rows stay learned."
        )
        self.row = row
        self.layer = layer

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.row, self.layer)
