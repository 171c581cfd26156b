"""Islands: the movers that contacts and joints link, directly or through others. Immovable bodies link nothing.

Nothing about an island depends on another, which is why an arena runs the same whatever the others hold.
"""

import math

from numba import int64, uint64

from mini2d._collision.bodies import DISTANCE, MOUSE, NO_BODY, Bodies, body_of, place_of
from mini2d._dynamics.softness import choose_softness
from mini2d._dynamics.workspace import Workspace
from mini2d._geometry.minkowski import length
from mini2d._runtime.compile import bare_kernel, inline
from mini2d._runtime.types import Record, Rows
from mini2d._spatial.collect import halves_of


@inline
def find_root(roots: Rows, member: int) -> int:
    """The lowest member of a set. A parent is always lower than its children."""
    at = uint64(member)
    while uint64(roots[at]) != at:
        roots[at] = roots[uint64(roots[at])]
        at = uint64(roots[at])
    return int64(at)


@inline
def unite(roots: Rows, one: int, other: int) -> None:
    if roots[uint64(one)] != roots[uint64(other)]:
        a, b = find_root(roots, one), find_root(roots, other)
        roots[uint64(max(a, b))] = min(a, b)


@inline
def joint_places(bodies: Bodies, joint: Record) -> tuple[int, int]:
    a = bodies.mover_count if joint.a == NO_BODY else int64(place_of(bodies, joint.a))
    return a, int64(place_of(bodies, joint.b))


@inline
def is_constrained(bodies: Bodies, work: Workspace, place: int) -> bool:
    return (work.nodes[uint64(place)].degree > 0) & (bodies.movers[uint64(place)].inverse_mass > 0)


@inline
def _link(bodies: Bodies, work: Workspace, a: int, b: int, force_x: float, force_y: float) -> None:
    """Link two places by a constraint with a force on the second."""
    one, two = work.nodes[uint64(a)], work.nodes[uint64(b)]
    one.degree, one.force_x, one.force_y = one.degree + 1, one.force_x - force_x, one.force_y - force_y
    two.degree, two.force_x, two.force_y = two.degree + 1, two.force_x + force_x, two.force_y + force_y
    if min(bodies.movers[uint64(a)].inverse_mass, bodies.movers[uint64(b)].inverse_mass) > 0:
        unite(work.roots, a, b)


@inline
def pair_extent(a: Record, b: Record) -> float:
    """The min extent of the thinner of two movers, leaving out one that is immovable."""
    return min(
        a.min_extent if a.inverse_mass > 0 else math.inf, b.min_extent if b.inverse_mass > 0 else math.inf
    )


@inline
def is_moving(mover: Record) -> bool:
    return (mover.dx != 0) | (mover.dy != 0) | (mover.turn != 0)


@inline
def _needs_rotation(mover: Record) -> bool:
    return (mover.inverse_inertia > 0) | (mover.turn != 0)


@inline
def _link_contacts(bodies: Bodies, work: Workspace) -> None:
    for index in range(work.contact_count):
        contact = work.contacts[uint64(index)]
        if not contact.is_solid:
            continue
        a, b, x, y = bodies.movers[contact.a], bodies.movers[contact.b], contact.nx, contact.ny
        load, tangent = contact.normal_forces[0] + contact.normal_forces[1], contact.tangent_force
        _link(bodies, work, int64(contact.a), int64(contact.b), load * x - tangent * y, load * y + tangent * x)
        node, extent = work.nodes[contact.a if a.inverse_mass > 0 else contact.b], pair_extent(a, b)
        per_size = 0.5 / extent if extent > 0 else 0.0
        strain = load * (a.inverse_mass + b.inverse_mass) * per_size
        node.overlaps += contact.separation <= 0
        node.strain += strain
        node.pushes += load > 0
        node.depth -= contact.separation * per_size * (load > 0)
        node.greatest_strain, node.greatest_load = max(node.greatest_strain, strain), max(node.greatest_load, load)
        if min(a.inverse_mass, b.inverse_mass) > 0:
            closing = (a.dx - b.dx) * x + (a.dy - b.dy) * y
            node.shove = max(node.shove, closing - max(contact.separation, 0.0))
        else:  # what an island stands on may turn, or be a conveyor belt
            first, second = halves_of(contact.key)
            speed = bodies.surface_speed[body_of(bodies, second if a.inverse_mass > 0 else first)]
            place, ground = (contact.a, b) if a.inverse_mass > 0 else (contact.b, a)
            if (speed != 0) | (ground.turn != 0):
                work.islands[place].rotates = True
            work.paths[place].is_carried |= (speed != 0) | is_moving(ground)


