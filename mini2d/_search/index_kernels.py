"""Kernels on an index's bodies: edits, nearest searches and rays, and the details of their hits.

In a wrapping world a query has nine images: itself, and its copies one period away along either axis or both.
Each image that reaches any body takes a walk, and a body counts only for the image nearest to it.
"""

import math

import numpy as np
from numba import int64, uint64

from mini2d._inputs.rays import ray_at
from mini2d._runtime.compile import bare_kernel, inline, kernel
from mini2d._runtime.lanes import item
from mini2d._runtime.limits import ALL
from mini2d._runtime.structs import Struct, local, struct
from mini2d._runtime.types import Bits, Box, Boxes, Floats, Ints, Record, Records, Rows
from mini2d._runtime.vector import load, lowest_bit, prefetch, store
from mini2d._spatial.collect import emit
from mini2d._spatial.entries import FARTHEST, Filter, box_at
from mini2d._spatial.heap import NO_ROW, clear_heap, offer, ranks_before, sort_heap
from mini2d._spatial.points.metric import SLACK, shortest, widened, wrap
from mini2d._spatial.ray_march import march, may_march
from mini2d._spatial.table import ProxySet, Space, drop, make_pending, pending_place
from mini2d._spatial.walk import (
    EVERY_ROW,
    WALK,
    fetch_around,
    next_row,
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
    move_x, move_y = (
        _DOWN * (short_x > dx) + _UP * (short_x < dx),
        _DOWN * (short_y > dy) + _UP * (short_y < dy),
    )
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
        margin = _walk_image(index, walk, x, y, image, EVERY_ROW)
        while next_row(index.space, walk, widened(radius) + margin if image else radius, NO_ROW):
            dx, dy, own_image = _step_to_row(index, x, y, walk.row)
            hit = hits[uint64(min(count, len(hits) - 1))]
            hit.body, hit.dx, hit.dy = walk.row, dx, dy
            is_near = image == 0 or math.sqrt(dx * dx + dy * dy) <= radius
            count += is_near & (own_image == image) & (id_of(index, walk.row) != ignore)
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
        while next_row(
            index.space,
            walk,
            widened(distances[0]) + margin if image else distances[0],
            NO_ROW if image else rows[0],
        ):
            row, distance, own_image = walk.row, walk.score, image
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
def apply_edit(proxies: ProxySet, rows: Ints, boxes: Floats) -> None:
    """Give the rising `rows` new boxes, or with no `boxes` drop them."""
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
            if found[place] == NO_ROW:
                nearest[place], found[place] = math.inf, -1


@bare_kernel
def find_first_hits(index: IndexView, rays: Floats, limits: Floats, distances: Floats, rows: Ints) -> None:
    """Like `find_nearest_boxes` with a `k` of 1, along rays."""
    walk, proxies, nearest, found = local(WALK), index.space.static, distances.reshape(-1), rows.reshape(-1)
    for query in range(len(rays)):
        nearest[query], found[query] = min(limits[query], FARTHEST), NO_ROW
    marches = (
        len(proxies.table.grids) > 0 and proxies.table.grids[0].columns > 0 and not proxies.tree.entries.size
    )
    if marches:
        march(proxies, rays, nearest, found)
    for query in range(len(rays)):
        (x, y, dx, dy, length), best, first = ray_at(rays, query), nearest[query], found[query]
        has_marched = marches and may_march(proxies.table.grids[0], x, y)
        if not has_marched or proxies.table.first_node or proxies.pending.size:
            walk_along(walk, (x, y, x, y), (dx, dy, length), EVERYTHING, 1.0)
            skip_dynamic(walk)
            walk.skips_cells = has_marched
            while next_row(index.space, walk, best, first):
                if ranks_before(walk.score, walk.row, best, first):
                    best, first = walk.score, walk.row
        nearest[query], found[query] = (best, first) if first != NO_ROW else (math.inf, -1)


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
