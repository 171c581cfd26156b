"""Each scene in a pygame window: keys in, pictures out."""

import time
from typing import Any

import numpy as np
import pygame
from numpy.typing import ArrayLike, NDArray
from pygame import Rect, draw

from mini2d.demo import bridge, platformer
from mini2d.demo.platformer import FPS, TILE, Keys

SIZE = 960, 480
NIGHT, TOWER, STONE, EDGE, WHITE = "#151a2e", "#1b223b", "#414c70", "#7c8bb8", "#eef2ff"
GOLD, WOOD, RED, PINK, GREEN, BLUE = "#ffcd4a", "#c08a55", "#f2603c", "#ff6f9c", "#72d572", "#6fdcff"
BINDINGS = {
    "left": {pygame.K_LEFT, pygame.K_a},
    "right": {pygame.K_RIGHT, pygame.K_d},
    "jump": {pygame.K_UP, pygame.K_w, pygame.K_SPACE},
    "drop": {pygame.K_DOWN, pygame.K_s},
    "shoot": {pygame.K_x, pygame.K_j},
}
SCALE = 24  # pixels a metre, in the bridge scene
COLOURS = {bridge.GROUND: STONE, bridge.PLANK: WOOD, bridge.CAR: RED, bridge.WHEEL: EDGE, bridge.BLOCK: GOLD}
COMMON_KEYS = "Tab: debug draw      R: restart      Esc: quit"


class Window:
    """The loop and the keys, which both scenes share."""

    new_game: Any

    def __init__(self, seed: int = 0) -> None:
        pygame.display.init()
        pygame.font.init()
        pygame.display.set_caption("mini2d")
        self.screen, self.font = pygame.display.set_mode(SIZE), pygame.font.Font(None, 24)
        self.game = self.new_game(seed)
        self.held: set[int] = set()
        self.is_open, self.debug, self.seconds = True, False, 0.0

    def run(self) -> None:
        clock = pygame.time.Clock()
        try:
            while self.is_open:
                self.tick()
                clock.tick(FPS)
        finally:
            pygame.quit()

    def tick(self) -> None:
        for event in pygame.event.get():
            self.handle(event)
        if not self.game.is_over:
            start = time.perf_counter()
            self.game.update(Keys(**{name: bool(keys & self.held) for name, keys in BINDINGS.items()}))
            self.seconds += 0.05 * (time.perf_counter() - start - self.seconds)
        self.draw()
        pygame.display.flip()

    def handle(self, event: pygame.event.Event) -> None:
        if event.type == pygame.QUIT or (event.type == pygame.KEYDOWN and event.key == pygame.K_ESCAPE):
            self.is_open = False
        elif event.type == pygame.KEYUP:
            self.held.discard(event.key)
        elif event.type == pygame.KEYDOWN:
            self.held.add(event.key)
            self.debug ^= event.key == pygame.K_TAB
            if event.key == pygame.K_r:
                self.game = self.new_game(self.game.seed)

    def draw(self) -> None:
        raise NotImplementedError

    def write(self, text: str, x: int, y: int) -> None:
        label = self.font.render(f"  {text}  ", True, WHITE, NIGHT)
        self.screen.blit(label, label.get_rect(center=(x, y)))


