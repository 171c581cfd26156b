"""The demo, played through its window with posted key events, by its robot, and from the command line."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import mini2d
from mini2d._cli import main
from mini2d.demo import platformer
from mini2d.demo.platformer import (
    CLIMB,
    COIN,
    FLAG,
    FPS,
    GRAVITY,
    HERO,
    JUMP,
    PLANK,
    RUN,
    SHOT,
    SLIME,
    SPARK,
    TILE,
    TURRET,
    Game,
    Keys,
    ring,
    robot_keys,
)

pygame = pytest.importorskip("pygame")

STANDING = 13 * TILE - 14  # the hero's y on the ground


@pytest.fixture(autouse=True)
def _no_screen(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    yield
    pygame.quit()


@pytest.fixture
def window():
    from mini2d.demo.window import PlatformerWindow

    window = PlatformerWindow()
    window.game.world.remove(window.game.world.on_layer(SLIME | TURRET))
    hold(window, 5)
    return window


def hold(window, frames, *keys):
    """Hold keys down for some frames, and return the hero's path."""
    for key in keys:
        pygame.event.post(pygame.event.Event(pygame.KEYDOWN, key=key))
    path = []
    for _ in range(frames):
        window.tick()
        path.append(place(window.game))
    for key in keys:
        pygame.event.post(pygame.event.Event(pygame.KEYUP, key=key))
    return np.array(path)


def place(game):
    return game.world.position[game.hero]


def pixels_of(window, colour):
    return (pygame.surfarray.array3d(window.screen)[:, TILE:] == pygame.Color(colour)[:3]).all(axis=2).sum()


def test_walking_ends_at_the_wall(window):
    x, _ = place(window.game)
    assert hold(window, 10, pygame.K_RIGHT)[-1] == pytest.approx((x + 10 * RUN / FPS, STANDING))
    assert hold(window, 50, pygame.K_a)[-1] == pytest.approx((TILE + 10, STANDING))


def test_a_held_jump_goes_higher_than_a_tap(window):
    held = STANDING - hold(window, 30, pygame.K_SPACE)[:, 1].min()
    assert held == pytest.approx(JUMP**2 / (2 * GRAVITY), abs=JUMP / FPS)
    assert hold(window, 30)[-1, 1] == pytest.approx(STANDING)
    hold(window, 2, pygame.K_UP)
    assert 0 < STANDING - hold(window, 30)[:, 1].min() < held / 2


def test_jumping_up_through_a_plank_and_dropping_back(window):
    window.game.world.add_boxes(
        place(window.game) - (0, 80), (40, 6), static=True, layer=PLANK, one_way=platformer.UP
    )
    hold(window, 25, pygame.K_UP)
    assert hold(window, 25)[-1, 1] == pytest.approx(STANDING - 100)
    assert hold(window, 25, pygame.K_DOWN)[-1, 1] == pytest.approx(STANDING)


def test_stairs_and_a_slope_are_walked_and_a_crate_is_pushed_to_the_wall(window):
    game = window.game
    game.world.position[game.hero, 0] = 17 * TILE
    path = hold(window, 200, pygame.K_RIGHT)
    assert (np.diff(path[:120, 0]) > 0.4 * RUN / FPS).all()
    assert (path[:, 1].min(), path[-1, 1]) == pytest.approx((STANDING - 2 * TILE, STANDING))
    assert game.world.bounds(game.world.on_layer(platformer.CRATE))[0, 2] == pytest.approx(38 * TILE, abs=0.5)


def test_a_ladder_is_climbed_and_held(window):
    game = window.game
    game.world.position[game.hero, 0] = 27.5 * TILE
    hold(window, 1)
    assert hold(window, 40, pygame.K_UP)[-1, 1] == pytest.approx(STANDING - 40 * CLIMB / FPS)
    assert np.ptp(hold(window, 10)[:, 1]) == 0
    assert hold(window, 45, pygame.K_DOWN)[-1, 1] == pytest.approx(STANDING)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_moving_plank_carries_the_hero(axis):
    game = Game()
    world = game.world
    world.remove(game.world.on_layer(SLIME | TURRET))
    plank = game.movers[world["swing"][game.movers, axis] != 0][0]
    world.position[game.hero] = world.position[plank] - (0, 20)
    game.move_hero(Keys())
    path = []
    for _ in range(5 * FPS):
        game.update(Keys())
        assert place(game) - world.position[plank] == pytest.approx((0, -20), abs=1e-6)
        path.append(place(game)[axis])
    assert np.ptp(path) > 150


def test_coins_are_collected_once_and_five_give_back_a_heart(window):
    game = window.game
    coins = len(game.world.on_layer(COIN))
    game.world["health"][game.hero] = platformer.HEARTS - 2
    hold(window, 64, pygame.K_RIGHT)
    hold(window, 30, pygame.K_LEFT)
    assert (game.coins, len(game.world.on_layer(COIN)), game.health) == (5, coins - 5, platformer.HEARTS - 1)
    game.world.add_circles([place(game)] * 10, 9, layer=COIN, trigger=True, static=True)
    hold(window, 2)
    assert (game.coins, game.health) == (15, platformer.HEARTS)


@pytest.mark.parametrize("layer", [SLIME, TURRET])
def test_shooting_an_enemy_behind_the_hero(window, layer):
    game = window.game
    enemy = game.world.add_circles(
        place(game) - (80, 40), 15, layer=layer, static=layer == TURRET, mass=30, health=14
    )
    hold(window, 30, pygame.K_x)
    assert (game.kills, game.world.has(enemy).tolist()) == (1, [False])
    hold(window, 30)
    assert len(game.world.on_layer(SHOT)) == 0


