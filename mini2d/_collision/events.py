"""Turns the list in `bodies.contacts` into a report: each pair of bodies once, and what began and ended."""

import weakref
from itertools import accumulate

import numpy as np
from numba import int64, uint64

from mini2d._collision.bodies import Bodies
from mini2d._collision.variety import ID, LAYER, row_in, variety_of
from mini2d._results.report import report_sections
from mini2d._runtime.compile import bare_kernel, inline, kernel
from mini2d._runtime.structs import ample
from mini2d._runtime.threads import run_pieces
from mini2d._runtime.types import Ints, Record, Records
from mini2d._runtime.vector import Vector, bits, lane, load, lowest_bit, pack, store
from mini2d._spatial.collect import Buffers, halves_of

Geometry = tuple[Vector, Vector, float]  # a normal, a point and a depth
Push = tuple[float, float]  # a time and an impulse
Runs = tuple[int, int, int]  # the start, middle and stop of two rising runs of contacts

_LARGE_REPORT = 1 << 21  # words. The allocator gives so much back to the system, and takes fresh pages.

_REPORTS = Buffers(most=1 << 24)


@kernel
def _in_order(contacts: Records) -> Ints:
    """The places of the contacts by rising key, and by place among equals. It merges the runs that rise."""
    count = len(contacts)
    order, merged, keys = np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count, np.int64)
    for place in range(count):
        order[place], keys[place] = place, contacts[place].key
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
def _run_end(keys: Ints, order: Ints, start: int) -> int:
    stop = min(start + 1, len(order))
    while stop < len(order) and keys[order[stop - 1]] <= keys[order[stop]]:
        stop += 1
    return stop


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
def put_contact(
    bodies: Bodies, variety: int, report: Ints, room: int, place: int, key: int, geometry: Geometry
) -> None:
    """Write all of a pair of rows but its time and impulse."""
    pairs, normals, points, depths, _, _, triggers, _, _ = report_sections(room)
    floats, (a, b), (normal, point, depth) = report.view(np.float64), halves_of(key), geometry
    id_a = int64(a) if variety >> ID & 1 == 0 else bodies.id[a]
    id_b = int64(b) if variety >> ID & 1 == 0 else bodies.id[b]
    layers = int64(bodies.layer[a]), int64(bodies.layer[row_in(variety, LAYER, b)])
    store(report, pairs + 4 * place, pack((id_a, id_b, layers[0], layers[1])))
    store(floats, normals + 2 * place, normal)
    store(floats, points + 2 * place, point)
    floats[uint64(depths + place)] = depth
    report.view(np.uint8)[uint64(8 * triggers + place)] = bodies.trigger[a] | bodies.trigger[b]


@inline
def _put_record(
    bodies: Bodies, variety: int, report: Ints, room: int, place: int, contact: Record, push: Push
) -> None:
    floats, (times, impulses) = report.view(np.float64), report_sections(room)[4:6]
    geometry = pack((contact.nx, contact.ny)), pack((contact.x, contact.y)), contact.depth
    put_contact(bodies, variety, report, room, place, contact.key, geometry)
    floats[uint64(times + place)], floats[uint64(impulses + place)] = push


@kernel
def list_contacts(bodies: Bodies, count: int, is_sorted: bool, report: Ints) -> int:
    """Write the first `count` contacts, and count their pairs.

    A pair of bodies with several contacts keeps the first of the highest rank, with the earliest time and
    the sum of the impulses.
    """
    contacts, variety = bodies.contacts[:count], variety_of(bodies, count)
    order = report[:0] if is_sorted else _in_order(contacts)
    at = place = int64(0)
    while at < count:
        contact = contacts[uint64(at if is_sorted else order[at])]
        time, impulse, at = contact.time, contact.impulse, at + 1
        while not is_sorted and at < count and contacts[order[at]].key == contact.key:
            other, at = contacts[order[at]], at + 1
            time, impulse = min(time, other.time), impulse + other.impulse
            is_tie = other.rank == contact.rank and other.shapes < contact.shapes
            contact = other if other.rank > contact.rank or is_tie else contact
        _put_record(bodies, variety, report, count, place, contact, (time, impulse))
        place += 1
    return place


