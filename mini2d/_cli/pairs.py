"""List the pairs of boxes or points that touch.

The result is CSV under the header i,j: row numbers from 0, with i < j, in order.
--keep and --distance add columns to it.
"""

import argparse
import codecs
import contextlib
import csv
import functools
import io
import os
import sys
from typing import TYPE_CHECKING, Any, BinaryIO

import mini2d
from mini2d._cli.files import add_table_arguments, check_output, read_with_labels
from mini2d._runtime.files import is_stream, replacing
from mini2d._runtime.limits import MAX_PAIRS

if TYPE_CHECKING:
    from mini2d._runtime.types import Floats, Ints
    from mini2d.io._request import Table

_BLOCK = 1 << 16  # pairs handled at a time, which bounds the scratch memory
_FORMULA_SIGNS = "=", "+", "-", "@", "\t", "\r"  # a spreadsheet runs a field that starts with one


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_table_arguments(parser)
    parser.add_argument(
        "--radius", metavar="R", type=float, help="pair points, or the nearest edges of boxes, up to R apart"
    )
    for option, about in (
        ("--by", "pair only rows that agree in this column, such as a frame or an image"),
        ("--keep", "also write this column of both rows, such as an id"),
    ):
        parser.add_argument(
            option, metavar="COLUMN", action="append", default=[], help=f"{about}; repeatable"
        )
    parser.add_argument("--distance", action="store_true", help="also write how far apart the two rows are")
    parser.add_argument(
        "-o", "--output", metavar="OUT", default="-", help="a .csv or .npy file (default: -, standard output)"
    )
    parser.add_argument(
        "--max-pairs", metavar="N", type=int, default=MAX_PAIRS, help=f"refuse more (default: {MAX_PAIRS:,})"
    )


def run(args: argparse.Namespace) -> None:
    from mini2d._inputs.arrays import as_count, as_real
    from mini2d._results.html import counted

    radius = None if args.radius is None else as_real(args.radius, "--radius", minimum=0)
    max_pairs = as_count(args.max_pairs, "--max-pairs")
    to_stdout = _is_stdout(args.output)
    if not to_stdout and not is_stream(args.output):
        check_output(args, (".csv", ".npy"))
    is_npy = args.output.lower().endswith(".npy")
    if is_npy and (args.keep or args.distance):
        raise ValueError(f"{args.output}: a .npy holds row numbers only; --keep and --distance need a .csv")

    table = read_with_labels(args, [*args.by, *args.keep])
    boxes, are_points = table.boxes, table.boxes.shape[1] == 2
    arena, group_count = _groups(table, args.by) if args.by else (0, 1)
    if radius is None:
        pairs = mini2d.overlap_pairs(boxes, sort=True, max_pairs=max_pairs, arena=arena)
    elif are_points:
        pairs = mini2d.radius_pairs(boxes, radius, sort=True, max_pairs=max_pairs, arena=arena)
    else:
        pairs = _boxes_within(boxes, radius, arena, max_pairs)

    kept = dict(zip(args.keep, table.labels[len(args.by) :], strict=True))
    with contextlib.nullcontext(sys.stdout.buffer) if to_stdout else replacing(args.output) as file:
        if is_npy:
            _write_npy(pairs, file)
        else:
            if not to_stdout and not all("".join(map(str, column)).isascii() for column in kept.values()):
                file.write(codecs.BOM_UTF8)  # without it, Excel takes the file for its own code page
            _write_csv(pairs, file, kept, boxes if args.distance else None)
        file.flush()
    bodies = counted(len(boxes), "point") if are_points else counted(len(boxes), "box", "boxes")
    groups = f" in {counted(group_count, 'group')}" if args.by else ""
    print(f"{counted(len(pairs), 'pair')} among {bodies}{groups}", file=sys.stderr)


