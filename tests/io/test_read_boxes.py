import io
import random
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mutations import mutated, rounds

from mini2d.io import read_boxes
from mini2d.io._tables import reader, text

BOXES = [[0.5, 1, 2, 3], [-4, 5, 1006.25, 7]]
POINTS = [[0.5, 1], [-4, 5]]


def read(content, **options):
    return read_boxes(io.BytesIO(content.encode() if isinstance(content, str) else content), **options)


def saved(save, *args, **arrays):
    file = io.BytesIO()
    save(file, *args, **arrays)
    return file.getvalue()


SAME_BOXES = [
    "0.5,1,2,3\n-4,5,1006.25,7",
    "0.5, 1, 2, 3\r\n\r\n-4, 5, 1006.25, 7\r\n\r\n",
    "0.5 1 2 3\r  -4    5 1006.25 7\r",
    "0,5 1 2 3\n-4 5 1006,25 7",
    "0,5;1;2;3\n;;;\n-4;5;1.006,25;7",
    "0,5\t1\t2\t3\n\u22124\t5\t1\u00a0006,25\t7",
    "0,5\t1\t2\t3\n-4\t5\t1 006,25\t7",
    "0.5\t\t1\t2\t3\n-4\t5\t1006.25\t\t\t7",
    '"0,5",1,2,3\n-4,5,"1006,25",7',
    '.5,+1,2.,3e0\n-4,5,"1,006.25",7',
    "0.5|1|2|3\n-4|5|1006.25|7",
    "0.5,1,2,3,,\n-4,5,1006.25,7,,",
    "wall,0.5,1,2,3\ndoor,-4,5,1006.25,7",
    "Boxes of level 3\n0.5,1,2,3\n-4,5,1006.25,7",
    "Survey 12 of 30\n0.5\t1\t2\t3\n-4\t5\t1006.25\t7",
    "Survey 12 of 30\nid, x0, y0, x1, y1\n0, 0.5, 1, 2, 3\n1, -4, 5, 1006.25, 7",
    "# Survey 12 of 30\n0.5 1 2 3\n-4 5 1006.25 7",
    "Survey,2024,,\n0.5,1,2,3\n-4,5,1006.25,7",
    "sep=;\nxmin;ymin;xmax;ymax\n0,5;1;2;3\n-4;5;1006,25;7",
    "Frame,1,Time,0.5\nxmin,ymin,xmax,ymax\n0.5,1,2,3\n-4,5,1006.25,7",
    "\ufeffMaxY,MinX,id,MaxX,MinY\n3,0.5,17,2,1\n7,-4,18,1006.25,5",
    ",x_min,y_min,x_max,y_max\n0,0.5,1,2,3\n1,-4,5,1006.25,7",
    "x_min,y_min,x_max,y_max,\n0.5,1,2,3,0\n-4,5,1006.25,7,1",
    "X Min (m),Y Min (m),X Max (m),Y Max (m)\n0.5,1,2,3\n-4,5,1006.25,7",
    "left top right bottom\n0.5 1 2 3\n-4 5 1006.25 7",
    "left top right bottom\n0.5 3 2 1\n-4 7 1006.25 5",
    "x,y,w,h\n0.5,1,1.5,2\n-4,5,1010.25,2",
    "cx,cy,width,height\n1.25,2,1.5,2\n501.125,6,1010.25,2",
    "# made by hand\n# x y w h\n0.5,1,1.5,2\n# 9,9,9,9\n-4,5,1010.25,2",
    "x,y,w,h\n0.5,1,1.5,2\n\ufeffx,y,w,h\n-4,5,1010.25,2\n\x1a",
    "x,y,w,h,note\n0.5,1,1.5,2\n-4,5,1010.25,2,tall, thin",
    'note,x,y,w,h\n"two\n1,2,3,4,5 lines",0.5,1,1.5,2\n"#2, ""b""",-4,5,1010.25,2',
    'name\tx\ty\tw\th\nwall 1\t0.5\t1\t1.5\t2\n5" pipe\t-4\t5\t1010.25\t2',
    'name x y w h\n"the wall" 0.5 1 1.5 2\ndoor -4 5 1010.25 2',
]


@pytest.mark.parametrize("content", SAME_BOXES)
def test_text_as_people_save_it(content):
    assert read(content).tolist() == BOXES


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_encodings(encoding):
    assert read("név;x;y\nTür;0,5;1\n€;-4;5".encode(encoding)).tolist() == POINTS


