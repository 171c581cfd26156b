"""Balls, bullets and characters in a tile map."""

from functools import partial

from benchmarks.motion import Balls, Characters
from harness import Row, race, ready

PACE = {"laps": 3, "repeats": 20}  # a lap includes the work that only some steps do


def rows():
    for n in Balls.params[0]:
        steps = (partial(ready(Balls, n, bullet).time_step, n, bullet) for bullet in (False, True))
        for name, taken in zip(("bouncing balls", "bullets"), race(*steps, **PACE), strict=True):
            yield Row(f"step, {n:,} {name}", taken)
    for n in Characters.params[0]:
        (taken,) = race(partial(ready(Characters, n).time_move_and_slide, n), **PACE)
        yield Row(f"move_and_slide, {n:,} at once", taken)
