"""The short way for one query of plain numbers, or one ray from a few origins. It declines all else."""

import math
from collections.abc import Sequence
from struct import Struct as Packer
from struct import error as PackingError
from typing import Any

import numpy as np

from mini2d._collision.bodies import Queries
from mini2d._collision.columns import rotations
from mini2d._collision.lending import lend_outline
from mini2d._collision.store import Store
from mini2d._inputs.arrays import PLAIN_NUMBERS
from mini2d._inputs.values import PLAIN_IDS
from mini2d._runtime.limits import ALL, MAX_COORDINATE
from mini2d._runtime.types import Floats
from mini2d._world.arguments import Filters

# A box, or a point and a direction; a reach, a radius, a mask, an arena and an ignored id.
_ONE_QUERY = Packer("6dQqq")
_FLOAT = np.dtype(np.float64)


def _as_sequence(value: Any) -> Sequence[Any]:
    """The items of a tuple, a list or an array of one short row, or else none."""
    if type(value) is np.ndarray and value.size <= 4:
        return value.tolist() if value.ndim == 1 else value.tolist()[0] if value.shape[:-1] == (1,) else ()
    return value if type(value) is tuple or type(value) is list else ()


def _as_outline(vertices: Any) -> Floats | None:
    """One `(v, 2)` outline of numbers that are yet to be checked."""
    if type(vertices) not in (np.ndarray, list, tuple):
        return None
    try:
        points = np.asarray(vertices)
    except ValueError:
        return None
    is_outline = points.shape[1:] == (2,) and points.dtype.char in "dfilq"
    return points.astype(np.float64, order="C") if is_outline else None


class SingleQuery:
    """Checks and packs one query in a microsecond."""

    def __init__(self) -> None:
        words = np.zeros(9)
        self._words, whole = words.data, words.view(np.int64)
        filters = {"masks": words[6:7].view(np.uint64), "arenas": whole[7:8], "ignored": whole[8:]}
        shared = {"count": 1, "ignored_each": 1, "sees_triggers": True, **filters}
        point = {"points": words[:2].reshape(1, 2), "reaches": words[4:5], "radii": words[5:6], **shared}
        second = words[2:4].reshape(1, 2)
        self._point = Queries(directions=second, stops=np.zeros(1, np.uint64), **point)
        self._rays = Queries(directions=second, **point)
        self._box = Queries(boxes=words[:4].reshape(1, 4), **shared)
        self._outlines = np.zeros((1, 2), np.int64)
        self._shape = Queries(rotations=second, outlines=self._outlines, **point)

    def _packs(self, store: Store, numbers: tuple[Any, ...], filters: Filters) -> bool:
        (a, b, c, d, reach, radius), (mask, arena, ignore, _) = numbers, filters
        if not (
            PLAIN_NUMBERS.issuperset(map(type, numbers))
            and type(mask) is int
            and type(arena) in PLAIN_IDS
            and radius >= 0 <= reach
        ):
            return False
        if ignore is None:
            ignore = -1
        else:
            ignore = ignore.item() if type(ignore) is np.ndarray and ignore.shape == (1,) else ignore
            if type(ignore) not in PLAIN_IDS or not -1 <= ignore < store.bodies.next_id:
                return False
        try:
            _ONE_QUERY.pack_into(self._words, 0, a, b, c, d, reach, radius, mask, arena, ignore)
        except (PackingError, OverflowError):
            return False
        return math.hypot(a, b, c, d, radius) <= MAX_COORDINATE

    def box(self, store: Store, box: Any, filters: Filters) -> Queries | None:
        box = _as_sequence(box)
        is_plain = len(box) == 4 and self._packs(store, (*box, 0, 0), filters)
        return self._box if is_plain and box[0] <= box[2] and box[1] <= box[3] else None

    def point(
        self, store: Store, point: Any, direction: Any, reach: Any, radius: Any, filters: Filters
    ) -> Queries | None:
        if type(point) is not tuple or type(direction) is not tuple:
            point, direction = _as_sequence(point), _as_sequence(direction)
        if len(point) == 2 == len(direction) and type(filters[3]) is bool:
            (x, y), (dx, dy) = point, direction
            if self._packs(store, (x, y, dx, dy, reach, radius), filters):
                self._point.sees_triggers = filters[3]
                return self._point
        return None

    def parallel_rays(
        self, store: Store, origins: Floats, direction: Any, reach: Any, radius: Any, filters: Filters
    ) -> Queries | None:
        """The kernel must check the numbers of `origins`."""
        is_plain = origins.dtype is _FLOAT and origins.shape[1:] == (2,) and origins.flags.carray
        if not (is_plain and type(direction) is tuple and len(direction) == 2 and type(filters[3]) is bool):
            return None
        if not self._packs(store, (0, 0, *direction, reach, radius), filters):
            return None
        rays = self._rays
        rays.points, rays.count, rays.sees_triggers = origins, len(origins), filters[3]
        return rays

    def shape(
        self, store: Store, position: Any, vertices: Any, radius: Any, angle: Any, filters: Filters
    ) -> Queries | None:
        position = _as_sequence(position)
        if len(position) != 2 or type(angle) not in PLAIN_NUMBERS or not abs(angle) <= MAX_COORDINATE:
            return None
        cos, sin = rotations(np.array(float(angle))).tolist() if angle else (1.0, 0.0)
        points = _as_outline(vertices)
        if points is None or not self._packs(store, (*position, cos, sin, 0, radius), filters):
            return None
        return self._shape if lend_outline(store.bodies, points, self._outlines) else None

    def piercing(
        self, store: Store, origin: Any, direction: Any, reach: Any, radius: Any, stop: Any, filters: Filters
    ) -> Queries | None:
        if type(stop) is not int or not 0 <= stop <= ALL:
            return None
        self._point.stops[0] = stop
        return self.point(store, origin, direction, reach, radius, filters)
