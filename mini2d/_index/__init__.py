"""The spatial indexes.

`base.Index` checks input and holds a `snapshot` of the bodies, whose table is a `tree` or the grid's `cells`.
All tables are searched by the same kernels, `gather` and `closest` (where rays `march` through cells), with
the same tests from `measures`, which is why all indexes give the same answers.
"""

from mini2d._index.base import Index
from mini2d._index.bsp import BSP
from mini2d._index.grid import Grid
from mini2d._index.linear import BruteForce, SweepAndPrune
from mini2d._index.trees import BVH, KDTree, QuadTree

__all__ = ["BSP", "BVH", "BruteForce", "Grid", "Index", "KDTree", "QuadTree", "SweepAndPrune"]
