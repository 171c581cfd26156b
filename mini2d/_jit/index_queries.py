"""Kernels for single queries on an index. Each ends with one id to ignore."""

import math

import numpy as np
from numba import int64

from mini2d._inputs.rays import aim
from mini2d._jit.checks import (
    BOX,
    DIRECTION,
    IGNORE,
    POINT,
    RADIUS,
    REACH,
    WRAPS,
    check_box,
    check_length,
    check_pair,
    refuse,
)
from mini2d._jit.lease import Lease, before_query
from mini2d._runtime.compile import bare_kernel, inline, kernel
from mini2d._runtime.structs import local
from mini2d._runtime.types import Box, Ints, Records
from mini2d._search.index_kernels import (
    EVERYTHING,
    FIRST_ROOM,
    NEAR,
    IndexView,
    current_box,
    id_of,
    list_within,
    offer_nearest,
)
from mini2d._spatial.entries import FARTHEST
from mini2d._spatial.heap import NO_ROW, clear_heap, ranks_before
from mini2d._spatial.walk import EVERY_ROW, WALK, next_row, skip_dynamic, walk_along, walk_around

_HEAP_OF_ONE = np.dtype([("distances", "f8", 1), ("rows", "i8", 1)])


@inline
def _ready(lease: Lease, ignore: int) -> IndexView:
    if not -1 <= ignore < lease.index.next_id:
        refuse(lease.key, IGNORE, ignore, 0, 0, 0, 0)
    before_query(lease)
    return lease.index


@bare_kernel
def _list_touching(index: IndexView, area: Box, ignore: int, ids: Ints) -> int:
    """Count the bodies that touch `area`, and list them if that leaves a place to spare."""
    walk, count = local(WALK), int64(0)
    walk_around(walk, area, EVERYTHING, EVERY_ROW, 1.0)
    skip_dynamic(walk)
    while next_row(index.space, walk, 0.0, NO_ROW):
        box = current_box(index, walk.row)  # a tiny gap has a distance of 0
        touches = (box[0] <= area[2]) & (box[1] <= area[3]) & (box[2] >= area[0]) & (box[3] >= area[1])
        ids[min(count, len(ids) - 1)] = body = id_of(index, walk.row)
        count += touches & (body != ignore)
    return count


@kernel
def query_index(lease: Lease, xmin: float, ymin: float, xmax: float, ymax: float, ignore: int) -> Ints:
    area = xmin, ymin, xmax, ymax
    check_box(lease.key, BOX, 0, area)
    index, count = _ready(lease, ignore), FIRST_ROOM
    if index.wraps:
        refuse(lease.key, WRAPS, 0, 0, 0, 0, 0)
    while True:
        ids = np.empty(count + 1, np.int64)
        count = _list_touching(index, area, ignore, ids)
        if count < len(ids):
            return ids[:count]


@kernel
def within_index(lease: Lease, x: float, y: float, radius: float, ignore: int) -> Records:
    check_pair(lease.key, POINT, 0, x, y)
    check_length(lease.key, RADIUS, radius)
    index, count = _ready(lease, ignore), FIRST_ROOM
    while True:
        hits = np.empty(count + 1, NEAR)
        count = list_within(index, x, y, radius, ignore, hits)
        if count < len(hits):
            break
    for place in range(count if index.skipped else 0):
        hits[place].body = id_of(index, hits[place].body)
    return hits[:count]


@inline
def _answer(index: IndexView, row: int, distance: float) -> tuple[int, float]:
    return (id_of(index, row), distance) if row != NO_ROW else (-1, math.inf)


@bare_kernel
def nearest_in_index(lease: Lease, x: float, y: float, reach: float, ignore: int) -> tuple[int, float]:
    check_pair(lease.key, POINT, 0, x, y)
    check_length(lease.key, REACH, reach)
    index, heap = _ready(lease, ignore), local(_HEAP_OF_ONE)
    distances, rows = heap.distances[:], heap.rows[:]
    clear_heap(distances, rows, min(reach, FARTHEST))
    offer_nearest(index, local(WALK), x, y, ignore, distances, rows)
    return _answer(index, rows[0], distances[0])


@bare_kernel
def raycast_index(
    lease: Lease, x: float, y: float, dx: float, dy: float, reach: float, ignore: int
) -> tuple[int, float]:
    check_pair(lease.key, POINT, 0, x, y)
    check_pair(lease.key, DIRECTION, 0, dx, dy)
    check_length(lease.key, REACH, reach)
    index, walk = _ready(lease, ignore), local(WALK)
    if index.wraps:
        refuse(lease.key, WRAPS, 0, 0, 0, 0, 0)
    walk_along(walk, (x, y, x, y), aim(dx, dy), EVERYTHING, 1.0)
    skip_dynamic(walk)
    best, first = min(reach, FARTHEST), int64(NO_ROW)
    while next_row(index.space, walk, best, first):
        if ranks_before(walk.score, walk.row, best, first) and id_of(index, walk.row) != ignore:
            best, first = walk.score, walk.row
    return _answer(index, first, best)


KERNELS = {
    "query": query_index,
    "within": within_index,
    "nearest": nearest_in_index,
    "raycast": raycast_index,
}
