"""Counting-sorts boxes into cells: find each one's range, count, then scatter. The rest go to a tree."""

from numba import int64, uint32, uint64

from mini2d._runtime.compile import bare_kernel, inline, part, pasted
from mini2d._runtime.types import Ints, Record, Rows, Words
from mini2d._spatial.entries import GUEST_X, GUEST_Y, ROW, SLANTED, Entries, copy_entry
from mini2d._spatial.grid.cells import CellRange, Grids, cells_filled, columns_crossed, is_inside
from mini2d._spatial.grid.sizing import ROOM_PER_BODY, room_for
from mini2d._spatial.measures import box_at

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
    if listed.has_slanted and listed.tags[at] & SLANTED:
        first, last = columns_crossed(grid, cells, box_at(listed.slabs, at), line)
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
        ranges[place, 0], ranges[place, 1], ranges[place, 2], ranges[place, 3] = cells = cells_filled(
            grid, box
        )
        covered = (cells[2] - cells[0] + 1) * (cells[3] - cells[1] + 1)
        if listed.has_slanted and listed.tags[members[place]] & SLANTED:
            covered = min(covered, (cells[2] - cells[0]) + 2 * (cells[3] - cells[1] + 1))
        ranges[place, COVERED] = covered = covered * (is_plain | is_inside(grid, box))
        total, largest = total + covered, max(largest, covered)
    most = room
    while total > room:
        most, total = max(min(most, largest) // 4, ROOM_PER_BODY), 0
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
        if ranges[place, COVERED] and not listed.tags[members[place]] & SLANTED:
            for line in range(cells[1], cells[3] + 1):
                for cell in range(*_cells_in_line(listed, members[place], grid, cells, line)):
                    ranges[place, COVERED] *= counts[cell] <= _CROWDED
    for cell in range(grid.columns * int64(grid.last[1] + 1)):
        counts[grid.first_cell + cell] = 0


@bare_kernel
def count_entries(
    listed: Entries, order: Ints, starts: Ints, grids: Grids, is_plain: bool, ranges: Rows, offsets: Words
) -> int:
    """Fill in `ranges` and count all entries. Cell `c` will begin at `offsets[c + 1]`."""
    counts = offsets[2:]
    for arena in range(len(grids)):
        grid, members = grids[arena], order[starts[arena] : starts[arena + 1]]
        own = ranges[starts[arena] : starts[arena + 1]]
        if grid.columns:
            _find_ranges(listed, members, grid, is_plain, room_for(listed, members, len(grids)), own)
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
    listed: Entries, order: Ints, starts: Ints, grids: Grids, ranges: Rows, offsets: Words, entries: Entries
) -> None:
    """Copy each box to its cells. Cell `c` then has the entries from `offsets[c]` to `offsets[c + 1]`."""
    cursors = offsets[1:]
    for arena in range(len(grids)):
        for place in range(starts[arena], starts[arena + 1]):
            at, cells = order[place], _range_at(ranges, place)
            for line in range(cells[1], cells[3] + 1 if ranges[place, COVERED] else 0):
                start, stop = _cells_in_line(listed, at, grids[arena], cells, line)
                guest = GUEST_Y * ((line > cells[1]) & (listed.tags[at] & SLANTED == 0))
                for cell in range(start, stop):
                    entries.tags[cursors[cell]] = at | guest | GUEST_X * (cell > start)
                    cursors[cell] += 1
    for entry in range(offsets[0], entries.size):  # reading at random is cheaper than writing at random
        tag = entries.tags[entry]
        copy_entry(listed, tag & ROW, entries, entry, tag & ~ROW)
