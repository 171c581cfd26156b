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

RADIANS_PER_SUBSTEP = 0.9  # that a contact's spring turns through. A stiffer one rings.
CONTACT_DAMPING_RATIO = 3.5
JOINT_HERTZ_RATIO, JOINT_DAMPING_RATIO = 2.0, 2.0  # a joint's hertz over a contact's

_SAG = 0.006  # the share of a body's thickness by which a loaded constraint may give
_BUCKLING = 0.3  # a column buckles when its sag times the square of its slenderness passes about 1.3
# Each step, a compliance may fall by a share of itself, or rise by a share of its goal. Any faster, and the
# change would kick the pile.
_STIFFENING, _SOFTENING = 0.1, 0.01
# Blows come before any load is known. Small islands can afford to be ready for them: so many constraints
# times substeps for a heavy body on a light one, and so many for a shove.
_MASS_EFFORT, _SHOVE_EFFORT = 4096, 512
_SUBSTEPS_PER_ROOT_MASS_RATIO = 2.0
_SUBSTEPS_PER_SHOVE = 20.0  # for each constraint, of a shove by one min extent a step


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
def _compliance_for_load(island: Record) -> float:
    """The softest at which the constraints, weighted by their loads, sag by no more than they may."""
    if island.loaded_strain == 0:
        return math.inf
    sag = _SAG
    if island.rotates and island.weight > 0:
        # In a column one contact bears all the weight, and in a heap of width w about one w-th of it.
        slenderness = island.bodies * min(island.greatest_load / island.weight, 1.0) ** 2
        sag = min(sag, _BUCKLING / max(slenderness, 1.0) ** 2)
    return sag * island.load / island.loaded_strain


@inline
def _substeps_for_blows(island: Record) -> float:
    """A push crosses about one constraint a substep, and slows by the root of the mass ratio at each."""
    if island.constraints <= 1:
        return 0.0
    for_masses = _SUBSTEPS_PER_ROOT_MASS_RATIO * math.sqrt(island.heaviest / island.lightest)
    crossing = island.constraints * island.shove / island.min_extent if island.shove > 0 else 0.0
    for_shove = _SUBSTEPS_PER_SHOVE * crossing
    return max(
        min(for_masses, _MASS_EFFORT / island.constraints), min(for_shove, _SHOVE_EFFORT / island.constraints)
    )


@part
def choose_softness(island: Record, given_substeps: int, dt: float) -> None:
    """Move `island.compliance`, which is 0 for a new island, toward its goal, and set `island.substeps`.

    The compliance outlives a change of dt: the substeps change instead, so the pile feels nothing.
    """
    for_blows = _substeps_for_blows(island)
    if given_substeps:
        softest = goal = _least_compliance(given_substeps, dt)
    else:
        softest = _least_compliance(max(FEWEST_SUBSTEPS, for_blows), dt)
        goal = _compliance_for_load(island)

    # Between half the goal and the goal it stays as it is, so that a pile can come to rest.
    compliance = island.compliance if island.compliance > 0 else softest
    ceiling = softest if given_substeps else min(softest, 0.5 * goal)
    if compliance > goal:
        compliance = max(goal, (1 - _STIFFENING) * compliance)
    elif compliance < ceiling:
        compliance = min(ceiling, compliance + _SOFTENING * ceiling)
    if for_blows > FEWEST_SUBSTEPS and not given_substeps:
        compliance = min(compliance, softest)

    needed = min(dt / (RADIANS_PER_SUBSTEP * math.sqrt(compliance)), MOST_SUBSTEPS)
    island.substeps = given_substeps or max(int64(math.ceil(0.999 * needed)), FEWEST_SUBSTEPS)
    island.compliance = max(compliance, _least_compliance(1.01 * island.substeps, dt))
