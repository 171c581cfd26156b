"""Keeps a world's broadphase proxies, a set for static shapes and one for dynamic ones, up to date.

A few changes go to a set's pending list, and many outdate it.
"""

import math

from numba import int64, uint64

from mini2d._collision.bodies import Bodies, body_of, has_compounds, place_of, shape_of, shapes_of
from mini2d._geometry.shapes import CIRCLE, bounds_vector, circle, is_upright, shifted, slab_of
from mini2d._runtime.kernels import bare_kernel, inline
from mini2d._runtime.limits import ALL
from mini2d._runtime.types import BitMask
from mini2d._runtime.vector import pack, store
from mini2d._spatial.entries import NO_SLAB, SLANTED, Entries
from mini2d._spatial.table import ProxySet, cost_of_scans, drop, make_pending, rebuild_cost, wants_tree

BUILD_STATIC, BUILD_DYNAMIC, BUILD_TREES = 1, 2, 4


@inline
def proxies_of(bodies: Bodies, is_static: bool) -> ProxySet:
    return bodies.space.static if is_static else bodies.space.dynamic


@inline
def set_filters(bodies: Bodies, row: int, entries: Entries, at: int) -> None:
    entries.layers[at], entries.masks[at] = bodies.layer[row], bodies.mask[row]
    entries.arenas[at] = bodies.arena[row]
    entries.common_layers &= bodies.layer[row]
    entries.common_masks &= bodies.mask[row]


@inline
def clear_list(entries: Entries) -> None:
    entries.size, entries.has_slanted = 0, False
    entries.common_layers = entries.common_masks = uint64(ALL)


@inline
def _describe(bodies: Bodies, number: int, entries: Entries, at: int) -> None:
    """Fill in a shape's entry. Only static ones get slabs."""
    row, shape, at = body_of(bodies, number), shape_of(bodies, number), uint64(at)
    padding = 0.0
    if bodies.is_padded:
        mover = bodies.movers[place_of(bodies, row)]
        shape, padding = shifted(shape, mover.anchor_x, mover.anchor_y), mover.padding
    store(entries.boxes, 4 * at, bounds_vector(shape, padding, bodies.vertices))
    entries.refs[at] = number
    set_filters(bodies, row, entries, at)
    if len(entries.slabs):
        slab = NO_SLAB if is_upright(shape) else slab_of(shape, bodies.vertices)
        store(entries.slabs, 4 * at, pack(slab))
        if slab[3] < math.inf:
            entries.refs[at], entries.has_slanted = number | SLANTED, True


@bare_kernel
def regroup(bodies: Bodies) -> None:
    """Bring `dynamic_rows` up to date."""
    rows, kept = bodies.dynamic_rows, uint64(0)
    if bodies.is_regrouped:
        for row in range(bodies.count):
            rows[kept] = row
            kept += uint64(bodies.alive[row] & ~bodies.static[row])
    elif bodies.has_gaps:
        for row in rows[: bodies.dynamic_count]:
            rows[kept] = row
            kept += uint64(bodies.alive[uint64(row)])
    else:
        return
    bodies.dynamic_count, bodies.is_regrouped, bodies.has_gaps = kept, False, False


@inline
def _list_plain(bodies: Bodies, entries: Entries) -> int:
    """`list_shapes` for dynamic bodies of one shape, without slabs or padding. It is twice as quick."""
    rows, boxes, vertices = bodies.dynamic_rows[: bodies.dynamic_count], entries.boxes, bodies.vertices
    position, radius, kind = bodies.position, bodies.radius, bodies.kind
    for at in range(uint64(len(rows))):
        row = uint64(rows[at])
        if kind[row] == CIRCLE:  # which spares it the sums for a core
            sides = bounds_vector(circle(position[row, 0], position[row, 1], radius[row]), 0.0, vertices)
        else:
            sides = bounds_vector(shape_of(bodies, row), 0.0, vertices)
        store(boxes, 4 * at, sides)
    layer, mask, arena = bodies.layer, bodies.mask, bodies.arena
    refs, layers, masks, arenas = entries.refs, entries.layers, entries.masks, entries.arenas
    layer_bits, common_layers, common_masks = uint64(0), uint64(ALL), uint64(ALL)
    for at in range(uint64(len(rows))):
        row = uint64(rows[at])
        own, wanted = layer[row], mask[row]
        refs[at], layers[at], masks[at], arenas[at] = row, own, wanted, arena[row]
        layer_bits, common_layers, common_masks = layer_bits | own, common_layers & own, common_masks & wanted
    entries.size, entries.common_layers, entries.common_masks = len(rows), common_layers, common_masks
    return layer_bits


