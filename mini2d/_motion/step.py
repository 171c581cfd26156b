"""A step, stage by stage. Nothing that a user can see changes for good until its last kernel."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import int64, uint64

from mini2d._collision.bodies import Bodies
from mini2d._collision.candidates import FEW_SHAPES, pair_few
from mini2d._collision.contacts import find_contacts, keep_contacts
from mini2d._collision.events import new_report, write_report
from mini2d._collision.store import Store
from mini2d._inputs.arrays import as_count
from mini2d._motion.batches import FIELDS
from mini2d._motion.bullets import fly, launch, relaunch
from mini2d._motion.constraints import find_constraints
from mini2d._motion.discs import DISC_WORDS
from mini2d._motion.impacts import add_impacts
from mini2d._motion.islands import FEWEST_SUBSTEPS, MOST_SUBSTEPS, plan_islands
from mini2d._motion.movers import AS_PREDICTED, ASTRAY, exchange, land, out_of_range, predict
from mini2d._motion.neighbors import Neighbors
from mini2d._motion.solver import solve
from mini2d._motion.workspace import Workspace
from mini2d._results.contacts import Contacts, contacts_of
from mini2d._results.motion import Advance
from mini2d._runtime.compile import bare_kernel, kernel
from mini2d._runtime.errors import too_many_pairs
from mini2d._runtime.types import Bits, Ints
from mini2d._runtime.vector import pack, store

_NEARLY = 1e-9  # of a step. Ten times 0.1 must make a second, though in floats it falls short.


@kernel
def _solve_all(bodies: Bodies, work: Workspace, keys: Bits, dt: float) -> None:
    work.impact_count, work.constraint_count = 0, find_constraints(bodies, work, keys, dt)
    if work.constraint_count:
        movers = bodies.movers[: bodies.mover_count + 1]
        plan, pushes = np.empty(len(movers), np.int64), np.empty((len(movers), 2))
        plan_islands(movers, work.constraints[: work.constraint_count], dt, work.substeps, plan, pushes)
        substeps = int64(work.substeps or FEWEST_SUBSTEPS)
        while substeps:
            substeps = solve(bodies, work, plan, pushes, substeps, dt)


@bare_kernel
def _commit(bodies: Bodies, work: Workspace, dt: float, count: int, report: Ints) -> None:
    write_report(bodies, count, bodies.most_shapes == 1 and not work.has_impacts, report)
    pressed = uint64(0)
    for index in range(work.constraint_count):
        constraint = work.constraints[index]
        bodies.pressed[pressed] = constraint.key
        store(bodies.impulses, 3 * pressed, pack((constraint.normal_impulse, constraint.tangent_impulse)))
        bodies.impulses[pressed, 2] = dt
        pressed += uint64(constraint.normal_impulse > 0)
    bodies.pressed_count, bodies.last_dt, bodies.is_trial = pressed, dt, False


@bare_kernel
def _try_few(
    bodies: Bodies, work: Workspace, keys: Bits, gravity_x: float, gravity_y: float, dt: float, limit: int
) -> int:
    """The stages of `Stepper._try` in one call. It returns -1, with nothing changed, if one needs Python."""
    if (
        bodies.dynamic_count > FEW_SHAPES
        or predict(bodies, gravity_x, gravity_y, dt)
        or bodies.swept.size > FEW_SHAPES
    ):
        return -1
    count = pair_few(bodies, keys)
    if not 0 <= count <= min(limit, work.pair_room) or bodies.mover_count > work.mover_room:
        return -1
    _solve_all(bodies, work, keys[:count], dt)
    verdict = land(bodies, work)
    count = count if verdict == AS_PREDICTED else pair_few(bodies, keys) if verdict == ASTRAY else -1
    if not 0 <= count <= min(limit, len(bodies.contacts) - work.constraint_count):
        if bodies.is_trial:
            exchange(bodies, bodies.mover_rows[: bodies.mover_count], work.states)
        return -1
    return add_impacts(bodies, work, keep_contacts(bodies, keys, 0, count), dt)


def as_substeps(value: Any) -> int:
    substeps = as_count(value, "substeps", 1)
    if substeps > MOST_SUBSTEPS:
        raise ValueError(f"substeps is {value}; give at most {MOST_SUBSTEPS}, or take shorter steps")
    return substeps


class Stepper:
    """Steps one store."""

    def __init__(self, store: Store) -> None:
        self.store, self.work, self._neighbors = store, Workspace(pair_room=-1), Neighbors()

    def _make_room(self, movers: int, pairs: int) -> None:
        work, bodies = self.work, self.store.bodies
        work.pair_room, movers, pairs = -1, movers + movers // 4 + 16, pairs + pairs // 4 + 16
        work.resize(pairs, "constraints", "times")
        work.resize(max((movers + 1) * DISC_WORDS, pairs * (FIELDS + 1)), "room")
        work.resize(movers + 1 + pairs, "chains")
        work.resize(movers, "states")
        bodies.resize(max(pairs, bodies.pressed_count), "pressed", "impulses", keep=bodies.pressed_count)
        work.mover_room, work.pair_room = movers, pairs

    def step(self, gravity: tuple[float, float], dt: float, max_pairs: int, substeps: int = 0) -> Contacts:
        """With 0 `substeps`, each island takes as many as it needs."""
        bodies, work = self.store.bodies, self.work
        work.substeps = substeps
        try:
            count = _try_few(bodies, work, self.store.few_keys, gravity[0], gravity[1], dt, max_pairs)
            if count < 0:
                count = self._try(gravity, dt, max_pairs)
            contacts = contacts_of(report := new_report(bodies, count))
            _commit(bodies, work, dt, count, report)
        except BaseException:
            if bodies.is_trial:
                exchange(bodies, bodies.mover_rows[: bodies.mover_count], work.states)
            raise
        return contacts

    def _try(self, gravity: tuple[float, float], dt: float, max_pairs: int) -> int:
        """Put the step on trial, list its contacts and impacts, and count those."""
        store, bodies, work = self.store, self.store.bodies, self.work
        bullets = predict(bodies, *gravity, dt)
        keys = self._neighbors.candidates(store, max_pairs)
        if bodies.mover_count > work.mover_room or not len(keys) <= work.pair_room <= 8 * len(keys) + 4096:
            self._make_room(bodies.mover_count, len(keys))
        _solve_all(bodies, work, keys, dt)
        if bullets:
            self._fly(bullets, dt, max_pairs)
        verdict = land(bodies, work)
        if verdict == ASTRAY:
            keys = self._neighbors.candidates(store, max_pairs)
        elif verdict != AS_PREDICTED:
            raise out_of_range(bodies, verdict, "dt")
        return add_impacts(
            bodies, work, find_contacts(bodies, keys, work.constraint_count + work.impact_count), dt
        )

    def _fly(self, bullets: int, dt: float, max_pairs: int) -> None:
        bodies, work = self.store.bodies, self.work
        launch(bodies, work, dt)
        words = bodies.movers[: bodies.mover_count].view(np.uint64)
        launched, room = words.copy(), 2 * bullets + 1024
        while True:  # again if the impacts did not fit, or if a bullet outran its box
            if not room <= len(work.impacts) <= 8 * room:
                work.resize(room + room // 4, "impacts")
            self.store.prepare(2 * bullets, work.masks)
            count = fly(bodies, work, dt, max_pairs)
            if count > max_pairs:
                raise too_many_pairs(max_pairs)
            if not relaunch(bodies, launched, count > len(work.impacts)):
                work.impact_count = count
                return
            room = max(room, 2 * count)

    def advance(
        self,
        gravity: tuple[float, float],
        elapsed: float,
        dt: float,
        max_steps: int,
        max_pairs: int,
        substeps: int = 0,
    ) -> Advance:
        bodies = self.store.bodies
        due, spare = divmod(bodies.spare_time + elapsed, dt)
        if spare > (1 - _NEARLY) * dt:
            due, spare = due + 1, 0.0
        count = int(min(due, max_steps))
        rewind = self._rewinder() if count > 1 else None
        try:
            steps = [self.step(gravity, dt, max_pairs, substeps) for _ in range(count)]
        except BaseException:
            if rewind is not None:
                rewind()
            raise
        bodies.spare_time = spare
        return Advance(steps, spare / dt)

    def _rewinder(self) -> Callable[[], None]:
        """A function that undoes the steps which follow."""
        store, bodies, rows = self.store, self.store.bodies, self.store.dynamic_rows
        states = np.concatenate(
            [bodies.position.take(rows, axis=0), bodies.velocity.take(rows, axis=0)], axis=1
        )
        touching, last_dt = bodies.touching[: bodies.touching_count].copy(), bodies.last_dt
        pressed, impulses = (
            bodies.pressed[: bodies.pressed_count].copy(),
            bodies.impulses[: bodies.pressed_count].copy(),
        )

        def rewind() -> None:
            exchange(bodies, rows, states)
            store.set_touching(touching)
            bodies.pressed, bodies.impulses, bodies.pressed_count, bodies.last_dt = (
                pressed,
                impulses,
                len(pressed),
                last_dt,
            )
            self.work.pair_room = -1

        return rewind
