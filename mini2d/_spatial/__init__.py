"""Spatial structures. They know boxes and points only.

`sweep` finds the pairs among boxes that are new each frame. A `table` keeps boxes for many searches, in the
cells of a `grid` and in a `tree`, and a `layer` is a table plus the edits since it was built. A layer is
searched by the batched `probe` or the ordered `walk`. `points` has the structures of the point searches.
"""
