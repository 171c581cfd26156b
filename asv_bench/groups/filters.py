"""Bullets that ignore each other: in one spot, at most 3 times their cost when spread out."""

from functools import partial

from benchmarks.pairs import Bullets
from harness import beside, ready


def rows():
    for means in ("masks", "arenas"):
        piled, spread = (
            partial(ready(Bullets, place, means).time_frame, place, means) for place in ("one spot", "spread")
        )
        yield beside(f"20,000 bullets in one spot, {means}", 1 / 3, piled, "spread", spread, laps=20)
