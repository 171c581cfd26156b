"""A scripted player."""

from mini2d.demo.game import ENEMY, Game, Keys
from mini2d.demo.level import BRICK, LAVA


def robot_keys(game: Game) -> Keys:
    """Run right with the trigger held, jump at walls and lava, and stop to fight what is near."""
    x, y = game.world.position[game.hero]
    ahead, below, around = (x, y - 10, x + 40, y + 10), (x, y, x + 20, y + 130), (x, y - 170, x + 170, y + 20)
    wall, lava, enemy = game.world.query([ahead, below, around], mask=[BRICK, LAVA, ENEMY]).counts > 0
    is_fighting = enemy and not lava and game.frame % 60 < 40
    return Keys(right=not is_fighting, jump=bool(wall or lava or game.fall < 0), shoot=True)
