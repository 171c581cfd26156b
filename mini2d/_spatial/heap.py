"""The k best hits of a nearest search, as a heap with the worst on top. Ties go to the lower row."""

from numba import int64, uint64

from mini2d._runtime.kernels import inline, part
from mini2d._runtime.lanes import item
from mini2d._runtime.types import Floats, Ints

NO_HIT = 2**31 - 1  # ranks after every real hit

_FEW = 48  # a heap up to this size is kept in falling order, which mispredicts fewer branches


@inline
def ranks_before(distance: float, row: int, other_distance: float, other_row: int) -> bool:
    return (distance < other_distance) | ((distance == other_distance) & (row < other_row))


@inline
def clear_heap(distances: Floats, rows: Ints, reach: float) -> None:
    for place in range(len(rows)):
        distances[place], rows[place] = reach, NO_HIT


@inline
def replace(distances: Floats, rows: Ints, hole: int, size: int, distance: float, row: int) -> None:
    """Put a better entry in place of the one at `hole`, in a heap of `size`."""
    while len(rows) <= _FEW and hole + 1 < size:
        if not ranks_before(distance, row, item(distances, hole + 1), item(rows, hole + 1)):
            break
        distances[uint64(hole)], rows[uint64(hole)] = item(distances, hole + 1), item(rows, hole + 1)
        hole += 1
    while len(rows) > _FEW and 2 * hole + 1 < size:
        left, right = uint64(2 * hole + 1), uint64(min(2 * hole + 2, size - 1))
        child = 2 * hole + 1 + ranks_before(distances[left], rows[left], distances[right], rows[right])
        if not ranks_before(distance, row, item(distances, child), item(rows, child)):
            break
        distances[uint64(hole)], rows[uint64(hole)] = item(distances, child), item(rows, child)
        hole = child
    distances[uint64(hole)], rows[uint64(hole)] = distance, row


@inline
def offer(distances: Floats, rows: Ints, distance: float, row: int) -> bool:
    """Keep an entry if it beats the worst, and say so."""
    wins = ranks_before(distance, row, distances[0], rows[0])
    if wins:
        replace(distances, rows, int64(0), len(rows), distance, int64(row))
    return wins


@part
def sort_heap(distances: Floats, rows: Ints) -> None:
    """Put the best first."""
    if len(rows) <= _FEW:
        for place in range(len(rows) // 2):
            other = len(rows) - 1 - place
            distances[place], distances[other] = distances[other], distances[place]
            rows[place], rows[other] = rows[other], rows[place]
        return
    for last in range(len(rows) - 1, 0, -1):
        distance, row = distances[last], rows[last]
        distances[last], rows[last] = distances[0], rows[0]
        replace(distances, rows, int64(0), last, distance, row)
