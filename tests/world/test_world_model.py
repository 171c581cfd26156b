"""A World against a naive model, through any sequence of edits, reports, queries and copies."""

import pickle

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule
from world_oracles import rngs

from mini2d import ALL, ANY_ARENA, World

# Whole numbers make every test exact: circles and boxes, padded by their radius.
DRAWS = {
    "position": lambda rng, n: rng.integers(-5, 6, (n, 2)),
    "radius": lambda rng, n: rng.integers(0, 3, n),
    "static": lambda rng, n: rng.random(n) < 0.3,
    "trigger": lambda rng, n: rng.random(n) < 0.3,
    "layer": lambda rng, n: rng.choice(np.array([1, 2, 3, 1 << 63, 0], np.uint64), n),
    "mask": lambda rng, n: rng.choice(np.array([ALL, ALL, ALL, 1, 2, 0], np.uint64), n),
    "arena": lambda rng, n: rng.choice([0, 0, 0, 7, ANY_ARENA], n),
    "tag": lambda rng, n: rng.integers(0, 10**9, n),
}


def share_arena(first, second):
    return first == second or ANY_ARENA in (first, second)


def are_near(body, position, half_size, reach):
    gaps = [
        max(0, abs(body["position"][axis] - position[axis]) - body["half_size"][axis] - half_size[axis])
        for axis in (0, 1)
    ]
    return gaps[0] ** 2 + gaps[1] ** 2 <= (body["radius"] + reach) ** 2


def touch(a, b):
    may_meet = a["layer"] & b["mask"] and b["layer"] & a["mask"] and share_arena(a["arena"], b["arena"])
    moves = not (a["static"] and b["static"])
    return may_meet and moves and are_near(a, b["position"], b["half_size"], b["radius"])


def as_pairs(*columns):
    return [tuple(pair) for pair in np.column_stack(columns).tolist()]


class WorldMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.world, self.bodies, self.issued = World(), {}, 0
        self.world.add_column("tag", 0)
        self.touching, self.open_between = set(), set()

    def some_ids(self, rng):
        return rng.choice(list(self.bodies), rng.integers(1, len(self.bodies) + 2))

    @rule(rng=rngs, count=st.integers(0, 8), kind=st.sampled_from(["circles", "boxes", "polygons"]))
    def add(self, rng, count, kind):
        values = {name: draw(rng, count) for name, draw in DRAWS.items()}
        half_size = rng.integers(0, 3, (count, 2)) * (kind != "circles")
        shape = {
            "circles": {},
            "boxes": {"half_size": half_size},
            "polygons": {"vertices": half_size[:, None] * [(1, 1), (1, -1), (-1, -1), (-1, 1)]},
        }[kind]
        ids = getattr(self.world, f"add_{kind}")(**values, **shape)
        assert ids.tolist() == list(range(self.issued, self.issued + count))
        self.issued += count
        values["half_size"] = half_size
        for row, body in enumerate(ids.tolist()):
            self.bodies[body] = {name: column[row].tolist() for name, column in values.items()}

    @precondition(lambda self: self.bodies)
    @rule(rng=rngs)
    def remove(self, rng):
        ids = self.some_ids(rng)
        self.world.remove(ids)
        for body in set(ids.tolist()):
            del self.bodies[body]

    @rule(static=st.booleans())
    def force_a_compaction(self, static):
        self.world.remove(self.world.add_capsules(np.zeros((200, 2)), (1, 1), 1, static=static))
        self.issued += 200

    @precondition(lambda self: self.bodies)
    @rule(rng=rngs, name=st.sampled_from(["position", *DRAWS]), everyone=st.booleans())
    def write(self, rng, name, everyone):
        ids = self.world.ids if everyone else self.some_ids(rng)
        values = DRAWS[name](rng, len(ids))
        self.world[name][slice(None) if everyone else ids] = values
        for body, value in zip(ids.tolist(), values.tolist(), strict=True):
            self.bodies[body][name] = value

    @rule()
    def copy(self):
        self.world = pickle.loads(pickle.dumps(self.world))

    @rule()
    def collide(self):
        bodies, contacts = self.bodies, self.world.collide()
        pairs = [(a, b) for a in bodies for b in bodies if a < b and touch(bodies[a], bodies[b])]
        assert as_pairs(contacts.a, contacts.b) == pairs
        assert contacts.is_trigger.tolist() == [
            bodies[a]["trigger"] or bodies[b]["trigger"] for a, b in pairs
        ]
        assert as_pairs(contacts.began) == sorted(set(pairs) - self.touching)
        assert as_pairs(contacts.ended) == sorted(self.touching - set(pairs))
        assert set(as_pairs(self.world.candidates())) >= set(pairs)
        self.touching = set(pairs)

        part = contacts.between(2, 1 | 1 << 63)
        fits = {(a, b) for a in bodies for b in bodies if bodies[a]["layer"] & 2 and bodies[b]["layer"] & ~2}
        turned = [pair if pair in fits else pair[::-1] for pair in pairs if {pair, pair[::-1]} & fits]
        assert as_pairs(part.a, part.b) == turned
        assert self.open_between >= set(as_pairs(part.ended))
        assert not self.open_between & set(as_pairs(part.began))
        self.open_between ^= set(as_pairs(part.began) + as_pairs(part.ended))
        assert {tuple(sorted(pair)) for pair in self.open_between} <= self.touching

    @rule(rng=rngs)
    def ask(self, rng):
        points, radius, mask, arena = (
            DRAWS[name](rng, 4) for name in ("position", "radius", "mask", "arena")
        )
        hits = self.world.within(points, radius, mask=mask, arena=arena)
        for query, found in enumerate(hits):
            assert found.tolist() == [
                name
                for name, body in self.bodies.items()
                if body["layer"] & int(mask[query]) and share_arena(body["arena"], arena[query])
                if are_near(body, points[query], (0, 0), radius[query])
            ]

    @invariant()
    def each_id_names_its_own_body(self):
        ids = list(self.bodies)
        assert (self.world.ids.tolist(), len(self.world)) == (ids, len(ids))
        assert np.flatnonzero(self.world.has(np.arange(self.issued + 2))).tolist() == ids
        assert self.world["tag"][ids[::-1]].tolist() == [self.bodies[body]["tag"] for body in ids[::-1]]
        assert self.world.position[:].tolist() == [self.bodies[body]["position"] for body in ids]

    def teardown(self):
        self.world.remove(self.world.ids)
        self.bodies.clear()
        self.collide()
        assert not self.open_between


WorldMachine.TestCase.settings = settings(stateful_step_count=30)
TestWorldMachine = WorldMachine.TestCase
