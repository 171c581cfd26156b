"""Checks the arguments of `move_and_slide`. A game gives the same options each frame, so those are kept."""

import math
import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mini2d._character.batch import new_batch, slide
from mini2d._collision.store import Store
from mini2d._inputs.arrays import PLAIN_NUMBERS, as_flags, as_ids, as_points, as_real, is_plain_pair
from mini2d._results.motion import Slide
from mini2d._runtime.types import Ints
from mini2d._world.arguments import vectors_for

_INT, _FLOAT = np.dtype(np.int64), np.dtype(np.float64)
_UNCHANGING = PLAIN_NUMBERS | {bool}
_NO_OPTIONS = (object(),)


def _as_switch(value: Any, name: str) -> bool:
    flags = as_flags(value, name)
    if flags.ndim:
        raise ValueError(f"{name} has shape {flags.shape}; give one True or False for the whole call")
    return bool(flags)


def _as_flat_ids(ids: Any) -> Ints:
    if type(ids) is np.ndarray and ids.dtype is _INT and ids.ndim == 1 and ids.flags.carray:
        return ids
    wanted = as_ids(ids, "ids")
    if wanted.ndim > 1:
        raise ValueError(f"ids has shape {wanted.shape}; give a flat list")
    return wanted.reshape(-1)


class Slider:
    """Slides the characters of one world, and keeps its working memory for the next call."""

    def __init__(self) -> None:
        self._batch, self._options = new_batch(), _NO_OPTIONS
        self._shared = np.empty((1, 2))  # one displacement for all
        self._shared_numbers = self._shared.reshape(-1).data

    def _set_options(self, options: tuple[Any, ...], count: int) -> None:
        up, max_slope, snap, step_height, push, constant_speed = options
        batch, self._options = self._batch, _NO_OPTIONS
        slope = as_real(max_slope, "max_slope", 0.0)
        if slope >= math.pi / 2:
            raise ValueError(f"max_slope is {slope}; give an angle in radians, under pi / 2")
        batch.floor_cosine = math.cos(slope) * (1 - 1e-9)
        batch.snap, batch.step_height = as_real(snap, "snap", 0.0), as_real(step_height, "step_height", 0.0)
        batch.push = push if type(push) is bool else _as_switch(push, "push")
        batch.constant_speed = (
            constant_speed if type(constant_speed) is bool else _as_switch(constant_speed, "constant_speed")
        )
        batch.ups = vectors_for(up, "up", count)
        if is_plain_pair(up) and _UNCHANGING.issuperset(map(type, options[1:])):
            self._options = options

    def slide(self, store: Store, ids: ArrayLike, displacement: Any, options: tuple[Any, ...]) -> Slide:
        """`options` are up, max_slope, snap, step_height, push and constant_speed."""
        batch = self._batch
        batch.ids = wanted = _as_flat_ids(ids)
        count = len(wanted)
        if not all(map(operator.is_, options, self._options)):
            self._set_options(options, count)
        is_array = type(displacement) is np.ndarray and displacement.dtype is _FLOAT
        if is_array and displacement.shape == (count, 2) and displacement.flags.carray:
            batch.displacements = displacement  # the kernel checks its numbers
        elif is_plain_pair(displacement):
            self._shared_numbers[0], self._shared_numbers[1] = displacement
            batch.displacements = self._shared
        else:
            batch.displacements = vectors_for(displacement, "displacement", count)

        result = slide(store, batch)
        if result is None:
            as_points(displacement, "displacement")
            row = store.rows_of(ids).flat[batch.next]
            is_static = store.bodies.static[row]
            mend = (
                "that body is static, so write its position instead" if is_static else "name each body once"
            )
            raise ValueError(f"ids row {batch.next} is {store.bodies.id[row]}; {mend}")
        return result
