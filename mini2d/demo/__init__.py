"""A side-scroller built on `mini2d.World`. It is an example to read and copy, not API: any of it may change.

`level` lays out the bodies, `game` has the rules, `window` draws with pygame-ce, and `robot` plays by itself.
"""

__all__: list[str] = []
