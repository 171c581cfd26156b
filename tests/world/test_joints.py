"""Adding, reading, writing and removing joints. The tests of the solver cover their mechanics."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from world_oracles import rngs

from mini2d import ANY_ARENA, World


def three_bodies():
    world = World()
    world.add_circles([(0, 0), (2, 0), (4, 0)], 0.5, rotates=True, angle=[0.5, 2, 0], arena=[0, 0, 1])
    return world


def test_joints_start_where_they_were_put():
    world = three_bodies()
    joints = world.joints
    ids = np.concatenate(
        [
            joints.add_revolute(0, 1, (1, 1)),
            joints.add_prismatic(0, 1, (1, 1), (0, 3)),
            joints.add_wheel(0, 1, (1, 1), (1, 1)),
            joints.add_weld(0, 1, (1, 1)),
            joints.add_mouse(1, (1, 1), max_force=9),
            joints.add_distance(0, 1, (1, 1), (4, 5)),
        ]
    )
    assert ids.tolist() == joints.ids.tolist() == list(range(6)) and len(joints) == 6
    assert joints.position[:] == pytest.approx([0, 0, 0, 0, 0, 5])
    assert joints.anchors(ids[:5]) == pytest.approx(np.ones((5, 2, 2)))
    assert joints.bodies[[0, 4]].tolist() == [[0, 1], [-1, 1]]
    assert joints.limits[[0, 3, 5]].tolist() == [[-np.inf, np.inf], [0, 0], [5, 5]]
    assert joints.max_motor[4] == 9 and not joints.force[:].any() and not joints.torque[:].any()


def test_a_distance_joint_is_a_rod_a_spring_or_a_rope():
    joints = three_bodies().joints
    rod, spring = joints.add_distance(0, 1, (0, 0), (2, 0), length=3, hertz=[0, 2])
    (rope,) = joints.add_distance(0, 1, (0, 0), (2, 0), limits=(0, 4))
    assert joints.limits[[rod, spring, rope]].tolist() == [[3, 3], [-np.inf, np.inf], [0, 4]]
    joints.target[:] = 2
    assert joints.limits[:].tolist() == [[2, 2], [-np.inf, np.inf], [0, 4]]
    joints.hertz[:] = 5, 0, 5
    assert joints.limits[:].tolist() == [[-np.inf, np.inf], [2, 2], [0, 4]]


def test_speed_is_the_rate_of_change_of_position():
    world = World()
    world.add_polygons([(0, 0), (3, 1)], [(0, 0), (2, 0), (0, 1)], angle=[0.3, -1], rotates=True)
    joints = world.joints
    joints.add_revolute(0, 1, (1, 1))
    joints.add_prismatic(0, 1, (1, 1), (1, 2))
    joints.add_distance(0, 1, (1, 1), (4, 2))
    joints.add_mouse(1, (3, 1), max_force=1)
    world.position[1] += (0.5, -0.25)
    world.angle[1] += 7
    world.velocity, world.angular_velocity = [(1, 2), (-3, 0.5)], [0.7, -2]
    before, speed, centers = joints.position[:], joints.speed[:], world.center_of_mass[:]
    assert before[0] == pytest.approx(7)
    world.angle += 1e-7 * world.angular_velocity
    world.position += centers + 1e-7 * world.velocity - world.center_of_mass
    assert (joints.position[:] - before) / 1e-7 == pytest.approx(speed, abs=1e-4)


def test_columns_take_ids_of_any_shape():
    world = World()
    ids = world.add_circles(np.zeros((7, 2)), 1)
    hinges = world.joints.add_revolute(0, ids[1:].reshape(3, 2), (0, 0), max_motor=[1, 2])
    world.joints.motor_speed[hinges] = [(1, 2), (3, 4), (5, 6)]
    world.joints.motor_speed += 1
    world.joints.limits[hinges[0], 1] = 2
    assert world.joints.motor_speed[hinges[:, 1]].tolist() == [3, 5, 7]
    assert world.joints.max_motor[hinges].tolist() == [[1, 2]] * 3
    assert world.joints.limits[1].tolist() == [-np.inf, 2]
    assert world.joints.motor_speed.get([5, 99], -1).tolist() == [7, -1]
    assert world.joints.add_weld([], [], (0, 0)).shape == world.joints.position[[]].shape == (0,)


def test_a_mouse_joint_has_a_point_and_a_weld_softens():
    joints = three_bodies().joints
    mouse, weld = joints.add_mouse(1, (2, 0), max_force=1), joints.add_weld(0, 1, (1, 0))
    joints.point[mouse], joints.hertz[weld] = (5, 4), 3
    assert joints.point[mouse].tolist() == [[5, 4]] and joints.position[mouse] == pytest.approx([5])
    assert joints.limits[weld].tolist() == [[-np.inf, np.inf]]


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda w: w.joints.add_revolute([0, 1], 1, (0, 0)), ValueError, "b row 1 is 1.*another body"),
        (lambda w: w.joints.add_weld(0, 2, (0, 0)), ValueError, "arena"),
        (lambda w: w.joints.add_weld(0, 9, (0, 0)), KeyError, "b is 9"),
        (lambda w: w.joints.add_weld(0, 1, (np.nan, 0)), ValueError, "anchor"),
        (lambda w: w.joints.add_weld(0, [1, 1], np.zeros((3, 2))), ValueError, "broadcast"),
        (lambda w: w.joints.add_weld(0, 1, (0, 0), hertz=-1), ValueError, "hertz"),
        (lambda w: w.joints.add_weld(0, 1, (0, 0), break_force=-1), ValueError, "break_force"),
        (lambda w: w.joints.add_revolute(0, 1, (0, 0), limits=(1, -1)), ValueError, "limits row 0"),
        (lambda w: w.joints.add_revolute(0, 1, (0, 0), limits=1), ValueError, "lower, upper"),
        (lambda w: w.joints.add_revolute(0, 1, (0, 0), limits=(0, np.nan)), ValueError, "limits"),
        (lambda w: w.joints.add_revolute(0, 1, (0, 0), max_motor="a"), TypeError, "max_motor"),
        (lambda w: w.joints.add_wheel(0, 1, (0, 0), (0, 0)), ValueError, "axis"),
        (lambda w: w.joints.add_distance(0, 1, (0, 0), (1, 0), length=-1), ValueError, "length"),
        (lambda w: w.joints.add_distance(0, 1, (0, 0), (1, 0), limits=(-1, 1)), ValueError, "negative"),
        (lambda w: w.joints.add_mouse(0, (0, 0), max_force=1, hertz=0), ValueError, "hertz"),
        (lambda w: w.joints.remove([0, 1]), KeyError, "world.joints.has"),
        (lambda w: w.joints.limits.__setitem__((0, 0), 2), ValueError, "limits row 0"),
        (lambda w: w.joints.point.__setitem__(0, (1, 1)), ValueError, "mouse"),
        (lambda w: w.joints.position.__setitem__(0, 1), TypeError, "only be read"),
        (lambda w: w.arena.__setitem__(0, 1), ValueError, "joint 0 in two arenas"),
    ],
)
def test_a_bad_call_changes_nothing(call, error, words):
    world = three_bodies()
    world.joints.add_revolute(0, 1, (1, 0), limits=(-1, 1))
    before = pickle.dumps(world)
    with pytest.raises(error, match=words):
        call(world)
    assert pickle.dumps(world) == before


def test_jointed_bodies_change_arena_together():
    world = three_bodies()
    world.arena[2] = ANY_ARENA
    world.joints.add_weld([0, 1], [1, 2], (0, 0))
    world.arena[[0, 1]] = 5
    assert world.arena[:].tolist() == [5, 5, ANY_ARENA]


def test_a_sweep_passes_a_jointed_body_unless_it_has_its_own_mask():
    world = three_bodies()
    joint = world.joints.add_distance(0, 1, (0, 0), (2, 0))
    assert not world.sweep(0, (9, 0)).found[0] and world.sweep(0, (9, 0), mask=1).found[0]
    world.joints.remove(joint)
    assert world.sweep(0, (9, 0)).found[0]


@given(rngs)
def test_joints_come_and_go_like_a_dictionary_and_filter_contacts(rng):
    world, known = World(), {}
    count = rng.choice([8, 250])
    world.add_circles(rng.uniform(0, 1, (count, 2)), 1, static=rng.random(count) < 0.2, layer=1)
    world.add_compounds(np.zeros((rng.integers(2), 2)), [[(0, 0), (1, 0)], [(0, 0), (0, 1)]], radius=1)
    for _ in range(4):
        a, b = rng.choice(world.ids[-8:], (2, 6))
        a, b, collide = a[a != b], b[a != b], rng.random((a != b).sum()) < 0.3
        added = world.joints.add_revolute(a, b, (0, 0), collide=collide)
        known |= dict(zip(added.tolist(), zip(a, b, collide, strict=True), strict=True))
        gone = [joint for joint in known if rng.random() < 0.2]
        world.joints.remove(gone)
        world.remove(rng.choice(world.ids[-8:]))
        if rng.random() < 0.3:
            world.remove(world.add_circles(np.zeros((700, 2)), 1))  # which compacts the store
        known = {j: ends for j, ends in known.items() if j not in gone and world.has(ends[:2]).all()}

        assert world.joints.ids.tolist() == list(known)
        assert world.joints.bodies[:].tolist() == [[a, b] for a, b, _ in known.values()]
        body = world.ids[-1]
        assert world.joints.of([body, body]).tolist() == [j for j, ends in known.items() if body in ends[:2]]
        may_meet = np.zeros((count + 1, count + 1), bool)
        may_meet[np.ix_(world.ids, world.ids)] = ~np.outer(world.static, world.static)
        for a, b, collide in known.values():
            may_meet[[a, b], [b, a]] &= collide
        contacts, wanted = world.collide(), np.argwhere(np.triu(may_meet, 1))
        assert np.array_equal(np.c_[contacts.a, contacts.b], wanted)
        assert np.array_equal(world.candidates(), wanted)
