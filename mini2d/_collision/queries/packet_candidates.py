"""The shapes near some ray packets, gathered up to a budget and taken apart into discs and sides.

A few too many do no harm, nor does one twice. A ray's radius is added to theirs, so a rounded polygon is a
disc at each corner and its sides moved outward. Each number is kept as `cast_ray` would use it, so that sums
of them round alike.
"""

import numpy as np
from numba import float32, int64, uint64

from mini2d._collision.bodies import Bodies, Queries, body_of, shape_of, vector_of
from mini2d._collision.proxies import proxies_of
from mini2d._collision.queries.batch import UNDER, filter_of
from mini2d._geometry.shapes import (
    Shape,
    bounds,
    core_bounds,
    is_circle,
    is_upright,
    length,
    rotated,
    unturned_corner,
)
from mini2d._runtime.compile import bare_kernel, inline, part
from mini2d._runtime.lanes import LANES, value_for
from mini2d._runtime.limits import MAX_COORDINATE
from mini2d._runtime.structs import local
from mini2d._runtime.types import Box, Floats, Record
from mini2d._runtime.vector import Vector, convert, count_bits, load, maximum, store
from mini2d._spatial.collect import hits_first
from mini2d._spatial.entries import ROW, Entries, Filter, admitted, lanes_before, load_block, touching
from mini2d._spatial.grid import CellRange, cell_range, fresh_lanes, without_repeats
from mini2d._spatial.heap import NO_ROW
from mini2d._spatial.table import (
    ProxySet,
    Table,
    charge_arena_visits,
    grids_for,
    leaves_below,
    without_tombstones,
)
from mini2d._spatial.walk import WALK, next_row, walk_around

MOST_WEIGHT = 2560  # of the shapes that are gathered at once. Each weighs its corners, and 2 more.
FURTHER = 1 + 1e-6  # a ray that grazes a disc may be reported to stop this much short of it
ROUGH_FURTHER = 1 + 3e-6  # and float32 may hide this much more
BLUR = 1e-12  # of a side's coordinates: well over what `cast_ray` takes for a corner

_ENTRIES_PER_WEIGHT = 4  # that may be read in a table. Many are repeats, or are filtered out.
_LEAST_ROUGH = 1e-15  # whose square float32 still holds
_LEAST_RADIUS = 1e-140  # the square of a smaller one may underflow

Pair = tuple[float, float]
Owner = tuple[float, int]  # a shape's number, as a float to go beside distances, and its body's id


def _fields(names: str, dtype: str) -> list[tuple[str, str, int]]:
    return [(name, dtype, MOST_WEIGHT + 2 * LANES) for name in names.split()]


CANDIDATES = np.dtype(
    [
        *_fields("score", "f8"),
        *_fields("shapes", "u4"),
        # By shape that has sides. A ray that starts outside this box is well clear of it.
        *_fields("xmin ymin xmax ymax hull_shape", "f8"),
        *_fields("hull_id", "i8"),
        # By disc. Its centre is a pivot plus a corner.
        *_fields("disc_x disc_y disc_corner_x disc_corner_y disc_radius disc_shape", "f8"),
        *_fields("disc_id", "i8"),
        # By side, from its start to its end, both taken from the pivot. `dx, dy` runs that way.
        *_fields("side_x side_y start_x start_y end_x end_y dx dy length normal_x normal_y", "f8"),
        *_fields("side_radius side_size side_shape", "f8"),
        *_fields("side_id", "i8"),
        # Rough copies: from the middle of the origins, scaled to under 1, and with room for every error.
        *_fields("rough_x rough_y rough_radius rough_start_x rough_start_y rough_end_x rough_end_y", "f4"),
        *_fields("rough_normal_x rough_normal_y rough_error", "f4"),
        # As the present packet sees them: which discs and sides are in range, and their arcs.
        *_fields("flags side_flags", "u8"),
        *_fields("seen_discs seen_sides", "u4"),
        *_fields("disc_bearing disc_arc side_bearing side_arc", "u2"),
        ("meetings", "u4", 16 * (MOST_WEIGHT + LANES)),  # a disc, and in the low byte one four of a bundle
        *[(name, "f8") for name in ("middle_x", "middle_y", "scale")],
        *[(name, "i8") for name in ("hulls", "discs", "sides", "discs_seen", "sides_seen")],
    ],
    align=True,
)


@inline
def magnitude(values: Vector) -> Vector:
    return maximum(values, 0.0 - values)


