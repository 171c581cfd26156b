"""Cuts a concave outline with holes into convex pieces, or says where its rings cross.

A plane sweep triangulates the rings, edge flips remove slivers, and neighbouring faces merge while they stay
convex. Every decision rests on an exact orientation test. That test comes first, and `decompose` last.
"""

import itertools
import math
from collections.abc import Iterable
from fractions import Fraction
from typing import Annotated

import numpy as np
from numba import uint64
from numpy.typing import ArrayLike

from mini2d._geometry.outlines import MAX_VERTICES, next_corners
from mini2d._inputs.arrays import as_points
from mini2d._runtime.compile import bare_kernel, inline, kernel
from mini2d._runtime.limits import ROUNDING
from mini2d._runtime.structs import Struct, local, struct
from mini2d._runtime.types import Array, Floats, Ints, Layout, Records, Vectors

# Orientation. Tells which way points turn, with no rounding, after Shewchuk's adaptive predicates.
#
# A ring is an array of rows of `points`, and the points are those that `exactly_scaled` gives.

_LARGEST_POWER, _LEAST = 480, 2.0**-484  # between these, no product overflows or loses its last digit
_SPLITTER = 2.0**27 + 1
_EXPANSION = np.dtype([("terms", "f8", (2100,))])  # terms share no binary place, of which there are 2,098
_TRIANGLE = np.dtype([("rows", "i8", (3,))])


@bare_kernel
def _scale(values: Floats) -> None:
    largest = 0.0
    for value in values:
        largest = max(largest, abs(value))
    power = _LARGEST_POWER - math.frexp(largest)[1]
    for index in range(len(values)):
        scaled = math.ldexp(values[index], power)
        values[index] = scaled if abs(scaled) >= _LEAST else 0.0


def exactly_scaled(points: Floats) -> Floats:
    """The points times a power of two. A coordinate under 1e-290 of the largest becomes 0."""
    scaled = points.copy()
    _scale(scaled.reshape(-1))
    return scaled


@inline
def _halves(value: float) -> tuple[float, float]:
    swollen = _SPLITTER * value
    high = swollen - (swollen - value)
    return high, value - high


@inline
def _product(first: float, second: float) -> tuple[float, float]:
    """A rounded product, and what the rounding lost."""
    (high, low), (other_high, other_low), rounded = _halves(first), _halves(second), first * second
    return rounded, low * other_low - (rounded - high * other_high - low * other_high - high * other_low)


@inline
def _add(terms: Floats, count: int, value: float) -> int:
    """Add to a sum that is held as `count` nonzero terms of rising size, and return their new count."""
    kept = 0
    for index in range(count):
        total = value + terms[index]
        share = total - value
        lost = (value - (total - share)) + (terms[index] - share)
        terms[kept], value = lost, total
        kept += lost != 0
    terms[kept] = value
    return kept + (value != 0)


@bare_kernel
def _exact_area_sign(points: Floats, ring: Ints) -> int:
    terms, count = local(_EXPANSION).terms, 0
    for index in range(len(ring)):
        a, b = ring[index - 1], ring[index]
        for value in _product(points[a, 0], points[b, 1]) + _product(-points[a, 1], points[b, 0]):
            count = _add(terms, count, value)
    return 0 if count == 0 else 1 if terms[count - 1] > 0 else -1


@inline
def _cross_terms(points: Floats, a: int, b: int, origin: int) -> tuple[float, float]:
    """The two products whose difference is the cross product of the ways from `origin` to a and to b."""
    x, y = points[origin, 0], points[origin, 1]
    return (points[a, 0] - x) * (points[b, 1] - y), (points[a, 1] - y) * (points[b, 0] - x)


