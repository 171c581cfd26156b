"""Writing positions and `collide`, with events: at most 4 times `overlap_pairs` on the same boxes."""

from benchmarks.world import Collide, CollideStrip, drifting, drifting_strip
from harness import beside, over, ready

import mini2d


def row(case, frame, half_size, positions, repeats=1):
    boxes = [mini2d.boxes_from_centers(centers, half_size) for centers in positions]
    ours, plain = over(lambda _: frame(), positions), over(mini2d.overlap_pairs, boxes)
    return beside(case, 1 / 4, ours, "overlap_pairs", plain, per=len(boxes), laps=8, repeats=repeats)


def circles(n):
    case, (radius, positions) = ready(Collide, n, "circles"), drifting(n)
    return row(f"collide, {n:,} circles", lambda: case.time_frame(n, "circles"), radius[:, None], positions)


def strip(n):
    case = ready(CollideStrip, n)
    return row(f"collide, strip {n:,}", lambda: case.time_frame(n), *drifting_strip(n), 1 + 10_000 // n)


def rows():
    yield circles(100_000)
    yield from map(strip, *CollideStrip.params)
