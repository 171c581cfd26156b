"""`snapshot` and `restore`: a run repeats bit for bit, in its own arena or another, and disturbs no other."""

import contextlib
import copy
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from motion_scenes import DT, snapshot

from mini2d import ANY_ARENA, Snapshot, World, decompose
from mini2d._collision.restoring import _splice
from mini2d._collision.store import Store

CORNER = decompose([(0, 0), (1, 0), (1, 0.4), (0.4, 0.4), (0.4, 1), (0, 1)])
seeds = st.integers(0, 2**32 - 1)


def arenas(seed, count=3, walls_first=True):
    """Piles between shared walls, and a row of ids for each. The last two are a lift and a hero."""
    rng, world, arena = np.random.default_rng(seed), World((0, -10)), np.arange(count)
    world.add_column("hp", 100)
    world.add_column("goal", (0.0, 0.0))

    def add_walls():
        sizes = [(9, 1), (1, 9), (1, 9)]
        world.add_boxes([(0, -1), (-3, 0), (9, 0)], sizes, static=True, friction=0.5, arena=ANY_ARENA)

    def places():
        return rng.uniform((-1.5, 0.3), (1.5, 2.5), (count, 2))

    if walls_first:
        add_walls()
    world.remove(world.add_circles(places(), 1))  # so that rows are not ids
    body = {"arena": arena, "friction": 0.4}
    ids = [world.add_circles(places(), 0.4, restitution=0.3, rotates=True, **body) for _ in range(3)]
    ids += [world.add_boxes(places(), (0.4, 0.3), rotates=True, **body) for _ in range(3)]
    world.joints.add_revolute(ids[0], ids[3], places(), limits=(-1, 1), motor_speed=2, max_motor=5)
    world.joints.add_distance(ids[4], ids[1], world.position[ids[4]], world.position[ids[1]], hertz=2)
    world.joints.add_mouse(ids[5], places(), max_force=3)
    ids += [world.add_compounds(places(), CORNER, **body)]
    ids += [world.add_circles(places(), 0.1, bullet=True, velocity=30 * places(), restitution=1, **body)]
    ids += [world.add_circles(places(), 0.5, static=True, trigger=True, layer=2, **body)]
    ids += [world.add_boxes(places() * (1, 0), 0.3, static=True, **body)]
    ids += [
        world.add_boxes([(5, 1)] * count, (1, 0.1), mass=np.inf, gravity_scale=0, velocity=(0.3, 0), **body)
    ]
    ids += [world.add_boxes([(5, 1.6)] * count, 0.5, mass=np.inf, gravity_scale=0, **body)]
    if not walls_first:
        add_walls()
    return world, np.column_stack(ids)


def play(world, ids, steps):
    """For each arena, all that can be seen of some steps, with its ids replaced by their places."""
    seen = [[] for _ in ids]
    for _ in range(steps):
        slide = world.move_and_slide(ids[:, -1], (0.001, -0.05))
        contacts = world.step(DT)
        world["hp"].add(contacts.began.ravel(), -1)
        pairs = np.column_stack([contacts.a, contacts.b])
        for arena, own in enumerate(ids):
            names = {body: -1 - place for place, body in enumerate(own.tolist())}
            for table in (pairs, contacts.began, contacts.ended):
                mine = table[np.isin(table, own).any(axis=1)].tolist()
                seen[arena].append([[names.get(body, body) for body in pair] for pair in mine])
            arrays = world.position[own], world.velocity[own], world["hp"][own], slide.on_floor[arena]
            arrays += world.angle[own], world.awake[own], world.joints.force[world.joints.of(own)]
            seen[arena] += [array.tobytes() for array in arrays]
            seen[arena].append(contacts.depths[np.isin(pairs, own).any(axis=1)].tobytes())
    return seen


