"""Triggers every kernel of motion."""

from mini2d._world.world import World


def warm_up() -> None:
    world = World(gravity=(0, -1))
    world.add_boxes((0, -1), (9, 1), static=True)
    balls = world.add_circles([(0, 1), (4, 1)], 1, velocity=(0, -4), restitution=1, bullet=[False, True])
    world.add_circles([(9 + x, 9) for x in range(300)], 0.1)
    world.step(1)
    world.move_and_slide(balls, (1, 0))
