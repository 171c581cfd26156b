"""The shapes that objects are drawn with, and the convex pieces that they become."""

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mini2d._runtime.types import Floats
from mini2d.io._tiled.grids import UNIT_SQUARE, Affine, rotation
from mini2d.io._tiled.limits import MAX_POLYGON_VERTICES
from mini2d.io._tiled.node import Node
from mini2d.io._tiled.polygons import convex_pieces

# Half of a round outline. Its 32 sides stay within 0.5% of the radius.
_ARC = np.column_stack([wave(np.linspace(0, math.pi, 17)) for wave in (np.sin, np.cos)]).round(15)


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
            return convex_pieces(self.points)
        if self.kind == "polyline":
            sides = np.stack([self.points[:-1], self.points[1:]], axis=1)
            return list(sides[(sides[:, 0] != sides[:, 1]).any(axis=1)])
        if self.kind == "cell":
            return [self.points]
        if not self.points[2].all():  # a frame with no width or no height is a line
            return [self.points[::2]]
        if self.kind == "rectangle":
            return [self.points]
        core, radii = self._core()
        arc = (_ARC if core[0, 1] == core[-1, 1] else _ARC[:, ::-1]) * radii
        return [np.vstack([core[0] + arc, core[-1] - arc])]


def _piece(points: Floats, place: Affine, radius: float) -> Piece:
    center = (points.min(axis=0) + points.max(axis=0)) / 2
    return Piece(place(center), (points - center) @ place.matrix.T, radius)


def rectangle(size: Floats | tuple[float, float]) -> Figure:
    return Figure("rectangle", UNIT_SQUARE * size)


def shape_of(node: Node) -> str | None:
    """The shape that an object states. Rectangles state none."""
    flagged = (kind for kind in ("ellipse", "capsule", "point") if node.flag(kind))
    return next((kind for kind in ("polygon", "polyline", "text") if node.has(kind)), next(flagged, None))


def read_figure(node: Node) -> Figure:
    kind = shape_of(node) or "rectangle"
    if kind not in ("polygon", "polyline"):
        return Figure(kind, UNIT_SQUARE * node.pair("width", "height"))
    corners = node.children(kind)
    if kind == "polygon" and len(corners) > MAX_POLYGON_VERTICES:
        raise ValueError(
            f"a polygon has {len(corners):,} vertices, over the limit of {MAX_POLYGON_VERTICES:,}"
        )
    return Figure(
        kind, np.array([(corner.number("x"), corner.number("y")) for corner in corners]).reshape(-1, 2)
    )


def placement(node: Node, project: Affine) -> Affine:
    """From an object's own coordinates to the screen. It is projected first, and turned on the screen."""
    return Affine(rotation(node.number("rotation", 0)) @ project.matrix, project(node.pair("x", "y")))
