"""What a stream does when its errors have stayed high.

1. If the inputs are back where they were before, a regime recurs, and all its rows hold.
2. If other units explain the new rows, the network is kept, and only the scales change.
3. Wild rows that nothing explains may be a long burst, and get more time to end.
4. Otherwise the change is a lasting one, and the rows from before it are no longer rehearsed.
"""

import numpy as np

from kerceptron._core import drift as cusum
from kerceptron._core import scaling
from kerceptron._core.scaling import CENTRE, FLOOR, LOWER_BOUND, SPREAD, UPPER_BOUND
from kerceptron._description import Array
from kerceptron._estimators.fitted_state import FittedState
from kerceptron._estimators.stream import survey
from kerceptron._inputs import measuring
from kerceptron._inputs.measuring import Scales

_LONGEST_BURST = 512
_BLOCK, _THINNING = 128, 8  # earlier rows are compared in blocks, by every eighth row
_NEARLY_USUAL = 2.0


def _recurs(fitted: FittedState, new_rows: int) -> int:
    """How many rows ago the columns that have just moved last stood where they do now, or 0."""
    ring, scaler = fitted.replay, fitted.scaler
    blocks, slots = (ring.count - new_rows) // _BLOCK, ring.latest(ring.count)
    numbers = np.setdiff1d(
        np.arange(scaler.columns), [*scaler.category_columns, *scaler.time_columns]
    )
    if blocks < 2:
        return 0
    earlier = ring.values(slots[-new_rows - blocks * _BLOCK : -new_rows : _THINNING])
    later = survey.sample(fitted, slots[-new_rows:])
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


def _outputs(fitted: FittedState, slots: Array) -> Array:
    """The network's, for some kept rows, in raw units."""
    scaler, network = fitted.scaler, fitted.network
    batch, rows = fitted.replay.batch(slots), np.arange(len(slots))
    inputs, entries = scaler.inputs(*batch.cells(rows)), batch.table.take_sparse(rows)
    return scaler.predictions(network.hidden(inputs, entries, len(network.layers)))


def _best_line(outputs: Array, Y: Array) -> tuple[Array, Array]:
    """The factors and offsets that take the outputs to the targets. A factor near 1 is 1."""
    varying = outputs - outputs.mean(axis=0)
    factors = np.sum(varying * (Y - Y.mean(axis=0)), axis=0) / (np.sum(varying**2, axis=0) + 1e-300)
    is_other = survey.is_far(Scales(0 * factors, 1 + 0 * factors), Scales(0 * factors, factors))
    factors = np.where(is_other, factors, 1.0)
    return factors, np.mean(Y - factors * outputs, axis=0)


def _change_unit(fitted: FittedState, slots: Array, factors: Array, offsets: Array) -> None:
    """Each target is `factors` times what it was plus `offsets`, and has been since these rows."""
    scaler, ring = fitted.scaler, fitted.replay
    scaler.target_scales[:FLOOR] *= factors
    scaler.target_scales[[CENTRE, LOWER_BOUND, UPPER_BOUND]] += offsets
    fitted.network.replace_loss(scaler.network_loss())
    fitted.keys.change_unit(factors, offsets)
    fitted.levels.recent[...] = 0
    outputs, first = fitted.keys.outputs, scaler.numbers - len(fitted.keys.statistics)
    for i in range(outputs):
        means = slice(first + i, scaler.numbers, outputs + 1)
        ring.ring[slots, means] = factors[i] * ring.ring[slots, means] + offsets[i]
        scaler.centres[means] = factors[i] * scaler.centres[means] + offsets[i]
        scaler.inverse_spreads[means] /= factors[i]


def _follows_units(fitted: FittedState, slots: Array) -> bool:
    """Take the units of the new rows, if the network is then nearly as right as it used to be."""
    scaler, latest = fitted.scaler, slots[-_LONGEST_BURST:]
    spreads, inverses = scaler.target_scales[SPREAD], scaler.inverse_spreads.copy()
    old, (new, _) = scaler.scales, scaler.measured(survey.sample(fitted, slots))
    is_far = survey.is_far(old, new) & (new.spreads > 0)
    is_far[scaler.columns :] = is_far[scaler.time_columns] = False
    scaler.scales = survey.blended(old, new, is_far)

    outputs, Y = _outputs(fitted, latest), fitted.replay.Y(latest)
    factors, offsets, has_moved = np.ones(len(spreads)), np.zeros(len(spreads)), False
    if scaler.target_kind != scaling.NUMBERS:
        errors = outputs - scaler.targets(Y)
    else:
        if not scaler.own_loss._has_log_link:
            factors, offsets = _best_line(outputs, Y)
        shifts = np.mean(factors * outputs + offsets - outputs, axis=0)
        has_moved = bool(((factors != 1) | (np.abs(shifts) > 2 * spreads)).any())
        errors = (factors * outputs + offsets - Y) / np.maximum(factors * spreads, 1e-150)
    allowed = min(_NEARLY_USUAL * fitted.drift.usual_error + 0.2, 1.0)
    if not (
        (has_moved or is_far.any()) and np.abs(errors).mean() * errors.shape[1] ** 0.5 < allowed
    ):
        scaler.centres[: scaler.numbers], scaler.inverse_spreads[:] = old.centres, inverses
        return False
    scaler.counts[is_far] = len(slots)
    if has_moved:
        _change_unit(fitted, slots, factors, offsets)
    return True


def _trust(fitted: FittedState, Y: Array) -> None:
    """Targets like these are no outliers."""
    if fitted.targets.kind == scaling.NUMBERS:
        trusted = fitted.drift.trusted
        _, _, lower, upper = measuring.target_scales(Y, np.ones(len(Y)), True)
        trusted[...] = np.minimum(trusted[0], lower), np.maximum(trusted[1], upper)


def _are_wild(fitted: FittedState, slots: Array) -> bool:
    """Whether most of these rows have a wild target or input."""
    scaler, ring = fitted.scaler, fitted.replay
    centres, spreads = scaler.scales
    is_far = (np.abs(ring.values(slots) - centres) > 10 * scaling.FAR * spreads) & (spreads > 0)
    return bool(np.mean(scaler.are_wild(ring.Y(slots)) | is_far.any(axis=1)) > 0.5)


def judge_alarm(fitted: FittedState) -> None:
    ring, drift = fitted.replay, fitted.drift
    # The first rows of the rise may still be from before the change.
    new_rows = min(max(drift.rising * 7 // 8, 1), ring.count)
    slots = ring.latest(new_rows)
    if len(slots) < cusum.FEWEST_ROWS // 2:
        drift.calm_down()
        fitted.next_survey = fitted.weighted
        return
    if fitted.options.freezes:
        _trust(fitted, ring.Y(slots))
    elif age := _recurs(fitted, new_rows):
        ring.live = min(max(ring.live, age + _LONGEST_BURST), ring.count)
        _trust(fitted, ring.Y(slots))
    else:
        is_wild = _are_wild(fitted, slots)
        if not _follows_units(fitted, slots) and is_wild and drift.rising < _LONGEST_BURST:
            drift.postponed = 2 * drift.evidence - cusum.THRESHOLD
            return
        ring.live = new_rows
        drift.forget_regimes()
        drift.notice(fitted.learned)
    drift.calm_down()
    fitted.next_survey = fitted.weighted
    fitted.unsettled = max(fitted.unsettled, fitted.weighted - ring.live)
