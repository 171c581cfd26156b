"""Checks on rays and on other arguments whose leading axes broadcast, and directions safe to cast along."""

import math
from typing import NamedTuple

import numpy as np
from numba import uint64
from numpy.typing import ArrayLike

from mini2d._inputs.arrays import check_reals, coordinate_array, is_plain_pair, real_array
from mini2d._runtime.kernels import inline, kernel
from mini2d._runtime.limits import MAX_BODIES
from mini2d._runtime.types import Floats


@inline
def aim(dx: float, dy: float) -> tuple[float, float, float]:
    """The new dx and dy, and their length, which is 1 for a zero direction.

    A unit direction would be rounded, and could miss a corner that the given one grazes.
    So a direction is only scaled by a power of two, which is exact, to sides under 1.
    """
    if max(abs(dx), abs(dy)) < 1e-300:  # a subnormal number has no exponent to read
        dx, dy = dx * 2.0**200, dy * 2.0**200
    largest = max(abs(dx), abs(dy), 1e-300)
    exponent = np.float64(largest).view(np.int64) >> 52
    scale = np.int64(max(2045 - exponent, 1) << 52).view(np.float64)  # type: ignore[operator]
    dx, dy = dx * scale + 0.0, dy * scale + 0.0  # adding zero turns -0.0 into 0.0
    if dx == 0 or dy == 0:  # along an axis a unit direction is exact, and then so are distances
        return 1.0 * (dx > 0) - (dx < 0), 1.0 * (dy > 0) - (dy < 0), 1.0
    return dx, dy, math.sqrt(dx * dx + dy * dy)


@inline
def ray_at(rays: Floats, at: int) -> tuple[float, float, float, float, float]:
    row = uint64(at)
    return rays[row, 0], rays[row, 1], rays[row, 2], rays[row, 3], rays[row, 4]


@kernel
def aim_all(origins: Floats, directions: Floats, rays: Floats) -> None:
    """Write rows of x, y, and what `aim` gives."""
    for row in range(len(rays)):
        rays[row, 0], rays[row, 1] = origins[row, 0], origins[row, 1]
        rays[row, 2], rays[row, 3], rays[row, 4] = aim(directions[row, 0], directions[row, 1])


class Rays(NamedTuple):
    """Checked rays, flattened into arrays of their own."""

    rows: Floats  # (q, 5), as `aim_all` writes them
    limits: Floats  # (q,), maybe inf
    shape: tuple[int, ...]  # the leading axes, of which there is at least one

    @property
    def origins(self) -> Floats:
        return self.rows[:, :2]

    @property
    def directions(self) -> Floats:
        """Unit or zero vectors. They are rounded, so they suit drawing but not casting."""
        return self.rows[:, 2:4] / self.rows[:, 4:]


def vector_array(value: ArrayLike, name: str) -> Floats:
    """x, y rows with any leading axes, of which there is at least one. The numbers are not checked."""
    if is_plain_pair(value):
        return np.array((value,), np.float64)
    array = coordinate_array(value, name)
    if array.shape in ((0,), (2,)):
        array = array.reshape(-1, 2)
    if array.ndim < 2 or array.shape[-1] != 2:
        raise ValueError(f"{name} has shape {array.shape}; give rows of x, y in shape (..., 2)")
    return array


def as_vectors(value: ArrayLike, name: str) -> Floats:
    """A checked `vector_array`."""
    if is_plain_pair(value):
        return np.array((value,), np.float64)
    return check_reals(vector_array(value, name), name)


def common_shape(**leading: tuple[int, ...]) -> tuple[int, ...]:
    """The shape that the leading axes of the named arguments broadcast to."""
    shapes = set(leading.values())
    shapes.discard(())
    if len(shapes) == 2:
        shapes.discard((1,))
    if len(shapes) == 1 and math.prod(shape := shapes.pop()) <= MAX_BODIES:
        return shape
    try:
        shape = np.broadcast_shapes(*leading.values())
    except ValueError:
        given = ", ".join(f"{name} {shape}" for name, shape in leading.items() if shape)
        raise ValueError(
            f"the leading axes do not broadcast: {given}; give one for all, or one each"
        ) from None
    if math.prod(shape) > MAX_BODIES:
        raise ValueError(f"{' and '.join(leading)} broadcast to {shape}; cast at most {MAX_BODIES:,} a call")
    return shape


def flattened(array: Floats, shape: tuple[int, ...], *row: int) -> Floats:
    """A copy of `array`, broadcast to `shape + row`, with the axes of `shape` made into one."""
    spread = np.empty((*shape, *row))
    spread[...] = array
    return spread.reshape(-1, *row)


def aimed(origins: Floats, directions: Floats, shape: tuple[int, ...]) -> Floats:
    """The `Rays.rows` of checked vectors whose leading axes broadcast to `shape`."""
    starts, headings = (
        vectors.reshape(-1, 2) if vectors.shape[:-1] == shape else flattened(vectors, shape, 2)
        for vectors in (origins, directions)
    )
    rows = np.empty((len(starts), 5))
    aim_all(starts, headings, rows)
    return rows


def as_rays(origins: ArrayLike, directions: ArrayLike, max_distance: ArrayLike) -> Rays:
    """Check rays and broadcast their leading axes."""
    starts, headings = as_vectors(origins, "origins"), as_vectors(directions, "directions")
    limits = check_reals(real_array(max_distance, "max_distance"), "max_distance", 0, allow_inf=True)
    shape = common_shape(origins=starts.shape[:-1], directions=headings.shape[:-1], max_distance=limits.shape)
    return Rays(aimed(starts, headings, shape), flattened(limits, shape), shape)
