"""Draws rays and a world's other queries, with their answers."""

import inspect
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mini2d._inputs.arrays import as_points
from mini2d._inputs.rays import Rays
from mini2d._results.hits import Hits
from mini2d._results.html import counted
from mini2d._results.queries import RayHits
from mini2d._runtime.types import Floats, Ints
from mini2d._viz import style
from mini2d._viz.bodies import draw_group
from mini2d._viz.scene import Scene, Shapes
from mini2d._viz.style import thinned, weight_of
from mini2d._world.world import World

if TYPE_CHECKING:
    from mini2d._viz.canvas import Canvas


_ARC = np.linspace(-1, 1, 65)


class Cast(NamedTuple):
    rays: Rays
    hits: RayHits | Hits


def draw_cast(canvas: "Canvas", cast: Cast) -> None:
    """Each ray is drawn up to its last hit, with a dot at every hit."""
    rays, hits = cast
    if isinstance(hits, RayHits):
        found, distances = hits.found.reshape(-1), hits.distances.reshape(-1)
        points = hits.points.reshape(-1, 2)[found]
    else:
        if hits.vectors is None or hits.distances is None:
            raise TypeError("hits has no distances; give what raycast or raycast_all returned")
        found, distances = hits.counts > 0, np.full(len(hits), np.inf)
        distances[found] = hits.distances[hits.offsets[1:][found] - 1]
        points = rays.origins.repeat(hits.counts, axis=0) + hits.vectors
    canvas.notes.append(f"{found.sum():,} of {counted(len(found), 'ray')} hit")
    canvas.line_key("ray", style.RAY)

    # A ray that misses ends at its limit, or just outside the view.
    rows = thinned(np.ones(len(found), bool))
    origins, found, weight = rays.origins[rows], found[rows], weight_of(len(rows))
    view = canvas.view
    out_of_sight = np.hypot(*np.maximum(abs(origins - view[:2]), abs(origins - view[2:])).T)
    lengths = np.minimum(np.minimum(distances, rays.limits)[rows], out_of_sight)
    ends: Floats = np.stack([origins, origins + rays.directions[rows] * lengths[:, None]], axis=1)
    canvas.lines(ends[~found], style.RAY, 0.7 * weight, style.MARKS, 0.35)
    canvas.lines(ends[found], style.RAY, 0.7 * weight, style.MARKS, 0.85)

    points = points[thinned(np.ones(len(points), bool))]
    canvas.dots(points, style.RAY, 3 * weight_of(max(len(points), len(rows))), style.MARKS)


class Query(NamedTuple):
    name: str
    given: dict[str, Any]  # every argument of the method
    answer: Any

    @property
    def places(self) -> Floats:
        """Points that the view should take in."""
        names = ("position", "points", "starts", "ends")
        found = [np.reshape(np.asarray(self.given[n], float), (-1, 2)) for n in names if n in self.given]
        return np.concatenate(found)


def run_query(world: World, name: str, arguments: Any, arena: int | None) -> Query:
    """`arguments` are those of the method `name`, perhaps with a dictionary of keywords last."""
    if not isinstance(arguments, tuple | list):
        raise TypeError(f"{name} must be a tuple of the arguments of World.{name}")
    method, has_keywords = getattr(world, name), bool(arguments) and isinstance(arguments[-1], dict)
    keywords = {"arena": arena or 0} | (arguments[-1] if has_keywords else {})
    call = inspect.signature(method).bind(*arguments[: len(arguments) - has_keywords], **keywords)
    call.apply_defaults()
    return Query(name, call.arguments, method(*call.args, **call.kwargs))


def draw_query(canvas: "Canvas", scene: Scene, query: Query) -> None:
    _DRAWERS[query.name](canvas, scene, query.given, query.answer)


def draw_found(canvas: "Canvas", scene: Scene, ids: Ints) -> None:
    rows = np.flatnonzero(np.isin(scene.ids, ids) & scene.shown)
    canvas.notes.append(f"{len(rows):,} found")
    canvas.key("found", style.FOUND)
    draw_group(canvas, scene.shapes, rows, style.FOUND, None, 1.4 * weight_of(len(rows)))


