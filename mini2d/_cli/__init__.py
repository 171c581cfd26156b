"""The `mini2d` command.

Each subcommand is a module here, listed in `_COMMANDS`. Its docstring is its help, and it has
`add_arguments(parser)` and `run(args)`. It imports numpy and the engine inside `run`, so that `--help` is
instant, and it fails by raising ValueError, OSError or ImportError, which `main` prints as one line.
"""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

import mini2d

_COMMANDS = [
    "pairs",
    "plot",
    "bench",
    "demo",
    "warmup",
]
# What a shell reports for a program that SIGINT or SIGPIPE ended.
_INTERRUPTED, _PIPE_CLOSED = 130, 141


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see {self.prog} --help)\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="mini2d", description="Batch 2D collision and spatial search.")
    parser.add_argument("--version", action="version", version=f"mini2d {mini2d.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in _COMMANDS:
        module = importlib.import_module(f"mini2d._cli.{name}")
        about = module.__doc__ or ""
        command = commands.add_parser(name, help=about.partition("\n")[0], description=about)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def _cause(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "out of memory"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error).replace("max_pairs=", "--max-pairs ").replace("larger max_pairs", "larger --max-pairs")


def _drop_unwritten_output() -> None:
    """Python flushes standard output once more as it exits, and would print that failure."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return the exit status."""
    try:
        args = _parser().parse_args(argv)
        args.run(args)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        return _PIPE_CLOSED
    except (ValueError, OSError, ImportError, MemoryError) as error:
        print("mini2d: error:", *_cause(error).splitlines(), file=sys.stderr)
        return 1
    finally:
        _drop_unwritten_output()
    return 0
