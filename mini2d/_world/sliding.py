"""Checks the arguments of `move_and_slide`."""

import math
from typing import Any

from numpy.typing import ArrayLike

from mini2d._collision.store import Store
from mini2d._inputs.arrays import as_points, as_real, one_each
from mini2d._motion.slide import slide
from mini2d._motion.workspace import Workspace
from mini2d._results.motion import Slide
from mini2d._runtime.types import Floats


def _vectors(value: ArrayLike, name: str, count: int) -> Floats:
    """One x, y for all characters or one each."""
    vectors = as_points(value, name)
    return vectors if len(vectors) == 1 else one_each(vectors, name, (count, 2))


class Slider:
    """Slides the characters of one world, and keeps its working memory for the next call."""

    def __init__(self) -> None:
        self._work = Workspace()

    def slide(self, store: Store, ids: ArrayLike, displacement: ArrayLike, options: tuple[Any, ...]) -> Slide:
        """`options` are up, max_slope, snap, step_height, push and constant_speed."""
        up, max_slope, snap, *others = options
        if any(others):
            raise NotImplementedError("step_height, push and constant_speed")
        slope, snap = as_real(max_slope, "max_slope", 0.0), as_real(snap, "snap", 0.0)
        if slope >= math.pi / 2:
            raise ValueError(f"max_slope is {slope}; give an angle in radians, under pi / 2")
        rows = store.rows_of(ids)
        if rows.ndim > 1:
            raise ValueError(f"ids has shape {rows.shape}; give a flat list")
        wishes, ups = _vectors(displacement, "displacement", rows.size), _vectors(up, "up", rows.size)
        return slide(store, self._work, rows.reshape(-1), wishes, ups, slope, snap)
