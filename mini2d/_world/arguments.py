"""Checks the arguments of a world's queries, and turns them into `Queries`."""

import math
from collections.abc import Sequence
from struct import Struct as Packer
from struct import error as PackingError
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mini2d._collision.bodies import Queries
from mini2d._collision.columns import rotations
from mini2d._collision.queries.batch import Axes, place_outline, place_outlines
from mini2d._collision.store import Store
from mini2d._geometry.outlines import as_cores
from mini2d._inputs.arrays import (
    PLAIN_IDS,
    PLAIN_NUMBERS,
    as_boxes,
    as_flags,
    as_floats,
    as_ids,
    as_layers,
    as_points,
    as_real,
    as_whole,
    coordinate_array,
    one_each,
    refuse,
)
from mini2d._inputs.rays import as_vectors, common_shape, flattened
from mini2d._runtime.limits import ALL, MAX_COORDINATE
from mini2d._runtime.types import Array, Floats, Ints

Filters = tuple[Any, Any, Any, Any]  # a call's mask, arena, ignore and triggers, as the user gave them

Batch = tuple[Queries, Axes]  # and the leading axes that its results will have

_SHORTEST_STEP = 1e-100

# A box, or a point and a direction; a reach, a radius, a mask, an arena and an ignored id.
_ONE_QUERY = Packer("6dQqq")
_FLOAT = np.dtype(np.float64)


def per_query(array: Array, name: str, shape: Axes) -> Array:
    """Flat values, one for each query or just one for all."""
    return (array if array.size == 1 else one_each(array, name, shape)).ravel()


def per_query_vectors(vectors: Floats, shape: Axes) -> Floats:
    return (
        vectors.reshape(-1, 2)
        if vectors.size == 2 or vectors.shape[:-1] == shape
        else flattened(vectors, shape, 2)
    )


def _batch_shape(leading: dict[str, Axes], *others: Any) -> Axes:
    """The shape that the leading axes of the named arguments broadcast to.

    A single query is asked once for each entry of a list among `others`.
    """
    shape = common_shape(**leading)
    for value in others if shape == (1,) else ():
        is_list = type(value) is not int and (
            isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) == 1
        )
        if is_list and len(value) != 1:
            return (len(value),)
    return shape


def _as_switch(triggers: Any) -> bool:
    if type(triggers) is bool:
        return triggers
    flags = as_flags(triggers, "triggers")
    if flags.ndim:
        raise ValueError(f"triggers has shape {flags.shape}; give one True or False for the whole call")
    return bool(flags)


def _ignored(ignore: ArrayLike, shape: Axes, next_id: int) -> Ints:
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


def filtered_queries(store: Store, shape: Axes, filters: Filters, has_own_filters: bool = False) -> Queries:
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


def box_queries(store: Store, boxes: ArrayLike, filters: Filters) -> Batch:
    array = coordinate_array(boxes, "boxes")
    leading = array.shape[:-1]
    areas = as_boxes(array.reshape(math.prod(leading), array.shape[-1]) if array.ndim > 2 else array, "boxes")
    shape = _batch_shape({"boxes": leading if array.ndim > 2 else (len(areas),)}, *filters[:2])
    queries = filtered_queries(store, shape, filters)
    queries.boxes = areas
    return queries, shape


def point_queries(store: Store, points: ArrayLike, reach: ArrayLike, name: str, filters: Filters) -> Batch:
    """Only a `max_distance` may be infinite."""
    centers, reaches = as_vectors(points, "points"), as_floats(reach, name, 0.0, name == "max_distance")
    shape = _batch_shape({"points": centers.shape[:-1], name: reaches.shape}, *filters[:2])
    queries = filtered_queries(store, shape, filters)
    queries.points, queries.reaches = per_query_vectors(centers, shape), per_query(reaches, name, shape)
    return queries, shape


def sector_queries(
    store: Store,
    points: ArrayLike,
    radius: ArrayLike,
    direction: Any,
    half_angle: ArrayLike,
    filters: Filters,
) -> Batch:
    halves = as_floats(half_angle, "half_angle", 0.0)
    refuse(halves > math.pi, halves, "half_angle", "give radians, from 0 to pi")
    if direction is None:
        refuse(halves < math.pi, halves, "half_angle", "give the sector's direction too")
        return point_queries(store, points, radius, "radius", filters)
    centers, headings = as_vectors(points, "points"), as_vectors(direction, "direction")
    for row, *_ in np.argwhere(~headings.any(axis=-1))[:1]:
        raise ValueError(f"direction row {row} is [0, 0]; give the way that the sector faces")
    radii = as_floats(radius, "radius", 0.0)
    leading = {"points": centers.shape[:-1], "radius": radii.shape, "direction": headings.shape[:-1]}
    shape = _batch_shape(leading | {"half_angle": halves.shape}, *filters[:2])
    queries = filtered_queries(store, shape, filters)
    queries.points, queries.directions = per_query_vectors(centers, shape), per_query_vectors(headings, shape)
    queries.reaches = per_query(radii, "radius", shape)
    queries.half_angles = per_query(halves, "half_angle", shape)
    return queries, shape


