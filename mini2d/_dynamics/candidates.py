"""The pairs of shapes that may meet in a step: their boxes in `bodies.swept` overlap, or touch a sleeper.

While bodies move slowly, the pairs of fattened boxes are kept, and sifted by each step's true boxes. The few
shapes that have escaped from theirs are looked up. So the answer is always the broadphase's own.
"""

import math

import numpy as np
from numba import int64, uint64

from mini2d._collision.bodies import Bodies, body_of, place_of, shape_of
from mini2d._collision.candidates import FEW_SHAPES, find_candidates, pair_few
from mini2d._collision.joint_table import are_jointed
from mini2d._collision.proxies import refresh
from mini2d._collision.store import Store
from mini2d._dynamics.integrate import holds, note_escaped
from mini2d._dynamics.sleep import is_dormant
from mini2d._dynamics.workspace import MOST_ESCAPED, NOTHING, KeptPairs, Workspace
from mini2d._geometry.shapes import bounds_vector, clamped, is_upright, slab_of
from mini2d._runtime.kernels import bare_kernel, kernel, part
from mini2d._runtime.limits import ALL, TooManyPairs, too_many_pairs
from mini2d._runtime.structs import ample
from mini2d._runtime.types import Bits, Floats
from mini2d._runtime.vector import bits, lane, load, lowest_bit, shuffle, store
from mini2d._spatial.collect import collect_pairs, halves_of, in_spans, key_of, sort_few
from mini2d._spatial.entries import Entries, as_columns, box_at, new_entries, slab_gaps
from mini2d._spatial.probe import probe_boxes
from mini2d._spatial.table import ProxySet, new_proxy_set

_MOST_FOUND = 4096  # keys that look-ups may add without a new search
_SLACK = 16  # keys that a probe may write past its limit
_USES_TO_PAY = 2  # pairs that served fewer times cost more than they saved,
_PAUSE = 16  # so this many plain searches follow
_REACHES, _THICKEST = 5, 0.5  # a box is fattened by this many reaches, up to this share of the body
_BLOCK = 64  # pairs whose flags fill a word
_PROBES_PER_PIECE = 16_000

_lows, _highs = shuffle(0, 1, 4, 5), shuffle(2, 3, 6, 7)


def new_kept_pairs(bodies: Bodies) -> KeptPairs:
    escaped = new_entries(MOST_ESCAPED, "layers", "masks", "arenas")
    swept = new_proxy_set(pending=bodies.swept)
    found = np.empty(_MOST_FOUND + _SLACK, np.uint64)
    return KeptPairs(revision=NOTHING, escaped=escaped, swept=swept, found=found)


@bare_kernel
def _name_found(bodies: Bodies, probes: Entries, found: Bits, only_sleepers: bool) -> int:
    """Turn pairs of a place in `probes` and a shape into the keys of those that may meet, and count them."""
    count = int64(0)
    for pair in found:
        place, shape = halves_of(pair)
        own = uint64(probes.refs[place])
        row, other = body_of(bodies, own), body_of(bodies, shape)
        found[count] = key_of(own, shape)
        if row != other and (bodies.asleep[other] or not only_sleepers):
            count += not are_jointed(bodies, row, other)
    return count


@kernel
def _look_up(
    bodies: Bodies, probes: Entries, proxies: ProxySet, only_sleepers: bool, found: Bits, count: int
) -> int:
    """Add the keys of some shapes with those of a set to `count` that were found. They may be too many."""
    if count > _MOST_FOUND or not (probes.size and proxies.layer_bits):
        return count
    arrays = probes.boxes, probes.layers, probes.masks, probes.arenas
    more = probe_boxes(proxies, *arrays, 0, probes.size, found[count:], _MOST_FOUND - count)
    if count + more <= _MOST_FOUND:
        more = _name_found(bodies, probes, found[count : count + more], only_sleepers)
    return count + more


