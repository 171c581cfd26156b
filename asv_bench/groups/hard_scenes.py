"""Box pairs on hard scenes: at most 3 times an even scene's time per body plus pair."""

from benchmarks.common import frames
from benchmarks.hard_scenes import HARD_SCENES, even
from harness import beside, over

import mini2d


def rows(sizes=(2_000, 20_000, 200_000)):
    for name, make in HARD_SCENES.items():
        for n in sizes:
            both = frames(make, n), frames(even, n)
            items = [sum(len(boxes) + len(mini2d.overlap_pairs(boxes)) for boxes in scene) for scene in both]
            hard, easy = (over(mini2d.overlap_pairs, scene) for scene in both)
            yield beside(f"{name.replace('_', ' ')} {n:,}", 1 / 3, hard, "even", easy, per=items, unit="ns")
