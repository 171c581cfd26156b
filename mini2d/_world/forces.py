"""Applies impulses, forces and torques to bodies."""

import math

import numpy as np
from numpy.typing import ArrayLike

from mini2d._collision.bodies import Bodies, center_offset, inertia_of, vector_of
from mini2d._collision.store import Store
from mini2d._inputs.arrays import as_floats
from mini2d._inputs.rays import as_vectors, common_shape, flattened
from mini2d._runtime.compile import bare_kernel
from mini2d._runtime.lanes import value_for
from mini2d._runtime.limits import MAX_COORDINATE
from mini2d._runtime.types import Floats, Ints

_NO_PUSH, _NO_POINTS, _NO_TORQUE = np.zeros((1, 2)), np.empty((0, 2)), np.zeros(1)


@bare_kernel
def _push_bodies(
    bodies: Bodies,
    rows: Ints,
    pushes: Floats,
    points: Floats,
    torques: Floats,
    is_impulse: bool,
    undo: Floats,
) -> int:
    """Add impulses to the velocities, or else forces and torques to those of the next step.

    The arrays have one row for all, or one each. Without `points`, pushes act on the centres of mass. Returns
    -1, or else, with nothing changed, the first place whose sum would pass the limit.
    """
    linear = bodies.velocity if is_impulse else bodies.force
    angular = bodies.angular_velocity if is_impulse else bodies.torque
    for place in range(len(rows)):
        row = rows[place]
        undo[place, 0], undo[place, 1], undo[place, 2] = linear[row, 0], linear[row, 1], angular[row]
        if bodies.static[row] or bodies.mass[row] == math.inf:
            continue

        # A push that misses the centre of mass also turns the body, by the cross product of arm and push.
        (x, y), turn = vector_of(pushes, place), value_for(torques, place)
        if len(points):
            (point_x, point_y), (center_x, center_y) = vector_of(points, place), center_offset(bodies, row)
            arm_x = point_x - bodies.position[row, 0] - center_x
            arm_y = point_y - bodies.position[row, 1] - center_y
            turn += arm_x * y - arm_y * x
        inertia = inertia_of(bodies, row) if turn != 0 and bodies.rotates[row] else 0.0
        if inertia > 0:
            angular[row] += turn / inertia if is_impulse else turn
        linear[row, 0] += x / bodies.mass[row] if is_impulse else x
        linear[row, 1] += y / bodies.mass[row] if is_impulse else y

        if max(abs(linear[row, 0]), abs(linear[row, 1]), abs(angular[row])) > MAX_COORDINATE:
            for done in range(place, -1, -1):
                row = rows[done]
                linear[row, 0], linear[row, 1], angular[row] = undo[done, 0], undo[done, 1], undo[done, 2]
            return place
    for row in rows:
        bodies.is_written[row] |= not bodies.static[row]
    return -1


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
    place = _push_bodies(
        store.bodies, rows, pushes, points, torques, name == "impulse", np.empty((len(rows), 3))
    )
    if place >= 0:
        row = np.unravel_index(place, shape)[0]
        raise ValueError(f"{name} row {row} would take a body past {MAX_COORDINATE:g}; use smaller units")
