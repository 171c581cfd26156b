"""`World.move_and_slide`."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from motion_scenes import DT, Stage, every_shape, everywhere, lattice, near

from mini2d import ANY_ARENA, World


def flags(slide):
    kinds = {"floor": slide.on_floor, "wall": slide.on_wall, "ceiling": slide.on_ceiling}
    return {kind for kind, flag in kinds.items() if flag[0]}


def ramp(stage, degrees):
    """A slope that rises from the origin toward +x."""
    rise = 50 * np.tan(np.radians(degrees))
    return stage.polygon((0, 0), [(0, 0), (50, 0), (50, rise)], static=True)


@everywhere
@pytest.mark.parametrize(
    "wish, end, met, normal",
    [
        ((1, 1), (1, 1), set(), (0, 0)),
        ((1, -9), (1, -2), {"floor"}, (0, 1)),
        ((1, 9), (1, 2), {"ceiling"}, (0, -1)),
        ((-9, 1), (-2, 1), {"wall"}, (1, 0)),
        ((900, -1000), (2, -2), {"floor", "wall"}, (-1, 0)),
    ],
)
def test_a_room(setting, wish, end, met, normal):
    stage = Stage(**setting)
    stage.boxes([(-3, 0), (3, 0), (0, -3), (0, 3)], [(0.5, 4)] * 2 + [(4, 0.5)] * 2, static=True)
    hero = stage.boxes((0, 0), (0.5, 0.5), velocity=(7, 7))
    slide = stage.slide(hero, wish)
    assert stage.position(hero) == near(end)
    assert stage.plain(slide.moved[0]) == near(end)
    assert stage.plain(slide.normals[0]) * stage.scale == near(normal)
    assert flags(slide) == met
    assert slide.found.tolist() == [bool(met)]
    assert stage.velocity(hero) == near((7, 7))


@everywhere
@every_shape
@pytest.mark.parametrize("sunk", [0, 0.03])
@pytest.mark.parametrize("side", [1, -1], ids=["floor", "ceiling"])
def test_nothing_catches_on_seams(setting, shape, sunk, side):
    stage = Stage(**setting)
    stage.tiles(400, arena=ANY_ARENA)
    speeds = np.concatenate([np.geomspace(0.003, 19, 17), [0.1, 0.5, 1]])
    height = 0.5 if side > 0 else -2.5
    ids = [stage.body(shape, (0.2, height - side * sunk), arena=arena)[0] for arena in range(20)]
    for press in [0, 0.01, 0.5, 5] * 5:
        slide = stage.slide(ids, np.column_stack([speeds, np.full(20, -side * press)]))
        assert not slide.on_wall.any()
        assert slide.on_floor.tolist() == [side > 0] * 20
    assert stage.position(ids) == near([(0.2 + 20 * speed, height) for speed in speeds], 1e-4)


def test_landing_exactly_on_the_corner_of_a_seam():
    for order in (1, -1):
        world = World()
        world.add_boxes([(8, 8), (24, 8)][::order], 8, static=True)
        slide = world.move_and_slide(world.add_boxes((8, 24), 4), (8, -8))
        assert slide.moved.tolist() == [[8, -4]]
        assert flags(slide) == {"floor"}


def test_a_corridor_of_exactly_its_height():
    world = World()
    world.add_boxes([(0.1 * x, y) for x in range(50) for y in (-0.1, 0.1)], 0.05, static=True)
    assert world.move_and_slide(world.add_boxes((0, 0), 0.05), (4, -1)).moved == near([(4, 0)])


@everywhere
@every_shape
def test_it_stands_on_a_slope_and_walks_up_and_down_it(setting, shape):
    stage = Stage(**setting)
    ramp(stage, 30)
    hero = stage.body(shape, (20, 15))
    assert flags(stage.slide(hero, (0, -9))) == {"floor"}
    assert stage.position(hero)[0] == near(20)
    for run in (0, 1, -1):
        slide = stage.slide(hero, (run, -0.9))
        assert flags(slide) == {"floor"}
        assert stage.plain(slide.moved[0]) == near(run * np.array([0.75, 0.75 / np.sqrt(3)]))


@everywhere
@every_shape
@pytest.mark.parametrize("order", [1, -1])
def test_a_steep_slope_is_a_wall(setting, shape, order):
    stage = Stage(**setting)
    for add in [stage.floor, lambda: ramp(stage, 60)][::order]:
        add()
    hero = stage.body(shape, (5, 12))
    assert flags(stage.slide(hero, (0, -5))) == {"wall"}
    assert stage.position(hero)[0] < 5
    stage.slide(hero, (0, -50))
    for _ in range(5):
        slide = stage.slide(hero, (1, -0.1))
    assert flags(slide) == {"floor", "wall"}
    assert stage.position(hero)[1] == near(0.5)
    assert flags(stage.slide(hero, (1, -0.1), max_slope=1.1)) == {"floor"}
    assert stage.position(hero)[1] > 0.8


@everywhere
@every_shape
@pytest.mark.parametrize("stride", [0.05, 0.7, 9])
def test_it_walks_from_a_floor_onto_a_ramp(setting, shape, stride):
    stage = Stage(**setting)
    stage.floor()
    ramp(stage, 20)
    hero = stage.body(shape, (-1, 0.5))
    for _ in range(int(3 / stride) + 1):
        assert flags(stage.slide(hero, (stride, -0.1))) == {"floor"}
    assert stage.position(hero)[0] > 1.5


def test_without_an_up_everything_is_a_wall_to_slide_along():
    stage = Stage()
    ramp(stage, 45)
    hero = stage.circles((10, 10 + np.sqrt(0.5)), 0.5)
    slide = stage.world.move_and_slide(hero, (0, -2), up=(0, 0))
    assert slide.moved == near([(-1, -1)])
    assert flags(slide) == {"wall"}


def test_snap_keeps_it_on_the_way_down_but_not_in_a_jump_or_a_fall():
    stage = Stage()
    ramp(stage, 30)
    hero = stage.circles((20, 12.5), 0.5)
    assert flags(stage.slide(hero, (0, -0.01), snap=1)) == set()
    stage.slide(hero, (0, -1))
    assert all(flags(stage.slide(hero, (-1, -0.01), snap=1)) == {"floor"} for _ in range(5))
    assert flags(stage.slide(hero, (0, 0.1), snap=1)) == set()


@everywhere
@pytest.mark.parametrize("degrees", [2, 20, 80])
def test_it_stops_in_a_wedge(setting, degrees):
    stage, angle = Stage(**setting), np.radians(degrees)
    stage.floor()
    stage.polygon((0, 0), [(0, 0), (-99 * np.cos(angle), 99 * np.sin(angle))], static=True)
    hero = stage.circles((-40, 0.6), 0.5)
    for _ in range(3):
        stage.slide(hero, (100, 0))
        assert stage.position(hero) == near((-0.5 / np.tan(angle / 2), 0.5), 1e-3)


@everywhere
@every_shape
@pytest.mark.parametrize("start", [(0.02, 0.3), (0.02, -0.1), (0.5, -0.6)])
def test_starting_in_a_tiled_floor_lifts_it_out(setting, shape, start):
    stage = Stage(**setting)
    stage.tiles(5)
    hero = stage.body(shape, start)
    assert flags(stage.slide(hero, (0, 0))) == {"floor"}
    assert stage.position(hero) == near((start[0], 0.5), 1e-4)


def test_starting_in_a_corner_leaves_both_sides_and_moves_on():
    stage = Stage()
    stage.floor()
    stage.boxes((-1, 5), (1, 5), static=True)
    hero = stage.boxes((0.3, 0.4), (0.5, 0.5))
    assert flags(stage.slide(hero, (1, 1))) == set()
    assert stage.position(hero) == near((1.5, 1.5))


def test_it_is_never_pushed_through_a_wall():
    world = World()
    world.add_boxes((1, 0), (0, 9), static=True)
    world.add_boxes((-1, 0), (0.5, 9), mass=np.inf, velocity=(3, 0))
    hero = world.add_boxes((0.5, 0), 0.5, mass=np.inf)
    for _ in range(25):
        world.step(DT)
        world.move_and_slide(hero, (0, 0))
        assert world.position[hero[0], 0] <= 0.5 + 1e-9


@everywhere
@every_shape
def test_one_way_platforms(setting, shape):
    stage = Stage(**setting)
    stage.boxes([(x, 2) for x in range(-3, 9)], (0.5, 0.1), static=True, one_way=(0, 1))
    hero = stage.body(shape, (0, 0))
    for wish in [(0, 2), (1, 0), (0, -1), (0, 3)]:
        assert flags(stage.slide(hero, wish)) == set()
    for _ in range(4):
        assert flags(stage.slide(hero, (1.1, -5))) == {"floor"}
    assert stage.position(hero) == near((5.4, 2.6))


@everywhere
@pytest.mark.parametrize("velocity", [(3, 0), (0, 20), (-2, -20)])
@pytest.mark.parametrize("one_way", [(0, 0), (0, 1)])
@pytest.mark.parametrize("mass", [np.inf, 1])
def test_it_rides_a_platform(setting, velocity, one_way, mass):
    stage = Stage(**setting, gravity=(0, -10))
    platform = stage.boxes((0, -0.1), (2, 0.1), mass=np.inf, velocity=velocity, one_way=one_way)
    hero = stage.boxes((0, 0.5), (0.5, 0.5), mass=mass)
    stage.slide(hero, (0, -0.01))
    for _ in range(60):
        stage.run(1)
        assert flags(stage.slide(hero, (0.01, -0.01))) == {"floor"}
        stage.world.velocity[hero] = 0
    assert stage.position(hero) - stage.position(platform) == near((0.6, 0.6), 1e-3)


def test_a_rising_one_way_lift_catches_it():
    stage = Stage()
    lift = stage.boxes((0, -3), (2, 0.1), mass=np.inf, velocity=(0, 13), one_way=(0, 1))
    hero = stage.boxes((0, 0), (0.5, 0.5), mass=np.inf)
    for _ in range(30):
        stage.run(1)
        stage.slide(hero, (0, -0.05))
    assert stage.position(hero) - stage.position(lift) == near((0, 0.6))


def test_a_ride_ends_with_a_jump_a_teleport_or_the_platform():
    world = World()
    platforms = world.add_boxes([(0, -1), (10, -1), (20, -1), (30, -1)], 1, static=True)
    jumper, moved, dropped, rider = heroes = world.add_circles([(0, 1), (10, 1), (20, 1), (30, 1)], 1)
    world.move_and_slide(heroes[::-1], (0, -1))
    world.move_and_slide(jumper, (0, 1))
    world.position[moved] = (10, 50)
    world.position[platforms] += (0.5, 0)
    world.remove(platforms[2])
    assert world.move_and_slide([jumper, moved, dropped, rider], (0, 0)).moved[:, 0].tolist() == [
        0,
        0,
        0,
        0.5,
    ]


def test_it_ignores_triggers_and_what_it_is_masked_from():
    world = World()
    world.add_boxes([(2, 0), (4, 0), (6, 0)], 0.5, trigger=[1, 0, 0], layer=[1, 2, 1], arena=[0, 0, 3])
    crate = world.add_boxes((8, 0), 0.5)
    slide = world.move_and_slide(world.add_circles((0, 0), 0.5, mask=1), (20, 0))
    assert (slide.moved.tolist(), slide.indices.tolist()) == ([[7, 0]], crate.tolist())


@given(st.integers(0, 2**32))
def test_a_crowd_never_overlaps_and_moves_as_one_by_one(seed):
    rng, worlds = np.random.default_rng(seed), (World(), World())
    solid = rng.random((9, 9)) < 0.25
    spots = rng.permutation(np.argwhere(~solid)[:, ::-1] + 0.5)
    angles, wishes = rng.random(5), rng.normal(0, 1, (4, 15, 2)) * 10 ** rng.uniform(-1, 1, (4, 15, 1))
    for world in worlds:
        world.add_boxes(np.argwhere(solid)[:, ::-1] + 0.5, 0.5, static=True)
        circles, boxes = world.add_circles(spots[:5], 0.4), world.add_boxes(spots[5:10], 0.4)
        ids = np.concatenate([circles, boxes, world.add_boxes(spots[10:15], (0.3, 0.2), angle=angles)])
    for wish in wishes:
        slide = worlds[0].move_and_slide(ids, wish, (0, 0))
        assert worlds[0].collide().depths.max(initial=0) < 1e-3
        singly = [
            worlds[1].move_and_slide(body, move, (0, 0)).moved[0]
            for body, move in zip(ids, wish, strict=True)
        ]
        assert slide.moved == near(singly, 1e-3)


def test_thousands_in_one_call():
    world = World()
    world.add_tiles(np.ones((1, 40_000)), 1)
    ids = world.add_capsules(
        [(x + 0.5, 2) for x in range(40_000)], [(x + 0.5, 3) for x in range(40_000)], 0.3
    )
    slide = world.move_and_slide(ids, (0.1, -5))
    assert slide.on_floor.all()
    assert np.abs(slide.moved - (0.1, -0.7)).max() < 1e-9


@everywhere
@every_shape
@pytest.mark.parametrize("roof", [[(0, 0), (4, 4)], [(0, 0), (4, 4), (0, 4)]], ids=["line", "triangle"])
@pytest.mark.parametrize("depth", [0, 1])
def test_the_tip_of_a_wedge_is_no_seam(setting, shape, roof, depth):
    stage = Stage(**setting)
    stage.boxes((5, -depth), (5, depth), static=True)
    stage.polygon((0, 0), roof, static=True)
    hero = stage.body(shape, (5, 0.5))
    assert stage.slide(hero, (-20, 0)).found.all()
    assert stage.position(hero)[0] > 0.5
    assert stage.world.collide().depths.max(initial=0) < 1e-3 * stage.scale


@everywhere
def test_a_valley_is_no_seam(setting):
    stage = Stage(**setting, gravity=(0, -10))
    for side in (-4, 4):
        stage.polygon((0, 0), [(0, 0), (0, -1), (side, -1), (side, 2)], static=True)
    ball = stage.circles((0, 0.7), 0.5)
    stage.run(60)
    assert stage.position(ball) == near((0, 0.5 * np.hypot(1, 0.5)), 1e-3)


@everywhere
@pytest.mark.parametrize("half_size", [(0, 0), (0.4, 0), (0, 0.5)])
@pytest.mark.parametrize("weight", [0, 0.05])
def test_points_and_lines_do_not_catch_on_seams(setting, half_size, weight):
    stage, strides = Stage(**setting), np.geomspace(0.03, 9, 7)
    stage.tiles(100)
    heroes = stage.boxes([(-0.4, half_size[1])] * 7, half_size, layer=2, mask=1)
    for _ in range(10):
        slide = stage.slide(heroes, np.column_stack([strides, np.full(7, -weight)]))
        assert slide.on_floor.all()
        assert not slide.on_wall.any()
    assert stage.position(heroes)[:, 0] == near(10 * strides - 0.4, 1e-4)


@given(st.integers(0, 2**32), st.sampled_from([0, 1e6]), st.sampled_from([(0, 0), (0, 1)]))
def test_nothing_escapes_a_cage_of_lines(seed, origin, up):
    rng, world = np.random.default_rng(seed), World()
    corners = np.array([(-9, -4), (30, -4), (2, 6), (-5, 5)]) + rng.uniform(-0.5, 0.5, (4, 2)) * (seed % 2)
    ends = np.roll(corners, -1, axis=0)
    world.add_capsules(origin + corners, origin + ends, 0, static=True)
    heroes = world.add_circles(origin + lattice(3, 1.0), [0, 1e-9, 0.3] * 3, layer=2, mask=1)
    for _ in range(8):
        aims = rng.choice(corners, 9) - (world.position[heroes] - origin)
        world.move_and_slide(heroes, aims * 10 ** rng.uniform(-1, 4, (9, 1)), up)
        to, sides = world.position[heroes][:, None] - origin - corners, ends - corners
        assert (sides[:, 0] * to[..., 1] - sides[:, 1] * to[..., 0]).min() >= 0


@pytest.mark.parametrize("bystanders", [0, 300])
@pytest.mark.parametrize("together", [False, True])
def test_buried_characters_come_out_clear_of_each_other(bystanders, together):
    world = World()
    world.add_boxes((0, -10), (50, 10), static=True)
    world.add_circles(np.full((bystanders, 2), 1000), 0.1)
    heroes = world.add_circles([(0, -8), (0, -5)], 0.5)[::-1]
    for ids in [heroes] if together else heroes:
        world.move_and_slide(ids, (0, 0))
    assert world.position[heroes] == near([(0, 0.5), (0, 1.5)])


@given(st.integers(0, 2**32), st.sampled_from([1, 3, 20]))
def test_bodies_that_it_cannot_meet_change_nothing(seed, count):
    ends = []
    for crowd in (0, 200):
        rng, world = np.random.default_rng(seed), World()
        world.add_boxes(
            rng.uniform(-9, 9, (60, 2)), rng.uniform(0.1, 2, (60, 2)), static=np.arange(60) < 20, mask=1
        )
        heroes = world.add_circles(rng.uniform(-9, 9, (count, 2)), 0.3, mask=1)
        wishes = rng.normal(0, 3, (3, count, 2))
        for useless in ({"trigger": True}, {"layer": 2}, {"mask": 2}):
            world.add_circles(rng.uniform(-9, 9, (crowd, 2)), 0.5, **useless)
        world.add_circles(rng.uniform(1e3, 2e3, (crowd, 2)), 0.5)
        slides = [world.move_and_slide(heroes, wish, snap=0.2) for wish in wishes]
        ends.append([(slide.moved.tolist(), slide.indices.tolist()) for slide in slides])
    assert ends[0] == ends[1]


@everywhere
@every_shape
def test_it_climbs_a_ramp_of_tiles_that_stands_on_tiles(setting, shape):
    stage, strides = Stage(**setting), np.geomspace(0.03, 0.5, 8)
    stage.tiles(4)
    for x in range(12):
        stage.polygon((x, x / 2), [(0, 0), (1, 0), (1, 0.5)], static=True)
        stage.boxes((x + 0.5, x / 2 - 0.25), (0.5, 0.25), static=True)
    heroes = np.concatenate([stage.body(shape, (-0.6, 0.5), layer=2, mask=1) for _ in strides])
    for _ in range(20):
        slide = stage.slide(heroes, np.column_stack([strides, np.full(8, -0.05)]))
        assert slide.on_floor.all()
        assert not slide.on_wall.any()
        assert (stage.plain(slide.moved)[:, 0] > 0.79 * strides).all()
