"""Apart from `awake`, a user sees no difference between a world that sleeps and one that does not."""

import copy

import numpy as np
import pytest
from motion_scenes import DT, Stage, everywhere, lattice, near, snapshot

from mini2d import World

SOLID = {"rotates": True, "friction": 0.6}


def run(world, steps):
    return [world.step(DT) for _ in range(steps)]


def shelf(stacks=2, sleep=True, **floor):
    """Stacks of three crates that have come to rest, five apart. The first lies in a trigger."""
    world = World((0, -10), sleep=sleep)
    ground = world.add_boxes((0, -1), (500, 1), friction=0.6, **(floor or {"static": True}))[0]
    world.add_circles((0, 1), 1, static=True, trigger=True)
    ids = world.add_boxes([(5 * x, 0.5 + y) for x in range(stacks) for y in range(3)], 0.5, **SOLID)
    run(world, 120)
    assert world.awake[ids].tolist() == [not sleep] * len(ids)
    return world, ground, ids.reshape(-1, 3)


few_or_many = pytest.mark.parametrize("stacks", [2, 30])


@everywhere
def test_a_stack_falls_asleep_in_any_units(setting):
    stage = Stage(**setting, gravity=(0, -10))
    stage.floor(friction=0.6)
    ids = stage.boxes([(0, 0.5), (0.1, 1.5)], (0.5, 0.5), **SOLID)
    stage.run(25)
    assert stage.world.awake[ids].all()
    stage.run(60)
    assert not stage.world.awake[ids].any()


@few_or_many
@pytest.mark.parametrize("floor", [{"static": True}, {"mass": np.inf}])
def test_sleepers_report_their_contacts_and_no_events(stacks, floor):
    asleep, awake = (shelf(stacks, sleep, **floor)[0].step(DT) for sleep in (True, False))
    assert asleep.a.tolist() == awake.a.tolist() and asleep.b.tolist() == awake.b.tolist()
    assert len(asleep.began) == len(asleep.ended) == 0
    for name in ("normals", "depths", "points", "times", "impulses", "tangent_impulses", "is_trigger"):
        assert getattr(asleep, name) == near(getattr(awake, name), 1e-3)


@pytest.mark.parametrize("speed", [1e-2, 1e-4, 1e-9])
def test_a_body_that_drifts_slowly_never_stops(speed):
    world = World((0, -10))
    free = world.add_circles((0, 50), 0.5, gravity_scale=0, velocity=(speed, 0))
    run(world, 600)
    assert world.position[free, 0] == pytest.approx([10 * speed], rel=1e-6)


@pytest.mark.parametrize("speed", [1e-2, 1e-4])
def test_nor_does_one_that_glides_on_ice(speed):
    world = World((0, -10))
    world.add_boxes((0, -1), (50, 1), static=True)
    puck = world.add_boxes((0, 0.5), 0.5, velocity=(speed, 0))
    run(world, 600)
    assert world.position[puck, 0] == pytest.approx([10 * speed], rel=1e-6)


def test_nor_does_a_pole_that_has_barely_begun_to_topple():
    world = World((0, -10))
    pivot, pole = (
        world.add_circles((0, 0), 0.1, static=True),
        world.add_boxes((1e-6, 2), (0.3, 2), rotates=True),
    )
    world.joints.add_revolute(pivot, pole, (0, 0))
    assert max(abs(world.angle[pole[0]]) for _ in range(900) if world.step(DT) is not None) > 1


DISTURBANCES = {
    "a velocity": lambda world, ground, stack: world.velocity.__setitem__(stack[0], (1, 0)),
    "a position": lambda world, ground, stack: world.position.add(stack[2], (0, 1)),
    "a mass": lambda world, ground, stack: world.mass.__setitem__(stack[1], 9),
    "a force": lambda world, ground, stack: world.apply_force(stack[2], (9, 0)),
    "an impulse": lambda world, ground, stack: world.apply_impulse(stack[2], (1, 0)),
    "a removal": lambda world, ground, stack: world.remove(stack[0]),
    "a mask": lambda world, ground, stack: world.mask.__setitem__(stack[0], 0),
    "a ball": lambda world, ground, stack: world.add_circles((-1.1, 2.5), 0.5, velocity=(20, 0)),
    "a bullet": lambda world, ground, stack: world.add_circles(
        (-9, 2.5), 0.1, velocity=(600, 0), bullet=True, mass=0.01
    ),
    "a platform": lambda world, ground, stack: world.add_boxes(
        (-1.1, 2.5), 0.5, velocity=(20, 0), mass=np.inf
    ),
    "a wall": lambda world, ground, stack: world.add_boxes((-0.9, 2.5), 0.5, static=True),
    "a joint": lambda world, ground, stack: world.joints.add_distance(
        ground, stack[2], (0, 9), (0, 2.5), length=3, hertz=1
    ),
}


