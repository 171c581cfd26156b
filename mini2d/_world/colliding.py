"""From boxes to candidates, to contacts, to events. Pairs travel as sorted keys: see `contact_kernels`."""

import numpy as np

from mini2d._arrays import Bits, Floats, Ints, as_count
from mini2d._errors import MAX_PAIRS, TooManyPairs, too_many_pairs
from mini2d._pairs import unpack
from mini2d._runtime.threads import run_pieces, spans
from mini2d._world.base import WorldBase
from mini2d._world.contact_kernels import compare_frames, keep_contacts, name_pairs, pair_keys
from mini2d._world.contacts import Contacts

_PAIRS_PER_PIECE = 1 << 16


class Colliding(WorldBase):
    """Callers of the private methods hold the lock."""

    def candidates(self, *, sort: bool = False, max_pairs: int = MAX_PAIRS) -> Ints:
        """`(m, 2)` ids, `a < b`, of the bodies that may meet and whose bounding boxes overlap.

        They are always sorted, whatever `sort` is.
        """
        with self._lock:
            keys = self._candidate_keys(self._bodies.dynamic_boxes, max_pairs)
            rows = np.empty((len(keys), 2), np.int64)
            unpack(keys, len(keys), rows)
            return self._bodies["_id"].take(rows)

    def collide(self, *, sort: bool = False, max_pairs: int = MAX_PAIRS) -> Contacts:
        """Find every pair of bodies that touch, and which pairs began and ended. Nothing moves.

        Contacts are always sorted, whatever `sort` is. `max_pairs` limits the candidates.
        """
        with self._lock:
            keys = self._candidate_keys(self._bodies.dynamic_boxes, max_pairs)
            return self._report(*self._narrow(keys, 0.0))

    def _candidate_keys(self, boxes: Floats, max_pairs: int) -> Bits:
        """The sorted keys of the pairs that may meet, given a box for each of the dynamic rows."""
        bodies, max_pairs = self._bodies, as_count(max_pairs, "max_pairs")
        layer, mask, arena = bodies.brief_filters
        broadphase, statics = bodies.statics()
        found = broadphase.collect(boxes, layer=layer, mask=mask, arena=arena, max_pairs=max_pairs)
        keys = pair_keys(found.dynamic, found.static, bodies.dynamic_rows, statics.rows)
        if len(statics.loose):
            try:
                pairs = statics.loose_pairs(boxes, bodies.dynamic_filters, max_pairs - len(keys))
            except TooManyPairs:
                raise too_many_pairs(max_pairs) from None
            keys = np.concatenate([keys, pair_keys(pairs[:0], pairs, bodies.dynamic_rows, statics.loose)])
        keys.sort()
        return keys

    def _narrow(self, keys: Bits, margin: float) -> tuple[Bits, Floats, Floats, Floats]:
        """The keys, normals, depths and points of the pairs at most `margin` apart. It overwrites `keys`."""
        shapes = self._bodies.shapes
        normals, depths, points = np.empty((len(keys), 2)), np.empty(len(keys)), np.empty((len(keys), 2))

        def narrow(span: tuple[int, int]) -> slice:
            part = slice(*span)
            count = keep_contacts(shapes, keys[part], margin, normals[part], depths[part], points[part])
            return slice(part.start, part.start + count)

        first, *others = run_pieces(narrow, spans(len(keys), _PAIRS_PER_PIECE // self._bodies.most_corners))
        count = first.stop
        for part in others:
            start, count = count, count + part.stop - part.start
            for array in (keys, normals, depths, points):
                flat, width = array.reshape(-1), array[0].size  # numpy shifts flat arrays in place
                flat[start * width : count * width] = flat[part.start * width : part.stop * width]
        return keys[:count], normals[:count], depths[:count], points[:count]

    def _report(self, keys: Bits, normals: Floats, depths: Floats, points: Floats) -> Contacts:
        """Contacts for sorted, distinct keys, with the events since the last report. It keeps the arrays."""
        bodies, before = self._bodies, self._touching
        now, touching = np.empty((len(keys), 4), np.int64), np.empty((len(keys), 4), np.int64)
        is_trigger = np.empty(len(keys), np.bool_)
        name_pairs(keys, bodies["_id"], bodies["layer"], bodies["trigger"], now, is_trigger)
        began, ended = np.empty(len(now), np.int64), np.empty(len(before), np.int64)
        begins, ends = compare_frames(before, now, touching, began, ended)
        tables = now, now.take(began[:begins], axis=0), before.take(ended[:ends], axis=0)
        contacts = Contacts(tables, normals, depths, points, is_trigger)
        self._touching = touching
        return contacts
