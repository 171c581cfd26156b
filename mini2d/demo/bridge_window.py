"""The bridge scene in a pygame window."""

from typing import Any

import numpy as np
import pygame
from numpy.typing import ArrayLike, NDArray
from pygame import draw

from mini2d.demo.bridge import BLOCK, CAR, GROUND, PLANK, WHEEL, Bridge
from mini2d.demo.window import BLUE, EDGE, GOLD, NIGHT, RED, SIZE, STONE, WHITE, WOOD, Window

SCALE = 24  # pixels a metre
COLOURS = {GROUND: STONE, PLANK: WOOD, CAR: RED, WHEEL: EDGE, BLOCK: GOLD}
HELP = (
    "Left, Right: drive      Down: brake      Mouse: drag      Tab: debug draw      R: restart      Esc: quit"
)
LEGEND = "Grey: static or asleep      Blue: awake      Red: contact"


class BridgeWindow(Window):
    new_game: Any = Bridge

    @property
    def corner(self) -> NDArray[np.float64]:
        """The point of the world at the top left of the screen. It follows the car."""
        return np.array(
            [np.clip(self.game.world.position[self.game.car, 0] - 14, -13, 67 - SIZE[0] / SCALE), 13]
        )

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

        self.write(LEGEND if self.debug else HELP, 480, 16)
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
            draw.line(
                self.screen,
                NIGHT,
                corners[0],
                corners[0] + radius * np.array([np.cos(angle), -np.sin(angle)]),
                2,
            )
