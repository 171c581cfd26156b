"""Contacts of four pairs of circles and upright boxes at once, without a branch.

The separations and normals are those of `contact_between`, bit for bit.
"""

from numba import uint64

from mini2d._arrays import Floats
from mini2d._narrow.minkowski import LEAST_SQUARE
from mini2d._narrow.shape import CIRCLE, POLYGON, Shapes
from mini2d._runtime.compile import inline
from mini2d._runtime.vector import Vector, bits, maximum, minimum, pack, splat, sqrt, where

LANES = 4

Rows = tuple[int, int, int, int]
Span = tuple[Vector, Vector]  # the low and the high end of four intervals


@inline
def _gather(column: Floats, rows: Rows) -> Vector:
    return pack((column[rows[0]], column[rows[1]], column[rows[2]], column[rows[3]]))


@inline
def _gather_axis(column: Floats, rows: Rows, axis: int) -> Vector:
    return pack((column[rows[0], axis], column[rows[1], axis], column[rows[2], axis], column[rows[3], axis]))


@inline
def _cores(shapes: Shapes, rows: Rows) -> tuple[Span, Span, int]:
    """The cores' spans in x and in y, and a bit for each core that is not upright."""
    kind, position, _, half_size, rotation, _, _ = shapes
    x, y, kinds = _gather_axis(position, rows, 0), _gather_axis(position, rows, 1), _gather(kind, rows)
    if bits(kinds != CIRCLE) == 0:
        return (x, x), (y, y), uint64(0)
    half_x, half_y = _gather_axis(half_size, rows, 0), _gather_axis(half_size, rows, 1)
    slanted = bits((kinds == POLYGON) | ((kinds != CIRCLE) & (_gather_axis(rotation, rows, 1) != 0.0)))
    return (x - half_x, x + half_x), (y - half_y, y + half_y), slanted


@inline
def _gaps(a: Span, b: Span) -> tuple[Vector, Vector]:
    ahead, behind = b[0] - a[1], a[0] - b[1]
    return maximum(ahead, behind), where(ahead >= behind, splat(1.0, LANES), -1.0)


@inline
def _middles(a: Span, b: Span, normal: Vector, radius_a: Vector, radius_b: Vector) -> Vector:
    """The middle of the cores' overlap or gap, with each core swollen by its radius along the normal."""
    share = maximum(normal, 0.0 - normal)
    swell_a, swell_b = share * radius_a, share * radius_b
    return 0.5 * (maximum(a[0] - swell_a, b[0] - swell_b) + minimum(a[1] + swell_a, b[1] + swell_b))


@inline
def upright_contacts(shapes: Shapes, a: Rows, b: Rows) -> tuple[int, Vector, Vector, Vector, Vector, Vector]:
    """A bit for each pair that is not for this test; then separation, normal x and y, point x and y."""
    a_x, a_y, slanted_a = _cores(shapes, a)
    b_x, b_y, slanted_b = _cores(shapes, b)
    radius_a, radius_b = _gather(shapes[2], a), _gather(shapes[2], b)
    gap_x, side_x = _gaps(a_x, b_x)
    gap_y, side_y = _gaps(a_y, b_y)
    at_corner, square = (gap_x > 0.0) & (gap_y > 0.0), gap_x * gap_x + gap_y * gap_y
    gap = where(at_corner, sqrt(square), maximum(gap_x, gap_y))
    normal_x = where(at_corner, side_x * gap_x / gap, where(gap_x >= gap_y, side_x, 0.0))
    normal_y = where(at_corner, side_y * gap_y / gap, where(gap_x >= gap_y, 0.0, side_y))
    x, y = _middles(a_x, b_x, normal_x, radius_a, radius_b), _middles(a_y, b_y, normal_y, radius_a, radius_b)
    unfit = slanted_a | slanted_b | bits(at_corner & (square <= LEAST_SQUARE))
    return unfit, gap - (radius_a + radius_b), normal_x, normal_y, x, y
