"""Writes docs/api.md from the docstrings: `python tests/support/api_page.py`."""

import inspect
import re
from pathlib import Path

import public_api

import mini2d

PAGE = Path(__file__).resolve().parents[2] / "docs" / "api.md"
PARTS = {
    "Overlapping boxes": "overlap_pairs boxes_from_centers boxes_from_rects Broadphase Candidates",
    "Searching among points": (
        "radius_pairs neighbors count_neighbors nearest_neighbors circle_pairs pair_vectors clusters"
    ),
    "Results of queries": "Hits Nearest RayHits",
    "Indexes": "Index Grid QuadTree KDTree BVH SweepAndPrune BruteForce BSP",
    "Worlds": "World Column Contacts Sweep Slide Advance Outlines Snapshot decompose",
    "Inside your own kernels": " ".join(f"jit.{name}" for name in mini2d.jit.__all__),
    "On Dask": "dask.overlap_pairs dask.radius_pairs",
    "Pictures": "plot animate Animation",
    "Files": "io.read_boxes io.load_tiled io.Level io.LevelLayer io.LevelItem",
    "Running": "warmup set_num_threads get_num_threads TooManyPairs",
    "Scenes": " ".join(f"scenes.{name}" for name in mini2d.scenes.__all__ if name.islower()),
}
HEAD = """# API reference

All that is public is here. `python tests/support/api_page.py` makes this page from the docstrings;
`help()` shows them with their examples. See also the [rules](rules.md) that hold everywhere.

| Constant | Value |
|---|---|
| `ALL` | All 64 bits of a layer or mask |
| `ANY_ARENA` | -1, the arena that meets every other |
| `scenes.BOX_SCENES` | The scenes of `n` boxes, by name |
"""


def _entries(section):
    """A numpydoc list of names, each over an indented description, as a Markdown list."""
    for head, rest in re.findall(r"^(\S.*)\n?((?: +.*\n?)*)", section, re.MULTILINE):
        name, _, kind = head.partition(" : ")
        label = f"`{name}` ({kind})" if kind else head
        yield f"- {label}{': ' if rest else ''}{' '.join(rest.split())}"


def _prose(thing):
    text = re.split(r"^(?:Examples\n-+|>>>)", inspect.cleandoc(thing.__doc__ or ""), flags=re.MULTILINE)[0]
    intro, *sections = re.split(r"^(\w[\w ]*)\n-{3,}\n", text, flags=re.MULTILINE)
    blocks = [intro.strip()]
    for title, section in zip(sections[::2], sections[1::2], strict=True):
        is_list = re.search(r"^ +\S| : ", section, re.MULTILINE)
        blocks.append(
            f"{title}:\n\n" + "\n".join(_entries(section)) if is_list else f"{title}: {section.strip()}"
        )
    return "\n\n".join(filter(None, blocks))


def _item(name, thing):
    is_class = inspect.isclass(thing)
    called = not is_class or public_api.is_made_by_users(thing)
    yield f"### {name}"
    if called:
        yield f"```text\n{name}{public_api.signature(thing)}\n```"
    yield _prose(thing)
    for member, value in sorted(public_api.members(thing)) if is_class else ():
        inherited = (
            thing is not mini2d.Index and issubclass(thing, mini2d.Index) and hasattr(mini2d.Index, member)
        )
        if inherited or member.startswith("_"):
            continue
        if public_api.is_method(value):
            method = getattr(thing, member)
            yield f"**`{name}.{member}{public_api.signature(method)}`**\n\n{_prose(method)}"
        elif isinstance(value, property) and value.__doc__:
            yield f"**`{name}.{member}`**: {_prose(value)}"


def text():
    things = {path.removeprefix("mini2d."): thing for path, thing in public_api.public_things()}
    blocks = [HEAD.strip()]
    for title, names in PARTS.items():
        blocks.append(f"## {title}")
        for name in names.split():
            blocks += _item(name, things.pop(name))
    assert sorted(things) == ["ALL", "ANY_ARENA", "scenes.BOX_SCENES"], "give each new name a place in PARTS"
    return "\n\n".join(filter(None, blocks)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(text(), encoding="utf-8")
