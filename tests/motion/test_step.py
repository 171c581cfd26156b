"""`World.step` against closed-form answers."""

import copy
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from motion_scenes import DT, Stage, add_room, every_shape, everywhere, kinetic_energy, lattice, near

from mini2d import ANY_ARENA, TooManyPairs, World
from mini2d._collision.candidates import find_candidates
from mini2d._dynamics import candidates
from mini2d._dynamics.integrate import predict

seeds = st.integers(0, 2**32)


@everywhere
@pytest.mark.parametrize("bullet", [False, True])
def test_free_fall_is_the_parabola(setting, bullet):
    stage = Stage(**setting, gravity=(0, -10))
    ids = stage.circles(
        [(0, 0), (1.01, 0), (50, 0)], 0.5, velocity=(3, 4), gravity_scale=[1, 1, -2], bullet=bullet
    )
    stage.run(120)
    assert stage.position(ids) == near([(6, -12), (7.01, -12), (56, 48)])
    assert stage.velocity(ids) == near([(3, -16), (3, -16), (3, 44)])


def test_static_bodies_stay_and_infinite_masses_ignore_gravity_and_walls():
    world = World((0, -10))
    wall = world.add_boxes((1, 0), 0.5, static=True, velocity=(5, 5))
    platform = world.add_boxes((0, 0), 0.5, mass=np.inf, velocity=(2, 0))
    assert len(world.step(0.5)) == 1
    assert world.position[[*wall, *platform]].tolist() == [[1, 0], [1, 0]]


@everywhere
@pytest.mark.parametrize("restitution", [0, 0.5, 1])
@pytest.mark.parametrize("mass", [1, 3, 1000])
def test_head_on_hit(setting, restitution, mass):
    stage = Stage(**setting)
    ids = stage.circles([(0, 0), (2.03, 0)], 0.5, velocity=[(4, 0), (-1, 0)], mass=[mass, 1])
    stage.world.restitution[ids[0]] = restitution
    reports = stage.run(30)
    common, hit = (4 * mass - 1) / (mass + 1), 1.03 / 5
    after = np.array([common - restitution * 5 / (mass + 1), common + restitution * 5 * mass / (mass + 1)])
    assert stage.velocity(ids)[:, 0] == near(after)
    assert stage.position(ids)[:, 0] == near([4 * hit, 2.03 - hit] + after * (0.5 - hit))
    assert sum(len(contacts.began) for contacts in reports[:13]) == 1


def test_glancing_elastic_hit_leaves_at_right_angles():
    world = World()
    ids = world.add_circles([(-3, 0.6), (0, 0)], 0.5, velocity=[(50, 0), (0, 0)], restitution=1)
    contacts = world.step(0.1)
    assert world.velocity[ids] == near([(18, 24), (32, -24)])
    assert contacts.normals == near([(0.8, -0.6)])
    assert contacts.points == near([(-0.4, 0.3)])
    assert contacts.depths.tolist() == [0]
    assert world.step(0.1).ended.tolist() == [[0, 1]]


@every_shape
def test_a_near_miss_is_a_miss(shape):
    stage = Stage()
    stage.boxes((0, -1), (1, 1), static=True)
    body = stage.body(shape, (-2.2, -0.48), velocity=(60, 120))
    assert len(stage.world.step(DT)) == 0
    assert stage.velocity(body) == near((60, 120))


@pytest.mark.parametrize("order", [1, -1])
def test_newtons_cradle(order):
    world = World()
    ids = world.add_circles([(x, 0) for x in (-1.5, 0, 1, 2, 3)][::order], 0.5, restitution=1)[::order]
    world.velocity[ids[0]] = (2, 0)
    for _ in range(30):
        world.step(DT)
    assert world.velocity[ids, 0] == near([0, 0, 0, 0, 2])