def _as_outlines(vertices: Any) -> tuple[Floats, Ints]:
    """`as_cores`, whose rows of outlines keep the leading axes of an array of more than three."""
    if getattr(vertices, "ndim", 0) <= 3:
        return as_cores(vertices)
    leading = vertices.shape[:-2]
    cores, outlines = as_cores(vertices.reshape(math.prod(leading), *vertices.shape[-2:]))
    return cores, outlines.reshape(*leading, 2)


def shape_queries(
    store: Store,
    position: ArrayLike,
    vertices: Any,
    displacement: ArrayLike | None,
    radius: ArrayLike,
    angle: ArrayLike,
    filters: Filters,
) -> Batch:
    """Shapes that are not in the world. Without a `displacement` they stand still."""
    places, (cores, outlines) = as_vectors(position, "position"), _as_outlines(vertices)
    radii, angles = as_floats(radius, "radius", 0.0), as_floats(angle, "angle")
    leading = {"position": places.shape[:-1], "vertices": outlines.shape[:-1]}
    if displacement is not None:
        moves = as_vectors(displacement, "displacement")
        leading["displacement"] = moves.shape[:-1]
    shape = _batch_shape(leading | {"radius": radii.shape, "angle": angles.shape}, *filters[:2])
    queries = filtered_queries(store, shape, filters)
    queries.points, queries.radii = per_query_vectors(places, shape), per_query(radii, "radius", shape)
    if displacement is not None:
        queries.directions = per_query_vectors(moves, shape)
    queries.rotations = rotations(per_query(angles, "angle", shape))
    if outlines.size != 2:
        outlines = one_each(outlines, "vertices", (*shape, 2))
    queries.outlines = place_outlines(store, cores, outlines.reshape(-1, 2))
    queries.rows = np.array([store.bodies.count], np.int64)
    return queries, shape


def sight_queries(store: Store, starts: ArrayLike, ends: ArrayLike, filters: Filters) -> Batch:
    firsts, lasts = as_vectors(starts, "starts"), as_vectors(ends, "ends")
    shape = _batch_shape({"starts": firsts.shape[:-1], "ends": lasts.shape[:-1]}, *filters[:2])
    queries = filtered_queries(store, shape, filters)
    queries.points, queries.ends = per_query_vectors(firsts, shape), per_query_vectors(lasts, shape)
    return queries, shape


def ray_queries(
    store: Store,
    origins: ArrayLike,
    directions: ArrayLike,
    max_distance: ArrayLike,
    radius: ArrayLike,
    filters: Filters,
    stop: ArrayLike | None = None,
) -> Batch:
    starts, headings = as_vectors(origins, "origins"), as_vectors(directions, "directions")
    limits = as_floats(max_distance, "max_distance", 0.0, True)
    leading = {"origins": starts.shape[:-1], "directions": headings.shape[:-1], "max_distance": limits.shape}
    shape = _batch_shape(leading, radius, *filters[:2], stop)
    radii = per_query(as_floats(radius, "radius", 0.0), "radius", shape)
    queries = filtered_queries(store, shape, filters)
    queries.points, queries.directions = per_query_vectors(starts, shape), per_query_vectors(headings, shape)
    queries.reaches, queries.radii = per_query(limits, "max_distance", shape), radii
    if stop is not None:
        queries.stops = per_query(as_layers(stop, "stop"), "stop", shape)
    return queries, shape


def sweep_queries(store: Store, ids: ArrayLike, displacement: ArrayLike, filters: Filters) -> Batch:
    moves, rows = as_vectors(displacement, "displacement"), np.atleast_1d(store.rows_of(ids))
    shape = _batch_shape({"ids": rows.shape, "displacement": moves.shape[:-1]}, *filters[:2])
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


def _as_sequence(value: Any) -> Sequence[Any]:
    """The items of a tuple, a list or an array of one short row, or else none."""
    if type(value) is np.ndarray and value.size <= 4:
        return value.tolist() if value.ndim == 1 else value.tolist()[0] if value.shape[:-1] == (1,) else ()
    return value if type(value) is tuple or type(value) is list else ()


