"""The ordered walk: the proxies near a box, or in the way of a moving one, roughly nearest first::

    walk = local(WALK)
    walk_around(walk, box, wanted, 1, 1.0)  # or walk_along
    while next_proxy(space, walk, limit, NO_HIT):
        ...  # test the exact shape of `walk.proxy`, and perhaps lower `limit`

An entry's score is its distance or its time of arrival. Trees are descended by score. Cells are searched in
windows that move outward or along the path, and each yields the entries that the last did not reach.
A proxy comes once, except that a slanted one may come once in each window.
"""

import math

import numpy as np
from numba import int32, int64, uint64

from mini2d._runtime.kernels import bare_kernel, inline, part
from mini2d._runtime.lanes import LANES, lane_numbers, least
from mini2d._runtime.limits import ROUNDING
from mini2d._runtime.types import Box, Ints, Record
from mini2d._runtime.vector import (
    Vector,
    bits,
    count_bits,
    lane,
    load,
    lowest_bit,
    maximum,
    pack,
    prefetch,
    splat,
    store,
    where,
)
from mini2d._spatial.entries import (
    FARTHEST,
    PROXY,
    SLANTED,
    Entries,
    Filter,
    admitted,
    as_columns,
    box_at,
    box_distances,
    cast_span,
    lanes_before,
    load_block,
    slab_gaps,
    within_slabs,
)
from mini2d._spatial.grid import (
    CellRange,
    cell_range,
    cells_filled,
    fresh_lanes,
    grid_bounds,
    without_repeats,
)
from mini2d._spatial.table import (
    ProxySet,
    Space,
    Table,
    are_nodes,
    charge_arena_visits,
    children_of,
    grids_for,
    leaves_below,
    run_in_line,
    without_tombstones,
)

EVERY_PROXY = 0  # in place of the number of proxies wanted: the limit will not fall, so one window does

_DEPTH = 192
_MOST_RANGES = 16
_NODE = -1  # on the stack, in place of the stop of a run
_FREE_WORK, _FREE_WORK_PER_PROXY = 48, 2  # blocks and lines of cells that cost no more than a tree

# The sources, in the order in which they are searched.
_NOT_BEGUN, _STATIC_LIST, _STATIC_TABLE, _DYNAMIC_LIST, _DYNAMIC_TABLE = range(5)

WALK = np.dtype(
    [
        # The last block with hits. A score is inf once its proxy has been taken.
        ("block", "f8", LANES),
        ("block_proxies", "u4", LANES),
        # The query. Its speed is 0 in a walk around.
        ("box", "f8", 4),
        *[(name, "f8") for name in ("dx", "dy", "speed", "slack")],
        *[(name, "u8") for name in ("mask", "layer")],
        *[(name, "i8") for name in ("arena", "wanted_count")],
        # What was found last.
        ("proxy", "i8"),
        ("score", "f8"),
        # The present source, and its grids as `grids_for` gives them.
        *[(name, "i8") for name in ("source", "last_source", "grid", "grid_stop", "shared")],
        *[(name, "?") for name in ("is_mutual", "is_in_table", "uses_tree", "is_in_cells", "skips_cells")],
        # The windows so far cover the scores up to `high`, and go on by `stride` until `end`.
        *[(name, "f8") for name in ("high", "stride", "end")],
        *[(name, "i8", 4) for name in ("window", "last_window")],
        *[(name, "i8") for name in ("line", "first_stop", "work", "top")],
        # Ranges of proxies that have a lower limit of their own.
        ("ranges", "i8"),
        *[(name, "i8", _MOST_RANGES) for name in ("range_start", "range_stop")],
        ("range_limit", "f8", _MOST_RANGES),
        # A stack of nodes and runs, up to `top`.
        ("scores", "f8", _DEPTH),
        *[(name, "i4", _DEPTH) for name in ("starts", "stops")],
    ],
    align=True,
)


@inline
def walk_around(walk: Record, box: Box, wanted: Filter, count: int, slack: float) -> None:
    """Start a walk by distance from `box`, for about `count` proxies. Scores are multiplied by `slack`."""
    store(walk.box, 0, pack(box))
    store(walk.block, 0, splat(math.inf, LANES))
    walk.arena, walk.mask, walk.layer, walk.is_mutual = wanted
    walk.speed, walk.slack, walk.wanted_count = 0.0, slack, count
    walk.source, walk.last_source = _NOT_BEGUN, _DYNAMIC_TABLE
    walk.ranges = walk.top = 0
    walk.is_in_table = walk.uses_tree = walk.skips_cells = False


