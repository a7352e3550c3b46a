"""`RBFClassifier` and `RBFRegressor`: fixed radial functions under a linear output."""

import functools
import warnings
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_random_state
from tqdm import tqdm

from kerceptron._core.codes import NUMBERS
from kerceptron._description import Array
from kerceptron._estimators.base import Estimator
from kerceptron._estimators.passes import Supply
from kerceptron._estimators.rbf import training
from kerceptron._estimators.rbf.training import Settings
from kerceptron._estimators.tasks import Classifier, Regressor
from kerceptron._layers import ExplicitLayer
from kerceptron._model import Model
from kerceptron._model.batch import Batch
from kerceptron._model.hand_over import FitResult
from kerceptron._model.scaler import ScalerOptions
from kerceptron.features import RadialBasis
from kerceptron.updates import RLS

_FEWEST_KEPT = 1024
_ROWS_PER_CENTER = 4
# So far out that distinct values stay distinct, and frozen, because the centres are in its units.
_SCALER = ScalerOptions("float64", is_additive=False, reach=1e9, memory=1e5, freezes=True)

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


# An RBF model that starts on a stream, whose first row cannot show where the centres belong. It is
# fitted afresh to its rows so far at rows 1, 2, 4, 8 and so on. In between, and for good after the
# last of these fits, it learns row by row. So the cuts between calls change nothing.


def start(fitted: Model, settings: Settings, seed: int) -> dict[str, Any]:
    """Give it a network that stands in until a row has been learned. Returns the notes."""
    if settings.centers is not None:
        training.given_centers(fitted, settings)  # refuses them now, if ever
    if settings.every_point and isinstance(settings.widths, np.ndarray):
        raise ValueError("a stream with every row as a centre cannot take a width for each")
    settings.check_limit(settings.n_centers or 0)
    basis = RadialBasis(np.zeros((1, fitted.scaler.width)), function=settings.function)
    layer = ExplicitLayer(max(fitted.targets.units, 1), basis, bias=True, update=RLS())
    fitted.adopt(training.network(layer))
    fitted.restart_at, fitted.midpoint = (
        1,
        training.MIDPOINT * (fitted.targets.kind != NUMBERS),
    )
    return {"seed": seed, "alpha": 1.0, "elbow": None}


def restart(fitted: Model, settings: Settings, notes: dict[str, Any]) -> None:
    """Only the last fit gives its warnings. Those of the others would soon be out of date."""
    fits: list[training.Fit] = []

    def learn(draft: Model, batch: Batch) -> None:
        no_bar = functools.partial(tqdm, None, None, disable=True)
        fits.append(training.fit(draft, batch, settings, notes["seed"], no_bar))
        notes.update(fits[0].notes)

    last_at = max(_FEWEST_KEPT, _ROWS_PER_CENTER * (settings.n_centers or 0))
    fitted.restart(learn, last_at)
    for caution in fits[0].warnings if fits and not fitted.restart_at else ():
        warnings.warn(caution, stacklevel=8)


class _RBF(Estimator):
    def __init__(
        self,
        *,
        n_centers: int | str = "auto",
        centers: Any = None,
        widths: Any = "auto",
        function: str = "gaussian",
        alpha: float | str = "auto",
        solver: str = "auto",
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._store(locals())

    def _check_parameters(self) -> None:
        Settings.checked(self)

    def _scaler_options(self, whole_table: bool) -> ScalerOptions:
        return _SCALER

    def _seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31))

    def _fit_network(self, fitted: Model, batch: Batch, supply: Supply, rng: Any) -> FitResult:
        fit = training.fit(fitted, batch, Settings.checked(self), self._seed(), self._progress)
        for warning in fit.warnings:
            warnings.warn(warning, stacklevel=3)
        return FitResult(fit.notes)

    def _start_network(self, fitted: Model) -> dict[str, Any]:
        return start(fitted, Settings.checked(self), self._seed())

    def _restart(self, fitted: Model) -> None:
        restart(fitted, Settings.checked(self), self._notes)

    def _change_network(self, fitted: Model, changed: set[str]) -> None:
        if changed:
            raise self._needs_refit(changed)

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
        return self._fitted.scaler.raw(self._basis.centers)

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
        if self._fitted and "loss_curve" not in self._notes:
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


class RBFRegressor(Regressor, _RBF):
    __doc__ = "A radial basis function network for one or more numeric targets."
    __doc__ += _PARAMETERS + _ATTRIBUTES + _REGRESSOR


class RBFClassifier(Classifier, _RBF):
    __doc__ = (
        "A radial basis function network for class labels, with a least-squares output for each."
        + _PARAMETERS
        + """    class_weight : dict, "balanced" or None
        A weight for each label. On a stream, "balanced" follows the running counts.
"""
        + _ATTRIBUTES
        + _CLASSIFIER
    )

    def __init__(
        self,
        *,
        n_centers: int | str = "auto",
        centers: Any = None,
        widths: Any = "auto",
        function: str = "gaussian",
        alpha: float | str = "auto",
        solver: str = "auto",
        random_state: Any = None,
        verbose: int = 0,
        class_weight: dict[Any, float] | str | None = None,
    ) -> None:
        self._store(locals())