@everywhere
@pytest.mark.parametrize("restitution", [0.5, 1])
def test_a_ball_bounces_to_its_height_times_restitution_squared(setting, restitution):
    stage = Stage(**setting, gravity=(0, -10))
    stage.floor()
    ball = stage.circles((0, 5.5), 0.5, restitution=restitution)
    stage.run(70 if restitution < 1 else 1250)
    height = stage.position(ball)[1] - 0.5 + stage.velocity(ball)[1] ** 2 / 20
    assert height == near(5 * restitution**2, 1e-4)


def test_a_bouncing_ball_comes_to_rest():
    stage = Stage(gravity=(0, -10))
    stage.floor()
    ball = stage.circles((0, 1.5), 0.5, restitution=0.8)
    assert all(len(c) == 1 and len(c.ended) == 0 for c in stage.run(400)[-60:])
    assert stage.velocity(ball) == near((0, 0))


@given(seeds)
def test_momentum_is_kept_and_energy_never_grows(seed):
    rng, world = np.random.default_rng(seed), World()
    centres = lattice(4, 1.6)
    body = {"velocity": rng.normal(-centres, 2), "mass": rng.uniform(0.2, 5, 16), "friction": rng.random(16)}
    body["restitution"] = rng.random(16) * rng.integers(2)
    world.add_circles(centres[:8], 0.6, **{name: value[:8] for name, value in body.items()})
    world.add_boxes(
        centres[8:], 0.5, angle=rng.random(8), **{name: value[8:] for name, value in body.items()}
    )
    momentum, energy = body["mass"] @ body["velocity"], kinetic_energy(world, world.ids)
    for _ in range(40):
        world.step(DT)
        assert kinetic_energy(world, world.ids) <= energy * (1 + 1e-9)
    assert body["mass"] @ world.velocity[:] == near(momentum, 1e-9)


def test_an_elastic_gas_keeps_its_energy():
    world = World()
    add_room(world, 10, 1)
    ids = world.add_circles(lattice(10, 1.8), 0.5, restitution=1)
    world.velocity[ids] = np.random.default_rng(0).normal(0, 5, (100, 2))
    energy = kinetic_energy(world, ids)
    for _ in range(600):
        world.step(DT)
    assert kinetic_energy(world, ids) == pytest.approx(energy, rel=1e-3)
    assert np.abs(world.position[ids]).max() < 9.6


@everywhere
@every_shape
def test_sliding_distance(setting, shape):
    stage = Stage(**setting, gravity=(0, -10))
    stage.floor(friction=1)
    body = stage.body(shape, (0, 0.5), velocity=(5, 0), friction=0.25)
    stage.run(90)
    assert stage.position(body)[0] == pytest.approx(5**2 / (2 * 0.5 * 10), rel=0.01)
    assert stage.velocity(body) == near((0, 0))


@pytest.mark.parametrize("friction", [0, 0.3, 0.6])
def test_a_slope_holds_or_lets_slide(friction):
    angle, world = np.pi / 6, World((0, -10))
    along, out = np.array([np.cos(angle), np.sin(angle)]), np.array([-np.sin(angle), np.cos(angle)])
    world.add_boxes(-out, (50, 1), angle=angle, static=True, friction=friction)
    box = world.add_boxes(0.5 * out, 0.5, angle=angle, friction=friction)
    for _ in range(120):
        world.step(DT)
    pull = max(10 * (np.sin(angle) - friction * np.cos(angle)), 0)
    assert world.velocity[box[0]] @ along == near(-2 * pull, 0.01)
    assert world.position[box[0]] @ along == near(-2 * pull, 0.03)


@everywhere
def test_push_out_goes_by_mass_and_lends_no_speed(setting):
    stage = Stage(**setting)
    ids = stage.circles([(0, 0), (0.6, 0)], 0.5, mass=[3, 1])
    stage.run(60)
    assert stage.position(ids) == near([(-0.1, 0), (0.9, 0)])
    assert stage.velocity(ids) == near([(0, 0), (0, 0)])


