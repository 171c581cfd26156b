"""mini2d beside the fastest installed peer: one run, one thread, changing frames, results checked.

    pip install ".[bench]"
    python asv_bench/compare.py [pairs level radius nearest rays] [--files SET.npz ...]

Prints a Markdown table, and exits with 1 if a ratio is under its goal.
"""

import argparse
import os
import sys
from functools import partial
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"  # before any peer loads

import numpy as np
import peers
from benchmarks.common import frames
from timing import over, race

import mini2d
from mini2d import scenes


def same_pairs(a, b):
    return np.array_equal(
        *(np.sort(p[:, 0].astype(np.int64) << 32 | p[:, 1].astype(np.int64)) for p in (a, b))
    )


def compare(case, goal, inputs, ours, rivals, same, prepare=lambda peer: peer):
    """Print a row, and return the ratio to the fastest peer and its goal."""
    answer, ready = ours(inputs[0]), {}
    for rival in rivals:
        try:
            run = prepare(rival)
            agrees = same(answer, run(inputs[0]))
        except (ImportError, NotImplementedError):
            continue
        if not agrees:
            sys.exit(f"{case}: {rival.__name__} gives another answer")
        ready[rival.__name__.split("_")[0]] = over(run, inputs)
    if not ready:
        sys.exit(f'{case}: no peer is installed; run pip install ".[bench]"')
    fastest = list(ready)[race(*ready.values(), laps=2).argmin()]
    own, theirs = race(over(ours, inputs), ready[fastest]) / len(inputs)
    print(f"| {case} | {own:.3f} | {fastest} | {theirs:.3f} | {theirs / own:.1f} | {goal} |", flush=True)
    return theirs / own, goal


def compare_boxes(case, inputs):
    rivals = peers.geoindex_pairs, peers.scipy_pairs, peers.shapely_pairs
    return compare(f"pairs: {case}", 10, inputs, mini2d.overlap_pairs, rivals, same_pairs)


def compare_nearest(case, goal, inputs):
    def ours(points):
        return mini2d.nearest_neighbors(points, 8).distances

    rivals = peers.pykdtree_nearest, peers.scipy_nearest
    return compare(
        f"nearest 8: {case}", goal, inputs, ours, rivals, np.allclose, lambda peer: partial(peer, k=8)
    )


def pairs():
    for name, make in scenes.BOX_SCENES.items():
        for n in (1_000, 10_000, 100_000):
            yield compare_boxes(f"{name} {n:,}", frames(make, n))
    yield compare_boxes("uniform 1,000,000", frames(scenes.uniform, 1_000_000))


def level():
    for n_static, n_dynamic, goal in ((1_000, 20, 2), (100_000, 10_000, 8)):
        bricks = scenes.level(n_static, 0)[0]
        yield compare(
            f"level: {n_static:,} bricks, {n_dynamic:,} movers",
            goal,
            frames(lambda n, seed, n_static=n_static: scenes.level(n_static, n, seed)[1], n_dynamic),
            mini2d.Broadphase(bricks).collect,
            (peers.geoindex_level, peers.shapely_level),
            lambda a, b: all(map(same_pairs, a, b)),
            lambda peer, bricks=bricks: peer(bricks),
        )


def radius():
    ours, rivals = partial(mini2d.radius_pairs, radius=1.0), (peers.vesin_radius, peers.scipy_radius)
    for n in (10_000, 100_000, 1_000_000):
        inputs = frames(scenes.points, n)
        yield compare(
            f"radius: {n:,}", 3, inputs, ours, rivals, same_pairs, lambda peer: partial(peer, radius=1.0)
        )


def nearest():
    yield compare_nearest("even 100,000", 3, frames(scenes.points, 100_000))


def rays():
    boxes = scenes.uniform(100_000)
    grid = mini2d.Grid(boxes)

    def beams(n, seed):
        rng = np.random.default_rng(seed + 100)
        origins, turn = rng.random((3 * n, 2)) * boxes.max(), rng.random(n) * 2 * np.pi
        return (
            origins[grid.query(origins).counts == 0][:n],
            np.column_stack([np.cos(turn), np.sin(turn)]),
            500.0,
        )

    def prepare(peer):
        cast = peer(boxes)
        return lambda frame: cast(*frame)

    def ours(frame):
        return grid.raycast(*frame).distances

    inputs = frames(beams, 10_000)
    yield compare(
        "rays: 10,000 in 100,000 boxes", 5, inputs, ours, [peers.geoindex_rays], np.allclose, prepare
    )


def from_file(path):
    boxes = mini2d.io.read_boxes(path)
    if np.array_equal(boxes[:, :2], boxes[:, -2:]):
        return compare_nearest(path.stem, 1.5, [boxes[:, :2].copy()])
    return compare_boxes(path.stem, [boxes])


def main():
    jobs = {job.__name__: job for job in (pairs, level, radius, nearest, rays)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"any of {', '.join(jobs)}; all by default")
    parser.add_argument("--files", nargs="+", type=Path, default=[], help="boxes or points of your own")
    args = parser.parse_args()
    if unknown := set(args.jobs) - set(jobs):
        parser.error(f"no such job: {', '.join(unknown)}")
    mini2d.set_num_threads(1)
    print("| Case | mini2d, ms | Fastest peer | Peer, ms | Ratio | Goal |\n|---|--:|---|--:|--:|--:|")
    rows = [row for name in args.jobs or jobs for row in jobs[name]()] + [*map(from_file, args.files)]
    ratios, goals = np.transpose(rows)
    print(f"\nGeometric mean {np.exp(np.log(ratios).mean()):.1f}; {(ratios < goals).sum()} under the goal.")
    return int((ratios < goals).any())


if __name__ == "__main__":
    sys.exit(main())
