"""A step, stage by stage. Nothing that a user can see changes for good until its last kernel.

`_run_stages` is the list of stages. It takes a small world through them all in one call. A stage that needs
more memory, a search table or threads is handed to the `Stepper`, after which the list goes on.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numba import int64, uint64

from mini2d._collision.bodies import Bodies, has_compounds
from mini2d._collision.contacts import affordable_candidates, later_measurement
from mini2d._collision.events import new_contact_list, new_report
from mini2d._collision.store import Store
from mini2d._dynamics.bullets import fit_impacts, fly_bullets
from mini2d._dynamics.candidates import (
    list_for_new_boxes,
    list_without_search,
    new_kept_pairs,
    search_candidates,
)
from mini2d._dynamics.constraint_graph import BLOCK_KINDS, BLOCK_SIZE, form_blocks
from mini2d._dynamics.contacts import add_contacts, find_contacts, keep_new_keys
from mini2d._dynamics.continuous import cross_triggers, guard_paths
from mini2d._dynamics.depenetration import (
    SUNKEN,
    is_with_static,
    lift_riders,
    part_locked_compounds,
    raise_sunken,
    scatter_normals,
)
from mini2d._dynamics.ghost_edges import remove_ghost_contacts
from mini2d._dynamics.integrate import cover_paths, exchange_states, land, leave_bullets_to_solver, predict
from mini2d._dynamics.islands import MOST_SUBSTEPS, find_islands, link_of
from mini2d._dynamics.report import commit, find_touching, size_report
from mini2d._dynamics.sleep import find_disturbed, find_under_statics, undo_waking, wake_islands
from mini2d._dynamics.solver import new_scratch, solve_blocks, solve_span
from mini2d._dynamics.workspace import NOTHING, Workspace
from mini2d._inputs.arrays import as_count
from mini2d._results.contacts import Contacts
from mini2d._results.motion import Advance
from mini2d._runtime.kernels import bare_kernel, inline, kernel
from mini2d._runtime.limits import MAX_COORDINATE, TooManyPairs
from mini2d._runtime.structs import ample
from mini2d._runtime.threads import get_num_threads, run_pieces, spans

# The stages that `_run_stages` may hand to the `Stepper`, in their order.
FIT, WAKE, PREDICT, COLLIDE, SOLVE, COVER_SOLVED, FLY, COVER_FLOWN = range(8)
GUARD_MOVING, GUARD_STILL, CROSS_TRIGGERS, LAND, FIND_TOUCHING, SIZE_REPORT, REPORT = range(8, 15)

_NEARLY = 1e-9  # of a step. Ten times 0.1 must make a second, though in floats it falls short.
_CONTACTS_PER_SPAN, _BLOCKS_PER_SPAN = 4096, 2  # that a thread takes
_FEWEST_FOR_THREADS = 512  # shapes
_COST_OF_PAIR = 40  # its memory in a step, over that in a search
_PAUSE = 32  # steps without listing the paths of bullets, after those had too many candidates


def as_substeps(value: Any) -> int:
    substeps = as_count(value, "substeps", 1)
    if substeps > MOST_SUBSTEPS:
        raise ValueError(f"substeps is {value}; give at most {MOST_SUBSTEPS}, or take shorter steps")
    return substeps


@bare_kernel
def _revise_planes(bodies: Bodies, work: Workspace) -> None:
    """List each mover's contacts with surfaces, and mend the planes that a pair alone got wrong."""
    nodes, paths, still = work.nodes, work.paths, bodies.mover_count
    for index in range(uint64(work.contact_count)):
        if work.owners[index] != NOTHING:
            contact, owner = work.contacts[index], uint64(work.owners[index])
            contact.next, nodes[owner].first = nodes[owner].first, index
            is_deep = contact.is_solid & (contact.separation < -SUNKEN * bodies.movers[owner].min_extent < 0)
            paths[owner].is_sunken |= is_deep & is_with_static(bodies, contact) & (not contact.is_lifting)

    for place in range(bodies.mover_count):
        first = int64(nodes[place].first)
        if first == NOTHING:
            continue
        if paths[place].is_sunken:
            raise_sunken(bodies, work, place)
        if not paths[place].is_depenetrating and (
            work.contacts[first].next != NOTHING or has_compounds(bodies)
        ):
            remove_ghost_contacts(bodies, work, place)
            if has_compounds(bodies):
                part_locked_compounds(bodies, work, place)

        # A contact that has lost its plane links nothing.
        while first != NOTHING:
            if not work.contacts[first].is_solid:
                work.links[first] = link_of(still, still)
            first = int64(work.contacts[first].next)


