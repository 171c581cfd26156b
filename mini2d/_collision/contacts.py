"""The narrow phase: measures candidate pairs of shapes, and lists those that touch in a report.

Circles and upright boxes are measured four pairs at once, to the same bits as `contact_between` gives.

Many games read only the events. So in a large world of circles and upright boxes, `collide` just finds
which pairs touch and copies the shapes. They are measured when normals, depths or points are first read.
"""

import math
from collections.abc import Callable

import numpy as np
from numba import float64, int64, uint8, uint32, uint64

from mini2d._collision.bodies import Bodies, faces_internal_edge, has_compounds, shape_of
from mini2d._collision.candidates import find_candidates, sweep_in_place
from mini2d._collision.character_contacts import count_character_contacts, list_character_contacts
from mini2d._collision.events import close_report, may_vary, merge_contacts, new_report
from mini2d._collision.store import Store
from mini2d._geometry.distance import contact_between, contact_point
from mini2d._geometry.shapes import BOX, CIRCLE, LEAST_SQUARE, POLYGON, Shape, corner, length
from mini2d._geometry.surfaces import Line, gap_along
from mini2d._results.contacts import (
    COUNT,
    INTERNAL_EDGE,
    IS_TIMED,
    ROOM,
    TOUCH,
    UNMEASURED,
    Contacts,
    Measurement,
    Sections,
    copy_contact,
    report_sections,
    sections_for,
)
from mini2d._runtime.batches import BATCH, Places, gather_vectors
from mini2d._runtime.kernels import bare_kernel, inline
from mini2d._runtime.limits import MAX_PAIRS, TooManyPairs
from mini2d._runtime.structs import local
from mini2d._runtime.threads import get_num_threads, run_pieces
from mini2d._runtime.types import Array, Bits, Floats, Ints, Record, Words
from mini2d._runtime.vector import (
    Vector,
    bits,
    convert,
    count_bits,
    gather,
    load,
    lowest_bit,
    maximum,
    minimum,
    pack,
    permute,
    prefetch,
    reinterpret,
    shuffle,
    splat,
    sqrt,
    store,
    where,
)
from mini2d._spatial.collect import halves_of, sort_keys

_BLOCK = 64  # pairs whose flags fill a word
_PAIRS_PER_PIECE = 1 << 16
_MOST_IN_CACHE = 8192  # bodies
_PAIRS_PER_SHAPE = 16  # that any pile has
_COST_OF_CONTACT = 16  # its memory, over that of a pair in a search

# The bits of `varying`: the columns that pairs must look up. The kind counts unless all are circles.
KIND, RADIUS, HALF_SIZE, ROTATION = 1, 2, 4, 8
MANY_SLANTED = 16  # more than one body in 16 may be a polygon or a turned box
_ALL_VARYING = -1

_MEASURES = np.dtype(
    [
        *[(name, "f8", _BLOCK) for name in ("separation", "normal_x", "normal_y", "x", "y")],
        ("shapes", "u8", _BLOCK),  # the keys, with the last repeated up to a whole four
        ("rows", "u4", 2 * _BLOCK),  # the bodies of their halves
    ]
)

