"""Sweeps and shape casts: what would first block a body or an outline, while all others stand still."""

import math

import numpy as np
from numba import int64

from mini2d._collision.bodies import (
    Bodies,
    Queries,
    body_of,
    min_extent_of,
    query_shape,
    shape_of,
    start_movers,
    vector_of,
)
from mini2d._collision.caster import (
    CASTER,
    own_shape,
    start_body,
    start_free_shape,
)
from mini2d._collision.casts import cast_body
from mini2d._collision.queries.batch import Axes, run_queries
from mini2d._collision.store import Store
from mini2d._geometry.distance import contact_point
from mini2d._geometry.shapes import shifted
from mini2d._geometry.surfaces import min_extent
from mini2d._results.queries import Sweep, in_shape
from mini2d._runtime.compile import bare_kernel
from mini2d._runtime.lanes import value_for
from mini2d._runtime.structs import local
from mini2d._runtime.types import Floats, Ints
from mini2d._spatial.entries import Filter


@bare_kernel
def _sweep(
    bodies: Bodies,
    queries: Queries,
    start: int,
    stop: int,
    ids: Ints,
    fractions: Floats,
    points: Floats,
    normals: Floats,
) -> None:
    """Without masks or arenas, a body meets what it would collide with. Nothing may be in flight."""
    caster = local(CASTER)
    for query in range(start, stop):
        # The caster is a body, or an outline that is not in the world.
        row, (dx, dy) = value_for(queries.rows, query), vector_of(queries.directions, query)
        arena = value_for(queries.arenas, query) if len(queries.arenas) else bodies.arena[row]
        mask = value_for(queries.masks, query) if len(queries.masks) else bodies.mask[row]
        if len(queries.outlines):
            shape = query_shape(bodies, queries, query)
            start_free_shape(
                caster, shape, min_extent(shape, bodies.vertices), Filter(arena, mask, mask, False)
            )
        else:
            wanted = Filter(arena, mask, bodies.layer[row], len(queries.masks) == 0)
            start_body(bodies, caster, row, min_extent_of(bodies, row), wanted)
        caster.query, caster.is_exact = query, True

        hit = cast_body(bodies, queries, caster, (0.0, 0.0, 0.0), dx, dy)
        body, fraction, point = -1, math.inf, (math.nan, math.nan)
        if hit.shape >= 0:
            body, fraction = bodies.id[body_of(bodies, hit.shape)], hit.amount
            moved = shifted(own_shape(bodies, caster, hit.own, 0.0), fraction * dx, fraction * dy)
            point = contact_point(shape_of(bodies, hit.shape), moved, hit.x, hit.y, bodies.vertices)
        ids[query], fractions[query] = body, fraction
        points[query, 0], points[query, 1] = point
        normals[query, 0], normals[query, 1] = hit.x + 0.0, hit.y + 0.0


@bare_kernel
def _land_movers(bodies: Bodies) -> None:
    start_movers(bodies, int64(0))


def first_impacts(store: Store, queries: Queries, shape: Axes) -> Sweep:
    count = queries.count
    results = np.empty(count, np.int64), np.empty(count), np.empty((count, 2)), np.empty((count, 2))
    _land_movers(store.bodies)
    run_queries(store, _sweep, queries, *results)
    return Sweep(*(results if len(shape) == 1 else in_shape(shape, *results)))
