"""The cells of a table: which ones a box or a slanted shape covers, how large they are, and filling them.

Every map from a coordinate to a cell is monotone. Cells are numbered along x first, so the entries of
neighbours in one line are one run. A window is the range of cells that a query covers.
"""

import math
from typing import Annotated

import numpy as np
from numba import int32, int64, uint32, uint64

from mini2d._runtime.kernels import bare_kernel, inline, kernel, part, pasted
from mini2d._runtime.lanes import LANES
from mini2d._runtime.limits import ROUNDING
from mini2d._runtime.types import Box, Floats, Ints, Layout, Record, Records, Rows, Words
from mini2d._runtime.vector import Vector, bits, convert, lane, load, lowest_bit, maximum, minimum, pack
from mini2d._spatial.entries import (
    PROXY,
    REPLICA_X,
    REPLICA_Y,
    SLANTED,
    Entries,
    box_at,
    copy_entry,
    lanes_before,
)

GRID = np.dtype(
    [
        ("first", "f8", 4),  # the low corner, in cells, as x, y, x, y
        ("last", "f8", 4),  # the last column and line, twice
        ("size", "f8"),
        ("margin", "f8"),  # by which entries reach into the next cell
        ("columns", "i8"),  # 0 if the arena has no cells
        ("first_cell", "i8"),
        ("start", "u4"),  # of its boxes, in the order from which the table is built
        ("stop", "u4"),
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
def _is_inside(grid: Record, box: Box) -> bool:
    positions = _positions(grid, box)
    return bits((positions >= 0.0) & (positions < load(grid.last, 0, 4) + 1.0)) == 15


@inline
def _blur_of(grid: Record) -> float:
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
    x, y, size, blur = grid.first[0], grid.first[1], grid.size, _blur_of(grid)
    right, top = (x + grid.last[0] + 1) * size, (y + grid.last[1] + 1) * size
    return x * size - blur, y * size - blur, right + blur, top + blur


@part
def _columns_crossed(grid: Record, cells: CellRange, slab: Box, line: int) -> tuple[int, int]:
    """The first and the last of a shape's columns in one line that its slab crosses."""
    normal_x, normal_y, low, high = slab
    bottom, blur = (grid.first[1] + line) * grid.size, _blur_of(grid)
    one, other = normal_y * bottom, normal_y * (bottom + grid.size)
    left, right = (low - max(one, other) - blur) / normal_x, (high - min(one, other) + blur) / normal_x
    first, _, last, _ = cell_range(grid, (min(left, right), bottom, max(left, right), bottom))
    return min(max(first, cells[0]), cells[2]), min(max(last, cells[0]), cells[2])


@inline
def fresh_lanes(refs: Vector, at: int, first_stop: int, is_later_line: bool) -> int:
    """A bit for each entry of a block that a search meets here first. Its first cell ends at `first_stop`."""
    in_first = lanes_before(at, max(at, first_stop))
    return bits(refs & REPLICA_Y * is_later_line == 0) & (bits(refs & REPLICA_X == 0) | in_first)


@part
def without_repeats(entries: Entries, at: int, hits: int, grid: Record, window: CellRange, line: int) -> int:
    """Drop the slanted hits that crossed the window in the line before, which no replica flag can tell."""
    slanted = hits & bits(load(entries.refs, at, LANES) & SLANTED != 0)
    while slanted:
        which = lowest_bit(slanted)
        slanted &= slanted - uint64(1)
        entry = at + int64(which)
        cells = cells_filled(grid, box_at(entries.boxes, entry))
        first, last = _columns_crossed(grid, cells, box_at(entries.slabs, entry), line - 1)
        if (cells[1] < line) & (first <= window[2]) & (last >= window[0]):
            hits ^= uint64(1) << which
    return hits


def cell_ranges(grid: Record, boxes: Floats) -> Ints:
    """`cells_filled` of many boxes, for Python."""
    with np.errstate(over="ignore", under="ignore"):
        positions = (boxes + grid["margin"] * np.array([-1, -1, 1, 1])) / grid["size"] - grid["first"]
    return np.clip(positions, 0, grid["last"]).astype(np.int64)


# Each arena's cells are chosen from a sample of its boxes, so that outliers do not sway them.

_SAMPLE = 256
_FEWEST_FOR_CELLS = 33
_ROOM_PER_BODY = 4
_SPARE_ROOM = 1 << 14
_CELLS_PER_SLANTED, _MOST_SPARE_SLANTED = 48, 1 << 20


@part
def _ranked(values: Floats, rank: int) -> float:
    """The value that sorting would put at `rank`, by Hoare's selection. It reorders `values`."""
    low, high = int64(0), len(values) - 1
    while low < high:
        pivot, left, right = values[rank], low, high
        while left <= right:
            while values[left] < pivot:
                left += 1
            while values[right] > pivot:
                right -= 1
            if left <= right:
                values[left], values[right] = values[right], values[left]
                left, right = left + 1, right - 1
        low, high = left if right < rank else low, right if rank < left else high
    return values[rank]


@kernel
def main_extent(boxes: Floats, members: Ints) -> Box:
    """The box around some members, leaving out a few that are far from the rest."""
    stride = len(members) // _SAMPLE | 1  # odd, which sorted lattices seldom share
    sample = np.empty((4, (len(members) + stride - 1) // stride))
    count = sample.shape[1]
    for taken in range(count):
        for side in range(4):
            sample[side, taken] = boxes[members[taken * stride], side]
    left, bottom = _ranked(sample[0], count // 32), _ranked(sample[1], count // 32)
    right, top = _ranked(sample[2], count - 1 - count // 32), _ranked(sample[3], count - 1 - count // 32)
    margin = max(right - left, top - bottom) / 2
    low = high = load(boxes, 4 * members[0], 4)
    for member in members:
        low, high = minimum(low, load(boxes, 4 * member, 4)), maximum(high, load(boxes, 4 * member, 4))
    xmin, ymin = max(lane(low, 0), left - margin), max(lane(low, 1), bottom - margin)
    return xmin, ymin, min(lane(high, 2), right + margin), min(lane(high, 3), top + margin)


@pasted
def _suitable_size(listed: Entries, members: Ints, extent: Box, sample: Floats) -> float:
    """A cell of 2.5 times the side of most boxes, or larger so as to hold three of them."""
    count = 0
    for taken in range(0, len(members), len(members) // _SAMPLE | 1):
        at = members[taken]
        xmin, ymin, xmax, ymax = box_at(listed.boxes, at)
        sample[count] = ((xmax - xmin) + (ymax - ymin)) / 2
        if listed.refs[at] & SLANTED:
            sample[count] = listed.slabs[at, 3] - listed.slabs[at, 2]
        count += 1
    width, height, share = extent[2] - extent[0], extent[3] - extent[1], 3 / len(members)
    spacing = max(math.sqrt(width * share) * math.sqrt(height), max(width, height) * share)
    slanted, length = _slanted_length(listed, members)
    if length > 0:  # these fill many cells each, so cells must be smaller to hold as few
        spacing = min(spacing, max(2 * width / length * height, length / _slanted_room(slanted)))
    size = max(2.5 * _ranked(sample[:count], count * 2 // 3), spacing)
    return size if size > 0 else 1.0


@part
def _slanted_length(listed: Entries, members: Ints) -> tuple[int, float]:
    """How many are slanted, and the sum of their widths and heights."""
    count, length = 0, 0.0
    for at in members[: len(members) * listed.has_slanted]:
        if listed.refs[at] & SLANTED:
            xmin, ymin, xmax, ymax = box_at(listed.boxes, at)
            count, length = count + 1, length + (xmax - xmin) + (ymax - ymin)
    return count, length


@inline
def _slanted_room(count: int) -> int:
    return min(_CELLS_PER_SLANTED * count, _ROOM_PER_BODY * count + _MOST_SPARE_SLANTED)


@part
def _room_for(listed: Entries, members: Ints, arenas: int) -> int:
    """The most cells that an arena may have, and the most entries, whatever the cell size."""
    slanted = _slanted_length(listed, members)[0]
    return _ROOM_PER_BODY * len(members) + _SPARE_ROOM // arenas + 2 * _slanted_room(slanted)


@kernel
def lay_out(listed: Entries, order: Ints, cell_size: float, is_plain: bool, grids: Grids) -> int:
    """Choose the cells of each grid that is worth any or `is_plain`, and count them all."""
    sample, cells = np.empty(2 * _SAMPLE), int64(0)
    for grid in grids:
        members, grid.first_cell = order[grid.start : grid.stop], cells
        if len(members) < _FEWEST_FOR_CELLS and not is_plain:
            continue
        extent, room = main_extent(listed.boxes, members), _room_for(listed, members, len(grids))
        size = cell_size if cell_size else _suitable_size(listed, members, extent, sample)
        for side in extent:
            size = max(size, abs(side) * 2.0**-48, 1e-200)  # or rounding would merge cells

        # Double the size until the cells fit the room.
        while True:
            for side in range(4):
                grid.first[side] = np.floor(extent[side & 1] / size)
                grid.last[side] = np.floor(extent[side | 2] / size) - grid.first[side]
            if (grid.last[0] + 1) * (grid.last[1] + 1) <= room:
                break
            size *= 2
        grid.size, grid.columns = size, grid.last[0] + 1
        grid.margin = 0.0 if is_plain else _blur_of(grid)
        cells += grid.columns * int64(grid.last[1] + 1)
    return cells


# Cells are filled by a counting sort: find the range of each box, count, then scatter. The rest go to a tree.

_CROWDED = 48  # entries in a cell that a tree searches faster

# The columns of `ranges`, after a `CellRange`: how many cells a box covers, or 0 if it goes to the tree.
COVERED = 4


@inline
def _range_at(ranges: Rows, at: int) -> CellRange:
    return int64(ranges[at, 0]), int64(ranges[at, 1]), int64(ranges[at, 2]), int64(ranges[at, 3])


@inline
def _cells_in_line(listed: Entries, at: int, grid: Record, cells: CellRange, line: int) -> tuple[int, int]:
    """The start and stop of the cells that a box fills in one line."""
    first, last = cells[0], cells[2]
    if listed.has_slanted and listed.refs[at] & SLANTED:
        first, last = _columns_crossed(grid, cells, box_at(listed.slabs, at), line)
    start = grid.first_cell + line * grid.columns
    return uint64(start + first), uint64(start + last + 1)


@pasted
def _find_ranges(
    listed: Entries, members: Ints, grid: Record, is_plain: bool, room: int, ranges: Rows
) -> None:
    """Outliers cover no cells, and neither do the largest boxes, if they would outgrow `room`."""
    total = largest = int64(0)
    for place in range(len(members)):
        box = box_at(listed.boxes, members[place])
        cells = cells_filled(grid, box)
        ranges[place, 0], ranges[place, 1], ranges[place, 2], ranges[place, 3] = cells
        covered = (cells[2] - cells[0] + 1) * (cells[3] - cells[1] + 1)
        if listed.has_slanted and listed.refs[members[place]] & SLANTED:
            covered = min(covered, (cells[2] - cells[0]) + 2 * (cells[3] - cells[1] + 1))
        ranges[place, COVERED] = covered = covered * (is_plain | _is_inside(grid, box))
        total, largest = total + covered, max(largest, covered)
    most = room
    while total > room:
        most, total = max(min(most, largest) // 4, _ROOM_PER_BODY), 0
        for place in range(len(members)):
            ranges[place, COVERED] *= ranges[place, COVERED] <= most
            total += ranges[place, COVERED]


@part
def _count(listed: Entries, members: Ints, grid: Record, ranges: Rows, counts: Words) -> int:
    """Add the boxes to the counts of their cells, and return the greatest."""
    fullest = uint32(0)
    for place in range(len(members)):
        cells = _range_at(ranges, place)
        for line in range(cells[1], cells[3] + 1 if ranges[place, COVERED] else 0):
            for cell in range(*_cells_in_line(listed, members[place], grid, cells, line)):
                counts[cell] += 1
                fullest = max(fullest, counts[cell])
    return int64(fullest)


@pasted
def _evict_crowds(listed: Entries, members: Ints, grid: Record, ranges: Rows, counts: Words) -> None:
    """Send the boxes in crowded cells to the tree, and clear the counts. No tree helps slanted ones."""
    for place in range(len(members)):
        cells = _range_at(ranges, place)
        if ranges[place, COVERED] and not listed.refs[members[place]] & SLANTED:
            for line in range(cells[1], cells[3] + 1):
                for cell in range(*_cells_in_line(listed, members[place], grid, cells, line)):
                    ranges[place, COVERED] *= counts[cell] <= _CROWDED
    for cell in range(grid.columns * int64(grid.last[1] + 1)):
        counts[grid.first_cell + cell] = 0


@bare_kernel
def count_entries(
    listed: Entries, order: Ints, grids: Grids, is_plain: bool, ranges: Rows, offsets: Words
) -> int:
    """Fill in `ranges` and count all entries. Cell `c` will begin at `offsets[c + 1]`."""
    counts = offsets[2:]
    for grid in grids:
        members, own = order[grid.start : grid.stop], ranges[grid.start : grid.stop]
        if grid.columns:
            _find_ranges(listed, members, grid, is_plain, _room_for(listed, members, len(grids)), own)
            if _count(listed, members, grid, own, counts) > _CROWDED and not is_plain:
                _evict_crowds(listed, members, grid, own, counts)
                _count(listed, members, grid, own, counts)
    total = int64(0)
    for cell in range(len(counts)):
        total += counts[cell]
        counts[cell] = total
    return total


@bare_kernel
def scatter_entries(
    listed: Entries, order: Ints, grids: Grids, ranges: Rows, offsets: Words, entries: Entries
) -> None:
    """Copy each box to its cells. Cell `c` then has the entries from `offsets[c]` to `offsets[c + 1]`."""
    cursors = offsets[1:]
    for grid in grids:
        for place in range(int64(grid.start), int64(grid.stop)):
            at, cells = order[place], _range_at(ranges, place)
            for line in range(cells[1], cells[3] + 1 if ranges[place, COVERED] else 0):
                start, stop = _cells_in_line(listed, at, grid, cells, line)
                replica = REPLICA_Y * ((line > cells[1]) & (listed.refs[at] & SLANTED == 0))
                for cell in range(start, stop):
                    entries.refs[cursors[cell]] = at | replica | REPLICA_X * (cell > start)
                    cursors[cell] += 1
    for entry in range(offsets[0], entries.size):  # reading at random is cheaper than writing at random
        ref = entries.refs[entry]
        copy_entry(listed, ref & PROXY, entries, entry, ref & ~PROXY)