def test_a_heap_spawned_in_one_spot_spreads_gently():
    world = World()
    ids = world.add_circles(np.random.default_rng(0).normal(0, 0.5, (150, 2)), 0.5)
    for _ in range(180):
        contacts = world.step(DT)
    assert contacts.depths.max(initial=0) < 0.02
    assert np.abs(world.velocity[ids]).max() < 3


@everywhere
@pytest.mark.parametrize("gravity", [10, 60])
@pytest.mark.parametrize("masses", [[1] * 20, [1, 100], [1, 1, 1, 1000], [1000, 1, 30]], ids=str)
def test_a_stack_rests_without_sinking(setting, gravity, masses):
    stage = Stage(**setting, gravity=(0, -gravity))
    stage.floor()
    centres = np.array([(0, 0.5 + level) for level in range(len(masses))])
    ids = stage.boxes(centres * 1.05, (0.5, 0.5), mass=masses)
    stage.run(300)
    rest = stage.position(ids)
    reports = stage.run(30)
    assert all(len(c) == len(masses) and len(c.began) == 0 for c in reports)
    assert reports[-1].depths.max() < 0.01 * stage.scale
    assert stage.position(ids) == near(rest, 1e-5)
    assert stage.velocity(ids) == near(0 * rest, 1e-4)


@pytest.mark.parametrize("mass", [10, 100, 1000])
def test_a_weight_dropped_on_a_light_box_neither_crushes_it_nor_bounces(mass):
    stage = Stage(gravity=(0, -10))
    stage.floor()
    light, heavy = stage.boxes([(0, 0.5), (0, 6.5)], (0.5, 0.5), mass=[1, mass])
    heights = np.array([stage.position([light, heavy])[:, 1] for _ in range(150) if stage.run(1)])
    assert heights[:, 0].min() > 0.3
    assert heights[62:, 1].max() < 1.5 + 0.02 * 5


def test_taking_a_weight_away_flings_nothing():
    stage = Stage(gravity=(0, -10))
    stage.floor()
    *light, heavy = stage.boxes([(0, 0.5 + level) for level in range(5)], (0.5, 0.5), mass=[1, 1, 1, 1, 1000])
    stage.run(120)
    stage.world.remove(heavy)
    assert max(stage.position(light[-1])[1] for _ in range(30) if stage.run(1)) < 3.51


@pytest.mark.parametrize("friction, restitution", [(0, 0), (0.5, 0), (0.3, 0.5)])
def test_a_pile_comes_to_rest(friction, restitution):
    rng, world = np.random.default_rng(0), World((0, 980))
    world.friction[add_room(world, 130, 20)] = friction
    centres = lattice(14, 18) + rng.uniform(-0.5, 0.5, (196, 2))
    body = {"friction": friction, "restitution": restitution}
    world.add_circles(centres[::2], rng.uniform(6, 8, 98), **body)
    world.add_boxes(centres[1::2], 6, angle=rng.random(98), **body)
    for _ in range(600):
        world.step(DT)
    rest = world.position[:]
    for _ in range(60):
        contacts = world.step(DT)
    assert np.abs(world.position[:] - rest).max() < 0.05
    assert contacts.depths.max() < 0.3


def test_a_collapsing_pile_squeezes_nobody_through_a_wall():
    world = World((0, -60))
    world.friction[add_room(world, 26)] = 0.3
    ids = world.add_circles(lattice(48, 1.05) + np.random.default_rng(0).uniform(-0.02, 0.02, (2304, 2)), 0.5)
    world.friction[ids], world.mass[ids[::7]] = 0.3, 30
    for _ in range(150):
        world.step(DT)
    assert np.abs(world.position[ids]).max() < 26


def test_a_body_with_more_neighbours_than_colours():
    world = World((0, -10))
    world.add_boxes((0, -1), (200, 1), static=True)
    plank = world.add_boxes((0, 0.5), (100, 0.5), mass=50)
    balls = world.add_circles([(x, 1.6) for x in np.arange(-90, 90, 1.2)], 0.5)
    for _ in range(120):
        world.step(DT)
    assert world.position[plank, 1] == near([0.5], 0.01)
    assert world.position[balls, 1] == near([1.5] * len(balls), 0.01)


