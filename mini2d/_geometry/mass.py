"""The area of a shape and its moments, from which a body gets its centre of mass and its inertia.

A shape is summed from its parts: a triangle and a strip for each side of the core, and a sector of a disc for
each corner. Lengths count in a given `unit`, since their fourth powers could leave the range of floats.
"""

import math
from typing import NamedTuple

from mini2d._geometry.shapes import Shape, corner, length
from mini2d._runtime.kernels import inline, part
from mini2d._runtime.types import Floats

Point = tuple[float, float]


class Moments(NamedTuple):
    """Integrals over a figure, with x and y measured from some origin."""

    total: float  # of 1
    x: float
    y: float
    polar: float  # of x * x + y * y


@inline
def no_moments() -> Moments:
    return Moments(0.0, 0.0, 0.0, 0.0)


@inline
def summed(a: Moments, b: Moments) -> Moments:
    return Moments(a.total + b.total, a.x + b.x, a.y + b.y, a.polar + b.polar)


@inline
def _placed(total: float, x: float, y: float, spread: float) -> Moments:
    """A figure with its centroid at `x, y`. `spread` is its mean square distance from there."""
    return Moments(total, total * x, total * y, total * (spread + x * x + y * y))


@inline
def _corner_from(shape: Shape, index: int, origin: Point, unit: float, vertices: Floats) -> Point:
    x, y = corner(shape, index % shape.corners, vertices)
    return (shape.x - origin[0] + x) / unit, (shape.y - origin[1] + y) / unit


@part
def area_moments(shape: Shape, origin: Point, unit: float, vertices: Floats) -> Moments:
    radius = shape.radius / unit
    first_x, first_y = _corner_from(shape, 0, origin, unit, vertices)
    if shape.corners == 1:
        return _placed(math.pi * radius * radius, first_x, first_y, 0.5 * radius * radius)
    moments = no_moments()
    for index in range(shape.corners):
        x, y = _corner_from(shape, index, origin, unit, vertices)
        end_x, end_y = _corner_from(shape, index + 1, origin, unit, vertices)
        next_x, next_y = _corner_from(shape, index + 2, origin, unit, vertices)
        side, next_side = length(end_x - x, end_y - y), length(next_x - end_x, next_y - end_y)
        if min(side, next_side) == 0:  # lost to rounding
            continue

        # The triangle from the first corner to this side.
        ax, ay, bx, by = x - first_x, y - first_y, end_x - first_x, end_y - first_y
        spread = (ax * ax + ay * ay + bx * bx + by * by + side * side) / 36
        middle_x, middle_y = first_x + (ax + bx) / 3, first_y + (ay + by) / 3
        moments = summed(moments, _placed(0.5 * (ax * by - ay * bx), middle_x, middle_y, spread))

        # The strip that the radius adds along the side.
        out_x, out_y = (end_y - y) / side, (x - end_x) / side
        middle_x, middle_y = 0.5 * (x + end_x + radius * out_x), 0.5 * (y + end_y + radius * out_y)
        spread = (side * side + radius * radius) / 12
        moments = summed(moments, _placed(side * radius, middle_x, middle_y, spread))

        # The sector at the side's end, from this outward normal to the next.
        next_out_x, next_out_y = (next_y - end_y) / next_side, (end_x - next_x) / next_side
        sine, cosine = out_x * next_out_y - out_y * next_out_x, out_x * next_out_x + out_y * next_out_y
        area = 0.5 * math.atan2(abs(sine), cosine) * radius * radius
        lean_x, lean_y = radius**3 / 3 * (next_out_y - out_y), radius**3 / 3 * (out_x - next_out_x)
        lean = Moments(0.0, lean_x, lean_y, 2 * (end_x * lean_x + end_y * lean_y))
        moments = summed(summed(moments, lean), _placed(area, end_x, end_y, 0.5 * radius * radius))
    return moments


@part
def outline_moments(shape: Shape, origin: Point, unit: float, vertices: Floats) -> Moments:
    """For a shape without area: its core's sides as thin rods."""
    moments = no_moments()
    for index in range(shape.corners):
        x, y = _corner_from(shape, index, origin, unit, vertices)
        end_x, end_y = _corner_from(shape, index + 1, origin, unit, vertices)
        side = length(end_x - x, end_y - y)
        moments = summed(moments, _placed(side, 0.5 * (x + end_x), 0.5 * (y + end_y), side * side / 12))
    return moments


@part
def furthest_corner_distance(shape: Shape, x: float, y: float, vertices: Floats) -> float:
    """How far the core reaches from a point."""
    furthest = 0.0
    for index in range(shape.corners):
        corner_x, corner_y = corner(shape, index, vertices)
        furthest = max(furthest, length(shape.x - x + corner_x, shape.y - y + corner_y))
    return furthest
