"""Cuts a concave outline with holes into convex pieces, or says where its rings cross."""

import itertools
from collections.abc import Iterable
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike

from mini2d._geometry.outlines import MAX_VERTICES, next_corners
from mini2d._geometry.pieces import merged_triangles
from mini2d._geometry.triangles import HOLE, Triangulation, triangulate
from mini2d._geometry.turns import drop_straights, exactly_scaled, turn
from mini2d._inputs.arrays import as_points
from mini2d._runtime.types import Floats, Ints

MAX_RING_VERTICES = 1_000_000  # of an outline and its holes together


def decompose(vertices: ArrayLike, holes: Iterable[ArrayLike] = ()) -> list[Floats]:
    """Cut an outline into convex pieces that cover it without overlap, in about v log v time.

    Parameters
    ----------
    vertices : (v, 2) array_like
        An outline in either winding. It may repeat vertices and touch itself, but not cross itself.
    holes : list of (h, 2) array_like
        Outlines to leave out, in either winding. They lie inside `vertices`, and may touch it and each
        other, at points or along sides. All rings together may have 1,000,000 vertices.

    Returns
    -------
    list of (k, 2) float64
        Outlines made of the given vertices, ready for `World.add_compounds` or `World.add_polygons`.
        Vertices that are all in line give one segment or point.

    Raises
    ------
    ValueError
        If rings cross, holes overlap, or a hole lies outside. The message gives the place.

    Examples
    --------
    >>> from mini2d import World, decompose
    >>> pieces = decompose([(0, 0), (2, 0), (2, 1), (1, 1), (1, 2), (0, 2)])
    >>> World().add_polygons((10, 10), pieces, static=True).tolist()
    [0, 1]
    >>> len(decompose([(0, 0), (3, 0), (3, 3), (0, 3)], holes=[[(1, 1), (2, 1), (2, 2), (1, 2)]]))
    4
    """
    given, firsts = _joined(vertices, holes)
    scaled, rows, offsets = exactly_scaled(given), np.arange(len(given), dtype=np.int64), firsts.copy()
    drop_straights(scaled, rows, offsets)
    if offsets[-1] == 0:
        return [_as_line(given[: firsts[1]], scaled[: firsts[1]])]
    sweep = triangulate(scaled, rows[: offsets[-1]], offsets)
    if sweep.crossed >= 0:
        sides, counts = np.sort([sweep.crossed, sweep.crossing]), np.diff(offsets)
        raise _crossing(given, firsts, rows[sides], rows[next_corners(counts[counts > 0])[sides]])
    if sweep.bad_vertex >= 0:
        raise _overlap(sweep, given, firsts, sweep.rows[sweep.bad_vertex], rows[sweep.bad_side])
    points, vertex_rows = sweep.points[: sweep.vertex_count], sweep.rows[: sweep.vertex_count]
    ranks = vertex_rows * sweep.winding  # so that a convex outline comes back as it is, or else reversed
    corners, offsets = merged_triangles(points, sweep.triangles[: sweep.triangle_count], ranks)
    return _outlines(given.take(vertex_rows.take(corners), axis=0), offsets)


def _joined(vertices: ArrayLike, holes: Iterable[ArrayLike]) -> tuple[Floats, Ints]:
    """The vertices of all rings, the outline's first, and the offsets of the rings."""
    if not isinstance(holes, Iterable):
        raise TypeError(f"holes is {holes!r}; give a list of outlines")
    rings = [as_points(vertices, "vertices")]
    for index, hole in enumerate(holes):
        rings.append(as_points(hole, f"holes[{index}]"))
        if len(rings[-1]) == 1 == np.ndim(hole):
            raise ValueError(f"holes[{index}] is one point; give a list of outlines, as in holes=[outline]")
    offsets = [0, *itertools.accumulate(map(len, rings))]
    if offsets[1] == 0:
        raise ValueError("vertices has 0 rows; give at least 1")
    if offsets[-1] > MAX_RING_VERTICES:
        raise ValueError(f"vertices and holes have {offsets[-1]:,} rows; give at most {MAX_RING_VERTICES:,}")
    return np.concatenate(rings), np.array(offsets, np.int64)


def _as_line(given: Floats, scaled: Floats) -> Floats:
    places = scaled.view(np.complex128)  # which compare by x, then y
    first, last = int(places.argmin()), int(places.argmax())
    if any(turn(scaled, first, last, row) for row in range(len(scaled))):
        raise ValueError("vertices enclose no area and are not in line; add the sides with add_capsules")
    return given[sorted({first, last})]


def _outlines(corners: Floats, offsets: Ints) -> list[Floats]:
    """The pieces. One with more corners than a polygon may have is cut like a fan."""
    pieces = []
    for start, stop in itertools.pairwise(offsets.tolist()):
        if stop - start <= MAX_VERTICES:
            pieces.append(corners[start:stop])
            continue
        for first in range(start + 1, stop - 1, MAX_VERTICES - 2):
            pieces.append(np.vstack([corners[start], corners[first : min(first + MAX_VERTICES - 1, stop)]]))
    return pieces


def _ring_and_row(firsts: Ints, row: int) -> tuple[str, int]:
    ring = int(np.searchsorted(firsts, row, "right")) - 1
    return f"holes[{ring - 1}]" if ring else "vertices", int(row - firsts[ring])


def _crossing(given: Floats, firsts: Ints, starts: Ints, ends: Ints) -> ValueError:
    # Floats could not place the crossing of sides that are almost parallel.
    (a, c), (b, d) = (np.vectorize(Fraction, [object])(given[rows]) for rows in (starts, ends))
    across = (d - c)[::-1] * (1, -1)
    x, y = map(float, a + (b - a) * ((c - a) @ across) / ((b - a) @ across or 1))
    (ring, row), (other_ring, other_row) = (_ring_and_row(firsts, start) for start in starts)
    if ring == other_ring:
        who = f"{ring} crosses itself" if ring != "vertices" else "vertices cross themselves"
        where = f"between the sides from rows {row} and {other_row}"
    else:
        who = f"{other_ring} crosses {ring}"
        where = f"between the sides from {other_ring} row {other_row} and {ring} row {row}"
    return ValueError(f"{who} {where}, at ({x:.12g}, {y:.12g}); give outlines that do not cross, in order")


def _overlap(sweep: Triangulation, given: Floats, firsts: Ints, corner: int, side: int) -> ValueError:
    """The error for rings that cross at a vertex, or lie where they should not."""
    holes, outlines = divmod(sweep.bad_winding + HOLE // 2, HOLE)
    outlines -= HOLE // 2
    (x, y), (ring, row) = given[corner], _ring_and_row(firsts, corner)
    if ring == "vertices" and outlines in (0, 1):
        ring, row = _ring_and_row(firsts, side)
        where = f"at ({x:.12g}, {y:.12g}), by the side from {ring} row {row}"
    else:
        where = f"at ({x:.12g}, {y:.12g}), which is {ring} row {row}"
    if outlines not in (0, 1):
        return ValueError(
            f"vertices cross themselves or go round twice {where}; give an outline that does not, in order"
        )
    fault = "crosses itself" if holes < 0 else "overlaps a hole" if outlines else "is outside the outline"
    return ValueError(f"a hole {fault} {where}; give holes that lie inside vertices, and do not cross")
