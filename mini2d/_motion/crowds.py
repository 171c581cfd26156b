"""Bodies that were born in one spot have no reason to part one way or another, and would end in a line."""

import math

import numpy as np

from mini2d._collision.bodies import Bodies, shape_of
from mini2d._geometry.minkowski import length
from mini2d._geometry.shape import core_bounds
from mini2d._motion.discs import CROWDED
from mini2d._motion.workspace import Workspace
from mini2d._runtime.compile import inline, kernel
from mini2d._spatial.collect import halves_of

_JITTER = 0.25  # of a min extent
_STRIDES = 0.7548776662466927, 0.5698402909980532  # whose multiples fill a square evenly


@inline
def _centre(bodies: Bodies, number: int) -> tuple[float, float]:
    shape = shape_of(bodies, number)
    left, low, right, high = core_bounds(shape, bodies.vertices)
    return shape.x + 0.5 * (left + right), shape.y + 0.5 * (low + high)


@kernel
def scatter_normals(bodies: Bodies, work: Workspace) -> None:
    """In a crowd, part nearly concentric shapes along the line of their centres, jittered.

    The jitter comes from counting each body's constraints, so it does not depend on ids or other arenas.
    """
    degrees, seen = np.zeros(bodies.mover_count + 1, np.int64), np.zeros(bodies.mover_count + 1, np.int64)
    for counts in (degrees, seen):
        for index in range(work.constraint_count):
            constraint = work.constraints[index]
            a, b = bodies.movers[constraint.a], bodies.movers[constraint.b]
            if constraint.gap == math.inf or min(a.inverse_mass, b.inverse_mass) == 0:
                continue
            counts[constraint.a] += 1
            counts[constraint.b] += 1
            extent = min(a.min_extent, b.min_extent)
            is_pair = degrees[constraint.a] + degrees[constraint.b] == 2
            if counts is degrees or is_pair or constraint.gap >= -CROWDED * extent:
                continue
            first, second = halves_of(constraint.key)
            (x, y), (other_x, other_y) = _centre(bodies, first), _centre(bodies, second)
            if length(other_x - x, other_y - y) < (2 - CROWDED) * extent:
                turn = (7 * seen[constraint.a] + seen[constraint.b]) * (seen[constraint.b] + 1) + degrees[
                    constraint.a
                ]
                x = other_x - x + _JITTER * extent * (2 * (turn * _STRIDES[0] % 1) - 1)
                y = other_y - y + _JITTER * extent * (2 * (turn * _STRIDES[1] % 1) - 1)
                if length(x, y) > 0:
                    constraint.nx, constraint.ny = x / length(x, y), y / length(x, y)
