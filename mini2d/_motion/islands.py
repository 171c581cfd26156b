"""Islands: the bodies that press on each other, directly or through others.

A constraint is only as stiff as its lighter body over the square of the substep. So an island that sets much
weight on a light body takes more substeps, and the rest of the world does not pay for them. Nothing about an
island depends on another, which is why an arena runs the same whatever the others hold.
"""

import math

from numba import int64, uint64

from mini2d._collision.bodies import Bodies
from mini2d._motion.batches import DAMPED_LEAK, LEAK, RECOVERY
from mini2d._motion.workspace import Workspace
from mini2d._runtime.compile import bare_kernel, inline, part
from mini2d._runtime.types import Record, Records

FEWEST_SUBSTEPS, MOST_SUBSTEPS = 4, 256
CRUSHED = 0.5  # the share of a min extent that a contact gives under any weight
DAMPED, WEIGHTLESS = 1, 2  # the bits of a temper: it has substeps to spare, and it has no gravity

_SAG = 0.004  # the share of a min extent by which a constraint may give under its island's whole weight
_EFFORT = 1 << 15  # constraints times substeps, past which an island gets no more for its weight,
_SHOVING_EFFORT = 1 << 9  # or for a shove
_SUBSTEPS_PER_SHOVE = 20  # for each constraint, of a shove by one min extent a step
_FIRMEST = 1.7  # a stiffer spring would ring
_TINY = 1e-300
_MOST_FINER = 8  # times its planned substeps that an island takes in a long step
_EASE = 0.005  # of the speed of a fall by a min extent: how fast a pile may rise or sink,
_STIRRED_EASE = 0.2  # and this share of the speed at which it moves anyway,
_LEAST_EASE = 0.002  # or else this share of its sag a step


@inline
def _root(members: Records, place: int) -> int:
    while members[place].root != place:
        members[place].root = members[members[place].root].root
        place = uint64(members[place].root)
    return place


@inline
def _join(bodies: Bodies, work: Workspace) -> None:
    """Link the members of each island, and sum up what each remembers."""
    members, still = work.members, uint64(bodies.mover_count)
    for place in range(bodies.mover_count + 1):
        member, mover = members[place], bodies.movers[place]
        member.root, member.degree, member.block = place, 0, -1
        member.push_x = member.push_y = member.load = member.softness = 0.0
        member.inverse_mass = mover.inverse_mass
        member.min_extent = mover.min_extent if mover.inverse_mass > 0 else math.inf
    for index in range(work.constraint_count):
        constraint = work.constraints[index]
        if constraint.gap == math.inf:
            work.links[index], constraint.normal_impulse = still << uint64(32) | still, 0.0
            continue
        a, b = uint64(constraint.a), uint64(constraint.b)
        one, two = members[a], members[b]
        work.links[index], share = (
            a << uint64(32) | b,
            one.inverse_mass / (one.inverse_mass + two.inverse_mass),
        )
        x = constraint.normal_impulse * constraint.nx - constraint.tangent_impulse * constraint.ny
        y = constraint.normal_impulse * constraint.ny + constraint.tangent_impulse * constraint.nx
        one.push_x, one.push_y, one.degree = one.push_x - share * x, one.push_y - share * y, one.degree + 1
        two.push_x, two.push_y = two.push_x + (1 - share) * x, two.push_y + (1 - share) * y
        two.degree += 1
        pushed = one if one.inverse_mass > 0 else two
        is_greater = constraint.normal_impulse > pushed.load
        pushed.softness = constraint.softness if is_greater else pushed.softness
        pushed.load = max(pushed.load, constraint.normal_impulse)
        if (one.inverse_mass > 0) & (two.inverse_mass > 0) and one.root != two.root:
            a, b = _root(members, a), _root(members, b)
            members[max(a, b)].root = min(a, b)


@inline
def is_member(member: Record) -> bool:
    return (member.degree > 0) & (member.inverse_mass > 0)


