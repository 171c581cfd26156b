"""The arrays that kernels search, and the steps that read them.

A body is known to kernels by its row. Rows rise with ids, so a tie that goes to the lower row is right.

A tree is `(boxes, rows, runs)`. Its entries, in `boxes` and `rows`, are the bodies in tree order, then the
nodes with the root first, then `PADDING` for vector loads. A node's entry holds the box around its bodies
and the lowest of their rows. `runs[node]` is the start and stop of its children's entries: up to four
nodes, or for a leaf any number of bodies.

Cells are `(boxes, rows, offsets, xs, ys, scale, bounds)`. A body has an entry in each cell that it covers,
and cell `c`, counted along x first, has the entries from `offsets[c]` to `offsets[c + 1]`. Column `i` is
`xs[i] <= x < xs[i + 1]`, and the outermost edges are infinite. `scale` is cells per unit of length, and
`bounds` is the box around all entries.

Edits are `(recent, stale)`: a tree of the bodies inserted or moved since the table was built, and a bit
for each row whose entries in the table no longer count. `stale` is empty while there is no such row.
"""

import math

import numpy as np
from numba import int64, uint64
from numpy.typing import NDArray

from mini2d._arrays import Floats, Ints
from mini2d._index.measures import BLOCK, FANOUT, Box, Sides
from mini2d._runtime.compile import inline
from mini2d._runtime.vector import bits, prefetch

Rows = NDArray[np.int32]
Stale = NDArray[np.uint8]
TreeArrays = tuple[Floats, Rows, Rows]
CellArrays = tuple[Floats, Rows, Ints, Floats, Floats, float, Box]

PADDING = BLOCK  # a ray loads a block even in an empty cell
AHEAD = 6  # how many queries ahead their memory is asked for
EVERYWHERE = (math.nan,) * 4  # the window that rules nothing out; compilers drop comparisons with NaN

# Cells earn credit for each query and pay for each cell and each four entries that they look at. A kernel
# whose credit runs out returns GAVE_UP, and a tree takes over: so no scene makes a grid slow.
CREDIT_AT_START = 512
CREDIT_PER_QUERY = 64
CREDIT_PER_HIT = 2
GAVE_UP = -1


@inline
def is_stale(stale: Stale, row: int) -> bool:
    return row >> 3 < len(stale) and stale[uint64(row >> 3)] >> (row & 7) & 1 != 0


@inline
def turns(tree: TreeArrays, recent: TreeArrays) -> tuple[int, int]:
    """A range of turns that leaves out empty trees: turn 0 is for `tree`, and turn 1 for `recent`."""
    return 1 - min(len(tree[2]), 1), 1 + min(len(recent[2]), 1)


@inline
def push_children(stack: Ints, top: int, first_child: int, hits: int) -> int:
    """Push the children that have a bit in `hits`, without a branch, and return the new top."""
    for lane in range(FANOUT):
        stack[uint64(top)] = first_child + lane
        top += int64(hits) >> lane & 1
    return top


@inline
def fetch_cells(cells: CellArrays, x: float, y: float) -> None:
    """Start loading the entries of the four cells nearest to a point."""
    boxes, rows, offsets, xs, ys, scale, _ = cells
    column = int64(min(max((x - xs[1]) * scale + 0.5, 0.0), len(xs) - 2.0))
    line = int64(min(max((y - ys[1]) * scale + 0.5, 0.0), len(ys) - 2.0))
    for above in range(2):
        start = offsets[uint64(min(line + above, len(ys) - 2) * (len(xs) - 1) + column)]
        prefetch(rows, start)
        for entry in range(0, 14, 2):
            prefetch(boxes, 4 * (start + entry))


@inline
def locate(edges: Floats, scale: float, value: float) -> int:
    """The `i` for which `edges[i] <= value < edges[i + 1]`."""
    place = int64(min(max((value - edges[1]) * scale + 1, 0.0), len(edges) - 2.0))
    while value < edges[uint64(place)]:
        place -= 1
    while value >= edges[uint64(place + 1)]:
        place += 1
    return place


@inline
def cell_window(xs: Floats, ys: Floats, column: int, line: int, home_column: int, home_line: int) -> Box:
    """The limits that a box keeps to if this cell is, of all its cells, the nearest to the home cell."""
    return (
        xs[uint64(column)] if column > home_column else -math.inf,
        ys[uint64(line)] if line > home_line else -math.inf,
        xs[uint64(column + 1)] if column < home_column else math.inf,
        ys[uint64(line + 1)] if line < home_line else math.inf,
    )


@inline
def inside(sides: Sides, window: Box) -> int:
    """A bit for each box that keeps to a `cell_window`. A box does so in just one of its cells."""
    xmin, ymin, xmax, ymax = sides
    return ~bits((xmin < window[0]) | (ymin < window[1]) | (xmax >= window[2]) | (ymax >= window[3]))
