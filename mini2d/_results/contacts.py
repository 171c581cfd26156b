"""`Contacts`: what touches in a world, and what has changed since the last report.

A report is one int64 array that kernels fill, and from which `Contacts` cuts views: a header, and then a
section for each field. One allocation and one kernel argument keep a small frame cheap. A report also serves
as a working list of contacts, whose pair tables are then left unwritten.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import uint64

from mini2d._inputs.arrays import as_layers
from mini2d._migration import public
from mini2d._results.html import summary
from mini2d._runtime.kernels import inline, kernel
from mini2d._runtime.threads import ProcessLock
from mini2d._runtime.types import Flags, Ints
from mini2d._runtime.vector import load, store

# The header: how many contacts fit; the numbers of contacts, begins and ends; and whether the times and
# impulses have been written. If they have not, they count as zero.
ROOM, COUNT, BEGINS, ENDS, IS_TIMED = range(5)
_HEADER = 8

# The kinds of contact. Of those between two bodies, one of the lowest kind is reported.
TOUCH, UNMEASURED, INTERNAL_EDGE, IMPACT = range(4)

_SPARE = 4  # rows, since a vector store may run past the last contact


class Sections(NamedTuple):
    """The word at which each section starts. A pair table has rows of two ids and their layers' bits."""

    pairs: int  # a pair table
    normals: int
    points: int
    depths: int
    times: int
    impulses: int
    tangent_impulses: int
    arenas: int
    shapes: int  # the key of the two shapes that touch
    kinds: int  # a byte each
    triggers: int  # a byte each
    began: int  # a pair table
    ended: int  # a pair table, of any length


@inline
def report_sections(room: int) -> Sections:
    rows = room + _SPARE
    normals = _HEADER + 4 * rows
    points = normals + 2 * rows
    depths = points + 2 * rows
    times = depths + rows
    impulses = times + rows
    tangent_impulses = impulses + rows
    arenas = tangent_impulses + rows
    shapes = arenas + rows
    kinds = shapes + rows
    triggers = kinds + rows // 8 + 1
    began = triggers + rows // 8 + 1
    return Sections(
        _HEADER,
        normals,
        points,
        depths,
        times,
        impulses,
        tangent_impulses,
        arenas,
        shapes,
        kinds,
        triggers,
        began,
        began + 4 * room,
    )


@inline
def copy_contact(source: Ints, at: int, target: Ints, place: int) -> None:
    """Copy all that was measured of a contact. `close_report` writes its pair, arena and trigger flag."""
    old, new = report_sections(source[ROOM]), report_sections(target[ROOM])
    store(target, new.normals + 2 * place, load(source, old.normals + 2 * at, 2))
    store(target, new.points + 2 * place, load(source, old.points + 2 * at, 2))
    target[uint64(new.depths + place)] = source[uint64(old.depths + at)]
    target[uint64(new.shapes + place)] = source[uint64(old.shapes + at)]
    target.view(np.uint8)[uint64(8 * new.kinds + place)] = source.view(np.uint8)[uint64(8 * old.kinds + at)]
    if source[IS_TIMED]:
        target[uint64(new.times + place)] = source[uint64(old.times + at)]
        target[uint64(new.impulses + place)] = source[uint64(old.impulses + at)]
        target[uint64(new.tangent_impulses + place)] = source[uint64(old.tangent_impulses + at)]


@inline
def _fits(report: Ints, pair: int, layer_a: int, layer_b: int) -> tuple[bool, bool]:
    """Whether the pair that starts at this word is between the layers, and whether it must be turned."""
    one, other = report[pair + 2], report[pair + 3]
    fits_as_it_is = (one & layer_a != 0) & (other & layer_b != 0)
    fits_turned = (other & layer_a != 0) & (one & layer_b != 0)
    return fits_as_it_is | fits_turned, not fits_as_it_is


