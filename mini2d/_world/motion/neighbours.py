"""Candidates that outlive a step: while bodies stay inside fattened boxes, no other pair can meet.

The kept pairs are sifted by each step's true boxes, so the answer is always the broadphase's own.
"""

from collections.abc import Callable
from operator import is_
from weakref import WeakKeyDictionary

import numpy as np

from mini2d._arrays import Bits, Floats
from mini2d._errors import TooManyPairs
from mini2d._world.bodies import Bodies
from mini2d._world.motion.movers import Records, encloses
from mini2d._world.motion.sifting import fatten, sift
from mini2d._world.row_kernels import bound_rows

Search = Callable[[Floats, int], Bits]  # sorted keys, from a box for each dynamic row and `max_pairs`

FEWEST_TO_KEEP = 256  # dynamic bodies
_USES_TO_PAY = 3  # pairs that served fewer times cost more than they saved,
_PAUSE = 32  # so this many plain searches follow


class Neighbours:
    """The pairs that one world's bodies are near to forming."""

    def __init__(self) -> None:
        self._kept: tuple[tuple[object, ...], Floats, Bits, Floats] | None = None
        self._uses = self._pause = 0

    def keys(self, bodies: Bodies, movers: Records, boxes: Floats, search: Search, max_pairs: int) -> Bits:
        """The same as `search(boxes, max_pairs)`."""
        # One of these is replaced whenever bodies come or go, a filter changes or a static body moves.
        statics = bodies.statics()[1]
        stamp = bodies.brief_filters, statics, statics.loose
        if self._kept is not None:
            old_stamp, fat, near, _ = self._kept
            if not (all(map(is_, stamp, old_stamp)) and len(near) <= max_pairs and encloses(fat, boxes)):
                self._kept, self._pause = None, _PAUSE if self._uses < _USES_TO_PAY else 0
        if self._kept is None:
            if self._pause:
                self._pause -= 1
                return search(boxes, max_pairs)
            fat = np.empty_like(boxes)
            fatten(movers, boxes, fat)
            try:
                near = search(fat, max_pairs)
            except TooManyPairs:
                self._pause = _PAUSE
                return search(boxes, max_pairs)
            self._kept, self._uses = (stamp, fat, near, _static_boxes(bodies, near)), 0
        self._uses += 1
        _, _, near, row_boxes = self._kept
        keys = np.empty_like(near)
        return keys[: sift(near, bodies.dynamic_rows, boxes, row_boxes, keys)]


def _static_boxes(bodies: Bodies, keys: Bits) -> Floats:
    """Room for a box for each row, filled in for the static rows in `keys`."""
    ends = keys.view(np.uint32)
    rows = ends[bodies["static"].take(ends)].astype(np.int64)
    boxes = np.empty((bodies.count, 4))
    boxes[rows] = bound_rows(bodies.shapes, rows)
    return boxes


_known: WeakKeyDictionary[Bodies, Neighbours] = WeakKeyDictionary()  # apart from worlds, so never saved


def neighbours_of(bodies: Bodies) -> Neighbours:
    return _known.get(bodies) or _known.setdefault(bodies, Neighbours())
