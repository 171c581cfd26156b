"""Kernels for overlap queries, distances and casts. Each answers queries `start` to `stop`, in rows."""

import math
from typing import Any

from numba import uint64
from numpy.typing import NDArray

from mini2d._arrays import Bits, Flags, Floats, Ints
from mini2d._narrow.cast import Impact, cast_ray, cast_shape, rounding_slop
from mini2d._narrow.contact import contact_between, contact_point, touches_box, way_to
from mini2d._narrow.minkowski import length
from mini2d._narrow.shape import POOL, Box, Shape, Shapes, bounds, circle, shape_of, shifted
from mini2d._results.kernels import note_hit
from mini2d._runtime.compile import bare_kernel, inline, step
from mini2d._world.traversal import Sieve, Trees, next_along, next_near, path_of, start_walk

# Mask, arena and ignored ids, each with one row for all queries or one each; then the bodies' ids and
# trigger flags, and whether triggers count.
Filters = tuple[Bits, Ints, Ints, Ints, Flags, bool]
# Rows, times or distances, points and normals.
Impacts = tuple[Ints, Floats, Floats, Floats]

_SIDEWAYS = 1e-9  # a normal that leans less than this toward a one-way body's solid side is on its flank
_RESTING = 0.05  # the share of its size by which a body may sink into a one-way body and still stand on it


@inline
def _own(values: NDArray[Any], query: int) -> int:
    return uint64(min(query, len(values) - 1))


@inline
def _sieve(filters: Filters, query: int) -> Sieve:
    mask, arena = filters[0], filters[1]
    return Sieve(arena[_own(arena, query)], mask[_own(mask, query)], uint64(0), False)


@inline
def _admits(filters: Filters, query: int, row: int) -> bool:
    _, _, ignore, ids, trigger, triggers = filters
    if row < 0 or (not triggers and trigger[uint64(row)]):
        return False
    ignored = False
    for place in range(ignore.shape[1]):
        ignored |= ignore[_own(ignore, query), place] == ids[uint64(row)]
    return not ignored


@bare_kernel
def find_overlaps(
    stack: Floats,
    shapes: Shapes,
    trees: Trees,
    filters: Filters,
    boxes: Floats,
    reaches: Floats,
    start: int,
    stop: int,
    counts: Ints,
    found: Ints,
    limit: int,
) -> int:
    """The bodies that touch each box, or lie within reach of a box that is a point."""
    total = 0
    for query in range(start, stop):
        box = boxes[query, 0], boxes[query, 1], boxes[query, 2], boxes[query, 3]
        sieve, reach, before = _sieve(filters, query), reaches[_own(reaches, query)], total
        for tree in trees:
            depth = start_walk(tree, sieve, stack)
            while depth:
                row, depth = next_near(tree, sieve, box, reach, stack, depth)
                if _admits(filters, query, row):
                    shape = shape_of(shapes, uint64(row))
                    if box[0] == box[2] and box[1] == box[3]:
                        is_hit = way_to(shape, box[0], box[1], shapes[POOL])[0] <= reach
                    else:
                        is_hit = touches_box(shape, box, shapes[POOL])
                    total = note_hit(found, total, row, is_hit)
        counts[query] = total - before
        if total > limit:
            break
    return total


@inline
def _is_before(distance: float, row: int, other_distance: float, other_row: int) -> bool:
    """Ties go to the lower row, and -1, for none, comes last."""
    return distance < other_distance or (distance == other_distance and uint64(row) < uint64(other_row))


@step
def _replace_worst(distances: Floats, rows: Ints, size: int, distance: float, row: int) -> None:
    """Put an entry in place of the root of a max-heap."""
    at = 0
    while 2 * at + 1 < size:
        child, right = 2 * at + 1, min(2 * at + 2, size - 1)
        if _is_before(distances[child], rows[child], distances[right], rows[right]):
            child = right
        if not _is_before(distance, row, distances[child], rows[child]):
            break
        distances[at], rows[at] = distances[child], rows[child]
        at = child
    distances[at], rows[at] = distance, row


@bare_kernel
def find_nearest(
    stack: Floats,
    shapes: Shapes,
    trees: Trees,
    filters: Filters,
    points: Floats,
    reaches: Floats,
    start: int,
    stop: int,
    nearest: Ints,
    scratch: Floats,
) -> None:
    """Fill the `(q, k)` rows `nearest`, for a k of at least 1. `scratch` has the same shape."""
    k = nearest.shape[1]
    for query in range(start, stop):
        x, y, sieve = points[query, 0], points[query, 1], _sieve(filters, query)
        rows, distances = nearest[query], scratch[query]
        for place in range(k):
            distances[place], rows[place] = reaches[_own(reaches, query)], -1
        for tree in trees:
            depth = start_walk(tree, sieve, stack)
            while depth:
                row, depth = next_near(tree, sieve, (x, y, x, y), distances[0], stack, depth)
                if _admits(filters, query, row):
                    distance = way_to(shape_of(shapes, uint64(row)), x, y, shapes[POOL])[0]
                    if _is_before(distance, row, distances[0], rows[0]):
                        _replace_worst(distances, rows, k, distance, row)
        for size in range(k - 1, 0, -1):
            worst = rows[0]
            _replace_worst(distances, rows, size, distances[size], rows[size])
            rows[size] = worst


