import csv
import io
import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import mini2d
from mini2d._cli import files, main

COMMAND = [sys.executable, "-m", "mini2d"]


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "in.csv"
    path.write_text("xmin,ymin,xmax,ymax\n5,6,7,7\n0,0,2,2\n2,1,3,2\n")
    return path


def listed(capsys):
    header, *rows = capsys.readouterr().out.splitlines()
    assert header == "i,j"
    return [[int(field) for field in row.split(",")] for row in rows]


def test_standard_output_holds_only_the_csv(table, capsys):
    assert main(["pairs", "in.csv"]) == 0
    assert capsys.readouterr() == ("i,j\n1,2\n", "1 pair among 3 boxes\n")


def test_radius_on_boxes_is_the_gap_between_them(table, capsys):
    main(["pairs", "in.csv", "--radius", "5"])
    assert listed(capsys) == [[0, 1], [0, 2], [1, 2]]
    main(["pairs", "in.csv", "--radius", "4.999"])
    assert listed(capsys) == [[0, 2], [1, 2]]


def test_radius_agrees_for_points_and_boxes_of_no_size(table, capsys):
    points = np.random.default_rng(0).integers(-20, 20, (300, 2))
    expected = np.argwhere(np.triu(((points[:, None] - points) ** 2).sum(axis=2) <= 25, 1)).tolist()
    for array in (points, np.hstack([points, points])):
        np.save("in.npy", array)
        main(["pairs", "in.npy", "--radius", "5"])
        assert listed(capsys) == expected


GROUPED = [(0, 0, 2, 2), (1, 1, 3, 3), (1, 0, 2, 2), (0, 1, 2, 3)]


@pytest.mark.parametrize(
    "labels",
    [
        ["a.png", "b.png", "a.png", "b.png"],
        ['"a, b"', "a", '"a, b"', " a"],
        ["-1", "7", "-1", "7"],  # -1 is a frame like any other
        ["9007199254740992", "9007199254740993"] * 2,
        ["1.1", "1.10", "1.1", "1.10", "last"],
        ["1.1", "1.10"] * 2,
        ["007", "7"] * 2,
    ],
)
@pytest.mark.parametrize("end", ["", "# read row by row"])
def test_by_pairs_rows_within_their_groups(table, capsys, labels, end):
    rows = [
        ",".join(map(str, [*box, label])) for box, label in zip([*GROUPED, GROUPED[0]], labels, strict=False)
    ]
    table.write_text("\n".join(["x0,y0,x1,y1,Image ID", *rows, end]))
    assert main(["pairs", "in.csv", "--by", "image_id"]) == 0
    assert capsys.readouterr() == (
        "i,j\n0,2\n1,3\n",
        f"2 pairs among {len(rows)} boxes in {len(rows) - 2} groups\n",
    )


@pytest.mark.parametrize("names", ["frame,x,y", "frame,x,y,w,h"])
def test_by_with_a_radius_in_text_and_in_arrays(table, capsys, names):
    rows = np.random.default_rng(0).integers(-2, 9, (200, names.count(",") + 1))
    rows[:, 3:] = 0
    is_near = ((rows[:, None, 1:3] - rows[:, 1:3]) ** 2).sum(axis=2) <= 9
    expected = np.argwhere(np.triu(is_near & (rows[:, None, 0] == rows[:, 0]), 1)).tolist()
    np.savetxt("in.txt", rows, "%d")
    np.save("in.npy", rows)
    np.save("named.npy", np.rec.fromarrays([rows[:, 0].astype(str), *rows.T[1:]], names=names))
    for source in (["in.txt", "--columns", names], ["in.npy", "--columns", names], ["named.npy"]):
        assert main(["pairs", *source, "--by", "frame", "--radius", "3"]) == 0
        assert listed(capsys) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y,time\n0,0,1", "no column is named 'frame'; give one of ['x', 'y', 'time']"),
        ("0,0\n1,1", "there is no header"),
        ("x,y,Frame,FRAME\n0,0,1,1", "more than one column"),
        ("frame,x,y\n1,0,0\n,0,0", "line 3: --by frame is empty"),
        ("x,y,frame\n0,0,a\n0,0", "line 3: '0,0' has 2 fields"),
    ],
)
def test_by_says_what_is_wrong_with_the_column(table, capsys, text, message):
    table.write_text(text)
    assert main(["pairs", "in.csv", "--by", "frame"]) == 1
    assert message in capsys.readouterr().err


def test_by_twice_makes_a_key_of_two_columns(table, capsys):
    table.write_text("run,frame,x,y\n1,11,0,0\n11,1,0,0\n1,1,0,0\n1,11,0,0\n")
    assert main(["pairs", "in.csv", "--by", "run", "--by", "frame"]) == 0
    assert capsys.readouterr() == ("i,j\n0,3\n", "1 pair among 4 points in 3 groups\n")


