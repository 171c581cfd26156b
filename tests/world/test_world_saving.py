"""Saved and pickled worlds, and files that are not what they should be."""

import contextlib
import copy
import os
import pickle
import re
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from world_oracles import rngs, same_worlds

from mini2d import ANY_ARENA, World
from mini2d._world.saving import from_arrays, to_arrays

FIXTURES = Path(__file__).parents[1] / "fixtures"
VERSION_1 = FIXTURES / "world-v1.npz"


def sample_world():
    """The world in the version 1 fixture."""
    world = World(gravity=(0, -9.8), cell_size=4)
    world.add_column("hit points", 100)
    world.add_column("aim", (1.0, 0.0))
    world.add_tiles([[1, 1, 1]], 2, (-3, -2), friction=0.5, layer=1 << 63)
    world.add_circles([(0, 0.5), (1.5, 0.5)], 1, velocity=(3, 0), bullet=True, mass=[2, np.inf])
    world.add_capsules((-3, 0.25), (-2, 0.25), 0.5, trigger=True, arena=ANY_ARENA)
    world.add_polygons([(2, -0.5), (9, 9)], [(0, 0), (1, 0), (0, 1)], angle=np.pi / 2, one_way=(0, 1))
    world["hit points"][1] = 7
    world.collide()
    world.remove([2, 5])
    return world


def reloaded(world, folder):
    world.save(folder / "world")
    return World.load(folder / "world")


@pytest.mark.parametrize(
    "duplicate",
    [reloaded, lambda world, _: pickle.loads(pickle.dumps(world)), lambda world, _: copy.copy(world)],
)
def test_a_copy_goes_on_like_the_original(duplicate, tmp_path):
    world = sample_world()
    twin = duplicate(world, tmp_path)
    assert same_worlds(world, twin)
    reports = []
    for each in (world, twin):
        each.position[1] += (0.125, 0)
        each.add_polygons((0, 0), [(0, 0), (1, 0), (1, 1)])
        report = each.collide()
        reports.append(
            [array.tobytes() for array in (report.began, report.ended, report.normals, report.points)]
        )
    assert reports[0] == reports[1]
    assert same_worlds(world, twin)


def test_an_empty_world_is_saved(tmp_path):
    assert reloaded(World(), tmp_path).add_circles((0, 0), 1).tolist() == [0]
    assert os.listdir(tmp_path) == ["world"]


def test_a_pickle_keeps_attributes_of_your_own():
    world = World()
    world.title = "level 1"
    assert pickle.loads(pickle.dumps(world)).title == "level 1"


def test_version_1_still_loads():
    world = World.load(VERSION_1)
    assert same_worlds(world, sample_world())
    contacts = world.collide()
    assert (contacts.b.tolist(), contacts.depths.tolist()) == ([1, 3, 4], [0.5, 0.25, 0.5])
    assert (contacts.began.tolist(), contacts.ended.tolist()) == ([], [[0, 2], [1, 2], [2, 4]])


def jointed_world():
    """With every array of today's format in use. It is the world in the version 3 fixture."""
    world = World((0, -10))
    world.add_column("score", 0)
    world.add_boxes((0, -1), (9, 1), static=True, friction=0.5)
    crates = world.add_boxes([(0, 0.5), (0.2, 1.5), (2, 0.5)], 0.5, rotates=True, friction=0.5, damping=0.1)
    hero = world.add_circles((5, 0.5), 0.5, mass=np.inf, gravity_scale=0)
    world.joints.remove(world.joints.add_weld(0, 1, (0, 0)))
    world.joints.add_revolute(crates[0], crates[2], (1, 0.5), limits=(-1, 1), max_motor=2, motor_speed=1)
    world.joints.add_mouse(crates[1], (0, 2), max_force=1)
    world.inertia[crates[1]] = 3
    world.advance(0.11)
    world.move_and_slide(hero, (0, -0.1))
    world.apply_force(crates[0], (1, 2), (0, 0))
    return world


def test_joints_forces_and_sleep_are_saved(tmp_path):
    world = jointed_world()
    world.sleep = False
    twin = reloaded(world, tmp_path)
    assert not twin.sleep and twin.joints.bodies[[1, 2]].tolist() == [[1, 3], [-1, 2]]
    for each in (world, twin):
        assert each.joints.add_distance(2, 3, (0, 2), (2, 1)).tolist() == [3]
        each.advance(0.2)
    assert same_worlds(world, twin)


