"""The inputs that an expert gives a peer on a stream: calendars, and what the labels have said."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bench import datasets

CALENDAR = ("year", "month", "dayofyear", "dayofweek", "hour")
CYCLES = ("month", "dayofweek", "hour")
RECENT_ROWS = 10  # the half-life of a recent mean, in rows of its key


def with_calendar(X: pd.DataFrame, as_text: Sequence[str] = ()) -> pd.DataFrame:
    """Each date gives way to those of its parts that vary."""
    for name in X.select_dtypes("datetime"):
        parts = {part: getattr(X[name].dt, part) for part in CALENDAR}
        columns = {
            f"{name}_{part}": values.astype(str) if part in as_text else values
            for part, values in parts.items()
            if values.nunique() > 1
        }
        X = X.drop(columns=name).assign(**columns)
    return X


def _keys(X: pd.DataFrame) -> list[np.ndarray]:
    """All rows as one key, each column of text, and each date's hour of the week."""
    text = X.select_dtypes(exclude=["number", "bool", "datetime"])
    dates = [X[name].dt for name in X.select_dtypes("datetime")]
    return [
        np.zeros(len(X), int),
        *(text[name].factorize()[0] for name in text),
        *((24 * date.dayofweek + date.hour).to_numpy() for date in dates),
    ]


def key_statistics(stream: datasets.Dataset) -> pd.DataFrame:
    """Each key's count, mean, recent mean and last target, from the blocks before the row's own.

    So a row that is fitted later has the inputs with which it was served.
    """
    if stream.classifies:
        targets = pd.get_dummies(stream.y, drop_first=True, dtype=float)
    else:
        targets = pd.DataFrame(stream.y)
    block = np.arange(len(targets)) // datasets.blocks(len(targets))[0].stop
    known = []
    for key in _keys(stream.X):
        groups = targets.groupby(key)
        count = groups.cumcount() + 1
        mean = groups.cumsum().div(count, axis=0)
        recent = groups.ewm(halflife=RECENT_ROWS).mean().droplevel(0).sort_index()
        places = pd.DataFrame({"block": block, "key": key})
        after = places.join(pd.concat([count, mean, recent, targets], axis=1, ignore_index=True))
        before = pd.merge_asof(places, after, on="block", by="key", allow_exact_matches=False)
        known.append(before.drop(columns=["block", "key"]))
    return pd.concat(known, axis=1, ignore_index=True).add_prefix("history_")