@inline
def _has_room(room: int, count: int) -> bool:
    """Whether there is enough, and not far too much."""
    return count <= room <= 8 * count + 4096


@inline
def _wants_threads(work: Workspace, count: int, per_span: int) -> bool:
    return work.has_threads and count >= 2 * per_span


@kernel
def _cover(bodies: Bodies, work: Workspace, have_flown: bool) -> bool:
    """Add the contacts of the movers that have left their boxes."""
    if not cover_paths(bodies, work, have_flown):
        return True
    if not list_for_new_boxes(bodies, work):
        return False
    keep_new_keys(work)
    if work.contact_count + work.key_count > work.contact_room:
        return False
    add_contacts(bodies, work)
    return True


@inline
def _collide(bodies: Bodies, work: Workspace) -> bool:
    if work.bullet_count:
        leave_bullets_to_solver(bodies, work)
    work.contact_count = work.key_count
    has_room = _has_room(work.contact_room, work.key_count)
    if not has_room or _wants_threads(work, work.key_count, _CONTACTS_PER_SPAN):
        return False
    find_contacts(bodies, work, 0, work.key_count)
    return True


@inline
def _solve(bodies: Bodies, work: Workspace) -> bool:
    _revise_planes(bodies, work)
    if work.is_crowded:
        scatter_normals(bodies, work)
    if work.has_lifts:
        lift_riders(bodies, work)
    find_islands(bodies, work)
    form_blocks(bodies, work)
    work.solved_blocks, has_room = 0, work.largest_block <= len(work.scratch.pairs)
    if has_room and not _wants_threads(work, work.block_count, _BLOCKS_PER_SPAN):
        work.solved_blocks = solve_blocks(bodies, work, work.scratch, 0, work.block_count)
    return work.solved_blocks == work.block_count


@inline
def _guard(bodies: Bodies, work: Workspace, at_still_bodies: bool) -> bool:
    has_stopped = work.needs_guard and guard_paths(bodies, work, at_still_bodies)
    return not has_stopped or _cover(bodies, work, True)


@inline
def _cross_triggers(bodies: Bodies, work: Workspace) -> bool:
    count = cross_triggers(bodies, work)
    if count > min(len(work.impacts), work.max_pairs):
        return False
    work.impact_count = count
    return True


@kernel
def _run_stages(bodies: Bodies, work: Workspace, start: int) -> int:
    """Go through the stages from `start` on, and return the first that the `Stepper` must finish.

    A stage's function returns whether it has finished.
    """
    if start <= FIT and (bodies.count > work.body_room or bodies.joint_count > work.joint_room):
        return FIT
    if start <= WAKE and not find_disturbed(bodies, work):
        return WAKE

    # Predict the paths, and find the contact planes along them. If one reaches a sleeper, start again.
    while start <= COLLIDE or work.has_waking:
        if work.has_waking:
            wake_islands(bodies, work)
            start = PREDICT
        if start <= PREDICT:
            predict(bodies, work)
            if not list_without_search(bodies, work):
                return PREDICT
        if not _collide(bodies, work):
            return COLLIDE
        start = SOLVE

    # Solve the contacts and the joints.
    if start <= SOLVE and not _solve(bodies, work):
        return SOLVE
    if start <= COVER_SOLVED and not _cover(bodies, work, False):
        return COVER_SOLVED

    # Sweep what the planes could not guard: bullets, then bodies at moving platforms, and last at walls.
    if start <= FLY and work.bullet_count:
        return FLY
    if start <= COVER_FLOWN and work.bullet_count and not _cover(bodies, work, True):
        return COVER_FLOWN
    if start <= GUARD_MOVING and not _guard(bodies, work, False):
        return GUARD_MOVING
    if start <= GUARD_STILL and not _guard(bodies, work, True):
        return GUARD_STILL
    if start <= CROSS_TRIGGERS and work.has_triggers and not _cross_triggers(bodies, work):
        return CROSS_TRIGGERS

    # Put the bodies at their ends, on trial, and see what touches there.
    if start <= LAND and not land(bodies, work):
        return LAND
    if start <= FIND_TOUCHING:
        if _wants_threads(work, work.contact_count, _CONTACTS_PER_SPAN):
            return FIND_TOUCHING
        find_touching(bodies, work, 0, work.contact_count)
    if start <= SIZE_REPORT and not size_report(bodies, work):
        return SIZE_REPORT
    return REPORT


