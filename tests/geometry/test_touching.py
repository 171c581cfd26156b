"""Segments that share an end touch, and a contact point lies in both shapes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from world_oracles import disc, random_body, rngs, separation

from mini2d import World

CLOSE = 1e-9


def joined_segments(scale, offset, count=3000):
    """Pairs in arenas of their own: of any lengths, and some almost in line or folded shut."""
    rng = np.random.default_rng(0)
    joints = rng.normal(size=(count, 2)) + offset
    arms = rng.normal(size=(2, count, 2))
    arms[1, ::3] = arms[0, ::3] * rng.choice([-1, 1], (count // 3, 1))
    arms[1, ::6] += rng.normal(size=(count // 6, 2)) * 10.0 ** rng.integers(-17, -3, (count // 6, 1))
    arms *= 10.0 ** rng.choice([0, 0, 0, -20, -6, 2, 6], (2, count, 1))
    world = World()
    for arm in arms:
        ends = np.stack([joints, joints + arm]) * scale
        is_turned = rng.random(count) < 0.5
        ends[:, is_turned] = ends[::-1, is_turned]
        world.add_capsules(*ends, 0, arena=np.arange(count))
    return world, joints * scale


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1, 7e8), (1e-110, 3), (1e90, 0), (0.1, 100)])
def test_segments_that_were_given_the_same_end_touch(scale, offset, tmp_path):
    world, joints = joined_segments(scale, offset)
    world.save(tmp_path / "world.npz")
    arenas = np.arange(len(joints))
    for each in (world, World.load(tmp_path / "world.npz")):
        assert len(each.collide()) == len(joints)
        assert len(each.query(joints, arena=arenas).indices) == 2 * len(joints)
        assert len(each.within(joints, 0, arena=arenas).indices) == 2 * len(joints)


def test_a_segment_touches_the_corner_that_it_was_given():
    rng, world = np.random.default_rng(0), World()
    triangles = rng.normal(size=(2000, 3, 2))
    world.add_polygons((0, 0), triangles, arena=range(2000))
    world.add_capsules(triangles[:, 1], rng.normal(size=(2000, 2)), 0, arena=range(2000))
    assert len(world.collide()) == 2000


def test_a_gap_that_is_more_than_rounding_stays_open():
    world = World()
    world.add_capsules([(0, 0), (1 + 1e-14, 1)], [(1, 1), (2, 0)], 0)
    world.add_capsules([(0, 0), (0, 1e-30)], [(9, 0), (9, 1e-30)], 0, arena=1)
    assert len(world.collide()) == 0


def crowded_pairs(rng, lattice, spread):
    pairs = [(random_body(rng, lattice, spread), random_body(rng, lattice, spread)) for _ in range(12)]
    world = World()
    for arena, (first, second) in enumerate(pairs):
        first.add_to(world, arena=arena)
        second.add_to(world, arena=arena, static=True)
    return pairs, world


def assert_in_both(point, a, b):
    assert max(separation(a, disc(point)), separation(b, disc(point))) <= CLOSE, (point, a, b)


@given(rngs, st.booleans())
def test_a_contact_point_lies_in_both_shapes(rng, lattice):
    pairs, world = crowded_pairs(rng, lattice, 1)
    contacts = world.collide()
    for a, point in zip(contacts.a, contacts.points, strict=True):
        assert_in_both(point, *pairs[a // 2])


@given(rngs, st.booleans())
def test_a_sweeps_point_lies_in_both_shapes_also_from_inside(rng, lattice):
    pairs, world = crowded_pairs(rng, lattice, 2)
    motions = rng.integers(-8, 9, (12, 2)) if lattice else rng.normal(0, 6, (12, 2))
    hits = world.sweep(2 * np.arange(12), motions)
    for index in np.flatnonzero(hits.found):
        mover, target = pairs[index]
        assert_in_both(hits.points[index], mover.shifted(hits.fractions[index] * motions[index]), target)


@given(rngs, st.booleans())
def test_the_point_of_a_pair_that_ends_a_step_in_touch_lies_in_both_shapes(rng, lattice):
    pairs, world = crowded_pairs(rng, lattice, 1)
    world.velocity[world.ids[::2]] = rng.normal(0, 6, (12, 2))
    contacts = world.step(1 / 60)
    for a, point in zip(contacts.a, contacts.points, strict=True):
        mover, target = pairs[a // 2]
        mover = mover._replace(position=tuple(world.position[a]))
        if separation(mover, target) < -CLOSE:
            assert_in_both(point, mover, target)


def test_a_sweep_onto_the_end_of_an_almost_upright_side():
    world = World()
    ball = world.add_circles((0, 0), 1)
    world.add_polygons((-1, 0), [(0, 0), (1e-9, -1)])
    hit = world.sweep(ball, (-3, 4.5))
    np.testing.assert_allclose(hit.points, [(-1, 0)], atol=1e-8)


def test_segments_meet_where_they_cross():
    world = World()
    world.add_capsules([(0, 0), (1, -1)], [(10, 0), (2, 5)], 0)
    np.testing.assert_allclose(world.collide().points, [(7 / 6, 0)], atol=1e-15)
