"""Boxes that name their parts are read by those names, in every call that takes boxes."""

import collections
import io

import numpy as np
import pytest

import mini2d
from mini2d import World, boxes_from_rects, overlap_pairs
from mini2d.io import read_boxes

pygame, pd = pytest.importorskip("pygame"), pytest.importorskip("pandas")

RECTS = [(30, 20, 64, 48), (90, 60, 100, 100), (5, 6, 7, 8)]  # read as corners, they would be sound too
BOXES = [[30, 20, 94, 68], [90, 60, 190, 160], [5, 6, 12, 14]]
FRAME = pd.DataFrame(RECTS, columns=["x", "y", "w", "h"])
Named = collections.namedtuple("Named", "width height left top")


class Hitbox(pygame.Rect):
    pass


def read(boxes):
    return mini2d.BruteForce(boxes).boxes.tolist()


KINDS = {
    "Rects": lambda: [pygame.Rect(rect) for rect in RECTS],
    "FRects": lambda: tuple(pygame.FRect(rect) for rect in RECTS),
    "a deque of subclasses": lambda: collections.deque(map(Hitbox, RECTS)),
    "Rects after a plain box": lambda: [BOXES[0], pygame.Rect(RECTS[1]), pygame.FRect(RECTS[2])],
    "a column of Rects": lambda: pd.Series([pygame.Rect(rect) for rect in RECTS], [7, 8, 9]),
    "a DataFrame": lambda: FRAME.assign(label="door").iloc[:, ::-1],
    "nullable columns": lambda: FRAME.convert_dtypes(),
    "columns in two levels": lambda: pd.concat({"bbox": FRAME}, axis=1),
    "an Arrow table": lambda: pytest.importorskip("pyarrow").table(FRAME),
    "a structured array": lambda: FRAME.to_records(),
    "a list of records": lambda: list(FRAME.to_records()),
    "named tuples": lambda: [Named(w, h, x, y) for x, y, w, h in RECTS],
    "a named tuple after plain boxes": lambda: [*BOXES[:2], Named(7, 8, 5, 6)],
    "a dict of columns": lambda: FRAME.to_dict("list"),
    "a list of dicts": lambda: FRAME.to_dict("records"),
}


@pytest.mark.parametrize("kind", KINDS)
def test_many_boxes(kind):
    assert read(KINDS[kind]()) == BOXES


@pytest.mark.parametrize(
    "box",
    [
        pygame.Rect(RECTS[0]),
        pygame.FRect(RECTS[0]),
        FRAME.iloc[0],
        FRAME.to_records()[0],
        Named(64, 48, 30, 20),
    ],
    ids=lambda box: type(box).__name__,
)
def test_one_box(box):
    world = World()
    world.add_circles([(90, 65), (100, 65)], 1)
    assert world.query(box).indices.tolist() == [0]
    assert read(box) == BOXES[:1]


def edited(boxes):
    index = mini2d.BVH([[0, 0]] * 3)
    index.update(boxes)
    index.move(index.ids, boxes)
    index.insert(boxes)
    return index.boxes


def asked(boxes):
    world = World()
    world.add_circles([(93, 67), (11, 13)], 0.5)
    return world.query(boxes).indices


