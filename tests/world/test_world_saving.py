"""Saved and pickled worlds, and files that are not what they should be."""

import contextlib
import copy
import os
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from world_oracles import rngs, same_worlds

from mini2d import ANY_ARENA, World

VERSION_1 = Path(__file__).parents[1] / "fixtures" / "world-v1.npz"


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


@pytest.mark.parametrize(
    ("name", "default"), [("friction", 0), ("mass", 1), ("one_way", (0, 0)), ("mask", 2**64 - 1)]
)
def test_a_built_in_column_that_a_file_lacks_takes_its_default(tmp_path, name, default):
    with np.load(VERSION_1) as file:
        np.savez(
            tmp_path / "older.npz", **{key: array for key, array in file.items() if key != f"body/{name}"}
        )
    world = World.load(tmp_path / "older.npz")
    assert (world[name][:] == default).all() and len(world) == 4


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
