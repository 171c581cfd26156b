"""Writes a file so that a failure leaves the old one as it was."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

AnyPath = str | os.PathLike[str]


def is_stream(path: AnyPath) -> bool:
    """Whether `path` is a device or a pipe, which has no contents to keep."""
    return os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)


@contextlib.contextmanager
def _drafting(target: Path) -> Iterator[BinaryIO]:
    draft = target.parent / f".mini2d-{os.urandom(6).hex()}.tmp"
    try:
        with open(draft, "xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        os.replace(draft, target)
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


@contextlib.contextmanager
def replacing(path: AnyPath) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole. A device or a pipe is written to."""
    try:
        with open(path, "wb") if is_stream(path) else _drafting(Path(os.path.realpath(path))) as file:
            yield file
    except OSError as error:  # name the path, not the draft
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from None
