"""Ray packets: runs of beams that share an origin, a radius and a filter. They are cast in four stages.

1. Gather: neighbouring packets share one search for candidates, which are taken apart into discs and sides.
   Where too many are in range, a packet looks only as far as a horizon.
2. Look: each packet lists the discs and sides that it can see, and the arc of bearings that each covers.
3. Aim: its beams are taken in bundles, and each four of a bundle get an arc too.
4. Cast: a disc or a side is tested against the fours whose arcs meet its own.

The tests do `cast_ray`'s own arithmetic, so the distances are those of single rays, to the bit. A beam is
cast alone if it gets past the horizon, or is in doubt: rounding might take `cast_ray` down another branch.
The shapes that were hit are copied, and points and normals are worked out from the copies later, if ever.
"""

import math
import weakref

import numpy as np
from numba import float32, int32, int64, uint16, uint32, uint64

from mini2d._collision.bodies import Bodies, Queries, body_of, has_compounds, shape_of, vector_of
from mini2d._collision.proxies import proxies_of
from mini2d._collision.queries.batch import UNDER, Axes, filter_of, hides_trigger, ignored_span, run_queries
from mini2d._collision.queries.rays import aimed_ray, first_hit, record_surface, start_of
from mini2d._collision.store import Store
from mini2d._geometry.cast import cast_ray
from mini2d._geometry.distance import contact_between
from mini2d._geometry.shapes import (
    Shape,
    bounds,
    circle,
    core_bounds,
    is_circle,
    is_upright,
    length,
    rotated,
    unturned_corner,
)
from mini2d._inputs.rays import aim
from mini2d._runtime.kernels import bare_kernel, inline, kernel, part, pasted
from mini2d._runtime.lanes import LANES, first_at_least, value_for
from mini2d._runtime.limits import MAX_COORDINATE
from mini2d._runtime.structs import Struct, local, struct
from mini2d._runtime.threads import Lazy, run_spans
from mini2d._runtime.types import Array, Box, Boxes, Floats, Ints, Record, Records, Rows, Vectors
from mini2d._runtime.vector import (
    Vector,
    bits,
    convert,
    count_bits,
    load,
    lowest_bit,
    maximum,
    minimum,
    pack,
    prefetch,
    shuffle,
    splat,
    sqrt,
    store,
    where,
)
from mini2d._spatial.collect import Buffers, counting_from, hits_first, set_lanes
from mini2d._spatial.entries import (
    FARTHEST,
    PROXY,
    Entries,
    Filter,
    admitted,
    box_at,
    lanes_before,
    load_block,
    touching,
)
from mini2d._spatial.grid import CellRange, cell_range, fresh_lanes, without_repeats
from mini2d._spatial.heap import NO_HIT
from mini2d._spatial.table import (
    ProxySet,
    Table,
    charge_arena_visits,
    grids_for,
    leaves_below,
    without_tombstones,
)
from mini2d._spatial.walk import WALK, next_proxy, walk_around

Pair = tuple[float, float]

FEWEST_BEAMS = 6  # fewer are cast faster one by one

_BUNDLE = 64  # beams whose flags fill a word
_FOURS = _BUNDLE // 4
_MOST_WEIGHT = 2560  # of the shapes that are gathered at once. Each weighs its corners, and 2 more.
_FURTHER = 1 + 1e-6  # a ray that grazes a disc may be reported to stop this much short of it
_BLUR = 1e-12  # of a side's coordinates: well over what `cast_ray` takes for a corner


@struct
class Packets(Struct):
    """The beams of `Queries` whose rows are packets, and whose `count` is that of the beams."""

    starts: Ints  # the first beam of each packet, and then the number of beams
    directions: Vectors  # by beam, and then all over again, but only from where a packet starts
    given_directions: Vectors  # none, or one a beam, which are checked and copied to `directions` on the way
    has_bad_direction: bool

    # The results, by beam.
    shapes: Rows  # or -1
    distances: Floats
    # In a world with compounds: whether a beam was cast alone, and if so its time and its normal. A copy of
    # the piece that it has hit would not tell an internal edge from the surface.
    impacts: Boxes


def _fields(dtype: str, names: str, rows: int = _MOST_WEIGHT + 2 * LANES) -> list[tuple[str, str, int]]:
    return [(name, dtype, rows) for name in names.split()]


def _list_of(exact: str, rough: str = "") -> np.dtype:
    """Discs, sides or hulls. The number of a shape is a float, to go in vectors beside distances."""
    listed = _fields("f8", f"shape {exact}") + _fields("i8", "id") + _fields("f4", rough)
    # For the present packet: flags by block, arcs, and the list of those that it sees with their fours.
    view = (
        _fields("u1", "in_sight is_close")
        + _fields("u2", "arc_start arc_width")
        + _fields("u4", "seen fours")
    )
    counts = [("count", "i8"), ("seen_count", "i8"), ("padding", "i8", 2)]  # which keeps vectors aligned
    return np.dtype([*listed, *view, *counts], align=True)


# A ray's radius is added to a shape's, so a rounded polygon is a disc at each corner and its sides moved
# outward. Each exact number is kept as `cast_ray` would use it: a corner is taken from the shape's pivot.
# Rough ones are taken from the middle of the origins, scaled to under 1, and have room for every error.
_DISCS = _list_of("pivot_x pivot_y x y radius", "rough_x rough_y rough_radius")
_SIDES = _list_of(
    "pivot_x pivot_y x y end_x end_y dx dy length normal_x normal_y radius blur",
    "rough_x rough_y rough_end_x rough_end_y rough_normal_x rough_normal_y rough_error",
)
_HULLS = _list_of("xmin ymin xmax ymax")  # a ray that starts outside one is well clear of its shape

_TALLY = np.dtype([(name, "i8") for name in ("beams", "features", "outer_hits", "escapes")])
_CANDIDATES = np.dtype(
    [
        *_fields("f8", "scores"),
        *_fields("u4", "shapes"),
        *_fields("u4", "meetings", _FOURS * (_MOST_WEIGHT + LANES)),  # a disc * _FOURS + a four
        *_fields("f8", "first_distance first_shape", _BUNDLE),  # each beam's best hit so far
        ("discs", _DISCS),
        ("sides", _SIDES),
        ("hulls", _HULLS),
        ("tally", _TALLY),  # of the packets that share these candidates
        *[(name, "f8") for name in ("middle_x", "middle_y", "scale")],  # of the rough numbers
        ("horizon", "f8"),  # all that lies within it is here, if `is_gathered`
        ("around", "i8"),  # the lowest shape that holds the present origin, or NO_HIT
        ("is_gathered", "?"),
        ("is_in_doubt", "?"),  # as all the present packet's beams are, if its origin is on a surface
    ],
    align=True,
)
_BEAMS = np.dtype(
    [
        *_fields("f8", "dx dy speed unit_x unit_y", _BUNDLE),
        *_fields("i4", "bearing", _BUNDLE),
        *_fields("u2", "arc_start arc_width", _FOURS),
        ("first", "i8"),  # the row of the directions that these were aimed from
        ("count", "i8"),
        ("blanks", "u8"),  # a bit for each zero direction
        ("fours", "u8"),  # a bit for each four beams that are there
        ("padding", "i8", 4),  # to whole cache lines
    ],
    align=True,
)


