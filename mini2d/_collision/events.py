"""Makes a list of contacts into a finished report: each pair of bodies once, and what began and ended.

Start one with `new_report`. Fill it in order, or from a list in any order by `merge_contacts`. Then call
`close_report`.
"""

import weakref

import numpy as np
from numba import int64, uint64

from mini2d._collision.bodies import Bodies, body_of, has_compounds
from mini2d._results.contacts import (
    BEGINS,
    COUNT,
    ENDS,
    IMPACT,
    IS_TIMED,
    ROOM,
    TOUCH,
    copy_contact,
    report_sections,
    sections_for,
)
from mini2d._runtime.kernels import bare_kernel, inline, kernel, part
from mini2d._runtime.limits import ANY_ARENA
from mini2d._runtime.structs import ample
from mini2d._runtime.types import Array, Bits, Ints
from mini2d._runtime.vector import bits, convert, lane, load, lowest_bit, pack, shuffle, splat, store
from mini2d._spatial.collect import Buffers, halves_of, key_of

_LARGE_REPORT = 1 << 21  # words. The allocator gives so much back to the system, and takes fresh pages.

_REPORTS = Buffers(most=1 << 24)

_FEWEST_PAIRS = 256  # that repay a look at whether a column varies
_COMPARED_AT_ONCE = 512
_ROWS_IN_CACHE = 128  # of pair tables, which are remembered before they have left it

_high_half_first = shuffle(1, 0, 2, 3)


