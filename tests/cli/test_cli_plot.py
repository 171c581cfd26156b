import io
import sys
from pathlib import Path

import numpy as np
import pytest

import mini2d
from mini2d._cli import main

pytest.importorskip("matplotlib")

MAP = r"""<map orientation="orthogonal" tilewidth="16" tileheight="16">
 <objectgroup name="$\sky$"><object x="0" y="0" width="90" height="10"/></objectgroup>
 <objectgroup name="_ground"><object x="0" y="40" width="90" height="10"/></objectgroup></map>"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("boxes.csv").write_text("0,0,2,2\n1,1,3,3\n")
    np.savez("boxes.npz", boxes=[[0, 0, 2, 2], [1, 1, 3, 3]])
    Path("map.tmx").write_text(MAP)
    world = mini2d.World()
    world.add_circles([(0, 0), (1, 0), (0, 0)], 1, arena=[0, 0, 1])
    world.save("game.sav")
    Path("cut.npz").write_bytes(Path("game.sav").read_bytes()[:900])
    Path("bad.tmx").write_text("<map")


@pytest.fixture
def run(monkeypatch):
    """Runs the command, and gives the axes that it drew."""
    plot, seen = mini2d.plot, []
    monkeypatch.setattr(mini2d, "plot", lambda *args, **switches: seen.append(plot(*args, **switches)))

    def run(line):
        assert main(["plot", *line.split(), "-o", "out.png"]) == 0
        assert Path("out.png").read_bytes().startswith(b"\x89PNG")
        return seen[-1]

    return run


@pytest.mark.parametrize(
    ("line", "title"),
    [
        ("boxes.csv --pairs", "2 bodies, 1 pair"),
        ("boxes.npz --index bvh", "BVH: 2 bodies, depth 0, 2 in the fullest leaf"),
        ("game.sav --contacts --arena 0", "Arena 0: 2 bodies, 1 contact"),
        ("map.tmx --layer _ground", "map.tmx: 1 body"),
    ],
)
def test_each_kind_of_file(run, line, title):
    ax = run(line)
    assert ax.get_title() == title and ax.yaxis_inverted() == line.startswith("map")


def test_a_map_has_a_legend_of_its_layers(run):
    assert [text.get_text() for text in run("map.tmx").get_legend().get_texts()] == [r"$\sky$", "_ground"]


def test_standard_input_and_view(run, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"0,0\n1,1\n")))
    ax = run("- --view -5 -4 5 4 --y-down")
    assert (ax.get_xlim(), ax.get_ylim()) == ((-5, 5), (4, -4))


@pytest.mark.parametrize(("name", "start"), [("out.SVG", b"<?xml"), ("out.pdf", b"%PDF")])
def test_other_formats(name, start):
    assert main(["plot", "boxes.csv", "--cells", "-o", name]) == 0
    assert Path(name).read_bytes().startswith(start)


def assert_fails(line, words, capsys):
    Path("out.png").write_text("old")
    before = sorted(Path().iterdir())
    assert main(["plot", "-o", "out.png", *line.split()]) == 1
    message = capsys.readouterr().err
    assert message.count("\n") == 1 and words in message
    assert Path("out.png").read_text() == "old" and sorted(Path().iterdir()) == before


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("missing.csv", "missing.csv: No such file"),
        ("cut.npz", "cut.npz"),
        ("bad.tmx", "bad.tmx"),
        ("map.tmx --layer sea", "no layer is named 'sea'"),
        ("boxes.csv --arena 0", "--arena is for a saved world"),
        ("game.sav --index grid", "--index is for a box file"),
        ("boxes.csv --view 0 0 nan 1", "view"),
        ("boxes.csv -o out.txt", "must end in .png"),
        ("boxes.csv -o nowhere/out.png", "nowhere/out.png: No such file"),
        ("out.png", "would overwrite the input"),
    ],
)
def test_errors_take_one_line_and_keep_the_old_output(line, words, capsys):
    assert_fails(line, words, capsys)


def test_a_full_disk_keeps_the_old_output(monkeypatch, capsys):
    def fill_up(figure, file, **options):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("matplotlib.figure.Figure.savefig", fill_up)
    assert_fails("boxes.csv", "out.png: No space left", capsys)


def test_without_matplotlib(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert_fails("boxes.csv", "pip install matplotlib", capsys)