@pytest.mark.parametrize(
    "content",
    [
        "0.5,1\n-4,5",
        "0,5 1,0\n-4,0 5,0",
        "Y,X,z\n1,0.5,9\n5,-4,9",
        "latitude,longitude\n1,0.5\n5,-4",
        "# id frame x/m y/m\n\n1\t0\t0.5\t1\n2\t0\t-4\t5",
    ],
)
def test_points(content):
    assert read(content).tolist() == POINTS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("0,0,1,1\n\n0,0,abc,1", "line 3, column 3: 'abc' is not a number"),
        ("0,abc\n1,2\n3,4", "line 1, column 2: 'abc'"),
        ("abc,0\n1,2\n3,4", "line 1, column 1: 'abc'"),
        ("x,y\n1,abc", "line 2, column 2: 'abc'"),
        ("0,0,1,1\n0,,1,1\n0,0,1,1", "line 2, column 2: the field is empty"),
        ("0,0,1\n0,0,1,1\n0,0,1,1", "line 1: '0,0,1' has 3 fields where the table has 4"),
        ("x,y,z\n1,2,3\n1,2", "line 3: .* has 2 fields"),
        ("x,y\n1,5,2,5", "line 2: .* has 4 fields"),
        ("x,y,note\n1,5,2,5,door", "line 2: .* has 5 fields"),
        ("x,y\n1,2\n1_0,2", "line 3, column 1"),
        ("x,y\n0,0\nnan,1", "line 3: .* NaN"),
        ("x,y\n0,0\n1e101,1", "line 3: .* beyond"),
        ("0,0,1,1\n5,5,1,1", "line 2: .* min above its max"),
        ("x,y,w,h\n0,0,-1,1", "line 2: .* negative width"),
        ("left,top,right,bottom\n0,0,1,1\n0,0,1,1\n0,1,1,0", "line 4: .* same way"),
        ("x;y\n1,234;5", "line 2: in '1,234' .* --decimal"),
        ("x;y\n1.234;5", "line 2: in '1.234' .* --decimal"),
        ("x;y\n1,5;2\n1.5;2", "line 3, column 1: '1.5' does not fit ','"),
        ("1,2,3\n4,5,6", "line 1: 3 unnamed columns .* --columns"),
        ("1,2,3px,4px\n1,2,3px,4px", "line 1, column 3"),
        ("a,b,c,d\n0,0,1,1", "line 1: the names .* --columns"),
        ("x,y,X\n0,0,1", "more than one column is named x"),
        ("x,y,height\n0,0,1", "'height' suggests sizes"),
        ("0,1,2,3\n0.0,0.0,1.0,1.0", "line 1: .* header or a row"),
        ("#DIV/0!,0\n1,2\n3,4", "line 1, column 1: '#DIV/0!'"),
        ("x,y\n1,2\n#N/A,4", "line 3, column 1: '#N/A'"),
        ("x,y\n1,2\n####,4", "line 3, column 1: '####'"),
        ("id,x,y\na,1,2\n#7,3,4", "line 3: .* comment or a row"),
        ("#a,1,2\nb,3,4", "line 1: .* comment or a row"),
        ('x,y,note\n1,2,"open\n3,4,b', "line 2: a quote is not closed"),
        ("id,x,y\na,1,2\nTotal,1,2\n", "line 3: .* totals"),
        ("Dear reader", "no rows of numbers"),
        ("1\n2\n3", "line 1: .* two or more numbers"),
        (b"\x1f\x8b\x08\0\0\0\0\0", "not text"),
    ],
)
def test_broken_or_ambiguous_text_names_the_line(content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_options_settle_what_the_text_leaves_open():
    assert read("1,234;5", decimal=",").tolist() == [[1.234, 5]]
    assert read("1,234;5", decimal=".").tolist() == [[1234, 5]]
    assert read("7,1,2,3,4,9", columns="id,x,y,w,h").tolist() == [[1, 2, 4, 6]]
    assert read("a,b\n1,2", columns=["y", "x"]).tolist() == [[2, 1]]
    assert read("x,y,radius\n1,2,3", columns="x,y").tolist() == [[1, 2]]
    assert read(",0,1\n0,5,6", columns="_,x,y").tolist() == [[5, 6]]
    with pytest.raises(ValueError, match="4 column names"):
        read("1,2", columns="x,y,w,h")
    with pytest.raises(ValueError, match="columns: the names"):
        read("1,2", columns="a,b")


@pytest.mark.parametrize("first", ["Survey 12 of 30", "NA NA 1 2"])
def test_a_title_that_may_be_a_row_is_not_skipped(first):
    with pytest.raises(ValueError, match=r"line 1: .* may be a title or a broken row"):
        read(f"{first}\n0 0 1 1\n2 2 3 3")


def test_columns_must_be_names():
    with pytest.raises(TypeError, match="columns is 5"):
        read("1,2", columns=5)


@pytest.mark.parametrize(
    "header",
    [
        "_,_,bbox_x,bbox_y,bbox_width,bbox_height",
        "x,y,bb_left,bb_top,bb_width,bb_height",  # the MOT challenge
        "X,Y,BX,BY,Width,Height",  # ImageJ, whose X and Y are the centroid
        "width,height,BoundingBox.X,BoundingBox.Y,BoundingBox.Width,BoundingBox.Height",
        "x,y,left,top,w,h",
        "cx,cy,x,y,w,h",
        "vx,vy,x,y,w,h",
        "_,_,x1,y1,w,h",
    ],
)
@pytest.mark.filterwarnings("error")
def test_the_corner_is_told_from_other_pairs(header):
    assert read(f"{header}\n15.5,26,10,20,11,12").tolist() == [[10, 20, 21, 32]]


@pytest.mark.parametrize(
    ("content", "first", "message"),
    [
        ("0,1,2,3\n5,5,6,6", [0, 1, 2, 3], "the file: line 1: '0,1,2,3' may be a header or a row"),
        ("0;1\n5;5,5", [0, 1], "line 1: '0;1' may be a header"),
        ("x,y,w,h,x0,y0\n1,2,3,4,5,6", [1, 2, 4, 6], r"line 1: read .* not \['x0', 'y0'\]"),
        ("bx,by,bw,bh,x,y,w,h\n0,0,0,0,1,2,3,4", [1, 2, 4, 6], r"line 1: read \['x', .* not \['bx'"),
        ("width,height,xmin,ymin,bbox_w,bbox_h\n64,48,1,2,3,4", [1, 2, 65, 50], "line 1: .* not .*bbox_w"),
        ("x,y,bbox_w,bbox_h\n1,2,3,4", [1, 2], "line 1: .* not .*bbox_w"),
    ],
)
def test_a_second_ordinary_reading_draws_a_warning(content, first, message):
    with pytest.warns(UserWarning, match=message) as caught:
        assert read(content)[0].tolist() == first
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.filterwarnings("error")
def test_a_doubt_that_is_settled_draws_no_warning():
    assert len(read("0.0,1,2,3\n5,5,6,6")) == len(read("x0,y0,x1,y1\n0,1,2,3\n5,5,6,6")) == 2
    assert read("x,y,w,h,x0,y0\n1,2,3,4,5,6", columns="_,_,w,h,x,y").tolist() == [[5, 6, 8, 10]]


def test_two_marked_boxes_are_refused_by_name():
    with pytest.raises(ValueError, match=r"line 1: both \['bbox_x', .* and \['rect_x', "):
        read("bbox_x,bbox_y,rect_x,rect_y,w,h\n1,2,3,4,5,6")


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        ('{"boxes": [\n1, 2, 3, 4,\n5, 6, 7, 8\n]}', "JSON"),
        ("[\n [1, 2, 3, 4],\n [5, 6, 7, 8]\n]", "JSON"),
        ("[\n1, 2,\n3, 4\n]", "JSON"),
        ('{"x": 1, "y": 2}\n{"x": 3, "y": 4}', "JSON"),
        ('{"type": "FeatureCollection", "features": []}', "GeoJSON"),
        ('{"__header__": {"app": "LDtk"}, "levels": []}', "an LDtk project"),
        ('<map tilewidth="8">\n<data>\n1,2,\n3,4\n</data></map>', "a Tiled file.* load_tiled"),
        ('<?xml version="1.0"?><annotation/>', "XML"),
    ],
)
def test_another_kind_of_file_is_called_what_it_is(content, kind):
    with pytest.raises(ValueError, match=f"the file is {kind}"):
        read(content)


