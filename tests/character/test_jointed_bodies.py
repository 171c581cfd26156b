"""A jointed body gives way to a character only as its joints allow."""

import numpy as np
import pytest
from motion_scenes import DT, near

from mini2d import World
from mini2d._runtime.limits import MAX_COORDINATE

ABOVE = (0, 0)  # as `up`


def add_door(world, kind, x=0, **options):
    """An upright door from (x, 0) to (x, 2), held at its foot."""
    post = world.add_circles((x, 0), 0.05, static=True, mask=0)
    door = world.add_boxes((x, 1), (0.1, 1), **{"rotates": True} | options)
    if kind == "weld":
        world.joints.add_weld(post, door, (x, 0))
    elif kind in ("hinge", "hinge at its limit"):
        world.joints.add_revolute(post, door, (x, 0), limits=None if kind == "hinge" else (0, 1.5))
    else:
        world.joints.add_prismatic(post, door, (x, 0), (1, 0) if kind == "slider" else (0, 1))
    return door


def walk(world, hero, velocity, frames, up=ABOVE):
    for _ in range(frames):
        world.step(DT)
        yield world.move_and_slide(hero, np.multiply(velocity, DT), up, push=True)


@pytest.mark.parametrize("kind", ["weld", "hinge at its limit", "slider across"])
@pytest.mark.parametrize("rotates", [True, False])
@pytest.mark.parametrize("speed", [1, 8, 20])
@pytest.mark.parametrize("crates", [0, 1])
def test_a_locked_door_blocks_it_calmly(kind, rotates, speed, crates):
    world = World()
    door = add_door(world, kind, rotates=rotates)
    world.add_boxes(np.tile((-0.5, 1.1), (crates, 1)), (0.25, 0.8))
    hero = world.add_boxes((-1.1, 1.1), 0.3, mass=np.inf)
    places = []
    for slide in walk(world, hero, (speed, 0), 240):
        assert world.position[door][0] == near((0, 1), 0.05)
        assert not slide.crushed[0]
        places.append(world.position[hero][0])
    assert slide.on_wall[0]
    assert places[-1][0] == near(-0.4 - 0.5 * crates, 0.05)
    assert np.ptp(places[-100:], axis=0)[0] < 0.005
    assert np.abs(np.diff(places[-100:], axis=0)).max() < 0.005


def test_a_slider_goes_along_its_axis_at_the_pace_of_the_character():
    world = World()
    door, hero = add_door(world, "slider"), world.add_boxes((-0.4, 1.1), 0.3, mass=np.inf)
    slides = list(walk(world, hero, (3, 0), 61))
    assert world.position[door][0] == near((3, 1), 0.02)
    assert not any(slide.on_wall[0] for slide in slides[1:])


def test_a_cart_that_sleeps_is_pushed_along():
    world = World((0, -10))
    world.add_boxes((0, -1), (50, 1), static=True, friction=0.6)
    hubs = [(-0.6, 0.3), (0.6, 0.3)]
    cart = world.add_boxes((0, 0.6), (1, 0.2), mass=5, rotates=True)
    world.joints.add_revolute(cart, world.add_circles(hubs, 0.3, rotates=True, friction=0.6), hubs)
    hero = world.add_boxes((-1.3, 0.6), (0.3, 0.6), mass=np.inf)
    list(walk(world, hero, (0, -1), 90, (0, 1)))
    assert not world.awake[cart][0]
    list(walk(world, hero, (2, -1), 120, (0, 1)))
    assert world.position[cart][0] == near((4, 0.6), 0.1)
    assert world.position[hero][0] == near((2.7, 0.6), 0.1)