@inline
def walk_along(
    walk: Record, box: Box, motion: tuple[float, float, float], wanted: Filter, slack: float
) -> None:
    """Start a walk in the way of `box`. `motion` is dx, dy, and the score of moving by that much."""
    walk_around(walk, box, wanted, int64(1), slack)
    walk.dx, walk.dy, walk.speed = motion


@inline
def skip_dynamic(walk: Record) -> None:
    walk.last_source = _STATIC_TABLE


@part
def limit_proxies(walk: Record, start: int, stop: int, limit: float) -> None:
    """Let the walk skip the proxies in a range whose scores are above `limit`. Some may still come."""
    place = 0
    while place < walk.ranges and walk.range_start[place] != start:
        place += 1
    if place < _MOST_RANGES:
        walk.range_start[place], walk.range_stop[place], walk.range_limit[place] = start, stop, limit
        walk.ranges = max(walk.ranges, place + 1)


@part
def _is_past_limit(table: Table, walk: Record, node: int, score: float) -> bool:
    """Whether all proxies below a node are in one range, and its score is above that range's limit."""
    first, last = table.entries.refs[node], table.last_proxies[node - table.first_node]
    for place in range(walk.ranges):
        if walk.range_start[place] <= first and last < walk.range_stop[place]:
            return score > walk.range_limit[place]
    return False


@inline
def _box(walk: Record) -> Box:
    return walk.box[0], walk.box[1], walk.box[2], walk.box[3]


@inline
def _window(walk: Record) -> CellRange:
    return walk.window[0], walk.window[1], walk.window[2], walk.window[3]


@inline
def _push(walk: Record, at: int, score: float, start: int, stop: int) -> None:
    place = uint64(at)
    walk.scores[place], walk.starts[place], walk.stops[place] = score, start, stop


@inline
def _scores(entries: Entries, at: int, walk: Record) -> Vector:
    bounds, box = load_block(entries.boxes, at), _box(walk)
    if walk.speed == 0:
        distances = box_distances(bounds, box)
        if entries.has_slanted:
            distances = maximum(slab_gaps(load_block(entries.slabs, at), box), distances)
        return distances * walk.slack
    span = cast_span(bounds, box, walk.dx, walk.dy)
    if entries.has_slanted:
        span = within_slabs(span, load_block(entries.slabs, at), box, walk.dx, walk.dy)
    enter = span[0] * walk.slack
    return where(enter <= span[1], enter * walk.speed, math.inf)


@inline
def _unseen(entries: Entries, at: int, hits: int, grid: Record, window: Ints) -> int:
    """The hits that are in no cell of an earlier window. A slanted one's cells are not known from its box."""
    left = hits & bits(load(entries.refs, at, LANES) & SLANTED == 0)
    while left:
        which = lowest_bit(left)
        left &= left - uint64(1)
        first, bottom, last, top = cells_filled(grid, box_at(entries.boxes, at + int64(which)))
        was_seen = (first <= window[2]) & (bottom <= window[3]) & (last >= window[0]) & (top >= window[1])
        hits ^= uint64(was_seen) << which
    return hits


@inline
def _first_met(table: Table, walk: Record, at: int, refs: Vector, hits: int) -> int:
    """The hits in a block of cells that the walk has met in no other cell."""
    entries, line = table.entries, walk.line - 1
    hits &= fresh_lanes(refs, at, walk.first_stop, line > walk.window[1])
    if walk.last_window[2] >= 0 and hits:
        hits = _unseen(entries, at, hits, table.grids[walk.grid], walk.last_window)
    if entries.has_slanted and line > walk.window[1] and hits:
        hits = without_repeats(entries, at, hits, table.grids[walk.grid], _window(walk), line)
    return hits


@inline
def _push_nodes(walk: Record, at: int, scores: Vector, hits: int) -> None:
    """Each goes straight to its place on the stack, above those that are farther, or as far and later."""
    left = hits
    while left:
        which = lowest_bit(left)
        left &= left - uint64(1)
        score = lane(scores, which)
        above = count_bits(bits(scores > score) & hits | bits(scores == score) & left)
        _push(walk, walk.top + int64(above), score, at + int64(which), _NODE)
    walk.top += int64(count_bits(hits))