@pytest.mark.parametrize("title", ["[Data]", "[1] Survey", "{draft}", "<untitled>"])
def test_a_title_in_brackets_is_no_document(title):
    assert read(f"{title}\nx,y\n0.5,1\n-4,5").tolist() == POINTS


def test_no_rows():
    assert read("").shape == read("x,y,w,h\n").shape == (0, 4)
    assert read("x,y\n").shape == read(saved(np.save, np.empty((0, 2)))).shape == (0, 2)


def test_faults_and_evidence_far_below_the_first_lines():
    rows = "1,125;2\n" * 2000
    assert read(rows + "0,5;2")[0].tolist() == [1.125, 2]
    with pytest.raises(ValueError, match=r"line 2001: .* has 3 fields"):
        read(rows + "0,5;2;3")


@given(
    st.lists(st.tuples(*[st.floats(-1e100, 1e100)] * 2), min_size=1, max_size=6),
    st.sampled_from([",", ";", "\t", " ", ", "]),
    st.sampled_from(".,"),
    st.booleans(),
)
def test_every_float_comes_back_exactly_by_both_paths(points, delimiter, mark, is_clean):
    mark = "." if "," in delimiter else mark
    rows = [delimiter.join(repr(value).replace(".", mark) for value in point) for point in points]
    content = "\n".join(rows if is_clean else [*rows, "# the end"])
    assert read(content, decimal=mark).tolist() == [list(point) for point in points]


