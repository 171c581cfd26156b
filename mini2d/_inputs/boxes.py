"""Boxes from the other ways that people describe them."""

import numpy as np
from numpy.typing import ArrayLike

from mini2d._inputs.arrays import (
    as_points,
    as_reals,
    as_rows,
    check_boxes,
    check_reals,
    coordinate_array,
)
from mini2d._inputs.messages import shown
from mini2d._inputs.tables import names_its_parts
from mini2d._runtime.types import Floats


def boxes_from_centers(center: ArrayLike, half_size: ArrayLike) -> Floats:
    """Boxes around `(n, 2)` centres.

    Parameters
    ----------
    center : (n, 2) array_like
    half_size : array_like
        One number, one (half width, half height), `(n, 2)` of those, or `(n,)` or `(n, 1)` radii.
        Give the pair as a tuple. Beside two centres, a list or an array of two numbers could be either,
        and is refused.

    Returns
    -------
    (n, 4) float64 array of xmin, ymin, xmax, ymax.

    Examples
    --------
    >>> boxes_from_centers([[0, 0], [10, 5]], 2).tolist()
    [[-2.0, -2.0, 2.0, 2.0], [8.0, 3.0, 12.0, 7.0]]
    """
    centers, halves = as_points(center, "center"), coordinate_array(half_size, "half_size")
    if halves.ndim == 1 and len(halves) > 1:
        # A tuple is a pair and never radii, so that it means the same beside any number of centres.
        if isinstance(half_size, tuple):
            is_clear = len(halves) == 2
        else:
            is_clear = not len(centers) == len(halves) == 2 or halves[0] == halves[1]
        if not is_clear:
            raise ValueError(
                f"half_size is {shown(halves.tolist())}, which may be one size or a radius each; "
                "give a tuple (half width, half height), or radii in shape (n, 1)"
            )
    if halves.ndim == 1 and len(halves) != 2:
        halves = halves[:, None]
    count = len(halves) if len(centers) == 1 and halves.ndim == 2 else len(centers)
    halves = as_reals(halves, "half_size", (count, 2), minimum=0)
    return check_reals(np.hstack([centers - halves, centers + halves]), "center ± half_size")


def boxes_from_rects(xywh: ArrayLike) -> Floats:
    """Boxes from `(n, 4)` rows of x, y, width, height, such as a list of pygame rects.

    Rects and named columns are read as in every call that takes boxes, and need not pass through here.

    Examples
    --------
    >>> boxes_from_rects([[10, 20, 4, 2]]).tolist()
    [[10.0, 20.0, 14.0, 22.0]]
    """
    if names_its_parts(xywh):
        return check_boxes(as_rows(coordinate_array(xywh, "xywh"), "xywh", 4, "x, y, width, height"), "xywh")
    rects = as_rows(xywh, "xywh", 4, "x, y, width, height")
    corners, sizes = rects[:, :2], check_reals(rects[:, 2:].copy(), "the size in xywh", minimum=0)
    return check_reals(np.hstack([corners, corners + sizes]), "xywh")
