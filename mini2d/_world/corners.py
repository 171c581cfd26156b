"""Where the corners of bodies' cores lie in the world, for those who draw them."""

import numpy as np

from mini2d._arrays import Floats, Ints
from mini2d._narrow.shape import POLYGON
from mini2d._world.bodies import Bodies

_SIGNS = np.array([[-1.0, -1.0], [1.0, -1.0], [1.0, 1.0], [-1.0, 1.0]])


def corners_of(bodies: Bodies, rows: Ints) -> tuple[Floats, Ints, Ints]:
    """The `(v, 2)` corners of all the rows, then the first corner of each row and how many it has."""
    kind, half, (cos, sin) = bodies["_kind"][rows], bodies["half_size"][rows], bodies["_rotation"][rows].T
    pooled_first, pooled_count = bodies["_outline"][rows].T
    # A flat box has two distinct corners. A circle, whose half size is zero, has one.
    count = np.where(kind == POLYGON, pooled_count, 2 ** np.count_nonzero(half, axis=1))
    first = np.cumsum(count) - count
    owner = np.repeat(np.arange(len(rows)), count)
    place = np.arange(len(owner)) - first[owner]
    local = half[owner] * _SIGNS[place * (4 // np.minimum(count, 4))[owner] % 4]
    pooled = kind[owner] == POLYGON
    local[pooled] = bodies.vertices[(pooled_first[owner] + place)[pooled]]
    (x, y), cos, sin = local.T, cos[owner], sin[owner]
    corners = np.column_stack([cos * x - sin * y, sin * x + cos * y]) + bodies["position"][rows[owner]]
    return corners, first, count


def tight_bounds(bodies: Bodies, rows: Ints) -> Floats:
    """The box around each row, without the outward rounding that the broadphase's boxes have."""
    corners, first, _ = corners_of(bodies, rows)
    radius = bodies["radius"][rows, None]
    return np.hstack(
        [np.minimum.reduceat(corners, first) - radius, np.maximum.reduceat(corners, first) + radius]
    )