@kernel
def _pick_layers(report: Ints, layer_a: int, layer_b: int) -> Ints:
    """A report of the pairs between two sets of layers, turned to match."""
    # Count the rows that each pair table keeps.
    old = report_sections(report[ROOM])
    tables, lengths = (old.pairs, old.began, old.ended), (COUNT, BEGINS, ENDS)
    counts = np.zeros(3, np.int64)
    for table in range(3):
        for at in range(report[lengths[table]]):
            counts[table] += _fits(report, tables[table] + 4 * at, layer_a, layer_b)[0]

    contacts, begins, ends = counts[0], counts[1], counts[2]
    new = report_sections(max(contacts, begins))
    picked = np.empty(new.ended + 4 * ends, np.int64)
    picked[ROOM], picked[IS_TIMED] = max(contacts, begins), report[IS_TIMED]
    picked[COUNT], picked[BEGINS], picked[ENDS] = contacts, begins, ends

    # Copy those rows, and the contacts beside the first table's.
    normals = picked[new.normals :].view(np.float64)
    triggers, new_triggers = report[old.triggers :].view(np.uint8), picked[new.triggers :].view(np.uint8)
    for table, start in enumerate((new.pairs, new.began, new.ended)):
        place = 0
        for at in range(report[lengths[table]]):
            fits, is_turned = _fits(report, tables[table] + 4 * at, layer_a, layer_b)
            if not fits:
                continue
            for word in range(4):
                picked[start + 4 * place + word] = report[tables[table] + 4 * at + (word ^ is_turned)]
            if start == new.pairs:
                copy_contact(report, at, picked, place)
                new_triggers[place] = triggers[at]
                picked[new.arenas + place] = report[old.arenas + at]
                if is_turned:
                    store(normals, 2 * place, 0.0 - load(normals, 2 * place, 2))
            place += 1
    return picked


Measurement = Callable[[Ints], None]  # writes the normals, depths and points of a report

_PAIR_BYTES = 32  # a row of a pair table
_MEASURES = "normals", "depths", "points", "times", "impulses", "tangent_impulses", "arenas", "is_trigger"


def _signed_bits(value: Any, name: str) -> int:
    if type(value) is int and 0 <= value < 2**63:
        return value
    bits = as_layers(value, name)
    if bits.size != 1:
        raise ValueError(f"{name} has shape {bits.shape}; give one number, joining layers with |")
    return int(bits.view("int64").item())


sections_for = functools.lru_cache(256)(report_sections)


class _View:
    """An array that is cut from the report when it is first read, since most frames read few or none.

    It has `length` rows, which is a place in the header. They lie `stride` bytes apart, from `skip` bytes
    into the `section` on.
    """

    def __init__(
        self,
        section: str,
        dtype: type,
        row: tuple[int, ...] = (),
        *,
        stride: int | None = None,
        skip: int = 0,
        length: int = COUNT,
        is_timed: bool = False,
        is_measured: bool = False,
    ) -> None:
        self._section, self._dtype, self._row, self._skip = section, np.dtype(dtype), row, skip
        self._strides = stride and (stride, *(self._dtype.itemsize for _ in row))
        self._length, self._is_timed, self._is_measured = length, is_timed, is_measured

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, contacts: Any, owner: type) -> Any:
        if contacts is None:
            return self
        report = contacts._report
        if self._is_measured and contacts._measure is not None:
            contacts._measure_now()
        shape = report.item(self._length), *self._row
        if self._is_timed and not report.item(IS_TIMED):
            array = np.zeros(shape)
        else:
            start = 8 * getattr(sections_for(report.item(ROOM)), self._section) + self._skip
            array = np.ndarray(shape, self._dtype, report, start, self._strides or None)
        return contacts.__dict__.setdefault(self._name, array)


