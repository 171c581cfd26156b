"""Joints against mechanics."""

import numpy as np
import pytest
from motion_scenes import DT, near

from mini2d import World

any_scale = pytest.mark.parametrize("scale", [1e-3, 1, 100])


def hanging(scale=1.0, gravity=10):
    """A world, and a static body at the origin that meets nothing."""
    world = World((0, -gravity * scale), sleep=False)
    return world, world.add_circles((0, 0), 0.1 * scale, static=True, mask=0)


def record(world, steps, read):
    values = []
    for _ in range(steps):
        world.step(DT)
        values.append(read())
    return np.squeeze(values)


def period_of(values):
    rising = np.flatnonzero((values[:-1] < 0) & (values[1:] >= 0))
    times = rising - values[rising] / (values[rising + 1] - values[rising])
    return np.diff(times).mean() * DT


@any_scale
@pytest.mark.parametrize("kind", ["revolute", "distance"])
def test_a_pendulum_has_its_period(scale, kind):
    (world, pivot), at = hanging(scale), 2 * scale * np.array([np.sin(0.05), -np.cos(0.05)])
    bob = world.add_circles(at, 0.5 * scale, rotates=True)
    if kind == "revolute":
        world.joints.add_revolute(pivot, bob, (0, 0))
    else:
        world.joints.add_distance(pivot, bob, (0, 0), at)
    swing = record(world, 900, lambda: world.position[bob, 0] / scale)
    length = 2 + (0.5**2 / 2 / 2 if kind == "revolute" else 0)
    assert period_of(swing) == pytest.approx(2 * np.pi * np.sqrt(length / 10), rel=1e-3)
    assert swing[-200:].max() == pytest.approx(0.1, rel=0.02)


@pytest.mark.parametrize("hertz", [0.5, 3])
@pytest.mark.parametrize("kind", ["distance", "prismatic", "wheel", "revolute", "weld"])
def test_a_spring_has_its_frequency_and_swings_on(kind, hertz):
    world, base = hanging(gravity=0)
    body, spring = world.add_boxes((2, 0), 0.5, mass=7, rotates=True), {"hertz": hertz, "damping_ratio": 0}
    if kind in ("revolute", "weld"):
        joint = getattr(world.joints, f"add_{kind}")(base, body, (1, 0), **spring)
        world.velocity[body], world.angular_velocity[body] = (0, 0.3), 0.3
    else:
        ends = ((0, 0), (2, 0)) if kind == "distance" else ((2, 0), (1, 0))
        joint = getattr(world.joints, f"add_{kind}")(base, body, *ends, **spring)
        world.velocity[body] = 0.3, 0
    stretch = record(world, 600, lambda: world.joints.position[joint] - 2 * (kind == "distance"))
    assert period_of(stretch) == pytest.approx(1 / hertz, rel=0.005)
    # A hinge that the swing loads gives a little, and that damps it.
    late = stretch[60:190] if kind in ("revolute", "weld") else stretch[-130:]
    assert late.max() == pytest.approx(0.3 / (2 * np.pi * hertz), rel=0.06)


def test_a_damped_spring_sags_by_gravity_over_the_square_of_its_frequency():
    world, base = hanging()
    joint = world.joints.add_distance(
        base, world.add_circles((0, -2), 0.5, mass=3), (0, 0), (0, -2), hertz=1, damping_ratio=1
    )
    assert record(world, 300, lambda: world.joints.position[joint])[-1] == near(
        2 + 10 / (2 * np.pi) ** 2, 1e-4
    )


@pytest.mark.parametrize("force", [19, 21])
def test_a_motor_lifts_exactly_what_its_force_allows(force):
    world, base = hanging()
    load = world.add_boxes((3, 0), 0.5, mass=2, rotates=True)
    joint = world.joints.add_prismatic(base, load, (3, 0), (0, 1), motor_speed=5, max_motor=force)
    assert record(world, 60, lambda: world.joints.speed[joint])[-1] == near(force / 2 - 10, 1e-6)
    assert world.joints.force[joint] == near([(0, force)], 1e-4)


