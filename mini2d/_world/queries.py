"""The way from each query method of `World` to its result: check the arguments, and call down.

A query of plain numbers takes the short way of `SingleQuery`. The caller holds the world's lock.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mini2d._collision.bodies import Bodies, Queries
from mini2d._collision.queries.batch import Axes, run_queries
from mini2d._collision.queries.casts import first_impacts
from mini2d._collision.queries.overlaps import nearest_bodies, overlapped_bodies
from mini2d._collision.queries.ray_packets import FEWEST_BEAMS, Packets, cast_packets, find_packets
from mini2d._collision.queries.rays import all_hits, cast_few_rays, cast_rays, clear_lines
from mini2d._collision.store import Store
from mini2d._geometry.outlines import spanned
from mini2d._geometry.shapes import POLYGON
from mini2d._inputs.arrays import as_count, as_floats, as_layers, coordinate_array
from mini2d._inputs.rays import as_vectors, common_shape, flattened
from mini2d._results.hits import Hits
from mini2d._results.queries import Nearest, Outlines, RayHits, Sweep, as_k, cut_block, lazy_hits
from mini2d._runtime.limits import MAX_BODIES
from mini2d._runtime.types import Flags, Floats, Ints
from mini2d._world.arguments import (
    Filters,
    SingleQuery,
    box_queries,
    filtered_queries,
    per_query,
    point_queries,
    ray_queries,
    sector_queries,
    shape_queries,
    sight_queries,
    sweep_queries,
)

_ONE: Axes = (1,)
_FEW_RAYS = 128  # fewer are cast one by one before Python has set up a scan
_MOST_UNPACED = 1 << 22  # rays times shapes and vertices, for a call that Ctrl-C has to wait for


def query(store: Store, single: SingleQuery, boxes: Any, filters: Filters, max_pairs: int) -> Hits:
    queries, shape = single.box(store, boxes, filters), _ONE
    if queries is None:
        queries, shape = box_queries(store, boxes, filters)
    return overlapped_bodies(store, queries, shape, as_count(max_pairs, "max_pairs"), False)


def within(
    store: Store,
    single: SingleQuery,
    points: Any,
    radius: Any,
    direction: Any,
    half_angle: Any,
    filters: Filters,
    max_pairs: int,
) -> Hits:
    queries, shape = None, _ONE
    if direction is not None or half_angle is not math.pi:
        queries, shape = sector_queries(store, points, radius, direction, half_angle, filters)
    elif (queries := single.point(store, points, (0, 0), radius, radius, filters)) is None:
        queries, shape = point_queries(store, points, radius, "radius", filters)
    return overlapped_bodies(store, queries, shape, as_count(max_pairs, "max_pairs"), True)


def overlap(
    store: Store,
    single: SingleQuery,
    position: Any,
    vertices: Any,
    radius: Any,
    angle: Any,
    filters: Filters,
    max_pairs: int,
) -> Hits:
    queries, shape = single.shape(store, position, vertices, radius, angle, filters), _ONE
    if queries is None:
        queries, shape = shape_queries(store, position, vertices, None, radius, angle, filters)
    return overlapped_bodies(store, queries, shape, as_count(max_pairs, "max_pairs"), False)


def nearest(
    store: Store,
    single: SingleQuery,
    points: Any,
    k: int,
    max_distance: Any,
    filters: Filters,
    max_pairs: int,
) -> Nearest:
    queries, shape = single.point(store, points, (0, 0), max_distance, 0, filters), _ONE
    if queries is None:
        queries, shape = point_queries(store, points, max_distance, "max_distance", filters)
    return nearest_bodies(store, queries, shape, as_k(k, queries.count, max_pairs))


def raycast_all(
    store: Store,
    single: SingleQuery,
    rays: tuple[Any, Any, Any, Any],
    stop: Any,
    max_hits: int | None,
    filters: Filters,
    max_pairs: int,
) -> Hits:
    """`rays` are the origins, the directions, the `max_distance` and the radius."""
    most = MAX_BODIES if max_hits is None else as_count(max_hits, "max_hits")
    queries = single.stopping_ray(store, *rays, stop, filters)
    if queries is None:
        queries, _ = ray_queries(store, *rays, filters, as_layers(stop, "stop"))
    return all_hits(store, queries, most, as_count(max_pairs, "max_pairs"))


def line_of_sight(store: Store, single: SingleQuery, starts: Any, ends: Any, filters: Filters) -> Flags:
    queries, shape = single.point(store, starts, ends, 0, 0, filters), _ONE
    if queries is None:
        queries, shape = sight_queries(store, starts, ends, filters)
    return clear_lines(store, queries, shape)


def shape_cast(
    store: Store, position: Any, vertices: Any, displacement: Any, radius: Any, angle: Any, filters: Filters
) -> Sweep:
    moves = as_vectors(displacement, "displacement")
    return first_impacts(store, *shape_queries(store, position, vertices, moves, radius, angle, filters))


def sweep(store: Store, ids: Any, displacement: Any, filters: Filters) -> Sweep:
    return first_impacts(store, *sweep_queries(store, ids, displacement, filters))


# `raycast` also looks for rays that share an origin, to cast them as packets.


def _padded(leading: Axes, shape: Axes) -> Axes:
    return (1,) * (len(shape) - len(leading)) + leading


def _repeating(array: Floats, shape: Axes, axis: int, *row: int) -> Floats:
    """A flat copy of `array` in the axes of `shape` from `axis` on. It has length 1 in those before."""
    leading = _padded(array.shape[: array.ndim - len(row)], shape)
    return flattened(array.reshape(leading[axis:] + row), shape[axis:], *row)


def _cast_trailing_packets(
    store: Store,
    origins: Floats,
    directions: Floats,
    max_distance: ArrayLike,
    radius: ArrayLike,
    filters: Filters,
) -> RayHits | None:
    """Cast packets that lie along the last axes, with no array spread to one row a ray, or give None."""
    starts, is_unchecked = as_vectors(origins, "origins"), directions.ndim > 1 and directions.shape[-1] == 2
    headings = directions if is_unchecked else as_vectors(directions, "directions")
    limits = as_floats(max_distance, "max_distance", 0.0, True)
    shape = common_shape(origins=starts.shape[:-1], directions=headings.shape[:-1], max_distance=limits.shape)
    by_origin, by_direction, by_limit = (
        _padded(axes, shape) for axes in (starts.shape[:-1], headings.shape[:-1], limits.shape)
    )

    # The axes from `split` on, along which the origin stays the same, are those of the beams.
    split = len(shape)
    while split and by_origin[split - 1] == 1:
        split -= 1
    count, beams = math.prod(shape), math.prod(shape[split:])
    by_packet = shape[:split] + (1,) * (len(shape) - split)
    if beams < FEWEST_BEAMS or count < _FEW_RAYS:
        return None
    try:
        queries = filtered_queries(store, by_packet, filters)
        queries.radii = per_query(as_floats(radius, "radius", 0.0), "radius", by_packet).copy()
    except (ValueError, TypeError, KeyError):  # one differs by beam, or `ray_queries` will say what is wrong
        return None
    if by_packet == (1,) and queries.ignored_each > 1 and np.ndim(filters[2]) == 1:  # that is one id a ray
        return None
    queries.count, queries.points = count, _repeating(starts, by_packet, 0, 2)

    # Along the axes before `period` the beams repeat, so one round of them is enough.
    has_own_reach = math.prod(by_limit[split:]) > 1
    period = 0
    while period < split and by_direction[period] == 1 and (by_limit[period] == 1 or not has_own_reach):
        period += 1
    packets = Packets(starts=np.arange(0, count + 1, beams, dtype=np.int64))
    if by_direction == shape:
        packets.given_directions = headings.reshape(-1, 2)
        period = 0
    else:
        packets.directions = _repeating(as_vectors(headings, "directions"), shape, period, 2)
    if has_own_reach:
        packets.reaches = _repeating(limits, shape, period)
        limits = limits.reshape(by_limit).max(axis=tuple(range(split, len(shape))), keepdims=True)
    queries.reaches = per_query(limits, "max_distance", by_packet).copy()
    hits = cast_packets(store, queries, packets, shape)
    if packets.has_bad_direction:
        as_vectors(headings, "directions")  # which names it
    return hits


def _picked(queries: Queries, rows: Ints) -> Queries:
    """These rows of the queries but for their directions, in arrays of their own."""
    picked = Queries(
        count=queries.count, ignored_each=queries.ignored_each, sees_triggers=queries.sees_triggers
    )
    for name in ("points", "reaches", "radii", "masks", "arenas"):
        array = getattr(queries, name)
        setattr(picked, name, array.take(rows if len(array) > 1 else [0], axis=0))
    if len(queries.ignored):
        ignored = queries.ignored.reshape(-1, queries.ignored_each)
        picked.ignored = ignored.take(rows if len(ignored) > 1 else [0], axis=0).reshape(-1)
    return picked


def _cast_flat_packets(store: Store, queries: Queries, shape: Axes, by_origin: Axes) -> RayHits | None:
    """Cast packets that are runs of rays, or that lie along other axes than the last, or give None."""
    count, directions, order = queries.count, queries.directions, None
    shared = [axis for axis, length in enumerate(_padded(by_origin, shape)) if length < shape[axis]]
    if shared and len(shape) - 1 not in shared and math.prod(shape[axis] for axis in shared) >= FEWEST_BEAMS:
        axes = [axis for axis in range(len(shape)) if axis not in shared] + shared
        order = np.arange(count, dtype=np.int64).reshape(shape).transpose(axes).ravel()
        queries = _picked(queries, order)
    starts = find_packets(queries)
    if FEWEST_BEAMS * (len(starts) - 1) > count:
        return None
    by_packet, packets = _picked(queries, starts[:-1]), Packets(starts=starts)
    packets.directions = (
        flattened(directions, (count,), 2) if order is None else directions.take(order, axis=0, mode="clip")
    )
    if len(queries.reaches) > 1:
        packets.reaches, by_packet.reaches = (
            queries.reaches.copy(),
            np.maximum.reduceat(queries.reaches, starts[:-1]),
        )
    return cast_packets(store, by_packet, packets, shape, order)


def _is_quick(store: Store, rays: int) -> bool:
    return rays < _FEW_RAYS and rays * (store.bodies.shape_count + store.bodies.vertex_count) <= _MOST_UNPACED


def raycast(
    store: Store,
    single: SingleQuery,
    origins: Any,
    directions: Any,
    max_distance: ArrayLike,
    radius: ArrayLike,
    filters: Filters,
) -> RayHits:
    # A few parallel rays, or one ray, of plain numbers.
    bodies, ignore = store.bodies, filters[2]
    if type(origins) is np.ndarray and 4 <= origins.size < 2 * _FEW_RAYS and ignore is None:
        count = origins.size // 2
        queries = single.parallel_rays(store, origins, directions, max_distance, radius, filters)
        block = np.empty(6 * count)
        if queries is not None and _is_quick(store, count) and cast_few_rays(bodies, queries, block):
            return lazy_hits(cut_block, (block, (count,)))
    queries = single.point(store, origins, directions, max_distance, radius, filters)
    if queries is not None:
        block = np.empty(6)
        if not cast_few_rays(bodies, queries, block):
            run_queries(store, cast_rays, queries, block)
        return lazy_hits(cut_block, (block, _ONE))

    # Packets that the shapes of the arguments show.
    origins = coordinate_array(origins, "origins")
    if type(directions) is not tuple or len(directions) != 2:
        directions = coordinate_array(directions, "directions")
        most_rays = origins.size * directions.size // 4
        if most_rays >= _FEW_RAYS and directions.shape != origins.shape:
            hits = _cast_trailing_packets(store, origins, directions, max_distance, radius, filters)
            if hits is not None:
                return hits

    # Packets that only their values show, or else each ray alone.
    queries, shape = ray_queries(store, origins, directions, max_distance, radius, filters)
    count = queries.count
    if (
        count >= _FEW_RAYS
        and (hits := _cast_flat_packets(store, queries, shape, origins.shape[:-1])) is not None
    ):
        return hits
    block = np.empty(6 * count)
    if not (_is_quick(store, count) and cast_few_rays(bodies, queries, block)):
        run_queries(store, cast_rays, queries, block)
    return lazy_hits(cut_block, (block, shape))


# MERGED
# Where the corners of bodies' cores lie in the world, for those who draw them.

_SIGNS = np.array([[-1.0, -1.0], [1.0, -1.0], [1.0, 1.0], [-1.0, 1.0]])


def outlines_of(bodies: Bodies, rows: Ints) -> Outlines:
    first_shape, shapes_each = bodies.shapes[rows].T
    rows, (pooled_first, pooled_count) = (
        rows.repeat(shapes_each),
        bodies.outline[spanned(first_shape, shapes_each)].T,
    )
    kind, half, (cos, sin) = bodies.kind[rows], bodies.half_size[rows], bodies.rotation[rows].T
    # A flat box has two distinct corners. A circle, whose half size is zero, has one.
    count = np.where(kind == POLYGON, pooled_count, 2 ** np.count_nonzero(half, axis=1))
    first = np.cumsum(count) - count
    shape = np.repeat(np.arange(len(rows)), count)
    corner = np.arange(len(shape)) - first[shape]
    unturned = half[shape] * _SIGNS[corner * (4 // np.minimum(count, 4))[shape] % 4]
    pooled = kind[shape] == POLYGON
    unturned[pooled] = bodies.vertices[(pooled_first[shape] + corner)[pooled]]
    (x, y), cos, sin = unturned.T, cos[shape], sin[shape]
    corners = np.column_stack([cos * x - sin * y, sin * x + cos * y]) + bodies.position[rows[shape]]
    return Outlines(corners, np.append(first, len(corners)), bodies.radius[rows], bodies.id[rows])
