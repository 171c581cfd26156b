"""Overlapping boxes, by scene and size."""

import itertools

import mini2d
from benchmarks.hard_scenes import even
from benchmarks.harness import (
    TIE,
    beside,
    beside_fastest,
    frames,
    geometric_mean,
    over,
    peers,
    release,
    require,
    same_pairs,
    sizes,
)


class OverlapPairs:
    params = (["strip", "uniform", "clustered", "mixed", "slivers", "tiles"], sizes(1_000, 30_000, 1_000_000))
    param_names = ("scene", "bodies")

    def setup(self, scene, n):
        require("overlap_pairs")
        self.frames = itertools.cycle(frames(mini2d.scenes.BOX_SCENES[scene], n))
        mini2d.overlap_pairs(next(self.frames))

    def time_pairs(self, scene, n):
        mini2d.overlap_pairs(next(self.frames))

    def peakmem_pairs(self, scene, n):
        mini2d.overlap_pairs(next(self.frames))


def beside_peers(case, inputs):
    rivals = peers.geoindex_pairs, peers.scipy_pairs, peers.shapely_pairs
    return beside_fastest(f"pairs: {case}", 10, inputs, mini2d.overlap_pairs, rivals, same_pairs)


def race_peers():
    """Beside the fastest peer."""
    cases, done = [(name, n) for name in mini2d.scenes.BOX_SCENES for n in (1_000, 10_000, 100_000)], []
    for name, n in [*cases, ("uniform", 1_000_000)]:
        done.append(beside_peers(f"{name} {n:,}", frames(mini2d.scenes.BOX_SCENES[name], n)))
        yield done[-1]
    yield geometric_mean("geometric mean of those pairs", done)


def race_release():
    """Beside the release."""
    released, done = release.load(), []
    cases = [(name, n) for name in mini2d.scenes.BOX_SCENES for n in (1_000, 100_000)]
    for name, n in [*cases, ("uniform", 1_000_000)]:
        inputs = frames(mini2d.scenes.BOX_SCENES[name], n)
        assert same_pairs(mini2d.overlap_pairs(inputs[0]), released.overlap_pairs(inputs[0]))
        ours, theirs = (over(package.overlap_pairs, inputs) for package in (mini2d, released))
        done.append(beside(f"{name} {n:,}", TIE, ours, "released", theirs, per=len(inputs), laps=8))
        yield done[-1]
    yield geometric_mean("geometric mean of those", done, 0.97)


def race_sprites():
    """The pairs of 200 sprites, beside a loop over pygame's `collidelistall`."""
    from pygame import Rect

    arrays = frames(even, 200)
    rects = [[Rect(x0, y0, x1 - x0, y1 - y0) for x0, y0, x1, y1 in boxes] for boxes in arrays]
    loop = over(lambda frame: [rect.collidelistall(frame) for rect in frame], rects)
    for source, ours in {
        "an array": over(mini2d.overlap_pairs, arrays),
        "Rects": over(lambda frame: mini2d.overlap_pairs(mini2d.boxes_from_rects(frame)), rects),
    }.items():
        yield beside(f"200 sprites from {source}", None, ours, "pygame", loop, per=len(arrays), unit="µs")
