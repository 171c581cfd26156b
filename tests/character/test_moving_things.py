"""Characters among lifts, stacks, belts, turning platforms, crowds and bodies that rotate."""

import copy
import itertools

import numpy as np
import pytest
from motion_scenes import DT, Stage, every_shape, everywhere, near

from mini2d import World


def sunflower(count, spacing, first):
    turns = np.arange(first, first + count)
    return spacing * np.sqrt(turns)[:, None] * np.c_[np.cos(2.4 * turns), np.sin(2.4 * turns)]


@pytest.mark.parametrize("kinds", ["".join(kinds) for kinds in itertools.product("hc", repeat=3)][:-1])
@pytest.mark.parametrize("order", [1, -1], ids=["bottom first", "top first"])
@pytest.mark.parametrize("velocity", [(0, 90), (0, -30), (20, 30)])
def test_a_stack_of_heroes_and_crates_rides_a_lift(kinds, order, velocity):
    world, is_hero = World((0, -980)), np.array([kind == "h" for kind in kinds])
    lift = world.add_boxes((0, -8), (40, 8), mass=np.inf, friction=1)
    masses = np.where(is_hero, np.inf, 1)
    stack = world.add_boxes([(0, 10), (0, 30), (0, 50)], 10, mass=masses, friction=~is_hero * 1.0)
    for frame in range(70):
        world.velocity[lift] = np.multiply(velocity, np.clip(frame / 10 - 1, 0, 1))
        world.step(DT)
        slide = world.move_and_slide(stack[is_hero][::order], (0, -0.3))
        assert not slide.crushed.any()
    assert slide.on_floor.all()
    assert world.position[stack] - world.position[lift] == near([(0, 18), (0, 38), (0, 58)], 0.5)


@pytest.mark.parametrize("kinds", ["ch", "cch", "chc", "hch"])
def test_a_stack_rides_a_lift_that_is_written(kinds):
    world, is_hero = World((0, -980)), np.array([kind == "h" for kind in kinds])
    lift, places = (
        world.add_boxes((0, -8), (40, 8), mass=np.inf),
        [(0, 10 + 20 * k) for k in range(len(kinds))],
    )
    stack = world.add_boxes(places, 10, mass=np.where(is_hero, np.inf, 1))
    for frame in range(50):
        world.position[lift] += 0, 3 * (frame >= 10)
        world.step(DT)
        world.move_and_slide(stack[is_hero], (0, -0.3))
    assert world.position[stack] - (0, 120) == near(places, 0.5)


@everywhere
@every_shape
@pytest.mark.parametrize("order", [1, -1])
def test_heroes_that_slide_in_calls_of_their_own_ride_a_lift(setting, shape, order):
    stage = Stage(**setting)
    lift = stage.boxes((0, -1), (3, 1), mass=np.inf, velocity=(0, 4))
    pair = stage.body(shape, (0, 0.5), mass=np.inf), stage.boxes((0, 1.5), (0.5, 0.5), mass=np.inf)
    for _ in range(30):
        for hero in pair[::order]:
            assert stage.slide(hero, (0, -0.01)).on_floor[0]
        assert stage.position(np.concatenate(pair)) - stage.position(lift) == near([(0, 1.5), (0, 2.5)], 1e-3)
        stage.run(1)


@everywhere
@pytest.mark.parametrize("height", [0.3, 1.2], ids=["short", "tall"])
def test_a_pushed_crate_takes_along_what_lies_on_it(setting, height):
    stage = Stage(**setting, gravity=(0, -10))
    stage.floor()
    crates = stage.boxes(
        [(2, 0.5), (3, 0.5), (2.3, 1.1), (2.5, 1.5)], [(0.5, 0.5)] * 2 + [(0.8, 0.1), (0.3, 0.3)]
    )
    rider, hero = stage.boxes([(2.5, 2), (1, height)], [(0.2, 0.2), (0.5, height)], mass=np.inf)
    load = np.r_[crates, rider]
    before = stage.position(load)
    for _ in range(40):
        stage.run(1)
        stage.slide([rider, hero], [(0, -0.05), (0.1, -0.05)], push=True)
    assert stage.position(load) - before == near([(4, 0)] * 5, 0.03)


