"""Searches among points, each in one call.

Radius searches among evenly spread points use a `grid`. All else uses a `tree` over the points in the order
of a Hilbert `curve`, which `packets` of eight queries walk together, one to a vector lane. The choice, made
in `plans`, affects speed alone: every answer comes from the float64 distances of `metric`.
"""

from mini2d._search.functions import count_neighbors, nearest_neighbors, neighbors, radius_pairs

__all__ = ["count_neighbors", "nearest_neighbors", "neighbors", "radius_pairs"]