@pytest.mark.parametrize("torque, holds", [(19.8, False), (20.2, True)])
def test_a_motor_holds_an_arm_if_its_torque_allows(torque, holds):
    world, base = hanging()
    arm = world.add_boxes((1, 0), (1, 0.1), mass=2, rotates=True)
    joint = world.joints.add_revolute(base, arm, (0, 0), max_motor=torque)
    assert (abs(record(world, 60, lambda: world.joints.position[joint])[-1]) < 1e-3) == holds
    assert world.joints.torque[joint] == near([min(torque, 20)], 0.01)


@any_scale
def test_a_rope_is_slack_and_then_bears_the_weight(scale):
    world, base = hanging(scale)
    load = world.add_circles((0, -scale), 0.2 * scale, mass=3)
    joint = world.joints.add_distance(base, load, (0, 0), (0, -scale), limits=(0, 2 * scale))
    tension = record(world, 120, lambda: world.joints.force[joint, 1] / scale)
    assert not tension[:25].any() and tension[-1] == near(30, 1e-3)
    assert world.position[load, 1] / scale == near([-2], 0.002)


def test_a_whirled_rope_pulls_with_the_centripetal_force():
    world, base = hanging(gravity=0)
    load = world.add_circles((2, 0), 0.2, mass=3, velocity=(0, 4))
    joint = world.joints.add_distance(base, load, (0, 0), (2, 0), limits=(0, 2))
    assert np.hypot(*record(world, 20, lambda: world.joints.force[joint])[-1]) == pytest.approx(
        3 * 4**2 / 2, rel=0.02
    )


@pytest.mark.parametrize("limit", [0.5, 4, 20, -13])
def test_limits_work_past_half_a_turn(limit):
    world, base = hanging(gravity=0)
    wheel = world.add_circles((0, 0), 1, rotates=True)
    joint = world.joints.add_revolute(
        base, wheel, (0, 0), limits=(-abs(limit), abs(limit)), motor_speed=np.sign(limit) * 15, max_motor=50
    )
    angles = record(world, 150, lambda: world.joints.position[joint])
    assert angles[-1] == near(limit, 0.002) and np.abs(angles).max() < abs(limit) + 0.005


@pytest.mark.parametrize("degrees", [135, -170, 400])
def test_a_spring_reaches_its_target(degrees):
    world, base = hanging(gravity=0)
    arm = world.add_boxes((1, 0), (1, 0.1), rotates=True)
    joint = world.joints.add_revolute(base, arm, (0, 0), hertz=2, damping_ratio=1, target=np.radians(degrees))
    assert np.degrees(record(world, 150, lambda: world.joints.position[joint])[-1]) == near(degrees, 0.01)


@pytest.mark.parametrize("link, gravity", [(1, 10), (0.25, 10), (16, 980)])
@pytest.mark.parametrize("way", [(0, -1), (1, 0)], ids=["hanging", "swinging"])
def test_a_chain_of_twenty_links_bears_a_hundred_times_a_link(link, gravity, way):
    world, base = hanging(gravity=gravity)
    pins = link * np.arange(21)[:, None] * way
    links = world.add_capsules(pins[:-1], pins[1:], 0.1 * link, rotates=True, mask=0)
    load = world.add_circles(pins[-1], link, mass=100, rotates=True, mask=0)
    joints = world.joints.add_revolute(np.r_[base, links], np.r_[links, load], pins)
    gaps = record(world, 400, lambda: np.hypot(*np.diff(world.joints.anchors(joints), axis=1)[:, 0].T).sum())
    assert gaps.max() < 0.02 * 20 * link


def test_a_weld_holds_a_beam_and_reports_its_reaction():
    world, base = hanging()
    beam = world.add_boxes((1, 0), (1, 0.1), mass=2, rotates=True)
    joint = world.joints.add_weld(base, beam, (0, 0))
    record(world, 60, lambda: 0)
    assert world.position[beam] == near([(1, 0)], 0.002)
    assert world.joints.force[joint] == near([(0, 20)], 1e-3) and world.joints.torque[joint] == near(
        [20], 1e-3
    )