@bare_kernel
def area_sign(points: Floats, ring: Ints) -> int:
    """1 if a ring's area runs from +x toward +y, -1 if the other way, and 0 if it has none."""
    area = size = 0.0
    for index in range(2, len(ring)):
        left, right = _cross_terms(points, ring[index - 1], ring[index], ring[0])
        area, size = area + (left - right), size + abs(left) + abs(right)
    if abs(area) > len(ring) * ROUNDING * size:
        return 1 if area > 0 else -1
    return _exact_area_sign(points, ring)


@bare_kernel
def orientation(points: Floats, a: int, b: int, c: int) -> int:
    """The `area_sign` of three points."""
    left, right = _cross_terms(points, a, b, c)
    if abs(left - right) >= ROUNDING * (abs(left) + abs(right)):
        return 1 if left > right else -1 if left < right else 0
    rows = local(_TRIANGLE).rows
    rows[0], rows[1], rows[2] = a, b, c
    return _exact_area_sign(points, rows[:])


@bare_kernel
def drop_collinear(points: Floats, rings: Ints, offsets: Ints) -> None:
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


# The sweep. Triangulates rings in one plane sweep, after Hertel and Mehlhorn, and finds where they cross.
#
# Vertices are numbered by x, then y, and visited in that order. A skip list holds the sides that the sweep
# line cuts, from the bottom up. Sides that lie on one another become one, and a vertex in the middle of a
# side splits it, so rings may touch in any way. Between two sides that enclose the inside runs a chain of
# the vertices that still lack triangles. Each new vertex joins a chain and clips the ears that it sees.

# One number holds two winding numbers: the outline's in its low half, and that of the holes above it.
OUTLINE, HOLE = 1, 1 << 32

_LEVELS = 10  # of the skip list, each with a quarter of the sides below it
_DOWN, _UP, _VERTEX = 0, 1, 2  # the fields of a chain's node
_NONE = -1
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)

_SIDE = np.dtype(
    [
        ("start", "i8"),  # the lesser vertex
        ("end", "i8"),
        ("number", "i8"),  # the place in `rings` of the vertex that it follows
        ("sibling", "i8"),  # another side with the same start
        ("weight", "i8"),  # what the winding gains from below the side to above it
        ("height", "i8"),
        ("next", "i8", (_LEVELS,)),
        # Of the region above it:
        ("winding", "i8"),
        ("floor", "i8"),  # the two ends of the chain, and its latest node
        ("ceiling", "i8"),
        ("latest", "i8"),
    ]
)
Triples = Annotated[Array, Layout(np.int64, (3,))]


@struct
class Triangulation(Struct):
    vertex_count: int
    points: Vectors
    rows: Ints  # by vertex: the first of the caller's rows that lies there
    first_side: Ints  # by vertex: a side that starts there
    winding: int  # the sign of the outline's area
    sides: Annotated[Records, Layout(_SIDE)]  # the last is the head of the list, below all others
    path: Ints  # on each level, the last side that a search passed
    nodes: Triples
    node_count: int
    triangles: Triples
    triangle_count: int

    crossed: int  # the numbers of two sides that cross, or -1
    crossing: int
    # A region that is covered twice, or less than not at all: a vertex of it or -1, and the side below it.
    bad_vertex: int
    bad_side: int
    bad_winding: int
    is_bad_junction: bool  # whether rings meet at that vertex, and so may well cross there


@inline
def _lean(sweep: Triangulation, side: int, vertex: int, toward: int) -> int:
    """1 if the ray from `vertex` to `toward` sets out above a side, -1 if below, and 0 if along it."""
    start, end = sweep.sides[side].start, sweep.sides[side].end
    return orientation(sweep.points, start, end, vertex) or orientation(sweep.points, start, end, toward)


@bare_kernel
def _find(sweep: Triangulation, vertex: int, toward: int) -> int:
    """The highest side below the ray from `vertex` to `toward`. The way there is left in `path`."""
    sides, side = sweep.sides, len(sweep.sides) - 1
    for level in range(_LEVELS - 1, -1, -1):
        while sides[side].next[level] != _NONE and _lean(sweep, sides[side].next[level], vertex, toward) > 0:
            side = sides[side].next[level]
        sweep.path[level] = side
    return side


