"""A cache that forgets what was used least recently."""

import itertools
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

Value = TypeVar("Value")

_clock = itertools.count()


@dataclass(slots=True)
class _Entry(Generic[Value]):
    value: Value
    weight: int
    used: int


class BoundedCache(Generic[Value]):
    """At most `capacity` values that weigh at most `max_weight` together, or else the newest alone.

    It takes no lock, which a fork could leave held: threads that race only repeat each other's work.
    """

    def __init__(self, capacity: int, max_weight: int = 0) -> None:
        self._capacity, self._max_weight = capacity, max_weight
        self._entries: dict[Hashable, _Entry[Value]] = {}

    def get(self, key: Hashable) -> Value | None:
        entry = self._entries.get(key)
        if entry is None:
            return None
        entry.used = next(_clock)
        return entry.value

    def put(self, key: Hashable, value: Value, weight: int = 0) -> Value:
        self._entries[key] = _Entry(value, weight, next(_clock))
        newest_first = sorted(self._entries.copy().items(), key=lambda item: -item[1].used)
        total = 0
        for count, (held, entry) in enumerate(newest_first):
            total += entry.weight
            if count >= self._capacity or (count and total > self._max_weight):
                self._entries.pop(held, None)
        return value

    def values(self) -> list[Value]:
        return [entry.value for entry in self._entries.copy().values()]

    def mapped(self, change: Callable[[Value], Value]) -> "BoundedCache[Value]":
        other = BoundedCache[Value](self._capacity, self._max_weight)
        other._entries = {key: replace(x, value=change(x.value)) for key, x in self._entries.copy().items()}
        return other

    def clear(self) -> None:
        self._entries.clear()
