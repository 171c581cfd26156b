"""`Contacts`: what touches in a world, and what has changed since the last report."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from mini2d._inputs.values import as_layers
from mini2d._results.html import summary
from mini2d._results.report import BEGINS, COUNT, ENDS, IS_TIMED, ROOM, pick_layers, report_sections
from mini2d._runtime.names import public
from mini2d._runtime.threads import ProcessLock
from mini2d._runtime.types import Flags, Ints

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
        return (
            own
            | {name: getattr(self, name) for name in _MEASURES}
            | {"_tables": tables, "broken": self.broken}
        )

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
        report = pick_layers(self._report, *layers)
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