@kernel
def _start_step(
    bodies: Bodies,
    work: Workspace,
    gravity_x: float,
    gravity_y: float,
    dt: float,
    substeps: int,
    max_pairs: int,
) -> int:
    work.gravity_x, work.gravity_y, work.dt = gravity_x, gravity_y, dt
    work.substeps, work.max_pairs, work.has_waking = substeps, max_pairs, False
    work.bullet_pause = max(work.bullet_pause - 1, 0)
    return _run_stages(bodies, work, FIT)


class Stepper:
    """Steps one store."""

    def __init__(self, store: Store) -> None:
        self.store, self.bodies = store, store.bodies
        self.work = work = Workspace(
            seen_revision=-1, body_room=-1, scratch=new_scratch(), listed=new_contact_list(0)
        )
        work.kept = new_kept_pairs(self.bodies)
        work.resize(2048, "keys")
        self._scratches = [work.scratch]

    def step(self, gravity: tuple[float, float], dt: float, max_pairs: int, substeps: int = 0) -> Contacts:
        """With 0 `substeps`, each island takes as many as it needs."""
        bodies, work = self.bodies, self.work
        cached, spare = bodies.cached, None
        work.has_threads = bodies.shape_count > _FEWEST_FOR_THREADS and get_num_threads() > 1
        try:
            stage = _start_step(bodies, work, gravity[0], gravity[1], dt, substeps, max_pairs)
            while stage != REPORT:
                _FINISHERS[stage](self)
                stage = _run_stages(bodies, work, stage + 1)

            # The `Contacts` is made first, since Ctrl-C after the commit would lose the events.
            report = new_report(bodies, work.report_room)
            measure = later_measurement(bodies) if work.defers_measures else None
            contacts = Contacts(report, measure)
            if work.has_broken:
                contacts.broken = bodies.joints["id"][np.flatnonzero(work.is_broken[: bodies.joint_count])]
            spare = work.other_cache
            bodies.cached, work.other_cache = spare, cached
            commit(bodies, work, report)
        except BaseException:
            if bodies.is_trial:
                exchange_states(bodies, work)
                if spare is not None:
                    bodies.cached, work.other_cache = cached, spare
            undo_waking(bodies, work)
            raise
        return contacts

    def advance(
        self,
        gravity: tuple[float, float],
        elapsed: float,
        dt: float,
        max_steps: int,
        max_pairs: int,
        substeps: int = 0,
    ) -> Advance:
        bodies = self.bodies
        due, spare = divmod(bodies.spare_time + elapsed, dt)
        if spare > (1 - _NEARLY) * dt:
            due, spare = due + 1, 0.0
        count = int(min(due, max_steps))
        undo = self.store.checkpoint() if count > 1 else None  # one step undoes itself
        try:
            steps = [self.step(gravity, dt, max_pairs, substeps) for _ in range(count)]
        except BaseException:
            if undo is not None:
                undo()
            raise
        bodies.spare_time = spare
        return Advance(steps, spare / dt)

    def _fit_bodies(self) -> None:
        work, rows, joints = self.work, ample(self.bodies.count), ample(self.bodies.joint_count)
        work.resize(rows + 1, "woken", "roots", "nodes", "paths", "states", "flights")
        work.resize(rows + 1, "islands", "island_roots", "bodies_by_block", "stopped")
        work.resize(2 * rows + 2, "tournament")
        work.resize(joints, "joint_links", "joint_islands", "joint_results", "is_broken", "joints_by_block")
        work.is_waking = np.zeros(rows, np.bool_)
        self._fit_guards(rows, 0)
        work.contact_room, work.joint_room, work.body_room = -1, joints, rows

    def _fit_contacts(self, count: int, keep: int = 0) -> None:
        work, room = self.work, ample(count)
        work.contact_room = -1
        work.resize(room, "contacts", keep=keep)
        work.resize(room, "links", "owners", "contacts_by_block")
        work.resize(2 * (room + work.joint_room) // BLOCK_SIZE + BLOCK_KINDS, "blocks")
        work.contact_room = room

    def _search(self) -> None:
        find = partial(search_candidates, self.store, self.work)
        affordable_candidates(find, self.bodies.swept.size, self.work.max_pairs, _COST_OF_PAIR)

    def _search_predicted(self) -> None:
        """The candidates are those of bullets' whole paths, unless that makes too many."""
        bodies, work = self.bodies, self.work
        if work.bullet_count and work.lists_flights:
            try:
                search_candidates(self.store, work, min(8 * bodies.swept.size + 1024, work.max_pairs))
                return
            except TooManyPairs:
                work.bullet_pause = _PAUSE
                predict(bodies, work)
        self._search()

    def _find_contacts(self) -> None:
        if not _has_room(self.work.contact_room, self.work.contact_count):
            self._fit_contacts(self.work.contact_count)
        self._on_contacts(find_contacts)

    def _on_contacts(self, job: Callable[[Bodies, Workspace, int, int], None]) -> None:
        bodies, work = self.bodies, self.work
        run_pieces(lambda span: job(bodies, work, *span), spans(work.contact_count, _CONTACTS_PER_SPAN))

    def _solve(self) -> None:
        bodies, work, first = self.bodies, self.work, self.work.solved_blocks

        def solve(span: tuple[int, int]) -> None:
            try:
                scratch = self._scratches.pop()
            except IndexError:
                scratch = new_scratch()
            try:
                solve_span(bodies, work, scratch, first + span[0], first + span[1])
            finally:
                self._scratches.append(scratch)

        run_pieces(solve, spans(work.block_count - first, _BLOCKS_PER_SPAN))
        work.scratch = self._scratches[-1]

    def _cover(self) -> None:
        work = self.work
        self._search()
        keep_new_keys(work)
        if work.contact_count + work.key_count > work.contact_room:
            self._fit_contacts(work.contact_count + work.key_count, keep=work.contact_count)
        add_contacts(self.bodies, work)

    def _fly(self) -> None:
        fly_bullets(self.store, self.work, self.work.max_pairs)
        self._fit_guards(self.work.body_room, self.work.impact_count)

    def _fit_guards(self, bodies: int, count: int) -> None:
        """Each of the two guards may add an impact for each body to the first `count`."""
        if (room := count + 2 * bodies) > len(self.work.impacts):
            self.work.resize(ample(room), "impacts", keep=count)

    def _cross_triggers(self) -> None:
        work = self.work
        while not fit_impacts(work, count := cross_triggers(self.bodies, work), work.max_pairs):
            pass
        work.impact_count = count

    def _refuse_landing(self) -> None:
        raise ValueError(
            f"dt would take the position or velocity of body {self.bodies.id[self.work.refused_row]} beyond "
            f"±{MAX_COORDINATE:g}; give a smaller one, or slow that body down"
        )

    def _fit_report(self) -> None:
        work = self.work
        work.resize(ample(work.report_room), "other_cache")
        work.listed = new_contact_list(ample(work.report_room) if work.merges_contacts else 0)


_FINISHERS: dict[int, Callable[[Stepper], None]] = {
    FIT: Stepper._fit_bodies,
    WAKE: lambda stepper: find_under_statics(stepper.store, stepper.work),
    PREDICT: Stepper._search_predicted,
    COLLIDE: Stepper._find_contacts,
    SOLVE: Stepper._solve,
    FLY: Stepper._fly,
    **dict.fromkeys([COVER_SOLVED, COVER_FLOWN, GUARD_MOVING, GUARD_STILL], Stepper._cover),
    CROSS_TRIGGERS: Stepper._cross_triggers,
    LAND: Stepper._refuse_landing,
    FIND_TOUCHING: lambda stepper: stepper._on_contacts(find_touching),
    SIZE_REPORT: Stepper._fit_report,
}
