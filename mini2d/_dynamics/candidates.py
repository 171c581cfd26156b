"""The pairs of shapes that may meet in a step: their boxes in `bodies.swept` overlap, or touch a sleeper.

While bodies move slowly, the pairs of fattened boxes are kept, and sifted by each step's true boxes. The few
shapes that have escaped from theirs are looked up. So the answer is always the broadphase's own.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from mini2d._collision.bodies import Bodies, body_of, place_of, shape_of
from mini2d._collision.candidates import FEW_SHAPES, find_candidates, pair_few
from mini2d._collision.caster import mover_of
from mini2d._collision.joint_table import are_jointed
from mini2d._collision.store import Store
from mini2d._dynamics.integrate import holds
from mini2d._dynamics.sleep import is_dormant
from mini2d._dynamics.workspace import Workspace
from mini2d._geometry.shapes import bounds_vector, clamped, is_upright, slab_of
from mini2d._runtime.compile import bare_kernel, part
from mini2d._runtime.limits import ALL, TooManyPairs, too_many_pairs
from mini2d._runtime.structs import ample
from mini2d._runtime.types import NO_BITS, Bits, Floats
from mini2d._runtime.vector import bits, lane, load, lowest_bit, shuffle, store
from mini2d._spatial.collect import collect_pairs, halves_of, in_spans, key_of
from mini2d._spatial.entries import Entries, as_columns, box_at, copy_entry, new_entries, slab_gaps
from mini2d._spatial.probe import probe_boxes
from mini2d._spatial.table import ProxySet, new_proxy_set

_FEWEST_TO_KEEP = 256  # dynamic shapes
_MOST_ESCAPED = 96  # each scans all the boxes, so more would cost as much as a new search
_USES_TO_PAY = 2  # pairs that served fewer times cost more than they saved,
_PAUSE = 16  # so this many plain searches follow
_REACHES, _THICKEST = 5, 0.5  # a box is fattened by this many reaches, up to this share of the body
_BLOCK = 64  # pairs whose flags fill a word
_PROBES_PER_PIECE = 16_000

_lows, _highs = shuffle(0, 1, 4, 5), shuffle(2, 3, 6, 7)


@bare_kernel
def _name_found(bodies: Bodies, probes: Entries, found: Bits, only_sleepers: bool) -> int:
    """Turn pairs of a place in `probes` and a shape into the keys of those that may meet, and count them."""
    count = int64(0)
    for pair in found:
        place, shape = halves_of(pair)
        own = uint64(probes.tags[place])
        row, other = body_of(bodies, own), body_of(bodies, shape)
        found[count] = key_of(own, shape)
        if row != other and (bodies.asleep[other] or not only_sleepers):
            count += not are_jointed(bodies, row, other)
    return count


@bare_kernel
def _keep_awake(bodies: Bodies, keys: Bits) -> int:
    """Drop the dormant ones from sorted keys, and the repeats. Returns how many are left."""
    count, last = uint64(0), ~uint64(0)
    for key in keys:
        keys[count] = key
        count += uint64((key != last) & (not is_dormant(bodies, key)))
        last = key
    return int64(count)


@bare_kernel
def find_few_candidates(bodies: Bodies, work: Workspace) -> bool:
    """`Candidates.find` for a small world. Returns False for one that needs more."""
    if bodies.swept.size > FEW_SHAPES or (work.probes_sleepers and bodies.swept.size):
        return False
    count = pair_few(bodies, work.keys) if bodies.swept.size else 0
    work.key_count = _keep_awake(bodies, work.keys[:count]) if count > 0 and work.sleeper_count else count
    return 0 <= work.key_count <= work.max_pairs


def _look_up(store: Store, probes: Entries, proxies: ProxySet, max_pairs: int) -> Bits:
    """The keys of some shapes with those of a set. Of the world's dynamic set, only sleepers count."""
    arrays = probes.boxes, probes.layers, probes.masks, probes.arenas
    work = in_spans(probe_boxes, probes.size, _PROBES_PER_PIECE, proxies, *arrays)
    found = collect_pairs(*work, 2 * max_pairs + probes.size, False, False)  # each may find itself too
    return found[: _name_found(store.bodies, probes, found, proxies is store.space.dynamic)]


def _merged(keys: Bits, others: list[Bits]) -> Bits:
    if not any(map(len, others)):
        return keys
    keys = np.concatenate([keys, *others])
    keys.sort(kind="stable")  # which merges the runs that rise
    return keys


def _search(store: Store, work: Workspace, max_pairs: int) -> Bits:
    keys = find_candidates(store, max_pairs)
    if work.probes_sleepers:
        store.prepare(store.bodies.swept.size)
        keys = _merged(keys, [_look_up(store, store.bodies.swept, store.space.dynamic, max_pairs)])
    return keys


@bare_kernel
def _fatten(bodies: Bodies, fat: Floats) -> None:
    """Fill `fat` with boxes that the swept shapes should take several steps to leave."""
    swept = bodies.swept
    for place in range(swept.size):
        mover = mover_of(bodies, swept.tags[place])
        skin = min(_REACHES * mover.reach, _THICKEST * max(mover.min_extent, 0.7 * mover.core_radius))
        for axis in range(2):
            fat[place, axis] = clamped(swept.boxes[place, axis] - skin)
            fat[place, 2 + axis] = clamped(swept.boxes[place, 2 + axis] + skin)


