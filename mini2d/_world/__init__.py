"""`World`: bodies with exact shapes, their contacts and events, queries and motion."""

from mini2d._world.column import Column
from mini2d._world.contacts import Contacts
from mini2d._world.decompose import decompose
from mini2d._world.motion.results import Advance, Slide
from mini2d._world.querying import Sweep
from mini2d._world.world import World

__all__ = ["Advance", "Column", "Contacts", "Slide", "Sweep", "World", "decompose"]
