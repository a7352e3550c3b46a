"""The defaults on streams and tables that they were not tuned on. A stream's labels come late."""

from pathlib import Path

from bench import against_boosting, datasets, fresh_sets, ranking, streams
from bench.peers import results

PEERS = {
    "LightGBM": "lightgbm_late",
    "LightGBM with history": "lightgbm_history_late",
    "Vowpal Wabbit": "vowpal_wabbit_late",
    "Vowpal Wabbit with pairs": "vowpal_wabbit_pairs_late",
}


def run(data: Path | None) -> None:
    errors = {
        name: [
            streams.late_error(datasets.load(data, name)),
            *(results.get(data, peer, name).error for peer in PEERS.values()),
        ]
        for name in fresh_sets.STREAMS
    }
    ranking.publish_errors("fresh_streams", "Stream", list(PEERS), errors)
    against_boosting.compare("fresh_tables", data, fresh_sets.TABLES)
