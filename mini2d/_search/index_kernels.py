"""Kernels on an index's bodies: edits, nearest searches and rays, and the details of their hits."""

import math

import numpy as np

from mini2d._inputs.aim import ray_at
from mini2d._runtime.compile import bare_kernel, inline
from mini2d._runtime.limits import ALL
from mini2d._runtime.structs import local
from mini2d._runtime.types import Box, Floats, Ints, Record, Rows
from mini2d._runtime.vector import load, prefetch, store
from mini2d._spatial.entries import Filter
from mini2d._spatial.heap import NO_ROW, clear_heap, offer, ranks_before, sort_heap
from mini2d._spatial.measures import FARTHEST, box_at
from mini2d._spatial.proxies import ProxySet, Space, drop, make_pending, pending_place
from mini2d._spatial.ray_march import march, may_march
from mini2d._spatial.walk import WALK, fetch_around, next_row, skip_dynamic, walk_along, walk_around

_AHEAD = 24  # how many hits ahead their boxes are fetched
EVERYTHING = Filter(0, np.uint64(ALL), np.uint64(0), False)


@inline
def current_box(proxies: ProxySet, boxes: Floats, row: int) -> Box:
    """`boxes` are those that the table was built from."""
    if row >= len(boxes) or (proxies.has_tombstones and proxies.tombstones[row]):
        return box_at(proxies.pending.boxes, pending_place(proxies, row)[0])
    return box_at(boxes, row)


@inline
def step_to_box(x: float, y: float, box: Box) -> tuple[float, float]:
    return min(max(x, box[0]), box[2]) - x, min(max(y, box[1]), box[3]) - y


@inline
def best_of_walk(space: Space, walk: Record, best: float, first: int) -> tuple[float, int]:
    """The least score of a walk and its row, unless `best` and `first` rank before them."""
    while next_row(space, walk, best, first):
        if ranks_before(walk.score, walk.row, best, first):
            best, first = walk.score, walk.row
    return best, first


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
def find_nearest_boxes(space: Space, points: Floats, limits: Floats, distances: Floats, rows: Ints) -> None:
    """Fill the `(q, k)` distances and rows, nearest first."""
    walk = local(WALK)
    for query in range(len(points)):
        x, y, nearest, found = points[query, 0], points[query, 1], distances[query], rows[query]
        coming = min(query + 6, len(points) - 1)
        fetch_around(space.static, points[coming, 0], points[coming, 1])
        clear_heap(nearest, found, min(limits[query], FARTHEST))
        walk_around(walk, (x, y, x, y), EVERYTHING, len(found), 1.0)
        skip_dynamic(walk)
        while next_row(space, walk, nearest[0], found[0]):
            row = walk.row
            offer(nearest, found, walk.score, row)
        sort_heap(nearest, found)
        for place in range(len(found)):
            if found[place] == NO_ROW:
                nearest[place], found[place] = math.inf, -1


@bare_kernel
def find_first_hits(space: Space, rays: Floats, limits: Floats, distances: Floats, rows: Ints) -> None:
    """Like `find_nearest_boxes` with a `k` of 1, along rays."""
    walk, proxies, nearest, found = local(WALK), space.static, distances.reshape(-1), rows.reshape(-1)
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
            best, first = best_of_walk(space, walk, best, first)
        nearest[query], found[query] = (best, first) if first != NO_ROW else (math.inf, -1)


@bare_kernel
def steps_to_boxes(
    proxies: ProxySet, boxes: Floats, points: Floats, offsets: Ints, rows: Ints, vectors: Floats
) -> None:
    """The vector from each point to the nearest place in each of its bodies."""
    for query in range(len(points)):
        x, y = points[query, 0], points[query, 1]
        for hit in range(offsets[query], offsets[query + 1]):
            prefetch(boxes, 4 * rows[min(hit + _AHEAD, len(rows) - 1)])
            box = current_box(proxies, boxes, rows[hit]) if rows[hit] >= 0 else (x, y, x, y)
            vectors[hit, 0], vectors[hit, 1] = step_to_box(x, y, box)


@bare_kernel
def describe_hits(
    proxies: ProxySet, boxes: Floats, rays: Floats, rows: Rows, points: Floats, normals: Floats
) -> None:
    """Where each ray meets its body, and the normal there. At a corner, that is the normal along x."""
    for query in range(len(rays)):
        prefetch(boxes, 4 * rows[min(query + _AHEAD, len(rows) - 1)])
        normals[query, 0] = normals[query, 1] = 0.0
        if rows[query] < 0:
            points[query, 0] = points[query, 1] = np.nan
            continue
        x, y, dx, dy, _ = ray_at(rays, query)
        xmin, ymin, xmax, ymax = current_box(proxies, boxes, rows[query])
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
