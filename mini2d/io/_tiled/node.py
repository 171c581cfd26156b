"""Checked access to the fields of a map, a tileset or a template."""

import contextlib
from collections.abc import Collection
from typing import Any

from mini2d._inputs.messages import shown
from mini2d.io._tiled.limits import MAX_DEPTH, MAX_NUMBER


class Node:
    """One record in the layout of Tiled's JSON. Numbers may be text, as they are when they come from XML."""

    def __init__(self, fields: Any, name: str) -> None:
        if not isinstance(fields, dict):
            raise ValueError(f"{name} is {shown(fields)}, which is not a record")
        self.fields = fields

    def has(self, key: str) -> bool:
        return self.fields.get(key) is not None

    def get(self, key: str, default: Any = None) -> Any:
        """The raw field. Without a default it is required."""
        value = self.fields.get(key)
        if value is None and default is None:
            raise ValueError(f"{key} is missing")
        return default if value is None else value

    def number(self, key: str, default: float | None = None) -> float:
        value = self.fields[key] if key in self.fields else self.get(key, default)  # null may stand for NaN
        with contextlib.suppress(ValueError, TypeError, OverflowError):
            if not isinstance(value, bool) and abs(number := float(value)) <= MAX_NUMBER:
                return number
        raise ValueError(f"{key} is {shown(value)}, which is not a number within ±{MAX_NUMBER:g}")

    def pair(self, first: str, second: str) -> tuple[float, float]:
        return self.number(first, 0), self.number(second, 0)

    def integer(self, key: str, default: int | None = None, minimum: float = 0) -> int:
        number = self.number(key, default)
        if number != int(number):
            raise ValueError(f"{key} is {number}, which is not a whole number")
        if number < minimum:
            raise ValueError(f"{key} is {number:.0f}; it must be at least {minimum}")
        return int(number)

    def text(self, key: str, default: str | None = "") -> str:
        value = self.get(key, default)
        if not isinstance(value, str):
            raise ValueError(f"{key} is {shown(value)}, which is not text")
        return value

    def choice(self, key: str, options: Collection[str], default: str | None = None) -> str:
        value = self.text(key, default)
        if value not in options:
            raise ValueError(f"{key} is {shown(value)}, which is none of {', '.join(filter(None, options))}")
        return value

    def flag(self, key: str, default: bool = False) -> bool:
        value = self.get(key, default)
        if value not in (True, False, "1", "0", "true", "false"):
            raise ValueError(f"{key} is {shown(value)}, which is neither true nor false")
        return value in (True, "1", "true")

    def child(self, key: str) -> "Node":
        return Node(self.get(key, {}), key)

    def children(self, key: str) -> list["Node"]:
        records = self.get(key, [])
        if not isinstance(records, list):
            raise ValueError(f"{key} is {shown(records)}, which is not a list")
        return [Node(record, f"an entry of {key}") for record in records]

    def class_name(self) -> str:
        """An object's or a tile's class, which most versions of Tiled save as its type."""
        return self.text("class") or self.text("type")

    def properties(self) -> dict[str, Any]:
        if isinstance(self.get("properties", []), dict):  # from XML, or from JSON before Tiled 1.2
            return self.get("properties")
        return {entry.text("name", None): _plain(entry, 0) for entry in self.children("properties")}


def _plain(entry: Node, depth: int) -> Any:
    """The value of a JSON property, without the records that wrap each item of a list."""
    if depth > MAX_DEPTH:
        raise ValueError(f"a property is nested more than the limit of {MAX_DEPTH} deep")
    value = entry.get("value", "")
    if isinstance(value, list):
        items = (item if isinstance(item, dict) and "value" in item else {"value": item} for item in value)
        return [_plain(Node(item, "an item"), depth + 1) for item in items]
    if isinstance(value, dict):
        return {name: _plain(Node({"value": member}, name), depth + 1) for name, member in value.items()}
    if (
        type(value) in (int, float) and abs(value) <= 2**53 and value == int(value)
    ):  # JSON has one kind of number
        return {"float": float, "int": int, "object": int}.get(entry.text("type"), type(value))(value)
    return value