def _recycled(size: int) -> Ints:
    """A report whose memory serves again once its last view has gone."""
    buffer = _REPORTS.take(size, spare=size // 8)
    report = np.frombuffer(buffer.data, np.int64, size)  # its views hold it, and not the buffer
    weakref.finalize(report, _REPORTS.give_back, buffer).atexit = False
    return report


def new_contact_list(room: int, ends: int = 0) -> Ints:
    """An empty report that is not timed, with room for so many contacts and for `ends` pairs that end."""
    size = sections_for(room).ended + 4 * ends
    report = np.empty(size, np.int64) if size < _LARGE_REPORT else _recycled(size)
    report[ROOM], report[IS_TIMED] = room, False
    return report


def new_report(bodies: Bodies, room: int) -> Ints:
    """A `new_contact_list` with the room that `close_report` needs, both in it and in `bodies`."""
    if not room <= len(bodies.relayered) <= 8 * room + 4096:
        capacity = max(ample(room), bodies.touching_count)
        bodies.resize(capacity, "touching", keep=bodies.touching_count)
        bodies.resize(capacity, "relayered")
    return new_contact_list(room, bodies.touching_count)


@inline
def locate_pair(bodies: Bodies, a: int, b: int) -> tuple[int, bool]:
    """Where the ids `a < b` belong in `bodies.touching`, and whether they are there."""
    touching, low, high = bodies.touching, 0, bodies.touching_count
    while low < high:
        middle = (low + high) >> 1
        is_before = (touching[middle, 0], touching[middle, 1]) < (a, b)
        low, high = (middle + 1, high) if is_before else (low, middle)
    return low, low < bodies.touching_count and (touching[low, 0], touching[low, 1]) == (a, b)


@inline
def was_touching(bodies: Bodies, row: int, other: int) -> bool:
    """Whether the last report had this pair."""
    return locate_pair(bodies, bodies.id[min(row, other)], bodies.id[max(row, other)])[1]


@inline
def _bodies_of(bodies: Bodies, shapes: int) -> tuple[int, int]:
    first, second = halves_of(uint64(shapes))
    return body_of(bodies, first), body_of(bodies, second)


@inline
def _run_end(keys: Bits, order: Ints, start: int) -> int:
    stop = min(start + 1, len(order))
    while stop < len(order) and keys[order[stop - 1]] <= keys[order[stop]]:
        stop += 1
    return stop


@kernel
def _stable_order(keys: Bits) -> Ints:
    """A merge sort of the runs that rise. Most lists are one run, or a few."""
    count = len(keys)
    order, merged = np.arange(count), np.empty(count, np.int64)
    while _run_end(keys, order, int64(0)) < count:
        start = int64(0)
        while start < count:
            middle = _run_end(keys, order, start)
            stop = _run_end(keys, order, middle)
            left, right = start, middle
            for at in range(start, stop):
                is_left = right == stop or (left < middle and keys[order[left]] <= keys[order[right]])
                merged[at] = order[left if is_left else right]
                left, right = left + is_left, right + (not is_left)
            start = stop
        order, merged = merged, order
    return order


@inline
def _rank(contacts: Ints, at: int) -> tuple[int, float, int]:
    """Of the contacts of two bodies, the least is reported: the deepest touch, or the earliest impact."""
    sections, floats = report_sections(contacts[ROOM]), contacts.view(np.float64)
    kind, measure = int64(contacts.view(np.uint8)[8 * sections.kinds + at]), 0.0
    if kind == TOUCH:
        measure = -floats[sections.depths + at]
    elif kind == IMPACT:
        measure = floats[sections.times + at]
    return kind, measure, contacts[sections.shapes + at]


@kernel
def merge_contacts(bodies: Bodies, contacts: Ints, count: int, report: Ints) -> int:
    """Copy a list of contacts in any order to a report, one for each pair of bodies. Returns how many.

    A pair with several keeps that of the least `_rank`, with the earliest time and the sum of the impulses.
    """
    old, new = report_sections(contacts[ROOM]), report_sections(report[ROOM])
    floats, merged = contacts.view(np.float64), report.view(np.float64)
    report[IS_TIMED] = is_timed = contacts[IS_TIMED]
    keys = np.empty(count, np.uint64)  # of the bodies
    for at in range(count):
        keys[at] = key_of(*_bodies_of(bodies, contacts[old.shapes + at]))

    place, best = int64(-1), int64(0)
    for at in _stable_order(keys):
        if place < 0 or keys[at] != keys[best]:
            place += 1
            best = at
            copy_contact(contacts, at, report, place)
            continue
        time, impulse = merged[new.times + place], merged[new.impulses + place]
        tangent_impulse = merged[new.tangent_impulses + place]
        if _rank(contacts, at) < _rank(contacts, best):
            best = at
            copy_contact(contacts, at, report, place)
        if is_timed:
            merged[new.times + place] = min(time, floats[old.times + at])
            merged[new.impulses + place] = impulse + floats[old.impulses + at]
            merged[new.tangent_impulses + place] = tangent_impulse + floats[old.tangent_impulses + at]
    return place + 1


@part
def may_vary(column: Array, count: int, pairs: int) -> bool:
    """False if the first `count` rows are equal, so that `pairs` need not each risk a cache miss on them.

    For few pairs it does not look.
    """
    if pairs < max(count // 2, _FEWEST_PAIRS):
        return True
    values, width = column[:count].reshape(-1), column.size // len(column)
    for start in range(0, len(values) - width, _COMPARED_AT_ONCE):
        these, those, differs = values[start : start + _COMPARED_AT_ONCE], values[start + width :], False
        for at in range(uint64(min(len(these), len(those)))):
            differs |= these[at] != those[at]
        if differs:
            return True
    return False


@inline
def _name_bodies(bodies: Bodies, report: Ints, count: int) -> None:
    """Write the pair table, the arenas and the trigger flags, from the keys of the shapes."""
    sections = report_sections(report[ROOM])
    shapes, pairs = report[sections.shapes :].view(np.uint64), report[sections.pairs :]
    are_rows_ids, layers_vary = bodies.next_id == bodies.count, may_vary(bodies.layer, bodies.count, count)
    if are_rows_ids and not (layers_vary or has_compounds(bodies)):
        halves, layers = shapes.view(np.uint32), splat(int64(bodies.layer[0]), 2)
        for place in range(count):
            store(pairs, 4 * place, _high_half_first(convert(load(halves, 2 * place, 2), int64), layers))
    else:
        for place in range(count):
            a, b = _bodies_of(bodies, shapes[uint64(place)])
            id_a, id_b = (int64(a), int64(b)) if are_rows_ids else (bodies.id[a], bodies.id[b])
            layer_a, layer_b = bodies.layer[a], bodies.layer[b if layers_vary else a]
            store(pairs, 4 * place, pack((id_a, id_b, int64(layer_a), int64(layer_b))))

    arenas, triggers = report[sections.arenas :], report[sections.triggers :].view(np.bool_)
    if may_vary(bodies.arena, bodies.count, count):
        for place in range(uint64(count)):
            a, b = _bodies_of(bodies, shapes[place])
            arenas[place] = bodies.arena[b] if bodies.arena[a] == ANY_ARENA else bodies.arena[a]
    else:
        arenas[:count].fill(bodies.arena[0])
    if may_vary(bodies.trigger.view(np.uint8), bodies.count, count):
        for place in range(uint64(count)):
            a, b = _bodies_of(bodies, shapes[place])
            triggers[place] = bodies.trigger[a] | bodies.trigger[b]
    else:
        triggers[:count].fill(bodies.trigger[0])


@inline
def _remember(bodies: Bodies, pairs: Ints, start: int, stop: int) -> None:
    for place in range(start, stop):
        store(bodies.touching, 4 * place, load(pairs, 4 * place, 4))


@bare_kernel
def close_report(bodies: Bodies, report: Ints, count: int) -> None:
    """Name the bodies of the first `count` contacts, add the events, and remember the pairs.

    The contacts must be of distinct pairs of bodies, in order. Only this changes the world.
    """
    _name_bodies(bodies, report, count)

    # Merge the report's pairs with the remembered ones.
    sections = report_sections(report[ROOM])
    pairs, before, known = report[sections.pairs :], bodies.touching, bodies.touching_count
    new = old = begins = ends = changes = remembered = int64(0)
    while new < count and old < known:
        if min(new, old) == remembered + _ROWS_IN_CACHE:  # both tables are done with these
            _remember(bodies, pairs, remembered, remembered + _ROWS_IN_CACHE)
            remembered += _ROWS_IN_CACHE
        pair, last = load(pairs, 4 * new, 4), load(before, 4 * old, 4)
        differences = bits(pair != last)
        if not differences:
            new, old = new + 1, old + 1
        elif differences & uint64(3):  # the first id that differs tells which comes first
            is_begin = int64(bits(pair < last) >> lowest_bit(differences) & uint64(1))
            at = sections.began + 4 * begins if is_begin else sections.ended + 4 * ends
            store(report, at, pair if is_begin else last)
            new, begins = new + is_begin, begins + is_begin
            old, ends = old + 1 - is_begin, ends + 1 - is_begin
        else:  # it will end under the layers that it began with
            store(bodies.relayered, 4 * changes, pack((new, lane(last, 2), lane(last, 3), int64(0))))
            new, old, changes = new + 1, old + 1, changes + 1

    # One table has run out, so the rest of the other has begun or ended.
    for left in range(count - new):
        store(report, sections.began + 4 * (begins + left), load(pairs, 4 * (new + left), 4))
    for left in range(known - old):
        store(report, sections.ended + 4 * (ends + left), load(before, 4 * (old + left), 4))
    report[COUNT], report[BEGINS], report[ENDS] = count, begins + count - new, ends + known - old

    # Remember the rest, and the layers that pairs began with.
    _remember(bodies, pairs, remembered, count)
    for change in range(changes):
        place, layer_a, layer_b, _ = bodies.relayered[change]
        before[place, 2], before[place, 3] = layer_a, layer_b
    bodies.touching_count = count
