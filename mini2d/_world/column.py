"""`Column`: checked access, by id, to one value of every body."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike

from mini2d._inputs.arrays import is_plain_pair, one_each
from mini2d._inputs.values import PLAIN_IDS, as_floats, as_ids, as_xy, refuse
from mini2d._runtime.names import public
from mini2d._runtime.types import Array, Ints

if TYPE_CHECKING:
    from mini2d._world.world import World

_EVERY = slice(None)


@public()
class Column(NDArrayOperatorsMixin):
    """One value of every body. Index it by ids, or with `[:]` for all in the order of `world.ids`.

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

    __slots__ = ("_name", "_world")

    def __init__(self, world: "World", name: str) -> None:
        self._world, self._name = world, name

    def _locate(self, key: Any) -> tuple[Ints, tuple[Any, ...]]:
        """The rows that `key` names, and the index of the component, if it has one."""
        store = self._world._store
        component: tuple[Any, ...] = ()
        if type(key) is tuple:
            if len(key) != 2 or store.options[self._name].default.ndim == 0:
                raise IndexError(f"{self._name} has too few axes for the index {key}; give ids in a list")
            if not isinstance(key[1], int | np.integer | slice):
                raise IndexError(f"{self._name} takes one component or a range of them, not {key[1]!r}")
            key, component = key[0], (..., key[1])
        if not isinstance(key, slice):
            return store.rows_of(key), component
        if key != _EVERY:
            raise IndexError(f"{self._name} takes ids or [:], not a range; slice world.ids to get ids")
        return store.living_rows, component

    def __getitem__(self, key: Any) -> Any:
        with self._world._lock:
            store, name = self._world._store, self._name
            if type(key) in PLAIN_IDS and (key in store.known_rows or store.row_of(key) >= 0):
                column = store.own_columns[name] if name in store.own_columns else getattr(store.bodies, name)
                return column[store.known_rows[key]].copy()
            rows, component = self._locate(key)
            values = store.column(self._name).take(rows, axis=0)
        return values[component][()] if component else values

    def __setitem__(self, key: Any, value: ArrayLike) -> None:
        name = self._name
        with self._world._lock:
            store = self._world._store
            is_plain = name == "velocity" and type(key) in PLAIN_IDS and is_plain_pair(value)
            pair: Any = value
            if is_plain and (key in store.known_rows or store.row_of(key) >= 0):
                velocity, row = store.bodies.velocity, store.known_rows[key]
                velocity[row, 0], velocity[row, 1] = pair
                return
            default, check = store.options[name]
            values = check(value, name)
            rows, component = self._locate(key)
            if component:
                whole = store[name].take(rows, axis=0)
                whole[component] = one_each(values, name, whole[component].shape)
                values = whole
            values = one_each(values, name, rows.shape + default.shape)
            if rows.ndim != 1:
                rows, values = rows.reshape(-1), values.reshape(rows.size, *default.shape)
            store.write(name, rows, values)

    def get(self, ids: ArrayLike, default: ArrayLike | None = None) -> Array:
        """The values of `ids`, with `default`, or else the column's own, for -1 and for removed bodies."""
        wanted = as_ids(ids, "ids")
        with self._world._lock:
            store = self._world._store
            rows = store.find(wanted)
            known = rows >= 0
            found = store[self._name].take(rows[known], axis=0)
        filler = store.options[self._name].default if default is None else self._filler(default)
        values = np.empty((len(rows), *found.shape[1:]), np.result_type(found, filler))
        shaped = values.reshape(wanted.shape + found.shape[1:])
        shaped[...] = one_each(filler, "default", shaped.shape)
        values[known] = found
        return shaped[()]

    def _filler(self, default: ArrayLike) -> Array:
        """`default` in the column's dtype if it fits. Otherwise, as for NaN, the result is widened."""
        filler = np.asarray(default)
        if filler.dtype.kind not in "biuf":
            raise TypeError(f"default is {default!r}; give real numbers")
        try:
            return self._world._store.options[self._name].check(default, "default")
        except (TypeError, ValueError):
            return filler

    def add(self, ids: ArrayLike, amount: ArrayLike) -> None:
        """Add `amount`, one for all or one each, to the values of `ids`, once for each repeat."""
        name = self._name
        with self._world._lock:
            store = self._world._store
            default, check = store.options[name]
            if default.dtype.kind not in "if":
                raise TypeError(f"{name} holds flags or bits, which do not add up; assign to it instead")
            rows = store.rows_of(ids)
            if default.dtype.kind == "f":
                amounts = (as_floats if name in store.own_columns else as_xy)(amount, "amount")
            else:
                amounts = check(amount, "amount")
            amounts = one_each(amounts, "amount", rows.shape + default.shape).reshape(-1, *default.shape)
            rows, repeats = np.unique(rows.reshape(-1), return_inverse=True)
            totals = store[name].take(rows, axis=0)
            rough = totals.astype(np.float64)
            np.add.at(totals, repeats, amounts)
            if default.dtype.kind == "i":
                np.add.at(rough, repeats, amounts.astype(np.float64))
                refuse(np.abs(rough - totals) > 2.0**62, rough, f"the new {name}", "it must fit in 64 bits")
            store.write(name, rows, check(totals, f"the new {name}"))

    def __len__(self) -> int:
        return len(self._world)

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
        with self._world._lock:
            arrays = (value[:] if isinstance(value, Column) else value for value in inputs)
            result = getattr(ufunc, method)(*arrays, **options)
            if target is None:
                return result
            target[:] = result
            return target

    def __repr__(self) -> str:
        return f"Column({self._name!r}, {len(self):,} bodies)"


class BuiltIn:
    """Makes a built-in column an attribute of the world. Assigning to it writes every body."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, world: "World", owner: type) -> Column:
        return self if world is None else Column(world, self._name)  # type: ignore[return-value]

    def __set__(self, world: "World", value: ArrayLike) -> None:
        world[self._name] = value
