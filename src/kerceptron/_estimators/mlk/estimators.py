"""`MLKClassifier` and `MLKRegressor`: a Multilayer Kerceptron with no tuning."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from kerceptron._columns.targets import Labels, Targets
from kerceptron._description import Array, choice, number
from kerceptron._estimators.answers import as_given
from kerceptron._estimators.base import Estimator
from kerceptron._estimators.mlk.recipe import MLKRecipe
from kerceptron._layers import AnyLayer, Budget
from kerceptron._model import Backtest
from kerceptron._model.answering import BOUND, STRANGENESS
from kerceptron._model.bands import calibration
from kerceptron._model.explanation import importances
from kerceptron._model.novelty import novelty_shares
from kerceptron._model.report import StreamReport
from kerceptron._model.scaler import FLOOR
from kerceptron._network.slices import thread_count
from kerceptron.features import FeatureMap
from kerceptron.kernels import Kernel
from kerceptron.losses import Huber, Quantile, Tweedie
from kerceptron.updates import RLS, Momentum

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


@dataclass(kw_only=True, eq=False, repr=False)
class MLK(Estimator):
    _RECIPE = MLKRecipe

    budget: int | Budget | None = 256
    kernel: Kernel | None = None
    features: FeatureMap | None = None
    gamma: float | str = "auto"
    alpha: float | str = "auto"
    learning_rate: float | str = "auto"
    forgetting: float | str = "auto"
    replay: float | str = "auto"
    delay: int | None = None
    max_categories: int = 1 << 20
    update: str | Momentum | RLS = "auto"
    hidden_layers: Sequence[AnyLayer] | None = None
    max_iter: int | str = "auto"
    shuffle: bool = True
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int = 0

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
        self._learner.learn_one(x, y, w, served)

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
        choice("method", method, [x for x in ("predict", "predict_proba") if hasattr(self, x)])
        answers = self._learner.backtest(X, y, sample_weight, Backtest(delay), method != "predict")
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
        model = self._model
        with model.held():
            has_own_loss = model.options.loss != "squared"
            return StreamReport(model.report, model.drift, model.targets, has_own_loss)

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
        with self._model.held():
            measures = self._model.answer(self._learner.reader(X), STRANGENESS)[0]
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
        return self._learner.explain(self._learner.reader(X))

    @property
    def feature_importances_(self) -> Array:
        """One share for each raw column, summing to 1.

        It follows the variance, over the rows learned, of what `explain` credits the column with,
        before a stream's levels. A sparse column is measured by its linear weights alone.
        """
        with self._model.held():
            reference = self._model.reference(self._learner.notes.get("reference"))
            return importances(self._model, reference.variances)


@dataclass(kw_only=True, eq=False, repr=False)
class MLKRegressor(RegressorMixin, MLK):
    __doc__ = (
        "A Multilayer Kerceptron for one or more numeric targets."
        + PARAMETERS
        + """    loss : str, Tweedie, Quantile or Huber, default="squared"
        Also "poisson" and "gamma". Those and `kerceptron.losses.Tweedie` have a log link. For
        exposure, give the rate as the target, and the exposure as its weight.