@pytest.mark.parametrize("source", ["in.csv", "in.npy"])
@pytest.mark.parametrize("size", [0, 2])
def test_kept_columns_and_distances(table, capsys, source, size):
    frames, x, y = np.random.default_rng(0).integers(0, [3, 12, 12], (60, 3)).T
    columns = {"id": [f"{row:03}" for row in range(60)], "frame": frames, "x": x, "y": y}
    columns |= {"w": 0 * x + size, "h": 0 * x + size} if size else {}
    records = np.rec.fromarrays(list(columns.values()), names=list(columns))
    np.save("in.npy", records)
    np.savetxt("in.csv", records, "%s", ",", header=",".join(columns), comments="")
    options = "--by frame --radius 3 --keep id --keep frame --distance"
    assert main(["pairs", source, *options.split()]) == 0
    header, *rows = csv.reader(capsys.readouterr().out.splitlines())
    assert header == ["i", "j", "id_i", "id_j", "frame_i", "frame_j", "distance"]
    gaps = np.hypot(*((abs(axis[:, None] - axis) - size).clip(0) for axis in (x, y)))
    wanted = np.argwhere(np.triu((gaps <= 3) & (frames[:, None] == frames), 1))
    assert [row[:6] for row in rows] == [
        [str(i), str(j), f"{i:03}", f"{j:03}", str(frames[i]), str(frames[j])] for i, j in wanted
    ]
    np.testing.assert_allclose([float(row[6]) for row in rows], gaps[tuple(wanted.T)], rtol=1e-15)


@pytest.mark.parametrize(
    ("label", "written"),
    [
        *((label, "'" + label) for label in ["=1+1", "+A", "-ve", "@home", "-1-2"]),
        *((label, label) for label in ["-1", "+2.5", 'a, "b"', "two\nlines", "100%s", "Tür", ""]),
    ],
)
def test_kept_text_stays_text_in_a_spreadsheet(table, label, written):
    with table.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([["=name", "x", "y"], [label, 0, 0], ["b", 0, 0]])
    assert main(["pairs", "in.csv", "--keep", "=name", "-o", "out.csv"]) == 0
    with open("out.csv", encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file)) == [["i", "j", "'=name_i", "'=name_j"], ["0", "1", written, "b"]]
    assert table.with_name("out.csv").read_bytes().startswith(b"i,j") == label.isascii()


def test_output_files(table, capsys):
    assert main(["pairs", "in.csv", "-o", "out.NPY"]) == main(["pairs", "in.csv", "-o", "out.csv"]) == 0
    assert np.load("out.NPY").tolist() == [[1, 2]]
    assert table.with_name("out.csv").read_text() == "i,j\n1,2\n"
    assert capsys.readouterr().out == ""


@pytest.mark.skipif(os.name != "posix", reason="links and modes")
def test_output_keeps_links_and_permissions(table):
    kept = table.with_name("kept.csv")
    kept.touch(0o600)
    os.symlink(kept, "link.csv")
    main(["pairs", "in.csv", "-o", "link.csv"])
    assert kept.read_text() == "i,j\n1,2\n"
    assert kept.stat().st_mode & 0o777 == 0o600


@pytest.mark.skipif(os.name != "posix", reason="named pipes")
@pytest.mark.parametrize("name", ["pipe", "pipe.csv", "pipe.npy"])
def test_a_pipe_is_written_to_and_not_replaced(table, name):
    os.mkfifo(name)
    with open(os.open(name, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        assert main(["pairs", "in.csv", "-o", name]) == 0
        content = reader.read()
    assert table.with_name(name).is_fifo()
    if name.endswith(".npy"):
        assert np.load(io.BytesIO(content)).tolist() == [[1, 2]]
    else:
        assert content == b"i,j\n1,2\n"


@pytest.mark.parametrize("name", ["-", "log"])
def test_standard_output_by_any_name_is_appended_to(table, monkeypatch, name):
    table.with_name("log").write_text("before\n")
    with open("log", "a") as log, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", log)
        assert main(["pairs", "in.csv", "-o", name]) == 0
    assert table.with_name("log").read_text() == "before\ni,j\n1,2\n"


def test_a_reported_distance_as_the_radius_pairs_boxes(table, capsys):
    for x, y in np.random.default_rng(0).random((30, 2)):
        np.save("in.npy", [[0, 0, 0, 0], [x, y, 1, 1]])
        distance = mini2d.Grid([x, y, 1, 1]).nearest([0, 0]).distances.item()
        for radius, expected in (distance, [[0, 1]]), (np.nextafter(distance, 0), []):
            main(["pairs", "in.npy", "--radius", str(radius)])
            assert listed(capsys) == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("bad.csv -o out.csv", "bad.csv: line 2, column 2: 'oops' is not a number"),
        ("absent.csv -o out.csv", "absent.csv: No such file"),
        ("in.csv -o out.csv --radius -1", "--radius is -1.0"),
        ("in.csv -o out.csv --radius nan", "--radius is nan"),
        ("in.csv -o out.csv --max-pairs 0", "larger --max-pairs"),
        ("in.csv -o out.npy --distance", "need a .csv"),
        ("in.csv -o out.csv --keep id", "no column is named 'id'"),
        ("in.csv -o out.txt", "must end in .csv or .npy"),
        ("in.csv -o absent/out.csv", "absent/out.csv: No such file"),
        ("out.csv -o ./out.csv", "overwrite the input"),
    ],
)
def test_an_error_is_one_line_and_keeps_the_old_output(table, capsys, arguments, message):
    table.with_name("bad.csv").write_text("0,0\n1,oops\n")
    table.with_name("out.csv").write_text("old")
    assert main(["pairs", *arguments.split()]) == 1
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert message in err
    assert table.with_name("out.csv").read_text() == "old"
    assert sorted(os.listdir()) == ["bad.csv", "in.csv", "out.csv"]


