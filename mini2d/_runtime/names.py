"""Gives public classes the names by which users import them."""

from collections.abc import Callable
from typing import TypeVar

Class = TypeVar("Class", bound=type)


def public(module: str = "mini2d") -> Callable[[Class], Class]:
    """Pickles and tracebacks then show the public module, which stays where it is when files move."""

    def rename(cls: Class) -> Class:
        cls.__module__ = module
        return cls

    return rename
