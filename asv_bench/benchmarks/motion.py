"""Motion: a settled pile beside Box2D and pymunk, a small game, bouncing balls, bullets and characters."""

import itertools

import numpy as np

import mini2d
from benchmarks.common import require

DT, GRAVITY, FRICTION, RADIUS, ROWS = 1 / 60, (0, -10), 0.3, 0.5, 100


def box(width):
    """The centres and half sizes of a floor and two walls."""
    return [((width / 2, -1), (width / 2 + 2, 1)), ((-1, ROWS), (1, ROWS)), ((width + 1, ROWS), (1, ROWS))]


def stacked(n):
    """Centres and radii of equal circles, `ROWS` deep and a little apart, and their box."""
    columns = n // ROWS
    row, column = np.divmod(np.arange(n), columns)
    centres = np.column_stack([1.05 * (column + 0.5 * (row % 2)) + 0.55, 0.92 * row + 0.55])
    centres += np.random.default_rng(0).uniform(-0.015, 0.015, (n, 2))
    return centres, np.full(n, RADIUS), box(1.05 * columns + 0.6)


def poured(n):
    """Circles of mixed radii that fall from a loose cloud, in random order, and their box."""
    rng, columns, pitch = np.random.default_rng(0), n // 125, 2.5 * RADIUS
    radii = rng.uniform(0.6, 1.2, n) * RADIUS
    cells = np.column_stack(np.divmod(rng.permutation(n), columns)[::-1])
    centres = (cells + 0.5) * pitch + rng.uniform(-1, 1, (n, 2)) * (pitch / 2 - radii)[:, None]
    return centres, radii, box(columns * pitch)


class Pile:
    """Circles that have fallen into a box."""

    params = ([1_000, 10_000],)
    param_names = ("bodies",)
    scene = staticmethod(stacked)

    def setup(self, n, steps=120, scene=None):
        centres, self.radii, walls = (scene or self.scene)(n)
        self.build(centres, walls)
        for _ in range(steps):
            self.time_step(n)

    def build(self, centres, walls):
        require("World.step")
        self.world = mini2d.World(GRAVITY)
        for centre, half_size in walls:
            self.world.add_boxes(centre, half_size, static=True, friction=FRICTION)
        self.circles = self.world.add_circles(centres, self.radii, friction=FRICTION)

    def centres(self):
        return self.world.position[self.circles]

    def time_step(self, n):
        self.world.step(DT)

    def track_overlap(self, n):
        """The mean overlap of the circles that touch, in percent of a diameter."""
        centres = self.centres()
        i, j = mini2d.radius_pairs(centres, 2 * self.radii.max()).T
        overlaps = 1 - np.hypot(*(centres[i] - centres[j]).T) / (self.radii[i] + self.radii[j])
        return 100 * overlaps[overlaps >= 0].mean()


class PouredPile(Pile):
    """Circles of mixed radii, whose ids say nothing of where they lie."""

    scene = staticmethod(poured)


class PileBox2D(Pile):
    """Rotation locked, 4 substeps, no sleeping, one thread."""

    params = ([1_000],)

    def build(self, centres, walls):
        try:
            import pyb2d3 as b2
        except ImportError:
            raise NotImplementedError("pyb2d3 is not installed") from None
        self.world = b2.World(gravity=GRAVITY)
        surface = b2.shape_def(material=b2.surface_material(friction=FRICTION))
        for centre, half_size in walls:
            self.world.create_static_body(position=centre).create_shape(surface, b2.box(*half_size))
        self.circles = [
            self.world.create_dynamic_body(position=tuple(centre), fixed_rotation=True, enable_sleep=False)
            for centre in centres.tolist()
        ]
        for body, radius in zip(self.circles, self.radii.tolist(), strict=True):
            body.create_shape(surface, b2.circle(radius=radius))

    def centres(self):
        return np.array([(body.position[0], body.position[1]) for body in self.circles])

    def time_step(self, n):
        self.world.step(DT, 4)


class PilePymunk(PileBox2D):
    """Rotation locked, its default 10 iterations, and a slop of 1% of a diameter."""

    def build(self, centres, walls):
        try:
            import pymunk
        except ImportError:
            raise NotImplementedError("pymunk is not installed") from None
        self.world = space = pymunk.Space()
        space.gravity, space.collision_slop = GRAVITY, 0.02 * RADIUS
        shapes = [
            pymunk.Poly.create_box_bb(space.static_body, pymunk.BB(x - w, y - h, x + w, y + h))
            for (x, y), (w, h) in walls
        ]
        self.circles = [pymunk.Body(1, float("inf")) for _ in centres]
        for body, centre, radius in zip(self.circles, centres.tolist(), self.radii.tolist(), strict=True):
            body.position = centre
            shapes.append(pymunk.Circle(body, radius))
        for shape in shapes:
            shape.friction = FRICTION**0.5  # pymunk multiplies the two
        space.add(*self.circles, *shapes)

    def time_step(self, n):
        self.world.step(DT)


def caves(world, side):
    """Add a walled map of 16-pixel tiles, and return the centres of its open ones, shuffled."""
    rng = np.random.default_rng(0)
    solid = np.kron(rng.random((side // 2, side // 4)) < 0.2, np.ones((2, 4), bool))
    solid[[0, -1]] = solid[:, [0, -1]] = True
    world.add_tiles(solid, 16, friction=0.5)
    return rng.permutation(np.argwhere(~solid)[:, ::-1] * 16.0 + 8)


class Balls:
    """Balls that bounce round a tile map, and off each other. As bullets they go ten times as fast."""

    params = ([20, 10_000], [False, True])
    param_names = ("bodies", "bullet")

    def setup(self, n, bullet, package=mini2d, trigger=False):
        require("World.step")
        self.world = package.World()
        velocity = np.random.default_rng(1).normal(0, 600 if bullet else 60, (n, 2))
        self.world.add_circles(
            caves(self.world, 400)[:n], 3, velocity=velocity, restitution=1, bullet=bullet, trigger=trigger
        )
        self.time_step(n, bullet)

    def time_step(self, n, bullet):
        self.world.step(DT)


class Characters:
    """Characters that walk and fall in a tile map."""

    params = ([1, 10_000],)
    param_names = ("characters",)

    def setup(self, n, package=mini2d):
        require("World.step")
        self.world = package.World()
        self.ids = self.world.add_boxes(caves(self.world, 400)[:n], (5, 7), mass=np.inf)
        walks = np.random.default_rng(1).uniform((-3, -6), (3, -6), (8, n, 2))
        self.walks = itertools.cycle(walks)
        for _ in range(20):
            self.time_move_and_slide(n)

    def time_move_and_slide(self, n):
        self.world.move_and_slide(self.ids, next(self.walks))
