"""What each mechanism of a stream is worth: it is switched off, in a process of its own."""

import math
import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import gmean

from bench import datasets, situations, streams
from bench.report import publish, table
from bench.timing import figure
from kerceptron._jit import jit
from kerceptron._jit.cache import Cache
from kerceptron._model.causes import _NEW

SEEDS, MOST_ROWS = range(3), 50_000


class Situation(NamedTuple):
    title: str
    error: Callable[[np.random.Generator], float]


class Mechanism(NamedTuple):
    title: str
    off: dict[str, Any]  # names within `kerceptron._model`, and what takes their places
    situation: Situation | None = None
    is_compiled: bool = False


def _giving(value: Any) -> Callable[..., Any]:
    return lambda *_: value


def _shock(title: str) -> Situation:
    return Situation(f"{title}: rows to recover", partial(situations.recovery, title))


def _bands(title: str, error: Callable[[np.random.Generator], float]) -> Situation:
    return Situation(f"{title}: per cent outside the 90% bands", error)


NOISE = Situation("Mostly noise: RMSE from the truth", situations.mostly_noise)
WANDERING = Situation("A wandering level, with `delay=0`: RMSE", situations.wandering_level)
CUSTOMERS = Situation("Numbered customers: RMSE", situations.numbered_customers)
LONG_DAYS = _bands("Days of 1,000 rows that share a surprise", situations.bands_of_long_days)
MECHANISMS = (
    Mechanism("Rehearsal", {"ring._USUAL_RATE": 0.0, "ring._YOUNG_RATE": 0.0}, None, True),
    Mechanism("More of it while young", {"ring._YOUTH": 0.0}),
    Mechanism("Shorter steps in noise", {"learning._NOISE_CAUTION": 0.0}, NOISE, True),
    Mechanism("Faster ageing in noise", {"learning._NOISE_AGEING": 0.0}, NOISE, True),
    Mechanism(
        "Fewer steps on small errors",
        {"learning._SMALL_ERROR": 0.0},
        Situation("A settled stream: µs a row", situations.settled_time),
        True,
    ),
    Mechanism("The keys' statistics", {"keys.SHRINK": 1e12}, CUSTOMERS, True),
    Mechanism(
        "Rehearsing some rows as if their keys were new",
        {"learning.ROWS_A_NEW_KEY": 2**40},
        Situation("New days, each a key: RMSE", situations.new_days),
        True,
    ),
    Mechanism("Whole numbers as ids", {"ids._MOST_CANDIDATES": 0}, CUSTOMERS),
    Mechanism("Levels", {"levels._MOVES": 0}, WANDERING, True),
    Mechanism(
        "Their caution at a long delay",
        {"levels._CAUTION": 0.0},
        Situation("Frozen just after a rare claim: RMSE from the truth", situations.after_a_claim),
    ),
    Mechanism(
        "Taking what they foresee off the target",
        {"learning.foreseen_error": jit.inlined(lambda levels, unit: 0.0)},
        WANDERING,
        True,
    ),
    Mechanism(
        "The limit on a wild target's pull",
        {"scaler._PULL": 1e100},
        Situation("After 20 wild targets: RMSE", situations.after_wild_targets),
        True,
    ),
    Mechanism(
        "And on the error of an output beyond all targets",
        {"learning.widest_target": jit.inlined(lambda scaler: math.inf)},
        Situation("After `fit` and one wild input: RMSE", situations.after_a_wild_input),
        True,
    ),
    Mechanism(
        "Solving for a far key under a robust loss",
        {"stream_rows.solve_keys": _giving(None)},
        Situation("The median of a large region: per cent missed", situations.large_median),
    ),
    Mechanism("Noticing a change", {"drift.THRESHOLD": math.inf}, _shock("One term changes"), True),
    Mechanism(
        "Noticing a fall that raises no alarm",
        {"change.follow_fall": _giving(None)},
        Situation("Dated sales, mostly 0, after a fall: RMSE", situations.after_a_quiet_fall),
    ),
    Mechanism(
        "Seeking the step in the targets",
        {"change._STEP": math.inf},
        Situation("After a fall to a twentieth: the worst RMSE", situations.after_steep_falls),
    ),
    Mechanism(
        "Keeping the rows if an input explains it",
        {"causes.Causes.are_inputs": _giving(False)},
        Situation("After a sale: RMSE", situations.after_a_sale),
    ),
    Mechanism(
        "Also if it only began with them",
        {"causes._IDLE": math.inf},
        Situation("After ever larger sales: RMSE", situations.growing_sales),
    ),
    Mechanism(
        "But not if it has never mattered",
        {"causes._IDLE": -1.0},
        Situation("Another law as a flag switches: RMSE", situations.change_beside_an_idle_flag),
    ),
    Mechanism(
        "Or if it is over",
        {"causes.Causes.are_inputs": lambda causes: causes._explain(causes._rows(_NEW, _NEW))},
        Situation("After a short sale: the worst RMSE", situations.after_short_sales),
    ),
    Mechanism(
        "Or if a season may",
        {"seasons._is_a_new_season": _giving(False)},
        Situation("The fourth year of seasons: RMSE", situations.seasons),
    ),
    Mechanism(
        "Or a new key's run",
        {"seasons._is_a_new_run": _giving(False)},
        Situation("100 shops, one after the other: RMSE", situations.shop_by_shop),
    ),
    Mechanism(
        "Taking rows back",
        {"causes.Causes.lie_aside": _giving(False)},
        Situation("Idle nights, with 20,000 rows a day: RMSE", situations.idle_nights),
    ),
    Mechanism(
        "But not if the live ones belie them",
        {"causes.Causes._fit_the_live_rows": _giving(True)},
        Situation("After a change has ended: RMSE", situations.change_that_ends),
    ),
    Mechanism(
        "Trying the new rows' own scales",
        {"change._have_other_units": _giving(False)},
        _shock("A column changes its unit"),
    ),
    Mechanism(
        "Starting afresh",
        {"change.start_afresh": _giving(None), "stream_rows.start_afresh": _giving(None)},
        _shock("The target changes sign"),
    ),
    Mechanism(
        "Also for stale keys",
        {"change._has_stale_keys": _giving(False)},
        Situation("2,000 ids change sign: RMSE from the truth", situations.flipped_ids),
    ),
    Mechanism(
        "Handing on a trend",
        {"stream_rows._follow_trends": _giving(None)},
        Situation("Beyond the last time: RMSE", situations.trend),
    ),
    Mechanism(
        "A new class's own rate",
        {"learning._boost_new_classes": jit.inlined(lambda work, net: None)},
        Situation("Its first 20 rows: per cent missed", situations.new_class),
        True,
    ),
    Mechanism(
        "A copy of the network from a delay ago",
        {"past._FIRST_ROW": 2**60},
        _bands("A day's shared surprise", situations.bands_of_shared_surprises),
    ),
    Mechanism("Widening for errors that are alike", {"bands._WIDENING": 0.0}, LONG_DAYS),
    Mechanism("Making the copies at varied hours", {"past._PAUSE": 0.0}, LONG_DAYS),
    Mechanism("The tilt of the late errors' scale", {"intervals._TILT_PACE": 0.0}, LONG_DAYS, True),
    Mechanism(
        "The limit on that scale's rise",
        {"lateness._MOST_RISE": math.inf},
        Situation("After a rise of the noise: the bands' width", situations.bands_after_more_noise),
        True,
    ),
    Mechanism(
        "Holding 0, or the usual value, where it is likely",
        {"bands.reach_of_atom": _giving(-math.inf)},
        _bands("Mostly zeros, the worst 1,000 rows", situations.bands_of_mostly_zeros),
    ),
    Mechanism(
        "The filter for rows that come again",
        {"intervals._MOST_CONFLICTS": 0.0},
        _bands("Ten epochs", situations.bands_after_epochs),
        True,
    ),
    Mechanism(
        "Doubt about a little-known key",
        {"keys.Keys.measure_spreads": _giving(None)},
        _bands("New customers", situations.bands_of_new_customers),
    ),
)


