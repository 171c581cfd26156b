"""The way from each query method of `World` to its result: check the arguments, and call down.

A query of plain numbers takes the short way of `SingleQuery`. The caller holds the world's lock.
"""

import math
from typing import Any

import numpy as np

from mini2d._collision.bodies import Bodies, Queries
from mini2d._collision.columns import rotations
from mini2d._collision.queries.batch import Axes, run_queries
from mini2d._collision.queries.overlaps import nearest_bodies, overlapped_bodies
from mini2d._collision.queries.ray_packets import FEWEST_BEAMS, Packets, Scan, find_packets
from mini2d._collision.queries.rays import all_hits, cast_few_rays, cast_rays, clear_lines, first_impacts
from mini2d._collision.store import Store
from mini2d._geometry.outlines import spanned
from mini2d._geometry.shapes import POLYGON
from mini2d._inputs.arrays import (
    as_boxes,
    as_count,
    as_floats,
    as_layers,
    check_reals,
    coordinate_array,
    is_plain_pair,
    one_each,
    refuse,
)
from mini2d._inputs.rays import flattened, vector_array
from mini2d._results.hits import Hits
from mini2d._results.queries import Nearest, Outlines, RayHits, Sweep, as_k, cut_block, lazy_hits
from mini2d._runtime.limits import ALL, MAX_BODIES
from mini2d._runtime.types import Flags, Floats, Ints
from mini2d._world.arguments import (
    Argument,
    Filters,
    QueryArguments,
    SingleQuery,
    lengths,
    placed_outlines,
    scalars,
    vectors,
)

_ONE: Axes = (1,)
_SIGNS = np.array([[-1.0, -1.0], [1.0, -1.0], [1.0, 1.0], [-1.0, 1.0]])  # of the corners of a box
_FEW_RAYS = 128  # fewer are cast one by one before Python has set up a scan
_MOST_UNPACED = 1 << 22  # rays times shapes and vertices, for a call that Ctrl-C has to wait for


def query(store: Store, single: SingleQuery, boxes: Any, filters: Filters, max_pairs: int) -> Hits:
    queries, shape = single.box(store, boxes, filters), _ONE
    if queries is None:
        array = coordinate_array(boxes, "boxes")
        leading = array.shape[:-1] if array.ndim > 2 else ()
        rows = as_boxes(array.reshape(math.prod(leading), array.shape[-1]) if leading else array, "boxes")
        leading = leading or (len(rows),)
        batch = QueryArguments(
            store, filters, {"boxes": Argument("boxes", rows.reshape(*leading, 4), leading)}
        )
        queries, shape = batch.queries(), batch.shape
    return overlapped_bodies(store, queries, shape, as_count(max_pairs, "max_pairs"), False)


def _sectors(direction: Any, half_angle: Any) -> dict[str, Argument]:
    halves = as_floats(half_angle, "half_angle", 0.0)
    refuse(halves > math.pi, halves, "half_angle", "give radians, from 0 to pi")
    if direction is None:
        refuse(halves < math.pi, halves, "half_angle", "give the sector's direction too")
        return {}
    headings = vectors(direction, "direction")
    for row, *_ in np.argwhere(~headings.values.any(axis=-1))[:1]:
        raise ValueError(f"direction row {row} is [0, 0]; give the way that the sector faces")
    return {"directions": headings, "half_angles": scalars(halves, "half_angle")}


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
    is_disc = direction is None and half_angle is math.pi
    queries, shape = single.point(store, points, (0, 0), radius, radius, filters) if is_disc else None, _ONE
    if queries is None:
        discs = {"points": vectors(points, "points"), "reaches": lengths(radius, "radius")}
        batch = QueryArguments(store, filters, discs if is_disc else discs | _sectors(direction, half_angle))
        queries, shape = batch.queries(), batch.shape
    return overlapped_bodies(store, queries, shape, as_count(max_pairs, "max_pairs"), True)


