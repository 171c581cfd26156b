"""Checks the arguments of a world's queries, and turns them into `Queries`.

A `QueryArguments` takes arrays of any shape. `SingleQuery` is the short way for one query of plain numbers.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from struct import Struct as Packer
from struct import error as PackingError
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mini2d._collision.bodies import Bodies, Queries
from mini2d._collision.columns import rotations
from mini2d._collision.queries.batch import Axes
from mini2d._collision.store import Store
from mini2d._geometry.outlines import as_cores, convex_cores
from mini2d._inputs.arrays import (
    PLAIN_IDS,
    PLAIN_NUMBERS,
    as_flags,
    as_floats,
    as_ids,
    as_layers,
    as_points,
    as_real,
    as_whole,
    one_each,
)
from mini2d._inputs.rays import as_vectors, common_shape
from mini2d._runtime.kernels import kernel
from mini2d._runtime.limits import MAX_COORDINATE
from mini2d._runtime.types import Array, Floats, Ints

Filters = tuple[Any, Any, Any, Any]  # a call's mask, arena, ignore and triggers, as the user gave them

_SHORTEST_STEP = 1e-100

# A box, or a point and a direction; a reach, a radius, a mask, an arena and an ignored id.
_ONE_QUERY = Packer("6dQqq")
_FLOAT = np.dtype(np.float64)


@dataclass(slots=True)
class Argument:
    """Checked values. The `leading` axes are those of queries, and the rest are one query's row."""

    name: str
    values: Array
    leading: Axes

    def spread(self, shape: Axes) -> Array:
        """Flat rows, one for each query of `shape` or just one for all."""
        values, leading = self.values, self.leading
        if not leading:
            return values[None]
        if leading != shape and math.prod(leading) != 1:
            values, leading = one_each(values, self.name, shape + values.shape[len(leading) :]), shape
        return values if len(leading) == 1 else values.reshape(-1, *values.shape[len(leading) :])


def scalars(values: Array, name: str) -> Argument:
    return Argument(name, values, values.shape)


def lengths(value: ArrayLike, name: str, allow_inf: bool = False) -> Argument:
    array = as_floats(value, name, 0.0, allow_inf)
    return Argument(name, array, array.shape)


def vectors(value: ArrayLike, name: str) -> Argument:
    array = as_vectors(value, name)
    return Argument(name, array, array.shape[:-1])


def placed_outlines(store: Store, vertices: Any) -> Argument:
    """Put outlines after the bodies' vertices, until the world changes. The values are their spans there.

    A spare row, whose columns hold the defaults, stands for their body.
    """
    leading = vertices.shape[:-2] if getattr(vertices, "ndim", 0) > 3 else ()
    cores, spans = as_cores(
        vertices.reshape(math.prod(leading), *vertices.shape[-2:]) if leading else vertices
    )
    bodies, first = store.bodies, store.bodies.vertex_count
    stop = first + len(cores)
    store.reserve(bodies.count + 1, bodies.shape_count, stop + 16)  # a repeated corner needs room too
    bodies.vertices[first:stop] = cores
    bodies.is_internal_edge[first:stop] = False
    spans[:, 0] += first
    leading = leading or (len(spans),)
    return Argument("vertices", spans.reshape(*leading, 2), leading)


@kernel
def _place_outline(bodies: Bodies, points: Floats, spans: Ints) -> bool:
    """`placed_outlines` for one outline. It declines a bad one, or if room is short."""
    first, is_good = bodies.vertex_count, True
    for row in range(len(points)):
        is_good &= (abs(points[row, 0]) <= MAX_COORDINATE) & (abs(points[row, 1]) <= MAX_COORDINATE)
    if not is_good or first + len(points) > len(bodies.is_internal_edge):
        return False
    counts = np.empty(1, np.int64)
    counts[0] = len(points)
    corners = convex_cores(points, counts, bodies.vertices[first:], spans)
    spans[0, 0] = first
    for corner in range(corners):
        bodies.is_internal_edge[first + corner] = False
    return corners > 0


def _as_switch(triggers: Any) -> bool:
    flags = as_flags(triggers, "triggers")
    if flags.ndim:
        raise ValueError(f"triggers has shape {flags.shape}; give one True or False for the whole call")
    return bool(flags)


def _ignored(ignore: ArrayLike, shape: Axes, next_id: int) -> Argument:
    """One id for each query, or with one more axis a row of them."""
    ids = as_ids(ignore, "ignore")
    if ids.size == 0:
        return Argument("ignore", np.array(-1, np.int64), ())
    if ids.item(ids.argmin()) < -1 or ids.item(ids.argmax()) >= next_id:
        place = np.argwhere(np.atleast_1d((ids < -1) | (ids >= next_id)))[0]
        body = np.atleast_1d(ids)[tuple(place)]
        raise KeyError(f"ignore row {place[0]} is {body}, which is not an id of this world; give -1 for none")
    has_rows = ids.ndim > len(shape) or shape == (1,)
    return Argument("ignore", ids, ids.shape[:-1] if has_rows else ids.shape)


