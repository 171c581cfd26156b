"""Prints the indexes' speed goals, on one thread. Name some of rays, edits, pairs, grid for only those.

`python asv_bench/goals/indexes.py table` prints the tables of docs/indexes.md instead.
The peer is geoindex-rs, a packed R-tree.
"""

import sys
import time
from functools import partial
from pathlib import Path

import numpy as np

import mini2d
from mini2d import scenes

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from benchmarks import indexes as cases

BODIES = 100_000


def race(*works, laps=5):
    """The best time of each work in ms. They take turns, so that none has the caches to itself."""
    times = np.empty((laps, len(works)))
    for lap, place in np.ndindex(times.shape):
        start = time.perf_counter()
        works[place]()
        times[lap, place] = time.perf_counter() - start
    return 1e3 * times.min(axis=0)


def peer_tree(boxes):
    from geoindex_rs import rtree

    builder = rtree.RTreeBuilder(len(boxes), 8)
    builder.add(*np.ascontiguousarray(boxes.T))
    return builder.finish()


def peer_join(first, second):
    from geoindex_rs import rtree

    found = rtree.tree_join(first, second)
    return found["left"].to_numpy(), found["right"].to_numpy()


def peer_pairs(boxes):
    tree = peer_tree(boxes)
    left, right = peer_join(tree, tree)
    keep = left < right
    return np.column_stack([left[keep], right[keep]])


def peer_rays(tree, boxes, origins, directions, reach, legs=5):
    """The peer has no rays, so join the boxes around each leg of those still flying, and test in numpy."""
    distances, flying = np.full(len(origins), np.inf), np.arange(len(origins))
    for leg in range(legs):
        start, step = origins[flying], directions[flying]
        ends = [start + step * (reach * mark / legs) for mark in (leg, leg + 1)]
        ray, body = peer_join(peer_tree(np.hstack([np.minimum(*ends), np.maximum(*ends)])), tree)
        met, start, step = boxes.take(body, 0), start.take(ray, 0), step.take(ray, 0)
        times = (met[:, :2] - start) / step, (met[:, 2:] - start) / step
        enter = np.maximum(np.maximum(*np.minimum(*times).T), 0)
        hit = enter <= np.minimum(np.minimum(*np.maximum(*times).T), reach * (leg + 1) / legs)
        np.minimum.at(distances, flying[ray[hit]], enter[hit])
        flying = flying[distances[flying] == np.inf]
        if not len(flying):
            break
    return distances


def rays():
    boxes = scenes.uniform(BODIES)
    grid, (origins, _, directions) = mini2d.Grid(boxes), cases.probes(boxes, 30_000)
    beams = origins[grid.query(origins).counts == 0][:10_000], directions[:10_000], 500.0
    peer = partial(peer_rays, peer_tree(boxes), boxes, *beams)
    np.testing.assert_allclose(grid.raycast(*beams).distances, peer())
    ours, theirs = race(partial(grid.raycast, *beams), peer, laps=10)
    print(f"10,000 rays: {ours:.2f} ms, geoindex {theirs:.2f} ms, {theirs / ours:.1f} times (goal: 5)")


def build(make, boxes):
    """Build an index, with the table that a grid would put off."""
    index = make(boxes)
    index.query(boxes[0])
    return index


def edits(moves=3000):
    """The mean over enough moves to take in the rebuilds that they bring about."""
    for kind in cases.KINDS:
        case = cases.Edits()
        case.setup(kind)

        def move_many(case=case, kind=kind):
            for _ in range(moves):
                case.time_move_one_and_query(kind)

        rebuild, many = race(partial(build, case.index.__class__, case.index.boxes.copy()), move_many, laps=3)
        print(
            f"{kind}, move one and query: {1e3 * many / moves:.0f} µs, rebuild {rebuild:.2f} ms, "
            f"1/{rebuild * moves / many:.0f} (goal: under 1/50)"
        )


def pairs():
    def build_and_pair(kind, boxes):
        return getattr(mini2d, kind)(boxes).pairs()

    trees = "QuadTree", "KDTree", "BVH"
    for name, scene in scenes.BOX_SCENES.items():
        boxes = scene(BODIES)
        works = [partial(peer_pairs, boxes), *(partial(build_and_pair, kind, boxes) for kind in trees)]
        assert len({len(work()) for work in works}) == 1
        theirs, *ours = race(*works, laps=3)
        each = (f"{kind} {ms:.1f} ms, {theirs / ms:.1f} times" for kind, ms in zip(trees, ours, strict=True))
        print(f"pairs with build, {name}: geoindex {theirs:.1f} ms; {'; '.join(each)} (goal: over 1)")


def grid():
    for bodies in 1000, BODIES, 1_000_000:
        frames = [scenes.uniform(bodies, seed) for seed in range(max(BODIES // bodies, 1))]
        ours, floor = race(
            lambda frames=frames: [len(mini2d.Grid(frame).pairs()) for frame in frames],
            lambda frames=frames: [len(mini2d.overlap_pairs(frame)) for frame in frames],
        ) / len(frames)
        print(
            f"Grid(boxes).pairs(), {bodies:,}: {ours:.3f} ms, overlap_pairs {floor:.3f} ms, "
            f"{ours / floor:.2f} times as long (goal: 1, plus a copy of the input)"
        )


def table_row(kind, boxes, queries, laps):
    make, (points, windows, directions) = getattr(mini2d, kind), cases.probes(boxes, queries)
    index = build(make, boxes)
    works = [
        lambda: make(boxes).pairs(),
        lambda: build(make, boxes),
        lambda: index.query(windows),
        lambda: index.within(points, 40.0),
        lambda: index.nearest(points, 8),
        lambda: index.raycast(points, directions, 500.0),
    ]
    return [f"{ms:,.{2 if ms < 1 else 1 if ms < 100 else 0}f}" for ms in race(*works, laps=laps)]


def table():
    print("| Scene | Index | Build and pairs | Build | query | within | nearest | raycast |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for name, bodies, queries in (
        *((name, BODIES, 10_000) for name in ("uniform", "clustered", "mixed", "strip")),
        ("uniform", 100, 100),
    ):
        boxes, label = scenes.BOX_SCENES[name](bodies), f"{name}, {bodies:,}"
        for kind in cases.KINDS + ["BruteForce"] * (name == "uniform"):
            laps = 50 if bodies < BODIES else 1 if kind == "BruteForce" else 4
            print(f"| {label} | `{kind}` | {' | '.join(table_row(kind, boxes, queries, laps))} |", flush=True)
            label = ""


if __name__ == "__main__":
    mini2d.set_num_threads(1)
    for goal in sys.argv[1:] or ("rays", "edits", "pairs", "grid"):
        {"rays": rays, "edits": edits, "pairs": pairs, "grid": grid, "table": table}[goal]()
