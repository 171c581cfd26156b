"""Structures for searches among points.

Radius searches among evenly spread points use the `radius_grid`. All else uses a `tree` over the points in
the order of a Hilbert curve, which packets of eight queries walk together, one to a vector lane:
`radius_tree` and `nearest`. The choice affects speed alone: every answer comes from the float64 distances of
`metric`. `searches` builds either structure for a job, or one for each of many small arenas.
"""
