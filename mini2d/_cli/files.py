"""The subcommands that read a file: `pairs`, `plot` and `bench`."""

import argparse
import codecs
import contextlib
import csv
import functools
import io
import os
import sys
import timeit
import zipfile
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np

import mini2d
from mini2d._cli import INDEXES, SWITCHES
from mini2d._inputs.arrays import as_count, as_real
from mini2d._results.html import counted
from mini2d._runtime.files import is_stream, replacing
from mini2d._runtime.limits import MAX_COORDINATE, MAX_PAIRS
from mini2d._runtime.types import Floats, Ints
from mini2d.io._tables import Table, read_table
from mini2d.io._text import Request, is_number

_BLOCK = 1 << 16  # pairs handled at a time, which bounds the scratch memory
_FORMULA_SIGNS = "=", "+", "-", "@", "\t", "\r"  # a spreadsheet runs a field that starts with one
_MOST_FOR_BRUTE_FORCE = 5000
_BODIES_PER_MOVER = 50
_SECONDS_PER_METHOD = 0.1


def _table(args: argparse.Namespace, labels: Sequence[str] = ()) -> Table:
    """The boxes or points, and the columns that have these names."""
    source = sys.stdin.buffer if args.file == "-" else args.file
    return read_table(source, Request(args.columns, args.decimal, labels))


def _check_output(args: argparse.Namespace, suffixes: tuple[str, ...]) -> None:
    """Refuse an output whose name has none of these endings, or that is the input."""
    output = args.output
    if not output.lower().endswith(suffixes):
        raise ValueError(f"{output}: the output's name must end in {' or '.join(suffixes)}")
    if os.path.exists(output) and os.path.exists(args.file) and os.path.samefile(output, args.file):
        raise ValueError(f"{output}: the output would overwrite the input; give it another name")


# pairs


def pairs(args: argparse.Namespace) -> None:
    radius = None if args.radius is None else as_real(args.radius, "--radius", minimum=0)
    max_pairs = MAX_PAIRS if args.max_pairs is None else as_count(args.max_pairs, "--max-pairs")
    to_stdout = _is_stdout(args.output)
    if not to_stdout and not is_stream(args.output):
        _check_output(args, (".csv", ".npy"))
    is_npy = args.output.lower().endswith(".npy")
    if is_npy and (args.keep or args.distance):
        raise ValueError(f"{args.output}: a .npy holds row numbers only; --keep and --distance need a .csv")

    table = _table(args, [*args.by, *args.keep])
    boxes = table.boxes
    are_points = boxes.shape[1] == 2
    arena, group_count = _groups(table, args.by) if args.by else (0, 1)
    if radius is None:
        found = mini2d.overlap_pairs(boxes, sort=True, max_pairs=max_pairs, arena=arena)
    elif are_points:
        found = mini2d.radius_pairs(boxes, radius, sort=True, max_pairs=max_pairs, arena=arena)
    else:
        found = _boxes_within(boxes, radius, arena, max_pairs)

    kept = dict(zip(args.keep, table.labels[len(args.by) :], strict=True))
    with contextlib.nullcontext(sys.stdout.buffer) if to_stdout else replacing(args.output) as file:
        if is_npy:
            _write_npy(found, file)
        else:
            if not to_stdout and not all("".join(map(str, column)).isascii() for column in kept.values()):
                file.write(codecs.BOM_UTF8)  # without it, Excel takes the file for its own code page
            _write_csv(found, file, kept, boxes if args.distance else None)
        file.flush()
    bodies = counted(len(boxes), "point") if are_points else counted(len(boxes), "box", "boxes")
    groups = f" in {counted(group_count, 'group')}" if args.by else ""
    print(f"{counted(len(found), 'pair')} among {bodies}{groups}", file=sys.stderr)


def _groups(table: Table, by: list[str]) -> tuple[Ints, int]:
    """The number of each row's group, and how many there are. The first labels are those named `by`."""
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


def _boxes_within(boxes: Floats, radius: float, arena: Ints | int, max_pairs: int) -> Ints:
    """The pairs whose gap is at most `radius`, which for boxes of no size is `radius_pairs`."""
    # Grown a hair too far, so that rounding loses no pair; the exact gaps then decide.
    grown = boxes.copy()
    reach = radius * (1 + 1e-12) + 1e-150
    grown[:, 2:] = np.minimum(np.nextafter(boxes[:, 2:] + reach, np.inf), MAX_COORDINATE)
    pairs = mini2d.overlap_pairs(grown, sort=True, max_pairs=max_pairs, arena=arena)
    near = np.empty(len(pairs), bool)
    for start in range(0, len(pairs), _BLOCK):
        near[start : start + _BLOCK] = _distances(boxes, pairs[start : start + _BLOCK]) <= radius
    return pairs[near]


def _distances(boxes: Floats, pairs: Ints) -> Floats:
    """Between the two points of each pair, or the nearest points of its two boxes."""
    first, second = boxes[pairs.T]
    gaps = np.maximum(first[:, :2] - second[:, -2:], second[:, :2] - first[:, -2:]).clip(0)
    return np.sqrt(np.square(gaps).sum(axis=1))


def _write_npy(pairs: Ints, file: BinaryIO) -> None:
    """`numpy.save` needs a file that it can seek in, which a pipe is not."""
    np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(pairs))
    file.write(pairs.reshape(-1).data)