class _AlteredCache(Cache):
    """It compiles the model's two loops anew, and keeps nothing."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        return None if "_call_" in self.name else super().load_overload(signature, context)

    def save_overload(self, signature: Any, result: Any) -> None:
        pass


def switch_off(mechanism: Mechanism) -> None:
    for name, value in mechanism.off.items():
        owner, attribute = f"kerceptron._model.{name}".rsplit(".", 1)
        getattr(resolve_name(owner), attribute)  # a name that has gone must not pass for no gain
        setattr(resolve_name(owner), attribute, value)
    if mechanism.is_compiled:
        jit.Cache = _AlteredCache


def errors(data: Path | None, index: int | None) -> tuple[dict[str, float], dict[str, float]]:
    """By real stream and by situation, without this mechanism or with all."""
    chosen = MECHANISMS if index is None else [MECHANISMS[index]]
    if index is not None:
        switch_off(chosen[0])
    real = {}
    for name in datasets.STREAMS | datasets.KEYED_STREAMS:
        stream = datasets.load(data, name)
        real[name] = streams.late_error(
            stream._replace(X=stream.X[:MOST_ROWS], y=stream.y[:MOST_ROWS])
        )
    return real, {
        title: float(np.median([error(np.random.default_rng(seed)) for seed in SEEDS]))
        for title, error in dict(each.situation for each in chosen if each.situation).items()
    }


def run(data: Path | None) -> None:
    with ProcessPoolExecutor(
        2, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        (real, generated), *found = pool.map(partial(errors, data), [None, *range(len(MECHANISMS))])
    rows = []
    for mechanism, (own_real, own) in zip(MECHANISMS, found, strict=True):
        ratio = gmean([datasets.ratio(name, own_real[name], real[name]) for name in real])
        cells = [[title, figure(generated[title]), figure(own[title])] for title in own]
        rows.append([mechanism.title, f"{ratio:.3f}", *(cells[0] if cells else [""] * 3)])
    header = ["Mechanism", "Real streams", "Its situation", "With", "Without"]
    publish("ablation", table(header, rows))
