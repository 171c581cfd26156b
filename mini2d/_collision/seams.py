"""Finds the seams of a compound: the sides of its pieces that lie wholly against or inside other pieces."""

import numpy as np

from mini2d._geometry.outlines import next_corners
from mini2d._runtime.compile import inline, kernel
from mini2d._runtime.errors import MAX_PAIRS
from mini2d._runtime.limits import ROUNDING
from mini2d._runtime.types import Box, Flags, Floats, Ints
from mini2d._spatial.collect import collect_pairs
from mini2d._spatial.measures import box_at
from mini2d._spatial.sweep.driver import sweep_work
from mini2d._spatial.sweep.jobs import single_job

_NUDGE = 1e-9  # of the compound's size: more than rounding, and less than any gap that is meant


@kernel
def _mark_covered(
    vertices: Floats, outlines: Ints, sides: Floats, piece_of: Ints, pairs: Ints, is_seam: Flags
) -> None:
    """`pairs` has a side and a piece near it, sorted. Each piece covers a stretch of the side."""
    stretches, start = np.empty((len(outlines), 2)), 0
    while start < len(pairs):
        side, count = pairs[start, 0], 0
        while start < len(pairs) and pairs[start, 0] == side:
            piece, start = pairs[start, 1], start + 1
            first, corners = outlines[piece, 0], outlines[piece, 1]
            if piece != piece_of[side] and corners > 2:
                stretches[count, 0], stretches[count, 1] = _stretch(
                    vertices[first : first + corners], box_at(sides, side)
                )
                count += stretches[count, 0] < stretches[count, 1]
        reached, before = 0.0, -1.0
        while reached > before:
            before = reached
            for stretch in stretches[:count]:
                reached = max(reached, stretch[1]) if stretch[0] <= reached + 1e-6 else reached
        is_seam[side] = reached >= 1 - 1e-6


@inline
def _stretch(corners: Floats, side: Box) -> tuple[float, float]:
    """The part of a segment that lies in a convex outline."""
    low, high = 0.0, 1.0
    for index in range(len(corners)):
        x, y = corners[index - 1, 0], corners[index - 1, 1]
        dx, dy = corners[index, 0] - x, corners[index, 1] - y
        at_start, at_end = dx * (side[1] - y) - dy * (side[0] - x), dx * (side[3] - y) - dy * (side[2] - x)
        if max(at_start, at_end) < 0:
            return 1.0, 0.0
        if min(at_start, at_end) < 0:
            crossing = at_start / (at_start - at_end)
            low, high = (max(low, crossing), high) if at_start < 0 else (low, min(high, crossing))
    return low, high


def find_seams(vertices: Floats, outlines: Ints) -> Flags:
    """Whether the side that starts at each vertex is a seam. The pieces' vertices follow one another."""
    firsts, counts = outlines.T
    piece_of, following = np.repeat(np.arange(len(outlines), dtype=np.int64), counts), next_corners(counts)
    along = vertices[following] - vertices
    outward = along[:, ::-1] * (1, -1) / np.maximum(np.hypot(*along.T), 1e-300)[:, None]
    outward *= _NUDGE * np.ptp(vertices, axis=0).max() + 4 * ROUNDING * np.abs(vertices).max()
    sides = np.hstack([vertices + outward, vertices[following] + outward])
    side_boxes = np.hstack([np.minimum(sides[:, :2], sides[:, 2:]), np.maximum(sides[:, :2], sides[:, 2:])])
    piece_boxes = np.hstack([np.minimum.reduceat(vertices, firsts), np.maximum.reduceat(vertices, firsts)])
    both = np.concatenate([side_boxes, piece_boxes])
    pairs = collect_pairs(*sweep_work(both, single_job(len(both), second_from=len(sides))), MAX_PAIRS, True)
    pairs[:, 1] -= len(sides)
    is_seam = np.zeros(len(vertices), np.bool_)
    _mark_covered(vertices, outlines, sides, piece_of, pairs, is_seam)
    return is_seam
