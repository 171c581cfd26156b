"""Triggers every kernel of the point searches."""

import numpy as np

from mini2d._search.functions import nearest_neighbors, neighbors, radius_pairs


def warm_up() -> None:
    even = np.linspace([0.0, 0.0], [1.0, 1.0], 64)
    with_outlier = np.vstack([even, [1e9, 1e9]])  # which rules the grid out
    for points in (even, with_outlier):
        radius_pairs(points, 0.1)
        _ = neighbors(points, 0.1).vectors
    nearest_neighbors(even, 1)
