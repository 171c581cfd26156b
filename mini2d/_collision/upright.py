"""Contacts of four pairs of circles and upright boxes at once.

The separations and normals are those of `contact_between`, bit for bit.
"""

from numba import uint8, uint64

from mini2d._collision.bodies import Bodies
from mini2d._collision.variety import HALF_SIZE, KIND, RADIUS, ROTATION
from mini2d._geometry.minkowski import LEAST_SQUARE
from mini2d._geometry.shape import CIRCLE, POLYGON
from mini2d._runtime.compile import inline
from mini2d._runtime.types import Array, Floats
from mini2d._runtime.vector import Vector, bits, load, maximum, minimum, pack, shuffle, splat, sqrt, where

PAIRS = 4

FourRows = tuple[int, int, int, int]
Intervals = tuple[Vector, Vector]  # the low and the high end of four intervals

_TWO = uint64(2)
_joined, _xs, _ys = shuffle(0, 1, 2, 3), shuffle(0, 4, 2, 6), shuffle(1, 5, 3, 7)


@inline
def _gather(column: Array, rows: FourRows) -> Vector:
    return pack((column[rows[0]], column[rows[1]], column[rows[2]], column[rows[3]]))


@inline
def _gather_both(column: Floats, rows: FourRows) -> tuple[Vector, Vector]:
    """The xs and the ys of four rows."""
    even = _joined(load(column, rows[0] * _TWO, 2), load(column, rows[2] * _TWO, 2))
    odd = _joined(load(column, rows[1] * _TWO, 2), load(column, rows[3] * _TWO, 2))
    return _xs(even, odd), _ys(even, odd)


@inline
def _rows_in(variety: int, column: int, rows: FourRows) -> FourRows:
    """The rows to read in a column. If it does not vary, row 0 will do, and stays in the cache."""
    kept = uint64(-(variety & column != 0))
    return rows[0] & kept, rows[1] & kept, rows[2] & kept, rows[3] & kept


@inline
def _cores(bodies: Bodies, rows: FourRows, variety: int) -> tuple[Intervals, Intervals, int]:
    """The cores' spans in x and in y, and a bit for each core that is not upright."""
    kind, position, half_size, rotation = bodies.kind, bodies.position, bodies.half_size, bodies.rotation
    x, y = _gather_both(position, rows)
    kinds = _gather(kind, rows) if variety & KIND else splat(uint8(CIRCLE), PAIRS)
    if bits(kinds != CIRCLE) == 0:
        return (x, x), (y, y), uint64(0)
    sized, turned = _rows_in(variety, HALF_SIZE, rows), _rows_in(variety, ROTATION, rows)
    half_x, half_y = _gather_both(half_size, sized)
    slanted = bits((kinds == POLYGON) | ((kinds != CIRCLE) & (_gather_both(rotation, turned)[1] != 0.0)))
    return (x - half_x, x + half_x), (y - half_y, y + half_y), slanted


@inline
def _gaps(a: Intervals, b: Intervals) -> tuple[Vector, Vector]:
    ahead, behind = b[0] - a[1], a[0] - b[1]
    return maximum(ahead, behind), where(ahead >= behind, splat(1.0, PAIRS), -1.0)


@inline
def _middles(a: Intervals, b: Intervals, normal: Vector, radius_a: Vector, radius_b: Vector) -> Vector:
    """The middle of the cores' overlap or gap, with each core swollen by its radius along the normal."""
    share = maximum(normal, 0.0 - normal)
    swell_a, swell_b = share * radius_a, share * radius_b
    return 0.5 * (maximum(a[0] - swell_a, b[0] - swell_b) + minimum(a[1] + swell_a, b[1] + swell_b))


@inline
def upright_contacts(
    bodies: Bodies, a: FourRows, b: FourRows, variety: int
) -> tuple[int, Vector, Vector, Vector, Vector, Vector]:
    """A bit for each pair that is not for this test; then separation, normal x and y, point x and y."""
    a_x, a_y, slanted_a = _cores(bodies, a, variety)
    b_x, b_y, slanted_b = _cores(bodies, b, variety)
    radius_a = radius_b = splat(bodies.radius[0], PAIRS)
    if variety & RADIUS:
        radius_a, radius_b = _gather(bodies.radius, a), _gather(bodies.radius, b)
    gap_x, side_x = _gaps(a_x, b_x)
    gap_y, side_y = _gaps(a_y, b_y)
    at_corner, square = (gap_x > 0.0) & (gap_y > 0.0), gap_x * gap_x + gap_y * gap_y
    gap = maximum(gap_x, gap_y)
    normal_x, normal_y = where(gap_x >= gap_y, side_x, 0.0), where(gap_x >= gap_y, 0.0, side_y)
    if not variety & KIND or bits(at_corner):
        gap = where(at_corner, sqrt(square), gap)
        normal_x = where(at_corner, side_x * gap_x / gap, normal_x)
        normal_y = where(at_corner, side_y * gap_y / gap, normal_y)
    x, y = _middles(a_x, b_x, normal_x, radius_a, radius_b), _middles(a_y, b_y, normal_y, radius_a, radius_b)
    unfit = slanted_a | slanted_b | bits(at_corner & (square <= LEAST_SQUARE))
    return unfit, gap - (radius_a + radius_b), normal_x, normal_y, x, y