@bare_kernel
def list_shapes(bodies: Bodies, is_static: bool, only_tabled: bool, entries: Entries) -> int:
    """List a set's shapes, or just those that are still good in its table. Returns their layer bits."""
    tombstones, layer_bits = proxies_of(bodies, is_static).tombstones, uint64(0)
    clear_list(entries)
    is_current = not (is_static or only_tabled or bodies.has_gaps or bodies.is_regrouped)
    if is_current and not (has_compounds(bodies) or bodies.is_padded or len(entries.slabs)):
        return _list_plain(bodies, entries)
    size = int64(0)
    for index in range(bodies.count if is_static else bodies.dynamic_count):
        row = uint64(index) if is_static else uint64(bodies.dynamic_rows[index])
        if bodies.alive[row] and bodies.static[row] == is_static:
            layer_bits |= bodies.layer[row]
            for shape in range(*shapes_of(bodies, row)):
                if not only_tabled or (shape < len(tombstones) and not tombstones[shape]):
                    _describe(bodies, shape, entries, size)
                    size += 1
    entries.size = size
    return layer_bits


@bare_kernel
def relist(bodies: Bodies, is_static: bool) -> None:
    """Drop a set's table, and put all its shapes in its pending list."""
    proxies = proxies_of(bodies, is_static)
    regroup(bodies)
    proxies.layer_bits = list_shapes(bodies, is_static, False, proxies.pending)
    proxies.is_outdated = proxies.has_table = proxies.has_tombstones = False
    proxies.scan_cost = 0


@bare_kernel
def update_body(bodies: Bodies, row: int) -> None:
    """Give a body that is new or has changed its proxies."""
    proxies = proxies_of(bodies, bodies.static[row])
    proxies.layer_bits |= bodies.layer[row]
    for shape in range(*shapes_of(bodies, row)):
        if not proxies.is_outdated:
            _describe(bodies, shape, proxies.pending, make_pending(proxies, shape))


@inline
def _rebuild_cost(bodies: Bodies, is_static: bool) -> int:
    static_shapes = bodies.shape_count - bodies.dynamic_count
    return rebuild_cost(
        static_shapes if is_static else bodies.dynamic_count + bodies.shape_count - bodies.count
    )


@inline
def note_change(bodies: Bodies, row: int, changes: int) -> None:
    """`update_body` for one of so many `changes`, unless it is cheaper to list its set anew."""
    is_static = bodies.static[row]
    proxies = proxies_of(bodies, is_static)
    proxies.layer_bits |= bodies.layer[row]
    if not proxies.is_outdated:
        is_many = not is_static and changes > 16 + bodies.dynamic_count // 8
        proxies.is_outdated = is_many or proxies.scan_cost > _rebuild_cost(bodies, is_static)
        update_body(bodies, row)


@inline
def forget_body(bodies: Bodies, row: int) -> None:
    proxies = proxies_of(bodies, bodies.static[row])
    for shape in range(*shapes_of(bodies, row)):
        if not proxies.is_outdated:
            drop(proxies, shape)


@bare_kernel
def refresh(bodies: Bodies, queries: int, static_mask: BitMask, dynamic_mask: BitMask) -> int:
    """Ready both sets for so many queries with these masks. Returns bits for the work that is due."""
    due = 0
    for turn in range(2):
        is_static = turn == 0
        proxies = proxies_of(bodies, is_static)
        if proxies.layer_bits & (static_mask if is_static else dynamic_mask):
            if proxies.is_outdated:
                relist(bodies, is_static)
            proxies.scan_cost += cost_of_scans(proxies, queries)
            if proxies.scan_cost > _rebuild_cost(bodies, is_static):
                due |= BUILD_STATIC if is_static else BUILD_DYNAMIC
            elif proxies.has_table and wants_tree(proxies):
                due |= BUILD_TREES
    return due
