"""How stiff an island's constraints are, and how many substeps that takes.

Every constraint is a damped spring on its effective mass m. With the compliance c = 1 / (2 pi hertz) ** 2, a
force F compresses it by c * F / m. A spring is stable only if a substep is short beside its period, so an
island that bears much load needs a high hertz and many substeps, and no other island pays for them.
"""

import math
from typing import NamedTuple

from numba import int64

from mini2d._runtime.compile import inline, part
from mini2d._runtime.types import Record

FEWEST_SUBSTEPS, MOST_SUBSTEPS = 4, 256

RADIANS_PER_SUBSTEP = 1.0  # that a contact's spring turns through. A stiffer one rings.
CONTACT_DAMPING_RATIO = 3.0
JOINT_HERTZ_RATIO, JOINT_DAMPING_RATIO = 2.0, 2.0  # a joint's hertz over a contact's

# The shares of a body's thickness by which constraints may give.
_MEAN_SAG = 0.0075  # under weight
_GREATEST_SAG = 0.008  # among a few bodies. Among more, it grows by the root of their number.
_FEW_BODIES = 24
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
    mean = min(island.strain / max(island.overlaps, 1.0), column / island.lightest / max(size, 1e-300))
    greatest = min(island.greatest_strain, 2 * island.weight / island.lightest / max(size, 1e-300))

    mean_sag = _MEAN_SAG
    if island.rotates:
        # In a column one contact bears all the weight, and in a heap of width w about one w-th of it.
        slenderness = min(
            island.bodies * (island.greatest_load / island.weight) ** 2, layers * layers / island.bodies
        )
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