# Row `flags` lists the halves of the flagged 64-bit lanes first.
_FLAGGED_FIRST = np.array(
    [sorted(range(2 * BATCH), key=lambda half: not flags >> half // 2 & 1) for flags in range(1 << BATCH)],
    np.uint8,
)

Intervals = tuple[Vector, Vector]  # the low and the high end of four intervals

_FOUR_BITS = uint64(15)
_interleaved = shuffle(0, 4, 1, 5, 2, 6, 3, 7)


@bare_kernel
def _find_varying(bodies: Bodies, pairs: int) -> int:
    count, kinds = bodies.count, bodies.kind
    if pairs < count // 2:  # too few to repay a look
        return _ALL_VARYING
    varying = RADIUS * may_vary(bodies.radius, count, pairs)
    if may_vary(kinds, count, pairs) or kinds[0] != CIRCLE:
        varying |= KIND
        varying |= HALF_SIZE * may_vary(bodies.half_size, count, pairs)
        varying |= ROTATION * may_vary(bodies.rotation, count, pairs)
        slanted = 0
        for row in range(uint64(count)):
            slanted += (kinds[row] == POLYGON) | (kinds[row] == BOX) & (bodies.rotation[row, 1] != 0)
        varying |= MANY_SLANTED * (16 * slanted > count)
    return varying


@inline
def _gather(column: Array, rows: Places) -> Vector:
    return pack((column[rows[0]], column[rows[1]], column[rows[2]], column[rows[3]]))


@inline
def _rows_in(varying: int, column: int, rows: Places) -> Places:
    """The rows to read in a column. If it does not vary, row 0 will do, and stays in the cache."""
    kept = uint64(-(varying & column != 0))
    return rows[0] & kept, rows[1] & kept, rows[2] & kept, rows[3] & kept


@inline
def _cores(bodies: Bodies, rows: Places, varying: int) -> tuple[Intervals, Intervals, int]:
    """The cores' spans in x and in y, and a bit for each core that is not upright."""
    kind, position, half_size, rotation = bodies.kind, bodies.position, bodies.half_size, bodies.rotation
    x, y = gather_vectors(position, rows)
    kinds = _gather(kind, rows) if varying & KIND else splat(uint8(CIRCLE), BATCH)
    if bits(kinds != CIRCLE) == 0:
        return (x, x), (y, y), uint64(0)
    sized, turned = _rows_in(varying, HALF_SIZE, rows), _rows_in(varying, ROTATION, rows)
    half_x, half_y = gather_vectors(half_size, sized)
    slanted = bits((kinds == POLYGON) | ((kinds != CIRCLE) & (gather_vectors(rotation, turned)[1] != 0.0)))
    return (x - half_x, x + half_x), (y - half_y, y + half_y), slanted


@inline
def _gaps(a: Intervals, b: Intervals) -> tuple[Vector, Vector]:
    ahead, behind = b[0] - a[1], a[0] - b[1]
    return maximum(ahead, behind), where(ahead >= behind, splat(1.0, BATCH), -1.0)


@inline
def _middles(a: Intervals, b: Intervals, normal: Vector, radius_a: Vector, radius_b: Vector) -> Vector:
    """The middle of the cores' overlap or gap, with each core swollen by its radius along the normal."""
    share = maximum(normal, 0.0 - normal)
    swell_a, swell_b = share * radius_a, share * radius_b
    return 0.5 * (maximum(a[0] - swell_a, b[0] - swell_b) + minimum(a[1] + swell_a, b[1] + swell_b))


@inline
def _upright_contacts(
    bodies: Bodies, a: Places, b: Places, varying: int
) -> tuple[int, Vector, Vector, Vector, Vector, Vector]:
    """A bit for each pair that is not for this test; then separation, normal x and y, point x and y."""
    a_x, a_y, slanted_a = _cores(bodies, a, varying)
    b_x, b_y, slanted_b = _cores(bodies, b, varying)
    radius_a = radius_b = splat(bodies.radius[0], BATCH)
    if varying & RADIUS:
        radius_a, radius_b = _gather(bodies.radius, a), _gather(bodies.radius, b)
    gap_x, side_x = _gaps(a_x, b_x)
    gap_y, side_y = _gaps(a_y, b_y)
    at_corner, square = (gap_x > 0.0) & (gap_y > 0.0), gap_x * gap_x + gap_y * gap_y
    gap = maximum(gap_x, gap_y)
    normal_x, normal_y = where(gap_x >= gap_y, side_x, 0.0), where(gap_x >= gap_y, 0.0, side_y)
    if not varying & KIND or bits(at_corner):
        gap = where(at_corner, sqrt(square), gap)
        normal_x = where(at_corner, side_x * gap_x / gap, normal_x)
        normal_y = where(at_corner, side_y * gap_y / gap, normal_y)
    x, y = _middles(a_x, b_x, normal_x, radius_a, radius_b), _middles(a_y, b_y, normal_y, radius_a, radius_b)
    unfit = slanted_a | slanted_b | bits(at_corner & (square <= LEAST_SQUARE))
    return unfit, gap - (radius_a + radius_b), normal_x, normal_y, x, y


@inline
def _half(halves: Words, at: int) -> int:
    return uint64(halves[uint64(at)])


@inline
def _four_pairs(halves: Words, start: int) -> tuple[Places, Places]:
    """The first and the second rows of four keys, from `start` on, that are viewed as their halves."""
    at = 2 * start
    firsts = _half(halves, at + 1), _half(halves, at + 3), _half(halves, at + 5), _half(halves, at + 7)
    return firsts, (_half(halves, at), _half(halves, at + 2), _half(halves, at + 4), _half(halves, at + 6))


@inline
def _fetch_bodies(bodies: Bodies, rows: Words, varying: int) -> None:
    """Start loading the shapes of pairs to come, if the world is too large for the cache."""
    for row in rows[: len(rows) * (bodies.count > _MOST_IN_CACHE)]:
        prefetch(bodies.position, 2 * int64(row))
        if varying & RADIUS:
            prefetch(bodies.radius, int64(row))
        if varying & HALF_SIZE:
            prefetch(bodies.half_size, 2 * int64(row))


@inline
def _flagged_first(values: Vector, flags: int) -> Vector:
    order = convert(load(_FLAGGED_FIRST, flags * uint64(2 * BATCH), 8), uint32)
    return reinterpret(permute(reinterpret(values, uint32), order), float64)


@bare_kernel
def _through_outer_side(bodies: Bodies, a: Shape, b: Shape, line: Line) -> Line:
    """In place of a `line` out of a seam, the shortest through a side of that piece which is none."""
    vertices, best = bodies.vertices, -math.inf
    piece, sign = (a, 1.0) if faces_internal_edge(bodies, a, line[1], line[2]) else (b, -1.0)
    for side in range(piece.corners):
        x, y = corner(piece, side, vertices)
        end_x, end_y = corner(piece, (side + 1) % piece.corners, vertices)
        scale = sign / length(end_x - x, end_y - y)
        x, y = scale * (end_y - y), scale * (x - end_x)
        gap = min(gap_along(a, b, x, y, vertices), 0.0)
        if gap > best and not bodies.is_internal_edge[piece.first + side]:
            line, best = (gap, x, y), gap
    return line


@bare_kernel
def _measure_singly(bodies: Bodies, keys: Bits, flags: int, block: Record) -> tuple[int, int]:
    """Fill in the flagged places of `block`. Returns bits for those that touch, and for those on a seam."""
    touching = on_seam = uint64(0)
    while flags:
        at = lowest_bit(flags)
        flags &= flags - uint64(1)
        first, second = halves_of(keys[at])
        a, b = shape_of(bodies, first), shape_of(bodies, second)
        separation, x, y = contact_between(a, b, bodies.vertices)
        if separation <= 0:
            touching |= uint64(1) << at
            block.x[at], block.y[at] = contact_point(a, b, x, y, bodies.vertices)
            if faces_internal_edge(bodies, a, x, y) or faces_internal_edge(bodies, b, -x, -y):
                on_seam |= uint64(1) << at
                separation, x, y = _through_outer_side(bodies, a, b, (separation, x, y))
            block.separation[at], block.normal_x[at], block.normal_y[at] = separation, x, y
    return touching, on_seam


@inline
def _measure_upright(bodies: Bodies, count: int, varying: int, block: Record) -> tuple[int, int]:
    """Fill `block` for circles and upright boxes. Returns bits for those that touch, and for other pairs."""
    touching = others = uint64(0)
    for start in range(0, count, BATCH):
        a, b = _four_pairs(block.rows[:], start)
        unfit, separation, normal_x, normal_y, x, y = _upright_contacts(bodies, a, b, varying)
        store(block.separation, start, separation)
        store(block.normal_x, start, normal_x)
        store(block.normal_y, start, normal_y)
        store(block.x, start, x)
        store(block.y, start, y)
        touching |= bits(separation <= 0.0) << uint64(start)
        others |= unfit << uint64(start)
    real = ~uint64(0) >> uint64(_BLOCK - count)
    return touching & ~others & real, others & real


@inline
def _append_four(block: Record, start: int, flags: int, sections: Sections, report: Ints, place: int) -> None:
    """Write the flagged ones of four contacts, without a branch. Adding zero turns -0.0 into 0.0."""
    floats = report.view(np.float64)
    normal_x = _flagged_first(load(block.normal_x, start, BATCH), flags) + 0.0
    normal_y = _flagged_first(load(block.normal_y, start, BATCH), flags) + 0.0
    x = _flagged_first(load(block.x, start, BATCH), flags) + 0.0
    y = _flagged_first(load(block.y, start, BATCH), flags) + 0.0
    separation = _flagged_first(load(block.separation, start, BATCH), flags)
    store(floats, sections.normals + 2 * place, _interleaved(normal_x, normal_y))
    store(floats, sections.points + 2 * place, _interleaved(x, y))
    store(floats, sections.depths + place, 0.0 - separation)
    store(floats, sections.shapes + place, _flagged_first(load(block.shapes, start, BATCH), flags))
    store(report.view(np.uint8), 8 * sections.kinds + place, splat(uint8(TOUCH), BATCH))


@bare_kernel
def _measure_contacts(bodies: Bodies, keys: Bits, varying: int, report: Ints, place: int) -> int:
    """List the keys whose shapes touch, from a `place` in the report on. Returns the place after them.

    It writes all that `copy_contact` copies, but for times and impulses. It may spoil the rows up to
    `place + len(keys)`, rounded up to a whole four of keys.
    """
    block, halves, sections = local(_MEASURES), keys.view(np.uint32), report_sections(report[ROOM])
    kinds = report[sections.kinds :].view(np.uint8)
    for first in range(0, len(keys), _BLOCK):
        # Find the bodies of a block of keys.
        count = min(len(keys) - first, _BLOCK)
        for at in range(count & -BATCH, count + BATCH - 1 & -BATCH):
            block.shapes[at] = keys[first + min(at, count - 1)]
        for at in range(0, count, BATCH):
            some = load(keys, first + at, BATCH) if at + BATCH <= count else load(block.shapes, at, BATCH)
            store(block.shapes, at, some)
            rows = reinterpret(some, uint32)
            if has_compounds(bodies):
                rows = reinterpret(gather(bodies.owner, rows), uint32)
            store(block.rows, 2 * at, rows)
        _fetch_bodies(bodies, halves[2 * (first + _BLOCK) : 2 * (first + 2 * _BLOCK)], varying)

        # Measure four pairs at once where that is possible, and the others one by one.
        if varying & (KIND | RADIUS):
            touching, others = _measure_upright(bodies, count, varying, block)
        else:  # the compiler drops all that equal circles do not need
            touching, others = _measure_upright(bodies, count, int64(0), block)
        more, on_seam = _measure_singly(bodies, keys[first:], others, block) if others else (others, others)
        touching |= more

        # Append those that touch, and mark those on a seam.
        first_place = place
        for start in range(0, count, BATCH):
            flags = touching >> uint64(start) & _FOUR_BITS
            _append_four(block, start, flags, sections, report, place)
            place += int64(count_bits(flags))
        while on_seam:
            before = (uint64(1) << lowest_bit(on_seam)) - uint64(1)
            kinds[first_place + int64(count_bits(touching & before))] = INTERNAL_EDGE
            on_seam &= on_seam - uint64(1)
    return place


@inline
def _keep_fours(bodies: Bodies, keys: Bits, varying: int, kept: Floats, count: int) -> int:
    halves, block = keys.view(np.uint32), local(_MEASURES)
    for start in range(0, len(keys) - BATCH + 1, BATCH):
        _fetch_bodies(bodies, halves[2 * (start + _BLOCK) : 2 * (start + _BLOCK + BATCH)], varying)
        a, b = _four_pairs(halves, start)
        others, separation = _upright_contacts(bodies, a, b, varying)[:2]
        touching = bits(separation <= 0.0) & ~others
        if others:
            touching |= _measure_singly(bodies, keys[start:], others, block)[0]
        store(kept, count, _flagged_first(load(keys, start, BATCH), touching))
        count += int64(count_bits(touching))
    return count


@bare_kernel
def _keep_touching(bodies: Bodies, keys: Bits, varying: int, kept: Bits, count: int) -> int:
    """Append to the first `count` of `kept` the keys whose shapes touch, in a world without compounds."""
    if varying & (KIND | RADIUS):
        count = _keep_fours(bodies, keys, varying, kept.view(np.float64), count)
    else:  # as in `_measure_contacts`
        count = _keep_fours(bodies, keys, int64(0), kept.view(np.float64), count)
    for at in range(len(keys) & -BATCH, len(keys)):
        kept[count] = keys[at]
        count += int64(_measure_singly(bodies, keys[at:], uint64(1), local(_MEASURES))[0])
    return count


@bare_kernel
def _move_down(report: Ints, start: int, stop: int, place: int) -> None:
    for at in range(start, stop if place < start else start):
        copy_contact(report, at, report, place + at - start)


def _pairs_per_piece(bodies: Bodies) -> int:
    return BATCH * max(_PAIRS_PER_PIECE // BATCH // bodies.most_corners, 1)


def _find_contacts(bodies: Bodies, keys: Bits, varying: int, report: Ints) -> int:
    """`_measure_contacts` from the start of a report with room for all keys: on threads, and paced."""
    size = _pairs_per_piece(bodies)
    starts, count = range(0, len(keys), size), 0
    if len(starts) > 1 and get_num_threads() == 1:
        for start in starts:
            count = _measure_contacts(bodies, keys[start : start + size], varying, report, count)
        return count

    # Each piece starts at the place of its first key, which leaves gaps to close.
    stops = run_pieces(
        lambda start: _measure_contacts(bodies, keys[start : start + size], varying, report, start), starts
    )
    for start, stop in zip(starts, stops, strict=True):
        _move_down(report, start, stop, count)
        count += stop - start
    return count


def affordable_candidates(find: Callable[[int], Bits], shapes: int, max_pairs: int, cost: int) -> Bits:
    """`find(limit)`, for a call in which a pair takes `cost` times the memory that it takes in a search.

    Past a few pairs for each dynamic shape, that call gets only its share of the default `max_pairs`, or of
    a larger one.
    """
    allowed = max(max_pairs, MAX_PAIRS)
    most = _PAIRS_PER_SHAPE * shapes + allowed // cost
    try:
        return find(min(most, max_pairs))
    except TooManyPairs:
        if most >= max_pairs:
            raise
    raise TooManyPairs(
        f"more than {most:,} pairs of shapes may meet, all that max_pairs={allowed:,} allows, "
        f"since each counts as {cost}; spread the bodies out, or raise max_pairs"
    )


def _shapes_in(report: Ints) -> Bits:
    sections = sections_for(report.item(ROOM))
    return report[sections.shapes : sections.kinds].view(np.uint64)


def _list_unmeasured(bodies: Bodies, keys: Bits, varying: int, report: Ints) -> int:
    """`_find_contacts` for keys in any order, which writes only the sorted keys."""
    shapes, size, count = _shapes_in(report), _pairs_per_piece(bodies), 0
    for start in range(0, len(keys), size):
        count = _keep_touching(bodies, keys[start : start + size], varying, shapes, count)
    sort_keys(shapes[:count], bodies.shape_count)
    return count


@bare_kernel
def measure_row(bodies: Bodies, report: Ints, place: int) -> None:
    """Measure one listed pair where it is. One that rests on a thin body's skin gets depth 0."""
    sections, floats = report_sections(report[ROOM]), report.view(np.float64)
    first, second = halves_of(uint64(report[sections.shapes + place]))
    a, b, kind = shape_of(bodies, first), shape_of(bodies, second), TOUCH
    separation, x, y = contact_between(a, b, bodies.vertices)
    store(floats, sections.points + 2 * place, pack(contact_point(a, b, x, y, bodies.vertices)) + 0.0)
    if faces_internal_edge(bodies, a, x, y) or faces_internal_edge(bodies, b, -x, -y):
        (separation, x, y), kind = _through_outer_side(bodies, a, b, (separation, x, y)), INTERNAL_EDGE
    store(floats, sections.normals + 2 * place, pack((x, y)) + 0.0)
    floats[sections.depths + place] = 0.0 - min(separation, 0.0)
    report.view(np.uint8)[8 * sections.kinds + place] = kind


@bare_kernel
def measure_unmeasured(bodies: Bodies, report: Ints, count: int) -> None:
    kinds = report[report_sections(report[ROOM]).kinds :].view(np.uint8)
    for place in range(count):
        if kinds[place] == UNMEASURED:
            measure_row(bodies, report, place)


@bare_kernel
def _copy_poses(bodies: Bodies, poses: Floats) -> None:
    """Lay the positions, the radii, and if there is room the half sizes and rotations, end to end."""
    count = bodies.count
    for at in range(uint64(count)):
        store(poses, 2 * at, load(bodies.position, 2 * at, 2))
        poses[uint64(2 * count) + at] = bodies.radius[at]
    for at in range(uint64(count if len(poses) > 3 * count else 0)):
        store(poses, 3 * count + 2 * int64(at), load(bodies.half_size, 2 * at, 2))
        store(poses, 5 * count + 2 * int64(at), load(bodies.rotation, 2 * at, 2))


def later_measurement(bodies: Bodies, varying: int = _ALL_VARYING) -> Measurement:
    """A function that measures the contacts of a report as the bodies lie now."""
    count, shapes, most_corners = bodies.count, bodies.shape_count, bodies.most_corners
    poses = np.empty((7 if varying & KIND else 3) * count)
    _copy_poses(bodies, poses)
    kind, owner = bodies.kind, bodies.owner  # these five need no copy, since they are only appended to
    outline, vertices, is_internal_edge = bodies.outline, bodies.vertices, bodies.is_internal_edge

    def measure(report: Ints) -> None:
        copy = Bodies(count=count, shape_count=shapes, most_corners=most_corners, kind=kind, owner=owner)
        copy.outline, copy.vertices, copy.is_internal_edge = outline, vertices, is_internal_edge
        copy.position, copy.radius = poses[: 2 * count].reshape(-1, 2), poses[2 * count : 3 * count]
        if varying & KIND:
            copy.half_size, copy.rotation = poses[3 * count :].reshape(2, -1, 2)
        if report.item(IS_TIMED):  # a step's report, which has impacts among its contacts
            measure_unmeasured(copy, report, report.item(COUNT))
        else:
            _find_contacts(copy, _shapes_in(report)[: report.item(COUNT)].copy(), varying, report)

    return measure


@bare_kernel
def _report_at_once(bodies: Bodies, keys: Bits, report: Ints) -> None:
    count = _measure_contacts(bodies, keys, _find_varying(bodies, len(keys)), report, 0)
    close_report(bodies, report, count)


def collide(store: Store, max_pairs: int) -> Contacts:
    """`Contacts` is made before its report is closed, since Ctrl-C after that would lose the events."""
    bodies = store.bodies
    is_small = bodies.count <= _MOST_IN_CACHE
    sweep_in_place(bodies)
    keys = affordable_candidates(
        lambda limit: find_candidates(store, limit, is_small), bodies.swept.size, max_pairs, _COST_OF_CONTACT
    )
    of_characters = count_character_contacts(bodies, bodies.last_dt)
    has_repeats = of_characters or has_compounds(bodies)  # a pair of bodies may be listed more than once
    report = new_report(bodies, len(keys) + of_characters)
    if is_small and not has_repeats and len(keys) * bodies.most_corners <= _PAIRS_PER_PIECE:
        contacts = Contacts(report)
        _report_at_once(bodies, keys, report)
        return contacts

    varying, measure = _find_varying(bodies, len(keys)), None
    if is_small or has_repeats or varying & MANY_SLANTED:
        if not is_small:
            sort_keys(keys, bodies.shape_count)
        count = _find_contacts(bodies, keys, varying, report)
    else:
        count, measure = _list_unmeasured(bodies, keys, varying, report), later_measurement(bodies, varying)
    if of_characters:
        count = list_character_contacts(bodies, report, count, bodies.last_dt)
    if has_repeats:
        by_shape, report = report, new_report(bodies, count)
        count = merge_contacts(bodies, by_shape, count, report)
    contacts = Contacts(report, measure)
    close_report(bodies, report, count)
    return contacts