@inline
def margin_of(shape: Shape, ray_radius: float, vertices: Floats) -> float:
    """A ray that starts nearer than this to a shape's surface is left to `cast_ray`."""
    size = shape.half_x + shape.half_y
    if shape.first >= 0:
        left, low, right, high = core_bounds(shape, vertices)
        size = max(-left, right) + max(-low, high)
    return 2e-7 * (size + shape.radius + ray_radius) + 1e-11 * (abs(shape.x) + abs(shape.y)) + 1e-138


@inline
def _weight_of(shape: Shape) -> int:
    return 2 + shape.corners


@inline
def _is_hidden(bodies: Bodies, queries: Queries, number: int) -> bool:
    return bodies.trigger[body_of(bodies, number)] and not queries.sees_triggers


@inline
def _add_disc(near: Record, at: int, shape: Shape, corner: Pair, radius: float, owner: Owner) -> int:
    near.disc_x[at], near.disc_y[at], near.disc_radius[at] = shape.x, shape.y, radius
    near.disc_corner_x[at], near.disc_corner_y[at] = corner
    near.disc_shape[at], near.disc_id[at] = owner
    return at + uint64(1)


@inline
def _add_side(
    near: Record, at: int, pivot: Pair, ends: tuple[Pair, Pair], edge: Pair, radius: float, owner: Owner
) -> int:
    """A zero edge faces no way, and leaves every beam that meets it in doubt."""
    (x, y), (end_x, end_y) = ends
    size = length(edge[0], edge[1])
    near.side_x[at], near.side_y[at] = pivot
    near.start_x[at], near.start_y[at], near.end_x[at], near.end_y[at] = x, y, end_x, end_y
    near.dx[at], near.dy[at], near.length[at], near.side_radius[at] = edge[0], edge[1], size, radius
    near.normal_x[at], near.normal_y[at] = edge[1] / max(size, 5e-324), -edge[0] / max(size, 5e-324)
    near.side_size[at] = (
        abs(pivot[0]) + abs(pivot[1]) + abs(x) + abs(y) + abs(end_x) + abs(end_y) + radius + 1e-127
    )
    near.side_shape[at], near.side_id[at] = owner
    return at + uint64(1)


@inline
def _add_upright_box(near: Record, at: int, box: Shape, owner: Owner) -> int:
    """With its pivot on it and an edge of length 1, a side's time is the box's own: a gap over a speed."""
    for sign in (1.0, -1.0):
        x, y = sign * box.half_x, sign * box.half_y
        at = _add_side(near, at, (box.x + x, box.y), ((0.0, -y), (0.0, y)), (0.0, sign), 0.0, owner)
        at = _add_side(near, at, (box.x, box.y + y), ((x, 0.0), (-x, 0.0)), (-sign, 0.0), 0.0, owner)
    return at


@inline
def _size(x: Vector, y: Vector) -> Vector:
    return magnitude(x) + magnitude(y)


@inline
def _roughen(near: Record, spread: float) -> None:
    """No origin is further than `spread` from the middle. A rough radius holds `margin_of` too."""
    scale = near.scale
    for at in range(0, near.discs, LANES):
        pivot_x, pivot_y = load(near.disc_x, at, LANES), load(near.disc_y, at, LANES)
        corner_x, corner_y = load(near.disc_corner_x, at, LANES), load(near.disc_corner_y, at, LANES)
        x, y = pivot_x - near.middle_x + corner_x, pivot_y - near.middle_y + corner_y
        error = 1e-6 * (_size(x, y) + _size(corner_x, corner_y) + spread) + 2e-11 * _size(pivot_x, pivot_y)
        radius = load(near.disc_radius, at, LANES) * ROUGH_FURTHER + error + 2e-138
        store(near.rough_x, at, convert(x * scale, float32))
        store(near.rough_y, at, convert(y * scale, float32))
        store(near.rough_radius, at, convert(radius * scale + _LEAST_ROUGH, float32))
    for at in range(0, near.sides, LANES):
        normal_x, normal_y = load(near.normal_x, at, LANES), load(near.normal_y, at, LANES)
        x, y = load(near.side_x, at, LANES) - near.middle_x, load(near.side_y, at, LANES) - near.middle_y
        radius, start_x, start_y = (
            load(near.side_radius, at, LANES),
            load(near.start_x, at, LANES),
            load(near.start_y, at, LANES),
        )
        end_x, end_y = load(near.end_x, at, LANES), load(near.end_y, at, LANES)
        size = _size(x, y) + _size(start_x, start_y) + _size(end_x, end_y) + 2.0 * radius + spread
        error = 2e-6 * size + 2 * BLUR * load(near.side_size, at, LANES)
        x, y = x + radius * normal_x, y + radius * normal_y
        store(near.rough_start_x, at, convert((x + start_x) * scale, float32))
        store(near.rough_start_y, at, convert((y + start_y) * scale, float32))
        store(near.rough_end_x, at, convert((x + end_x) * scale, float32))
        store(near.rough_end_y, at, convert((y + end_y) * scale, float32))
        store(near.rough_normal_x, at, convert(normal_x, float32))
        store(near.rough_normal_y, at, convert(normal_y, float32))
        store(near.rough_error, at, convert(error * scale + _LEAST_ROUGH, float32))


