"""The batched probe: every entry of a layer that each of many boxes touches.

Queries first list the runs that they must look at, and those are then tested a batch at a time. So the
processor waits for the memory of many runs at once, and few branches depend on what a run holds.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint32, uint64

from mini2d._runtime.compile import bare_kernel, inline, kernel, part
from mini2d._runtime.lanes import LANES, value_for
from mini2d._runtime.limits import ALL
from mini2d._runtime.types import Bits, Box, Boxes, Floats, Ints, Record, Records
from mini2d._runtime.vector import Vector, bits, load, lowest_bit, prefetch, splat
from mini2d._spatial.blocks import emit_block, hits_first
from mini2d._spatial.entries import ROW, Entries, Filter, admitted
from mini2d._spatial.grid.cells import cell_range, fresh_lanes, without_repeats
from mini2d._spatial.layer import Layer, note_roaming, without_buried
from mini2d._spatial.measures import (
    FANOUT,
    box_at,
    box_distances,
    lanes_before,
    load_block,
    slab_gaps,
    touching,
)
from mini2d._spatial.table import are_nodes, children_of, grids_for, leaves_below

_BATCH = 64
_MOST_WAITING = 32 * _BATCH

_VISIT = np.dtype(
    [(name, "u4") for name in ("query", "start", "stop", "home_stop", "grid", "line")], align=True
)
_FIRST_LINE = 0  # stands for any line that follows no other of its query


class Probes(NamedTuple):
    """The filters have one value for all or one each."""

    boxes: Boxes
    radii: Floats  # if there are any, each box is the centre of a circle
    layers: Bits  # without these, the entries' masks do not count
    masks: Bits  # without these, nor do their layers
    arenas: Ints


@inline
def _filter_of(probes: Probes, query: int) -> Filter:
    is_mutual = len(probes.layers) > 0
    layer = value_for(probes.layers, query) if is_mutual else uint64(0)
    return Filter(
        value_for(probes.arenas, query),
        value_for(probes.masks, query) if len(probes.masks) else uint64(ALL),
        layer,
        is_mutual,
    )


@inline
def _area_of(probes: Probes, query: int) -> Box:
    xmin, ymin, xmax, ymax = box_at(probes.boxes, query)
    if len(probes.radii):
        reach = probes.radii[query] * (1 + 1e-14) + 1e-150  # a distance may be rounded down, or underflow
        return xmin - reach, ymin - reach, xmax + reach, ymax + reach
    return xmin, ymin, xmax, ymax


@inline
def _hits(entries: Entries, at: int, stop: int, probes: Probes, query: int, wanted: Filter) -> int:
    bounds, box = load_block(entries.boxes, at), box_at(probes.boxes, query)
    if len(probes.radii):
        hits = bits(box_distances(bounds, box) <= probes.radii[query])
    else:
        hits = touching(bounds, box)
    if entries.has_slanted:
        hits &= bits(slab_gaps(load_block(entries.slabs, at), box) <= 0.0)
    return hits & lanes_before(at, stop) & admitted(entries, at, wanted)


@inline
def _emit(keys: Bits, found: int, query: int, tags: Vector, hits: int) -> int:
    return emit_block(keys, found, splat(uint32(query), LANES), hits_first(tags, hits) & ROW, hits)


@inline
def _add_visit(entries: Entries, visit: Record, query: int, start: int, stop: int) -> None:
    visit.query, visit.start, visit.stop, visit.home_stop, visit.line = query, start, stop, stop, _FIRST_LINE
    prefetch(entries.tags, start)
    for entry in range(0, LANES + 1, 2):
        prefetch(entries.boxes, 4 * (start + entry))


@part
def _visit_batch(
    layer: Layer, probes: Probes, visits: Records, waiting: int, keys: Bits, found: int
) -> tuple[int, int]:
    """Emit the hits of the latest visits, and put the nodes that they hit in their place."""
    table, entries, first = layer.table, layer.table.entries, max(waiting - _BATCH, 0)
    top = waiting
    for turn in range(first, waiting):
        visit = visits[uint64(turn)]
        query, at, stop = int64(visit.query), int64(visit.start), int64(visit.stop)
        wanted = _filter_of(probes, query)
        if are_nodes(table, at):
            if top + FANOUT <= len(visits):
                hits = _hits(entries, at, stop, probes, query, wanted)
                while hits:
                    start, end = children_of(table, at + int64(lowest_bit(hits)))
                    _add_visit(entries, visits[uint64(top)], query, start, end)
                    hits, top = hits & hits - uint64(1), top + 1
                continue
            at, stop = leaves_below(table, at, stop)
        while at < stop:
            tags, is_later_line = load(entries.tags, at, LANES), visit.line != _FIRST_LINE
            hits = _hits(entries, at, stop, probes, query, wanted)
            hits = without_buried(layer, tags, hits & fresh_lanes(tags, at, visit.home_stop, is_later_line))
            if entries.has_slanted and is_later_line and hits:
                grid = table.grids[visit.grid]
                window = cell_range(grid, _area_of(probes, query))
                hits = without_repeats(entries, at, hits, grid, window, int64(visit.line))
            found = _emit(keys, found, query, tags, hits)
            at += LANES
    for turn in range(top - waiting):
        visits[uint64(first + turn)] = visits[uint64(waiting + turn)]
    return first + top - waiting, found


@kernel
def probe(layer: Layer, probes: Probes, start: int, stop: int, keys: Bits, limit: int) -> int:
    """Emit [query, row] for the queries from `start` to `stop`, and count them."""
    table, entries, pending = layer.table, layer.table.entries, layer.pending
    visits, waiting, found = np.empty(_MOST_WAITING, _VISIT), int64(0), uint64(0)
    for query in range(start, stop):
        if found > uint64(limit):
            break
        wanted = _filter_of(probes, query)
        for at in range(0, pending.size, LANES):
            hits = _hits(pending, at, pending.size, probes, query, wanted)
            found = _emit(keys, found, query, load(pending.tags, at, LANES), hits)
        first, end, shared = grids_for(table, wanted.arena) if layer.has_table else (0, 0, -1)
        note_roaming(layer, end - first)
        for turn in range(first, end + (shared >= 0)):
            number = turn if turn < end else shared
            grid = table.grids[uint64(number)]
            _add_visit(entries, visits[uint64(waiting)], query, grid.root_start, grid.root_stop)
            waiting += grid.root_stop > 0
            left, line, right, top = cell_range(grid, _area_of(probes, query))
            bottom = line
            while True:
                while waiting >= _BATCH:
                    waiting, found = _visit_batch(layer, probes, visits, waiting, keys, found)
                if line > top or not grid.columns:
                    break
                cell, visit = uint64(grid.first_cell + line * grid.columns + left), visits[uint64(waiting)]
                run = table.offsets[cell], table.offsets[cell + uint64(right - left + 1)]
                _add_visit(entries, visit, query, int64(run[0]), int64(run[1]))
                visit.home_stop, visit.grid = table.offsets[cell + uint64(1)], number
                visit.line = line if line > bottom else _FIRST_LINE
                waiting, line = waiting + (run[1] > run[0]), line + 1
    while waiting:
        waiting, found = _visit_batch(layer, probes, visits, waiting, keys, found)
    return int64(found)


@kernel
def probe_boxes(
    layer: Layer,
    boxes: Floats,
    layers: Bits,
    masks: Bits,
    arenas: Ints,
    start: int,
    stop: int,
    keys: Bits,
    limit: int,
) -> int:
    """`probe` for Python, from which numba takes a named tuple slowly."""
    return probe(layer, Probes(boxes, boxes.reshape(-1)[:0], layers, masks, arenas), start, stop, keys, limit)


@bare_kernel
def probe_circles(
    layer: Layer, centers: Floats, radii: Floats, arenas: Ints, start: int, stop: int, keys: Bits, limit: int
) -> int:
    """`probe` with no masks, around centres that are given as boxes."""
    return probe(layer, Probes(centers, radii, keys[:0], keys[:0], arenas), start, stop, keys, limit)
