"""Links in batches that share no pushable body, and the two vector passes that solve them.

Impulses are kept as the change in relative velocity that they cause, which leaves masses out of the passes.
`state` has a row of vx, vy, dx, dy for each place.
"""

from collections.abc import Callable

from numba import uint64

from mini2d._arrays import Floats, Ints
from mini2d._runtime.compile import inline, step
from mini2d._runtime.vector import Vector, load, maximum, minimum, shuffle, store, where

LANES = 4
# The rows of a batch. SHARE is the part of a change that a takes, and PEAK the largest push so far.
NX, NY, SHARE, FRICTION, PUSH, DRAG, GAP, TOP_SPEED, PEAK, FIELDS = range(10)

# Each substep undoes RECOVERY of an overlap and forgets LEAK of a push. Together they make a damped spring.
RECOVERY, LEAK = 0.1, 0.12

_joined = shuffle(0, 1, 2, 3)
_evens, _odds = shuffle(0, 4, 2, 6), shuffle(1, 5, 3, 7)
_low_half, _high_half = shuffle(0, 1), shuffle(2, 3)

Places = tuple[int, int, int, int]


@inline
def _places(ends: Ints, batch: int, end: int) -> Places:
    """Where the bodies at one end of a batch's links start in `state`."""
    return ends[batch, end, 0], ends[batch, end, 1], ends[batch, end, 2], ends[batch, end, 3]


@inline
def _read(state: Floats, at: Places, column: int) -> tuple[Vector, Vector]:
    even = _joined(load(state, at[0] + column, 2), load(state, at[2] + column, 2))
    odd = _joined(load(state, at[1] + column, 2), load(state, at[3] + column, 2))
    return _evens(even, odd), _odds(even, odd)


@inline
def _write(state: Floats, at: Places, x: Vector, y: Vector) -> None:
    even, odd = _evens(x, y), _odds(x, y)
    store(state, at[0], _low_half(even, even))
    store(state, at[1], _low_half(odd, odd))
    store(state, at[2], _high_half(even, even))
    store(state, at[3], _high_half(odd, odd))


@inline
def _at(batch: int, field: int) -> int:
    return (batch * FIELDS + field) * LANES


@inline
def _field(batches: Floats, batch: int, field: int) -> Vector:
    return load(batches, _at(batch, field), LANES)


def _pass(pushes_out: bool) -> Callable[..., None]:
    @step
    def solve(batches: Floats, ends: Ints, count: int, state: Floats, rate: float) -> None:
        for batch in range(count):
            a, b = _places(ends, uint64(batch), 0), _places(ends, uint64(batch), 1)
            (ax, ay), (bx, by) = _read(state, a, 0), _read(state, b, 0)
            nx, ny = _field(batches, batch, NX), _field(batches, batch, NY)
            old_push, old_drag = _field(batches, batch, PUSH), _field(batches, batch, DRAG)
            vx, vy = bx - ax, by - ay
            push = old_push - (vx * nx + vy * ny)
            if pushes_out:
                (a_dx, a_dy), (b_dx, b_dy) = _read(state, a, 2), _read(state, b, 2)
                gap = _field(batches, batch, GAP) + ((b_dx - a_dx) * nx + (b_dy - a_dy) * ny)
                speed = minimum(gap * -rate, gap * (-RECOVERY * rate)) - old_push * LEAK
                push = maximum(push + minimum(speed, _field(batches, batch, TOP_SPEED)), 0.0)
                store(batches, _at(batch, PEAK), maximum(push, _field(batches, batch, PEAK)))
            else:
                push = where(old_push > 0.0, maximum(push, 0.0), 0.0)
            grip = push * _field(batches, batch, FRICTION)
            drag = minimum(maximum(old_drag - (vy * nx - vx * ny), 0.0 - grip), grip)
            store(batches, _at(batch, PUSH), push)
            store(batches, _at(batch, DRAG), drag)
            push, drag, share = push - old_push, drag - old_drag, _field(batches, batch, SHARE)
            x, y, rest = push * nx - drag * ny, push * ny + drag * nx, 1.0 - share
            _write(state, a, ax - x * share, ay - y * share)
            _write(state, b, bx + x * rest, by + y * rest)

    return solve


push_out = _pass(True)  # gives the velocities to move by: they stop at surfaces, and leave overlaps
relax = _pass(False)  # then takes back the speed that leaving an overlap lent
