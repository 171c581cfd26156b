"""Prints the speed goals of the point searches, on one thread, beside the fastest installed peer.

The zip codes are read from the folder that MINI2D_DATA names, and skipped without it.
"""

import os
import sys
import time
from functools import partial
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"  # before any peer loads

import numpy as np

import mini2d

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from benchmarks.search import frames


def scipy_tree(points):
    from scipy.spatial import cKDTree

    return cKDTree(points, balanced_tree=False, compact_nodes=False)


def scipy_pairs(points):
    return scipy_tree(points).query_pairs(1.0, output_type="ndarray")


def vesin_pairs(points):
    from vesin import NeighborList

    in_space = np.column_stack([points, np.zeros(len(points))])
    finder = NeighborList(cutoff=1.0, full_list=False, n_threads=1)
    return np.column_stack(finder.compute(in_space, np.zeros((3, 3)), False, "ij", copy=False))


def scipy_nearest(points):
    return scipy_tree(points).query(points, 9)[0][:, 1:]


def pykdtree_nearest(points):
    from pykdtree.kdtree import KDTree

    return KDTree(points).query(points, 9)[0][:, 1:]


def our_nearest(points):
    return mini2d.nearest_neighbors(points, 8).distances


def milliseconds(work, inputs, laps):
    best = np.inf
    for _ in range(laps):
        start = time.perf_counter()
        for points in inputs:
            work(points)
        best = min(best, time.perf_counter() - start)
    return 1e3 * best / len(inputs)


def race(case, goal, ours, peers, inputs, summary):
    expected, times = summary(ours(inputs[0])), {}
    for peer in peers:
        try:
            np.testing.assert_allclose(summary(peer(inputs[0])), expected)
        except ImportError:
            continue
        times[peer.__name__.split("_")[0]] = milliseconds(peer, inputs, 2)
    own = milliseconds(ours, inputs, 5)
    if not times:
        print(f"{case}: {own:.2f} ms, no peer is installed (goal: {goal} times)")
        return
    rival = min(times, key=times.get)
    print(
        f"{case}: {own:.2f} ms, {rival} {times[rival]:.2f} ms, {times[rival] / own:.1f} times (goal: {goal})"
    )


def main():
    mini2d.set_num_threads(1)
    our_pairs = partial(mini2d.radius_pairs, radius=1.0)
    for n in (10_000, 100_000, 1_000_000):
        inputs = frames("even", n)[: max(1, 200_000 // n)]
        race(f"radius pairs, {n:,} points", 3, our_pairs, (scipy_pairs, vesin_pairs), inputs, len)
    peers = scipy_nearest, pykdtree_nearest
    race("nearest 8, 100,000 even points", 3, our_nearest, peers, frames("even", 100_000), np.asarray)
    zip_codes = Path(os.environ.get("MINI2D_DATA", ""), "boxes", "us_zipcode_points.npz")
    if zip_codes.is_file():
        race("nearest 8, zip codes", 1.5, our_nearest, peers, [np.load(zip_codes)["points"]], np.asarray)
    else:
        print("nearest 8, zip codes: skipped; set MINI2D_DATA")


if __name__ == "__main__":
    main()
