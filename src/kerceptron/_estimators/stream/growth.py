"""A running pipeline gains a column, a class or a column of keys, and keeps all that it knew."""

from collections.abc import Sequence

import numpy as np

from kerceptron._core.scaling import HEAVIEST
from kerceptron._estimators.pipeline import Pipeline
from kerceptron._estimators.stream.keys import MOST_COLUMNS, Keys
from kerceptron._inputs.columns import Columns
from kerceptron._inputs.table import Table
from kerceptron._inputs.targets import Targets
from kerceptron._network.additive import ASIDE


def rearrange(
    pipeline: Pipeline,
    columns: Columns | None = None,
    targets: Targets | None = None,
    key_columns: Sequence[int] | None = None,
    forgets_targets: bool = False,
) -> None:
    """New keys get their statistics from the ring's rows, as all do if it `forgets_targets`."""
    columns, targets = columns or pipeline.columns, targets or pipeline.targets
    scaler, keys, ring = pipeline.scaler, pipeline.keys, pipeline.replay
    levels, waiting = pipeline.levels, pipeline.waiting
    intervals, novelty = pipeline.intervals, pipeline.novelty
    kept = ring.state()
    values, rest = np.split(kept["rows"], [scaler.numbers], axis=1)
    cells = columns.recoded(pipeline.columns, values[:, : scaler.columns])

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

    pipeline.arrange(columns, targets, new_keys, ring.rate)
    origins = pipeline.scaler.take_over(scaler)
    new_values = pipeline.scaler.values(cells, statistics)
    is_statistic = np.arange(len(origins)) >= len(origins) - statistics.shape[1]
    is_kept = is_statistic & (origins >= 0) & (not forgets_targets)
    new_values[:, is_kept] = values[:, origins[is_kept]]
    pipeline.replay.restore(kept | {"rows": np.hstack([new_values, rest])})
    has_same_keys = new_keys.names == keys.names and not forgets_targets
    if not forgets_targets:
        pipeline.levels.take_over(levels, has_same_keys)
    pipeline.waiting.take_over(waiting, has_same_keys)
    pipeline.intervals.take_over(intervals, origins)
    pipeline.novelty.take_over(novelty, origins)

    network = pipeline.network
    if targets.units > network.layers[-1].units:  # it is born with its first unit
        network.add_output()
    if pipeline.scaler.names != scaler.names:
        origins = np.where(is_statistic & (origins < 0), ASIDE, origins)
        network.follow_inputs(origins, pipeline.scaler.categorical)
    if pipeline.scaler.names != scaler.names or forgets_targets:
        pipeline.scaler.counts[is_statistic & ~is_kept] = 0
        pipeline.unsettled, pipeline.next_survey = pipeline.weighted, pipeline.weighted + 1


def follow_columns(pipeline: Pipeline, columns: Columns) -> None:
    """A column of categories has keys from its first row on."""
    if not columns.is_additive:  # its layout is fixed, so only the formats are new
        pipeline.columns = columns
        return
    keys, kinds = pipeline.keys, pipeline.columns.kinds
    kept = [j for j in keys.columns.tolist() if kinds[j] is columns.kinds[j]]
    chosen = list(dict.fromkeys([*kept, *columns.category_columns]))[:MOST_COLUMNS]
    rearrange(pipeline, columns, key_columns=chosen)
    pipeline.unsettled, pipeline.next_survey = pipeline.weighted, pipeline.weighted + 1
