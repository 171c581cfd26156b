"""Kernels that sort bodies into cells: find each body's range of cells, count, then scatter."""

from numba import uint64

from mini2d._arrays import Floats, Ints
from mini2d._index.layout import Rows, locate
from mini2d._runtime.compile import kernel
from mini2d._runtime.vector import load, store


@kernel
def find_ranges(boxes: Floats, xs: Floats, ys: Floats, scale: float, ranges: Rows, covered: Ints) -> None:
    """Each box's first column and line, its last column and line, and the number of cells in that range."""
    for row in range(len(boxes)):
        for side in range(4):
            ranges[row, side] = locate(ys if side & 1 else xs, scale, boxes[row, side])
        covered[row] = (ranges[row, 2] - ranges[row, 0] + 1) * (ranges[row, 3] - ranges[row, 1] + 1)


@kernel
def scatter(
    bodies: Floats, ranges: Rows, members: Ints, columns: int, offsets: Ints, boxes: Floats, rows: Rows
) -> None:
    """Counting-sort the rows `members` into their cells. `offsets` starts as zeros."""
    for placing in range(2):
        for member in range(len(members) - 1, -1, -1):
            row = uint64(members[member])
            for line in range(ranges[row, 1], ranges[row, 3] + 1):
                for column in range(ranges[row, 0], ranges[row, 2] + 1):
                    cell = uint64(line * columns + column)
                    offsets[cell] += 1 - 2 * placing
                    if placing:
                        rows[uint64(offsets[cell])] = row
        if not placing:  # counts become ends, which placing winds back to starts
            for index in range(1, len(offsets)):
                offsets[index] += offsets[index - 1]
    for entry in range(offsets[len(offsets) - 1]):
        store(boxes, 4 * entry, load(bodies, 4 * rows[entry], 4))
