"""A step, stage by stage. Nothing that a user can see changes for good until its last kernel."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numba import uint64

from mini2d._collision.bodies import Bodies
from mini2d._collision.candidates import FEW_SHAPES, pair_few
from mini2d._collision.character_contacts import add_character_contacts
from mini2d._collision.contacts import affordable_candidates, find_contacts, measure_contacts
from mini2d._collision.events import close_report, merge_contacts, new_contact_list, new_report
from mini2d._collision.store import Store
from mini2d._collision.variety import ANY_VARIETY, variety_of
from mini2d._inputs.arrays import as_count
from mini2d._motion.blocks import COLOURS, PACKED, cut_giants, pack_islands, place_batches, seat_members
from mini2d._motion.constraints import find_constraints, start_constraints
from mini2d._motion.crowds import scatter_normals
from mini2d._motion.discs import DISC_WORDS
from mini2d._motion.holding import hold_back
from mini2d._motion.impacts import add_impacts
from mini2d._motion.islands import MOST_SUBSTEPS, find_islands
from mini2d._motion.movers import AS_PREDICTED, ASTRAY, checksum_of, exchange, land, out_of_range, predict
from mini2d._motion.neighbors import Neighbors
from mini2d._motion.smoothing import chain_constraints
from mini2d._motion.solver import colour_blocks, colour_on_threads, solve_groups, solve_on_threads
from mini2d._motion.tracing import trace
from mini2d._motion.workspace import Workspace
from mini2d._results.contacts import Contacts
from mini2d._results.motion import Advance
from mini2d._results.report import ROOM
from mini2d._runtime.compile import bare_kernel
from mini2d._runtime.errors import TooManyPairs
from mini2d._runtime.structs import ample
from mini2d._runtime.threads import run_pieces, spans
from mini2d._runtime.types import Bits, Ints
from mini2d._runtime.vector import pack, store

_NEARLY = 1e-9  # of a step. Ten times 0.1 must make a second, though in floats it falls short.
_KEYS_PER_PIECE = 1 << 14
_COST_OF_PAIR = 40  # its memory in a step, over that in a search
_PAUSE = 32  # steps without listing the paths of bullets, after those had too many candidates


@bare_kernel
def _commit(bodies: Bodies, work: Workspace, dt: float, count: int, report: Ints) -> None:
    count = merge_contacts(bodies, bodies.contacts, count, report)
    close_report(bodies, variety_of(bodies, count), report, count)
    pressed = uint64(0)
    for index in range(work.constraint_count):
        constraint = work.constraints[index]
        bodies.pressed[pressed] = constraint.key
        store(bodies.impulses, 3 * pressed, pack((constraint.normal_impulse, constraint.tangent_impulse)))
        bodies.impulses[pressed, 2] = constraint.softness
        pressed += uint64(constraint.normal_impulse > 0)
    for row in bodies.mover_rows[: bodies.mover_count]:
        bodies.checksum[uint64(row)] = checksum_of(bodies, uint64(row))
    bodies.pressed_count, bodies.last_dt, bodies.is_trial = pressed, dt, False


@bare_kernel
def _try_few(
    bodies: Bodies, work: Workspace, keys: Bits, gravity_x: float, gravity_y: float, dt: float, limit: int
) -> int:
    """The stages of `Stepper._try` in one call. It returns -1, with nothing changed, if one needs Python.

    Stages that few scenes use are left to Python too, and so compiled only for those. If all up to the solver
    is done, it returns -2 less the number of `keys`.
    """
    if (
        bodies.dynamic_count > FEW_SHAPES
        or predict(bodies, gravity_x, gravity_y, dt, False)
        or bodies.swept.size > FEW_SHAPES
    ):
        return -1
    count = pair_few(bodies, keys)
    if not 0 <= count <= min(limit, work.pair_room) or bodies.mover_count > work.mover_room:
        return -1
    start_constraints(bodies, work)
    find_constraints(bodies, work, keys[:count], dt, 0, count)
    if work.is_crowded:
        return -1
    if work.constraint_count:
        chain_constraints(bodies, work)
        find_islands(bodies, work, dt)
        if pack_islands(bodies, work) or not seat_members(bodies, work):
            return -1
        colour_blocks(bodies, work)
        if not place_batches(work):
            return -1
        solve_groups(bodies, work, dt, 0, work.block_count)
    if work.has_held | work.has_deflected:
        return -2 - count
    verdict = land(bodies, work)
    count = count if verdict == AS_PREDICTED else pair_few(bodies, keys) if verdict == ASTRAY else -1
    if not 0 <= count <= min(limit, bodies.contacts[ROOM] - work.constraint_count):
        if bodies.is_trial:
            exchange(bodies, bodies.mover_rows[: bodies.mover_count], work.states)
        return -1
    return add_impacts(
        bodies, work, measure_contacts(bodies, keys[:count], ANY_VARIETY, bodies.contacts, 0), dt
    )


def as_substeps(value: Any) -> int:
    substeps = as_count(value, "substeps", 1)
    if substeps > MOST_SUBSTEPS:
        raise ValueError(f"substeps is {value}; give at most {MOST_SUBSTEPS}, or take shorter steps")
    return substeps


class Stepper:
    """Steps one store."""

    def __init__(self, store: Store) -> None:
        self.store, self.work, self._neighbors = store, Workspace(pair_room=-1), Neighbors()
        self._pause = 0
        store.bodies.contacts = new_contact_list(0)

    def _make_room(self, movers: int, pairs: int) -> None:
        work, bodies = self.work, self.store.bodies
        work.pair_room, movers, pairs = -1, ample(movers), ample(pairs)
        blocks = 2 * pairs // PACKED + 32
        work.resize(movers + 1, "first", "marks", "members", "islands", "states")
        work.resize((movers + 1) * DISC_WORDS, "discs")
        work.resize(
            pairs, "constraints", "after", "links", "times", "totals", "order", "pairs", "slots", "bouncy"
        )
        work.resize(blocks, "blocks")
        work.resize(pairs + COLOURS * blocks, "starts")
        work.resize(0, "seated", "batches")
        bodies.resize(max(pairs, bodies.pressed_count), "pressed", "impulses", keep=bodies.pressed_count)
        work.mover_room, work.pair_room = movers, pairs

    def step(self, gravity: tuple[float, float], dt: float, max_pairs: int, substeps: int = 0) -> Contacts:
        """With 0 `substeps`, each island takes as many as it needs."""
        bodies, work = self.store.bodies, self.work
        work.substeps = substeps
        try:
            count = _try_few(bodies, work, self.store.few_keys, gravity[0], gravity[1], dt, max_pairs)
            if count == -1:
                count = self._list_contacts(self._try(gravity, dt, max_pairs), dt)
            elif count < 0:
                count = self._list_contacts(
                    self._land(self.store.few_keys[: -2 - count], 0, dt, max_pairs), dt
                )
            count = add_character_contacts(bodies, count, dt)
            contacts = Contacts(report := new_report(bodies, count))
            _commit(bodies, work, dt, count, report)
        except BaseException:
            if bodies.is_trial:
                exchange(bodies, bodies.mover_rows[: bodies.mover_count], work.states)
            raise
        return contacts

    def _try(self, gravity: tuple[float, float], dt: float, max_pairs: int) -> Bits:
        """Put the step on trial, and return the candidates at its end."""
        bodies, work = self.store.bodies, self.work
        bullets, keys = self._predict(gravity, dt, max_pairs)
        if bodies.mover_count > work.mover_room or not len(keys) <= work.pair_room <= 8 * len(keys) + 4096:
            self._make_room(bodies.mover_count, len(keys))
        start_constraints(bodies, work)
        run_pieces(
            lambda span: find_constraints(bodies, work, keys, dt, *span), spans(len(keys), _KEYS_PER_PIECE)
        )
        if work.constraint_count:
            self._solve(dt)
        return self._land(keys, bullets, dt, max_pairs)

    def _predict(self, gravity: tuple[float, float], dt: float, max_pairs: int) -> tuple[int, Bits]:
        """The number of bullets, and the candidates: those of bullets' whole paths, unless they are many."""
        bodies, work = self.store.bodies, self.work
        work.lists_flights, self._pause = self._pause == 0, max(self._pause - 1, 0)
        bullets = predict(bodies, *gravity, dt, work.lists_flights)
        if bullets and work.lists_flights:
            try:
                return bullets, self._neighbors.candidates(
                    self.store, min(8 * bodies.swept.size + 1024, max_pairs)
                )
            except TooManyPairs:
                work.lists_flights, self._pause = False, _PAUSE
                predict(bodies, *gravity, dt, False)
        return bullets, self._candidates(max_pairs)

    def _candidates(self, max_pairs: int) -> Bits:
        find = partial(self._neighbors.candidates, self.store)
        return affordable_candidates(find, self.store.bodies.swept.size, max_pairs, _COST_OF_PAIR)

    def _solve(self, dt: float) -> None:
        bodies, work = self.store.bodies, self.work
        chain_constraints(bodies, work)
        if work.is_crowded:
            scatter_normals(bodies, work)
        while True:
            find_islands(bodies, work, dt)
            if giants := pack_islands(bodies, work):
                cut_giants(bodies, work, giants)
            if seat_members(bodies, work):
                break
            work.resize(ample(work.seat_count), "taken", "levels", "state", "memory", "seated")
        colour_on_threads(bodies, work)
        if not place_batches(work):
            work.resize(ample(work.batch_count), "ends", "pushed", "batches")
        solve_on_threads(bodies, work, dt)

    def _land(self, keys: Bits, bullets: int, dt: float, max_pairs: int) -> Bits:
        """The stages after the solver."""
        bodies, work = self.store.bodies, self.work
        if work.has_held:
            hold_back(bodies, work)
        if bullets or work.has_deflected:
            keys = trace(
                self.store, work, keys, lambda: self._candidates(max_pairs), bullets > 0, dt, max_pairs
            )
        verdict = land(bodies, work)
        if verdict == ASTRAY:
            keys = self._candidates(max_pairs)
        elif verdict != AS_PREDICTED:
            raise out_of_range(bodies, verdict, "dt")
        return keys

    def _list_contacts(self, keys: Bits, dt: float) -> int:
        """List the contacts and impacts in `bodies.contacts`, and count them."""
        bodies, work = self.store.bodies, self.work
        room = len(keys) + work.constraint_count + work.impact_count
        if not room <= bodies.contacts[ROOM] <= 8 * room + 4096:
            bodies.contacts = new_contact_list(ample(room))
        count = find_contacts(bodies, keys, variety_of(bodies, len(keys)), bodies.contacts)
        return add_impacts(bodies, work, count, dt)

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
        checksums = bodies.checksum.take(rows)
        pressed, impulses = (
            bodies.pressed[: bodies.pressed_count].copy(),
            bodies.impulses[: bodies.pressed_count].copy(),
        )

        def rewind() -> None:
            exchange(bodies, rows, states)
            store.set_touching(touching)
            bodies.checksum[rows] = checksums
            bodies.pressed, bodies.impulses, bodies.pressed_count, bodies.last_dt = (
                pressed,
                impulses,
                len(pressed),
                last_dt,
            )
            self.work.pair_room = -1

        return rewind
