"""The ordered walk: the rows near a box, or in the way of a moving one, roughly nearest first::

    walk = local(WALK)
    walk_around(walk, box, wanted, 1, 1.0)  # or walk_along
    while next_row(space, walk, limit, NO_ROW):
        ...  # test the exact shape of `walk.row`, and perhaps lower `limit`

An entry's score is its distance or its time of arrival. Trees are descended by score. Cells are searched in
windows that move outward or along the path, and each yields the entries that the last did not reach.
A row comes once, except that a slanted one may come once in each window.
"""

import math

import numpy as np
from numba import int32, int64, uint64

from mini2d._runtime.compile import bare_kernel, inline, part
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
    ROW,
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
    without_tombstones,
)

EVERY_ROW = 0  # in place of the number of rows wanted: the limit will not fall, so one window does

_DEPTH = 192
_MOST_RANGES = 16
_NODE = -1  # on the stack, in place of the stop of a run
_FREE_WORK, _FREE_WORK_PER_ROW = 48, 2  # blocks and lines of cells that cost no more than a tree

WALK = np.dtype(
    [
        ("block", "f8", LANES),  # the scores of the last hits, and inf for those that have been taken
        ("rows", "u4", LANES),
        ("box", "f8", 4),
        *[(name, "f8") for name in ("dx", "dy", "speed", "slack")],  # the speed is 0 for a walk around
        ("row", "i8"),  # the last that was found
        ("score", "f8"),
        *[(name, "u8") for name in ("mask", "layer")],
        *[(name, "i8") for name in ("arena", "wanted_rows", "work")],
        # Sources: the pending list and the table of the static proxies, then those of the dynamic ones.
        *[(name, "i8") for name in ("source", "last_source", "grid", "grid_stop", "shared")],
        *[(name, "f8") for name in ("high", "stride", "end")],  # the scores that the windows cover
        ("window", "i8", 4),
        ("before", "i8", 4),
        *[(name, "i8") for name in ("line", "home_stop", "top")],
        *[(name, "?") for name in ("is_mutual", "uses_tree", "is_in_cells", "skips_cells")],
        ("ranges", "i8"),  # of rows that have a lower limit of their own
        *[(name, "i8", _MOST_RANGES) for name in ("range_start", "range_stop")],
        ("range_limit", "f8", _MOST_RANGES),
        ("scores", "f8", _DEPTH),
        ("starts", "i4", _DEPTH),
        ("stops", "i4", _DEPTH),
    ],
    align=True,
)


@inline
def walk_around(walk: Record, box: Box, wanted: Filter, rows: int, slack: float) -> None:
    """Start a walk by distance from `box`, for about `rows` rows. Scores are multiplied by `slack`."""
    store(walk.box, 0, pack(box))
    store(walk.block, 0, splat(math.inf, LANES))
    walk.arena, walk.mask, walk.layer, walk.is_mutual = wanted
    walk.speed, walk.slack, walk.wanted_rows = 0.0, slack, rows
    walk.ranges = 0
    walk.source, walk.last_source, walk.top, walk.uses_tree, walk.skips_cells = -1, 3, 0, False, False


@inline
def walk_along(
    walk: Record, box: Box, motion: tuple[float, float, float], wanted: Filter, slack: float
) -> None:
    """Start a walk in the way of `box`. `motion` is dx, dy, and the score of moving by that much."""
    walk_around(walk, box, wanted, int64(1), slack)
    walk.dx, walk.dy, walk.speed = motion


@inline
def skip_dynamic(walk: Record) -> None:
    walk.last_source = 1


@part
def limit_rows(walk: Record, start: int, stop: int, limit: float) -> None:
    """Let the walk pass over those of a range of rows whose scores are above `limit`. Some may still come."""
    place = 0
    while place < walk.ranges and walk.range_start[place] != start:
        place += 1
    if place < _MOST_RANGES:
        walk.range_start[place], walk.range_stop[place], walk.range_limit[place] = start, stop, limit
        walk.ranges = max(walk.ranges, place + 1)


@part
def _is_past_limit(table: Table, walk: Record, node: int, score: float) -> bool:
    """Whether all rows below a node are in one range, whose limit its score is above."""
    first, last = table.entries.tags[node], table.last_rows[node - table.first_node]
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
    left = hits & bits(load(entries.tags, at, LANES) & SLANTED == 0)
    while left:
        which = lowest_bit(left)
        left &= left - uint64(1)
        cells = cells_filled(grid, box_at(entries.boxes, at + int64(which)))
        was_seen = (
            (cells[0] <= window[2])
            & (cells[1] <= window[3])
            & (cells[2] >= window[0])
            & (cells[3] >= window[1])
        )
        hits ^= uint64(was_seen) << which
    return hits


