"""Bundles: up to 64 beams of a fan, aimed and laid out for vector tests.

A bearing is a rough angle: it rises with the true one, and wraps round as a uint16 does. So a few
instructions tell which beams may lie within an arc, in whatever order they come.
"""

import numpy as np
from numba import float32, float64, int32, int64, uint16, uint64

from mini2d._inputs.aim import aim
from mini2d._runtime.compile import bare_kernel, inline
from mini2d._runtime.lanes import LANES
from mini2d._runtime.types import Floats, Record
from mini2d._runtime.vector import (
    Vector,
    bits,
    convert,
    load,
    lowest_bit,
    maximum,
    minimum,
    reinterpret,
    shuffle,
    splat,
    sqrt,
    store,
    where,
)
from mini2d._spatial.measures import FARTHEST

BUNDLE = 64  # beams whose flags fill a word
PER_RADIAN = 11_000.0  # no radian spans more bearings

_EIGHTH_TURN = float(1 << 13)

BEAMS = np.dtype(
    [
        *[(name, "f8", BUNDLE) for name in ("dx", "dy", "speed", "unit_x", "unit_y", "reach")],
        ("bearing", "i4", BUNDLE),
        *[(name, "u2", BUNDLE // 4) for name in ("arc_start", "arc_width")],  # around each four beams
        ("first", "i8"),  # the row of the directions that these were aimed from
        ("count", "i8"),
        ("blanks", "u8"),  # a bit for each zero direction
        ("fours", "u8"),  # a bit for each four beams that are there
        ("padding", "i8", 4),  # to whole cache lines
    ],
    align=True,
)

_first, _second, _third, _fourth = (shuffle(*range(place, BUNDLE, 4)) for place in range(4))
_xs, _ys = (shuffle(*range(axis, 2 * LANES, 2)) for axis in range(2))


@inline
def magnitude(values: Vector) -> Vector:
    return maximum(values, 0.0 - values)


@inline
def shrinker(sizes: Vector) -> Vector:
    """The powers of two that bring each size, of 1e-300 or more, to between a half and 1."""
    return reinterpret((2045 << 52) - (reinterpret(sizes, int64) & 2047 << 52), float64)


@inline
def bearings(x: Vector, y: Vector) -> Vector:
    """Those of float32 vectors, as int32 that are right to within 2. A zero vector gets any."""
    across, up = magnitude(x), magnitude(y)
    lean = (across - up) / (across + up + 1e-30)
    to_upright = (lean * lean * (-0.24 * _EIGHTH_TURN) + 1.24 * _EIGHTH_TURN) * lean + _EIGHTH_TURN
    angle = where(x < 0.0, to_upright, 0.0 - to_upright) + 2 * _EIGHTH_TURN
    return convert(where(y < 0.0, 8 * _EIGHTH_TURN - angle, angle), int32)


@inline
def fours_within(beams: Record, start: int, width: int) -> int:
    """A bit for each four beams that may have a bearing from `start` to `width` more."""
    starts = load(beams.arc_start, 0, 16)
    return bits((starts - start <= width) | (start - starts <= load(beams.arc_width, 0, 16))) & beams.fours


@inline
def _find_arcs(beams: Record) -> None:
    every = load(beams.bearing, 0, BUNDLE)
    first = _first(every, every)
    least = most = first & 0
    for other in (_second(every, every), _third(every, every), _fourth(every, every)):
        turn = (other - first) << 16 >> 16  # the short way round
        least, most = minimum(least, turn), maximum(most, turn)
    store(beams.arc_start, 0, convert(first + least, uint16))
    store(beams.arc_width, 0, convert(most - least, uint16))
    beams.fours = (1 << (beams.count + 3 >> 2)) - 1


@inline
def _aim_block(directions: Floats, row: int, beams: Record, at: int) -> int:
    """`aim` for eight. Returns bits for those that it cannot serve: tiny, or along an axis."""
    pairs = load(directions, 2 * row, 16)
    dx, dy = _xs(pairs, pairs), _ys(pairs, pairs)
    largest = maximum(magnitude(dx), magnitude(dy))
    dx, dy = dx * shrinker(largest), dy * shrinker(largest)
    store(beams.dx, at, dx)
    store(beams.dy, at, dy)
    store(beams.speed, at, sqrt(dx * dx + dy * dy))
    return bits((minimum(magnitude(dx), magnitude(dy)) == 0.0) | (largest < 1e-300))


@bare_kernel
def aim_beams(directions: Floats, reaches: Floats, first: int, count: int, beams: Record) -> None:
    """`reaches` has one for each direction, or none."""
    beams.first, beams.count, beams.blanks = first, count, 0
    whole = count & -LANES
    left = ((uint64(1) << uint64(count - whole)) - uint64(1)) << uint64(whole & BUNDLE - 1)
    for at in range(0, whole, LANES):
        left |= _aim_block(directions, first + at, beams, at) << uint64(at)
    if whole < count:
        for values in (beams.dx, beams.dy, beams.speed):
            store(values, whole, splat(1.0, LANES))
    while left:
        beam, left = lowest_bit(left), left & left - uint64(1)
        dx, dy, speed = aim(directions[first + int64(beam), 0], directions[first + int64(beam), 1])
        beams.dx[beam], beams.dy[beam], beams.speed[beam] = dx, dy, speed
        beams.blanks |= uint64(dx == 0 and dy == 0) << beam
    for at in range(0, count, LANES):
        dx, dy, speed_of = load(beams.dx, at, LANES), load(beams.dy, at, LANES), load(beams.speed, at, LANES)
        store(beams.unit_x, at, dx / speed_of)
        store(beams.unit_y, at, dy / speed_of)
        store(beams.bearing, at, bearings(convert(dx, float32), convert(dy, float32)))
        store(beams.reach, at, splat(FARTHEST, LANES))
    for place in range(count, count + 3 & -4):
        beams.bearing[place] = beams.bearing[count - 1]
    _find_arcs(beams)
    for place in range(count if len(reaches) else 0):
        beams.reach[place] = min(reaches[first + place], FARTHEST)
