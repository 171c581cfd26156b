"""Contacts and casts between every pair of shapes, against shapely and brute force."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from world_oracles import disc, gap_along, random_body, rngs, separation, swept

from mini2d import BruteForce, World, boxes_from_centers

CLOSE = 1e-9


def pairs_in_arenas(pairs):
    world = World()
    for arena, pair in enumerate(pairs):
        for body in pair:
            body.add_to(world, arena=arena)
    return world


def random_pairs(rng, lattice, count=12, spread=2):
    return [(random_body(rng, lattice, spread), random_body(rng, lattice, spread)) for _ in range(count)]


@given(rngs, st.booleans())
def test_contacts_have_the_least_depth_and_a_normal_that_gives_it(rng, lattice):
    pairs = random_pairs(rng, lattice)
    contacts = pairs_in_arenas(pairs).collide()
    places = {a // 2: place for place, a in enumerate(contacts.a)}
    for index, (a, b) in enumerate(pairs):
        gap = separation(a, b)
        if abs(gap) > CLOSE or (lattice and a.radius == b.radius == 0):
            assert (index in places) == (gap <= CLOSE), (a, b)
        if index in places:
            place = places[index]
            depth, normal, point = contacts.depths[place], contacts.normals[place], contacts.points[place]
            assert depth == pytest.approx(-gap, abs=CLOSE)
            assert np.hypot(*normal) == pytest.approx(1, abs=1e-12)
            assert gap_along(a, b, normal) == pytest.approx(gap, abs=CLOSE), (a, b)
            assert max(separation(a, disc(point)), separation(b, disc(point))) <= depth + CLOSE, (a, b)


@pytest.mark.parametrize(
    ("scale", "offset"),
    [(2.0**-300, 0), (2.0**-10, 0), (32, 0), (1, 2.0**24), (1, -(2.0**40)), (2.0**320, 0)],
)
def test_contacts_do_not_depend_on_units_or_place(scale, offset):
    pairs = random_pairs(np.random.default_rng(1), True, 200)
    plain = pairs_in_arenas(pairs).collide()
    moved = pairs_in_arenas(
        [[body.scaled(scale).shifted(offset) for body in pair] for pair in pairs]
    ).collide()
    assert len(plain) > 80
    np.testing.assert_array_equal(moved.a, plain.a)
    np.testing.assert_allclose(moved.depths / scale, plain.depths, atol=1e-12)
    np.testing.assert_allclose(moved.normals, plain.normals, atol=1e-12)
    np.testing.assert_allclose(
        (moved.points - offset) / scale, plain.points, atol=1e-12 + abs(offset) * 1e-15
    )


def random_motions(rng, lattice, count):
    return rng.integers(-8, 9, (count, 2)).astype(float) if lattice else rng.normal(0, 6, (count, 2))


@given(rngs, st.booleans())
def test_a_sweep_stops_at_the_first_touch_that_blocks(rng, lattice):
    pairs = random_pairs(rng, lattice, spread=3)
    motions = random_motions(rng, lattice, len(pairs))
    hits = pairs_in_arenas(pairs).sweep(2 * np.arange(len(pairs)), motions)
    for index, ((mover, target), motion) in enumerate(zip(pairs, motions, strict=True)):
        start, case = separation(mover, target), (mover, target, motion)
        fraction, normal = hits.fractions[index], hits.normals[index]
        if not hits.found[index]:
            if start > CLOSE:
                assert separation(swept(mover, motion), target) > -CLOSE, case
            else:
                assert separation(mover.shifted(1e-4 * motion), target) > start - CLOSE, case
            continue
        there = mover.shifted(fraction * motion)
        assert hits.indices[index] == 2 * index + 1
        assert 0 <= fraction <= 1
        assert normal @ motion < 0, case
        assert gap_along(target, there, normal) == pytest.approx(min(start, 0), abs=1e-7), case
        assert separation(there, target) == pytest.approx(min(start, 0), abs=CLOSE), case
        if start > 0:
            point = disc(hits.points[index])
            assert max(separation(point, there), separation(point, target)) < 1e-7, case


@given(rngs, st.booleans(), st.sampled_from([0.0, 0.0, 0.5, 1.0]))
def test_a_ray_stops_at_the_first_touch(rng, lattice, radius):
    target, world = random_body(rng, lattice, 1), World()
    target.add_to(world, static=bool(rng.integers(2)))
    origins, directions = random_motions(rng, lattice, 24) // 2, random_motions(rng, lattice, 24)
    directions[::2] = -origins[::2] + directions[::2] // 4
    hits = world.raycast(origins, directions, radius=radius)
    exact = lattice and radius == target.radius == 0
    for index, (origin, direction) in enumerate(zip(origins, directions, strict=True)):
        ray, case = disc(origin, radius), (target, origin, direction)
        start, passing = separation(ray, target), separation(swept(ray, 64 * direction), target)
        distance, normal = hits.distances[index], hits.normals[index]
        if not hits.found[index]:
            assert passing > (CLOSE if exact else -CLOSE), case
        elif start < -CLOSE or (exact and start < CLOSE):
            assert distance == 0, case
            assert not normal.any(), case
        elif start > CLOSE:
            there = ray.shifted(distance * direction / np.hypot(*direction))
            assert separation(there, target) == pytest.approx(0, abs=CLOSE), case
            assert gap_along(target, there, normal) == pytest.approx(0, abs=1e-7), case
            assert normal @ direction <= 1e-7, case
            assert (
                separation(ray.shifted((distance - 1e-3) * direction / np.hypot(*direction)), target) > 0
            ), case
            assert separation(disc(hits.points[index]), target) == pytest.approx(0, abs=CLOSE), case


def test_one_huge_body():
    world = World(cell_size=1)
    world.add_boxes((0, -5e8), (1e9, 5e8), static=True)
    world.add_circles([(5, 0.25), (5, 3)], 0.5)
    contacts = world.collide()
    assert (contacts.b.tolist(), contacts.depths.tolist()) == ([1], [0.25])
    assert contacts.normals.tolist() == [[0, 1]]


@pytest.mark.parametrize("winding", [1, -1])
def test_winding(winding):
    world = World()
    world.add_polygons((0, 0), [(0, 0), (8, 0), (8, 0), (0, 6)][::winding])
    world.add_circles([(4, -0.5), (7, 5)], 1)
    contacts = world.collide()
    assert (contacts.b.tolist(), contacts.depths.tolist()) == ([1], [0.5])


def test_equal_centres():
    world = World()
    world.add_circles((6, 6), [2, 3])
    contacts = world.collide()
    assert (contacts.depths.tolist(), contacts.normals.tolist()) == ([5], [[1, 0]])
    assert contacts.points.tolist() == [[6, 6]]


@pytest.mark.parametrize("angle", [0, 0.3, np.pi / 2, 2])
def test_flat_faces_meet_in_the_middle_of_what_they_share(angle):
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    world = World()
    world.add_boxes([(0, 0), (3, 1.5)] @ turn, [(4, 1), (2, 1)], angle=angle)
    np.testing.assert_allclose(world.collide().points, [(2.5, 0.75)] @ turn)


def test_tunnelling():
    world = World()
    world.add_boxes((40.5, 0), (0.5, 5), static=True)
    hit = world.sweep(world.add_circles((0, 0), 0.5), (100, 0))
    assert (hit.fractions.tolist(), hit.normals.tolist()) == ([0.395], [[-1, 0]])
    assert hit.points.tolist() == [[40, 0]]


def test_rays_along_an_axis():
    world = World()
    world.add_boxes((5, 3.5), (1, 1.5))
    hits = world.raycast([(0, 3), (0, 7), (0, 2), (9, 3)], [(1, 0), (1, 0), (1, 0), (-1, -0.0)])
    assert hits.distances.tolist() == [4, np.inf, 4, 3]
    assert hits.normals.tolist() == [[-1, 0], [0, 0], [-1, 0], [1, 0]]


@given(rngs, st.sampled_from([0, 30, 5e6]))
def test_no_ray_slips_between_chained_segments(rng, offset):
    angles = np.arange(200) * np.pi / 100 + rng.uniform(0, 0.01, 200)
    corners, eye = 10 * np.column_stack([np.cos(angles), np.sin(angles)]) + offset, rng.random(2) + offset
    world = World()
    world.add_capsules(corners, np.roll(corners, 1, axis=0), 0)
    assert world.raycast(eye, corners - eye).points == pytest.approx(corners, abs=1e-7, rel=0)


def test_a_ray_that_starts_on_a_round_or_slanted_side_hits_at_zero():
    world = World()
    world.add_circles((0, 0), 5)
    world.add_polygons((100, 0), [(0, 0), (21, 33), (0, 33)])
    starts, directions = np.array([(3, 4), (-4, 3), (107, 11), (114, 22)]), np.argwhere(np.ones((13, 13))) - 6
    hits = world.raycast(starts[:, None], directions)
    assert not hits.distances.any()
    assert not hits.normals.any()


@pytest.mark.parametrize("as_polygons", [False, True])
def test_rays_on_a_lattice_hit_what_they_hit_in_an_index(as_polygons):
    rng, world = np.random.default_rng(0), World()
    centres, halves = rng.integers(-20, 20, (40, 2)), rng.integers(0, 3, (40, 2))
    if as_polygons:
        world.add_polygons(centres, halves[:, None] * [(1, 1), (1, -1), (-1, -1), (-1, 1)])
    else:
        world.add_boxes(centres, halves)
    rays = rng.integers(-20, 20, (5000, 2)), rng.integers(-5, 6, (5000, 2))
    hits, wanted = world.raycast(*rays), BruteForce(boxes_from_centers(centres, halves)).raycast(*rays)
    assert hits.indices.tolist() == wanted.indices.tolist()
    np.testing.assert_allclose(hits.distances, wanted.distances, rtol=1e-14)


def test_a_ray_that_ends_on_a_cell_border():
    world = World(cell_size=10)
    world.add_boxes((45, 5), 5, static=True)
    assert not world.raycast((5, 25), (20, -15), 25).found.any()


@pytest.mark.parametrize("tile", [16, 0.1, 0.7])
@pytest.mark.parametrize("radius", [0, 0.25])
def test_a_sweep_does_not_catch_on_seams(tile, radius):
    world = World()
    world.add_boxes([((column + 0.5) * tile, 0.5 * tile) for column in range(50)], tile / 2, static=True)
    body = world.add_boxes((tile, 1.5 * tile), (0.5 - radius) * tile, radius=radius * tile)
    assert not world.sweep(body, (40 * tile, 0)).found.any()
    assert world.sweep(body, (tile, -tile)).fractions.item() < 1e-12


@given(rngs, st.sampled_from([0, 1e3, 1e7]))
def test_a_sweep_slides_along_a_slope_that_it_landed_on(rng, offset):
    angle, world = rng.uniform(0, 7), World()
    along, up = np.array([np.cos(angle), np.sin(angle)]), np.array([-np.sin(angle), np.cos(angle)])
    world.add_polygons((offset, offset), [-900 * along, 900 * along, -50 * up], static=True)
    body = random_body(rng, False, 0).shifted(offset + 9 * up).add_to(world)
    world.position[body] -= 20 * up * world.sweep(body, -20 * up).fractions
    assert world.sweep(body, [800 * along, -800 * along, up, -up]).found.tolist() == [False] * 3 + [True]


@pytest.mark.parametrize("sunk", [-1e-15, 0, 1e-15])
@pytest.mark.parametrize("start", [-0.3, -2])
def test_a_corner_that_meets_the_foot_of_a_ramp_hits_its_slope(sunk, start):
    world = World()
    world.add_polygons((0, 0), [(0, 0), (4, 0), (4, 3)], static=True)
    hero = world.add_polygons((start, 0.5 - sunk), [(-0.3, -0.5), (0.3, -0.5), (0.5, 0.5), (-0.5, 0.5)])
    assert world.sweep(hero, (3, 0)).normals[0] == pytest.approx([-0.6, 0.8])


def test_polygons_with_many_sides_act_as_circles():
    angles = np.linspace(0, 2 * np.pi, 4096, endpoint=False)
    world = World()
    world.add_polygons([(0, 0), (0.9, 1.2)], np.column_stack([np.cos(angles), np.sin(angles)]), angle=[0, 1])
    contacts = world.collide()
    np.testing.assert_allclose(contacts.depths, 0.5, atol=1e-5)
    np.testing.assert_allclose(contacts.normals, [(0.6, 0.8)], atol=2e-3)


@given(rngs)
def test_slivers_and_almost_straight_corners_keep_their_shape(rng):
    along = np.sort(rng.uniform(-2, 2, 6))
    bulge = (4 - along**2) * 10.0 ** -rng.integers(8, 20)
    outline = np.column_stack([along, bulge]) @ np.linalg.qr(rng.normal(size=(2, 2)))[0]
    sliver = disc((0, 0))._replace(kind="polygon", points=outline.tolist(), angle=rng.uniform(0, 7))
    world = World()
    sliver.add_to(world)
    points = np.concatenate([rng.normal(0, 2, (8, 2)), 3 * sliver.corners()])
    expected = [max(0, separation(sliver, disc(point))) for point in points]
    np.testing.assert_allclose(world.nearest(points).distances[:, 0], expected, atol=CLOSE)


def test_a_sweep_that_lands_where_a_side_ends_reports_a_point_on_both_shapes():
    world = World()
    ball, _ = world.add_circles((-1, -3), 2), world.add_boxes((-1, 2), (1, 2))
    hit = world.sweep(ball, (-4, 4))
    assert hit.fractions[0] == pytest.approx(0.25)
    assert hit.points[0] == pytest.approx((-2, 0))
