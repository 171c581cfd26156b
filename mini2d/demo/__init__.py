"""Two scenes built on `mini2d.World`. They are examples to read and copy, not API: any of it may change.

In the side-scroller, `level` lays out the bodies, `game` has the rules, `window` draws with pygame-ce, and
`robot` plays by itself. The scene with joints is `bridge`, which `bridge_window` draws.
"""

__all__: list[str] = []
