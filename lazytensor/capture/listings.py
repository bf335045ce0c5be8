"""What the trace has read of outer lists, sets and dicts, and the guards on their items and lengths."""

from __future__ import annotations

import collections
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from lazytensor.capture.guards import Guards, Lessons, Source
from lazytensor.capture.shadows import Shadows
from lazytensor.capture.values import CONSTANTS, is_frozen, is_same

_BASES = (list, tuple, dict, collections.OrderedDict, collections.deque)
_MAX_GUARDED_ITEMS, _MAX_GUARDED_CELLS = 64, 512  # past these, the constants of a list share one guard


class Listings:
    """`adopt` and `rooted` give what stands for an item."""

    def __init__(
        self,
        guards: Guards,
        lessons: Lessons,
        sources: Mapping[int, Source],
        shadows: Shadows,
        adopt: Callable[[Any, Source], Any],
        rooted: Callable[[Any, str], Any],
    ) -> None:
        self._guards, self._lessons, self._sources, self._shadows = guards, lessons, sources, shadows
        self._adopt, self._rooted = adopt, rooted
        self.tails: dict[int, list[Any]] = {}  # what is appended to each list
        self._items: dict[tuple[int, int | None], Any] = {}
        self._read: set[int] = set()  # the ids of the lists whose items or lengths were asked for
        self._kept: list[Any] = []  # so that no id is used again
        self._keys: dict[int, tuple[Any, ...]] = {}

    def _held(self, value: Any, source: Source) -> tuple[Sequence[Any], Source]:
        if (found := held(value)) is value:
            return value, source
        self._kept.append(found)
        return found, self._guards.read(source, f"{self._guards.constant(held)}({{}})", held, source.label)

    def each(self, value: Sequence[Any], source: Source, among: int = 0) -> list[Any]:
        """`among` counts the items of a table, if it is a row of one."""
        guards, (value, source) = self._guards, self._held(value, source)
        self._lessons.observe(source._replace(label=f"the length of {source.label}"), len(value))
        if (len(value) > _MAX_GUARDED_ITEMS or among > _MAX_GUARDED_CELLS) and all(map(is_frozen, value)):
            self._lessons.observe(source._replace(path=(source.path, all)), hash(tuple(value)))
            guards.require(f"{guards.constant(_has_items)}({source.name}, {guards.constant(tuple(value))})")
            return list(value)
        guards.require(f"len({source.name}) == {len(value)}")
        return [self.item(value, source, position) for position in range(len(value))]

    def item(self, value: Sequence[Any], source: Source, position: int) -> Any:
        self._read.add(id(value))
        if (key := (id(value), position)) not in self._items or isinstance(value, tuple):
            value, source = self._held(value, source)
            found = self._guards.read(source, f"{{}}[{position}]", position, f"{source.label}[{position}]")
            self._items[key] = self._adopt(value[position], found)
        return self._items[key]

    def items(self, value: Sequence[Any], among: int = 0) -> list[Any]:
        """All that a list holds now."""
        self._read.add(id(value))
        if (key := (id(value), None)) not in self._items:
            self._items[key] = self.each(value, self._sources[id(value)], among)
        return [*self._items[key], *self.tails.get(id(value), ())]

    def has_read(self, value: Any) -> bool:
        return id(value) in self._read

    def length(self, value: list[Any]) -> Any:
        """That which a list had at the start of the call."""
        self._read.add(id(value))
        own, source = self._held(value, self._sources[id(value)])
        return self._adopt(len(own), self._guards.read(source, "len({})", len, f"len({source.label})"))

    def keys(self, value: dict[Any, Any]) -> list[Any]:
        """The keys that a dict may have now."""
        if id(value) not in self._keys:
            own, source = self._held(value, self._sources[id(value)])
            keys = self._keys[id(value)] = tuple(own)
            self._lessons.observe(source._replace(label=f"the keys of {source.label}"), hash(keys))
            self.guard_members(keys, source)
        written = self._shadows.written_items(value)
        moved = {key for key, shadow in written.items() if shadow.is_moved}
        return list(dict.fromkeys([*[key for key in self._keys[id(value)] if key not in moved], *written]))

    def has_listed(self, value: dict[Any, Any]) -> bool:
        return id(value) in self._keys

    def members(self, members: Iterable[Any], label: str) -> list[Any]:
        """Take in the objects among a set's members or a dict's keys, and give those."""
        found = [x for x in _within(members) if not isinstance(x, CONSTANTS)]
        for member in found:
            self._rooted(member, f"a member of {label}")
        return found

    def guard_members(self, members: tuple[Any, ...], source: Source) -> None:
        """Guard them in order. An equal one in the place of one may have another type or attributes."""
        guards = self._guards
        self.members(members, source.label)
        if set(map(type, members)) <= {str}:
            guards.require(f"tuple({source.name}) == {guards.constant(members)}")
        else:
            guards.require(f"{guards.constant(_has_items)}({source.name}, {guards.constant(members)})")


def held(value: Any) -> Sequence[Any]:
    """The items of a list, tuple or deque, or a dict's keys, whatever a subclass's methods make of them."""
    kind = type(value)
    base: Any = kind if kind in _BASES else next((x for x in kind.__mro__ if x in _BASES), kind)
    is_plain = kind is base or all(
        getattr(kind, x, 0) is getattr(base, x, 0) for x in ("__getitem__", "__iter__", "__len__")
    )
    found: Sequence[Any] = value if is_plain else (list if base is list else tuple)(base.__iter__(value))
    return found


def _within(keys: Iterable[Any]) -> list[Any]:
    return [x for key in keys for x in (_within(key) if isinstance(key, tuple) else [key])]


def _has_items(value: Sequence[Any], items: tuple[Any, ...]) -> bool:
    if len(value) != len(items):
        return False
    return all(map(operator.is_, value, items)) or all(
        type(a) is type(b) and _has_items(a, b) if isinstance(b, tuple) else is_same(a, b)
        for a, b in zip(value, items, strict=True)
    )
