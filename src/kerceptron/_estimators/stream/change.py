"""What a stream does when its errors have stayed high.

1. If the inputs are back where they were before, a regime recurs, and all its rows hold.
2. If other units explain the new rows, the network is kept, and only the scales change.
3. Wild targets that nothing explains may be a long burst, and get more time to end.
4. Otherwise the change is a lasting one, and the rows from before it are no longer rehearsed.
"""

import numpy as np

from kerceptron._core import drift as cusum
from kerceptron._core import scaling
from kerceptron._core.scaling import CENTRE, LOWER_BOUND, SPREAD, UPPER_BOUND
from kerceptron._description import Array
from kerceptron._estimators.pipeline import Pipeline
from kerceptron._estimators.stream import survey
from kerceptron._inputs import measuring
from kerceptron._inputs.measuring import Scales

_LONGEST_BURST = 512
_BLOCK, _THINNING = 128, 8  # earlier rows are compared in blocks, by every eighth row
_NEARLY_USUAL = 2.0


def _recurs(pipeline: Pipeline, new_rows: int) -> int:
    """How many rows ago the columns that have just moved last stood where they do now, or 0."""
    ring, scaler = pipeline.replay, pipeline.scaler
    blocks, slots = (ring.count - new_rows) // _BLOCK, ring.latest(ring.count)
    numbers = np.setdiff1d(
        np.arange(scaler.columns), [*scaler.category_columns, *scaler.time_columns]
    )
    if blocks < 2:
        return 0
    earlier = ring.values(slots[-new_rows - blocks * _BLOCK : -new_rows : _THINNING])
    later = survey.sample(pipeline, slots[-new_rows:])
    before = earlier[-_BLOCK // _THINNING :]

    def distances(values: Array) -> Array:
        """From the new rows: for a number in their spreads, and for a category by being absent."""
        found = np.zeros(values.shape)
        found[:, numbers] = np.abs(values[:, numbers] - centres[numbers]) > 3 * spreads[numbers]
        for j in scaler.category_columns:
            found[:, j] = ~np.isin(values[:, j], later[:, j]) & ~np.isnan(values[:, j])
        return found

    centres, spreads = measuring.input_scales(measuring.moments_of(later))
    has_moved = distances(before).mean(axis=0) > 0.7
    if not has_moved.any():
        return 0
    strangeness = distances(earlier)[:, has_moved].reshape(blocks, -1).mean(axis=1)
    alike = np.flatnonzero(strangeness < 0.2)
    return new_rows + (blocks - alike[-1]) * _BLOCK if len(alike) else 0


def _errors(pipeline: Pipeline, slots: Array) -> tuple[float, Array, Array]:
    """The mean error in the targets' best units, and those units: their centres and spreads."""
    scaler, batch = pipeline.scaler, pipeline.replay.batch(slots)
    rows, network = np.arange(len(slots)), pipeline.network
    inputs = scaler.inputs(*batch.cells(rows))
    outputs = network._hidden_ready(inputs, batch.table.take_sparse(rows), len(network.layers))
    centres, spreads = scaler.target_units()
    targets = scaler.targets(batch.Y)
    if scaler.target_kind == scaling.NUMBERS:
        varying, centred = outputs - outputs.mean(axis=0), batch.Y - batch.Y.mean(axis=0)
        slopes = np.sum(varying * centred, axis=0) / (np.sum(varying**2, axis=0) + 1e-30)
        is_other = survey.is_far(Scales(0 * slopes, spreads), Scales(0 * slopes, np.abs(slopes)))
        spreads = np.where(is_other & (slopes > 0), slopes, spreads)
        centres = np.mean(batch.Y - spreads * outputs, axis=0)
        targets = (batch.Y - centres) / np.where(spreads > 0, spreads, np.inf)
    return float(np.linalg.norm(outputs - targets, axis=1).mean()), centres, spreads


def _follows_units(pipeline: Pipeline, slots: Array) -> bool:
    """Take the scales of the new rows, if the network is then nearly as right as it used to be."""
    scaler, ring = pipeline.scaler, pipeline.replay
    old, new = scaler.scales, scaler.measured(survey.sample(pipeline, slots))[0]
    is_far = (
        survey.is_far(old, new) & (new.spreads > 0) & (np.arange(scaler.numbers) < scaler.columns)
    )
    is_far[scaler.time_columns] = False
    inverses = scaler.inverse_spreads.copy()
    scaler.scales = survey.blended(old, new, is_far)
    error, centres, spreads = _errors(pipeline, slots[-_LONGEST_BURST:])
    old_centres, old_spreads = (each.copy() for each in scaler.target_units())
    has_units = (
        is_far.any()
        or survey.is_far(Scales(old_centres, old_spreads), Scales(centres, spreads)).any()
    )
    has_units |= (np.abs(centres - old_centres) > 2 * old_spreads).any()
    if not (
        has_units
        and error < min(_NEARLY_USUAL * pipeline.drift.usual_error + 0.2, 1.0)
        and (old_spreads > 0).all()
    ):
        scaler.centres[: scaler.numbers], scaler.inverse_spreads[:] = old.centres, inverses
        return False
    scaler.counts[is_far] = len(slots)
    if scaler.target_kind == scaling.NUMBERS:
        factors = spreads / old_spreads
        offsets = centres - factors * old_centres
        scales = scaler.target_scales
        scales[[CENTRE, LOWER_BOUND, UPPER_BOUND]] = (
            factors * scales[[CENTRE, LOWER_BOUND, UPPER_BOUND]] + offsets
        )
        scales[SPREAD] = spreads
        pipeline.keys.change_unit(factors, offsets)
        pipeline.levels.recent[...] = 0
        for j, name in enumerate(scaler.names):
            if name[0] == "key" and name[2] is not None:
                i = name[2]
                ring.ring[slots, j] = factors[i] * ring.ring[slots, j] + offsets[i]
                scaler.centres[j] = factors[i] * scaler.centres[j] + offsets[i]
                scaler.inverse_spreads[j] /= factors[i]
    return True


def _trust(pipeline: Pipeline, Y: Array) -> None:
    """Targets like these are no outliers."""
    if pipeline.targets.kind == scaling.NUMBERS:
        trusted = pipeline.drift.trusted
        _, _, lower, upper = measuring.target_scales(Y, np.ones(len(Y)), True)
        trusted[...] = np.minimum(trusted[0], lower), np.maximum(trusted[1], upper)


def judge_alarm(pipeline: Pipeline) -> None:
    ring, drift = pipeline.replay, pipeline.drift
    # The first rows of the rise may still be from before the change.
    new_rows = min(max(drift.rising * 7 // 8, 1), ring.count)
    slots = ring.latest(new_rows)
    if len(slots) < cusum.FEWEST_ROWS // 2:
        drift.calm_down()
        pipeline.next_survey = pipeline.weighted
        return
    if pipeline.options.freezes:
        _trust(pipeline, ring.Y(slots))
    elif age := _recurs(pipeline, new_rows):
        ring.live = min(max(ring.live, age + _LONGEST_BURST), ring.count)
        _trust(pipeline, ring.Y(slots))
    elif _follows_units(pipeline, slots):
        ring.live = new_rows
        drift.forget_regimes()
        drift.notice(pipeline.learned)
    elif drift.rising < _LONGEST_BURST and pipeline.scaler.are_wild(ring.Y(slots)).mean() > 0.5:
        drift.postponed = 2 * drift.evidence - cusum.THRESHOLD
        return
    else:
        ring.live = new_rows
        drift.forget_regimes()
        drift.notice(pipeline.learned)
    drift.calm_down()
    pipeline.next_survey = pipeline.weighted
    pipeline.unsettled = max(pipeline.unsettled, pipeline.weighted - ring.live)
