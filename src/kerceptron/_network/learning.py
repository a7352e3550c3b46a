"""What `Network.learn` checks before its first row, and how it answers when the loop stops."""

import numpy as np
from numpy.typing import ArrayLike

from kerceptron._checks.arrays import check_within, matrix, numeric
from kerceptron._core import codes
from kerceptron._description import Array
from kerceptron._errors import INDEFINITE, DivergenceError
from kerceptron._layers import DualLayer
from kerceptron._network import allocation
from kerceptron._network.design import Design
from kerceptron._network.machine import Machine, largest_value
from kerceptron.losses import _described


def checked_targets(design: Design, Y: ArrayLike, rows: int) -> Array:
    targets = numeric("Y", Y)
    targets = matrix("Y", targets[:, None] if targets.ndim == 1 else targets)
    outputs = design.layers[-1].units
    if targets.shape != (rows, outputs):
        raise ValueError(
            f"Y has shape {np.shape(Y)}, but X has {rows} rows and the last layer {outputs} units"
        )
    check_within("Y", targets, largest_value(design.dtype))
    _described(design.loss)._targets.check("Y", targets)
    return targets


def check_growth(machine: Machine, rows: int) -> None:
    """Refuse at once where every row would add a point, and the points would not fit."""
    if _described(machine.design.loss)._has_flat_region:
        return
    for layer, spec in zip(machine.layers, machine.design.layers, strict=True):
        if isinstance(spec, DualLayer) and layer.update.learns and layer.budget.tolerance == 0:
            final = min(layer.count + rows, layer.budget.size)
            if final > layer.capacity:
                allocation.check_room(spec, layer.inputs, final, layer.passes.x)


def after_stop(machine: Machine, row: int) -> tuple[Machine, bool]:
    """`Machine.with_room` after the loop stopped at `row`, or the error that it met."""
    status, index = machine.net.status, machine.net.failed_layer
    if status == codes.NEEDS_ROOM:
        try:
            return machine.with_room()
        except MemoryError as error:
            raise MemoryError(
                f"layer {index} has no memory to grow at row {row}; earlier rows stay learned. "
                + allocation.BUDGET_ADVICE
            ) from error
    if status == codes.BAD_SCHEDULE:
        factor = machine.layers[index].schedule.factor
        raise ValueError(
            f"the schedule of layer {index} gave {factor:g}, or raised, "
            f"at row {row} (t = {machine.net.rows_seen}): a factor must be finite, not negative, "
            "and keep 2μλ below 1. Earlier rows stay learned."
        )
    if status == codes.INDEFINITE:
        raise ValueError(f"at row {row}, in layer {index}, {INDEFINITE} Earlier rows stay learned.")
    if status == codes.BAD_ROW:
        raise ValueError(f"row {row} was changed to an invalid value while it was being learned")
    raise DivergenceError(row, index)
