"""Where a map's cells and objects lie on the screen, and the convex pieces of its shapes."""

import contextlib
import functools
import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mini2d._runtime.types import Floats, Ints
from mini2d.io._tiled.documents import Node

MAX_POLYGON_VERTICES = 100_000
MAX_CROSSED_VERTICES = 2000  # of a polygon that crosses itself, whose sides are compared in pairs
MAX_CROSSINGS = 10_000

UNIT_SQUARE = np.array([[0.0, 0.0], [1.0, 0.0], [1.0, 1.0], [0.0, 1.0]])
# Half of a round outline. Its 32 sides stay within 0.5% of the radius.
_ARC = np.column_stack([wave(np.linspace(0, math.pi, 17)) for wave in (np.sin, np.cos)]).round(15)


# Places on the screen


class Affine(NamedTuple):
    matrix: Floats
    shift: Floats

    def __call__(self, points: ArrayLike) -> Floats:
        return np.asarray(points) @ self.matrix.T + self.shift

    def after(self, first: "Affine") -> "Affine":
        return Affine(self.matrix @ first.matrix, self(first.shift))


IDENTITY = Affine(np.eye(2), np.zeros(2))


def rotation(degrees: float) -> Floats:
    """From +x toward +y, which on the screen is clockwise. Quarter turns are exact."""
    cos, sin = math.cos(math.radians(degrees % 360)), math.sin(math.radians(degrees % 360))
    if degrees % 90 == 0:
        cos, sin = round(cos), round(sin)
    return np.array([[cos, -sin], [sin, cos]], np.float64)


def placement(node: Node, project: Affine) -> Affine:
    """From an object's own coordinates to the screen. It is projected first, and turned on the screen."""
    return Affine(rotation(node.number("rotation", 0)) @ project.matrix, project(node.pair("x", "y")))


class CellGrid:
    """A map's lattice of cells.

    `project` takes an object's saved position to the screen. `outline` is a cell's shape, and `foot` the
    point on which the bottom left corner of a tile's image stands, both from the cell's centre.
    """

    def __init__(self, node: Node) -> None:
        kinds = ("orthogonal", "isometric", "oblique", "staggered", "hexagonal")
        self.orientation = node.choice("orientation", kinds)
        self.is_staggered = self.orientation in ("staggered", "hexagonal")
        self.tile_size = node.integer("tilewidth", minimum=1), node.integer("tileheight", minimum=1)
        width, height = self.tile_size
        self.project = IDENTITY
        # `steps` has the move from one column to the next, and from one row to the next.
        self.steps = np.diag([float(width), float(height)])
        if self.is_staggered:
            self._stagger(node)
            return
        if self.orientation == "isometric":
            self.steps = np.array([[width, height], [-width, height]]) / 2
            self.project = Affine(self.steps.T / height, np.array([node.integer("height", 0) * width / 2, 0]))
        elif self.orientation == "oblique":
            skew_x, skew_y = node.pair("skewx", "skewy")
            self.steps = np.array([[width, skew_y], [skew_x, height]])
            self.project = Affine(self.steps.T / self.tile_size, np.zeros(2))
        self.outline = (UNIT_SQUARE - 0.5) @ self.steps
        self.foot = np.array([-width, height]) / 2 if self.orientation == "isometric" else self.outline[3]
        self._first_center = self.project.shift - self.outline[0]

    def _stagger(self, node: Node) -> None:
        """Staggered diamonds are hexagons whose sides along the staggered axis have no length."""
        self._axis = "xy".index(node.choice("staggeraxis", ("x", "y"), "y"))
        self._shifted = ("even", "odd").index(node.choice("staggerindex", ("even", "odd"), "odd"))
        side = node.integer("hexsidelength", 0) if self.orientation == "hexagonal" else 0
        # Tiled keeps corners on whole pixels, so an odd size loses one.
        slope = max(self.tile_size[self._axis] - side, 0) // 2
        along, across = slope + side / 2, self.tile_size[1 - self._axis] // 2
        tip = [(side / 2, -across), (along, 0), (side / 2, across)]
        order = [self._axis, 1 - self._axis]
        self.outline = np.vstack([tip, np.negative(tip)])[:, order]
        self.steps = np.diag(np.array([slope + side, 2.0 * across])[order])
        self._first_center = np.array([along, across])[order]
        self.foot = self._first_center * [-1, 1]

    def centers(self, cells: Ints | Floats) -> Floats:
        centers = cells @ self.steps + self._first_center
        if self.is_staggered:
            other = 1 - self._axis
            centers[:, other] += (cells[:, self._axis] % 2 == self._shifted) * self.steps[other, other] / 2
        return centers


