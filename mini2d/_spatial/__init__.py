"""Spatial structures. They know boxes and points only.

`sweep` finds the pairs among boxes that are new each frame. A `table` keeps boxes for many searches, in the
cells of a `grid` and in a `tree`, and `proxies` are a table plus the edits since it was built. They are
searched by the batched `probe` or the ordered `walk`. `points` has the structures of the point searches.
Every kernel hands its pairs to `collect`.
"""
