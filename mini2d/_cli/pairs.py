"""List the pairs of boxes or points that touch.

The result is CSV under the header i,j: row numbers from 0, with i < j, in order.
"""

import argparse
import contextlib
import os
import sys
from typing import TYPE_CHECKING, BinaryIO

import mini2d
from mini2d._cli.files import add_table_arguments, read_groups
from mini2d._runtime.errors import MAX_PAIRS
from mini2d._runtime.files import is_stream, replacing

if TYPE_CHECKING:
    from mini2d._runtime.types import Floats, Ints

_BLOCK = 1 << 16  # pairs handled at a time, which bounds the scratch memory


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_table_arguments(parser)
    parser.add_argument(
        "--radius", metavar="R", type=float, help="pair points, or the nearest edges of boxes, up to R apart"
    )
    parser.add_argument(
        "--by", metavar="COLUMN", help="pair only rows that agree in this column, such as a frame or an image"
    )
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
        _check_output(args.output, args.file)
    table, groups = read_groups(args, args.by)
    are_points, arena = table.shape[1] == 2, 0 if groups is None else groups
    if radius is None:
        pairs = mini2d.overlap_pairs(table, sort=True, max_pairs=max_pairs, arena=arena)
    elif are_points:
        pairs = mini2d.radius_pairs(table, radius, sort=True, max_pairs=max_pairs, arena=arena)
    else:
        pairs = _boxes_within(table, radius, arena, max_pairs)

    write = _write_npy if args.output.lower().endswith(".npy") else _write_csv
    with contextlib.nullcontext(sys.stdout.buffer) if to_stdout else replacing(args.output) as file:
        write(pairs, file)
        file.flush()
    bodies = counted(len(table), "point") if are_points else counted(len(table), "box", "boxes")
    if groups is not None:
        bodies += f" in {counted(int(groups.max(initial=-1)) + 1, 'group')}"
    print(f"{counted(len(pairs), 'pair')} among {bodies}", file=sys.stderr)


def _is_stdout(output: str) -> bool:
    """Under any name, such as /dev/stdout: if that leads to a file, replacing it would undo a `>>`."""
    try:
        return output == "-" or os.path.samestat(os.stat(output), os.fstat(sys.stdout.fileno()))
    except OSError:
        return False


def _check_output(output: str, source: str) -> None:
    if not output.lower().endswith((".csv", ".npy")):
        raise ValueError(f"{output}: the output's name must end in .csv or .npy")
    if os.path.exists(output) and os.path.exists(source) and os.path.samefile(output, source):
        raise ValueError(f"{output}: the output would overwrite the input; give it another name")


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
        first, second = boxes[pairs[start : start + _BLOCK].T]
        gaps = np.maximum(first[:, :2] - second[:, 2:], second[:, :2] - first[:, 2:]).clip(0)
        near[start : start + _BLOCK] = np.sqrt(np.square(gaps).sum(axis=1)) <= radius
    return pairs[near]


def _write_npy(pairs: "Ints", file: BinaryIO) -> None:
    """`numpy.save` needs a file that it can seek in, which a pipe is not."""
    from numpy.lib import format as npy

    npy.write_array_header_1_0(file, npy.header_data_from_array_1_0(pairs))
    file.write(pairs.reshape(-1).data)


def _write_csv(pairs: "Ints", file: BinaryIO) -> None:
    file.write(b"i,j\n")
    for start in range(0, len(pairs), _BLOCK):
        block = pairs[start : start + _BLOCK]
        file.write(b"%d,%d\n" * len(block) % tuple(block.ravel().tolist()))
