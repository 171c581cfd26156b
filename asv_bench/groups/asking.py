"""Shape tests and piercing rays beside pymunk, and points in polygons beside shapely."""

import numpy as np
from benchmarks.asking import BATCH, BUILDING, places, questions
from benchmarks.calls import BALLS, RADIUS, small_world
from harness import beside, peers, same_pairs

import mini2d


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


def points_in_polygons():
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
    return beside("200,000 points in 2,000 polygons", None, ours, "shapely", theirs, laps=3)


def rows():
    world = small_world()
    walls = world.bounds(world.ids[world.static[:]])
    for count, floor, pace in ((1, 1, {"laps": 8, "repeats": 200}), (BATCH, 10, {"laps": 2})):
        ours = questions(world, places(count))
        for name, theirs in pymunk_questions(walls, places(count).tolist()).items():
            assert len(ours[name]()) == sum(map(len, theirs()))
            yield beside(f"{name}, {count:,}", floor, ours[name], "pymunk", theirs, unit="µs", **pace)
    batch, singles = (
        questions(world, places(BATCH)),
        [questions(world, tuple(p)) for p in places(500).tolist()],
    )
    for name, call in batch.items():
        loop = [single[name] for single in singles]
        floor = 10 if name in ("overlap", "raycast_all") else None
        pace = {"per": (BATCH, len(loop)), "unit": "µs"}
        yield beside(f"{name}, each of a batch", floor, call, "a loop", lambda: [f() for f in loop], **pace)  # noqa: B023
    yield points_in_polygons()
