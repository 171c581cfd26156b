"""Islands, which are the movers that contacts and joints link, and how stiff each one's constraints are.

Immovable bodies link nothing. Nothing about an island depends on another, which is why an arena runs the same
whatever the others hold.

Every constraint is a damped spring on its effective mass m. With the compliance c = 1 / (2 pi hertz) ** 2, a
force F compresses it by c * F / m. A spring is stable only if a substep is short beside its period, so an
island that bears much load needs a high hertz and many substeps, and no other island pays for them.
"""

import math
from typing import NamedTuple

from numba import int64, uint64

from mini2d._collision.bodies import DISTANCE, MOUSE, NO_BODY, Bodies, body_of, inertia_of, place_of
from mini2d._dynamics.workspace import NOTHING, Workspace
from mini2d._geometry.shapes import length, rotated
from mini2d._runtime.kernels import bare_kernel, inline, part
from mini2d._runtime.types import Bits, Floats, Record
from mini2d._runtime.vector import prefetch
from mini2d._spatial.collect import halves_of
from mini2d._spatial.union_find import link

FEWEST_SUBSTEPS, MOST_SUBSTEPS = 4, 256

RADIANS_PER_SUBSTEP = 1.0  # that a contact's spring turns through. A stiffer one rings.
CONTACT_DAMPING_RATIO = 3.0
JOINT_HERTZ_RATIO, JOINT_DAMPING_RATIO = 2.0, 2.0  # a joint's hertz over a contact's

# The shares of a body's thickness by which constraints may give.
_MEAN_SAG = 0.0075  # under weight
_GREATEST_SAG = 0.008  # among a few bodies. Among more, it grows by the root of their number.
_FEW_BODIES = 24
_LEAST_LOAD_FACTOR = 0.5  # that counts, of a pile that has sprung up or is falling
_JOINT_SAG = 0.01
_MEAN_DEPTH = 0.05  # whatever presses them
# Jammed bodies, and joints that cannot all be met, give as much at any hertz. So they get no more than this.
_MOST_SUBSTEPS_FOR_DEPTH, _MOST_SUBSTEPS_FOR_JOINTS = 48, 64
_BUCKLING = 0.2  # a column buckles when its mean sag times the square of its slenderness passes about 0.7
# Each step, a compliance may fall by a share of itself, or rise by a share of its goal. Any faster, and the
# change would kick the pile. From a share of its goal up, it stays as it is, so that the pile can rest.
_STIFFENING, _SOFTENING, _CLOSE_ENOUGH = 0.04, 0.015, 0.75
# To stiffen a stretched spring adds energy. Contacts lose that at once, but joints would swing ever higher.
# So an island with few contacts for its joints changes by these smaller shares of its compliance.
_STIFFENING_IN_SWING, _SOFTENING_IN_SWING, _CONTACTS_PER_JOINT = 0.002, 0.001, 8
# Blows come before any load is known. Small islands can afford to be ready for them: so many constraints
# times substeps for a heavy body on a light one, and so many for a shove.
_MASS_EFFORT, _SHOVE_EFFORT = 4096, 512
_SUBSTEPS_PER_ROOT_MASS_RATIO, _THE_SAME_WITH_JOINTS = 4.0, 1.5
_SPARE_SUBSTEPS = 2.0  # those over the ones that the hertz needs, so that a blow lands dead
_SWING = 8.0  # times its weight that a swinging island pulls with
_SUBSTEPS_PER_SHOVE = 22.0  # for each constraint, of a shove by one min extent a step

_AHEAD = 12  # links between a prefetch and its use
_STEADY = 8.0  # keeps a link's swing to about a third of a radian a substep
_POINT_SIZE = 0.01  # of its arm: the radius of gyration that a jointed point is given


class Softness(NamedTuple):
    """One implicit step of a spring, after Catto's "Soft Constraints"."""

    bias_rate: float  # the speed at which a unit of error is undone
    impulse_scale: float  # the share of the accumulated impulse that is given up


@inline
def softness_of(compliance: float, damping_ratio: float, h: float) -> Softness:
    """At rest the bias makes up for what is given up: bias_rate * error = impulse_scale * F * h / m."""
    radians = h / math.sqrt(compliance)
    impulse_scale = 1 / (1 + radians * (2 * damping_ratio + radians))
    return Softness(impulse_scale * radians * radians / h, impulse_scale)


