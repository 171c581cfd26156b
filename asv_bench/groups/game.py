"""A platformer's frame, beside pymunk."""

import numpy as np
from benchmarks.game import COIN, COINS, CRATES, DT, FOE, GRAVITY, HERO, SPEED, WALKERS, WALL, Platformer
from harness import beside, peers, ready

PROBE = 16  # pymunk tests masks both ways, so a query needs a layer of its own


def pymunk_frame(walls):
    import pymunk

    space, only = pymunk.Space(), pymunk.ShapeFilter
    space.gravity = GRAVITY
    peers.pymunk_walls(space, walls, filter=only(categories=WALL))
    coins = np.hstack([COINS - 6, COINS + 6])
    peers.pymunk_walls(space, coins, sensor=True, filter=only(categories=COIN, mask=HERO))

    def add(place, layer, mask):
        body = pymunk.Body(1, np.inf)
        body.position, shape = tuple(place), pymunk.Poly.create_box(body, (18, 18), 1)
        shape.filter = only(categories=layer, mask=mask)
        space.add(body, shape)
        return body, shape

    made = [add(place, FOE if k else HERO, WALL | COIN | PROBE) for k, place in enumerate(WALKERS)]
    made += [add(place, WALL, WALL | HERO | FOE | COIN) for place in CRATES]
    bodies, hero = [body for body, _ in made], made[0][1]
    walkers, ways = bodies[: len(WALKERS)], [1] * len(WALKERS)
    walls_only, foes_only = only(mask=WALL), only(categories=PROBE, mask=FOE)

    def frame():
        for k, body in enumerate(walkers):
            (x, y), (vx, vy) = body.position, body.velocity
            x += 12 * ways[k]
            if abs(vx) < 1 or not space.segment_query_first((x, y), (x, y - 20), 0, walls_only):
                ways[k] *= -1
            body.velocity = SPEED * ways[k], vy
        space.step(DT)
        space.bb_query(hero.bb, foes_only)
        return [body.position for body in bodies]

    return frame


def rows():
    game = ready(Platformer)
    theirs = pymunk_frame(game.world.bounds(game.walls))
    yield beside(
        "a platformer's frame", 1.5, game.time_frame, "pymunk", theirs, unit="µs", laps=8, repeats=100
    )
    heights = game.world.position[game.walkers, 1]
    assert np.allclose(heights, WALKERS[:, 1], atol=0.5), "a walker left its ledge"
