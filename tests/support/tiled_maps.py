"""Small maps for tests, and the shapes that they put into a world."""

import tempfile
from pathlib import Path

import numpy as np
import shapely

import mini2d


def loaded(text, others=None):
    """The level in `text`, read beside the `others`, which are texts by file name."""
    with tempfile.TemporaryDirectory() as folder:
        for name, content in {"map.tmx": text, **(others or {})}.items():
            path = Path(folder, name)
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return mini2d.io.load_tiled(Path(folder, "map.tmx"))


def attributes(values):
    return " ".join(f'{name}="{value}"' for name, value in values.items())


def tmx(*contents, **settings):
    defaults = {"orientation": "orthogonal", "width": 4, "height": 4, "tilewidth": 16, "tileheight": 16}
    return f"<map {attributes(defaults | settings)}>{''.join(contents)}</map>"


def tileset(contents="", **settings):
    defaults = {"firstgid": 1, "name": "set", "tilewidth": 16, "tileheight": 16}
    return f"<tileset {attributes(defaults | settings)}>{contents}</tileset>"


def shaped_tile(*shapes, tile_id=0):
    return f'<tile id="{tile_id}">{objects(*shapes)}</tile>'


def tiles(rows, **settings):
    defaults = {"name": "ground", "width": len(rows[0]), "height": len(rows)}
    cells = ",\n".join(",".join(map(str, row)) for row in rows)
    return f'<layer {attributes(defaults | settings)}><data encoding="csv">\n{cells}\n</data></layer>'


def objects(*contents, **settings):
    return f"<objectgroup {attributes({'name': 'things'} | settings)}>{''.join(contents)}</objectgroup>"


def thing(contents="", **settings):
    return f"<object {attributes(settings)}>{contents}</object>"


def properties(**values):
    entries = (
        f'<property name="{name}" type="{type(value).__name__}" value="{str(value).lower()}"/>'
        for name, value in values.items()
    )
    return f"<properties>{''.join(entries)}</properties>"


class WatchedWorld(mini2d.World):
    """A world that also keeps each body as a core of points and a radius."""

    def __init__(self):
        super().__init__()
        self.shapes = []

    def add_circles(self, position, radius, **body):
        self.shapes += zip(position[:, None], radius, strict=True)
        return super().add_circles(position, radius, **body)

    def add_capsules(self, start, end, radius, **body):
        self.shapes += zip(np.stack([start, end], axis=1), radius, strict=True)
        return super().add_capsules(start, end, radius, **body)

    def add_boxes(self, position, half_size, **body):
        corners = position[:, None] + half_size[:, None] * [(-1, -1), (1, -1), (1, 1), (-1, 1)]
        self.shapes += [(core, 0) for core in corners]
        return super().add_boxes(position, half_size, **body)

    def add_polygons(self, position, vertices, **body):
        self.shapes += [(pivot + core, 0) for pivot, core in zip(position, vertices, strict=True)]
        return super().add_polygons(position, vertices, **body)


def shapes_of(level, **options):
    world = WatchedWorld()
    level.add_to(world, **options)
    return world.shapes


def corners_of(level, **options):
    """Each body's set of corners, and then its radius if it has one."""
    found = []
    for core, radius in shapes_of(level, **options):
        corners = set(map(tuple, core.round(6).tolist()))
        found.append((corners, radius) if radius else corners)
    return found


def boxes_of(level, **options):
    return sorted([*core.min(axis=0), *core.max(axis=0)] for core, _ in shapes_of(level, **options))


def regions_of(level, **options):
    return [shapely.MultiPoint(core).convex_hull for core, _ in shapes_of(level, **options)]
