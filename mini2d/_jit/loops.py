"""The loops that `for` runs over in a user's function, and the kernels that fill them.

A loop is made from a *plan*, which never changes. Each pass over it has a state of its own, and gets a batch
of records at a time, each yielded as a tuple. The cursor lives in registers, and all else behind one counted
reference, so a loop may be left at any point.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import from_dtype, int64, types, uint64
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.experimental import structref
from numba.extending import lower_builtin, models, overload, register_model

from mini2d._inputs.arrays import is_sound
from mini2d._jit import checks
from mini2d._jit.checks import NO_HANDLE, check, check_box, check_length, is_finite
from mini2d._jit.links import call_kernel, signature_of, stamp_code
from mini2d._runtime.kernels import bare_kernel, inline, kernel
from mini2d._runtime.lanes import LANES
from mini2d._runtime.limits import MAX_BODIES, MAX_COORDINATE
from mini2d._runtime.types import Floats, Record, Records, Rows, Words
from mini2d._runtime.vector import (
    bits,
    convert,
    count_bits,
    load,
    maximum,
    minimum,
    pack,
    splat,
    store,
    where,
)
from mini2d._search.index_kernels import NEAR
from mini2d._spatial.collect import set_lanes
from mini2d._spatial.entries import box_at
from mini2d._spatial.points.metric import OPEN, Period, shortest_lanes, squared_limits, wrap
from mini2d._spatial.points.radius import BlockBuffer, new_batch, next_batch
from mini2d._spatial.points.search import Job, Search, radius_search, room_for
from mini2d._spatial.sweep.driver import sweep
from mini2d._spatial.sweep.jobs import CROSS, SECOND, TRAILER, close_job


@structref.register
class Held(types.StructRef):
    pass


def _hold(value: Any) -> Any:
    """In a kernel, something with this `value`. However many arrays that has, it is one counted reference."""
    raise NotImplementedError


@overload(_hold)
def _compile_hold(value: Any) -> Any:
    kind = Held([("value", value)])

    def make(value: Any) -> Any:
        held = structref.new(kind)
        held.value = value
        return held

    return make


@inline
def _check_shape(rows: Floats, fault: int, has_columns: bool) -> bool:
    count, columns = rows.shape
    is_good = (has_columns or count == columns == 0) and count <= MAX_BODIES
    return check(is_good, NO_HANDLE, fault, count, float(columns), 0.0)


# Pairs of boxes: the row sweep, on parts whose pairs fit one buffer.

PAIR = np.dtype({"names": ["i", "j"], "formats": ["u4", "u4"], "offsets": [4, 0]})  # the halves of a key

_KEYS_PER_BOX, _SPARE_KEYS = 8, 1 << 15
_MOST_PARTS = 128  # that wait at once: a cut halves one side of a part, and adds at most two
# A stack of parts. Each is the pairs within a range of rows or, if it has a second range, across the two.
_PARTS = np.dtype([("count", "i8"), ("ranges", "i8", (_MOST_PARTS, 4))])


@kernel
def _plan_overlap_pairs(given: Floats) -> Any:
    """Copies the boxes, which may be given as points, so that the body of the loop may write to them."""
    last = given.shape[1] - 1
    boxes = np.empty((len(given) * _check_shape(given, checks.BOXES_SHAPE, last == 1 or last == 3), 4))
    are_sound = True
    for row in range(len(boxes)):
        store(boxes, 4 * row, pack((given[row, 0], given[row, 1], given[row, last - 1], given[row, last])))
        are_sound = are_sound and check_box(NO_HANDLE, checks.BOXES_ROW, row, box_at(boxes, row))
    return _hold(boxes)


@inline
def _push(parts: Record, start: int, stop: int, other_start: int, other_stop: int) -> None:
    store(parts.ranges[parts.count], 0, pack((start, stop, other_start, other_stop)))
    parts.count += 1


@kernel
def _begin_overlap_pairs(plan: Any) -> tuple[Any, int]:
    count, parts = len(plan.value), np.zeros(1, _PARTS)
    keys = np.empty(min(_KEYS_PER_BOX * count + _SPARE_KEYS, count**2) + 4 * LANES, np.uint64)
    if count > 1:
        _push(parts[0], int64(0), count, int64(0), int64(0))
    return _hold((plan.value, keys, np.empty(count + TRAILER, np.uint32), parts)), int64(keys.ctypes.data)


@inline
def _list_sound(boxes: Floats, start: int, stop: int, flags: int, job: Words, count: int) -> int:
    """Append the tags of some rows to a job. Only in a `prange` can a row be unsound."""
    for row in range(start, stop):
        job[uint64(count)] = row | flags
        count += is_sound(load(boxes, 4 * row, 4))
    return count


@kernel
def _more_overlap_pairs(state: Any) -> int:
    """Sweep the next part, or halve it if its pairs do not fit. That costs no more than so many pairs do."""
    boxes, keys, job, waiting = state.value
    parts, most, none = waiting[0], len(keys) - 2 * LANES, int64(0)
    while parts.count:
        parts.count -= 1
        start, stop, other_start, other_stop = parts.ranges[parts.count]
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


# Pairs of points: the blocks of a radius search. All eight steps of a block are written down, and only the
# hits' numbers are then packed, so that no vector has to be moved.

_STEP_BLOCKS = 96  # whose steps stay in the first cache
# One record of columns. A loop takes the entries that `order` names.
_COLUMNS = [("i", "i4"), ("j", "i4"), ("dx", "f8"), ("dy", "f8")]
STEPS = np.dtype(
    [*((*column, LANES * _STEP_BLOCKS) for column in _COLUMNS), ("order", "u4", LANES * (_STEP_BLOCKS + 1))]
)
# The next query to test, and how many blocks of the batch are tested and how many of those are taken.
_PROGRESS = np.dtype([(name, "i8") for name in ("query", "tested", "taken")])


@kernel
def _good_points(points: Floats, period: Period) -> tuple[Floats, Rows]:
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
        if is_finite(x, y):
            good[count, 0], good[count, 1], rows[count] = wrap(x, period[0]), wrap(y, period[1]), row
            count += 1
        elif count == row:  # only the first bad row is reported
            checks.refuse(NO_HANDLE, checks.POINTS_ROW, row, x, y, 0, 0)
    return good[:count], rows[: count if count < len(points) else 0]


@kernel
def _plan_radius_pairs(points: Floats, radius: float, width: float, height: float, lengths: int) -> Any:
    """`lengths` is how many numbers the period was given as."""
    period = width, height
    if not (
        _check_shape(points, checks.POINTS_SHAPE, points.shape[1] == 2)
        and check_length(NO_HANDLE, checks.RADIUS, radius)
        and check(1 <= lengths <= 2, NO_HANDLE, checks.PERIOD_SHAPE, lengths, 0.0, 0.0)
        and check(width > 0 and height > 0, NO_HANDLE, checks.PERIOD, 0, width, height)
    ):
        points, radius, period = points[:0], 0.0, OPEN
    points, rows = _good_points(points, period)
    if not len(points):  # a search needs one, and one makes no pair
        points = np.zeros((1, 2))
    job = Job(points, rows, points, rows, period, squared_limits(np.full(1, radius)), True, 1.0)
    return _hold(radius_search(job, np.empty(room_for(len(points))), True))


@kernel
def _begin_radius_pairs(plan: Any) -> tuple[Any, int]:
    search, steps = plan.value, np.empty(1, STEPS)
    return _hold((search, new_batch(search), np.zeros(1, _PROGRESS), steps)), int64(steps.ctypes.data)


@inline
def _write_steps(search: Search, blocks: Records, steps: Record) -> int:
    """Fill `steps` from some blocks, and count their hits."""
    xs, ys, rows, _ = search.points
    for at in range(len(blocks)):
        query, place = blocks[at].query, blocks[at].place
        x, y, row, others = xs[query], ys[query], rows[query], load(rows, place, LANES)
        dx, dy = load(xs, place, LANES) - x, load(ys, place, LANES) - y
        is_back = convert(others, np.float64) < float(row)  # in lanes as wide as the steps'
        dx, dy = where(is_back, 0.0 - dx, dx), where(is_back, 0.0 - dy, dy)
        if blocks[at].may_wrap:
            dx = shortest_lanes(dx, splat(search.period[0], LANES))
            dy = shortest_lanes(dy, splat(search.period[1], LANES))
        store(steps.i, LANES * at, minimum(others, row))
        store(steps.j, LANES * at, maximum(others, row))
        store(steps.dx, LANES * at, dx)
        store(steps.dy, LANES * at, dy)
    count = uint64(0)
    for at in range(len(blocks)):
        hits = uint64(blocks[at].hits)
        store(steps.order, count, set_lanes(hits) + LANES * at)
        count += count_bits(hits)
    return int64(count)


@bare_kernel
def _next_steps(search: Search, batch: BlockBuffer, progress: Record, steps: Record) -> int:
    count, queries = int64(0), search.queries.size
    while not count and (progress.taken < progress.tested or progress.query < queries):
        if progress.taken == progress.tested:
            progress.query, progress.tested = next_batch(search, True, progress.query, queries, batch)
            progress.taken = 0
        start, progress.taken = progress.taken, min(progress.taken + _STEP_BLOCKS, progress.tested)
        count = _write_steps(search, batch.blocks[start : progress.taken], steps)
    return count


@kernel
def _more_radius_pairs(state: Any) -> int:
    search, batch, progress, steps = state.value
    return _next_steps(search, batch, progress[0], steps[0])


# The types that numba sees.


class Source(NamedTuple):
    """What fills a loop. Without kernels, the plan is the array of all its records."""

    record: Any
    begin: Any = None  # takes the plan, and returns the state of a pass and the address of its records
    more: Any = None  # takes that state, fills the records and counts them. It returns 0 only at the end.


PLANS: dict[str, Any] = {"radius_pairs": _plan_radius_pairs, "overlap_pairs": _plan_overlap_pairs}
SOURCES = {
    "within": Source(NEAR),
    "radius_pairs": Source(STEPS, _begin_radius_pairs, _more_radius_pairs),
    "overlap_pairs": Source(PAIR, _begin_overlap_pairs, _more_overlap_pairs),
}

# Of a pass: how many records of the batch it has taken, of how many, and which entry is next.
_NUMBERS = "at", "count", "entry"


def _yielded(record: Any) -> list[str]:
    return [name for name in record.names if name != "order"]


class Pass(types.SimpleIteratorType):
    def __init__(self, source: str, state: Any) -> None:
        self.source, self.state, record = source, state, SOURCES[source].record
        items = [types.float64 if record[name].base.kind == "f" else types.int64 for name in _yielded(record)]
        super().__init__(f"iter(jit.{source})", types.BaseTuple.from_types(items))


class Loop(types.SimpleIterableType):
    def __init__(self, source: str, plan: Any) -> None:
        self.source, self.plan, begin = source, plan, SOURCES[source].begin
        state = signature_of(begin, plan).return_type[0] if begin else plan
        super().__init__(f"jit.{source}", Pass(source, state))


@register_model(Loop)
class _LoopModel(models.StructModel):
    def __init__(self, manager: Any, kind: Loop) -> None:
        super().__init__(manager, kind, [("plan", kind.plan)])


@register_model(Pass)
class _PassModel(models.StructModel):
    def __init__(self, manager: Any, kind: Pass) -> None:
        number = types.EphemeralPointer(types.intp)
        members = [("state", kind.state), ("records", types.voidptr), *((name, number) for name in _NUMBERS)]
        super().__init__(manager, kind, members)


def _load(context: Any, builder: Any, kind: Pass, cursor: Any, name: str, at: Any) -> Any:
    """A field of the record `at`, or if that field is a column, its entry `at`."""
    record = SOURCES[kind.source].record
    field, offset = record.fields[name]
    stride = cgutils.intp_t(field.base.itemsize if field.shape else record.itemsize)
    start = builder.gep(cursor.records, [builder.add(builder.mul(at, stride), cgutils.intp_t(offset))])
    value = builder.load(builder.bitcast(start, context.get_value_type(from_dtype(field.base)).as_pointer()))
    # The compiler then knows that a row is not negative, and drops that test from the user's indexing.
    return builder.zext(value, cgutils.intp_t) if field.base.itemsize == 4 else value


def _move_to(context: Any, builder: Any, kind: Pass, cursor: Any, at: Any) -> None:
    """The entry is read a turn early, or the next turn's loads would wait for this one's stores."""
    is_ordered = "order" in SOURCES[kind.source].record.names
    builder.store(at, cursor.at)
    builder.store(_load(context, builder, kind, cursor, "order", at) if is_ordered else at, cursor.entry)


def _refill(context: Any, builder: Any, kind: Pass, cursor: Any) -> None:
    more = SOURCES[kind.source].more
    count = call_kernel(context, builder, more, signature_of(more, kind.state), [cursor.state])
    builder.store(count, cursor.count)
    _move_to(context, builder, kind, cursor, cgutils.intp_t(0))


@lower_builtin("getiter", Loop)
def _begin(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    kind = signature.args[0]
    plan, begin = context.make_helper(builder, kind, args[0]).plan, SOURCES[kind.source].begin
    cursor = context.make_helper(builder, kind.iterator_type)
    for name in _NUMBERS:
        setattr(cursor, name, cgutils.alloca_once_value(builder, cgutils.intp_t(0)))
    if begin:
        begun = call_kernel(context, builder, begin, signature_of(begin, kind.plan), [plan])
        cursor.state, address = cgutils.unpack_tuple(builder, begun)
        cursor.records = builder.inttoptr(address, cgutils.voidptr_t)
        _refill(context, builder, kind.iterator_type, cursor)
    else:
        records = context.make_array(kind.plan)(context, builder, plan)
        cursor.state, cursor.records = plan, builder.bitcast(records.data, cgutils.voidptr_t)
        builder.store(records.nitems, cursor.count)
        context.nrt.incref(builder, kind.plan, plan)
    return cursor._getvalue()


@lower_builtin("iternext", Pass)
@iternext_impl(RefType.UNTRACKED)
def _next(context: Any, builder: Any, signature: Any, args: Any, result: Any) -> None:
    """It refills after the last record. Before the first, LLVM would split the user's body across two blocks,
    and numba could then not drop the counting of references to the arrays in it."""
    kind = signature.args[0]
    cursor, source = context.make_helper(builder, kind, args[0]), SOURCES[kind.source]
    stamp_code(context, builder)
    at, count = builder.load(cursor.at), builder.load(cursor.count)
    is_valid = builder.icmp_signed("<", at, count)
    result.set_valid(is_valid)
    with builder.if_then(is_valid, likely=True):
        entry, following = builder.load(cursor.entry), builder.add(at, cgutils.intp_t(1))
        items = [_load(context, builder, kind, cursor, name, entry) for name in _yielded(source.record)]
        result.yield_(context.make_tuple(builder, kind.yield_type, items))
        _move_to(context, builder, kind, cursor, following)
        if source.more:
            with cgutils.if_unlikely(builder, builder.icmp_signed(">=", following, count)):
                _refill(context, builder, kind, cursor)
