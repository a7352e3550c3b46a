"""`RBFClassifier` and `RBFRegressor`: fixed radial functions under a linear output."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin, RegressorMixin

from kerceptron._description import Array
from kerceptron._estimators.base import Estimator
from kerceptron._estimators.rbf.training import RBFRecipe
from kerceptron._layers import ExplicitLayer
from kerceptron.features import RadialBasis

_PARAMETERS = """

    The output is b + Σ w_j φ(‖x − c_j‖² / σ_j²). The centres c and the widths σ are fixed first,
    and the weights w then solve a linear problem.

    X may be an array, a list, a DataFrame or a sparse matrix, with missing values and text
    columns. It is scaled inside. `partial_fit` goes on learning the output weights; as a first
    call, it places the centres on the first thousand rows or so.

    Parameters
    ----------
    n_centers : int, "auto", "elbow" or "all"
        How many centres k-means places. "auto" chooses up to 512 by the error on held-back rows.
        "elbow" takes the elbow of the k-means curve. That makes a small model, and serves "auto"
        too where the rows are too few to hold some back.
    centers : rows like those of X, "all", "kmeans" or None
        Your own centres, in raw units. "all" is every distinct training row.
    widths : float, one float for each centre, or "auto"
        σ, for scaled inputs. "auto" starts from each centre's distance to its neighbour, and
        least squares stretches that by cross-validation, unless it is to interpolate.
    function : "gaussian", "squared_distance" or "inverse_squared_distance"
        See `features.RadialBasis`.
    alpha : float or "auto"
        The penalty α‖w‖² beside the sum of squared errors. The bias is free. "auto" chooses by
        generalised cross-validation, and is 0 for LMS.
    solver : "auto", "lstsq" or "lms"
        Regularised least squares, which is the default, or gradient descent.
    random_state : int, RandomState or None
    verbose : int
        Whether to show a progress bar.
"""
_ATTRIBUTES = """
    Attributes
    ----------
    centers_ : array of shape (n_centers_, n_features_in_)
        In raw units.
    widths_ : array of shape (n_centers_,)
        Each centre's σ, in the units of `scale(X)`.
    n_centers_ : int
    alpha_ : float
        The penalty in force.
    elbow_ : array of shape (n, 2), or None
        Rows of (centres, k-means inertia), for each number that "auto" or "elbow" tried.
    loss_curve_ : list of float
        The mean squared error of each pass, with `solver="lms"`.
    network_ : Network
        One explicit layer, which takes `scale(X)`.
    n_features_in_, feature_names_in_, categories_, n_samples_seen_
        The columns, the values of those with text, and the number of rows learned.
"""
_REGRESSOR = """
    Examples
    --------
    With a centre at each row and no penalty, it interpolates.

    >>> from kerceptron import RBFRegressor
    >>> X = [[0.0], [1.0], [2.0], [3.0]]
    >>> model = RBFRegressor(centers="all", alpha=0).fit(X, [1.0, 3.0, 2.0, 5.0])
    >>> model.predict(X).round(6).tolist()
    [1.0, 3.0, 2.0, 5.0]
"""
_CLASSIFIER = """    classes_ : array
        The labels, sorted.

    Examples
    --------
    >>> from kerceptron import RBFClassifier
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> model = RBFClassifier(centers=[[0, 0], [1, 1]]).fit(X, ["same", "other", "other", "same"])
    >>> model.predict(X).tolist()
    ['same', 'other', 'other', 'same']
"""


@dataclass(kw_only=True, eq=False, repr=False)
class _RBF(Estimator):
    _RECIPE = RBFRecipe

    n_centers: int | str = "auto"
    centers: Any = None
    widths: Any = "auto"
    function: str = "gaussian"
    alpha: float | str = "auto"
    solver: str = "auto"
    random_state: Any = None
    verbose: int = 0

    def __kerceptron_state__(self, checkpoint: bool) -> dict[str, Any]:
        state = super().__kerceptron_state__(checkpoint)
        for name in state.keys() & {"parameters", "applied", "notes"}:
            state[name] = {key: _plain(value) for key, value in state[name].items()}
        return state

    @property
    def _basis(self) -> RadialBasis:
        (layer,) = self.network_.layers
        assert isinstance(layer, ExplicitLayer)
        assert isinstance(layer.features, RadialBasis)
        return layer.features

    @property
    def centers_(self) -> Array:
        """In raw units. A text column holds the number of its strongest category."""
        return self._model.scaler.raw(self._basis.centers)

    @property
    def widths_(self) -> Array:
        """Each centre's σ, in the units of `scale(X)`."""
        return np.array(self._basis.widths)

    @property
    def n_centers_(self) -> int:
        """The number of centres."""
        return len(self._basis.centers)

    @property
    def alpha_(self) -> float:
        """The penalty in force: `alpha`, or what "auto" chose."""
        return self._note("alpha")

    @property
    def elbow_(self) -> Array | None:
        """Rows of (centres, k-means inertia), for each number that "auto" or "elbow" tried."""
        return self._note("elbow")

    @property
    def loss_curve_(self) -> list[float]:
        """The mean squared error of each pass of LMS, in scaled units."""
        if self._model and "loss_curve" not in self._learner.notes:
            raise AttributeError("loss_curve_ needs solver='lms': least squares makes no passes")
        return self._note("loss_curve")


def _plain(value: Any) -> Any:
    """Centres or widths in a form that a model file can hold."""
    if sparse.issparse(value):
        return value.toarray()
    if not hasattr(value, "__array__") or np.ndim(value) == 0:
        return value
    array = np.asarray(value)
    return array.tolist() if array.dtype.kind == "O" else array


class RBFRegressor(RegressorMixin, _RBF):
    __doc__ = "A radial basis function network for one or more numeric targets."
    __doc__ += _PARAMETERS + _ATTRIBUTES + _REGRESSOR
    score = Estimator.score  # and not scikit-learn's

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn each row once, in order. How a stream is cut into calls changes nothing.

        Parameters
        ----------
        X : array, list, DataFrame or sparse matrix
            The next rows. The call also goes on from `fit`.
        y : array-like of shape (rows,) or (rows, targets)
            None may be missing. Times and durations count seconds.
        sample_weight : array-like of shape (rows,), optional
            Only the ratios of the weights count.
        """
        self._learner.partial_fit(X, y, sample_weight, None, None)
        return self


@dataclass(kw_only=True, eq=False, repr=False)
class RBFClassifier(ClassifierMixin, _RBF):
    __doc__ = (
        "A radial basis function network for class labels, with a least-squares output for each."
        + _PARAMETERS
        + """    class_weight : dict, "balanced" or None
        A weight for each label. On a stream, "balanced" follows the running counts.
"""
        + _ATTRIBUTES
        + _CLASSIFIER
    )
    score = Estimator.score  # and not scikit-learn's

    class_weight: dict[Any, float] | str | None = None

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn each row once, in order. How a stream is cut into calls changes nothing.

        Parameters
        ----------
        X : array, list, DataFrame or sparse matrix
            The next rows. The call also goes on from `fit`.
        y : array-like of shape (rows,), or (rows, labels) of 0 and 1
            A new label may appear at any row. None may be missing.
        classes : array-like, optional
            Labels to reserve columns of probabilities for. They need no declaring.
        sample_weight : array-like of shape (rows,), optional
            Only the ratios of the weights count.
        """
        self._learner.partial_fit(X, y, sample_weight, classes, None)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
