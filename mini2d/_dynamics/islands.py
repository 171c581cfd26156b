"""Islands: the movers that contacts and joints link, directly or through others.

Immovable bodies link nothing. Nothing about an island depends on another, which is why an arena runs the same
whatever the others hold.
"""

import math
from typing import NamedTuple

from numba import int64, uint64

from mini2d._collision.bodies import DISTANCE, MOUSE, NO_BODY, Bodies, body_of, inertia_of, place_of
from mini2d._dynamics.softness import choose_softness
from mini2d._dynamics.workspace import NOTHING, Workspace
from mini2d._geometry.minkowski import length
from mini2d._runtime.compile import bare_kernel, inline, part
from mini2d._runtime.types import Bits, Record
from mini2d._spatial.collect import halves_of
from mini2d._spatial.union_find import link

_STEADY = 8.0  # keeps a link's swing to about a third of a radian a substep
_POINT_SIZE = 0.01  # of its arm: the radius of gyration that a jointed point is given


class _Loads(NamedTuple):
    """Some of an island's fields, summed for a run of its contacts while they stay in registers."""

    contacts: int
    overlaps: int
    pushes: int
    strain: float
    depth: float
    greatest_strain: float
    greatest_load: float
    shove: float


@inline
def link_of(a: int, b: int) -> int:
    return uint64(a) << uint64(32) | uint64(b)


@inline
def joint_places(bodies: Bodies, joint: Record) -> tuple[int, int]:
    a = bodies.mover_count if joint.a == NO_BODY else int64(place_of(bodies, joint.a))
    return a, int64(place_of(bodies, joint.b))


@inline
def rows_of(bodies: Bodies, contact: Record) -> tuple[int, int]:
    first, second = halves_of(contact.key)
    return body_of(bodies, first), body_of(bodies, second)


@inline
def pair_extent(a: Record, b: Record) -> float:
    """The min extent of the thinner of two movers, leaving out one that is immovable."""
    return min(
        a.min_extent if a.inverse_mass > 0 else math.inf, b.min_extent if b.inverse_mass > 0 else math.inf
    )


@inline
def is_moving(mover: Record) -> bool:
    return (mover.dx != 0) | (mover.dy != 0) | (mover.turn != 0)


@part
def _unite_linked(work: Workspace, links: Bits) -> None:
    for ends in links:
        a, b = halves_of(ends)
        one, two = work.nodes[a], work.nodes[b]
        one.is_constrained, two.is_constrained = one.is_movable, two.is_movable
        if one.is_movable & two.is_movable:
            link(work.roots, int64(a), int64(b))


@inline
def _start_island(island: Record) -> None:
    island.bodies = island.contacts = island.joints = 0
    island.weight = island.heaviest = island.known_mass = island.compliance = 0.0
    island.overlaps = island.strain = island.pushes = island.depth = island.shove = 0.0
    island.greatest_strain = island.greatest_load = island.joint_give = island.joint_load = (
        island.joint_strain
    ) = 0.0
    island.lightest = island.min_extent = island.bottom = math.inf
    island.top, island.rotates = -math.inf, False


@inline
def _add_body(bodies: Bodies, work: Workspace, place: int, island: Record) -> None:
    mover, row = bodies.movers[uint64(place)], uint64(bodies.mover_rows[uint64(place)])
    mass, compliance = bodies.mass[row], bodies.compliance[row]
    height = -(bodies.position[row, 0] * work.gravity_x + bodies.position[row, 1] * work.gravity_y)
    island.bodies += 1
    island.weight += mass * math.sqrt(mover.gx * mover.gx + mover.gy * mover.gy)
    island.lightest, island.heaviest = min(island.lightest, mass), max(island.heaviest, mass)
    island.min_extent = min(island.min_extent, mover.min_extent)
    island.top, island.bottom = max(island.top, height), min(island.bottom, height)
    island.compliance += mass * compliance
    island.known_mass += mass * (compliance > 0)
    island.rotates |= (mover.inverse_inertia > 0) | (mover.turn != 0) | (bodies.surface_speed[row] != 0)


@inline
def _no_loads() -> _Loads:
    return _Loads(int64(0), int64(0), int64(0), 0.0, 0.0, 0.0, 0.0, 0.0)


@part
def _add_loads(island: Record, loads: _Loads) -> None:
    island.contacts += loads.contacts
    island.overlaps += loads.overlaps
    island.pushes += loads.pushes
    island.greatest_strain = max(island.greatest_strain, loads.greatest_strain)
    island.greatest_load = max(island.greatest_load, loads.greatest_load)
    island.shove = max(island.shove, loads.shove)
    island.strain, island.depth = loads.strain, loads.depth


@inline
def _resumed_loads(island: Record) -> _Loads:
    """Sums of floats go on from the island's own, so that other islands' contacts cannot change them."""
    return _Loads(int64(0), int64(0), int64(0), island.strain, island.depth, 0.0, 0.0, island.shove)


