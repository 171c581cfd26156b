"""What a slide reports of the solids that it meets: hits, crushing, and contacts in the next step."""

import copy
import pickle

import numpy as np
import pytest
from motion_scenes import DT, Stage, every_shape, everywhere, near

from mini2d import ANY_ARENA, World

reporters = pytest.mark.parametrize(
    "report", [lambda world: world.step(DT), World.collide], ids=["step", "collide"]
)


def count_events(world, frames, slide, report=lambda world: world.step(DT)):
    began = ended = 0
    for frame in range(frames):
        contacts = report(world)
        began, ended = began + len(contacts.began), ended + len(contacts.ended)
        slide(frame)
    return began, ended


@reporters
@pytest.mark.parametrize("aside", [0, 0.2], ids=["head on", "glancing"])
def test_a_round_spike_begins_once(report, aside):
    rng, world, arenas = np.random.default_rng(0), World(), np.arange(50)
    angles, starts = rng.uniform(0, 7, 50), rng.uniform(0, 1000, (50, 2))
    ways, aims = (np.c_[np.cos(turns), np.sin(turns)] for turns in (angles, angles + aside))
    heroes = world.add_circles(starts, 10, mass=np.inf, arena=arenas)
    world.add_circles(starts + 40 * ways, 8, static=True, arena=arenas)
    began, _ = count_events(world, 25, lambda _: world.move_and_slide(heroes, 2.3 * aims, (0, 0)), report)
    assert began == 50


@everywhere
@every_shape
@reporters
def test_a_ramp_begins_once(setting, shape, report):
    stage = Stage(**setting)
    stage.polygon((0, 0), [(0, 0), (50, 0), (50, 17)], static=True)
    hero = stage.body(shape, (5, 3), mass=np.inf)
    assert count_events(stage.world, 60, lambda _: stage.slide(hero, (0.13, -0.2)), report) == (1, 0)


@every_shape
@pytest.mark.parametrize("is_written", [False, True])
def test_a_lift_begins_once_whichever_way_it_goes(shape, is_written):
    stage = Stage()
    world, lift = stage.world, stage.boxes((0, -0.1), (2, 0.1), mass=np.inf)
    hero = stage.body(shape, (0, 0.5), mass=np.inf)

    def frame(number):
        stage.slide(hero, (0, -0.01))
        if is_written:
            world.position[lift] += 0, 0.2 * np.cos(number / 5)
        else:
            world.velocity[lift] = 0, 40 * np.cos(number / 5)

    assert count_events(world, 80, frame) == (1, 0)


def test_a_pushed_crate_begins_once():
    stage = Stage(origin=(0.1, 0.3))
    stage.boxes((1, 0), (0.4, 0.4))
    hero = stage.circles((0, 0), 0.3, mass=np.inf)
    assert count_events(stage.world, 60, lambda _: stage.slide(hero, (0.07, 0), push=True)) == (1, 0)


def pressed_on_a_spike():
    """A world in which a character has slid a little way round a spike, and is just clear of it."""
    world = World()
    hero, spike = world.add_circles((0, 0), 10, mass=np.inf), world.add_circles((18, 6), 8, static=True)
    world.move_and_slide(hero, (5, 0), (0, 0))
    assert np.hypot(*(world.position[hero] - world.position[spike])[0]) > 18.01
    return world, hero, spike


def test_the_contact_has_a_normal_and_a_point_and_is_saved():
    world, hero, spike = pressed_on_a_spike()
    way = (world.position[spike] - world.position[hero])[0]
    way /= np.hypot(*way)
    for each in (pickle.loads(pickle.dumps(world)), copy.copy(world), world):
        contacts = each.collide()
        assert (contacts.began.tolist(), contacts.depths.tolist()) == ([[0, 1]], [0])
        assert contacts.normals[0] == near(way)
        assert contacts.points[0] == near((18, 6) - 8 * way, 0.1)


def test_a_clone_touches_its_own_spike():
    world, hero, spike = pressed_on_a_spike()
    twins = np.r_[world.add_circles((0, 0), 1, arena=1), world.add_circles((50, 0), 1, arena=1)]
    world.restore(world.snapshot(np.r_[hero, spike]), twins)
    assert world.collide().began.tolist() == [[0, 1], [2, 3]]