@inline
def _scan_run(
    proxies: ProxySet, table: Table, entries: Entries, walk: Record, start: int, stop: int, limit: float
) -> bool:
    """Find a run's first block with hits, and say whether those are proxies, now in `walk.block`."""
    wanted, is_table = Filter(walk.arena, walk.mask, walk.layer, walk.is_mutual), walk.is_in_table
    has_nodes = is_table and are_nodes(table, start)
    for at in range(start, stop, LANES):
        walk.work += 1
        hits = lanes_before(at, stop) & admitted(entries, at, wanted)
        if not hits:
            continue
        scores, refs = _scores(entries, at, walk), load(entries.refs, at, LANES)
        hits &= bits(scores <= limit)
        if is_table and walk.is_in_cells:
            hits = _first_met(table, walk, at, refs, hits)
        if is_table and not has_nodes:
            hits = without_tombstones(proxies, refs, hits)
        if not hits:
            continue

        # Leave the rest of the run on the stack.
        _push(walk, walk.top, 0.0, at + LANES, stop)
        walk.top += at + LANES < stop
        if has_nodes:
            _push_nodes(walk, at, scores, hits)
            return False
        is_hit = splat(int32(hits), LANES) >> lane_numbers() & 1 != 0
        store(walk.block, 0, where(is_hit, scores, math.inf))
        store(walk.block_proxies, 0, refs & PROXY)
        return True
    return False


@inline
def _enter_cells(grid: Record, walk: Record) -> None:
    """Find the scores at which the walk first and last meets the grid, and its first stride."""
    bounds, box = as_columns(grid_bounds(grid)), _box(walk)
    if walk.speed == 0:
        begin, walk.end = lane(box_distances(bounds, box), 0) * walk.slack, FARTHEST
        count = walk.wanted_count
        walk.stride = FARTHEST if count == EVERY_PROXY else grid.size * (0.3 * math.sqrt(count) - 0.1)
    else:
        enter, leave = cast_span(bounds, box, walk.dx, walk.dy)
        begin, walk.end = lane(enter, 0) * walk.slack * walk.speed, min(lane(leave, 0) * walk.speed, FARTHEST)
        distance = max(grid.size, box[2] - box[0], box[3] - box[1])
        walk.stride = min(distance / max(abs(walk.dx), abs(walk.dy)) * walk.speed, FARTHEST)
    walk.high = begin * (1 - ROUNDING) - 1e-300
    store(walk.window, 0, splat(int64(-1), 4))
    walk.line, walk.work, walk.is_in_cells = 0, 0, True


@inline
def _next_window(grid: Record, walk: Record, limit: float) -> None:
    """Move on to the cells that the box reaches within the next stride of scores."""
    xmin, ymin, xmax, ymax = _box(walk)
    low = walk.high
    high = min(max(low + walk.stride, low * (1 + 1e-9)), walk.end, limit)
    left, bottom, right, top = -high, -high, high, high
    if walk.speed:
        early, late = low / walk.speed, high / walk.speed
        left, right = min(early * walk.dx, late * walk.dx), max(early * walk.dx, late * walk.dx)
        bottom, top = min(early * walk.dy, late * walk.dy), max(early * walk.dy, late * walk.dy)
    blur = 1e-13 * (max(-left, right, -bottom, top) + max(-xmin, xmax, -ymin, ymax)) + 1e-150
    area = xmin + left - blur, ymin + bottom - blur, xmax + right + blur, ymax + top + blur
    window = cell_range(grid, area)
    if walk.speed == 0 and window == (0, 0, grid.columns - 1, int64(grid.last[1])):
        high = FARTHEST
    walk.high, walk.work = high, walk.work + 1
    if window != _window(walk):
        store(walk.last_window, 0, load(walk.window, 0, 4))
        store(walk.window, 0, pack(window))
        walk.line = window[1]
    walk.stride *= 1 if walk.speed else 2


@inline
def _push_cells(proxies: ProxySet, table: Table, walk: Record, limit: float) -> bool:
    """Push the next line of cells that holds anything, or else say that this grid is done."""
    grid = table.grids[uint64(walk.grid)]
    if not grid.columns or walk.skips_cells:
        return False
    if not walk.is_in_cells:
        _enter_cells(grid, walk)
    while True:
        while walk.line <= walk.window[3]:
            start, walk.first_stop, stop = run_in_line(table, grid, _window(walk), walk.line)
            walk.line, walk.work = walk.line + 1, walk.work + 1
            if start < stop:
                _push(walk, int64(0), 0.0, start, stop)
                walk.top = 1
                return True
        if not walk.high < min(walk.end, limit):
            excess = walk.work - _FREE_WORK - _FREE_WORK_PER_PROXY * walk.wanted_count
            if excess > 0 and _may_use_tree(proxies, walk):
                proxies.wasted_work += excess
            return False
        _next_window(grid, walk, limit)


