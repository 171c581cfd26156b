"""Box pairs beside mini2d 0.1.0."""

from benchmarks.common import frames
from harness import TIE, beside, geometric_mean, over, release, same_pairs

import mini2d
from mini2d import scenes


def rows():
    released, done = release.load(), []
    cases = [(name, n) for name in scenes.BOX_SCENES for n in (1_000, 100_000)]
    for name, n in [*cases, ("uniform", 1_000_000)]:
        inputs = frames(scenes.BOX_SCENES[name], n)
        assert same_pairs(mini2d.overlap_pairs(inputs[0]), released.overlap_pairs(inputs[0]))
        ours, theirs = (over(package.overlap_pairs, inputs) for package in (mini2d, released))
        done.append(beside(f"{name} {n:,}", TIE, ours, "released", theirs, per=len(inputs), laps=8))
        yield done[-1]
    yield geometric_mean("geometric mean of those", done, 1.3)
