"""The batched probe: every proxy of a set that each of many boxes touches.

Queries first list the nodes and the runs that they must look at, and those are then tested a batch at a time,
in loops of their own. So the processor waits for many at once, and no branch depends on what they hold.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint32, uint64

from mini2d._runtime.kernels import bare_kernel, inline, kernel, part
from mini2d._runtime.lanes import LANES, value_for
from mini2d._runtime.limits import ALL
from mini2d._runtime.structs import local
from mini2d._runtime.types import Bits, Box, Boxes, Floats, Ints, Record, Records
from mini2d._runtime.vector import Vector, bits, load, lowest_bit, prefetch, splat
from mini2d._spatial.collect import counting_from, emit, emit_block, halves_of, hits_first
from mini2d._spatial.entries import (
    PROXY,
    Entries,
    Filter,
    admitted,
    box_at,
    box_distances,
    fetch_block,
    lanes_before,
    load_block,
    load_children,
    slab_gaps,
    touching,
)
from mini2d._spatial.grid import cell_range, fresh_lanes, without_repeats
from mini2d._spatial.table import (
    ProxySet,
    Table,
    are_nodes,
    charge_arena_visits,
    children_of,
    grids_for,
    leaves_below,
    packed_hits,
    run_in_line,
    without_tombstones,
)

_BATCH = 64
_LONG_RUN = 4 * LANES  # in a longer run most blocks have no hit, so a branch on that is predictable
_LONG_LIST = 32 * LANES  # the same for a pending list

# A visit is a run of entries that a query has yet to test: a leaf, or its cells in one line of a grid.
_VISIT = np.dtype([(name, "u4") for name in ("query", "start", "stop", "first_stop", "grid", "line")])
_FIRST_LINE = 0  # the line of every visit that follows no other line of its query
_QUEUES = np.dtype([("nodes", "u8", 32 * _BATCH), ("visits", _VISIT, 2 * _BATCH + 1)])
_SCRATCH = np.dtype([("words", "u8", 4 * _BATCH)])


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
    mask = value_for(probes.masks, query) if len(probes.masks) else uint64(ALL)
    return Filter(value_for(probes.arenas, query), mask, layer, is_mutual)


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
def _emit(keys: Bits, found: int, query: int, refs: Vector, hits: int) -> int:
    return emit_block(keys, found, splat(uint32(query), LANES), hits_first(refs, hits) & PROXY, hits)


@part
def _visit_nodes(table: Table, probes: Probes, queues: Record, waiting: int, runs: int) -> tuple[int, int]:
    """Replace the latest [query, node] keys with the children that they hit, or a leaf with a visit.

    Returns the new numbers of `waiting` nodes and of `runs` to visit.
    """
    nodes, visits = queues.nodes[:], queues.visits[:]
    entries, first = table.entries, max(waiting - _BATCH, 0)
    batch = local(_SCRATCH).words
    for turn in range(waiting - first):
        batch[turn] = nodes[uint64(first + turn)]
        start = children_of(table, int64(halves_of(batch[turn])[1]))[0]
        for line in range(3):
            prefetch(entries.boxes, 4 * start + 8 * line)

    top = uint64(first)
    for turn in range(waiting - first):
        query, node = halves_of(batch[turn])
        start, stop = children_of(table, int64(node))
        if top + uint64(2 * LANES) > uint64(len(nodes)):
            start, stop = leaves_below(table, start, stop)
        is_leaf, area = not are_nodes(table, start), _area_of(probes, int64(query))
        hits = lanes_before(start, start if is_leaf else stop)
        hits &= touching(load_children(entries.boxes, start), area)
        hits &= admitted(entries, start, _filter_of(probes, int64(query)))
        children = hits_first(counting_from(start), hits)
        top = emit_block(nodes, top, splat(uint32(query), LANES), children, hits)
        visit = visits[uint64(runs)]
        visit.query, visit.start, visit.first_stop, visit.stop = query, start, stop, stop
        visit.line = _FIRST_LINE
        runs += is_leaf
    return int64(top), runs


@inline
def _fresh_hits(proxies: ProxySet, visit: Record, hits: int) -> int:
    """The hits in a visit's next block that are neither replicas nor tombstones."""
    at = int64(visit.start)
    refs = load(proxies.table.entries.refs, at, LANES)
    hits &= fresh_lanes(refs, at, visit.first_stop, visit.line != _FIRST_LINE)
    return without_tombstones(proxies, refs, hits)


@inline
def _test_packed(proxies: ProxySet, probes: Probes, visits: Records, runs: int, hits: Bits) -> None:
    """`_test_boxes` for a table that has packed boxes. Only ties read a box."""
    table, entries, ties = proxies.table, proxies.table.entries, hits[_BATCH * 2 :]
    for turn in range(runs):
        start = int64(visits[turn].start)
        prefetch(entries.refs, start)
        prefetch(table.packed, start)
        prefetch(table.packed, start + LANES)
    for turn in range(runs):
        visit = visits[turn]
        query, at = int64(visit.query), int64(visit.start)
        near, tied = packed_hits(table, at, box_at(probes.boxes, query))
        near &= lanes_before(at, int64(visit.stop)) & admitted(entries, at, _filter_of(probes, query))
        hits[turn] = near = _fresh_hits(proxies, visit, near)
        ties[turn] = tied = tied & near
        prefetch(entries.boxes, 4 * (at + int64(lowest_bit(tied))) * (tied != 0))

    # Settle the ties in float64.
    for turn in range(runs):
        tied = ties[turn]
        while tied:
            which, tied = lowest_bit(tied), tied & tied - uint64(1)
            xmin, ymin, xmax, ymax = box_at(entries.boxes, int64(visits[turn].start) + int64(which))
            box = box_at(probes.boxes, int64(visits[turn].query))
            is_apart = (xmin > box[2]) | (ymin > box[3]) | (xmax < box[0]) | (ymax < box[1])
            hits[turn] ^= uint64(is_apart) << which


