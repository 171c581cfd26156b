"""Draws the manual's pictures, from generated scenes: `python docs/images/make.py [PICTURE ...]`."""

import io
import re
import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

import mini2d
from mini2d import scenes
from mini2d.demo.bridge import Bridge, driver_keys

COIN = {"static": True, "trigger": True}


def save(figure, name, dpi=100):
    """In 256 colours, which keeps the files small."""
    draft = io.BytesIO()
    figure.savefig(draft, dpi=dpi, bbox_inches="tight")
    image = Image.open(draft).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=2)
    image.save(Path(__file__).with_name(name), optimize=True)


def fan(count, start=0.0, stop=2 * np.pi):
    angles = np.linspace(start, stop, count, endpoint=False)
    return np.column_stack([np.cos(angles), np.sin(angles)])


def hero():
    """Balls pour through pegs into a valley, while a lidar looks at a yard of other shapes."""
    rng, world = np.random.default_rng(2), mini2d.World(gravity=(0, -30))
    columns = np.arange(60)
    heights = np.round(2.6 + 1.6 * np.cos(columns / 4.6) * (columns < 30) - (columns > 32))
    world.add_tiles(np.arange(6)[:, None] < heights, 2)
    world.add_boxes([(-1, 60), (121, 60)], (1, 60), static=True)
    pegs = [(x + 3 * (row % 2), 21 + 5 * row) for row in range(3) for x in range(13, 46, 6)]
    world.add_circles(pegs, 0.7, static=True)
    world.add_capsules([(2, 25), (58, 25)], [(9, 18), (51, 18)], 0.5, static=True)
    drops = np.array([(x, y) for y in np.arange(20, 84, 2.0) for x in np.arange(12, 49, 2.0)])
    drops = drops + rng.uniform(-0.2, 0.2, drops.shape)
    world.add_circles(drops, rng.uniform(0.45, 0.85, len(drops)), restitution=0.2)

    world.add_boxes([(72, 14), (108, 22)], [(5, 0.7), (6, 0.7)], static=True)
    world.add_boxes([(98, 6), (102.2, 6), (100, 10), (71, 16.2), (113, 5.5)], [[2]] * 3 + [[1.5]] * 2)
    world.add_boxes((78, 31), (3.2, 1.5), angle=0.5, gravity_scale=0)
    world.add_polygons((97, 32), 3 * fan(5), angle=0.3, gravity_scale=0)
    world.add_polygons((79, 4), [(-4, 0), (4, 0), (2, 4)], static=True)
    world.add_capsules((105, 24), (110, 24), 1.3)
    world.add_circles([(65 + 2.6 * i, 22 + 3 * np.sin(i * np.pi / 4)) for i in range(5)], 0.9, **COIN)
    world.add_boxes((113, 10), (4, 6), **COIN)
    robot = world.add_circles((89, 18), 1.3, gravity_scale=0)
    for _ in range(125):
        world.step(1 / 60)

    figure = Figure(figsize=(13, 4.8))
    rays = world.position[robot], fan(150), 27
    hits = world.raycast(*rays, ignore=robot)
    ax = mini2d.plot(world, figure.add_subplot(), contacts=True, rays=rays, hits=hits, view=(0, 0, 120, 38))
    ax.set(title="", xticks=[], yticks=[])
    save(figure, "hero.png", dpi=140)


def switches():
    world = mini2d.World()
    world.add_boxes((5, 0), (5.5, 0.5), static=True)
    world.add_circles([(1, 1.2), (2.4, 2.1), (5.3, 3.6)], 0.9)
    world.add_capsules((4.6, 0.9), (7, 2.8), 0.5)
    world.add_polygons((8.6, 1.5), 1.2 * fan(5), angle=0.9)
    world.add_circles((9.3, 3.1), 1, **COIN)
    figure = Figure(figsize=(11, 3.2), layout="compressed")
    left, right = figure.subplots(1, 2)
    view = (-1, -1, 11, 5)
    mini2d.plot(world, left, boxes=True, pairs=True, view=view)
    mini2d.plot(world, right, contacts=True, rays=((3.3, 4.4), fan(9, 3.6, 6.4)), view=view)
    save(figure, "switches.png")


def indexes():
    figure, boxes = Figure(figsize=(11, 7), layout="compressed"), scenes.uniform(120)
    boxes = mini2d.boxes_from_centers(boxes[:, :2].clip(0) ** 1.5 / 22, 6)
    rng = np.random.default_rng(1)
    starts = rng.uniform(30, 470, (20, 2))
    kinds = mini2d.Grid, mini2d.SweepAndPrune, mini2d.QuadTree, mini2d.KDTree, mini2d.BVH
    things = [kind(boxes) for kind in kinds]
    things.append(mini2d.BSP(np.hstack([starts, starts + rng.normal(0, 40, starts.shape)])))
    for thing, ax in zip(things, figure.subplots(2, 3).flat, strict=True):
        mini2d.plot(thing, ax, view=(-20, -20, 520, 520))
    save(figure, "indexes.png", dpi=90)


def slow():
    figure, even = Figure(figsize=(10, 4.4), layout="compressed"), scenes.uniform(3000)
    piled = np.vstack([even[:2200], mini2d.boxes_from_centers(even[2200:, :2] / 60 + 900, 12)])
    for boxes, ax in zip((even, piled), figure.subplots(1, 2), strict=True):
        mini2d.plot(boxes, ax, cells=True)
    save(figure, "slow.png", dpi=90)


def bridge():
    scene, figure = Bridge(), Figure(figsize=(11, 3.8))
    while scene.fallen < 16:
        scene.update(driver_keys(scene))
    mini2d.plot(scene.world, figure.add_subplot(), view=(4, -3, 54, 12))
    save(figure, "bridge.png")


def ratios():
    """The table of docs/performance.md, as a range for each kind of case."""
    page = Path(__file__).parents[1].joinpath("performance.md").read_text(encoding="utf-8")
    groups = {}
    for job, case, peer, ratio in re.findall(
        r"^\| ([\w ]+): (.+?) \| [\d.]+ \| (\w+) \| [\d.]+ \| ([\d.]+) ", page, re.M
    ):
        scene = case.split()[0] if case.split()[0] in scenes.BOX_SCENES else "real data"
        label = (
            f"box pairs, {scene}"
            if job == "pairs"
            else {"level": "level frame", "radius": "radius pairs"}.get(job, job)
        )
        groups.setdefault(label, []).append((float(ratio), peer))
    figure = Figure(figsize=(8, 4), layout="constrained")
    ax = figure.subplots()
    for place, cases in enumerate(groups.values()):
        values, peers = zip(*cases, strict=True)
        ax.barh(place, min(values), 0.62, color="#1f6fc5")
        ax.barh(place, max(values) - min(values), 0.62, min(values), color="#a9c8ec")
        span = " to ".join(dict.fromkeys(f"{value:.0f}" for value in (min(values), max(values))))
        ax.text(
            max(values) + 0.5, place, f"{span} times {' or '.join(sorted(set(peers)))}", va="center", size=9
        )
    ax.set_yticks(range(len(groups)), groups)
    ax.set(
        xlim=(0, 1.4 * ax.get_xlim()[1]),
        xlabel="Times as fast as the fastest peer, on one thread: worst to best case",
    )
    ax.invert_yaxis()
    ax.spines[["top", "right"]].set_visible(False)
    save(figure, "ratios.png")


if __name__ == "__main__":
    for name in sys.argv[1:] or ["ratios", "switches", "indexes", "slow", "hero", "bridge"]:
        globals()[name]()
