"""The input and output files of the subcommands."""

import argparse
import contextlib
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import mini2d

if TYPE_CHECKING:
    from mini2d._arrays import Floats


def add_table_arguments(parser: argparse.ArgumentParser, optional: bool = False) -> None:
    """Add FILE and the options that say how to read it."""
    parser.add_argument(
        "file",
        metavar="FILE",
        nargs="?" if optional else None,
        help="boxes or points as .npy, .npz or delimited text; - is standard input",
    )
    parser.add_argument(
        "--columns", metavar="NAMES", help="names for the file's columns, in order, such as id,x,y,w,h"
    )
    parser.add_argument(
        "--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, if the text leaves it open"
    )


def read_table(args: argparse.Namespace) -> "Floats":
    source = sys.stdin.buffer if args.file == "-" else args.file
    return mini2d.io.read_boxes(source, columns=args.columns, decimal=args.decimal)


@contextlib.contextmanager
def replacing(path: str) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole."""
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".mini2d-{os.urandom(6).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        os.replace(draft, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), path) from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
