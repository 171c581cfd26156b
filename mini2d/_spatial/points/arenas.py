"""Kernels that search many small arenas in turn, each with a grid or a tree of its own.

They answer as those of `grid_radius` and `tree_radius` do, for the arenas from `start` to `stop`.
"""

import numpy as np

from mini2d._runtime.compile import kernel
from mini2d._runtime.lanes import LANES
from mini2d._runtime.types import Bits, Floats, Ints, Rows
from mini2d._spatial.points import grid_radius, tree_nearest, tree_radius
from mini2d._spatial.points.grid import Crowding, room_for_grid, sorted_grid
from mini2d._spatial.points.searches import Job, grid_search, rename, tree_search
from mini2d._spatial.points.tree import sorted_tree

# Points and queries sorted by arena, then each arena's start and stop among the points and among the queries.
Search = tuple[Job, Ints, Crowding]


@kernel
def one_arena(job: Job, spans: Ints, arena: int) -> Job:
    own, asking = slice(spans[arena, 0], spans[arena, 1]), slice(spans[arena, 2], spans[arena, 3])
    limits = job.limits[asking] if len(job.limits) > 1 else job.limits
    queries, query_rows = job.queries[asking], job.query_rows[asking]
    return Job(job.points[own], job.rows[own], queries, query_rows, job.period, limits, job.skip_self)


@kernel
def find_pairs(search: Search, start: int, stop: int, keys: Bits, most: int) -> int:
    job, spans, crowding = search
    period, limit, total = job.period, job.limits[0], 0
    for arena in range(start, stop):
        own = slice(spans[arena, 0], spans[arena, 1])
        points, rest = job.points[own], keys[min(total, len(keys) - LANES) :]
        grid = sorted_grid(points, limit, True, crowding)
        if grid.columns:
            rename(grid.rows, job.rows[own])
            total += grid_radius.find_pairs(grid, period, limit, 0, len(points), rest, most - total)
        else:
            tree = sorted_tree(points)
            rename(tree.rows, job.rows[own])
            total += tree_radius.find_pairs(tree, period, limit, 0, tree.leaves, rest, most - total)
        if total > most:
            break
    return total


@kernel
def count_within(search: Search, start: int, stop: int, out: Ints, most: int) -> int:
    total = 0
    for arena in range(start, stop):
        job = one_arena(search[0], search[1], arena)
        in_grid = grid_search(np.empty(room_for_grid(len(job.points))), job, False, search[2])
        if in_grid[0].columns:
            total += grid_radius.count_within(in_grid, 0, len(job.queries), out, most - total)
        else:
            in_tree = tree_search(job)
            total += tree_radius.count_within(in_tree, 0, in_tree[1].leaves, out, most - total)
        if total > most:
            break
    return total


@kernel
def list_within(search: Search, start: int, stop: int, offsets: Ints, indices: Ints) -> None:
    for arena in range(start, stop):
        job = one_arena(search[0], search[1], arena)
        in_grid = grid_search(np.empty(room_for_grid(len(job.points))), job, True, search[2])
        if in_grid[0].columns:
            grid_radius.list_within(in_grid, 0, len(job.queries), offsets, indices)
        else:
            in_tree = tree_search(job)
            tree_radius.list_within(in_tree, 0, in_tree[1].leaves, offsets, indices)


@kernel
def link_within(search: Search, start: int, stop: int, parents: Rows) -> None:
    for arena in range(start, stop):
        job = one_arena(search[0], search[1], arena)
        in_grid = grid_search(np.empty(room_for_grid(len(job.points))), job, False, search[2])
        if in_grid[0].columns:
            grid_radius.link_within(in_grid, 0, len(job.queries), parents)
        else:
            in_tree = tree_search(job)
            tree_radius.link_within(in_tree, 0, in_tree[1].leaves, parents)


@kernel
def find_nearest(search: Search, start: int, stop: int, distances: Floats, indices: Ints) -> None:
    for arena in range(start, stop):
        in_tree = tree_search(one_arena(search[0], search[1], arena))
        tree_nearest.find_nearest(in_tree, 0, in_tree[1].leaves, distances, indices)
