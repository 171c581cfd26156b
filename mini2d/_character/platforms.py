"""Moved to `controller`."""

from mini2d._character.controller import pass_time as pass_time
