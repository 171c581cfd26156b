"""Kernels that build the first argument of a search, for all the points or for those of one arena."""

from typing import NamedTuple

import numpy as np

from mini2d._runtime.compile import bare_kernel, kernel
from mini2d._runtime.lanes import value_for
from mini2d._runtime.types import Floats, Rows
from mini2d._spatial.points import grid_radius, packets
from mini2d._spatial.points.grid import Crowding, grid_in
from mini2d._spatial.points.metric import Period
from mini2d._spatial.points.tree import PointTree, sorted_tree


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
def grid_search(room: Floats, job: Job, lists_hits: bool, crowding: Crowding) -> grid_radius.Search:
    """A search of a grid. That grid has no columns if the job is better served by `tree_search`."""
    limits, widest, total = job.limits, 0.0, 0.0
    for limit in limits:
        widest, total = max(widest, limit), total + limit
    alike = widest * len(limits) <= crowding.area_ratio * total
    lists_all_pairs = lists_hits and job.skip_self and len(limits) == 1
    grid = grid_in(room, job.points if alike else job.points[:0], widest, lists_all_pairs, crowding)
    xs, ys, rows = grid.xs, grid.ys, grid.rows
    if grid.columns:
        if (
            not job.skip_self
        ):  # in any order that keeps neighbours together, queries find their cells in the cache
            xs, ys, rows = sorted_tree(job.queries)[:3]
        if len(limits) > 1:
            limits = _by_place(limits, rows, len(job.queries))
        rename(grid.rows, job.rows)
        if not job.skip_self:
            rename(rows, job.query_rows)
    return grid, (xs, ys, rows), job.period, limits, job.skip_self


@kernel
def tree_search(job: Job) -> packets.Search:
    tree: PointTree = sorted_tree(job.points)
    queries = tree if job.skip_self else sorted_tree(job.queries)
    limits = _by_place(job.limits, queries.rows, len(job.queries))
    rename(tree.rows, job.rows)
    rename(tree.lowest, job.rows)
    if not job.skip_self:
        rename(queries.rows, job.query_rows)
    return tree, queries, job.period, limits, job.skip_self