class PlatformerWindow(Window):
    new_game = platformer.Game
    HELP = f"Arrows: run, jump, climb, drop      X: shoot      {COMMON_KEYS}"
    LEGEND = "Grey: static      Blue: dynamic      Yellow: trigger      Red: contact and normal"

    def draw(self) -> None:
        game, world = self.game, self.game.world
        furthest = game.letters.shape[1] * TILE - SIZE[0]
        left = int(np.clip(world.position[game.hero, 0] - 0.4 * SIZE[0], 0, furthest))
        self.screen.fill(NIGHT)
        if not self.debug:
            self.draw_scenery(left)

        seen = world.query((left - TILE, 0, left + SIZE[0] + TILE, SIZE[1])).indices
        is_ramp = world.layer[seen] == platformer.RAMP
        for corners, _, _ in world.outlines(seen[is_ramp]):
            draw.polygon(self.screen, EDGE if self.debug else STONE, corners - (left, 0), int(self.debug))
        seen = seen[~is_ramp]
        low, high = np.hsplit(world.bounds(seen), 2)
        rects = np.hstack([low - (left, 0), high - low]).round().tolist()
        if self.debug:
            self.draw_debug(seen, rects, left)
        else:
            for layer, rect in zip(world.layer[seen].tolist(), rects, strict=True):
                self.draw_body(layer, Rect(rect))
        self.draw_status()

    def draw_scenery(self, left: int) -> None:
        for tower in range(left // 360, left // 360 + 9):
            self.screen.fill(TOWER, (120 * tower - left // 3, 130 + 67 * tower % 170, 96, SIZE[1]))
        first = left // TILE
        bricks = self.game.letters[:, first : first + SIZE[0] // TILE + 1] == "#"
        for row, column in np.argwhere(bricks).tolist():
            tile = Rect((first + column) * TILE - left, row * TILE, TILE, TILE)
            draw.rect(self.screen, STONE, tile.inflate(-2, -2), border_radius=3)
            if row and self.game.letters[row - 1, first + column] not in "#zd":
                draw.rect(self.screen, EDGE, (*tile.topleft, TILE, 5))

    def draw_body(self, layer: int, rect: Rect) -> None:
        screen, frame = self.screen, self.game.frame
        if layer in (platformer.SPARK, platformer.SHOT):
            draw.circle(screen, PINK if layer == platformer.SPARK else BLUE, rect.center, rect.w / 2)
        elif layer == platformer.COIN:
            draw.ellipse(screen, GOLD, rect.inflate(-12 * abs(np.sin(frame / 16)), 0))
        elif layer in (platformer.PLANK, platformer.LAVA):
            draw.rect(screen, WOOD if layer == platformer.PLANK else RED, rect, border_radius=4)
        elif layer == platformer.CRATE:
            draw.rect(screen, WOOD, rect, 4)
            draw.line(screen, WOOD, rect.move(2, 2).topleft, rect.move(-3, -3).bottomright, 4)
        elif layer == platformer.LADDER:
            for top in range(rect.top, rect.bottom, TILE // 2):
                draw.rect(screen, WOOD, (rect.left + 4, top, rect.w - 8, TILE // 2 + 2), 2)
        elif layer == platformer.FLAG:
            draw.rect(screen, WHITE, rect)
            pennant = [rect.topright, rect.move(48, 16).topright, rect.move(0, 32).topright]
            draw.polygon(screen, GREEN, pennant)
        elif layer == platformer.TURRET:
            draw.circle(screen, PINK, rect.center, rect.w / 2, 5)
            draw.circle(screen, WHITE, rect.center, 5 + np.sin(frame / 8))
        elif layer == platformer.SLIME:
            self.draw_creature(rect, GREEN, 15, 0)
        elif layer == platformer.HERO:
            is_blinking = frame < self.game.safe_until and frame % 10 < 5
            self.draw_creature(rect, RED if is_blinking else WHITE, 7, 3 * self.game.facing)

    def draw_creature(self, rect: Rect, colour: str, roundness: int, gaze: int) -> None:
        draw.rect(self.screen, colour, rect, 0, 4, roundness, roundness)
        for eye in (-5, 2):
            draw.rect(self.screen, NIGHT, (rect.centerx + gaze + eye, rect.top + 8, 3, 7))

    def draw_debug(self, seen: np.ndarray, rects: list[list[float]], left: int) -> None:
        """Shapes as the world has them, and the last step's contacts with their normals."""
        world, contacts = self.game.world, self.game.contacts
        colours = np.select([world.trigger[seen], world.static[seen]], [GOLD, EDGE], BLUE).tolist()
        for rect, colour, radius in zip(rects, colours, world.radius[seen].tolist(), strict=True):
            draw.rect(self.screen, colour, rect, 1, int(radius))
        starts = contacts.points - (left, 0)
        for start, end in zip(starts.tolist(), (starts + 18 * contacts.normals).tolist(), strict=True):
            draw.circle(self.screen, RED, start, 3)
            draw.line(self.screen, RED, start, end, 2)

    def draw_status(self) -> None:
        game = self.game
        self.screen.fill(NIGHT, (0, 0, SIZE[0], TILE))
        for heart in range(game.health):
            draw.circle(self.screen, RED, (20 + 16 * heart, 16), 6)
        self.write(f"Coins {game.coins}      Beaten {game.kills}      {game.frame // FPS} s", 560, 16)
        self.write(f"{len(game.world):,} bodies in {1000 * self.seconds:.1f} ms", 850, 16)
        if game.is_over:
            self.write(f"{'You made it!' if game.won else 'Game over.'} Press R to play again.", 480, 52)
        elif self.debug or game.frame < 8 * FPS:
            self.write(self.LEGEND if self.debug else self.HELP, 480, 52)


class BridgeWindow(Window):
    new_game = bridge.Bridge
    HELP = f"Left, Right: drive      Down: brake      Mouse: drag      {COMMON_KEYS}"
    LEGEND = "Grey: static or asleep      Blue: awake      Red: contact"

    @property
    def corner(self) -> NDArray[np.float64]:
        """The point of the world at the top left of the screen. It follows the car."""
        x = self.game.world.position[self.game.car, 0]
        return np.array([np.clip(x - 14, -13, 67 - SIZE[0] / SCALE), 13])

    def to_screen(self, points: ArrayLike) -> NDArray[np.float64]:
        return np.subtract(points, self.corner) * (SCALE, -SCALE)

    def to_world(self, pixel: ArrayLike) -> NDArray[np.float64]:
        return self.corner + np.divide(pixel, (SCALE, -SCALE))

    def handle(self, event: pygame.event.Event) -> None:
        if event.type == pygame.MOUSEBUTTONDOWN:
            self.game.grab(self.to_world(event.pos))
        elif event.type == pygame.MOUSEMOTION:
            self.game.drag(self.to_world(event.pos))
        elif event.type == pygame.MOUSEBUTTONUP:
            self.game.let_go()
        else:
            super().handle(event)

    def draw(self) -> None:
        game, world = self.game, self.game.world
        self.screen.fill(NIGHT)
        for vertices, radius, body in world.outlines():
            colour = (BLUE if world.awake[body] else EDGE) if self.debug else COLOURS[world.layer[body]]
            self.draw_shape(self.to_screen(vertices), SCALE * radius, world.angle[body], colour)
        for on_a, on_b in self.to_screen(world.joints.anchors()).tolist():
            draw.line(self.screen, WHITE, on_a, on_b)
            draw.circle(self.screen, WHITE, on_b, 2)
        if self.debug:
            for point in self.to_screen(game.contacts.points).tolist():
                draw.circle(self.screen, RED, point, 3)

        self.write(self.LEGEND if self.debug else self.HELP, 480, 16)
        self.write(f"Fallen {game.fallen} of {len(game.blocks)}", 380, 44)
        self.write(f"{np.count_nonzero(world.awake[:])} awake, in {1000 * self.seconds:.1f} ms", 560, 44)

    def draw_shape(self, corners: NDArray[np.float64], radius: float, angle: float, colour: str) -> None:
        """One corner is a circle, which gets a spoke, and two are a capsule."""
        if len(corners) > 2:
            draw.polygon(self.screen, colour, corners, int(self.debug))
            if colour == GOLD:
                draw.polygon(self.screen, WOOD, corners, 1)
            return
        for corner in corners:
            draw.circle(self.screen, colour, corner, radius)
        if len(corners) == 2:
            draw.line(self.screen, colour, corners[0], corners[1], round(2 * radius))
        else:
            tip = corners[0] + radius * np.array([np.cos(angle), -np.sin(angle)])
            draw.line(self.screen, NIGHT, corners[0], tip, 2)
