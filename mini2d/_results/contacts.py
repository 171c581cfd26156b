"""`Contacts`: what touches in a world, and what has changed since the last report."""

from typing import Any

import numpy as np

from mini2d._inputs.values import as_layers
from mini2d._results.html import summary
from mini2d._results.report import pick_layers, report_sections
from mini2d._runtime.names import public
from mini2d._runtime.types import Array, Flags, Floats, Ints


def _signed_bits(value: Any, name: str) -> int:
    if type(value) is int and 0 <= value < 2**63:
        return value
    bits = as_layers(value, name)
    if bits.size != 1:
        raise ValueError(f"{name} has shape {bits.shape}; give one number, joining layers with |")
    return int(bits.view("int64").item())


def _rows(flat: Array, start: int, count: int, width: int) -> Array:
    return flat[start : start + count * width].reshape(count, width)


class _Events:
    """`began` or `ended`, cut alone, since a frame often reads nothing else."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name, self._table = name, ("began", "ended").index(name)

    def __get__(self, contacts: Any, owner: type) -> Any:
        if contacts is None:
            return self
        report = vars(contacts).get("_report")
        if report is None:  # another thread has just cut them all
            return vars(contacts)[self._name]
        count, start = report.item(2 + self._table), report_sections(report.item(0))[7 + self._table]
        return vars(contacts).setdefault(
            self._name, np.ndarray((count, 2), np.int64, report, 8 * start, (32, 8))
        )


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

    began: Any = _Events()
    ended: Any = _Events()

    def __init__(
        self,
        tables: tuple[Ints, Ints, Ints],
        normals: Floats,
        depths: Floats,
        points: Floats,
        is_trigger: Flags,
        times: Floats | None = None,
        impulses: Floats | None = None,
    ) -> None:
        self._tables = touching, began, ended = tables
        self.a, self.b, self.began, self.ended = touching[:, 0], touching[:, 1], began[:, :2], ended[:, :2]
        self.normals, self.depths, self.points, self.is_trigger = normals, depths, points, is_trigger
        self.times = np.zeros(len(depths)) if times is None else times
        self.impulses = np.zeros(len(depths)) if impulses is None else impulses

    def __getattr__(self, name: str) -> Any:
        """Cut the arrays from the report on first use, since most frames read few or none."""
        report = vars(self).get("_report")
        if report is not None:
            room, count, begins, ends = report[:4].tolist()
            pairs, normals, points, depths, times, impulses, triggers, began, ended = report_sections(room)
            floats = report.view(np.float64)
            Contacts.__init__(
                self,
                (
                    _rows(report, pairs, count, 4),
                    _rows(report, began, begins, 4),
                    _rows(report, ended, ends, 4),
                ),
                _rows(floats, normals, count, 2),
                floats[depths : depths + count],
                _rows(floats, points, count, 2),
                report[triggers:began].view(np.bool_)[:count],
                floats[times : times + count],
                floats[impulses : impulses + count],
            )
            vars(self).pop("_report", None)
        return object.__getattribute__(self, name)

    def __getstate__(self) -> dict[str, Any]:
        """The arrays and not the report, whose layout is free to change."""
        len(self)
        return vars(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """The first release had neither times nor impulses."""
        count = len(state["depths"])
        vars(self).update({"times": np.zeros(count), "impulses": np.zeros(count)} | state)

    def __dir__(self) -> list[str]:
        return [*self.__getstate__(), *dir(type(self))]

    def between(self, layer_a: int, layer_b: int) -> "Contacts":
        """The contacts and events between two sets of layer bits, turned so that `a` is on the first.

        A pair ends under the layers that it had when it began. One that fits both ways keeps `a < b`.
        """
        layers = _signed_bits(layer_a, "layer_a"), _signed_bits(layer_b, "layer_b")
        report = vars(self).get("_report")
        if report is None:
            report = _report_of(self)
        return contacts_of(pick_layers(report, *layers))

    def __len__(self) -> int:
        return len(self.a)

    def __repr__(self) -> str:
        return f"Contacts({len(self):,} touching, {len(self.began):,} began, {len(self.ended):,} ended)"

    def _repr_html_(self) -> str:
        return summary(self, ["a", "b", "normals", "depths", "points", "is_trigger"])


def _report_of(contacts: Contacts) -> Ints:
    """A report of arrays that have been cut, and that their owner may have written to."""
    touching, began, ended = contacts._tables
    room = max(len(touching), len(began))
    report = np.empty(report_sections(room)[-1] + ended.size, np.int64)
    report[:4] = room, len(touching), len(began), len(ended)
    twin = contacts_of(report)
    for table, values in zip(twin._tables, contacts._tables, strict=True):
        table[:] = values
    for name in ("normals", "depths", "points", "times", "impulses", "is_trigger"):
        getattr(twin, name)[:] = getattr(contacts, name)
    return report


def contacts_of(report: Ints) -> Contacts:
    """`Contacts` for a report, which a kernel may yet have to fill."""
    contacts = Contacts.__new__(Contacts)
    vars(contacts)["_report"] = report
    return contacts
