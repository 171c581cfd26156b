"""`plot` and `animate`: they check the switches, choose the view, and call what draws each part."""

import base64
import copy
import importlib
import inspect
import io
import math
import os
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mini2d._inputs.arrays import as_count, as_real
from mini2d._inputs.rays import Rays, as_rays
from mini2d._migration import public
from mini2d._results.contacts import Contacts
from mini2d._results.hits import Hits
from mini2d._results.html import counted
from mini2d._results.queries import RayHits
from mini2d._runtime.files import replacing
from mini2d._runtime.limits import TooManyPairs, import_extra
from mini2d._runtime.types import Floats
from mini2d._search.bsp import BSP
from mini2d._search.indexes import BVH, Grid, KDTree, QuadTree, SweepAndPrune
from mini2d._viz.scene import scene_of
from mini2d._world.world import World
from mini2d.io._tiled.level import Layers, Level

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_FRAMES = 2000
_FASTEST = 50  # frames a second; viewers slow down a GIF that asks for more


def canvas_module() -> ModuleType:
    """Import what needs matplotlib, or say what to install."""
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
    page = canvas_module()
    from mini2d._viz import drawing

    # Check the switches and run the queries first, so that an error leaves the axes untouched.
    _require(arena is not None, isinstance(thing, World), "arena", "a World")
    _require(layers is not None, isinstance(thing, Level), "layers", "a Tiled level")
    scene = scene_of(thing, arena, layers)
    subject = scene.subject
    is_world, is_bsp = isinstance(subject, World), isinstance(thing, BSP)
    is_tree = isinstance(thing, QuadTree | KDTree | BVH)
    _require(nodes, is_tree, "nodes", "a QuadTree, KDTree or BVH")
    _require(lines, is_bsp, "lines", "a BSP")
    _require(pairs, not is_bsp, "pairs", "boxes, an index or a World")
    _require(contacts is not False, is_world, "contacts", "a World")
    depth = None if depth is None else as_count(depth, "depth")
    max_pairs = as_count(max_pairs, "max_pairs")
    colors = None if color is None else page.as_colors(color, len(scene.ids))
    asked = {"overlap": overlap, "shape_cast": shape_cast, "within": within, "line_of_sight": line_of_sight}
    queries = [_run_query(thing, name, given, arena) for name, given in asked.items() if given is not None]
    places = [points for query in queries for points in query.places()]
    marked = hits if rays is None and isinstance(hits, Hits) else None
    cast = None
    if marked is None and (rays is not None or hits is not None):
        cast = _cast_rays(subject, rays, hits, arena)
        places.append(cast.rays.origins)
    region = scene.view(view, *places)

    # Draw the bodies.
    axes = page.new_axes(region) if ax is None else ax
    canvas = page.Canvas(axes, region, isinstance(thing, Level) if y_down is None else y_down)
    count = int(scene.shown.sum())
    canvas.note(counted(count, "wall") if is_bsp else counted(count, "body", "bodies"))
    if shapes:
        drawing.draw_bodies(canvas, scene, colors)
    if boxes:
        drawing.draw_boxes(canvas, scene)
    if joints and len(scene.joints):
        drawing.draw_joints(canvas, scene.joints)

    # Draw the index around them. Its own structure is on unless it is switched off.
    if isinstance(thing, Grid) and (cells or cells is None):
        drawing.draw_cells(canvas, thing)
    elif isinstance(thing, SweepAndPrune) and (cells or cells is None):
        drawing.draw_sweep(canvas, thing)
    elif cells:
        cell_size = subject._store.cell_size if is_world else None
        drawing.draw_cells(canvas, Grid(scene.boxes[scene.shown], cell_size))
    if is_tree and (nodes or nodes is None):
        drawing.draw_nodes(canvas, thing, depth)
    if is_bsp and (lines or lines is None):
        drawing.draw_split_lines(canvas, thing, depth)

    # Draw what they touch. A scene with too many pairs is the one most worth a look, so that is no error.
    try:
        if pairs:
            find = subject.candidates if is_world else subject.pairs
            drawing.draw_pairs(canvas, scene, find(max_pairs=max_pairs))
        if contacts and not isinstance(contacts, Contacts):
            contacts = copy.copy(subject).collide(max_pairs=max_pairs)  # so that the world keeps its events
    except TooManyPairs:
        canvas.note(f"over {max_pairs:,} pairs (not drawn)")
    if isinstance(contacts, Contacts):
        drawing.draw_contacts(canvas, scene, contacts)

    # Draw the queries.
    if marked is not None:
        drawing.draw_found(canvas, scene, marked)
    for query in queries:
        drawing.DRAW_QUERY[query.name](canvas, scene, query.given, query.answer)
    if cast:
        drawing.draw_rays(canvas, cast.rays, cast.hits)
    canvas.finish(scene.name, legend)
    return axes


def _require(wanted: bool | None, possible: bool, name: str, subject: str) -> None:
    if wanted and not possible:
        raise TypeError(f"{name} is for {subject}; leave it out")


class _Query(NamedTuple):
    name: str
    given: dict[str, Any]  # every argument of the method
    answer: Any

    def places(self) -> list[Floats]:
        """Points that the view should take in."""
        names = self.given.keys() & {"position", "points", "starts", "ends"}
        return [np.asarray(self.given[name], float).reshape(-1, 2) for name in names]