@inline
def _test_boxes(proxies: ProxySet, probes: Probes, visits: Records, runs: int, hits: Bits) -> None:
    """Find the hits in the next block of each visit. A long run may go on to its first block that has any."""
    entries = proxies.table.entries
    for turn in range(runs):
        fetch_block(entries, int64(visits[turn].start))
    for turn in range(runs):
        visit = visits[turn]
        query, at, stop = int64(visit.query), int64(visit.start), int64(visit.stop)
        wanted = _filter_of(probes, query)
        while True:
            touched = _hits(entries, at, stop, probes, query, wanted)
            if (touched != 0) | (stop - at <= _LONG_RUN):
                break
            visit.start = at = at + LANES
        touched = _fresh_hits(proxies, visit, touched)
        if entries.has_slanted and visit.line != _FIRST_LINE and touched:
            grid = proxies.table.grids[visit.grid]
            window = cell_range(grid, _area_of(probes, query))
            touched = without_repeats(entries, at, touched, grid, window, int64(visit.line))
        hits[turn] = touched


@part
def _visit_runs(proxies: ProxySet, probes: Probes, visits: Records, runs: int, keys: Bits, found: int) -> int:
    """Emit the hits of all visits. Each round takes one block of every run."""
    entries, hits = proxies.table.entries, local(_SCRATCH).words[:]
    while runs:
        if len(proxies.table.packed) and not len(probes.radii):
            _test_packed(proxies, probes, visits, runs, hits)
        else:
            _test_boxes(proxies, probes, visits, runs, hits)
        kept = uint64(0)
        for turn in range(runs):
            visit = visits[turn]
            at, stop = int64(visit.start), int64(visit.stop)
            found = _emit(keys, found, int64(visit.query), load(entries.refs, at, LANES), hits[turn])
            visits[kept] = visit
            visits[kept].start = at + LANES
            kept += uint64(at + LANES < stop)
        runs = int64(kept)
    return found


@inline
def _catch_up(
    proxies: ProxySet, probes: Probes, queues: Record, keys: Bits, counts: tuple[int, int, int], most: int
) -> tuple[int, int, int]:
    """Work until fewer than `most` nodes and runs wait. Returns the new `counts` of nodes, runs and keys."""
    waiting, runs, found = counts
    while (waiting >= most) | (runs >= most):
        if runs >= _BATCH or waiting < most:
            found, runs = _visit_runs(proxies, probes, queues.visits[:], runs, keys, found), int64(0)
        else:
            waiting, runs = _visit_nodes(proxies.table, probes, queues, waiting, runs)
    return waiting, runs, found


@bare_kernel
def probe(proxies: ProxySet, probes: Probes, start: int, stop: int, keys: Bits, limit: int) -> int:
    """Emit [query, proxy] for the queries from `start` to `stop`, and count them."""
    table, pending, found = proxies.table, proxies.pending, uint64(0)

    # Scan the pending list.
    for query in range(start, stop if pending.size else start):
        if found > uint64(limit):
            break
        wanted = _filter_of(probes, query)
        for at in range(0, pending.size, LANES):
            hits = _hits(pending, at, pending.size, probes, query, wanted)
            if pending.size <= _LONG_LIST or hits:
                found = _emit(keys, found, query, load(pending.refs, at, LANES), hits)
    if not proxies.has_table or not len(table.grids):
        return int64(found)

    # In each grid that a query may see, queue a run for each line of cells, and the root of its tree.
    queues = local(_QUEUES)
    nodes, visits = queues.nodes[:], queues.visits[:]
    waiting = runs = int64(0)
    for query in range(start, stop):
        if found > uint64(limit):
            break
        first, end, shared = grids_for(table, value_for(probes.arenas, query))
        charge_arena_visits(proxies, end - first)
        for turn in range(first, end + (shared >= 0)):
            number = turn if turn < end else shared
            grid = table.grids[uint64(number)]
            window = cell_range(grid, _area_of(probes, query))
            for line in range(window[1], window[3] + 1 if grid.columns else 0):
                visit = visits[uint64(runs)]
                visit.start, visit.first_stop, visit.stop = run = run_in_line(table, grid, window, line)
                visit.query, visit.grid, visit.line = query, number, line if line > window[1] else _FIRST_LINE
                runs += run[2] > run[0]
                if runs >= _BATCH:
                    found, runs = _visit_runs(proxies, probes, visits, runs, keys, found), int64(0)
            waiting = emit(nodes, waiting, query, grid.root, grid.root > 0)
            counts = waiting, runs, found
            waiting, runs, found = _catch_up(proxies, probes, queues, keys, counts, int64(_BATCH))
    _, _, found = _catch_up(proxies, probes, queues, keys, (waiting, runs, found), int64(1))
    return int64(found)


@bare_kernel
def probe_boxes(
    proxies: ProxySet,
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
    no_radii = boxes.reshape(-1)[:0]
    return probe(proxies, Probes(boxes, no_radii, layers, masks, arenas), start, stop, keys, limit)


@kernel
def probe_circles(
    proxies: ProxySet, centers: Floats, radii: Floats, start: int, stop: int, keys: Bits, limit: int
) -> int:
    """`probe` in arena 0 with no masks, around centres that are given as boxes."""
    probes = Probes(centers, radii, keys[:0], keys[:0], np.zeros(1, np.int64))
    return probe(proxies, probes, start, stop, keys, limit)
