"""The questions that a game asks about shapes and lines, one at a time and in batches."""

import numpy as np

import mini2d
from benchmarks.calls import BALLS, RADIUS, small_world
from benchmarks.contacts import drifting
from benchmarks.harness import beside, peers, require, same_pairs

BUILDING = np.array([(-3, -0.3), (3, -0.3), (3, 2), (-3, 2)])
BATCH = 10_000


def places(count):
    """Just over the row of balls."""
    return np.random.default_rng(0).uniform((-12, 0.4), (-6, 0.7), (count, 2))


def questions(world, at):
    return {
        "overlap": lambda: world.overlap(at, BUILDING).indices,
        "shape_cast": lambda: world.shape_cast(at, BUILDING, (0, 30)).indices,
        "raycast_all": lambda: world.raycast_all(at, (1, 0), 18).indices,
        "line_of_sight": lambda: world.line_of_sight(at, (0, 40)),
        "sector": lambda: world.within(at, 6, direction=(1, 1), half_angle=0.9).indices,
    }


class SmallWorld:
    params = (("overlap", "shape_cast", "raycast_all", "line_of_sight", "sector"), (1, BATCH))
    param_names = ("call", "queries")

    def setup(self, name, count):
        require("World.overlap")
        self.call = questions(small_world(), places(count))[name]
        self.call()

    def time_call(self, name, count):
        self.call()


class LargeWorld:
    """10,000 questions to 100,000 circles, half of them static."""

    def setup(self):
        require("World")
        radius, positions = drifting(100_000)
        self.world = mini2d.World()
        self.ids = self.world.add_circles(positions[0], radius, static=np.arange(100_000) % 2)[::10]
        self.points, self.moves = positions[3][::10] + 40, 20 * (positions[1] - positions[0])[::10]
        for method in (self.time_within, self.time_nearest, self.time_sweep):
            method()

    def time_within(self):
        self.world.within(self.points, 50)

    def time_nearest(self):
        self.world.nearest(self.points, 5)

    def time_sweep(self):
        self.world.sweep(self.ids, self.moves)


def pymunk_questions(walls, points):
    import pymunk

    space, anything = pymunk.Space(), pymunk.ShapeFilter()
    peers.pymunk_walls(space, walls)
    for place in BALLS:
        peers.pymunk_circle(space, place, RADIUS)
    body = pymunk.Body(body_type=pymunk.Body.KINEMATIC)
    probe = pymunk.Poly(body, BUILDING.tolist())

    def overlap(point):
        body.position = point
        return space.shape_query(probe)

    return {
        "overlap": lambda: [overlap(point) for point in points],
        "raycast_all": lambda: [space.segment_query((x, y), (x + 18, y), 0, anything) for x, y in points],
    }


def race_points_in_polygons():
    """Boxes from mini2d and the exact test from shapely, beside shapely's tree."""
    import shapely

    rng = np.random.default_rng(0)
    regions = shapely.buffer(shapely.points(rng.uniform(0, 100, (2000, 2))), 1.2)
    points = rng.uniform(0, 100, (200_000, 2))
    shapely.prepare(regions)

    def ours():
        pairs = mini2d.overlap_pairs(points, shapely.bounds(regions))
        return pairs[shapely.intersects_xy(regions[pairs[:, 1]], points[pairs[:, 0]])]

    def theirs():
        return shapely.STRtree(shapely.points(points)).query(regions, "intersects")[::-1].T

    assert same_pairs(ours(), theirs())
    yield beside("200,000 points in 2,000 polygons", None, ours, "shapely", theirs, laps=3)


def race_pymunk():
    """Shape tests and piercing rays, beside pymunk."""
    world = small_world()
    walls = world.bounds(world.ids[world.static[:]])
    for count, floor, pace in ((1, 1, {"laps": 8, "repeats": 200}), (BATCH, 10, {"laps": 2})):
        ours = questions(world, places(count))
        for name, theirs in pymunk_questions(walls, places(count).tolist()).items():
            assert len(ours[name]()) == sum(map(len, theirs()))
            yield beside(f"{name}, {count:,}", floor, ours[name], "pymunk", theirs, unit="µs", **pace)


def race_batches():
    """A query in a batch, beside one in a loop."""
    world = small_world()
    batch, singles = (
        questions(world, places(BATCH)),
        [questions(world, tuple(p)) for p in places(500).tolist()],
    )
    for name, call in batch.items():
        loop = [single[name] for single in singles]
        floor = 10 if name in ("overlap", "raycast_all") else None
        pace = {"per": (BATCH, len(loop)), "unit": "µs"}
        yield beside(f"{name}, each of a batch", floor, call, "a loop", lambda: [f() for f in loop], **pace)  # noqa: B023
