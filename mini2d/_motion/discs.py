"""The lines between slow, pushable circles, eight pairs at a time. Most constraints of a pile need no more.

The results are those of the general path in `constraints`, to the last bit.
"""

import math

from numba import uint64

from mini2d._collision.bodies import Bodies, body_of, place_of
from mini2d._geometry.shape import CIRCLE
from mini2d._geometry.surfaces import is_one_way
from mini2d._runtime.compile import inline, part
from mini2d._runtime.lanes import LANES
from mini2d._runtime.types import Bits, Floats, Ints
from mini2d._runtime.vector import Vector, bits, gather, load, minimum, pack, splat, sqrt, store
from mini2d._spatial.collect import halves_of

CROWDED = 0.75  # the share of a min extent past which shapes that overlap may be nearly concentric
BLOCK = 64  # pairs whose flags fill a word
# The columns of a disc. They take one cache line, since neighbours are often far apart in memory.
_X, _Y, _DX, _DY, _RADIUS, _REACH, _FRICTION, _SPARE, DISC_WORDS = range(9)


@part
def list_discs(bodies: Bodies, discs: Floats) -> None:
    """Fill in a disc for each place. Its radius is NaN unless the body is a plain circle."""
    kind, position, radius, friction, one_way = (
        bodies.kind,
        bodies.position,
        bodies.radius,
        bodies.friction,
        bodies.one_way,
    )
    for place in range(bodies.mover_count):
        row, mover = uint64(bodies.mover_rows[place]), bodies.movers[place]
        is_plain = (kind[row] == CIRCLE) & mover.is_solved & (mover.inverse_mass > 0)
        size = radius[row] if is_plain and not is_one_way(one_way, row) else math.nan
        disc = position[row, 0], position[row, 1], mover.dx, mover.dy, size, mover.reach, friction[row], 0.0
        store(discs, DISC_WORDS * place, pack(disc))
    store(discs, DISC_WORDS * bodies.mover_count, splat(math.nan, DISC_WORDS))


@inline
def _both(discs: Floats, a: Vector, b: Vector, column: int) -> tuple[Vector, Vector]:
    return gather(discs[column:], a), gather(discs[column:], b)


@inline
def _offset(discs: Floats, a: Vector, b: Vector, column: int) -> Vector:
    return gather(discs[column:], b) - gather(discs[column:], a)


@part
def disc_lines(
    bodies: Bodies, discs: Floats, keys: Bits, slow: float, ends: Ints, lines: Floats
) -> tuple[int, int]:
    """For a block of keys, fill `ends` with both places, and `lines` with gap, normal and friction.

    Returns bits for the pairs of discs that are near, and for the pairs that need the general path:
    other shapes, and discs that move by more than the share `slow` of a radius.
    """
    for at in range(-(-len(keys) // LANES) * LANES):
        first, second = halves_of(keys[uint64(min(at, len(keys) - 1))])
        ends[0, at], ends[1, at] = (
            place_of(bodies, body_of(bodies, first)),
            place_of(bodies, body_of(bodies, second)),
        )
    near = plain = uint64(0)
    for at in range(0, len(keys), LANES):
        a, b = load(ends, at, LANES) * DISC_WORDS, load(ends, BLOCK + at, LANES) * DISC_WORDS
        x, y = _offset(discs, a, b, _X), _offset(discs, a, b, _Y)
        square = x * x + y * y
        distance = sqrt(square)
        x, y = x / distance, y / distance
        friction_a, friction_b = _both(discs, a, b, _FRICTION)
        (radius_a, radius_b), (reach_a, reach_b) = _both(discs, a, b, _RADIUS), _both(discs, a, b, _REACH)
        dx, dy = _offset(discs, a, b, _DX), _offset(discs, a, b, _DY)
        gap, extent, reach = distance - (radius_a + radius_b), minimum(radius_a, radius_b), reach_a + reach_b
        for row, values in enumerate((gap, x, y, sqrt(friction_a * friction_b))):
            store(lines, row * BLOCK + at, values)
        is_slow = dx * dx + dy * dy <= (slow * extent) * (slow * extent)
        needs_no_cast = bits(is_slow) | bits(gap <= 0.0) | bits(gap + x * dx + y * dy >= 0.0)
        needs_no_skin = bits(reach <= 2.0 * extent)  # a reach is at least the fall in a step
        is_usual = bits(square >= 1e-280) & bits(gap >= -CROWDED * extent) & bits(extent > 0.0)
        plain |= (needs_no_cast & needs_no_skin & is_usual) << uint64(at)
        near |= bits(gap + minimum(x * dx + y * dy, 0.0) <= reach) << uint64(at)
    real = ~uint64(0) >> uint64(BLOCK - len(keys))
    return near & plain & real, ~plain & real