@inline
def _least_compliance(substeps: float, dt: float) -> float:
    return (dt / (RADIANS_PER_SUBSTEP * substeps)) ** 2


@inline
def _mean_strain_at_rest(island: Record) -> float:
    """A deep pile rings like a spring, and its loads swing with the force that supports it.

    A hertz that followed them would stiffen the pile while it is pressed, and so keep it ringing for ever.
    """
    surplus = length(island.support_x, island.support_y) - length(island.weight_x, island.weight_y)
    load_factor = 1.0 if island.joints else max(1 + surplus / island.weight, _LEAST_LOAD_FACTOR)
    return island.strain / max(island.overlaps, 1) / load_factor


@inline
def _compliance_for_weight(island: Record, gravity: float) -> float:
    """The softest at which the contacts sag by no more than they may.

    The last step's forces also hold blows and jams. So they count only up to the weight of a column as tall
    as the island, on its lightest body.
    """
    if island.weight == 0 or island.strain == 0:
        return math.inf
    size = 2 * island.min_extent
    layers = island.bodies
    if gravity > 0 and size > 0:
        layers = min(layers, 1 + (island.top - island.bottom) / (gravity * size))
    column = layers * island.weight / island.bodies
    mean = min(_mean_strain_at_rest(island), column / island.lightest / max(size, 1e-300))
    greatest = min(island.greatest_strain, 2 * island.weight / island.lightest / max(size, 1e-300))

    mean_sag = _MEAN_SAG
    if island.rotates:
        # In a column one contact bears all the weight, and in a heap of width w about one w-th of it.
        by_load = island.bodies * (island.greatest_load / island.weight) ** 2
        slenderness = min(by_load, layers * layers / island.bodies)
        mean_sag = min(mean_sag, _BUCKLING / max(slenderness, 1.0) ** 2)
    greatest_sag = _GREATEST_SAG * math.sqrt(max(island.bodies / _FEW_BODIES, 1.0))
    return min(mean_sag / mean, greatest_sag / greatest if island.bodies < 10 * _FEW_BODIES else math.inf)


@inline
def _compliance_for_load(island: Record, dt: float, gravity: float) -> float:
    goal = _compliance_for_weight(island, gravity)
    if island.depth > 0 and island.compliance > 0:
        for_depth = island.compliance * _MEAN_DEPTH * island.pushes / island.depth
        goal = min(goal, max(for_depth, _least_compliance(_MOST_SUBSTEPS_FOR_DEPTH, dt)))
    if island.joint_strain > 0:
        for_joints = JOINT_HERTZ_RATIO**2 * _JOINT_SAG * island.joint_load / island.joint_strain
        goal = min(goal, max(for_joints, _least_compliance(_MOST_SUBSTEPS_FOR_JOINTS, dt)))
    return goal


@inline
def _substeps_for_blows(island: Record) -> float:
    """A push crosses about one contact a substep, and slows by the root of the mass ratio at each."""
    constraints = island.contacts + island.joints
    if constraints <= 1:
        return 0.0
    for_masses, for_shove = math.sqrt(island.heaviest / island.lightest), 0.0
    for_masses *= _THE_SAME_WITH_JOINTS if island.joints else _SUBSTEPS_PER_ROOT_MASS_RATIO
    if island.shove > 0 and not island.joints:
        for_shove = _SUBSTEPS_PER_SHOVE * constraints * island.shove / max(island.min_extent, 1e-300)
    return max(min(for_masses, _MASS_EFFORT / constraints), min(for_shove, _SHOVE_EFFORT / constraints))


@inline
def _substeps_for_swings(island: Record, dt: float) -> float:
    """Enough for the whole island to swing from its weakest joint."""
    if not island.joints:
        return 0.0
    strain = _SWING * island.weight * island.joint_give
    substeps = dt / (RADIANS_PER_SUBSTEP * JOINT_HERTZ_RATIO) * math.sqrt(strain / _JOINT_SAG)
    return min(substeps, _MASS_EFFORT / (island.contacts + island.joints), _MOST_SUBSTEPS_FOR_JOINTS)


