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

from mini2d.io import _tables as reader
from mini2d.io import read_boxes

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
    "a,b,c,d\n0.5,1,2,3\n-4,5,1006.25,7",
    ",0,1,2,3\n0,0.5,1,2,3\n1,-4,5,1006.25,7",
    "```csv\nx,y,w,h\n0.5,1,1.5,2\n-4,5,1010.25,2\n```",
    "id,x,y,w,h\n,-,-,-,-\n1,0.5,1,1.5,2\n2,-4,5,1010.25,2",
    "x;y;w;h\nmm;mm;[mm];(mm)\n0,5;1;1,5;2\n-4;5;1010,25;2",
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
        ("frame,id,u,v\n0,0,1,1", "line 1: the names .* --columns"),
        ("# frame id u v\n0 0 1 1", "line 1: the names .* --columns"),
        ("frame,id,u,v\ns,-,m,km\n0,0,1,1", "line 1: the names .* --columns"),
        ("n/a,n/a\n0,0\n1,1", "line 1: .* broken row"),
        (",0,1,2\n0,1,2,3", "line 1: 3 unnamed columns"),
        ("id,x,y\nID7,,\nID8,1,2", "line 2, column 2: the field is empty"),
        ("x,y\nNA,NA\n1,2", "line 2, column 1: 'NA'"),
        ("0,1,2,3\n5,5,6,6", "line 1: '0,1,2,3' may be a header or a row"),
        ("0;1\n5;5,5", "line 1: '0;1' may be a header"),
        ("x,y,X\n0,0,1", "more than one column stands for x"),
        ("x,y,height\n0,0,1", "'height'. may shape"),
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


TRACKMATE = """\
LABEL,ID,TRACK_ID,QUALITY,POSITION_X,POSITION_Y,POSITION_Z,FRAME,RADIUS,ELLIPSE_X0,ELLIPSE_Y0,ELLIPSE_THETA
Label,Spot ID,Track ID,Quality,X,Y,Z,Frame,Radius,Ellipse center x0,Ellipse center y0,Ellipse angle
Label,Spot ID,Track ID,Quality,X,Y,Z,Frame,R,El. x0,El. y0,El. angle
,,,(quality),(micron),(micron),(micron),,(micron),(micron),(micron),(radians)
ID7,7,0,12.5,0.5,1,0,0,2.5,0.1,0.2,1.1
ID8,8,,11,-4,5,0,1,2.5,,,
"""
QUPATH = """\
Image\tObject type\tName\tROI\tCentroid X µm\tCentroid Y µm\tNucleus: Area\tMax diameter µm\tCell: DAB OD mean
slide 1.svs - 20x\tCell\t\tPolygon\t0.5\t1\t31.25\t8\t0.2
slide 1.svs - 20x\tCell\t\tPolygon\t-4\t5\t18\t\t
"""


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("content", [TRACKMATE, QUPATH], ids=["TrackMate", "QuPath"])
def test_exports_of_microscopy_programs(content, encoding):
    assert read(content.encode(encoding)).tolist() == POINTS
    assert read((content * 2).encode(encoding)).tolist() == POINTS * 2


@pytest.mark.parametrize(
    "footer",
    [
        "4,Mean,3,4\n5,SD,2,2\n6,Min,1,2\n7,Max,5,6",  # as ImageJ sums up
        "4,Min,1,2\n5,Max,5,6",
        "Max,,5,6",
        "\nTotal (3 rows),,9,12\nSkewness,,0,0",
        ",,9,12",
        "\n4,d,3,4",
    ],
)
def test_statistics_below_a_table_are_refused(footer):
    with pytest.raises(ValueError, match=r"line [56]: .* looks like a row of totals"):
        read(f"id,label,x,y\n1,a,1,2\n2,b,3,4\n3,c,5,6\n{footer}")


@pytest.mark.parametrize(
    "rows", ["Ann,0,0\nBo,1,0\nMax,5,5", "mean,0,0\nmean,1,0\nmean,2,2", "a,1,0\nb,0,1\nc,1,1"]
)
def test_rows_that_only_resemble_statistics_are_read(rows):
    assert len(read(f"name,x,y\n{rows}")) == 3


def test_a_last_row_with_a_gap_is_no_mean_for_being_far_from_the_origin():
    rows = "lon,lat,speed\n13.401,52.521,3\n13.405,52.523,4\n"
    assert read(rows + "13.409,52.526,")[-1].tolist() == [13.409, 52.526]
    with pytest.raises(ValueError, match="totals or means"):
        read(rows + "13.403,52.522,")


def test_statistics_below_a_structured_array_are_refused():
    records = np.rec.fromrecords([("a", 1, 2), ("b", 3, 4), ("Total", 4, 6)], names="name,x,y")
    with pytest.raises(ValueError, match="row 2, 'Total', holds totals"):
        read(saved(np.save, records))


def test_columns_can_be_picked_by_name():
    content = "Trial 4\nid,Head Y,Head X,tail x,tail y,radius\n1,1,0.5,0,0,9\n2,5,-4,0,0,9"
    assert read(content, columns="x=Head X,y=head_y").tolist() == POINTS
    with pytest.raises(ValueError, match="line 2: no column is named 'nose'"):
        read(content, columns="x=nose,y=head_y")


def test_a_doubt_can_be_settled():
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
def test_every_float_comes_back_exactly(points, delimiter, mark, is_clean):
    mark = "." if "," in delimiter else mark
    rows = [delimiter.join(repr(value).replace(".", mark) for value in point) for point in points]
    content = "\n".join(rows if is_clean else [*rows, "# the end"])
    assert read(content, decimal=mark).tolist() == [list(point) for point in points]


@pytest.mark.parametrize("odd", ["", ",,", "# a note", "name,x,y", '"two\nlines",7,7', "a,7,7,,"])
@pytest.mark.parametrize("at", [0, 498, 499, 500, 1200])
def test_an_odd_line_anywhere_in_a_long_table(odd, at, monkeypatch):
    monkeypatch.setattr(reader, "_BLOCK_LINES", 500)
    rows = [f"a,{row},0" for row in range(1200)]
    content = "\n".join(["name,x,y", *rows[:at], odd, *rows[at:]])
    wanted = [*range(at), *[7] * ("7" in odd), *range(at, 1200)]
    assert read(content)[:, 0].tolist() == wanted
    with pytest.raises(ValueError, match=f"line {content.count(chr(10)) + 2}: .* NaN"):
        read(content + "\na,nan,0")


@pytest.mark.parametrize(
    "content", ['x,y,name\n0.5,1,"é, e"\n-4,5,b\n', "0,5;1\r\n-4;5\r\n", "# x y\n.5 1\n-4 5"]
)
def test_regular_text_is_not_read_row_by_row(content, monkeypatch):
    monkeypatch.delattr(reader, "_checked_block")
    assert read(content, decimal="," if ";" in content else ".").tolist() == POINTS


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