@few_or_many
@pytest.mark.parametrize("cause", DISTURBANCES)
def test_a_disturbance_wakes_its_island_in_that_step_and_no_other(stacks, cause):
    ends = []
    for sleep in (True, False):
        world, ground, ids = shelf(stacks, sleep)
        DISTURBANCES[cause](world, ground, ids[0])
        began, stack = world.step(DT).began.tolist(), ids[0, 1:]
        assert world.awake[stack].all() and world.awake[ids[1:]].any() != sleep
        run(world, 5)
        ends.append((began, world.position[stack]))
    assert ends[0][0] == ends[1][0] and ends[0][1] == near(ends[1][1], 1e-3)


@few_or_many
@pytest.mark.parametrize("cause", ["gravity", "moved", "removed", "belt", "driven", "sleep"])
def test_what_all_lie_on_wakes_them_all(stacks, cause):
    world, ground, ids = shelf(stacks, **({"mass": np.inf} if cause == "driven" else {}))
    if cause == "gravity":
        world.gravity = 0, 10
    elif cause == "moved":
        world.position[ground] -= 0, 5
    elif cause == "removed":
        world.remove(ground)
    elif cause == "belt":
        world.surface_speed[ground] = 1
    elif cause == "driven":
        world.velocity[ground] = 0, -1e-4
    else:
        world.sleep = False
    world.step(DT)
    assert world.awake[ids].all()
    run(world, 60)
    assert world.awake[ids].all()


@few_or_many
def test_a_trigger_reports_sleepers_and_leaves_them_asleep(stacks):
    world, _, ids = shelf(stacks)
    probe = world.add_circles((2, 2.5), 0.1, trigger=True, gravity_scale=0, velocity=(300, 0))[0]
    assert world.step(DT).began.tolist() == [[ids[1, 2], probe]]
    assert not world.awake[ids].any()


@pytest.mark.parametrize("cause", ["motor", "anchor", "removal"])
def test_a_sleeping_partner_wakes(cause):
    world = World((0, -10))
    pivot, bob = world.add_circles((0, 0), 0.1, static=True), world.add_circles((0, -2), 0.5, rotates=True)
    joint = world.joints.add_revolute(pivot, bob, (0, 0), max_motor=100)
    run(world, 90)
    assert not world.awake[bob].any()
    if cause == "motor":
        world.joints.motor_speed[joint] = 1
    elif cause == "anchor":
        world.position[pivot] = 1, 0
    else:
        world.joints.remove(joint)
    world.step(DT)
    assert np.abs(world.position[bob[0]] - (0, -2)).max() > 1e-3


@few_or_many
def test_a_copy_of_a_sleeping_world_goes_on_bit_for_bit(stacks):
    world, _, _ = shelf(stacks)
    world.add_circles((-9, 1), 0.5, velocity=(12, 0), mass=9, **SOLID)
    twin = world
    for _ in range(40):
        twin = copy.deepcopy(twin)
        run(world, 7), run(twin, 7)
    assert snapshot(world) == snapshot(twin)


def test_a_step_that_raises_wakes_nobody():
    world, _, ids = shelf()
    world.add_circles((-1.1, 2.5), 0.5, velocity=(20, 0))
    world.add_circles((0, 1e100), 1, velocity=(0, 1e99))
    before = snapshot(world)
    with pytest.raises(ValueError, match="dt would take"):
        world.step(DT)
    assert snapshot(world) == before and not world.awake[ids].any()


def test_queries_find_the_few_that_move_among_many_sleepers():
    world = World()
    world.add_circles(lattice(40, 3), 0.5)
    runner = world.add_circles((-50, 0), 0.5, velocity=(60, 0))
    for _ in range(90):
        world.step(DT)
        assert world.nearest(world.position[runner]).indices.ravel().tolist() == runner.tolist()
    assert world.ids[world.awake[:]].tolist() == runner.tolist()