@bare_kernel
def _merge_keys(bodies: Bodies, work: Workspace, found: Bits) -> None:
    """Merge sorted keys into `work.keys`, which has room, and drop the repeats and the dormant pairs."""
    keys, old, new = work.keys, work.key_count, len(found)
    work.key_count += new
    while new:
        is_old_last = old > 0 and keys[uint64(old - 1)] > found[uint64(new - 1)]
        keys[uint64(old + new - 1)] = keys[uint64(old - 1)] if is_old_last else found[uint64(new - 1)]
        old, new = old - is_old_last, new - (not is_old_last)
    if len(found) or work.sleeper_count:
        count, last = uint64(0), ~uint64(0)
        for key in keys[: work.key_count]:
            keys[count] = key
            count += uint64((key != last) & (not (work.sleeper_count and is_dormant(bodies, key))))
            last = key
        work.key_count = count


@kernel
def _add_looked_up(bodies: Bodies, work: Workspace, probes: Entries, only_sleepers: bool) -> bool:
    """Add to `work.keys` all that some shapes touch. Returns False if that needs more memory or a table."""
    found, count, space = work.kept.found, int64(0), bodies.space
    dynamic_mask = uint64(ALL if work.probes_sleepers else uint64(0))
    if (work.probes_sleepers or not only_sleepers) and refresh(bodies, probes.size, ALL, dynamic_mask):
        return False
    if work.probes_sleepers:
        count = _look_up(bodies, probes, space.dynamic, True, found, count)
    if not only_sleepers:
        count = _look_up(bodies, probes, work.kept.swept, False, found, count)
        count = _look_up(bodies, probes, space.static, False, found, count)
    if count > min(_MOST_FOUND, len(work.keys) - work.key_count):
        return False
    sort_few(found[:count])
    _merge_keys(bodies, work, found[:count])
    return True


@part
def _meets_slab(bodies: Bodies, key: int, boxes: Floats) -> bool:
    first, second = halves_of(key)
    fixed, moving = (first, second) if bodies.static[body_of(bodies, first)] else (second, first)
    shape = shape_of(bodies, fixed)
    if is_upright(shape) or not bodies.static[body_of(bodies, fixed)]:
        return True
    return lane(slab_gaps(as_columns(slab_of(shape, bodies.vertices)), box_at(boxes, moving)), 0) <= 0


@bare_kernel
def _sift(bodies: Bodies, kept: KeptPairs, keys: Bits) -> int:
    """Fill `keys` with the kept pairs that overlap, and count them. Returns NOTHING if many have escaped."""
    swept, boxes, kept.escaped.size = bodies.swept, kept.boxes, 0
    for at in range(swept.size):
        sides = load(swept.boxes, 4 * at, 4)
        store(boxes, 4 * swept.refs[at], sides)
        if not holds(load(kept.fat, 4 * at, 4), sides):
            note_escaped(swept, at, kept.escaped)
    if kept.escaped.size > MOST_ESCAPED:
        return NOTHING

    count = uint64(0)
    for start in range(0, len(kept.near), _BLOCK):
        some, overlaps = kept.near[start : start + _BLOCK], uint64(0)
        for at in range(len(some)):
            first, second = halves_of(some[at])
            a, b = load(boxes, 4 * first, 4), load(boxes, 4 * second, 4)
            overlaps |= uint64(bits(_lows(a, b) <= _highs(b, a)) == uint64(15)) << uint64(at)
        while overlaps:
            key = keys[count] = some[lowest_bit(overlaps)]
            overlaps &= overlaps - uint64(1)
            count += uint64(not kept.has_slanted or _meets_slab(bodies, key, boxes))
    return int64(count)


@kernel
def list_without_search(bodies: Bodies, work: Workspace) -> bool:
    """Fill `work.keys` by a scan of a few shapes or from the kept pairs. Returns False if neither will do."""
    kept, is_few = work.kept, bodies.swept.size <= FEW_SHAPES
    if is_few:
        work.key_count = pair_few(bodies, work.keys) if bodies.swept.size else 0
    else:
        work.key_count = _sift(bodies, kept, work.keys) if kept.revision == bodies.revision else NOTHING
    probes = bodies.swept if is_few else kept.escaped
    if work.key_count < 0 or not _add_looked_up(bodies, work, probes, is_few):
        return False
    kept.uses += 1
    return work.key_count <= work.max_pairs