@bare_kernel
def _merge_runs(
    bodies: Bodies, variety: int, start: int, middle: int, stop: int, report: Ints, room: int, place: int
) -> None:
    contacts, left, right = bodies.contacts, uint64(start), uint64(middle)
    for at in range(place, place + stop - start):
        is_left = right == stop or (left < middle and contacts[left].key < contacts[right].key)
        contact = contacts[left if is_left else right]
        _put_record(bodies, variety, report, room, at, contact, (contact.time, contact.impulse))
        left, right = left + uint64(is_left), right + uint64(not is_left)


def report_runs(bodies: Bodies, variety: int, pieces: list[Runs]) -> tuple[Ints, int]:
    """`list_contacts` on threads, for distinct pairs in rising pieces. Returns a new report and its count."""
    *places, count = 0, *accumulate(stop - start for start, _, stop in pieces)
    report = new_report(bodies, count)
    run_pieces(
        lambda at: _merge_runs(bodies, variety, *pieces[at], report, count, places[at]), range(len(pieces))
    )
    return report, count


@inline
def _find_events(bodies: Bodies, room: int, count: int, report: Ints) -> tuple[int, int, int]:
    """Merge the report's pairs with the last ones. Counts the begins, the ends and `relayered`."""
    before, known, sections = bodies.touching, bodies.touching_count, report_sections(room)
    pairs, began, ended = report[sections[0] :], report[sections[7] :], report[sections[8] :]
    new = old = begins = ends = changes = int64(0)
    while new < count and old < known:
        pair, last = load(pairs, 4 * new, 4), load(before, 4 * old, 4)
        differences = bits(pair != last)
        if not differences:
            new, old = new + 1, old + 1
        elif differences & uint64(3):  # the first id that differs tells which comes first
            is_begin = int64(bits(pair < last) >> lowest_bit(differences) & uint64(1))
            at = sections[7] + 4 * begins if is_begin else sections[8] + 4 * ends
            store(report, at, load(pairs, 4 * new, 4) if is_begin else last)
            new, begins = new + is_begin, begins + is_begin
            old, ends = old + 1 - is_begin, ends + 1 - is_begin
        else:  # it will end under the layers that it began with
            store(bodies.relayered, 4 * changes, pack((new, lane(last, 2), lane(last, 3), int64(0))))
            new, old, changes = new + 1, old + 1, changes + 1
    for left in range(count - new):
        store(began, 4 * (begins + left), load(pairs, 4 * (new + left), 4))
    for left in range(known - old):
        store(ended, 4 * (ends + left), load(before, 4 * (old + left), 4))
    return begins + count - new, ends + known - old, changes


@bare_kernel
def close_report(bodies: Bodies, room: int, count: int, report: Ints) -> None:
    """Add the events to a report of `count` pairs, and remember those. Only this changes the world."""
    begins, ends, changes = _find_events(bodies, room, count, report)
    store(report, 0, pack((room, count, begins, ends)))
    touching, pairs = bodies.touching, report_sections(room)[0]
    for place in range(count):
        store(touching, 4 * place, load(report, pairs + 4 * place, 4))
    for index in range(changes):
        first = bodies.relayered[index]
        touching[first[0], 2], touching[first[0], 3] = first[1], first[2]
    bodies.touching_count = count


def _recycled(size: int) -> Ints:
    """A report whose memory serves again once its last view has gone."""
    buffer = _REPORTS.take(size, spare=size // 8)
    report = np.frombuffer(buffer.data, np.int64, size)  # its views hold it, and not the buffer
    weakref.finalize(report, _REPORTS.give_back, buffer).atexit = False
    return report


def new_report(bodies: Bodies, count: int) -> Ints:
    """An empty report for `count` contacts, with the room that `close_report` needs in `bodies`."""
    if not count <= len(bodies.relayered) <= 8 * count + 4096:
        capacity = max(ample(count), bodies.touching_count)
        bodies.resize(capacity, "touching", keep=bodies.touching_count)
        bodies.resize(capacity, "relayered")
    size = report_sections(count)[-1] + 4 * bodies.touching_count
    return np.empty(size, np.int64) if size < _LARGE_REPORT else _recycled(size)
