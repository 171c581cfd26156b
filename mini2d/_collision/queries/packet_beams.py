"""One packet's beams against its candidates, in bundles of up to 64 and four beams at a time.

A bearing is a rough angle: it rises with the true one, and wraps round as a uint16 does. So a few
instructions tell which beams may reach a disc or a side, in whatever order they come. The exact test then
does `cast_ray`'s own arithmetic, so its distances are the same to the bit. A beam for which rounding might
take `cast_ray` down another branch is only marked as in doubt, for the caller to cast alone.
"""

import math

import numpy as np
from numba import float32, float64, int32, int64, uint16, uint32, uint64

from mini2d._collision.bodies import Bodies, Queries, shape_of
from mini2d._collision.queries.packet_candidates import BLUR, ROUGH_FURTHER, magnitude, margin_of
from mini2d._geometry.distance import contact_between
from mini2d._geometry.shapes import Shape
from mini2d._inputs.rays import aim
from mini2d._runtime.compile import bare_kernel, inline
from mini2d._runtime.lanes import LANES
from mini2d._runtime.types import Floats, Ints, Record
from mini2d._runtime.vector import (
    Vector,
    bits,
    convert,
    count_bits,
    load,
    lowest_bit,
    maximum,
    minimum,
    reinterpret,
    shuffle,
    splat,
    sqrt,
    store,
    where,
)
from mini2d._spatial.collect import counting_from, hits_first
from mini2d._spatial.entries import FARTHEST, lanes_before
from mini2d._spatial.heap import NO_ROW

BUNDLE = 64  # beams whose flags fill a word
_PER_RADIAN = 11_000.0  # no radian spans more bearings

_EIGHTH_TURN = float(1 << 13)

