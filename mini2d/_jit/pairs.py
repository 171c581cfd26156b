"""The kernels behind the loops over pairs. A loop has a plan, which it begins and asks for more batches."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import int32, int64, types, uint64
from numba.experimental import structref
from numba.extending import overload

from mini2d._inputs.arrays import is_sound
from mini2d._jit.checks import (
    BOX_ROW,
    NO_LEASE,
    PERIOD,
    POINT_ROW,
    RADIUS,
    check_box,
    check_length,
    check_pair,
    is_finite,
    refuse,
)
from mini2d._runtime.compile import bare_kernel, inline, kernel
from mini2d._runtime.lanes import LANES, greatest, item, lane_numbers, least
from mini2d._runtime.limits import MAX_COORDINATE
from mini2d._runtime.structs import local
from mini2d._runtime.types import Bits, Floats, Ints, Record, Records, Rows, Words
from mini2d._runtime.vector import (
    Vector,
    bits,
    count_bits,
    load,
    maximum,
    minimum,
    pack,
    shuffle,
    store,
    where,
)
from mini2d._spatial.collect import counting_from, halves_of, hits_first
from mini2d._spatial.entries import box_at
from mini2d._spatial.points.metric import OPEN, SLACK, Period, shortest, squared_limits, wrap
from mini2d._spatial.points.radius_grid import CROWDING, RadiusGrid, cells_at, sorted_grid
from mini2d._spatial.points.radius_tree import find_pairs
from mini2d._spatial.points.searches import rename
from mini2d._spatial.points.tree import PointTree, sorted_tree
from mini2d._spatial.sweep.driver import sweep
from mini2d._spatial.sweep.jobs import CROSS, SECOND, TRAILER, close_job

# The records that loops yield, field by field, and the box that keeps a loop's arrays alive.

PAIR = np.dtype({"names": ["i", "j"], "formats": ["u4", "u4"], "offsets": [4, 0]})  # the halves of a key

# One record of columns, which stays in the first cache. A loop takes the entries that `order` names.
STEP_BLOCKS = 96
_COLUMNS = [("i", "i4"), ("j", "i4"), ("dx", "f8"), ("dy", "f8")]
STEPS = np.dtype(
    [*((*column, LANES * STEP_BLOCKS) for column in _COLUMNS), ("order", "u4", LANES * (STEP_BLOCKS + 1))]
)


@structref.register
class Held(types.StructRef):
    pass


def hold(value: Any) -> Any:
    """In a kernel, something with this `value`. However many arrays that has, it is one counted reference."""
    raise NotImplementedError


@overload(hold)
def _hold(value: Any) -> Any:
    kind = Held([("value", value)])

    def make(value: Any) -> Any:
        held = structref.new(kind)
        held.value = value
        return held

    return make


# Kernels for the loop over pairs of boxes: the row sweep, on parts whose pairs fit one buffer.

_KEYS_PER_BOX, _SPARE_KEYS = 8, 1 << 15
_MOST_PARTS = 128  # that wait at once: a cut halves one side of a part, and adds at most two


@kernel
def plan_overlap_pairs(boxes: Floats) -> Any:
    for row in range(len(boxes)):
        if not check_box(NO_LEASE, BOX_ROW, row, box_at(boxes, row)):
            break
    return hold(boxes)


@inline
def _push(parts: Ints, start: int, stop: int, other_start: int, other_stop: int) -> None:
    """Add the pairs within a range of rows, or if there is another, across the two. Row 0 is the count."""
    parts[0, 0] += 1
    part = parts[parts[0, 0]]
    part[0], part[1], part[2], part[3] = start, stop, other_start, other_stop


@kernel
def begin_overlap_pairs(plan: Any) -> tuple[Any, int]:
    count = len(plan.value)
    keys = np.empty(min(_KEYS_PER_BOX * count + _SPARE_KEYS, count**2) + 4 * LANES, np.uint64)
    parts = np.zeros((_MOST_PARTS, 4), np.int64)
    if count > 1:
        _push(parts, int64(0), count, int64(0), int64(0))
    return hold((plan.value, keys, np.empty(count + TRAILER, np.uint32), parts)), int64(keys.ctypes.data)


@inline
def _list_sound(boxes: Floats, start: int, stop: int, flags: int, job: Words, count: int) -> int:
    """Append the tags of some rows to a job. Only in a `prange` can a row be unsound."""
    for row in range(start, stop):
        job[uint64(count)] = row | flags
        count += is_sound(load(boxes, 4 * row, 4))
    return count


@kernel
def more_overlap_pairs(cursor: Any) -> int:
    """Sweep the next part, or halve it if its pairs do not fit. That costs no more than so many pairs do."""
    boxes, keys, job, parts = cursor.value
    most, none = len(keys) - 2 * LANES, int64(0)
    while parts[0, 0]:
        part = parts[parts[0, 0]]
        start, stop, other_start, other_stop = part[0], part[1], part[2], part[3]
        parts[0, 0] -= 1
        size, others = stop - start, other_stop - other_start
        listed = _list_sound(boxes, start, stop, none, job, none)
        listed = _list_sound(boxes, other_start, other_stop, int64(SECOND), job, listed)
        top = close_job(job, none, listed, CROSS if others else 0)
        found, middle = sweep(boxes, keys[:0], keys[:0], job[:top], keys, most), start + size // 2
        if found <= most:
            if found:
                return found
        elif others:  # the sides take turns to be halved
            _push(parts, other_start, other_stop, start, middle)
            _push(parts, other_start, other_stop, middle, stop)
        else:
            _push(parts, start, middle, middle, stop)
            _push(parts, start, middle, none, none)
            _push(parts, middle, stop, none, none)
    return 0


# The straight steps between the points of a radius grid, for a loop that wants the vectors and not a list.
#
# Four neighbours in a line meet two later candidates at a time. Every step is written down, and only the
# hits' numbers are then packed, so no vector is moved or worked out twice. Any place may be tested, as long
# as it is tested once: a run is free to overshoot.

_PACKET = 4
_RUNS = 256
_LATER = ~0x08CE  # four bits for each candidate after a packet's first place: the queries that lie before it

RUN = np.dtype([(name, "i4") for name in ("place", "size", "start", "stop")])
STRIPS = np.dtype([(name, "i8") for name in ("place", "line_stop", "run", "run_stop")])
_HITS = np.dtype([("bytes", "u1", STEP_BLOCKS)])

_twice, _four_times = shuffle(0, 1, 2, 3, 0, 1, 2, 3), shuffle(0, 0, 0, 0, 1, 1, 1, 1)


@inline
def room_for_runs(grid: RadiusGrid) -> int:
    return _RUNS + int(grid.frame.last_line) + 1


@bare_kernel
def pad(grid: RadiusGrid) -> None:
    """Make the places past the last point miss."""
    for place in range(len(grid.xs) - LANES, len(grid.xs)):
        grid.xs[place] = math.nan


@inline
def _packet(column: Floats, place: int, size: int, filler: float) -> Vector:
    values = load(column, place, _PACKET)
    return where(lane_numbers() & 3 < size, _twice(values, values), filler)


@inline
def _list_runs(grid: RadiusGrid, state: Record, runs: Records) -> None:
    """List the candidates of the next packets: an even number of places for each line in reach."""
    frame, columns, count = grid.frame, grid.columns, int64(0)
    place, line_stop, reach = state.place, state.line_stop, frame.reach
    while count < _RUNS and place < len(grid.xs) - LANES:
        x, y = item(grid.xs, place), item(grid.ys, place)
        if place >= line_stop:
            line_stop = item(grid.offsets, (cells_at(frame, x, y, x, y)[1] + 1) * columns)
        size = min(line_stop - place, _PACKET)
        xs, ys = _packet(grid.xs, place, size, x), _packet(grid.ys, place, size, y)
        left, bottom, right, top = cells_at(
            frame, least(xs) - reach, y, greatest(xs) + reach, greatest(ys) + reach
        )
        at = place + 1
        for line in range(bottom, top + 1):
            start = max(at, item(grid.offsets, line * columns + left))
            at = start + (max(item(grid.offsets, line * columns + right + 1) - start, 0) + 1 & ~1)
            run = runs[uint64(count)]
            run.place, run.size, run.start, run.stop = place, size, start, at
            count += 1
        place += size
    state.place, state.line_stop, state.run, state.run_stop = place, line_stop, 0, count


@inline
def _spread(column: Floats | Rows, at: int) -> Vector:
    values = load(column, at, 2)
    return _four_times(values, values)


@inline
def _test_runs(
    grid: RadiusGrid, limit: float, state: Record, runs: Records, steps: Record, hits: Record
) -> int:
    """Fill `steps` with as many blocks as fit, and count those."""
    blocks, number, run_stop = int64(0), state.run, state.run_stop
    while number < run_stop:
        run = runs[uint64(number)]
        place, at = int64(run.place), int64(run.start)
        xs, ys = _packet(grid.xs, place, int64(run.size), math.nan), load(grid.ys, place, _PACKET)
        own = load(grid.rows, place, _PACKET)
        ys, own = _twice(ys, ys), _twice(own, own)
        stop, later = min(run.stop, at + 2 * (STEP_BLOCKS - blocks)), _LATER >> min(4 * (at - place - 1), 32)
        while at < stop:
            dx, dy, others = _spread(grid.xs, at) - xs, _spread(grid.ys, at) - ys, _spread(grid.rows, at)
            hits.bytes[uint64(blocks)] = int64(bits(dx * dx + dy * dy <= limit)) & later
            is_back, to = others < own, LANES * blocks
            store(steps.i, to, minimum(own, others))
            store(steps.j, to, maximum(own, others))
            store(steps.dx, to, where(is_back, 0.0 - dx, dx))
            store(steps.dy, to, where(is_back, 0.0 - dy, dy))
            at, blocks, later = at + 2, blocks + 1, later >> 8
        if at < run.stop:
            run.start = int32(at)
            break
        number += 1
    state.run = number
    return blocks


@bare_kernel
def next_steps(grid: RadiusGrid, limit: float, progress: Records, runs: Records, batch: Records) -> int:
    """Fill the batch and count its hits, which are none only at the end."""
    state, steps, hits, count = progress[0], batch[0], local(_HITS), uint64(0)
    while not count:
        if state.run == state.run_stop:
            _list_runs(grid, state, runs)
            if not state.run_stop:
                break
        for block in range(_test_runs(grid, limit, state, runs, steps, hits)):
            found = uint64(hits.bytes[block])
            store(steps.order, count, hits_first(counting_from(LANES * block), found))
            count += count_bits(found)
    return int64(count)


# Kernels for the loop over pairs of points.
#
# If a radius grid suits the points, its strips give the pairs that are near in a straight line, and a tree of
# the points at the seams gives those that are near the other way round. Otherwise a tree of all gives them
# all.

_KEYS = 4096  # the pairs that a piece of the tree aims at
_MOST_KEYS = 8 * _KEYS  # past this it starts again, smaller

_PIECES = np.dtype([(name, "i8") for name in ("leaf", "span", "taken", "found")])


class Rest(NamedTuple):
    """The points that the tree serves."""

    tree: PointTree  # with places for rows, so that its pairs lead to points that are in the cache
    rows: Rows
    period: Period
    limit: float
    only_wraps: bool


@kernel
def _checked(points: Floats, period: Period) -> tuple[Floats, Rows]:
    """The good points, wrapped, and their rows if some were left out. They are copied only if need be."""
    low, high = maximum(pack(period) * -0.5, -MAX_COORDINATE), minimum(pack(period), MAX_COORDINATE)
    are_inside = True
    for row in range(len(points)):
        point = load(points, 2 * row, 2)
        are_inside &= bits((point >= low) & (point < high)) == 3
    if are_inside:
        return points, np.empty(0, np.int32)
    good, rows, count = np.empty((len(points), 2)), np.empty(len(points), np.int32), 0
    for row in range(len(points)):
        x, y = points[row, 0], points[row, 1]
        if count == row:  # only the first bad row is reported
            check_pair(NO_LEASE, POINT_ROW, row, x, y)
        if is_finite(x, y):
            good[count, 0], good[count, 1], rows[count] = wrap(x, period[0]), wrap(y, period[1]), row
            count += 1
    return good[:count], rows[: count if count < len(points) else 0]


@kernel
def _at_seams(grid: RadiusGrid, period: Period) -> tuple[Floats, Rows]:
    """The points that may reach round to another, and their rows."""
    frame, size, count = grid.frame, len(grid.xs) - LANES if min(period) < math.inf else 0, 0
    gaps = pack(period) * (1 - SLACK) - frame.reach
    low, high = pack((frame.xmax, frame.ymax)) - gaps, pack((frame.xmin, frame.ymin)) + gaps
    points, rows = np.empty((size, 2)), np.empty(size, np.int32)
    for place in range(size):
        point = pack((grid.xs[place], grid.ys[place]))
        if bits((point <= low) | (point >= high)):
            store(points, 2 * count, point)
            rows[count] = grid.rows[place]
            count += 1
    return points[:count], rows[:count]


@kernel
def plan_radius_pairs(points: Floats, radius: float, width: float, height: float) -> Any:
    period, is_good = (width, height), check_length(NO_LEASE, RADIUS, radius)
    if not (width > 0 and height > 0):
        refuse(NO_LEASE, PERIOD, 0, width, height, 0, 0)
        is_good = False
    if not is_good:
        points, radius, period = points[:0], 0.0, OPEN
    limit = squared_limits(np.full(1, radius))[0]
    points, good_rows = _checked(points, period)
    if not len(points):
        points = np.zeros((1, 2))
    grid = sorted_grid(points, limit, True, CROWDING)

    # In a narrow world, a straight step within the radius need not be the shortest.
    has_strips, names = grid.is_built and 3 * grid.frame.reach < min(period), good_rows
    if has_strips:
        rename(grid.rows, good_rows)
        pad(grid)
        points, names = _at_seams(grid, period)
    tree = sorted_tree(points if len(points) else np.zeros((1, 2)))
    rows = np.empty(len(points), np.int32)
    for place in range(len(points)):
        rows[place], tree.rows[place] = tree.rows[place], place
    rename(rows, names)
    return hold((grid, Rest(tree, rows, period, limit, has_strips)))


@kernel
def begin_radius_pairs(plan: Any) -> tuple[Any, int]:
    grid, rest = plan.value
    strips, pieces, batch = np.zeros(1, STRIPS), np.zeros(1, _PIECES), np.empty(1, STEPS)
    strips[0].place, pieces[0].span = 0 if rest.only_wraps else len(grid.xs), 8
    # Room for all the pairs of one leaf. Only what a piece fills is ever touched.
    count = len(rest.rows)
    keys = np.empty(min(LANES * count + _MOST_KEYS, count**2) + LANES, np.uint64)
    runs = np.empty(room_for_runs(grid), RUN)
    return hold((grid, rest, strips, runs, pieces, keys, batch)), int64(batch.ctypes.data)


@bare_kernel
def _next_piece(rest: Rest, progress: Records, keys: Bits) -> None:
    """Fill `keys` from the next leaves. Their number follows the density that it meets."""
    state = progress[0]
    start, stop = state.leaf, min(state.leaf + state.span, rest.tree.leaves)
    most = _MOST_KEYS if stop - start > 1 else len(keys)
    found = find_pairs(rest.tree, rest.period, rest.limit, start, stop, keys, most)
    state.span = max(min((stop - start) * _KEYS // (found + 1), 4 * state.span), 1)
    state.leaf, state.taken, state.found = (stop, 0, found) if found <= most else (start, 0, 0)


@bare_kernel
def _measure(rest: Rest, keys: Bits, batch: Records) -> int:
    xs, ys, rows, period = rest.tree.xs, rest.tree.ys, rest.rows, rest.period
    steps, half, count = batch[0], min(period) / 2, uint64(0)
    for at in range(len(keys)):
        a, b = halves_of(keys[at])
        i, j = rows[a], rows[b]
        swap = (a ^ b) & (uint64(0) - uint64(i > j))
        dx, dy = xs[b ^ swap] - xs[a ^ swap], ys[b ^ swap] - ys[a ^ swap]
        wraps = max(abs(dx), abs(dy)) >= half
        if wraps:
            short_x, short_y = shortest(dx, period[0]), shortest(dy, period[1])
            dx, dy, wraps = short_x, short_y, (short_x != dx) | (short_y != dy)
        steps.i[at], steps.j[at], steps.dx[at], steps.dy[at] = min(i, j), max(i, j), dx, dy
        steps.order[count] = at
        count += uint64(wraps | (not rest.only_wraps))
    return int64(count)


@kernel
def more_radius_pairs(cursor: Any) -> int:
    grid, rest, strips, runs, pieces, keys, batch = cursor.value
    count, state = next_steps(grid, rest.limit, strips, runs, batch), pieces[0]
    while not count and (state.taken < state.found or state.leaf < rest.tree.leaves):
        if state.taken == state.found:
            _next_piece(rest, pieces, keys)
        start, state.taken = state.taken, min(state.taken + LANES * STEP_BLOCKS, state.found)
        count = _measure(rest, keys[start : state.taken], batch)
    return count
