"""Shapes as plain point lists, strategies that draw them, and naive geometry to check a World against."""

import math
from typing import NamedTuple

import numpy as np
import shapely
from hypothesis import strategies as st

from mini2d import World, decompose


class Body(NamedTuple):
    kind: str
    position: tuple
    points: list  # a box's half size, a capsule's half vector, or a polygon's outline
    radius: float
    angle: float

    def add_to(self, world, **options):
        at, first = np.array(self.position), np.array(self.points[0])
        options = {"radius": self.radius, "angle": self.angle, **options}
        if self.kind == "circle":
            return world.add_circles(at, **options).item()
        if self.kind == "box":
            return world.add_boxes(at, np.abs(first), **options).item()
        if self.kind == "capsule":
            return world.add_capsules(at - first, at + first, **options).item()
        return world.add_polygons(at, self.points, **options).item()

    def corners(self):
        """The core's points, from the pivot."""
        x, y = self.points[0]
        local = {
            "circle": [(0, 0)],
            "box": [(x, y), (-x, y), (-x, -y), (x, -y)],
            "capsule": [(x, y), (-x, -y)],
            "polygon": self.points,
        }[self.kind]
        cos, sin = round(math.cos(self.angle), 15), round(math.sin(self.angle), 15)
        return np.array(local, float) @ [[cos, sin], [-sin, cos]]

    def core(self):
        return hull(self.corners() + self.position)

    def shifted(self, shift):
        return self._replace(position=tuple(np.add(self.position, shift)))

    def scaled(self, scale):
        position, points = np.multiply(self.position, scale), np.multiply(self.points, scale)
        return self._replace(position=tuple(position), points=points.tolist(), radius=self.radius * scale)


def hull(points):
    return shapely.MultiPoint(points).convex_hull


def disc(point, radius=0.0):
    return Body("circle", tuple(point), [(0, 0)], radius, 0.0)


def random_body(rng, lattice, spread=4):
    """On a lattice, shapes are often degenerate and touch exactly, and all arithmetic is exact."""

    def numbers(low, high, *shape):
        return rng.integers(low, high + 1, shape).astype(float) if lattice else rng.uniform(low, high, shape)

    kind = rng.choice(["circle", "box", "capsule", "polygon"])
    points = numbers(-2, 2, rng.integers(1, 8), 2)
    if kind == "polygon":
        points = shapely.get_coordinates(hull(points))[:: rng.choice([-1, 1])]
    radius = float(numbers(0, 2)) * (kind == "circle" or rng.random() < 0.4)
    angle = rng.integers(-2, 3) * math.pi / 2 if lattice or rng.random() < 0.3 else rng.uniform(-7, 7)
    return Body(str(kind), tuple(numbers(-spread, spread, 2)), points.tolist(), radius, angle)


rngs = st.integers(0, 2**32).map(np.random.default_rng)


def crowd(rng, lattice, count, spread):
    world, bodies = World(), [random_body(rng, lattice, spread) for _ in range(count)]
    for body in bodies:
        body.add_to(world, static=bool(rng.integers(2)))
    return world, bodies


def compound_twins(rng):
    """A world of compounds and circles, one with a body for each piece, and the compound of each piece."""
    whole, apart, owners = World(), World(), []
    for _ in range(rng.integers(1, 30)):
        turns = np.arange(9) * 2 * np.pi / 9
        pieces = decompose(rng.uniform(0.5, 4, (9, 1)) * np.column_stack([np.cos(turns), np.sin(turns)]))
        place, options = rng.uniform(0, 30, 2), {"static": rng.random() < 0.4, "angle": rng.uniform(0, 7)}
        options["radius"] = rng.choice([0, 0.3])
        owners += whole.add_compounds(place, pieces, **options).tolist() * len(pieces)
        apart.add_polygons(place, pieces, **options)
        owners += whole.add_circles(place[::-1], 1).tolist()
        apart.add_circles(place[::-1], 1)
    return whole, apart, np.array(owners)


def separation(a, b):
    """The distance by shapely, or else minus the least overlap on any axis normal to two points of a core."""
    gap = a.core().distance(b.core())
    if gap < 1e-13:
        cores = a.corners() + a.position, b.corners() + b.position
        sides = np.concatenate([(core[:, None] - core).reshape(-1, 2) for core in cores] + [[(1.0, 0.0)]])
        sides = sides[sides.any(axis=1)]
        axes = sides[:, ::-1] * (1, -1) / np.hypot(*sides.T)[:, None]
        gap = -((cores[0] @ axes.T).max(axis=0) - (cores[1] @ axes.T).min(axis=0)).min()
    return gap - a.radius - b.radius


def gap_along(a, b, normal):
    """How far b lies beyond a in a direction."""
    front, back = ((a.corners() + a.position) @ normal).max(), ((b.corners() + b.position) @ normal).min()
    return back - front - a.radius - b.radius


def swept(body, motion):
    """All that a body covers on its way."""
    corners = body.corners()
    return Body("polygon", body.position, np.concatenate([corners, corners + motion]), body.radius, 0.0)


def same_worlds(first, second):
    """Whether two worlds would be saved as the same bytes."""
    one, other = ({key: array.tobytes() for key, array in w._to_arrays().items()} for w in (first, second))
    return one == other