def test_a_point_rests_on_a_line():
    world = World((0, -10))
    world.add_capsules((-5, 0), (5, 0), 0, static=True)
    point = world.add_circles((0, 1), 0)
    for _ in range(200):
        contacts = world.step(DT)
    assert 0 <= world.position[point[0], 1] < 0.01
    assert len(contacts) == 1


@everywhere
@pytest.mark.parametrize("velocity", [(2, 0), (0, 3), (1, -2)])
def test_a_platform_carries(setting, velocity):
    stage = Stage(**setting, gravity=(0, -10))
    platform = stage.boxes((0, -0.5), (3, 0.5), mass=np.inf, velocity=velocity, friction=1)
    crates = stage.boxes([(0, 0.5), (0, 1.5)], (0.5, 0.5), friction=1)
    stage.run(180)
    assert stage.position(platform) == near(np.multiply(velocity, 3) - (0, 0.5))
    assert stage.velocity(crates) == near([velocity] * 2, 1e-4)
    assert (stage.position(crates) - stage.position(platform))[:, 1] == near([1, 2], 0.01)


def test_a_platform_pushes_a_row_of_crates():
    stage = Stage(gravity=(0, -10))
    stage.floor(friction=0.5)
    stage.boxes((-2, 1), (0.5, 1), mass=np.inf, velocity=(2, 0))
    crates = stage.boxes([(0, 0.5), (1.5, 0.5), (3, 0.5)], (0.5, 0.5), friction=0.5, mass=[1, 50, 1])
    stage.run(240)
    assert stage.position(crates)[:, 0] == near([7, 8, 9], 0.02)


@everywhere
@every_shape
@pytest.mark.parametrize("bullet", [False, True])
def test_one_way_platform_lets_through_from_below_and_holds_from_above(setting, shape, bullet):
    stage = Stage(**setting, gravity=(0, -10))
    stage.boxes((0, 1.9), (30, 0.1), static=True, one_way=(0, 1))
    jumps = np.array([7, 20, 5])  # the last gets only part of the way through
    ids = [
        stage.body(shape, (3 * x, 0.5), velocity=(0, jump), bullet=bullet)[0] for x, jump in enumerate(jumps)
    ]
    stage.run(36)
    assert stage.velocity(ids)[:, 1] == near(jumps - 6)
    stage.run(240)
    assert stage.position(ids[:2])[:, 1] == near([2.5, 2.5], 0.01)
    assert stage.position(ids[2])[1] < 0


def test_one_way_platform_has_no_flanks():
    stage = Stage()
    stage.boxes((0, 0), (1, 1), static=True, one_way=(0, 1))
    box = stage.boxes((-3, 0.8), (0.5, 0.5), velocity=(6, 0))
    stage.run(60)
    assert stage.position(box) == near((3, 0.8))


def test_triggers_and_masks_never_push():
    world = World()
    world.add_boxes((3, 0), 1, static=True, trigger=True)
    world.add_boxes((7, 0), 1, layer=2)
    ball = world.add_circles((0, 0), 0.5, velocity=(10, 0), mask=1)
    reports = [world.step(DT) for _ in range(60)]
    assert world.position[ball] == near([(10, 0)])
    assert np.concatenate([c.began for c in reports]).tolist() == [[0, 2]]
    assert np.concatenate([c.ended for c in reports]).tolist() == [[0, 2]]
    assert all(c.is_trigger.all() for c in reports)


@pytest.mark.parametrize("bullet", [False, True])
def test_tile_seam_pushes_up_only(bullet):
    world = World()
    world.add_boxes([(8, 8), (24, 8)], 8, static=True)
    body = world.add_boxes((11.1, 20.5), 5, velocity=(3, -1), bullet=bullet)[0]
    world.step(DT)
    assert world.velocity[body].tolist() == [3, 0]
    assert world.position[body, 0] == near(11.15, 1e-12)
    assert world.position[body, 1] > 20.5


