"""Our errors beside several peers', set by set and in summary."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.stats import gmean

from bench import datasets
from bench.report import publish, table


def publish_errors(
    block: str, kind: str, peers: Sequence[str], errors: Mapping[str, Sequence[float]]
) -> None:
    """Each set has our error, and then one for each of `peers`."""
    each = np.array(
        [
            [datasets.ratio(name, ours, x) for x in theirs]
            for name, (ours, *theirs) in errors.items()
        ]
    )
    ratios = each.max(axis=1)  # to the best peer
    worst = list(errors)[ratios.argmax()]
    summary = [
        [f"Error over the best peer's on each {kind.lower()}", f"{gmean(ratios):.2f}"],
        [f"The median {kind.lower()}", f"{np.median(ratios):.2f}"],
        [f"The worst {kind.lower()}, {worst}", f"{ratios.max():.2f}"],
        [f"{kind}s won", f"{np.count_nonzero(ratios < 1)} of {len(ratios)}"],
        *([f"Error over that of {x}", f"{y:.2f}"] for x, y in zip(peers, gmean(each), strict=True)),
    ]
    rows = [
        [name, *(f"**{x:.3f}**" if x == min(found) else f"{x:.3f}" for x in found), f"{ratio:.2f}"]
        for (name, found), ratio in zip(errors.items(), ratios, strict=True)
    ]
    details = table([kind, "MLK", *peers, "Ratio"], rows)
    publish(block, f"{table(['', 'Ratio'], summary)}\n\n{details}")
