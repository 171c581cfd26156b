import base64
import pickle
import re

import numpy as np
import pytest

import mini2d

pytest.importorskip("matplotlib")
Image = pytest.importorskip("PIL.Image")


@pytest.fixture
def world():
    world = mini2d.World()
    world.add_circles((0, 0), 1, velocity=(20, 0))
    return world


def red_ink(path):
    """For each frame, the mean column and the number of its red pixels."""
    with Image.open(path) as gif:
        for frame in range(gif.n_frames):
            gif.seek(frame)
            red, green, _ = np.asarray(gif.convert("RGB"), int).T
            columns = np.nonzero(red > green + 60)[0]
            yield columns.mean(), len(columns)


def test_the_gif_shows_steady_motion_and_the_world_stays(world, tmp_path):
    before, path = pickle.dumps(world), tmp_path / "ball.gif"
    film = mini2d.animate(world, 0.4, fps=10, view=(-2, -2, 10, 2), color="red")
    film.save(path)
    assert pickle.dumps(world) == before
    columns, areas = np.array(list(red_ink(path))).T
    assert len(film) == len(columns) == 4
    assert np.diff(columns).min() > 50 and np.ptp(np.diff(columns)) < 2 and np.ptp(areas) < areas[0] / 20
    with Image.open(path) as gif:
        assert (gif.info["duration"], gif.info["loop"]) == (100, 0)
    assert base64.b64decode(re.search('base64,(.*)"', film._repr_html_())[1]) == path.read_bytes()


def test_update_follows_each_step_and_switches_follow_each_frame(world):
    world.add_circles((3.5, 0), 0.1, trigger=True, static=True)
    began, sizes = [], []

    def update(copy, contacts):
        began.append(len(contacts.began))
        copy.remove(contacts.began[:, 1])

    def color(copy):
        sizes.append(len(copy))
        return ["red"] * len(copy)

    mini2d.animate(world, 0.4, dt=0.02, fps=10, update=update, color=color, cells=True)
    assert (len(began), sum(began), sizes, len(world)) == (15, 1, [2, 2, 1, 1], 2)


@pytest.mark.parametrize(
    ("options", "words"),
    [({"fps": 60}, "at most 50"), ({"dt": 0}, "dt is 0"), ({"seconds": 1e6}, "lower seconds")],
)
def test_bad_options(world, options, words):
    with pytest.raises(ValueError, match=words):
        mini2d.animate(world, **options)


def test_only_worlds_and_only_gifs(world, tmp_path):
    with pytest.raises(TypeError, match="give a World"):
        mini2d.animate([[0, 0]])
    with pytest.raises(ValueError, match=r"ends in \.gif"):
        mini2d.animate(world, 0).save(tmp_path / "film.mp4")
    assert not list(tmp_path.iterdir())
