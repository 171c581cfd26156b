"""From the arguments of `World.raycast` to its result. Rays that share an origin are cast as fans."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mini2d._collision.asking import run_queries
from mini2d._collision.bodies import Queries
from mini2d._collision.fans import FEWEST_BEAMS, Fans, cast_fans, find_fans
from mini2d._collision.rays import cast_few_rays, cast_rays
from mini2d._collision.store import Store
from mini2d._collision.struck import copy_struck, find_surfaces
from mini2d._inputs.arrays import coordinate_array
from mini2d._inputs.rays import as_vectors, common_shape, flattened
from mini2d._inputs.values import as_floats
from mini2d._results.rays import RayHits, cut_words, lazy_hits
from mini2d._runtime.threads import Lazy, run_spans
from mini2d._runtime.types import Array, Floats, Ints
from mini2d._world.arguments import Filters, filtered_queries, per_query, ray_queries
from mini2d._world.single import SingleQuery

Axes = tuple[int, ...]

_FEW_RAYS = 128  # fewer are cast one by one before Python has set up a scan
_MOST_UNPACED = 1 << 22  # rays times shapes and vertices, for a call that Ctrl-C has to wait for
_BEAMS_PER_RAY = 32  # that take as long
_SURFACES_PER_PIECE = 8192


class _Scan:
    """Fans that have been cast. It owns all that it reads later, but for vertices, which never change."""

    def __init__(
        self, store: Store, queries: Queries, fans: Fans, shape: Axes, order: Ints | None = None
    ) -> None:
        """`order` is the place of each beam among the rays, if that is not its own."""
        self._queries, self._fans, self._shape, self._order = queries, fans, shape, order
        count = queries.count
        words = np.empty(
            count + count // 2 + 1
        )  # malloc keeps one large block for the next call, but not two
        self._distances, self._places = words[:count], words[count:].view(np.int32)[:count]
        run_queries(store, cast_fans, queries, fans, self._places, self._distances, ease=_BEAMS_PER_RAY)
        self._copies, self._ids = copy_struck(store.bodies, self._places)
        self._vertices = store.bodies.vertices
        self._surfaces: Lazy[tuple[Floats, Floats]] = Lazy()

    def _find_surfaces(self) -> tuple[Floats, Floats]:
        points, normals = np.empty((len(self._places), 2)), np.empty((len(self._places), 2))
        struck, flat = (self._places, self._copies, self._vertices), (points.reshape(-1), normals.reshape(-1))

        def find(start: int, stop: int) -> None:
            find_surfaces(self._queries, start, stop, self._fans, *struck, *flat)

        run_spans(find, len(points), _SURFACES_PER_PIECE)
        return points, normals

    def read(self, name: str) -> Array:
        flat: Array = self._distances
        if name == "indices":
            flat = self._ids.take(self._places)
        elif name != "distances":
            flat = self._surfaces.get(self._find_surfaces)[name == "normals"]
        if self._order is not None:
            by_beam, flat = flat, np.empty_like(flat)
            flat[self._order] = by_beam
        return flat.reshape(self._shape + flat.shape[1:])


def _padded(leading: Axes, shape: Axes) -> Axes:
    return (1,) * (len(shape) - len(leading)) + leading


def _repeating(array: Floats, shape: Axes, axis: int, *row: int) -> Floats:
    """A flat copy of `array` in the axes of `shape` from `axis` on. It has length 1 in those before."""
    leading = _padded(array.shape[: array.ndim - len(row)], shape)
    return flattened(array.reshape(leading[axis:] + row), shape[axis:], *row)


def _broadcast_scan(
    store: Store,
    origins: Floats,
    directions: Floats,
    max_distance: ArrayLike,
    radius: ArrayLike,
    filters: Filters,
) -> _Scan | None:
    """The scan of fans that lie along the last axes, with no array spread to one row a ray. Or else None."""
    starts, headings = as_vectors(origins, "origins"), as_vectors(directions, "directions")
    limits = as_floats(max_distance, "max_distance", 0.0, True)
    shape = common_shape(origins=starts.shape[:-1], directions=headings.shape[:-1], max_distance=limits.shape)
    by_origin, by_direction, by_limit = (
        _padded(axes, shape) for axes in (starts.shape[:-1], headings.shape[:-1], limits.shape)
    )
    split = len(shape)
    while split and by_origin[split - 1] == 1:
        split -= 1
    count, beams, by_fan = (
        math.prod(shape),
        math.prod(shape[split:]),
        shape[:split] + (1,) * (len(shape) - split),
    )
    if beams < FEWEST_BEAMS or count < _FEW_RAYS:
        return None
    try:
        queries = filtered_queries(store, by_fan, filters)
        queries.radii = per_query(as_floats(radius, "radius", 0.0), "radius", by_fan).copy()
    except (
        ValueError,
        TypeError,
        KeyError,
    ):  # one of them differs by beam, or `ray_queries` will say what is wrong
        return None
    if by_fan == (1,) and queries.ignored_each > 1 and np.ndim(filters[2]) == 1:  # that is one id a ray
        return None
    queries.count, queries.points = count, _repeating(starts, by_fan, 0, 2)
    has_own_reach = math.prod(by_limit[split:]) > 1
    period = 0
    while period < split and by_direction[period] == 1 and (by_limit[period] == 1 or not has_own_reach):
        period += 1
    fans = Fans(
        starts=np.arange(0, count + 1, beams, dtype=np.int64),
        directions=_repeating(headings, shape, period, 2),
    )
    if has_own_reach:
        fans.reaches = _repeating(limits, shape, period)
        limits = limits.reshape(by_limit).max(axis=tuple(range(split, len(shape))), keepdims=True)
    queries.reaches = per_query(limits, "max_distance", by_fan).copy()
    return _Scan(store, queries, fans, shape)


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


def _flat_scan(store: Store, queries: Queries, shape: Axes, by_origin: Axes) -> _Scan | None:
    """The scan of fans that are runs of rays, or that lie along other axes than the last. Or else None."""
    count, directions, order = queries.count, queries.directions, None
    shared = [axis for axis, length in enumerate(_padded(by_origin, shape)) if length < shape[axis]]
    if shared and len(shape) - 1 not in shared and math.prod(shape[axis] for axis in shared) >= FEWEST_BEAMS:
        axes = [axis for axis in range(len(shape)) if axis not in shared] + shared
        order = np.arange(count, dtype=np.int64).reshape(shape).transpose(axes).ravel()
        queries = _picked(queries, order)
    starts = find_fans(queries)
    if FEWEST_BEAMS * (len(starts) - 1) > count:
        return None
    by_fan, fans = _picked(queries, starts[:-1]), Fans(starts=starts)
    fans.directions = (
        flattened(directions, (count,), 2) if order is None else directions.take(order, axis=0, mode="clip")
    )
    if len(queries.reaches) > 1:
        fans.reaches, by_fan.reaches = (
            queries.reaches.copy(),
            np.maximum.reduceat(queries.reaches, starts[:-1]),
        )
    return _Scan(store, by_fan, fans, shape, order)


def _is_quick(store: Store, rays: int) -> bool:
    return rays < _FEW_RAYS and rays * (store.bodies.shape_count + store.bodies.vertex_count) <= _MOST_UNPACED


def first_hits(
    store: Store,
    single: SingleQuery,
    origins: Any,
    directions: Any,
    max_distance: ArrayLike,
    radius: ArrayLike,
    filters: Filters,
) -> RayHits:
    bodies = store.bodies
    if type(origins) is np.ndarray and 4 <= origins.size < 2 * _FEW_RAYS and filters[2] is None:
        count, queries = (
            origins.size // 2,
            single.parallel_rays(store, origins, directions, max_distance, radius, filters),
        )
        if (
            queries is not None
            and _is_quick(store, count)
            and cast_few_rays(bodies, queries, words := np.empty(6 * count))
        ):
            return lazy_hits(cut_words, (words, (count,)))
    queries = single.point(store, origins, directions, max_distance, radius, filters)
    if queries is not None:
        words = np.empty(6)
        if not cast_few_rays(bodies, queries, words):
            run_queries(store, cast_rays, queries, words)
        return lazy_hits(cut_words, (words, (1,)))

    origins = coordinate_array(origins, "origins")
    if type(directions) is not tuple or len(directions) != 2:
        directions = coordinate_array(directions, "directions")
        most_rays = origins.size * directions.size // 4
        if most_rays >= _FEW_RAYS and directions.shape != origins.shape:
            scan = _broadcast_scan(store, origins, directions, max_distance, radius, filters)
            if scan is not None:
                return lazy_hits(_Scan.read, scan)
    queries, shape = ray_queries(store, origins, directions, max_distance, radius, filters)
    count = queries.count
    if count >= _FEW_RAYS and (scan := _flat_scan(store, queries, shape, origins.shape[:-1])) is not None:
        return lazy_hits(_Scan.read, scan)
    words = np.empty(6 * count)
    if not (_is_quick(store, count) and cast_few_rays(bodies, queries, words)):
        run_queries(store, cast_rays, queries, words)
    return lazy_hits(cut_words, (words, shape))
