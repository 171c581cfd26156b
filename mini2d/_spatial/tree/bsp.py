"""Kernels that build and search a binary space partition.

A piece is a stretch of a wall, given by the fractions of the wall at which it begins and ends. Pieces only
steer a ray to walls, with some slack; the hit is worked out on the whole wall, so splitting moves nothing.

A node is a row of `nodes`: the start and stop of the pieces on its line, then the nodes behind and in
front of that line, or -1. Its row of `lines` is a point x, y and a unit normal that points to the front.
"""

import math

import numpy as np

from mini2d._inputs.aim import ray_at
from mini2d._runtime.compile import inline, kernel, part
from mini2d._runtime.types import Floats, Ints
from mini2d._spatial.measures import FARTHEST

Ray = tuple[float, float, float, float, float]  # x, y, dx, dy, and the length of dx, dy

Line = tuple[float, float, float, float]

START, STOP, BEHIND, IN_FRONT = range(4)
ON_LINE = 2.0**-47  # a point this near a line, as a share of the coordinates involved, is on it
_SLACK = 2.0**-42  # likewise, how far a ray may be from a piece that it hits
_CANDIDATES, _WITNESSES, _SPLIT_COST = 8, 48, 4


@part
def _line_of(walls: Floats, wall: int) -> Line:
    x, y = walls[wall, 0], walls[wall, 1]
    dx, dy = walls[wall, 2] - x, walls[wall, 3] - y
    largest = max(abs(dx), abs(dy))
    if largest == 0:
        return x, y, 1.0, 0.0
    dx, dy = dx / largest, dy / largest
    length = math.sqrt(dx * dx + dy * dy)
    return x, y, -dy / length, dx / length


@part
def _sides(walls: Floats, pieces: Floats, piece: int, line: Line) -> tuple[float, float]:
    """How far in front of `line` a piece's ends are, with 0 for on it."""
    x, y, normal_x, normal_y = line
    wall = int(pieces[piece, 0])
    x0, y0, x1, y1 = walls[wall, 0], walls[wall, 1], walls[wall, 2], walls[wall, 3]
    first, last = (x0 - x) * normal_x + (y0 - y) * normal_y, (x1 - x) * normal_x + (y1 - y) * normal_y
    tolerance = ON_LINE * (abs(x0 - x) + abs(y0 - y) + abs(x1 - x) + abs(y1 - y))
    begin, end = first + pieces[piece, 1] * (last - first), first + pieces[piece, 2] * (last - first)
    return begin * (abs(begin) > tolerance), end * (abs(end) > tolerance)


