"""What all parts of `World` share: its state, its lock, ids and columns."""

import os
import threading
import weakref
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mini2d._arrays import Flags, Floats, Ints, as_cell_size
from mini2d._html import ROWS, summary
from mini2d._world.bodies import Bodies
from mini2d._world.column import BuiltIn, Column
from mini2d._world.corners import tight_bounds
from mini2d._world.options import OPTIONS, Array, as_floats, as_ids, as_layers, user_option

_worlds: "weakref.WeakSet[WorldBase]" = weakref.WeakSet()


def _renew_locks() -> None:
    """A thread that held a lock at the fork does not exist in the child, and would never release it."""
    for world in _worlds:
        world._lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_locks)


class WorldBase:
    """Every method holds `_lock` while it uses `_bodies`, which `remove` may replace."""

    position = BuiltIn()
    radius = BuiltIn()
    half_size = BuiltIn()
    angle = BuiltIn()
    static = BuiltIn()
    trigger = BuiltIn()
    layer = BuiltIn()
    mask = BuiltIn()
    arena = BuiltIn()
    velocity = BuiltIn()
    mass = BuiltIn()
    gravity_scale = BuiltIn()
    restitution = BuiltIn()
    friction = BuiltIn()
    bullet = BuiltIn()
    one_way = BuiltIn()

    def __init__(self, gravity: ArrayLike = (0, 0), cell_size: float | None = None) -> None:
        self._lock = threading.RLock()
        self.gravity = gravity
        self._bodies = Bodies(as_cell_size(cell_size) or None)
        # The pairs that have begun and not ended, sorted: two ids, then their layers when they began.
        self._touching: Ints = np.empty((0, 4), np.int64)
        # What motion carries from step to step. It is saved as it is, and loaded unchecked. Rows change
        # on removal and on saving, so it must name bodies by id.
        self._carried: dict[str, Array] = {}
        _worlds.add(self)

    @property
    def gravity(self) -> Floats:
        """`(2,)` acceleration of dynamic bodies. Assign a whole new pair to change it."""
        return self._gravity

    @gravity.setter
    def gravity(self, value: ArrayLike) -> None:
        gravity = as_floats(value, "gravity").copy()
        if gravity.shape != (2,):
            raise ValueError(f"gravity has shape {gravity.shape}; give one x, y pair")
        gravity.flags.writeable = False
        self._gravity = gravity

    @property
    def ids(self) -> Ints:
        """`(n,)` ids of the living bodies, rising."""
        with self._lock:
            return self._bodies["_id"].take(self._bodies.living_rows)

    def __len__(self) -> int:
        with self._lock:
            return self._bodies.population

    def has(self, ids: ArrayLike) -> Flags:
        """Whether each id names a living body, in the shape of `ids`."""
        wanted = as_ids(ids, "ids")
        with self._lock:
            return self._bodies.find(wanted)[0].reshape(wanted.shape) >= 0

    def on_layer(self, layers: int) -> Ints:
        """The ids, rising, of the bodies whose layer has any of these bits."""
        bits = as_layers(layers, "layers")
        if bits.ndim:
            raise ValueError(f"layers has shape {bits.shape}; join them into one integer with |")
        with self._lock:
            bodies = self._bodies
            return bodies["_id"][bodies["_alive"] & (bodies["layer"] & bits != 0)]

    def bounds(self, ids: ArrayLike) -> Floats:
        """The xmin, ymin, xmax, ymax around each body, in the shape of `ids` plus an axis of 4.

        Examples
        --------
        >>> from mini2d import World
        >>> world = World()
        >>> world.bounds(world.add_capsules((0, 0), (4, 2), 1)).tolist()
        [[-1.0, -1.0, 5.0, 3.0]]
        """
        with self._lock:
            rows = self._bodies.rows_of(ids)
            return tight_bounds(self._bodies, rows.reshape(-1)).reshape(*rows.shape, 4)

    def remove(self, ids: ArrayLike) -> None:
        """Remove living bodies. An id may be named more than once. Their contacts end in the next report."""
        with self._lock:
            bodies = self._bodies
            rows = bodies.rows_of(ids)
            if rows.size:
                bodies.remove(rows.reshape(-1))
                if bodies.is_sparse:
                    self._bodies = bodies.successor()

    def add_column(self, name: str, default: ArrayLike = 0.0) -> None:
        """Give every body, now and later, a value of your own: `world[name]`, and a keyword of `add_*`.

        The column holds bool, int64 or float64, as `default` does, which may be a row of numbers.
        """
        option = user_option(name, default)
        with self._lock:
            if name in self._bodies.options:
                raise ValueError(f"name is {name!r}, which is a column already; choose another")
            self._bodies.add_column(name, option)

    def __getitem__(self, name: str) -> Column:
        if not isinstance(name, str):
            raise TypeError(f"name is {name!r}; give a column's name, as in world['position'][ids]")
        if name not in self._bodies.options:
            names = ", ".join(self._bodies.options)
            raise KeyError(f"there is no column {name!r}; call add_column first, or use one of {names}")
        return Column(self, name)

    def __setitem__(self, name: str, value: ArrayLike) -> None:
        # `world[name] += 1` has written already, and hands back the column itself.
        if not (isinstance(value, Column) and value._world is self and value._name == name):
            self[name][:] = value

    __iter__: Any = None  # or Python would try world[0], world[1], ...

    def __repr__(self) -> str:
        with self._lock:
            return f"{type(self).__name__}({len(self):,} bodies, {len(self._bodies.static_rows):,} static)"

    def _repr_html_(self) -> str:
        with self._lock:
            own = [name for name in self._bodies.options if name not in OPTIONS]
            ids, names = self.ids[:ROWS], ["position", "velocity", "static", "trigger", "layer", *own[:ROWS]]
            facts = {
                "triggers": int(self.trigger[:].sum()),
                "touching": len(self._touching),
                "gravity": self.gravity,
            }
            return summary(self, {"id": ids} | {name: self[name][ids] for name in names}, facts=facts)
