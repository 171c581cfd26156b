"""Prints the indexes' speed goals, on one thread. Name some of edits, pairs, grid for only those.

`python asv_bench/goals/indexes.py table` prints the tables of docs/indexes.md instead.
The peer is geoindex-rs, a packed R-tree.
"""

import sys
from functools import partial
from pathlib import Path

import mini2d
from mini2d import scenes

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from benchmarks import indexes as cases
from benchmarks.common import frames
from peers import geoindex_pairs
from timing import over, race

BODIES = 100_000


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
        works = [partial(geoindex_pairs, boxes), *(partial(build_and_pair, kind, boxes) for kind in trees)]
        assert len({len(work()) for work in works}) == 1
        theirs, *ours = race(*works, laps=3)
        each = (f"{kind} {ms:.1f} ms, {theirs / ms:.1f} times" for kind, ms in zip(trees, ours, strict=True))
        print(f"pairs with build, {name}: geoindex {theirs:.1f} ms; {'; '.join(each)} (goal: over 1)")


def grid():
    for bodies in 1000, BODIES, 1_000_000:
        inputs = frames(scenes.uniform, bodies)
        works = over(lambda frame: mini2d.Grid(frame).pairs(), inputs), over(mini2d.overlap_pairs, inputs)
        ours, floor = race(*works) / len(inputs)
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
    for goal in sys.argv[1:] or ("edits", "pairs", "grid"):
        {"edits": edits, "pairs": pairs, "grid": grid, "table": table}[goal]()
