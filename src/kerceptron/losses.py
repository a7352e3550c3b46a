"""Losses with a parameter. The others are named by a string: see `Network`."""

from kerceptron._description import Description, number

__all__ = ["EpsilonInsensitive", "Huber"]


class Huber(Description):
    """e² where |e| ≤ delta, and 2·delta·|e| − delta² beyond. Like `"squared"`, it has no ½."""

    delta: float = 1.0

    def __post_init__(self) -> None:
        self._set(delta=number("delta", self.delta, strict=True))


class EpsilonInsensitive(Description):
    """max(0, |e| − epsilon), the loss of support vector regression."""

    epsilon: float = 0.1

    def __post_init__(self) -> None:
        self._set(epsilon=number("epsilon", self.epsilon))
