"""A world beside its easy twin: long diagonal walls, and one slide in a large crowd."""

from functools import partial

import numpy as np
from benchmarks.cliffs import Corridors, OneOfACrowd
from harness import beside, ready

LENGTHS = 30, 300, 3_000


def walls(length):
    twins = [ready(Corridors, lean, length) for lean in ("diagonal", "upright")]
    assert not any(len(twin.time_collide()) for twin in twins)
    assert np.allclose(*(twin.time_rays().distances for twin in twins))
    for job in ("collide", "rays", "step"):
        diagonal, upright = (getattr(twin, f"time_{job}") for twin in twins)
        yield beside(f"diagonal walls {length:,} long, {job}", 0.2, diagonal, "upright", upright, repeats=3)
    assert all(twin.has_kept_its_lanes() for twin in twins), "a ball crossed a wall"


def rows():
    for length in LENGTHS:
        yield from walls(length)
    slide, write = (partial(ready(OneOfACrowd, way).time_move_and_ray, way) for way in ("slide", "write"))
    yield beside("slide 1 of 100,000, then a ray", 0.5, slide, "a write", write, laps=8, repeats=6)
