"""`BSP`, and the kernels that build and search a binary space partition.

A piece is a stretch of a wall, given by the fractions of the wall at which it begins and ends. Pieces only
steer a ray to walls, with some slack; the hit is worked out on the whole wall, so splitting moves nothing.

A node is a row of `nodes`: the start and stop of the pieces on its line, then the nodes behind and in
front of that line, or -1. Its row of `lines` is a point x, y and a unit normal that points to the front.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mini2d._inputs.arrays import as_count, as_points, as_segments, read_only
from mini2d._inputs.rays import aimed, as_rays, as_vectors, common_shape, flattened, ray_at
from mini2d._migration import public, saved_state, state_of
from mini2d._results.html import summary
from mini2d._results.queries import RayHits, in_shape
from mini2d._runtime.kernels import inline, kernel, part
from mini2d._runtime.limits import TooManyPairs
from mini2d._runtime.threads import run_pieces, spans
from mini2d._runtime.types import Flags, Floats, Ints
from mini2d._spatial.entries import FARTHEST
from mini2d._spatial.tree import QUERIES_PER_PIECE, TESTS_PER_PIECE

Ray = tuple[float, float, float, float, float]  # x, y, dx, dy, and the length of dx, dy
Line = tuple[float, float, float, float]

START, STOP, BEHIND, IN_FRONT = range(4)
ON_LINE = 2.0**-47  # a point this near a line, as a share of the coordinates involved, is on it
_SLACK = 2.0**-42  # likewise, how far a ray may be from a piece that it hits
_CANDIDATES, _WITNESSES, _SPLIT_COST = 8, 48, 4

# The walls, nodes, lines, the wall of each piece, the depth and the largest coordinate.
_Tree = tuple[Floats, Ints, Floats, Ints, int, float]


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
def _partition_level(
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
def _cast(tree: _Tree, rays: Floats, limits: Floats, indices: Ints, hits: Floats) -> None:
    """Each ray's first wall, and a row of distance, point and normal."""
    walls, nodes, lines, piece_walls, depth, extent = tree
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
            # Clip the ray's span to both sides of the next node's line.
            top -= 1
            node, early, late = stack[top], spans[top, 0], min(spans[top, 1], best / length + slack)
            if early > late:
                continue
            side = (x - lines[node, 0]) * lines[node, 2] + (y - lines[node, 1]) * lines[node, 3]
            rate = dx * lines[node, 2] + dy * lines[node, 3]
            near, far = (IN_FRONT, BEHIND) if side >= 0 else (BEHIND, IN_FRONT)
            side, rate = (side, rate) if side >= 0 else (-side, -rate)
            far_span = _clip(slack - side, -rate, early, late)
            near_span = _clip(slack + side, rate, early, late)

            # If it reaches the line, test the walls on it. The near side goes on top of the stack.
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

        # Describe the hit.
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
def _order_pieces(nodes: Ints, lines: Floats, depth: int, x: float, y: float, order: Ints) -> None:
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


