"""Small edits beside a rebuild, trees beside a packed R-tree, and a grid beside `overlap_pairs`."""

from functools import partial

from benchmarks.common import frames
from benchmarks.indexes import KINDS, Edits, built
from harness import TIE, Row, beside, over, peers, race, ready

import mini2d
from mini2d import scenes

BODIES = 100_000
TREES = "QuadTree", "KDTree", "BVH"


def edits(kind, moves=3000):
    """The mean over enough moves to take in the rebuilds that they bring about."""
    case = ready(Edits, kind)
    ours = over(case.time_move_one_and_query, [kind] * moves)
    rebuild = partial(built, kind, case.index.boxes.copy())
    return beside(f"{kind}, move one and query", 50, ours, "a rebuild", rebuild, per=(moves, 1), laps=3)


def build_and_pair(kind, boxes):
    return getattr(mini2d, kind)(boxes).pairs()


def trees(scene):
    boxes = scenes.BOX_SCENES[scene](BODIES)
    works = [partial(peers.geoindex_pairs, boxes), *(partial(build_and_pair, kind, boxes) for kind in TREES)]
    assert len({len(work()) for work in works}) == 1
    theirs, *times = race(*works, laps=3)
    for kind, ours in zip(TREES, times, strict=True):
        yield Row(f"{kind}, build and pairs, {scene}", ours, "geoindex", theirs, 1)


def grid(n):
    inputs = frames(scenes.uniform, n)
    ours = over(partial(build_and_pair, "Grid"), inputs)
    plain = over(lambda boxes: mini2d.overlap_pairs(boxes.copy()), inputs)
    return beside(f"Grid, build and pairs, {n:,}", TIE, ours, "a copy and its pairs", plain, per=len(inputs))


def rows():
    yield from map(edits, KINDS)
    for scene in scenes.BOX_SCENES:
        yield from trees(scene)
    yield from map(grid, (1_000, BODIES, 1_000_000))
