"""The pairs of 200 sprites, beside a loop over pygame's `collidelistall`."""

from benchmarks.common import frames
from benchmarks.hard_scenes import even
from harness import beside, over

import mini2d


def rows():
    from pygame import Rect

    arrays = frames(even, 200)
    rects = [[Rect(x0, y0, x1 - x0, y1 - y0) for x0, y0, x1, y1 in boxes] for boxes in arrays]
    loop = over(lambda frame: [rect.collidelistall(frame) for rect in frame], rects)
    for source, ours in {
        "an array": over(mini2d.overlap_pairs, arrays),
        "Rects": over(lambda frame: mini2d.overlap_pairs(mini2d.boxes_from_rects(frame)), rects),
    }.items():
        yield beside(f"200 sprites from {source}", None, ours, "pygame", loop, per=len(arrays), unit="µs")
