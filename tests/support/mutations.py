"""Seeded damage for the readers' fuzz tests."""

import re

from hypothesis import settings

_ODD_VALUES = (
    b"|0|-1|1|2|0.5|-0|1e-320|1e12|-1e12|1e99|1e999|nan|inf|4294967295|4294967296|99999999999999999999999|"
    b'true|null|[]|{}|[[]]|[{}]|""|"x"|"|,|;|\t|\n|\r|#|\0|\xff|\xef\xbb\xbf|<|>|&|/|..|\\ud800|1,234|1.234,5|'
    b"isometric|hexagonal|staggered|oblique|base64|zstd|gzip|group|polygon|ellipse|capsule|list|class"
).split(b"|")


def rounds():
    """How many files to try, which the `long` profile scales."""
    return 10 * settings().max_examples


def mutated(data, rng):
    """`data` with a few of its words, numbers or bytes changed."""
    for _ in range(rng.choice([1, 1, 2, 4])):
        pattern = rng.choice([rb"-?[\d.]+", rb"-?[\d.]+", rb"\w+", rb'"[^"]*"', rb"(?s).", rb".*\n"])
        spans = [match.span() for match in re.finditer(pattern, data)] or [(0, len(data))]
        start, stop = rng.choice(spans)
        borrowed = data[slice(*rng.choice(spans))]
        odd = rng.choice(_ODD_VALUES)
        data = data[:start] + rng.choice([odd, odd, borrowed, b"", rng.randbytes(1)]) + data[stop:]
    return data[: rng.randrange(len(data) + 1)] if rng.random() < 0.03 else data