def _shapes(store: Store, position: Any, vertices: Any, radius: Any, angle: Any) -> dict[str, Argument]:
    """Shapes that are not in the world."""
    angles = as_floats(angle, "angle")
    return {
        "points": vectors(position, "position"),
        "outlines": placed_outlines(store, vertices),
        "radii": lengths(radius, "radius"),
        "rotations": Argument("angle", rotations(angles), angles.shape),
    }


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
        batch = QueryArguments(store, filters, _shapes(store, position, vertices, radius, angle))
        queries, shape = batch.queries(), batch.shape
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
        reaches = lengths(max_distance, "max_distance", allow_inf=True)
        batch = QueryArguments(store, filters, {"points": vectors(points, "points"), "reaches": reaches})
        queries, shape = batch.queries(), batch.shape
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
    queries = single.point(store, *rays, filters)
    if queries is not None and type(stop) is int and 0 <= stop <= ALL:
        queries.stops[0] = stop
    else:
        batch = _ray_batch(store, *rays, filters, stops=scalars(as_layers(stop, "stop"), "stop"))
        check_reals(batch.arguments["directions"].values, "directions")
        queries = batch.queries()
    return all_hits(store, queries, most, as_count(max_pairs, "max_pairs"))


def line_of_sight(store: Store, single: SingleQuery, starts: Any, ends: Any, filters: Filters) -> Flags:
    queries, shape = single.point(store, starts, ends, 0, 0, filters), _ONE
    if queries is None:
        batch = QueryArguments(
            store, filters, {"points": vectors(starts, "starts"), "ends": vectors(ends, "ends")}
        )
        queries, shape = batch.queries(), batch.shape
    return clear_lines(store, queries, shape)


def shape_cast(
    store: Store, position: Any, vertices: Any, displacement: Any, radius: Any, angle: Any, filters: Filters
) -> Sweep:
    moves = vectors(displacement, "displacement")
    batch = QueryArguments(
        store, filters, _shapes(store, position, vertices, radius, angle) | {"directions": moves}
    )
    queries = batch.queries()
    queries.rows = np.array([store.bodies.count], np.int64)  # the spare row
    return first_impacts(store, queries, batch.shape)


def sweep(store: Store, ids: Any, displacement: Any, filters: Filters) -> Sweep:
    moves, rows = vectors(displacement, "displacement"), np.ascontiguousarray(store.rows_of(ids))
    batch = QueryArguments(
        store, filters, {"rows": scalars(rows, "ids"), "directions": moves}, has_own_filters=True
    )
    return first_impacts(store, batch.queries(), batch.shape)


def _ray_batch(
    store: Store, origins: Any, directions: Any, reach: Any, radius: Any, filters: Filters, **others: Any
) -> QueryArguments:
    """The numbers of the directions are yet to be checked, since packets do that as they are cast."""
    starts, headings = vectors(origins, "origins"), vector_array(directions, "directions")
    leaders = {
        "points": starts,
        "directions": Argument("directions", headings, headings.shape[:-1]),
        "reaches": lengths(reach, "max_distance", allow_inf=True),
    }
    return QueryArguments(store, filters, leaders, radii=lengths(radius, "radius"), **others)


def _beam_axes(batch: QueryArguments) -> list[int]:
    """The axes along which rays differ in their direction and their reach alone."""
    axes = list(range(len(batch.shape)))
    for field, argument in batch.arguments.items():
        if argument.leading and field not in ("directions", "reaches"):
            sizes = ((1,) * len(batch.shape) + argument.leading)[-len(batch.shape) :]
            axes = [axis for axis in axes if sizes[axis] == 1]
    return axes


