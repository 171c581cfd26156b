"""A plain grid, for radius searches among points that are spread evenly enough.

Points are counting-sorted by line and then by column. A line is one radius tall, so a query's candidates are
three contiguous runs. Columns are as narrow as one cell for each point allows.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import int64, uint32

from mini2d._runtime.compile import bare_kernel, inline, kernel
from mini2d._runtime.lanes import LANES
from mini2d._runtime.types import Floats, Rows
from mini2d._runtime.vector import convert, lane, load, maximum, minimum, pack
from mini2d._spatial.points.metric import reach_of


class Crowding(NamedTuple):
    """The tree is faster than a grid beyond any of these."""

    cell_mates: float  # of the average point
    fullest_cell: float
    candidates: float  # of the average query
    area_ratio: float  # of the widest query to the average, since a grid scans as far for every one
    cell_side: float  # in radii, of cells that may be as crowded as they like if every pair is listed


CROWDING = Crowding(16.0, 256.0, 1500.0, 8.0, 1.01)


class Frame(NamedTuple):
    """Where the cells lie."""

    xmin: float
    ymin: float
    xmax: float
    ymax: float
    x_scale: float  # columns to a unit of length
    y_scale: float
    last_column: float
    last_line: float
    reach: float  # of any query, along an axis


class RadiusGrid(NamedTuple):
    xs: Floats  # for each place, then a block of padding
    ys: Floats
    rows: Rows
    offsets: Rows  # the first place of cell `line * columns + column`
    columns: int
    frame: Frame


@inline
def cells_at(frame: Frame, x0: float, y0: float, x1: float, y1: float) -> tuple[int, int, int, int]:
    """The column and the line of two positions, or the nearest that the grid has."""
    cells = pack((x0, y0, x1, y1)) - pack((frame.xmin, frame.ymin, frame.xmin, frame.ymin))
    cells *= pack((frame.x_scale, frame.y_scale, frame.x_scale, frame.y_scale))
    last = pack((frame.last_column, frame.last_line, frame.last_column, frame.last_line))
    whole = convert(convert(minimum(maximum(cells, 0.0), last), np.int32), np.int64)
    return lane(whole, 0), lane(whole, 1), lane(whole, 2), lane(whole, 3)


@bare_kernel
def _bounds(points: Floats) -> tuple[float, float, float, float]:
    low = high = load(points, 0, 2) if len(points) else pack((0.0, 0.0))
    for row in range(len(points)):
        point = load(points, 2 * row, 2)
        low, high = minimum(point, low), maximum(point, high)
    return lane(low, 0), lane(low, 1), lane(high, 0), lane(high, 1)


@bare_kernel
def _count_cells(points: Floats, grid: RadiusGrid, cell_of: Rows) -> tuple[int, int]:
    """Leave each cell's first place one entry late. Return the sum of the counts' squares, and the most."""
    offsets = grid.offsets[1:]
    for row in range(len(points)):
        x, y = points[row, 0], points[row, 1]
        column, line, _, _ = cells_at(grid.frame, x, y, x, y)
        cell_of[row] = line * grid.columns + column
    for row in range(len(points)):
        offsets[uint32(cell_of[row])] += 1
    total = squares = fullest = 0
    for cell in range(len(offsets)):
        count = int64(offsets[cell])
        offsets[cell] = total
        total, squares, fullest = total + count, squares + count * count, max(fullest, count)
    return squares, fullest


@bare_kernel
def _scatter(points: Floats, grid: RadiusGrid, cell_of: Rows) -> None:
    offsets = grid.offsets[1:]
    for row in range(len(points)):
        place = offsets[uint32(cell_of[row])]
        offsets[uint32(cell_of[row])] = place + 1
        grid.rows[uint32(place)] = row
    for place in range(len(points)):
        point = load(points, 2 * grid.rows[place], 2)
        grid.xs[place], grid.ys[place] = lane(point, 0), lane(point, 1)
    for place in range(len(points), len(grid.rows)):
        grid.xs[place], grid.ys[place], grid.rows[place] = 0.0, 0.0, 0


@inline
def room_for_grid(count: int) -> int:
    """The floats that hold a grid: two columns, then rows, cells and up to twice as many offsets."""
    return 4 * (count + LANES)


@kernel
def grid_in(
    room: Floats, points: Floats, limit: float, lists_all_pairs: bool, crowding: Crowding
) -> RadiusGrid:
    """A grid for squared radii up to `limit`. It has no columns if the points are none, or too crowded.

    Where every pair is listed anyway, cells no wider than the radius may be as crowded as they like, since
    most points that share one are a pair. A large `room` is best taken from numpy, which asks for huge pages.
    """
    count, reach = len(points), reach_of(limit)
    xmin, ymin, xmax, ymax = _bounds(points)
    width, height = max(xmax - xmin, reach / 4), max(ymax - ymin, reach / 4)
    y_scale = min(1 / reach, count / height)
    lines = int(height * y_scale) + 1
    columns = math.ceil(min(count / lines, 8 * width / reach))
    x_scale = columns / width
    frame = Frame(xmin, ymin, xmax, ymax, x_scale, y_scale, columns - 1.0, lines - 1.0, reach)
    places = count + LANES
    xs, ys, words = room[:places], room[places : 2 * places], room[2 * places :].view(np.int32)
    rows, cell_of = words[:places], words[places : places + count]
    offsets = words[2 * places : 2 * places + lines * columns + 1]
    for cell in range(len(offsets)):
        offsets[cell] = 0
    grid = RadiusGrid(xs, ys, rows, offsets, columns, frame)

    squares, fullest = _count_cells(points, grid, cell_of)
    mates, cells_across = squares / count, min(2 * reach * x_scale + 1, columns)
    if not (lists_all_pairs and reach * min(x_scale, y_scale) * crowding.cell_side > 1):
        spills = mates > crowding.cell_mates or fullest > crowding.fullest_cell
        if spills or 3 * cells_across * mates > crowding.candidates:
            return RadiusGrid(xs, ys, rows, offsets, 0, frame)
    _scatter(points, grid, cell_of)
    return grid


@kernel
def sorted_grid(points: Floats, limit: float, lists_all_pairs: bool, crowding: Crowding) -> RadiusGrid:
    return grid_in(np.empty(room_for_grid(len(points))), points, limit, lists_all_pairs, crowding)
