"""Turns a direction of any length into one that is safe to cast along."""

import math

import numpy as np
from numba import uint64

from mini2d._runtime.compile import inline, kernel
from mini2d._runtime.types import Floats


@inline
def aim(dx: float, dy: float) -> tuple[float, float, float]:
    """The new dx and dy, and their length, which is 1 for a zero direction.

    A unit direction would be rounded, and could miss a corner that the given one grazes.
    So a direction is only scaled by a power of two, which is exact, to sides under 1.
    """
    if max(abs(dx), abs(dy)) < 1e-300:  # a subnormal number has no exponent to read
        dx, dy = dx * 2.0**200, dy * 2.0**200
    largest = max(abs(dx), abs(dy), 1e-300)
    exponent = np.float64(largest).view(np.int64) >> 52
    scale = np.int64(max(2045 - exponent, 1) << 52).view(np.float64)  # type: ignore[operator]
    dx, dy = dx * scale + 0.0, dy * scale + 0.0  # adding zero turns -0.0 into 0.0
    if dx == 0 or dy == 0:  # along an axis a unit direction is exact, and then so are distances
        return 1.0 * (dx > 0) - (dx < 0), 1.0 * (dy > 0) - (dy < 0), 1.0
    return dx, dy, math.sqrt(dx * dx + dy * dy)


@inline
def ray_at(rays: Floats, at: int) -> tuple[float, float, float, float, float]:
    row = uint64(at)
    return rays[row, 0], rays[row, 1], rays[row, 2], rays[row, 3], rays[row, 4]


@kernel
def aim_all(origins: Floats, directions: Floats, rays: Floats) -> None:
    """Write rows of x, y, and what `aim` gives."""
    for row in range(len(rays)):
        rays[row, 0], rays[row, 1] = origins[row, 0], origins[row, 1]
        rays[row, 2], rays[row, 3], rays[row, 4] = aim(directions[row, 0], directions[row, 1])
