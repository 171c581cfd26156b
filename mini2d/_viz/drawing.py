"""Draws each part of a picture: bodies, what they touch, the structure of an index, and queries.

Sizes on the page are in points, of 1/72 inch.
"""

import math
from typing import Any

import numpy as np

from mini2d._inputs.arrays import as_points
from mini2d._inputs.rays import Rays
from mini2d._results.contacts import Contacts
from mini2d._results.hits import Hits
from mini2d._results.html import counted
from mini2d._results.queries import RayHits
from mini2d._runtime.types import Flags, Floats, Ints
from mini2d._search.bsp import BSP
from mini2d._search.indexes import Grid, SweepAndPrune, _sweep_axis
from mini2d._viz.canvas import BODIES, MARKS, STRUCTURE, UNDER, Canvas
from mini2d._viz.scene import Scene, Style, box_corners, scene_of
from mini2d._world.world import World

PAIR = "#7e22ce"
JOINT = "#92400e"
CONTACT = "#e11d48"
RAY = "#f08c00"
CLEAR = "#0f9d58"
CELL_EDGE = "#c9ccd2"
BOUNDS = Style("#0e9aa7", 0.0, "dotted")
OVERFLOW = Style("#b91c1c", 0.0, "dashed")
QUERY = Style(RAY, 0.15, "dashed")
FOUND = Style(CONTACT, 0.45)

_SMALLEST_BODY = 1.0  # a speck under this size would fade away, so it gets a dot
_SMALLEST_PATCH = 4
_SMALLEST_RULED_CELL = 10
_SMALLEST_NODE = 9
_MOST_SPECKS = 50_000  # up to here they keep their shapes too, for whoever zooms in
_MOST_MARKS = 30_000  # more add time and no information
_MOST_ARROWS = 5_000
_CROWDED = 64  # heat scales reach at least this far, so that a healthy scene looks pale
_CORNERS_PER_TURN = 24

Arguments = dict[str, Any]  # all those of a query, by name


