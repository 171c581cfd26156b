"""Kernels on an index's bodies: edits, nearest searches and rays, and the details of their hits.

In a wrapping world a query has nine images: itself, and its copies one period away along either axis or both.
Each image that reaches any body takes a walk, and a body counts only for the image nearest to it.
"""

import math

import numpy as np
from numba import float64, int32, int64, uint64

from mini2d._inputs.rays import ray_at
from mini2d._runtime.kernels import bare_kernel, inline, kernel
from mini2d._runtime.lanes import LANES, item, lane_numbers, least
from mini2d._runtime.limits import ALL
from mini2d._runtime.structs import Struct, local, struct
from mini2d._runtime.types import Bits, Box, Boxes, Floats, Ints, Record, Records, Rows
from mini2d._runtime.vector import (
    Vector,
    bits,
    convert,
    lane,
    load,
    lowest_bit,
    maximum,
    minimum,
    pack,
    prefetch,
    splat,
    store,
    where,
)
from mini2d._spatial.collect import emit
from mini2d._spatial.entries import (
    FARTHEST,
    PROXY,
    Entries,
    Filter,
    box_at,
    cast_span,
    copy_entry,
    fetch_block,
    load_block,
)
from mini2d._spatial.grid import grid_bounds
from mini2d._spatial.heap import NO_HIT, clear_heap, offer, ranks_before, sort_heap
from mini2d._spatial.points.metric import SLACK, shortest, widened, wrap
from mini2d._spatial.table import ProxySet, Space, Table, drop, make_pending, pending_place
from mini2d._spatial.walk import (
    EVERY_PROXY,
    WALK,
    fetch_around,
    next_proxy,
    skip_dynamic,
    walk_along,
    walk_around,
)

EVERYTHING = Filter(0, np.uint64(ALL), np.uint64(0), False)
NEAR = np.dtype([("body", "i8"), ("dx", "f8"), ("dy", "f8")])  # a hit, and the step to it
FIRST_ROOM = 96  # for the hits of a query, which runs again if it has more
NO_WRAPPING = "a Grid with a period answers only within, nearest and pairs; for boxes and rays, leave it out"

_AHEAD = 24  # how many hits ahead their boxes are fetched
_NO_ID = -1
# An image's number is its move along x, plus three times its move along y.
_STAY, _DOWN, _UP = range(3)
_IMAGES = 9


@struct
class IndexView(Struct):
    """An index at one moment, as its queries read it."""

    space: Space
    boxes: Boxes  # that the table was built from
    next_id: int
    skipped: int  # ids that have no row. With none, rows and ids are the same
    ids: Ints  # of `boxes`, if any were skipped
    wraps: bool
    width: float  # the period, which is inf along an open axis
    height: float
    extent: Floats  # a box around all bodies, if it wraps


@inline
def id_of(index: IndexView, row: int) -> int:
    return item(index.ids, row) if row < len(index.ids) else row + index.skipped


@inline
def current_box(index: IndexView, row: int) -> Box:
    proxies = index.space.static
    if row >= len(index.boxes) or (proxies.has_tombstones and proxies.tombstones[row]):
        return box_at(proxies.pending.boxes, pending_place(proxies, row)[0])
    return box_at(index.boxes, row)


@inline
def _step_to_row(index: IndexView, x: float, y: float, row: int) -> tuple[float, float, int]:
    """The step from a wrapped point to the nearest place in a body, and the image that it starts from."""
    xmin, ymin, xmax, ymax = current_box(index, row)
    dx, dy = min(max(x, xmin), xmax) - x, min(max(y, ymin), ymax) - y
    if not index.wraps:
        return dx, dy, int64(0)
    short_x, short_y = shortest(dx, index.width), shortest(dy, index.height)
    move_x = _DOWN * (short_x > dx) + _UP * (short_x < dx)
    move_y = _DOWN * (short_y > dy) + _UP * (short_y < dy)
    return short_x, short_y, move_x + 3 * move_y


@inline
def _moves_in_reach(center: float, reach: float, low: float, high: float, period: float) -> int:
    """A bit for each move along one axis after which a query may reach from `low` to `high`."""
    gap = period * (1 - SLACK) - widened(reach)
    return 1 << _STAY | (center - gap >= low) << _DOWN | (center + gap <= high) << _UP


