"""Structures for searches among points.

Radius searches among evenly spread points use a `grid`. All else uses a `tree` over the points in the order
of a Hilbert `curve`, which `packets` of eight queries walk together, one to a vector lane. The choice
affects speed alone: every answer comes from the float64 distances of `metric`.

`searches` builds either for a job. Each of many small `arenas` gets its own, without a return to Python.
"""
