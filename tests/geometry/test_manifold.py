"""Contact planes and times of impact, against shapely's distances."""

import math

import numpy as np
import pytest
from hypothesis import given
from numba import njit
from world_oracles import gap_along, random_body, rngs, separation

from mini2d import World
from mini2d._collision.bodies import shape_of
from mini2d._dynamics.contacts import PLANES, find_planes
from mini2d._geometry.manifold import nearest_plane
from mini2d._geometry.time_of_impact import Sweep, time_of_impact
from mini2d._runtime.structs import local

TOLERANCE = 1e-3


@njit
def plane_between(bodies):
    a, b = shape_of(bodies, 0), shape_of(bodies, 1)
    return nearest_plane(a, b, bodies.vertices)


@njit
def impact_of(bodies, dx, dy, turn_a, turn_b):
    a = Sweep(shape_of(bodies, 0), bodies.position[0, 0], bodies.position[0, 1], 0.0, 0.0, turn_a, 3.0)
    b = Sweep(shape_of(bodies, 1), bodies.position[1, 0], bodies.position[1, 1], dx, dy, turn_b, 3.0)
    start = nearest_plane(a.shape, b.shape, bodies.vertices)
    return time_of_impact(a, b, start, 0.0, TOLERANCE, bodies.vertices)[0]


def bodies_of(a, b):
    world = World()
    a.add_to(world), b.add_to(world)
    return world._store.bodies


@pytest.mark.parametrize("lattice", [False, True])
@given(rngs)
def test_the_nearest_plane_has_the_true_separation(lattice, rng):
    for _ in range(10):
        a, b = random_body(rng, lattice, 2), random_body(rng, lattice, 2)
        found, x, y = plane_between(bodies_of(a, b))
        expected = separation(a, b)
        assert gap_along(a, b, (x, y)) == pytest.approx(found, abs=1e-7)
        if expected > 1e-9 and a.radius + b.radius == 0:  # any side that parts sharp shapes will do
            assert 0 < found <= expected + 1e-7
        else:
            assert found == pytest.approx(expected, abs=1e-7)
        assert (found <= 0) == (expected <= 0) or abs(expected) < 1e-12


@given(rngs)
def test_shapes_are_apart_until_their_time_of_impact(rng):
    a, b = random_body(rng, False, 1), random_body(rng, False, 1).shifted((12, 0))
    move, (turn_a, turn_b) = rng.normal((-14, 0), 4), rng.uniform(-3, 3, 2)

    def separation_at(time):
        moved = b.shifted(time * move)._replace(angle=b.angle + time * turn_b)
        return separation(a._replace(angle=a.angle + time * turn_a), moved)

    time = impact_of(bodies_of(a, b), *move, turn_a, turn_b)
    assert min(map(separation_at, np.linspace(0, min(time, 1), 30))) > -1e-9
    assert time == math.inf or separation_at(time) < 50 * TOLERANCE


@njit
def planes_of(bodies, keys):
    planes = local(PLANES)
    for at, key in enumerate(keys):
        planes.key[at], planes.move_x[at], planes.move_y[at] = key, 0.0, 0.0
    find_planes(bodies, planes, len(keys))
    return np.stack((planes.separation[: len(keys)], planes.x[: len(keys)], planes.y[: len(keys)]), 1)


@given(rngs)
def test_no_plane_depends_on_the_other_lanes(rng):
    world = World()
    for _ in range(10):
        random_body(rng, False, 2).add_to(world)
    turns = np.arange(50) * np.pi / 25
    world.add_polygons((0, 0), np.column_stack([np.cos(turns), np.sin(turns)]))
    bodies = world._store.bodies
    keys = rng.permutation([a << 32 | b for a in range(11) for b in range(a + 1, 11)]).astype(np.uint64)
    alone = [planes_of(bodies, keys[at : at + 1])[0] for at in range(len(keys))]
    assert np.array_equal(planes_of(bodies, keys), alone)
