"""Turns the list in `bodies.contacts` into a report: each pair of bodies once, and what began and ended."""

import numpy as np
from numba import int64, uint64

from mini2d._collision.bodies import Bodies
from mini2d._collision.variety import LAYER, row_in, variety_of
from mini2d._results.report import report_sections
from mini2d._runtime.compile import bare_kernel, inline, kernel, rare
from mini2d._runtime.types import Ints, Records
from mini2d._runtime.vector import bits, load, pack, store
from mini2d._spatial.collect import halves_of


@rare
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
def open_report(bodies: Bodies, room: int, report: Ints) -> None:
    report[0], report[1], report[2], report[3], bodies.relayered_count = room, 0, 0, 0, 0


@kernel
def extend_report(bodies: Bodies, count: int, is_sorted: bool, variety: int, report: Ints) -> None:
    """Add the first `count` contacts, whose pairs follow those that `report` has.

    A pair of bodies with several contacts keeps the first of the highest rank, with the earliest time and
    the sum of the impulses.
    """
    contacts, before = bodies.contacts[:count], bodies.touching
    order = report[:0] if is_sorted else _in_order(contacts)
    floats = report.view(np.float64)
    pairs, normals, points, depths, times, impulses, triggers, began, ended = report_sections(report[0])
    is_trigger = report[triggers:began].view(np.uint8)
    at, new, begins, ends = int64(0), report[1], report[2], report[3]
    old, known, are_ids_rows = new - begins + ends, bodies.touching_count, bodies.next_id == bodies.count
    while at < count:
        contact = contacts[uint64(at if is_sorted else order[at])]
        time, impulse, at = contact.time, contact.impulse, at + 1
        while not is_sorted and at < count and contacts[order[at]].key == contact.key:
            other, at = contacts[order[at]], at + 1
            time, impulse = min(time, other.time), impulse + other.impulse
            is_tie = other.rank == contact.rank and other.shapes < contact.shapes
            contact = other if other.rank > contact.rank or is_tie else contact
        floats[uint64(times + new)], floats[uint64(impulses + new)] = time, impulse
        a, b = halves_of(contact.key)
        ids = (int64(a), int64(b)) if are_ids_rows else (bodies.id[a], bodies.id[b])
        pair = pack((ids[0], ids[1], int64(bodies.layer[a]), int64(bodies.layer[row_in(variety, LAYER, b)])))
        store(report, pairs + 4 * new, pair)
        store(floats, normals + 2 * new, pack((contact.nx, contact.ny)))
        store(floats, points + 2 * new, pack((contact.x, contact.y)))
        floats[uint64(depths + new)], is_trigger[uint64(new)] = (
            contact.depth,
            bodies.trigger[a] | bodies.trigger[b],
        )
        while old < known and (before[uint64(old), 0], before[uint64(old), 1]) < ids:
            store(report, ended + 4 * ends, load(before, 4 * old, 4))
            old, ends = old + 1, ends + 1
        if old < known and (before[uint64(old), 0], before[uint64(old), 1]) == ids:
            if bits(load(before, 4 * old, 4) != pair):  # it will end under the layers that it began with
                first = bodies.relayered[bodies.relayered_count]
                first[0], first[1], first[2] = new, before[uint64(old), 2], before[uint64(old), 3]
                bodies.relayered_count += 1
            old += 1
        else:
            store(report, began + 4 * begins, pair)
            begins += 1
        new += 1
    report[1], report[2], report[3] = new, begins, ends


@bare_kernel
def close_report(bodies: Bodies, report: Ints) -> None:
    """End the pairs that are left over, and remember those of `report`. Only this changes the world."""
    touching, count, sections = bodies.touching, report[1], report_sections(report[0])
    for left in range(count - report[2] + report[3], bodies.touching_count):
        store(report, sections[-1] + 4 * report[3], load(touching, 4 * left, 4))
        report[3] += 1
    for place in range(count):
        store(touching, 4 * place, load(report, sections[0] + 4 * place, 4))
    for index in range(bodies.relayered_count):
        first = bodies.relayered[index]
        touching[first[0], 2], touching[first[0], 3] = first[1], first[2]
    bodies.touching_count = count


@bare_kernel
def write_report(bodies: Bodies, count: int, is_sorted: bool, report: Ints) -> None:
    """Fill `report` from the first `count` contacts, and remember its pairs."""
    open_report(bodies, count, report)
    extend_report(bodies, count, is_sorted, variety_of(bodies, count), report)
    close_report(bodies, report)


def new_report(bodies: Bodies, count: int) -> Ints:
    """An empty report for `count` contacts, with the room that `write_report` needs in `bodies`."""
    if not count <= len(bodies.relayered) <= 8 * count + 4096:
        capacity = max(count + count // 4 + 16, bodies.touching_count)
        bodies.resize(capacity, "touching", keep=bodies.touching_count)
        bodies.resize(capacity, "relayered")
    return np.empty(report_sections(count)[-1] + 4 * bodies.touching_count, np.int64)
