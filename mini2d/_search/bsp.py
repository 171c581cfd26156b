"""`BSP`. `_spatial.tree.bsp` describes its arrays."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mini2d._inputs.arrays import as_count, as_points, as_segments, read_only
from mini2d._inputs.rays import aimed, as_rays, as_vectors, common_shape, flattened
from mini2d._results.html import summary
from mini2d._results.rays import RayHits, in_shape
from mini2d._runtime.errors import TooManyPairs
from mini2d._runtime.names import public
from mini2d._runtime.threads import run_pieces, spans
from mini2d._runtime.types import Flags, Floats, Ints
from mini2d._search.saving import saved_state, state_of
from mini2d._spatial.tree.bsp import BEHIND, IN_FRONT, ON_LINE, cast, order_pieces, partition_level
from mini2d._spatial.tree.build import QUERIES_PER_PIECE, TESTS_PER_PIECE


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
            nodes, lines = np.empty((groups, 4), np.int64), np.empty((groups, 4))
            placed, passed = np.empty((len(pending), 3)), np.empty((2 * len(pending), 3))
            ends = np.zeros((groups + 1, 3), np.int64)
            partition_level(self._walls, pending, cuts, lines, placed, passed, ends[1:])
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
        return RayHits(
            *in_shape(rays.shape, indices, hits[:, 0].copy(), hits[:, 1:3].copy(), hits[:, 3:].copy())
        )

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
            part = slice(*span)
            cast(*tree, rays[part], limits[part], indices[part], hits[part])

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
        order_pieces(self._nodes, self._lines, self._depth, float(eye[0, 0]), float(eye[0, 1]), order)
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
            for child, part in zip(self._nodes[node, 2:], (behind, in_front), strict=True):
                if child >= 0 and len(part) > 2:
                    pending.append((child, depth + 1, np.array(part)))
        return np.array(segments).reshape(-1, 4), np.array(depths, np.int64)

    def __getstate__(self) -> dict[str, Any]:
        return state_of(segments=self._walls)

    def __setstate__(self, state: dict[str, Any]) -> None:
        BSP.__init__(self, saved_state(state)["segments"], max_pieces=2**62)

    def _validate(self) -> None:
        """Assert that the pieces make up the walls, and that each lies where its nodes say. For tests."""
        walls, begins, ends = self._pieces[np.lexsort(self._pieces.T[::-1])].T
        is_first = np.diff(walls, prepend=-1) > 0
        assert np.array_equal(walls[is_first], np.arange(len(self)))
        assert np.array_equal(begins, np.where(is_first, 0, np.roll(ends, 1)))
        assert (ends[np.roll(is_first, -1)] == 1).all()
        tolerance = 16 * ON_LINE * self._extent + 1e-300
        under = {-1: np.empty((0, 2))}
        for node in reversed(range(len(self._nodes))):
            own = self._piece_ends(np.arange(*self._nodes[node, :2])).reshape(-1, 2)
            parts = own, under[self._nodes[node, BEHIND]], under[self._nodes[node, IN_FRONT]]
            on, behind, in_front = ((part - self._lines[node, :2]) @ self._lines[node, 2:] for part in parts)
            assert len(on) and (np.concatenate([abs(on), behind, -in_front]) <= tolerance).all()
            under[node] = np.concatenate(parts)
        assert len(under.get(0, ())) == 2 * len(self._pieces)


def _cut_outline(outline: Floats, sides: Floats) -> tuple[list[Floats], list[Floats], list[Floats]]:
    """The corners of a convex outline behind a line and in front of it, and the points on it."""
    behind, in_front, across = [], [], []
    for corner, side, after, next_side in zip(
        outline, sides, np.roll(outline, -1, 0), np.roll(sides, -1), strict=True
    ):
        stops = [(corner, side)]
        if min(side, next_side) < 0 < max(side, next_side):
            stops.append((corner + (after - corner) * (side / (side - next_side)), 0))
        behind += [point for point, level in stops if level <= 0]
        in_front += [point for point, level in stops if level >= 0]
        across += [point for point, level in stops if level == 0]
    return behind, in_front, across