@settings(max_examples=6)
@given(seeds, st.integers(1, 40), st.booleans())
def test_a_rewound_arena_repeats_its_run_and_the_others_go_on(seed, steps, walls_first):
    world, ids = arenas(seed, walls_first=walls_first)
    play(world, ids, steps)
    shared = world.ids[world.arena[:] == ANY_ARENA][: 3 * (seed & 1)]
    saved = world.snapshot(np.r_[ids[1], shared])
    first = play(world, ids, 15)
    for name, value in {"angle": 1, "radius": 0.2, "layer": 4, "arena": 7, "goal": 3, "static": True}.items():
        world[name][ids[1]] = value
    twin = copy.deepcopy(world)
    world.restore(pickle.loads(pickle.dumps(saved)))
    again, undisturbed = play(world, ids, 15), play(twin, ids[::2], 15)
    assert again[1] == first[1]
    assert again[::2] == undisturbed
    assert not world["goal"][:].any()


@settings(max_examples=6)
@given(seeds, st.integers(1, 40), st.booleans())
def test_clones_run_like_their_source(seed, steps, walls_first):
    world, ids = arenas(seed, 4, walls_first)
    play(world, ids, steps)
    shuffled = ids[:, np.random.default_rng(seed).permutation(ids.shape[1])]
    world.restore(world.snapshot(shuffled[1]), shuffled[[3, 0]])
    assert (world.arena[ids] == np.arange(4)[:, None]).all()
    runs = play(world, ids, 15)
    assert runs[0] == runs[1] == runs[3] != runs[2]


def test_a_whole_world_comes_back_with_its_clock():
    world, ids = arenas(0)
    play(world, ids, 20)
    world.advance(0.01)
    before, saved = snapshot(world), world.snapshot(world.ids)
    world.advance(0.333, dt=0.05)
    play(world, ids, 1)
    world.restore(saved)
    assert snapshot(world) == before


def test_a_snapshot_outlives_compaction_and_fits_a_twin_world():
    world, ids = arenas(1)
    crowd = world.add_circles(np.zeros((2000, 2)), 1, static=True, arena=9)
    play(world, ids, 30)
    saved, first = world.snapshot(ids[2]), play(world, ids, 10)[2]
    world.remove(crowd)
    twin = arenas(2)[0]
    twin.step(DT)
    for target in (world, twin):
        target.restore(saved)
        assert play(target, ids, 10)[2] == first


@settings(max_examples=10)
@given(seeds)
def test_every_begin_gets_one_end_whatever_is_restored(seed):
    rng, world = np.random.default_rng(seed), World((0, -10))
    arena, static = rng.choice([ANY_ARENA, 0, 1, 2], 40), rng.random(40) < 0.3
    world.add_circles(rng.random((40, 2)) * 4, 0.5, arena=arena, static=static, layer=rng.integers(1, 4, 40))
    a, b = np.flatnonzero(arena == 0)[:4], np.flatnonzero(arena == ANY_ARENA)[:4]
    world.joints.add_distance(a[: len(b)], b[: len(a)], (0, 0), (1, 0), hertz=1)
    snapshots, touching, on_layers = [], set(), set()

    def note(report):
        for ledger, events in ((touching, report), (on_layers, report.between(1, 2))):
            began, ended = ([frozenset(pair) for pair in t.tolist()] for t in (events.began, events.ended))
            assert ledger.issuperset(ended) and ledger.isdisjoint(began) and len(set(began)) == len(began)
            ledger.symmetric_difference_update(began + ended)

    whole = world.snapshot()
    for _ in range(25):
        note(contacts := world.step(DT))
        assert touching == set(map(frozenset, zip(contacts.a.tolist(), contacts.b.tolist(), strict=True)))
        world.remove(rng.choice(world.ids, rng.integers(2)))
        world.static[rng.choice(world.ids)], world.layer[rng.choice(world.ids)] = (
            rng.integers(2),
            rng.integers(4),
        )
        snapshots.append(world.snapshot(rng.choice(world.ids, rng.integers(8), replace=False)))
        if rng.random() < 0.2:
            note(world.restore(whole))
            whole = world.snapshot() if rng.random() < 0.5 else whole
        for saved in (snapshots[index] for index in rng.integers(len(snapshots), size=2)):
            is_own = world.has(saved.ids).all() and rng.random() < 0.5
            others = rng.choice(world.ids, (rng.integers(3), len(saved)), replace=False)
            note(world.restore(saved, None if is_own else others))
        copy.deepcopy(world)  # loading checks that both tables are sorted, with each pair once
    world.remove(world.ids)
    note(world.collide())
    assert not touching and not on_layers


