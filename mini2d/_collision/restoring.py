"""The kernels behind snapshots: digests of bodies, and edits to some bodies' part of the sorted tables.

Those tables are `touching`, by pairs of ids, `cached`, by keys of two shapes, and `joints`, by id.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import int64, uint64

from mini2d._collision.bodies import NO_BODY, Bodies, body_of, row_of_id, shapes_of
from mini2d._collision.events import locate_pair
from mini2d._collision.joint_table import joints_at, link_joints
from mini2d._runtime.kernels import bare_kernel, inline, kernel, part
from mini2d._runtime.lanes import first_at_least
from mini2d._runtime.limits import ANY_ARENA
from mini2d._runtime.types import Bits, Flags, Ints
from mini2d._runtime.vector import load, store
from mini2d._spatial.collect import halves_of

_MIXER: Any = np.uint64(0x9E3779B97F4A7C15)


@inline
def _mixed(digest: int, word: Any) -> int:
    digest = (digest ^ uint64(word)) * _MIXER
    return digest ^ digest >> uint64(29)


@inline
def _mixed_float(digest: int, number: float) -> int:
    return _mixed(digest, np.float64(number + 0.0).view(np.uint64))


@part
def _shape_digest(bodies: Bodies, row: int) -> int:
    digest = _mixed(_MIXER, bodies.kind[row])
    for shape in range(*shapes_of(bodies, row)):
        first, corners = bodies.outline[shape, 0], bodies.outline[shape, 1]
        digest = _mixed(digest, corners)
        for vertex in range(first, first + corners):
            for axis in range(2):
                digest = _mixed_float(digest, bodies.vertices[vertex, axis])
    return digest


@kernel
def digest_shapes(bodies: Bodies, rows: Ints) -> Bits:
    """Hash what no column tells of each body: its kind and its outlines. Pickles hold these numbers."""
    digests = np.empty(len(rows), np.uint64)
    for place in range(len(rows)):
        digests[place] = _shape_digest(bodies, rows[place])
    return digests


@inline
def _support_digest(bodies: Bodies, row: int) -> int:
    """Hash all of a body that decides whether another can go on sleeping beside it."""
    digest = _shape_digest(bodies, row)
    for column in (bodies.position, bodies.rotation, bodies.half_size, bodies.one_way):
        digest = _mixed_float(_mixed_float(digest, column[row, 0]), column[row, 1])
    for number in (bodies.radius[row], bodies.friction[row], bodies.surface_speed[row], bodies.mass[row]):
        digest = _mixed_float(digest, number)
    for flag in (bodies.static[row], bodies.trigger[row], bodies.is_written[row]):
        digest = _mixed(digest, flag)
    return _mixed(_mixed(digest, bodies.layer[row]), bodies.mask[row])


@inline
def _place_among(values: Ints, wanted: int) -> int:
    place = first_at_least(values, wanted, int64(0), len(values))
    return place if place < len(values) and values[place] == wanted else -1


@kernel
def find_supports(bodies: Bodies, rows: Ints, arenas: Ints) -> Ints:
    """The bodies, other than rising `rows`, that sleep or could bear a sleeper in one of sorted `arenas`."""
    found, count = np.empty(bodies.count, np.int64), 0
    if len(arenas):
        takes_all, lowest, highest = _place_among(arenas, int64(ANY_ARENA)) >= 0, arenas[0], arenas[-1]
        for row in range(bodies.count):
            arena = bodies.arena[uint64(row)]
            if takes_all | (arena == ANY_ARENA) or (
                lowest <= arena <= highest and _place_among(arenas, arena) >= 0
            ):
                is_support = bodies.static[row] or bodies.asleep[row] or bodies.mass[row] == math.inf
                found[count] = row
                count += is_support and bodies.alive[row] and _place_among(rows, row) < 0
    return found[:count].copy()


@kernel
def digest_surroundings(bodies: Bodies, rows: Ints, arenas: Ints, gravity: tuple[float, float]) -> Bits:
    """For each of sorted `arenas`, a digest of all outside rising `rows` that sleep there depends on.

    That is the supports, the world's settings, and how often the arena is listed. Digests are added up, so
    the order of the bodies does not matter.
    """
    own = np.zeros(len(arenas), np.uint64)  # at each arena's first place
    shared = total = _mixed(_mixed_float(_mixed_float(_MIXER, gravity[0]), gravity[1]), bodies.may_sleep)
    for row in find_supports(bodies, rows, arenas):
        digest, place = _support_digest(bodies, row), _place_among(arenas, bodies.arena[row])
        total += digest
        if bodies.arena[row] == ANY_ARENA:
            shared += digest
        elif place >= 0:
            own[place] += digest
    for arena in arenas:
        own[_place_among(arenas, arena)] += uint64(1)
    digests = np.empty(len(arenas), np.uint64)
    for index in range(len(arenas)):
        arena = arenas[index]
        digests[index] = own[_place_among(arenas, arena)] + (total if arena == ANY_ARENA else shared)
    return digests


@bare_kernel
def _owns(bodies: Bodies, names: Ints, is_static: Flags, a: int, b: int, are_ids: bool) -> bool:
    first, second = _place_among(names, a), _place_among(names, b)
    if min(first, second) >= 0 or max(first, second) < 0:
        return first >= 0
    is_gone = are_ids and row_of_id(bodies, a if first < 0 else b, int64(0)) < 0
    return not (is_gone or is_static[max(first, second)])


@kernel
def owned_pairs(bodies: Bodies, names: Ints, is_static: Flags, are_ids: bool) -> Ints:
    """The places of some bodies' pairs: in `touching` for rising ids, or in `cached` for rising rows.

    A pair with an outsider counts if the insider is dynamic, so a shared wall owns no pair of another arena.
    One with a removed body does not, and so still ends in the next report.
    """
    # A hash table without chains turns most pairs away before any search.
    size = 4096
    while size < min(64 * len(names), 1 << 22):
        size *= 2
    may_be_named, last = np.zeros(size, np.bool_), uint64(size - 1)
    for name in names:
        may_be_named[uint64(name) & last] = True

    count = bodies.touching_count if are_ids else bodies.cached_count
    places, found, highest = np.empty(count, np.int64), 0, names[-1] if len(names) else -1
    for place in range(uint64(count)):
        if are_ids:
            a, b = uint64(bodies.touching[place, 0]), uint64(bodies.touching[place, 1])
        else:
            first, second = halves_of(bodies.cached[place].key)
            a, b = body_of(bodies, first), body_of(bodies, second)
        if int64(a) > highest:
            break
        if may_be_named[a & last] | may_be_named[b & last]:
            places[found] = place
            found += _owns(bodies, names, is_static, int64(a), int64(b), are_ids)
    return places[:found].copy()


@kernel
def owned_joints(bodies: Bodies, rows: Ints, is_static: Flags) -> Ints:
    """The rising places of the joints of rising rows. They count as in `owned_pairs`."""
    places, count = joints_at(bodies, rows), 0
    for place in places:
        joint = bodies.joints[place]
        places[count] = place
        count += joint.a == NO_BODY or _owns(bodies, rows, is_static, joint.a, joint.b, False)
    return places[:count]


@kernel
def locate_pairs(bodies: Bodies, pairs: Ints) -> tuple[Ints, Flags]:
    """`locate_pair` for each row of a pair table."""
    places, is_there = np.empty(len(pairs), np.int64), np.empty(len(pairs), np.bool_)
    for index in range(len(pairs)):
        places[index], is_there[index] = locate_pair(bodies, pairs[index, 0], pairs[index, 1])
    return places, is_there


@inline
def _shift(words: Bits, start: int, stop: int, by: int) -> None:
    """Move a run of words, four at a time, starting from the end that it moves toward."""
    whole = (stop - start) & ~3
    for done in range(0, whole, 4):
        at = start + done if by < 0 else stop - 4 - done
        store(words, at + by, load(words, at, 4))
    for done in range(whole, stop - start):
        at = start + done if by < 0 else stop - 1 - done
        words[at + by] = words[at]


@bare_kernel
def _splice(words: Bits, width: int, count: int, gone: Ints, places: Ints, new: Bits) -> None:
    """Of `count` rows, drop those at `gone`, and put each `new` row before the old one at its place.

    A run of old rows between two edits moves once, and only if the edits before it do not cancel out.
    """
    start = dropped = added = 0
    while start < count:  # the runs that move down, from the first
        while added < len(places) and places[added] <= start:
            added += 1
        stop = min(
            gone[dropped] if dropped < len(gone) else count, places[added] if added < len(places) else count
        )
        if added < dropped:
            _shift(words, start * width, stop * width, (added - dropped) * width)
        is_gone = dropped < len(gone) and gone[dropped] == stop
        start, dropped = stop + is_gone, dropped + is_gone
    stop, dropped, added = count, len(gone), len(places)
    while stop > 0:  # and those that move up, from the last
        while added and places[added - 1] >= stop:
            added -= 1
        start = max(gone[dropped - 1] + 1 if dropped else 0, places[added - 1] if added else 0)
        if added > dropped:
            _shift(words, start * width, stop * width, (added - dropped) * width)
        is_gone = dropped > 0 and gone[dropped - 1] + 1 == start
        stop, dropped = start - is_gone, dropped - is_gone
    for added in range(len(places)):
        row = places[added] + added - first_at_least(gone, places[added], int64(0), len(gone))
        for word in range(width):
            words[row * width + word] = new[added * width + word]


class Edit(NamedTuple):
    """A change to a sorted table that has the room for it. The fields are the arguments of `_splice`."""

    words: Bits
    width: int
    gone: Ints
    places: Ints
    new: Bits


@inline
def _apply(edit: Edit, count: int) -> int:
    _splice(edit.words, edit.width, count, edit.gone, edit.places, edit.new)
    return count + len(edit.places) - len(edit.gone)


@bare_kernel
def edit_tables(bodies: Bodies, touching: Edit, cached: Edit, joints: Edit, must_relink: bool) -> None:
    """All three at once, so that Ctrl-C cannot come between them."""
    bodies.touching_count = _apply(touching, bodies.touching_count)
    bodies.cached_count = _apply(cached, bodies.cached_count)
    bodies.joint_count = _apply(joints, bodies.joint_count)
    if bodies.joint_count:
        bodies.next_joint_id = max(bodies.next_joint_id, bodies.joints[bodies.joint_count - 1].id + 1)
    if must_relink:
        link_joints(bodies, int64(0))