@kernel
def list_for_new_boxes(bodies: Bodies, work: Workspace) -> bool:
    """The same, for at least the pairs of the shapes that `cover_paths` has given new boxes."""
    escaped, work.key_count = work.kept.escaped, 0
    if escaped.size > MOST_ESCAPED or not _add_looked_up(bodies, work, escaped, False):
        return list_without_search(bodies, work)
    return work.contact_count + work.key_count <= work.max_pairs


def _search(store: Store, work: Workspace, max_pairs: int) -> Bits:
    """The broadphase's sorted keys for the boxes in `bodies.swept`, with those of sleepers."""
    keys, swept = find_candidates(store, max_pairs), store.bodies.swept
    if work.probes_sleepers:
        store.prepare(swept.size)
        arrays = swept.boxes, swept.layers, swept.masks, swept.arenas
        job = in_spans(probe_boxes, swept.size, _PROBES_PER_PIECE, store.space.dynamic, *arrays)
        found = collect_pairs(*job, 2 * max_pairs + swept.size, False, False)  # each may find itself too
        keys = np.concatenate([keys, found[: _name_found(store.bodies, swept, found, True)]])
        keys.sort(kind="stable")  # which merges the runs that rise
    if len(keys) + _MOST_FOUND > len(work.keys):
        work.resize(ample(len(keys)) + _MOST_FOUND, "keys")
    return keys


@bare_kernel
def _fatten(bodies: Bodies, fat: Floats) -> None:
    """Fill `fat` with boxes that the swept shapes should take several steps to leave."""
    swept = bodies.swept
    for at in range(swept.size):
        mover = bodies.movers[place_of(bodies, body_of(bodies, int64(swept.refs[at])))]
        skin = min(_REACHES * mover.reach, _THICKEST * max(mover.min_extent, 0.7 * mover.core_radius))
        for axis in range(2):
            fat[at, axis] = clamped(swept.boxes[at, axis] - skin)
            fat[at, 2 + axis] = clamped(swept.boxes[at, 2 + axis] + skin)


@bare_kernel
def _bound_others(bodies: Bodies, kept: KeptPairs) -> None:
    """Fill in the boxes of the kept pairs' shapes that are not movers', and note whether any has a slab."""
    kept.has_slanted = False
    for key in kept.near:
        for number in halves_of(key):
            row = body_of(bodies, number)
            if place_of(bodies, row) == uint64(bodies.mover_count):
                shape = shape_of(bodies, number)
                store(kept.boxes, 4 * number, bounds_vector(shape, 0.0, bodies.vertices))
                if bodies.static[row] and not is_upright(shape):
                    kept.has_slanted |= slab_of(shape, bodies.vertices)[3] < math.inf


def _keep_fat_pairs(store: Store, work: Workspace, max_pairs: int) -> None:
    bodies, kept, true_boxes = store.bodies, work.kept, store.bodies.swept.boxes
    kept.fat, kept.boxes = np.empty_like(true_boxes), np.empty((bodies.shape_count, 4))
    _fatten(bodies, kept.fat)
    try:
        bodies.swept.boxes = kept.fat
        kept.near = _search(store, work, max_pairs)
    finally:
        bodies.swept.boxes = true_boxes
    _bound_others(bodies, kept)
    kept.revision, kept.uses = bodies.revision, 0


def search_candidates(store: Store, work: Workspace, max_pairs: int) -> Bits:
    """Fill `work.keys` where `list_without_search` could not, and return them."""
    bodies, kept = store.bodies, work.kept
    if kept.revision != NOTHING and kept.uses < _USES_TO_PAY:
        kept.pause = _PAUSE
    kept.revision, is_listed = NOTHING, False
    if kept.pause:
        kept.pause -= 1
    elif bodies.swept.size > FEW_SHAPES:
        try:
            _keep_fat_pairs(store, work, max_pairs)
            is_listed = list_without_search(bodies, work)
        except TooManyPairs:
            kept.pause = _PAUSE

    if not is_listed:
        keys = _search(store, work, max_pairs)
        work.keys[: len(keys)], work.key_count = keys, len(keys)
        _merge_keys(bodies, work, keys[:0])
    if work.key_count > max_pairs:
        raise too_many_pairs(max_pairs)
    return work.keys[: work.key_count]
