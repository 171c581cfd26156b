"""Which cells a box or a slanted shape covers. Every map from a coordinate to a cell is monotone.

Cells are numbered along x first, so the entries of neighbours in one line are one run.
"""

from typing import Annotated

import numpy as np
from numba import int32, int64, uint64

from mini2d._runtime.compile import inline, part
from mini2d._runtime.lanes import LANES
from mini2d._runtime.limits import ROUNDING
from mini2d._runtime.types import Box, Floats, Ints, Layout, Record, Records
from mini2d._runtime.vector import Vector, bits, convert, lane, load, lowest_bit, maximum, minimum, pack
from mini2d._spatial.entries import GUEST_X, GUEST_Y, SLANTED, Entries
from mini2d._spatial.measures import box_at, lanes_before

GRID = np.dtype(
    [
        ("first", "f8", 4),  # the low corner, in cells, as x, y, x, y
        ("last", "f8", 4),  # the last column and line, twice
        ("size", "f8"),
        ("margin", "f8"),  # by which entries reach into the next cell
        ("columns", "i8"),  # 0 if the arena has no cells
        ("first_cell", "i8"),
        ("root", "i8"),  # the entry of the root of the arena's tree, or 0
    ],
    align=True,
)
Grids = Annotated[Records, Layout(GRID)]
CellRange = tuple[int, int, int, int]  # the first column and line, then the last


@inline
def _positions(grid: Record, box: Box) -> Vector:
    return pack(box) / grid.size - load(grid.first, 0, 4)


@inline
def cell_range(grid: Record, box: Box) -> CellRange:
    """The border cells also take what lies beyond them."""
    cells = convert(minimum(maximum(_positions(grid, box), 0.0), load(grid.last, 0, 4)), int32)
    return int64(lane(cells, 0)), int64(lane(cells, 1)), int64(lane(cells, 2)), int64(lane(cells, 3))


@inline
def is_inside(grid: Record, box: Box) -> bool:
    positions = _positions(grid, box)
    return bits((positions >= 0.0) & (positions < load(grid.last, 0, 4) + 1.0)) == 15


@inline
def blur_of(grid: Record) -> float:
    """More than rounding can move a coordinate in the grid."""
    span = abs(grid.first[0]) + abs(grid.first[1]) + grid.last[0] + grid.last[1]
    return grid.size * (1e-6 + 64 * ROUNDING * span)


@inline
def cells_filled(grid: Record, box: Box) -> CellRange:
    """The cells that an entry goes into: those that it covers, or misses by no more than rounding."""
    blur = grid.margin
    return cell_range(grid, (box[0] - blur, box[1] - blur, box[2] + blur, box[3] + blur))


@inline
def grid_bounds(grid: Record) -> Box:
    x, y, size, blur = grid.first[0], grid.first[1], grid.size, blur_of(grid)
    right, top = (x + grid.last[0] + 1) * size, (y + grid.last[1] + 1) * size
    return x * size - blur, y * size - blur, right + blur, top + blur


@part
def columns_crossed(grid: Record, cells: CellRange, slab: Box, line: int) -> tuple[int, int]:
    """The first and the last of a shape's columns in one line that its slab crosses."""
    normal_x, normal_y, low, high = slab
    bottom, blur = (grid.first[1] + line) * grid.size, blur_of(grid)
    one, other = normal_y * bottom, normal_y * (bottom + grid.size)
    left, right = (low - max(one, other) - blur) / normal_x, (high - min(one, other) + blur) / normal_x
    first, _, last, _ = cell_range(grid, (min(left, right), bottom, max(left, right), bottom))
    return min(max(first, cells[0]), cells[2]), min(max(last, cells[0]), cells[2])


@inline
def fresh_lanes(tags: Vector, at: int, home_stop: int, is_later_line: bool) -> int:
    """A bit for each entry of a block that a search meets here first. Its first cell ends at `home_stop`."""
    in_home = lanes_before(at, max(at, home_stop))
    return bits(tags & GUEST_Y * is_later_line == 0) & (bits(tags & GUEST_X == 0) | in_home)


@part
def without_repeats(entries: Entries, at: int, hits: int, grid: Record, window: CellRange, line: int) -> int:
    """Drop the slanted hits that crossed the window in the line before, which no guest flag can tell."""
    slanted = hits & bits(load(entries.tags, at, LANES) & SLANTED != 0)
    while slanted:
        which = lowest_bit(slanted)
        slanted &= slanted - uint64(1)
        entry = at + int64(which)
        cells = cells_filled(grid, box_at(entries.boxes, entry))
        first, last = columns_crossed(grid, cells, box_at(entries.slabs, entry), line - 1)
        if (cells[1] < line) & (first <= window[2]) & (last >= window[0]):
            hits ^= uint64(1) << which
    return hits


def cell_ranges(grid: Record, boxes: Floats) -> Ints:
    """`cells_filled` of many boxes, for Python."""
    with np.errstate(over="ignore", under="ignore"):
        return np.clip(
            (boxes + grid["margin"] * np.array([-1, -1, 1, 1])) / grid["size"] - grid["first"],
            0,
            grid["last"],
        ).astype(np.int64)
