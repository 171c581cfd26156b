"""Mass properties, impulses and forces, as far as they need no step."""

import numpy as np
import pytest

from mini2d import World

ELL = [[(0, 0), (2, 0), (2, 1), (0, 1)], [(0, 1), (1, 1), (1, 2), (0, 2)]]


def test_density_gives_the_mass_of_every_shape():
    world = World()
    world.add_circles([(0, 0), (5, 0)], [1, 2], density=[2, 3])
    world.add_boxes((0, 0), (1, 2), density=0.5)
    world.add_capsules((0, 0), (3, 4), 1, density=1)
    world.add_compounds((9, 9), ELL, density=2)
    world.add_capsules((0, 0), (1, 0), 0, density=7, static=True)
    assert world.mass[:] == pytest.approx([2 * np.pi, 12 * np.pi, 4, 10 + np.pi, 6, 1])


@pytest.mark.parametrize(
    ("radius", "options", "words"),
    [
        (1, {"density": 0}, "density is 0"),
        (1, {"density": -1}, "negative"),
        (1, {"density": np.nan}, "finite"),
        (1, {"density": 1, "mass": 1}, "both"),
        (0, {"density": 1}, "give a mass"),
        (1e-90, {"density": 1}, "density times area"),
        (1, {"inertia": 0}, "positive inertia"),
        (1, {"damping": -1}, "negative"),
    ],
)
def test_a_bad_option_adds_nothing(radius, options, words):
    world = World()
    with pytest.raises(ValueError, match=words):
        world.add_circles((0, 0), radius, **options)
    box = world.add_boxes((0, 0), 3)
    assert box.tolist() == [0] and world.mass[0] == 1 and world.inertia[0] == pytest.approx(6)


def test_inertia_follows_mass_and_shape_until_it_is_written():
    world = World()
    (disc,) = world.add_circles((0, 0), 1, mass=4)
    assert world.inertia[disc] == pytest.approx(2)
    world.radius[disc], world.mass[disc] = 2, 3
    assert world.inertia[disc] == pytest.approx(6)
    world.inertia[disc] *= 2
    world.mass[disc] = 1
    assert world.inertia[:] == pytest.approx([12])


def test_the_centre_of_mass_turns_with_its_body():
    world = World()
    ids = world.add_compounds([(10, 0), (0, 0)], ELL, angle=[0, np.pi / 2])
    assert world.center_of_mass[ids] == pytest.approx(np.array([(10 + 5 / 6, 5 / 6), (-5 / 6, 5 / 6)]))
    assert world.center_of_mass[1, 0] == pytest.approx(-5 / 6)


@pytest.mark.parametrize("name", ["center_of_mass", "awake"])
def test_what_is_worked_out_cannot_be_written(name):
    world = World()
    world.add_circles((0, 0), 1)
    with pytest.raises(TypeError, match="only be read"):
        world[name][0] = 1
    with pytest.raises(TypeError, match="not a body option"):
        world.add_circles((0, 0), 1, **{name: 1})


@pytest.mark.parametrize("name", ["rotates", "damping", "density", "awake", "center_of_mass", "inertia"])
def test_a_new_built_in_name_is_refused_for_a_column(name):
    with pytest.raises(ValueError, match="already"):
        World().add_column(name)


def test_impulses_add_up_and_move_only_what_can_move():
    world = World()
    options = {"rotates": [1, 0, 1, 1], "mass": [2, 2, np.inf, 2], "static": [0, 0, 0, 1]}
    ids = world.add_circles((5, 5), 1, **options)
    world.apply_impulse([*ids, 0], (0, 2), point=(6, 5))
    assert world.velocity[:].tolist() == [[0, 2], [0, 1], [0, 0], [0, 0]]
    assert world.angular_velocity[:] == pytest.approx([4, 0, 0, 0])
    world.apply_impulse(0, [(2, 0), (4, 0)])
    assert world.velocity[0].tolist() == [3, 2] and world.angular_velocity[0] == pytest.approx(4)


def test_an_impulse_through_the_centre_of_mass_gives_no_spin():
    world = World()
    ell = world.add_compounds((3, 0), ELL, angle=1, rotates=True)
    world.apply_impulse(ell, (1, 2), world.center_of_mass[ell] + (2, 4))
    assert world.angular_velocity[ell] == pytest.approx([0], abs=1e-12)


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda world: world.apply_impulse([0, 7], (1, 0)), KeyError),
        (lambda world: world.apply_impulse([0, 1], [(1, 0), (np.nan, 0)]), ValueError),
        (lambda world: world.apply_impulse([0, 0, 1], (1e99, 0)), ValueError),
        (lambda world: world.apply_impulse([0, 1], [(1, 0)] * 3), ValueError),
        (lambda world: world.apply_force([0, 1], 3), ValueError),
        (lambda world: world.apply_force(0, (1, 0), (np.inf, 0)), ValueError),
        (lambda world: world.apply_torque(0, "much"), TypeError),
        (lambda world: setattr(world, "sleep", 2), ValueError),
    ],
)
def test_a_bad_push_changes_nothing(call, error):
    world = World()
    world.add_circles([(0, 0), (5, 0)], 1, mass=[1, 1e-9])
    with pytest.raises(error):
        call(world)
    assert not world.velocity[:].any() and not world._store["force"].any()


@pytest.mark.parametrize(
    "change",
    [
        lambda world: world.velocity.__setitem__(0, (0, 0)),
        lambda world: world.position.__setitem__([0], (0, 0)),
        lambda world: world.angle.__setitem__(0, 1),
        lambda world: world.rotates.__setitem__(0, True),
        lambda world: world.static.__setitem__(0, False),
        lambda world: world.friction.add(0, 1),
        lambda world: world.apply_impulse(0, (1, 0)),
        lambda world: world.apply_force(0, (1, 0)),
        lambda world: world.apply_torque(0, 1),
        lambda world: world.joints.add_weld(0, 2, (0, 0)),
    ],
)
def test_a_change_wakes_its_body_and_no_other(change):
    world = World()
    world.add_column("score")
    world.add_circles([(0, 0), (5, 0), (9, 0)], 1, static=[False, False, True])
    world._store["asleep"][:], world._store["is_written"][:] = True, False
    world["score"][:] = 1
    assert not world.awake[:].any()
    change(world)
    assert world.awake[:].tolist() == [True, False, False]
    world.sleep = False
    assert world.awake[:].tolist() == [True, True, False]