"""
        + ATTRIBUTES
        + """
    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from kerceptron import MLKRegressor
    >>> X, y = make_friedman1(1500, random_state=0)
    >>> model = MLKRegressor(random_state=0).fit(X[:1000], y[:1000])
    >>> model.score(X[1000:], y[1000:]) > 0.9
    True
    """
    )
    score = Estimator.score  # and not scikit-learn's

    loss: str | Tweedie | Quantile | Huber = "squared"

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, *, served: Any = None) -> Self:
        """Learn each row once, in order. How a stream is cut into calls changes nothing.

        Parameters
        ----------
        X : array, list, DataFrame or sparse matrix
            The next rows. The call also goes on from `fit`.
        y : array-like of shape (rows,) or (rows, targets)
            None may be missing. Times and durations count seconds.
        sample_weight : array-like of shape (rows,), optional
            Only the ratios of the weights count.
        served : array-like, optional
            What was answered for these rows, as `predict` gives it. The report and the
            intervals then use what your users really got. NaN stands for an unknown answer.
        """
        self._learner.partial_fit(X, y, sample_weight, None, served)
        return self

    def predict_one(self, x: Any) -> Any:
        """Predict one row, exactly as `predict` would.

        Parameters
        ----------
        x : dict or sequence
            The row, by column name or in the columns' order. An absent key is a missing value.

        Returns
        -------
        float, or a list with one for each target
        """
        answers, targets = self._learner.answer_one(x)
        return answers[0] if getattr(targets, "flat", False) else answers

    def predict_interval(self, X: Any, *, coverage: float = 0.9) -> Array:
        """Bounds that hold each row's target with the probability `coverage`.

        The width varies with the row. It is calibrated on the errors of up to 2,048 rows that
        were predicted before they were learned: those that `fit` held back, or a stream's
        latest. Those are the errors of what was `served`, or else those that labels at the model's
        `delay` would have had. The coverage holds on average, for rows like those.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (n, columns)
        coverage : float between 0 and 1

        Returns
        -------
        array of shape (n, 2), or (n, targets, 2) for several targets
            The lower and the upper bound.

        Raises
        ------
        ValueError
            If fewer than 20 such rows, or than 1/(1 − `coverage`), have been learned.
        """
        return self._intervals(X, coverage, is_one=False)

    def predict_interval_one(self, x: Any, *, coverage: float = 0.9) -> Any:
        """One row's bounds, exactly as `predict_interval` gives them.

        Parameters
        ----------
        x : dict or sequence
            The row, by column name or in the columns' order. An absent key is a missing value.
        coverage : float between 0 and 1

        Returns
        -------
        (lower, upper), or a list with such a pair for each target
        """
        (bounds,) = self._intervals(x, coverage, is_one=True)
        return tuple(bounds.tolist()) if bounds.ndim == 1 else list(map(tuple, bounds.tolist()))

    def _intervals(self, X: Any, coverage: float, is_one: bool) -> Array:
        coverage = number("coverage", coverage, highest=1, strict=True)
        if coverage == 1:
            raise ValueError("coverage must be below 1, such as 0.9")
        model, threads = self._model, thread_count(self._learner.wanted["n_jobs"])
        with model.held():
            calibrated = calibration(model.intervals, coverage)
            found, targets = model.answer(self._learner.reader(X, is_one), BOUND, None, threads)
            floors = model.scaler.target_scales[FLOOR, :, None].copy()
        bands = calibrated.bands(found[:, : targets.units], found[:, targets.units :])
        return as_given(np.maximum(bands, floors), targets)


@dataclass(kw_only=True, eq=False, repr=False)
class MLKClassifier(ClassifierMixin, MLK):
    __doc__ = (
        "A Multilayer Kerceptron for class labels."
        + PARAMETERS
        + """    class_weight : dict, "balanced" or None, default=None
        A weight for each label. On a stream, "balanced" follows the running counts.
"""
        + ATTRIBUTES
        + """    classes_ : ndarray
        The labels so far, sorted.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from kerceptron import MLKClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = MLKClassifier(random_state=0).fit(X[::2], y[::2])
    >>> model.predict(X[[1, 51, 103]])
    array([0, 1, 2])
    """
    )
    score = Estimator.score  # and not scikit-learn's

    class_weight: dict[Any, float] | str | None = None

    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, *, served: Any = None
    ) -> Self:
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
        served : array-like, optional
            What was answered for these rows, as `predict_proba` gives it. The report and the
            intervals then use what your users really got. NaN stands for an unknown answer.
        """
        self._learner.partial_fit(X, y, sample_weight, classes, served)
        return self

    def predict_one(self, x: Any) -> Any:
        """Predict one row's label, exactly as `predict` would.

        Parameters
        ----------
        x : dict or sequence
            The row, by column name or in the columns' order. An absent key is a missing value.

        Returns
        -------
        label, or a list of 0 and 1 for labels that can occur together
        """
        chances, targets = self._chances(x)
        if isinstance(targets, Labels):
            return targets.listed[chances.index(max(chances))]
        return [int(chance > 0.5) for chance in chances]

    def predict_proba_one(self, x: Any) -> dict[Any, float]:
        """One row's probabilities, exactly as `predict_proba` gives them.

        Parameters
        ----------
        x : dict or sequence
            The row, by column name or in the columns' order. An absent key is a missing value.

        Returns
        -------
        dict
            From each of `classes_` to its probability.
        """
        chances, targets = self._chances(x)
        labels = targets.listed if isinstance(targets, Labels) else range(len(chances))
        return dict(zip(labels, chances, strict=True))

    def _chances(self, x: Any) -> tuple[list[float], Targets]:
        """One row's, in the order of the classes."""
        chances, targets = self._learner.answer_one(x)
        if isinstance(targets, Labels):
            chances = [0.0 if unit is None else chances[unit] for unit in targets.units_in_order]
        return chances, targets

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