@pytest.mark.parametrize("trunk", [1, 100])
@pytest.mark.parametrize("speed", [1, 3])
def test_a_chain_on_the_ground_is_pushed_along_by_its_light_end(trunk, speed):
    world = World((0, -10))
    world.add_boxes((0, -1), (50, 1), static=True, friction=0.6)
    links = world.add_boxes([(x, 0.2) for x in range(5)], (0.5, 0.2), rotates=True, friction=0.6)
    world.mass[links[2]] = trunk
    world.joints.add_revolute(links[:-1], links[1:], [(x + 0.5, 0.2) for x in range(4)])
    hero = world.add_boxes((-0.8, 0.6), (0.3, 0.6), mass=np.inf)
    list(walk(world, hero, (speed, -1), 120, (0, 1)))
    assert world.position[hero, 0] == near([2 * speed - 0.8], 0.25)
    assert np.diff(world.position[links, 0]) == near([1] * 4, 0.01)


@pytest.mark.parametrize("is_tied", [True, False])
def test_a_jointed_load_goes_with_its_crate_unless_it_is_tied(is_tied):
    world = World((0, -10))
    ground = world.add_boxes((0, -1), (50, 1), static=True)
    crate = world.add_boxes((0, 0.5), (2, 0.5), friction=0.5)
    load = world.add_boxes([(-0.3, 1.2), (0.3, 1.2)], 0.2, rotates=True, friction=0.5)
    world.joints.add_weld(load[0], ground if is_tied else load[1], (0, 1.2))
    hero = world.add_boxes((-2.3, 0.4), (0.3, 0.4), mass=np.inf)
    list(walk(world, hero, (2, -1), 45, (0, 1)))
    assert world.position[crate, 0] == near([1.5], 0.02)
    assert world.position[load[0], 0] == (near(-0.3, 0.01) if is_tied else near(1.2, 0.2))


@pytest.mark.parametrize("kind", ["weld", "slider"])
@pytest.mark.parametrize("speed", [1, 6])
def test_a_press_crushes_it_only_against_a_door_that_holds(kind, speed):
    world = World()
    door, hero = add_door(world, kind), world.add_boxes((-0.4, 1), 0.3, mass=np.inf)
    world.add_boxes((-1.7, 1), 1, mass=np.inf, velocity=(speed, 0))
    is_crushed = [slide.crushed[0] for slide in walk(world, hero, (0, 0), 24 // speed)]
    assert any(is_crushed) == is_crushed[-1] == (kind == "weld")
    assert world.position[door, 0] == (near([0], 0.02) if kind == "weld" else near([0.4], 0.11))
    assert world.position[door, 0] - world.position[hero, 0] == near([0.4], 0.01)


def test_a_lift_raises_it_with_a_jointed_load_on_its_head():
    world = World((0, -10))
    lift, hero = world.add_boxes([(0, -1), (0, 0.5)], [(3, 1), (0.5, 0.5)], mass=np.inf)
    load = world.add_boxes([(-0.25, 1.2), (0.25, 1.2)], 0.2, rotates=True)
    world.joints.add_weld(load[0], load[1], (0, 1.2))
    list(walk(world, hero, (0, -1), 5, (0, 1)))
    world.velocity[lift] = 0, 3
    assert not any(slide.crushed[0] for slide in walk(world, hero, (0, -1), 60, (0, 1)))
    assert world.position[np.r_[hero, load], 1] == near([3.5, 4.2, 4.2], 0.1)


def test_each_of_many_characters_shoves_its_door_and_a_call_that_raises_shoves_none():
    world, places = World(), 5.0 * np.arange(40)
    doors = np.concatenate([add_door(world, "slider", x) for x in places])
    heroes = world.add_boxes([*((x - 0.4, 1) for x in places), (0, -9)], 0.3, mass=np.inf)
    world.step(DT)
    world.position[heroes[-1]] = 0, -0.9 * MAX_COORDINATE
    moves = [(0.05, 0)] * 40 + [(0, -0.9 * MAX_COORDINATE)]
    before = world.velocity[doors].tolist()
    with pytest.raises(ValueError, match="beyond"):
        world.move_and_slide(heroes, moves, ABOVE, push=True)
    assert world.velocity[doors].tolist() == before
    world.move_and_slide(heroes[:-1], moves[:-1], ABOVE, push=True)
    assert world.velocity[doors] == near([(3, 0)] * 40)