@bare_kernel
def _take_apart(
    bodies: Bodies, queries: Queries, near: Record, count: int, origins: Box, ray_radius: float, budget: int
) -> bool:
    """Returns whether the first `count` of `near.shapes` are within the budget."""
    vertices, hulls, discs, sides = bodies.vertices, uint64(0), uint64(0), uint64(0)
    middle_x, middle_y = 0.5 * (origins[0] + origins[2]), 0.5 * (origins[1] + origins[3])
    extent = spread = (origins[2] - origins[0]) + (origins[3] - origins[1])
    for number in near.shapes[:count]:
        if _is_hidden(bodies, queries, number):
            continue
        shape, owner = shape_of(bodies, number), (float(number), bodies.id[body_of(bodies, number)])
        budget -= _weight_of(shape)
        if budget < 0:
            return False

        # A circle is one disc.
        radius = ray_radius + shape.radius
        if is_circle(shape) and radius >= _LEAST_RADIUS:
            extent = max(extent, abs(shape.x - middle_x) + abs(shape.y - middle_y) + radius)
            discs = _add_disc(near, discs, shape, (0.0, 0.0), radius, owner)
            continue

        # Any other shape has a hull, which tells the origins that may be inside it.
        box = bounds(shape, ray_radius + margin_of(shape, ray_radius, vertices), vertices)
        extent = max(extent, middle_x - box[0], middle_y - box[1], box[2] - middle_x, box[3] - middle_y)
        near.xmin[hulls], near.ymin[hulls], near.xmax[hulls], near.ymax[hulls] = box
        near.hull_shape[hulls], near.hull_id[hulls] = owner
        hulls += uint64(1)

        # It has its sides, and a disc at each corner if it is rounded.
        if radius == 0 and is_upright(shape) and not is_circle(shape):
            sides = _add_upright_box(near, sides, shape, owner)
            continue
        x, y = unturned_corner(shape, shape.corners - 1, vertices)
        for index in range(shape.corners):
            end_x, end_y = unturned_corner(shape, index, vertices)
            ends = rotated(x, y, shape.cos, shape.sin), rotated(end_x, end_y, shape.cos, shape.sin)
            edge, x, y = rotated(end_x - x, end_y - y, shape.cos, shape.sin), end_x, end_y
            sides = _add_side(near, sides, (shape.x, shape.y), ends, edge, radius, owner)
            if radius >= _LEAST_RADIUS:
                discs = _add_disc(near, discs, shape, ends[0], radius, owner)
    near.hulls, near.discs, near.sides = hulls, discs, sides
    near.middle_x, near.middle_y = middle_x, middle_y
    near.scale = 1 / (extent + 1e-11 * (abs(middle_x) + abs(middle_y)) + 1e-138)
    _roughen(near, spread)
    return True


@inline
def _list_block(entries: Entries, at: int, hits: int, near: Record, count: int) -> int:
    store(near.shapes, count, hits_first(load(entries.tags, at, LANES), hits) & ROW)
    return count + int64(count_bits(hits))


@inline
def _run_of(table: Table, grid: Record, cells: CellRange, line: int) -> tuple[int, int, int]:
    """The start of a window's entries in one line, the stop of its first cell's, and that of all."""
    cell, offsets = uint64(grid.first_cell + line * grid.columns + cells[0]), table.offsets
    last = cell + uint64(cells[2] - cells[0])
    return int64(offsets[cell]), int64(offsets[cell + uint64(1)]), int64(offsets[last + uint64(1)])


