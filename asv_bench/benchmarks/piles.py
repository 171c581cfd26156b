"""Piles of circles that do not rotate: the time of a step, and how far the circles overlap."""

from functools import partial

import numpy as np

import mini2d
from benchmarks.harness import Row, beside, best_times, box2d, ready, require, sizes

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

    params = (sizes(1_000, 10_000),)
    param_names = ("bodies",)
    scene = staticmethod(stacked)

    def setup(self, n, steps=120, scene=None):
        centres, self.radii, walls = (scene or self.scene)(n)
        self.build(centres, walls)
        for _ in range(steps):
            self.time_step(n)

    def new_world(self):
        require("World.step")
        # A pile that sleeps would leave nothing to time.
        options = {"sleep": False} if hasattr(mini2d.World, "awake") else {}
        return mini2d.World(GRAVITY, **options)

    def build(self, centres, walls):
        self.world = self.new_world()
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


class _Box2DPile(Pile):
    def new_world(self):
        return box2d.World(GRAVITY, sleep=False)


class _PymunkPile(Pile):
    """Rotation locked, its default 10 iterations, and a slop of 1% of a diameter."""

    def build(self, centres, walls):
        import pymunk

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

    def centres(self):
        return np.array([body.position for body in self.circles])


BODIES = 10_000
SETTLING, RUN = 300, 20  # steps. A run is long enough to include the work that only some steps do.
MOST_OVERLAP = 2  # percent of a diameter


def step_times(*piles):
    return best_times(*(partial(pile.time_step, None) for pile in piles), laps=3, repeats=RUN)


def beside_peers(name, rivals, *setup):
    """`rivals` has the benchmark and the floor of each."""
    pile, case = ready(Pile, BODIES, *setup), f"{BODIES:,} {name}"
    others = [ready(benchmark, BODIES, *setup) for benchmark, _ in rivals.values()]
    (ours, *times), overlap = step_times(pile, *others), pile.track_overlap(None)
    yield Row(f"mean overlap, {case}", overlap, "budget", MOST_OVERLAP, 1, "%")
    for (peer, (_, floor)), other, theirs in zip(rivals.items(), others, times, strict=True):
        yield Row(f"mean overlap, {case}", overlap, peer, other.track_overlap(None), unit="%")
        yield Row(f"step, {case}", ours, peer, theirs, floor)


def race_tenfold():
    """A pile ten times as large, on one thread and on two."""
    counts = 10 * BODIES, BODIES
    large, small = (ready(Pile, n, SETTLING) for n in counts)
    ours, theirs = 1e6 * step_times(large, small) / counts
    case = f"{counts[0]:,} settled circles"
    yield Row(f"mean overlap, {case}", large.track_overlap(None), unit="%")
    yield Row(f"step per body, {case}", ours, f"{BODIES:,}", theirs, 1 / 1.5, "ns")

    def step_on(threads):
        mini2d.set_num_threads(threads)
        large.time_step(None)

    two, one = partial(step_on, 2), partial(step_on, 1)
    yield beside(f"step on two threads, {case}", 1.4, two, "one thread", one, laps=4, repeats=RUN // 2)


def race_peers():
    """Beside Box2D and pymunk."""
    rivals = {"Box2D": (_Box2DPile, 2)}
    yield from beside_peers("settled circles", rivals | {"pymunk": (_PymunkPile, None)}, SETTLING)
    yield from beside_peers("poured circles of mixed radii", rivals, 2 * SETTLING, poured)
