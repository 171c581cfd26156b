"""Candidates that outlive a step: while bodies stay inside fattened boxes, no other pair can meet.

The kept pairs are sifted by each step's true boxes, so the answer is always the broadphase's own.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from mini2d._collision.bodies import Bodies, body_of, shape_of
from mini2d._collision.candidates import find_candidates
from mini2d._collision.nearby import mover_of
from mini2d._collision.store import Store
from mini2d._geometry.shape import bounds_vector, clamped, is_upright, slab_of
from mini2d._motion.movers import holds
from mini2d._runtime.compile import bare_kernel, part
from mini2d._runtime.errors import TooManyPairs
from mini2d._runtime.types import Bits, Floats
from mini2d._runtime.vector import bits, lane, load, lowest_bit, shuffle, store
from mini2d._spatial.collect import halves_of
from mini2d._spatial.measures import as_columns, box_at, slab_gaps

_FEWEST_TO_KEEP = 256  # dynamic shapes
_USES_TO_PAY = 3  # pairs that served fewer times cost more than they saved,
_PAUSE = 32  # so this many plain searches follow
_REACHES, _THICKEST = 5, 0.5  # a box is fattened by this many reaches, up to this share of a min extent
_BLOCK = 64  # pairs whose flags fill a word

_lows, _highs = shuffle(0, 1, 4, 5), shuffle(2, 3, 6, 7)


@bare_kernel
def _fatten(bodies: Bodies, fat: Floats) -> None:
    """Fill `fat` with boxes that the swept shapes should take several steps to leave."""
    swept = bodies.swept
    for place in range(swept.size):
        mover = mover_of(bodies, swept.tags[place])
        skin = min(_REACHES * mover.reach, _THICKEST * mover.min_extent)
        for axis in range(2):
            fat[place, axis] = clamped(swept.boxes[place, axis] - skin)
            fat[place, 2 + axis] = clamped(swept.boxes[place, 2 + axis] + skin)


@bare_kernel
def _bound_statics(bodies: Bodies, near: Bits, boxes: Floats) -> bool:
    """Fill in the boxes of the static shapes in `near`, and say whether any is slanted."""
    has_slanted = False
    for key in near:
        for number in halves_of(key):
            if bodies.static[body_of(bodies, number)]:
                shape = shape_of(bodies, number)
                store(boxes, 4 * number, bounds_vector(shape, 0.0, bodies.vertices))
                has_slanted |= not is_upright(shape) and slab_of(shape, bodies.vertices)[3] < math.inf
    return has_slanted


@part
def _meets_slab(bodies: Bodies, key: int, boxes: Floats) -> bool:
    first, second = halves_of(key)
    fixed, moving = (first, second) if bodies.static[body_of(bodies, first)] else (second, first)
    shape = shape_of(bodies, fixed)
    if is_upright(shape) or not bodies.static[body_of(bodies, fixed)]:
        return True
    return lane(slab_gaps(as_columns(slab_of(shape, bodies.vertices)), box_at(boxes, moving)), 0) <= 0


@bare_kernel
def _sift(bodies: Bodies, fat: Floats, near: Bits, boxes: Floats, has_slanted: bool, keys: Bits) -> int:
    """Fill `keys` with those of `near` whose boxes overlap, and count them. -1 if one has left `fat`."""
    swept = bodies.swept
    for place in range(swept.size):
        sides = load(swept.boxes, 4 * place, 4)
        if not holds(load(fat, 4 * place, 4), sides):
            return -1
        store(boxes, 4 * swept.tags[place], sides)
    count = uint64(0)
    for start in range(0, len(near), _BLOCK):
        some, overlaps = near[start : start + _BLOCK], uint64(0)
        for at in range(len(some)):
            first, second = halves_of(some[at])
            a, b = load(boxes, 4 * first, 4), load(boxes, 4 * second, 4)
            overlaps |= uint64(bits(_lows(a, b) <= _highs(b, a)) == uint64(15)) << uint64(at)
        while overlaps:
            key = keys[count] = some[lowest_bit(overlaps)]
            overlaps &= overlaps - uint64(1)
            count += uint64(not has_slanted or _meets_slab(bodies, key, boxes))
    return int64(count)


class _Kept(NamedTuple):
    revision: int
    fat: Floats  # by place in `swept`
    near: Bits
    boxes: Floats  # by shape
    has_slanted: bool


class Neighbors:
    """The pairs that one store's shapes are near to forming."""

    def __init__(self) -> None:
        self._kept: _Kept | None = None
        self._uses = self._pause = 0

    def candidates(self, store: Store, max_pairs: int) -> Bits:
        """The same as `find_candidates`."""
        if store.bodies.swept.size < _FEWEST_TO_KEEP:
            return find_candidates(store, max_pairs)
        if self._kept is not None:
            if (keys := self._sifted(store.bodies, self._kept, max_pairs)) is not None:
                return keys
            self._kept, self._pause = None, _PAUSE if self._uses < _USES_TO_PAY else 0
        if self._pause:
            self._pause -= 1
            return find_candidates(store, max_pairs)
        try:
            self._kept, self._uses = _search_fat(store, max_pairs), 0
        except TooManyPairs:
            self._pause = _PAUSE
        return self.candidates(store, max_pairs)

    def _sifted(self, bodies: Bodies, kept: _Kept, max_pairs: int) -> Bits | None:
        if kept.revision != bodies.revision or len(kept.near) > max_pairs:
            return None
        keys = np.empty_like(kept.near)
        count = _sift(bodies, *kept[1:], keys)
        self._uses += count >= 0
        return keys[:count] if count >= 0 else None


def _search_fat(store: Store, max_pairs: int) -> _Kept:
    bodies, swept = store.bodies, store.bodies.swept
    true_boxes, fat = swept.boxes, np.empty_like(swept.boxes)
    _fatten(bodies, fat)
    try:
        swept.boxes = fat
        near = find_candidates(store, max_pairs)
    finally:
        swept.boxes = true_boxes
    boxes = np.empty((bodies.shape_count, 4))
    return _Kept(bodies.revision, fat, near, boxes, _bound_statics(bodies, near, boxes))
