"""Rays as the kernels take them, and their hits as users get them."""

import numpy as np
from numpy.typing import ArrayLike

from mini2d._arrays import Floats, Ints, check_reals, real_array
from mini2d._index.ray_kernels import aim
from mini2d._results.rays import RayHits, as_vectors, common_shape, flattened


def spread(vectors: Floats, shape: tuple[int, ...]) -> Floats:
    """`(..., 2)` vectors, broadcast to the leading axes `shape`, as `(q, 2)` rows."""
    if vectors.shape[:-1] != shape:
        vectors = flattened(vectors, shape, 2)
    return vectors.reshape(-1, 2)


def ray_rows(origins: Floats, directions: Floats) -> Floats:
    rays = np.empty((len(origins), 5))
    aim(origins, directions, rays)
    return rays


def as_ray_rows(
    origins: ArrayLike, directions: ArrayLike, max_distance: ArrayLike
) -> tuple[Floats, Floats, tuple[int, ...]]:
    """Checked `(q, 5)` rows as `aim` writes them, their `(q,)` limits, and the shape that they came in."""
    starts, headings = as_vectors(origins, "origins"), as_vectors(directions, "directions")
    limits = check_reals(real_array(max_distance, "max_distance"), "max_distance", 0, allow_inf=True)
    shape = common_shape(origins=starts.shape[:-1], directions=headings.shape[:-1], max_distance=limits.shape)
    return ray_rows(spread(starts, shape), spread(headings, shape)), flattened(limits, shape), shape


def ray_hits(
    shape: tuple[int, ...], indices: Ints, distances: Floats, points: Floats, normals: Floats
) -> RayHits:
    return RayHits(
        indices.reshape(shape),
        distances.reshape(shape),
        points.reshape(*shape, 2),
        normals.reshape(*shape, 2),
    )
