"""Lends a query's outlines the room after the bodies' vertices, until the next change to the world."""

import numpy as np

from mini2d._collision.bodies import Bodies
from mini2d._collision.store import Store
from mini2d._geometry.hull import convex_cores
from mini2d._runtime.compile import kernel
from mini2d._runtime.limits import MAX_COORDINATE
from mini2d._runtime.types import Floats, Ints


def lend_outlines(store: Store, cores: Floats, outlines: Ints) -> Ints:
    """Returns their spans. A spare row, whose columns hold the defaults, stands for their body."""
    bodies = store.bodies
    first = bodies.vertex_count
    stop = first + len(cores)
    store.reserve(bodies.count + 1, bodies.shape_count, stop + 16)  # a repeated corner needs room too
    bodies.vertices[first:stop], bodies.is_seam[first:stop] = cores, False
    outlines[:, 0] += first
    return outlines


@kernel
def lend_outline(bodies: Bodies, points: Floats, outlines: Ints) -> bool:
    """`as_cores` and `lend_outlines` at once, for one outline. It declines a bad one, or if room is short."""
    first, is_good = bodies.vertex_count, True
    for row in range(len(points)):
        is_good &= (abs(points[row, 0]) <= MAX_COORDINATE) & (abs(points[row, 1]) <= MAX_COORDINATE)
    if not is_good or first + len(points) > len(bodies.is_seam):
        return False
    counts = np.empty(1, np.int64)
    counts[0] = len(points)
    corners = convex_cores(points, counts, bodies.vertices[first:], outlines)
    outlines[0, 0] = first
    for corner in range(corners):
        bodies.is_seam[first + corner] = False
    return corners > 0