@bare_kernel
def _bound_others(bodies: Bodies, near: Bits, boxes: Floats) -> bool:
    """Fill in the boxes of the shapes in `near` that are not movers'. Says whether any has a slab."""
    has_slanted = False
    for key in near:
        for number in halves_of(key):
            row = body_of(bodies, number)
            if place_of(bodies, row) == uint64(bodies.mover_count):
                shape = shape_of(bodies, number)
                store(boxes, 4 * number, bounds_vector(shape, 0.0, bodies.vertices))
                if bodies.static[row] and not is_upright(shape):
                    has_slanted |= slab_of(shape, bodies.vertices)[3] < math.inf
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
def _list_escaped(swept: Entries, fat: Floats, boxes: Floats, escaped: Entries) -> bool:
    """Copy the swept boxes to `boxes`, and list those that have left `fat`. Returns False if many have."""
    escaped.size = 0
    for place in range(swept.size):
        sides = load(swept.boxes, 4 * place, 4)
        store(boxes, 4 * swept.tags[place], sides)
        if not holds(load(fat, 4 * place, 4), sides):
            if escaped.size == _MOST_ESCAPED:
                return False
            copy_entry(swept, place, escaped, escaped.size, 0)
            escaped.size += 1
    return True


@bare_kernel
def _list_strays(bodies: Bodies, work: Workspace, strays: Entries) -> bool:
    """List the swept shapes that were given new boxes after the solver. Returns False if many were."""
    swept, strays.size = bodies.swept, 0
    for at in range(swept.size):
        if work.paths[place_of(bodies, body_of(bodies, int64(swept.tags[at])))].has_new_box:
            if strays.size == _MOST_ESCAPED:
                return False
            copy_entry(swept, at, strays, strays.size, 0)
            strays.size += 1
    return True


@bare_kernel
def _sift(bodies: Bodies, near: Bits, boxes: Floats, has_slanted: bool, keys: Bits) -> int:
    """Fill `keys` with those of `near` whose boxes overlap, and count them."""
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


class _KeptPairs(NamedTuple):
    revision: int
    fat: Floats  # by place in `swept`
    near: Bits
    boxes: Floats  # by shape
    has_slanted: bool


class Candidates:
    """Finds the candidates of one store's steps."""

    def __init__(self, store: Store, work: Workspace) -> None:
        self._store, self._work = store, work
        self._kept: _KeptPairs | None = None
        self._uses = self._pause = 0
        self._escaped = new_entries(_MOST_ESCAPED, "layers", "masks", "arenas")
        self._swept = new_proxy_set(pending=store.bodies.swept)

    def find(self, max_pairs: int) -> Bits:
        """Put the sorted keys of the pairs that are not dormant in `work.keys`, and return them."""
        bodies, work, self._escaped.size = self._store.bodies, self._work, 0
        if bodies.swept.size >= _FEWEST_TO_KEEP:
            keys = self._from_kept(max_pairs)
        else:
            keys = _search(self._store, work, max_pairs) if bodies.swept.size else NO_BITS
        if len(keys) and (work.sleeper_count or self._escaped.size):
            keys = keys[: _keep_awake(bodies, keys)]
        if len(keys) > max_pairs:
            raise too_many_pairs(max_pairs)
        if len(keys) > len(work.keys):
            work.resize(ample(len(keys)), "keys")
        work.keys[: len(keys)], work.key_count = keys, len(keys)
        return keys

    def find_for_strays(self, max_pairs: int) -> Bits:
        """Sorted keys, among which are all that the movers' new boxes add to the step's contacts."""
        bodies, work = self._store.bodies, self._work
        if bodies.swept.size >= _FEWEST_TO_KEEP and _list_strays(bodies, work, self._escaped):
            keys = self._with_escaped(NO_BITS, max_pairs)
            if work.contact_count + len(keys) <= max_pairs:
                return keys[: _keep_awake(bodies, keys)] if len(keys) else keys
        return self.find(max_pairs)

    def _from_kept(self, max_pairs: int) -> Bits:
        if self._kept is not None:
            if (keys := self._sifted(self._kept, max_pairs)) is not None:
                return keys
            self._kept, self._pause = None, _PAUSE if self._uses < _USES_TO_PAY else 0
        if self._pause:
            self._pause -= 1
            return _search(self._store, self._work, max_pairs)
        try:
            self._kept, self._uses = self._search_fat(max_pairs), 0
        except TooManyPairs:
            self._pause = _PAUSE
        return self._from_kept(max_pairs)

    def _sifted(self, kept: _KeptPairs, max_pairs: int) -> Bits | None:
        if kept.revision != self._store.bodies.revision or len(kept.near) > max_pairs:
            return None
        store, escaped = self._store, self._escaped
        if not _list_escaped(store.bodies.swept, kept.fat, kept.boxes, escaped):
            return None
        self._uses += 1
        keys = np.empty_like(kept.near)
        keys = keys[: _sift(store.bodies, kept.near, kept.boxes, kept.has_slanted, keys)]
        return self._with_escaped(keys, max_pairs) if escaped.size else keys

    def _with_escaped(self, keys: Bits, max_pairs: int) -> Bits:
        store, escaped = self._store, self._escaped
        sets = [self._swept, store.space.static] + [store.space.dynamic] * self._work.probes_sleepers
        store.prepare(escaped.size, ALL, not self._work.probes_sleepers)
        return _merged(keys, [_look_up(store, escaped, each, max_pairs) for each in sets if each.layer_bits])

    def _search_fat(self, max_pairs: int) -> _KeptPairs:
        bodies = self._store.bodies
        true_boxes, fat = bodies.swept.boxes, np.empty_like(bodies.swept.boxes)
        _fatten(bodies, fat)
        try:
            bodies.swept.boxes = fat
            near = _search(self._store, self._work, max_pairs)
        finally:
            bodies.swept.boxes = true_boxes
        boxes = np.empty((bodies.shape_count, 4))
        return _KeptPairs(bodies.revision, fat, near, boxes, _bound_others(bodies, near, boxes))
