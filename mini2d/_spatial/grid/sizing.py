"""Chooses each arena's cells from a sample of its boxes, so that outliers do not sway them."""

import math

import numpy as np
from numba import int64

from mini2d._runtime.compile import inline, kernel, part, pasted
from mini2d._runtime.types import Box, Floats, Ints
from mini2d._runtime.vector import lane, load, maximum, minimum
from mini2d._spatial.entries import SLANTED, Entries
from mini2d._spatial.grid.cells import Grids, blur_of
from mini2d._spatial.measures import box_at

_SAMPLE = 256
_FEWEST_FOR_CELLS = 33
# An arena has at most this many cells, and this many entries, whatever the cell size.
ROOM_PER_BODY = 4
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
        if listed.tags[at] & SLANTED:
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
        if listed.tags[at] & SLANTED:
            xmin, ymin, xmax, ymax = box_at(listed.boxes, at)
            count, length = count + 1, length + (xmax - xmin) + (ymax - ymin)
    return count, length


@inline
def _slanted_room(count: int) -> int:
    return min(_CELLS_PER_SLANTED * count, ROOM_PER_BODY * count + _MOST_SPARE_SLANTED)


@part
def room_for(listed: Entries, members: Ints, arenas: int) -> int:
    slanted = _slanted_length(listed, members)[0]
    return ROOM_PER_BODY * len(members) + _SPARE_ROOM // arenas + 2 * _slanted_room(slanted)


@kernel
def lay_out(
    listed: Entries, order: Ints, starts: Ints, cell_size: float, is_plain: bool, grids: Grids
) -> int:
    """Fill in a grid for each span of `order` that is worth one or `is_plain`, and count all their cells."""
    sample, cells = np.empty(2 * _SAMPLE), int64(0)
    for arena in range(len(grids)):
        grid, members = grids[arena], order[starts[arena] : starts[arena + 1]]
        grid.columns, grid.first_cell = 0, cells
        if len(members) < _FEWEST_FOR_CELLS and not is_plain:
            continue
        extent, room = main_extent(listed.boxes, members), room_for(listed, members, len(grids))
        size = cell_size if cell_size else _suitable_size(listed, members, extent, sample)
        for side in extent:
            size = max(size, abs(side) * 2.0**-48, 1e-200)  # or rounding would merge cells
        while True:
            for side in range(4):
                grid.first[side] = np.floor(extent[side & 1] / size)
                grid.last[side] = np.floor(extent[side | 2] / size) - grid.first[side]
            if (grid.last[0] + 1) * (grid.last[1] + 1) <= room:
                break
            size *= 2
        grid.size, grid.columns = size, grid.last[0] + 1
        grid.margin = 0.0 if is_plain else blur_of(grid)
        cells += grid.columns * int64(grid.last[1] + 1)
    return cells
