"""Islands: the bodies that press on each other, directly or through others.

A constraint is only as stiff as its lighter body over the square of the substep. So an island that sets much
weight on a light body takes more substeps, and the rest of the world does not pay for them.
"""

import math

import numpy as np
from numba import uint64

from mini2d._runtime.compile import inline, kernel
from mini2d._runtime.types import Bits, Floats, Ints, Record, Records

FEWEST_SUBSTEPS, MOST_SUBSTEPS = 4, 256
EVERY_ISLAND = -1  # in place of the substeps of a constrained body that cannot be pushed

_SAG = 0.004  # the share of a min extent by which a constraint may give under its island's whole weight
_EFFORT = 1 << 15  # constraints times substeps, past which an island gets no more

_ISLAND = np.dtype(
    [
        (name, "f8")
        for name in ("constraints", "weight", "lightest", "heaviest", "min_extent", "strain", "allowance")
    ]
)


@inline
def _root(parents: Bits, place: int) -> int:
    while parents[place] != place:
        parents[place] = parents[parents[place]]
        place = parents[place]
    return place


@inline
def _substeps(island: Record, dt: float) -> int:
    bearing = island.weight * dt * dt / (island.lightest * _SAG * island.min_extent) if island.weight else 0.0
    wanted = max(bearing, 16 * island.heaviest / island.lightest) if island.constraints > 1 else 0.0
    substeps = FEWEST_SUBSTEPS
    while substeps**2 < wanted and substeps < MOST_SUBSTEPS and 2 * substeps * island.constraints <= _EFFORT:
        substeps *= 2
    return substeps


@kernel
def plan_islands(
    movers: Records, constraints: Records, dt: float, given: int, substeps: Ints, pushes: Floats
) -> None:
    """Fill in each body's substeps, 0 if it is free, and its acceleration from the old impulses."""
    count = len(movers)
    parents, islands, trust = np.empty(count, np.uint64), np.empty(count, _ISLAND), np.empty(count)
    for place in range(count):
        parents[place], substeps[place], pushes[place, 0], pushes[place, 1] = place, 0, 0.0, 0.0
    for index in range(len(constraints)):
        constraint = constraints[index]
        a, b = uint64(constraint.a), uint64(constraint.b)
        inverse_a, inverse_b = movers[a].inverse_mass, movers[b].inverse_mass
        share = inverse_a / (inverse_a + inverse_b)
        x, y = (
            constraint.normal_impulse * constraint.nx - constraint.tangent_impulse * constraint.ny,
            constraint.normal_impulse * constraint.ny + constraint.tangent_impulse * constraint.nx,
        )
        pushes[a, 0] -= share * x
        pushes[a, 1] -= share * y
        pushes[b, 0] += (1 - share) * x
        pushes[b, 1] += (1 - share) * y
        substeps[a] += 1
        substeps[b] += 1
        if (inverse_a > 0) & (inverse_b > 0) and parents[a] != parents[b]:
            a, b = _root(parents, a), _root(parents, b)
            parents[max(a, b)] = min(a, b)

    # A parent comes before its children, so one pass in order finds every root.
    for place in range(count):
        mover, root = movers[place], parents[parents[place]]
        parents[place], island = root, islands[root]
        if substeps[place] == 0 or mover.inverse_mass == 0:
            continue
        if root == place:
            island.constraints = island.weight = island.heaviest = island.strain = island.allowance = 0.0
            island.lightest = island.min_extent = math.inf
        mass, pull = 1 / mover.inverse_mass, mover.gx**2 + mover.gy**2
        island.constraints += 0.5 * substeps[place]
        island.weight += mass * math.sqrt(pull)
        island.lightest, island.heaviest = min(island.lightest, mass), max(island.heaviest, mass)
        island.min_extent = min(island.min_extent, mover.min_extent)
        island.strain += mass * (pushes[place, 0] ** 2 + pushes[place, 1] ** 2)
        island.allowance += mass * (4 * pull + (mover.vx**2 + mover.vy**2) / (dt * dt))

    # Old impulses that no longer balance, say after a weight was taken away, would fling the island apart.
    is_trusted = True
    for place in range(count):
        root, trust[place], movers[place].burden = parents[place], 1.0, 0.0
        if substeps[place] == 0:
            continue
        if movers[place].inverse_mass == 0:
            substeps[place] = EVERY_ISLAND
            continue
        island = islands[root]
        movers[place].burden = island.weight
        substeps[place] = (given or _substeps(island, dt)) if root == place else substeps[root]
        if island.strain > island.allowance:
            trust[place], is_trusted = math.sqrt(island.allowance / island.strain), False
            pushes[place, 0] *= trust[place]
            pushes[place, 1] *= trust[place]
    for index in range(0 if is_trusted else len(constraints)):
        constraint = constraints[index]
        constraint.normal_impulse *= min(trust[constraint.a], trust[constraint.b])
        constraint.tangent_impulse *= min(trust[constraint.a], trust[constraint.b])
