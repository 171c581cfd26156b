"""`Column`: checked access, by id, to one value of every body or of every joint."""

from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike

from mini2d._collision.columns import DERIVED, OWN
from mini2d._collision.edits import read_vectors, write_vectors
from mini2d._collision.store import EFFECTS, Store
from mini2d._inputs.arrays import PLAIN_IDS, as_floats, as_xy, is_plain_pair, one_each, refuse
from mini2d._migration import key_of_released, public
from mini2d._runtime.types import Array, Ints

_EVERY = slice(None)
_WORKED_OUT = frozenset([*DERIVED, "inertia"])  # the columns of bodies that do not read as they are stored
_MOTION = "position", "velocity"  # those that games use most
_FILTERS = "layer", "mask"  # which games set in every frame, mostly to what they are
_INT, _FLOAT = np.dtype(np.int64), np.dtype(np.float64)

# A world, or its joints. Its `_store` is a `ColumnTable`, which may be replaced whenever its `_lock` is free.
Owner = Any


def _is_kernel_array(value: Any, dtype: np.dtype[Any], ndim: int) -> bool:
    return type(value) is np.ndarray and value.dtype is dtype and value.ndim == ndim and value.flags.carray


def _write_motion(store: Store, key: str, index: Any, vectors: Any) -> bool:
    """Write the vectors of flat ids, or of all bodies, in one kernel. False leaves it to the long way."""
    ids = store.living_ids if type(index) is slice and index == _EVERY else index
    is_fit = _is_kernel_array(ids, _INT, 1) and _is_kernel_array(vectors, _FLOAT, 2)
    if not is_fit or vectors.shape != (len(ids), 2):
        return False
    return write_vectors(store.bodies, getattr(store.bodies, key), ids, vectors, EFFECTS[key])