def _each(vectors: Any, count: int) -> Floats:
    return np.broadcast_to(as_points(vectors, "vectors"), (count, 2))


def _draw_outlines(canvas: "Canvas", given: dict[str, Any], places: Floats, look: style.Style) -> None:
    ghosts = World()
    ids = ghosts.add_polygons(places, given["vertices"], radius=given["radius"], angle=given["angle"])
    shapes = Shapes.of_outlines(ghosts.outlines())
    draw_group(canvas, shapes, thinned(ids >= 0), look, None, weight_of(len(ids)))


def _draw_overlap(canvas: "Canvas", scene: Scene, given: dict[str, Any], hits: Any) -> None:
    canvas.key("query", style.QUERY)
    draw_found(canvas, scene, hits.indices)
    _draw_outlines(canvas, given, _each(given["position"], len(hits)), style.QUERY)


def _draw_shape_cast(canvas: "Canvas", scene: Scene, given: dict[str, Any], sweep: Any) -> None:
    starts = _each(given["position"], len(sweep))
    ends = starts + np.minimum(sweep.fractions, 1)[:, None] * _each(given["displacement"], len(sweep))
    canvas.notes.append(f"{sweep.found.sum():,} of {counted(len(sweep), 'cast')} hit")
    canvas.key("query", style.QUERY)
    _draw_outlines(canvas, given, starts, style.QUERY._replace(fill=0.0))
    _draw_outlines(canvas, given, ends, style.QUERY._replace(dashes="solid"))
    rows, weight = thinned(np.ones(len(sweep), bool)), weight_of(len(sweep))
    canvas.lines(np.stack([starts, ends], axis=1)[rows], style.RAY, 0.7 * weight, style.MARKS)
    canvas.dots(sweep.points[thinned(sweep.found)], style.RAY, 3 * weight, style.MARKS)


def _draw_within(canvas: "Canvas", scene: Scene, given: dict[str, Any], hits: Any) -> None:
    count = len(hits)
    centers, heading = _each(given["points"], count), given["direction"]
    dx, dy = _each((1, 0) if heading is None else heading, count).T
    radii, halves = (np.broadcast_to(given[name], count)[:, None] for name in ("radius", "half_angle"))
    angles = np.arctan2(dy, dx)[:, None] + halves * _ARC
    arcs = centers[:, None] + radii[..., None] * np.stack([np.cos(angles), np.sin(angles)], axis=-1)
    tips = np.where(halves < math.pi, centers, arcs[:, 0])
    canvas.key("query", style.QUERY)
    draw_found(canvas, scene, hits.indices)
    outlines = np.concatenate([tips[:, None], arcs], axis=1)[thinned(np.ones(count, bool))]
    canvas.polygons(outlines, style.QUERY, weight_of(count), style.MARKS)


def _draw_sight(canvas: "Canvas", scene: Scene, given: dict[str, Any], is_clear: Any) -> None:
    ends = [np.broadcast_to(given[name], (*is_clear.shape, 2)).reshape(-1, 2) for name in ("starts", "ends")]
    lines, is_clear = np.stack(ends, axis=1), is_clear.reshape(-1)
    canvas.notes.append(f"{is_clear.sum():,} of {counted(len(lines), 'line')} clear")
    for label, color, wanted in (("blocked", style.CONTACT, ~is_clear), ("clear", style.CLEAR, is_clear)):
        canvas.line_key(label, color)
        canvas.lines(lines[thinned(wanted)], color, 0.8 * weight_of(len(lines)), style.MARKS)


_DRAWERS: dict[str, Callable[["Canvas", Scene, dict[str, Any], Any], None]] = {
    "overlap": _draw_overlap,
    "shape_cast": _draw_shape_cast,
    "within": _draw_within,
    "line_of_sight": _draw_sight,
}
