"""Update rules with a parameter. The others are named by a string: see `DualLayer`."""

from kerceptron._description import Description, number

__all__ = ["RLS", "Momentum"]


class Momentum(Description):
    """v ← βv − μδφ(x), then w ← (1 − 2μλ)w + v, once a batch. For explicit layers."""

    beta: float = 0.9

    def __post_init__(self) -> None:
        self._set(beta=number("beta", self.beta, 0, 1))
        if self.beta == 1:
            raise ValueError("beta must be below 1, or the steps never fade")


class RLS(Description):
    """Recursive least squares, for a last layer with identity activation and squared loss.

    Without forgetting, the layer is the ridge regression of all rows so far, with the penalty
    `ridge`·‖w‖². With `forgetting` below 1, each row also moves the solution back
    towards its prior: the weights shrink by √forgetting, and their uncertainty grows back.

    In a dual layer, a ridge below 1e-8·k(x, x) acts as that much, and in float32 1e-4·k(x, x).
    """

    ridge: float = 1.0
    forgetting: float = 1.0

    def __post_init__(self) -> None:
        self._set(
            ridge=number("ridge", self.ridge, strict=True),
            forgetting=number("forgetting", self.forgetting, 0, 1, strict=True),
        )