def _thinned(marks: Any) -> Any:
    """An even sample, if there are too many."""
    return marks[:: len(marks) // (_MOST_MARKS + 1) + 1]


def _weight(marks: Any) -> float:
    """1 for a few marks, and less as they crowd the page."""
    return float(np.clip(20 / np.sqrt(len(marks) + 1), 0.25, 1))


def _centers(boxes: Floats) -> Floats:
    return (boxes[:, :2] + boxes[:, 2:]) / 2


def _longer_sides(boxes: Floats) -> Floats:
    return np.maximum(boxes[:, 2] - boxes[:, 0], boxes[:, 3] - boxes[:, 1])


def _directions(angles: Floats) -> Floats:
    return np.stack([np.cos(angles), np.sin(angles)], axis=-1)


# Bodies


def rounded(cores: Floats, radii: Floats) -> Floats:
    """The outlines at `radii` around `(m, v, 2)` cores of two or more distinct corners: an arc at each."""
    edges = np.roll(cores, -1, axis=1) - cores
    after = np.arctan2(-edges[..., 0], edges[..., 1])  # the outward normal of the edge after each corner
    before = np.roll(after, 1, axis=1)
    turns = (after - before + np.pi / 2) % (2 * np.pi) - np.pi / 2  # rounding may make a turn just negative
    angles = before[..., None] + turns[..., None] * np.linspace(0, 1, 2 + _CORNERS_PER_TURN // cores.shape[1])
    return (cores[:, :, None] + _directions(angles) * radii[:, None, None, None]).reshape(len(cores), -1, 2)


def _colored(look: Style, rows: Ints) -> Style:
    """The look of some rows, where its colour may be an array with one for each body."""
    return look._replace(color=look.color[rows]) if np.ndim(look.color) else look


def _line_width(canvas: Canvas, boxes: Floats) -> float:
    return float(np.clip(np.median(_longer_sides(boxes)) / canvas.point / 8, 0.25, 0.9))


def _draw_shapes(canvas: Canvas, scene: Scene, rows: Ints, look: Style, width: float) -> None:
    for is_round in (False, True):
        for batch, cores in scene.cores(rows[(scene.radii[rows] > 0) == is_round]):
            own, radii = _colored(look, batch), scene.radii[batch]
            if cores.shape[1] == 1:
                canvas.circles(cores[:, 0], radii, own, width)
            elif cores.shape[1] == 2 and not is_round:
                canvas.lines(cores, own.color, 2 * width, STRUCTURE + 0.5)
            else:
                canvas.polygons(rounded(cores, radii) if is_round else cores, own, width)


def _draw_spokes(canvas: Canvas, scene: Scene, rows: Ints, look: Style, width: float) -> None:
    """A radius on each circle that can turn, to show its angle."""
    for batch, cores in scene.cores(rows[~np.isnan(scene.headings[rows])]):
        if cores.shape[1] == 1:
            tips = cores[:, 0] + scene.radii[batch, None] * _directions(scene.headings[batch])
            canvas.lines(np.stack([cores[:, 0], tips], axis=1), _colored(look, batch).color, width, BODIES)


def draw_bodies(canvas: Canvas, scene: Scene, colors: Floats | None) -> None:
    sides, seen = _longer_sides(scene.boxes), canvas.sees(scene.boxes)
    dot_size = float(np.clip(250 / np.sqrt(seen.sum() + 1), 0.9, 4))
    for label, look, rows in scene.groups:
        if colors is not None:
            look = look._replace(color=colors)
        elif label and len(rows):
            canvas.key(label, look)

        # Points and specks are dots.
        rows = rows[seen[rows]]
        is_point, is_speck = sides[rows] == 0, sides[rows] < _SMALLEST_BODY * canvas.point
        for dots, size in ((rows[is_point], dot_size), (rows[is_speck & ~is_point], min(dot_size, 1.5))):
            if len(dots):
                canvas.dots(_centers(scene.boxes[dots]), _colored(look, dots).color, size, BODIES)

        rows = rows[~is_speck if is_speck.sum() > _MOST_SPECKS else ~is_point]
        if len(rows):
            width = _line_width(canvas, scene.boxes[rows])
            _draw_shapes(canvas, scene, rows, look, width)
            _draw_spokes(canvas, scene, rows, look, width)


def draw_boxes(canvas: Canvas, scene: Scene) -> None:
    boxes = scene.boxes[scene.shown & canvas.sees(scene.boxes)]
    canvas.key("bounding box", BOUNDS)
    if len(boxes):
        canvas.polygons(box_corners(boxes), BOUNDS, _line_width(canvas, boxes))


# Joints, pairs and contacts


def draw_joints(canvas: Canvas, joints: Floats) -> None:
    """A line between each joint's anchors, a dot on each, and a paler line from each to its body."""
    canvas.note(counted(len(joints), "joint"))
    canvas.line_key("joint", JOINT, "o")
    joints = _thinned(joints[canvas.sees(np.hstack([joints.min(axis=1), joints.max(axis=1)]))])
    anchors, weight = joints[:, 1:3], _weight(joints)
    canvas.lines(joints.reshape(-1, 2, 2), JOINT, 0.6 * weight, alpha=0.4)
    canvas.lines(anchors, JOINT, 1.2 * weight)
    canvas.dots(anchors.reshape(-1, 2), JOINT, 3 * weight)


def _line_starts(boxes: Floats, others: Floats) -> Floats:
    """Where a line to the other box starts: the centre, but on a long floor just under what lies on it."""
    is_long = boxes[:, 2:] - boxes[:, :2] > 3 * _longer_sides(others)[:, None]
    return np.where(is_long, _centers(others).clip(boxes[:, :2], boxes[:, 2:]), _centers(boxes))


def draw_pairs(canvas: Canvas, scene: Scene, pairs: Ints) -> None:
    rows, seen = scene.ids.searchsorted(pairs[scene.shows(pairs)]), canvas.sees(scene.boxes)
    canvas.note(counted(len(rows), "pair"))
    canvas.line_key("candidate pair", PAIR)
    a, b = scene.boxes[_thinned(rows[seen[rows[:, 0]] & seen[rows[:, 1]]]).T]
    ends = np.stack([_line_starts(a, b), _line_starts(b, a)], axis=1)
    canvas.lines(ends, PAIR, 1.2 * _weight(ends))
    canvas.dots(ends.reshape(-1, 2), PAIR, 2.2 * _weight(ends))


def draw_contacts(canvas: Canvas, scene: Scene, contacts: Contacts) -> None:
    shown = scene.shows(np.column_stack([contacts.a, contacts.b]))
    canvas.note(counted(int(shown.sum()), "contact"))
    canvas.line_key("contact", CONTACT, "o")
    rows = _thinned(np.flatnonzero(shown & canvas.sees(np.tile(contacts.points, 2))))
    points, weight = contacts.points[rows], _weight(rows)
    if 0 < len(rows) <= _MOST_ARROWS:
        typical = np.median(_longer_sides(scene.boxes)) if len(scene.boxes) else 0.0
        length = np.clip(0.6 * typical, 8 * weight * canvas.point, 18 * canvas.point)
        canvas.arrows(points, contacts.normals[rows] * length, CONTACT, 0.9 * weight)
    canvas.dots(points, CONTACT, 3 * weight)


# How an index divides space. Each notes the figure that says whether the index copes.


def draw_cells(canvas: Canvas, grid: Grid) -> None:
    size, counts = grid.cell_size, np.diff(grid.offsets).reshape(grid.shape)
    fullest = int(counts.max())
    canvas.note(f"cell size {size:{',.0f' if 100 <= size < 1e9 else '.3g'}}")
    canvas.note(f"{fullest:,} in the fullest cell")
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
    is_fine = size / canvas.point < max(_SMALLEST_RULED_CELL, 2 * np.sqrt(fullest))
    canvas.heat(xs, ys, counts, max(fullest, _CROWDED), "bodies in a cell", STRUCTURE if is_fine else UNDER)
    if not is_fine:
        rules = [[(x, ys[0]), (x, ys[-1])] for x in xs] + [[(xs[0], y), (xs[-1], y)] for y in ys]
        canvas.lines(np.array(rules), CELL_EDGE, 0.5, UNDER)
    if len(grid.overflow):
        large = grid.boxes[grid.ids.searchsorted(grid.overflow)]
        canvas.polygons(box_corners(large), OVERFLOW, 0.8, STRUCTURE)
        canvas.key("too large for cells", OVERFLOW)


def draw_sweep(canvas: Canvas, index: SweepAndPrune) -> None:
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
    canvas.note(f"up to {most:,} open at once along {'xy'[axis]}")
    xs, ys, mesh = (across, edges, counts[:, None]) if axis else (edges, across, counts[None])
    canvas.heat(xs, ys, mesh, max(most, _CROWDED), "bodies open at once", UNDER)


def _widths(depths: Ints) -> Floats:
    return np.maximum(1.5 * 0.72**depths, 0.45)


def draw_nodes(canvas: Canvas, tree: Any, depth: int | None) -> None:
    boxes, depths = tree._node_boxes()
    stats = tree.stats()
    canvas.note(f"depth {stats['depth']}", f"{stats['largest_leaf']:,} in the fullest leaf")
    wanted = _longer_sides(boxes) >= _SMALLEST_NODE * canvas.point if depth is None else depths <= depth
    rows = np.flatnonzero(wanted & canvas.sees(boxes))
    levels = np.unique(depths[rows])[::-1]  # the root goes on top
    for level, color in zip(levels, canvas.depth_colors(levels), strict=True):
        corners = box_corners(boxes[rows[depths[rows] == level]])
        canvas.polygons(corners, Style(color), float(_widths(level)), STRUCTURE)


def draw_split_lines(canvas: Canvas, tree: BSP, depth: int | None) -> None:
    stats = tree.stats()
    canvas.note(counted(stats["pieces"], "piece"), f"depth {stats['depth']}")
    segments, depths = tree._split_lines(canvas.view)
    if depth is not None:
        segments, depths = segments[depths <= depth], depths[depths <= depth]
    canvas.lines(segments.reshape(-1, 2, 2), canvas.depth_colors(depths), _widths(depths), STRUCTURE, 0.8)


# Queries and their answers


def _note_share(canvas: Canvas, flags: Flags, noun: str, outcome: str) -> None:
    canvas.note(f"{flags.sum():,} of {counted(len(flags), noun)} {outcome}")


def draw_rays(canvas: Canvas, rays: Rays, hits: RayHits | Hits) -> None:
    """Each ray is drawn up to its last hit, with a dot at every hit."""
    if isinstance(hits, RayHits):
        found, distances = hits.found.reshape(-1), hits.distances.reshape(-1)
        points = hits.points.reshape(-1, 2)[found]
    else:
        if hits.vectors is None or hits.distances is None:
            raise TypeError("hits has no distances; give what raycast or raycast_all returned")
        found, distances = hits.counts > 0, np.full(len(hits), np.inf)
        distances[found] = hits.distances[hits.offsets[1:][found] - 1]
        points = rays.origins.repeat(hits.counts, axis=0) + hits.vectors
    _note_share(canvas, found, "ray", "hit")
    canvas.line_key("ray", RAY)

    # A ray that misses ends at its limit, or just outside the view.
    origins, view = rays.origins, canvas.view
    out_of_sight = np.hypot(*np.maximum(abs(origins - view[:2]), abs(origins - view[2:])).T)
    lengths = np.minimum(np.minimum(distances, rays.limits), out_of_sight)
    ends = _thinned(np.stack([origins, origins + rays.directions * lengths[:, None]], axis=1))
    canvas.lines(ends[~_thinned(found)], RAY, 0.7 * _weight(ends), alpha=0.35)
    canvas.lines(ends[_thinned(found)], RAY, 0.7 * _weight(ends), alpha=0.85)
    canvas.dots(_thinned(points), RAY, 3 * min(_weight(points), _weight(ends)))


def draw_found(canvas: Canvas, scene: Scene, hits: Hits) -> None:
    rows = np.flatnonzero(np.isin(scene.ids, hits.indices) & scene.shown)
    canvas.note(f"{len(rows):,} found")
    canvas.key("found", FOUND)
    _draw_shapes(canvas, scene, rows, FOUND, 1.4 * _weight(rows))


def _each(vectors: Any, count: int) -> Floats:
    return np.broadcast_to(as_points(vectors, "vectors"), (count, 2))


def _draw_query_shapes(canvas: Canvas, given: Arguments, places: Floats, look: Style) -> None:
    world = World()
    rows = world.add_polygons(places, given["vertices"], radius=given["radius"], angle=given["angle"])
    _draw_shapes(canvas, scene_of(world), _thinned(rows), look, _weight(rows))


def _draw_overlap(canvas: Canvas, scene: Scene, given: Arguments, hits: Hits) -> None:
    canvas.key("query", QUERY)
    draw_found(canvas, scene, hits)
    _draw_query_shapes(canvas, given, _each(given["position"], len(hits)), QUERY)


def _draw_shape_cast(canvas: Canvas, scene: Scene, given: Arguments, sweep: Any) -> None:
    starts = _each(given["position"], len(sweep))
    ends = starts + np.minimum(sweep.fractions, 1)[:, None] * _each(given["displacement"], len(sweep))
    _note_share(canvas, sweep.found, "cast", "hit")
    canvas.key("query", QUERY)
    _draw_query_shapes(canvas, given, starts, QUERY._replace(fill=0.0))
    _draw_query_shapes(canvas, given, ends, QUERY._replace(dashes="solid"))
    canvas.lines(_thinned(np.stack([starts, ends], axis=1)), RAY, 0.7 * _weight(sweep))
    canvas.dots(_thinned(sweep.points[sweep.found]), RAY, 3 * _weight(sweep))


def _draw_within(canvas: Canvas, scene: Scene, given: Arguments, hits: Hits) -> None:
    centers = _each(given["points"], len(hits))
    dx, dy = _each((1, 0) if given["direction"] is None else given["direction"], len(hits)).T
    radii, halves = (np.broadcast_to(given[name], len(hits))[:, None] for name in ("radius", "half_angle"))
    angles = np.arctan2(dy, dx)[:, None] + halves * np.linspace(-1, 1, 65)
    arcs = centers[:, None] + radii[..., None] * _directions(angles)
    tips = np.where(halves < math.pi, centers, arcs[:, 0])  # a whole disc has none
    canvas.key("query", QUERY)
    draw_found(canvas, scene, hits)
    canvas.polygons(_thinned(np.concatenate([tips[:, None], arcs], axis=1)), QUERY, _weight(hits), MARKS)


def _draw_line_of_sight(canvas: Canvas, scene: Scene, given: Arguments, is_clear: Flags) -> None:
    ends = [np.broadcast_to(given[name], (*is_clear.shape, 2)).reshape(-1, 2) for name in ("starts", "ends")]
    lines, is_clear = np.stack(ends, axis=1), is_clear.reshape(-1)
    _note_share(canvas, is_clear, "line", "clear")
    for label, color, wanted in (("blocked", CONTACT, ~is_clear), ("clear", CLEAR, is_clear)):
        canvas.line_key(label, color)
        canvas.lines(_thinned(lines[wanted]), color, 0.8 * _weight(lines))


DRAW_QUERY: dict[str, Any] = {  # by the name of the world's method
    "overlap": _draw_overlap,
    "shape_cast": _draw_shape_cast,
    "within": _draw_within,
    "line_of_sight": _draw_line_of_sight,
}
