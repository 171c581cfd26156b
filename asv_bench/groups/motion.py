"""Balls, bullets and characters in a tile map, beside mini2d 0.1.0."""

from functools import partial

from benchmarks.motion import Balls, Characters
from harness import TIE, beside, ready, release

import mini2d

PACE = {"laps": 3, "repeats": 20}  # a lap includes the work that only some steps do


KINDS = {
    "bouncing balls": (False, False, TIE),
    "bullets": (True, False, 2),
    "trigger bullets": (True, True, 2),
}


def rows():
    both = mini2d, release.load()
    for n in Balls.params[0]:
        for name, (bullet, trigger, floor) in KINDS.items():
            ours, theirs = (
                partial(ready(Balls, n, bullet, each, trigger).time_step, n, bullet) for each in both
            )
            yield beside(f"step, {n:,} {name}", floor, ours, "released", theirs, **PACE)
    for n in Characters.params[0]:
        ours, theirs = (partial(ready(Characters, n, each).time_move_and_slide, n) for each in both)
        yield beside(f"move_and_slide, {n:,} at once", 2, ours, "released", theirs, **PACE)
