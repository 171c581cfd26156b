"""Searches among points.

A `search` sorts the points into a grid if they are evenly spread, and otherwise into a tree. `radius` works
on either, and `nearest` on the tree. The choice affects speed alone: every answer comes from the float64
distances of `metric`.
"""
