"""What `advance` and `move_and_slide` return."""

from functools import cached_property
from typing import Any

import numpy as np

from mini2d._results.contacts import Contacts
from mini2d._results.hits import Hits
from mini2d._results.html import summary
from mini2d._runtime.compile import inline
from mini2d._runtime.names import public
from mini2d._runtime.types import Flags, Ints

_ARRAYS = ["moved", "indices", "normals", "on_floor", "on_wall", "on_ceiling", "floor", "floor_normals"]


@public()
class Advance:
    """The fixed steps that one call of `World.advance` took.

    Attributes
    ----------
    steps : list of Contacts
        One for each step, in order. It is empty if too little time has passed for one.
    alpha : float
        The time left over, as a share of a step from 0 up to 1, for drawing between two steps.

    Examples
    --------
    >>> from mini2d import World
    >>> World().advance(0.625, dt=0.25)
    Advance(2 steps, alpha=0.5)
    """

    def __init__(self, steps: list[Contacts], alpha: float) -> None:
        self.steps, self.alpha = steps, alpha

    def __repr__(self) -> str:
        return f"Advance({len(self.steps):,} steps, alpha={self.alpha:.3g})"

    def _repr_html_(self) -> str:
        return summary(self, ["steps"], (len(self.steps),))


@inline
def slide_sections(count: int) -> tuple[int, int, int, int, int, int, int, int]:
    """The words at which the parts of a slide's report start, after one for the world's next id.

    They are the indices, floors, moves, normals, floor normals, three rows of flags, and the offsets and
    the ids of triggers.
    """
    offsets = 1 + 8 * count + (3 * count + 7) // 8
    return (
        1,
        1 + count,
        1 + 2 * count,
        1 + 4 * count,
        1 + 6 * count,
        1 + 8 * count,
        offsets,
        offsets + count + 1,
    )


class _Cut:
    """An array that is cut from the report on first use, since most frames read few."""

    def __init__(self, section: int, dtype: Any, row: int = 0) -> None:
        self._section, self._dtype, self._row = section, np.dtype(dtype), row
        self._width = (2,) if dtype is np.float64 else ()

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, slide: Any, owner: type) -> Any:
        if slide is None:
            return self
        count = slide._count
        start = 8 * slide._sections[self._section] + self._row * count
        array = vars(slide)[self._name] = np.ndarray((count, *self._width), self._dtype, slide._report, start)
        return array


@public()
class Slide:
    """How each of `q` characters fared in `World.move_and_slide`.

    Attributes
    ----------
    moved : (q, 2) float64
        The whole change of position, with any ride on a platform and any push out of an overlap.
    indices : (q,) int64
        The last body that blocked or pushed the character, or -1.
    normals : (q, 2) float64
        Unit vectors out of that body, or zero.
    on_floor, on_wall, on_ceiling : (q,) bool
        The kinds of surface that it met. `on_floor` also holds if it ends at rest on a floor.
    floor : (q,) int64
        The body that it stands on, or -1 where `on_floor` is false.
    floor_normals : (q, 2) float64
        Unit vectors out of that floor, or zero. It is `up` for a character that two steep walls hold.

    Examples
    --------
    >>> from mini2d import World
    >>> world = World()
    >>> floor = world.add_boxes((0, -1), (10, 1), static=True)
    >>> slide = world.move_and_slide(world.add_boxes((0, 2), 1), (4, -2))
    >>> slide.moved.tolist(), slide.on_floor.tolist()
    ([[4.0, -1.0]], [True])
    """

    indices, floor = _Cut(0, np.int64), _Cut(1, np.int64)
    moved, normals, floor_normals = _Cut(2, np.float64), _Cut(3, np.float64), _Cut(4, np.float64)
    on_floor, on_wall, on_ceiling = _Cut(5, np.bool_, 0), _Cut(5, np.bool_, 1), _Cut(5, np.bool_, 2)

    _report: Ints
    _count: int
    _sections: tuple[int, ...]

    @cached_property
    def triggers(self) -> Hits:
        """The triggers that each character touched on its way, from start to end, in rising order."""
        report, (offsets, ids) = self._report, self._sections[-2:]
        return Hits(report[offsets:ids], report[ids : ids + report[ids - 1]], int(report[0]))

    def __getstate__(self) -> dict[str, Any]:
        """The arrays and not the report, whose layout is free to change."""
        return {name: getattr(self, name) for name in (*_ARRAYS, "triggers")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """The first release knew no floors or triggers."""
        count = len(state["indices"])
        triggers = Hits(np.zeros(count + 1, np.int64), np.empty(0, np.int64), 0)
        vars(self).update(
            floor=np.full(count, -1, np.int64), floor_normals=np.zeros((count, 2)), triggers=triggers
        )
        vars(self).update(state)

    @property
    def found(self) -> Flags:
        """`(q,)` whether anything blocked or pushed each character."""
        return self.indices >= 0

    def __len__(self) -> int:
        return len(self.indices)

    def __repr__(self) -> str:
        return f"Slide({len(self):,} bodies, {self.found.sum():,} found, {self.on_floor.sum():,} on a floor)"

    def _repr_html_(self) -> str:
        return summary(self, _ARRAYS, self.indices.shape)


def slide_of(report: Ints, count: int, sections: tuple[int, ...]) -> Slide:
    """A `Slide` for a report, which a kernel may yet have to fill."""
    slide = Slide()
    slide._report, slide._count, slide._sections = report, count, sections
    return slide
