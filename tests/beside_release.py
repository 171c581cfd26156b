"""Checks that released calls give the release's answers: `python tests/beside_release.py [SCENES]`.

Each scene is played on both packages from one seed. It needs the clone's history.
"""

import sys
from pathlib import Path

import numpy as np

import mini2d

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "asv_bench"))

INDEXES = "Grid", "BVH", "KDTree", "QuadTree", "SweepAndPrune", "BruteForce"


def random_boxes(rng, count):
    low, sizes = rng.uniform(0, 1 + count**0.5 * 3, (count, 2)), rng.exponential(1.5, (count, 2))
    sizes *= np.where(rng.random((count, 2)) < 0.01, 40, 1)
    return np.round(np.hstack([low, low + sizes]), rng.choice([0, 12]))


def filters(package, rng, count):
    layer, mask = rng.integers(1, 8, (2, count))
    return {"layer": layer, "mask": mask, "arena": rng.choice([0, 0, 0, 3, package.ANY_ARENA], count)}


def fields(result, *names):
    return [getattr(result, name) for name in names]


def arrays(package, rng):
    boxes, others = (random_boxes(rng, rng.choice([3, 60, 4000])) for _ in range(2))
    yield (
        "overlap_pairs",
        [package.overlap_pairs(boxes, sort=True), package.overlap_pairs(boxes, others, sort=True)],
    )
    broad = package.Broadphase(boxes, **filters(package, rng, len(boxes)))
    yield (
        "collect",
        fields(broad.collect(others, sort=True, **filters(package, rng, len(others))), "dynamic", "static"),
    )
    points, options = boxes[:, :2], {"period": [None, (40, 50)][rng.integers(2)]}
    yield "radius_pairs", [package.radius_pairs(points, 2, sort=True, **options)]
    hits = package.neighbors(points, 2, queries=others[:, :2], sort=True, **options)
    yield (
        "neighbors",
        [*fields(hits, "offsets", "indices", "vectors"), hits.sum(points), hits.argmax(points[:, 0])],
    )
    yield "nearest_neighbors", fields(package.nearest_neighbors(points, 3, **options), "indices", "distances")


def indexes(package, rng):
    count = rng.choice([5, 100, 3000])
    index = getattr(package, rng.choice(INDEXES))(random_boxes(rng, count))
    for _ in range(3):
        areas, directions = random_boxes(rng, count)[:300], rng.normal(size=2)
        yield "pairs", [index.pairs(sort=True)]
        yield "query", fields(index.query(areas, sort=True), "offsets", "indices")
        yield "within", fields(index.within(areas[:, :2], 3, sort=True), "indices", "distances")
        yield "nearest", fields(index.nearest(areas[:, :2], 4), "indices", "distances")
        yield "raycast", fields(index.raycast(areas[:, :2], directions), "indices", "distances", "normals")
        index.move(index.ids[:2], areas[:2])
        index.remove(index.ids[-1:])
        index.insert(areas[2:4])


def worlds(package, rng):
    world, count = package.World(), rng.choice([2, 30, 700])
    side = 8 * count**0.5

    def places():
        return rng.uniform(0, side, (count, 2))

    def options():
        flags = {"static": rng.random(count) < 0.5, "trigger": rng.random(count) < 0.1}
        return filters(package, rng, count) | flags | {"angle": rng.choice([0, 0.7], count)}

    world.add_circles(places(), rng.uniform(0, 2, count), **options())
    world.add_boxes(places(), rng.uniform(0, 2, (count, 2)), **options())
    world.add_capsules(starts := places(), starts + rng.normal(0, 9, (count, 2)), 0.2, **options())
    world.add_polygons(places(), [(0, 0), (3, 0), (2, 2), (0, 1)], **options())
    for _ in range(3):
        points, moves, ids = places(), rng.normal(0, 5, (count, 2)), rng.choice(world.ids, count)
        seen = {
            "mask": rng.integers(1, 8, count),
            "arena": rng.choice([0, 3, package.ANY_ARENA]),
            "ignore": ids,
        }
        yield "candidates", [world.candidates()]
        yield (
            "collide",
            fields(world.collide(), "a", "b", "normals", "depths", "began", "ended", "is_trigger"),
        )
        yield "query", fields(world.query(np.hstack([points, points + 3]), **seen), "offsets", "indices")
        yield "within", fields(world.within(points, 4, **seen), "indices", "distances", "vectors")
        yield "nearest", fields(world.nearest(points, 3, **seen), "indices", "distances")
        yield (
            "raycast",
            fields(world.raycast(points, moves, **seen), "indices", "distances", "points", "normals"),
        )
        yield "sweep", fields(world.sweep(ids, moves), "indices", "fractions", "normals")
        world.position[ids] = points
        world.remove(ids[:1])


def differences(scene, seed, released):
    plays = (scene(package, np.random.default_rng(seed)) for package in (mini2d, released))
    for (name, ours), (_, theirs) in zip(*plays, strict=True):
        for one, other in zip(ours, theirs, strict=True):
            if one.shape != other.shape or not np.allclose(one, other, 1e-9, 1e-9, equal_nan=True):
                yield f"{scene.__name__}, seed {seed}: {name} differs"


if __name__ == "__main__":
    from benchmarks.harness import release

    seeds, released = range(int(sys.argv[1]) if len(sys.argv) > 1 else 200), release.load()
    found = [
        line
        for seed in seeds
        for scene in (arrays, indexes, worlds)
        for line in differences(scene, seed, released)
    ]
    print(*found, f"{len(found)} differences in {3 * len(seeds)} scenes", sep="\n")
    sys.exit(bool(found))
