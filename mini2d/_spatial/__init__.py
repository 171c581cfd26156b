"""Spatial structures. They know boxes and points only.

`sweep` finds the pairs among boxes that are new each frame. A `table` keeps boxes for many searches, in the
cells of a `grid` and in a `tree`. It is searched by the `probe`, for all that many boxes touch, or by the
`walk`, for what is nearest or first in the way. `points` has the structures of the point searches. Every
kernel hands its pairs to `collect`.

A proxy is the number by which the owner of a table knows a box: a shape in a world, or a row in an index.
An entry is a proxy's box at one place in a table. A proxy that covers several cells has an entry in each.
"""
