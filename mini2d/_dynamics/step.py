"""A step, stage by stage. Nothing that a user can see changes for good until its last kernel."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import int64, uint64

from mini2d._collision.bodies import Bodies, has_compounds
from mini2d._collision.character_contacts import count_character_contacts, list_character_contacts
from mini2d._collision.contacts import affordable_candidates, later_measurement
from mini2d._collision.events import merge_contacts, new_contact_list, new_report
from mini2d._collision.store import Store
from mini2d._collision.variety import ANY_VARIETY
from mini2d._dynamics.bullets import fit_impacts, fly_bullets
from mini2d._dynamics.candidates import Candidates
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
from mini2d._dynamics.integrate import cover_paths, exchange_states, land, predict
from mini2d._dynamics.islands import find_islands, link_of
from mini2d._dynamics.report import commit, find_touching, list_contacts
from mini2d._dynamics.sleep import find_disturbed, find_under_statics, undo_waking, wake_islands
from mini2d._dynamics.softness import MOST_SUBSTEPS
from mini2d._dynamics.solver import solve_span
from mini2d._dynamics.workspace import NOTHING, Scratch, Workspace
from mini2d._inputs.arrays import as_count
from mini2d._results.contacts import Contacts
from mini2d._results.motion import Advance
from mini2d._runtime.compile import bare_kernel, kernel
from mini2d._runtime.errors import TooManyPairs
from mini2d._runtime.limits import MAX_COORDINATE
from mini2d._runtime.structs import ample
from mini2d._runtime.threads import run_pieces, spans
from mini2d._runtime.types import Bits

_NEARLY = 1e-9  # of a step. Ten times 0.1 must make a second, though in floats it falls short.
_CONTACTS_PER_SPAN, _BLOCKS_PER_SPAN = 4096, 2  # that a thread takes
_COST_OF_PAIR = 40  # its memory in a step, over that in a search
_PAUSE = 32  # steps without listing the paths of bullets, after those had too many candidates
# To measure contacts only when they are read takes a copy of the shapes. This is its cost, in contacts of circles.
_COST_OF_COPY, _BODIES_PER_COST = 120, 8


def as_substeps(value: Any) -> int:
    substeps = as_count(value, "substeps", 1)
    if substeps > MOST_SUBSTEPS:
        raise ValueError(f"substeps is {value}; give at most {MOST_SUBSTEPS}, or take shorter steps")
    return substeps


@bare_kernel
def _revise_planes(bodies: Bodies, work: Workspace) -> None:
    """List each mover's contacts with surfaces, and mend the planes that a pair alone got wrong."""
    nodes, paths = work.nodes, work.paths
    for place in range(bodies.mover_count + 1):
        nodes[place].first = NOTHING
    for index in range(work.contact_count):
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
        if not paths[place].is_digging and (work.contacts[first].next != NOTHING or has_compounds(bodies)):
            remove_ghost_contacts(bodies, work, place)
            if has_compounds(bodies):
                part_locked_compounds(bodies, work, place)

        # A contact that has lost its plane links nothing.
        still = uint64(bodies.mover_count)
        while first != NOTHING:
            if not work.contacts[first].is_solid:
                work.links[first] = link_of(still, still)
            first = int64(work.contacts[first].next)


@kernel
def _build_constraint_graph(bodies: Bodies, work: Workspace) -> None:
    _revise_planes(bodies, work)
    if work.is_crowded:
        scatter_normals(bodies, work)
    if work.has_lifts:
        lift_riders(bodies, work)
    find_islands(bodies, work)
    form_blocks(bodies, work)


