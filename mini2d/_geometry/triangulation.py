"""Triangulates an outline with holes in one plane sweep, and finds where its rings cross.

Vertices are numbered by x, then y, and visited in that order. A skip list holds the sides that the sweep
line cuts, from the bottom up. Sides that lie on one another become one, and a vertex in the middle of a
side splits it, so rings may touch in any way. Between two sides that enclose the inside runs a chain of
the vertices that still lack triangles. Each new vertex joins a chain and clips the ears that it sees.

Every decision rests on the exact `orientation` test, after Shewchuk, which comes first. A ring is an array
of rows of `points`, which have been through `scale_exactly`.
"""

import math
from typing import Annotated

import numpy as np
from numba import uint64

from mini2d._runtime.kernels import bare_kernel, inline, part
from mini2d._runtime.limits import ROUNDING
from mini2d._runtime.structs import Struct, local, struct
from mini2d._runtime.types import Floats, Ints, Layout, Record, Records, Vectors

_LARGEST_POWER, _LEAST = 480, 2.0**-484  # between these, no product overflows or loses its last digit
_SPLITTER = 2.0**27 + 1
_EXPANSION = np.dtype([("terms", "f8", (2100,))])  # terms share no binary place, of which there are 2,098
_TRIANGLE = np.dtype([("rows", "i8", (3,))])


@bare_kernel
def scale_exactly(values: Floats) -> None:
    """Multiply coordinates by a power of two, in place. One under 1e-290 of the largest becomes 0."""
    largest = 0.0
    for value in values:
        largest = max(largest, abs(value))
    _, power = math.frexp(largest)
    for index in range(len(values)):
        scaled = math.ldexp(values[index], _LARGEST_POWER - power)
        values[index] = scaled if abs(scaled) >= _LEAST else 0.0


@inline
def _halves(value: float) -> tuple[float, float]:
    swollen = _SPLITTER * value
    high = swollen - (swollen - value)
    return high, value - high


@inline
def _product(first: float, second: float) -> tuple[float, float]:
    """A rounded product, and what the rounding lost."""
    high, low = _halves(first)
    other_high, other_low = _halves(second)
    rounded = first * second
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
def _area_sign(points: Floats, ring: Ints) -> int:
    """1 if a ring runs from +x toward +y, -1 if the other way, and 0 if it has no area. It is exact."""
    terms, count = local(_EXPANSION).terms, 0
    for index in range(len(ring)):
        a, b = ring[index - 1], ring[index]
        for value in _product(points[a, 0], points[b, 1]) + _product(-points[a, 1], points[b, 0]):
            count = _add(terms, count, value)
    return 0 if count == 0 else 1 if terms[count - 1] > 0 else -1


@bare_kernel
def _exact_orientation(points: Floats, a: int, b: int, c: int) -> int:
    rows = local(_TRIANGLE).rows
    rows[0], rows[1], rows[2] = a, b, c
    return _area_sign(points, rows[:])


@inline
def orientation(points: Floats, a: int, b: int, c: int) -> int:
    """The `_area_sign` of three points. Floats settle it, unless the points are almost in line."""
    x, y = points[c, 0], points[c, 1]
    left, right = (points[a, 0] - x) * (points[b, 1] - y), (points[a, 1] - y) * (points[b, 0] - x)
    if abs(left - right) >= ROUNDING * (abs(left) + abs(right)):
        return 1 if left > right else -1 if left < right else 0
    return _exact_orientation(points, a, b, c)


# One number holds two winding numbers: the outline's in its low half, and that of the holes above it.
OUTLINE, HOLE = 1, 1 << 32

_LEVELS = 10  # of the skip list, each with a quarter of the sides below it
_DOWN, _UP = 0, 1  # the ways along a chain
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
_NODE = np.dtype([("vertex", "i8"), ("next", "i8", (2,))])  # of a chain, with its neighbour each way


@struct
class Triangulation(Struct):
    vertex_count: int
    points: Vectors
    rows: Ints  # by vertex: the first of the caller's rows that lies there
    first_side: Ints  # by vertex: a side that starts there
    outline_sign: int  # that of the outline's area
    sides: Annotated[Records, Layout(_SIDE)]  # the last is the head of the list, below all others
    path: Ints  # on each level, the last side that a search passed
    nodes: Annotated[Records, Layout(_NODE)]
    node_count: int
    corners: Ints  # three vertices for each triangle
    corner_count: int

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


