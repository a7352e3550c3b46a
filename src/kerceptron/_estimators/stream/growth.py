"""A running model gains a column, a class or a column of keys, and keeps all that it knew."""

from collections.abc import Sequence

import numpy as np

from kerceptron._core.scaling import HEAVIEST
from kerceptron._estimators.fitted_state import FittedState
from kerceptron._estimators.stream.keys import MOST_COLUMNS, Keys
from kerceptron._inputs.columns import Columns
from kerceptron._inputs.table import Table
from kerceptron._inputs.targets import Targets
from kerceptron._network.additive import ASIDE


def rearrange(
    fitted: FittedState,
    columns: Columns | None = None,
    targets: Targets | None = None,
    key_columns: Sequence[int] | None = None,
    forgets_targets: bool = False,
) -> None:
    """New keys get their statistics from the ring's rows, as all do if it `forgets_targets`."""
    columns, targets = columns or fitted.columns, targets or fitted.targets
    scaler, keys, ring = fitted.scaler, fitted.keys, fitted.replay
    levels, waiting = fitted.levels, fitted.waiting
    intervals, novelty = fitted.intervals, fitted.novelty
    kept = ring.state()
    values, rest = np.split(kept["rows"], [scaler.numbers], axis=1)
    cells = columns.recoded(fitted.columns, values[:, : scaler.columns])

    new_keys = Keys(
        columns, keys.columns.tolist() if key_columns is None else key_columns, targets, keys.most
    )
    Y = rest[:, 1:]
    weights = np.minimum(rest[:, 0] * scaler.weight_factors[scaler.classes(Y)], HEAVIEST)
    weights[scaler.are_wild(Y)] = 0
    statistics = np.zeros((len(cells), len(new_keys.statistics)))
    if forgets_targets or new_keys.statistics != keys.statistics:
        new_keys.take_priors(Y, weights)
        statistics = new_keys.tally(Table(cells), Y, weights, np.arange(len(cells)))
    if not forgets_targets:
        new_keys.take_over(keys)

    fitted.arrange(columns, targets, new_keys, ring.rate)
    origins = fitted.scaler.take_over(scaler)
    new_values = fitted.scaler.values(cells, statistics)
    is_statistic = np.arange(len(origins)) >= len(origins) - statistics.shape[1]
    is_kept = is_statistic & (origins >= 0) & (not forgets_targets)
    new_values[:, is_kept] = values[:, origins[is_kept]]
    fitted.replay.restore(kept | {"rows": np.hstack([new_values, rest])})
    has_same_keys = new_keys.names == keys.names and not forgets_targets
    if not forgets_targets:
        fitted.levels.take_over(levels, has_same_keys)
    fitted.waiting.take_over(waiting, has_same_keys)
    fitted.intervals.take_over(intervals, origins)
    fitted.novelty.take_over(novelty, origins)

    network = fitted.network
    if targets.units > network.layers[-1].units:  # it is born with its first unit
        network.add_output()
    if fitted.scaler.names != scaler.names:
        origins = np.where(is_statistic & (origins < 0), ASIDE, origins)
        network.follow_inputs(origins, fitted.scaler.categorical)
    if fitted.scaler.names != scaler.names or forgets_targets:
        fitted.scaler.counts[is_statistic & ~is_kept] = 0
        fitted.next_survey = fitted.weighted + 1
    # The ring shows the statistics of a new key, but not those of a new class or of other targets.
    if forgets_targets or (keys.count and new_keys.outputs != keys.outputs):
        fitted.unsettled = fitted.weighted


def follow_columns(fitted: FittedState, columns: Columns) -> None:
    """A column of categories has keys from its first row on."""
    if not columns.is_additive:  # its layout is fixed, so only the formats are new
        fitted.columns = columns
        return
    keys, kinds = fitted.keys, fitted.columns.kinds
    kept = [j for j in keys.columns.tolist() if kinds[j] is columns.kinds[j]]
    chosen = list(dict.fromkeys([*kept, *columns.category_columns]))[:MOST_COLUMNS]
    rearrange(fitted, columns, key_columns=chosen)
    fitted.unsettled, fitted.next_survey = fitted.weighted, fitted.weighted + 1
