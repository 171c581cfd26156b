"""Scenes for the tests of motion, at any scale, place and heading."""

import numpy as np
import pytest

from mini2d import World

DT = 1 / 60
SHAPES = ["box", "circle", "capsule", "polygon"]


class Stage:
    """A world that is built and read in plain units, with y up, but lives at another scale and place."""

    def __init__(self, scale=1.0, origin=(0, 0), turn=((1, 0), (0, 1)), gravity=(0, 0)):
        self.scale, self.origin, self.turn = scale, np.array(origin, float), np.array(turn, float)
        self.world = World(self.vector(gravity))

    def vector(self, plain):
        return self.scale * np.asarray(plain, float) @ self.turn

    def plain(self, vector):
        return vector @ self.turn.T / self.scale

    def _options(self, body):
        return {k: self.vector(v) if k in ("velocity", "one_way") else v for k, v in body.items()}

    def boxes(self, centre, half_size, **body):
        half_size = np.abs(self.vector(half_size))
        return self.world.add_boxes(self.origin + self.vector(centre), half_size, **self._options(body))

    def circles(self, centre, radius, **body):
        return self.world.add_circles(
            self.origin + self.vector(centre), self.scale * radius, **self._options(body)
        )

    def polygon(self, pivot, vertices, **body):
        pivot = self.origin + self.vector(pivot)
        return self.world.add_polygons(pivot, self.vector(vertices), **self._options(body))

    def body(self, shape, centre, **body):
        """A shape that reaches 0.5 above and below its centre."""
        if shape == "box":
            return self.boxes(centre, (0.3, 0.5), **body)
        if shape == "circle":
            return self.circles(centre, 0.5, **body)
        if shape == "capsule":
            return self.polygon(centre, [(0, -0.2), (0, 0.2)], radius=0.3 * self.scale, **body)
        return self.polygon(centre, [(-0.3, -0.5), (0.3, -0.5), (0.45, 0.1), (0, 0.5), (-0.45, 0.1)], **body)

    def floor(self, **body):
        return self.boxes((0, -1), (500, 1), static=True, **body)

    def tiles(self, count, **body):
        """Two rows of separate unit boxes, from x = -2 on, with their top at y = 0."""
        centres = [(x - 1.5, y) for x in range(count) for y in (-1.5, -0.5)]
        return self.boxes(np.random.default_rng(0).permutation(centres), (0.5, 0.5), static=True, **body)

    def position(self, ids):
        return self.plain(self.world.position[ids] - self.origin).squeeze()

    def velocity(self, ids):
        return self.plain(self.world.velocity[ids]).squeeze()

    def run(self, steps):
        return [self.world.step(DT) for _ in range(steps)]

    def slide(self, ids, displacement, **options):
        return self.world.move_and_slide(ids, self.vector(displacement), self.vector((0, 1)), **options)


SETTINGS = {
    "metres": {},
    "pixels, y down": {"scale": 32.0, "origin": (640, 480), "turn": ((1, 0), (0, -1))},
    "tiny, on a wall": {"scale": 1e-4, "turn": ((0, 1), (-1, 0))},
    "far away": {"scale": 0.7, "origin": (3e6 + 0.1, -7e6), "turn": ((0, -1), (1, 0))},
}
everywhere = pytest.mark.parametrize("setting", SETTINGS.values(), ids=SETTINGS)
every_shape = pytest.mark.parametrize("shape", SHAPES)


def near(expected, tolerance=1e-6):
    return pytest.approx(np.array(expected, float), abs=tolerance)


def kinetic_energy(world, ids):
    return 0.5 * (world.mass[ids] * (world.velocity[ids] ** 2).sum(axis=1)).sum()


def add_room(world, half, thickness=0.0):
    """Four static walls round a square."""
    reach = half + thickness
    centres = [(-reach, 0), (reach, 0), (0, -reach), (0, reach)]
    long, short = half + 2 * thickness, thickness
    return world.add_boxes(centres, [(short, long)] * 2 + [(long, short)] * 2, static=True)


def lattice(side, spacing):
    return (np.argwhere(np.ones((side, side))) - (side - 1) / 2) * spacing


def snapshot(world):
    """All of a world's state, comparable bit for bit."""
    return {name: array.tobytes() for name, array in world._to_arrays().items()}