@part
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
    new = sweep.nodes[sweep.node_count]
    new.vertex = vertex
    new.next[_DOWN] = new.next[_UP] = _NONE
    sweep.node_count += 1
    return sweep.node_count - 1


@inline
def _link(nodes: Records, node: int, way: int, other: int) -> None:
    nodes[node].next[way] = other
    if other != _NONE:
        nodes[other].next[1 - way] = node


@bare_kernel
def _extend(sweep: Triangulation, node: int, way: int, vertex: int) -> int:
    """Put a vertex before the chain that runs one `way` from `node`, clip its ears, and return its node."""
    nodes = sweep.nodes
    while nodes[node].next[way] != _NONE:
        near, far = nodes[node].vertex, nodes[nodes[node].next[way]].vertex
        first, second = (far, near) if way == _UP else (near, far)
        if orientation(sweep.points, vertex, first, second) <= 0:
            break
        for corner in (vertex, first, second):
            sweep.corners[sweep.corner_count] = corner
            sweep.corner_count += 1
        node = nodes[node].next[way]
    new = _new_node(sweep, vertex)
    _link(nodes, new, way, node)
    return new


@inline
def _straddles(points: Floats, side: Record, line: Record) -> bool:
    """Whether the ends of one side lie on either hand of the line through another."""
    a, b = line.start, line.end
    return orientation(points, a, b, side.start) * orientation(points, a, b, side.end) < 0


@part
def _check_crossing(sweep: Triangulation, side: int, other: int) -> None:
    """Sides that cross are neighbours in the list at some time before they do (Shamos and Hoey)."""
    if other != _NONE and side != len(sweep.sides) - 1:
        first, second = sweep.sides[side], sweep.sides[other]
        if _straddles(sweep.points, second, first) and _straddles(sweep.points, first, second):
            sweep.crossed, sweep.crossing = first.number, second.number


@inline
def _is_bad(winding: int) -> bool:
    return (winding != 0) & (winding != OUTLINE) & (winding != OUTLINE + HOLE)


@part
def _visit(sweep: Triangulation, vertex: int) -> None:
    """Carry the sweep line over a vertex."""
    sides, nodes = sweep.sides, sweep.nodes
    below = _find(sweep, vertex, vertex)
    lower = sides[below]

    # Take out the sides that reach the vertex, and extend the chain of the region under each.
    top, above = below, lower.next[0]
    passing = _NONE  # a side that has the vertex in its middle
    degree = 0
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
        top, above = above, lower.next[0]
        degree += 1

    # The chain of the region above the vertex. A vertex inside a region cuts its chain at the latest node.
    winding, floor, ceiling = sides[top].winding, sides[top].floor, sides[top].ceiling
    if winding == OUTLINE:
        if top == below:
            floor = _new_node(sweep, nodes[lower.latest].vertex)
            _link(nodes, floor, _UP, nodes[lower.latest].next[_UP])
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
        top = sides[top].next[0]
        degree += 1
    if top != below:
        sides[top].floor = sides[top].latest = floor
        _check_crossing(sweep, below, lower.next[0])
    elif winding == OUTLINE:
        _link(nodes, lower.ceiling, _UP, nodes[floor].next[_UP])
    sides[top].ceiling = ceiling
    _check_crossing(sweep, top, above)

    # Keep the first bad region for the error, but prefer one where rings meet.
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
        sign = -1 if _area_sign(points, rings[first:stop]) < 0 else 1
        weight = sign * (HOLE if ring else OUTLINE)
        if ring == 0:
            sweep.outline_sign = sign
        for place in range(first, stop):
            side = sweep.sides[place]
            a, b = vertices[place], vertices[place + 1 if place + 1 < stop else first]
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
    """Sweep an outline and its holes, which have no collinear corners. Triangles run from +x toward +y."""
    count = len(rings)
    # Each end of a side takes a node. A vertex may also split a side, and a chain. Each ear uses up a node.
    room = 7 * count
    sweep = Triangulation(
        points=np.empty((count, 2)),
        rows=np.empty(count, np.int64),
        first_side=np.empty(count, np.int64),
        sides=np.empty(count + 1, _SIDE),
        path=np.empty(_LEVELS, np.int64),
        nodes=np.empty(room, _NODE),
        corners=np.empty(3 * room, np.int64),
    )
    order = points.view(np.complex128).take(rings).argsort(kind="stable")  # by x, then y
    _sweep(sweep, points, rings, offsets, order.astype(np.int64, copy=False), np.empty(count, np.int64))
    return sweep
