"""Finds the columns in which all bodies agree, so that a pair need not look its own values up.

Most columns hold one value, and in a large world each look-up costs a cache miss.
"""

import numpy as np
from numba import int64, uint64

from mini2d._collision.bodies import Bodies
from mini2d._geometry.shape import BOX, CIRCLE, POLYGON
from mini2d._runtime.compile import bare_kernel, inline
from mini2d._runtime.types import Array

# The bits of the columns that vary. Kinds vary unless all are circles, and ids unless they are the rows.
KIND, RADIUS, HALF_SIZE, ROTATION, LAYER, TRIGGER, ID, ARENA = (1 << bit for bit in range(8))
MANY_SLANTED = 1 << 8  # more than one body in 16 is a polygon or a turned box
ANY_VARIETY = int64(-1)

_FEWEST_PAIRS = 256  # that repay a look
_AT_ONCE = 512


@inline
def _varies(values: Array, width: int) -> bool:
    """Whether the rows of a flat column differ."""
    for start in range(0, len(values) - width, _AT_ONCE):
        these, those, differs = values[start : start + _AT_ONCE], values[start + width :], False
        for at in range(uint64(min(len(these), len(those)))):
            differs |= these[at] != those[at]
        if differs:
            return True
    return False


@bare_kernel
def _survey(bodies: Bodies) -> int:
    count, kinds = bodies.count, bodies.kind
    variety = ID * (bodies.next_id != count)
    variety |= RADIUS * _varies(bodies.radius[:count], 1)
    variety |= LAYER * _varies(bodies.layer[:count], 1)
    variety |= ARENA * _varies(bodies.arena[:count], 1)
    variety |= TRIGGER * _varies(bodies.trigger[:count].view(np.uint8), 1)
    if kinds[0] != CIRCLE or _varies(kinds[:count], 1):
        variety |= KIND
        variety |= HALF_SIZE * _varies(bodies.half_size[:count].reshape(-1), 2)
        variety |= ROTATION * _varies(bodies.rotation[:count].reshape(-1), 2)
        slanted = 0
        for row in range(uint64(count)):
            slanted += (kinds[row] == POLYGON) | (kinds[row] == BOX) & (bodies.rotation[row, 1] != 0)
        variety |= MANY_SLANTED * (16 * slanted > count)
    return variety


@inline
def variety_of(bodies: Bodies, pairs: int) -> int:
    """Bits for the columns that vary, or for all if so few pairs would not repay a look."""
    return _survey(bodies) if pairs >= max(bodies.count // 2, _FEWEST_PAIRS) else ANY_VARIETY