def test_sparks_hurt_once_in_a_while_until_the_game_is_over(window):
    game = window.game
    game.world["health"][game.hero] = 2
    for frames, health in [(2, 1), (90, 1), (2, 0)]:
        game.spray(place(game)[None], np.zeros(3), 0, 9, SPARK)
        hold(window, frames)
        assert game.health == health
    assert game.is_over and not game.won
    assert np.ptp(hold(window, 5, pygame.K_RIGHT), axis=0).tolist() == [0, 0]
    hold(window, 1, pygame.K_r)
    assert (window.game.frame, window.game.is_over) == (1, False)


def test_the_debug_key_turns_outlines_on_and_off(window):
    from mini2d.demo.window import BLUE, STONE

    for is_debug in (True, False):
        hold(window, 3, pygame.K_TAB)
        assert (pixels_of(window, BLUE) > 0, pixels_of(window, STONE) == 0) == (is_debug, is_debug)


def test_every_part_of_the_level_draws():
    from mini2d.demo.window import GOLD, GREEN, PINK, RED, WOOD, PlatformerWindow

    window, unseen = PlatformerWindow(), {GOLD, GREEN, PINK, RED, WOOD}
    for x in range(0, window.game.letters.shape[1] * TILE + 900, 900):
        window.game.world.position[window.game.hero] = x, 50
        window.draw()
        unseen = {colour for colour in unseen if not pixels_of(window, colour)}
    assert unseen == set()


def in_bricks(game, ids):
    """Which bodies reach into a brick or out of the level, judged by the letters alone."""
    world, rim = game.world, ring(16)
    corners = np.sign(np.column_stack([np.cos(rim), np.sin(rim)]).round(6))
    round_part = world.radius[ids][:, None, None] * np.column_stack([np.cos(rim), np.sin(rim)])
    points = world.position[ids][:, None] + 0.9 * (round_part + world.half_size[ids][:, None] * corners)
    cells = (points // TILE).astype(int).clip(0, np.array(game.letters.shape[::-1]) - 1)
    return ids[(game.letters[cells[..., 1], cells[..., 0]] == "#").any(axis=1)].tolist()


def test_the_robot_reaches_the_flag_and_nothing_enters_a_wall():
    game, most = Game(), 0
    game.safe_until = 6000
    while not game.is_over and game.frame < 6000:
        game.update(robot_keys(game))
        assert in_bricks(game, game.world.on_layer(HERO | SHOT)) == []
        if game.frame % 50 == 0:
            sparks = game.world.on_layer(SPARK)
            assert in_bricks(game, sparks) == []
            most = max(most, len(sparks))
    assert game.won
    assert place(game) == pytest.approx(game.world.position[game.world.on_layer(FLAG)[0]], abs=64)
    assert most > 2000 and game.kills > 20 and game.coins > 10


def test_mashing_keys_all_over_the_level_puts_nothing_in_a_wall():
    game, rng = Game(1), np.random.default_rng(1)
    game.world.remove(game.world.on_layer(TURRET)[1:])
    for spot in rng.permutation(game.world.position[game.world.on_layer(COIN)])[:10]:
        game.world.position[game.hero] = spot
        for keys in (rng.random((8, 5)) < (0.4, 0.6, 0.5, 0.2, 0.9)).repeat(12, axis=0).tolist():
            game.update(Keys(*keys))
            assert in_bricks(game, game.world.on_layer(HERO | SHOT | SPARK)) == []


def test_the_same_seed_gives_the_same_run():
    def run(seed):
        game = Game(seed)
        for _ in range(120):
            game.update(robot_keys(game))
        return game.world.ids.tobytes(), game.world.position[:].tobytes(), game.coins, game.kills

    assert run(3) == run(3) != run(4)


@pytest.mark.parametrize("kind", ["QUIT", "KEYDOWN"])
def test_play_until_the_player_quits(monkeypatch, kind):
    frames = iter([[], [], [pygame.event.Event(getattr(pygame, kind), key=pygame.K_ESCAPE)]])
    monkeypatch.setattr(pygame.event, "get", lambda: next(frames))
    assert main(["demo", "--play"]) == 0
    assert (list(frames), pygame.display.get_init()) == ([], False)


def test_play_without_pygame_says_so_before_compiling(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "pygame", None)
    assert main(["demo", "--play"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "pip install pygame-ce" in line


def test_play_without_a_screen_is_an_error(monkeypatch, capsys):
    monkeypatch.setenv("SDL_VIDEODRIVER", "absent")
    assert main(["demo", "--play"]) == 1
    assert "could not show the game" in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.parametrize("option", ["--seed=-1", "--frames=0"])
def test_bad_options(option, capsys):
    assert main(["demo", option]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert option.replace("=", " is ") in line


def test_the_report_and_its_progress(monkeypatch, capsys):
    assert main(["demo", "--frames", "60"]) == 0
    out, err = capsys.readouterr()
    assert "still going at frame 60." in out
    *parts, whole = map(float, re.findall(r"(\d+\.\d{3}) +\d+%", out))
    assert len(parts) == 6 and min(parts) > 0 and sum(parts) == pytest.approx(whole, abs=0.004)
    assert "Kernels" in err and "frame 60:" in err


def test_no_kernel_is_left_to_compile_in_the_middle_of_a_game():
    code = """if True:
        from mini2d._cli import main, demo
        from mini2d._runtime import cache
        demo._load_kernels()
        demo._load_kernels = lambda: None
        cache.read = lambda function, _: exit(f"{function} was not warmed up")
        exit(main(["demo", "--seed", "2", "--frames", "400"]))"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_example_uses_only_the_public_api():
    for file in Path(platformer.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                assert "._" not in node.module
                assert node.module != "mini2d" or {name.name for name in node.names} <= set(mini2d.__all__)
            if isinstance(node, ast.Attribute):
                assert not node.attr.startswith("_")
