"""`predict_interval`: its coverage on real tables and streams, and its score against boosting."""

from pathlib import Path

import numpy as np
from scipy.stats import gmean

from bench import datasets
from bench.peers import results
from bench.peers.quantiles import COVERAGE, interval_score
from bench.report import publish, table
from kerceptron import MLKRegressor

COVERAGES = (0.5, COVERAGE, 0.99)
FEWEST_ROWS = 2000
DATED = "chicago_riders hotel_rates texas_housing victoria_demand movielens oj_sales pbs_scripts"
MOST_DATED = 60_000  # rows
STRIDE = 7  # with instant labels, one row in this many is checked; it shares no factor with 24


def _inside(intervals: np.ndarray, y: np.ndarray) -> np.ndarray:
    return (intervals[..., 0] <= y) & (y <= intervals[..., 1])


def on_table(dataset: datasets.Dataset) -> np.ndarray:
    """The per cent covered at each coverage, and then the interval score."""
    found = []
    for split in datasets.splits(dataset):
        model = MLKRegressor(random_state=split.seed).fit(split.X_train, split.y_train)
        bands = {each: model.predict_interval(split.X_test, coverage=each) for each in COVERAGES}
        covered = [100 * _inside(band, split.y_test).mean() for band in bands.values()]
        found.append([*covered, interval_score(bands[COVERAGE], split, COVERAGE)])
    return np.mean(found, axis=0)


def on_later_rows(dataset: datasets.Dataset, shuffles: bool) -> tuple[float, float]:
    """The per cent of the last fifth that is covered, and the mean width."""
    X, y = dataset.X.iloc[:MOST_DATED], dataset.y[:MOST_DATED]
    count = len(y) * 4 // 5
    order = np.random.default_rng(0).permutation(count) if shuffles else np.arange(count)
    bands = MLKRegressor(random_state=0).fit(X.iloc[order], y[order]).predict_interval(X[count:])
    return 100 * _inside(bands, y[count:]).mean(), np.diff(bands).mean() / y.std()


def with_instant_labels(stream: datasets.Dataset) -> np.ndarray:
    X, y, first = stream.X, stream.y, len(stream.y) // 10
    model, covered = MLKRegressor(delay=0, random_state=0).partial_fit(X[:first], y[:first]), []
    for row in range(first, len(y), STRIDE):
        next_row = X[row : row + 1]
        bands = [model.predict_interval(next_row, coverage=each) for each in COVERAGES]
        covered.append(_inside(np.concatenate(bands), y[row]))
        model.predict_then_fit(X[row : row + STRIDE], y[row : row + STRIDE])
    return 100 * np.mean(covered, axis=0)


def with_late_labels(stream: datasets.Dataset) -> float:
    """A block's labels come after all of it."""
    model, covered = MLKRegressor(random_state=0), []
    for block in datasets.blocks(len(stream.y)):
        X, y = stream.X[block], stream.y[block]
        if block.start >= len(stream.y) // 10:
            covered.extend(_inside(model.predict_interval(X), y))
        model.partial_fit(X, y)
    return 100 * float(np.mean(covered))


def run(data: Path | None) -> None:
    titles = [f"{each:.0%}" for each in COVERAGES]
    rows, ratios = [], []
    for name in sorted(name for name, entry in datasets.TABLES.items() if not entry.classifies):
        dataset = datasets.load(data, name)
        if len(dataset.y) >= FEWEST_ROWS:
            *covered, score = on_table(dataset)
            ratios.append(score / results.get(data, "quantile_boosting", name).error)
            cells = [f"{each:.1f}" for each in covered]
            rows.append([name, *cells, f"{score:.3f}", f"{ratios[-1]:.2f}"])
    rows.append(["**Geometric mean**", *[""] * 4, f"{gmean(ratios):.2f}"])
    publish("table_intervals", table(["Table", *titles, "Score", "Against boosting"], rows))

    figures = {
        name: [x for shuffles in (False, True) for x in on_later_rows(dataset, shuffles)]
        for name in DATED.split()
        for dataset in [datasets.load(data, name)]
    }
    figures["**Mean**"] = list(np.mean(list(figures.values()), axis=0))
    rows = [[name, *map(format, each, [".1f", ".2f"] * 2)] for name, each in figures.items()]
    header = ["Table", "Covered, %", "Width", "Shuffled: covered, %", "Width"]
    publish("dated_intervals", table(header, rows))

    rows = []
    for name in sorted(name for name, entry in datasets.STREAMS.items() if not entry.classifies):
        stream = datasets.load(data, name)
        late = [with_late_labels(stream)]
        rows.append([name, *(f"{each:.1f}" for each in [*with_instant_labels(stream), *late])])
    header = ["Stream", *titles, "90%, labels late"]
    publish("stream_intervals", table(header, rows))