# Gathering. A few shapes too many do no harm, nor does one twice.

_ENTRIES_PER_WEIGHT = 4  # that may be read in a table. Many are repeats, or are filtered out.
_LEAST_ROUGH = 1e-15  # whose square float32 still holds
_ROUGH_FURTHER = 1 + 3e-6  # as `_FURTHER`, with what float32 may hide
_LEAST_RADIUS = 1e-140  # the square of a smaller one may underflow

Owner = tuple[float, int]  # a shape's number, and its body's id


@inline
def _weight_of(shape: Shape) -> int:
    return 2 + shape.corners


@inline
def _margin(shape: Shape, ray_radius: float, vertices: Floats) -> float:
    """A ray that starts nearer than this to a shape's surface is in doubt."""
    size = shape.half_x + shape.half_y
    if shape.first >= 0:
        left, low, right, high = core_bounds(shape, vertices)
        size = max(-left, right) + max(-low, high)
    return 2e-7 * (size + shape.radius + ray_radius) + 1e-11 * (abs(shape.x) + abs(shape.y)) + 1e-138


@inline
def _add_disc(discs: Record, at: int, shape: Shape, corner: Pair, radius: float, owner: Owner) -> int:
    discs.pivot_x[at], discs.pivot_y[at] = shape.x, shape.y
    discs.x[at], discs.y[at] = corner
    discs.radius[at] = radius
    discs.shape[at], discs.id[at] = owner
    return at + uint64(1)


@inline
def _add_side(
    sides: Record, at: int, pivot: Pair, ends: tuple[Pair, Pair], edge: Pair, radius: float, owner: Owner
) -> int:
    """A zero edge faces no way, and leaves every beam that meets it in doubt."""
    ((x, y), (end_x, end_y)), (dx, dy) = ends, edge
    sides.pivot_x[at], sides.pivot_y[at] = pivot
    sides.x[at], sides.y[at], sides.end_x[at], sides.end_y[at] = x, y, end_x, end_y
    size = length(dx, dy)
    sides.dx[at], sides.dy[at], sides.length[at] = dx, dy, size
    sides.normal_x[at], sides.normal_y[at] = dy / max(size, 5e-324), -dx / max(size, 5e-324)
    sides.radius[at] = radius
    extent = abs(pivot[0]) + abs(pivot[1]) + abs(x) + abs(y) + abs(end_x) + abs(end_y) + radius
    sides.blur[at] = _BLUR * extent + 1e-139
    sides.shape[at], sides.id[at] = owner
    return at + uint64(1)


@inline
def _magnitude(values: Vector) -> Vector:
    return maximum(values, 0.0 - values)


@inline
def _size(x: Vector, y: Vector) -> Vector:
    return _magnitude(x) + _magnitude(y)


@inline
def _pair(xs: Floats, ys: Floats, at: int) -> tuple[Vector, Vector]:
    return load(xs, at, LANES), load(ys, at, LANES)


@inline
def _store_rough(xs: Floats, ys: Floats, at: int, x: Vector, y: Vector, scale: float) -> None:
    store(xs, at, convert(x * scale, float32))
    store(ys, at, convert(y * scale, float32))


@inline
def _roughen(near: Record, spread: float) -> None:
    """No origin is further than `spread` from the middle. A rough radius holds the `_margin` too."""
    discs, sides, scale = near.discs, near.sides, near.scale
    for at in range(0, discs.count, LANES):
        pivot_x, pivot_y = _pair(discs.pivot_x, discs.pivot_y, at)
        corner_x, corner_y = _pair(discs.x, discs.y, at)
        x, y = pivot_x - near.middle_x + corner_x, pivot_y - near.middle_y + corner_y
        error = 1e-6 * (_size(x, y) + _size(corner_x, corner_y) + spread) + 2e-11 * _size(pivot_x, pivot_y)
        radius = load(discs.radius, at, LANES) * _ROUGH_FURTHER + error + 2e-138
        _store_rough(discs.rough_x, discs.rough_y, at, x, y, scale)
        store(discs.rough_radius, at, convert(radius * scale + _LEAST_ROUGH, float32))
    for at in range(0, sides.count, LANES):
        x, y = load(sides.pivot_x, at, LANES) - near.middle_x, load(sides.pivot_y, at, LANES) - near.middle_y
        (start_x, start_y), (end_x, end_y) = _pair(sides.x, sides.y, at), _pair(sides.end_x, sides.end_y, at)
        normal_x, normal_y = _pair(sides.normal_x, sides.normal_y, at)
        radius = load(sides.radius, at, LANES)
        size = _size(x, y) + _size(start_x, start_y) + _size(end_x, end_y) + 2.0 * radius + spread
        error = 2e-6 * size + 2.0 * load(sides.blur, at, LANES)
        x, y = x + radius * normal_x, y + radius * normal_y
        _store_rough(sides.rough_x, sides.rough_y, at, x + start_x, y + start_y, scale)
        _store_rough(sides.rough_end_x, sides.rough_end_y, at, x + end_x, y + end_y, scale)
        _store_rough(sides.rough_normal_x, sides.rough_normal_y, at, normal_x, normal_y, 1.0)
        store(sides.rough_error, at, convert(error * scale + _LEAST_ROUGH, float32))