@bare_kernel
def _insert(sweep: Triangulation, side: int, vertex: int) -> None:
    """List a side that leaves `vertex`. Of sides that lie on one another, the longest stands for all."""
    sides, new = sweep.sides, sweep.sides[side]
    above = sides[_find(sweep, vertex, new.end)].next[0]
    if above != _NONE and _lean(sweep, above, vertex, new.end) == 0:
        old = sides[above]
        old.weight += new.weight
        if new.end > old.end:
            old.start, old.end, old.number = new.start, new.end, new.number
        return
    for level in range(new.height):
        before = sides[sweep.path[level]]
        new.next[level], before.next[level] = before.next[level], side


@inline
def _new_node(sweep: Triangulation, vertex: int) -> int:
    node = sweep.node_count
    sweep.nodes[node, _DOWN], sweep.nodes[node, _UP], sweep.nodes[node, _VERTEX] = _NONE, _NONE, vertex
    sweep.node_count += 1
    return node


@inline
def _link(nodes: Triples, node: int, way: int, other: int) -> None:
    nodes[node, way] = other
    if other != _NONE:
        nodes[other, 1 - way] = node


@bare_kernel
def _extend(sweep: Triangulation, node: int, way: int, vertex: int) -> int:
    """Put a vertex before the chain that runs one `way` from `node`, clip its ears, and return its node."""
    nodes, triangles = sweep.nodes, sweep.triangles
    while nodes[node, way] != _NONE:
        near, far = nodes[node, _VERTEX], nodes[nodes[node, way], _VERTEX]
        first, second = (far, near) if way == _UP else (near, far)
        if orientation(sweep.points, vertex, first, second) <= 0:
            break
        row = sweep.triangle_count
        triangles[row, 0], triangles[row, 1], triangles[row, 2] = vertex, first, second
        sweep.triangle_count += 1
        node = nodes[node, way]
    new = _new_node(sweep, vertex)
    _link(nodes, new, way, node)
    return new


@bare_kernel
def _check_crossing(sweep: Triangulation, side: int, other: int) -> None:
    """Sides that cross are neighbours in the list at some time before they do (Shamos and Hoey)."""
    if other != _NONE and side != len(sweep.sides) - 1:
        points, first, second = sweep.points, sweep.sides[side], sweep.sides[other]
        a, b, c, d = first.start, first.end, second.start, second.end
        if (
            orientation(points, a, b, c) * orientation(points, a, b, d)
            < 0
            > orientation(points, c, d, a) * orientation(points, c, d, b)
        ):
            sweep.crossed, sweep.crossing = first.number, second.number


@inline
def _is_bad(winding: int) -> bool:
    return (winding != 0) & (winding != OUTLINE) & (winding != OUTLINE + HOLE)


