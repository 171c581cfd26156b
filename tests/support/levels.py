"""Seeded random levels: one ground, cut into bodies in several ways, at any scale, place and heading.

    ground = random_ground(seed)
    for cut in CUTS:
        stage = random_stage(seed)
        add_ground(stage, ground, cut)
        hero = stage.body(shape, (2, ground.top(2) + 0.5))

All is in plain units with y up, and a `Stage` maps them to its world. `stage.body` makes movers about 1 tall.
"""

import itertools
from typing import NamedTuple

import numpy as np
import pytest
from motion_scenes import SHAPES, Stage

from mini2d import decompose

CUTS = ["compound", "pieces", "columns", "tiles", "segments"]
MOVERS = [*SHAPES, "diamond", "rounded box", "compound"]
every_cut = pytest.mark.parametrize("cut", CUTS)
every_mover = pytest.mark.parametrize("shape", MOVERS)

SCALES = [1e-4, 0.37, 1.0, 16.0, 1e3]
# The eight ways to lay a level along the axes: mirrored or not, with y up, down or sideways.
TURNS = [
    np.diag(signs)[::order].astype(float)
    for signs in itertools.product((1, -1), repeat=2)
    for order in (1, -1)
]


class Ground(NamedTuple):
    """Column `k` runs from x = k to k + 1, and from `bottom` up to the line from `left[k]` to `right[k]`."""

    left: np.ndarray
    right: np.ndarray
    bottom: int

    @property
    def width(self):
        return len(self.left)

    def height(self, x):
        column = np.clip(np.floor(x).astype(int), 0, self.width - 1)
        return self.left[column] + (x - column) * (self.right - self.left)[column]

    def top(self, x, reach=0.5):
        """A height that is nowhere under the ground within `reach` of `x`."""
        near = slice(max(int(np.floor(x - reach)), 0), int(np.floor(x + reach)) + 1)
        return max(self.left[near].max(), self.right[near].max())

    @property
    def surface(self):
        """The corners of the top, from left to right."""
        columns = np.arange(self.width)
        points = np.stack([columns, self.left, columns + 1, self.right], axis=1).reshape(-1, 2)
        return points[np.r_[True, np.diff(points, axis=0).any(axis=1)]]

    @property
    def outline(self):
        return np.vstack([self.surface[::-1], [(0, self.bottom), (self.width, self.bottom)]])


def random_ground(seed, width=24, steepest=0.75, ledge=0.0, walls=0.0):
    """Flats and slopes of up to `steepest` rise a column, with steps of up to `ledge` between some of them.

    Odd seeds keep heights to a lattice, as a tile map does. The end columns are `walls` above all the rest.
    """
    rng = np.random.default_rng([seed, 1])
    runs = np.repeat(np.arange(width), rng.integers(1, 4, width))[:width]
    rises = (rng.uniform(-1, 1, width) * (rng.random(width) < 0.65))[runs]
    steps = rng.uniform(-1, 1, width) * (rng.random(width) < 0.3)
    if seed % 2:
        rises, steps = np.round(3 * rises) / 3, np.round(2 * steps) / 2
    heights = np.cumsum(np.column_stack([ledge * steps, steepest * rises]))
    left, right = heights[::2].copy(), heights[1::2].copy()
    if walls:
        left[[0, -1]] = right[[0, -1]] = heights.max() + walls
    return Ground(left, right, int(np.floor(heights.min())) - 2)


def _under(outline, height, sign):
    """The part of a convex outline that is under a height, or over it for the `sign` -1."""
    kept = []
    for (x, y), (next_x, next_y) in zip(outline, [*outline[1:], *outline[:1]], strict=True):
        if sign * y <= sign * height:
            kept.append((x, y))
        if min(y, next_y) < height < max(y, next_y):
            kept.append((x + (next_x - x) * (height - y) / (next_y - y), height))
    return kept


def pieces_of(ground, cut):
    """The convex outlines of a cut. Those of "segments" have two corners, and leave the ground hollow."""
    if cut == "segments":
        return list(np.stack([ground.outline, np.roll(ground.outline, -1, axis=0)], axis=1))
    if cut in ("compound", "pieces"):
        return decompose(ground.outline)
    columns = [
        [(x, ground.bottom), (x + 1, ground.bottom), (x + 1, right), (x, left)]
        for x, (left, right) in enumerate(zip(ground.left, ground.right, strict=True))
    ]
    if cut == "columns":
        return [np.array(column) for column in columns]
    return [
        np.array(_under(_under(column, y + 1, 1), y, -1))
        for column in columns
        for y in range(ground.bottom, int(np.ceil(max(column[2][1], column[3][1]) - 1e-9)))
    ]


def add_ground(stage, ground, cut, **body):
    """Add the ground as static bodies, in a shuffled order. Upright rectangles become boxes."""
    body, pieces = {"static": True} | body, pieces_of(ground, cut)
    if cut == "compound":
        return _add_compound(stage, (0, 0), pieces, **body)
    ids = []
    for number in np.random.default_rng(len(pieces)).permutation(len(pieces)):
        piece = pieces[number]
        low, high = piece.min(axis=0), piece.max(axis=0)
        if len(piece) == 4 and ((piece == low) | (piece == high)).all():
            ids.append(stage.boxes((low + high) / 2, (high - low) / 2, **body))
        else:
            ids.append(stage.polygon(piece[0], piece - piece[0], **body))
    return np.concatenate(ids)


def _add_compound(stage, pivot, pieces, **body):
    pivot, pieces = stage.origin + stage.vector(pivot), [stage.vector(piece) for piece in pieces]
    return stage.world.add_compounds(pivot, pieces, **stage._options(body))


def add_mover(stage, shape, centre, **body):
    """One of `MOVERS`. Each reaches 0.5 above and below its centre, and at most that to the sides."""
    if shape == "diamond":
        return stage.polygon(centre, [(0, -0.5), (0.3, 0), (0, 0.5), (-0.3, 0)], **body)
    if shape == "rounded box":
        return stage.boxes(centre, (0.2, 0.4), radius=0.1 * stage.scale, **body)
    if shape == "compound":
        legs, trunk = [(-0.25, -0.5), (0.25, -0.5), (0.25, 0), (-0.25, 0)], [(-0.4, 0), (0.4, 0), (0, 0.5)]
        return _add_compound(stage, centre, [legs, trunk], **body)
    return stage.body(shape, centre, **body)


def random_stage(seed, gravity=(0, 0)):
    """An empty stage with one of `SCALES` and `TURNS`. One in three is a million bodies' lengths away."""
    rng = np.random.default_rng([seed, 2])
    scale, turn = rng.choice(SCALES), TURNS[rng.integers(len(TURNS))]
    origin = scale * rng.choice([0, 30, 1e6]) * rng.uniform(-1, 1, 2)
    return Stage(scale, origin, turn, gravity)
