"""Triggers every kernel of the point searches."""

from mini2d._search.functions import nearest_neighbors, neighbors, radius_pairs


def warm_up() -> None:
    points = [[0.0, 0.0], [1.0, 0.0]]
    radius_pairs(points, 1.0)
    _ = neighbors(points, 1.0).vectors
    nearest_neighbors(points, 1)