@inline
def _add_contacts(bodies: Bodies, work: Workspace) -> None:
    current, loads = int64(NOTHING), _no_loads()
    for index in range(uint64(work.contact_count)):
        contact = work.contacts[index]
        if not contact.is_solid:
            continue
        a, b = bodies.movers[contact.a], bodies.movers[contact.b]
        place = contact.a if a.inverse_mass > 0 else contact.b
        contact.island = root = int64(work.roots[place])
        if root != current:
            if current != NOTHING:
                _add_loads(work.islands[uint64(current)], loads)
            current, loads = root, _resumed_loads(work.islands[uint64(root)])

        shove = loads.shove
        if min(a.inverse_mass, b.inverse_mass) > 0:
            closing = (a.dx - b.dx) * contact.nx + (a.dy - b.dy) * contact.ny - max(contact.separation, 0.0)
            if closing > shove:
                row_a, row_b = rows_of(bodies, contact)
                shove = closing if bodies.restitution[row_a] + bodies.restitution[row_b] == 0 else shove
        else:  # what the island stands on may move, turn, or be a conveyor belt
            ground, row = (
                (b, rows_of(bodies, contact)[1]) if a.inverse_mass > 0 else (a, rows_of(bodies, contact)[0])
            )
            work.islands[uint64(root)].rotates |= (bodies.surface_speed[row] != 0) | (ground.turn != 0)
            work.paths[place].is_carried |= (bodies.surface_speed[row] != 0) | is_moving(ground)

        load, per_size = contact.normal_forces[0] + contact.normal_forces[1], max(a.per_size, b.per_size)
        strain = load * (a.inverse_mass + b.inverse_mass) * per_size
        loads = _Loads(
            loads.contacts + 1,
            loads.overlaps + (contact.separation <= 0),
            loads.pushes + (load > 0),
            loads.strain + strain,
            loads.depth - (contact.separation * per_size if load > 0 else 0.0),
            max(loads.greatest_strain, strain),
            max(loads.greatest_load, load),
            shove,
        )
    if current != NOTHING:
        _add_loads(work.islands[uint64(current)], loads)


@inline
def _add_joints(bodies: Bodies, work: Workspace) -> None:
    for index in range(uint64(bodies.joint_count)):
        joint, (place_a, place_b) = bodies.joints[index], halves_of(work.joint_links[index])
        a, b = bodies.movers[place_a], bodies.movers[place_b]
        work.joint_islands[index], work.is_broken[index] = NOTHING, False
        if a.inverse_mass + b.inverse_mass == 0:
            continue
        place, other = (place_a, b) if a.inverse_mass > 0 else (place_b, a)
        work.joint_islands[index], island = work.roots[place], work.islands[uint64(work.roots[place])]
        island.joints += 1
        island.rotates = True
        if other.inverse_mass == 0:
            work.paths[place].is_carried |= is_moving(other)

        # A joint's size is that of the links that it joins.
        size = max(2 * pair_extent(a, b), a.core_radius + b.core_radius)
        for mover, anchor in ((a, joint.anchor_a), (b, joint.anchor_b)):
            size = max(size, 2 * max(abs(anchor[0]), abs(anchor[1])) if mover.inverse_mass > 0 else 0.0)
        if joint.kind == DISTANCE and joint.limits[1] < math.inf:
            size = max(size, joint.limits[1])
        if size > 0 and joint.kind != MOUSE:
            load, give = length(joint.force[0], joint.force[1]), (a.inverse_mass + b.inverse_mass) / size
            island.joint_give = max(island.joint_give, give)
            island.joint_load += load
            island.joint_strain += load * (load * give)


@inline
def _steady_links(bodies: Bodies, work: Workspace) -> None:
    """Give each jointed body enough inertia for a substep to follow its turns.

    A pull F at an arm r acts on a body's angle as a spring of stiffness F * r. A light link under tension
    would swing faster than the substeps, and gain energy. Andrews, Teichmann and Kry (2017) give this cure.
    """
    for index in range(uint64(bodies.joint_count)):
        if work.joint_islands[index] == NOTHING:
            continue
        joint, (place_a, place_b) = bodies.joints[index], halves_of(work.joint_links[index])
        h = work.islands[uint64(work.joint_islands[index])].warm_start_time
        pull = _STEADY * h * h * (abs(joint.force[0]) + abs(joint.force[1]))
        for place, anchor in ((place_a, joint.anchor_a), (place_b, joint.anchor_b)):
            mover, row = bodies.movers[place], uint64(bodies.mover_rows[place])
            if mover.inverse_mass > 0 and bodies.rotates[row]:
                arm = abs(anchor[0] - bodies.size[row].center_x) + abs(anchor[1] - bodies.size[row].center_y)
                if mover.inverse_inertia == 0 and arm > 0 and inertia_of(bodies, row) == 0:  # a point
                    mover.inverse_inertia = mover.inverse_mass / (_POINT_SIZE * arm) ** 2
                if pull * arm * mover.inverse_inertia > 1:
                    mover.inverse_inertia = 1 / (pull * arm)


@bare_kernel
def find_islands(bodies: Bodies, work: Workspace) -> None:
    """Give each mover its root, and list the islands that have constraints."""
    # Link the movers.
    for place in range(uint64(bodies.mover_count + 1)):
        node, work.roots[place] = work.nodes[place], place
        node.solver_index, node.is_constrained = 0, False
    for index in range(uint64(bodies.joint_count)):
        a, b = joint_places(bodies, bodies.joints[index])
        work.joint_links[index] = link_of(a, b)
    _unite_linked(work, work.links[: work.contact_count])
    _unite_linked(work, work.joint_links[: bodies.joint_count])

    # Sum up each island. A parent comes before its children, so one pass in order finds every root.
    work.island_count = 0
    for place in range(uint64(bodies.mover_count)):
        if work.nodes[place].is_constrained:
            root = uint64(work.roots[uint64(work.roots[place])])
            work.roots[place] = root
            if root == place:
                _start_island(work.islands[place])
                work.island_roots[uint64(work.island_count)] = place
                work.island_count += 1
            _add_body(bodies, work, int64(place), work.islands[root])
    _add_contacts(bodies, work)
    _add_joints(bodies, work)

    gravity = length(work.gravity_x, work.gravity_y)
    for root in work.island_roots[: work.island_count]:
        island = work.islands[uint64(root)]
        island.compliance = island.compliance / island.known_mass if island.known_mass else 0.0
        choose_softness(island, work.substeps, work.dt, gravity)
    _steady_links(bodies, work)
