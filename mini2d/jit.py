"""Pair loops and single queries inside your own `@numba.njit` functions, with the batch calls' answers.

A `space` is a `World` or any `Index`, passed to your function as an argument. From plain Python the same
calls work too, at the speed of Python.

>>> import numba, numpy as np
>>> from mini2d import jit
>>> @numba.njit
... def degrees(points, radius):
...     counts = np.zeros(len(points), np.int64)
...     for i, j, dx, dy in jit.radius_pairs(points, radius):
...         counts[i] += 1
...         counts[j] += 1
...     return counts
>>> degrees(np.array([[0.0, 0.0], [1.0, 0.0], [2.0, 0.0]]), 1.0).tolist()
[1, 2, 1]
"""

import math
from collections.abc import Iterable
from typing import Any

from numpy.typing import ArrayLike

import mini2d
from mini2d._inputs.arrays import as_count, as_real
from mini2d._jit.overloads import NO_FILTERS, compiled
from mini2d._jit.queries import ask_once
from mini2d._runtime.limits import ALL
from mini2d._runtime.types import Array, Ints
from mini2d._search.index import Index
from mini2d._world.world import World

__all__ = ["nearest", "overlap_pairs", "query", "radius_pairs", "raycast", "within"]


class _Rows:
    """The rows of some columns, as tuples of Python numbers. It can be looped over many times."""

    def __init__(self, *columns: Array) -> None:
        self._columns = columns

    def __iter__(self) -> Any:
        for start in range(0, len(self._columns[0]), 4096):
            yield from zip(*(column[start : start + 4096].tolist() for column in self._columns), strict=True)


def _filters(space: Any, mask: int, arena: int, ignore: int | None) -> dict[str, Any]:
    if isinstance(space, World):
        return {"mask": mask, "arena": arena, "ignore": ignore}
    if not isinstance(space, Index):
        raise TypeError(f"space is of type {type(space).__name__}; give a World or an Index")
    if (mask, arena) != (ALL, 0):
        raise TypeError(NO_FILTERS)
    return {}


def _ask_ignoring(index: Any, query: str, ignore: int, **numbers: float) -> Any:
    """An index's batch calls ignore no body, so its kernel answers."""
    reals = [as_real(number, name, allow_inf=name == "max_distance") for name, number in numbers.items()]
    return ask_once(index, query, *reals, ALL, 0, as_count(ignore, "ignore", -1))


@compiled
def radius_pairs(
    points: ArrayLike, radius: float, period: ArrayLike | None = None
) -> Iterable[tuple[int, int, float, float]]:
    """Loop over every pair of points within `radius` of each other, once. Compiled, it stores no pair list.

    Parameters
    ----------
    points : (n, 2) array
        They are copied, so the loop may move them.
    radius : float
    period : (width, height), optional
        Wraps the world; `inf` leaves an axis open, and one number serves both.

    Yields
    ------
    i, j, dx, dy
        Rows `i < j`, and the step from `i` to `j`, the short way round.

    Examples
    --------
    >>> list(radius_pairs([[1, 1], [9, 1], [5, 5]], 2, period=(10, 10)))
    [(0, 1, -2.0, 0.0)]
    """
    pairs = mini2d.radius_pairs(points, radius, period=period)
    return _Rows(*pairs.T, *mini2d.pair_vectors(points, pairs, period=period).T)


@compiled
def overlap_pairs(boxes: ArrayLike) -> Iterable[tuple[int, int]]:
    """Loop over the rows `i < j` of every two `(n, 4)` boxes that overlap or touch. See `radius_pairs`.

    Examples
    --------
    >>> list(overlap_pairs([[0, 0, 2, 2], [5, 5, 6, 6], [2, 2, 3, 3]]))
    [(0, 2)]
    """
    return _Rows(*mini2d.overlap_pairs(boxes).T)


