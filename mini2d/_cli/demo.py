"""The subcommands that take a while, and show a progress bar: `warmup` and `demo`."""

import argparse
import contextlib
import math
import os
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

from tqdm import tqdm

import mini2d
from mini2d._runtime.limits import import_extra
from mini2d._startup.precompile import build_bundle, fill_cache
from mini2d._startup.warmup import STAGES
from mini2d.demo.bridge import Bridge, driver_keys
from mini2d.demo.platformer import BULLETS, TILE, Game, robot_keys

_TIMED = {
    "step": "motion, bullets and contacts",
    "move_and_slide": "the hero",
    "add_circles": "new bullets",
    "remove": "spent bullets, coins, enemies",
    "nearest": "aiming",
}


@contextlib.contextmanager
def _progress(title: str) -> Iterator[Callable[[float, str], None]]:
    """A bar on standard error, which is wiped at the end. What it gives takes the share done and a note."""
    with tqdm(desc=title, total=1, leave=False, bar_format="{l_bar}{bar:20}| {elapsed}{postfix}") as bar:

        def show(share: float, note: str) -> None:
            bar.n = min(share, 1)
            bar.set_postfix_str(note)

        yield show


def warmup(args: argparse.Namespace) -> None:
    if unknown := [name for name in args.stages if name not in STAGES]:
        raise ValueError(f"there is no stage {unknown[0]!r}; give some of {', '.join(STAGES)}")
    if args.cpu and not args.bundle:
        raise ValueError("--cpu is for a bundle; give --bundle FOLDER too")
    stages = [name for name in STAGES if name in (args.stages or STAGES)]
    start = time.perf_counter()
    with _progress("Kernels") as show:
        if args.bundle:
            folder = build_bundle(args.bundle, args.cpu, stages, show)
        else:
            folder = fill_cache(stages, show)
    print(f"The kernels are in {folder}. That took {time.perf_counter() - start:.0f} s.")


def demo(args: argparse.Namespace) -> None:
    for name, least in (("seed", 0), ("frames", 1)):
        if getattr(args, name) < least:
            raise ValueError(f"--{name} is {getattr(args, name)}; give {least} or more")
    if args.play:
        _play(args.scene, args.seed)
    else:
        _load_kernels()
        (_run_bridge if args.scene == "bridge" else _run_platformer)(args.seed, args.frames)


def _load_kernels() -> None:
    """So that no frame's time includes that."""
    with _progress("Kernels") as show:
        mini2d.warmup(lambda done, total, name: show(done / total, name))


def _play(scene: str, seed: int) -> None:
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    pygame = import_extra("pygame", "play", "mini2d demo --play")
    from mini2d.demo.window import BridgeWindow, PlatformerWindow

    _load_kernels()
    try:
        (BridgeWindow if scene == "bridge" else PlatformerWindow)(seed).run()
    except pygame.error as error:
        raise OSError(f"pygame could not show the game: {error}") from error


def _seconds(update: Callable[[Any], Any], keys: Any) -> float:
    start = time.perf_counter()
    update(keys)
    return time.perf_counter() - start


def _run_bridge(seed: int, frames: int) -> None:
    """Run the bridge scene until all of it sleeps."""
    bridge = Bridge(seed)
    world = bridge.world
    times, strain = [], 0.0
    while bridge.frame < frames and world.awake[:].any():
        times.append(_seconds(bridge.update, driver_keys(bridge)))
        strain = max(strain, *(math.hypot(*force) for force in world.joints.force.get(bridge.hinges)))
    end = "The run stopped" if world.awake[:].any() else "Everything was asleep"
    print(f"The car knocked down {bridge.fallen} of {len(bridge.blocks)} blocks.")
    print(f"{end} at frame {bridge.frame:,}.")
    print(f"The greatest force on a hinge of the bridge was {strain / 1000:.0f} kN.")
    mean = 1e3 * statistics.fmean(times)
    print(f"A frame of {len(world)} bodies and {len(world.joints)} joints took {mean:.3f} ms.")


def _timed(call: Callable[..., Any], name: str, spent: dict[str, float]) -> Callable[..., Any]:
    def timed(*arguments: Any, **keywords: Any) -> Any:
        start = time.perf_counter()
        result = call(*arguments, **keywords)
        spent[name] += time.perf_counter() - start
        return result

    return timed


def _run_platformer(seed: int, frames: int) -> None:
    """Play the side-scroller, and time the calls that it makes on its world."""
    game, spent = Game(seed), dict.fromkeys(_TIMED, 0.0)
    for name in _TIMED:
        setattr(game.world, name, _timed(getattr(game.world, name), name, spent))
    times, bullets = [], []
    with _progress("Playing") as show:
        while game.frame < frames and not game.is_over:
            times.append(_seconds(game.update, robot_keys(game)))
            bullets.append(len(game.world.on_layer(sum(BULLETS))))
            if game.frame % 30 == 0:
                way = game.world.position[game.hero, 0] / (TILE * game.letters.shape[1])
                show(max(way, game.frame / frames), f"frame {game.frame:,}: {bullets[-1]:,} bullets")
    end = "reached the flag" if game.won else "was beaten" if game.is_over else "was still going"
    score = f"Coins: {game.coins}. Enemies beaten: {game.kills}."
    print(f"Level {seed}: the hero {end} at frame {game.frame:,}. {score}")
    print(f"Bullets in flight: {statistics.fmean(bullets):,.0f} on average, {max(bullets):,} at most.\n")
    _print_times(spent, times)


def _print_times(spent: dict[str, float], times: list[float]) -> None:
    total = sum(times)
    rows = [(f"world.{name}", _TIMED[name], seconds) for name, seconds in spent.items()]
    rows.append(("the rest", "columns and the game's rules", total - sum(spent.values())))
    rows.append(("a frame", "", total))
    print(f"  {'':<52}{'ms':>7}{'share':>7}")
    for name, purpose, seconds in rows:
        print(f"  {name:<22}{purpose:<30}{1e3 * seconds / len(times):>7.3f}{seconds / total:>7.0%}")
    slow = 1e3 * sorted(times)[len(times) * 99 // 100]
    print(f"\nThat is {len(times) / total:,.0f} frames a second. 99% of them took {slow:.2f} ms or less.")