def test_joints_keep_momentum_and_angular_momentum():
    world, rng = World(), np.random.default_rng(0)
    ids = world.add_boxes(
        [(2 * k, 0) for k in range(5)], (0.8, 0.2), rotates=True, mass=rng.uniform(1, 3, 5), mask=0
    )
    world.joints.add_revolute(ids[0], ids[1], (1, 0), motor_speed=2, max_motor=5)
    world.joints.add_prismatic(ids[1], ids[2], (3, 0), (1, 1), limits=(-1, 1))
    world.joints.add_wheel(ids[2], ids[3], (6, 0), (0, 1), motor_speed=-3, max_motor=2)
    world.joints.add_distance(ids[3], ids[4], (6.5, 0), (7.5, 0))
    world.apply_impulse(ids[0], (0, 4))

    def momenta():
        (x, y), (px, py) = world.position[ids].T, world.mass[ids] * world.velocity[ids].T
        return px.sum(), py.sum(), (x * py - y * px + world.inertia[ids] * world.angular_velocity[ids]).sum()

    assert record(world, 300, momenta)[-1] == near((0, 4, 0), 0.01)


@pytest.mark.parametrize("force, reaches", [(15, False), (200, True)])
def test_a_mouse_joint_drags_with_no_more_than_its_force(force, reaches):
    world, _ = hanging()
    body = world.add_boxes((5, 0), 0.5, mass=2, rotates=True)
    joint = world.joints.add_mouse(body, (5, 0), max_force=force)
    world.joints.point[joint] = 8, 3
    pulls = record(world, 180, lambda: np.hypot(*world.joints.force[joint].T))
    assert pulls.max() <= force * (1 + 1e-9)
    assert (np.hypot(*(world.position[body[0]] - (8, 3))) < 0.02) == reaches


def test_a_car_drives_at_the_speed_of_its_wheels():
    world, hubs = World((0, -10)), [(-1, 0.5), (1, 0.5)]
    world.add_boxes((0, -1), (500, 1), static=True, friction=1)
    car = world.add_boxes((0, 1), (1.4, 0.3), mass=10, rotates=True)
    wheels = world.add_circles(hubs, 0.5, mass=2, rotates=True, friction=1)
    world.joints.add_wheel(car, wheels, hubs, (0, 1), motor_speed=-10, max_motor=20)
    assert record(world, 300, lambda: world.velocity[car])[-1] == near((5, 0), 0.01)


def test_a_joint_follows_a_platform():
    world = World((0, -10))
    crane = world.add_boxes((0, 0), 0.5, mass=np.inf, velocity=(2, 1), angular_velocity=1)
    load = world.add_boxes((3, 0), 0.5, rotates=True)
    world.joints.add_weld(crane, load, (1, 0))
    record(world, 120, lambda: 0)
    assert world.position[load[0]] == near((4 + 3 * np.cos(2), 2 + 3 * np.sin(2)), 0.01)


def test_a_joint_breaks_past_its_force_and_says_so():
    world, base = hanging()
    loads = world.add_circles([(-3, -1), (3, -1)], 0.5, mass=[1, 3])
    joints = world.joints.add_distance(base, loads, [(-3, 0), (3, 0)], [(-3, -1), (3, -1)], break_force=20)
    assert np.concatenate([world.step(DT).broken for _ in range(60)]).tolist() == [joints[1]]
    assert world.joints.ids.tolist() == [joints[0]] and world.position[loads[1], 1] < -5


def energy_of(world, ids):
    mass, spin = world.mass[ids], world.inertia[ids] * world.angular_velocity[ids] ** 2
    height = world.center_of_mass[ids][:, 1]
    return (mass * ((world.velocity[ids] ** 2).sum(axis=1) / 2 - world.gravity[1] * height) + spin / 2).sum()


