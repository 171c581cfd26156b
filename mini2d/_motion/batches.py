"""Constraints in batches that share no pushable body, and the two vector passes that solve them.

Impulses are kept as the change in relative velocity that they cause, which leaves masses out of the passes.
`state` has a row of vx, vy, dx, dy for each seat.
"""

from collections.abc import Callable

from numba import uint64

from mini2d._runtime.compile import inline, part
from mini2d._runtime.lanes import LANES
from mini2d._runtime.types import Bits, Floats, Ints
from mini2d._runtime.vector import Vector, bits, load, maximum, minimum, shuffle, store, where

# The rows of a batch. SHARE is the part of a change that a takes.
NX, NY, SHARE, FRICTION, NORMAL_IMPULSE, TANGENT_IMPULSE, GAP, TOP_SPEED, STIFFNESS, TOTAL, FIELDS = range(11)

# Each substep undoes this share of an overlap, and leaks a share of a push. That makes a damped spring.
RECOVERY = 0.1
# Islands with substeps to spare trade some stiffness for damping, so that a weight lands dead.
LEAK, DAMPED_LEAK = 0.12, 0.25
RESERVE = 1.5  # a top speed is this many times the leak that it must make up for

_two_pairs, _two_quads = shuffle(0, 1, 2, 3), shuffle(0, 1, 2, 3, 4, 5, 6, 7)
_evens, _odds = shuffle(0, 8, 2, 10, 4, 12, 6, 14), shuffle(1, 9, 3, 11, 5, 13, 7, 15)
_first, _second, _third, _fourth = shuffle(0, 1), shuffle(2, 3), shuffle(4, 5), shuffle(6, 7)

Pace = tuple[float, float, float]  # substeps a unit of time, the leak, and the time to shift overlaps for
Places = tuple[tuple[int, int, int, int], tuple[int, int, int, int]]


@inline
def _places(ends: Ints, batch: int, end: int) -> Places:
    """Where the bodies at one end of a batch's constraints start in `state`: the even lanes, then the odd."""
    even = ends[batch, end, 0], ends[batch, end, 2], ends[batch, end, 4], ends[batch, end, 6]
    return even, (ends[batch, end, 1], ends[batch, end, 3], ends[batch, end, 5], ends[batch, end, 7])


@inline
def _read_four(state: Floats, at: tuple[int, int, int, int], column: int) -> Vector:
    low = _two_pairs(load(state, at[0] + column, 2), load(state, at[1] + column, 2))
    return _two_quads(low, _two_pairs(load(state, at[2] + column, 2), load(state, at[3] + column, 2)))


@inline
def _read(state: Floats, at: Places, column: int) -> tuple[Vector, Vector]:
    even, odd = _read_four(state, at[0], column), _read_four(state, at[1], column)
    return _evens(even, odd), _odds(even, odd)


@inline
def _write_four(state: Floats, at: tuple[int, int, int, int], column: int, pairs: Vector) -> None:
    store(state, at[0] + column, _first(pairs, pairs))
    store(state, at[1] + column, _second(pairs, pairs))
    store(state, at[2] + column, _third(pairs, pairs))
    store(state, at[3] + column, _fourth(pairs, pairs))


@inline
def _write(state: Floats, at: Places, column: int, x: Vector, y: Vector) -> None:
    _write_four(state, at[0], column, _evens(x, y))
    _write_four(state, at[1], column, _odds(x, y))


@inline
def _at(batch: int, field: int) -> int:
    return (batch * FIELDS + field) * LANES


@inline
def _field(batches: Floats, batch: int, field: int) -> Vector:
    return load(batches, _at(batch, field), LANES)


def _pass(pushes_out: bool) -> Callable[..., None]:
    @part
    def solve(batches: Floats, ends: Ints, state: Floats, pace: Pace, pushed: Bits) -> None:
        rate, leak, shifting = pace
        for batch in range(len(batches)):
            a, b = _places(ends, uint64(batch), 0), _places(ends, uint64(batch), 1)
            (ax, ay), (bx, by) = _read(state, a, 0), _read(state, b, 0)
            nx, ny = _field(batches, batch, NX), _field(batches, batch, NY)
            old_push, old_tangent = (
                _field(batches, batch, NORMAL_IMPULSE),
                _field(batches, batch, TANGENT_IMPULSE),
            )
            vx, vy = bx - ax, by - ay
            parting = vx * nx + vy * ny
            push = old_push - parting
            share = _field(batches, batch, SHARE)
            rest = 1.0 - share
            if pushes_out:
                (a_dx, a_dy), (b_dx, b_dy) = _read(state, a, 2), _read(state, b, 2)
                gap = _field(batches, batch, GAP) + ((b_dx - a_dx) * nx + (b_dy - a_dy) * ny)
                speed = minimum(gap * -rate, 0.0 - gap * _field(batches, batch, STIFFNESS))
                top = _field(batches, batch, TOP_SPEED)
                excess = speed - maximum(top, parting)
                if bits(excess > 0.0):  # the rest of a deep overlap is undone in place, which lends no energy
                    shift = maximum(excess, 0.0) * shifting
                    _write(state, a, 2, a_dx - nx * shift * share, a_dy - ny * shift * share)
                    _write(state, b, 2, b_dx + nx * shift * rest, b_dy + ny * shift * rest)
                # Against what cannot be pushed, the leak stops short of the top speed, and the rest is rigid.
                lost = minimum(old_push * leak, where(share * rest > 0.0, old_push, top * (1 / RESERVE)))
                push = maximum(push + (minimum(speed, top) - lost), 0.0)
                pushed[batch] |= bits(push > 0.0)
            else:
                push = where(old_push > 0.0, maximum(push, 0.0), 0.0)
                store(batches, _at(batch, TOTAL), _field(batches, batch, TOTAL) + push)
            grip = push * _field(batches, batch, FRICTION)
            tangent = minimum(maximum(old_tangent - (vy * nx - vx * ny), 0.0 - grip), grip)
            store(batches, _at(batch, NORMAL_IMPULSE), push)
            store(batches, _at(batch, TANGENT_IMPULSE), tangent)
            push, tangent = push - old_push, tangent - old_tangent
            x, y = push * nx - tangent * ny, push * ny + tangent * nx
            _write(state, a, 0, ax - x * share, ay - y * share)
            _write(state, b, 0, bx + x * rest, by + y * rest)

    return solve


push_out = _pass(True)  # gives the velocities to move by: they stop at surfaces, and leave overlaps
relax = _pass(False)  # then takes back the speed that leaving an overlap lent
