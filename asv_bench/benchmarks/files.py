"""Reading tables of boxes and Tiled maps."""

import io
import json
import tempfile
from pathlib import Path

import numpy as np

import mini2d
from benchmarks.harness import require


class ReadBoxes:
    params = ("clean", "decimal commas", "quoted")
    param_names = ("text",)

    def setup(self, text):
        require("io.read_boxes")
        row = '"%.3f","%.3f","%.3f","%.3f"\n' if text == "quoted" else "%.3f,%.3f,%.3f,%.3f\n"
        content = row * 50_000 % tuple(mini2d.scenes.uniform(50_000).ravel())
        if text == "decimal commas":
            content = content.replace(",", ";").replace(".", ",")
        self.content = content.encode()

    def time_read(self, text):
        mini2d.io.read_boxes(io.BytesIO(self.content))


class TiledMap:
    def setup(self):
        require("io.load_tiled", "World")
        gids = np.random.default_rng(0).integers(1, 20, 250_000) * (np.arange(250_000) // 7 % 3 == 0)
        size = {"tilewidth": 16, "tileheight": 16}
        layer = {"type": "tilelayer", "width": 500, "height": 500, "data": gids.tolist()}
        content = {"orientation": "orthogonal", "tilesets": [{"firstgid": 1, **size}], "layers": [layer]}
        self.folder = tempfile.TemporaryDirectory()
        self.path = Path(self.folder.name, "map.tmj")
        self.path.write_text(json.dumps(content | size))
        self.level = mini2d.io.load_tiled(self.path)
        self.level.add_to(mini2d.World())

    def teardown(self):
        self.folder.cleanup()

    def time_load(self):
        mini2d.io.load_tiled(self.path)

    def time_add_to(self):
        self.level.add_to(mini2d.World())
