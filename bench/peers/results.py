"""The slow peers' results, kept in results.csv so that a study need not run them again.

`python -m bench.peers --data DIR PEER [SET ...]` measures what the file lacks, and with `--again`
what it has too.
"""

import csv
import importlib
import os
from collections.abc import Collection
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from bench import datasets, fresh_sets, report, tables

FILE = Path(__file__).with_name("results.csv")


class Peer(NamedTuple):
    """The function of this name in `module` takes (data, set), and gives (error, CPU seconds)."""

    module: str
    package: str
    sets: Collection[str]


_REGRESSION = [name for name, entry in datasets.TABLES.items() if not entry.classifies]
_TABLES = [*datasets.TABLES, *fresh_sets.TABLES]
_STREAMS = [*datasets.STREAMS, *fresh_sets.STREAMS]
PEERS = {
    "catboost": Peer("boosting", "catboost", _TABLES),
    "lightgbm": Peer("boosting", "lightgbm", _TABLES),
    "svm": Peer("svm", "scikit-learn", tables.TABLES),
    "linear_svc": Peer("linear", "scikit-learn", datasets.SPARSE),
    "sgd": Peer("linear", "scikit-learn", datasets.SPARSE),
    "vowpal_wabbit": Peer("linear", "vowpalwabbit", datasets.SPARSE),
    "vowpal_wabbit_now": Peer("online", "vowpalwabbit", datasets.STREAMS),
    "vowpal_wabbit_late": Peer("online", "vowpalwabbit", _STREAMS),
    "forest_now": Peer("online", "river", datasets.STREAMS),
    "forest_late": Peer("online", "river", datasets.STREAMS),
    "lightgbm_late": Peer("online", "lightgbm", _STREAMS),
    "lightgbm_history_late": Peer("online", "lightgbm", fresh_sets.STREAMS),
    "vowpal_wabbit_pairs_late": Peer("online", "vowpalwabbit", fresh_sets.STREAMS),
    "nystroem": Peer("nystroem", "scikit-learn", tables.TABLES),
    "quantile_boosting": Peer("quantiles", "scikit-learn", _REGRESSION),
}


class Result(NamedTuple):
    error: float
    cpu_seconds: float  # of learning one split
    version: str
    processor: str


def kept() -> dict[tuple[str, str], Result]:
    """By peer and set."""
    if not FILE.exists():
        return {}
    with FILE.open(newline="", encoding="utf-8") as file:
        _, *lines = csv.reader(file)
    return {
        (peer, name): Result(float(error), float(seconds), *origin)
        for peer, name, error, seconds, *origin in lines
    }


def _keep(peer: str, name: str, result: Result) -> None:
    results = kept() | {(peer, name): result}
    draft = FILE.with_suffix(f".{os.getpid()}")
    with draft.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["peer", "set", *Result._fields])
        writer.writerows([*key, *results[key]] for key in sorted(results))
    draft.replace(FILE)


def measure(data: Path | None, peer: str, name: str) -> Result:
    """Run the peer on one set, and keep what it gave."""
    module, package, _ = PEERS[peer]
    error, seconds = getattr(importlib.import_module(f"bench.peers.{module}"), peer)(data, name)
    release = f"{package} {version(package)}"
    result = Result(float(f"{error:.5g}"), float(f"{seconds:.4g}"), release, report.processor())
    _keep(peer, name, result)
    return result


def get(data: Path | None, peer: str, name: str) -> Result:
    """The kept result, or else a new one."""
    return kept().get((peer, name)) or measure(data, peer, name)