@pytest.mark.parametrize(
    "change",
    [
        lambda world: world.move_and_slide(0, (-0.1, 0), (0, 0)),
        lambda world: world.position.add(0, (-0.1, 0)),
        lambda world: world.position.add(1, (5, 0)),
        lambda world: world.mask.__setitem__(0, 2),
        lambda world: world.arena.__setitem__(1, 2),
        lambda world: world.remove(1),
        lambda world: world.remove(0),
    ],
)
def test_the_contact_ends_when_they_part(change):
    world, _, _ = pressed_on_a_spike()
    world.step(DT)
    world.move_and_slide(0, (0, 0), (0, 0))
    assert len(world.step(DT)) == 1
    change(world)
    assert world.step(DT).ended.tolist() == [[0, 1]]


def test_hits_list_every_solid_once_with_its_normal():
    world = World()
    floor, wall, _ = world.add_boxes(
        [(0, -1), (6, 0), (0, 9)], [(9, 1), (1, 9), (9, 1)], static=True
    ).tolist()
    world.add_circles((3, 1), 0.5, trigger=True)
    heroes = world.add_boxes([(0, 2), (-4, 5), (-7, 1)], 1, mass=np.inf)
    slide = world.move_and_slide(heroes, [(9, -4), (0, 1), (0, 0)])
    for hits in (slide.hits, pickle.loads(pickle.dumps(slide)).hits):
        assert [row.tolist() for row in hits] == [[floor, wall], [], [floor]]
        assert hits.normals.tolist() == [[0, 1], [-1, 0], [0, 1]]
    assert slide.hits.where(slide.hits.indices == wall).normals.tolist() == [[-1, 0]]
    assert not slide.crushed.any()


def test_hits_outgrow_their_first_room():
    world, angles = World(), np.linspace(-np.pi / 2, -0.3, 41)
    corners = 100 * np.c_[np.cos(angles), np.sin(angles)]
    sides = world.add_capsules(corners[:-1], corners[1:], 0, static=True)
    hero = world.add_circles((0, -98), 1, mass=np.inf)
    assert world.move_and_slide(hero, (400, -300), (0, 0)).hits[0].tolist() == sides.tolist()


@everywhere
@every_shape
@pytest.mark.parametrize("is_lift", [False, True], ids=["press", "lift"])
def test_it_is_crushed_while_it_is_squeezed(setting, shape, is_lift):
    stage = Stage(**setting)
    moving = {"mass": np.inf, "velocity": (0, 6 if is_lift else -6)}
    low = stage.boxes((0, -1), (5, 1), **moving if is_lift else {"static": True})
    high = stage.boxes((0, 2.55), (5, 1), **{"static": True} if is_lift else moving)
    hero = stage.body(shape, (0, 0.5), mass=np.inf)
    for frame in range(9):
        stage.run(1)
        slide = stage.slide(hero, (0, -0.05))
        assert slide.crushed[0] == (frame >= 5)
    assert slide.on_ceiling[0] and slide.on_floor[0]
    assert sorted(slide.hits[0]) == [low[0], high[0]]
    stage.world.remove(high)
    assert not stage.slide(hero, (0, -0.05)).crushed[0]


@every_shape
def test_a_tight_fit_a_wedge_or_a_way_out_is_no_crush(shape):
    stage = Stage()
    stage.floor(arena=ANY_ARENA)
    stage.boxes((0, 2), (5, 1), static=True, arena=0)
    stage.polygon((0, 2), [(-9, -3), (9, 3), (-9, 3)], mass=np.inf, velocity=(0, -9), arena=1)
    stage.boxes((-2, 0.5), (1, 0.5), mass=np.inf, velocity=(9, 0), arena=2)
    stage.boxes((1, 0.5), (0.4, 0.5), arena=2)
    stage.boxes((0, 3), (5, 1), mass=np.inf, velocity=(0, -9), one_way=(0, -1), arena=3)
    heroes = np.concatenate([stage.body(shape, (0, 0.5), mass=np.inf, arena=arena) for arena in range(4)])
    for _ in range(15):
        stage.run(1)
        assert not stage.slide(heroes, (0, -0.05)).crushed.any()
    assert (stage.position(heroes[1:3])[:, 0] > 1).all()
