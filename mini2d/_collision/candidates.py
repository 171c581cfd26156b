"""The pairs of shapes that may touch, as sorted keys, from the boxes in `bodies.swept`."""

import numpy as np
from numba import int64, uint64

from mini2d._collision.bodies import Bodies, body_of, has_compounds
from mini2d._collision.edits import measure_bounds
from mini2d._collision.joint_table import are_jointed
from mini2d._collision.proxies import list_shapes, refresh, regroup
from mini2d._collision.store import Store
from mini2d._geometry.outlines import covering_boxes
from mini2d._geometry.shapes import BOX
from mini2d._runtime.kernels import bare_kernel, inline
from mini2d._runtime.lanes import LANES
from mini2d._runtime.limits import ALL, TooManyPairs, too_many_pairs
from mini2d._runtime.types import NO_BITS, Bits, Ints
from mini2d._runtime.vector import lowest_bit
from mini2d._spatial.collect import collect_pairs, emit, halves_of, in_spans, key_of, sort_few, sort_keys
from mini2d._spatial.entries import Entries, Filter, admitted, box_at, lanes_before, load_block, touching
from mini2d._spatial.probe import Probes, probe
from mini2d._spatial.sweep.driver import filtered_work

FEW_SHAPES = 200  # up to here, a scan of all pairs beats the sweep
_PROBES_PER_PIECE = 16_000


@bare_kernel
def sweep_in_place(bodies: Bodies) -> None:
    """List the dynamic shapes where they are."""
    regroup(bodies)
    list_shapes(bodies, False, False, bodies.swept)


@bare_kernel
def _probe_statics(bodies: Bodies, start: int, stop: int, keys: Bits, limit: int) -> int:
    static, swept = bodies.space.static, bodies.swept
    probes = Probes(swept.boxes, swept.boxes.reshape(-1)[:0], swept.layers, swept.masks, swept.arenas)
    return probe(static, probes, start, stop, keys, limit) if static.layer_bits else 0


@inline
def _may_meet(bodies: Bodies, shape: int, other: int) -> bool:
    """Whether two shapes are of different bodies, which no joint keeps from colliding."""
    a, b = body_of(bodies, shape), body_of(bodies, other)
    return (a != b) & (not (bodies.joint_count > 0 and are_jointed(bodies, a, b)))


@bare_kernel
def _name_shapes(bodies: Bodies, found: Bits, among_swept: bool, keys: Bits) -> int:
    """Turn pairs of a place in `swept` and a static shape, or of two places, into keys. Counts those kept."""
    refs, size, count = bodies.swept.refs, bodies.swept.size, uint64(0)
    is_run = size > 0 and refs[size - 1] - refs[0] == size - 1  # which spares two cache misses
    for pair in found:
        first, second = halves_of(pair)
        first = uint64(refs[0]) + first if is_run else uint64(refs[first])
        if among_swept:
            second = uint64(refs[0]) + second if is_run else uint64(refs[second])
        keys[count] = key_of(first, second)
        count += uint64(_may_meet(bodies, first, second))
    return int64(count)


@bare_kernel
def pair_few(bodies: Bodies, keys: Bits) -> int:
    """Fill `keys` and count them, or return -1 if they might not fit or the static set is due a table."""
    if refresh(bodies, bodies.swept.size, ALL, 0):
        return -1
    swept, room = bodies.swept, len(keys) - 2 * LANES
    count = _probe_statics(bodies, 0, swept.size, keys, room)
    if count > room:
        return -1
    count = _name_shapes(bodies, keys[:count], False, keys)

    # Test each dynamic shape against all later ones, eight at a time.
    for place in range(swept.size - 1):
        area, shape = box_at(swept.boxes, place), swept.refs[place]
        wanted = Filter(swept.arenas[place], swept.masks[place], swept.layers[place], True)
        for at in range(place + 1, swept.size, LANES):
            hits = touching(load_block(swept.boxes, at), area) & lanes_before(at, swept.size)
            hits &= admitted(swept, at, wanted) if hits else hits
            while hits:
                other, hits = swept.refs[uint64(at) + lowest_bit(hits)], hits & hits - uint64(1)
                count = emit(keys, count, shape, other, _may_meet(bodies, shape, other))
    if count > room:
        return -1
    sort_few(keys[:count])
    return count


