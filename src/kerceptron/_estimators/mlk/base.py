"""What `MLKClassifier` and `MLKRegressor` share: parameters, a network and most methods."""

import warnings
from typing import Any

import numpy as np

from kerceptron._columns.targets import Numbers, Targets
from kerceptron._description import Array
from kerceptron._estimators.base import Estimator, reader
from kerceptron._estimators.mlk import fitting, recipe, stream_recipe
from kerceptron._estimators.mlk.first_layer import StreamInit
from kerceptron._estimators.mlk.settings import Settings
from kerceptron._estimators.passes import Supply
from kerceptron._estimators.scaled_rows import ScaledRows
from kerceptron._estimators.tasks import Regressor, _logits
from kerceptron._estimators.teaching import teach_one
from kerceptron._estimators.threads import serial_blas
from kerceptron._model import Backtest, Model
from kerceptron._model.answering import ANSWER, STRANGENESS
from kerceptron._model.batch import Batch
from kerceptron._model.explanation import importances
from kerceptron._model.hand_over import FitResult
from kerceptron._model.model import Read
from kerceptron._model.novelty import novelty_shares
from kerceptron._model.report import StreamReport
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


class MLK(Estimator):
    _IS_WATCHED = True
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

    def learn_one(self, x: Any, y: Any, w: float = 1.0, *, served: Any = None) -> None:
        """Learn one row, exactly as `partial_fit` would.

        Parameters
        ----------
        x : dict or sequence
            The row, by column name or in the columns' order. An absent key is a missing value. If
            the model's first row was a dict, a new key joins it; otherwise it is ignored, with a
            warning. A model without names takes the columns' numbers as keys.
        y : number, label or sequence
            The target, or one for each of several targets.
        w : float
            The row's weight. Only the ratios of the weights count.
        served : optional
            What was answered for the row, as `predict_one` or `predict_proba_one` gives it.
        """
        teach_one(self, x, y, w, served)

    def _answer_one(self, x: Any) -> tuple[list[float], Targets]:
        if found := self._fitted.answer_one(x):
            return found
        answers, targets = self._answer(x, ANSWER, None, True)
        return answers[0].tolist(), targets

    def _predict_late(
        self, X: Any, y: Any, sample_weight: Any, method: str, late: Backtest
    ) -> Array:
        raise NotImplementedError

    def predict_then_fit(
        self, X: Any, y: Any, *, sample_weight: Any = None, method: str = "predict", delay: int = 0
    ) -> Array:
        """Learn the rows as `partial_fit` does, and return what was predicted for each beforehand.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (n, columns)
        y : array of shape (n,) or (n, targets)
        sample_weight : array of shape (n,), optional
        method : "predict", or for a classifier "predict_proba"
            The columns of probabilities follow `classes_` as it is after the call.
        delay : int
            How many rows late each label arrives: row i is predicted when this call's rows before
            i − `delay` have been learned. All are learned by the end of the call, so it should
            be several times as long as the delay. The report gives the delay that the rows really
            had. It changes nothing that is learned, nor the model's own `delay`: set that to the
            same number.

        Returns
        -------
        array
            Shaped as `method` would return it. A row that is predicted before the model has
            learned any gets a placeholder: 0, equal probabilities, or the empty label of its
            type, which is 0, False or "".
        """
        answers = self._predict_late(X, y, sample_weight, method, Backtest(delay))
        if 0 < len(answers) <= delay:
            warnings.warn(
                f"a call of {len(answers):,} rows cannot delay a label by {delay:,} rows. "
                "Pass more rows at once; or call predict as rows come, and partial_fit as their "
                "labels do",
                stacklevel=2,
            )
        return answers

    @property
    def stream_report_(self) -> StreamReport:
        """How good the answers were, once their labels came. Prints as a table.

        The keys `"recent"`, for the last 500 to 1,000 rows, and `"lifetime"` each give a dict of
        `"rmse"` and `"mae"`, or of `"log_loss"`, `"accuracy"` and, for two classes, `"auc"`. With
        another `loss` than squared, `"loss"` is its mean. `"recent_baseline"` and
        `"lifetime_baseline"` score the best constant so far, or the frequencies of the labels, and
        `"recent_rows"` and `"lifetime_rows"` count the rows scored.
        Those are the `"served_rows"`, which came with `served=` or were answered by
        `predict_then_fit`. Only while there are none are they the `"unserved_rows"`, as predicted
        just before they were learned.

        A backtest answered the `"late_rows"` before other rows were learned, and `"mean_delay"` is
        how many others, over all served rows. The other counts are `"missing_values"`,
        `"unseen_categories"`, `"limited_outliers"` (rows) and `"drifts"`. `"drift_rows"` lists the
        last 32 rows at which a lasting change was noticed. A row of weight 0 is left out, and all
        others count alike.
        """
        fitted = self._fitted
        with fitted.held():
            has_own_loss = fitted.options.loss != "squared"
            return StreamReport(fitted.report, fitted.drift, fitted.targets, has_own_loss)

    def novelty(self, X: Any) -> Array:
        """About the share of the rows learned that were less strange than each of these.

        A row is strange if it is far from every support point, if its standardised numbers are
        far from the clusters that the model keeps of them, if its categories are unseen, or if a
        column has its first gap or is no longer constant. On a stream it is compared with the last
        8,000 rows or so.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (n, columns)

        Returns
        -------
        array of shape (n,)
            From 0 to 1. Of rows like those learned, about one in a hundred is above 0.99.
        """
        with self._fitted.held():
            measures = self._model.answer(reader(self, X), STRANGENESS)[0]
            return novelty_shares(measures, self._model.novelty.measured())

    def explain(self, X: Any) -> Array:
        """Share each prediction among the raw columns, against the average of the rows learned.

        The shares approximate Shapley values: the two columns that set a row apart most are
        exchanged one at a time, and the others get integrated gradients. A column's splines,
        calendar, words and statistics count as that column. It needs no training rows, and
        changes nothing.

        Where a regressor's prediction is held at 0, the shares that pull it down are shortened in
        proportion. The statistics of all keys together go to the keys' columns in equal parts.

        Parameters
        ----------
        X : array, list, DataFrame or sparse matrix

        Returns
        -------
        float64 array of shape (rows, columns + 1), or (rows, columns + 1, outputs)
            What each column adds, and last the base. A row sums to the prediction before its
            link: the number, its logarithm, or what `decision_function` gives.

        Examples
        --------
        >>> import numpy as np
        >>> from kerceptron import MLKRegressor
        >>> X = np.random.default_rng(0).uniform(-1, 1, (2000, 2))
        >>> model = MLKRegressor(random_state=0).fit(X, 10 + 4 * X[:, 0] - 2 * X[:, 1])
        >>> model.explain([[0.5, 0.5]]).round()
        array([[ 2., -1., 10.]])
        """
        return explained(self, reader(self, X))

    @property
    def feature_importances_(self) -> Array:
        """One share for each raw column, summing to 1.

        It follows the variance, over the rows learned, of what `explain` credits the column with,
        before a stream's levels. A sparse column is measured by its linear weights alone.
        """
        with self._fitted.held():
            return importances(self._model, self._model.reference(self._reference).variances)

    @property
    def _reference(self) -> Any:
        return self._notes.get("reference")

    def __kerceptron_state__(self, checkpoint: bool) -> dict[str, Any]:
        """A state without rows has their averages."""
        if checkpoint or not self.__sklearn_is_fitted__():
            return super().__kerceptron_state__(checkpoint)
        with self._model.held():
            state = super().__kerceptron_state__(checkpoint)
            reference = self._model.reference(self._reference)
        return state | {"notes": state["notes"] | {"reference": reference._asdict()}}


def _shaped(shares: Array, targets: Targets) -> Array:
    """From (rows, units, places) to (rows, places), and outputs as a prediction has them."""
    rows, units, places = shares.shape
    by_unit = shares.transpose(0, 2, 1).reshape(-1, units)
    is_number = type(targets) is Numbers
    shaped = (Regressor._shaped if is_number else _logits)(by_unit, targets)
    shaped = shaped.reshape(rows, places, *shaped.shape[1:])
    if not is_number:  # the logit of a class that has not appeared is all base
        shaped[:, :-1] -= _logits(np.zeros((1, units)), targets)
    return shaped


def explained(model: MLK, read: Read) -> Array:
    return model._fitted.explain(read, model._reference, _shaped)


def predict_late(
    model: MLK, X: Any, y: Any, sample_weight: Any, method: str, late: Backtest, more: bool
) -> Array:
    """`predict_then_fit` for one of several batches. It leaves out the rows that waited."""
    late.more = more
    return model._predict_late(X, y, sample_weight, method, late)
