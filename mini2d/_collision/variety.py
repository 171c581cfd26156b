"""Finds the columns in which all bodies agree. Any row of those will do, and row 0 stays in the cache.

In a large world, each column that a pair looks up costs a cache miss, and most columns hold one value.
"""

from numba import int64, uint64

from mini2d._collision.bodies import Bodies
from mini2d._runtime.compile import bare_kernel, inline
from mini2d._runtime.types import Array

# The bits of the columns that vary.
RADIUS, HALF_SIZE, ROTATION, LAYER, ID = range(5)  # ids vary if they are not the rows
ANY_VARIETY = int64(-1)

MOST_IN_CACHE = 8192  # bodies
_AT_ONCE = 512


@inline
def row_in(variety: int, column: int, row: int) -> int:
    return uint64(row) & uint64(-(variety >> column & 1))


@inline
def _varies(values: Array, width: int) -> bool:
    for start in range(0, len(values) - width, _AT_ONCE):
        these, those, differs = values[start : start + _AT_ONCE], values[start + width :], False
        for at in range(uint64(min(len(these), len(those)))):
            differs |= these[at] != those[at]
        if differs:
            return True
    return False


@bare_kernel
def _survey(bodies: Bodies) -> int:
    count = bodies.count
    return (
        int64(_varies(bodies.radius[:count], 1)) << RADIUS
        | int64(_varies(bodies.half_size[:count].reshape(-1), 2)) << HALF_SIZE
        | int64(_varies(bodies.rotation[:count].reshape(-1), 2)) << ROTATION
        | int64(_varies(bodies.layer[:count], 1)) << LAYER
        | int64(bodies.next_id != count) << ID
    )


@inline
def variety_of(bodies: Bodies, pairs: int) -> int:
    """Bits for the columns that vary, or for all if so few pairs would not repay a look."""
    return _survey(bodies) if bodies.count > MOST_IN_CACHE and 2 * pairs >= bodies.count else ANY_VARIETY