@inline
def _measure(bodies: Bodies, work: Workspace, dt: float) -> None:
    # A parent comes before its children, so one pass in order finds every root.
    for place in range(bodies.mover_count):
        member, mover = work.members[place], bodies.movers[place]
        if not is_member(member):
            continue
        member.root = work.members[member.root].root
        island = work.islands[member.root]
        if member.root == place:
            island.constraints = island.weight = island.heaviest = island.strain = island.allowance = 0.0
            island.load = island.softness = island.shove = island.stir = island.pull = 0.0
            island.lightest = island.min_extent = math.inf
        mass, pull = 1 / mover.inverse_mass, mover.gx**2 + mover.gy**2
        island.constraints += 0.5 * member.degree
        island.weight += mass * math.sqrt(pull)
        island.lightest, island.heaviest = min(island.lightest, mass), max(island.heaviest, mass)
        island.min_extent = min(island.min_extent, mover.min_extent)
        island.softness = member.softness if member.load > island.load else island.softness
        island.load, island.pull = max(island.load, member.load), max(island.pull, pull)
        island.strain += mass * (member.push_x**2 + member.push_y**2)
        island.allowance += mass * (4 * pull + (mover.vx**2 + mover.vy**2) / (dt * dt))
        first = bodies.movers[member.root]
        stir = abs(mover.dx - first.dx) + abs(mover.dy - first.dy)
        island.stir = max(island.stir, stir)
        island.shove = max(island.shove, stir * (bodies.restitution[uint64(bodies.mover_rows[place])] == 0))


@inline
def _doubled(substeps: int, wanted: float, most: float) -> int:
    while substeps < min(wanted, MOST_SUBSTEPS) and 2 * substeps <= most:
        substeps *= 2
    return substeps


@part
def _planned_substeps(island: Record, dt: float) -> int:
    substeps = int64(FEWEST_SUBSTEPS)
    if island.constraints <= 1:
        return substeps
    bearing = island.weight * dt * dt / (island.lightest * _SAG * island.min_extent) if island.weight else 0.0
    wanted = math.sqrt(max(bearing, 16 * island.heaviest / island.lightest))
    # A shove crosses about one contact a substep, and the bodies behind it go on closing meanwhile.
    crossing = _SUBSTEPS_PER_SHOVE * island.constraints * island.shove / island.min_extent
    substeps = _doubled(substeps, wanted, _EFFORT / island.constraints)
    return _doubled(substeps, crossing, _SHOVING_EFFORT / island.constraints)


@inline
def eased(island: Record, softness: float, load: float, wanted: float) -> float:
    """A contact's softness, moved toward the `wanted` one. All at once, its spring would kick the pile."""
    if softness == 0 or load == 0 or island.weight == 0:
        return wanted
    change = max(island.ease / load, _LEAST_EASE * softness)
    if softness * load > CRUSHED * island.min_extent and wanted < softness:  # there is no rest to disturb
        change = max(change, 0.5 * softness)
    return min(max(wanted, softness - change), softness + change)


@inline
def firmness_of(island: Record, softness: float) -> float:
    """How much stiffer a contact is than what comes naturally to its island's substeps."""
    return min(island.natural / softness, _FIRMEST)


@inline
def _set_pace(island: Record, given: int, dt: float) -> None:
    """An island stays about as soft as it was, whatever its dt and its substeps are now."""
    substeps = given or _planned_substeps(island, dt)
    is_damped, most = substeps > FEWEST_SUBSTEPS and not given, min(_MOST_FINER * substeps, MOST_SUBSTEPS)
    natural = (DAMPED_LEAK if is_damped else LEAK) / RECOVERY * (dt / substeps) ** 2 + _TINY
    depth = 0.5 * math.sqrt(island.constraints)
    at_rest = _EASE * math.sqrt(math.sqrt(island.pull) * island.min_extent) * dt
    island.ease = (at_rest + _STIRRED_EASE * island.stir) / depth
    island.softness = eased(island, island.softness, island.load, natural)
    while not given and natural > _FIRMEST * island.softness and substeps < most:
        substeps, natural = 2 * substeps, 0.25 * natural
    island.substeps, island.natural = substeps, natural
    island.temper = DAMPED * is_damped + WEIGHTLESS * (island.weight == 0)


@bare_kernel
def find_islands(bodies: Bodies, work: Workspace, dt: float) -> None:
    """Fill in `work.members` and `work.links`, and `work.islands` at the place of each first member."""
    _join(bodies, work)
    _measure(bodies, work, dt)
    for place in range(bodies.mover_count):
        if work.members[place].root == place and is_member(work.members[place]):
            island = work.islands[place]
            _set_pace(island, work.substeps, dt)
            # Old impulses that no longer balance, say after a weight was taken away, would fling it apart.
            is_strained = island.strain > island.allowance
            island.trust = math.sqrt(island.allowance / island.strain) if is_strained else 1.0
