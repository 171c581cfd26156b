"""What `advance` and `move_and_slide` return."""

from functools import cached_property
from typing import Any

import numpy as np

from mini2d._migration import public
from mini2d._results.contacts import Contacts
from mini2d._results.hits import Hits
from mini2d._results.html import summary
from mini2d._runtime.types import Flags, Ints, Records

# What a kernel writes of each character. Its triggers and its hits end at the two stops.
SLIDE_ROW = np.dtype(
    [
        *[(name, "i8") for name in ("trigger_stop", "hit_stop", "indices", "floor")],
        *[(name, "f8", 2) for name in ("moved", "normals", "floor_normals")],
        *[(name, "?") for name in ("on_floor", "on_wall", "on_ceiling", "crushed")],
    ],
    align=True,
)
# A solid that a character met. `shape` is for the world's own use.
SLIDE_HIT = np.dtype([("id", "i8"), ("shape", "i8"), ("normal", "f8", 2)])

_ARRAYS = "moved indices normals on_floor on_wall on_ceiling floor floor_normals crushed".split()  # noqa: SIM905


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


class _Field:
    """An array that is copied from the rows on first use, since most frames read few."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, slide: Any, owner: type) -> Any:
        if slide is None:
            return self
        array = slide._rows[self._name].copy()
        setattr(slide, self._name, array)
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
    crushed : (q,) bool
        Whether it is squeezed: it overlaps a solid, and other solids keep it from getting out.

    Examples
    --------
    >>> from mini2d import World
    >>> world = World()
    >>> floor = world.add_boxes((0, -1), (10, 1), static=True)
    >>> slide = world.move_and_slide(world.add_boxes((0, 2), 1), (4, -2))
    >>> slide.moved.tolist(), slide.on_floor.tolist()
    ([[4.0, -1.0]], [True])
    """

    moved, indices, normals = _Field(), _Field(), _Field()
    on_floor, on_wall, on_ceiling, crushed = _Field(), _Field(), _Field(), _Field()
    floor, floor_normals = _Field(), _Field()

    _rows: Records
    _trigger_ids: Ints
    _hit_bytes: bytes  # of SLIDE_HIT records, which numpy would copy field by field
    _next_id: int

    def _as_hits(self, stops: str, ids: Ints) -> Hits:
        offsets = np.zeros(len(self._rows) + 1, np.int64)
        offsets[1:] = self._rows[stops]
        return Hits(offsets, ids, self._next_id, of_world=True)

    @cached_property
    def triggers(self) -> Hits:
        """The triggers that each character touched on its way, from start to end, in rising order."""
        return self._as_hits("trigger_stop", self._trigger_ids)

    @cached_property
    def hits(self) -> Hits:
        """The solids that each character met, its floor included, each once and in the order of meeting.

        `hits.normals` has the unit vector out of each, where it was last met.
        """
        records = np.frombuffer(self._hit_bytes, SLIDE_HIT)
        hits = self._as_hits("hit_stop", records["id"].copy())
        hits.normals = records["normal"].copy()
        return hits

    def __getstate__(self) -> dict[str, Any]:
        """The arrays and not the records, whose layout is free to change."""
        return {name: getattr(self, name) for name in (*_ARRAYS, "triggers", "hits")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """The first release knew no floors or triggers, and the second only the last hit."""
        count = len(state["indices"])
        self.triggers = Hits(np.zeros(count + 1, np.int64), np.empty(0, np.int64), 0)
        self.floor, self.floor_normals = np.full(count, -1, np.int64), np.zeros((count, 2))
        vars(self).update(state)
        if "hits" not in state:
            found = self.found
            self.crushed = np.zeros(count, np.bool_)
            next_id = int(self.indices.max(initial=-1)) + 1
            self.hits = Hits(np.r_[0, found.cumsum()], self.indices[found], next_id)
            self.hits.normals = self.normals[found]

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


def new_slide(rows: Records, trigger_ids: Ints, hits: Records, next_id: int) -> Slide:
    """A `Slide` that keeps `rows`, and copies the rest."""
    slide = Slide()
    slide._rows, slide._next_id = rows, next_id
    slide._trigger_ids, slide._hit_bytes = trigger_ids.copy(), hits.tobytes()
    return slide