def _run_query(thing: Any, name: str, arguments: Any, arena: int | None) -> _Query:
    """`arguments` are those of the world's method `name`, perhaps with a dictionary of keywords last."""
    _require(True, isinstance(thing, World), name, "a World")
    if not isinstance(arguments, tuple | list):
        raise TypeError(f"{name} must be a tuple of the arguments of World.{name}")
    method, keywords = getattr(thing, name), {"arena": arena or 0}
    if arguments and isinstance(arguments[-1], dict):
        arguments, keywords = arguments[:-1], keywords | arguments[-1]
    call = inspect.signature(method).bind(*arguments, **keywords)
    call.apply_defaults()
    return _Query(name, call.arguments, method(*call.args, **call.kwargs))


class _Cast(NamedTuple):
    rays: Rays
    hits: RayHits | Hits


def _cast_rays(subject: Any, rays: Any, hits: RayHits | Hits | None, arena: int | None) -> _Cast:
    """Check the rays, and cast them unless their hits are given."""
    if not isinstance(rays, tuple | list) or len(rays) not in (2, 3):
        raise TypeError("rays must be (origins, directions) or (origins, directions, max_distance)")
    checked = as_rays(rays[0], rays[1], rays[2] if len(rays) == 3 else math.inf)
    if hits is None:
        hits = subject.raycast(*rays) if arena is None else subject.raycast(*rays, arena=arena)
    if not isinstance(hits, RayHits | Hits):
        raise TypeError(f"hits is a {type(hits).__name__}; give what raycast returned")
    shape = hits.indices.shape if isinstance(hits, RayHits) else (len(hits),)
    if math.prod(shape) != len(checked.limits):
        raise ValueError(f"hits has shape {shape}; give those of rays, in shape {checked.shape}")
    return _Cast(checked, hits)


@public()
class Animation:
    """A finished GIF. It plays when it is the last line of a Jupyter cell."""

    def __init__(self, gif: bytes, frames: int) -> None:
        self._gif, self._frames = gif, frames

    def save(self, path: "str | os.PathLike[str]") -> None:
        """Write the GIF to `path`, which ends in .gif. If that fails, an old file stays whole."""
        if not os.fspath(path).lower().endswith(".gif"):
            raise ValueError(f"path is {os.fspath(path)!r}; give a name that ends in .gif")
        with replacing(path) as file:
            file.write(self._gif)

    def __len__(self) -> int:
        return self._frames

    def __repr__(self) -> str:
        return f"Animation({counted(self._frames, 'frame')}, {len(self._gif) / 1000:,.0f} kB)"

    def _repr_html_(self) -> str:
        return f'<img alt="{self!r}" src="data:image/gif;base64,{base64.b64encode(self._gif).decode()}">'


def animate(
    world: World,
    seconds: float = 2.0,
    *,
    dt: float = 1 / 60,
    fps: float = 20,
    update: Callable[[World, Contacts], object] | None = None,
    view: ArrayLike | None = None,
    **switches: Any,
) -> Animation:
    """Step a copy of `world` and film it. It needs matplotlib.

    Parameters
    ----------
    world : World
        It is not changed.
    seconds : float
        How much of the world's time to film.
    dt : float
        The length of a step.
    fps : float
        Frames for each second, from 0.01 to 50.
    update : callable, optional
        The game's own rules: `update(copy, contacts)` is called after each step.
    view : xmin, ymin, xmax, ymax, optional
        By default, the region around the bodies at the start.
    **switches
        Those of `plot`. One given as a function is called with the copy, for each frame's value.

    Returns
    -------
    Animation
        It plays in Jupyter, and `save(path)` writes it as a GIF.

    Examples
    --------
    >>> from mini2d import World
    >>> world = World(gravity=(0, -10))
    >>> floor = world.add_boxes((0, -1), (5, 1), static=True)
    >>> ball = world.add_circles((0, 2), 0.5, restitution=0.8)
    >>> len(animate(world, seconds=0.1, contacts=True))
    2
    """
    page = canvas_module()
    if not isinstance(world, World):
        raise TypeError(f"world is a {type(world).__name__}; give a World")
    seconds, dt, fps = as_real(seconds, "seconds", 0), as_real(dt, "dt", 1e-9), as_real(fps, "fps", 0.01)
    if fps > _FASTEST:
        raise ValueError(f"fps is {fps:g}; a GIF shows at most {_FASTEST} frames a second")
    count = max(round(seconds * fps), 1)
    if count > MAX_FRAMES:
        raise ValueError(f"that makes {count:,} frames; lower seconds or fps to make at most {MAX_FRAMES:,}")
    actor = copy.deepcopy(world)

    def current() -> dict[str, Any]:
        return {name: value(actor) if callable(value) else value for name, value in switches.items()}

    first_switches = current()
    region = scene_of(actor, first_switches.get("arena")).view(view)
    ax = page.film_axes(region)

    def later_frames() -> Iterator[Any]:
        for frame in range(1, count):
            for _ in range(round((frame - 1) / fps / dt), round(frame / fps / dt)):
                contacts = actor.step(dt)
                if update is not None:
                    update(actor, contacts)
            page.wipe(ax)
            yield page.photograph(plot(actor, ax, view=region, **current()))

    gif, first = io.BytesIO(), page.photograph(plot(actor, ax, view=region, **first_switches))
    delay = 10 * round(100 / fps)  # a GIF counts in hundredths of a second
    first.save(gif, "GIF", save_all=True, append_images=later_frames(), duration=delay, loop=0)
    return Animation(gif.getvalue(), count)
