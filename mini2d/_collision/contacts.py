"""The narrow phase: from candidate pairs of shapes to the list in `bodies.contacts`, or to a report."""

import math

import numpy as np
from numba import int64, uint64

from mini2d._collision.bodies import CONTACT, Bodies, body_of, faces_seam, has_compounds, shape_of
from mini2d._collision.candidates import find_candidates, sweep_in_place
from mini2d._collision.events import Runs, close_report, list_contacts, new_report, put_contact, report_runs
from mini2d._collision.store import Store
from mini2d._collision.upright import PAIRS, FourRows, upright_contacts
from mini2d._collision.variety import HALF_SIZE, LAYER, MOST_IN_CACHE, RADIUS, row_in, variety_of
from mini2d._geometry.contact import contact_between, contact_point
from mini2d._geometry.minkowski import length
from mini2d._geometry.shape import Shape, corner
from mini2d._geometry.surfaces import Line, gap_along
from mini2d._results.contacts import Contacts, contacts_of
from mini2d._results.report import report_sections
from mini2d._runtime.compile import bare_kernel, inline
from mini2d._runtime.structs import ample, local
from mini2d._runtime.threads import get_num_threads, run_pieces, spans
from mini2d._runtime.types import Bits, Floats, Ints
from mini2d._runtime.vector import bits, lowest_bit, pack, prefetch, store
from mini2d._spatial.collect import halves_of, key_of

_BLOCK = 64  # pairs whose flags fill a word
_PAIRS_PER_PIECE = 1 << 16

_DESCRIBED = np.dtype([("fields", "f8", (5, _BLOCK))])  # separation, normal x and y, point x and y


@inline
def _four_pairs(bodies: Bodies, keys: Bits, start: int) -> tuple[FourRows, FourRows]:
    """The bodies of the keys from `start` on. Past the end, the last key repeats."""
    last = uint64(len(keys) - 1)
    a0, b0 = halves_of(keys[uint64(start)])
    a1, b1 = halves_of(keys[min(uint64(start + 1), last)])
    a2, b2 = halves_of(keys[min(uint64(start + 2), last)])
    a3, b3 = halves_of(keys[min(uint64(start + 3), last)])
    firsts = body_of(bodies, a0), body_of(bodies, a1), body_of(bodies, a2), body_of(bodies, a3)
    return firsts, (body_of(bodies, b0), body_of(bodies, b1), body_of(bodies, b2), body_of(bodies, b3))


@inline
def _fetch_seconds(bodies: Bodies, keys: Bits, variety: int) -> None:
    """The first bodies of sorted keys come in order, but the second ones lie anywhere."""
    for key in keys:
        row = int64(body_of(bodies, halves_of(key)[1]))
        prefetch(bodies.position, 2 * row)
        prefetch(bodies.radius, int64(row_in(variety, RADIUS, row)))
        prefetch(bodies.layer, int64(row_in(variety, LAYER, row)))
        prefetch(bodies.half_size, 2 * int64(row_in(variety, HALF_SIZE, row)))


@inline
def _describe_upright(bodies: Bodies, keys: Bits, variety: int, block: Floats) -> tuple[int, int]:
    """Fill `block` for upright pairs. Returns bits for those that touch, and for all other pairs."""
    near = others = uint64(0)
    for start in range(0, len(keys), PAIRS):
        a, b = _four_pairs(bodies, keys, start)
        unfit, separation, normal_x, normal_y, x, y = upright_contacts(bodies, a, b, variety)
        for field, values in enumerate((separation, normal_x, normal_y, x, y)):
            store(block, field * _BLOCK + start, values)
        near |= bits(separation <= 0.0) << uint64(start)
        others |= unfit << uint64(start)
    real = ~uint64(0) >> uint64(_BLOCK - len(keys))
    return near & ~others & real, others & real


@bare_kernel
def _through_outer_side(bodies: Bodies, a: Shape, b: Shape, line: Line) -> Line:
    """In place of a `line` out of a seam, the shortest through a side of that piece which is none."""
    vertices, best = bodies.vertices, -math.inf
    piece, sign = (a, 1.0) if faces_seam(bodies, a, line[1], line[2]) else (b, -1.0)
    for side in range(piece.corners):
        (x, y), (end_x, end_y) = (
            corner(piece, side, vertices),
            corner(piece, (side + 1) % piece.corners, vertices),
        )
        scale = sign / length(end_x - x, end_y - y)
        x, y = scale * (end_y - y), scale * (x - end_x)
        gap = min(gap_along(a, b, x, y, vertices), 0.0)
        if gap > best and not bodies.is_seam[piece.first + side]:
            line, best = (gap, x, y), gap
    return line


@inline
def _describe_others(bodies: Bodies, keys: Bits, others: int, block: Floats) -> tuple[int, int]:
    """Returns bits for the pairs that touch, and for those of them whose normal leads out of a seam."""
    near = seams = uint64(0)
    while others:
        at = lowest_bit(others)
        others &= others - uint64(1)
        first, second = halves_of(keys[at])
        a, b = shape_of(bodies, first), shape_of(bodies, second)
        separation, x, y = contact_between(a, b, bodies.vertices)
        if separation <= 0:
            block[0, at], block[1, at], block[2, at] = separation, x, y
            block[3, at], block[4, at] = contact_point(a, b, x, y, bodies.vertices)
            near |= uint64(1) << at
            if faces_seam(bodies, a, x, y) or faces_seam(bodies, b, -x, -y):
                seams |= uint64(1) << at
                block[0, at], block[1, at], block[2, at] = _through_outer_side(
                    bodies, a, b, (separation, x, y)
                )
    return near, seams


