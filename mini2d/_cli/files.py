"""The input and output files of the subcommands."""

import argparse
import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mini2d._runtime.types import Floats
    from mini2d.io._request import Table


def add_table_arguments(parser: argparse.ArgumentParser, optional: bool = False) -> None:
    """Add FILE and the options that say how to read it."""
    parser.add_argument(
        "file",
        metavar="FILE",
        nargs="?" if optional else None,
        help="boxes or points as .npy, .npz or delimited text; - is standard input",
    )
    parser.add_argument(
        "--columns",
        metavar="NAMES",
        help="names for the columns in order, as in id,x,y,w,h, or picks, as in x=head_x,y=head_y",
    )
    parser.add_argument(
        "--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, if the text leaves it open"
    )


def check_output(args: argparse.Namespace, suffixes: tuple[str, ...]) -> None:
    """Refuse an output whose name has none of these endings, or that is the input."""
    output = args.output
    if not output.lower().endswith(suffixes):
        raise ValueError(
            f"{output}: the output's name must end in {', '.join(suffixes[:-1])} or {suffixes[-1]}"
        )
    if os.path.exists(output) and os.path.exists(args.file) and os.path.samefile(output, args.file):
        raise ValueError(f"{output}: the output would overwrite the input; give it another name")


def read_with_labels(args: argparse.Namespace, labels: Sequence[str]) -> "Table":
    """The boxes or points, and the columns that have these names."""
    from mini2d.io import _request, _tables

    source = sys.stdin.buffer if args.file == "-" else args.file
    return _tables.read_table(source, _request.Request(args.columns, args.decimal, labels))


def read_table(args: argparse.Namespace) -> "Floats":
    return read_with_labels(args, ()).boxes
