"""`Column`: checked access, by id, to one value of every body or of every joint."""

from typing import Any, Protocol

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike

from mini2d._collision.columns import OPTIONS, OWN
from mini2d._collision.edits import BOUNDS, SLEEP, read_vectors, write_vectors
from mini2d._collision.store import Store
from mini2d._inputs.arrays import PLAIN_IDS, as_floats, as_ids, as_xy, is_plain_pair, one_each, refuse
from mini2d._migration import public
from mini2d._runtime.types import Array, Ints
from mini2d._world.old_formats import key_of_released

_EVERY = slice(None)
_STORED = frozenset(OPTIONS) - {"inertia"}  # the bodies' columns that read as they are stored
_MOTION = {"position": BOUNDS, "velocity": SLEEP}  # the columns that games use most, and a write's effect
_FEW = 1024  # ids. For more, the calls of the general way cost nothing that shows.
_INT, _FLOAT = np.dtype(np.int64), np.dtype(np.float64)


class Owner(Protocol):
    """A world, or its joints."""

    @property
    def _lock(self) -> Any: ...

    @property
    def _store(self) -> Any:
        """A `ColumnTable`, which may be replaced whenever the lock is free."""

    def __len__(self) -> int: ...


def _is_few_ids(key: Any) -> bool:
    is_flat = type(key) is np.ndarray and key.dtype is _INT and key.ndim == 1
    return is_flat and len(key) <= _FEW and key.flags.carray


def _write_quickly(store: Store, name: str, key: Any, value: Any) -> bool:
    """The short way for what a game writes in every frame. It declines all else, and all that is wrong."""
    bodies = store.bodies
    if type(key) in PLAIN_IDS:
        row = store.known_rows[key] if key in store.known_rows else store.row_of(key)
        if row < 0:
            return False
        if name == "velocity" and is_plain_pair(value):
            bodies.is_written[row] = True
            velocity = bodies.velocity
            velocity[row, 0], velocity[row, 1] = value
            return True
        if name in ("mask", "layer") and type(value) is int and getattr(bodies, name).item(row) == value:
            bodies.is_written[row] = True
            return True
        return False
    if not (name in _MOTION and _is_few_ids(key) and type(value) is np.ndarray):
        return False
    is_fit = value.dtype is _FLOAT and value.shape == (len(key), 2) and value.flags.carray
    return is_fit and write_vectors(bodies, getattr(bodies, name), key, value, _MOTION[name])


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

    def __init__(self, owner: Owner, key: str) -> None:
        self._owner, self._key = owner, key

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
            store, name = self._owner._store, self._key
            is_one_body = type(key) in PLAIN_IDS and type(store) is Store
            if is_one_body and (key in store.known_rows or store.row_of(key) >= 0):
                if name in _STORED:
                    return getattr(store.bodies, name)[store.known_rows[key]].copy()
                if name in store.own_columns:
                    return store.own_columns[name][store.known_rows[key]].copy()
            if name in _MOTION and type(store) is Store and _is_few_ids(key):
                vectors = np.empty((len(key), 2))
                if read_vectors(store.bodies, getattr(store.bodies, name), key, vectors):
                    return vectors
            rows, component = self._locate(key)
            values = self._read(rows)
        return values[component][()] if component or not values.ndim else values

    def __setitem__(self, key: Any, value: ArrayLike) -> None:
        with self._owner._lock:
            table = self._owner._store
            if type(table) is Store and _write_quickly(table, self._key, key, value):
                return
            name, (default, check) = self._name, table.options[self._key]
            values = check(value, name)
            rows, component = self._locate(key)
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
        wanted = as_ids(ids, "ids")
        with self._owner._lock:
            table = self._owner._store
            rows = table.find(wanted)
            known = rows >= 0
            found = table.read(self._key, rows[known])
        filler = table.options[self._key].default if default is None else self._filler(default)
        values = np.empty((len(rows), *found.shape[1:]), np.result_type(found, filler))
        shaped = values.reshape(wanted.shape + found.shape[1:])
        shaped[...] = one_each(filler, "default", shaped.shape)
        values[known] = found
        return shaped[()]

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
        rows = "bodies" if type(self._owner._store) is Store else "joints"
        return f"Column({self._name!r}, {len(self):,} {rows})"


def write_whole(column: Column, value: ArrayLike) -> None:
    """Assign to a column itself. After `+=` the value is that column, which has been written already."""
    if not (isinstance(value, Column) and value._owner is column._owner and value._key == column._key):
        column[:] = value


class BuiltIn:
    """Makes a built-in column an attribute of its owner. Assigning to it writes every row."""

    def __set_name__(self, kind: type, name: str) -> None:
        self._name = name

    def __get__(self, owner: Owner, kind: type) -> Column:
        return self if owner is None else Column(owner, self._name)  # type: ignore[return-value]

    def __set__(self, owner: Owner, value: ArrayLike) -> None:
        write_whole(Column(owner, self._name), value)
