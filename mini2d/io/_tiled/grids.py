"""Where cells and objects lie on the screen, for each orientation of a map."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mini2d._runtime.types import Floats, Ints
from mini2d.io._tiled.documents import Node

UNIT_SQUARE = np.array([[0.0, 0.0], [1.0, 0.0], [1.0, 1.0], [0.0, 1.0]])


class Affine(NamedTuple):
    matrix: Floats
    shift: Floats

    def __call__(self, points: ArrayLike) -> Floats:
        return np.asarray(points) @ self.matrix.T + self.shift

    def after(self, first: "Affine") -> "Affine":
        return Affine(self.matrix @ first.matrix, self(first.shift))


def rotation(degrees: float) -> Floats:
    """From +x toward +y, which on the screen is clockwise. Quarter turns are exact."""
    cos, sin = math.cos(math.radians(degrees % 360)), math.sin(math.radians(degrees % 360))
    if degrees % 90 == 0:
        cos, sin = round(cos), round(sin)
    return np.array([[cos, -sin], [sin, cos]], np.float64)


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
        self.project = Affine(np.eye(2), np.zeros(2))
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