def test_a_wall_scrapes_the_load_off_a_pushed_crate():
    world = World()
    world.add_boxes([(0, -1), (6, 4)], [(20, 1), (1, 1.5)], static=True)
    crates = world.add_boxes([(2, 1), (2, 3)], 1)
    hero = world.add_boxes((0, 0.5), (1, 0.5), mass=np.inf)
    assert world.move_and_slide(hero, (3, -0.1), push=True).moved == near([(3, 0)])
    assert world.position[crates] == near([(5, 1), (4, 3)])


def test_it_pushes_through_a_horde_that_presses_on_it():
    world = World()
    hero, foes = world.add_circles((0, 0), 10, mass=np.inf), world.add_circles(sunflower(100, 9.5, 4), 8)
    for frame in range(180):
        aims = world.position[hero] - world.position[foes]
        world.velocity[foes] = 60 * aims / np.hypot(*aims.T)[:, None]
        world.step(DT)
        world.move_and_slide(hero, (2 * (frame >= 60), 0), (0, 0), push=True)
    assert world.position[hero][0] == near((240, 0), 10)


@pytest.mark.parametrize(("room", "way"), [(9, 0.5), (0.2, 0.2)])
def test_a_long_row_gives_way_as_far_as_it_has_room(room, way):
    world, places = World(), np.array([(2.0 * k, 0) for k in range(401)])
    ids = world.add_boxes(places, 1, mass=np.r_[np.inf, np.ones(400)])
    world.add_boxes((802 + room, 0), 1, static=True)
    world.move_and_slide(ids[0], (0.5, 0), (0, 0), push=True)
    assert world.position[ids] - places == near(np.tile((way, 0), (401, 1)))


def test_a_pushed_sledge_takes_along_all_that_lies_on_it():
    world = World()
    world.add_boxes((0, -1), (900, 1), static=True)
    hero = world.add_boxes((-1, 0.5), 0.5, mass=np.inf)
    world.add_boxes((300, 0.5), (300.5, 0.5))
    places = np.array([(2.0 * k + 1, y) for k in range(300) for y in (1.5, 2.5)])
    parcels = world.add_boxes(places, 0.5)
    world.move_and_slide(hero, (0.25, -0.1), push=True)
    assert world.position[parcels] - places == near(np.tile((0.25, 0), (600, 1)))


@everywhere
@pytest.mark.parametrize("static", [False, True])
def test_a_belt_carries_it_for_the_time_that_steps_take(setting, static):
    stage = Stage(**setting)
    handedness = np.linalg.det(stage.turn)
    belt = {"surface_speed": 3 * stage.scale * handedness, "static": static, "mass": np.inf}
    stage.boxes([(x, -0.5) for x in range(9)], (0.5, 0.5), **belt)
    stage.boxes((6, 1), (0.5, 1), static=True)
    hero = stage.boxes((0, 0.5), (0.5, 0.5), mass=np.inf)
    stage.slide(hero, (0, -0.1))
    elapsed = 0
    for seconds in (0.004, 0.05, 0.02, 0.1, 0.001) * 4:
        elapsed += DT * len(stage.world.advance(seconds).steps)
        for _ in range(2):
            stage.slide(hero, (0, -0.1))
        assert stage.position(hero) == near((3 * elapsed, 0.5))
    stage.run(100)
    assert not stage.slide(hero, (0, -0.1)).crushed[0]
    assert stage.position(hero) == near((5, 0.5))


def test_a_belt_carries_it_up_a_slope():
    world = World()
    world.add_boxes((0, 0), (20, 1), angle=0.4, static=True, surface_speed=6)
    hero = world.add_circles((0, 3), 1, mass=np.inf)
    world.move_and_slide(hero, (0, -5))
    world.step(0.5)
    assert world.move_and_slide(hero, (0, -0.1)).moved[0] == near(3 * np.array([np.cos(0.4), np.sin(0.4)]))


@every_shape
@pytest.mark.parametrize("turn", [0.01, -0.01])
def test_it_keeps_its_place_on_a_plank_that_turns(shape, turn):
    stage = Stage()
    world, plank = stage.world, stage.boxes((0, 0), (9, 0.1), mass=np.inf)
    hero = stage.body(shape, (6, 0.6), mass=np.inf)
    stage.slide(hero, (0, -0.01))
    for _ in range(50):
        world.angle[plank] += turn
        assert stage.slide(hero, (0, -0.001)).on_floor[0]
    along = stage.position(hero) @ (np.cos(50 * turn), np.sin(50 * turn))
    assert along == near(6, 0.3)