@bare_kernel
def _visit(sweep: Triangulation, vertex: int) -> None:
    """Carry the sweep line over a vertex."""
    sides, nodes, below = sweep.sides, sweep.nodes, _find(sweep, vertex, vertex)
    lower = sides[below]

    # Take out the sides that reach the vertex, and extend the chain of the region under each.
    top, above, passing, degree = below, lower.next[0], _NONE, 0
    bad_side, bad_winding = _NONE, 0
    while above != _NONE and _lean(sweep, above, vertex, vertex) == 0:
        if sides[above].end != vertex:
            if passing != _NONE:
                sweep.crossed, sweep.crossing = sides[passing].number, sides[above].number
                return
            passing = above
        if sides[top].winding == OUTLINE:
            sides[top].ceiling = _extend(sweep, sides[top].ceiling, _DOWN, vertex)
        if _is_bad(sides[above].winding):
            bad_side, bad_winding = sides[above].number, sides[above].winding
        for level in range(sides[above].height):
            sides[sweep.path[level]].next[level] = sides[above].next[level]
        top, above, degree = above, lower.next[0], degree + 1

    # The chain of the region above the vertex. A vertex inside a region cuts its chain at the latest node.
    winding, floor, ceiling = sides[top].winding, sides[top].floor, sides[top].ceiling
    if winding == OUTLINE:
        if top == below:
            floor = _new_node(sweep, nodes[lower.latest, _VERTEX])
            _link(nodes, floor, _UP, nodes[lower.latest, _UP])
            ceiling = floor if ceiling == lower.latest else ceiling
            lower.ceiling = _extend(sweep, lower.latest, _DOWN, vertex)
        floor = _extend(sweep, floor, _UP, vertex)
    lower.latest = lower.ceiling

    # List the sides that leave it. One that passes through carries the weight that the others do not.
    weight, side = winding - lower.winding, sweep.first_side[vertex]
    while side != _NONE:
        weight -= sides[side].weight
        _insert(sweep, side, vertex)
        side = sides[side].sibling
    if passing != _NONE:
        sides[passing].weight = weight
        _insert(sweep, passing, vertex)

    # Start a chain between each two of them. If there are none, the regions below and above become one.
    top = below
    while sides[top].next[0] != above:
        new = sides[sides[top].next[0]]
        new.winding = sides[top].winding + new.weight
        new.floor = new.ceiling = new.latest = _new_node(sweep, vertex)
        if _is_bad(new.winding):
            bad_side, bad_winding = new.number, new.winding
        top, degree = sides[top].next[0], degree + 1
    if top != below:
        sides[top].floor = sides[top].latest = floor
        _check_crossing(sweep, below, lower.next[0])
    elif winding == OUTLINE:
        _link(nodes, lower.ceiling, _UP, nodes[floor, _UP])
    sides[top].ceiling = ceiling
    _check_crossing(sweep, top, above)

    if bad_side != _NONE and (sweep.bad_vertex == _NONE or (degree > 2 and not sweep.is_bad_junction)):
        sweep.bad_vertex, sweep.bad_side, sweep.bad_winding = vertex, bad_side, bad_winding
        sweep.is_bad_junction = degree > 2


@inline
def _number_vertices(sweep: Triangulation, points: Floats, rings: Ints, order: Ints, vertices: Ints) -> None:
    last = -1
    for place in order:
        x, y = points[rings[place], 0], points[rings[place], 1]
        if last < 0 or x != sweep.points[last, 0] or y != sweep.points[last, 1]:
            last += 1
            sweep.points[last, 0], sweep.points[last, 1] = x, y
            sweep.rows[last], sweep.first_side[last] = rings[place], _NONE
        vertices[place] = last
    sweep.vertex_count = last + 1


@inline
def _height(number: int) -> int:
    """A height in the skip list, from a hash, so that it follows no pattern of the outline."""
    mixed, height = uint64(number + 1), 1
    for _ in range(2):
        mixed *= _GOLDEN
        mixed ^= mixed >> uint64(32)
    while height < _LEVELS and mixed & uint64(3) == 0:
        mixed, height = mixed >> uint64(2), height + 1
    return height


@bare_kernel
def _sweep(
    sweep: Triangulation, points: Floats, rings: Ints, offsets: Ints, order: Ints, vertices: Ints
) -> None:
    """`order` sorts `rings` by x, then y. `vertices` is working memory."""
    _number_vertices(sweep, points, rings, order, vertices)

    # List each side under its lesser vertex, weighted so that either winding of a ring counts the same.
    for ring in range(len(offsets) - 1):
        first, stop = offsets[ring], offsets[ring + 1]
        sign = -1 if area_sign(points, rings[first:stop]) < 0 else 1
        weight, sweep.winding = (sign * HOLE, sweep.winding) if ring else (sign * OUTLINE, sign)
        for place in range(first, stop):
            side, a, b = (
                sweep.sides[place],
                vertices[place],
                vertices[place + 1 if place + 1 < stop else first],
            )
            side.start, side.end, side.weight = (a, b, weight) if a < b else (b, a, -weight)
            side.number, side.height = place, _height(place)
            side.sibling, sweep.first_side[side.start] = sweep.first_side[side.start], place

    # Start with an empty skip list, and sweep until two sides cross.
    head = sweep.sides[len(rings)]
    head.winding = 0
    for level in range(_LEVELS):
        head.next[level] = _NONE
    sweep.crossed = sweep.bad_vertex = _NONE
    for vertex in range(sweep.vertex_count):
        if sweep.crossed == _NONE:
            _visit(sweep, vertex)


