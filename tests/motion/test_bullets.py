"""Bullets never pass through a solid, and report all that they meet."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from motion_scenes import DT, Stage, add_room, every_shape, everywhere, kinetic_energy, lattice, near

from mini2d import TooManyPairs, World

seeds = st.integers(0, 2**32)


@pytest.mark.parametrize("bullet", [False, True])
def test_tunnelling(bullet):
    world = World()
    world.add_boxes((40.5, 0), (0.5, 5), static=True)
    ball = world.add_circles((0, 0), 0.5, velocity=(100, 0), bullet=bullet)
    contacts = world.step(1)
    assert world.position[ball] == near([(39.5, 0)], 1e-9)
    assert world.velocity[ball] == near([(0, 0)], 1e-9)
    assert contacts.began.tolist() == [[0, 1]]
    assert contacts.normals.tolist() == [[-1, 0]]
    assert contacts.points == near([(40, 0)])


@everywhere
@every_shape
@pytest.mark.parametrize("speed", [1, 1e3, 1e7])
def test_a_wall_of_no_thickness_stops_it(setting, shape, speed):
    stage = Stage(**setting)
    stage.boxes((0, 1), (5, 0), static=True)
    bullet = stage.body(shape, (0, 0), velocity=(0, speed), bullet=True)
    stage.run(40)
    assert stage.position(bullet) == near((0, 0.5), 1e-5)


@given(seeds)
def test_bounces_in_a_room_are_a_folded_straight_line(seed):
    velocity, world = np.random.default_rng(seed).uniform(-400, 400, 2), World()
    add_room(world, 5.5)
    bullet = world.add_circles((0, 0), 0.5, velocity=velocity, restitution=1, bullet=True)[0]
    contacts = world.step(1)
    phase = (velocity + 5) % 20
    assert world.position[bullet] == near(5 - np.abs(phase - 10))
    assert world.velocity[bullet] == near(velocity * np.where(phase < 10, 1, -1))
    assert len(contacts) == np.clip((np.abs(velocity) + 5) // 10, 0, 2).sum()


@given(seeds, st.sampled_from([0, 1e-3, 0.3]), st.sampled_from([0, 1e6]))
def test_nothing_escapes_a_cage_of_lines(seed, radius, origin):
    rng, world = np.random.default_rng(seed), World((0, -10))
    corners = np.array([(-9, -4), (30, -1), (2, 6), (-5, 5)]) + rng.uniform(-0.5, 0.5, (4, 2))
    ends = np.roll(corners, -1, axis=0)
    world.add_capsules(origin + corners, origin + ends, 0, static=True, friction=rng.random())
    starts = lattice(4, 1.0)
    aims = np.concatenate([corners, corners, rng.normal(0, 9, (8, 2))]) - starts
    ids = world.add_circles(
        origin + starts,
        radius,
        velocity=aims * 10 ** rng.uniform(0, 6, (16, 1)),
        restitution=rng.choice([0, 0.5, 1], 16),
        mass=10 ** rng.uniform(-2, 2, 16),
        friction=rng.choice([0, 1], 16),
        bullet=True,
    )
    sides = (ends - corners) / np.hypot(*(ends - corners).T)[:, None]
    for _ in range(12):
        world.step(DT)
        to = world.position[ids][:, None] - origin - corners
        assert (sides[:, 0] * to[..., 1] - sides[:, 1] * to[..., 0]).min() >= 0


@pytest.mark.parametrize("speed", [0, 5, 900])
@pytest.mark.parametrize("radius", [0, 0.1])
def test_a_fast_thin_paddle_bats_it(speed, radius):
    world = World()
    paddle = world.add_boxes((5, 0), (0, 2), mass=np.inf, velocity=(-600, 0))
    bullet = world.add_circles((0, 0), radius, velocity=(speed, 0), restitution=1, bullet=True)
    assert world.step(DT).began.tolist() == [[0, 1]]
    assert world.velocity[bullet] == near([(-1200 - speed, 0)])
    assert world.position[bullet[0], 0] < world.position[paddle[0], 0]


def test_a_slow_bullet_that_is_kicked_or_crushed_stays_on_its_side():
    world = World()
    world.add_boxes((1, 0), (0, 9), static=True)
    bullets = world.add_circles([(0, 0), (0, 5)], 0.2, bullet=True)
    world.add_circles((-2, 0), 0.5, velocity=(500, 0), mass=100, restitution=1)
    world.add_boxes((-1, 5), 0.5, velocity=(3, 0), mass=np.inf)
    for _ in range(60):
        world.step(DT)
        assert world.position[bullets, 0].max() < 1


@pytest.mark.parametrize("restitution", [0, 1])
@pytest.mark.parametrize("both", [False, True])
def test_it_trades_momentum_with_what_it_hits(restitution, both):
    world = World()
    ids = world.add_circles([(0, 0), (9, 0)], 0.1, mass=[1, 3], bullet=[True, both], restitution=restitution)
    world.velocity[ids] = [(1000, 0), (-200, 0)]
    assert world.step(DT).began.tolist() == [[0, 1]]
    assert world.velocity[ids, 0] == near([100 - 900 * restitution, 100 + 300 * restitution])
    assert np.diff(world.position[ids, 0]) > 0.2 - 1e-9


def test_bullets_on_a_wire_keep_their_order_and_energy():
    rng, world = np.random.default_rng(0), World()
    add_room(world, 12)
    ids = world.add_circles([(x, 0) for x in range(-10, 11, 2)], 0.05, restitution=1, bullet=True)
    world.velocity[ids, 0], world.mass[ids] = rng.normal(0, 300, 11), rng.uniform(0.1, 10, 11)
    energy = kinetic_energy(world, ids)
    for _ in range(100):
        world.step(DT)
        assert np.diff(world.position[ids, 0]).min() > 0.1 - 1e-6
    assert kinetic_energy(world, ids) == pytest.approx(energy)


def test_it_reports_the_triggers_on_its_bent_path_and_no_others():
    world = World()
    wall = world.add_boxes((10, 0), (0, 50), static=True)[0]
    spots = [(5, 5), (5, 15), (15, 15), (0, 10), (0, 0)]
    out, back, _, _, spawn = world.add_circles(spots, 0.2, static=True, trigger=True)
    bullet = world.add_circles((0, 0), 0, velocity=(20, 20), restitution=1, bullet=True)[0]
    met = [[body, bullet] for body in (wall, out, back, spawn)]
    contacts = world.step(1)
    assert contacts.began.tolist() == met
    assert contacts.is_trigger.tolist() == [False, True, True, True]
    assert world.step(1).ended.tolist() == met


def test_leaving_a_trigger_ends_in_that_step():
    world = World()
    world.add_circles((10, 0), 1, static=True, trigger=True)
    world.add_circles((0, 0), 0.1, velocity=(10, 0), bullet=True)
    assert world.step(1).began.tolist() == world.step(1).ended.tolist() == [[0, 1]]


def test_a_trigger_bullet_reports_everything_and_flies_on():
    world = World()
    world.add_boxes([(x, 0) for x in range(1, 3001)], 0.1, static=np.arange(3000) % 2)
    bullet = world.add_circles((0, 0), 0.1, velocity=(4000, 0), bullet=True, trigger=True)
    with pytest.raises(TooManyPairs, match="max_pairs"):
        world.step(1, max_pairs=2000)
    assert world.step(1).a.tolist() == list(range(3000))
    assert world.position[bullet].tolist() == [[4000, 0]]


def test_it_heeds_masks_arenas_and_one_way_sides():
    world = World()
    world.add_boxes((2, 0), 0.5, static=True, layer=2)
    world.add_boxes((4, 0), 0.5, static=True, arena=7)
    world.add_boxes((6, 0), 0.5, static=True, one_way=(1, 0))
    last = world.add_boxes((8, 0), 0.5, static=True, one_way=(-1, 0))
    bullet = world.add_circles((0, 0), 0.5, velocity=(100, 0), bullet=True, mask=1)
    assert world.step(1).a.tolist() == last.tolist()
    assert world.position[bullet] == near([(7, 0)])


def test_it_slides_to_rest_under_friction():
    stage = Stage(gravity=(0, -10))
    stage.floor(friction=0.5)
    bullet = stage.circles((0, 0.05), 0.05, velocity=(10, 0), friction=0.5, bullet=True)
    assert all(len(contacts) == 1 for contacts in stage.run(150))
    assert stage.position(bullet) == near((10, 0.05), 0.02)


@everywhere
@pytest.mark.parametrize("half_size", [(0, 0), (0.4, 0), (0, 0.5)])
def test_points_and_lines_do_not_catch_on_seams(setting, half_size):
    stage, velocities = Stage(**setting, gravity=(0, -10)), np.geomspace(2, 500, 7)[:, None] * (1, 0)
    stage.tiles(100)
    starts = np.tile((-0.4, half_size[1]), (7, 1))
    ids = stage.boxes(starts, half_size, velocity=velocities, bullet=True, layer=2, mask=1)
    stage.run(10)
    assert stage.position(ids) == near(starts + 10 * DT * velocities, 1e-4)


@given(seeds)
def test_a_point_aimed_along_a_wall_does_not_drift_through_it(seed):
    rng, world = np.random.default_rng(seed), World((0, -10))
    corners = np.array([(-9, -4), (30, -4), (2, 6), (-5, 5)]) + rng.uniform(-0.5, 0.5, (4, 2))
    ends = np.roll(corners, -1, axis=0)
    world.add_capsules(corners, ends, 0, static=True)
    ids = world.add_circles(lattice(5, 1.0), 0, bullet=True, layer=2, mask=1)
    for _ in range(15):
        aims = rng.choice(corners, 25) - world.position[ids]
        world.velocity[ids] = aims * 10 ** rng.uniform(1, 6, (25, 1))
        world.step(DT)
        to, sides = world.position[ids][:, None] - corners, ends - corners
        assert (sides[:, 0] * to[..., 1] - sides[:, 1] * to[..., 0]).min() >= 0
