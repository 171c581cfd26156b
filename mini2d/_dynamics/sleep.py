"""Sleep. An island that has come to rest is left out of the step, and its contacts wait in the cache.

Sleeping islands need no storage of their own: the cache and the joints still link their bodies.
"""

import numpy as np
from numba import int64, uint64

from mini2d._collision.bodies import NO_BODY, Bodies, body_of
from mini2d._collision.edits import mark_bereft, measure_bounds
from mini2d._collision.proxies import regroup
from mini2d._collision.store import Store
from mini2d._dynamics.integrate import is_where_left, swing_of
from mini2d._dynamics.restitution import pull_of
from mini2d._dynamics.workspace import SPIN, VX, VY, Workspace
from mini2d._geometry.shapes import length
from mini2d._runtime.kernels import bare_kernel, inline
from mini2d._runtime.types import Bits, Record
from mini2d._runtime.vector import bits, load
from mini2d._spatial.collect import collect_pairs, halves_of
from mini2d._spatial.probe import probe_boxes
from mini2d._spatial.union_find import link, root_of

# A body is at rest while it moves by less than this share of its min extent a step, and a unit of time.
_REST_PER_STEP, _REST_PER_TIME = 2e-4, 0.012
_STOPPED = 1e-4  # under this share of that speed, it need not be slowing down
_SLOWING = 0.999  # the share of its speed that it may keep in a step, and not count as drifting
_STEPS_TO_SLEEP, _TIME_TO_SLEEP = 30, 0.5  # both must pass


@inline
def _has_moved(bodies: Bodies, row: int) -> bool:
    """Whether a body that steps leave alone has a velocity, or is not where the last step left it."""
    has_speed = (bits(load(bodies.velocity, 2 * row, 2) != 0.0) != 0) | (bodies.angular_velocity[row] != 0)
    return has_speed | (not is_where_left(bodies, row))


@inline
def _is_disturbed(bodies: Bodies, row: int) -> bool:
    """Whether something other than a step has changed a body, or it is a platform on the move."""
    row = uint64(row)
    if bodies.is_written[row] or not bodies.alive[row]:
        return True
    if bodies.static[row] or not (bodies.asleep[row] or bodies.mass[row] == np.inf):
        return False
    return _has_moved(bodies, row)


@inline
def _is_passive(bodies: Bodies, row: int) -> bool:
    row = uint64(row)
    return bodies.static[row] or (bodies.mass[row] == np.inf and not _is_disturbed(bodies, row))


@inline
def is_dormant(bodies: Bodies, key: int) -> bool:
    """Whether two shapes are as they were when one fell asleep, so that the cache speaks for them."""
    first, second = halves_of(key)
    a, b = body_of(bodies, first), body_of(bodies, second)
    if bodies.asleep[a] == bodies.asleep[b]:
        return bodies.asleep[a]
    return _is_passive(bodies, b if bodies.asleep[a] else a)


@inline
def ask_to_wake(bodies: Bodies, work: Workspace, row: int) -> None:
    if bodies.asleep[uint64(row)]:
        work.is_waking[uint64(row)] = work.has_waking = True


@inline
def _wake_partner(bodies: Bodies, work: Workspace, a: int, b: int) -> None:
    if bodies.asleep[uint64(a)] != bodies.asleep[uint64(b)]:
        sleeper, other = (a, b) if bodies.asleep[uint64(a)] else (b, a)
        if _is_disturbed(bodies, other):
            ask_to_wake(bodies, work, sleeper)


@bare_kernel
def find_disturbed(bodies: Bodies, work: Workspace) -> bool:
    """Ask to wake each sleeper that was changed, and each that touches or is jointed to a changed body.

    Returns False if `find_under_statics` must follow.
    """
    regroup(bodies)
    work.woken_count, work.has_waking = 0, False
    is_new_gravity = (work.gravity_x != bodies.last_gravity_x) | (work.gravity_y != bodies.last_gravity_y)
    has_sleepers = has_written_statics = False
    for row in range(uint64(bodies.count)):
        has_sleepers |= bodies.asleep[row]
        has_written_statics |= bodies.is_written[row] & bodies.static[row]
    if not has_sleepers:
        return True

    has_changes = bodies.revision != work.seen_revision
    wakes_all = is_new_gravity or not bodies.may_sleep
    if has_changes:
        mark_bereft(bodies)
    for row in bodies.dynamic_rows[: bodies.dynamic_count]:
        is_suspect = bodies.asleep[uint64(row)] or bodies.mass[uint64(row)] == np.inf
        if bodies.is_written[uint64(row)] | wakes_all or (is_suspect and _has_moved(bodies, uint64(row))):
            has_changes = True
            ask_to_wake(bodies, work, row)
    if not (has_changes or has_written_statics):
        return True

    # A sleeper that has been removed, or made static, is no longer in the list above.
    for row in range(uint64(bodies.count)):
        if bodies.asleep[row] & (bodies.static[row] | (not bodies.alive[row])):
            ask_to_wake(bodies, work, row)
    for index in range(bodies.cached_count):
        first, second = halves_of(bodies.cached[index].key)
        _wake_partner(bodies, work, body_of(bodies, first), body_of(bodies, second))
    for joint in bodies.joints[: bodies.joint_count]:
        if joint.a != NO_BODY:
            _wake_partner(bodies, work, joint.a, joint.b)
    return not has_written_statics


