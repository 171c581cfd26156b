"""Makes a list of contacts into a finished report: each pair of bodies once, and what began and ended.

report = new_report(bodies, room)
count = ...  # fill it, by `measure_contacts` or, from a list in any order, by `merge_contacts`
close_report(bodies, variety, report, count)
"""

import weakref

import numpy as np
from numba import int64, uint64

from mini2d._collision.bodies import Bodies, body_of, has_compounds
from mini2d._collision.edits import ARENA, ID, LAYER, TRIGGER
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
from mini2d._runtime.compile import bare_kernel, inline, kernel
from mini2d._runtime.limits import ANY_ARENA
from mini2d._runtime.structs import ample
from mini2d._runtime.types import Bits, Ints
from mini2d._runtime.vector import bits, convert, lane, load, lowest_bit, pack, shuffle, splat, store
from mini2d._spatial.collect import Buffers, halves_of, key_of

_LARGE_REPORT = 1 << 21  # words. The allocator gives so much back to the system, and takes fresh pages.

_REPORTS = Buffers(most=1 << 24)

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
def was_touching(bodies: Bodies, row: int, other: int) -> bool:
    """Whether the last report had this pair."""
    pair, touching = (bodies.id[min(row, other)], bodies.id[max(row, other)]), bodies.touching
    low, high = 0, bodies.touching_count
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if (touching[middle, 0], touching[middle, 1]) < pair else (low, middle)
    return low < bodies.touching_count and (touching[low, 0], touching[low, 1]) == pair


@inline
def _bodies_of(bodies: Bodies, shapes: int) -> tuple[int, int]:
    first, second = halves_of(uint64(shapes))
    return body_of(bodies, first), body_of(bodies, second)


@inline
def _key_of_bodies(bodies: Bodies, shapes: int) -> int:
    return key_of(*_bodies_of(bodies, shapes))


@inline
def _run_end(keys: Bits, order: Ints, start: int) -> int:
    stop = min(start + 1, len(order))
    while stop < len(order) and keys[order[stop - 1]] <= keys[order[stop]]:
        stop += 1
    return stop


@kernel
def _in_order(bodies: Bodies, shapes: Ints) -> Ints:
    """The places of keys of shapes, by their bodies and then by place. It merges the runs that rise."""
    count = len(shapes)
    order, merged, keys = np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count, np.uint64)
    for place in range(count):
        order[place], keys[place] = place, _key_of_bodies(bodies, shapes[place])
    runs = 2
    while runs > 1:
        runs = start = 0
        while start < count:
            middle = _run_end(keys, order, start)
            stop = _run_end(keys, order, middle)
            left, right = start, middle
            for at in range(start, stop):
                is_left = right == stop or (left < middle and keys[order[left]] <= keys[order[right]])
                merged[at] = order[left if is_left else right]
                left, right = left + is_left, right + (not is_left)
            runs, start = runs + 1, stop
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
    shapes, floats, merged = (
        contacts[old.shapes :][:count],
        contacts.view(np.float64),
        report.view(np.float64),
    )
    report[IS_TIMED] = is_timed = contacts[IS_TIMED]

    # Most lists are in order already.
    is_sorted = True
    for at in range(1, count):
        is_sorted &= _key_of_bodies(bodies, shapes[at - 1]) <= _key_of_bodies(bodies, shapes[at])
    order = shapes[:0] if is_sorted else _in_order(bodies, shapes)

    place, best, last_key = int64(-1), int64(0), ~uint64(0)
    for turn in range(count):
        at = turn if is_sorted else order[turn]
        key = _key_of_bodies(bodies, shapes[at])
        if key != last_key:
            place += 1
            best, last_key = at, key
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


@inline
def _name_bodies(bodies: Bodies, variety: int, report: Ints, count: int) -> None:
    """Write the pair table, the arenas and the trigger flags, from the keys of the shapes."""
    sections = report_sections(report[ROOM])
    shapes, triggers = report[sections.shapes :].view(np.uint64), report[sections.triggers :].view(np.bool_)
    if variety & (ID | LAYER) or has_compounds(bodies):
        for place in range(count):
            a, b = _bodies_of(bodies, shapes[uint64(place)])
            id_a, id_b = (bodies.id[a], bodies.id[b]) if variety & ID else (int64(a), int64(b))
            layer_b = bodies.layer[b if variety & LAYER else a]
            store(
                report, sections.pairs + 4 * place, pack((id_a, id_b, int64(bodies.layer[a]), int64(layer_b)))
            )
    else:
        halves, layers = shapes.view(np.uint32), splat(int64(bodies.layer[0]), 2)
        for place in range(count):
            ids = convert(load(halves, 2 * place, 2), int64)
            store(report, sections.pairs + 4 * place, _high_half_first(ids, layers))
    arenas = report[sections.arenas :]
    if variety & ARENA:
        for place in range(uint64(count)):
            a, b = _bodies_of(bodies, shapes[place])
            arenas[place] = bodies.arena[b] if bodies.arena[a] == ANY_ARENA else bodies.arena[a]
    else:
        arena = bodies.arena[0]
        for place in range(uint64(count)):
            arenas[place] = arena
    if variety & TRIGGER:
        for place in range(uint64(count)):
            a, b = _bodies_of(bodies, shapes[place])
            triggers[place] = bodies.trigger[a] | bodies.trigger[b]
    else:
        is_trigger = bodies.trigger[0]
        for place in range(uint64(count)):
            triggers[place] = is_trigger


@inline
def _find_events(bodies: Bodies, report: Ints, count: int) -> int:
    """Merge the report's pairs with the remembered ones. Returns the number of rows of `relayered`."""
    sections, before, known = report_sections(report[ROOM]), bodies.touching, bodies.touching_count
    new = old = begins = ends = changes = int64(0)
    while new < count and old < known:
        pair, last = load(report, sections.pairs + 4 * new, 4), load(before, 4 * old, 4)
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
        store(
            report, sections.began + 4 * (begins + left), load(report, sections.pairs + 4 * (new + left), 4)
        )
    for left in range(known - old):
        store(report, sections.ended + 4 * (ends + left), load(before, 4 * (old + left), 4))
    report[COUNT], report[BEGINS], report[ENDS] = count, begins + count - new, ends + known - old
    return changes


@bare_kernel
def close_report(bodies: Bodies, variety: int, report: Ints, count: int) -> None:
    """Name the bodies of the first `count` contacts, add the events, and remember the pairs.

    The contacts must be of distinct pairs of bodies, in order. Only this changes the world.
    """
    _name_bodies(bodies, variety, report, count)
    changes = _find_events(bodies, report, count)
    touching, sections = bodies.touching, report_sections(report[ROOM])
    for place in range(count):
        store(touching, 4 * place, load(report, sections.pairs + 4 * place, 4))
    for change in range(changes):
        place, layer_a, layer_b, _ = bodies.relayered[change]
        touching[place, 2], touching[place, 3] = layer_a, layer_b
    bodies.touching_count = count