def triangulate(points: Floats, rings: Ints, offsets: Ints) -> Triangulation:
    """Sweep an outline and its holes, which `drop_collinear` has cleaned. Triangles run from +x toward +y."""
    count = len(rings)
    # Each end of a side takes a node. A vertex may also split a side, and a chain. Each ear uses up a node.
    room = 7 * count
    sweep = Triangulation(
        points=np.empty((count, 2)),
        rows=np.empty(count, np.int64),
        first_side=np.empty(count, np.int64),
        sides=np.empty(count + 1, _SIDE),
        path=np.empty(_LEVELS, np.int64),
        nodes=np.empty((room, 3), np.int64),
        triangles=np.empty((room, 3), np.int64),
    )
    order = points.view(np.complex128).take(rings).argsort(kind="stable")  # by x, then y
    _sweep(sweep, points, rings, offsets, order.astype(np.int64, copy=False), np.empty(count, np.int64))
    return sweep


# Merging. Joins triangles into convex pieces: Lawson's flips against slivers, then Hertel and Mehlhorn's
# merging.
#
# The mesh is made of half-edges. Each has an origin, the half-edge that follows it round its face, and a
# twin in the face across it, or -1.

_COCIRCULAR = 1e-9  # without this margin, rounding would flip the diagonal of a square to and fro


@kernel
def _connect(origins: Ints, following: Ints, twins: Ints, vertex_count: int) -> None:
    """Fill in the mesh of triangles. Twins are found among the half-edges that share their lesser vertex."""
    firsts, siblings = np.empty(vertex_count, np.int64), np.empty(len(origins), np.int64)
    waiting = np.empty(vertex_count, np.int64)  # by greater vertex: the last half-edge that led there
    for vertex in range(vertex_count):
        firsts[vertex] = waiting[vertex] = -1

    # Link each half-edge round its triangle, and into the list of its lesser vertex.
    for edge in range(len(origins)):
        following[edge], twins[edge] = edge + 1 if edge % 3 < 2 else edge - 2, -1
        lesser = min(origins[edge], origins[following[edge]])
        siblings[edge], firsts[lesser] = firsts[lesser], edge

    # Within a list, two half-edges with the same greater vertex are twins.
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
        # Take the diagonal from a to b. Its triangles have the far corners c and d.
        ab = queue[head % len(queue)]
        ba = twins[ab]
        is_queued[ab] = False
        head += 1
        bc, ad = following[ab], following[ba]
        ca, db = following[bc], following[ad]
        a, b, c, d = origins[ab], origins[ba], origins[ca], origins[db]

        # If the angles at c and d make more than a half turn, flip it and queue the four sides round it.
        is_long = _cotangent(points, c, a, b) + _cotangent(points, d, a, b) < -_COCIRCULAR
        if is_long and orientation(points, a, d, c) > 0 and orientation(points, b, c, d) > 0:
            origins[ab], origins[ba] = d, c
            budget -= 1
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
            is_convex &= before != after and orientation(points, before, origins[half], after) >= 0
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
    drop_collinear(points, rows, offsets)
    return rows[: offsets[-1]], offsets


# The call itself, and its errors.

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
    drop_collinear(scaled, rows, offsets)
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
    if any(orientation(scaled, first, last, row) for row in range(len(scaled))):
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
