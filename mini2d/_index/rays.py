"""Rays as the kernels take them. Directions stay as given, since normalising them would spoil exact grazes."""

import numpy as np
from numpy.typing import ArrayLike

from mini2d._arrays import Floats, Ints, check_reals, real_array
from mini2d._results.rays import RayHits, as_vectors, common_shape, flattened


def side_by_side(first: Floats, second: Floats, shape: tuple[int, ...]) -> Floats:
    """`(q, 4)` rows from two `(..., 2)` arrays whose leading axes broadcast to `shape`."""
    rows = np.empty((*shape, 2), np.complex128)  # x and y as one item, which numpy copies far faster
    rows[..., :1], rows[..., 1:] = first.view(np.complex128), second.view(np.complex128)
    return rows.view(np.float64).reshape(-1, 4)


def as_ray_rows(
    origins: ArrayLike, directions: ArrayLike, max_distance: ArrayLike
) -> tuple[Floats, Floats, tuple[int, ...]]:
    """Checked `(q, 4)` rows of x, y, dx, dy, their `(q,)` limits, and the shape that they came in."""
    starts, headings = as_vectors(origins, "origins"), as_vectors(directions, "directions")
    limits = check_reals(real_array(max_distance, "max_distance"), "max_distance", 0, allow_inf=True)
    shape = common_shape(origins=starts.shape[:-1], directions=headings.shape[:-1], max_distance=limits.shape)
    return side_by_side(starts, headings, shape), flattened(limits, shape), shape


def ray_hits(
    shape: tuple[int, ...], indices: Ints, distances: Floats, points: Floats, normals: Floats
) -> RayHits:
    return RayHits(
        indices.reshape(shape),
        distances.reshape(shape),
        points.reshape(*shape, 2),
        normals.reshape(*shape, 2),
    )