@inline
def _link_joints(bodies: Bodies, work: Workspace) -> None:
    for joint in bodies.joints[: bodies.joint_count]:
        ends = joint_places(bodies, joint)
        a, b = bodies.movers[ends[0]], bodies.movers[ends[1]]
        if a.inverse_mass + b.inverse_mass == 0:
            continue
        size = max(2 * pair_extent(a, b), a.core_radius + b.core_radius)
        for mover, anchor in ((a, joint.anchor_a), (b, joint.anchor_b)):
            size = max(size, 2 * length(anchor[0], anchor[1]) if mover.inverse_mass > 0 else 0.0)
        if joint.kind == DISTANCE and joint.limits[1] < math.inf:
            size = max(size, joint.limits[1])
        _link(bodies, work, ends[0], ends[1], joint.force[0], joint.force[1])
        place, other = (ends[0], b) if a.inverse_mass > 0 else (ends[1], a)
        if size > 0 and joint.kind != MOUSE:
            load = length(joint.force[0], joint.force[1])
            node, give = work.nodes[place], (a.inverse_mass + b.inverse_mass) / size
            node.joint_give = max(node.joint_give, give)
            node.joint_load += load
            node.joint_strain += load * (load * give)
        work.islands[place].rotates = True
        work.paths[place].is_carried |= other.inverse_mass == 0 and is_moving(other)


@inline
def _clear_loads(loads: Record) -> None:
    loads.overlaps = loads.strain = loads.pushes = loads.depth = loads.joint_load = loads.joint_strain = 0.0
    loads.joint_give = loads.greatest_strain = loads.greatest_load = loads.shove = 0.0


@inline
def _add_loads(island: Record, node: Record) -> None:
    island.overlaps += node.overlaps
    island.strain += node.strain
    island.pushes += node.pushes
    island.depth += node.depth
    island.joint_give = max(island.joint_give, node.joint_give)
    island.joint_load += node.joint_load
    island.joint_strain += node.joint_strain
    island.greatest_strain = max(island.greatest_strain, node.greatest_strain)
    island.greatest_load = max(island.greatest_load, node.greatest_load)


@inline
def _start_island(island: Record) -> None:
    island.bodies = island.constraints = island.mass = island.weight = island.heaviest = 0.0
    _clear_loads(island)
    island.known_mass = island.compliance = island.imbalance = island.allowance = 0.0
    island.lightest = island.min_extent = island.bottom = math.inf
    island.top = -math.inf


@inline
def _add_body(bodies: Bodies, work: Workspace, place: int, island: Record) -> None:
    node, mover, row = work.nodes[place], bodies.movers[place], uint64(bodies.mover_rows[place])
    mass, pull = bodies.mass[row], mover.gx**2 + mover.gy**2
    island.bodies += 1
    island.constraints += 0.5 * node.degree
    island.mass += mass
    island.weight += mass * math.sqrt(pull)
    island.lightest, island.heaviest = min(island.lightest, mass), max(island.heaviest, mass)
    island.min_extent = min(island.min_extent, mover.min_extent)
    height = -(bodies.position[row, 0] * work.gravity_x + bodies.position[row, 1] * work.gravity_y)
    island.top, island.bottom = max(island.top, height), min(island.bottom, height)
    _add_loads(island, node)
    island.shove = max(island.shove, node.shove if bodies.restitution[row] == 0 else 0.0)
    island.compliance += mass * bodies.compliance[row]
    island.known_mass += mass if bodies.compliance[row] > 0 else 0.0
    island.imbalance += mover.inverse_mass * (node.force_x**2 + node.force_y**2)
    island.allowance += mass * (4 * pull + (mover.vx**2 + mover.vy**2) / work.dt**2)
    is_belt = bodies.surface_speed[row] != 0
    island.rotates |= work.islands[place].rotates | _needs_rotation(mover) | is_belt


@bare_kernel
def find_islands(bodies: Bodies, work: Workspace) -> None:
    """Give each mover its root, and fill in the islands at the roots that have constraints."""
    for place in range(bodies.mover_count + 1):
        node, work.roots[place], work.islands[place].rotates = work.nodes[place], place, False
        node.degree, node.force_x, node.force_y = 0, 0.0, 0.0
        _clear_loads(node)
    _link_contacts(bodies, work)
    _link_joints(bodies, work)

    # A parent comes before its children, so one pass in order finds every root.
    for place in range(bodies.mover_count):
        if is_constrained(bodies, work, place):
            root = work.roots[place] = work.roots[uint64(work.roots[place])]
            if root == place:
                _start_island(work.islands[place])
            _add_body(bodies, work, place, work.islands[uint64(root)])

    for place in range(bodies.mover_count):
        if work.roots[place] == place and is_constrained(bodies, work, place):
            island = work.islands[place]
            island.compliance = island.compliance / island.known_mass if island.known_mass else 0.0
            choose_softness(island, work.substeps, work.dt, length(work.gravity_x, work.gravity_y))
            # Old forces that no longer balance, say after a weight was taken away, would fling it apart.
            is_balanced = island.imbalance <= island.allowance
            island.warm_start_scale = 1.0 if is_balanced else math.sqrt(island.allowance / island.imbalance)