@inline
def _scan_run(
    proxies: ProxySet, table: Table, entries: Entries, walk: Record, at: int, stop: int, limit: float
) -> bool:
    """Find the first block with hits. Nodes are pushed, the best on top. Rows go to `walk.block`."""
    wanted, is_table = Filter(walk.arena, walk.mask, walk.layer, walk.is_mutual), walk.source & 1
    has_nodes = is_table and are_nodes(table, at)
    while at < stop:
        hits, walk.work = lanes_before(at, stop) & admitted(entries, at, wanted), walk.work + 1
        if not hits:
            at += LANES
            continue
        scores, tags = _scores(entries, at, walk), load(entries.tags, at, LANES)
        hits &= bits(scores <= limit)
        if is_table and walk.is_in_cells:
            line = walk.line - 1
            hits &= fresh_lanes(tags, at, walk.home_stop, line > walk.window[1])
            if walk.before[2] >= 0 and hits:
                hits = _unseen(entries, at, hits, table.grids[walk.grid], walk.before)
            if entries.has_slanted and line > walk.window[1] and hits:
                hits = without_repeats(entries, at, hits, table.grids[walk.grid], _window(walk), line)
        if is_table and not has_nodes:
            hits = without_tombstones(proxies, tags, hits)
        if hits:
            _push(walk, walk.top, 0.0, at + LANES, stop)
            walk.top, left = walk.top + (at + LANES < stop), hits if has_nodes else uint64(0)
            while left:  # each goes straight to its place, above those that are farther, or as far and later
                which = lowest_bit(left)
                left &= left - uint64(1)
                score = lane(scores, which)
                above = count_bits(bits(scores > score) & hits | bits(scores == score) & left)
                _push(walk, walk.top + int64(above), score, at + int64(which), _NODE)
            if has_nodes:
                walk.top += int64(count_bits(hits))
                return False
            store(
                walk.block, 0, where(splat(int32(hits), LANES) >> lane_numbers() & 1 != 0, scores, math.inf)
            )
            store(walk.rows, 0, tags & ROW)
            return True
        at += LANES
    return False


@inline
def _enter_cells(grid: Record, walk: Record) -> None:
    """Find the scores at which the walk first and last meets the grid, and its first stride."""
    bounds, box = as_columns(grid_bounds(grid)), _box(walk)
    if walk.speed == 0:
        begin, walk.end = lane(box_distances(bounds, box), 0) * walk.slack, FARTHEST
        walk.stride = grid.size * (0.3 * math.sqrt(walk.wanted_rows) - 0.1) if walk.wanted_rows else FARTHEST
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
        store(walk.before, 0, load(walk.window, 0, 4))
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
            cell = uint64(grid.first_cell + walk.line * grid.columns + walk.window[0])
            start, stop = (
                table.offsets[cell],
                table.offsets[cell + uint64(walk.window[2] - walk.window[0] + 1)],
            )
            walk.line, walk.work = walk.line + 1, walk.work + 1
            if start < stop:
                _push(walk, int64(0), 0.0, int64(start), int64(stop))
                walk.top, walk.home_stop = 1, table.offsets[cell + uint64(1)]
                return True
        if not walk.high < min(walk.end, limit):
            excess = walk.work - _FREE_WORK - _FREE_WORK_PER_ROW * walk.wanted_rows
            if excess > 0 and _may_use_tree(proxies, walk):
                proxies.wasted_work += excess
            return False
        _next_window(grid, walk, limit)


@inline
def _may_use_tree(proxies: ProxySet, walk: Record) -> bool:
    may_prune = walk.wanted_rows != EVERY_ROW or walk.ranges > 0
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
def _next_source(space: Space, walk: Record) -> None:
    walk.source += 1
    proxies = space.static if walk.source < 2 else space.dynamic
    if not proxies.layer_bits & walk.mask or (walk.source & 1 and not proxies.has_table):
        walk.source |= 1
        walk.grid = walk.grid_stop = walk.shared = -1
        walk.is_in_cells = False
    elif walk.source & 1:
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
def next_row(space: Space, walk: Record, limit: float, tie: int) -> bool:
    """Find the next row whose score is at most `limit`. At the limit itself, it may skip rows above `tie`."""
    limit = min(limit, FARTHEST)
    if not bits(load(walk.block, 0, LANES) <= limit) and not _next_block(space, walk, limit, tie):
        return False
    scores = load(walk.block, 0, LANES)
    walk.score = least(scores)
    which = lowest_bit(bits(scores == walk.score))
    walk.row = walk.rows[which]
    store(walk.block, 0, where(lane_numbers() == which, math.inf, scores))
    return True


@bare_kernel
def _next_block(space: Space, walk: Record, limit: float, tie: int) -> bool:
    while True:
        proxies = space.static if walk.source < 2 else space.dynamic
        table = proxies.tree if walk.uses_tree else proxies.table
        is_table = walk.source >= 0 and walk.source & 1 == 1
        entries = table.entries if is_table else proxies.pending

        # Scan the stacked nodes and runs until a block has rows.
        while walk.top:
            walk.top -= 1
            top = uint64(walk.top)
            score, start, stop = walk.scores[top], int64(walk.starts[top]), int64(walk.stops[top])
            if score > limit:
                continue
            if stop == _NODE:
                if score == limit and entries.tags[uint64(start)] > tie:
                    continue
                if walk.ranges and _is_past_limit(table, walk, start, score):
                    continue
                start, stop = children_of(table, start)
                if walk.top > _DEPTH - 4 * LANES:
                    start, stop = leaves_below(table, start, stop)
            if _scan_run(proxies, table, entries, walk, start, stop, limit):
                return True

        # Stack the next line of cells, or the next grid's tree, or else go on to the next source.
        if (
            is_table
            and walk.grid >= 0
            and (_push_cells(proxies, table, walk, limit) or _push_root(table, walk))
        ):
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
            prefetch(table.entries.tags, start)
            for entry in range(0, 14, 2):
                prefetch(table.entries.boxes, 4 * (start + entry))
