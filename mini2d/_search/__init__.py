"""Searches among points, each in one call.

Points are sorted along a Hilbert curve (`curve`) and packed eight to a leaf, eight nodes to a parent (`tree`).
Queries are packed the same way, and each eight walk the tree together, one to a vector lane (`packets`).
The order affects speed alone: every answer comes from boxes and float64 distances (`metric`).
"""

from mini2d._search.functions import count_neighbors, nearest_neighbors, neighbors, radius_pairs

__all__ = ["count_neighbors", "nearest_neighbors", "neighbors", "radius_pairs"]
