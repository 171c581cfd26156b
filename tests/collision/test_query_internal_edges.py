"""No query sees the seams of a compound, and one of many pieces does not slow those that pass it by."""

import numpy as np
import pytest
import shapely
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from world_oracles import rngs

from mini2d import World, decompose


def block(left, low, right, high):
    return np.array([(left, low), (right, low), (right, high), (left, high)], float)


def turned(points, angle):
    return np.asarray(points) @ [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]


def star(rng, corners):
    angles = (np.arange(corners) + rng.uniform(0, 0.8, corners)) * 2 * np.pi / corners
    return rng.uniform(2, 5, (corners, 1)) * np.column_stack([np.cos(angles), np.sin(angles)])


@given(rngs)
def test_a_point_on_a_seam_is_inside(rng):
    ring, angle, place = (
        star(rng, 14),
        rng.choice([0, rng.uniform(0, 7)]),
        rng.choice([0, 0.3, 1e5]) * np.ones(2),
    )
    pieces, world = decompose(ring), World()
    world.add_compounds(place, pieces, angle=angle, static=rng.random() < 0.5)
    starts, ends = np.vstack(pieces), np.vstack([np.roll(piece, 1, 0) for piece in pieces])
    is_internal_edge = shapely.Polygon(ring).exterior.distance(shapely.points((starts + ends) / 2)) > 1e-6
    along = turned((ends - starts)[is_internal_edge], angle)
    points = (
        place + turned(starts[is_internal_edge], angle) + rng.uniform(0.1, 0.9, (20, len(along), 1)) * along
    )

    assert (world.query(points).counts == 1).all() and (world.overlap(points, [(0, 0)]).counts == 1).all()
    assert not world.nearest(points).distances.any()
    assert (world.within(points, 0, direction=along, half_angle=0).counts == 1).all()
    assert not world.line_of_sight(points, points).any()
    assert not world.line_of_sight(points, points + 0.05 * along).any()
    assert not world.raycast_all(points, along).distances.any()
    for rays in world.raycast(points, along), world.raycast(points[..., None, :], rng.normal(size=(64, 2))):
        assert not rays.distances.any() and not rays.normals.any()

    # The ends of the seams are on the surface, and so a line of no length is clear there.
    corners = place + turned(ring, angle)
    assert world.line_of_sight(corners, corners).all()


FLOORS = {
    "equal tiles": [block(-4, -1, 0, 0), block(0, -1, 4, 0)],
    "a side that is partly covered": [block(0, -9, 4, 0), block(-4, -1, 0, 0)],
    "overlapping": [block(0, -1, 4, 0), block(-4, -2, 1, 0)],
    "a fan": [[(0, 0), (-1, -2), (1, -2)], [(0, 0), (1, -2), (4, 0)], [(0, 0), (-4, 0), (-1, -2)]],
}


@pytest.mark.parametrize("name", FLOORS)
@pytest.mark.parametrize("angle", [0, 0.7])
def test_a_ray_at_a_joint_gets_the_normal_of_the_surface(name, angle):
    world, joint = World(), np.array([3.0, 1.0])
    world.add_compounds(joint, FLOORS[name], angle=angle)
    ways = turned(np.mgrid[-8:9, -8:0].reshape(2, -1).T, angle)
    alone = world.raycast(joint - ways, ways)
    packets = world.raycast((joint - ways)[:, None], ways[:, None].repeat(8, 1))
    assert_allclose(alone.normals, np.broadcast_to(turned((0, 1), angle), ways.shape), atol=1e-12)
    assert_allclose(alone.distances, np.hypot(*ways.T))
    assert_array_equal(packets.normals[:, 0], alone.normals)
    assert_array_equal(packets.points[:, 0], alone.points)


def test_a_line_is_blocked_where_four_tiles_meet():
    world = World()
    world.add_compounds((0, 0), [block(x, y, x + 1, y + 1) for x in (0, 1) for y in (0, 1)])
    points = [(1, 1), (1, 0.5), (1, 0), (0, 0), (2, 1)]
    assert world.line_of_sight(points, points).tolist() == [False, False, True, True, True]


@pytest.mark.parametrize("static", [False, True])
def test_passing_over_large_compounds_changes_no_answer(static):
    rng, world, places = np.random.default_rng(0), World(), np.array([(0, 0), (30, 45)])
    tiles = [block(x, y, x + 1, y + 1) for x in range(30) for y in range(30) if (x + y) % 7]
    world.add_compounds(places, tiles, static=static)
    rocks = rng.uniform(-40, 120, (20, 2))
    world.add_circles(rocks, 0, static=static)
    shapes = [
        *(shapely.union_all(shapely.polygons(tiles + place)) for place in places),
        *shapely.points(rocks),
    ]
    points = rng.uniform(-5, 70, (600, 2))
    distances = shapely.distance(shapely.points(points)[:, None], shapes)
    for ignored in [], [0], [0, 1]:
        distances[:, ignored] = np.inf
        near, hits = world.nearest(points, 3, ignore=[ignored]), world.within(points, 25, ignore=[ignored])
        assert_array_equal(near.indices, distances.argsort(axis=1)[:, :3])
        assert_allclose(near.distances, np.sort(distances)[:, :3])
        assert_array_equal(hits.pairs(), np.argwhere(distances <= 25))
    space = world._store.space
    assert (space.static if static else space.dynamic).tree.entries.size, "only a tree can pass over them"