def _groups(table: "Table", by: list[str]) -> tuple["Ints", int]:
    """The number of each row's group, and how many there are. The first labels are those named `by`."""
    import numpy as np

    columns = table.labels[: len(by)]
    for name, column in zip(by, columns, strict=True):
        if "" in column:
            place = table.place(column.index(""))
            raise ValueError(f"{place}: --by {name} is empty; fill it in, or drop the row")
    numbers: dict[tuple[Any, ...], int] = {}
    groups = [numbers.setdefault(key, len(numbers)) for key in zip(*columns, strict=True)]
    return np.array(groups, np.int64), len(numbers)


def _is_stdout(output: str) -> bool:
    """Under any name, such as /dev/stdout: if that leads to a file, replacing it would undo a `>>`."""
    try:
        return output == "-" or os.path.samestat(os.stat(output), os.fstat(sys.stdout.fileno()))
    except OSError:
        return False


def _boxes_within(boxes: "Floats", radius: float, arena: "Ints | int", max_pairs: int) -> "Ints":
    """The pairs whose gap is at most `radius`, which for boxes of no size is `radius_pairs`."""
    import numpy as np

    from mini2d._runtime.limits import MAX_COORDINATE

    # Grown a hair too far, so that rounding loses no pair; the exact gaps then decide.
    grown, reach = boxes.copy(), radius * (1 + 1e-12) + 1e-150
    grown[:, 2:] = np.minimum(np.nextafter(boxes[:, 2:] + reach, np.inf), MAX_COORDINATE)
    pairs = mini2d.overlap_pairs(grown, sort=True, max_pairs=max_pairs, arena=arena)
    near = np.empty(len(pairs), bool)
    for start in range(0, len(pairs), _BLOCK):
        near[start : start + _BLOCK] = _distances(boxes, pairs[start : start + _BLOCK]) <= radius
    return pairs[near]


def _distances(boxes: "Floats", pairs: "Ints") -> "Floats":
    """Between the two points of each pair, or the nearest points of its two boxes."""
    import numpy as np

    first, second = boxes[pairs.T]
    gaps = np.maximum(first[:, :2] - second[:, -2:], second[:, :2] - first[:, -2:]).clip(0)
    return np.sqrt(np.square(gaps).sum(axis=1))


def _write_npy(pairs: "Ints", file: BinaryIO) -> None:
    """`numpy.save` needs a file that it can seek in, which a pipe is not."""
    from numpy.lib import format as npy

    npy.write_array_header_1_0(file, npy.header_data_from_array_1_0(pairs))
    file.write(pairs.reshape(-1).data)


def _as_field(label: Any) -> str:
    """A label as a field of CSV. An apostrophe keeps a spreadsheet from taking text for a formula."""
    from mini2d.io._numbers import is_number

    text = str(label)
    if text.startswith(_FORMULA_SIGNS) and (text[-1].isalpha() or not is_number(text)):
        text = "'" + text
    line = io.StringIO()
    csv.writer(line).writerow([text, ""])
    return line.getvalue().removesuffix(",\r\n")


def _write_csv(pairs: "Ints", file: BinaryIO, kept: dict[str, list[Any]], boxes: "Floats | None") -> None:
    """The row numbers, then each kept column for both rows, then the distance if `boxes` are given."""
    import numpy as np

    header = ["i", "j", *(_as_field(f"{name}_{row}") for name in kept for row in "ij")]
    header += [] if boxes is None else ["distance"]
    file.write(f"{','.join(header)}\n".encode())
    as_field, line = functools.cache(_as_field), ",".join(["%s"] * len(header)) + "\n"
    columns = [np.array(list(map(as_field, column)), object) for column in kept.values()]
    for start in range(0, len(pairs), _BLOCK):
        block = pairs[start : start + _BLOCK]
        parts = [block, *(column[block] for column in columns)]
        parts += [] if boxes is None else [_distances(boxes, block).astype(object)]
        file.write((line * len(block) % tuple(np.column_stack(parts).ravel().tolist())).encode())
