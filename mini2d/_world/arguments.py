"""Checks the arguments of a world's queries, and turns them into `Queries`."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mini2d._collision.bodies import Queries
from mini2d._collision.columns import rotations
from mini2d._collision.lending import lend_outlines
from mini2d._collision.store import Store
from mini2d._geometry.outlines import as_cores
from mini2d._inputs.arrays import as_boxes, as_points, as_real, one_each
from mini2d._inputs.rays import as_vectors, common_shape, flattened
from mini2d._inputs.values import as_flags, as_floats, as_ids, as_layers, as_whole, refuse
from mini2d._runtime.types import Array, Floats, Ints

Filters = tuple[Any, Any, Any, Any]  # a call's mask, arena, ignore and triggers, as the user gave them

_SHORTEST_STEP = 1e-100


def per_query(array: Array, name: str, shape: tuple[int, ...]) -> Array:
    """Flat values, one for each query or just one for all."""
    return (array if array.size == 1 else one_each(array, name, shape)).ravel()


def per_query_vectors(vectors: Floats, shape: tuple[int, ...]) -> Floats:
    return (
        vectors.reshape(-1, 2)
        if vectors.size == 2 or vectors.shape[:-1] == shape
        else flattened(vectors, shape, 2)
    )


def _repeats(count: int, *values: Any) -> int:
    """`count`, but a single query is asked once for each entry of a list among `values`."""
    if count == 1:
        for value in values:
            if type(value) is int:
                continue
            is_list = isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) == 1
            if is_list and len(value) != 1:
                return len(value)
    return count


def _as_switch(triggers: Any) -> bool:
    if type(triggers) is bool:
        return triggers
    flags = as_flags(triggers, "triggers")
    if flags.ndim:
        raise ValueError(f"triggers has shape {flags.shape}; give one True or False for the whole call")
    return bool(flags)


def _ignored(ignore: ArrayLike, shape: tuple[int, ...], next_id: int) -> Ints:
    """A row of ids for each query, or just one for all."""
    ids = as_ids(ignore, "ignore")
    if ids.size == 0:
        return np.empty((1, 0), np.int64)
    low, high = (ids.item(),) * 2 if ids.size == 1 else (ids.min(), ids.max())
    if low < -1 or high >= next_id:
        place = np.argwhere(np.atleast_1d((ids < -1) | (ids >= next_id)))[0]
        body = np.atleast_1d(ids)[tuple(place)]
        raise KeyError(f"ignore row {place[0]} is {body}, which is not an id of this world; give -1 for none")
    if ids.ndim == 0 or (ids.ndim <= len(shape) and shape != (1,)):
        return per_query(ids, "ignore", shape).reshape(-1, 1)
    width = ids.shape[-1]
    return (ids if ids.size == width else one_each(ids, "ignore", (*shape, width))).reshape(-1, width)


def filtered_queries(
    store: Store, shape: tuple[int, ...], filters: Filters, has_own_filters: bool = False
) -> Queries:
    queries, (mask, arena, ignore, triggers) = Queries(count=math.prod(shape)), filters
    if not (has_own_filters and mask is None):
        queries.masks = per_query(as_layers(mask, "mask"), "mask", shape)
    if not (has_own_filters and arena is None):
        queries.arenas = per_query(as_whole(arena, "arena"), "arena", shape)
    if ignore is not None:
        ignored = _ignored(ignore, shape, store.bodies.next_id)
        queries.ignored, queries.ignored_each = ignored.reshape(-1), ignored.shape[1]
    queries.sees_triggers = _as_switch(triggers)
    return queries


def box_queries(store: Store, boxes: ArrayLike, filters: Filters) -> Queries:
    areas = as_boxes(boxes, "boxes")
    queries = filtered_queries(store, (_repeats(len(areas), *filters[:2]),), filters)
    queries.boxes = areas
    return queries


def point_queries(store: Store, points: ArrayLike, reach: ArrayLike, name: str, filters: Filters) -> Queries:
    """Only a `max_distance` may be infinite."""
    centers = as_points(points, "points")
    shape = (_repeats(len(centers), reach, *filters[:2]),)
    reaches = per_query(as_floats(reach, name, 0.0, name == "max_distance"), name, shape)
    queries = filtered_queries(store, shape, filters)
    queries.points, queries.reaches = centers, reaches
    return queries


def sector_queries(
    store: Store,
    points: ArrayLike,
    radius: ArrayLike,
    direction: Any,
    half_angle: ArrayLike,
    filters: Filters,
) -> Queries:
    halves = as_floats(half_angle, "half_angle", 0.0)
    refuse(halves > math.pi, halves, "half_angle", "give radians, from 0 to pi")
    if direction is None:
        refuse(halves < math.pi, halves, "half_angle", "give the sector's direction too")
        return point_queries(store, points, radius, "radius", filters)
    centers, headings = as_points(points, "points"), as_points(direction, "direction")
    for row in np.flatnonzero(~headings.any(axis=1))[:1]:
        raise ValueError(f"direction row {row} is [0, 0]; give the way that the sector faces")
    shape = (_repeats(len(centers), headings[:, 0], halves, radius, *filters[:2]),)
    queries = filtered_queries(store, shape, filters)
    queries.points, queries.directions = centers, vectors_for(headings, "direction", shape[0])
    queries.reaches = per_query(as_floats(radius, "radius", 0.0), "radius", shape)
    queries.half_angles = per_query(halves, "half_angle", shape)
    return queries


def shape_queries(
    store: Store,
    position: ArrayLike,
    vertices: Any,
    displacement: ArrayLike,
    radius: ArrayLike,
    angle: ArrayLike,
    filters: Filters,
) -> Queries:
    places, moves = as_points(position, "position"), as_points(displacement, "displacement")
    cores, outlines = as_cores(vertices)
    shape = (_repeats(len(places), outlines[:, 0], moves[:, 0], radius, angle, *filters[:2]),)
    if len(outlines) not in (1, *shape):
        raise ValueError(f"vertices has {len(outlines):,} outlines; give one for all, or {shape[0]:,}")
    queries = filtered_queries(store, shape, filters)
    queries.points, queries.directions = places, vectors_for(moves, "displacement", shape[0])
    queries.radii = per_query(as_floats(radius, "radius", 0.0), "radius", shape)
    queries.rotations = rotations(per_query(as_floats(angle, "angle"), "angle", shape))
    queries.outlines, queries.rows = (
        lend_outlines(store, cores, outlines),
        np.array([store.bodies.count], np.int64),
    )
    return queries


def sight_queries(
    store: Store, starts: ArrayLike, ends: ArrayLike, filters: Filters
) -> tuple[Queries, tuple[int, ...]]:
    firsts, lasts = as_vectors(starts, "starts"), as_vectors(ends, "ends")
    shape = common_shape(starts=firsts.shape[:-1], ends=lasts.shape[:-1])
    if shape == (1,):
        shape = (_repeats(1, *filters[:2]),)
    queries = filtered_queries(store, shape, filters)
    queries.points, queries.directions = per_query_vectors(firsts, shape), per_query_vectors(lasts, shape)
    return queries, shape


def piercing_queries(
    store: Store,
    origins: ArrayLike,
    directions: ArrayLike,
    max_distance: ArrayLike,
    radius: ArrayLike,
    stop: ArrayLike,
    filters: Filters,
) -> Queries:
    stops = as_layers(stop, "stop")
    queries, shape = ray_queries(store, origins, directions, max_distance, radius, filters, stops)
    queries.stops = per_query(stops, "stop", shape)
    return queries


def ray_queries(
    store: Store,
    origins: ArrayLike,
    directions: ArrayLike,
    max_distance: ArrayLike,
    radius: ArrayLike,
    filters: Filters,
    *others: Any,
) -> tuple[Queries, tuple[int, ...]]:
    """The queries, and the shape of their leading axes. A list among `others` repeats a single ray."""
    starts, headings = as_vectors(origins, "origins"), as_vectors(directions, "directions")
    limits = as_floats(max_distance, "max_distance", 0.0, True)
    shape = common_shape(origins=starts.shape[:-1], directions=headings.shape[:-1], max_distance=limits.shape)
    if shape == (1,):
        shape = (_repeats(1, radius, *filters[:2], *others),)
    radii = per_query(as_floats(radius, "radius", 0.0), "radius", shape)
    queries = filtered_queries(store, shape, filters)
    queries.points, queries.directions = (
        per_query_vectors(starts, shape),
        per_query_vectors(headings, shape),
    )
    queries.reaches, queries.radii = per_query(limits, "max_distance", shape), radii
    return queries, shape


def sweep_queries(
    store: Store, ids: ArrayLike, displacement: ArrayLike, filters: Filters
) -> tuple[Queries, tuple[int, ...]]:
    moves, rows = as_vectors(displacement, "displacement"), np.atleast_1d(store.rows_of(ids))
    leading = (_repeats(len(rows), *filters[:2]),) if rows.ndim == 1 else rows.shape
    shape = common_shape(ids=leading, displacement=moves.shape[:-1])
    queries = filtered_queries(store, shape, filters, has_own_filters=True)
    queries.rows, queries.directions = per_query(rows, "ids", shape), per_query_vectors(moves, shape)
    return queries, shape


def vectors_for(value: ArrayLike, name: str, count: int) -> Floats:
    """One x, y for all or one each."""
    vectors = as_points(value, name)
    return vectors if len(vectors) == 1 else one_each(vectors, name, (count, 2))


def as_dt(value: Any, may_be_zero: bool) -> float:
    dt = as_real(value, "dt", 0.0)
    if dt < _SHORTEST_STEP and (dt > 0 or not may_be_zero):
        raise ValueError(f"dt is {dt}; give a time of at least {_SHORTEST_STEP:g}")
    return dt
