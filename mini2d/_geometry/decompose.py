"""Cuts a concave outline with holes into convex pieces, by Hertel and Mehlhorn's method.

The rings are triangulated, Lawson's edge flips remove the slivers, and then every diagonal is dropped whose
two faces make a convex one. The same sweep that triangulates finds where rings cross.
"""

import itertools
from collections.abc import Iterable
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike

from mini2d._geometry.outlines import MAX_VERTICES, next_corners
from mini2d._geometry.triangulation import HOLE, Triangulation, orientation, scale_exactly, triangulate
from mini2d._inputs.arrays import as_points
from mini2d._runtime.kernels import bare_kernel, inline, kernel
from mini2d._runtime.types import Floats, Ints, Records

MAX_RING_VERTICES = 1_000_000  # of an outline and its holes together

# The mesh is made of half-edges, each of which runs round one face. Its twin runs the other way round the
# face across it, and is -1 on the boundary. Once a half-edge has left the mesh, its `next` is -1.
_HALF_EDGE = np.dtype([(name, "i8") for name in ("origin", "next", "previous", "twin")])
_COCIRCULAR = 1e-9  # without this margin, rounding would flip the diagonal of a square to and fro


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
    scaled = given.copy()
    scale_exactly(scaled.reshape(-1))
    rows, offsets = np.arange(len(given), dtype=np.int64), firsts.copy()
    _drop_collinear(scaled, rows, offsets)
    if offsets[-1] == 0:
        return [_as_line(given[: firsts[1]], scaled[: firsts[1]])]

    sweep = triangulate(scaled, rows[: offsets[-1]], offsets)
    if sweep.crossed >= 0:
        sides, counts = np.sort([sweep.crossed, sweep.crossing]), np.diff(offsets)
        raise _crossing(given, firsts, rows[sides], rows[next_corners(counts[counts > 0])[sides]])
    if sweep.bad_vertex >= 0:
        raise _overlap(sweep, given, firsts, sweep.rows[sweep.bad_vertex], rows[sweep.bad_side])

    points, vertex_rows = sweep.points[: sweep.vertex_count], sweep.rows[: sweep.vertex_count]
    ranks = vertex_rows * sweep.outline_sign  # so that a convex outline comes back as it is, or reversed
    corners, offsets = _convex_faces(points, sweep.corners[: sweep.corner_count], ranks)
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
    """The two ends of vertices that are all in line, or their one point."""
    places = scaled.view(np.complex128).reshape(-1)  # which compare by x, then y
    offsets = np.array([0, len(places)], np.int64)
    _drop_collinear(scaled, places.argsort().astype(np.int64), offsets)  # in this order they make no spikes
    if offsets[-1]:
        raise ValueError("vertices enclose no area and are not in line; add the sides with add_capsules")
    return given[np.unique([places.argmin(), places.argmax()])]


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


@bare_kernel
def _drop_collinear(points: Floats, rings: Ints, offsets: Ints) -> None:
    """Take out repeated vertices, those in the middle of a side, and spikes of no width, in place.

    `offsets` says where each of the `rings` starts. A ring that is left with no corners becomes empty.
    """
    read = 0
    for ring in range(len(offsets) - 1):
        first = start = stop = offsets[ring]
        # Push each vertex on a stack, after popping those that it leaves in line.
        for row in rings[read : offsets[ring + 1]]:
            while stop - start > 1 and orientation(points, rings[stop - 2], rings[stop - 1], row) == 0:
                stop -= 1
            last = rings[max(stop - 1, 0)]
            if stop == start or points[last, 0] != points[row, 0] or points[last, 1] != points[row, 1]:
                rings[stop] = row
                stop += 1

        # Do the same across the place where the ring closes, and move it down to its offset.
        while stop - start > 2:
            if orientation(points, rings[stop - 2], rings[stop - 1], rings[start]) == 0:
                stop -= 1
            elif orientation(points, rings[stop - 1], rings[start], rings[start + 1]) == 0:
                start += 1
            else:
                break
        count = stop - start if stop - start > 2 else 0
        for index in range(count):
            rings[first + index] = rings[start + index]
        read, offsets[ring + 1] = offsets[ring + 1], first + count


@inline
def _join(mesh: Records, edge: int, following: int) -> None:
    mesh[edge].next, mesh[following].previous = following, edge


@inline
def _end(mesh: Records, edge: int) -> int:
    return mesh[mesh[edge].next].origin


@kernel
def _connect(corners: Ints, vertex_count: int, mesh: Records) -> None:
    """Fill in the mesh of triangles. Twins are found among the half-edges that share their lesser vertex."""
    firsts, siblings = np.empty(vertex_count, np.int64), np.empty(len(mesh), np.int64)
    waiting = np.empty(vertex_count, np.int64)  # by greater vertex: the last half-edge that led there
    for vertex in range(vertex_count):
        firsts[vertex] = waiting[vertex] = -1

    # Link each half-edge round its triangle, and into the list of its lesser vertex.
    for edge in range(len(mesh)):
        mesh[edge].origin, mesh[edge].twin = corners[edge], -1
        _join(mesh, edge, edge + 1 if edge % 3 < 2 else edge - 2)
        lesser = min(corners[edge], corners[mesh[edge].next])
        siblings[edge], firsts[lesser] = firsts[lesser], edge

    # Within a list, two half-edges with the same greater vertex are twins.
    for vertex in range(vertex_count):
        edge = firsts[vertex]
        while edge >= 0:
            greater = max(corners[edge], _end(mesh, edge))
            other, waiting[greater] = waiting[greater], edge
            if other >= 0 and min(corners[other], _end(mesh, other)) == vertex:
                mesh[edge].twin, mesh[other].twin = other, edge
            edge = siblings[edge]


