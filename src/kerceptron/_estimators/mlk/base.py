"""What `MLKClassifier` and `MLKRegressor` share: their parameters, and how they get a network."""

from typing import Any

from kerceptron._estimators.base import Estimator
from kerceptron._estimators.mlk import fitting, recipe, stream_recipe
from kerceptron._estimators.mlk.explanation import Explained
from kerceptron._estimators.mlk.first_layer import StreamInit
from kerceptron._estimators.mlk.settings import Settings
from kerceptron._estimators.mlk.streaming import Streaming
from kerceptron._estimators.scaled_rows import ScaledRows
from kerceptron._estimators.supply import Supply
from kerceptron._estimators.threads import serial_blas
from kerceptron._model import Model
from kerceptron._model.batch import Batch
from kerceptron._model.hand_over import FitResult
from kerceptron._model.scaler import ScalerOptions

_SETTLING_ROWS = 256  # of a stream under least squares

PARAMETERS = """

    By default the model is a sparse additive layer, then a Gaussian dual layer whose support
    points move, with a linear path beside it. X may be an array, a list, a DataFrame or a sparse
    matrix, with gaps, times, text and ids. It is scaled inside. What `"auto"` chooses may improve
    between releases.

    Parameters
    ----------
    budget : int, Budget or None, default=256
        The most support points in each dual layer. Time and memory grow in step with it.
    kernel, features : from `kerceptron.kernels` or `kerceptron.features`, or None, default=None
        The last layer's form, on scaled inputs. Give at most one of these and `gamma`.
    gamma : float or "auto", default="auto"
        The default Gaussian kernel's γ, for scaled inputs.
    alpha : float or "auto", default="auto"
        The last layer's regularization λ, or its ridge with `update="rls"`.
    learning_rate : float or "auto", default="auto"
        The last layer's μ. The additive layer and the points' rate keep in proportion.
    forgetting : float in (0, 1] or "auto", default="auto"
        On a stream, the share of the past that each row keeps: 0.999 adapts within about a
        thousand rows, and 1 or "auto" settles. With any value, it speeds up when errors rise.
    replay : float or "auto", default="auto"
        How many earlier rows a stream rehearses for each new one. They are drawn from a bounded
        buffer, which `fit` fills too, and which only a checkpoint holds. "auto" falls from 8 in a
        young stream to ½ after 200,000 rows. It is 0 with least squares, `budget=None` or your own
        `hidden_layers`.
    delay : int or None, default=None
        How many rows come between an answer and its label. Answers follow the recent errors only as
        far as that pays at this distance, and intervals allow for it. None assumes a long delay,
        which is safe for a frozen model too. Pass 0 where labels come at once.
    max_categories : int, default=1048576
        The budget for category values and sparse columns together. Memory is taken only as they
        come. Past the budget, the least used give up their places.
    update : "auto", "adaptive", "normalized", "sgd", Momentum, or for a regressor "rls" or RLS
        The last layer's rule. "auto", the default, is "adaptive". Least squares is far more exact
        on smooth series, in O(budget²).
    hidden_layers : sequence of layers, or None, default=None
        What comes before the last layer: None is the additive layer, and `()` nothing. A layer
        without a schedule or a budget gets the model's.
    max_iter : int or "auto", default="auto"
        The passes of `fit`. With 1, each row is learned once, from an empty support set.
    shuffle : bool, default=True
        Whether `fit` shuffles each pass. A stream is never shuffled.
    n_jobs : int or None, default=None
        Threads, or -1 for every core. Any number gives the same bits. With None, prediction takes
        one, and the trials of `fit` take the cores that OMP_NUM_THREADS and joblib leave them.
    random_state : int, RandomState or None, default=None
        Fixes the start and the shuffles.
    verbose : int, default=0
        Whether to show a progress bar.
"""

ATTRIBUTES = """
    Attributes
    ----------
    network_ : Network
        The network inside. `scale` puts raw rows in its units.
    n_samples_seen_ : int
        The rows learned. Those of `fit` count once.
    n_features_in_, feature_names_in_ : int, and ndarray of str
        The number of raw columns, and their names if they have any.
    categories_ : dict
        The categories of each text column, by its position.
    feature_importances_ : ndarray
        One share for each raw column.
    stream_report_ : mapping
        How well a stream's rows were predicted before they were learned.
    loss_curve_, n_iter_ : list of float, and int
        The mean loss of each pass of `fit`, and the number of passes.
    metadata : object
        What was passed to `save`, on a model that `load` returned. Otherwise None.
"""


class MLK(Explained, Streaming):
    _PASSIVE = Estimator._PASSIVE | {"max_iter", "shuffle"}

    def _settings(self) -> Settings:
        return Settings.checked(self)

    def _check_parameters(self) -> None:
        self._settings()

    def _scaler_options(self, whole_table: bool) -> ScalerOptions:
        return recipe.scaler_options(self._settings(), self._is_additive(), whole_table)

    def _is_additive(self) -> bool:
        return self._settings().is_additive

    def _fit_network(self, fitted: Model, batch: Batch, supply: Supply, rng: Any) -> FitResult:
        settings = self._settings()
        passes = supply.passes(ScaledRows(fitted, batch), rng if settings.shuffle else None)
        with serial_blas():
            return fitting.fit(fitted, passes, settings, rng, self._progress)

    def _start_network(self, fitted: Model) -> dict[str, Any]:
        settings = self._settings()
        fitted.restart_at = int(settings.solves)  # it never forgets a row, so it needs good units
        fitted.set_replay(settings.replay)
        first_layer = StreamInit(ScaledRows.none(fitted), settings, self._random())
        fitted.adopt(stream_recipe.start(first_layer, settings))
        return {}

    def _restart(self, fitted: Model) -> None:
        def learn(draft: Model, batch: Batch) -> None:
            fitting.solve_again(draft, batch, self._settings(), fitted.network.design.seed)

        fitted.restart(learn, _SETTLING_ROWS)

    def _change_network(self, fitted: Model, changed: set[str]) -> None:
        settings = self._settings()
        if fixed := changed - stream_recipe.changeable(settings):
            raise self._needs_refit(fixed)
        stream_recipe.follow(fitted.network, settings, changed)
        if "replay" in changed:
            fitted.set_replay(settings.replay)
        fitted.set_delay(settings.delay)
        if "forgetting" in changed:
            memory = self._scaler_options(whole_table=False).memory
            fitted.options = fitted.options._replace(memory=memory)
            fitted.keys.memory = memory

    @property
    def loss_curve_(self) -> list[float]:
        """The mean loss of each pass of `fit`: log loss, or squared error in scaled units."""
        return self._note("loss_curve")

    @property
    def n_iter_(self) -> int:
        """The passes that `fit` made."""
        return len(self.loss_curve_)