# Shapes


class Piece(NamedTuple):
    """A convex core around its centre, plus a radius: one point is a circle, and two are a capsule."""

    center: Floats
    points: Floats
    radius: float


@dataclass(eq=False)
class Figure:
    """A shape in its own coordinates. `points` are its vertices, or the corners of its frame."""

    kind: str
    points: Floats

    def placed(self, place: Affine, keeps_round: bool) -> list[Piece]:
        """Its pieces on the screen. Round shapes become polygons if squashed, or unless `keeps_round`."""
        if keeps_round and self.kind in ("ellipse", "capsule") and self.convex:
            core, radii = self._core()
            axes = place.matrix * radii
            (across, skew), (_, down) = axes.T @ axes
            if abs(across - down) + abs(skew) <= 1e-9 * across:
                return [_piece(core, place, math.sqrt(across))]
        return [_piece(points, place, 0.0) for points in self.convex]

    def _core(self) -> tuple[Floats, Floats]:
        """An ellipse's centre or a capsule's segment, and the radii around it."""
        center, half = self.points[2] / 2, np.abs(self.points[2]) / 2
        if self.kind == "ellipse" or half[0] == half[1]:
            return center[None], half
        return center + np.outer([1, -1], half - half.min()), np.full(2, half.min())

    @functools.cached_property
    def convex(self) -> list[Floats]:
        """Its convex pieces, with round outlines as polygons. Markers have none."""
        if self.kind in ("point", "text") or not len(self.points) or (self.points == self.points[0]).all():
            return []
        if self.kind == "polygon":
            return _convex_pieces(self.points)
        if self.kind == "polyline":
            sides = np.stack([self.points[:-1], self.points[1:]], axis=1)
            return list(sides[(sides[:, 0] != sides[:, 1]).any(axis=1)])
        if self.kind != "cell" and not self.points[2].all():  # a frame with no width or no height is a line
            return [self.points[::2]]
        if self.kind in ("cell", "rectangle"):
            return [self.points]
        core, radii = self._core()
        arc = (_ARC if core[0, 1] == core[-1, 1] else _ARC[:, ::-1]) * radii
        return [np.vstack([core[0] + arc, core[-1] - arc])]


def _piece(points: Floats, place: Affine, radius: float) -> Piece:
    center = (points.min(axis=0) + points.max(axis=0)) / 2
    return Piece(place(center), (points - center) @ place.matrix.T, radius)


def shape_of(node: Node) -> str | None:
    """The shape that an object states. Rectangles state none."""
    flagged = (kind for kind in ("ellipse", "capsule", "point") if node.flag(kind))
    return next((kind for kind in ("polygon", "polyline", "text") if node.has(kind)), next(flagged, None))


def read_figure(node: Node, kind: str) -> Figure:
    if kind not in ("polygon", "polyline"):
        return Figure(kind, UNIT_SQUARE * node.pair("width", "height"))
    corners = node.children(kind)
    if kind == "polygon" and len(corners) > MAX_POLYGON_VERTICES:
        raise ValueError(
            f"a polygon has {len(corners):,} vertices, over the limit of {MAX_POLYGON_VERTICES:,}"
        )
    points = [(corner.number("x"), corner.number("y")) for corner in corners]
    return Figure(kind, np.array(points).reshape(-1, 2))


