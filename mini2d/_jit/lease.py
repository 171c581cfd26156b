"""The old name of what the warm-up imports."""

from mini2d._jit.spaces import Handle

Lease = Handle
