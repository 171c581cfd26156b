"""Checks the arguments of a world's queries, and turns them into `Queries`."""

import math
from collections.abc import Sequence
from struct import Struct as Packer
from struct import error as PackingError
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mini2d._collision.bodies import Queries
from mini2d._collision.store import Store
from mini2d._inputs.arrays import PLAIN_NUMBERS, as_boxes, as_points, as_real, one_each
from mini2d._inputs.rays import as_vectors, common_shape, flattened
from mini2d._inputs.values import as_flags, as_floats, as_ids, as_layers, as_whole
from mini2d._runtime.limits import MAX_COORDINATE
from mini2d._runtime.types import Array, Floats, Ints

_ONE_QUERY = Packer("6dQq")  # a box or a point and a direction; a reach, a radius, a mask and an arena
_SHORTEST_STEP = 1e-100


def _as_sequence(value: Any) -> Sequence[Any]:
    """The items of a tuple, a list or a short flat array, or else none."""
    if type(value) is np.ndarray:
        return value.tolist() if value.ndim == 1 and len(value) <= 4 else ()
    return value if type(value) is tuple or type(value) is list else ()


class SingleQuery:
    """One query whose arguments are all plain Python numbers, checked and packed in a microsecond."""

    def __init__(self) -> None:
        words = np.zeros(8)
        self._words = words.data
        filters = {"masks": words[6:7].view(np.uint64), "arenas": words[7:].view(np.int64)}
        vectors = {"points": words[:2].reshape(1, 2), "directions": words[2:4].reshape(1, 2)}
        self._point = Queries(count=1, reaches=words[4:5], radii=words[5:6], **vectors, **filters)
        self._box = Queries(count=1, boxes=words[:4].reshape(1, 4), sees_triggers=True, **filters)

    def _packs(self, a: Any, b: Any, c: Any, d: Any, reach: Any, radius: Any, mask: Any, arena: Any) -> bool:
        if not (
            PLAIN_NUMBERS.issuperset(map(type, (a, b, c, d, reach, radius)))
            and type(mask) is int is type(arena)
            and radius >= 0 <= reach
        ):
            return False
        try:
            _ONE_QUERY.pack_into(self._words, 0, a, b, c, d, reach, radius, mask, arena)
        except (PackingError, OverflowError):
            return False
        return math.hypot(a, b, c, d, radius) <= MAX_COORDINATE

    def box(self, box: Any, mask: Any, arena: Any) -> Queries | None:
        box = _as_sequence(box)
        is_plain = len(box) == 4 and self._packs(box[0], box[1], box[2], box[3], 0, 0, mask, arena)
        return self._box if is_plain and box[0] <= box[2] and box[1] <= box[3] else None

    def point(
        self, point: Any, direction: Any, reach: Any, radius: Any, mask: Any, arena: Any, triggers: Any
    ) -> Queries | None:
        if type(point) is not tuple or type(direction) is not tuple:
            point, direction = _as_sequence(point), _as_sequence(direction)
        if len(point) == 2 == len(direction) and type(triggers) is bool:
            (x, y), (dx, dy) = point, direction
            if self._packs(x, y, dx, dy, reach, radius, mask, arena):
                self._point.sees_triggers = triggers
                return self._point
        return None


def _per_query(array: Array, name: str, shape: tuple[int, ...]) -> Array:
    """Flat values, one for each query or just one for all."""
    return (array if array.size == 1 else one_each(array, name, shape)).ravel()


def _per_query_vectors(vectors: Floats, shape: tuple[int, ...]) -> Floats:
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
        return _per_query(ids, "ignore", shape).reshape(-1, 1)
    width = ids.shape[-1]
    return (ids if ids.size == width else one_each(ids, "ignore", (*shape, width))).reshape(-1, width)


class Filters(NamedTuple):
    """As the user gave them."""

    mask: Any
    arena: Any
    ignore: Any
    triggers: Any = True


def _queries(
    store: Store, shape: tuple[int, ...], filters: Filters, has_own_filters: bool = False
) -> Queries:
    queries = Queries(count=math.prod(shape))
    if not (has_own_filters and filters.mask is None):
        queries.masks = _per_query(as_layers(filters.mask, "mask"), "mask", shape)
    if not (has_own_filters and filters.arena is None):
        queries.arenas = _per_query(as_whole(filters.arena, "arena"), "arena", shape)
    if filters.ignore is not None:
        ignored = _ignored(filters.ignore, shape, store.bodies.next_id)
        queries.ignored, queries.ignored_each = ignored.reshape(-1), ignored.shape[1]
    queries.sees_triggers = _as_switch(filters.triggers)
    return queries


def box_queries(store: Store, boxes: ArrayLike, filters: Filters) -> Queries:
    areas = as_boxes(boxes, "boxes")
    queries = _queries(store, (_repeats(len(areas), filters.mask, filters.arena),), filters)
    queries.boxes = areas
    return queries


def point_queries(store: Store, points: ArrayLike, reach: ArrayLike, name: str, filters: Filters) -> Queries:
    """Only a `max_distance` may be infinite."""
    centers = as_points(points, "points")
    shape = (_repeats(len(centers), reach, filters.mask, filters.arena),)
    reaches = _per_query(as_floats(reach, name, 0.0, name == "max_distance"), name, shape)
    queries = _queries(store, shape, filters)
    queries.points, queries.reaches = centers, reaches
    return queries


def ray_queries(
    store: Store,
    origins: ArrayLike,
    directions: ArrayLike,
    max_distance: ArrayLike,
    radius: ArrayLike,
    filters: Filters,
) -> tuple[Queries, tuple[int, ...]]:
    """The queries, and the shape of their leading axes."""
    starts, headings = as_vectors(origins, "origins"), as_vectors(directions, "directions")
    limits = as_floats(max_distance, "max_distance", 0.0, True)
    shape = common_shape(origins=starts.shape[:-1], directions=headings.shape[:-1], max_distance=limits.shape)
    if shape == (1,):
        shape = (_repeats(1, radius, filters.mask, filters.arena),)
    radii = _per_query(as_floats(radius, "radius", 0.0), "radius", shape)
    queries = _queries(store, shape, filters)
    queries.points, queries.directions = (
        _per_query_vectors(starts, shape),
        _per_query_vectors(headings, shape),
    )
    queries.reaches, queries.radii = _per_query(limits, "max_distance", shape), radii
    return queries, shape


def sweep_queries(
    store: Store, ids: ArrayLike, displacement: ArrayLike, filters: Filters
) -> tuple[Queries, tuple[int, ...]]:
    moves, rows = as_vectors(displacement, "displacement"), np.atleast_1d(store.rows_of(ids))
    leading = (_repeats(len(rows), filters.mask, filters.arena),) if rows.ndim == 1 else rows.shape
    shape = common_shape(ids=leading, displacement=moves.shape[:-1])
    queries = _queries(store, shape, filters, has_own_filters=True)
    queries.rows, queries.directions = _per_query(rows, "ids", shape), _per_query_vectors(moves, shape)
    return queries, shape


def character_vectors(value: ArrayLike, name: str, count: int) -> Floats:
    """One x, y for all characters or one each."""
    vectors = as_points(value, name)
    return vectors if len(vectors) == 1 else one_each(vectors, name, (count, 2))


def as_dt(value: Any, may_be_zero: bool) -> float:
    dt = as_real(value, "dt", 0.0)
    if dt < _SHORTEST_STEP and (dt > 0 or not may_be_zero):
        raise ValueError(f"dt is {dt}; give a time of at least {_SHORTEST_STEP:g}")
    return dt
