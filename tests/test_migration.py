"""Old pickles find every name that they can hold, and new ones hold public names only."""

import copy
import inspect
import io
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import public_api
import pytest

import mini2d
from mini2d import _migration

pytest.importorskip("numpy._core.multiarray", reason="numpy 1.26.0 cannot open the arrays of numpy 2")

FIXTURES = Path(__file__).parent / "fixtures"
OLD_NAMES = [line.split() for line in (FIXTURES / "pickled-names.txt").read_text().splitlines()[1:]]
OLD_PICKLES = sorted(FIXTURES.glob("pickles-v[12]/*.pickle"))
PUBLIC_CLASSES = {path: thing for path, thing in public_api.public_things() if inspect.isclass(thing)}


class Recorder(pickle.Unpickler):
    """Notes the names of mini2d that a pickle holds."""

    def __init__(self, data):
        super().__init__(io.BytesIO(data))
        self.names = set()

    def find_class(self, module, name):
        if module.partition(".")[0] == "mini2d":
            self.names.add(f"{module}.{name}")
        return super().find_class(module, name)


class WithoutOldModules(pickle.Unpickler):
    """Reads a pickle as if every old module had been renamed."""

    def find_class(self, module, name):
        return _migration.find(name) if module in _migration.OLD_MODULES else super().find_class(module, name)


def names_in(data):
    recorder = Recorder(data)
    recorder.load()
    return recorder.names


def stored(name):
    return pickle.loads((FIXTURES / "pickles-v2" / f"{name}.pickle").read_bytes())


def test_every_old_name_resolves():
    """The docstring of `mini2d._migration` says how to mend a failure."""
    broken = []
    for module, name in OLD_NAMES:
        try:
            pickle.loads(b"\x80\x04" + f"c{module}\n{name}\n.".encode())  # a pickle of that one name
        except (AttributeError, ImportError) as error:
            broken.append(f"{module}.{name}: {error}")
    assert broken == []


def test_every_old_name_would_resolve_if_its_module_were_gone():
    for module, name in OLD_NAMES:
        assert {module, module.rpartition(".")[0]} <= _migration.OLD_MODULES
        owner, _, method = name.partition(".")
        found = _migration.find(owner)
        assert callable(getattr(found, method) if method else found), name


def test_the_list_of_old_names_covers_the_stored_pickles():
    held = set().union(*(names_in(path.read_bytes()) for path in OLD_PICKLES))
    assert held - set(PUBLIC_CLASSES) <= {".".join(pair) for pair in OLD_NAMES}


@pytest.mark.parametrize("path", OLD_PICKLES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_pickle_holds_the_same_without_its_old_modules(path):
    usual, migrated = pickle.loads(path.read_bytes()), WithoutOldModules(io.BytesIO(path.read_bytes())).load()
    assert type(migrated) is type(usual)
    if isinstance(usual, mini2d.Hits | mini2d.Nearest):
        np.testing.assert_array_equal(migrated.vectors, usual.vectors)
    if isinstance(usual, mini2d.io.Level):
        worlds = mini2d.World(), mini2d.World()
        migrated.add_to(worlds[0])
        usual.add_to(worlds[1])
        np.testing.assert_array_equal(*(world.outlines().vertices for world in worlds))


@pytest.mark.parametrize("period", [None, (4, 6), (5, np.inf)])
def test_unread_vectors_are_measured_as_a_search_measures_them(period):
    """Whole coordinates put some points exactly half a period apart."""
    points, queries = np.random.default_rng(0).integers(0, 4, (2, 12, 2)).astype(float)
    old = _migration.find("PointSets")(points, queries, period or (np.inf, np.inf))
    for result in (
        mini2d.neighbors(points, 3, queries=queries, period=period),
        mini2d.nearest_neighbors(points, 20, queries=queries, period=period),
    ):
        np.testing.assert_array_equal(old.vectors(result), result.vectors)


def test_importing_puts_no_hook_before_the_others_and_gone_modules_load_in_a_fresh_process():
    code = f"""
import pickle, sys
before = list(sys.meta_path)
slide = pickle.load(open({str(FIXTURES / "pickles-v1" / "Slide.pickle")!r}, "rb"))
ours = [type(finder).__module__.startswith("mini2d") for finder in sys.meta_path]
assert all(sys.meta_path.index(finder) < ours.index(True) for finder in before)
assert len(slide) == 1
"""
    subprocess.run([sys.executable, "-c", code], check=True)
    with pytest.raises(ImportError):
        import mini2d._world.never_there  # noqa: F401


def things_of_every_class():
    """What the last release stored, and fresh results, which may be lazy where stored ones are not."""
    for path in sorted((FIXTURES / "pickles-v2").glob("*.pickle")):
        yield stored(path.stem)
    points, world = [(0, 0), (1, 0), (5, 5)], stored("World-rooms")
    yield mini2d.neighbors(points, 2)
    yield mini2d.neighbors(points, 2, sort=True).where(True)
    yield mini2d.nearest_neighbors(points, 2)
    yield mini2d.Grid(points).within(points, 2)
    yield world.raycast(points, (0, -1))
    yield world.raycast(np.zeros((2, 1, 2)), np.random.default_rng(0).normal(size=(64, 2)))
    yield world.within(points, 2)
    yield world.move_and_slide([7, 11], (0, -0.125))
    yield world.step(1 / 60).between(1, 1)
    yield world.advance(0.02)
    yield world.snapshot(world.ids)
    yield world
    yield world.joints
    yield world.joints.motor_speed


def test_new_pickles_name_public_classes_only():
    held = set().union(*(names_in(pickle.dumps(thing)) for thing in things_of_every_class()))
    assert held - set(PUBLIC_CLASSES) == set()
    unseen = {path for path, kind in PUBLIC_CLASSES.items() if not inspect.isabstract(kind)} - held
    assert unseen == set(), "add one of each to things_of_every_class"


def test_a_copied_level_keeps_what_its_shapes_share():
    """The shapes of one tile become one body, and are told by the drawing that they share."""
    level = stored("Level")
    first = level._solids[0]
    level._solids.append(first._replace(item=first.item))
    copied = copy.deepcopy(level)._solids
    assert copied[-1].drawing is copied[0].drawing and copied[-1].figure is copied[0].figure
