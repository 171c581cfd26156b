"""A program's first answers. The scenes are source text, since each needs a fresh process."""

from benchmarks.common import require

FIRST_PAIRS = "mini2d.overlap_pairs([[0, 0], [0, 0]])"


def first_frame(tiles):
    """A step, a slide and a ray on a floor of `tiles`, with a hero and three balls."""
    return f"""
world = mini2d.World(gravity=(0, -10))
world.add_boxes([(x - 5, -1) for x in range({tiles})], (0.5, 0.5), static=True)
hero = world.add_boxes((0, 0.2), (0.4, 0.6))
world.add_circles([(3, 0), (3.5, 0.9), (5, 3)], 0.5)
world.step(1 / 60)
world.move_and_slide(hero, (0.1, -0.1))
world.raycast((0, 1), (1, 0))
"""


class WarmStart:
    timeout = 600

    def setup(self):
        require("World.move_and_slide")
        exec(self.timeraw_first_frame(), {})  # fills the cache

    def timeraw_first_frame(self):
        return "import mini2d" + first_frame(20)
