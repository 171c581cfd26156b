"""The order of every nearest search: by distance first and by row second."""

from numba import uint64

from mini2d._arrays import Floats, Ints
from mini2d._lanes import item
from mini2d._runtime.compile import inline, step

NO_ROW = 2**31 - 1  # ranks after every real row


@inline
def ranks_before(distance: float, row: int, other_distance: float, other_row: int) -> bool:
    return (distance < other_distance) | ((distance == other_distance) & (row < other_row))


@step
def replace_top(distances: Floats, rows: Ints, size: int, distance: float, row: int) -> None:
    """Put an entry in place of the top of a heap that has its worst entry there."""
    hole = 0
    while 2 * hole + 1 < size:
        left, right = uint64(2 * hole + 1), uint64(min(2 * hole + 2, size - 1))
        child = 2 * hole + 1 + ranks_before(distances[left], rows[left], distances[right], rows[right])
        if not ranks_before(distance, row, item(distances, child), item(rows, child)):
            break
        distances[uint64(hole)], rows[uint64(hole)] = item(distances, child), item(rows, child)
        hole = child
    distances[uint64(hole)], rows[uint64(hole)] = distance, row