def test_version_3_still_loads():
    world = World.load(FIXTURES / "world-v3.npz")
    assert world.joints.bodies[[1, 2]].tolist() == [[1, 3], [-1, 2]] and world.inertia[2] == 3
    assert world.joints.limits[1].tolist() == [-1, 1] and world.joints.motor_speed[1] == 1
    (contacts,) = world.advance(0.01).steps
    assert (len(contacts.began), len(contacts.ended)) == (0, 0)
    assert world.position[[1, 2, 3], 1] == pytest.approx([0.5, 1.5, 0.5], abs=0.05)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_no_array_may_be_missing(version):
    arrays = dict(np.load(FIXTURES / f"world-v{version}.npz"))
    for missing in arrays:
        with pytest.raises(ValueError, match=r"missing|other arrays"):
            from_arrays({key: array for key, array in arrays.items() if key != missing})


@pytest.mark.parametrize("name", ["stepped-v1", "world-v2", "world-v3"])
def test_a_flipped_bit_never_gives_another_world(tmp_path, name):
    """The zip's directory has no checksum, so most flips go there: to the lengths in its entries."""
    path, rng = tmp_path / "world.npz", np.random.default_rng(0)
    whole = (FIXTURES / f"{name}.npz").read_bytes()
    path.write_bytes(whole)
    world, entries = World.load(path), [found.start() for found in re.finditer(b"PK\x01\x02", whole)]
    places = [8 * (entry + 32) + bit for entry in entries[-4:] for bit in (6, 9)]
    places += [*rng.integers(8 * entries[0], 8 * len(whole), 12), *rng.integers(8 * len(whole), size=5)]
    for place in places:
        damaged = bytearray(whole)
        damaged[place // 8] ^= 1 << place % 8
        path.write_bytes(damaged)
        with contextlib.suppress(ValueError):
            assert same_worlds(World.load(path), world)


@pytest.mark.parametrize(
    ("key", "damage"),
    [
        ("contact/normal_forces", lambda array: array * np.nan),
        ("contact/normal_forces", lambda array: array - 1e9),
        ("contact/tangent_force", lambda array: array[1:]),
        ("contact/key", lambda array: array[::-1]),
        ("contact/key", lambda array: array + np.uint64(99)),
        ("clock/spare_time", lambda array: array - 1),
        ("clock/last_dt", lambda array: np.array("soon")),
        ("character/stance", lambda array: array + np.inf),
        ("character/floor", lambda array: array[:0]),
        ("body/force", lambda array: array * np.nan),
        ("body/inertia", lambda array: array - 1),
        ("joint/id", lambda array: array[::-1]),
        ("joint/a", lambda array: array + 9),
        ("joint/b", lambda array: -array),
        ("joint/kind", lambda array: array + 9),
        ("joint/axis", lambda array: 2 * array),
        ("joint/hertz", lambda array: array - 1),
        ("joint/row_forces", lambda array: array + np.inf),
    ],
)
def test_damaged_state_is_refused_by_name(key, damage):
    arrays = jointed_world()._to_arrays()
    with pytest.raises(ValueError, match=key):
        from_arrays(arrays | {key: damage(arrays[key])})


def test_the_impulses_of_version_2_become_forces():
    with np.load(FIXTURES / "world-v2.npz") as file:
        old = dict(file)
    old["body/mass"] = 3 * old["body/mass"]
    new = to_arrays(*from_arrays(old))
    floor, crate = (int(key) for key in divmod(new["contact/key"][1], 2**32))
    assert old["motion/pressed"][1].tolist() == [floor, crate] and old["body/static"][floor]
    row = old["body/shapes"].cumsum().searchsorted(crate, "right")
    assert new["contact/normal_forces"][1] == pytest.approx(
        [old["motion/impulses"][1, 0] * old["body/mass"][row], 0]
    )
    assert new["body/compliance"][row] >= old["motion/impulses"][1, 2] > 0


def test_a_stored_column_keeps_a_name_that_has_since_been_built_in(tmp_path):
    world = World.load(FIXTURES / "world-v2.npz")
    (added,) = world.add_circles((0, 9), 1, inertia=7)
    for each in (world, reloaded(world, tmp_path)):
        assert each["inertia"][[6, added]].tolist() == [2.5, 7]
        assert each.inertia[added] == pytest.approx(0.5)


def test_a_column_may_have_the_name_of_a_hidden_one():
    world = World()
    for name in ("floor", "force", "rotation", "id"):
        world.add_column(name, 5)
    saved = world.snapshot(world.add_boxes((0, 0), 1, floor=7))
    world["floor"][0], world.angle[0] = 8, 1
    world.restore(saved)
    assert copy.copy(world)["floor"][0] == 7 and world.bounds(0).tolist() == [-1, -1, 1, 1]


def test_a_failed_save_leaves_the_old_file_whole(tmp_path, monkeypatch):
    def disk_full(file, **arrays):
        file.write(b"PK half a file")
        raise OSError(28, "No space left on device")

    old = reloaded(sample_world(), tmp_path)
    monkeypatch.setattr(np, "savez", disk_full)
    with pytest.raises(OSError, match=r"No space left.*world"):
        World().save(tmp_path / "world")
    assert os.listdir(tmp_path) == ["world"]
    assert same_worlds(World.load(tmp_path / "world"), old)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"version": np.int64(4)}, "version is 4.*upgrade"),
        ({"format": None}, "other arrays"),
        ({"body/kind": None}, "body/kind is missing"),
        ({"body/radius": np.ones(3)}, "body/radius .* shape"),
        ({"body/radius": -np.ones(4)}, "negative"),
        ({"body/position": np.full((4, 2), np.nan)}, "body/position row 0"),
        ({"body/id": np.int64([0, 1, 1, 4])}, "must rise"),
        ({"next_id": np.int64(4)}, "must rise"),
        ({"body/kind": np.uint8([1, 0, 2, 9])}, "body/kind"),
        ({"body/rotation": np.zeros((4, 2))}, "length 1"),
        ({"body/outline": np.full((4, 2), 3, np.int64)}, "body/outline"),
        ({"vertices": np.zeros((20, 2))}, "repeats a corner"),
        ({"vertices": np.column_stack([np.sin(np.arange(20)), np.cos(np.arange(20))])}, "wrong way"),
        ({"touching": np.zeros((1, 4), np.int64)}, "touching"),
        ({"columns": np.array(["position", "aim"])}, "already"),
        ({"columns": np.uint32([2**31]).view("U1")}, "not Unicode"),
        ({"gravity": np.array([None, None])}, "holds object"),
    ],
)
def test_a_wrong_array_is_named(tmp_path, changes, words):
    with np.load(VERSION_1) as file:
        arrays = {key: array for key, array in {**file, **changes}.items() if array is not None}
    np.savez(tmp_path / "wrong.npz", **arrays)
    with pytest.raises(ValueError, match=rf"wrong\.npz.*{words}"):
        World.load(tmp_path / "wrong.npz")


