"""Joins triangles into convex pieces: Lawson's flips against slivers, then Hertel and Mehlhorn's merging.

The mesh is made of half-edges. Each has an origin, the half-edge that follows it round its face, and a twin
in the face across it, or -1.
"""

import numpy as np

from mini2d._geometry.turns import drop_straights, turn
from mini2d._runtime.compile import bare_kernel, inline, kernel
from mini2d._runtime.types import Floats, Ints

_COCIRCULAR = 1e-9  # without this margin, rounding would flip the diagonal of a square to and fro


@kernel
def _connect(origins: Ints, following: Ints, twins: Ints, vertex_count: int) -> None:
    """Fill in the mesh of triangles. Twins are found among the half-edges that share their lesser vertex."""
    firsts, siblings = np.empty(vertex_count, np.int64), np.empty(len(origins), np.int64)
    waiting = np.empty(vertex_count, np.int64)  # by greater vertex: the last half-edge that led there
    for vertex in range(vertex_count):
        firsts[vertex] = waiting[vertex] = -1
    for edge in range(len(origins)):
        following[edge], twins[edge] = edge + 1 if edge % 3 < 2 else edge - 2, -1
        lesser = min(origins[edge], origins[following[edge]])
        siblings[edge], firsts[lesser] = firsts[lesser], edge
    for vertex in range(vertex_count):
        edge = firsts[vertex]
        while edge >= 0:
            greater = max(origins[edge], origins[following[edge]])
            other, waiting[greater] = waiting[greater], edge
            if other >= 0 and min(origins[other], origins[following[other]]) == vertex:
                twins[edge], twins[other] = other, edge
            edge = siblings[edge]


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


@bare_kernel
def _list_diagonals(points: Floats, origins: Ints, twins: Ints, diagonals: Ints, squares: Floats) -> int:
    """One half of each diagonal and the square of its length, and their count."""
    count = 0
    for edge in range(len(twins)):
        if edge < twins[edge]:
            a, b = origins[edge], origins[twins[edge]]
            dx, dy = points[b, 0] - points[a, 0], points[b, 1] - points[a, 1]
            diagonals[count], squares[count] = edge, dx * dx + dy * dy
            count += 1
    return count


@kernel
def _merge(points: Floats, origins: Ints, following: Ints, twins: Ints, diagonals: Ints) -> None:
    """Drop each diagonal, last first, whose two faces make a convex one. -1 then follows its halves."""
    preceding = np.empty(len(following), np.int64)
    for edge in range(len(following)):
        preceding[following[edge]] = edge
    for index in range(len(diagonals) - 1, -1, -1):
        edge = diagonals[index]
        halves, is_convex = ((edge, twins[edge]), (twins[edge], edge)), True
        for half, other in halves:
            before, after = origins[preceding[half]], origins[following[following[other]]]
            is_convex &= before != after and turn(points, before, origins[half], after) >= 0
        if is_convex:
            for half, other in halves:
                following[preceding[half]], preceding[following[other]] = following[other], preceding[half]
            following[edge] = following[twins[edge]] = -1


@bare_kernel
def _trace(origins: Ints, following: Ints, ranks: Ints, rings: Ints, offsets: Ints) -> int:
    """List the vertices of each face, from the one of least rank, and count the faces."""
    count = used = offsets[0] = 0
    for first in range(len(following)):
        if following[first] >= 0:
            edge, other = first, following[first]
            while other != first:
                edge, other = (
                    other if ranks[origins[other]] < ranks[origins[edge]] else edge,
                    following[other],
                )
            while following[edge] >= 0:
                after = following[edge]
                rings[used], following[edge] = origins[edge], -1
                edge, used = after, used + 1
            count += 1
            offsets[count] = used
    return count


def merged_triangles(points: Floats, triangles: Ints, ranks: Ints) -> tuple[Ints, Ints]:
    """The corners of convex pieces, and each piece's offset among them. It overwrites `triangles`."""
    origins = triangles.reshape(-1)
    following, twins, rows = (np.empty(len(origins), np.int64) for _ in range(3))
    _connect(origins, following, twins, len(points))
    _flip(points, origins, following, twins, 2 * len(points) * len(points).bit_length())

    # The longest go first, which leaves the short cuts across an outline's necks.
    squares = np.empty(len(origins))
    count = _list_diagonals(points, origins, twins, rows, squares)
    _merge(points, origins, following, twins, rows.take(squares[:count].argsort(kind="stable")))

    offsets = np.empty(len(triangles) + 1, np.int64)
    offsets = offsets[: _trace(origins, following, ranks, rows, offsets) + 1]
    drop_straights(points, rows, offsets)
    return rows[: offsets[-1]], offsets