@bare_kernel
def _mixes_arenas(swept: Entries) -> bool:
    differences = int64(0)
    for place in range(uint64(swept.size)):
        differences |= swept.arenas[place] ^ swept.arenas[0]
    return differences != 0


def find_candidates(store: Store, max_pairs: int, sort: bool = True) -> Bits:
    """The keys, which the next call on the store may overwrite."""
    bodies = store.bodies
    swept = bodies.swept
    size = swept.size
    if size <= FEW_SHAPES and 0 <= (count := pair_few(bodies, store.few_keys)) <= max_pairs:
        return store.few_keys[:count]

    # Sweep the dynamic shapes, and probe the static ones with them.
    layers = masks = NO_BITS
    if not swept.common_layers & swept.common_masks:
        layers, masks = swept.layers[:size], swept.masks[:size]
    arenas = swept.arenas[: size if _mixes_arenas(swept) else min(size, 1)]
    work = filtered_work(swept.boxes[:size], layers, masks, arenas)
    keys = dynamic = collect_pairs(*work, max_pairs, False, False)
    static = NO_BITS
    if store.space.static.layer_bits:
        store.prepare(size, ALL, True)
        try:
            work = in_spans(_probe_statics, size, _PROBES_PER_PIECE, bodies)
            static = collect_pairs(*work, max_pairs - len(dynamic), False, False)
        except TooManyPairs:
            raise too_many_pairs(max_pairs) from None

    # If every body is dynamic, of one shape and without joints, the places are the keys already.
    if bodies.joint_count or not size == bodies.count == bodies.shape_count:
        keys = np.empty(len(dynamic) + len(static), np.uint64) if len(static) else dynamic
        count = _name_shapes(bodies, dynamic, True, keys)
        keys = keys[: count + _name_shapes(bodies, static, False, keys[count:])]
    if sort:
        sort_keys(keys, bodies.shape_count)
    return keys


def overlapping_bodies(store: Store, max_pairs: int) -> Ints:
    """`(m, 2)` sorted ids of the bodies that may meet and whose whole bounding boxes overlap."""
    bodies = store.bodies
    store.prepare(0, ALL, True)
    static = store.space.static
    if has_compounds(bodies) or static.pending.has_slanted or static.table.entries.has_slanted:
        store = _as_boxes(store)  # their entries are tighter than their boxes
    sweep_in_place(store.bodies)
    keys = find_candidates(store, max_pairs)
    pairs = np.empty((len(keys), 2), np.int64)
    _name_bodies(store.bodies, keys, pairs)
    return pairs


@bare_kernel
def _name_bodies(bodies: Bodies, keys: Bits, pairs: Ints) -> None:
    for place in range(len(keys)):
        first, second = halves_of(keys[place])
        pairs[place, 0], pairs[place, 1] = bodies.id[first], bodies.id[second]


def _as_boxes(store: Store) -> Store:
    """A store with an upright box in place of each body."""
    rows, twin = store.living_rows, Store(store.cell_size)
    boxes = np.empty((len(rows), 4))
    measure_bounds(store.bodies, rows, boxes)
    values = {name: store[name].take(rows) for name in ("static", "layer", "mask", "arena")}
    values["position"], values["half_size"] = covering_boxes(boxes[:, :2], boxes[:, 2:])
    twin.add(BOX, len(rows), values)
    twin.bodies.id[: len(rows)] = store.bodies.id.take(rows)
    twin.joints.adopt(store.joints.records, 0, np.cumsum(store["alive"]) - 1)
    return twin