@pytest.mark.parametrize(("size", "words"), [(0, "not an .npz"), (40, "truncated"), (-30, "truncated")])
def test_a_truncated_file_is_refused(tmp_path, size, words):
    (tmp_path / "cut").write_bytes(VERSION_1.read_bytes()[:size])
    with pytest.raises(ValueError, match=words):
        World.load(tmp_path / "cut")


def test_a_header_that_claims_terabytes_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "big", "w") as archive, archive.open("vertices.npy", "w") as member:
        np.lib.format.write_array_header_1_0(
            member, {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
        )
    with pytest.raises(ValueError, match="not as long as its header says"):
        World.load(tmp_path / "big")


def test_a_file_from_a_big_endian_machine_loads(tmp_path):
    with np.load(VERSION_1) as file:
        np.savez_compressed(
            tmp_path / "big", **{k: a.astype(a.dtype.newbyteorder(">")) for k, a in file.items()}
        )
    assert same_worlds(World.load(tmp_path / "big.npz"), sample_world())


@given(rngs)
def test_damaged_arrays_are_refused_or_harmless(tmp_path_factory, rng):
    with np.load(VERSION_1) as file:
        arrays = dict(file)
    raw = arrays[rng.choice(list(arrays))].reshape(-1).view(np.uint8)
    raw[rng.integers(len(raw), size=2)] = rng.choice([0, 1, 127, 255], 2)
    path = tmp_path_factory.getbasetemp() / "damaged.npz"
    np.savez(path, **arrays)
    world = World()
    with contextlib.suppress(ValueError):
        world = World.load(path)
    assert world.has(world.collide().a).all()
    assert world.has(world.within((0, 0), 9).indices).all()


def test_a_version_1_world_that_was_in_motion_goes_on():
    """Two crates rest on a floor, a character stands on it, and `advance` has 0.01 left over."""
    world = World.load(VERSION_1.with_name("stepped-v1.npz"))
    (contacts,) = world.advance(0.01).steps
    assert (len(contacts.began), len(contacts.ended)) == (0, 0)
    assert world.position[[1, 2], 1] == pytest.approx([0.5, 1.5], abs=0.01)
    world.position[0] += (2, 0)
    assert world.move_and_slide(3, (0, 0)).moved.tolist() == [[2, 0]]
