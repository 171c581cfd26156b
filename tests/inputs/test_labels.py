"""`arena` takes labels of any kind, and gives the pairs that their numbers would."""

import datetime
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from mini2d import ANY_ARENA, overlap_pairs, radius_pairs

FRAMES = np.random.default_rng(0).integers(0, 5, 30)
PILE = np.zeros((30, 2))
TEXT = np.array(["1.1", "1.10", "", "nan", "é"])
TIMES = np.datetime64("2024-03-01T12:00", "ms") + np.arange(5) * 40

KINDS = {
    "numbers": {
        "fractions": lambda rows: rows * 0.25,
        "list": lambda rows: (rows * 0.25).tolist(),
        "decimals": lambda rows: [decimal.Decimal(row) / 4 for row in rows.tolist()],
        "pandas": lambda rows: pd.Series(rows * 0.25, index=rows),
        "polars": lambda rows: pl.Series(rows * 0.25),
    },
    "integers": {
        "int8": lambda rows: rows.astype(np.int8) - 1,
        "float32": lambda rows: rows.astype(np.float32) - 1,
        "nullable": lambda rows: pd.array(rows - 1, "Int64"),
        "categorical": lambda rows: pd.Categorical(rows - 1, [9, 3, 2, 1, 0, -1]),
        "arrow": lambda rows: pa.array(rows - 1),
    },
    "hashes": {
        "uint64": lambda rows: rows.astype(np.uint64) + np.uint64(2**63),
        "list": lambda rows: [2**63 + row for row in rows.tolist()],
    },
    "text": {
        "numpy": lambda rows: TEXT[rows],
        "list": lambda rows: TEXT[rows].tolist(),
        "pandas": lambda rows: pd.Series(TEXT[rows]),
        "categorical": lambda rows: pd.Series(TEXT[rows], dtype="category"),
        "polars": lambda rows: pl.Series(TEXT[rows], dtype=pl.Categorical),
        "arrow": lambda rows: pa.chunked_array([pa.array(TEXT[rows]).dictionary_encode()]),
    },
    "times": {
        "numpy": lambda rows: TIMES[rows],
        "nanoseconds": lambda rows: TIMES[rows].astype("M8[ns]"),
        "list": lambda rows: TIMES[rows].tolist(),
        "zoned": lambda rows: pd.Series(TIMES[rows]).dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        "zoned list": lambda rows: [
            time.replace(tzinfo=datetime.timezone.utc) for time in TIMES[rows].tolist()
        ],
        "polars": lambda rows: pl.Series(TIMES[rows]),
    },
    "durations": {
        "numpy": lambda rows: TIMES[rows] - TIMES[2],
        "list": lambda rows: (TIMES[rows] - TIMES[2]).tolist(),
        "pandas": lambda rows: pd.TimedeltaIndex(TIMES[rows] - TIMES[2]),
    },
    "keys": {"index": lambda rows: pd.MultiIndex.from_arrays([rows // 2, TEXT[rows % 2]])},
}


@pytest.mark.parametrize("kind", KINDS)
def test_equal_labels_meet_however_they_are_held(kind):
    same = FRAMES[:, None] == FRAMES
    for make in KINDS[kind].values():
        found = radius_pairs(PILE, 1, arena=make(FRAMES), sort=True)
        assert np.array_equal(found, np.argwhere(np.triu(same, 1)))
        for make_other in KINDS[kind].values():
            found = overlap_pairs(
                PILE, PILE[:4], arena=make(FRAMES), other_arena=make_other(FRAMES[:4]), sort=True
            )
            assert np.array_equal(found, np.argwhere(same[:, :4]))


def test_one_label_serves_all_rows_and_any_arena_may_be_among_them():
    assert overlap_pairs(PILE[:2], PILE[:1], arena=["a", "b"], other_arena="b").tolist() == [[1, 0]]
    assert len(overlap_pairs(PILE[:5], PILE[:1], arena=TIMES, other_arena=pd.Timestamp(TIMES[1]))) == 1
    assert radius_pairs(PILE[:3], 1, arena=["a", ANY_ARENA, "b"], sort=True).tolist() == [[0, 1], [1, 2]]
    assert radius_pairs(PILE[:3], 1, arena=[1, "1", 1.0]).tolist() == [[0, 2]]
    assert radius_pairs(PILE[:3], 1, arena=np.array([True, False, True])).tolist() == [[0, 2]]
    assert radius_pairs(PILE[:0], 1, arena=TEXT[:0]).shape == (0, 2)


@pytest.mark.parametrize(
    "labels",
    [
        ["a", None, "b"],
        ["a", np.nan, "b"],
        ["a", pd.NA, "b"],
        [TIMES[0], pd.NaT, TIMES[0]],
        np.array([1, np.nan, np.nan]),
        np.array(["2024", "NaT", "2025"], "M8[ns]"),
        np.ma.array([1, 2, 3], mask=[0, 1, 0]),
        pd.Series([1, None, 3], dtype="Int64"),
        pd.Series(["a", None, "b"], dtype="category"),
        pl.Series([1, None, 3]),
        pl.Series(["a", None, "b"], dtype=pl.Categorical),
        pa.array(["a", None, "b"]).dictionary_encode(),
        pa.chunked_array([pa.array(["a", None, "b"]).dictionary_encode()]),
    ],
)
def test_a_missing_label_is_an_error(labels):
    with pytest.raises(ValueError, match=r"^arena row 1 is missing"):
        radius_pairs(PILE[:3], 1, arena=labels)


def test_labels_that_can_never_be_equal_are_an_error():
    with pytest.raises(TypeError, match="arena holds numbers and other_arena holds text"):
        overlap_pairs(PILE, PILE, arena=FRAMES, other_arena=FRAMES.astype(str))
    with pytest.raises(TypeError, match="give one label for each row"):
        overlap_pairs(PILE[:2], arena=[[1], [2, 3]])


def test_a_column_name_is_not_taken_for_a_label():
    with pytest.raises(TypeError, match=r"such as table\['frame'\]"):
        radius_pairs(PILE, 1, arena="frame")
    with pytest.raises(TypeError, match="arena is the text 'image'"):
        overlap_pairs(PILE, PILE, arena="image", other_arena="image")