@public()
class BSP:
    """Fixed walls, in a tree that splits the plane along their own lines.

    Walls have no thickness and block from both sides. They may cross, overlap or have no length.

    Parameters
    ----------
    segments : (n, 4) array_like
        Rows of x0, y0, x1, y1. They are copied.
    max_pieces : int
        Raise `TooManyPairs` rather than cut the walls into more pieces than this. Walls that cross
        each other many times need that many.

    Examples
    --------
    >>> room = BSP([[4, -1, 4, 1], [8, -5, 8, 5]])
    >>> room.raycast([0, 0], [[1, 0], [2, 1]]).indices.tolist()
    [0, 1]
    >>> room.line_of_sight([0, 0], [[3, 0], [6, 0]]).tolist()
    [True, False]
    """

    def __init__(self, segments: ArrayLike, *, max_pieces: int = 10_000_000) -> None:
        self._walls = as_segments(segments, "segments").copy()
        self._extent = float(np.abs(self._walls).max(initial=0))
        self._build(as_count(max_pieces, "max_pieces"))
        self._piece_walls = self._pieces[:, 0].astype(np.int64)
        self._longest_list = int(np.diff(self._nodes[:, :2]).max(initial=0))

    def _build(self, max_pieces: int) -> None:
        """Split a level at a time. Each group of pending pieces becomes a node."""
        size = len(self._walls)
        pending: Floats = np.column_stack([np.arange(size), np.zeros(size), np.ones(size)])
        cuts = np.array([0, size] if size else [0], np.int64)
        levels = [(np.empty((0, 4), np.int64), np.empty((0, 4)), np.empty((0, 3)))]
        node_count = piece_count = 0
        while groups := len(cuts) - 1:
            if piece_count + len(pending) > max_pieces:
                raise TooManyPairs(
                    f"segments would be cut into more than max_pieces={max_pieces:,} pieces; "
                    "check that the walls do not all cross, or pass a larger max_pieces"
                )

            # Split the groups, and number the parts that hold any pieces as the nodes of the next level.
            nodes, lines = np.empty((groups, 4), np.int64), np.empty((groups, 4))
            placed, passed = np.empty((len(pending), 3)), np.empty((2 * len(pending), 3))
            ends = np.zeros((groups + 1, 3), np.int64)
            _partition_level(self._walls, pending, cuts, lines, placed, passed, ends[1:])
            cuts = ends[:, 1:].reshape(-1)[1:]
            is_child = cuts[1:] > cuts[:-1]
            node_count += groups
            nodes[:, 0], nodes[:, 1] = piece_count + ends[:-1, 0], piece_count + ends[1:, 0]
            nodes[:, 2:] = np.where(is_child, node_count + is_child.cumsum() - 1, -1).reshape(-1, 2)
            levels.append((nodes, lines, placed[: ends[-1, 0]].copy()))
            piece_count += ends[-1, 0]
            pending, cuts = passed[: cuts[-1]], np.append(cuts[:-1][is_child], cuts[-1])
        self._depth = max(len(levels) - 2, 0)
        self._nodes, self._lines, self._pieces = map(np.concatenate, zip(*levels, strict=True))

    def __len__(self) -> int:
        return len(self._walls)

    def __repr__(self) -> str:
        return f"BSP({len(self):,} walls in {len(self._pieces):,} pieces)"

    def _repr_html_(self) -> str:
        return summary(self, {"wall": range(len(self)), "segment": self._walls}, facts=self.stats())

    @property
    def segments(self) -> Floats:
        """`(n, 4)` walls as they were given. Read-only."""
        return read_only(self._walls)

    def stats(self) -> dict[str, Any]:
        """The numbers of `walls`, `pieces` and `nodes`, the `depth`, and the `bytes` of the arrays."""
        arrays = self._walls, self._nodes, self._lines, self._pieces, self._piece_walls
        return {
            "walls": len(self),
            "pieces": len(self._pieces),
            "nodes": len(self._nodes),
            "depth": self._depth,
            "bytes": sum(array.nbytes for array in arrays),
        }

    def raycast(
        self, origins: ArrayLike, directions: ArrayLike, max_distance: ArrayLike = math.inf
    ) -> RayHits:
        """The first wall that each ray meets. The arguments are those of `Index.raycast`.

        Normals face the ray. A ray along a wall hits its nearer end, and its normal points straight back.
        """
        rays = as_rays(origins, directions, max_distance)
        indices, hits = self._cast(rays.rows, rays.limits)
        distances, points, normals = hits[:, 0].copy(), hits[:, 1:3].copy(), hits[:, 3:].copy()
        return RayHits(*in_shape(rays.shape, indices, distances, points, normals))

    def line_of_sight(self, starts: ArrayLike, ends: ArrayLike) -> Flags:
        """Whether no wall touches the line from each start to its end.

        `starts` and `ends` are `(..., 2)`. Their leading axes broadcast, and give the shape of the result.
        """
        eyes, targets = as_vectors(starts, "starts"), as_vectors(ends, "ends")
        shape = common_shape(starts=eyes.shape[:-1], ends=targets.shape[:-1])
        rays, steps = aimed(eyes, targets - eyes, shape), flattened(targets - eyes, shape, 2)
        # The length, rounded just as the distance to a wall through the end would be.
        dx, dy, length = rays[:, 2:].T
        limits = (dx * steps[:, 0] + dy * steps[:, 1]) / np.maximum(dx * dx + dy * dy, 0.25) * length
        return (self._cast(rays, limits)[0] < 0).reshape(shape)

    def _cast(self, rays: Floats, limits: Floats) -> tuple[Ints, Floats]:
        indices, hits = np.empty(len(rays), np.int64), np.empty((len(rays), 5))
        tree = self._walls, self._nodes, self._lines, self._piece_walls, self._depth, self._extent
        size = min(QUERIES_PER_PIECE, TESTS_PER_PIECE // 8 // (self._depth + self._longest_list + 1) + 1)

        def answer(span: tuple[int, int]) -> None:
            own = slice(*span)
            _cast(tree, rays[own], limits[own], indices[own], hits[own])

        run_pieces(answer, spans(len(rays), size))
        return indices, hits

    def front_to_back(self, viewpoint: ArrayLike) -> tuple[Ints, Floats]:
        """The walls in an order in which none hides an earlier one from `viewpoint`, an x, y.

        Whole walls may have no such order, so a wall that the tree has cut comes once for each piece.

        Returns
        -------
        indices : (m,) int64
            The row in `segments` of each piece.
        pieces : (m, 4) float64
            Its x0, y0, x1, y1.

        Examples
        --------
        >>> indices, pieces = BSP([[4, -1, 4, 1], [8, -5, 8, 5]]).front_to_back([9, 0])
        >>> indices.tolist(), pieces[0].tolist()
        ([1, 0], [8.0, -5.0, 8.0, 5.0])
        """
        eye = as_points(viewpoint, "viewpoint")
        if len(eye) != 1:
            raise ValueError(f"viewpoint has {len(eye)} rows; give one x, y")
        order = np.empty(len(self._pieces), np.int64)
        _order_pieces(self._nodes, self._lines, self._depth, float(eye[0, 0]), float(eye[0, 1]), order)
        return self._piece_walls[order], self._piece_ends(order)

    def _piece_ends(self, pieces: Ints) -> Floats:
        walls = self._walls[self._piece_walls[pieces]]
        starts, ends = np.tile(walls[:, :2], 2), np.tile(walls[:, 2:], 2)
        fractions = self._pieces[pieces][:, [1, 1, 2, 2]]
        return np.where(fractions == 1, ends, starts + fractions * (ends - starts))

    def _split_lines(self, bounds: ArrayLike) -> tuple[Floats, Ints]:
        """For drawing: each node's line as an `(m, 4)` segment across its part of `bounds`, and its depth."""
        xmin, ymin, xmax, ymax = np.asarray(bounds, float)
        outline = np.array([[xmin, ymin], [xmax, ymin], [xmax, ymax], [xmin, ymax]])
        segments, depths, pending = [], [], [(0, 0, outline)] if len(self) else []
        while pending:
            node, depth, outline = pending.pop()
            sides = (outline - self._lines[node, :2]) @ self._lines[node, 2:]
            behind, in_front, across = _cut_outline(outline, sides)
            if len(across) > 1:
                segments.append([*across[0], *across[-1]])
                depths.append(depth)
            for child, half in zip(self._nodes[node, 2:], (behind, in_front), strict=True):
                if child >= 0 and len(half) > 2:
                    pending.append((child, depth + 1, np.array(half)))
        return np.array(segments).reshape(-1, 4), np.array(depths, np.int64)

    def __getstate__(self) -> dict[str, Any]:
        return state_of(segments=self._walls)

    def __setstate__(self, state: dict[str, Any]) -> None:
        BSP.__init__(self, saved_state(state)["segments"], max_pieces=2**62)


def _cut_outline(outline: Floats, sides: Floats) -> tuple[list[Floats], list[Floats], list[Floats]]:
    """The corners of a convex outline behind a line and in front of it, and the points on it."""
    stops = []
    for at, (corner, side) in enumerate(zip(outline, sides, strict=True)):
        stops.append((corner, side))
        after, next_side = outline[(at + 1) % len(sides)], sides[(at + 1) % len(sides)]
        if min(side, next_side) < 0 < max(side, next_side):
            stops.append((corner + (after - corner) * (side / (side - next_side)), 0))
    behind = [point for point, side in stops if side <= 0]
    in_front = [point for point, side in stops if side >= 0]
    return behind, in_front, [point for point, side in stops if side == 0]
