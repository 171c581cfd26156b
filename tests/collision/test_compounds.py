"""Bodies of several shapes: they answer as their pieces would, once, and their seams catch nothing."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from world_oracles import compound_twins, rngs, same_worlds

from mini2d import TooManyPairs, World, decompose

DT = 1 / 60
CORNER = decompose([(0, 0), (2, 0), (2, 1), (1, 1), (1, 2), (0, 2)])
PLANK = [np.array([(0, -1), (1, -1), (1, 0), (0, 0)]) + np.array([x, 0]) for x in range(-10, 10)]


@given(rngs)
def test_queries_name_a_compound_once_by_its_nearest_piece(rng):
    whole, apart, owners = compound_twins(rng)
    points, directions = rng.uniform(0, 30, (200, 2)), rng.normal(size=(200, 2))
    distances = np.full((200, len(whole)), np.inf)
    every = apart.nearest(points, len(apart))
    np.minimum.at(distances, (np.arange(200)[:, None], owners[every.indices]), every.distances)

    near = whole.within(points, 3)
    assert_array_equal(near.pairs(), np.argwhere(distances <= 3))
    assert_array_equal(near.distances, distances[distances <= 3])
    assert_allclose(np.hypot(*near.vectors.T), near.distances)
    assert_array_equal(whole.nearest(points, 2).indices, distances.argsort(kind="stable")[:, :2])
    boxes = np.hstack([points, points + 3])
    query, piece = apart.query(boxes).pairs().T
    assert_array_equal(whole.query(boxes).pairs(), np.unique(np.column_stack([query, owners[piece]]), axis=0))
    rays, piece_rays = whole.raycast(points, directions), apart.raycast(points, directions)
    assert_array_equal(rays.indices, np.where(piece_rays.found, owners[piece_rays.indices], -1))
    assert_array_equal(rays.distances, piece_rays.distances)
    bounds = apart.bounds(apart.ids)
    assert_array_equal(whole.bounds(0), [*bounds[owners == 0, :2].min(0), *bounds[owners == 0, 2:].max(0)])


def depth_past_a_seam(outlines, owners, a, b, normal):
    """If a normal from a to b leads out of a seam, the least overlap through that piece's outer sides."""
    for own, other, outward in (a, b, normal), (b, a, -normal):
        (corners, radius, _), (others, other_radius, _) = outlines[own], outlines[other]
        if len(corners) < 3:
            continue
        ends, fellows = np.roll(corners, -1, axis=0), set(np.flatnonzero(owners == owners[own])) - {own}
        known = [set(map(tuple, outlines[fellow][0])) for fellow in fellows]
        sides = [{tuple(start), tuple(end)} for start, end in zip(corners, ends, strict=True)]
        is_internal_edge = np.array([any(side <= piece for piece in known) for side in sides])
        axes = (ends - corners)[:, ::-1] * (1, -1) / np.hypot(*(ends - corners).T)[:, None]
        if (np.abs(axes[is_internal_edge] - outward).max(axis=1) < 1e-9).any():
            overlaps = (corners @ axes.T).max(axis=0) - (others @ axes.T).min(axis=0) + radius + other_radius
            return (
                pytest.approx(overlaps[~is_internal_edge].min(), abs=1e-12)
                if not is_internal_edge.all()
                else None
            )
    return None


@given(rngs)
def test_contacts_and_events_name_a_pair_of_compounds_once(rng):
    whole, apart, owners = compound_twins(rng)
    before = set()
    for _ in range(3):
        contacts, pieces = whole.collide(), apart.collide()
        depths, outlines = {}, apart.outlines()
        for a, b, normal, depth in zip(pieces.a, pieces.b, pieces.normals, pieces.depths, strict=True):
            longer = depth_past_a_seam(outlines, owners, a, b, normal) if owners[a] != owners[b] else None
            depths.setdefault((owners[a], owners[b]), []).append(depth if longer is None else longer)
        pairs = sorted(pair for pair in depths if pair[0] != pair[1])
        assert list(zip(contacts.a, contacts.b, strict=True)) == pairs
        assert all(depth in depths[pair] for pair, depth in zip(pairs, contacts.depths, strict=True))
        assert set(map(tuple, contacts.began)) == set(pairs) - before
        assert set(map(tuple, contacts.ended)) == before - set(pairs)
        assert set(pairs) <= set(map(tuple, whole.candidates()))
        before, shifts = set(pairs), rng.normal(0, 1, (len(whole), 2))
        whole.position += shifts
        apart.position += shifts[owners]


def test_max_pairs_counts_bodies():
    world = World()
    world.add_compounds((0, 0), PLANK)
    assert world.query((-20, -1, 20, 1), max_pairs=1).indices.tolist() == [0]
    with pytest.raises(TooManyPairs):
        world.query((-20, -1, 20, 1), max_pairs=0)


