"""Two scenes built on `mini2d.World`. They are examples to read and copy, not API: any of it may change.

`platformer` is a side-scroller, and `bridge` shows joints. Each has its rules and a scripted player, and
knows nothing of windows. `window` draws both with pygame-ce.
"""

__all__: list[str] = []
