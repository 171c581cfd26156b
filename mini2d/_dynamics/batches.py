"""Batches: four constraints that share no movable body, solved side by side in the lanes of a vector.

A batch is a run of fields in a flat array, with a value for each lane in each. The solver bodies are rows in
other arrays, which are gathered into lanes and scattered back.
"""

from numba import uint64

from mini2d._runtime.compile import inline
from mini2d._runtime.types import Floats, Record, Records, Words
from mini2d._runtime.vector import Vector, lane, load, maximum, minimum, shuffle, store, where

LANES = 4

Ends = tuple[int, int, int, int]  # where each lane's row starts
Four = tuple[Record, Record, Record, Record]  # one for each lane
Pair = tuple[Vector, Vector]
Motion = tuple[Vector, Vector, Vector]  # x, y and angle, of velocities or displacements

_joined, _evens, _odds = shuffle(0, 1, 2, 3), shuffle(0, 4, 2, 6), shuffle(1, 5, 3, 7)
_low_half, _high_half = shuffle(0, 1), shuffle(2, 3)
_TWO = uint64(2)


@inline
def field(batches: Floats, base: int, number: int) -> Vector:
    return load(batches, base + number * LANES, LANES)


@inline
def set_field(batches: Floats, base: int, number: int, values: Vector) -> None:
    store(batches, base + number * LANES, values)


@inline
def lane_start(slot: int, fields: int) -> int:
    """Where a slot's first field lies. Its later ones follow every LANES."""
    return (slot >> 2) * (fields * LANES) + (slot & 3)


@inline
def get(batches: Floats, start: int, number: int) -> float:
    return batches[uint64(start + number * LANES)]


@inline
def put(batches: Floats, start: int, number: int, value: float) -> None:
    batches[uint64(start + number * LANES)] = value


@inline
def end_place(slot: int, end: int) -> int:
    """Where in `ends` a slot has its a, for `end` 0, or its b."""
    return uint64((slot >> 2) * (2 * LANES) + end * LANES + (slot & 3))


@inline
def ends_of(ends: Words, batch: int, end: int) -> Ends:
    some = ends[uint64(batch * (2 * LANES) + end * LANES) :]
    return uint64(some[0]), uint64(some[1]), uint64(some[2]), uint64(some[3])


@inline
def is_busy(ends: Words, batch: int) -> Vector:
    """Which lanes of a batch have a constraint."""
    return (load(ends, batch * (2 * LANES), LANES) | load(ends, batch * (2 * LANES) + LANES, LANES)) != 0


@inline
def four_of(records: Records, at: Ends) -> Four:
    return records[at[0]], records[at[1]], records[at[2]], records[at[3]]


@inline
def lanes_of(indices: Vector) -> Ends:
    return (
        uint64(lane(indices, 0)),
        uint64(lane(indices, 1)),
        uint64(lane(indices, 2)),
        uint64(lane(indices, 3)),
    )


@inline
def gather_linear(rows: Floats, at: Ends) -> tuple[Vector, Vector]:
    even = _joined(load(rows, at[0], 2), load(rows, at[2], 2))
    odd = _joined(load(rows, at[1], 2), load(rows, at[3], 2))
    return _evens(even, odd), _odds(even, odd)


@inline
def scatter_linear(rows: Floats, at: Ends, x: Vector, y: Vector) -> None:
    even, odd = _evens(x, y), _odds(x, y)
    store(rows, at[0], _low_half(even, even))
    store(rows, at[1], _low_half(odd, odd))
    store(rows, at[2], _high_half(even, even))
    store(rows, at[3], _high_half(odd, odd))


@inline
def _angles_at(at: Ends) -> Ends:
    return at[0] + _TWO, at[1] + _TWO, at[2] + _TWO, at[3] + _TWO


@inline
def gather_angular(rows: Floats, at: Ends) -> Vector:
    return gather_linear(rows, _angles_at(at))[0]


@inline
def scatter_angular(rows: Floats, at: Ends, angle: Vector) -> None:
    """The spare beside each angle gets a copy, which nothing reads."""
    scatter_linear(rows, _angles_at(at), angle, angle)


@inline
def gather_motion(rows: Floats, at: Ends) -> Motion:
    x, y = gather_linear(rows, at)
    return x, y, gather_angular(rows, at)


@inline
def scatter_motion(rows: Floats, at: Ends, x: Vector, y: Vector, angle: Vector) -> None:
    scatter_linear(rows, at, x, y)
    scatter_angular(rows, at, angle)


@inline
def clamp(values: Vector, low: Vector, high: Vector) -> Vector:
    return minimum(maximum(values, low), high)


@inline
def inverse_above(values: Vector, least: Vector) -> Vector:
    """One over each value, or 0 where that is no more than `least`."""
    return where(values > least, 1.0 / values, 0.0)
