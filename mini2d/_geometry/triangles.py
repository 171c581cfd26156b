"""Triangulates rings in one plane sweep, after Hertel and Mehlhorn, and finds where they cross.

Vertices are numbered by x, then y, and visited in that order. A skip list holds the sides that the sweep
line cuts, from the bottom up. Sides that lie on one another become one, and a vertex in the middle of a side
splits it, so rings may touch in any way. Between two sides that enclose the inside runs a chain of the
vertices that still lack triangles. Each new vertex joins a chain and clips the ears that it sees.
"""

from typing import Annotated

import numpy as np
from numba import uint64

from mini2d._geometry.turns import area_sign, turn
from mini2d._runtime.compile import bare_kernel, inline
from mini2d._runtime.structs import Struct, struct
from mini2d._runtime.types import Array, Floats, Ints, Layout, Records, Vectors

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
    return turn(sweep.points, start, end, vertex) or turn(sweep.points, start, end, toward)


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
        if turn(sweep.points, vertex, first, second) <= 0:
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
        if turn(points, a, b, c) * turn(points, a, b, d) < 0 > turn(points, c, d, a) * turn(points, c, d, b):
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
    head = sweep.sides[len(rings)]
    head.winding = 0
    for level in range(_LEVELS):
        head.next[level] = _NONE
    sweep.crossed = sweep.bad_vertex = _NONE
    for vertex in range(sweep.vertex_count):
        if sweep.crossed == _NONE:
            _visit(sweep, vertex)


def triangulate(points: Floats, rings: Ints, offsets: Ints) -> Triangulation:
    """Sweep an outline and its holes, which `drop_straights` has cleaned. Triangles run from +x toward +y."""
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
