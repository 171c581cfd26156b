"""Which way points turn, with no rounding, after Shewchuk's adaptive predicates.

A ring is an array of rows of `points`, and the points are those that `exactly_scaled` gives.
"""

import math

import numpy as np

from mini2d._runtime.compile import bare_kernel, inline
from mini2d._runtime.limits import ROUNDING
from mini2d._runtime.structs import local
from mini2d._runtime.types import Floats, Ints

_LARGEST_POWER, _LEAST = 480, 2.0**-484  # between these, no product overflows or loses its last digit
_SPLITTER = 2.0**27 + 1
_EXPANSION = np.dtype([("terms", "f8", (2100,))])  # terms share no binary place, of which there are 2,098
_TRIANGLE = np.dtype([("rows", "i8", (3,))])


@bare_kernel
def _scale(values: Floats) -> None:
    largest = 0.0
    for value in values:
        largest = max(largest, abs(value))
    power = _LARGEST_POWER - math.frexp(largest)[1]
    for index in range(len(values)):
        scaled = math.ldexp(values[index], power)
        values[index] = scaled if abs(scaled) >= _LEAST else 0.0


def exactly_scaled(points: Floats) -> Floats:
    """The points times a power of two. A coordinate under 1e-290 of the largest becomes 0."""
    scaled = points.copy()
    _scale(scaled.reshape(-1))
    return scaled


@inline
def _halves(value: float) -> tuple[float, float]:
    swollen = _SPLITTER * value
    high = swollen - (swollen - value)
    return high, value - high


@inline
def _product(first: float, second: float) -> tuple[float, float]:
    """A rounded product, and what the rounding lost."""
    (high, low), (other_high, other_low), rounded = _halves(first), _halves(second), first * second
    return rounded, low * other_low - (rounded - high * other_high - low * other_high - high * other_low)


@inline
def _add(terms: Floats, count: int, value: float) -> int:
    """Add to a sum that is held as `count` nonzero terms of rising size, and return their new count."""
    kept = 0
    for index in range(count):
        total = value + terms[index]
        share = total - value
        lost = (value - (total - share)) + (terms[index] - share)
        terms[kept], value = lost, total
        kept += lost != 0
    terms[kept] = value
    return kept + (value != 0)


@bare_kernel
def _exact_area_sign(points: Floats, ring: Ints) -> int:
    terms, count = local(_EXPANSION).terms, 0
    for index in range(len(ring)):
        a, b = ring[index - 1], ring[index]
        for value in _product(points[a, 0], points[b, 1]) + _product(-points[a, 1], points[b, 0]):
            count = _add(terms, count, value)
    return 0 if count == 0 else 1 if terms[count - 1] > 0 else -1


@inline
def _cross_terms(points: Floats, a: int, b: int, origin: int) -> tuple[float, float]:
    """The two products whose difference is the cross product of the ways from `origin` to a and to b."""
    x, y = points[origin, 0], points[origin, 1]
    return (points[a, 0] - x) * (points[b, 1] - y), (points[a, 1] - y) * (points[b, 0] - x)


@bare_kernel
def area_sign(points: Floats, ring: Ints) -> int:
    """1 if a ring's area runs from +x toward +y, -1 if the other way, and 0 if it has none."""
    area = size = 0.0
    for index in range(2, len(ring)):
        left, right = _cross_terms(points, ring[index - 1], ring[index], ring[0])
        area, size = area + (left - right), size + abs(left) + abs(right)
    if abs(area) > len(ring) * ROUNDING * size:
        return 1 if area > 0 else -1
    return _exact_area_sign(points, ring)


@bare_kernel
def turn(points: Floats, a: int, b: int, c: int) -> int:
    """The `area_sign` of three points."""
    left, right = _cross_terms(points, a, b, c)
    if abs(left - right) >= ROUNDING * (abs(left) + abs(right)):
        return 1 if left > right else -1 if left < right else 0
    rows = local(_TRIANGLE).rows
    rows[0], rows[1], rows[2] = a, b, c
    return _exact_area_sign(points, rows[:])


@bare_kernel
def drop_straights(points: Floats, rings: Ints, offsets: Ints) -> None:
    """Take out repeated vertices, those in the middle of a side, and spikes of no width, in place.

    `offsets` says where each of the `rings` starts. A ring that is left with no corners becomes empty.
    """
    read = 0
    for ring in range(len(offsets) - 1):
        first = start = stop = offsets[ring]
        for row in rings[read : offsets[ring + 1]]:
            while stop - start > 1 and turn(points, rings[stop - 2], rings[stop - 1], row) == 0:
                stop -= 1
            last = rings[max(stop - 1, 0)]
            if stop == start or points[last, 0] != points[row, 0] or points[last, 1] != points[row, 1]:
                rings[stop] = row
                stop += 1
        while stop - start > 2:
            if turn(points, rings[stop - 2], rings[stop - 1], rings[start]) == 0:
                stop -= 1
            elif turn(points, rings[stop - 1], rings[start], rings[start + 1]) == 0:
                start += 1
            else:
                break
        count = stop - start if stop - start > 2 else 0
        for index in range(count):
            rings[first + index] = rings[start + index]
        read, offsets[ring + 1] = offsets[ring + 1], first + count
