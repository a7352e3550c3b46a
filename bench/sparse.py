"""Text and other wide data beside linear models."""

from pathlib import Path

from scipy.stats import gmean

from bench import datasets
from bench.peers import results
from bench.report import publish, table
from kerceptron import MLKClassifier

PEERS = {"fit": ("linear_svc",), "partial_fit": ("sgd", "vowpal_wabbit")}


def run(data: Path | None) -> None:
    rows, ratios = [], []
    for name in sorted(datasets.SPARSE):
        split, cells = next(datasets.splits(datasets.load(data, name))), []
        for method, peers in PEERS.items():
            model = getattr(MLKClassifier(random_state=0), method)(split.X_train, split.y_train)
            ours = datasets.per_cent_wrong(model.predict(split.X_test), split.y_test)
            theirs = min(results.get(data, peer, name).error for peer in peers)
            cells += [ours, theirs, datasets.ratio(name, ours, theirs)]
        rows.append([name, *(f"{cell:.2f}" for cell in cells)])
        ratios.append(cells[2::3])
    rows.append(["**Geometric mean**", *(x for m in gmean(ratios) for x in ("", "", f"{m:.2f}"))])
    header = ["Set", "`fit`", "`LinearSVC`", "Ratio", "One pass", "Best peer", "Ratio"]
    publish("sparse", table(header, rows))
