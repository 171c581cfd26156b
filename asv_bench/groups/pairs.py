"""Box pairs beside the fastest peer, by scene and size."""

from benchmarks.common import frames
from harness import beside_fastest, geometric_mean, peers, same_pairs

import mini2d
from mini2d import scenes


def row(case, inputs):
    rivals = peers.geoindex_pairs, peers.scipy_pairs, peers.shapely_pairs
    return beside_fastest(f"pairs: {case}", 10, inputs, mini2d.overlap_pairs, rivals, same_pairs)


def rows():
    cases, done = [(name, n) for name in scenes.BOX_SCENES for n in (1_000, 10_000, 100_000)], []
    for name, n in [*cases, ("uniform", 1_000_000)]:
        done.append(row(f"{name} {n:,}", frames(scenes.BOX_SCENES[name], n)))
        yield done[-1]
    yield geometric_mean("geometric mean of those pairs", done)
