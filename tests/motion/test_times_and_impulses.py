"""`Contacts.times` and `Contacts.impulses` against closed forms, and against the change of momentum."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from motion_scenes import DT, Stage, every_shape, everywhere, lattice, near

from mini2d import World


@everywhere
@pytest.mark.parametrize("bullet", [False, True])
@pytest.mark.parametrize("restitution", [0, 0.5])
def test_a_head_on_hit(setting, bullet, restitution):
    stage = Stage(**setting)
    body = {"mass": [3, 1], "restitution": restitution, "bullet": [bullet, False]}
    stage.circles([(0, 0), (1.7, 0)], 0.5, velocity=[(100, 0), (-20, 0)], **body)
    contacts = stage.world.step(DT)
    assert contacts.times == near([0.35])
    assert contacts.impulses / stage.scale == near([(1 + restitution) * 120 * 3 / 4], 1e-4)


@every_shape
@pytest.mark.parametrize("bullet", [False, True])
def test_the_time_at_which_a_body_enters_a_trigger(shape, bullet):
    stage = Stage()
    stage.boxes((0, -5), (5, 5), static=True, trigger=True)
    stage.body(shape, (0, 0.6), velocity=(0, -24), bullet=bullet)
    first, second = stage.run(2)
    assert first.times == near([0.25]) and first.impulses.tolist() == [0]
    assert second.times.tolist() == [0]


def test_a_bullet_meets_bodies_in_the_order_of_its_path():
    world = World()
    foes = world.add_circles([(30, 0), (10, 0), (20, 0)], 1, layer=2)
    world.add_circles((0, 0), 0, velocity=(100, 0), bullet=True, trigger=True)
    for read_first in (False, True):
        contacts = pickle.loads(pickle.dumps(world)).step(1)
        hits = (pickle.loads(pickle.dumps(contacts)) if read_first else contacts).between(1, 2)
        assert hits.b.tolist() == foes.tolist() and hits.times == near([0.29, 0.09, 0.19])


def test_a_stack_presses_with_its_weight_and_collide_with_none():
    stage = Stage(gravity=(0, -10))
    stage.floor()
    stage.boxes((0, 0.5), (2, 0.5), mass=2)
    halves = [[(-1, 0), (0, 0), (0, 1), (-1, 1)], [(0, 0), (1, 0), (1, 1), (0, 1)]]
    stage.world.add_compounds((0, 1), halves, mass=5)
    contacts = stage.run(120)[-1]
    assert contacts.impulses / DT == near([70, 50], 1e-3) and not contacts.times.any()
    assert contacts.between(1, 1).impulses.tolist() == contacts.impulses.tolist()
    assert not stage.world.collide().impulses.any()


@given(st.integers(0, 2**32))
def test_impulses_add_up_to_each_change_of_momentum(seed):
    rng, world = np.random.default_rng(seed), World((0, -10))
    world.add_boxes((0, -4), (50, 1), static=True)
    centres, masses = lattice(4, 1.2), rng.uniform(0.5, 3, 16)
    bounce = rng.random(16) * rng.integers(2)
    ids = world.add_circles(centres, 0.5, velocity=rng.normal(-centres, 1), mass=masses, restitution=bounce)
    for _ in range(40):
        before = world.velocity[ids]
        contacts = world.step(DT)
        change = masses[:, None] * (world.velocity[ids] - before - DT * world.gravity)
        pushes, sums = contacts.impulses[:, None] * contacts.normals, np.zeros((17, 2))
        np.add.at(sums, contacts.b, pushes)
        np.add.at(sums, contacts.a, -pushes)
        # The normals are those at the end of the step, by when they have turned a little.
        assert sums[ids] == near(change, 0.15 * contacts.impulses.sum() + 1e-9)
        assert ((contacts.times >= 0) & (contacts.times <= 1) & (contacts.impulses >= 0)).all()


@pytest.mark.parametrize("substeps", [0, -1, 257, 1.5, "4"])
def test_bad_substeps_are_refused(substeps):
    for call in (World().step, World().advance):
        with pytest.raises((TypeError, ValueError), match="substeps"):
            call(DT, substeps=substeps)


@pytest.mark.parametrize("substeps", [1, 3, 16])
def test_any_number_of_substeps_holds_a_crate(substeps):
    stage = Stage(gravity=(0, -10))
    stage.floor()
    crate = stage.boxes((0, 1), (0.5, 0.5))
    stage.world.advance(2, max_steps=120, substeps=substeps)
    assert stage.position(crate) == near((0, 0.5), 0.01)