class Stepper:
    """Steps one store."""

    def __init__(self, store: Store) -> None:
        self.store, self.bodies, self.work = store, store.bodies, Workspace(seen_revision=-1)
        self._candidates = Candidates(store, self.work)
        self._scratches: list[Scratch] = []
        self._pause = self._max_pairs = 0
        self._body_room = self._joint_room = self._contact_room = -1

    def step(self, gravity: tuple[float, float], dt: float, max_pairs: int, substeps: int = 0) -> Contacts:
        """With 0 `substeps`, each island takes as many as it needs."""
        bodies, work = self.bodies, self.work
        work.gravity_x, work.gravity_y = gravity
        work.dt, work.substeps, self._max_pairs = dt, substeps, max_pairs
        if bodies.count > self._body_room or bodies.joint_count > self._joint_room:
            self._make_room_for_bodies()
        cache = bodies.cached, bodies.cached_count
        try:
            find_disturbed(bodies, work)
            if work.has_written_statics:
                find_under_statics(self.store, work)
            # A mover may reach a sleeper. That one's island then wakes, and the step starts again.
            while not self._move():
                pass
            if (row := land(bodies, work)) != NOTHING:
                raise ValueError(
                    f"dt would take the position or velocity of body {bodies.id[row]} beyond "
                    f"±{MAX_COORDINATE:g}; give a smaller one, or slow that body down"
                )
            return self._report()
        except BaseException:
            if bodies.is_trial:
                exchange_states(bodies, work)
                if bodies.cached is not cache[0]:
                    work.next_cache = bodies.cached
                bodies.cached, bodies.cached_count = cache
            undo_waking(bodies, work)
            raise

    def _move(self) -> bool:
        """Work out where the movers end. Returns False if some sleepers must wake first."""
        bodies, work = self.bodies, self.work
        if work.has_waking:
            wake_islands(bodies, work)

        # Predict each body's path, and find the contact planes along it.
        keys = self._predict()
        if not len(keys) <= self._contact_room <= 8 * len(keys) + 4096:
            self._make_room_for_contacts(len(keys))
        work.contact_count = len(keys)
        _in_spans(find_contacts, len(keys), _CONTACTS_PER_SPAN, bodies, work, keys)
        if work.has_waking:
            return False

        # Solve the contacts and the joints.
        _build_constraint_graph(bodies, work)
        _in_spans(self._solve, work.block_count, _BLOCKS_PER_SPAN)
        self._cover_paths(False)

        # Sweep what the planes could not guard: bullets, then bodies at moving platforms, and last at walls.
        if work.bullet_count:
            fly_bullets(self.store, work, self._max_pairs)
            if work.has_waking:
                return False
            self._cover_paths(True)
        if work.needs_guard:
            for is_still in (False, True):
                fit_impacts(work, work.impact_count + bodies.mover_count, 2**62)
                if guard_paths(bodies, work, is_still):
                    self._cover_paths(True)
        if work.has_triggers:
            while not fit_impacts(work, count := cross_triggers(bodies, work), self._max_pairs):
                pass
            work.impact_count = count
        return True

    def _predict(self) -> Bits:
        """The candidates. They are those of bullets' whole paths, unless that makes too many."""
        bodies, work = self.bodies, self.work
        work.lists_flights = self._pause == 0
        predict(bodies, work)
        if self._pause:
            self._pause -= 1
        elif work.bullet_count:
            try:
                return self._candidates.find(min(8 * bodies.swept.size + 1024, self._max_pairs))
            except TooManyPairs:
                self._pause = _PAUSE
                return self._predict()
        return self._find_candidates()

    def _find_candidates(self) -> Bits:
        return affordable_candidates(
            self._candidates.find, self.bodies.swept.size, self._max_pairs, _COST_OF_PAIR
        )

    def _solve(self, first: int, stop: int) -> None:
        try:
            scratch = self._scratches.pop()
        except IndexError:
            scratch = Scratch()
        solve_span(self.bodies, self.work, scratch, first, stop)
        self._scratches.append(scratch)

    def _cover_paths(self, have_flown: bool) -> None:
        """Add the contacts of the movers that have left their boxes."""
        bodies, work = self.bodies, self.work
        if cover_paths(bodies, work, have_flown):
            keys = self._find_candidates()
            count = keep_new_keys(work, keys)
            if work.contact_count + count > self._contact_room:
                self._make_room_for_contacts(work.contact_count + count, keep=work.contact_count)
            add_contacts(bodies, work, keys[:count])

    def _report(self) -> Contacts:
        bodies, work = self.bodies, self.work
        _in_spans(find_touching, work.contact_count, _CONTACTS_PER_SPAN, bodies, work)

        # List the contacts. Where two bodies may have several, those are merged into one.
        cached = work.contact_count + (bodies.cached_count if work.sleeper_count else 0)
        if not cached < len(work.next_cache) <= 8 * cached + 4096:
            work.resize(ample(cached), "next_cache")
        of_characters = count_character_contacts(bodies, work.dt)
        room = cached + work.impact_count + of_characters
        work.fewest_deferred = _COST_OF_COPY + bodies.count // _BODIES_PER_COST
        if work.impact_count or of_characters or bodies.most_shapes > 1:
            listed = new_contact_list(room)
            count, cost = list_contacts(bodies, work, listed)
            if of_characters:
                count = list_character_contacts(bodies, listed, count, work.dt)
            report = new_report(bodies, count)
            count = merge_contacts(bodies, listed, count, report)
        else:
            report = new_report(bodies, room)
            count, cost = list_contacts(bodies, work, report)

        is_deferred = cost >= work.fewest_deferred
        contacts = Contacts(report, later_measurement(bodies, ANY_VARIETY) if is_deferred else None)
        if work.has_broken:
            contacts.broken = bodies.joints["id"][: bodies.joint_count][work.is_broken[: bodies.joint_count]]
        bodies.cached, work.next_cache = work.next_cache, bodies.cached
        bodies.cached_count = work.next_cached_count
        commit(bodies, work, report, count, not is_deferred)
        return contacts

    def _make_room_for_bodies(self) -> None:
        work, rows, joints = self.work, ample(self.bodies.count), ample(self.bodies.joint_count)
        work.resize(
            rows + 1,
            "woken",
            "roots",
            "nodes",
            "paths",
            "islands",
            "island_roots",
            "states",
            "bodies_by_block",
            "flights",
        )
        work.resize(2 * rows + 2, "heats")
        work.resize(joints, "joint_links", "joint_islands", "joint_results", "is_broken", "joints_by_block")
        work.is_waking = np.zeros(rows, np.bool_)
        self._body_room, self._joint_room, self._contact_room = rows, joints, -1

    def _make_room_for_contacts(self, count: int, keep: int = 0) -> None:
        work, room, self._contact_room = self.work, ample(count), -1
        work.resize(room, "contacts", keep=keep)
        work.resize(room, "links", "owners", "contacts_by_block")
        work.resize(2 * (room + self._joint_room) // BLOCK_SIZE + BLOCK_KINDS, "blocks")
        self._contact_room = room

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


def _in_spans(job: Callable[..., object], count: int, size: int, *arguments: Any) -> None:
    """Call `job(*arguments, start, stop)` until `range(count)` is covered, on threads if it is long."""
    if count >= 2 * size:
        run_pieces(lambda span: job(*arguments, *span), spans(count, size))
    elif count:
        job(*arguments, 0, count)
