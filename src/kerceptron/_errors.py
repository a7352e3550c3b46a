"""The library's own exception, and messages that several modules give."""

from typing import Any

from kerceptron._core.codes import BOUND

INDEFINITE = (
    "the kernel proves not to be positive definite, which the policy 'project' and RLS need: "
    "use policy='merge', with another update than RLS."
)


class DivergenceError(ArithmeticError):
    """Learning ran away. The row that showed it changed nothing, and earlier rows stay learned.

    `row` counts from 0 within the call, and `layer` from 0 at the input.
    """

    def __init__(self, row: int, layer: int) -> None:
        super().__init__(
            f"learning diverged at row {row}, in layer {layer}: a value was not finite, or reached "
            f"{BOUND:g}. Lower learning_rate, use update='normalized', or scale the data; "
            "with RLS, scale it or raise the ridge. Earlier rows stay learned."
        )
        self.row, self.layer = row, layer

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.row, self.layer)