@given(seeds, st.integers(0, 30), st.integers(1, 4))
def test_splicing_agrees_with_numpy(seed, count, width):
    rng = np.random.default_rng(seed)
    gone = np.flatnonzero(rng.random(count) < rng.random())
    places = np.sort(rng.integers(0, count + 1, rng.integers(12)))
    words, new = (rng.integers(0, 99, (rows, width), np.uint64) for rows in (count + 12, len(places)))
    is_kept = np.insert(~np.isin(np.arange(count), gone), places, True)
    expected = np.insert(words[:count], places, new, axis=0)[is_kept]
    _splice(words.reshape(-1), width, count, gone, places, new.reshape(-1))
    assert np.array_equal(words[: len(expected)], expected)


def test_a_failed_restore_changes_nothing(monkeypatch):
    world, ids = arenas(3)
    play(world, ids, 10)
    saved, lost = world.snapshot(ids[0]), world.snapshot(gone := world.add_circles((0, 9), 1))
    world.remove(gone)
    richer, other = copy.deepcopy(world), arenas(3)[0]
    richer.add_column("score")
    other.add_column("ammo", 0)
    world.add_column("ammo", 0.0)
    triangles = [world.add_polygons((0, 9), [(0, 0), (1, 0), (0, height)]) for height in (1, 2)]
    play(world, ids, 10)
    before = snapshot(world)
    for error, message, arguments in [
        (TypeError, "give what world.snapshot returned", (ids[0],)),
        (KeyError, "saved.ids row 0 .* was removed", (lost,)),
        (KeyError, "not an id", (saved, ids[1] + 1000)),
        (ValueError, "give the snapshot's shape", (saved, ids[1, :-1])),
        (ValueError, "ids row 0 .* kind of shape", (saved, ids[1, ::-1])),
        (ValueError, "vertices differ", (world.snapshot(triangles[0]), triangles[1])),
        (ValueError, "ids row 1 .* each body once", (saved, ids[[1, 1]])),
        (ValueError, "'score' that this world lacks", (richer.snapshot(ids[0]),)),
        (ValueError, "another type of column 'ammo'", (other.snapshot(ids[0]),)),
    ]:
        with pytest.raises(error, match=message):
            world.restore(*arguments)
    with pytest.raises(ValueError, match="each body once"):
        world.snapshot([ids[0, 0]] * 2)

    write = Store.put

    def interrupted(store, name, *rest):
        if name == "velocity":
            monkeypatch.undo()
            raise KeyboardInterrupt
        write(store, name, *rest)

    monkeypatch.setattr(Store, "put", interrupted)
    with pytest.raises(KeyboardInterrupt):
        world.restore(saved)
    assert snapshot(world) == before


def test_a_pickled_snapshot_that_lacks_a_column_or_is_newer_is_refused():
    world, ids = arenas(0, 1)
    state = world.snapshot(ids[0]).__getstate__()
    for missing in state["columns"].keys() - {"own/hp", "own/goal"}:
        columns = {key: values for key, values in state["columns"].items() if key != missing}
        with pytest.raises(ValueError, match=f"{missing} is missing"):
            Snapshot.__new__(Snapshot).__setstate__(state | {"columns": columns})
    with pytest.raises(ValueError, match="upgrade"):
        Snapshot.__new__(Snapshot).__setstate__(state | {"format": state["format"] + 1})


def test_queries_see_what_was_restored():
    world = World()
    bar = world.add_boxes((0, 0), (5, 0.1), static=True)[0]
    saved = world.snapshot(bar)
    world.angle[bar] = np.pi / 2
    assert world.query((4, 0)).counts.tolist() == [0]
    world.restore(saved)
    assert world.query((4, 0)).counts.tolist() == [1]
    assert repr(saved) == "Snapshot(1 bodies, 0 contacts)"
    assert len(World().restore(World().snapshot([])).began) == 0