class QueryArguments:
    """The checked `arguments` of one call, by their fields in `Queries`, and the `shape` of its queries.

    That is what the leading axes of the `leaders` broadcast to. The filters and the `followers` must fit it,
    except that a single query is asked once for each entry of a list among them. With `has_own_filters`, a
    mask or an arena of None is left out.
    """

    def __init__(
        self,
        store: Store,
        filters: Filters,
        leaders: dict[str, Argument],
        has_own_filters: bool = False,
        **followers: Argument,
    ) -> None:
        mask, arena, ignore, triggers = filters
        if not (has_own_filters and mask is None):
            followers["masks"] = scalars(as_layers(mask, "mask"), "mask")
        if not (has_own_filters and arena is None):
            followers["arenas"] = scalars(as_whole(arena, "arena"), "arena")
        shape = common_shape(**{leader.name: leader.leading for leader in leaders.values()})
        if shape == (1,):
            lists = (each.leading for each in followers.values() if len(each.leading) == 1)
            shape = next((axes for axes in lists if axes != (1,)), shape)
        if ignore is not None:
            followers["ignored"] = _ignored(ignore, shape, store.bodies.next_id)
        self.arguments, self.shape = leaders | followers, shape
        self._sees_triggers = triggers if type(triggers) is bool else _as_switch(triggers)

    def queries(self, shape: Axes | None = None) -> Queries:
        """The arguments, spread over the batch's own shape or another."""
        shape, queries = shape or self.shape, Queries()
        queries.count, queries.sees_triggers = math.prod(shape), self._sees_triggers
        for field, argument in self.arguments.items():
            rows = argument.spread(shape)
            if field == "ignored":
                queries.ignored_each, rows = math.prod(rows.shape[1:]), rows.ravel()
            setattr(queries, field, rows)
        return queries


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
        shared = {"masks": words[6:7].view(np.uint64), "arenas": whole[7:8], "ignored": whole[8:]}
        point = {"points": words[:2].reshape(1, 2), "reaches": words[4:5], "radii": words[5:6]}
        second, one = words[2:4].reshape(1, 2), partial(Queries, count=1, ignored_each=1, **shared)
        self._box = one(boxes=words[:4].reshape(1, 4))
        self._point = one(directions=second, ends=second, stops=np.zeros(1, np.uint64), **point)
        self._rays = one(directions=second, **point)
        self._shape = one(rotations=second, outlines=np.zeros((1, 2), np.int64), **point)

    def _packs(self, store: Store, queries: Queries, numbers: tuple[Any, ...], filters: Filters) -> bool:
        (a, b, c, d, reach, radius), (mask, arena, ignore, triggers) = numbers, filters
        if not (
            {type(a), type(b), type(c), type(d), type(reach), type(radius)} <= PLAIN_NUMBERS
            and type(mask) is int
            and type(arena) in PLAIN_IDS
            and type(triggers) is bool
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
        queries.sees_triggers = triggers
        return math.hypot(a, b, c, d, radius) <= MAX_COORDINATE

    def box(self, store: Store, box: Any, filters: Filters) -> Queries | None:
        box = box if type(box) is tuple else _as_sequence(box)
        is_plain = len(box) == 4 and self._packs(store, self._box, (*box, 0.0, 0.0), filters)
        return self._box if is_plain and box[0] <= box[2] and box[1] <= box[3] else None

    def point(
        self, store: Store, point: Any, direction: Any, reach: Any, radius: Any, filters: Filters
    ) -> Queries | None:
        """A point, a ray or a circle. Give 0 for what is not used."""
        if type(point) is not tuple or type(direction) is not tuple:
            point, direction = _as_sequence(point), _as_sequence(direction)
        if len(point) != 2 or len(direction) != 2:
            return None
        (x, y), (dx, dy) = point, direction
        return (
            self._point if self._packs(store, self._point, (x, y, dx, dy, reach, radius), filters) else None
        )

    def parallel_rays(
        self, store: Store, origins: Floats, direction: Any, reach: Any, radius: Any, filters: Filters
    ) -> Queries | None:
        """The kernel must check the numbers of `origins`."""
        is_plain = origins.dtype is _FLOAT and origins.shape[1:] == (2,) and origins.flags.carray
        if not (is_plain and type(direction) is tuple and len(direction) == 2):
            return None
        rays = self._rays
        rays.points, rays.count = origins, len(origins)
        return rays if self._packs(store, rays, (0.0, 0.0, *direction, reach, radius), filters) else None

    def shape(
        self, store: Store, position: Any, vertices: Any, radius: Any, angle: Any, filters: Filters
    ) -> Queries | None:
        position = _as_sequence(position)
        if len(position) != 2 or type(angle) not in PLAIN_NUMBERS or not abs(angle) <= MAX_COORDINATE:
            return None
        cos, sin = rotations(np.array(float(angle))).tolist() if angle else (1.0, 0.0)
        points = _as_outline(vertices)
        if points is None or not self._packs(store, self._shape, (*position, cos, sin, 0, radius), filters):
            return None
        return self._shape if _place_outline(store.bodies, points, self._shape.outlines) else None


def vectors_for(value: ArrayLike, name: str, count: int) -> Floats:
    """One x, y for all or one each."""
    vectors = as_points(value, name)
    return vectors if len(vectors) == 1 else one_each(vectors, name, (count, 2))


def as_dt(value: Any, may_be_zero: bool) -> float:
    dt = as_real(value, "dt", 0.0)
    if dt < _SHORTEST_STEP and (dt > 0 or not may_be_zero):
        raise ValueError(f"dt is {dt}; give a time of at least {_SHORTEST_STEP:g}")
    return dt
