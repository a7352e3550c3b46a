"""The real tables, streams and sparse sets: where each lies in the data folder, and its protocol.

RESULTS.md says where they come from.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.datasets import load_svmlight_file
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import normalize

from bench import fresh_sets, tables

FEW_ROWS = 5000  # a smaller table is split three times
BLOCKS = 80
# Added to both sides of a ratio, so that a few rows of an easy set do not decide.
ERROR_FLOOR = 0.02
PER_CENT_FLOOR = 0.5


class Entry(NamedTuple):
    file: str
    classifies: bool


def _entries(pattern: str, classification: str, regression: str = "") -> dict[str, Entry]:
    classes = classification.split()
    names = classes + regression.split()
    return {name: Entry(pattern.format(name), name in classes) for name in names}


TABLES = _entries("{}.csv.gz", " ".join(tables.CLASSIFICATION), " ".join(tables.REGRESSION))
TABLES |= _entries(
    "tables/{}.csv.gz",
    classification="amazon_access bank_marketing cnae9 credit_default eucalyptus german_credit "
    "madelon online_shoppers sick splice telco_churn",
    regression="airfoil appliances casp ccpp elevators energy_efficiency insurance king_county "
    "naval pol wine_quality",
)
STREAMS = _entries("{}.csv.gz", classification="elec2 noaa_weather", regression="bike_hourly")
STREAMS |= _entries(
    "streams/{}.csv.gz",
    classification="flights gas_drift nomao outdoor ozone",
    regression="beijing_pm25 etth1 metro_traffic",
)
KEYED_STREAMS = _entries("ids/{}.csv.gz", "ad_installs grocery_discount", "movielens")
KEYED_STREAMS |= _entries("panels/{}.csv.gz", "", "oj_sales pbs_scripts")
SPARSE = _entries("sparse/{}.libsvm.gz", "ag_news banking77 sms_spam spam_corpus w8a")
SPARSE |= _entries("sparse/{}.npz", "banking77_embedded")


class Dataset(NamedTuple):
    name: str
    X: Any  # a DataFrame with its text and gaps; for a sparse set, a CSR matrix or an array
    y: np.ndarray
    classifies: bool


class Split(NamedTuple):
    seed: int
    X_train: Any
    y_train: np.ndarray
    X_test: Any
    y_test: np.ndarray


def load(data: Path | None, name: str) -> Dataset:
    """Counts of words become TF-IDF, and sentence vectors get a length of 1."""
    if name in fresh_sets.SOURCES:
        return Dataset(name, *fresh_sets.read(name), fresh_sets.SOURCES[name].classifies)
    entry = (TABLES | STREAMS | KEYED_STREAMS | SPARSE)[name]
    path = tables.locate(data, entry.file)
    if path.name.endswith(".csv.gz"):
        X, y = tables.inputs_and_targets(pd.read_csv(path))
    elif path.name.endswith(".libsvm.gz"):
        counts, labels = load_svmlight_file(path, zero_based=False)
        X = TfidfTransformer(sublinear_tf=True).fit_transform(counts)
        y = labels.astype(int)
    else:
        with np.load(path) as arrays:
            X = normalize(arrays["X"])
            y = arrays["y"]
    return Dataset(name, X, y, entry.classifies)


def splits(dataset: Dataset) -> Iterator[Split]:
    """Four fifths train. Only a small table is split more than once."""
    is_table = isinstance(dataset.X, pd.DataFrame)
    X = dataset.X.iloc if is_table else dataset.X
    y = dataset.y
    for seed in tables.SEEDS if is_table and len(y) < FEW_ROWS else (0,):
        train, test = tables.train_and_test(len(y), seed)
        yield Split(seed, X[train], y[train], X[test], y[test])


def blocks(rows: int) -> list[slice]:
    """A stream's 80 equal blocks, and the rows left over."""
    length = rows // BLOCKS
    return [slice(first, min(first + length, rows)) for first in range(0, rows, length)]


def error(answers: np.ndarray, y: np.ndarray, y_known: np.ndarray, classifies: bool) -> float:
    """The root of the Brier score, or the RMSE in standard deviations of `y_known`.

    A classifier's `answers` are probabilities, in the order of the sorted labels of `y_known`.
    """
    if classifies:
        misses = answers - np.equal.outer(y, np.unique(y_known))
        return float(np.linalg.norm(misses) / np.sqrt(len(y)))
    misses = (np.reshape(answers, y.shape) - y) / y_known.std(axis=0)
    return float(np.linalg.norm(misses) / np.sqrt(misses.size))


def stream_error(answers: np.ndarray, dataset: Dataset) -> float:
    """The first tenth is not scored, and `answers` may lack any part of it."""
    scored = dataset.y[len(dataset.y) // 10 :]
    return error(answers[-len(scored) :], scored, dataset.y, dataset.classifies)


def per_cent_wrong(labels: np.ndarray, y: np.ndarray) -> float:
    return float(100 * np.mean(labels != y))


def ratio(name: str, ours: float, theirs: float) -> float:
    floor = PER_CENT_FLOOR if name in SPARSE else ERROR_FLOOR
    return (ours + floor) / (theirs + floor)