def _as_field(label: Any) -> str:
    """A label as a field of CSV. An apostrophe keeps a spreadsheet from taking text for a formula."""
    text = str(label)
    if text.startswith(_FORMULA_SIGNS) and (text[-1].isalpha() or not is_number(text)):
        text = "'" + text
    line = io.StringIO()
    csv.writer(line).writerow([text, ""])
    return line.getvalue().removesuffix(",\r\n")


def _write_csv(pairs: Ints, file: BinaryIO, kept: dict[str, list[Any]], boxes: Floats | None) -> None:
    """The row numbers, then each kept column for both rows, then the distance if `boxes` are given."""
    header = ["i", "j", *(_as_field(f"{name}_{row}") for name in kept for row in "ij")]
    header += [] if boxes is None else ["distance"]
    file.write(f"{','.join(header)}\n".encode())
    as_field = functools.cache(_as_field)
    line = ",".join(["%s"] * len(header)) + "\n"
    columns = [np.array(list(map(as_field, column)), object) for column in kept.values()]
    for start in range(0, len(pairs), _BLOCK):
        block = pairs[start : start + _BLOCK]
        parts = [block, *(column[block] for column in columns)]
        parts += [] if boxes is None else [_distances(boxes, block).astype(object)]
        file.write((line * len(block) % tuple(np.column_stack(parts).ravel().tolist())).encode())


# plot


def plot(args: argparse.Namespace) -> None:
    from mini2d._viz.picture import canvas_module

    _check_output(args, (".png", ".svg", ".pdf"))
    ax = canvas_module().page()
    switches: dict[str, Any] = {name: True for name in SWITCHES if getattr(args, name)}
    mini2d.plot(_subject(args), ax, layers=args.layer, arena=args.arena, view=args.view, **switches)
    with replacing(args.output) as file:
        ax.figure.savefig(file, format=args.output.lower().rpartition(".")[2], bbox_inches="tight")


def _is_world(path: str) -> bool:
    """Whether this is an archive with the entries of a saved world. A broken one is left to `read_boxes`."""
    if path == "-" or not os.path.isfile(path):  # looking into a pipe would use it up
        return False
    try:
        with zipfile.ZipFile(path) as archive:
            return {"format.npy", "version.npy"} <= set(archive.namelist())
    except Exception:  # zipfile raises half a dozen kinds for damage
        return False


def _subject(args: argparse.Namespace) -> Any:
    is_map = args.file.lower().endswith((".tmx", ".tmj", ".json"))
    kind = "Tiled map" if is_map else "saved world" if _is_world(args.file) else "box file"
    for owner, options in (
        ("box file", ("index", "columns", "decimal")),
        ("Tiled map", ("layer",)),
        ("saved world", ("arena", "contacts")),
    ):
        for option in options:
            value = getattr(args, option)
            if owner != kind and value is not None and value is not False:
                raise ValueError(f"--{option} is for a {owner}, and {args.file} is read as a {kind}")
    if is_map:
        return mini2d.io.load_tiled(args.file)
    if kind == "saved world":
        return mini2d.World.load(args.file)
    table = _table(args).boxes
    return getattr(mini2d, INDEXES[args.index])(table) if args.index else table


# bench


def bench(args: argparse.Namespace) -> None:
    if args.file is None:
        strip = mini2d.scenes.strip(1000)
        _compare("1,000 boxes of 32 px in a 4000 x 200 strip, all moving", strip[:0], strip)
        _compare("1,000 bricks and 20 movers", *mini2d.scenes.level(1000, 20))
        return
    table = _table(args).boxes
    if len(table) > _MOST_FOR_BRUTE_FORCE:
        _compare_part(f"{args.file}, the first", table[:_MOST_FOR_BRUTE_FORCE])
    _compare_part(f"{args.file}, all", table)


def _compare_part(title: str, table: Floats) -> None:
    moving = np.arange(len(table)) % _BODIES_PER_MOVER == 0
    _compare(f"{title} {len(table):,} bodies, {moving.sum():,} of them moving", table[~moving], table[moving])


def _compare(title: str, static: Floats, dynamic: Floats) -> None:
    boxes = np.vstack([static, dynamic])
    broadphase = mini2d.Broadphase(static)

    def collect() -> int:
        found = broadphase.collect(dynamic)
        return len(found.dynamic) + len(found.static)

    methods = {
        "BruteForce": lambda: len(mini2d.BruteForce(boxes).pairs()),
        "overlap_pairs": lambda: len(mini2d.overlap_pairs(boxes)),
        "Broadphase": collect,
    }
    if len(boxes) > _MOST_FOR_BRUTE_FORCE:
        del methods["BruteForce"]
    print(f"{title}\n  {'method':<14}{'pairs':>12}{'ms a frame':>13}{'speed-up':>11}", flush=True)
    baseline = 0.0
    for name, method in methods.items():
        count = method()  # the first call also compiles
        repeats = min(int(_SECONDS_PER_METHOD / timeit.timeit(method, number=1)) + 1, 1000)
        seconds = min(timeit.repeat(method, number=1, repeat=repeats))
        baseline = baseline or seconds
        print(f"  {name:<14}{count:>12,}{seconds * 1e3:>13.3f}{baseline / seconds:>10.1f}x", flush=True)
    print("  Broadphase leaves out pairs of two static bodies.\n" if len(static) else "")