@bare_kernel
def _take_apart(
    bodies: Bodies, queries: Queries, near: Record, count: int, origins: Box, ray_radius: float, budget: int
) -> bool:
    """Returns whether the first `count` of `near.shapes` are within the budget."""
    vertices, hulls, discs, sides = bodies.vertices, uint64(0), uint64(0), uint64(0)
    middle_x, middle_y = 0.5 * (origins[0] + origins[2]), 0.5 * (origins[1] + origins[3])
    extent = spread = (origins[2] - origins[0]) + (origins[3] - origins[1])
    for number in near.shapes[:count]:
        if hides_trigger(bodies, queries, number):
            continue
        shape, owner = shape_of(bodies, number), (float(number), bodies.id[body_of(bodies, number)])
        budget -= _weight_of(shape)
        if budget < 0:
            return False

        # A circle is one disc.
        radius = ray_radius + shape.radius
        if is_circle(shape) and radius >= _LEAST_RADIUS:
            extent = max(extent, abs(shape.x - middle_x) + abs(shape.y - middle_y) + radius)
            discs = _add_disc(near.discs, discs, shape, (0.0, 0.0), radius, owner)
            continue

        # Any other shape has a hull, which tells the origins that may be inside it.
        box = bounds(shape, ray_radius + _margin(shape, ray_radius, vertices), vertices)
        extent = max(extent, middle_x - box[0], middle_y - box[1], box[2] - middle_x, box[3] - middle_y)
        near.hulls.xmin[hulls], near.hulls.ymin[hulls], near.hulls.xmax[hulls], near.hulls.ymax[hulls] = box
        near.hulls.shape[hulls], near.hulls.id[hulls] = owner
        hulls += uint64(1)

        # With its pivot on it and an edge of length 1, a side's time is an upright box's: a gap over a speed.
        if radius == 0 and is_upright(shape) and not is_circle(shape):
            for sign in (1.0, -1.0):
                x, y = sign * shape.half_x, sign * shape.half_y
                upright, level = ((0.0, -y), (0.0, y)), ((x, 0.0), (-x, 0.0))
                sides = _add_side(near.sides, sides, (shape.x + x, shape.y), upright, (0.0, sign), 0.0, owner)
                sides = _add_side(near.sides, sides, (shape.x, shape.y + y), level, (-sign, 0.0), 0.0, owner)
            continue

        # The rest have their own sides, and a disc at each corner if they are rounded.
        x, y = unturned_corner(shape, shape.corners - 1, vertices)
        for index in range(shape.corners):
            end_x, end_y = unturned_corner(shape, index, vertices)
            ends = rotated(x, y, shape.cos, shape.sin), rotated(end_x, end_y, shape.cos, shape.sin)
            edge = rotated(end_x - x, end_y - y, shape.cos, shape.sin)
            sides = _add_side(near.sides, sides, (shape.x, shape.y), ends, edge, radius, owner)
            if radius >= _LEAST_RADIUS:
                discs = _add_disc(near.discs, discs, shape, ends[0], radius, owner)
            x, y = end_x, end_y
    near.hulls.count, near.discs.count, near.sides.count = hulls, discs, sides
    near.middle_x, near.middle_y = middle_x, middle_y
    near.scale = 1 / (extent + 1e-11 * (abs(middle_x) + abs(middle_y)) + 1e-138)
    _roughen(near, spread)
    return True


@inline
def _list_block(entries: Entries, at: int, hits: int, near: Record, count: int) -> int:
    store(near.shapes, count, hits_first(load(entries.refs, at, LANES), hits) & PROXY)
    return count + int64(count_bits(hits))


@inline
def _run_of(table: Table, grid: Record, cells: CellRange, line: int) -> tuple[int, int, int]:
    """The start of a window's entries in one line, the stop of its first cell's, and that of all."""
    cell, offsets = uint64(grid.first_cell + line * grid.columns + cells[0]), table.offsets
    last = cell + uint64(cells[2] - cells[0])
    return int64(offsets[cell]), int64(offsets[cell + uint64(1)]), int64(offsets[last + uint64(1)])


@inline
def _list_table(proxies: ProxySet, wanted: Filter, area: Box, near: Record, count: int, budget: int) -> int:
    """Add a table's shapes in `area` to the first `count`. Returns the new count, or more than `budget`.

    The probe cannot be cut short, and is slower on an arena that lies wholly in `area`. Here such an arena
    is one run, whose boxes are not read.
    """
    table, entries, allowance = proxies.table, proxies.table.entries, _ENTRIES_PER_WEIGHT * budget
    first, last, shared = grids_for(table, wanted.arena)
    charge_arena_visits(proxies, last - first)
    for turn in range(first, last + (shared >= 0)):
        grid = table.grids[uint64(turn if turn < last else shared)]
        prefetch(table.grids, turn + 2)  # the next packets are likely to be in the next arenas

        # Read its tree as if it were a line before the first, and then the lines of cells in the area.
        left, bottom, right, top = cell_range(grid, area)
        is_whole = (left + bottom == 0) & (right == grid.columns - 1) & (top == grid.last[1])
        is_whole &= not entries.has_slanted  # whose repeats are only known line by line
        cells = (0, 0, grid.columns * (top + 1) - 1, 0) if is_whole else (left, bottom, right, top)
        for line in range(bottom - (grid.root > 0), cells[3] + 1 if grid.columns else bottom):
            is_tree = line < bottom  # which holds what the cells do not
            if is_tree:
                start, stop = leaves_below(table, grid.root, grid.root + 1)
                home_stop, (xmin, ymin, xmax, ymax) = stop, box_at(entries.boxes, grid.root)
                is_inside = (xmin >= area[0]) & (ymin >= area[1]) & (xmax <= area[2]) & (ymax <= area[3])
            else:
                start, home_stop, stop = _run_of(table, grid, cells, line)
                is_inside = is_whole
            allowance -= 1 + stop - start
            if allowance < 0:
                return budget + 1

            # List each shape of the run that passes the filter, where it is first met.
            for at in range(start, stop, LANES):
                refs, hits = load(entries.refs, at, LANES), lanes_before(at, stop)
                hits &= admitted(entries, at, wanted)
                hits &= fresh_lanes(refs, at, home_stop, (line > bottom) | is_whole & (not is_tree))
                if not is_inside:
                    hits &= touching(load_block(entries.boxes, at), area)
                if entries.has_slanted and line > bottom and hits:
                    hits = without_repeats(entries, at, hits, grid, cells, line)
                count = _list_block(entries, at, without_tombstones(proxies, refs, hits), near, count)
                if count > budget:
                    return count
    return count


@bare_kernel
def _gather_all(
    bodies: Bodies, queries: Queries, packet: int, origins: Box, reach: float, budget: int, near: Record
) -> bool:
    """Fill `near` with all that rays like this packet's can hit, from `origins` and within `reach`.

    Returns False if that weighs more than `budget`, or might take long to find.
    """
    radius, wanted, count = value_for(queries.radii, packet), filter_of(queries, packet), int64(0)
    far = min((reach + radius) * _FURTHER**2, 4 * MAX_COORDINATE)
    area = origins[0] - far, origins[1] - far, origins[2] + far, origins[3] + far
    for turn in range(2):
        proxies = proxies_of(bodies, turn == 0)
        if not proxies.layer_bits & wanted.mask:
            continue
        pending = proxies.pending
        for at in range(0, pending.size, LANES):
            hits = lanes_before(at, pending.size) & admitted(pending, at, wanted)
            if hits:
                hits &= touching(load_block(pending.boxes, at), area)
                count = _list_block(pending, at, hits, near, count)
                if count > budget:
                    return False
        if proxies.has_table:
            count = _list_table(proxies, wanted, area, near, count, budget)
            if count > budget:
                return False
    near.horizon = reach
    return _take_apart(bodies, queries, near, count, origins, radius, budget)


