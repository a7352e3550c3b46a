"""Update rules with a parameter. The others are named by a string: see `DualLayer`."""

from kerceptron._description import Description, number

__all__ = ["RLS", "Momentum"]


class Momentum(Description):
    """Classical momentum, for explicit layers.

    Once a batch, v ← βv − mean(μδφ(x)), and then w ← (1 − 2μλ)w + v.

    Parameters
    ----------
    beta : float, default=0.9
        β, the share of the last step that is kept: at least 0, and below 1.

    Examples
    --------
    >>> from kerceptron import ExplicitLayer, Network, features, updates
    >>> options = {"learning_rate": 0.1, "update": updates.Momentum(0.5)}
    >>> net = Network([ExplicitLayer(1, features.Identity(), **options)])
    >>> net.learn([[1.0]] * 3, [1.0] * 3).round(2).ravel()
    array([0.  , 0.2 , 0.46])
    """

    beta: float = 0.9

    def __post_init__(self) -> None:
        self._set(beta=number("beta", self.beta, 0, 1))
        if self.beta == 1:
            raise ValueError("beta must be below 1, or the steps never fade")


class RLS(Description):
    """Recursive least squares, for a last layer with identity activation and squared loss.

    Without forgetting, the layer is the ridge regression of all rows so far. A row costs the
    square of the number of features or points. The layer takes no regularization, schedule, budget
    policy, tolerance or `support_rate`, and no `learning_rate` of your own but 0.

    Parameters
    ----------
    ridge : float, default=1.0
        The penalty is `ridge`·‖w‖². In a dual layer, a ridge below 1e-8·k(x, x) acts as that
        much, and in float32 1e-4·k(x, x).
    forgetting : float in (0, 1], default=1.0
        Below 1, each row also moves the solution back towards its prior: the weights shrink by
        √forgetting, and their uncertainty grows back.

    Examples
    --------
    >>> from kerceptron import ExplicitLayer, Network, features, updates
    >>> net = Network([ExplicitLayer(1, features.Identity(), update=updates.RLS(ridge=1e-6))])
    >>> before = net.learn([[1.0, 0.0], [1.0, 1.0]], [2.0, 5.0])
    >>> net.parameters(0).matrix.round(3).ravel()
    array([2., 3.])
    """

    ridge: float = 1.0
    forgetting: float = 1.0

    def __post_init__(self) -> None:
        self._set(
            ridge=number("ridge", self.ridge, strict=True),
            forgetting=number("forgetting", self.forgetting, 0, 1, strict=True),
        )