@part
def choose_softness(island: Record, given_substeps: int, dt: float, gravity: float) -> None:
    """Move `island.compliance`, which is 0 for a new island, toward its goal, and set `island.substeps`.

    The compliance outlives a change of dt: the substeps change instead, so the pile feels nothing.
    """
    for_blows = _substeps_for_blows(island)
    at_once = 0.0 if given_substeps else max(for_blows / _SPARE_SUBSTEPS, _substeps_for_swings(island, dt))
    softest = _least_compliance(given_substeps or max(at_once, FEWEST_SUBSTEPS), dt)
    goal = softest if given_substeps else _compliance_for_load(island, dt, gravity)

    compliance = island.compliance if island.compliance > 0 else softest
    ceiling = softest if given_substeps else min(softest, _CLOSE_ENOUGH * goal)
    swings = island.joints * _CONTACTS_PER_JOINT > island.contacts and not given_substeps
    if compliance > goal:
        compliance = max(goal, (1 - (_STIFFENING_IN_SWING if swings else _STIFFENING)) * compliance)
    elif compliance < ceiling:
        rise = _SOFTENING_IN_SWING * compliance if swings else _SOFTENING * ceiling
        compliance = min(ceiling, compliance + rise)
    if at_once > FEWEST_SUBSTEPS:
        compliance = min(compliance, softest)

    needed = min(max(dt / (RADIANS_PER_SUBSTEP * math.sqrt(compliance)), for_blows), MOST_SUBSTEPS)
    island.substeps = given_substeps or max(int64(math.ceil(0.999 * needed)), FEWEST_SUBSTEPS)
    island.compliance = max(compliance, _least_compliance(1.01 * island.substeps, dt))

    # What the solver needs to know.
    h = dt / island.substeps
    island.bias_rate, island.impulse_scale = softness_of(island.compliance, CONTACT_DAMPING_RATIO, h)
    island.weight_impulse, island.warm_start_time = island.impulse_scale * island.weight * h, h
    if island.joints:
        soft = softness_of(island.compliance / JOINT_HERTZ_RATIO**2, JOINT_DAMPING_RATIO, h)
        island.joint_bias_rate, island.joint_impulse_scale = soft


@inline
def link_of(a: int, b: int) -> int:
    return uint64(a) << uint64(32) | uint64(b)


@inline
def fetch_mover(bodies: Bodies, links: Bits, index: int, count: int) -> None:
    """Start loading the second mover of a later link. The first ones come in order."""
    prefetch(bodies.movers, int64(halves_of(links[min(int64(index) + _AHEAD, count - 1)])[1]))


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
    extent_a = a.min_extent if a.inverse_mass > 0 else math.inf
    return min(extent_a, b.min_extent) if b.inverse_mass > 0 else extent_a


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
    island.bodies = island.contacts = island.joints = island.overlaps = island.pushes = 0
    island.weight = island.heaviest = island.known_mass = island.compliance = 0.0
    island.strain = island.depth = island.shove = 0.0
    island.greatest_strain = island.greatest_load = 0.0
    island.joint_give = island.joint_load = island.joint_strain = 0.0
    island.weight_x = island.weight_y = island.support_x = island.support_y = 0.0
    island.lightest = island.min_extent = island.bottom = math.inf
    island.top, island.rotates = -math.inf, False


@inline
def _add_body(bodies: Bodies, work: Workspace, place: int, island: Record) -> None:
    mover, row = bodies.movers[uint64(place)], uint64(bodies.mover_rows[uint64(place)])
    mass, compliance = bodies.mass[row], bodies.compliance[row]
    height = -(bodies.position[row, 0] * work.gravity_x + bodies.position[row, 1] * work.gravity_y)
    island.bodies += 1
    island.weight += mass * math.sqrt(mover.gx * mover.gx + mover.gy * mover.gy)
    island.weight_x += mass * mover.gx
    island.weight_y += mass * mover.gy
    island.lightest, island.heaviest = min(island.lightest, mass), max(island.heaviest, mass)
    island.min_extent = min(island.min_extent, mover.min_extent)
    island.top, island.bottom = max(island.top, height), min(island.bottom, height)
    island.compliance += mass * compliance
    island.known_mass += mass * (compliance > 0)
    island.rotates |= (mover.inverse_inertia > 0) | (mover.turn != 0) | (bodies.surface_speed[row] != 0)