def test_a_restore_brings_back_lost_joints_and_drops_later_ones():
    world, ids = arenas(4)
    play(world, ids, 10)
    saved, joints, others = world.snapshot(ids[1]), world.joints.of(ids[1]), world.joints.of(ids[::2])
    first = play(world, ids, 10)[1]
    world.joints.remove(joints[:2])
    world.joints.max_motor[joints[2]] = 0
    later = world.joints.add_revolute(ids[1, 0], ids[1, 3], (0, 0))
    world.restore(saved)
    assert world.joints.ids.tolist() == sorted([*joints, *others])
    assert play(world, ids, 10)[1] == first
    assert world.joints.add_weld(ids[1, 0], ids[1, 3], (0, 0)) > later


def test_a_clone_keeps_the_ids_of_its_joints_and_gains_those_that_it_lacks():
    world = World()
    post = world.add_circles((0, 0), 0.1, static=True, arena=ANY_ARENA)
    arms = world.add_boxes([(1, 0)] * 3, (1, 0.1), rotates=True, arena=[0, 1, 2])
    world.joints.add_revolute(post, arms[[0, 0, 1, 1, 1]], (0, 0), motor_speed=[1, 2, 3, 4, 5])
    world.restore(world.snapshot(arms[:1]), arms[1:, None])
    assert [world.joints.of(arm).tolist() for arm in arms] == [[0, 1], [2, 3], [5, 6]]
    assert world.joints.motor_speed[:].tolist() == [1, 2] * 3
    assert len(world.collide()) == 0


@pytest.mark.parametrize("passed", [lambda saved: saved, lambda saved: pickle.loads(pickle.dumps(saved))])
def test_a_rollback_repeats_the_run_of_the_whole_world(passed):
    world, ids = arenas(5)
    play(world, ids, 20)
    world.remove(ids[0, 2])
    ids = np.delete(ids, 2, axis=1)
    saved = passed(world.snapshot())
    first = play(world, ids, 15)
    for _ in range(2):
        world.remove(ids[1, :4])
        later = world.add_circles([(0, 1), (1, 1)], 1)
        later_joint = world.joints.add_weld(*later, (0, 0))
        world.gravity, world.sleep = (3, 3), False
        world.advance(0.1, 0.03)
        world.restore(saved)
        assert np.array_equal(world.ids, saved.ids) and world.sleep
        assert play(world, ids, 15) == first
    assert world.add_circles((0, 0), 1) > later.max()
    assert world.joints.add_mouse(ids[0, 0], (0, 0), max_force=1) > later_joint


def test_a_coin_that_was_taken_comes_back():
    world = World()
    hero, coin = world.add_circles([(0, 0), (1, 0)], 1, trigger=[False, True])
    world.collide()
    saved = world.snapshot()
    world.add_column("score", 0)
    world["score"][:] = 5
    world.remove(coin)
    (foe,) = world.add_circles((0, 1), 1)
    world.collide()
    events = world.restore(saved)
    assert (events.began.tolist(), events.ended.tolist()) == ([[hero, coin]], [[hero, foe]])
    assert world["score"][:].tolist() == [5, 0] and world.query((1.5, 0)).indices.tolist() == [coin]
    assert len(world.collide().began) == 0


def test_a_snapshot_of_a_whole_world_can_be_cloned_into_an_arena():
    model, world = World(), World()
    model.joints.add_weld(*model.add_circles([(0, 0), (3, 0)], 1), (1, 0))
    ids = world.add_circles(np.zeros((2, 2)), 5, arena=7)
    world.restore(model.snapshot(), ids)
    assert world.position[:, 0].tolist() == [0, 3] and world.joints.bodies[:].tolist() == [[0, 1]]


def sleeping_stacks():
    """In each of three arenas: a shelf, and two crates that sleep on it."""
    world, arena = World((0, -10)), np.arange(3)
    ids = [world.add_boxes([(0, -1)] * 3, (5, 1), static=True, friction=1, arena=arena)]
    ids += [world.add_boxes([(0, y)] * 3, 0.5, rotates=True, friction=1, arena=arena) for y in (0.5, 1.5)]
    run(world, 120)
    assert not world.awake[:].any()
    return world, np.column_stack(ids)


def run(world, steps):
    return [world.step(DT) for _ in range(steps)]