@public()
class Column(NDArrayOperatorsMixin):
    """One value of every body or joint. Index it by ids, or with `[:]` for all, by rising id.

    Reading gives a copy and writing is checked. A second index picks a component, as in
    `world.velocity[ids, 1] = 0`. In arithmetic, a column stands for `column[:]`.

    Examples
    --------
    >>> from mini2d import World
    >>> world = World()
    >>> ids = world.add_circles([(0, 0), (5, 0)], 1)
    >>> world.add_column("hp", default=100)
    >>> world["hp"].add([1, 1, 0], -10)
    >>> world["hp"].get([0, 1, -1], 0).tolist()
    [90, 80, 0]
    """

    __slots__ = ("_key", "_owner")
    _key: str
    _owner: Owner

    def __getstate__(self) -> dict[str, Any]:
        return {"owner": self._owner, "key": self._key}

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, tuple):  # the slots of a release before 0.3
            slots = state[1]
            state = {"owner": slots["_world"], "key": key_of_released(slots["_name"])}
        self._owner, self._key = state["owner"], state["key"]

    @property
    def _name(self) -> str:
        return self._key.removeprefix(OWN)

    def _locate(self, index: Any) -> tuple[Ints, tuple[Any, ...]]:
        """The rows that `index` names, and the index of the component, if it has one."""
        table = self._owner._store
        component: tuple[Any, ...] = ()
        if type(index) is tuple:
            if len(index) != 2 or table.options[self._key].default.ndim == 0:
                raise IndexError(f"{self._name} has too few axes for the index {index}; give ids in a list")
            if not isinstance(index[1], int | np.integer | slice):
                raise IndexError(f"{self._name} takes one component or a range of them, not {index[1]!r}")
            index, component = index[0], (..., index[1])
        if not isinstance(index, slice):
            return table.rows_of(index), component
        if index != _EVERY:
            raise IndexError(
                f"{self._name} takes ids or [:], not a range; slice {table.owner}.ids to get ids"
            )
        return table.living_rows, component

    def _read(self, rows: Ints) -> Array:
        """The values of rows of any shape."""
        if rows.ndim == 1:
            return self._owner._store.read(self._key, rows)
        values = self._owner._store.read(self._key, rows.reshape(-1))
        return values.reshape(rows.shape + values.shape[1:])

    def __getitem__(self, key: Any) -> Any:
        with self._owner._lock:
            table = self._owner._store

            # The short ways, for what a game reads in every frame.
            if not table.holds_joints:
                if type(key) in PLAIN_IDS:
                    if self._key not in _WORKED_OUT and (row := table.known_rows[key]) >= 0:
                        return getattr(table.bodies, self._key)[row].copy()
                elif self._key in _MOTION and _is_kernel_array(key, _INT, 1):
                    vectors = np.empty((len(key), 2))
                    if read_vectors(table.bodies, getattr(table.bodies, self._key), key, vectors):
                        return vectors

            rows, component = self._locate(key)
            values = self._read(rows)
        return values[component][()] if component or not values.ndim else values

    def __setitem__(self, key: Any, value: Any) -> None:
        with self._owner._lock:
            table, name = self._owner._store, self._key

            # The short ways, for what a game writes in every frame.
            if type(key) in PLAIN_IDS and not table.holds_joints and (row := table.known_rows[key]) >= 0:
                bodies = table.bodies
                if name == "velocity" and is_plain_pair(value):
                    bodies.is_written[row] = True
                    velocity = bodies.velocity
                    velocity[row, 0], velocity[row, 1] = value
                    return
                if name in _FILTERS and type(value) is int and getattr(bodies, name).item(row) == value:
                    bodies.is_written[row] = True
                    return
            elif name in _MOTION and not table.holds_joints and _write_motion(table, name, key, value):
                return
            self._write(key, value)

    def _write(self, index: Any, value: ArrayLike) -> None:
        table, name = self._owner._store, self._name
        default, check = table.options[self._key]
        values = check(value, name)
        rows, component = self._locate(index)
        if component:
            whole = self._read(rows)
            whole[component] = one_each(values, name, whole[component].shape)
            values = whole
        values = one_each(values, name, rows.shape + default.shape)
        if rows.ndim != 1:
            rows, values = rows.reshape(-1), values.reshape(rows.size, *default.shape)
        table.write(self._key, rows, values)

    def get(self, ids: ArrayLike, default: ArrayLike | None = None) -> Array:
        """The values of `ids`, with `default`, or else the column's own, for -1 and for removed ids."""
        with self._owner._lock:
            table = self._owner._store
            rows = table.find(ids)
            is_known = rows >= 0
            found = table.read(self._key, rows[is_known])
        filler = table.options[self._key].default if default is None else self._filler(default)
        values = np.empty(rows.shape + found.shape[1:], np.result_type(found, filler))
        values[...] = one_each(filler, "default", values.shape)
        values[is_known] = found
        return values[()]

    def _read_hits(self, ids: Ints) -> Array:
        """The values of the bodies that a query has hit, for the reductions of `Hits`."""
        with self._owner._lock:
            rows = self._owner._store.find(ids)
            if rows.min(initial=0) < 0:
                raise KeyError(
                    f"the hits name the body {ids[rows.argmin()]}, which has been removed or is of another "
                    "world; ask again, or keep hits.where(world.has(hits.indices))"
                )
            return self._read(rows)

    def _filler(self, default: ArrayLike) -> Array:
        """`default` in the column's dtype if it fits. Otherwise, as for NaN, the result is widened."""
        filler = np.asarray(default)
        if filler.dtype.kind not in "biuf":
            raise TypeError(f"default is {default!r}; give real numbers")
        try:
            return self._owner._store.options[self._key].check(default, "default")
        except (TypeError, ValueError):
            return filler

    def add(self, ids: ArrayLike, amount: ArrayLike) -> None:
        """Add `amount`, one for all or one each, to the values of `ids`, once for each repeat."""
        name = self._name
        with self._owner._lock:
            table = self._owner._store
            default, check = table.options[self._key]
            if default.dtype.kind not in "if":
                raise TypeError(f"{name} holds flags or bits, which do not add up; assign to it instead")
            rows = table.rows_of(ids)
            if default.dtype.kind == "f":
                amounts = (as_floats if self._key.startswith(OWN) else as_xy)(amount, "amount")
            else:
                amounts = check(amount, "amount")
            amounts = one_each(amounts, "amount", rows.shape + default.shape).reshape(-1, *default.shape)
            rows, repeats = np.unique(rows.reshape(-1), return_inverse=True)
            totals = table.read(self._key, rows)
            rough = totals.astype(np.float64)
            np.add.at(totals, repeats, amounts)
            if default.dtype.kind == "i":
                np.add.at(rough, repeats, amounts.astype(np.float64))
                refuse(np.abs(rough - totals) > 2.0**62, rough, f"the new {name}", "it must fit in 64 bits")
            table.write(self._key, rows, check(totals, f"the new {name}"))

    def __len__(self) -> int:
        return len(self._owner)

    def __bool__(self) -> bool:
        return bool(self[:])

    def __iter__(self) -> Any:
        return iter(self[:])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError(f"{self._name} can only be read as a copy; write to it by index")
        return np.asarray(self[:], dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "at":
            raise TypeError(f"{ufunc.__name__}.at would change a copy of {self._name}; use its add method")
        target = options.pop("out")[0] if isinstance(options.get("out", [None])[0], Column) else None
        with self._owner._lock:
            arrays = (value[:] if isinstance(value, Column) else value for value in inputs)
            result = getattr(ufunc, method)(*arrays, **options)
            if target is None:
                return result
            target[:] = result
            return target

    def __repr__(self) -> str:
        rows = "joints" if self._owner._store.holds_joints else "bodies"
        return f"Column({self._name!r}, {len(self):,} {rows})"


def column_of(key: str, owner: Owner) -> Column:
    column = Column()
    column._owner, column._key = owner, key
    return column


def write_whole(key: str, owner: Owner, value: ArrayLike) -> None:
    """Assign to a column itself. After `+=` the value is that column, which has been written already."""
    if not (isinstance(value, Column) and value._owner is owner and value._key == key):
        column_of(key, owner)[:] = value


class BuiltIn:
    """Makes a built-in column an attribute of its owner. Assigning to it writes every row."""

    def __set_name__(self, kind: type, name: str) -> None:
        self._key = name

    def __get__(self, owner: Owner, kind: type) -> Column:
        if owner is None:
            return self  # type: ignore[return-value]
        column = Column()  # as `column_of`, whose call would add a tenth to the time of a read
        column._owner, column._key = owner, self._key
        return column

    def __set__(self, owner: Owner, value: ArrayLike) -> None:
        write_whole(self._key, owner, value)