@everywhere
@every_shape
@pytest.mark.parametrize("bullet", [False, True])
@pytest.mark.parametrize("side", [1, -1], ids=["floor", "ceiling"])
def test_nothing_catches_on_seams(setting, shape, bullet, side):
    stage = Stage(**setting, gravity=(0, -30 * side))
    stage.tiles(400, arena=ANY_ARENA)
    speeds = np.concatenate([np.geomspace(0.3, 380, 17), [6, 30, 60]])
    start = np.array([0.1, 0.5 if side > 0 else -2.5])
    ids = [stage.body(shape, start, arena=arena, bullet=bullet)[0] for arena in range(20)]
    stage.run(20)
    stage.world.velocity[ids] = stage.vector(speeds[:, None] * (1, 0))
    for _ in range(60):
        stage.run(1)
        assert stage.velocity(ids) == near(speeds[:, None] * (1, 0), 1e-3)
    assert stage.position(ids) == near(start + speeds[:, None] * (1, 0), 0.005)


@every_shape
@pytest.mark.parametrize("bullet", [False, True])
@pytest.mark.parametrize("restitution", [0, 1])
def test_landing_on_a_seam_is_like_landing_on_a_slab(shape, bullet, restitution):
    stage = Stage()
    stage.tiles(40, arena=ANY_ARENA)
    starts = [(x, 1.5) for x in np.arange(0, 1, 0.05)]
    throws = [(start, velocity) for start in starts for velocity in [(6, -6), (60, -60), (300, -20), (0, -9)]]
    ids = [
        stage.body(shape, start, velocity=velocity, arena=arena, bullet=bullet, restitution=restitution)[0]
        for arena, (start, velocity) in enumerate(throws)
    ]
    stage.run(12)
    assert stage.velocity(ids) == near([(x, -restitution * y) for _, (x, y) in throws], 1e-5)


@every_shape
def test_a_body_deep_in_a_seam_rises_out_of_it(shape):
    stage = Stage()
    stage.tiles(4)
    body = stage.body(shape, (0.02, -0.1))
    stage.run(90)
    assert stage.position(body) == near((0.02, 0.5), 0.01)


@everywhere
@every_shape
@pytest.mark.parametrize("bullet", [False, True])
@pytest.mark.parametrize("speed", [0.2, 3, 40])
def test_it_runs_up_a_ramp_whose_foot_is_level_with_the_floor(setting, shape, bullet, speed):
    stage = Stage(**setting, gravity=(0, -10))
    stage.floor()
    stage.polygon((0, 0), [(0, 0), (400, 0), (400, 100)], static=True)
    body = stage.body(shape, (-0.55, 0.5), bullet=bullet)
    stage.run(20)
    stage.world.velocity[body] = stage.vector((speed, 0))
    for _ in range(250):
        stage.run(1)
        if stage.velocity(body)[0] < -0.7 * speed or stage.position(body)[0] > 1:
            return
    pytest.fail("the ramp's foot stopped it")


def test_a_wall_that_is_flush_with_the_end_of_the_floor_is_no_seam():
    world = World((-10, -10))
    world.add_boxes([(4, -0.5), (-0.5, 5)], [(5, 0.5), (0.5, 5)], static=True)
    ball = world.add_circles((0.4, 0.4), 0.5)
    for _ in range(60):
        world.step(DT)
    assert world.position[ball] == near([(0.5, 0.5)], 0.01)


def test_a_real_step_still_blocks():
    stage = Stage(gravity=(0, -10))
    stage.tiles(6)
    stage.boxes((2.5, -0.48), (0.5, 0.5), static=True)
    box = stage.boxes((0, 0.5), (0.5, 0.5), velocity=(3, 0))
    stage.run(60)
    assert stage.position(box) == near((1.5, 0.5), 0.01)