@bare_kernel
def _ask_found_to_wake(bodies: Bodies, work: Workspace, found: Bits) -> None:
    for key in found:
        ask_to_wake(bodies, work, body_of(bodies, halves_of(key)[1]))


def find_under_statics(store: Store, work: Workspace) -> None:
    """Ask to wake the sleepers that a new or changed static body may now touch."""
    bodies = store.bodies
    rows = np.flatnonzero(store["is_written"] & store["static"] & store["alive"])
    boxes = np.empty((len(rows), 4))
    measure_bounds(bodies, rows, boxes)
    store.prepare(len(rows))
    probes = (
        store.space.dynamic,
        boxes,
        bodies.layer[rows],
        bodies.mask[rows],
        bodies.arena[rows],
        0,
        len(rows),
    )
    found = collect_pairs(
        lambda _, keys, limit: probe_boxes(*probes, keys, limit), [len(rows)], 2**62, False, False
    )
    _ask_found_to_wake(bodies, work, found)


@bare_kernel
def wake_islands(bodies: Bodies, work: Workspace) -> None:
    """Wake the whole island of each body that was asked to. `undo_waking` can take that back."""
    roots, asleep = work.roots, bodies.asleep
    for row in range(bodies.count):
        roots[row] = row
    for index in range(bodies.cached_count):
        first, second = halves_of(bodies.cached[index].key)
        a, b = int64(body_of(bodies, first)), int64(body_of(bodies, second))
        if bodies.cached[index].is_solid & asleep[a] & asleep[b]:
            link(roots, a, b)
    for joint in bodies.joints[: bodies.joint_count]:
        if joint.a != NO_BODY and asleep[joint.a] and asleep[joint.b]:
            link(roots, joint.a, joint.b)
    for row in range(bodies.count):
        if work.is_waking[row]:
            work.is_waking[root_of(roots, row)] = True
    for row in range(bodies.count):
        if asleep[row] and work.is_waking[root_of(roots, row)]:
            asleep[row], work.woken[work.woken_count] = False, row
            work.woken_count += 1
    for row in range(bodies.count):
        work.is_waking[row] = False
    work.has_waking = False
    bodies.revision += 1


def undo_waking(bodies: Bodies, work: Workspace) -> None:
    bodies.asleep[work.woken[: work.woken_count]] = True
    work.is_waking[:] = False
    work.woken_count, work.seen_revision = 0, -1
    bodies.revision += 1


@inline
def _rest_after(bodies: Bodies, work: Workspace, place: int, mover: Record) -> float:
    """A mover's new `rest`. It grows only while the body slows down, so one that drifts never stops."""
    row, old, dt = uint64(bodies.mover_rows[place]), work.states[place], work.dt
    limit = min(_REST_PER_STEP / dt, _REST_PER_TIME) * mover.min_extent
    arm = mover.core_radius + mover.min_extent
    if abs(mover.dx) + abs(mover.dy) + swing_of(mover) > limit * dt:
        return 0.0
    speed = length(mover.vx, mover.vy) + abs(mover.spin) * arm
    old_speed = length(old[VX], old[VY]) + abs(old[SPIN]) * arm
    is_pulled = (bodies.force[row, 0] != 0) | (bodies.force[row, 1] != 0) | (bodies.torque[row] != 0)
    if speed > limit or is_pulled or bodies.is_written[row] or bodies.trigger[row] or mover.inverse_mass == 0:
        return 0.0
    if not work.nodes[place].is_constrained:
        limit = 0.0 if speed >= old_speed else limit  # nothing but damping could stop it
        if pull_of(mover) > 0:
            return 0.0
    elif work.paths[place].is_carried:
        return 0.0
    is_settling = speed <= _STOPPED * limit or speed < _SLOWING * old_speed
    return min(bodies.rest[row] + is_settling * min(1 / _STEPS_TO_SLEEP, dt / _TIME_TO_SLEEP), 1.0)


@bare_kernel
def fall_asleep(bodies: Bodies, work: Workspace) -> None:
    """After a step, put to sleep each island all of whose bodies have rested long enough."""
    may_sleep = False
    for place in range(bodies.mover_count):
        rest = _rest_after(bodies, work, place, bodies.movers[place]) if bodies.may_sleep else 0.0
        bodies.rest[uint64(bodies.mover_rows[place])], may_sleep = rest, may_sleep | (rest >= 1)
    if not may_sleep:
        return

    # An island rests as long as its least rested body.
    for place in range(bodies.mover_count):
        island, rest = work.islands[uint64(work.roots[place])], bodies.rest[uint64(bodies.mover_rows[place])]
        island.rest = rest if work.roots[place] == place else min(island.rest, rest)
    for place in range(bodies.mover_count):
        if work.islands[uint64(work.roots[place])].rest >= 1:
            row = uint64(bodies.mover_rows[place])
            bodies.velocity[row, 0] = bodies.velocity[row, 1] = bodies.angular_velocity[row] = 0.0
            bodies.asleep[row], bodies.rest[row] = True, 0.0
            bodies.revision += 1
