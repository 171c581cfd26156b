"""Draws how an index divides space, and notes the figure that says whether it copes."""

from typing import TYPE_CHECKING, Any

import numpy as np

from mini2d._results.html import counted
from mini2d._runtime.types import Floats, Ints
from mini2d._search.bsp import BSP
from mini2d._search.indexes import Grid, SweepAndPrune, _sweep_axis
from mini2d._viz import style
from mini2d._viz.scene import box_corners, sides_of

if TYPE_CHECKING:
    from mini2d._viz.canvas import Canvas

_CROWDED = 64  # heat scales reach at least this far, so that a healthy scene looks pale
# Sizes in points.
_SMALLEST_PATCH = 4
_SMALLEST_RULED_CELL = 10
_SMALLEST_NODE = 9


def draw_cells(canvas: "Canvas", grid: Grid) -> None:
    size, counts = grid.cell_size, np.diff(grid.offsets).reshape(grid.shape)
    fullest = int(counts.max())
    canvas.notes += [
        f"cell size {size:{',.0f' if 100 <= size < 1e9 else '.3g'}}",
        f"{fullest:,} in the fullest cell",
    ]
    edges = []
    for axis in (0, 1):
        lines = grid.origin[axis] + size * np.arange(grid.shape[1 - axis] + 1)
        cells = np.flatnonzero((lines[1:] >= canvas.view[axis]) & (lines[:-1] <= canvas.view[axis + 2]))
        if not len(cells):
            return
        # Cells too small to see are joined and show their fullest, so that no hot spot is lost.
        starts = np.arange(0, len(cells), int(min(_SMALLEST_PATCH * canvas.point / size, len(cells))) + 1)
        counts = np.maximum.reduceat(counts.take(cells, 1 - axis), starts, 1 - axis)
        edges.append(np.append(lines[cells[starts]], lines[cells[-1] + 1]))
    xs, ys = edges
    # Bodies that are packed finely would hide the heat, so then it goes over them.
    side = size / canvas.point
    is_fine = side < _SMALLEST_RULED_CELL or side < 2 * np.sqrt(fullest)
    level = style.STRUCTURE if is_fine else style.UNDER
    canvas.heat(xs, ys, counts, max(fullest, _CROWDED), "bodies in a cell", level)
    if not is_fine:
        rules = [[(x, ys[0]), (x, ys[-1])] for x in xs] + [[(xs[0], y), (xs[-1], y)] for y in ys]
        canvas.lines(np.array(rules), style.CELL_EDGE, 0.5, style.UNDER)
    if len(grid.overflow):
        large = grid.boxes[grid.ids.searchsorted(grid.overflow)]
        canvas.polygons(box_corners(large), style.OVERFLOW, 0.8, style.STRUCTURE)
        canvas.key("too large for cells", style.OVERFLOW)


def draw_sweep(canvas: "Canvas", index: SweepAndPrune) -> None:
    """Bands across the sweep's axis, coloured by the most bodies that are open at once in each."""
    boxes, view = index.boxes, canvas.view
    axis = _sweep_axis(boxes)
    lows, highs = np.sort(boxes[:, axis]), np.sort(boxes[:, axis + 2])

    def open_at(places: Floats) -> Ints:
        return lows.searchsorted(places, "right") - highs.searchsorted(places, "left")

    bands = int((view[axis + 2] - view[axis]) / canvas.point / _SMALLEST_PATCH) + 1
    edges = np.linspace(view[axis], view[axis + 2], bands + 1)
    counts, peaks = open_at(edges[:-1]), open_at(lows)
    inside = (lows >= edges[0]) & (lows < edges[-1])
    np.maximum.at(counts, edges.searchsorted(lows[inside], "right") - 1, peaks[inside])
    most, across = int(peaks.max(initial=0)), view[1 - axis :: 2]
    canvas.notes.append(f"up to {most:,} open at once along {'xy'[axis]}")
    xs, ys, mesh = (across, edges, counts[:, None]) if axis else (edges, across, counts[None])
    canvas.heat(xs, ys, mesh, max(most, _CROWDED), "bodies open at once", style.UNDER)


def _widths(depths: Ints) -> Floats:
    return np.maximum(1.5 * 0.72**depths, 0.45)


def draw_nodes(canvas: "Canvas", tree: Any, depth: int | None) -> None:
    boxes, depths = tree._node_boxes()
    stats = tree.stats()
    canvas.notes += [f"depth {stats['depth']}", f"{stats['largest_leaf']:,} in the fullest leaf"]
    wanted = sides_of(boxes) >= _SMALLEST_NODE * canvas.point if depth is None else depths <= depth
    rows = np.flatnonzero(wanted & canvas.sees(boxes))
    levels = np.unique(depths[rows])[::-1]  # the root goes on top
    for level, color in zip(levels, canvas.depth_colors(levels), strict=True):
        corners = box_corners(boxes[rows[depths[rows] == level]])
        canvas.polygons(corners, style.Style(color), float(_widths(level)), style.STRUCTURE)


def draw_split_lines(canvas: "Canvas", tree: BSP, depth: int | None) -> None:
    stats = tree.stats()
    canvas.notes += [counted(stats["pieces"], "piece"), f"depth {stats['depth']}"]
    segments, depths = tree._split_lines(canvas.view)
    if depth is not None:
        segments, depths = segments[depths <= depth], depths[depths <= depth]
    colors = canvas.depth_colors(depths)
    canvas.lines(segments.reshape(-1, 2, 2), colors, _widths(depths), style.STRUCTURE, 0.8)