@part
def _add_ground(bodies: Bodies, work: Workspace, contact: Record, is_second: bool) -> None:
    """Note a contact with an immovable body, which may move, turn, or be a conveyor belt."""
    (row_a, row_b), island = rows_of(bodies, contact), work.islands[uint64(contact.island)]
    ground, rider = (contact.b, contact.a) if is_second else (contact.a, contact.b)
    is_belt = bodies.surface_speed[row_b if is_second else row_a] != 0
    island.rotates |= is_belt | (bodies.movers[ground].turn != 0)
    work.paths[rider].is_carried |= is_belt | is_moving(bodies.movers[ground])
    load = contact.normal_forces[0] + contact.normal_forces[1]
    x, y = rotated(load, contact.tangent_force, contact.nx, contact.ny)
    island.support_x += -x if is_second else x
    island.support_y += -y if is_second else y


@inline
def _add_contacts(bodies: Bodies, work: Workspace) -> None:
    for index in range(uint64(work.contact_count)):
        contact = work.contacts[index]
        fetch_mover(bodies, work.links, index, work.contact_count)
        if not contact.is_solid:
            continue
        contact.island = work.roots[contact.a if work.nodes[contact.a].is_movable else contact.b]
        a = bodies.movers[contact.a]
        b = bodies.movers[contact.b]
        island = work.islands[uint64(contact.island)]

        # Note what it stands on, or how hard one of its bodies shoves another.
        closing = (a.dx - b.dx) * contact.nx + (a.dy - b.dy) * contact.ny - max(contact.separation, 0.0)
        if min(a.inverse_mass, b.inverse_mass) == 0:
            _add_ground(bodies, work, contact, a.inverse_mass > 0)
        elif closing > island.shove:
            row_a, row_b = rows_of(bodies, contact)
            if bodies.restitution[row_a] + bodies.restitution[row_b] == 0:
                island.shove = closing

        # Add the last step's load.
        load, per_size = contact.normal_forces[0] + contact.normal_forces[1], max(a.per_size, b.per_size)
        strain = load * (a.inverse_mass + b.inverse_mass) * per_size
        island.contacts += 1
        island.overlaps += contact.separation <= 0
        island.pushes += load > 0
        island.strain += strain
        island.depth -= contact.separation * per_size if load > 0 else 0.0
        island.greatest_strain = max(island.greatest_strain, strain)
        island.greatest_load = max(island.greatest_load, load)


@inline
def _note_tension(bodies: Bodies, work: Workspace, place: int, anchor: Floats, force: float) -> None:
    mover, node, row = bodies.movers[place], work.nodes[place], uint64(bodies.mover_rows[place])
    if mover.inverse_mass > 0 and bodies.rotates[row]:
        arm = abs(anchor[0] - bodies.size[row].center_x) + abs(anchor[1] - bodies.size[row].center_y)
        node.tension = max(node.tension, force * arm)
        if mover.inverse_inertia == 0 and arm > 0 and inertia_of(bodies, row) == 0:  # a point
            mover.inverse_inertia = mover.inverse_mass / (_POINT_SIZE * arm) ** 2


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

        force = abs(joint.force[0]) + abs(joint.force[1])
        _note_tension(bodies, work, place_a, joint.anchor_a, force)
        _note_tension(bodies, work, place_b, joint.anchor_b, force)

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
    for place in range(uint64(bodies.mover_count if bodies.joint_count else 0)):
        if work.nodes[place].tension > 0:
            mover, h = bodies.movers[place], work.islands[uint64(work.roots[place])].warm_start_time
            least_inertia = _STEADY * h * h * work.nodes[place].tension
            mover.inverse_inertia = min(mover.inverse_inertia, 1 / least_inertia)


@bare_kernel
def find_islands(bodies: Bodies, work: Workspace) -> None:
    """Give each mover its root, and list the islands that have constraints."""
    # Link the movers.
    for place in range(uint64(bodies.mover_count + 1)):
        node, work.roots[place] = work.nodes[place], place
        node.solver_index, node.tension, node.is_constrained = 0, 0.0, False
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