def test_sleepers_come_back_asleep_as_they_were():
    world, ids = sleeping_stacks()
    before, saved = snapshot(world), world.snapshot(ids[0])
    crates = world.snapshot(ids[2, 1:])
    world.apply_impulse(ids[:, 2], (5, 0))
    run(world, 30)
    world.restore(saved, ids[:2])
    world.restore(crates)
    assert snapshot(world) == before
    assert len(world.step(DT)) == 6 and not world.awake[:].any()


def lower_the_shelf(world, ids):
    world.position[ids[0]] -= (0, 3)


def remove_the_shelf(world, ids):
    world.remove(ids[0])


def turn_gravity_round(world, ids):
    world.gravity = (0, 10)


def put_a_wall_there(world, ids):
    world.position[ids[1:]] += (3, 0)
    world.add_boxes((0.6, 1), (0.5, 1), static=True)


@pytest.mark.parametrize("change", [lower_the_shelf, remove_the_shelf, turn_gravity_round, put_a_wall_there])
def test_sleepers_that_come_back_to_new_surroundings_wake(change):
    world, ids = sleeping_stacks()
    saved, places = world.snapshot(ids[0, 1:]), world.position[ids[0, 1:]]
    change(world, ids[0])
    run(world, 5)
    world.restore(saved)
    run(world, 30)
    assert np.abs(world.position[ids[0, 1:]] - places).max() > 0.2


@pytest.mark.parametrize("support", [0, 1])
def test_a_sleeper_falls_when_a_restore_takes_its_support_away(support):
    world, ids = sleeping_stacks()
    world.position[ids[1, support]] += (20, 0)
    world.restore(world.snapshot(ids[1, support]), ids[0, support])
    run(world, 30)
    assert world.position[ids[0, 2], 1] < 1 and not world.awake[ids[2]].any()


def test_compaction_wakes_what_lay_on_a_removed_body_as_the_step_would():
    world, ids = sleeping_stacks()
    world.remove(ids[0, 1])
    twin = copy.copy(world)
    for each in (world, twin):
        run(each, 20)
    assert snapshot(world) == snapshot(twin) and world.awake[ids[:, 2]].tolist() == [True, False, False]


def test_an_advance_that_fails_in_a_later_step_changes_nothing():
    world, ids = arenas(6)
    play(world, ids, 10)
    world.joints.break_force[0] = 0
    world.apply_force(ids[0, 0], (1, 1))
    rocket = world.add_circles((0, 0.95e100), 1, velocity=(0, 1e100), arena=9)
    before, twin = snapshot(world), copy.copy(world)
    with pytest.raises(ValueError, match="beyond"):
        world.advance(0.1)
    assert snapshot(world) == before
    for each in (world, twin):
        each.remove(rocket)
    assert play(world, ids, 5) == play(twin, ids, 5)


@settings(max_examples=10)
@given(seeds)
def test_whatever_is_done_to_sleepers_no_contact_is_missed_and_a_copy_agrees(seed):
    rng, (world, ids) = np.random.default_rng(seed), sleeping_stacks()
    world.add_circles([(1.5, 0.5)] * 3, 0.5, rotates=True, damping=5, angular_damping=5, arena=range(3))
    snapshots = [world.snapshot()]
    for _ in range(12):
        body, some = rng.choice(world.ids), rng.choice(world.ids, 2, replace=False)
        change, saved = rng.integers(7), snapshots[rng.integers(len(snapshots))]
        with contextlib.suppress(KeyError, ValueError):  # the bodies may not fit
            if change == 0:
                world.position[body] += rng.normal(0, 0.7, 2)
            elif change == 1:
                world.joints.add_distance(*some, *world.position[some], break_force=50)
            elif change == 2:
                world.remove(rng.choice(ids[:, 1]))
            elif change == 3:
                world.restore(saved, some)
            else:
                world.restore(saved)
        snapshots.append(world.snapshot(some[world.has(some)] if rng.random() < 0.8 else None))

        twin, contacts = copy.copy(world), world.step(DT)
        still = copy.copy(world).collide()
        assert set(zip(still.a, still.b, strict=True)) <= set(zip(contacts.a, contacts.b, strict=True))
        steps = rng.choice([0, 60])
        run(world, steps), run(twin, steps + 1)
        assert snapshot(world) == snapshot(twin)