def _as_outline(vertices: Any) -> Floats | None:
    """One `(v, 2)` outline of numbers that are yet to be checked."""
    if type(vertices) not in (np.ndarray, list, tuple):
        return None
    try:
        points = np.asarray(vertices)
    except ValueError:
        return None
    is_outline = points.shape[1:] == (2,) and points.dtype.char in "dfilq"
    return points.astype(np.float64, order="C") if is_outline else None


class SingleQuery:
    """Checks and packs one query of plain numbers in a microsecond. Each method gives None for all else."""

    def __init__(self) -> None:
        words = np.zeros(9)
        self._words, whole = words.data, words.view(np.int64)
        filters = {"masks": words[6:7].view(np.uint64), "arenas": whole[7:8], "ignored": whole[8:]}
        shared = {"count": 1, "ignored_each": 1, "sees_triggers": True, **filters}
        point = {"points": words[:2].reshape(1, 2), "reaches": words[4:5], "radii": words[5:6], **shared}
        second = words[2:4].reshape(1, 2)
        self._point = Queries(directions=second, ends=second, stops=np.zeros(1, np.uint64), **point)
        self._rays = Queries(directions=second, **point)
        self._box = Queries(boxes=words[:4].reshape(1, 4), **shared)
        self._outlines = np.zeros((1, 2), np.int64)
        self._shape = Queries(rotations=second, outlines=self._outlines, **point)

    def _packs(self, store: Store, numbers: tuple[Any, ...], filters: Filters) -> bool:
        (a, b, c, d, reach, radius), (mask, arena, ignore, _) = numbers, filters
        if not (
            PLAIN_NUMBERS.issuperset(map(type, numbers))
            and type(mask) is int
            and type(arena) in PLAIN_IDS
            and radius >= 0 <= reach
        ):
            return False
        if ignore is None:
            ignore = -1
        else:
            ignore = ignore.item() if type(ignore) is np.ndarray and ignore.shape == (1,) else ignore
            if type(ignore) not in PLAIN_IDS or not -1 <= ignore < store.bodies.next_id:
                return False
        try:
            _ONE_QUERY.pack_into(self._words, 0, a, b, c, d, reach, radius, mask, arena, ignore)
        except (PackingError, OverflowError):
            return False
        return math.hypot(a, b, c, d, radius) <= MAX_COORDINATE

    def box(self, store: Store, box: Any, filters: Filters) -> Queries | None:
        box = _as_sequence(box)
        is_plain = len(box) == 4 and self._packs(store, (*box, 0, 0), filters)
        return self._box if is_plain and box[0] <= box[2] and box[1] <= box[3] else None

    def point(
        self, store: Store, point: Any, direction: Any, reach: Any, radius: Any, filters: Filters
    ) -> Queries | None:
        """A point, a ray or a circle, or None unless all are plain numbers. Give 0 for what is not used."""
        if type(point) is not tuple or type(direction) is not tuple:
            point, direction = _as_sequence(point), _as_sequence(direction)
        if len(point) == 2 == len(direction) and type(filters[3]) is bool:
            (x, y), (dx, dy) = point, direction
            if self._packs(store, (x, y, dx, dy, reach, radius), filters):
                self._point.sees_triggers = filters[3]
                return self._point
        return None

    def parallel_rays(
        self, store: Store, origins: Floats, direction: Any, reach: Any, radius: Any, filters: Filters
    ) -> Queries | None:
        """The kernel must check the numbers of `origins`."""
        is_plain = origins.dtype is _FLOAT and origins.shape[1:] == (2,) and origins.flags.carray
        if not (is_plain and type(direction) is tuple and len(direction) == 2 and type(filters[3]) is bool):
            return None
        if not self._packs(store, (0, 0, *direction, reach, radius), filters):
            return None
        rays = self._rays
        rays.points, rays.count, rays.sees_triggers = origins, len(origins), filters[3]
        return rays

    def shape(
        self, store: Store, position: Any, vertices: Any, radius: Any, angle: Any, filters: Filters
    ) -> Queries | None:
        position = _as_sequence(position)
        if len(position) != 2 or type(angle) not in PLAIN_NUMBERS or not abs(angle) <= MAX_COORDINATE:
            return None
        cos, sin = rotations(np.array(float(angle))).tolist() if angle else (1.0, 0.0)
        points = _as_outline(vertices)
        if points is None or not self._packs(store, (*position, cos, sin, 0, radius), filters):
            return None
        return self._shape if place_outline(store.bodies, points, self._outlines) else None

    def stopping_ray(
        self, store: Store, origin: Any, direction: Any, reach: Any, radius: Any, stop: Any, filters: Filters
    ) -> Queries | None:
        if type(stop) is not int or not 0 <= stop <= ALL:
            return None
        self._point.stops[0] = stop
        return self.point(store, origin, direction, reach, radius, filters)
