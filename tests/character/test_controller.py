"""The character controller: standing, steps, pushing, speed on slopes, floors and triggers."""

import pickle

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from levels import CUTS, MOVERS, Ground, add_ground, add_mover, every_mover, random_ground, random_stage
from motion_scenes import DT, Stage, everywhere, near, snapshot

from mini2d import World

seeds, cuts = st.integers(0, 2**32), st.sampled_from(CUTS)
fewer = settings(max_examples=max(settings().max_examples // 3, 1))
HERO = {"layer": 2, "mask": 1, "mass": np.inf}


def one_of_each(stage, place):
    return np.concatenate([add_mover(stage, shape, place, **HERO) for shape in MOVERS])


def level(heights):
    return Ground(np.array(heights, float), np.array(heights, float), int(np.floor(min(heights))) - 2)


@fewer
@given(seeds, cuts)
def test_held_between_steep_walls_is_standing(seed, cut):
    rng, stage = np.random.default_rng(seed), random_stage(seed)
    left, right = rng.uniform(1.1, 5, 2)
    heights = np.array([2 * left, left, 0, right, 2 * right])
    add_ground(stage, Ground(heights[:-1], heights[1:], -1), cut)
    ids = one_of_each(stage, (rng.uniform(1.5, 2.5), 12))
    for _ in range(6):
        stage.slide(ids, (0, -9))
    for wish in [(0, -0.1), (0, 0), (0.1, -0.1), (-0.1, -0.1)]:
        slide = stage.slide(ids, wish)
        assert slide.on_floor.all()
        assert (slide.floor >= 0).all()
        assert stage.plain(slide.floor_normals) * stage.scale == near([(0, 1)] * len(ids))
        assert np.abs(stage.plain(slide.moved)).max() < 1e-3


@everywhere
@every_mover
def test_one_steep_wall_holds_nothing(setting, shape):
    stage = Stage(**setting)
    stage.polygon((0, 0), [(0, 0), (9, 0), (9, 18)], static=True)
    hero = add_mover(stage, shape, (5, 13), **HERO)
    slides = [stage.slide(hero, (0.1, -0.5), step_height=0.4 * stage.scale) for _ in range(12)]
    assert slides[-1].on_wall[0]
    assert not any(slide.on_floor[0] or slide.floor[0] >= 0 or slide.floor_normals.any() for slide in slides)


@fewer
@given(seeds)
def test_infinite_mass_is_not_shoved_by_lighter_bodies(seed):
    rng, stage = np.random.default_rng(seed), random_stage(seed)
    hero = add_mover(stage, rng.choice(MOVERS), (0, 0), mass=np.inf)
    foes = stage.circles(rng.uniform((1, -3), (5, 3), (30, 2)), 0.3, mass=10 ** rng.uniform(-2, 6))
    for _ in range(60):
        aims = -stage.position(foes)
        stage.world.velocity[foes] = stage.vector(6 * aims / np.hypot(*aims.T)[:, None])
        stage.run(1)
        assert not stage.world.move_and_slide(hero, (0, 0), (0, 0)).moved.any()


@fewer
@given(seeds, cuts, st.sampled_from([0.02, 0.13, 0.6, 3]), st.sampled_from([0, -0.01, -0.4]))
def test_it_climbs_every_step_up_to_its_step_height_and_no_other(seed, cut, stride, fall):
    rng, stage = np.random.default_rng(seed), random_stage(seed)
    height = rng.choice([0.05, 0.25, 0.7])
    heights = np.cumsum([0, 0, height, 1e-3, rng.uniform(0, height), height, 0, 0, 1.05 * height + 0.01, 0])
    add_ground(stage, level(heights), cut)
    ids = one_of_each(stage, (1, 0.5))
    options = {"step_height": height * stage.scale, "max_slope": 0.1, "snap": 0.1 * stage.scale * (fall == 0)}
    for frame in range(int(7.5 / stride) + 2):
        slide = stage.slide(ids, (stride, fall), **options)
        if (frame + 1) * stride < 6.4:
            assert not slide.on_wall.any()
            assert stage.plain(slide.moved)[:, 0] == near([stride] * len(ids), 2e-3 + 0.01 * stride)
    if fall:  # or a round foot would slide up over the edge
        assert (slide.on_floor & slide.on_wall).all()
        assert stage.position(ids)[:, 1] == near([heights[7] + 0.5] * len(ids), 1e-3)


@fewer
@given(seeds, cuts, st.sampled_from([0.03, 0.1, 0.5]), st.sampled_from([0.3, 0.6]))
def test_a_step_is_measured_from_the_ramp_at_its_foot(seed, cut, stride, slope):
    stage, left = random_stage(seed), np.array([0, 0, slope, 2 * slope + 0.25, 2 * slope + 0.25, 9])
    add_ground(stage, Ground(left, left + slope * np.array([0, 1, 1, 0, 0, 0]), -2), cut)
    ids = one_of_each(stage, (0.5, 0.5))
    for _ in range(int(7 / stride)):
        stage.slide(ids, (stride, -0.02), step_height=0.25 * stage.scale, snap=0.25 * stage.scale)
    assert (stage.position(ids)[:, 0] > 4.4).all()


@everywhere
@every_mover
@pytest.mark.parametrize("rise, climbs", [(0.25, True), (0.27, False)])
def test_it_climbs_stairs_whose_treads_are_narrower_than_its_foot(setting, shape, rise, climbs):
    stage = Stage(**setting)
    stage.floor()
    stage.boxes([(6 + 0.25 * k, rise * (k + 0.5)) for k in range(8)], (5, rise / 2), static=True)
    hero = add_mover(stage, shape, (0, 0.5), **HERO)
    for _ in range(120):
        stage.slide(hero, (0.05, -0.02), step_height=0.25 * stage.scale, max_slope=0.5)
    assert stage.position(hero)[1] == near(0.5 + 8 * rise * climbs, 1e-3)


@everywhere
@every_mover
def test_it_can_rest_half_way_up_a_step(setting, shape):
    stage = Stage(**setting)
    add_ground(stage, level([0, 0, 0.4, 0.4]), "tiles")
    hero, height = add_mover(stage, shape, (1, 0.5), **HERO), 0.4 * stage.scale
    for _ in range(30):
        for stride in (0.04, 0):
            stage.slide(hero, (stride, -0.1), step_height=height)
        slide = stage.slide(hero, (0, -0.1), step_height=height)
        assert slide.on_floor[0]
        assert stage.plain(slide.moved[0]) == near((0, 0), 1e-3)


def test_a_step_needs_headroom_and_a_floor_to_start_from():
    world = World()
    world.add_boxes([(0, -1), (6, 0), (6, 2.4), (26, 0)], [(9, 1), (2, 0.3), (2, 0.2), (2, 0.3)], static=True)
    heroes = world.add_boxes([(3, 1), (23, 1.1)], (0.5, 1), mass=np.inf)
    slide = world.move_and_slide(heroes, (1, -0.01), step_height=0.5)
    assert slide.on_wall.all()
    assert slide.moved[:, 0] == near([0.5, 0.5])


@fewer
@given(seeds, cuts, st.sampled_from([0, -0.01, -1]))
def test_constant_speed_covers_the_same_distance_on_any_slope(seed, cut, fall):
    rng, stage = np.random.default_rng(seed), random_stage(seed)
    heights = rng.uniform(-0.9, 0.9) * np.arange(13)
    add_ground(stage, Ground(heights[:-1], heights[1:], -13), cut)
    ids = one_of_each(stage, (6, heights[6] + 2))
    stage.slide(ids, (0, -9))
    for stride in rng.uniform(-0.4, 0.4, 10):
        slide = stage.slide(ids, (stride, fall), constant_speed=True, snap=0.3 * stage.scale)
        assert slide.on_floor.all()
        assert stage.plain(slide.moved) == near(
            [stride * np.array([1, heights[1]]) / np.hypot(1, heights[1])] * 7, 1e-3
        )


@fewer
@given(seeds, cuts)
def test_the_floor_is_the_body_under_its_feet(seed, cut):
    ground, stage = random_ground(seed), random_stage(seed)
    add_ground(stage, ground, cut)
    ids = one_of_each(stage, (12, ground.top(12) + 0.6))
    for frame in range(20):
        slide = stage.slide(ids, (0.2, 0.3 if frame % 7 == 6 else -0.5))
        assert ((slide.floor >= 0) == slide.on_floor).all()
        assert np.hypot(*slide.floor_normals.T) == near(slide.on_floor)
        assert (stage.plain(slide.floor_normals)[slide.on_floor, 1] * stage.scale > 0.7).all()
        gaps = (
            stage.world.bounds(slide.floor[slide.on_floor])
            - stage.world.bounds(ids[slide.on_floor])[:, [2, 3, 0, 1]]
        )
        assert (gaps * (1, 1, -1, -1) < 0.3 * stage.scale).all()


@fewer
@given(seeds, cuts, st.integers(1, 6), st.sampled_from(MOVERS))
def test_it_pushes_a_row_of_crates_up_to_a_wall(seed, cut, count, shape):
    stage = random_stage(seed, gravity=(0, -10))
    add_ground(stage, level([0] * 12 + [3]), cut)
    crates = stage.boxes([(2 + 1.1 * k, 0.45) for k in range(count)], (0.45, 0.45), friction=0.5)
    hero = add_mover(stage, shape, (0.8, 0.5), mass=np.inf)
    for _ in range(60):
        stage.run(1)
        slide = stage.slide(hero, (0.2, -0.05), push=True)
        if stage.position(crates[-1])[0] < 11.5:
            assert not slide.on_wall[0]
            assert stage.plain(slide.moved[0]) == near((0.2, 0), 0.01)
    assert slide.on_wall[0]
    assert slide.indices[0] == crates[0]
    assert stage.position(crates[::-1]).reshape(-1, 2) == near(
        [(11.55 - 0.9 * k, 0.45) for k in range(count)], 0.02
    )


@fewer
@given(seeds, cuts, st.integers(2, 4), st.sampled_from([0.01, 0.3]))
def test_it_pushes_a_stack_of_crates_up_a_ramp(seed, cut, count, slope):
    stage, heights = random_stage(seed), slope * np.maximum(np.arange(13.0) - 4, 0)
    add_ground(stage, Ground(heights[:-1], heights[1:], -2), cut)
    stage.boxes([(2 + 0.1 * k, 0.2 + 0.4 * k) for k in range(count)], (0.7, 0.2))
    hero = add_mover(stage, "box", (0.5, 0.5), mass=np.inf)
    for _ in range(40):
        stage.slide(hero, (0.2, -0.05), push=True)
    assert stage.position(hero)[0] > 7
    assert stage.world.collide().depths.max() < 1e-3 * stage.scale


def test_only_dynamic_bodies_that_are_no_heavier_are_pushed():
    world = World()
    places = np.array([(0, 3 * k) for k in range(5)])
    heroes = world.add_boxes(places, 1, mass=[5, 5, 5, np.inf, np.inf])
    crates = world.add_boxes(places + np.array([3, 0]), 1, mass=[1, 5, 6, np.inf, 1], static=[0, 0, 0, 0, 1])
    assert world.move_and_slide(heroes, (2, 0), (0, 0)).moved[:, 0].tolist() == [1] * 5
    assert world.move_and_slide(heroes, (2, 0), (0, 0), push=True).moved[:, 0].tolist() == [2, 2, 0, 0, 0]
    assert world.position[crates, 0].tolist() == [5, 5, 3, 3, 3]
    assert world.query((5.5, 0)).indices.tolist() == [crates[0]]
    assert not world.velocity[:].any()


@given(seeds, st.sampled_from([(0, 0), (0, 1)]))
def test_pushing_puts_nothing_inside_anything(seed, up):
    rng, world = np.random.default_rng(seed), World()
    solid = np.pad(rng.random((7, 7)) < 0.15, 1, constant_values=True)
    spots = rng.permutation(np.argwhere(~solid)[:, ::-1] + 0.5)
    world.add_tiles(solid, 1)
    ids = rng.permutation(np.r_[world.add_circles(spots[:12], 0.4), world.add_boxes(spots[12:24], 0.4)])
    for _ in range(8):
        world.move_and_slide(ids[:8], rng.normal(0, 0.6, (8, 2)), up, push=True, step_height=0.3, snap=0.3)
        assert world.collide().depths.max(initial=0) < 1e-3


def test_a_character_rides_another_that_moves_in_the_same_call():
    world = World()
    heroes = world.add_boxes([(0, 0), (0, 2)], 1, mass=np.inf)
    for _ in range(4):
        world.move_and_slide(heroes, [(1, 0), (0, -1)])
    assert world.position[heroes].tolist() == [[4, 0], [3, 2]]


@given(seeds, st.sampled_from([5, 400]))
def test_triggers_are_those_that_its_path_touches(seed, count):
    rng, world = np.random.default_rng(seed), World()
    world.add_boxes((0, -1), (99, 1), static=True)
    centres, layers = rng.uniform((-6, 0), (6, 5), (count, 2)), rng.choice([1, 1, 4], count)
    coins = world.add_circles(centres, 0.2, trigger=True, static=rng.random(count) < 0.5, layer=layers)
    starts = rng.uniform((-5, 0.5), (5, 4), (9, 2))
    wishes = rng.normal(0, 3, (9, 2)) * rng.choice([0, 0.1, 1], (9, 1))
    heroes = world.add_circles(starts, 0.5, **HERO)
    triggers = world.move_and_slide(heroes, wishes).triggers
    for start, wish, end, found in zip(starts, wishes, world.position[heroes], triggers, strict=True):
        landing = start + wish * min((start[1] - 0.5) / max(-wish[1], 1e-99), 1)
        gaps = shapely.distance(shapely.linestrings([start, landing, end]), shapely.points(centres))
        assert found.tolist() == coins[(gaps <= 0.7) & (layers == 1)].tolist()
    assert triggers.sum(np.ones(len(world))).tolist() == triggers.counts.tolist()


def test_a_result_is_its_own_and_pickles():
    world = World()
    floor = world.add_boxes((0, -1), (9, 1), static=True)
    coin = world.add_circles((2, 1), 0.1, trigger=True)
    hero = world.add_boxes((0, 1), 1)
    slide = world.move_and_slide(hero, (5, -1))
    world.move_and_slide(hero, (0, 1))
    for each in (pickle.loads(pickle.dumps(slide)), slide):
        assert (each.floor.tolist(), each.floor_normals.tolist()) == (floor.tolist(), [[0, 1]])
        assert (each.moved.tolist(), each.triggers[0].tolist()) == ([[5, 0]], coin.tolist())
    nobody = world.move_and_slide([], (1, 0))
    assert (nobody.floor_normals.shape, nobody.on_ceiling.shape, len(nobody.triggers)) == ((0, 2), (0,), 0)


@pytest.mark.parametrize(
    "wish, options, error, words",
    [
        ((1, 0), {"step_height": -1}, ValueError, "step_height"),
        ((1, 0), {"step_height": np.nan}, ValueError, "step_height"),
        ((1, 0), {"push": [True, False]}, ValueError, "push"),
        ((1, 0), {"constant_speed": "yes"}, TypeError, "constant_speed"),
        (np.array([(1, 0), (np.nan, 0)]), {}, ValueError, "displacement row 1"),
        (np.zeros((3, 2)), {}, ValueError, "displacement"),
    ],
)
def test_a_bad_argument_changes_nothing(wish, options, error, words):
    world = World()
    heroes = world.add_circles([(0, 0), (5, 0)], 1)
    before = snapshot(world)
    for _ in range(2):
        with pytest.raises(error, match=words):
            world.move_and_slide(heroes, wish, **options)
    assert snapshot(world) == before
    assert world.move_and_slide(heroes, (1, 0)).moved.tolist() == [[1, 0]] * 2


def test_an_up_that_is_changed_in_place_is_read_again():
    world, up = World(), [0, 1]
    world.add_boxes((0, -1), (9, 1), static=True)
    hero = world.add_boxes((0, 1), 1)
    assert world.move_and_slide(hero, (0, -DT), up).on_floor[0]
    up[1] = -1
    assert world.move_and_slide(hero, (0, -DT), up).on_ceiling[0]


def test_an_interrupted_crowd_on_one_spawn_point_changes_nothing(monkeypatch):
    world = World()
    heroes = world.add_circles(np.zeros((1000, 2)), 1, mass=np.inf)
    before, prepare, pauses = snapshot(world), world._store.prepare, []

    def interrupt(*arguments):
        pauses.append(prepare(*arguments))
        if len(pauses) == 2:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(world._store, "prepare", interrupt)
        world.move_and_slide(heroes, (0.1, 0))
    assert snapshot(world) == before
    assert world.move_and_slide(heroes, (0.1, 0)).moved[0] == near((2.1, 0))