@part
def _choose(walls: Floats, pieces: Floats, start: int, stop: int) -> int:
    """Of a few pieces, the one whose line parts a sample of the others most evenly, and cuts the fewest."""
    least, chosen = 2**62, start
    for candidate in range(start, stop, (stop - start) // _CANDIDATES + 1):
        line = _line_of(walls, int(pieces[candidate, 0]))
        balance = cuts = 0
        for witness in range(start, stop, (stop - start) // _WITNESSES + 1):
            begin, end = _sides(walls, pieces, witness, line)
            in_front, behind = max(begin, end) > 0, min(begin, end) < 0
            balance, cuts = balance + in_front - behind, cuts + (in_front & behind)
        cost = abs(balance) + _SPLIT_COST * cuts
        if cost < least:
            least, chosen = cost, candidate
    return chosen


@inline
def _put(pieces: Floats, at: int, wall: float, begin: float, end: float) -> int:
    pieces[at, 0], pieces[at, 1], pieces[at, 2] = wall, begin, end
    return at + 1


@kernel
def partition_level(
    walls: Floats, pending: Floats, cuts: Ints, lines: Floats, placed: Floats, passed: Floats, ends: Ints
) -> None:
    """Split each group of `pending` pieces, from `cuts[i]` to `cuts[i + 1]`, along a line of its own.

    Pieces are rows of wall, begin, end. Those on the line go to `placed`. Those behind it, and then those in
    front, go to `passed`. `ends[i]` gets where these three lists stop.
    """
    on_line = onward = 0
    front = np.empty_like(pending)
    for group in range(len(cuts) - 1):
        chosen = _choose(walls, pending, cuts[group], cuts[group + 1])
        line = _line_of(walls, int(pending[chosen, 0]))
        lines[group, 0], lines[group, 1], lines[group, 2], lines[group, 3] = line
        in_front = 0
        for piece in range(cuts[group], cuts[group + 1]):
            wall, begin, end = pending[piece, 0], pending[piece, 1], pending[piece, 2]
            first, last = _sides(walls, pending, piece, line)
            if piece == chosen or first == last == 0:
                on_line = _put(placed, on_line, wall, begin, end)
                continue
            behind_span = front_span = begin, end
            if min(first, last) < 0 < max(first, last):
                middle = min(begin + (end - begin) * (first / (first - last)), end)
                early, late = (begin, middle), (middle, end)
                behind_span, front_span = (early, late) if first < 0 else (late, early)
            if min(first, last) < 0:
                onward = _put(passed, onward, wall, behind_span[0], behind_span[1])
            if max(first, last) > 0:
                in_front = _put(front, in_front, wall, front_span[0], front_span[1])
        ends[group, 0], ends[group, 1], ends[group, 2] = on_line, onward, onward + in_front
        for piece in range(in_front):
            onward = _put(passed, onward, front[piece, 0], front[piece, 1], front[piece, 2])


@inline
def _meet(walls: Floats, wall: int, ray: Ray) -> tuple[float, float]:
    """When the ray meets a wall, or inf, and which way the wall crosses it: 0 if it lies along the ray.

    A corner is on the same side of the ray for both of its walls, so no ray slips between them.
    """
    x, y, dx, dy, _ = ray
    x0, y0, x1, y1 = walls[wall, 0] - x, walls[wall, 1] - y, walls[wall, 2] - x, walls[wall, 3] - y
    side0, side1 = dx * y0 - dy * x0, dx * y1 - dy * x1
    if min(side0, side1) > 0 or max(side0, side1) < 0:
        return math.inf, 0.0
    if abs(side1 - side0) < 1e-100:  # the products below would underflow; a power of two scales exactly
        side0, side1 = side0 * 2.0**600, side1 * 2.0**600
    along0, along1, square = dx * x0 + dy * y0, dx * x1 + dy * y1, dx * dx + dy * dy
    first, last = min(along0, along1) / square, max(along0, along1) / square
    time = (along0 * side1 - along1 * side0) / ((side1 - side0) * square) if side0 != side1 else 0.0
    time = min(max(time, first), last)
    return time + 0.0 if time >= 0 else math.inf, side1 - side0


@inline
def _clip(side: float, rate: float, early: float, late: float) -> tuple[float, float]:
    """The part of the times from `early` to `late` at which `side + rate * time` is not negative."""
    if rate == 0:
        return early, late if side >= 0 else -1.0
    return (max(early, -side / rate), late) if rate > 0 else (early, min(late, -side / rate))


@kernel
def cast(
    walls: Floats,
    nodes: Ints,
    lines: Floats,
    piece_walls: Ints,
    depth: int,
    extent: float,
    rays: Floats,
    limits: Floats,
    indices: Ints,
    hits: Floats,
) -> None:
    """Each ray's first wall, and a row of distance, point and normal. `extent` is the largest coordinate."""
    stack, spans = np.empty(depth + 2, np.int64), np.empty((depth + 2, 2))
    for query in range(len(rays)):
        x, y, dx, dy, length = ray_at(rays, query)
        best, nearest = min(limits[query], FARTHEST), len(walls)
        if dx == 0 and dy == 0:
            dx, best = 1.0, 0.0
        ray, slack = (x, y, dx, dy, length), _SLACK * (extent + abs(x) + abs(y)) + 1e-150
        best_time = crossing = 0.0
        stack[0], spans[0, 0], spans[0, 1], top = 0, 0.0, FARTHEST, min(len(nodes), 1)
        while top:
            top -= 1
            node, early, late = stack[top], spans[top, 0], min(spans[top, 1], best / length + slack)
            if early > late:
                continue
            side = (x - lines[node, 0]) * lines[node, 2] + (y - lines[node, 1]) * lines[node, 3]
            rate = dx * lines[node, 2] + dy * lines[node, 3]
            near, far = (IN_FRONT, BEHIND) if side >= 0 else (BEHIND, IN_FRONT)
            side, rate = (side, rate) if side >= 0 else (-side, -rate)
            far_span, near_span = (
                _clip(slack - side, -rate, early, late),
                _clip(slack + side, rate, early, late),
            )
            if far_span[0] <= far_span[1]:
                for piece in range(nodes[node, START], nodes[node, STOP]):
                    wall = piece_walls[piece]
                    time, turn = _meet(walls, wall, ray)
                    if time * length < best or (time * length == best and wall < nearest):
                        best, nearest, best_time, crossing = time * length, wall, time, turn
                stack[top], spans[top, 0], spans[top, 1] = nodes[node, far], far_span[0], far_span[1]
                top += nodes[node, far] >= 0
            stack[top], spans[top, 0], spans[top, 1] = nodes[node, near], near_span[0], near_span[1]
            top += nodes[node, near] >= 0

        normal_x = normal_y = 0.0
        if nearest == len(walls):
            nearest, best, best_time = -1, math.inf, math.nan
        elif best > 0 and crossing == 0:
            normal_x, normal_y = -dx / length, -dy / length
        elif best > 0:
            _, _, normal_x, normal_y = _line_of(walls, nearest)
            normal_x, normal_y = (normal_x, normal_y) if crossing > 0 else (-normal_x, -normal_y)
        indices[query], hits[query, 0] = nearest, best
        hits[query, 1], hits[query, 2] = x + best_time * dx, y + best_time * dy
        hits[query, 3], hits[query, 4] = normal_x + 0.0, normal_y + 0.0


@kernel
def order_pieces(nodes: Ints, lines: Floats, depth: int, x: float, y: float, order: Ints) -> None:
    """All pieces, with those on the viewpoint's side of each line before those on it and beyond it."""
    stack = np.empty(depth + 2, np.int64)
    node, top, count = min(len(nodes), 1) - 1, 0, 0
    while node >= 0 or top:
        descending = node >= 0
        if descending:
            stack[top], top = node, top + 1
        else:
            node, top = stack[top - 1], top - 1
            for piece in range(nodes[node, START], nodes[node, STOP]):
                order[count], count = piece, count + 1
        in_front = (x - lines[node, 0]) * lines[node, 2] + (y - lines[node, 1]) * lines[node, 3] >= 0
        node = nodes[node, IN_FRONT if in_front == descending else BEHIND]
