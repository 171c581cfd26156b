"""A surface behaves the same however it was cut, for slides, sweeps and bullets, and one-way has one rule."""

import itertools
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from levels import CUTS, MOVERS, add_ground, add_mover, random_ground, random_stage
from motion_scenes import DT, Stage, everywhere, near

from mini2d import World

seeds = st.integers(0, 2**32)
fewer = settings(max_examples=max(settings().max_examples // 3, 1))
APART = {"layer": 2, "mask": 1}


def populated(seed, ground, cut, places, shapes=MOVERS, surface=None, **body):
    """A stage with the ground, and a mover of each shape at each place. They do not meet each other."""
    stage = random_stage(seed)
    add_ground(stage, ground, cut, **(surface or {}))
    ids = [add_mover(stage, shape, place, **APART, **body) for shape in shapes for place in places]
    return stage, np.concatenate(ids)


def above(ground, rng, count, height=0.5):
    """Places over the ground. Half of them bring corners exactly onto corners."""
    x = rng.uniform(3, ground.width - 3, count)
    x[::2] = np.round(x[::2]) + rng.choice([0, 0.3, -0.3, 0.25], len(x[::2]))
    return np.column_stack([x, [ground.top(each) + height for each in x]])


def outcome(stage, ids, slide):
    return np.column_stack([stage.position(ids), slide.on_floor, slide.on_wall, slide.on_ceiling])


@fewer
@given(seeds, st.sampled_from([0, 0.4]), st.sampled_from([0.75, 1.5]), st.integers(0, 3))
def test_a_walk_is_the_same_over_every_cut(seed, ledge, steepest, style):
    rng, ground = np.random.default_rng(seed), random_ground(seed, steepest=steepest, ledge=ledge, walls=9)
    # With constant speed, a foot whose corner is just on a crest may take either slope for one call.
    places = above(ground, rng, 4) + (style > 2) * np.array([0.0123, 0.05])
    stages = [populated(seed, ground, cut, places, mass=np.inf) for cut in CUTS]
    first, ids = stages[0]
    scale, count = first.scale, len(ids)
    options = {
        "snap": 0.45 * scale * (style > 0),
        "step_height": 0.3 * scale * (style > 1),
        "constant_speed": style > 2,
    }
    strides = rng.choice([0.05, 0.25, 0.5, 1.3], count) * rng.choice([-1, 1], count)
    for _ in range(40):
        strides *= np.where(rng.random(count) < 0.05, -1, 1)
        wishes = np.column_stack(
            [strides, rng.choice([-0.013, -0.11, -0.9, 0.31], count, p=[0.4, 0.3, 0.2, 0.1])]
        )
        starts = first.position(ids)
        outcomes = [outcome(stage, own, stage.slide(own, wishes, **options)) for stage, own in stages]
        for cut, other in zip(CUTS[1:], outcomes[1:], strict=True):
            wrong = np.flatnonzero(np.abs(other - outcomes[0]).max(axis=1) > 2e-3)
            assert not len(wrong), [
                (cut, MOVERS[k // 4], starts[k], wishes[k], outcomes[0][k], other[k]) for k in wrong[:1]
            ]


@fewer
@given(seeds, st.sampled_from(CUTS), st.booleans())
def test_gentle_ground_has_no_walls(seed, cut, is_one_way):
    rng, ground = np.random.default_rng(seed), random_ground(seed, width=40)
    surface = {"one_way": (0, 1)} if is_one_way else {}
    places = [(x, ground.top(x) + 0.5) for x in (20, 20.3, rng.uniform(19, 21))]
    stage, ids = populated(seed, ground, cut, places, surface=surface, mass=np.inf)
    stage.slide(ids, (0, -9))
    strides = rng.choice([0.05, 0.1, 0.25, rng.uniform(0.1, 0.3)], len(ids)) * rng.choice([-1, 1], len(ids))
    wishes = np.column_stack([strides, -rng.choice([0.003, 0.2, 2], len(ids))])
    for _ in range(60):
        slide = stage.slide(ids, wishes, snap=stage.scale)
        assert slide.on_floor.all()
        assert not slide.on_wall.any()
        assert (stage.plain(slide.moved)[:, 0] / strides > 0.63).all()
    x, y = stage.position(ids).T
    assert (y - ground.height(x) > 0.499).all()


@fewer
@given(seeds, st.sampled_from([0, 0, 0.01]))
def test_a_sweep_meets_only_true_surfaces(seed, sunk):
    rng, ground = np.random.default_rng(seed), random_ground(seed)
    places, outcomes = above(ground, rng, 6), []
    moves = np.array([(1, 0), (-1, 0), (3, -0.2), (-3, -0.2), (0.3, -2), (0, -1)]) * rng.uniform(1, 2)
    for cut in CUTS:
        stage, ids = populated(seed, ground, cut, places)
        stage.slide(ids, (0, -9))
        stage.world.position[ids] += stage.vector((0, -sunk))
        hits = stage.world.sweep(ids[:, None], stage.vector(moves))
        assert (stage.plain(hits.normals[hits.found])[:, 1] * stage.scale > 0.79).all(), cut
        # When a body that is already sunk meets a surface that it only skims depends on how deep it is.
        outcomes.append(np.minimum(hits.fractions[:, 4 if sunk else 0 :], 1))
    for other in outcomes[1:]:
        assert other == near(outcomes[0], 1e-3 + 2 * sunk)


@fewer
@given(seeds, st.sampled_from(CUTS))
def test_a_bullet_meets_only_true_surfaces(seed, cut):
    rng, ground = np.random.default_rng(seed), random_ground(seed, width=40, steepest=0.3)
    places = [(x, ground.top(x) + 0.5) for x in (20, 20.3)]
    stage, ids = populated(seed, ground, cut, places, bullet=True, mass=np.inf)
    stage.slide(ids, (0, -9))
    ways = rng.choice([-1, 1], len(ids))
    for _ in range(20):
        stage.world.velocity[ids] = stage.vector(np.column_stack([0.7 * ways, np.full(len(ids), -0.3)]) / DT)
        stage.run(1)
        assert (stage.velocity(ids)[:, 0] * ways * DT > 0.4).all()


@fewer
@given(seeds, st.sampled_from(CUTS))
def test_a_character_that_starts_sunk_comes_out_on_top(seed, cut):
    rng, ground = np.random.default_rng(seed), random_ground(seed)
    stage, ids = populated(seed, ground, cut, above(ground, rng, 6), mass=np.inf)
    stage.slide(ids, (0, -9))
    rested, depths = stage.position(ids), rng.choice([1e-5, 1e-3, 0.02], len(ids))
    stage.world.position[ids] -= stage.vector(depths[:, None] * (0, 1))
    slide = stage.slide(ids, (0, 0))
    assert slide.on_floor.all()
    assert not slide.on_wall.any()
    assert (np.hypot(*(stage.position(ids) - rested).T) < depths + 2e-4).all()


@fewer
@given(seeds)
def test_a_body_inside_a_one_way_surface_falls_on_through_its_seams(seed):
    rng, slope, ends = np.random.default_rng(seed), [0, 0.25, -0.6][seed % 3], []
    starts = np.column_stack([rng.uniform(9, 11, 5), rng.uniform(0.1, 0.4, 5)])
    starts[:, 1] += slope * starts[:, 0]
    wish = rng.choice([-1, 1]) * rng.uniform(0.05, 0.3) * np.array([1, slope]) - (0, 0.005)
    for cuts in ([0, 20], np.arange(21), np.r_[0, np.sort(rng.uniform(0, 20, 40)), 20]):
        stage, corners = random_stage(seed), np.outer(cuts, (1, slope))
        for a, b in itertools.pairwise(corners):
            stage.polygon((0, 0), [a, b, b - (0, 2), a - (0, 2)], static=True, one_way=(0, 1))
        ids = np.concatenate([add_mover(stage, shape, at, **APART) for shape in MOVERS[:-1] for at in starts])
        assert not any(stage.slide(ids, wish).found.any() for _ in range(25))
        ends.append(stage.position(ids))
    assert ends[1] == near(ends[0]) == ends[2]


@given(seeds)
def test_sweep_and_slide_agree_on_one_way(seed):
    rng, stage = np.random.default_rng(seed), random_stage(seed)
    add_mover(stage, rng.choice(MOVERS), (0, 0), static=True, one_way=rng.normal(size=2))
    angles = rng.uniform(0, 7, 35)
    starts = 2 * np.column_stack([np.cos(angles), np.sin(angles)])
    ids = np.concatenate([add_mover(stage, MOVERS[k % 7], at, **APART) for k, at in enumerate(starts)])
    moves = stage.vector(rng.uniform(-1, 1, (35, 2)) - 1.5 * starts)
    hits = stage.world.sweep(ids, moves)
    assert stage.world.move_and_slide(ids, moves, (0, 0)).found.tolist() == hits.found.tolist()


@fewer
@given(seeds, st.sampled_from(["velocity", "position", "static"]), st.booleans(), st.booleans())
def test_a_one_way_lift_catches_however_it_is_moved(seed, way, has_floor, is_reloaded):
    rng, stage = np.random.default_rng(seed), random_stage(seed)
    rise, centres = rng.uniform(0.01, 0.2), [(x, -1) for x in range(-3, 4)]
    velocity = (0, rise / DT * (way == "velocity"))
    lift = stage.boxes(
        centres, (0.5, 0.1), mass=np.inf, one_way=(0, 1), static=way == "static", velocity=velocity
    )
    if has_floor:
        stage.floor()
    ids = np.concatenate(
        [add_mover(stage, shape, rng.uniform((-2, 0.5), (2, 1.5)), mass=np.inf, **APART) for shape in MOVERS]
    )
    for frame in range(int(2.5 / rise)):
        if way == "velocity":
            stage.run(1)
        else:
            stage.world.position[lift] += stage.vector((0, rise))
        if is_reloaded and frame % 5 == 0:
            stage.world = pickle.loads(pickle.dumps(stage.world))
        slide = stage.slide(ids, (0, -0.11))
    assert slide.on_floor.all()
    assert stage.position(ids)[:, 1] == near(np.full(len(ids), stage.position(lift)[0, 1] + 0.6), 1e-3)


@pytest.mark.parametrize("way", ["mask", "position"])
def test_it_drops_through_a_plank_and_is_not_lifted_back(way):
    world = World()
    world.add_boxes((0, -2), (50, 2), static=True, one_way=(0, 1), layer=2)
    hero = world.add_boxes((0, 8), (5, 8), mass=np.inf, mask=3)
    assert world.move_and_slide(hero, (0, -1)).on_floor[0]
    if way == "mask":
        world.mask[hero] = 1
        world.move_and_slide(hero, (0, -1))
        world.mask[hero] = 3
    else:
        world.position[hero, 1] -= 1
    assert not any(world.move_and_slide(hero, (0, -1)).found[0] for _ in range(30))


def test_a_one_way_floor_holds_it_while_it_walks_through_a_one_way_ramp():
    world = World()
    world.add_boxes([(x, -0.5) for x in range(-9, 9)], 0.5, static=True, one_way=(0, 1))
    world.add_polygons((0, 0), [(0, 0), (4, 0), (4, 3)], static=True, one_way=(0, 1))
    hero = world.add_circles((6, 0.5), 0.5, mass=np.inf)
    assert all(world.move_and_slide(hero, (-0.125, -0.1)).on_floor[0] for _ in range(80))
    assert world.position[hero][0] == near((-4, 0.5), 0.05)


@everywhere
@pytest.mark.parametrize("gravity", [0, -10])
@pytest.mark.parametrize("half_size", [(0, 0), (0.4, 0), (0, 0.5)])
def test_a_step_catches_no_point_or_line_on_a_seam(setting, gravity, half_size):
    stage, velocities = Stage(**setting, gravity=(0, gravity)), np.geomspace(0.5, 100, 9)[:, None] * (1, 0)
    stage.tiles(40)
    starts = np.tile((-0.4, half_size[1]), (9, 1))
    ids = stage.boxes(starts, half_size, velocity=velocities, **APART)
    stage.run(20)
    assert stage.position(ids) == near(starts + 20 * DT * velocities, 3e-3)
