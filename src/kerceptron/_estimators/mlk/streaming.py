"""What the MLK estimators offer a stream: single rows, backtests, a report and novelty."""

import warnings
from typing import Any

from kerceptron._description import Array
from kerceptron._estimators.base import Estimator, reader
from kerceptron._estimators.teaching import teach_one
from kerceptron._inputs.targets import Targets
from kerceptron._model import Backtest
from kerceptron._model.answering import ANSWER, STRANGENESS
from kerceptron._model.novelty import novelty_shares
from kerceptron._model.report import StreamReport


class Streaming(Estimator):
    _IS_WATCHED = True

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


def predict_late(
    model: Streaming, X: Any, y: Any, sample_weight: Any, method: str, late: Backtest, more: bool
) -> Array:
    """`predict_then_fit` for one of several batches. It leaves out the rows that waited."""
    late.more = more
    return model._predict_late(X, y, sample_weight, method, late)