CALLS = {
    "overlap_pairs": overlap_pairs,
    "others": lambda boxes: overlap_pairs([(93, 67), (11, 13)], boxes, sort=True),
    "static": lambda boxes: mini2d.Broadphase(boxes).collect([(93, 67)], sort=True).static,
    "dynamic": lambda boxes: mini2d.Broadphase([(93, 67)]).collect(boxes, sort=True).static,
    "index": lambda boxes: mini2d.Grid(boxes).boxes,
    "index query": lambda boxes: mini2d.KDTree([(93, 67), (11, 13)]).query(boxes).indices,
    "edits": edited,
    "world query": asked,
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("kind", ["Rects", "a DataFrame", "a structured array"])
def test_every_call_that_takes_boxes(call, kind):
    assert CALLS[call](KINDS[kind]()).tolist() == CALLS[call](BOXES).tolist() != CALLS[call](RECTS).tolist()


def test_the_bounds_of_a_quadtree():
    named, plain = (mini2d.QuadTree(BOXES, bounds) for bounds in (pygame.Rect(RECTS[0]), BOXES[0]))
    assert named._bounds == plain._bounds


@pytest.mark.parametrize(
    "header",
    [
        "xmin,xmax,ymin,ymax",
        "Left,Right,Top,Bottom",
        "cx,width,cy,height",
        "bb_left,bb_width,bb_top,bb_height",
    ],
)
def test_a_frame_is_read_as_its_file_is(header):
    text = f"{header}\n1,2,3,4\n5,6,7,9\n".encode()
    assert read(pd.read_csv(io.BytesIO(text))) == read_boxes(io.BytesIO(text)).tolist()


@pytest.mark.parametrize("names", [list("abcd"), range(4), ["p", "q"], ["V1", "V2", "V3", "V4"]])
def test_names_that_mean_nothing_go_by_position(names):
    rows = np.array(BOXES)[:, : len(names)]
    frame = pd.DataFrame(rows, columns=names)
    assert read(frame) == read(frame.to_records(index=False)) == read(rows)
    assert read(list(frame.itertuples(index=False))) == read(frame.to_dict("list")) == read(rows)


def test_boxes_from_rects_goes_by_names_where_there_are_any():
    for rects in (RECTS, KINDS["Rects"](), FRAME.iloc[:, ::-1], pd.DataFrame(RECTS), KINDS["named tuples"]()):
        assert boxes_from_rects(rects).tolist() == BOXES
    assert boxes_from_rects([RECTS[0], pygame.Rect(RECTS[1])]).tolist() == BOXES[:2]


def test_frects_that_share_an_edge_touch():
    rng = np.random.default_rng(0)
    for x, y, width, height in rng.uniform(0, 100, (200, 4)):
        first = pygame.FRect(x, y, width, height)
        both = [first, pygame.FRect(first.bottomright, (1, 1))]
        assert overlap_pairs(both).tolist() == overlap_pairs(boxes_from_rects(both)).tolist() == [[0, 1]]


def test_only_frects_are_rounded_to_float32():
    class Sensor(pygame.FRect):
        pass

    large, sensor = pygame.Rect(2**24 + 1, 0, 2, 2), Sensor(0.1, 0.2, 33.3, 44.4)
    assert read([large, sensor]) == [[*rect.topleft, *rect.bottomright] for rect in (large, sensor)]


@pytest.mark.parametrize("bad", ["1", None, 1j])
def test_plain_lists_still_refuse_what_is_no_number(bad):
    for boxes in ((0, 0, 1, bad), [(0, 0, 1, 1), (0, 0, 1, bad)]):
        with pytest.raises(TypeError, match="give real numbers"):
            overlap_pairs(boxes)


def test_empty_tables_and_rects():
    assert read(FRAME[:0]) == read(FRAME.to_records()[:0]) == []
    assert read(pygame.Rect(3, 4, 0, 0)) == [[3, 4, 3, 4]]


@pytest.mark.parametrize(
    ("boxes", "message"),
    [
        (
            [pygame.Rect(0, 0, 1, 1), pygame.Rect(5, 5, -1, 9)],
            r"boxes row 1 is Rect\(5, 5, -1, 9\).*normalize",
        ),
        ([(0, 0, 1, 1), pygame.FRect(5, 5, 9, -1)], "boxes row 1 .* negative size"),
        (pygame.FRect(np.nan, 0, 1, 1), "boxes row 0 .* finite"),
        (FRAME.assign(w=[1, 1, -1]), "boxes row 2: .* negative width"),
        (FRAME.assign(y=[1, np.nan, 1]), "boxes row 1: .* NaN"),
        (FRAME.assign(X=0), "boxes: more than one column stands for x"),
        ([Named(1, 1, 1, 1), Named(-1, 1, 1, 1)], "boxes row 1: .* negative width"),
        ({"x": [1, 2], "y": [1], "w": [1], "h": [1]}, "boxes has columns of shapes"),
    ],
)
def test_errors_name_the_argument_and_the_row(boxes, message):
    with pytest.raises(ValueError, match=message):
        overlap_pairs(boxes)


@pytest.mark.parametrize("dtype", ["Float64", "Int64", object])
@pytest.mark.parametrize("holder", [pd.array, pd.Series])
def test_a_missing_value_of_pandas_is_named(holder, dtype):
    with pytest.raises(ValueError, match="radius row 1"):
        World().add_circles([(0, 0), (1, 1)], holder([1, pd.NA], dtype=dtype))
    with pytest.raises(ValueError, match="position row 1"):
        World().add_circles(pd.DataFrame({"x": holder([1, pd.NA], dtype=dtype), "y": 0}), 1)