def test_a_box_slides_over_a_row_of_crates():
    stage = Stage(gravity=(0, -10))
    stage.floor()
    stage.boxes([(x, 0.5) for x in range(8)], (0.5, 0.5))
    box = stage.boxes((0, 1.5), (0.4, 0.5))
    stage.run(30)
    stage.world.velocity[box] = (3, 0)
    stage.run(120)
    assert stage.position(box) == near((6, 1.5), 0.01)


def drifting_crowd(rng):
    """Enough slow circles for a step to keep its pairs, among static ones. Returns the ids of both."""
    world, centres = World(), rng.permutation(lattice(20, 1.0)) + rng.uniform(-0.05, 0.05, (400, 2))
    posts = world.add_circles(centres[:100], 0.45, static=True)
    balls = world.add_circles(
        centres[100:],
        rng.uniform(0.4, 0.5, 300),
        velocity=rng.normal(0, 0.1, (300, 2)),
        friction=rng.random(300),
    )
    return world, posts, balls


def meddle(world, post, ball, choice, shift):
    if choice in (0, 1):
        world.position[(post, ball)[choice]] += shift
    elif choice in (2, 3):
        world.radius[(post, ball)[choice - 2]] *= 1.3
    elif choice in (4, 5):
        world.mask[(post, ball)[choice - 4]] ^= 1
    elif choice in (6, 7):
        world.add_boxes(world.position[ball] + shift, 0.3, static=choice == 6)
    elif choice == 8:
        world.static[ball] = not world.static[ball]
    elif choice == 9:
        world.velocity[ball] = 50 * shift
    elif choice == 10:
        world.remove(world.ids[-1])


@given(seeds)
def test_kept_pairs_never_change_a_step(seed):
    rng = np.random.default_rng(seed)
    world, posts, balls = drifting_crowd(rng)
    twin = copy.deepcopy(world)
    for _ in range(4):
        for _ in range(5):
            contacts = world.step(DT)
            twin._stepper.work.kept.pause = 100
            expected = twin.step(DT)
            for name in ("a", "b", "depths"):
                assert np.array_equal(getattr(contacts, name), getattr(expected, name))
            assert np.array_equal(world.velocity[:], twin.velocity[:])
        change = rng.choice(posts), rng.choice(balls[:-4]), rng.integers(11), rng.normal(0, 0.5, 2)
        meddle(world, *change)
        meddle(twin, *change)


def test_a_calm_crowd_seldom_searches_and_max_pairs_counts_true_pairs_only():
    world, _, balls = drifting_crowd(np.random.default_rng(0))
    world.velocity[balls] = 0
    with mock.patch.object(candidates, "find_candidates", wraps=find_candidates) as search:
        for _ in range(20):
            world.step(DT)
    assert search.call_count < 5
    predict(world._store.bodies, world._stepper.work)
    needed = len(find_candidates(world._store, 10**6))
    for each in (copy.deepcopy(world), world):
        with pytest.raises(TooManyPairs):
            each.step(DT, max_pairs=needed - 1)
        each.step(DT, max_pairs=needed)


@pytest.mark.parametrize("columns", [6, 10])
def test_a_deep_pile_stops_ringing(columns):
    rng, world = np.random.default_rng(0), World((0, -10))
    walls = [(0, -1), (-1, 100), (1.25 * columns + 1, 100)]
    world.add_boxes(walls, [(50, 1), (1, 101), (1, 101)], static=True)
    places = (np.mgrid[:columns, :60].reshape(2, -1).T + 0.5) * 1.25
    balls = world.add_circles(
        places + rng.uniform(-0.1, 0.1, places.shape), rng.uniform(0.35, 0.5, len(places))
    )
    for _ in range(700):
        world.step(DT)
    for _ in range(100):
        world.step(DT)
        assert abs(world.velocity[balls, 1].mean()) < 0.02
