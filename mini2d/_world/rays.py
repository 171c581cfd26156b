"""From the arguments of `World.raycast` to its result."""

from numpy.typing import ArrayLike

from mini2d._collision.asking import first_impacts
from mini2d._collision.rays import cast_rays
from mini2d._collision.store import Store
from mini2d._results.rays import RayHits
from mini2d._world.arguments import Filters, ray_queries
from mini2d._world.single import SingleQuery


def first_hits(
    store: Store,
    single: SingleQuery,
    origins: ArrayLike,
    directions: ArrayLike,
    max_distance: ArrayLike,
    radius: ArrayLike,
    filters: Filters,
) -> RayHits:
    shape: tuple[int, ...] = (1,)
    queries = single.point(store, origins, directions, max_distance, radius, filters)
    if queries is None:
        queries, shape = ray_queries(store, origins, directions, max_distance, radius, filters)
    return RayHits(*first_impacts(store, cast_rays, queries, shape))
