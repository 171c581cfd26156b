"""`plot`: checks its switches, chooses the view, and calls what draws each part."""

import importlib
import math
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from mini2d._inputs.arrays import as_boxes, as_count
from mini2d._inputs.rays import as_rays
from mini2d._results.contacts import Contacts
from mini2d._results.hits import Hits
from mini2d._results.html import counted
from mini2d._results.queries import RayHits
from mini2d._runtime.limits import TooManyPairs, import_extra
from mini2d._runtime.types import Floats
from mini2d._search.bsp import BSP
from mini2d._search.indexes import BVH, Grid, KDTree, QuadTree, SweepAndPrune
from mini2d._viz import bodies, indexes, queries
from mini2d._viz.scene import Scene, scene_of
from mini2d._world.world import World
from mini2d.io._tiled.level import Layers, Level

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from mini2d._viz.canvas import Canvas

_MARGIN = 0.02
_NARROWEST = 1 / 8  # of a view's sides, the shorter to the longer


def canvas_module() -> ModuleType:
    import_extra("matplotlib", "plot", "drawing")
    return importlib.import_module("mini2d._viz.canvas")


def plot(
    thing: Any,
    ax: "Axes | None" = None,
    *,
    shapes: bool = True,
    boxes: bool = False,
    joints: bool = True,
    cells: bool | None = None,
    nodes: bool | None = None,
    lines: bool | None = None,
    depth: int | None = None,
    pairs: bool = False,
    contacts: bool | Contacts = False,
    rays: tuple[ArrayLike, ...] | None = None,
    hits: RayHits | Hits | None = None,
    color: Any = None,
    arena: int | None = None,
    layers: Layers = None,
    view: ArrayLike | None = None,
    y_down: bool | None = None,
    legend: bool = True,
    max_pairs: int = 5_000_000,
    overlap: tuple[Any, ...] | None = None,
    shape_cast: tuple[Any, ...] | None = None,
    within: tuple[Any, ...] | None = None,
    line_of_sight: tuple[Any, ...] | None = None,
) -> "Axes":
    """Draw bodies and the structures that find them, like an engine's debug draw. It needs matplotlib.

    `thing` is not changed: a world keeps its pending `began` and `ended` events.

    Parameters
    ----------
    thing : (n, 4) boxes, (n, 2) points, Index, BSP, World or Level
    ax : matplotlib.axes.Axes, optional
        By default, those of a new pyplot figure.
    shapes, boxes : bool
        Draw the bodies, and their bounding boxes.
    joints : bool
        Draw the joints of a world.
    cells : bool, optional
        A heat map of the bodies in each cell of a grid, or in each band of a `SweepAndPrune`. It is on by
        default for those two. Anything else is shown with the `Grid` of its boxes.
    nodes, lines : bool, optional
        The nodes of a `QuadTree`, `KDTree` or `BVH`, and the lines of a `BSP`. On by default for those.
    depth : int, optional
        Draw nodes and lines down to this depth. By default, nodes too small to see are left out.
    pairs : bool
        Join the bodies that the broadphase pairs.
    contacts : bool or Contacts
        Mark a world's contacts, or the given ones, with their normals from a to b.
    rays : (origins, directions) or (origins, directions, max_distance), optional
        Cast these rays and draw them.
    hits : RayHits or Hits, optional
        Where `rays` end, if you have cast them yourself with `raycast` or `raycast_all`. Without `rays`,
        the bodies of any `Hits` are marked.
    overlap, shape_cast, within, line_of_sight : tuple, optional
        Ask a world this query, and draw it and its answer. Give the method's arguments, and last a
        dictionary of any keywords.
    color : matplotlib colour, or one for each body in the order of ids, optional
    arena : int, optional
        Show only this arena of a world.
    layers : str, LevelLayer or a list of those, optional
        Show only these layers of a level.
    view : xmin, ymin, xmax, ymax, optional
        The region to show: by default, all.
    y_down : bool, optional
        Let y grow down the page, which is the default for a level.
    legend : bool
    max_pairs : int
        With more pairs than this, the title says so, and no pairs or contacts are drawn.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from mini2d import Grid
    >>> grid = Grid([[0, 0, 2, 2], [1, 1, 3, 3], [9, 5, 10, 6]], cell_size=4)
    >>> plot(grid, Figure().add_subplot(), pairs=True).get_title()
    'Grid: 3 bodies, cell size 4, 2 in the fullest cell, 1 pair'
    """
    # Check the switches and run the queries first, so that an error leaves the axes untouched.
    drawing = canvas_module()
    scene = scene_of(thing, arena, layers)
    is_tree, is_bsp = isinstance(thing, QuadTree | KDTree | BVH), isinstance(thing, BSP)
    _require(nodes, is_tree, "nodes", "a QuadTree, KDTree or BVH")
    _require(lines, is_bsp, "lines", "a BSP")
    _require(pairs, not is_bsp, "pairs", "boxes, an index or a World")
    _require(contacts is not False, scene.contacts is not None, "contacts", "a World")
    depth = None if depth is None else as_count(depth, "depth")
    max_pairs = as_count(max_pairs, "max_pairs")
    colors = None if color is None else drawing.as_colors(color, len(scene.ids))
    marked = hits.indices if rays is None and isinstance(hits, Hits) else None
    cast = _cast(scene, rays, hits) if marked is None else None
    wanted = {"overlap": overlap, "shape_cast": shape_cast, "within": within, "line_of_sight": line_of_sight}
    for name, given in wanted.items():
        _require(given is not None, isinstance(thing, World), name, "a World")
    asked = [
        queries.run_query(thing, name, given, arena) for name, given in wanted.items() if given is not None
    ]
    places = [query.places for query in asked] + ([cast.rays.origins] if cast else [])
    region = view_of(scene, view, np.concatenate(places) if places else None)

    # Draw the bodies, then the index around them, then what they touch, then the queries.
    axes = drawing.new_axes(region) if ax is None else ax
    canvas = drawing.Canvas(axes, region, isinstance(thing, Level) if y_down is None else y_down)
    count = int(scene.shown.sum())
    canvas.notes.append(counted(count, "wall") if is_bsp else counted(count, "body", "bodies"))
    if shapes:
        bodies.draw_shapes(canvas, scene, colors)
    if boxes:
        bodies.draw_boxes(canvas, scene)
    if joints and scene.joints is not None and len(scene.joints):
        bodies.draw_joints(canvas, scene.joints)
    if isinstance(thing, Grid) and _is_on(cells):
        indexes.draw_cells(canvas, thing)
    elif isinstance(thing, SweepAndPrune) and _is_on(cells):
        indexes.draw_sweep(canvas, thing)
    elif cells:
        indexes.draw_cells(canvas, Grid(scene.boxes[scene.shown], scene.cell_size))
    if is_tree and _is_on(nodes):
        indexes.draw_nodes(canvas, thing, depth)
    if is_bsp and _is_on(lines):
        indexes.draw_split_lines(canvas, thing, depth)
    if pairs and (found := _within_limit(canvas, scene.pairs, max_pairs)) is not None:
        bodies.draw_pairs(canvas, scene, found)
    if isinstance(contacts, Contacts):
        bodies.draw_contacts(canvas, scene, contacts)
    elif contacts and (found := _within_limit(canvas, scene.contacts, max_pairs)) is not None:
        bodies.draw_contacts(canvas, scene, found)
    if marked is not None:
        queries.draw_found(canvas, scene, marked)
    for query in asked:
        queries.draw_query(canvas, scene, query)
    if cast:
        queries.draw_cast(canvas, cast)
    canvas.finish(scene.name, legend)
    return axes