@pytest.mark.parametrize(
    "content", ["x,y,name\n0.5,1,é\n\n-4,5,b\n", "0,5;1\r\n-4;5\r\n", "# x y\n.5 1\n-4 5"]
)
def test_clean_text_is_not_read_row_by_row(content, monkeypatch):
    monkeypatch.delattr(text, "_read_carefully")
    assert read(content).tolist() == POINTS


def test_arrays():
    records = np.array([("a", 1, 0.5), ("b", 5, -4)], [("name", "U1"), ("Y", "i4"), ("X", "f4")])
    assert read(saved(np.save, records)).tolist() == POINTS
    assert read(saved(np.savez, anything=POINTS)).tolist() == POINTS
    assert read(saved(np.savez_compressed, ids=[1, 2], boxes=BOXES)).tolist() == BOXES
    assert read(saved(np.save, [1, 2, 3, 4]), columns="x,y,w,h").tolist() == [[1, 2, 4, 6]]
    boxes = read(saved(np.save, np.asfortranarray(BOXES, ">f4")))
    assert boxes.tolist() == BOXES
    assert boxes.dtype == np.float64
    assert boxes.flags.carray


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (saved(np.save, np.zeros((2, 3))), "3 unnamed columns"),
        (saved(np.save, np.zeros((2, 2, 2))), r"shape \(2, 2, 2\)"),
        (saved(np.save, [[0, 0], [np.inf, 0]]), "row 1: .* infinity"),
        (saved(np.save, [[1j, 0]]), "complex128"),
        (saved(np.save, np.array([[None, 0]])), "Object arrays"),
        (saved(np.save, BOXES)[:-9], "cannot read an array"),
        (saved(np.savez, a=BOXES, b=BOXES), r"\['a', 'b'\]"),
        (saved(lambda file: zipfile.ZipFile(file, "w").close()), "save it as CSV"),
        (b"", "empty"),
    ],
    ids=range(9),
)
def test_broken_arrays_name_the_file(content, message, tmp_path):
    (tmp_path / "in.npy").write_bytes(content)
    with pytest.raises(ValueError, match=rf"in\.npy: .*{message}"):
        read_boxes(tmp_path / "in.npy")


def test_size_limit_covers_unpacked_data(monkeypatch):
    monkeypatch.setattr(reader, "MAX_BYTES", 1 << 20)
    for save in (np.save, np.savez_compressed):
        with pytest.raises(ValueError, match="limit of 1 MiB"):
            read(saved(save, np.zeros((40_000, 4))))


def test_real_trajectories(data):
    for name, rows in [("juelich_bottleneck_040_c_56", 63_110), ("juelich_uni_corr_500_01", 25_536)]:
        path = data / "crowds" / f"{name}.txt"
        points = read_boxes(path)
        assert len(points) == rows
        np.testing.assert_array_equal(points, np.loadtxt(path, usecols=(2, 3)))


def test_importing_the_reader_leaves_the_world_alone():
    code = "import sys; from mini2d.io import read_boxes; sys.exit('mini2d._world' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_damaged_files_give_sound_boxes_or_one_clear_line(tmp_path):
    rng, path = random.Random(0), tmp_path / "damaged"
    arrays = [saved(save, BOXES) for save in (np.save, np.savez, np.savez_compressed)]
    samples = [content.encode() for content in SAME_BOXES] + 3 * arrays
    for _ in range(2 * rounds()):
        path.write_bytes(mutated(rng.choice(samples), rng))
        try:
            boxes = read_boxes(path)
        except ValueError as error:
            assert str(error).startswith(f"{path}: ")
            assert "\n" not in str(error)
        else:
            assert np.isfinite(boxes).all()
            assert (boxes[:, :2] <= boxes[:, -2:]).all()


def test_an_exponent_does_not_make_decimal_commas_look_like_delimiters():
    assert read("1,5e-3 0,25\n# the end", decimal=",").tolist() == [[0.0015, 0.25]]