@part
def _keep_nearer_half(bodies: Bodies, near: Record, count: int) -> tuple[int, int, float]:
    """Returns how many shapes are left, their weight, and the score up to which none was dropped."""
    total, kept, weight = 0.0, int64(0), int64(0)
    for place in range(count):
        total += near.scores[place]
    limit = total / count * (1 - 1e-9) - 1e-300
    for place in range(count):
        if near.scores[place] <= limit:
            near.scores[kept], near.shapes[kept] = near.scores[place], near.shapes[place]
            kept, weight = kept + 1, weight + _weight_of(shape_of(bodies, near.shapes[place]))
    return kept, weight, limit


@bare_kernel
def _gather_nearest(
    bodies: Bodies, queries: Queries, packet: int, reach: float, budget: int, near: Record
) -> bool:
    """`_gather_all` for one packet, with as much of its reach as the budget allows, if it allows any."""
    walk, radius, (x, y) = local(WALK), value_for(queries.radii, packet), vector_of(queries.points, packet)
    walk_around(walk, (x, y, x, y), filter_of(queries, packet), budget // 3, UNDER)
    limit, count, weight = (reach + radius) * _FURTHER**2, int64(0), int64(0)
    while next_proxy(bodies.space, walk, limit, NO_HIT):
        if not hides_trigger(bodies, queries, walk.proxy):
            near.scores[uint64(count)], near.shapes[uint64(count)] = walk.score, walk.proxy
            count, weight = count + 1, weight + _weight_of(shape_of(bodies, walk.proxy))
            while weight > budget:
                count, weight, limit = _keep_nearer_half(bodies, near, count)
                reach = min(reach, limit / _FURTHER**2 - radius)
                if reach < 0:
                    return False
    near.horizon = reach
    return _take_apart(bodies, queries, near, count, (x, y, x, y), radius, budget)


# Looking. A bearing is a rough angle: it rises with the true one, and wraps round as a uint16 does.

_EIGHTH_TURN = float(1 << 13)
_PER_RADIAN = 11_000.0  # no radian spans more bearings
_SPARE = 4  # bearings at each end of an arc, for rounding
_ALL_ROUND = 32_000  # in place of half an arc: every beam

View = tuple[float, float, float]  # a packet's origin and reach, as rough numbers
Ignored = tuple[int, int, int]  # a packet's first ignored id or -1, and the span of the others


@inline
def _bearings(x: Vector, y: Vector) -> Vector:
    """Those of float32 vectors, as int32 that are right to within 2. A zero vector gets any."""
    across, up = _magnitude(x), _magnitude(y)
    lean = (across - up) / (across + up + 1e-30)
    to_upright = (lean * lean * (-0.24 * _EIGHTH_TURN) + 1.24 * _EIGHTH_TURN) * lean + _EIGHTH_TURN
    angle = where(x < 0.0, to_upright, 0.0 - to_upright) + 2 * _EIGHTH_TURN
    return convert(where(y < 0.0, 8 * _EIGHTH_TURN - angle, angle), int32)


@inline
def _unignored(listed: Record, at: int, queries: Queries, ignored: Ignored) -> int:
    """A bit for each of a block that is in the list, and is not ignored."""
    ids, (first, place, stop) = load(listed.id, at, LANES), ignored
    kept = lanes_before(at, listed.count) & bits(ids != first)
    while place < stop:
        kept &= bits(ids != queries.ignored[uint64(place)])
        place += 1
    return kept


@bare_kernel
def _note_shapes_around(bodies: Bodies, start: Shape, shapes: Floats, flags: int, near: Record) -> None:
    """See whether `start` lies in or on any of the flagged shapes."""
    while flags:
        number = int64(shapes[lowest_bit(flags)])
        flags &= flags - uint64(1)
        shape = shape_of(bodies, number)
        separation = contact_between(shape, start, bodies.vertices)[0]
        margin = _margin(shape, start.radius, bodies.vertices)
        if separation < -margin:
            near.around = min(near.around, number)
        near.is_in_doubt |= abs(separation) <= margin


@inline
def _list_seen(listed: Record, queries: Queries, ignored: Ignored) -> None:
    count = uint64(0)
    for at in range(0, listed.count, LANES):
        hits = listed.in_sight[uint64(at)] & _unignored(listed, at, queries, ignored)
        store(listed.seen, count, hits_first(counting_from(uint32(at)), hits))
        count += count_bits(hits)
    listed.seen_count = count


@inline
def _store_arcs(listed: Record, at: int, right: Vector, left: Vector, widening: Vector) -> None:
    spare = convert(widening, int32) + _SPARE
    store(listed.arc_start, at, convert(right - spare, uint16))
    store(listed.arc_width, at, convert(where(spare < _ALL_ROUND, left - right + spare + spare, -1), uint16))


@inline
def _see_discs(discs: Record, view: View) -> None:
    origin_x, origin_y, reach = view
    for at in range(0, discs.count, LANES):
        x, y = load(discs.rough_x, at, LANES) - origin_x, load(discs.rough_y, at, LANES) - origin_y
        radius, distance = load(discs.rough_radius, at, LANES), sqrt(x * x + y * y)
        discs.in_sight[uint64(at)] = bits(distance <= radius + reach)
        discs.is_close[uint64(at)] = bits(distance <= radius)
        sine, middle = radius / distance, _bearings(x, y)
        half = (sine * sine * (0.571 * _PER_RADIAN) + _PER_RADIAN) * sine  # over the arcsine
        _store_arcs(discs, at, middle, middle, where(sine < 1.0, half, _ALL_ROUND))


@inline
def _see_sides(sides: Record, view: View) -> None:
    """Those that face away are out of sight."""
    origin_x, origin_y, reach = view
    for at in range(0, sides.count, LANES):
        x, y = load(sides.rough_x, at, LANES) - origin_x, load(sides.rough_y, at, LANES) - origin_y
        end_x = load(sides.rough_end_x, at, LANES) - origin_x
        end_y = load(sides.rough_end_y, at, LANES) - origin_y
        normal_x, normal_y = _pair(sides.rough_normal_x, sides.rough_normal_y, at)
        depth, error = normal_x * x + normal_y * y, load(sides.rough_error, at, LANES)
        beside = maximum(maximum(normal_x * y - normal_y * x, normal_y * end_x - normal_x * end_y), 0.0)
        is_in_range = depth * depth + beside * beside <= (error + reach) * (error + reach)
        sides.in_sight[uint64(at)] = bits((depth <= error) & is_in_range)
        turn = error / minimum(_size(x, y), _size(end_x, end_y))  # that the error may give an end
        widening = where(turn < 0.2, turn * (3 * _PER_RADIAN), _ALL_ROUND)
        _store_arcs(sides, at, _bearings(end_x, end_y), _bearings(x, y), widening)


@inline
def _look_around(
    bodies: Bodies, queries: Queries, packet: int, start: Shape, reach: float, near: Record
) -> None:
    discs, hulls, scale, (first, stop) = near.discs, near.hulls, near.scale, ignored_span(queries, packet)
    ignored = queries.ignored[uint64(first)] if first < stop else -1, first + 1, stop
    x, y = (start.x - near.middle_x) * scale, (start.y - near.middle_y) * scale
    view = float32(x), float32(y), float32(min(reach * scale * _ROUGH_FURTHER, 1e3))
    _see_discs(discs, view)
    _see_sides(near.sides, view)
    _list_seen(discs, queries, ignored)
    _list_seen(near.sides, queries, ignored)

    # Find the shapes that hold the origin.
    for at in range(0, discs.count, LANES):
        close = discs.is_close[uint64(at)] & _unignored(discs, at, queries, ignored)
        if close:
            _note_shapes_around(bodies, start, discs.shape[at:], close, near)
    for at in range(0, hulls.count, LANES):
        (left, low), (right, high) = _pair(hulls.xmin, hulls.ymin, at), _pair(hulls.xmax, hulls.ymax, at)
        close = bits((left <= start.x) & (low <= start.y) & (right >= start.x) & (high >= start.y))
        close &= _unignored(hulls, at, queries, ignored)
        if close:
            _note_shapes_around(bodies, start, hulls.shape[at:], close, near)


# Aiming.

_xs, _ys = (shuffle(*range(axis, 2 * LANES, 2)) for axis in range(2))
_first, _second, _third, _fourth = (shuffle(*range(place, _BUNDLE, 4)) for place in range(4))


@inline
def _find_beam_arcs(beams: Record) -> None:
    every = load(beams.bearing, 0, _BUNDLE)
    first = _first(every, every)
    least = most = first & 0
    for other in (_second(every, every), _third(every, every), _fourth(every, every)):
        turn = (other - first) << 16 >> 16  # the short way round
        least, most = minimum(least, turn), maximum(most, turn)
    store(beams.arc_start, 0, convert(first + least, uint16))
    store(beams.arc_width, 0, convert(most - least, uint16))
    beams.fours = (1 << (beams.count + 3 >> 2)) - 1


@inline
def _first_bits(count: int) -> int:
    return ~uint64(0) >> uint64(_BUNDLE - count)


@bare_kernel
def _aim_beams(packets: Packets, first: int, count: int, beams: Record) -> None:
    """Fill a bundle from these rows of the directions."""
    beams.first, beams.count, beams.blanks = first, count, 0
    own, is_copying = packets.directions, len(packets.given_directions) > 0
    given = packets.given_directions if is_copying else own

    # `aim` only scales most directions by a power of two, which changes no distance. Take those as they are.
    left = _first_bits(count)
    for at in range(0, count & -LANES, LANES):
        pairs = load(given, 2 * (first + at), 16)
        for line in range(0, 2 * LANES, 8):
            prefetch(given, 2 * (first + at + _BUNDLE) + line)
        if is_copying:
            store(own, 2 * (first + at), pairs)
        dx, dy = _xs(pairs, pairs), _ys(pairs, pairs)
        speed = sqrt(dx * dx + dy * dy)
        store(beams.dx, at, dx)
        store(beams.dy, at, dy)
        store(beams.speed, at, speed)
        left ^= bits((dx * dy != 0.0) & (speed > 1e-12) & (speed < 1e12)) << uint64(at)

    # The others are along an axis, tiny, huge or bad, or come after the last whole block.
    while left:
        beam = lowest_bit(left)
        left &= left - uint64(1)
        row = uint64(first) + beam
        x, y = given[row, 0], given[row, 1]
        if not (abs(x) <= MAX_COORDINATE and abs(y) <= MAX_COORDINATE):
            packets.has_bad_direction = True
            x = y = 0.0
        if is_copying:
            own[row, 0], own[row, 1] = x, y
        beams.dx[beam], beams.dy[beam], beams.speed[beam] = aim(x, y)
        beams.blanks |= uint64(x == 0 and y == 0) << beam

    for at in range(0, count, LANES):
        for line in range(0, 2 * LANES, 8):
            prefetch(own, 2 * (first + at + _BUNDLE) + line)
        dx, dy, speed = load(beams.dx, at, LANES), load(beams.dy, at, LANES), load(beams.speed, at, LANES)
        store(beams.unit_x, at, dx / speed)
        store(beams.unit_y, at, dy / speed)
        store(beams.bearing, at, _bearings(convert(dx, float32), convert(dy, float32)))
    _find_beam_arcs(beams)


# Casting a bundle.

_INNER = 0.7  # the share of a horizon that holds half of its area


@inline
def _flag_fours(listed: Record, beams: Record) -> None:
    """Give each that is seen a bit for each four whose arc meets its own."""
    starts, widths = load(beams.arc_start, 0, _FOURS), load(beams.arc_width, 0, _FOURS)
    for place in range(uint64(listed.seen_count)):
        start, width = listed.arc_start[listed.seen[place]], listed.arc_width[listed.seen[place]]
        listed.fours[place] = bits((starts - start <= width) | (start - starts <= widths)) & beams.fours


@inline
def _list_meetings(near: Record) -> int:
    """List each seen disc with each of its fours, and count those. One loop then serves them all."""
    discs, count = near.discs, uint64(0)
    for place in range(uint64(discs.seen_count)):
        fours, base = uint64(discs.fours[place]), uint32(discs.seen[place] * _FOURS)
        for half in range(0, _FOURS, LANES):
            flags = fours >> uint64(half) & uint64(255)
            store(near.meetings, count, set_lanes(flags) + uint32(base + half))
            count += count_bits(flags)
    return count


@inline
def _offer(near: Record, at: int, distances: Vector, shape: float) -> None:
    """Adding zero keeps LLVM from using masked stores, which take some processors ten times as long."""
    best, first = load(near.first_distance, at, 4), load(near.first_shape, at, 4)
    wins = (distances < best) | ((distances == best) & (first > shape))
    store(near.first_distance, at, minimum(distances, best) + 0.0)
    store(near.first_shape, at, where(wins, shape, first) + 0.0)


@inline
def _meet_disc(near: Record, disc: int, at: int, start: Shape, beams: Record) -> None:
    """Cast the four beams from `at` on."""
    discs = near.discs
    x, y = discs.pivot_x[disc] - start.x + discs.x[disc], discs.pivot_y[disc] - start.y + discs.y[disc]
    radius, speed = discs.radius[disc], load(beams.speed, at, 4)
    aside = (load(beams.dx, at, 4) * y - load(beams.dy, at, 4) * x) / speed
    back = sqrt((radius - aside) * (radius + aside))  # NaN for a miss
    time = (load(beams.unit_x, at, 4) * x + load(beams.unit_y, at, 4) * y - back) / speed
    _offer(near, at, where(time > 0.0, time * speed, math.inf), discs.shape[disc])


@inline
def _meet_side(near: Record, side: int, fours: int, start: Shape, beams: Record) -> int:
    """Returns bits for the beams in doubt: those that pass near an end, or whose time might be clamped.

    `cast_ray` keeps a time between those of the two ends. Rounding can take it outside only for a beam that
    meets a slanted side squarely, so that the two are about equal.
    """
    sides = near.sides
    shift_x, shift_y = sides.pivot_x[side] - start.x, sides.pivot_y[side] - start.y
    x, y = shift_x + sides.x[side], shift_y + sides.y[side]
    end_x, end_y = shift_x + sides.end_x[side], shift_y + sides.end_y[side]
    edge_x, edge_y, radius = sides.dx[side], sides.dy[side], sides.radius[side]
    depth = edge_y * x - edge_x * y + radius * sides.length[side]
    is_level = ((edge_x == 0) & (x == end_x)) | ((edge_y == 0) & (y == end_y))
    blur, doubts = sides.blur[side] + _BLUR * (abs(shift_x) + abs(shift_y)), uint64(0)

    # Move the ends outward by the radius, and see which beams pass between them.
    normal_x, normal_y, shape = sides.normal_x[side], sides.normal_y[side], sides.shape[side]
    x, y = x + radius * normal_x, y + radius * normal_y
    end_x, end_y = end_x + radius * normal_x, end_y + radius * normal_y
    while fours:
        at = uint64(4) * lowest_bit(fours)
        fours &= fours - uint64(1)
        time = depth / (edge_y * load(beams.dx, at, 4) - edge_x * load(beams.dy, at, 4))
        unit_x, unit_y = load(beams.unit_x, at, 4), load(beams.unit_y, at, 4)
        inward = minimum(unit_x * y - unit_y * x, unit_y * end_x - unit_x * end_y)
        margin = inward if is_level else inward * _magnitude(unit_x * normal_y - unit_y * normal_x)
        is_clear = (margin > blur) & (time > 0.0)
        doubts |= (bits(inward >= -blur) ^ bits(is_clear)) << at
        _offer(near, at, where(is_clear, time * load(beams.speed, at, 4), math.inf), shape)
    return doubts


@inline
def _cast_bundle(near: Record, start: Shape, beams: Record) -> int:
    """Find each beam's first hit among all that is seen. Returns bits for the beams in doubt."""
    doubts = beams.blanks
    store(near.first_distance, 0, splat(math.inf, _BUNDLE))
    store(near.first_shape, 0, splat(-1.0, _BUNDLE))

    # All flags come first, so that the branches on them need not wait behind the divisions.
    _flag_fours(near.discs, beams)
    _flag_fours(near.sides, beams)
    for index in range(_list_meetings(near)):
        disc, four = divmod(uint64(near.meetings[index]), uint64(_FOURS))
        _meet_disc(near, disc, uint64(4) * four, start, beams)
    for place in range(uint64(near.sides.seen_count)):
        doubts |= _meet_side(near, near.sides.seen[place], uint64(near.sides.fours[place]), start, beams)
    return doubts


@inline
def _report(near: Record, reach: float, packets: Packets, first: int, count: int) -> int:
    """Write the hits of a bundle that starts with the beam `first`. Returns bits for the escaped beams."""
    limit, shapes, distances = min(reach, near.horizon, FARTHEST), packets.shapes, packets.distances
    for at in range(0, count & -LANES, LANES):
        best, shape = load(near.first_distance, at, LANES), load(near.first_shape, at, LANES)
        store(shapes, first + at, convert(where(best <= limit, shape, -1.0), int32))
        store(distances, first + at, where(best <= limit, best, math.inf))
    for at in range(count & -LANES, count):
        is_hit = near.first_distance[at] <= limit
        shapes[first + at] = near.first_shape[at] if is_hit else -1.0
        distances[first + at] = near.first_distance[at] if is_hit else math.inf
    if near.horizon >= reach:
        return uint64(0)

    every = load(near.first_distance, 0, _BUNDLE)
    escapes, outer = bits(every > limit) & _first_bits(count), bits(every > _INNER * limit)
    near.tally.escapes += int64(count_bits(escapes))
    near.tally.outer_hits += int64(count_bits(outer & ~escapes & _first_bits(count)))
    return escapes


# Casting packets.

_KEPT_BUNDLES = 32  # packets of up to this many need not aim again, if all have the same directions
_WEIGHT_PER_BEAM = 6  # gathering this much costs about half of what one ray does
_MOST_SHARING = 256  # packets that share a search
_MOST_SPREAD = 8  # how many times one packet's area such a search may cover
_FEATURES_PER_RAY = 5  # discs and sides that cost a packet as much as a ray alone
_RETRY = 64  # after this many packets, the horizon is lifted, in case the crowd has been left behind


@bare_kernel
def _cast_alone(bodies: Bodies, queries: Queries, packets: Packets, packet: int, beam: int) -> None:
    direction = vector_of(packets.directions, beam % len(packets.directions))
    ray = aimed_ray(start_of(queries, packet), direction, value_for(queries.reaches, packet))
    hit = first_hit(bodies, queries, packet, ray)
    packets.shapes[beam], packets.distances[beam] = hit.shape, hit.time * ray.speed
    if len(packets.impacts):
        store(packets.impacts, 4 * beam, pack((1.0, hit.time, hit.normal_x, hit.normal_y)))


@inline
def _beams_of(packets: Packets, packet: int, start: int, stop: int) -> tuple[int, int]:
    """The span of a packet's beams that lie from `start` to `stop`."""
    return max(packets.starts[packet], start), min(packets.starts[packet + 1], stop)


@pasted
def _cast_packet(
    bodies: Bodies,
    queries: Queries,
    packets: Packets,
    packet: int,
    span: tuple[int, int],
    near: Record,
    bundles: Records,
) -> None:
    (start, stop), origin, reach = span, start_of(queries, packet), value_for(queries.reaches, packet)
    near.around, near.is_in_doubt = NO_HIT, not near.is_gathered
    if near.is_gathered:
        _look_around(bodies, queries, packet, origin, min(reach, near.horizon), near)
    if near.around == NO_HIT and not near.is_in_doubt:
        near.tally.features += near.discs.seen_count + near.sides.seen_count
        near.tally.beams += stop - start

    first_row = int64(uint64(start) % uint64(len(packets.directions)))
    for done in range(0, stop - start, _BUNDLE):
        first, count = start + done, min(stop - start - done, _BUNDLE)
        beams = bundles[uint64(done) // uint64(_BUNDLE) % uint64(_KEPT_BUNDLES)]
        if beams.first != first_row + done or beams.count != count:
            _aim_beams(packets, first_row + done, count, beams)

        # All beams hit a shape that holds their origin.
        if near.around != NO_HIT and not near.is_in_doubt:
            packets.shapes[first : first + count] = near.around
            packets.distances[first : first + count] = 0.0
            continue

        # Or else cast them together, and then alone those that this leaves.
        left = _first_bits(count)
        if not near.is_in_doubt:
            left &= _cast_bundle(near, origin, beams) | _report(near, reach, packets, first, count)
        while left:
            _cast_alone(bodies, queries, packets, packet, first + int64(lowest_bit(left)))
            left &= left - uint64(1)


@inline
def _are_alike(queries: Queries, one: int, other: int) -> bool:
    return (
        (value_for(queries.arenas, one) == value_for(queries.arenas, other))
        & (value_for(queries.masks, one) == value_for(queries.masks, other))
        & (value_for(queries.radii, one) == value_for(queries.radii, other))
    )


@inline
def _packet_at(packets: Packets, beam: int) -> int:
    return first_at_least(packets.starts, beam + 1, int64(0), len(packets.starts) - 1) - 1


@inline
def _neighbors(queries: Queries, packet: int, stop: int, horizon: float) -> tuple[int, Box, float]:
    """The end of the run from `packet` on that should share a search; its origins' box and its reach."""
    (left, low), reach = vector_of(queries.points, packet), value_for(queries.reaches, packet)
    right, high, scale = left, low, 0.5 / (min(reach, horizon) + 1e-200)
    shared, other = (packet + 1, (left, low, right, high), reach), packet + 1
    while other < stop and _are_alike(queries, packet, other):
        (x, y), reach = vector_of(queries.points, other), max(reach, value_for(queries.reaches, other))
        left, low, right, high = min(left, x), min(low, y), max(right, x), max(high, y)
        other += 1
        spread = (1 + (right - left) * scale) * (1 + (high - low) * scale)
        if spread > _MOST_SPREAD:
            break
        if spread <= other - packet + 1:
            shared = other, (left, low, right, high), reach
    return shared


@inline
def _next_horizon(horizon: float, tally: Record) -> float:
    """Draw it in if its outer half stopped too few beams to pay, and push it out if more would."""
    is_cheap = 8 * tally.features < tally.beams
    if not is_cheap and 2 * _FEATURES_PER_RAY * tally.outer_hits < tally.features:
        return 0.85 * horizon
    gain = tally.escapes if is_cheap else min(tally.escapes, tally.outer_hits)
    return 1.2 * horizon if _FEATURES_PER_RAY * gain > tally.features else horizon


@bare_kernel
def _cast_span(
    bodies: Bodies,
    queries: Queries,
    start: int,
    stop: int,
    packets: Packets,
    candidates: Records,
    bundles: Records,
) -> None:
    near = candidates[0]  # taken here, since a record does not keep its array alive
    packet, last = _packet_at(packets, start), _packet_at(packets, stop - 1) + 1
    horizon = math.inf
    retry = packet  # the next that tries its whole reach
    lonely, pause = packet, 1  # those before `lonely` search alone, for ever longer while sharing fails
    while packet < last:
        # Choose the packets that will share a search.
        hope = math.inf if packet >= retry else horizon
        most = packet + 1 if packet < lonely else min(last, packet + _MOST_SHARING)
        end, origins, reach = _neighbors(queries, packet, most, hope)
        first, past = _beams_of(packets, packet, start, stop)
        is_shared, beams, wanted = end > packet + 1, past - first, min(reach, hope)

        # Gather all in their reach. If that is too much, each searches alone, and as far as it can afford.
        near.is_gathered = False
        if wanted > 0 and (is_shared or beams >= FEWEST_BEAMS):
            budget = min(_WEIGHT_PER_BEAM * (beams + 10) * min(end - packet, _MOST_SPREAD), _MOST_WEIGHT)
            near.is_gathered = _gather_all(bodies, queries, packet, origins, wanted, budget, near)
            if is_shared and not near.is_gathered:
                lonely, pause = packet + pause, min(2 * pause, _RETRY)
                continue
            near.is_gathered = near.is_gathered or _gather_nearest(
                bodies, queries, packet, wanted, budget, near
            )
            pause = 1 if is_shared else pause
            retry = packet + _RETRY if packet >= retry else retry
            sight = near.horizon if near.is_gathered else 0.0
            horizon = hope if sight == wanted else min(sight, max(horizon, 0.25 * sight))

        # Cast them, and learn from them how far the next should look.
        tally = near.tally
        tally.beams = tally.features = tally.outer_hits = tally.escapes = 0
        for member in range(packet, end):
            span = _beams_of(packets, member, start, stop)
            _cast_packet(bodies, queries, packets, member, span, near, bundles)
        if tally.beams and near.horizon < reach:
            horizon = _next_horizon(horizon, tally)
        packet = end


@kernel
def _cast_packets(bodies: Bodies, queries: Queries, start: int, stop: int, packets: Packets) -> None:
    """Fill in the results of the beams from `start` to `stop`."""
    candidates, bundles = np.empty(1, _CANDIDATES), np.empty(_KEPT_BUNDLES, _BEAMS)
    for place in range(_KEPT_BUNDLES):
        bundles[place].count = 0
    _cast_span(bodies, queries, start, stop, packets, candidates, bundles)


@kernel
def find_packets(queries: Queries) -> Ints:
    """The `starts` of the runs among rays that each have a row of their own."""
    starts, count = np.empty(queries.count + 1, np.int64), 1
    starts[0] = 0
    for query in range(1, queries.count):
        is_alike = _are_alike(queries, query - 1, query)
        is_alike &= vector_of(queries.points, query - 1) == vector_of(queries.points, query)
        before, own = ignored_span(queries, query - 1)[0], ignored_span(queries, query)[0]
        for place in range(queries.ignored_each):
            is_alike &= queries.ignored[before + place] == queries.ignored[own + place]
        starts[count] = query
        count += not is_alike
    starts[count] = queries.count
    return starts[: count + 1].copy()


# Reading the results.

_BEAMS_PER_COPY = 8  # with more beams than this for each shape of the world, it is quicker to copy them all
_BEAMS_PER_RAY = 32  # that take as long
_SURFACES_PER_PIECE = 8192

_DIRECTIONS = Buffers(most=1 << 22)

Copies = tuple[Floats, Floats]  # rows of x, y, radius and corners; and the rest of each shape but a circle


@kernel
def _copy_hit_shapes(bodies: Bodies, shapes: Rows) -> tuple[Copies, Ints]:
    """The copies, and their ids with a last one of -1. From then on `shapes` names copies."""
    count, copies_all = bodies.shape_count, _BEAMS_PER_COPY * bodies.shape_count <= len(shapes)
    numbers = np.empty(1 if copies_all else len(shapes) + 1, np.int32)
    if not copies_all:  # a run of beams on one shape shares a copy
        count, last = 0, int64(-1)
        for beam in range(len(shapes)):
            number = numbers[count] = shapes[beam]
            count += (number != last) & (number >= 0)
            shapes[beam], last = count - 1 if number >= 0 else -1, number
    pivots, cores, ids = np.empty((count, 4)), np.empty((count, 5)), np.empty(count + 1, np.int64)
    for place in range(count):
        number = place if copies_all else numbers[place]
        shape, ids[place] = shape_of(bodies, number), bodies.id[body_of(bodies, number)]
        store(pivots, 4 * place, pack((shape.x, shape.y, shape.radius, float(shape.corners))))
        if not is_circle(shape):
            store(cores, 5 * place, pack((shape.half_x, shape.half_y, shape.cos, shape.sin)))
            cores[place, 4] = shape.first
    ids[count] = -1
    return (pivots, cores), ids


@inline
def _copied(copies: Copies, place: int) -> Shape:
    (x, y, radius, corners), core = box_at(copies[0], place), copies[1][uint64(place)]
    if corners == 1:
        return circle(x, y, radius)
    return Shape(x, y, radius, core[0], core[1], core[2], core[3], int64(core[4]), int64(corners))


@bare_kernel
def _find_surfaces(
    queries: Queries,
    packets: Packets,
    copies: Copies,
    vertices: Floats,
    points: Floats,
    normals: Floats,
    start: int,
    stop: int,
) -> None:
    """Cast the beams from `start` to `stop` again, each at the copy of the one shape that it hit."""
    for packet in range(_packet_at(packets, start), _packet_at(packets, stop - 1) + 1):
        before = packets.starts[packet] - packets.starts[packet] % len(packets.directions)
        for beam in range(*_beams_of(packets, packet, start, stop)):
            ray = aimed_ray(start_of(queries, packet), vector_of(packets.directions, beam - before), math.inf)
            place = packets.shapes[beam]
            if place < 0:
                impact = math.inf, 0.0, 0.0
            elif len(packets.impacts) and packets.impacts[beam, 0]:
                impact = box_at(packets.impacts, beam)[1:]
            else:
                impact = cast_ray(ray.circle, _copied(copies, place), ray.dx, ray.dy, vertices)
            record_surface(ray, impact, beam, points, normals)


class Scan:
    """Casts packets. It owns all that it reads later, but for vertices, which never change.

    The beams have the leading axes `shape`, and are cast with those in the order `axes`. `reaches` broadcasts
    to the beams in that order; a packet's own is the greatest of its beams'.
    """

    def __init__(
        self, store: Store, queries: Queries, packets: Packets, reaches: Floats, shape: Axes, axes: list[int]
    ) -> None:
        self._queries, self._packets = queries, packets
        self._shape, self._axes = tuple(shape[axis] for axis in axes), axes
        queries.points, queries.radii = queries.points.copy(), queries.radii.copy()
        count = queries.count = math.prod(shape)
        block = np.empty(count + count // 2 + 1)  # malloc keeps one large block for reuse, but not two
        packets.distances, packets.shapes = block[:count], block[count:].view(np.int32)[:count]
        if len(packets.given_directions):
            buffer = _DIRECTIONS.take(2 * count)
            packets.directions = buffer[: 2 * count].view(np.float64).reshape(count, 2)
            weakref.finalize(self, _DIRECTIONS.give_back, buffer).atexit = False
        if has_compounds(store.bodies):
            packets.impacts = np.zeros((count, 4))

        run_queries(store, _cast_packets, queries, packets, ease=_BEAMS_PER_RAY)
        self.has_bad_direction = packets.has_bad_direction
        packets.given_directions = queries.directions = packets.directions[:0]  # which are the caller's
        if reaches.size > 1:
            is_too_far = (packets.distances.reshape(self._shape) > reaches).ravel()
            np.putmask(packets.distances, is_too_far, math.inf)
            np.putmask(packets.shapes, is_too_far, -1)
        self._copies, self._ids = _copy_hit_shapes(store.bodies, packets.shapes)
        self._vertices = store.bodies.vertices
        self._surfaces: Lazy[dict[str, Floats]] = Lazy()

    def _find_surfaces(self) -> dict[str, Floats]:
        count = self._queries.count
        points, normals = np.empty((count, 2)), np.empty((count, 2))
        arguments = (
            self._queries,
            self._packets,
            self._copies,
            self._vertices,
            points.ravel(),
            normals.ravel(),
        )
        run_spans(lambda start, stop: _find_surfaces(*arguments, start, stop), count, _SURFACES_PER_PIECE)
        return {"points": points, "normals": normals}

    def read(self, name: str) -> Array:
        """One of the arrays of `RayHits`."""
        flat: Array = self._packets.distances
        if name == "indices":
            flat = self._ids.take(self._packets.shapes)
        elif name != "distances":
            flat = self._surfaces.get(self._find_surfaces)[name]
        as_cast = flat.reshape(self._shape + flat.shape[1:])
        if self._axes == sorted(self._axes):
            return as_cast
        return np.ascontiguousarray(np.moveaxis(as_cast, range(len(self._axes)), self._axes))