def _within_limit(canvas: "Canvas", find: Any, max_pairs: int) -> Any:
    """What `find` gives, or None and a note. A scene with too many pairs is the one most worth a look."""
    try:
        return find(max_pairs=max_pairs)
    except TooManyPairs:
        if (note := f"over {max_pairs:,} pairs (not drawn)") not in canvas.notes:
            canvas.notes.append(note)
        return None


def _is_on(switch: bool | None) -> bool:
    return switch is None or bool(switch)


def _require(wanted: bool | None, possible: bool, name: str, subject: str) -> None:
    if wanted and not possible:
        raise TypeError(f"{name} is for {subject}; leave it out")


def _cast(scene: Scene, rays: Any, hits: RayHits | Hits | None) -> queries.Cast | None:
    if rays is None and hits is None:
        return None
    if not isinstance(rays, tuple | list) or len(rays) not in (2, 3):
        raise TypeError("rays must be (origins, directions) or (origins, directions, max_distance)")
    checked = as_rays(rays[0], rays[1], rays[2] if len(rays) == 3 else math.inf)
    if hits is None:
        hits = scene.raycast(*rays)
    if not isinstance(hits, RayHits | Hits):
        raise TypeError(f"hits is a {type(hits).__name__}; give what raycast returned")
    shape = hits.indices.shape if isinstance(hits, RayHits) else (len(hits),)
    if math.prod(shape) != len(checked.limits):
        raise ValueError(f"hits has shape {shape}; give those of rays, in shape {checked.shape}")
    return queries.Cast(checked, hits)


def view_of(scene: Scene, view: ArrayLike | None, points: Floats | None = None) -> Floats:
    """`view` once checked, or else a region with a margin around the bodies and `points`."""
    if view is not None:
        given = as_boxes(view, "view")
        if len(given) != 1 or (given[0, 2:] <= given[0, :2]).any():
            raise ValueError("view must be one box of xmin, ymin, xmax, ymax, with a width and a height")
        return given[0].copy()
    corners = scene.boxes[scene.shown].reshape(-1, 2)
    if points is not None:
        corners = np.concatenate([corners, points])
    low, high = (corners.min(axis=0), corners.max(axis=0)) if len(corners) else (np.zeros(2), np.ones(2))
    # matplotlib cannot tell apart limits that are closer than this.
    least = max(1e-10 * np.abs([low, high]).max(), 1e-100)
    longer = max((high - low).max() or 1.0, least)
    half = np.maximum(high - low, _NARROWEST * longer) / 2 + _MARGIN * longer
    return np.concatenate([(low + high) / 2 - half, (low + high) / 2 + half])
