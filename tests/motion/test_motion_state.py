"""Motion's reports, time keeping, repeatability and refusals."""

import copy
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from motion_scenes import DT, add_room, lattice, snapshot

import mini2d
from mini2d import ANY_ARENA, TooManyPairs, World


def busy_world(seed=0, side=6):
    """A room with some of everything. The last body is a character."""
    rng, world, n = np.random.default_rng(seed), World((0, -10)), side * side
    add_room(world, side, 1)
    world.add_boxes((0, -side + 0.5), (1, 0.2), mass=np.inf, velocity=(0.5, 0), one_way=(0, 1))
    for add, centres in zip(
        (world.add_circles, world.add_boxes), np.split(lattice(side, 1.3), 2), strict=True
    ):
        add(
            centres,
            rng.uniform(0.2, 0.6, n // 2)[:, None] if add == world.add_boxes else 0.6,
            velocity=rng.normal(0, 10, (n // 2, 2)),
            mass=rng.uniform(0.5, 5, n // 2),
            friction=rng.random(n // 2),
            restitution=rng.choice([0, 0.7], n // 2),
            bullet=rng.random(n // 2) < 0.2,
            trigger=rng.random(n // 2) < 0.1,
        )
    world.add_circles((0, -side + 1.2), 0.4, mass=np.inf)
    return world


def play(world, frames):
    log = []
    for _ in range(frames):
        for contacts in world.advance(0.023).steps:
            log += [
                array.tobytes() for array in (contacts.a, contacts.normals, contacts.began, contacts.ended)
            ]
        log.append(world.move_and_slide(world.ids[-1], (0, -0.2)).moved.tobytes())
    return log, snapshot(world)


@given(st.integers(0, 2**32))
def test_contacts_hold_all_that_touches_and_events_stay_paired(seed):
    world, touching = busy_world(seed, 4), set()
    for turn in range(10):
        contacts = world.step(DT)
        pairs = list(zip(contacts.a.tolist(), contacts.b.tolist(), strict=True))
        assert pairs == sorted(set(pairs))
        assert set(map(tuple, contacts.began.tolist())) == set(pairs) - touching
        assert set(map(tuple, contacts.ended.tolist())) == touching - set(pairs)
        assert np.hypot(*contacts.normals.T) == pytest.approx(np.ones(len(pairs)))
        touching, still = set(pairs), copy.copy(world).collide()
        depths = dict(zip(zip(still.a.tolist(), still.b.tolist(), strict=True), still.depths, strict=True))
        assert depths.keys() <= touching
        assert contacts.depths.tolist() == [depths.get(pair, 0) for pair in pairs]
        world.remove(world.ids[5 + turn // 2])


def test_a_saved_or_pickled_world_goes_on_bit_for_bit(tmp_path):
    world = busy_world()
    play(world, 51)
    world.remove([7, 12])
    saved = world._to_arrays()
    assert len(saved["contact/key"]) and len(saved["character/floor"]) and saved["clock/spare_time"]
    world.save(tmp_path / "world.npz")
    twins = World.load(tmp_path / "world.npz"), pickle.loads(pickle.dumps(world))
    expected = play(world, 50)
    assert all(play(twin, 50) == expected for twin in twins)


def test_every_thread_count_gives_the_same_bits():
    world, runs = busy_world(side=230), []
    for threads in (1, 2, 5):
        mini2d.set_num_threads(threads)
        runs.append(play(copy.copy(world), 2))
    assert runs[0] == runs[1] == runs[2]


def test_an_arena_runs_the_same_whatever_the_others_hold():
    alone, shared = busy_world(), busy_world()
    ids = alone.ids
    shared.add_boxes([(0, y) for y in range(9)], 0.5, arena=1, mass=10.0 ** np.arange(9))
    for _ in range(60):
        alone.step(DT), shared.step(DT)
    assert alone.position[ids].tolist() == shared.position[ids].tolist()


@pytest.mark.parametrize("strangers", [1, 2, 7, 16, 400])
def test_bullets_that_meet_each_other_do_not_mind_other_arenas(strangers):
    ends = []
    for count in (0, strangers):
        rng, world = np.random.default_rng(0), World()
        walls, sizes = [(5, -1), (5, 11), (-1, 5), (11, 5)], [(7, 1), (7, 1), (1, 7), (1, 7)]
        world.add_boxes(walls, sizes, static=True, arena=ANY_ARENA)
        ids = [
            world.add_circles(
                rng.uniform(1, 9, (balls, 2)),
                radius,
                velocity=rng.normal(0, 100, (balls, 2)),
                bullet=True,
                restitution=1,
                arena=arena,
            )
            for arena, (balls, radius) in enumerate([(16, 0.4), (count, 0.02)])
        ]
        for _ in range(40):
            world.step(DT)
        ends.append(world.position[ids[0]].tolist())
    assert ends[0] == ends[1]


def test_advance_takes_the_same_steps_however_time_is_cut():
    stepped, advanced = busy_world(), busy_world()
    for _ in range(60):
        stepped.step(DT)
    results = [advanced.advance(elapsed) for elapsed in [0.1] * 5 + [0.004] * 125]
    assert sum(len(result.steps) for result in results) == 60
    assert all(0 <= result.alpha < 1 for result in results)
    assert advanced.position[:].tolist() == stepped.position[:].tolist()


def test_advance_drops_a_backlog():
    world = World()
    result = world.advance(100.25, dt=1, max_steps=3)
    assert (len(result.steps), result.alpha) == (3, 0.25)
    assert world.advance(0, dt=1).steps == []


def test_no_time_and_no_bodies():
    world = busy_world()
    before = world.position[:]
    assert world.step(0).a.tolist() == world.collide().a.tolist()
    assert world.position[:].tolist() == before.tolist()
    assert len(World((0, 1)).step(DT)) == 0
    for some in (World(), world):
        assert some.move_and_slide([], (1, 0)).moved.shape == (0, 2)


@pytest.mark.parametrize(
    "call, error, words",
    [
        (lambda world: world.step(-1), ValueError, "dt"),
        (lambda world: world.step(np.nan), ValueError, "dt"),
        (lambda world: world.step(1e-200), ValueError, "dt"),
        (lambda world: world.step(1e99), ValueError, "dt"),
        (lambda world: world.step("1"), TypeError, "dt"),
        (lambda world: world.step(DT, max_pairs=2), TooManyPairs, "max_pairs"),
        (lambda world: world.advance(-1), ValueError, "elapsed"),
        (lambda world: world.advance(np.inf), ValueError, "elapsed"),
        (lambda world: world.advance(1, dt=0), ValueError, "dt"),
        (lambda world: world.advance(1, max_steps=0), ValueError, "max_steps"),
        (lambda world: world.advance(1, max_pairs=2), TooManyPairs, "max_pairs"),
        (lambda world: world.move_and_slide([9, 999], (1, 0)), KeyError, "ids row 1"),
        (lambda world: world.move_and_slide([9, 0], (1, 0)), ValueError, "ids row 1.*static"),
        (lambda world: world.move_and_slide([9, 8, 9], (1, 0)), ValueError, "ids row 2.*once"),
        (lambda world: world.move_and_slide([[8, 9]], (1, 0)), ValueError, "ids has shape"),
        (lambda world: world.move_and_slide([8, 9], [(1, 0), (np.nan, 0)]), ValueError, "displacement row 1"),
        (lambda world: world.move_and_slide([8, 9], (1, 0, 0)), ValueError, "displacement has shape"),
        (lambda world: world.move_and_slide([8, 9], [[1], [2]]), ValueError, "displacement has shape"),
        (lambda world: world.move_and_slide(9, (1, 0), up=1), ValueError, "up has shape"),
        (lambda world: world.move_and_slide(9, (1, 0), max_slope=45), ValueError, "max_slope.*radians"),
        (lambda world: world.move_and_slide(9, (1, 0), snap=-1), ValueError, "snap"),
    ],
)
def test_bad_input_raises_and_changes_nothing(call, error, words):
    world = busy_world()
    play(world, 3)
    before = snapshot(world)
    with pytest.raises(error, match=words):
        call(world)
    assert snapshot(world) == before


def test_advance_undoes_its_earlier_steps_when_a_later_one_fails():
    world = World()
    world.add_circles([(0, 0), (1, 0)], 1)
    world.add_circles((0, 9), 1, velocity=(4e99, 0))
    before = snapshot(world)
    with pytest.raises(ValueError, match="body 2"):
        world.advance(5, dt=1)
    assert snapshot(world) == before


@pytest.mark.parametrize("bullet", [False, True])
def test_a_point_on_a_seam_hits_the_same_tile_after_a_load(bullet):
    world, seams = World(), np.arange(10, 1500, 37)
    tiles = world.add_boxes(0.7 * np.column_stack([np.arange(1500) + 0.5, np.zeros(1500)]), 0.35, static=True)
    world.raycast((0, 5), (0, -1))
    world.layer[tiles[seams]] = 3  # the static tree is patched now, and the copy's is built anew
    starts = [(0.7 * (seam + side), 2) for seam in seams for side in (0, 1)]
    ids = world.add_circles(starts, 0, velocity=(0, -300), bullet=bullet, layer=4, mask=1)
    worlds = world, pickle.loads(pickle.dumps(world))
    hits = [each.step(DT).a if bullet else each.move_and_slide(ids, (0, -5)).indices for each in worlds]
    assert hits[0].tolist() == hits[1].tolist()
    assert snapshot(worlds[0]) == snapshot(worlds[1])
