"""The large synthetic table that the command-line and Dask studies share."""

import numpy as np
from sklearn.datasets import make_friedman1


def rows(n: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Ten inputs and a target whose noise has deviation 1, so no RMSE can go below 1."""
    return make_friedman1(n, noise=1, random_state=seed)