def test_a_sweep_moves_every_piece_and_enters_a_hollow():
    world = World()
    corner, ball = world.add_compounds((0, 0), CORNER)[0], world.add_circles((1.75, 9), 0.5)[0]
    hit = world.sweep([ball, corner], [(0, -10), (0, 10)])
    assert hit.indices.tolist() == [corner, ball] and hit.fractions.tolist() == [0.75, 0.75]
    assert hit.normals.tolist() == [[0, 1], [0, -1]]


@pytest.mark.parametrize("upside_down", [False, True])
def test_a_sweep_that_has_sunk_in_passes_the_seams(upside_down):
    world = World()
    plank, crate = world.add_compounds((0, 0), PLANK)[0], world.add_boxes((-7.5, 0.24), 0.25)[0]
    assert not (world.sweep(plank, (-9, 0)) if upside_down else world.sweep(crate, (9, 0))).found[0]
    world.position[crate] = -7.245, 0.24
    assert world.collide().normals.tolist() == [[0, 1]]


@pytest.mark.parametrize("is_round", [False, True])
@pytest.mark.parametrize("plank", [{"static": True}, {"mass": np.inf}, {"mass": 20}])
@pytest.mark.parametrize("bullet", [False, True])
def test_a_body_slides_over_the_seams_of_a_compound(plank, is_round, bullet):
    world = World((0, -10))
    world.add_boxes((0, -2), (30, 1), static=True)
    world.add_compounds((0, 0), PLANK, **plank)
    body = (world.add_circles if is_round else world.add_boxes)((-9, 0.3), 0.3, bullet=bullet)
    for frame in range(150):
        world.velocity[body, 0] += 7 * (frame == 30)
        world.step(DT)
    assert world.velocity[body][0] == pytest.approx([7, 0], abs=0.02)


@pytest.mark.parametrize("is_round", [False, True])
def test_a_compound_slides_over_a_post(is_round):
    world = World((0, -10))
    (world.add_circles if is_round else world.add_boxes)((5.5, -1.3), 0.3, static=True)
    plank = world.add_compounds((0, 0), PLANK)
    for frame in range(150):
        world.velocity[plank, 0] += 5 * (frame == 30)
        world.step(DT)
    assert world.velocity[plank][0] == pytest.approx([5, 0], abs=0.1)


def test_a_compound_character_walks_on_a_compound_and_hooks_a_wall():
    world = World()
    plank, wall = (
        world.add_compounds((0, 0), PLANK, static=True),
        world.add_boxes((6, 1.75), 0.5, static=True),
    )
    hero = world.add_compounds((-8, 0), CORNER, mass=np.inf)
    for _ in range(100):
        slide = world.move_and_slide(hero, (0.3, -0.1))
        assert slide.on_floor[0] and slide.indices[0] in (plank[0], wall[0])
    assert world.position[hero][0] == pytest.approx([4.5, 0])


def test_a_bullet_reports_a_compound_once():
    world = World()
    world.add_compounds((0, 0), PLANK, static=True, trigger=True)
    world.add_circles((-30, -0.5), 0.1, velocity=(60, 0), bullet=True)
    contacts = world.step(1)
    assert contacts.began.tolist() == [[0, 1]] and contacts.normals.tolist() == [[-1, 0]]


def test_compounds_survive_removal_and_saving_bit_for_bit():
    world = World((0, -10))
    world.add_compounds((0, 0), PLANK, static=True)
    doomed = world.add_compounds(np.full((500, 2), 99), CORNER, mask=0)
    world.add_compounds([(0, 0.1), (0.9, 1.3), (0.2, 4)], CORNER, friction=0.5)
    for _ in range(60):
        world.step(DT)
    twin = pickle.loads(pickle.dumps(world))
    for each in (world, twin):
        each.remove(doomed)
        for _ in range(30):
            each.step(DT)
    assert same_worlds(world, twin) and (world.position[:][1:, 1] > -0.05).all()


@pytest.mark.parametrize(
    ("pieces", "words"),
    [([], "pieces is empty"), ([[(0, 0), (2, 0), (1, 0.2), (1, 2)]], "concave"), ([[(0, np.nan)]], "pieces")],
)
def test_bad_pieces_are_named(pieces, words):
    with pytest.raises(ValueError, match=words):
        World().add_compounds((0, 0), pieces)


@pytest.mark.parametrize("is_first", [False, True])
def test_a_body_that_is_sunk_across_a_seam_is_shown_the_way_through_the_surface(is_first):
    world = World()
    for is_ground in (is_first, not is_first):
        if is_ground:
            world.add_compounds((0, 0), [piece * (3, 30) for piece in PLANK], static=True)
        else:
            world.add_boxes((0.2, -0.2), (0.5, 0.8))
    contacts = world.collide()
    assert_array_equal(contacts.normals, [(0, 1 if is_first else -1)])
    assert_allclose(contacts.depths, [1])