# Polygons


def _cross(first: Floats, second: Floats) -> Floats:
    return first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0]


def _convex_pieces(outline: Floats) -> list[Floats]:
    """Pieces that cover what Tiled fills. An outline with no area gives its sides, as pairs of points."""
    from mini2d._geometry.decompose import decompose

    points = outline[(outline != np.roll(outline, 1, axis=0)).any(axis=1)]
    if len(points) < 3:
        return [points] if len(points) else []
    with contextlib.suppress(ValueError):
        if pieces := decompose(points):
            return pieces
    if len(points) > MAX_CROSSED_VERTICES:
        raise ValueError(
            f"a polygon that crosses itself has {len(points):,} vertices, "
            f"over the limit of {MAX_CROSSED_VERTICES:,}"
        )
    ends = np.roll(points, -1, axis=0)
    pieces = _trapezoids(points, ends, np.union1d(points[:, 1], _crossing_heights(points, ends)))
    return pieces or list(np.stack([points, ends], axis=1))


def _crossing_heights(starts: Floats, ends: Floats) -> Floats:
    """The y of each place where two sides cross."""
    low, high = np.minimum(starts, ends), np.maximum(starts, ends)
    reaches = (low[:, None, 0] <= high[:, 0]) & (low[:, None, 1] <= high[:, 1])
    first, second = np.nonzero(np.triu(reaches & reaches.T, 1))

    def lean(side: Ints, other: Ints) -> tuple[Floats, Floats]:
        """How far the two ends of `side` lie to the left of `other`, times its length."""
        along = ends[other] - starts[other]
        return _cross(along, starts[side] - starts[other]), _cross(along, ends[side] - starts[other])

    before, after = lean(first, second)
    straddle = np.maximum(np.sign(before) * np.sign(after), np.prod(np.sign(lean(second, first)), axis=0))
    cross = straddle < 0
    if np.count_nonzero(cross) > MAX_CROSSINGS:
        raise ValueError(f"a polygon crosses itself more than the limit of {MAX_CROSSINGS:,} times")
    share, side = before[cross] / (before[cross] - after[cross]), first[cross]
    return starts[side, 1] + share * (ends - starts)[side, 1]


def _trapezoids(starts: Floats, ends: Floats, heights: Floats) -> list[Floats]:
    """The even-odd fill. Between two heights no sides cross, so they pair up from the left."""
    downward = (starts[:, 1] < ends[:, 1])[:, None]
    tops, bottoms = np.where(downward, starts, ends), np.where(downward, ends, starts)

    def x_at(sides: Ints | list[int], y: float) -> Floats:
        top, bottom = tops[sides], bottoms[sides]
        share = (y - top[:, 1]) / (bottom[:, 1] - top[:, 1])
        return top[:, 0] * (1 - share) + bottom[:, 0] * share

    pieces = []
    open_since: dict[tuple[int, int], float] = {}  # the top of the piece between a left and a right side
    for y, next_y in itertools.pairwise([*heights, np.inf]):
        sides = np.flatnonzero((tops[:, 1] <= y) & (bottoms[:, 1] >= next_y))
        order = sides[np.argsort(x_at(sides, y) + x_at(sides, next_y), kind="stable")].tolist()
        spans = {span: open_since.pop(span, y) for span in zip(order[::2], order[1::2], strict=True)}
        # The pairs that remain have ended here.
        for span, since in open_since.items():
            upper, lower = np.sort(x_at(list(span), since)), np.sort(x_at(list(span), y))
            if upper[0] < upper[1] or lower[0] < lower[1]:
                pieces.append(np.column_stack([[*upper, *lower[::-1]], [since, since, y, y]]))
        open_since = spans
    return pieces