@inline
def _next_image(index: IndexView, x: float, y: float, reach: float, image: int) -> int:
    """The next image after `image` that may have a body within `reach`, or `_IMAGES`."""
    if not index.wraps:
        return _IMAGES
    along_x = _moves_in_reach(x, reach, index.extent[0], index.extent[2], index.width)
    along_y = _moves_in_reach(y, reach, index.extent[1], index.extent[3], index.height)
    images = along_x | (along_y >> _DOWN & 1) * along_x << 3 * _DOWN | (along_y >> _UP) * along_x << 3 * _UP
    return int64(lowest_bit(uint64(images >> image + 1 << image + 1 | 1 << _IMAGES)))


@inline
def _shift(move: int, period: float) -> float:
    return 0.0 if move == _STAY else -period if move == _DOWN else period


@inline
def _walk_image(index: IndexView, walk: Record, x: float, y: float, image: int, rows: int) -> float:
    """Start a walk around an image. Returns more than rounding can have moved it."""
    shift_x, shift_y = _shift(image % 3, index.width), _shift(image // 3, index.height)
    walk_around(walk, (x + shift_x, y + shift_y, x + shift_x, y + shift_y), EVERYTHING, rows, 1.0)
    skip_dynamic(walk)
    return SLACK * (abs(shift_x) + abs(shift_y))


@bare_kernel
def list_within(index: IndexView, x: float, y: float, radius: float, ignore: int, hits: Records) -> int:
    """Count the rows within `radius` of a point, and list them if that leaves a place to spare."""
    x, y = wrap(x, index.width), wrap(y, index.height)
    walk, count, image = local(WALK), int64(0), int64(0)
    while image < _IMAGES:
        margin = _walk_image(index, walk, x, y, image, EVERY_PROXY)
        while next_proxy(index.space, walk, widened(radius) + margin if image else radius, NO_HIT):
            dx, dy, own_image = _step_to_row(index, x, y, walk.proxy)
            hit = hits[uint64(min(count, len(hits) - 1))]
            hit.body, hit.dx, hit.dy = walk.proxy, dx, dy
            is_near = image == 0 or math.sqrt(dx * dx + dy * dy) <= radius
            count += is_near & (own_image == image) & (id_of(index, walk.proxy) != ignore)
        image = _next_image(index, x, y, radius, image)
    return count


@kernel
def emit_within(
    index: IndexView, points: Floats, radii: Floats, start: int, stop: int, keys: Bits, limit: int
) -> int:
    """Emit [query, row] for the queries from `start` to `stop`, and count them. It can wrap round."""
    hits, total = np.empty(FIRST_ROOM, NEAR), int64(0)
    for query in range(start, stop):
        x, y, radius = points[query, 0], points[query, 1], radii[query]
        count = list_within(index, x, y, radius, _NO_ID, hits)
        if count >= len(hits):
            hits = np.empty(2 * count, NEAR)
            list_within(index, x, y, radius, _NO_ID, hits)
        for place in range(count):
            total = emit(keys, total, query, hits[place].body, True)
        if total > limit:
            break
    return total


@inline
def offer_nearest(
    index: IndexView, walk: Record, x: float, y: float, ignore: int, distances: Floats, rows: Ints
) -> None:
    """Offer a heap every body that may be among the nearest to a point."""
    x, y, image = wrap(x, index.width), wrap(y, index.height), int64(0)
    while image < _IMAGES:
        margin = _walk_image(index, walk, x, y, image, len(rows))
        while True:
            limit, tie = (widened(distances[0]) + margin, NO_HIT) if image else (distances[0], rows[0])
            if not next_proxy(index.space, walk, limit, tie):
                break
            row, distance, own_image = walk.proxy, walk.score, image
            if index.wraps:
                dx, dy, own_image = _step_to_row(index, x, y, row)
                distance = math.sqrt(dx * dx + dy * dy)
            if own_image == image and (ignore == _NO_ID or id_of(index, row) != ignore):
                offer(distances, rows, distance, row)
        image = _next_image(index, x, y, distances[0], image)


@bare_kernel
def first_absent(proxies: ProxySet, size: int, rows: Ints) -> int:
    """The first place in `rows` that names no living body, or -1. The table has `size` rows."""
    for place in range(len(rows)):
        row = rows[place]
        if not 0 <= row < size or (proxies.has_tombstones and proxies.tombstones[row]):
            at, is_there = pending_place(proxies, row)
            if not is_there or proxies.pending.boxes[at, 0] == math.inf:
                return place
    return -1


@bare_kernel
def apply_edit(old: ProxySet, proxies: ProxySet, rows: Ints, boxes: Floats) -> None:
    """Carry the `old` edits over, and give the rising `rows` new boxes. With no `boxes`, drop them."""
    for at in range(old.pending.size):
        copy_entry(old.pending, at, proxies.pending, at, 0)
    proxies.pending.size = old.pending.size
    proxies.has_tombstones, proxies.wasted_work = old.has_tombstones, old.wasted_work
    for edit in range(len(rows)):
        if len(boxes):
            store(proxies.pending.boxes, 4 * make_pending(proxies, rows[edit]), load(boxes, 4 * edit, 4))
        else:
            drop(proxies, rows[edit])


@bare_kernel
def find_nearest_boxes(
    index: IndexView, points: Floats, limits: Floats, distances: Floats, rows: Ints
) -> None:
    """Fill the `(q, k)` distances and rows, nearest first."""
    walk = local(WALK)
    for query in range(len(points)):
        x, y, nearest, found = points[query, 0], points[query, 1], distances[query], rows[query]
        coming = min(query + 6, len(points) - 1)
        fetch_around(index.space.static, points[coming, 0], points[coming, 1])
        clear_heap(nearest, found, min(limits[query], FARTHEST))
        offer_nearest(index, walk, x, y, _NO_ID, nearest, found)
        sort_heap(nearest, found)
        for place in range(len(found)):
            if found[place] == NO_HIT:
                nearest[place], found[place] = math.inf, -1


@bare_kernel
def steps_to_boxes(index: IndexView, points: Floats, offsets: Ints, rows: Ints, vectors: Floats) -> None:
    """The vector from each point to the nearest place in each of its bodies."""
    for query in range(len(points)):
        x, y = wrap(points[query, 0], index.width), wrap(points[query, 1], index.height)
        for hit in range(offsets[query], offsets[query + 1]):
            prefetch(index.boxes, 4 * rows[min(hit + _AHEAD, len(rows) - 1)])
            dx = dy = 0.0
            if rows[hit] >= 0:
                dx, dy, _ = _step_to_row(index, x, y, rows[hit])
            vectors[hit, 0], vectors[hit, 1] = dx, dy


# Rays march through the cells, which is several times as fast as a walk each. One ray alone would wait for
# each test before it knew where to go next. So a batch goes in rounds: each ray tests a block of entries,
# each moves on, and those that are done drop out. No branch depends on a hit.

_RAYS_AT_ONCE = 128
_LEAD = 8  # rays between the fetch of a block and its test
_LAG = 3  # rays between the later stages
_FREE_ROUNDS = 24

_SLOWEST = 1e-200  # stands for any lesser speed along an axis, so that its inverse is finite

# Fields of two numbers are for x and y.
_RAY = np.dtype(
    [
        ("cell", "f8", 2),
        ("last_cell", "f8", 2),  # in the ray's direction. A border cell goes on for ever.
        ("step", "f8", 2),  # 1 or -1
        ("to_border", "f8", 2),  # from the ray's origin to the side by which it would leave cell 0
        ("inverse_speed", "f8", 2),
        ("end", "f8"),  # the time at which it leaves the grid
        *[(name, "i8") for name in ("start", "stop")],  # the entries that are left in its cell
        ("padding", "i8", 3),  # to whole cache lines
        ("entry_times", "f8", LANES),  # at the boxes of its present block, or inf
    ]
)


@inline
def _run_of(table: Table, grid: Record, cell: Vector) -> tuple[int, int]:
    number = uint64(int64(lane(cell, 1) * grid.columns + lane(cell, 0)))
    return int64(table.offsets[number]), int64(table.offsets[number + uint64(1)])


@inline
def _set_out(table: Table, grid: Record, bounds: Box, rays: Floats, query: int, ray: Record) -> bool:
    """Find a ray's first cell, and whether it meets the grid. `bounds` allow for the rounding here."""
    origin, speed = load(rays, 5 * query, 2), load(rays, 5 * query + 2, 2)
    first, last, is_ahead = load(grid.first, 0, 2), load(grid.last, 0, 2), speed >= 0.0
    inverse = 1.0 / where(is_ahead, maximum(speed, _SLOWEST), minimum(speed, -_SLOWEST))
    cell = minimum(maximum(origin / grid.size - first, 0.0), last)
    cell = convert(convert(cell, int32), float64)
    store(ray.cell, 0, cell)
    store(ray.last_cell, 0, where(is_ahead, last, 0.0))
    store(ray.step, 0, where(is_ahead, splat(1.0, 2), -1.0))
    store(ray.to_border, 0, where(is_ahead, first + 1.0, first) * grid.size - origin)
    store(ray.inverse_speed, 0, inverse)
    prefetch(table.offsets, int64(lane(cell, 1) * grid.columns + lane(cell, 0)))

    low, high = (pack(bounds[:2]) - origin) * inverse, (pack(bounds[2:]) - origin) * inverse
    enter, leave = minimum(low, high), maximum(low, high)
    ray.end = min(lane(leave, 0), lane(leave, 1))
    return max(lane(enter, 0), lane(enter, 1), 0.0) <= ray.end


@inline
def _test_block(entries: Entries, rays: Floats, query: int, ray: Record) -> None:
    x, y, dx, dy, _ = ray_at(rays, query)
    enter, leave = cast_span(load_block(entries.boxes, ray.start), (x, y, x, y), dx, dy)
    store(ray.entry_times, 0, where(enter <= leave, enter, math.inf))


@inline
def _first_in_block(proxies: ProxySet, length: float, ray: Record) -> tuple[float, int]:
    """The distance and row of the first hit in the block that was tested. Rows rise within a cell."""
    entries, lanes = proxies.table.entries, lane_numbers()
    distances = where(lanes < ray.stop - ray.start, load(ray.entry_times, 0, LANES) * length, math.inf)
    while True:
        distance = least(distances)
        which = int64(lowest_bit(bits(distances == distance)))
        row = int64(item(entries.refs, ray.start + which) & PROXY)
        if not proxies.has_tombstones or distance == math.inf or not proxies.tombstones[row]:
            return distance, row
        distances = where(lanes == which, math.inf, distances)


@inline
def _move_on(table: Table, grid: Record, length: float, best: float, ray: Record) -> bool:
    """Go to the next block, or else to the next cell, and say whether that may hold a better hit.

    `cells_filled` allows for the rounding here.
    """
    cell = load(ray.cell, 0, 2)
    leaves = (cell * grid.size + load(ray.to_border, 0, 2)) * load(ray.inverse_speed, 0, 2)
    leaves = where(cell == load(ray.last_cell, 0, 2), math.inf, leaves)
    cell_ends, stays = min(lane(leaves, 0), lane(leaves, 1)), ray.start + LANES < ray.stop
    moves = (not stays) & (cell_ends < math.inf) & (cell_ends <= ray.end) & (cell_ends * length <= best)

    # Through a corner it steps along both axes. What it passes by there is in the next cell too.
    cell += where(leaves == cell_ends, load(ray.step, 0, 2), 0.0) * float64(moves)
    store(ray.cell, 0, cell)
    start, ray.stop = _run_of(table, grid, cell)
    ray.start = start + stays * (ray.start + LANES - start)
    return stays | moves


@inline
def _may_march(grid: Record, x: float, y: float) -> bool:
    """From further away, rounding could send a ray past a cell."""
    return (grid.columns > 0) & (abs(x) + abs(y) < 1e8 * grid.size)


@kernel
def _march(proxies: ProxySet, rays: Floats, distances: Floats, rows: Ints) -> None:
    """Improve the distance and row of each ray that `_may_march`."""
    table, batch, living = proxies.table, np.empty(_RAYS_AT_ONCE, _RAY), np.empty(_RAYS_AT_ONCE, np.uint64)
    grid, rounds = table.grids[0], 0
    bounds = grid_bounds(grid)
    for first in range(0, len(rays), _RAYS_AT_ONCE):
        # Find each ray's first cell, and list those that meet the grid.
        count = int64(0)
        for slot in range(uint64(min(_RAYS_AT_ONCE, len(rays) - first))):
            query = first + int64(slot)
            meets_grid = _set_out(table, grid, bounds, rays, query, batch[slot])
            living[uint64(count)] = slot
            count += meets_grid & _may_march(grid, rays[query, 0], rays[query, 1])
        for slot in living[:count]:
            ray = batch[slot]
            ray.start, ray.stop = _run_of(table, grid, load(ray.cell, 0, 2))

        # A round has four stages: fetch a block, test it, keep the best hit, and move on or drop out.
        # Each works on a different ray, so that none waits for the stage before it.
        while count:
            rounds += count
            kept = 0
            for at in range(-_LEAD, count + 2 * _LAG):
                if at + _LEAD < count:
                    start = batch[item(living, at + _LEAD)].start
                    fetch_block(table.entries, start)
                    prefetch(table.entries.refs, start + LANES - 1)
                if 0 <= at < count:
                    slot = item(living, at)
                    _test_block(table.entries, rays, first + int64(slot), batch[slot])
                if 0 <= at - _LAG < count:
                    slot = item(living, at - _LAG)
                    query = uint64(first) + slot
                    distance, row = _first_in_block(proxies, rays[query, 4], batch[slot])
                    wins = ranks_before(distance, row, distances[query], rows[query])
                    distances[query] = min(distance, distances[query])
                    rows[query] += wins * (row - rows[query])
                if at >= 2 * _LAG:
                    slot = living[uint64(kept)] = item(living, at - 2 * _LAG)
                    query = uint64(first) + slot
                    kept += _move_on(table, grid, rays[query, 4], distances[query], batch[slot])
            count = kept
    if rounds > _FREE_ROUNDS * len(rays):
        proxies.wasted_work += rounds - _FREE_ROUNDS * len(rays)


@bare_kernel
def find_first_hits(index: IndexView, rays: Floats, limits: Floats, distances: Floats, rows: Ints) -> None:
    """Like `find_nearest_boxes` with a `k` of 1, along rays."""
    walk, proxies, nearest, found = local(WALK), index.space.static, distances.reshape(-1), rows.reshape(-1)
    for query in range(len(rays)):
        nearest[query], found[query] = min(limits[query], FARTHEST), NO_HIT
    grids = proxies.table.grids
    marches = len(grids) > 0 and grids[0].columns > 0 and not proxies.tree.entries.size
    if marches:
        _march(proxies, rays, nearest, found)

    # Walk whatever the march has not seen: a tree, the pending list, or for a distant ray everything.
    for query in range(len(rays)):
        (x, y, dx, dy, length), best, first = ray_at(rays, query), nearest[query], found[query]
        has_marched = marches and _may_march(grids[0], x, y)
        if not has_marched or proxies.table.first_node or proxies.pending.size:
            walk_along(walk, (x, y, x, y), (dx, dy, length), EVERYTHING, 1.0)
            skip_dynamic(walk)
            walk.skips_cells = has_marched
            while next_proxy(index.space, walk, best, first):
                if ranks_before(walk.score, walk.proxy, best, first):
                    best, first = walk.score, walk.proxy
        nearest[query], found[query] = (best, first) if first != NO_HIT else (math.inf, -1)


@bare_kernel
def describe_hits(index: IndexView, rays: Floats, rows: Rows, points: Floats, normals: Floats) -> None:
    """Where each ray meets its body, and the normal there. At a corner, that is the normal along x."""
    for query in range(len(rays)):
        prefetch(index.boxes, 4 * rows[min(query + _AHEAD, len(rows) - 1)])
        normals[query, 0] = normals[query, 1] = 0.0
        if rows[query] < 0:
            points[query, 0] = points[query, 1] = np.nan
            continue
        x, y, dx, dy, _ = ray_at(rays, query)
        xmin, ymin, xmax, ymax = current_box(index, rows[query])
        face_x, face_y = min(max(x, xmin), xmax), min(max(y, ymin), ymax)
        enter_x = (face_x - x) / dx if face_x != x else 0.0
        enter_y = (face_y - y) / dy if face_y != y else 0.0
        if enter_y > enter_x:
            normals[query, 1] = -math.copysign(1.0, dy)
            face_x = min(max(x + enter_y * dx, xmin), xmax)
        elif enter_x > 0:
            normals[query, 0] = -math.copysign(1.0, dx)
            face_y = min(max(y + enter_x * dy, ymin), ymax)
        points[query, 0], points[query, 1] = face_x, face_y