BEAMS = np.dtype(
    [
        *[(name, "f8", BUNDLE) for name in ("dx", "dy", "speed", "unit_x", "unit_y", "reach")],
        ("bearing", "i4", BUNDLE),
        *[(name, "u2", BUNDLE // 4) for name in ("arc_start", "arc_width")],  # around each four beams
        ("first", "i8"),  # the row of the directions that these were aimed from
        ("count", "i8"),
        ("blanks", "u8"),  # a bit for each zero direction
        ("fours", "u8"),  # a bit for each four beams that are there
        ("padding", "i8", 4),  # to whole cache lines
    ],
    align=True,
)

IN_DOUBT = -2  # in place of a shape

FIRSTS = np.dtype([("distance", "f8", BUNDLE), ("shape", "f8", BUNDLE)])  # the best hit of each beam so far

_SPARE = 4  # bearings at each end of an arc, for rounding
_ALL_ROUND = 32_000  # in place of half an arc: every beam

View = tuple[float, float, float]  # a packet's origin and reach, in the candidates's rough coordinates
Ignored = tuple[int, int, int]  # a packet's first ignored id or -1, and the span of the others in `ignored`


_first, _second, _third, _fourth = (shuffle(*range(place, BUNDLE, 4)) for place in range(4))
_xs, _ys = (shuffle(*range(axis, 2 * LANES, 2)) for axis in range(2))


@inline
def _shrinker(sizes: Vector) -> Vector:
    """The powers of two that bring each size, of 1e-300 or more, to between a half and 1."""
    return reinterpret((2045 << 52) - (reinterpret(sizes, int64) & 2047 << 52), float64)


@inline
def _bearings(x: Vector, y: Vector) -> Vector:
    """Those of float32 vectors, as int32 that are right to within 2. A zero vector gets any."""
    across, up = magnitude(x), magnitude(y)
    lean = (across - up) / (across + up + 1e-30)
    to_upright = (lean * lean * (-0.24 * _EIGHTH_TURN) + 1.24 * _EIGHTH_TURN) * lean + _EIGHTH_TURN
    angle = where(x < 0.0, to_upright, 0.0 - to_upright) + 2 * _EIGHTH_TURN
    return convert(where(y < 0.0, 8 * _EIGHTH_TURN - angle, angle), int32)


@inline
def _fours_within(beams: Record, start: int, width: int) -> int:
    """A bit for each four beams that may have a bearing from `start` to `width` more."""
    starts = load(beams.arc_start, 0, 16)
    return bits((starts - start <= width) | (start - starts <= load(beams.arc_width, 0, 16))) & beams.fours


@inline
def _find_arcs(beams: Record) -> None:
    every = load(beams.bearing, 0, BUNDLE)
    first = _first(every, every)
    least = most = first & 0
    for other in (_second(every, every), _third(every, every), _fourth(every, every)):
        turn = (other - first) << 16 >> 16  # the short way round
        least, most = minimum(least, turn), maximum(most, turn)
    store(beams.arc_start, 0, convert(first + least, uint16))
    store(beams.arc_width, 0, convert(most - least, uint16))
    beams.fours = (1 << (beams.count + 3 >> 2)) - 1


@inline
def _aim_block(directions: Floats, row: int, beams: Record, at: int) -> int:
    """`aim` for eight. Returns bits for those that it cannot serve: tiny, or along an axis."""
    pairs = load(directions, 2 * row, 16)
    dx, dy = _xs(pairs, pairs), _ys(pairs, pairs)
    largest = maximum(magnitude(dx), magnitude(dy))
    dx, dy = dx * _shrinker(largest), dy * _shrinker(largest)
    store(beams.dx, at, dx)
    store(beams.dy, at, dy)
    store(beams.speed, at, sqrt(dx * dx + dy * dy))
    return bits((minimum(magnitude(dx), magnitude(dy)) == 0.0) | (largest < 1e-300))


@bare_kernel
def aim_beams(directions: Floats, reaches: Floats, first: int, count: int, beams: Record) -> None:
    """`reaches` has one for each direction, or none."""
    beams.first, beams.count, beams.blanks = first, count, 0
    whole = count & -LANES
    left = ((uint64(1) << uint64(count - whole)) - uint64(1)) << uint64(whole & BUNDLE - 1)
    for at in range(0, whole, LANES):
        left |= _aim_block(directions, first + at, beams, at) << uint64(at)
    if whole < count:
        for values in (beams.dx, beams.dy, beams.speed):
            store(values, whole, splat(1.0, LANES))
    while left:
        beam, left = lowest_bit(left), left & left - uint64(1)
        dx, dy, speed = aim(directions[first + int64(beam), 0], directions[first + int64(beam), 1])
        beams.dx[beam], beams.dy[beam], beams.speed[beam] = dx, dy, speed
        beams.blanks |= uint64(dx == 0 and dy == 0) << beam
    for at in range(0, count, LANES):
        dx, dy, speed_of = load(beams.dx, at, LANES), load(beams.dy, at, LANES), load(beams.speed, at, LANES)
        store(beams.unit_x, at, dx / speed_of)
        store(beams.unit_y, at, dy / speed_of)
        store(beams.bearing, at, _bearings(convert(dx, float32), convert(dy, float32)))
        store(beams.reach, at, splat(FARTHEST, LANES))
    for place in range(count, count + 3 & -4):
        beams.bearing[place] = beams.bearing[count - 1]
    _find_arcs(beams)
    for place in range(count if len(reaches) else 0):
        beams.reach[place] = min(reaches[first + place], FARTHEST)


@inline
def _ignored_by(queries: Queries, packet: int) -> Ignored:
    each = queries.ignored_each
    first = min(packet * each, len(queries.ignored) - each)
    return queries.ignored[uint64(first)] if each else -1, first + 1, first + each


@inline
def _unignored(ids: Ints, at: int, count: int, queries: Queries, ignored: Ignored) -> int:
    """A bit for each of a block of the first `count` ids that is not ignored."""
    some, (first, place, stop) = load(ids, at, LANES), ignored
    kept = lanes_before(at, count) & bits(some != first)
    while place < stop:
        kept, place = kept & bits(some != queries.ignored[uint64(place)]), place + 1
    return kept


@bare_kernel
def _shape_around(bodies: Bodies, start: Shape, shapes: Floats, flags: int) -> int:
    """The lowest flagged shape that holds `start`, `NO_ROW` if none, or `IN_DOUBT` if it is on a surface."""
    lowest = int64(NO_ROW)
    while flags:
        number, flags = int64(shapes[lowest_bit(flags)]), flags & flags - 1
        shape = shape_of(bodies, number)
        separation = contact_between(shape, start, bodies.vertices)[0]
        margin = margin_of(shape, start.radius, bodies.vertices)
        if separation <= margin:
            lowest = min(lowest, number if separation < -margin else IN_DOUBT)
    return lowest


@inline
def _keep(places: Ints, count: int, at: int, hits: int) -> int:
    store(places, count, hits_first(counting_from(uint32(at)), hits))
    return count + int64(count_bits(hits))


@inline
def _store_arcs(starts: Ints, widths: Ints, at: int, right: Vector, left: Vector, spare: Vector) -> None:
    store(starts, at, convert(right - spare, uint16))
    store(widths, at, convert(where(spare < _ALL_ROUND, left - right + spare + spare, -1), uint16))


@inline
def _see_discs(
    bodies: Bodies, queries: Queries, ignored: Ignored, start: Shape, view: View, near: Record
) -> int:
    for at in range(0, near.discs, LANES):
        x, y = load(near.rough_x, at, LANES) - view[0], load(near.rough_y, at, LANES) - view[1]
        radius, distance = load(near.rough_radius, at, LANES), sqrt(x * x + y * y)
        sine, middle = radius / distance, _bearings(x, y)
        half = where(
            sine < 1.0, (sine * sine * (0.571 * _PER_RADIAN) + _PER_RADIAN) * sine, _ALL_ROUND
        )  # over the arcsine
        _store_arcs(near.disc_bearing, near.disc_arc, at, middle, middle, convert(half, int32) + _SPARE)
        near.flags[uint64(at)] = bits(distance <= radius + view[2]) | bits(distance <= radius) << uint64(
            LANES
        )
    count, around = int64(0), int64(NO_ROW)
    for at in range(0, near.discs, LANES):
        flags, unignored = near.flags[uint64(at)], _unignored(near.disc_id, at, near.discs, queries, ignored)
        count, close = (
            _keep(near.seen_discs, count, at, flags & unignored),
            flags >> uint64(LANES) & unignored,
        )
        if close:
            around = min(around, _shape_around(bodies, start, near.disc_shape[at:], close))
    near.discs_seen = count
    return around


@inline
def _see_sides(queries: Queries, ignored: Ignored, view: View, near: Record) -> None:
    """Those that face away are left out."""
    for at in range(0, near.sides, LANES):
        x, y = load(near.rough_start_x, at, LANES) - view[0], load(near.rough_start_y, at, LANES) - view[1]
        end_x, end_y = (
            load(near.rough_end_x, at, LANES) - view[0],
            load(near.rough_end_y, at, LANES) - view[1],
        )
        normal_x, normal_y = load(near.rough_normal_x, at, LANES), load(near.rough_normal_y, at, LANES)
        depth, error = normal_x * x + normal_y * y, load(near.rough_error, at, LANES)
        beside = maximum(maximum(normal_x * y - normal_y * x, normal_y * end_x - normal_x * end_y), 0.0)
        furthest = error + view[2]
        near.flags[uint64(at)] = bits(
            (depth <= error) & (depth * depth + beside * beside <= furthest * furthest)
        )
        share = error / minimum(magnitude(x) + magnitude(y), magnitude(end_x) + magnitude(end_y))
        spare = convert(where(share < 0.2, share * (3 * _PER_RADIAN), _ALL_ROUND), int32) + _SPARE
        _store_arcs(near.side_bearing, near.side_arc, at, _bearings(end_x, end_y), _bearings(x, y), spare)
    count = int64(0)
    for at in range(0, near.sides, LANES):
        hits = near.flags[uint64(at)] & _unignored(near.side_id, at, near.sides, queries, ignored)
        count = _keep(near.seen_sides, count, at, hits)
    near.sides_seen = count


@inline
def look_around(
    bodies: Bodies, queries: Queries, packet: int, start: Shape, reach: float, near: Record
) -> int:
    """List the discs and sides in a packet's range, with their arcs. Returns what `_shape_around` does."""
    ignored, scale = _ignored_by(queries, packet), near.scale
    x, y = (start.x - near.middle_x) * scale, (start.y - near.middle_y) * scale
    view = float32(x), float32(y), float32(min(reach * scale * ROUGH_FURTHER, 1e3))
    around = _see_discs(bodies, queries, ignored, start, view, near)
    for at in range(0, near.hulls, LANES):
        is_past = (load(near.xmin, at, LANES) <= start.x) & (load(near.ymin, at, LANES) <= start.y)
        close = bits(
            is_past & (load(near.xmax, at, LANES) >= start.x) & (load(near.ymax, at, LANES) >= start.y)
        )
        close &= _unignored(near.hull_id, at, near.hulls, queries, ignored)
        if close:
            around = min(around, _shape_around(bodies, start, near.hull_shape[at:], close))
    _see_sides(queries, ignored, view, near)
    return around


@inline
def _offer(firsts: Record, at: int, distances: Vector, shape: float) -> None:
    """Adding zero keeps LLVM from using masked stores, which take some processors ten times as long."""
    best, first = load(firsts.distance, at, 4), load(firsts.shape, at, 4)
    wins = (distances < best) | ((distances == best) & (first > shape))
    store(firsts.distance, at, minimum(distances, best) + 0.0)
    store(firsts.shape, at, where(wins, shape, first) + 0.0)


@inline
def _list_meetings(near: Record, beams: Record) -> int:
    """List each seen disc with each four beams that may reach it, and count those, with few branches."""
    count = uint64(0)
    for index in range(uint64(near.discs_seen)):
        disc = near.seen_discs[index]
        fours = _fours_within(beams, near.disc_bearing[disc], near.disc_arc[disc])
        at, count = count, count + count_bits(fours)
        while True:
            for _ in range(4):
                near.meetings[at] = uint64(disc) << uint64(8) | lowest_bit(fours)
                fours &= fours - uint64(1)
                at += uint64(1)
            if not fours:
                break
    return count


@inline
def _meet_disc(near: Record, disc: int, at: int, start: Shape, beams: Record, firsts: Record) -> None:
    """Cast the four beams from `at` on."""
    x = near.disc_x[disc] - start.x + near.disc_corner_x[disc]
    y = near.disc_y[disc] - start.y + near.disc_corner_y[disc]
    radius, speed = near.disc_radius[disc], load(beams.speed, at, 4)
    aside = (load(beams.dx, at, 4) * y - load(beams.dy, at, 4) * x) / speed
    back = sqrt((radius - aside) * (radius + aside))  # NaN for a miss
    time = (load(beams.unit_x, at, 4) * x + load(beams.unit_y, at, 4) * y - back) / speed
    _offer(firsts, at, where(time > 0.0, time * speed, math.inf), near.disc_shape[disc])


@inline
def _meet_side(near: Record, side: int, fours: int, start: Shape, beams: Record, firsts: Record) -> int:
    """Returns bits for the beams in doubt: those that pass near an end, or whose time might be clamped.

    `cast_ray` keeps a time between those of the two ends. Rounding can take it outside only for a beam that
    meets a slanted side squarely, so that the two are about equal.
    """
    shift_x, shift_y, radius = (
        near.side_x[side] - start.x,
        near.side_y[side] - start.y,
        near.side_radius[side],
    )
    x, y = shift_x + near.start_x[side], shift_y + near.start_y[side]
    end_x, end_y = shift_x + near.end_x[side], shift_y + near.end_y[side]
    edge_x, edge_y, normal_x, normal_y = (
        near.dx[side],
        near.dy[side],
        near.normal_x[side],
        near.normal_y[side],
    )
    depth = edge_y * x - edge_x * y + radius * near.length[side]
    is_level = ((edge_x == 0) & (x == end_x)) | ((edge_y == 0) & (y == end_y))
    x, y, end_x, end_y = (
        x + radius * normal_x,
        y + radius * normal_y,
        end_x + radius * normal_x,
        end_y + radius * normal_y,
    )
    blur, doubts = (near.side_size[side] + abs(shift_x) + abs(shift_y)) * BLUR, uint64(0)
    shape = near.side_shape[side]
    while fours:
        at, fours = uint64(4) * lowest_bit(fours), fours & fours - uint64(1)
        time = depth / (edge_y * load(beams.dx, at, 4) - edge_x * load(beams.dy, at, 4))
        unit_x, unit_y = load(beams.unit_x, at, 4), load(beams.unit_y, at, 4)
        inward = minimum(unit_x * y - unit_y * x, unit_y * end_x - unit_x * end_y)
        margin = inward if is_level else inward * magnitude(unit_x * normal_y - unit_y * normal_x)
        is_clear = (margin > blur) & (time > 0.0)
        doubts |= (bits(inward >= -blur) ^ bits(is_clear)) << at
        _offer(firsts, at, where(is_clear, time * load(beams.speed, at, 4), math.inf), shape)
    return doubts


@inline
def cast_bundle(near: Record, start: Shape, reach: float, beams: Record, firsts: Record) -> int:
    """Fill in `firsts` from what the packet has seen. Returns bits for the beams in doubt."""
    doubts = beams.blanks
    for at in range(0, beams.count, LANES):
        store(firsts.distance, at, minimum(load(beams.reach, at, LANES), reach))
        store(firsts.shape, at, splat(float(NO_ROW), LANES))
    # All flags come first, so that the branches on them need not wait behind the divisions.
    meetings, sides = _list_meetings(near, beams), uint64(near.sides_seen)
    for index in range(sides):
        side = near.seen_sides[index]
        near.side_flags[index] = _fours_within(beams, near.side_bearing[side], near.side_arc[side])
    for index in range(meetings):
        meeting = uint64(near.meetings[index])
        _meet_disc(near, meeting >> uint64(8), uint64(4) * (meeting & uint64(255)), start, beams, firsts)
    for index in range(sides):
        doubts |= _meet_side(near, near.seen_sides[index], near.side_flags[index], start, beams, firsts)
    return doubts
