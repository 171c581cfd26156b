"""Bodies that rotate, against mechanics."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from levels import CUTS, MOVERS, add_ground, add_mover, every_cut, random_ground, random_stage
from motion_scenes import DT, Stage, add_room, every_shape, everywhere, lattice, near

from mini2d import World, decompose

seeds = st.integers(0, 2**32)


def run(world, steps):
    return [world.step(DT) for _ in range(steps)]


def slope(angle, friction=1.0):
    """A world with a slope that rises toward +x through the origin, and the ways along it and out of it."""
    world, along, out = (
        World((0, -10)),
        np.array([np.cos(angle), np.sin(angle)]),
        np.array([-np.sin(angle), np.cos(angle)]),
    )
    world.add_boxes(-out, (500, 1), angle=angle, static=True, friction=friction)
    return world, along, out


def energy(world, ids):
    linear = world.mass[ids] * (world.velocity[ids] ** 2).sum(axis=1)
    return 0.5 * (linear + world.inertia[ids] * world.angular_velocity[ids] ** 2).sum()


def angular_momentum(world, ids):
    (x, y), (vx, vy) = world.center_of_mass[ids].T, world.velocity[ids].T
    return (world.mass[ids] * (x * vy - y * vx) + world.inertia[ids] * world.angular_velocity[ids]).sum()


@pytest.mark.parametrize("inertia, share", [(None, 2 / 3), (0.25, 1 / 2)], ids=["disc", "hoop"])
def test_it_rolls_down_a_slope_without_slipping(inertia, share):
    world, along, out = slope(0.4)
    ball = world.add_circles(0.5 * out, 0.5, rotates=True, friction=1)[0]
    if inertia:
        world.inertia[ball] = inertia
    run(world, 120)
    speed = share * 10 * np.sin(0.4) * 2
    assert world.velocity[ball] @ along == near(-speed, 0.005)
    assert world.angular_velocity[ball] == near(speed / 0.5, 0.01)


@everywhere
def test_a_sliding_disc_ends_up_rolling_at_two_thirds_of_its_speed(setting):
    stage = Stage(**setting, gravity=(0, -10))
    stage.floor(friction=0.5)
    ball = stage.circles((0, 0.5), 0.5, velocity=(6, 0), rotates=True, friction=0.5)
    stage.run(90)
    assert stage.velocity(ball) == near((4, 0), 1e-4)
    assert abs(stage.world.angular_velocity[ball[0]]) == near(8, 1e-3)


@pytest.mark.parametrize("excess, topples", [(-0.02, False), (0.02, True)])
def test_a_box_topples_once_its_centre_is_past_its_edge(excess, topples):
    angle = np.arctan(0.25 / 0.5) + excess
    world, _, out = slope(angle)
    box = world.add_boxes(0.5 * out, (0.25, 0.5), angle=angle, rotates=True, friction=1)[0]
    run(world, 240)
    assert (abs(world.angle[box] - angle) > 1) == topples
    assert topples or abs(world.angle[box] - angle) < 0.005


@everywhere
@every_shape
def test_a_tilted_body_falls_flat_and_stops(setting, shape):
    stage = Stage(**setting, gravity=(0, -10))
    stage.floor(friction=0.6)
    body = stage.body(shape, (0, 1), angle=0.9, rotates=True, friction=0.6, rolling_resistance=0.05)
    stage.run(600)
    assert not stage.world.awake[body].any()
    assert stage.position(body)[1] < 0.51


@everywhere
@pytest.mark.parametrize("restitution", [0, 1])
@pytest.mark.parametrize("bullet", [False, True])
def test_an_off_centre_hit_on_a_rod(setting, restitution, bullet):
    stage = Stage(**setting)
    rod = stage.boxes((0, 0), (0.1, 1), mass=3, rotates=True)
    ball = stage.circles((-0.4, 0.6), 0.1, velocity=(15, 0), restitution=restitution, bullet=bullet)
    contacts = stage.world.step(DT)
    inertia = 3 * (0.1**2 + 1) / 3
    impulse = (1 + restitution) * 15 / (1 + 1 / 3 + 0.6**2 / inertia)
    assert contacts.impulses / stage.scale == near([impulse], 1e-5)
    assert stage.velocity(ball) == near((15 - impulse, 0), 1e-5)
    assert stage.velocity(rod) == near((impulse / 3, 0), 1e-5)
    assert abs(stage.world.angular_velocity[rod[0]]) == near(impulse * 0.6 / inertia, 1e-5)


def test_a_box_that_lands_flat_bounces_without_spin():
    world = World((0, -10))
    world.add_boxes((3, -1), (9, 1), static=True)
    box = world.add_boxes((0, 3), 0.5, rotates=True, restitution=1)[0]
    run(world, 300)
    assert world.angular_velocity[box] == near(0)
    assert world.position[box, 1] + world.velocity[box, 1] ** 2 / 20 == near(3, 1e-3)


@given(seeds)
def test_momenta_are_kept_and_energy_never_grows(seed):
    rng, stage = np.random.default_rng(seed), Stage()
    centres, world = lattice(4, 1.5), stage.world
    ids = np.concatenate([add_mover(stage, MOVERS[k % 7], at, rotates=True) for k, at in enumerate(centres)])
    world.velocity[ids], world.angular_velocity[ids] = rng.normal(-centres, 1), rng.normal(0, 2, 16)
    world.mass[ids], world.friction[ids] = rng.uniform(0.2, 5, 16), rng.random(16)
    world.restitution[ids] = rng.random(16) * rng.integers(2)
    momentum, spin, most = (
        world.mass[ids] @ world.velocity[ids],
        angular_momentum(world, ids),
        energy(world, ids),
    )
    for _ in range(60):
        world.step(DT)
        assert energy(world, ids) <= most * (1 + 1e-9)
    assert world.mass[ids] @ world.velocity[ids] == near(momentum, 1e-9)
    assert angular_momentum(world, ids) == near(spin, 0.05 * most)  # arms are fixed for a step


def test_an_elastic_gas_of_spinning_bodies_keeps_its_energy():
    stage = Stage()
    add_room(stage.world, 5, 1)
    ids = np.concatenate(
        [
            add_mover(stage, MOVERS[k % 7], at, rotates=True, restitution=1)
            for k, at in enumerate(lattice(6, 1.5))
        ]
    )
    stage.world.velocity[ids] = np.random.default_rng(0).normal(0, 3, (36, 2))
    before = energy(stage.world, ids)
    stage.run(1000)
    assert energy(stage.world, ids) == pytest.approx(before, rel=0.01)
    assert np.abs(stage.position(ids)).max() < 5


def test_a_free_body_turns_about_its_centre_of_mass_and_a_platform_about_its_position():
    world, corner = World(), decompose([(0, 0), (4, 0), (4, 1), (1, 1), (1, 4), (0, 4)])
    ids = world.add_compounds(
        [(0, 0), (20, 0)], corner, mass=[1, np.inf], angular_velocity=3, velocity=(0, 1)
    )
    centre = world.center_of_mass[ids[0]]
    run(world, 600)
    assert world.angle[ids] == near([30, 30], 1e-9)
    assert world.center_of_mass[ids[0]] == near(np.add(centre, (0, 10)), 1e-9)
    assert world.position[ids[1]] == near((20, 10), 1e-9)


@pytest.mark.parametrize("height", [5, 12, 25])
def test_a_crooked_stack_stands_for_a_minute(height):
    world = World((0, -10), sleep=False)
    world.add_boxes((0, -1), (50, 1), static=True, friction=0.6)
    places = np.c_[np.random.default_rng(height).uniform(-0.03, 0.03, height), 0.5 + np.arange(height)]
    ids = world.add_boxes(places, 0.5, rotates=True, friction=0.6)
    run(world, 3600)
    assert np.abs(world.position[ids] - places).max() < 0.1
    assert np.abs(world.velocity[ids]).max() < 0.01


def test_forces_torques_and_damping_follow_their_closed_forms():
    world = World()
    pushed, damped = world.add_circles([(0, 0), (0, 90)], 1, mass=2, rotates=True)
    world.damping[damped], world.angular_damping[damped] = 0.5, 2
    world.velocity[damped], world.angular_velocity[damped] = (4, 0), 6
    for _ in range(60):
        world.apply_force(pushed, (6, 0))
        world.apply_torque(pushed, 3)
        world.step(DT)
    assert world.position[pushed] == near((1.5, 0)) and world.angle[pushed] == near(1.5)
    assert world.position[damped] == near((8 * (1 - np.exp(-0.5)), 90))
    assert world.angular_velocity[damped] == near(6 * np.exp(-2))
    world.step(DT)
    assert world.velocity[pushed] == near((3, 0))


def test_damping_slows_a_body_on_the_floor_as_it_does_in_the_air():
    world = World((0, -10))
    world.add_boxes((0, -1), (50, 1), static=True)
    box = world.add_boxes((0, 0.5), 0.5, velocity=(4, 0), damping=1)[0]
    run(world, 60)
    assert world.velocity[box] == near((4 / np.e, 0), 1e-4)


def test_rolling_resistance_stops_a_ball():
    world, _, _ = slope(0)
    ball = world.add_circles(
        (0, 0.5), 0.5, rotates=True, friction=1, rolling_resistance=0.1, velocity=(3, 0), angular_velocity=-6
    )
    run(world, 330)
    assert world.position[ball[0], 0] == pytest.approx(3**2 / (2 * 0.1 * 10 / 1.5), rel=0.01)
    assert world.velocity[ball] == near([(0, 0)])


@pytest.mark.parametrize("rotates", [False, True])
@pytest.mark.parametrize("belt", [{"static": True}, {"mass": np.inf}])
def test_a_conveyor_belt_takes_a_crate_along(rotates, belt):
    world = World((0, -10))
    world.add_boxes((0, -1), (50, 1), friction=0.5, surface_speed=2, **belt)
    crate = world.add_boxes((0, 0.5), 0.5, friction=0.5, rotates=rotates)
    contacts = run(world, 12)[-1]
    assert contacts.tangent_impulses / DT == near([-5], 0.01)
    run(world, 120)
    assert world.velocity[crate] == near([(2, 0)], 1e-5) and world.awake[crate].all()


@everywhere
@pytest.mark.parametrize("shape", ["crate", "wheel"])
def test_nothing_that_rotates_catches_on_tiles(setting, shape):
    stage, speeds = Stage(**setting, gravity=(0, -30)), np.geomspace(0.3, 200, 12)
    stage.tiles(250)
    places, body = np.tile((0.1, 0.5), (12, 1)), {"rotates": True, "layer": 2, "mask": 1}
    ids = stage.boxes(places, (0.7, 0.5), **body) if shape == "crate" else stage.circles(places, 0.5, **body)
    stage.run(20)
    stage.world.velocity[ids] = stage.vector(speeds[:, None] * (1, 0))
    for _ in range(60):
        stage.run(1)
        assert stage.velocity(ids)[:, 0] == near(speeds, 1e-3)
        assert np.abs(stage.velocity(ids)[:, 1]).max() < 0.02
        assert np.abs(stage.world.angular_velocity[ids]).max() < 0.03


@pytest.mark.parametrize("seed", range(4))
def test_a_wheel_rolls_over_hills_in_the_same_way_however_they_were_cut(seed):
    ends = []
    for cut in CUTS:
        stage, ground = random_stage(seed, (0, -30)), random_ground(seed, 40, steepest=0.3)
        add_ground(stage, ground, cut, friction=1)
        places = [(x, ground.top(x) + 0.55) for x in (17, 20.3, 23)]
        ids = stage.circles(places, 0.5, rotates=True, friction=1, velocity=(5, 0), layer=2, mask=1)
        stage.run(40)
        ends.append(stage.position(ids))
    assert np.ptp(ends, axis=0).max() < 0.1


@pytest.mark.parametrize("seed", range(4))
@every_cut
@pytest.mark.parametrize("how", ["spun", "squeezed", "driven"])
def test_no_spinning_body_ends_on_the_far_side_of_a_static_solid(seed, cut, how):
    rng, ground = np.random.default_rng(seed), random_ground(seed, 10, 3.0, 1.0, 6.0)
    stage, lid = random_stage(seed, (0, -300 if how == "squeezed" else 0)), ground.left[0]
    add_ground(stage, ground, cut)
    stage.boxes((5, lid), (10, 0), static=True)
    centres = [(x, lid - y) for x in np.arange(1.7, 8.5, 1.1) for y in (0.6, 1.7, 2.8, 3.9)]
    ids = np.concatenate([add_mover(stage, MOVERS[k % 7], at, rotates=True) for k, at in enumerate(centres)])
    world, count, corner = stage.world, len(ids), rng.choice([-1, 1], 2) * rng.uniform(0.2, 1, 2)
    world.mass[ids], world.friction[ids] = 10 ** rng.uniform(-2, 2, count), rng.random(count)
    for frame in range(40):
        if how == "spun" and frame % 10 == 0:
            world.velocity[ids] = stage.vector(rng.normal(0, 10 ** rng.uniform(1, 3, (count, 1)), (count, 2)))
            world.angular_velocity[ids] = rng.normal(0, 10 ** rng.uniform(1, 4, count))
        elif how == "driven":
            world.velocity[ids] = stage.vector(60 * corner)
        stage.run(1)
        x, y = stage.plain(world.center_of_mass[ids] - stage.origin).T
        assert ((x > 1) & (x < 9) & (y > ground.height(x)) & (y < lid)).all()


@pytest.mark.parametrize("spin", [3, 60, 190, 5000])
@pytest.mark.parametrize("thickness", [0, 0.05])
@pytest.mark.parametrize("wall", [{"static": True}, {"mass": np.inf}])
def test_a_spinning_rod_does_not_sweep_through_a_peg(spin, thickness, wall):
    world = World()
    world.add_circles((0, 1.5), 0.02, **wall)
    rod = world.add_capsules((-2, 0), (2, 0), thickness, rotates=True, angular_velocity=spin)[0]
    reports = run(world, max(int(2 / spin / DT), 1))
    assert sum(len(contacts.began) for contacts in reports) >= 1
    assert world.angular_velocity[rod] < 0.5 * spin


@pytest.mark.parametrize("bullet", [False, True])
@pytest.mark.parametrize("spin", [5, 30, 90])
@pytest.mark.parametrize("fall", [0, 20])
def test_a_flipper_bats_a_ball(bullet, spin, fall):
    world = World()
    world.add_polygons((0, 0), [(0, 0), (2, 0)], radius=0.05, mass=np.inf, angular_velocity=spin)
    ball = world.add_circles((1.5, 0.5), 0.1, bullet=bullet, velocity=(0, -fall))[0]
    run(world, max(int(0.7 / spin / DT), 1))
    assert world.velocity[ball, 1] > 1.2 * spin


@everywhere
def test_a_one_way_plank_lets_a_tumbling_crate_up_and_holds_it(setting):
    stage = Stage(**setting, gravity=(0, -10))
    stage.boxes((0, 1.9), (30, 0.1), static=True, one_way=(0, 1), friction=0.5)
    places = np.c_[np.arange(-9, 10, 3), np.full(7, 0.5)]
    ids = stage.boxes(
        places,
        (0.5, 0.5),
        velocity=(0, 9),
        rotates=True,
        angular_velocity=np.arange(-6, 7, 2),
        friction=0.5,
        layer=2,
        mask=1,
    )
    stage.run(300)
    assert stage.position(ids)[:, 1] == near([2.5] * 7, 0.01)


def test_a_hopper_of_round_grains_does_not_jam():
    world = World((0, -10))
    world.add_capsules([(-9, 9), (9, 9)], [(-1.6, 0), (1.6, 0)], 0.1, static=True, friction=0.4)
    places = np.add(lattice(14, 0.62), (0, 10)) + np.random.default_rng(0).uniform(-0.05, 0.05, (196, 2))
    ids = world.add_circles(places, 0.25, rotates=True, friction=0.4)
    run(world, 480)
    assert (world.position[ids, 1] < 0).all()


def test_no_tumbling_plank_falls_through_a_one_way_floor():
    world, rng, arenas = World((0, -10)), np.random.default_rng(0), np.arange(400)
    places = np.zeros((400, 2))
    world.add_boxes(places, (500, 0.05), static=True, one_way=(0, 1), friction=0.5, arena=arenas)
    throws = {"angle": rng.uniform(0, 3, 400), "angular_velocity": rng.normal(0, 10, 400)}
    throws["velocity"] = rng.uniform(0, 30, (400, 1)) * (0, -1)
    planks = world.add_boxes(
        np.add(places, (0, 2)), (1, 0.03), rotates=True, friction=0.6, arena=arenas, **throws
    )
    for _ in range(150):
        world.step(DT)
    assert (world.position[planks, 1] > 0).all()


@pytest.mark.parametrize("wall, spin, half_size", [(0.01, 6, 0.3), (0.2, 12, (0.7, 0.02)), (0.2, 25, 0.3)])
def test_nothing_leaves_a_fast_drum(wall, spin, half_size):
    world = World((0, -10))
    side = np.array([(-5.2, 5 - wall), (5.2, 5 - wall), (5.2, 5 + wall), (-5.2, 5 + wall)])
    sides = [side, -side, side[:, ::-1], -side[:, ::-1]]
    world.add_compounds((0, 0), sides, mass=np.inf, angular_velocity=spin, friction=0.5)
    boxes = world.add_boxes([(0, -4), (2, -3), (-3, 1)], half_size, rotates=True, friction=0.6)
    for _ in range(300):
        world.step(DT)
    assert np.hypot(*world.position[boxes].T).max() < 7.1
