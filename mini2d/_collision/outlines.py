"""Where the corners of bodies' cores lie in the world, for those who draw them."""

import numpy as np

from mini2d._collision.bodies import Bodies
from mini2d._geometry.outlines import spanned
from mini2d._geometry.shape import POLYGON
from mini2d._results.outlines import Outlines
from mini2d._runtime.types import Ints

_SIGNS = np.array([[-1.0, -1.0], [1.0, -1.0], [1.0, 1.0], [-1.0, 1.0]])


def outlines_of(bodies: Bodies, rows: Ints) -> Outlines:
    first_shape, shapes_each = bodies.shapes[rows].T
    rows, (pooled_first, pooled_count) = (
        rows.repeat(shapes_each),
        bodies.outline[spanned(first_shape, shapes_each)].T,
    )
    kind, half, (cos, sin) = bodies.kind[rows], bodies.half_size[rows], bodies.rotation[rows].T
    # A flat box has two distinct corners. A circle, whose half size is zero, has one.
    count = np.where(kind == POLYGON, pooled_count, 2 ** np.count_nonzero(half, axis=1))
    first = np.cumsum(count) - count
    shape = np.repeat(np.arange(len(rows)), count)
    corner = np.arange(len(shape)) - first[shape]
    unturned = half[shape] * _SIGNS[corner * (4 // np.minimum(count, 4))[shape] % 4]
    pooled = kind[shape] == POLYGON
    unturned[pooled] = bodies.vertices[(pooled_first[shape] + corner)[pooled]]
    (x, y), cos, sin = unturned.T, cos[shape], sin[shape]
    corners = np.column_stack([cos * x - sin * y, sin * x + cos * y]) + bodies.position[rows[shape]]
    return Outlines(corners, np.append(first, len(corners)), bodies.radius[rows], bodies.id[rows])
