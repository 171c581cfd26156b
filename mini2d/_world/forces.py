"""Checks the impulses, forces and torques that are applied to bodies."""

import numpy as np
from numpy.typing import ArrayLike

from mini2d._collision.edits import push_bodies
from mini2d._collision.store import Store
from mini2d._inputs.rays import as_vectors, common_shape, flattened
from mini2d._inputs.values import as_floats
from mini2d._runtime.limits import MAX_COORDINATE
from mini2d._runtime.types import Floats

_NO_PUSH, _NO_POINTS, _NO_TORQUE = np.zeros((1, 2)), np.empty((0, 2)), np.zeros(1)


def _flat(vectors: Floats, shape: tuple[int, ...]) -> Floats:
    """One row for all, or one each."""
    return vectors.reshape(-1, 2) if vectors.size == 2 else flattened(vectors, shape, 2)


def apply_push(store: Store, ids: ArrayLike, name: str, amount: ArrayLike, point: ArrayLike | None) -> None:
    """`name` is "impulse", "force" or "torque". The leading axes of the arguments broadcast."""
    rows = np.atleast_1d(store.rows_of(ids))
    pushes, points, torques = _NO_PUSH, _NO_POINTS, _NO_TORQUE
    if name == "torque":
        torques = as_floats(amount, name)
        shape = common_shape(ids=rows.shape, torque=torques.shape)
        torques = flattened(torques, shape)
    else:
        pushes = as_vectors(amount, name)
        leading = {"ids": rows.shape, name: pushes.shape[:-1]}
        if point is not None:
            points = as_vectors(point, "point")
            leading["point"] = points.shape[:-1]
        shape = common_shape(**leading)
        pushes, points = _flat(pushes, shape), points if point is None else _flat(points, shape)
    rows = (rows if rows.shape == shape else np.broadcast_to(rows, shape).copy()).reshape(-1)
    place = push_bodies(
        store.bodies, rows, pushes, points, torques, name == "impulse", np.empty((len(rows), 3))
    )
    if place >= 0:
        row = np.unravel_index(place, shape)[0]
        raise ValueError(f"{name} row {row} would take a body past {MAX_COORDINATE:g}; use smaller units")