def _scan_axes(store: Store, batch: QueryArguments, beam_axes: list[int]) -> Scan:
    """Cast the rays along these axes as packets, with no array spread to one row a ray."""
    shape, count = batch.shape, math.prod(batch.shape)
    headings, limits = batch.arguments.pop("directions"), batch.arguments["reaches"]
    directions = headings.values[(None,) * (len(shape) - len(headings.leading))]
    reaches = limits.values.reshape((1,) * (len(shape) - len(limits.leading)) + limits.leading)
    furthest = reaches.max(axis=tuple(beam_axes), keepdims=True) if reaches.size > 1 else reaches
    batch.arguments["reaches"] = scalars(furthest, "max_distance")
    queries = batch.queries(tuple(1 if axis in beam_axes else size for axis, size in enumerate(shape)))

    # Put the beams' axes last. If the directions repeat along the first axes, one round of them is enough.
    axes = [axis for axis in range(len(shape)) if axis not in beam_axes] + beam_axes
    as_cast, directions = tuple(shape[axis] for axis in axes), directions.transpose(*axes, -1)
    packets = Packets(starts=np.arange(0, count + 1, count // queries.count, dtype=np.int64))
    if directions.shape[:-1] == as_cast:
        packets.given_directions = np.ascontiguousarray(directions).reshape(-1, 2)
    else:
        check_reals(headings.values, "directions")
        repeats = 0
        while repeats < len(axes) - len(beam_axes) and directions.shape[repeats] == 1:
            repeats += 1
        packets.directions = flattened(directions, as_cast[repeats:], 2)
    return Scan(store, queries, packets, reaches.transpose(axes), shape, axes)


def _scan_runs(store: Store, queries: Queries, shape: Axes) -> Scan | None:
    """Cast runs of rays as packets, if they are long enough. `queries` then has a row for each run."""
    starts = find_packets(queries)
    if FEWEST_BEAMS * (len(starts) - 1) > queries.count:
        return None
    firsts, reaches, packets = starts[:-1], queries.reaches, Packets(starts=starts)
    packets.given_directions = one_each(queries.directions, "directions", (queries.count, 2))
    for field in ("points", "radii", "masks", "arenas"):
        setattr(queries, field, getattr(queries, field).take(firsts, axis=0, mode="clip"))
    if queries.ignored_each:
        ignored = queries.ignored.reshape(-1, queries.ignored_each)
        queries.ignored = ignored.take(firsts, axis=0, mode="clip").ravel()
    if len(reaches) > 1:
        queries.reaches, reaches = np.maximum.reduceat(reaches, firsts), reaches.reshape(shape)
    return Scan(store, queries, packets, reaches, shape, list(range(len(shape))))


def _scanned(scan: Scan, directions: Floats) -> RayHits:
    if scan.has_bad_direction:
        check_reals(directions, "directions")  # which names it
    return lazy_hits(Scan.read, scan)


def _is_quick(bodies: Bodies, rays: int) -> bool:
    return rays < _FEW_RAYS and rays * (bodies.shape_count + bodies.vertex_count) <= _MOST_UNPACED


def raycast(
    store: Store,
    single: SingleQuery,
    origins: Any,
    directions: Any,
    max_distance: Any,
    radius: Any,
    filters: Filters,
) -> RayHits:
    # A few parallel rays, or one ray, of plain numbers.
    bodies, (_, _, ignore, _) = store.bodies, filters
    if (
        type(origins) is np.ndarray
        and origins.size > 2
        and ignore is None
        and _is_quick(bodies, len(origins))
    ):
        queries = single.parallel_rays(store, origins, directions, max_distance, radius, filters)
    else:
        queries = single.point(store, origins, directions, max_distance, radius, filters)
    if queries is not None:
        block = np.empty(6 * queries.count)
        if cast_few_rays(bodies, queries, block):
            return lazy_hits(cut_block, (block, (queries.count,)))

    # Packets that the shapes of the arguments show.
    batch = _ray_batch(store, origins, directions, max_distance, radius, filters)
    shape, count, headings = batch.shape, math.prod(batch.shape), batch.arguments["directions"].values
    if count >= _FEW_RAYS:
        beam_axes = _beam_axes(batch)
        if math.prod(shape[axis] for axis in beam_axes) >= FEWEST_BEAMS:
            return _scanned(_scan_axes(store, batch, beam_axes), headings)

    # Packets that only their values show.
    queries = batch.queries()
    if count >= _FEW_RAYS and (scan := _scan_runs(store, queries, shape)):
        return _scanned(scan, headings)

    # Each ray alone.
    if not is_plain_pair(directions):
        check_reals(headings, "directions")
    block = np.empty(6 * count)
    if not (_is_quick(bodies, count) and cast_few_rays(bodies, queries, block)):
        run_queries(store, cast_rays, queries, block)
    return lazy_hits(cut_block, (block, shape))


def outlines_of(bodies: Bodies, rows: Ints) -> Outlines:
    """Where the corners of bodies' cores lie in the world."""
    first_shape, shapes_each = bodies.shapes[rows].T
    pooled_first, pooled_count = bodies.outline[spanned(first_shape, shapes_each)].T
    rows = rows.repeat(shapes_each)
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
