"""Draws bodies with their joints, pairs and contacts. Sizes on the page are in points, of 1/72 inch."""

from typing import TYPE_CHECKING

import numpy as np

from mini2d._results.contacts import Contacts
from mini2d._results.html import counted
from mini2d._runtime.types import Floats, Ints
from mini2d._viz import style
from mini2d._viz.scene import Scene, Shapes, box_corners, centers_of, rounded, sides_of
from mini2d._viz.style import thinned, weight_of

if TYPE_CHECKING:
    from mini2d._viz.canvas import Canvas


_SPECK = 1.0  # a smaller body would fade away, so it gets a dot
_MOST_SPECKS = 50_000  # up to here they keep their shapes too, for whoever zooms in
_MOST_ARROWS = 5_000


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
            width = _line_width(sides[rows], canvas)
            draw_group(canvas, scene.shapes, rows, look, colors, width)
            _draw_spokes(canvas, scene, rows, look, colors, width)


def _draw_spokes(
    canvas: "Canvas", scene: Scene, rows: Ints, look: style.Style, colors: Floats | None, width: float
) -> None:
    """A radius on each circle that can turn, to show its angle."""
    if scene.headings is None:
        return
    for circles, cores in scene.shapes.cores(rows[~np.isnan(scene.headings[rows])]):
        if cores.shape[1] == 1:
            centers, angles = cores[:, 0], scene.headings[circles]
            spokes = scene.shapes.radius[circles, None] * np.column_stack([np.cos(angles), np.sin(angles)])
            color = look.color if colors is None else colors[circles]
            canvas.lines(np.stack([centers, centers + spokes], axis=1), color, width, style.BODIES)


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


def draw_joints(canvas: "Canvas", joints: Floats) -> None:
    """A line between each joint's anchors, a dot on each, and a paler line from each to its body."""
    canvas.notes.append(counted(len(joints), "joint"))
    canvas.line_key("joint", style.JOINT, "o")
    joints = joints[thinned(canvas.sees(np.hstack([joints.min(axis=1), joints.max(axis=1)])))]
    anchors, weight = joints[:, 1:3], weight_of(len(joints))
    canvas.lines(joints.reshape(-1, 2, 2), style.JOINT, 0.6 * weight, style.MARKS, 0.4)
    canvas.lines(anchors, style.JOINT, 1.2 * weight, style.MARKS)
    canvas.dots(anchors.reshape(-1, 2), style.JOINT, 3 * weight, style.MARKS)


def _line_starts(boxes: Floats, others: Floats) -> Floats:
    """Where a line to the other box starts: the centre, but on a long floor just under what lies on it."""
    is_long = boxes[:, 2:] - boxes[:, :2] > 3 * sides_of(others)[:, None]
    return np.where(is_long, centers_of(others).clip(boxes[:, :2], boxes[:, 2:]), centers_of(boxes))


def draw_pairs(canvas: "Canvas", scene: Scene, pairs: Ints) -> None:
    pairs = pairs[scene.shows(pairs)]
    canvas.notes.append(counted(len(pairs), "pair"))
    canvas.line_key("candidate pair", style.PAIR)
    rows, seen = scene.ids.searchsorted(pairs), canvas.sees(scene.boxes)
    a, b = scene.boxes[rows[thinned(seen[rows[:, 0]] & seen[rows[:, 1]])].T]
    ends = np.stack([_line_starts(a, b), _line_starts(b, a)], axis=1)
    weight = weight_of(len(ends))
    canvas.lines(ends, style.PAIR, 1.2 * weight, style.MARKS)
    canvas.dots(ends.reshape(-1, 2), style.PAIR, 2.2 * weight, style.MARKS)


def draw_contacts(canvas: "Canvas", scene: Scene, contacts: Contacts) -> None:
    shown = scene.shows(np.column_stack([contacts.a, contacts.b]))
    canvas.notes.append(counted(int(shown.sum()), "contact"))
    canvas.line_key("contact", style.CONTACT, "o")
    rows = thinned(shown & canvas.sees(np.tile(contacts.points, 2)))
    if len(rows):
        points, weight = contacts.points[rows], weight_of(len(rows))
        typical = np.median(sides_of(scene.boxes)) if len(scene.boxes) else 0.0
        length = np.clip(0.6 * typical, 8 * weight * canvas.point, 18 * canvas.point)
        if len(rows) <= _MOST_ARROWS:
            canvas.arrows(points, contacts.normals[rows] * length, style.CONTACT, 0.9 * weight)
        canvas.dots(points, style.CONTACT, 3 * weight, style.MARKS)
