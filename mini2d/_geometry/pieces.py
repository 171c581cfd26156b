"""Joins triangles into convex pieces: Lawson's flips against slivers, then Hertel and Mehlhorn's merging.

The mesh is made of half-edges. Each has an origin, the half-edge that follows it round its face, and a twin
in the face across it, or -1.
"""

import numpy as np

from mini2d._geometry.turns import drop_straights, turn
from mini2d._runtime.compile import inline, kernel
from mini2d._runtime.types import Floats, Ints

_COCIRCULAR = 1e-9  # without this margin, rounding would flip the diagonal of a square to and fro


def _twins(origins: Ints, ends: Ints, vertex_count: int) -> Ints:
    keys = np.minimum(origins, ends) * vertex_count + np.maximum(origins, ends)
    order = np.argsort(keys)
    shared = np.flatnonzero(np.diff(keys[order]) == 0)
    twins = np.full(len(keys), -1, np.int64)
    twins[order[shared]], twins[order[shared + 1]] = order[shared + 1], order[shared]
    return twins


@inline
def _cotangent(points: Floats, at: int, a: int, b: int) -> float:
    ax, ay = points[a, 0] - points[at, 0], points[a, 1] - points[at, 1]
    bx, by = points[b, 0] - points[at, 0], points[b, 1] - points[at, 1]
    return (ax * bx + ay * by) / abs(ax * by - ay * bx)


@kernel
def _flip(points: Floats, origins: Ints, following: Ints, twins: Ints, budget: int) -> None:
    """Flip diagonals toward the Delaunay triangulation, at most `budget` times: that can take n² flips."""
    queue, is_queued = np.empty(len(origins), np.int64), np.empty(len(origins), np.bool_)
    head = tail = 0
    for edge in range(len(origins)):
        queue[tail], is_queued[edge] = edge, True
        tail += edge < twins[edge]
    while head < tail and budget > 0:
        ab = queue[head % len(queue)]
        ba, is_queued[ab], head = twins[ab], False, head + 1
        bc, ad = following[ab], following[ba]
        ca, db = following[bc], following[ad]
        a, b, c, d = origins[ab], origins[ba], origins[ca], origins[db]
        is_long = _cotangent(points, c, a, b) + _cotangent(points, d, a, b) < -_COCIRCULAR
        if is_long and turn(points, a, d, c) > 0 and turn(points, b, c, d) > 0:
            origins[ab], origins[ba], budget = d, c, budget - 1
            following[ad], following[ab], following[ca] = ab, ca, ad
            following[bc], following[ba], following[db] = ba, db, bc
            for side in (bc, ca, ad, db):
                edge = min(side, twins[side])
                if edge >= 0 and not is_queued[edge]:
                    queue[tail % len(queue)], is_queued[edge] = edge, True
                    tail += 1


@kernel
def _merge(points: Floats, origins: Ints, following: Ints, twins: Ints, diagonals: Ints) -> None:
    """Drop each diagonal whose two faces make a convex one. Its halves are then followed by -1."""
    preceding = np.empty(len(following), np.int64)
    for edge in range(len(following)):
        preceding[following[edge]] = edge
    for edge in diagonals:
        halves, is_convex = ((edge, twins[edge]), (twins[edge], edge)), True
        for half, other in halves:
            before, after = origins[preceding[half]], origins[following[following[other]]]
            is_convex &= before != after and turn(points, before, origins[half], after) >= 0
        if is_convex:
            for half, other in halves:
                following[preceding[half]], preceding[following[other]] = following[other], preceding[half]
            following[edge] = following[twins[edge]] = -1


@kernel
def _trace(origins: Ints, following: Ints, firsts: Ints, rings: Ints, offsets: Ints) -> int:
    """List the vertices of each face, from its earliest half-edge in `firsts`, and count the faces."""
    count = used = offsets[0] = 0
    for first in firsts:
        edge = first
        while following[edge] >= 0:
            after = following[edge]
            rings[used], following[edge] = origins[edge], -1
            edge, used = after, used + 1
        if used > offsets[count]:
            count += 1
            offsets[count] = used
    return count


def merged_triangles(points: Floats, triangles: Ints, ranks: Ints) -> tuple[Ints, Ints]:
    """The corners of convex pieces, and each piece's offset among them. `ranks` of vertices set the order."""
    origins = triangles.ravel().copy()
    following = (np.arange(0, len(origins), 3, dtype=np.int64)[:, None] + (1, 2, 0)).ravel()
    twins = _twins(origins, origins[following], len(points))
    _flip(points, origins, following, twins, 2 * len(points) * len(points).bit_length())

    # The longest go first, which leaves the short cuts across an outline's necks.
    diagonals = np.flatnonzero(twins > np.arange(len(twins))).astype(np.int64, copy=False)
    lengths = np.hypot(*(points[origins[diagonals]] - points[origins[twins[diagonals]]]).T)
    _merge(points, origins, following, twins, diagonals[np.argsort(-lengths, kind="stable")])

    rings, offsets = np.empty(len(origins), np.int64), np.empty(len(triangles) + 1, np.int64)
    firsts = np.argsort(ranks[origins], kind="stable").astype(np.int64, copy=False)
    offsets = offsets[: _trace(origins, following, firsts, rings, offsets) + 1]
    drop_straights(points, rings, offsets)
    return rings[: offsets[-1]], offsets
