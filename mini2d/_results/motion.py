"""What `advance` and `move_and_slide` return."""

from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from mini2d._migration import public
from mini2d._results.contacts import Contacts
from mini2d._results.hits import Hits
from mini2d._results.html import summary
from mini2d._runtime.compile import inline
from mini2d._runtime.types import Flags, Ints

_ARRAYS = [
    "moved",
    "indices",
    "normals",
    "on_floor",
    "on_wall",
    "on_ceiling",
    "floor",
    "floor_normals",
    "crushed",
]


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


# A solid that a character met. `shape` is for the world's own use.
SLIDE_HIT = np.dtype([("id", "i8"), ("shape", "i8"), ("normal", "f8", 2)])
_HIT_WORDS = SLIDE_HIT.itemsize // 8


class SlideSections(NamedTuple):
    """The words at which the parts of a slide's report start. It is one array, which a kernel fills."""

    next_id: int  # of the world
    indices: int
    floor: int
    moved: int
    normals: int
    floor_normals: int
    on_floor: int
    on_wall: int
    on_ceiling: int
    crushed: int
    trigger_offsets: int
    hit_offsets: int
    triggers: int
    hits: int
    end: int


@inline
def slide_sections(count: int, room: int) -> SlideSections:
    """For `count` characters, with `room` for triggers and as much for hits."""
    flags, flag_words = 1 + 8 * count, (count + 7) // 8
    offsets = flags + 4 * flag_words
    triggers = offsets + 2 * (count + 1)
    return SlideSections(
        next_id=0,
        indices=1,
        floor=1 + count,
        moved=1 + 2 * count,
        normals=1 + 4 * count,
        floor_normals=1 + 6 * count,
        on_floor=flags,
        on_wall=flags + flag_words,
        on_ceiling=flags + 2 * flag_words,
        crushed=flags + 3 * flag_words,
        trigger_offsets=offsets,
        hit_offsets=offsets + count + 1,
        triggers=triggers,
        hits=triggers + room,
        end=triggers + room + room * _HIT_WORDS,
    )


_known_sections = lru_cache(256)(slide_sections)


class _Section:
    """An array that is cut from the report on first use, since most frames read few."""

    def __init__(self, dtype: Any, *row: int) -> None:
        self._dtype, self._row = np.dtype(dtype), row

    def __set_name__(self, owner: type, name: str) -> None:
        self._name, self._index = name, SlideSections._fields.index(name)

    def __get__(self, slide: Any, owner: type) -> Any:
        if slide is None:
            return self
        start = 8 * slide._sections[self._index]
        array = np.ndarray((slide._count, *self._row), self._dtype, slide._report, start)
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

    indices = _Section(np.int64)
    floor = _Section(np.int64)
    moved = _Section(np.float64, 2)
    normals = _Section(np.float64, 2)
    floor_normals = _Section(np.float64, 2)
    on_floor = _Section(np.bool_)
    on_wall = _Section(np.bool_)
    on_ceiling = _Section(np.bool_)
    crushed = _Section(np.bool_)

    _report: Ints
    _count: int
    _sections: SlideSections

    @cached_property
    def triggers(self) -> Hits:
        """The triggers that each character touched on its way, from start to end, in rising order."""
        report, sections = self._report, self._sections
        offsets = report[sections.trigger_offsets : sections.hit_offsets]
        ids = report[sections.triggers : sections.triggers + offsets.item(-1)]
        return Hits(offsets, ids, report.item(sections.next_id), of_world=True)

    @cached_property
    def hits(self) -> Hits:
        """The solids that each character met, its floor included, each once and in the order of meeting.

        `hits.normals` has the unit vector out of each, where it was last met.
        """
        report, sections = self._report, self._sections
        offsets = report[sections.hit_offsets : sections.triggers]
        records = report[sections.hits :].view(SLIDE_HIT)[: offsets[-1]]
        hits = Hits(offsets, records["id"].copy(), report.item(sections.next_id), of_world=True)
        hits.normals = records["normal"].copy()
        return hits

    def __getstate__(self) -> dict[str, Any]:
        """The arrays and not the report, whose layout is free to change."""
        return {name: getattr(self, name) for name in (*_ARRAYS, "triggers", "hits")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """The first release knew no floors or triggers, and the second only the last hit."""
        count = len(state["indices"])
        triggers = Hits(np.zeros(count + 1, np.int64), np.empty(0, np.int64), 0)
        vars(self).update(
            floor=np.full(count, -1, np.int64), floor_normals=np.zeros((count, 2)), triggers=triggers
        )
        vars(self).update(state)
        if "hits" not in state:
            found = self.found
            self.crushed = np.zeros(count, np.bool_)
            self.hits = Hits(
                np.r_[0, found.cumsum()], self.indices[found], int(self.indices.max(initial=-1)) + 1
            )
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


def new_slide(count: int, room: int) -> Slide:
    """A `Slide` whose report a kernel has yet to fill."""
    slide = Slide()
    slide._count = count
    slide._sections = sections = _known_sections(count, room)
    slide._report = np.empty(sections.end, np.int64)
    return slide