@inline
def _list_table(layer: ProxySet, wanted: Filter, area: Box, near: Record, count: int, budget: int) -> int:
    """Add a table's shapes in `area` to the first `count`. Returns the new count, or more than `budget`.

    The probe cannot be cut short, and is slower on an arena that lies wholly in `area`. Here such an arena
    is one run, whose boxes are not read.
    """
    table, entries, allowance = layer.table, layer.table.entries, _ENTRIES_PER_WEIGHT * budget
    first, last, shared = grids_for(table, wanted.arena)
    charge_arena_visits(layer, last - first)
    for turn in range(first, last + (shared >= 0)):
        grid = table.grids[uint64(turn if turn < last else shared)]
        # Read its tree as if it were a line before the first, and then the lines of cells in the area.
        left, bottom, right, top = cell_range(grid, area)
        is_whole = (left + bottom == 0) & (right == grid.columns - 1) & (top == grid.last[1])
        is_whole &= not entries.has_slanted  # whose repeats are only known line by line
        cells = (0, 0, grid.columns * (top + 1) - 1, 0) if is_whole else (left, bottom, right, top)
        for line in range(bottom - (grid.root > 0), cells[3] + 1 if grid.columns else bottom):
            is_tree = line < bottom  # which holds what the cells do not
            if is_tree:
                start, stop = leaves_below(table, grid.root, grid.root + 1)
                home_stop = stop
            else:
                start, home_stop, stop = _run_of(table, grid, cells, line)
            allowance -= 1 + stop - start
            if allowance < 0:
                return budget + 1

            # List each shape of the run that passes the filter, where it is first met.
            for at in range(start, stop, LANES):
                tags, hits = load(entries.tags, at, LANES), lanes_before(at, stop)
                hits &= admitted(entries, at, wanted)
                hits &= fresh_lanes(tags, at, home_stop, (line > bottom) | is_whole & (not is_tree))
                if is_tree or not is_whole:
                    hits &= touching(load_block(entries.boxes, at), area)
                if entries.has_slanted and line > bottom and hits:
                    hits = without_repeats(entries, at, hits, grid, cells, line)
                count = _list_block(entries, at, without_tombstones(layer, tags, hits), near, count)
                if count > budget:
                    return count
    return count


@bare_kernel
def gather_all(
    bodies: Bodies, queries: Queries, packet: int, origins: Box, reach: float, budget: int, near: Record
) -> bool:
    """Fill `near` with all that rays like this packet's can hit, from `origins` and within `reach`.

    Returns False if that weighs more than `budget`, or might take long to find.
    """
    radius, wanted, count = value_for(queries.radii, packet), filter_of(queries, packet), int64(0)
    far = min((reach + radius) * FURTHER**2, 4 * MAX_COORDINATE)
    area = origins[0] - far, origins[1] - far, origins[2] + far, origins[3] + far
    for turn in range(2):
        layer = proxies_of(bodies, turn == 0)
        if not layer.layer_bits & wanted.mask:
            continue
        pending = layer.pending
        for at in range(0, pending.size, LANES):
            hits = lanes_before(at, pending.size) & admitted(pending, at, wanted)
            if hits:
                count = _list_block(
                    pending, at, hits & touching(load_block(pending.boxes, at), area), near, count
                )
                if count > budget:
                    return False
        if layer.has_table:
            count = _list_table(layer, wanted, area, near, count, budget)
            if count > budget:
                return False
    return _take_apart(bodies, queries, near, count, origins, radius, budget)


@part
def _keep_nearer_half(bodies: Bodies, near: Record, count: int) -> tuple[int, int, float]:
    """Returns how many shapes are left, their weight, and the score up to which none was dropped."""
    total, kept, weight = 0.0, int64(0), int64(0)
    for place in range(count):
        total += near.score[place]
    limit = total / count * (1 - 1e-9) - 1e-300
    for place in range(count):
        if near.score[place] <= limit:
            near.score[kept], near.shapes[kept] = near.score[place], near.shapes[place]
            kept, weight = kept + 1, weight + _weight_of(shape_of(bodies, near.shapes[place]))
    return kept, weight, limit


@bare_kernel
def gather_nearest(
    bodies: Bodies, queries: Queries, packet: int, reach: float, budget: int, near: Record
) -> float:
    """`gather_all` for one packet, with as much of its reach as the budget allows. Returns that, or -1."""
    walk, radius, (x, y) = local(WALK), value_for(queries.radii, packet), vector_of(queries.points, packet)
    walk_around(walk, (x, y, x, y), filter_of(queries, packet), budget // 3, UNDER)
    limit, count, weight = (reach + radius) * FURTHER**2, int64(0), int64(0)
    while next_row(bodies.space, walk, limit, NO_ROW):
        if not _is_hidden(bodies, queries, walk.row):
            near.score[uint64(count)], near.shapes[uint64(count)] = walk.score, walk.row
            count, weight = count + 1, weight + _weight_of(shape_of(bodies, walk.row))
            while weight > budget:
                count, weight, limit = _keep_nearer_half(bodies, near, count)
                reach = min(reach, limit / FURTHER**2 - radius)
                if reach < 0:
                    return -1.0
    _take_apart(bodies, queries, near, count, (x, y, x, y), radius, budget)
    return reach