@bare_kernel
def _describe(bodies: Bodies, keys: Bits, variety: int, count: int, block: Floats) -> tuple[int, int]:
    """Fill `block` for the first `count` keys. Returns the bits of `_describe_others`, for all of them."""
    if bodies.count > MOST_IN_CACHE:
        _fetch_seconds(bodies, keys[_BLOCK : 2 * _BLOCK], variety)
    near, others = _describe_upright(bodies, keys[:count], variety, block)
    more, seams = _describe_others(bodies, keys[:count], others, block)
    return near | more, seams


@bare_kernel
def keep_contacts(bodies: Bodies, keys: Bits, variety: int, place: int) -> int:
    """Describe the keys whose shapes touch, from a `place` on, and return the place after them.

    Among the contacts of two bodies, the deepest ranks highest, and one that leads out of a seam lowest.
    """
    block, count = local(_DESCRIBED).fields, place
    for first in range(0, len(keys), _BLOCK):
        some = keys[first:]
        near, seams = _describe(bodies, some, variety, min(_BLOCK, len(some)), block[:])
        while near:
            at, contact = lowest_bit(near), bodies.contacts[uint64(count)]
            near &= near - uint64(1)
            a, b = halves_of(some[at])
            contact.key, contact.depth = key_of(body_of(bodies, a), body_of(bodies, b)), 0.0 - block[0, at]
            contact.nx, contact.ny, contact.x, contact.y = (
                block[1, at] + 0.0,
                block[2, at] + 0.0,
                block[3, at],
                block[4, at],
            )
            contact.rank = -1.0 if seams >> at & uint64(1) else contact.depth
            contact.shapes, contact.time, contact.impulse = some[at], 0.0, 0.0
            count += 1
    return count


def make_room(bodies: Bodies, contacts: int) -> None:
    if not contacts <= len(bodies.contacts) <= 8 * contacts + 4096:
        bodies.resize(ample(contacts), "contacts")


def spans_of(bodies: Bodies, keys: Bits) -> list[tuple[int, int]]:
    return spans(len(keys), max(_PAIRS_PER_PIECE // bodies.most_corners, 1))


def _find_runs(bodies: Bodies, keys: Bits, variety: int) -> list[Runs]:
    def describe(span: tuple[int, int]) -> Runs:
        end = keep_contacts(bodies, keys[span[0] : span[1]], variety, span[0])
        return span[0], end, end

    return run_pieces(describe, spans_of(bodies, keys))


def find_contacts(bodies: Bodies, keys: Bits, spare: int = 0) -> int:
    """List the contacts among `keys`, with room for `spare` more after them, and count them."""
    make_room(bodies, len(keys) + spare)
    (_, _, total), *others = _find_runs(bodies, keys, variety_of(bodies, len(keys)))
    for start, _, stop in others:
        words, width = bodies.contacts.view(np.uint64), CONTACT.itemsize // 8  # flat, to shift in place
        words[total * width : (total + stop - start) * width] = words[start * width : stop * width]
        total += stop - start
    return total


@bare_kernel
def _report_keys(
    bodies: Bodies, keys: Bits, variety: int, start: int, stop: int, report: Ints, count: int
) -> int:
    """`keep_contacts` for bodies of one shape, straight into a report of `count`. Returns its new count."""
    block, room, floats = local(_DESCRIBED).fields, len(keys), report.view(np.float64)
    times, impulses = report_sections(room)[4:6]
    for first in range(start, stop, _BLOCK):
        some = keys[first:]
        near, before = _describe(bodies, some, variety, min(_BLOCK, stop - first), block[:])[0], count
        while near:
            at, near = lowest_bit(near), near & near - uint64(1)
            normal, point = pack((block[1, at], block[2, at])) + 0.0, pack((block[3, at], block[4, at]))
            put_contact(bodies, variety, report, room, count, some[at], (normal, point, 0.0 - block[0, at]))
            count += 1
        floats[times + before : times + count] = floats[impulses + before : impulses + count] = 0.0
    if stop == room:
        close_report(bodies, room, count, report)
    return count


def collide(store: Store, max_pairs: int) -> Contacts:
    bodies = store.bodies
    sweep_in_place(bodies)
    keys = find_candidates(store, max_pairs)
    if has_compounds(bodies):
        room = find_contacts(bodies, keys)
        contacts = contacts_of(report := new_report(bodies, room))
        close_report(bodies, room, list_contacts(bodies, room, False, report), report)
        return contacts
    pieces, variety, count = spans_of(bodies, keys), variety_of(bodies, len(keys)), 0
    if len(pieces) == 1 or get_num_threads() == 1:
        contacts = contacts_of(report := new_report(bodies, len(keys)))
        for span in pieces:
            count = _report_keys(bodies, keys, variety, *span, report, count)
        return contacts
    make_room(bodies, len(keys))
    report, count = report_runs(bodies, variety, _find_runs(bodies, keys, variety))
    contacts = contacts_of(report)
    close_report(bodies, count, count, report)
    return contacts
