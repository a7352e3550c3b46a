"""Where the centres of an RBF network go, and how many there are."""

from collections.abc import Iterable

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

from kerceptron._description import Array
from kerceptron._system.processes import BRIEF_OPERATIONS, interruptibly

_COUNTS = (*range(1, 13), 14, 16, 20, 24, 32, 40, 48, 64, 96, 128, 192, 256)
_ELBOW_ROWS = 4000
# The curve has flattened where one more centre removes less than this share of the inertia.
_FLAT = 1 / 256
# What a term of `cdist` costs, in the operations of a matrix product.
DISTANCE_OPERATIONS = 30


def distinct(parts: Iterable[Array], most: float = np.inf) -> Array:
    """The distinct rows, in order. It stops reading once there are more than `most`."""
    found: dict[bytes, None] = {}
    for part in parts:
        found.update(dict.fromkeys(map(bytes, part + 0.0)))  # −0 is 0
        if len(found) > most:
            break
    return np.frombuffer(b"".join(found)).reshape(len(found), -1)


def k_means(points: Array, weights: Array, count: int, seed: int) -> tuple[Array, float]:
    """The centres and their inertia. With too few distinct points, each one is a centre."""
    unique = distinct([points], count)
    if len(unique) <= count:
        return unique, 0.0
    starts = 3 if count <= 12 else 1  # a few centres often miss a cluster
    search = KMeans(count, n_init=starts, max_iter=30, random_state=seed)
    iteration = 2 * count * len(points) * (points.shape[1] + DISTANCE_OPERATIONS)
    search = interruptibly(iteration, search.fit, points, None, weights)
    labels = np.unique(search.labels_, return_inverse=True)[1]
    # The last bits of scikit-learn's own sums depend on the order in which its threads finish.
    centers = np.zeros((labels.max() + 1, points.shape[1]))
    np.add.at(centers, labels, points * weights[:, None])
    centers /= np.bincount(labels, weights)[:, None]
    return centers, float(((points - centers[labels]) ** 2).sum(axis=1) @ weights)


def elbow(points: Array, weights: Array, seed: int) -> tuple[int, Array]:
    """The number of centres at the elbow, and the curve: rows of (centres, inertia).

    `points` come in random order. The curve ends well past the elbow.
    """
    points, weights = points[:_ELBOW_ROWS], weights[:_ELBOW_ROWS]
    found: list[tuple[int, float]] = []
    for count in _COUNTS:
        centers, inertia = k_means(points, weights, count, seed)
        found.append((len(centers), inertia))
        counts, inertias = np.array(found).T
        shares = inertias / (inertias[0] or 1)
        flat = int(np.argmin(shares + _FLAT * counts))
        if inertia == 0 or count >= max(3 * counts[flat], 12):
            break
    chosen = _corner(counts, shares, flat)
    many = min(_COUNTS[-1], len(points) // 4)
    if shares[chosen] > 0.5 and many > counts[chosen]:
        # Flat from the start, as in many dimensions: no elbow, and no use in a few centres.
        centers, inertia = k_means(points, weights, many, seed)
        curve = sorted({**dict(found), len(centers): inertia}.items())
        return len(centers), np.array(curve, np.float64)
    return int(counts[chosen]), np.array(found, np.float64)


def _corner(counts: Array, shares: Array, flat: int) -> int:
    """Separate clusters bend the curve sharply before it is flat. Else the index `flat`."""
    for i in range(flat, 0, -1):
        before = (shares[i - 1] - shares[i]) / max(counts[i] - counts[i - 1], 1)
        after = (shares[i] - np.interp(2 * counts[i], counts, shares)) / counts[i]
        if shares[i] < 0.15 and before > 10 * after:
            return i
    return flat


def neighbour_distances(centers: Array, points: Array) -> Array:
    """Each centre's distance to the nearest other. A lone one gets the spread of `points`."""
    nearest = np.empty(len(centers))
    step = min(256, 1 + BRIEF_OPERATIONS // (DISTANCE_OPERATIONS * centers.size))
    for start in range(0, len(centers), step):
        distances = cdist(centers[start : start + step], centers)
        nearest[start : start + step] = distances.min(axis=1, where=distances > 0, initial=np.inf)
    if np.isinf(nearest).any():
        nearest[:] = np.sqrt(cdist(centers[:1], points, "sqeuclidean").mean()) or 1.0
    return np.maximum(nearest, 1e-100)