@public()
class Contacts:
    """The `m` pairs of bodies that touch, sorted by `a` and then `b`, and the events that led there.

    Attributes
    ----------
    a, b : (m,) int64
        Ids, with `a < b`.
    normals : (m, 2) float64
        Unit vectors from a to b.
    depths : (m,) float64
        Moving b by normal times depth is the shortest way apart for that pair alone. Of a compound, that
        clears the deepest piece.
    points : (m, 2) float64
        Midway between the two surfaces, where they overlap most.
    times : (m,) float64
        The share of the step, from 0 to 1, at which the pair first met. It is 0 for a pair that touched
        when the step began, and after `collide`.
    impulses : (m,) float64
        The momentum that a gave b along the normal in the step. Over `dt`, it is the mean force. It is 0
        for triggers, between two infinite masses, and after `collide`.
    tangent_impulses : (m,) float64
        The same for friction, along the normal turned a quarter from +x toward +y.
    arenas : (m,) int64
        The arena in which the pair meets. It is `ANY_ARENA` only if both bodies are in that.
    broken : (j,) int64
        The ids of the joints that broke in the step. They have been removed.
    is_trigger : (m,) bool
        Whether either body is a trigger.
    began, ended : (k, 2) int64
        Pairs of ids since the previous `collide` or `step`. Every begin gets exactly one end, so `ended`
        may name removed bodies.

    Examples
    --------
    >>> from mini2d import World
    >>> world = World()
    >>> coin = world.add_circles((0, 0), 1, layer=2, trigger=True)
    >>> hero = world.add_circles((1.5, 0), 1, layer=1)
    >>> world.collide().between(1, 2).began.tolist()
    [[1, 0]]
    """

    a: Any = _View("pairs", np.int64, stride=_PAIR_BYTES)
    b: Any = _View("pairs", np.int64, stride=_PAIR_BYTES, skip=8)
    normals: Any = _View("normals", np.float64, (2,), is_measured=True)
    depths: Any = _View("depths", np.float64, is_measured=True)
    points: Any = _View("points", np.float64, (2,), is_measured=True)
    times: Any = _View("times", np.float64, is_timed=True)
    impulses: Any = _View("impulses", np.float64, is_timed=True)
    tangent_impulses: Any = _View("tangent_impulses", np.float64, is_timed=True)
    arenas: Any = _View("arenas", np.int64)
    is_trigger: Any = _View("triggers", np.bool_)
    began: Any = _View("began", np.int64, (2,), stride=_PAIR_BYTES, length=BEGINS)
    ended: Any = _View("ended", np.int64, (2,), stride=_PAIR_BYTES, length=ENDS)

    _pair_table: Any = _View("pairs", np.int64, (4,))
    _began_table: Any = _View("began", np.int64, (4,), length=BEGINS)
    _ended_table: Any = _View("ended", np.int64, (4,), length=ENDS)

    _measure: Measurement | None = None
    _turned: Flags | None = None  # the pairs that `between` has turned before they were measured

    def __init__(self, report: Ints, measure: Measurement | None = None) -> None:
        """A kernel may yet have to fill the `report`. If it leaves the geometry out, `measure` adds that."""
        self._report = report
        if measure is not None:
            self._measure, self._lock = measure, ProcessLock()

    def _measure_now(self) -> None:
        with self._lock():
            if self._measure is None:  # another thread was first
                return
            # A measurement gives normals from the lower id, and leaves those of impacts as they are.
            self._turn_normals()
            try:
                self._measure(self._report)
            finally:
                self._turn_normals()
            self._measure = None

    def _turn_normals(self) -> None:
        if self._turned is not None:
            normals = Contacts(self._report).normals
            with np.errstate(invalid="ignore"):  # those that are not measured yet hold anything
                normals[self._turned] = 0.0 - normals[self._turned]

    @functools.cached_property
    def broken(self) -> Ints:
        return np.empty(0, np.int64)

    def __getstate__(self) -> dict[str, Any]:
        """The arrays and not the report, whose layout is free to change."""
        private = {"_report", "_lock", *vars(Contacts)}
        own = {name: value for name, value in vars(self).items() if name not in private}
        tables = self._pair_table, self._began_table, self._ended_table
        return own | {name: getattr(self, name) for name in (*_MEASURES, "broken")} | {"_tables": tables}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._report = _report_of(*state["_tables"])
        for name, value in state.items():
            if name in _MEASURES:
                getattr(self, name)[:] = value
            elif name == "broken" or (name != "_tables" and not hasattr(Contacts, name)):
                setattr(self, name, value)

    def between(self, layer_a: int, layer_b: int) -> "Contacts":
        """The contacts and events between two sets of layer bits, turned so that `a` is on the first.

        A pair ends under the layers that it had when it began. One that fits both ways keeps `a < b`.
        """
        layers = _signed_bits(layer_a, "layer_a"), _signed_bits(layer_b, "layer_b")
        measure = self._measure  # first, since another thread may be measuring
        report = _pick_layers(self._report, *layers)
        measure = measure if report.item(COUNT) else None
        picked = Contacts(report, measure)
        if measure is not None:
            picked._turned = picked.a > picked.b
        if "broken" in self.__dict__:
            picked.broken = self.broken.copy()
        return picked

    def __len__(self) -> int:
        return self._report.item(COUNT)

    def __repr__(self) -> str:
        return f"Contacts({len(self):,} touching, {len(self.began):,} began, {len(self.ended):,} ended)"

    def _repr_html_(self) -> str:
        return summary(self, ["a", "b", "normals", "depths", "points", "is_trigger"])


def _report_of(pairs: Ints, began: Ints, ended: Ints) -> Ints:
    """A report with these pair tables, and zeros for all else."""
    room = max(len(pairs), len(began))
    sections = sections_for(room)
    report = np.zeros(sections.ended + ended.size, np.int64)
    report[ROOM], report[IS_TIMED] = room, True
    report[COUNT], report[BEGINS], report[ENDS] = len(pairs), len(began), len(ended)
    for start, table in (sections.pairs, pairs), (sections.began, began), (sections.ended, ended):
        report[start : start + table.size] = table.reshape(-1)
    return report


def events_only(began: Ints, ended: Ints) -> Contacts:
    """`Contacts` with no contact, from two pair tables."""
    return Contacts(_report_of(began[:0], began, ended))