@inline
def _may_use_tree(proxies: ProxySet, walk: Record) -> bool:
    may_prune = walk.wanted_count != EVERY_PROXY or walk.ranges > 0
    return may_prune and not (walk.speed and proxies.table.entries.has_slanted)


@inline
def _push_root(table: Table, walk: Record) -> bool:
    """Go on to the next grid and push the root of its tree, or else say that this table is done."""
    walk.grid += 1
    if walk.grid >= walk.grid_stop:
        walk.grid, walk.grid_stop, walk.shared = walk.shared, -1, -1
        if walk.grid < 0:
            return False
    grid = table.grids[uint64(walk.grid)]
    _push(walk, int64(0), 0.0, grid.root, _NODE)
    walk.top, walk.is_in_cells = grid.root > 0, False
    return True


@inline
def _proxies(space: Space, walk: Record) -> ProxySet:
    return space.static if walk.source <= _STATIC_TABLE else space.dynamic


@inline
def _next_source(space: Space, walk: Record) -> None:
    walk.source += 1
    walk.is_in_table = walk.source == _STATIC_TABLE or walk.source == _DYNAMIC_TABLE
    proxies = _proxies(space, walk)
    if not proxies.layer_bits & walk.mask or (walk.is_in_table and not proxies.has_table):
        walk.source = _STATIC_TABLE if walk.source <= _STATIC_TABLE else _DYNAMIC_TABLE  # done with this set
        walk.is_in_table = False
    elif walk.is_in_table:
        walk.uses_tree = proxies.tree.entries.size > 0 and _may_use_tree(proxies, walk)
        table = proxies.tree if walk.uses_tree else proxies.table
        first, walk.grid_stop, walk.shared = grids_for(table, walk.arena)
        charge_arena_visits(proxies, walk.grid_stop - first)
        walk.grid = first - 1
        _push_root(table, walk)
    else:
        _push(walk, int64(0), 0.0, int64(0), proxies.pending.size)
        walk.top = proxies.pending.size > 0


@inline
def next_proxy(space: Space, walk: Record, limit: float, tie: int) -> bool:
    """Find the next proxy whose score is at most `limit`. At the limit, it may skip those above `tie`."""
    limit = min(limit, FARTHEST)
    if not bits(load(walk.block, 0, LANES) <= limit) and not _next_block(space, walk, limit, tie):
        return False
    scores = load(walk.block, 0, LANES)
    walk.score = least(scores)
    which = lowest_bit(bits(scores == walk.score))
    walk.proxy = walk.block_proxies[which]
    store(walk.block, 0, where(lane_numbers() == which, math.inf, scores))
    return True


@bare_kernel
def _next_block(space: Space, walk: Record, limit: float, tie: int) -> bool:
    while True:
        proxies = _proxies(space, walk)
        table = proxies.tree if walk.uses_tree else proxies.table
        entries = table.entries if walk.is_in_table else proxies.pending

        # Scan the stacked nodes and runs until a block has hits.
        while walk.top:
            walk.top -= 1
            top = uint64(walk.top)
            score, start, stop = walk.scores[top], int64(walk.starts[top]), int64(walk.stops[top])
            if score > limit:
                continue
            if stop == _NODE:
                if score == limit and entries.refs[uint64(start)] > tie:
                    continue
                if walk.ranges and _is_past_limit(table, walk, start, score):
                    continue
                start, stop = children_of(table, start)
                if walk.top > _DEPTH - 4 * LANES:
                    start, stop = leaves_below(table, start, stop)
            if _scan_run(proxies, table, entries, walk, start, stop, limit):
                return True

        # Stack the next line of cells, or the next grid's tree, or else go on to the next source.
        has_grid = walk.is_in_table and walk.grid >= 0
        if has_grid and (_push_cells(proxies, table, walk, limit) or _push_root(table, walk)):
            continue
        if walk.source >= walk.last_source:
            return False
        _next_source(space, walk)


@inline
def fetch_around(proxies: ProxySet, x: float, y: float) -> None:
    """Start loading the cells next to a point, for a walk that will soon start there."""
    table = proxies.table
    if len(table.grids) == 1 and table.grids[0].columns:
        grid, reach = table.grids[0], 0.5 * table.grids[0].size
        left, bottom, _, top = cell_range(grid, (x - reach, y - reach, x + reach, y + reach))
        for line in (bottom, top):
            start = int64(table.offsets[uint64(line * grid.columns + left)])
            prefetch(table.entries.refs, start)
            for entry in range(0, 14, 2):
                prefetch(table.entries.boxes, 4 * (start + entry))
