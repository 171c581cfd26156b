"""Kernels that build the first argument of a search, for all the points or for those of one arena."""

from typing import NamedTuple

import numpy as np

from mini2d._runtime.compile import bare_kernel, kernel
from mini2d._runtime.lanes import LANES, value_for
from mini2d._runtime.types import Bits, Floats, Ints, Rows
from mini2d._spatial.points import nearest, radius_grid, radius_tree
from mini2d._spatial.points.metric import Period
from mini2d._spatial.points.radius_grid import (
    Columns,
    Crowding,
    GridSearch,
    grid_in,
    room_for_grid,
    sorted_grid,
)
from mini2d._spatial.points.tree import PointTree, TreeSearch, sorted_tree


class Job(NamedTuple):
    """At least one point and one query, all of which may meet."""

    points: Floats
    rows: Rows  # what the answer calls each point, rising. Empty if that is its position.
    queries: Floats
    query_rows: Rows
    period: Period
    limits: Floats  # squared radii: one for all queries, or one each
    skip_self: bool  # the queries are the points


@bare_kernel
def rename(positions: Rows, rows: Rows) -> None:
    """Replace each position by its entry in `rows`, if it has one."""
    for at in range(len(positions) if len(rows) else 0):
        if positions[at] < len(rows):
            positions[at] = rows[positions[at]]


@kernel
def _by_place(limits: Floats, positions: Rows, count: int) -> Floats:
    """The limit of each query in the order of `positions`, and a negative one for padding."""
    placed = np.empty(len(positions))
    for place in range(len(positions)):
        placed[place] = value_for(limits, positions[place]) if place < count else -1.0
    return placed


@kernel
def grid_search(room: Floats, job: Job, lists_hits: bool, crowding: Crowding) -> GridSearch:
    """A search of a grid. That grid is not built if the job is better served by `tree_search`."""
    limits, widest, total = job.limits, 0.0, 0.0
    for limit in limits:
        widest, total = max(widest, limit), total + limit
    alike = widest * len(limits) <= crowding.area_ratio * total
    lists_all_pairs = lists_hits and job.skip_self and len(limits) == 1
    grid = grid_in(room, job.points if alike else job.points[:0], widest, lists_all_pairs, crowding)
    xs, ys, rows = grid.xs, grid.ys, grid.rows
    if grid.is_built:
        if not job.skip_self:  # in the order of a curve, queries find their cells in the cache
            queries = sorted_tree(job.queries)
            xs, ys, rows = queries.xs, queries.ys, queries.rows
        if len(limits) > 1:
            limits = _by_place(limits, rows, len(job.queries))
        rename(grid.rows, job.rows)
        if not job.skip_self:
            rename(rows, job.query_rows)
    return GridSearch(grid, Columns(xs, ys, rows), job.period, limits, job.skip_self)


@kernel
def tree_search(job: Job) -> TreeSearch:
    tree: PointTree = sorted_tree(job.points)
    queries = tree if job.skip_self else sorted_tree(job.queries)
    limits = _by_place(job.limits, queries.rows, len(job.queries))
    rename(tree.rows, job.rows)
    rename(tree.lowest, job.rows)
    if not job.skip_self:
        rename(queries.rows, job.query_rows)
    return TreeSearch(tree, queries, job.period, limits, job.skip_self)


# Kernels that search many small arenas in turn, each with a grid or a tree of its own.
#
# They answer as those of `radius_grid` and `radius_tree` do, for the arenas from `start` to `stop`.


class ArenaSearch(NamedTuple):
    job: Job  # with its points and its queries sorted by arena
    spans: Ints  # each arena's start and stop among the points, and then among the queries
    crowding: Crowding


@kernel
def one_arena(job: Job, spans: Ints, arena: int) -> Job:
    own, asking = slice(spans[arena, 0], spans[arena, 1]), slice(spans[arena, 2], spans[arena, 3])
    limits = job.limits[asking] if len(job.limits) > 1 else job.limits
    queries, query_rows = job.queries[asking], job.query_rows[asking]
    return Job(job.points[own], job.rows[own], queries, query_rows, job.period, limits, job.skip_self)


@kernel
def find_pairs(search: ArenaSearch, start: int, stop: int, keys: Bits, most: int) -> int:
    job, spans, crowding = search
    period, limit, total = job.period, job.limits[0], 0
    for arena in range(start, stop):
        own = slice(spans[arena, 0], spans[arena, 1])
        points, rest = job.points[own], keys[min(total, len(keys) - LANES) :]
        grid = sorted_grid(points, limit, True, crowding)
        if grid.is_built:
            rename(grid.rows, job.rows[own])
            total += radius_grid.find_pairs(grid, period, limit, 0, len(points), rest, most - total)
        else:
            tree = sorted_tree(points)
            rename(tree.rows, job.rows[own])
            total += radius_tree.find_pairs(tree, period, limit, 0, tree.leaves, rest, most - total)
        if total > most:
            break
    return total


@kernel
def count_within(search: ArenaSearch, start: int, stop: int, out: Ints, most: int) -> int:
    total = 0
    for arena in range(start, stop):
        job = one_arena(search.job, search.spans, arena)
        in_grid = grid_search(np.empty(room_for_grid(len(job.points))), job, False, search.crowding)
        if in_grid.grid.is_built:
            total += radius_grid.count_within(in_grid, 0, len(job.queries), out, most - total)
        else:
            in_tree = tree_search(job)
            total += radius_tree.count_within(in_tree, 0, in_tree.queries.leaves, out, most - total)
        if total > most:
            break
    return total


@kernel
def list_within(search: ArenaSearch, start: int, stop: int, offsets: Ints, indices: Ints) -> None:
    for arena in range(start, stop):
        job = one_arena(search.job, search.spans, arena)
        in_grid = grid_search(np.empty(room_for_grid(len(job.points))), job, True, search.crowding)
        if in_grid.grid.is_built:
            radius_grid.list_within(in_grid, 0, len(job.queries), offsets, indices)
        else:
            in_tree = tree_search(job)
            radius_tree.list_within(in_tree, 0, in_tree.queries.leaves, offsets, indices)


@kernel
def link_within(search: ArenaSearch, start: int, stop: int, parents: Rows) -> None:
    for arena in range(start, stop):
        job = one_arena(search.job, search.spans, arena)
        in_grid = grid_search(np.empty(room_for_grid(len(job.points))), job, False, search.crowding)
        if in_grid.grid.is_built:
            radius_grid.link_within(in_grid, 0, len(job.queries), parents)
        else:
            in_tree = tree_search(job)
            radius_tree.link_within(in_tree, 0, in_tree.queries.leaves, parents)


@kernel
def find_nearest(search: ArenaSearch, start: int, stop: int, distances: Floats, indices: Ints) -> None:
    for arena in range(start, stop):
        in_tree = tree_search(one_arena(search.job, search.spans, arena))
        nearest.find_nearest(in_tree, 0, in_tree.queries.leaves, distances, indices)