@compiled
def query(
    space: World | Index,
    xmin: float,
    ymin: float,
    xmax: float,
    ymax: float,
    mask: int = ALL,
    arena: int = 0,
    ignore: int | None = None,
) -> Ints:
    """The `(m,)` ids of the bodies that touch a box. A world's ids rise, and include its triggers.

    Parameters
    ----------
    space : World or Index
    xmin, ymin, xmax, ymax : float
    mask, arena : int
        For a world only, as in `World.query`.
    ignore : int, optional
        The id of a body to leave out, such as the one that asks, or -1 for none.

    Examples
    --------
    >>> query(mini2d.Grid([[0, 0, 2, 2], [5, 5, 6, 6]]), 4, 4, 5, 5).tolist()
    [1]
    """
    filters = _filters(space, mask, arena, ignore)
    if isinstance(space, Index) and ignore is not None:
        return _ask_ignoring(space, "query", ignore, xmin=xmin, ymin=ymin, xmax=xmax, ymax=ymax)
    return space.query((xmin, ymin, xmax, ymax), **filters).indices


@compiled
def within(
    space: World | Index,
    x: float,
    y: float,
    radius: float,
    mask: int = ALL,
    arena: int = 0,
    ignore: int | None = None,
) -> Iterable[tuple[int, float, float]]:
    """Loop over the bodies within `radius` of a point. See `query`.

    Yields
    ------
    body, dx, dy
        An id, and the step to the nearest place in that body, which is zero from inside it.

    Examples
    --------
    >>> list(within(mini2d.KDTree([[3, 4], [9, 9]]), 0, 0, 5))
    [(0, 3.0, 4.0)]
    """
    filters = _filters(space, mask, arena, ignore)
    if isinstance(space, Index) and ignore is not None:
        near = _ask_ignoring(space, "within", ignore, x=x, y=y, radius=radius)
        return _Rows(near["body"], near["dx"], near["dy"])
    hits: Any = space.within((x, y), as_real(radius, "radius", 0), **filters)
    return _Rows(hits.indices, *hits.vectors.T)


@compiled
def nearest(
    space: World | Index,
    x: float,
    y: float,
    max_distance: float = math.inf,
    mask: int = ALL,
    arena: int = 0,
    ignore: int | None = None,
) -> tuple[int, float]:
    """The id of the body nearest to a point and its distance, or -1 and `inf`. See `query`.

    Examples
    --------
    >>> nearest(mini2d.KDTree([[3, 4], [9, 9]]), 0, 0)
    (0, 5.0)
    >>> nearest(mini2d.Grid([[1, 1], [9, 1]], period=10), 1, 1, ignore=0)
    (1, 2.0)
    """
    filters = _filters(space, mask, arena, ignore)
    if isinstance(space, Index) and ignore is not None:
        return _ask_ignoring(space, "nearest", ignore, x=x, y=y, max_distance=max_distance)
    found = space.nearest((x, y), 1, max_distance, **filters)
    return found.indices.item(), found.distances.item()


@compiled
def raycast(
    space: World | Index,
    x: float,
    y: float,
    dx: float,
    dy: float,
    max_distance: float = math.inf,
    mask: int = ALL,
    arena: int = 0,
    ignore: int | None = None,
) -> tuple[int, float]:
    """The id of the first body that a ray touches and its distance, or -1 and `inf`. See `query`.

    The direction `dx, dy` may have any length. Rays pass through triggers.

    Examples
    --------
    >>> raycast(mini2d.Grid([[4, 2, 6, 5]]), 0, 3, 1, 0)
    (0, 4.0)
    """
    filters = _filters(space, mask, arena, ignore)
    if isinstance(space, Index) and ignore is not None:
        return _ask_ignoring(space, "raycast", ignore, x=x, y=y, dx=dx, dy=dy, max_distance=max_distance)
    hit = space.raycast((x, y), (dx, dy), max_distance, **filters)
    return hit.indices.item(), hit.distances.item()
