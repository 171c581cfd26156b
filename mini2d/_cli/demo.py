"""Run a small game, and show what a frame costs.

A scripted player runs the scene with no window. With --play, you do, which needs pygame-ce.
"""

import argparse
import math
import os
import statistics
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import mini2d
from mini2d._cli.progress import Progress
from mini2d._runtime.limits import import_extra

if TYPE_CHECKING:
    from mini2d.demo.game import Game

_TIMED = {
    "step": "motion, bullets and contacts",
    "move_and_slide": "the hero",
    "add_circles": "new bullets",
    "remove": "spent bullets, coins, enemies",
    "nearest": "aiming",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--scene",
        choices=["platformer", "bridge"],
        default="platformer",
        help="a side-scroller (the default), or a car, a plank bridge and a tower",
    )
    parser.add_argument("--play", action="store_true", help="open a window and play")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="picks the level (default: 0)")
    parser.add_argument(
        "--frames", type=int, default=6000, metavar="N", help="the most that the script plays (default: 6000)"
    )


def run(args: argparse.Namespace) -> None:
    for name, least in (("seed", 0), ("frames", 1)):
        if getattr(args, name) < least:
            raise ValueError(f"--{name} is {getattr(args, name)}; give {least} or more")
    if args.play:
        _play(args.scene, args.seed)
    elif args.scene == "bridge":
        _drive(args.seed, args.frames)
    else:
        _load_kernels()
        _measure(args.seed, args.frames)


def _load_kernels() -> None:
    """So that no frame's time includes that."""
    with Progress("Kernels") as progress:
        mini2d.warmup(lambda done, total, name: progress.show(done / total, name))


def _play(scene: str, seed: int) -> None:
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    pygame = import_extra("pygame", "play", "mini2d demo --play")
    from mini2d.demo.bridge_window import BridgeWindow
    from mini2d.demo.window import Window

    _load_kernels()
    try:
        (BridgeWindow if scene == "bridge" else Window)(seed).run()
    except pygame.error as error:
        raise OSError(f"pygame could not show the game: {error}") from error


def _drive(seed: int, frames: int) -> None:
    """Run the bridge scene until all of it sleeps."""
    from mini2d.demo.bridge import Bridge, driver_keys

    _load_kernels()
    bridge, times, strain = Bridge(seed), [], 0.0
    world = bridge.world
    while bridge.frame < frames and world.awake[:].any():
        keys, start = driver_keys(bridge), time.perf_counter()
        bridge.update(keys)
        times.append(time.perf_counter() - start)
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


def _measure(seed: int, frames: int) -> None:
    from mini2d.demo.game import BULLETS, Game, robot_keys
    from mini2d.demo.level import TILE

    game, spent = Game(seed), dict.fromkeys(_TIMED, 0.0)
    for name in _TIMED:
        setattr(game.world, name, _timed(getattr(game.world, name), name, spent))
    times, bullets = [], []
    with Progress("Playing") as progress:
        while game.frame < frames and not game.is_over:
            keys, start = robot_keys(game), time.perf_counter()
            game.update(keys)
            times.append(time.perf_counter() - start)
            bullets.append(len(game.world.on_layer(sum(BULLETS))))
            if game.frame % 30 == 0:
                way = game.world.position[game.hero, 0] / (TILE * game.letters.shape[1])
                progress.show(max(way, game.frame / frames), f"frame {game.frame:,}: {bullets[-1]:,} bullets")
    print(f"Level {seed}: {_outcome(game)}")
    print(f"Bullets in flight: {statistics.fmean(bullets):,.0f} on average, {max(bullets):,} at most.\n")
    _print_times(spent, times)


def _outcome(game: "Game") -> str:
    end = "reached the flag" if game.won else "was beaten" if game.is_over else "was still going"
    return f"the hero {end} at frame {game.frame:,}. Coins: {game.coins}. Enemies beaten: {game.kills}."


def _print_times(spent: dict[str, float], times: list[float]) -> None:
    total = sum(times)
    rows = [(f"world.{name}", _TIMED[name], seconds) for name, seconds in spent.items()]
    rows += [
        ("the rest", "columns and the game's rules", total - sum(spent.values())),
        ("a frame", "", total),
    ]
    print(f"  {'':<52}{'ms':>7}{'share':>7}")
    for name, purpose, seconds in rows:
        print(f"  {name:<22}{purpose:<30}{1e3 * seconds / len(times):>7.3f}{seconds / total:>7.0%}")
    slow = sorted(times)[len(times) * 99 // 100]
    print(
        f"\nThat is {len(times) / total:,.0f} frames a second. 99% of them took {1e3 * slow:.2f} ms or less."
    )
