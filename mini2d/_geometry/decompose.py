"""Cuts a concave outline into convex pieces: ear clipping, then Hertel and Mehlhorn's merging."""

from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike

from mini2d._geometry.outlines import MAX_VERTICES
from mini2d._inputs.arrays import as_points
from mini2d._runtime.types import Floats

# Coordinates as Python integers on one scale, so that every turn is exact.
Point = tuple[int, int]


def decompose(vertices: ArrayLike) -> list[Floats]:
    """Cut an outline into convex pieces that cover it without overlap.

    Parameters
    ----------
    vertices : (v, 2) array_like
        An outline in either winding. It may repeat vertices and touch itself, but not cross itself.

    Returns
    -------
    list of (k, 2) float64
        Outlines made of the given vertices, ready for `World.add_polygons`.

    Examples
    --------
    >>> from mini2d import World, decompose
    >>> pieces = decompose([(0, 0), (2, 0), (2, 1), (1, 1), (1, 2), (0, 2)])
    >>> World().add_polygons((10, 10), pieces, static=True).tolist()
    [0, 1]
    """
    outline = as_points(vertices, "vertices").copy()
    if not 1 <= len(outline) <= MAX_VERTICES:
        raise ValueError(f"vertices has {len(outline):,} rows; give 1 to {MAX_VERTICES:,}")
    points = _whole_points(outline)
    ring = _without_straights(points, list(range(len(points))))
    if len(ring) < 3:
        if any(_turn(min(points), max(points), point) for point in points):
            raise ValueError("vertices enclose no area and are not in line; add the sides with add_capsules")
        return [outline[sorted({points.index(min(points)), points.index(max(points))})]]
    _refuse_crossings(points, outline, ring)
    corners = [tuple(points[ring[at + offset]] for offset in (-2, -1, 0)) for at in range(len(ring))]
    # Each time the sides swing between leading toward +x and toward -x is half a turn, left or right.
    half_turns = sum((1 if _turn(a, b, c) > 0 else -1) for a, b, c in corners if (a < b) != (b < c))
    if abs(half_turns) != 2:
        raise _crossing("at a vertex, or go round twice")
    if half_turns < 0:
        ring.reverse()
    if all(_turn(*corner) * half_turns > 0 for corner in corners):
        return [outline[ring]]
    pieces = _merged(points, _triangles(points, outline, ring))
    return [outline[_without_straights(points, piece)] for piece in pieces]


def _whole_points(outline: Floats) -> list[Point]:
    ratios = [Fraction(value) for value in outline.ravel().tolist()]
    scale = max(ratio.denominator for ratio in ratios)
    whole = [ratio.numerator * (scale // ratio.denominator) for ratio in ratios]
    return list(zip(whole[::2], whole[1::2], strict=True))


def _turn(a: Point, b: Point, c: Point) -> int:
    return (b[0] - a[0]) * (c[1] - b[1]) - (b[1] - a[1]) * (c[0] - b[0])


def _without_straights(points: list[Point], ring: list[int]) -> list[int]:
    """The ring without repeated vertices, those in the middle of a side, and spikes of no width."""
    kept: list[int] = []
    for vertex in ring:
        while len(kept) > 1 and _turn(points[kept[-2]], points[kept[-1]], points[vertex]) == 0:
            kept.pop()
        if not kept or points[kept[-1]] != points[vertex]:
            kept.append(vertex)
    while len(kept) > 2:
        if _turn(points[kept[-2]], points[kept[-1]], points[kept[0]]) == 0:
            kept.pop()
        elif _turn(points[kept[-1]], points[kept[0]], points[kept[1]]) == 0:
            kept.pop(0)
        else:
            break
    return kept


def _crossing(where: str) -> ValueError:
    return ValueError(f"vertices cross themselves {where}; give an outline that does not, in order")


def _refuse_crossings(points: list[Point], outline: Floats, ring: list[int]) -> None:
    sides = np.array([ring, ring[1:] + ring[:1]]).T
    low, high = outline[sides].min(axis=1), outline[sides].max(axis=1)
    for index, (start, end) in enumerate(sides.tolist()):
        near = ((low[:index] <= high[index]) & (high[:index] >= low[index])).all(axis=1)
        a, b = points[start], points[end]
        for other, other_end in sides[:index][near].tolist():
            c, d = points[other], points[other_end]
            if _turn(a, b, c) * _turn(a, b, d) < 0 and _turn(c, d, a) * _turn(c, d, b) < 0:
                raise _crossing(f"between the sides from rows {other} and {start}")


def _is_ear(points: list[Point], outline: Floats, ring: list[int], at: int) -> bool:
    """Whether the corner at `at` is convex, and no side of the ring reaches into its triangle."""
    ear = [ring[at - 1], ring[at], ring[(at + 1) % len(ring)]]
    a, b, c = (points[vertex] for vertex in ear)
    if _turn(a, b, c) <= 0:
        return False
    low, high = outline[ear].min(axis=0), outline[ear].max(axis=0)
    others = outline[ring]
    for place in np.flatnonzero(((others >= low) & (others <= high)).all(axis=1)).tolist():
        point = points[ring[place]]
        turns = _turn(a, b, point), _turn(b, c, point), _turn(c, a, point)
        if min(turns) < 0 or ring[place] in ear:
            continue
        if turns[0] and turns[1]:
            return False
        # Where the ring touches itself, it is in the way only if it leaves toward the inside.
        walls = [wall for wall, turn in zip(((a, b), (b, c), (c, a)), turns, strict=True) if turn == 0]
        for neighbour in (ring[place - 1], ring[(place + 1) % len(ring)]):
            if all(_turn(*wall, points[neighbour]) > 0 for wall in walls):
                return False
    return True


def _triangles(points: list[Point], outline: Floats, ring: list[int]) -> list[list[int]]:
    triangles, at, tries = [], 0, 0
    while len(ring) > 2:
        at %= len(ring)
        corner = [ring[at - 1], ring[at], ring[(at + 1) % len(ring)]]
        is_flat = _turn(*(points[vertex] for vertex in corner)) == 0
        if is_flat or _is_ear(points, outline, ring, at):
            triangles += [] if is_flat else [corner]
            del ring[at]
            at, tries = at - is_flat, 0
        elif (tries := tries + 1) > len(ring):
            raise _crossing(f"near row {ring[at]}")
        else:
            at += 1
    return triangles


def _merged(points: list[Point], triangles: list[list[int]]) -> list[list[int]]:
    """Drop each diagonal whose two pieces make a convex one."""
    following, preceding = {}, {}  # from each directed side to the next and the previous vertex of its piece
    for a, b, c in triangles:
        for side, third in (((a, b), c), ((b, c), a), ((c, a), b)):
            following[side] = preceding[side] = third
    for a, b in list(following):
        if (a, b) in following and (b, a) in following:
            joints = (preceding[a, b], a, following[b, a]), (preceding[b, a], b, following[a, b])
            if all(_turn(*(points[vertex] for vertex in joint)) >= 0 for joint in joints):
                for before, vertex, after in joints:
                    following[before, vertex], preceding[vertex, after] = after, before
                del following[a, b], following[b, a]
    pieces = []
    while following:
        side, piece = next(iter(following)), []
        while side in following:
            piece.append(side[0])
            side = side[1], following.pop(side)
        pieces.append(piece)
    return pieces