@inline
def _cotangent(points: Floats, at: int, a: int, b: int) -> float:
    ax, ay = points[a, 0] - points[at, 0], points[a, 1] - points[at, 1]
    bx, by = points[b, 0] - points[at, 0], points[b, 1] - points[at, 1]
    return (ax * bx + ay * by) / abs(ax * by - ay * bx)


@kernel
def _flip(points: Floats, mesh: Records, budget: int) -> None:
    """Flip diagonals toward the Delaunay triangulation, at most `budget` times: that can take n² flips."""
    queue, is_queued = np.empty(len(mesh), np.int64), np.empty(len(mesh), np.bool_)
    head = tail = 0
    for edge in range(len(mesh)):
        queue[tail], is_queued[edge] = edge, True
        tail += edge < mesh[edge].twin
    while head < tail and budget > 0:
        # Take the diagonal from a to b. Its triangles have the far corners c and d.
        ab = queue[head % len(queue)]
        ba = mesh[ab].twin
        is_queued[ab] = False
        head += 1
        bc, ca, ad, db = mesh[ab].next, mesh[ab].previous, mesh[ba].next, mesh[ba].previous
        a, b, c, d = mesh[ab].origin, mesh[ba].origin, mesh[ca].origin, mesh[db].origin

        # If the angles at c and d make more than a half turn, flip it and queue the four sides round it.
        is_long = _cotangent(points, c, a, b) + _cotangent(points, d, a, b) < -_COCIRCULAR
        if is_long and orientation(points, a, d, c) > 0 and orientation(points, b, c, d) > 0:
            mesh[ab].origin, mesh[ba].origin = d, c
            budget -= 1
            for edge, following in ((ad, ab), (ab, ca), (ca, ad), (bc, ba), (ba, db), (db, bc)):
                _join(mesh, edge, following)
            for side in (bc, ca, ad, db):
                edge = min(side, mesh[side].twin)
                if edge >= 0 and not is_queued[edge]:
                    queue[tail % len(queue)], is_queued[edge] = edge, True
                    tail += 1


@bare_kernel
def _list_diagonals(points: Floats, mesh: Records, diagonals: Ints, squares: Floats) -> int:
    """One half of each diagonal and the square of its length, and their count."""
    count = 0
    for edge in range(len(mesh)):
        if edge < mesh[edge].twin:
            a, b = mesh[edge].origin, _end(mesh, edge)
            dx, dy = points[b, 0] - points[a, 0], points[b, 1] - points[a, 1]
            diagonals[count], squares[count] = edge, dx * dx + dy * dy
            count += 1
    return count


@inline
def _is_convex_without(points: Floats, mesh: Records, edge: int) -> bool:
    """Whether the corner at the origin of a diagonal is convex once the diagonal is gone."""
    before, after = mesh[mesh[edge].previous].origin, _end(mesh, mesh[mesh[edge].twin].next)
    return before != after and orientation(points, before, mesh[edge].origin, after) >= 0


@bare_kernel
def _merge(points: Floats, mesh: Records, diagonals: Ints) -> None:
    """Drop each diagonal, last first, whose two faces make a convex one."""
    for edge in diagonals[::-1]:
        twin = mesh[edge].twin
        if _is_convex_without(points, mesh, edge) and _is_convex_without(points, mesh, twin):
            _join(mesh, mesh[edge].previous, mesh[twin].next)
            _join(mesh, mesh[twin].previous, mesh[edge].next)
            mesh[edge].next = mesh[twin].next = -1


@bare_kernel
def _trace(mesh: Records, ranks: Ints, rings: Ints, offsets: Ints) -> int:
    """List the vertices of each face, from the one of least rank, and count the faces."""
    count = used = offsets[0] = 0
    for first in range(len(mesh)):
        if mesh[first].next < 0:
            continue
        # Go round the face once to find where to start, and again to take its half-edges out.
        edge, other = first, mesh[first].next
        while other != first:
            if ranks[mesh[other].origin] < ranks[mesh[edge].origin]:
                edge = other
            other = mesh[other].next
        while mesh[edge].next >= 0:
            rings[used] = mesh[edge].origin
            used += 1
            mesh[edge].next, edge = -1, mesh[edge].next
        count += 1
        offsets[count] = used
    return count


def _convex_faces(points: Floats, corners: Ints, ranks: Ints) -> tuple[Ints, Ints]:
    """From the corners of triangles, those of convex pieces, and each piece's offset among them."""
    mesh = np.empty(len(corners), _HALF_EDGE)
    _connect(corners, len(points), mesh)
    _flip(points, mesh, 2 * len(points) * len(points).bit_length())

    # The longest go first, which leaves the short cuts across an outline's necks.
    diagonals, squares = np.empty(len(mesh), np.int64), np.empty(len(mesh))
    count = _list_diagonals(points, mesh, diagonals, squares)
    _merge(points, mesh, diagonals.take(squares[:count].argsort(kind="stable")))

    rings, offsets = np.empty(len(mesh), np.int64), np.empty(len(mesh) // 3 + 1, np.int64)
    offsets = offsets[: _trace(mesh, ranks, rings, offsets) + 1]
    _drop_collinear(points, rings, offsets)
    return rings[: offsets[-1]], offsets


# The errors, which say where the rings are at fault. `firsts` has the first row of each ring.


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
        fault = "vertices cross themselves or go round twice"
        return ValueError(f"{fault} {where}; give an outline that does not, in order")
    fault = "crosses itself" if holes < 0 else "overlaps a hole" if outlines else "is outside the outline"
    return ValueError(f"a hole {fault} {where}; give holes that lie inside vertices, and do not cross")
