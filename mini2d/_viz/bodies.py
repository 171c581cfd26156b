"""Draws the bodies themselves. Sizes on the page are in points, of 1/72 inch."""

from typing import TYPE_CHECKING

import numpy as np

from mini2d._runtime.types import Floats, Ints
from mini2d._viz import style
from mini2d._viz.outlines import Shapes, box_corners, centers_of, rounded, sides_of
from mini2d._viz.scene import Scene

if TYPE_CHECKING:
    from mini2d._viz.canvas import Canvas

_SPECK = 1.0  # a smaller body would fade away, so it gets a dot
_MOST_SPECKS = 50_000  # up to here they keep their shapes too, for whoever zooms in


def _line_width(sides: Floats, canvas: "Canvas") -> float:
    return float(np.clip(np.median(sides) / canvas.point / 8, 0.25, 0.9))


def draw_shapes(canvas: "Canvas", scene: Scene, colors: Floats | None) -> None:
    sides, seen = sides_of(scene.boxes), canvas.sees(scene.boxes)
    dot_size = float(np.clip(250 / np.sqrt(seen.sum() + 1), 0.9, 4))
    for label, look, rows in scene.groups:
        if label and len(rows) and colors is None:
            canvas.key(label, look)
        rows = rows[seen[rows]]
        is_speck = sides[rows] < _SPECK * canvas.point
        for dots, size in (
            (rows[sides[rows] == 0], dot_size),
            (rows[is_speck & (sides[rows] > 0)], min(dot_size, 1.5)),
        ):
            if len(dots):
                color = look.color if colors is None else colors[dots]
                canvas.dots(centers_of(scene.boxes[dots]), color, size, style.BODIES)
        rows = rows[~is_speck if is_speck.sum() > _MOST_SPECKS else sides[rows] > 0]
        if len(rows):
            draw_group(canvas, scene.shapes, rows, look, colors, _line_width(sides[rows], canvas))


def draw_group(
    canvas: "Canvas", shapes: Shapes, rows: Ints, look: style.Style, colors: Floats | None, width: float
) -> None:
    for is_round in (False, True):
        for batch, cores in shapes.cores(rows[(shapes.radius[rows] > 0) == is_round]):
            own, radii = look if colors is None else look._replace(color=colors[batch]), shapes.radius[batch]
            if cores.shape[1] == 1:
                canvas.circles(cores[:, 0], radii, own, width)
            elif cores.shape[1] == 2 and not is_round:
                canvas.lines(cores, own.color, 2 * width, style.STRUCTURE + 0.5)
            else:
                canvas.polygons(rounded(cores, radii) if is_round else cores, own, width)


def draw_boxes(canvas: "Canvas", scene: Scene) -> None:
    boxes = scene.boxes[scene.shown & canvas.sees(scene.boxes)]
    canvas.key("bounding box", style.BOUNDS)
    if len(boxes):
        canvas.polygons(box_corners(boxes), style.BOUNDS, _line_width(sides_of(boxes), canvas))