@pytest.mark.parametrize("mass", [20, 60, 200])
def test_a_crate_on_a_bridge_bounces_ever_lower(mass):
    (world, bank), pins = hanging(), np.arange(21)[:, None] * (1, 0)
    planks = world.add_boxes(np.add(pins[:-1], (0.5, 0)), (0.5, 0.1), rotates=True, friction=0.6)
    world.joints.add_revolute(np.r_[bank, planks], np.r_[planks, bank], pins)
    crate = world.add_boxes((10, 2), 0.6, mass=mass, rotates=True, friction=0.6)
    peaks = record(world, 720, lambda: world.position[crate, 1]).reshape(3, -1).max(axis=1)
    assert 2 > peaks[0] > peaks[1] > peaks[2]


@pytest.mark.parametrize("kind", ["weld", "revolute"])
def test_a_cantilever_comes_to_rest_with_the_reaction_of_statics(kind):
    (world, post), pins = hanging(), np.arange(5)[:, None] * (1, 0)
    beams = world.add_boxes(np.add(pins, (0.5, 0)), (0.5, 0.1), rotates=True)
    locked = {"limits": (0, 0)} if kind == "revolute" else {}
    joints = getattr(world.joints, f"add_{kind}")(np.r_[post, beams[:-1]], beams, pins, **locked)
    assert record(world, 1200, lambda: world.joints.torque[joints[0]])[-60:] == pytest.approx(125, rel=0.005)


@pytest.mark.parametrize("gravity", [0, 10])
def test_limbs_that_joints_hold_in_each_other_stay_calm(gravity):
    world = World((0, -gravity))
    world.add_boxes((0, -1), (50, 1), static=True, friction=0.6)
    solid = {"density": 100, "rotates": True, "friction": 0.6}
    trunk = world.add_capsules((0, 0.12), (0, 0.6), 0.12, **solid)
    arms = world.add_capsules((0, 0.55), [(0.3, 0.55), (-0.3, 0.55)], 0.05, **solid)
    world.joints.add_revolute(trunk, arms, (0, 0.55), limits=(-1, 1))
    ids = np.r_[trunk, arms]
    start = energy_of(world, ids)
    assert record(world, 300, lambda: energy_of(world, ids)).max() < start + 1


@pytest.mark.parametrize("radius", [0, 0.01, 0.3])
@pytest.mark.parametrize("dt", [DT, 0.1])
def test_a_pendulum_keeps_its_energy_however_small_its_bob(radius, dt):
    world, pivot = hanging()
    bob = world.add_circles((2, 0), radius, rotates=True)
    world.joints.add_revolute(pivot, bob, (0, 0))
    lowest = 0
    for _ in range(round(10 / dt)):
        world.step(dt)
        lowest = min(lowest, world.position[bob[0], 1])
    assert lowest < -1.95 and energy_of(world, bob) == near(0, 0.5)


@pytest.mark.parametrize("kind", ["revolute", "prismatic"])
@pytest.mark.parametrize("drive", [{"max_motor": 1e6, "motor_speed": 5}, {"hertz": 30, "target": 3}])
def test_no_motor_or_spring_drives_a_joint_past_its_limit(kind, drive):
    world, base = hanging()
    arm, axis = world.add_boxes((1, 0), (1, 0.1), rotates=True), [(0, 1)] * (kind == "prismatic")
    joint = getattr(world.joints, f"add_{kind}")(base, arm, (0, 0), *axis, limits=(0, 1), **drive)
    assert record(world, 120, lambda: world.joints.position[joint])[-1] == near(1, 1e-3)


@pytest.mark.parametrize("reach", [0.8, 1.17, 1.46])
def test_a_motorised_flipper_bats_a_bullet(reach):
    world, base = hanging()
    bat = world.add_capsules((0, 0), (2, 0), 0.08, mass=2, rotates=True)
    world.joints.add_revolute(base, bat, (0, 0), limits=(0, 1), motor_speed=15, max_motor=1000)
    ball = world.add_circles((reach, 0.2), 0.1, mass=0.2, rotates=True, bullet=True)
    for _ in range(10):
        world.step(DT)
        angle = world.angle[bat[0]]
        assert world.position[ball[0]] @ (-np.sin(angle), np.cos(angle)) > 0