def test_a_drum_takes_it_round_and_a_copy_goes_on_the_same():
    world = World()
    drum, hero = world.add_circles((0, 0), 10, mass=np.inf), world.add_boxes((0, 11), (0, 1), mass=np.inf)
    world.move_and_slide(hero, (0, -0.1))
    for _ in range(30):
        world.angle[drum] -= 0.01
        twin = copy.copy(world)
        assert twin.move_and_slide(hero, (0, -0.1)).moved.tolist() == (
            world.move_and_slide(hero, (0, -0.1)).moved.tolist()
        )
    assert world.position[hero][0] == near((10 * np.sin(0.3), 10 * np.cos(0.3) + 1), 1e-3)


@every_shape
@pytest.mark.parametrize("speed", [40, 70, 130, 500])
@pytest.mark.parametrize("one_way", [(0, 0), (0, 1)])
def test_a_fast_thin_lift_does_not_pass_it(shape, speed, one_way):
    stage = Stage()
    lift = stage.boxes((0, -3), (2, 0.01), mass=np.inf, velocity=(0, speed), one_way=one_way)
    hero = stage.body(shape, (0, 0), mass=np.inf)
    for _ in range(8):
        slide = stage.slide(hero, (0, -0.01))
        stage.run(1)
    slide = stage.slide(hero, (0, -0.01))
    assert slide.floor[0] == lift[0]
    assert stage.position(hero) - stage.position(lift) == near((0, 0.51))


def test_a_fast_press_crushes_it_and_a_fast_one_way_body_passes():
    world = World()
    world.add_boxes((0, -1), (50, 1), static=True)
    world.add_boxes([(0, 4), (9, 4)], (2, 0.01), mass=np.inf, velocity=(0, -400), one_way=[(0, 0), (0, 1)])
    heroes = world.add_boxes([(0, 1), (9, 1), (20, 1)], 1, mass=np.inf)
    world.move_and_slide(heroes, (0, -0.1))
    world.step(DT)
    slide = world.move_and_slide(heroes, (0, -0.1))
    assert slide.crushed.tolist() == [True, False, False]
    assert not slide.moved.any()


@everywhere
@pytest.mark.parametrize("half_size", [(0, 0), (0.4, 0), (0, 0.5)])
def test_a_point_or_a_line_stays_on_the_floor_without_a_push(setting, half_size):
    stage = Stage(**setting)
    stage.floor()
    hero = stage.boxes((0, 2), half_size, mass=np.inf)
    for move in [(0, -9), (0, 0), (1e-3, 0), (0, 0)]:
        assert stage.slide(hero, move).on_floor[0]


@pytest.mark.parametrize("radius", [0, 0.5], ids=["box", "round"])
@pytest.mark.parametrize("lever", [-3, 0, 3])
def test_a_push_off_centre_turns_a_body_that_rotates(radius, lever):
    """A push at the lever r turns it by r / (gyration + r²) for each unit of travel."""
    world = World()
    plank = world.add_boxes((1, 0), (0.5, 4), rotates=True)
    hero = world.add_boxes((0, lever), 0.5 - radius, radius=radius, mass=np.inf)
    assert world.move_and_slide(hero, (0.01, 0), (0, 0), push=True).moved == near([(0.01, 0)])
    arm, gyration = lever - np.sign(lever) * (0.5 - radius), (0.5**2 + 4**2) / 3
    assert world.angle[plank] == near([-0.01 * arm / (gyration + arm**2)])
    assert world.position[plank, 0] == near([1 + 0.01 * gyration / (gyration + arm**2)])
    for _ in range(100):
        world.move_and_slide(hero, (0.05, 0), (0, 0), push=True)
        assert world.collide().depths.max(initial=0) < 0.01
    assert world.position[hero, 0] > 4.5
    assert not world.velocity[:].any()