@pytest.mark.parametrize(("failure", "status"), [(KeyboardInterrupt(), 130), (OSError(28, "Disk full"), 1)])
def test_a_failure_while_writing_keeps_the_old_output(table, monkeypatch, failure, status):
    def write_some(_, file, *columns):
        file.write(b"i,j")
        raise failure

    monkeypatch.setattr(files, "_write_csv", write_some)
    table.with_name("out.csv").write_text("old")
    assert main(["pairs", "in.csv", "-o", "out.csv"]) == status
    assert table.with_name("out.csv").read_text() == "old"
    assert sorted(os.listdir()) == ["in.csv", "out.csv"]


@pytest.mark.parametrize("arguments", [[], ["pairs"], ["pairs", "a", "--radius", "wide"], ["dance"]])
def test_wrong_usage_is_one_line(arguments, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    assert capsys.readouterr().err.count("\n") == 1


@pytest.mark.parametrize(
    ("option", "text"), [("--help", "bench"), ("--version", f"mini2d {mini2d.__version__}")]
)
def test_help_and_version_import_no_numpy(option, text):
    done = subprocess.run([sys.executable, "-X", "importtime", *COMMAND[1:], option], capture_output=True)
    assert done.returncode == 0
    assert text.encode() in done.stdout
    assert b"numpy" not in done.stderr


@pytest.mark.skipif(os.name != "posix", reason="signals")
@pytest.mark.parametrize("status", [130, 141])
def test_ctrl_c_and_a_closed_pipe_end_quietly(status):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job hands on SIG_IGN
    with subprocess.Popen([*COMMAND, "pairs", "-"], **pipes) as process:
        signal.signal(signal.SIGINT, previous)
        process.stdin.write(b"1,1\n" * 1000)
        process.stdin.close()
        assert process.stdout.readline() == b"i,j\n"
        if status == 130:
            process.send_signal(signal.SIGINT)
        else:
            process.stdout.close()
        assert (process.wait(60), process.stderr.read()) == (status, b"")


def bench_counts(capsys):
    rows = [line.split() for line in capsys.readouterr().out.splitlines() if line.endswith("x")]
    return [(row[0], int(row[-3].replace(",", ""))) for row in rows]


def test_bench_on_its_own_scenes(capsys):
    assert main(["bench"]) == 0
    methods, counts = zip(*bench_counts(capsys), strict=True)
    assert methods == ("BruteForce", "overlap_pairs", "Broadphase") * 2
    assert counts[0] == counts[1] == counts[2] > 0
    assert counts[3] == counts[4] > counts[5] > 0


def test_bench_spares_brute_force_most_of_a_large_file(table, capsys):
    starts = np.arange(6000)
    np.save("chain.npy", np.column_stack([starts, 0 * starts, starts + 1, 0 * starts]))
    assert main(["bench", "chain.npy"]) == 0
    start = [("BruteForce", 4999), ("overlap_pairs", 4999), ("Broadphase", 199)]
    assert bench_counts(capsys) == [*start, ("overlap_pairs", 5999), ("Broadphase", 239)]


@pytest.mark.parametrize(
    ("name", "options", "count"),
    [
        ("natural_earth_features", [], 42_721),
        ("natural_earth_river_segments", [], 254_692),
        ("chip_caravel_clocking", [], 171_530),
        ("osm_helsinki_segments", [], 118_296),
        ("grid_Berlin_1_256", [], 62_374),
        ("grid_Boston_0_256", [], 61_006),
        ("us_zipcode_points", [], 263_769),
        ("us_zipcode_points", ["--radius", "0"], 263_769),
    ],
)
def test_real_data(data, capsys, name, options, count):
    assert main(["pairs", str(data / "boxes" / f"{name}.npz"), *options]) == 0
    header, *rows = capsys.readouterr().out.splitlines()
    assert (header, len(rows), len(set(rows))) == ("i,j", count, count)
