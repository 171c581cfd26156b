"""The tilesets and templates that a map refers to. Each file is read once."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from mini2d._inputs.messages import inside, shown
from mini2d.io._files import open_regular
from mini2d.io._tiled.documents import load_document
from mini2d.io._tiled.limits import Budget
from mini2d.io._tiled.node import Node
from mini2d.io._tiled.objects import SavedObject, read_object
from mini2d.io._tiled.tilesets import Palette, Tileset

Loaded = TypeVar("Loaded")


def _referred(source: str, owner: Path) -> Path:
    return Path(os.path.normpath(owner.parent / source.replace("\\", "/")))


def _image_size(path: Path) -> tuple[int, int]:
    import imagesize

    with open_regular(path) as file:
        width, height = imagesize.get(file, exif_rotation=False)
    if width <= 0 or height <= 0:
        raise ValueError("it is no image that states its size")
    return width, height


class Library:
    """Each method takes the `owner`: the file that holds the reference, from which paths start."""

    def __init__(self, map_path: Path, budget: Budget) -> None:
        self._map_path, self._budget = map_path, budget
        self._by_reference: dict[tuple[str, Path, str], Any] = {}
        self._image_size = functools.cache(_image_size)
        self._by_file: dict[tuple[str, str], Any] = {}

    def palette(self, entries: list[Node], owner: Path) -> Palette:
        self._budget.spend("layers, chunks and tilesets", len(entries))
        tilesets = {}
        for entry in entries:
            if entry.has("source"):
                tileset = self._external("tileset", entry.text("source"), owner, self._tileset)
            else:
                with inside(f"tileset {shown(entry.text('name'))}"):
                    tileset = self._tileset(entry, owner)
            tilesets[entry.integer("firstgid", minimum=1)] = tileset
        return Palette(tilesets)

    def saved_object(self, node: Node, owner: Path) -> SavedObject:
        return read_object(
            node, self._template_of(node, owner)[0] if node.has("template") else None, self._budget
        )

    def template_palette(self, node: Node, owner: Path) -> Palette:
        """The tileset in which to look up a gid that an object has from its template."""
        with inside(f"template {shown(node.text('template'))}"):
            return self._template_of(node, owner)[1]()

    def _template_of(self, node: Node, owner: Path) -> tuple[SavedObject, Callable[[], Palette]]:
        return self._external("template", node.text("template"), owner, self._template)

    def _tileset(self, node: Node, owner: Path) -> Tileset:
        def measure(source: str) -> tuple[int, int]:
            return self._image_size(_referred(source, owner))

        return Tileset(node, lambda shape: self.saved_object(shape, owner), measure, self._budget)

    def _template(self, document: Node, path: Path) -> tuple[SavedObject, Callable[[], Palette]]:
        node = Node(document.get("object"), "object")
        if node.has("template"):
            raise ValueError("it refers to a template itself, which Tiled does not allow")
        # Its tileset waits until it is needed, since that tileset's shapes may use this very template.
        entries = [document.child("tileset")] if document.has("tileset") else []
        return read_object(node, None, self._budget), functools.cache(lambda: self.palette(entries, path))

    def _external(self, kind: str, source: str, owner: Path, read: Callable[[Node, Path], Loaded]) -> Loaded:
        if (kind, owner, source) not in self._by_reference:
            path = _referred(source, owner)
            with inside(f"{kind} {shown(source)}"):
                file = kind, os.path.realpath(path)
                if file not in self._by_file:
                    self._by_file[file] = read(self._load(path, kind), path)
            self._by_reference[kind, owner, source] = self._by_file[file]
        return self._by_reference[kind, owner, source]

    def _load(self, path: Path, kind: str) -> Node:
        try:
            folder = Path(os.path.relpath(path.parent, self._map_path.parent))
        except ValueError:  # it lies on another drive
            folder = path.parent
        try:
            return load_document(path, kind, self._budget, folder.as_posix())[0]
        except OSError as error:
            cause = f"{self._map_path}: cannot read a {kind}: {error.strerror}"
            raise OSError(error.errno, cause, str(path)) from None