def test_a_pushed_ball_rolls_and_a_pushed_crate_stays_flat():
    world = World()
    world.add_boxes((0, -1), (50, 1), static=True, friction=0.5)
    ball = world.add_circles((3, 2), 2, rotates=True, friction=0.5)
    crate = world.add_boxes((23, 2), 2, rotates=True, friction=0.5)
    heroes = world.add_boxes([(0, 2), (20, 0.5)], [(1, 2), (1, 0.5)], mass=np.inf)
    for _ in range(10):
        world.move_and_slide(heroes, (0.2, -0.1), push=True)
    assert world.angle[np.r_[ball, crate]] == near([-1, 0])
    assert world.position[np.r_[ball, crate]] == near([(5, 2), (25, 2)])


@every_shape
def test_it_rides_a_platform_that_a_step_turns(shape):
    stage = Stage()
    plank = stage.boxes((0, 0), (9, 0.1), mass=np.inf, angular_velocity=-0.5, velocity=(1, 0))
    hero = stage.body(shape, (6, 0.6), mass=np.inf)
    began = 0
    for _ in range(60):
        assert stage.slide(hero, (0, -0.001)).floor[0] == plank[0]
        began += len(stage.world.step(DT).began)
    stage.slide(hero, (0, -0.001))
    assert began == 1
    assert (stage.position(hero) - (1, 0)) @ (np.cos(0.5), -np.sin(0.5)) == near(6, 0.3)


@pytest.mark.parametrize("radius", [0, 10], ids=["box", "round"])
def test_it_pushes_a_hinged_door_open(radius):
    world = World()
    post = world.add_circles((30, 0), 2, static=True)
    door = world.add_boxes((30, 40), (2, 40), rotates=True, angular_damping=5)
    world.joints.add_revolute(post, door, (30, 0))
    hero = world.add_boxes((0, 55), 10 - radius, radius=radius, mass=np.inf)
    for _ in range(90):
        world.step(DT)
        hinge = world.position[door][0] + 40 * np.array(
            [np.sin(world.angle[door][0]), -np.cos(world.angle[door][0])]
        )
        assert np.hypot(*hinge - (30, 0)) < 2
        world.move_and_slide(hero, (1.5, 0), (0, 0), push=True)
    assert world.position[hero][0] == near((135, 55), 12)
    assert world.angle[door][0] < -0.8


def test_it_pushes_a_stack_that_rotates_over_tiles():
    stage = Stage(gravity=(0, -10))
    stage.tiles(20, friction=0.6)
    crates = stage.boxes([(1.5, 0.5), (1.6, 1.5)], (0.5, 0.5), rotates=True, friction=0.6)
    hero = stage.body("capsule", (0, 0.5), mass=np.inf)
    stage.run(60)
    for _ in range(100):
        stage.run(1)
        slide = stage.slide(hero, (0.1, -0.05), push=True)
        assert not (slide.on_wall[0] or slide.crushed[0])
    assert stage.position(crates) == near([(10.8, 0.5), (10.9, 1.5)], 0.05)
    assert stage.world.angle[crates] == near([0, 0], 0.02)


def test_it_walks_over_a_bridge_of_planks():
    world = World((0, -10))
    banks = world.add_boxes([(-2, -0.1), (10, -0.1)], (2, 0.1), static=True)
    planks = world.add_boxes([(x + 0.5, -0.1) for x in range(8)], (0.5, 0.1), rotates=True, damping=2)
    chain = np.r_[banks[0], planks, banks[1]]
    world.joints.add_revolute(chain[:-1], chain[1:], [(x, -0.1) for x in range(9)])
    hero = world.add_capsules((-2, 0.3), (-2, 0.9), 0.3, mass=np.inf)
    for _ in range(250):
        world.step(DT)
        slide = world.move_and_slide(hero, (0.05, -0.05), snap=0.2)
        assert slide.on_floor[0] and not slide.crushed[0]
    assert world.position[hero][0] == near((10.5, 0.6), 0.3)


def test_a_crate_that_sleeps_on_its_head_falls_when_it_walks_off():
    stage = Stage(gravity=(0, -10))
    stage.floor()
    hero, crate = stage.boxes([(0, 0.5), (0, 1.5)], (0.5, 0.5), mass=[np.inf, 1])
    for frame in range(200):
        stage.run(1)
        stage.slide(hero, (0.1 * (frame >= 120), -0.05))
    assert stage.position(crate) == near((0, 0.5), 0.01)