@bare_kernel
def measure(
    shapes: Shapes,
    points: Floats,
    offsets: Ints,
    rows: Ints,
    start: int,
    stop: int,
    distances: Floats,
    vectors: Floats,
) -> None:
    """The way from each point to the bodies in its span of `rows`."""
    for query in range(start, stop):
        for hit in range(offsets[query], offsets[query + 1]):
            way = math.inf, 0.0, 0.0
            if rows[hit] >= 0:
                way = way_to(
                    shape_of(shapes, uint64(rows[hit])), points[query, 0], points[query, 1], shapes[POOL]
                )
            distances[hit], vectors[hit, 0], vectors[hit, 1] = way[0], way[1] + 0.0, way[2] + 0.0


@inline
def _record(
    impacts: Impacts,
    query: int,
    row: int,
    time: float,
    point: tuple[float, float],
    normal: tuple[float, float],
) -> None:
    rows, times, points, normals = impacts
    rows[query], times[query] = row, time if row >= 0 else math.inf
    points[query, 0], points[query, 1] = point if row >= 0 else (math.nan, math.nan)
    normals[query, 0], normals[query, 1] = normal[0] + 0.0, normal[1] + 0.0


@bare_kernel
def cast_rays(
    stack: Floats,
    shapes: Shapes,
    trees: Trees,
    filters: Filters,
    rays: Floats,
    limits: Floats,
    radii: Floats,
    start: int,
    stop: int,
    impacts: Impacts,
) -> None:
    """`rays` has the rows of a `Rays`, and `radii` one value for all or one each."""
    for query in range(start, stop):
        ray = circle(rays[query, 0], rays[query, 1], radii[_own(radii, query)])
        dx, dy, speed = rays[query, 2], rays[query, 3], rays[query, 4]
        sieve, box = _sieve(filters, query), bounds(ray, 0.0, shapes[POOL])
        path, best = path_of(box, dx / speed, dy / speed), limits[query]
        if dx == 0 and dy == 0:
            path, best = path_of(box, 1.0, 1.0), 0.0
        first, first_time, normal = -1, 0.0, (0.0, 0.0)
        for tree in trees:
            depth = start_walk(tree, sieve, stack)
            while depth:
                row, depth = next_along(tree, sieve, path, best, stack, depth)
                if _admits(filters, query, row):
                    target = shape_of(shapes, uint64(row))
                    time, normal_x, normal_y = cast_ray(ray, target, dx, dy, shapes[POOL])
                    if time < math.inf and _is_before(time * speed, row, best, first):
                        best, first, first_time, normal = time * speed, row, time, (normal_x, normal_y)
        x = ray.x + first_time * dx - ray.radius * normal[0]
        y = ray.y + first_time * dy - ray.radius * normal[1]
        _record(impacts, query, first, best, (x, y), normal)


@inline
def _meets_solid_side(side: tuple[float, float], impact: Impact, dx: float, dy: float) -> bool:
    faces = side[0] * impact[1] + side[1] * impact[2] > _SIDEWAYS * length(side[0], side[1])
    return faces and side[0] * dx + side[1] * dy <= 0


@inline
def _is_part_way_through(mover: Shape, box: Box, target: Shape, vertices: Floats) -> bool:
    resting = _RESTING * min(box[2] - box[0], box[3] - box[1]) + rounding_slop(mover, target)
    return contact_between(target, mover, vertices)[0] < -resting


@bare_kernel
def cast_bodies(
    stack: Floats,
    shapes: Shapes,
    trees: Trees,
    filters: Filters,
    movers: tuple[Ints, Floats, Bits, bool],
    one_way: Floats,
    start: int,
    stop: int,
    impacts: Impacts,
) -> None:
    """`movers` has their rows and displacements, the layer column, and whether targets' masks count."""
    rows, displacements, layer, mutual = movers
    vertices = shapes[POOL]
    for query in range(start, stop):
        own, dx, dy = rows[query], displacements[query, 0], displacements[query, 1]
        mover, sieve = shape_of(shapes, uint64(own)), _sieve(filters, query)
        sieve, box = Sieve(sieve.arena, sieve.mask, layer[own], mutual), bounds(mover, 0.0, vertices)
        path = path_of(box, dx, dy)
        best, first, hit, normal = 1.0, -1, mover, (0.0, 0.0)
        for tree in trees:
            depth = start_walk(tree, sieve, stack)
            while depth:
                row, depth = next_along(tree, sieve, path, best, stack, depth)
                if row == own or not _admits(filters, query, row):
                    continue
                target, side = shape_of(shapes, uint64(row)), (one_way[row, 0], one_way[row, 1])
                impact = cast_shape(mover, target, dx, dy, rounding_slop(mover, target), vertices)
                blocks = _is_before(impact[0], row, best, first)
                if blocks and side != (0.0, 0.0):
                    blocks = _meets_solid_side(side, impact, dx, dy)
                    blocks &= not _is_part_way_through(mover, box, target, vertices)
                if blocks:
                    best, first, hit, normal = impact[0], row, target, (impact[1], impact[2])
        point = 0.0, 0.0
        if first >= 0:
            point = contact_point(hit, shifted(mover, best * dx, best * dy), normal[0], normal[1], vertices)
        _record(impacts, query, first, best, point, normal)
