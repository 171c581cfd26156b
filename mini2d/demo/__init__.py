"""Two scenes built on `mini2d.World`. They are examples to read and copy, not API: any of it may change.

In the side-scroller, `level` lays out the bodies, `game` has the rules and a scripted player, and `window`
draws with pygame-ce. The scene with joints is `bridge`, which `bridge_window` draws.
"""

__all__: list[str] = []
