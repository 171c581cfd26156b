"""The public names and signatures. `python tests/support/public_api.py` writes them to the pinned list."""

import inspect
import re
from pathlib import Path

import mini2d
import mini2d.dask
import mini2d.io
import mini2d.jit
import mini2d.scenes

PINNED = Path(__file__).parents[1] / "public_api.txt"

_PROTOCOLS = {"__len__", "__getitem__", "__setitem__", "__iter__", "__contains__"}


def signature(function):
    """A signature without annotations, which are not part of the promise."""
    found = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in found.parameters.values() if p.name not in ("self", "cls")]
    return str(inspect.Signature(bare)).replace(str(mini2d.ALL), "ALL")


def members(kind):
    """The public attributes of a class that mini2d defines, as (name, raw attribute)."""
    found = {}
    for base in reversed(kind.__mro__):
        if base.__module__.startswith("mini2d"):
            found |= {n: v for n, v in vars(base).items() if n in _PROTOCOLS or not n.startswith("_")}
    return [(name, value) for name, value in found.items() if value is not None]


def documented_attributes(kind):
    """The names under "Attributes" in a class's docstring, since instances and not the class hold them."""
    section = (inspect.getdoc(kind) or "").partition("Attributes\n----------\n")[2]
    return {
        name for names in re.findall(r"^(\w[\w, ]*) : ", section, re.MULTILINE) for name in names.split(", ")
    }


def public_things():
    for module in (mini2d, mini2d.io, mini2d.scenes, mini2d.jit, mini2d.dask):
        for name in sorted(module.__all__, key=str.lower):
            yield f"{module.__name__}.{name}", getattr(module, name)


def is_made_by_users(kind):
    return kind.__name__ in ("World", "Broadphase", "BSP") or mini2d.Index in kind.__mro__[1:]


def lines():
    for path, thing in public_things():
        if inspect.isclass(thing):
            yield path + (signature(thing) if is_made_by_users(thing) else "")
            for name, value in sorted(
                (dict.fromkeys(documented_attributes(thing)) | dict(members(thing))).items()
            ):
                yield f"{path}.{name}" + (signature(getattr(thing, name)) if is_method(value) else "")
        elif callable(thing):
            yield path + signature(thing)
        else:
            yield f"{path} = {sorted(thing) if isinstance(thing, dict) else thing}"


def is_method(value):
    return inspect.isfunction(value) or isinstance(value, classmethod | staticmethod)


def pinned():
    return PINNED.read_text(encoding="utf-8").splitlines()


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in lines()), encoding="utf-8")
