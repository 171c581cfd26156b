"""The demo's second scene: by its scripted driver, through its window and from the command line."""

import re

import pytest

from mini2d._cli import main
from mini2d.demo.bridge import GORGE, TOWER_X, Bridge, driver_keys
from mini2d.demo.platformer import FPS, Keys


def test_left_alone_the_tower_stands_and_sleeps():
    bridge = Bridge()
    for _ in range(5 * FPS):
        bridge.update(Keys())
    assert bridge.fallen == 0 and not bridge.world.awake[bridge.blocks].any()


@pytest.mark.parametrize("seed", [0, 1])
def test_the_driver_crosses_the_bridge_and_fells_the_tower(seed):
    bridge, lowest = Bridge(seed), 0
    for _ in range(12 * FPS):
        bridge.update(driver_keys(bridge))
        x, y = bridge.world.position[bridge.car]
        lowest = min(lowest, y) if GORGE[0] < x < GORGE[1] else lowest
    assert lowest > -0.5 and bridge.world.joints.has(bridge.hinges).all()
    assert x > TOWER_X - 3 and bridge.fallen > len(bridge.blocks) / 2


def test_the_window_drives_and_drags(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    pygame = pytest.importorskip("pygame")
    from mini2d.demo.window import BridgeWindow

    def after(frames, kind, **event):
        pygame.event.post(pygame.event.Event(kind, **event))
        for _ in range(frames):
            window.tick()
        return window.game.world.position[window.game.car]

    window = BridgeWindow()
    assert after(30, pygame.KEYDOWN, key=pygame.K_RIGHT)[0] > -3.8
    after(1, pygame.KEYUP, key=pygame.K_RIGHT)
    x, y = window.to_screen(after(1, pygame.KEYDOWN, key=pygame.K_r))
    after(1, pygame.MOUSEBUTTONDOWN, pos=(x, y))
    after(1, pygame.KEYDOWN, key=pygame.K_TAB)
    assert after(30, pygame.MOUSEMOTION, pos=(x, y - 100))[1] > 4
    assert after(60, pygame.MOUSEBUTTONUP, pos=(x, y))[1] < 2
    pygame.quit()


def test_the_command_reports_the_fall(capsys):
    main(["demo", "--scene", "bridge", "--frames", "600"])
    assert int(re.search(r"(\d+) of 28 blocks", capsys.readouterr().out)[1]) > 14
