"""Outer variables, attributes and items as the trace sees them: guarded when read, and written apart."""

from __future__ import annotations

import keyword
import operator
from collections.abc import Callable, Container, Hashable
from types import CellType, FunctionType, MemberDescriptorType, SimpleNamespace
from typing import Any

from lazytensor.capture import journal
from lazytensor.capture.copied import identity
from lazytensor.capture.guards import Guards, Source
from lazytensor.capture.values import UNBOUND, Marker
from lazytensor.errors import Origin, user_line

_NOT_READ: Any = object()


class Shadow(journal.Place):
    """The `real` place as the trace sees it. `source` is that of its owner."""

    __slots__ = (
        "_load",
        "_set",
        "_value",
        "assigned",
        "first",
        "is_moved",
        "line",
        "order",
        "real",
        "source",
        "text",
    )

    def __init__(
        self, real: journal.Place, source: Source, text: str, load: Callable[[], Any], set_: dict[int, Shadow]
    ) -> None:
        super().__init__(real.owner, real.name)
        self._set = set_  # by id, those that have been set
        self.real, self.source, self.text, self._load = real, source, text, load
        self.first = self._value = _NOT_READ
        self.line: Origin | None = None
        self.assigned: journal.Variable | None = None  # whether that has happened on the path taken
        self.order, self.is_moved = 0, False  # when it was put in, and whether it was taken out before that

    @property
    def key(self) -> Hashable:
        return self.real.key

    def peek(self) -> Any:
        """Its value, with no guard."""
        return self.real.get() if self._value is _NOT_READ else self._value

    @property
    def label(self) -> str:
        return self.text

    @property
    def is_used(self) -> bool:
        return self._value is not _NOT_READ

    @property
    def is_read(self) -> bool:
        return self.first is not _NOT_READ

    @property
    def is_written(self) -> bool:
        return self._value is not self.first or self.is_moved

    def get(self) -> Any:
        if self._value is _NOT_READ:
            self.first = self._value = self._load()
        return self._value

    def set(self, value: Any) -> None:
        self._value, self.line = value, self.line or user_line()
        self._set[id(self)] = self


class Shadows(dict[Hashable, Shadow]):
    """By the key of the real place. `adopt` guards a value that is read, and gives what stands for it."""

    def __init__(
        self, guards: Guards, sources: dict[int, Source], adopt: Callable[[Any, Source], Any]
    ) -> None:
        self._guards, self._sources, self._adopt = guards, sources, adopt
        self._set: dict[int, Shadow] = {}
        self._namespaces: dict[int, Any] = {}  # by the id of its `__dict__`, each object that has shadows

    def note_namespace(self, owner: Any, namespace: dict[str, Any]) -> None:
        self._namespaces.setdefault(id(namespace), owner)

    def written_items(self, value: dict[Any, Any]) -> dict[Any, Shadow]:
        """Those of an object's `__dict__` may have been written as its attributes."""
        holder = self._namespaces.get(id(value))
        return {
            x.name: x
            for x in self.writes()
            if x.owner is (value if type(x.real) is journal.Entry else holder)
        }

    def written(self, owner: Any, kind: type) -> list[Any]:
        """The names of the items, or of the attributes, that have been written."""
        return [x.name for x in self.writes() if x.owner is owner and type(x.real) is kind]

    def added(self, owner: Any, known: Container[str]) -> list[str]:
        """The attributes that an object has only in shadows, under its own name or that of its `__dict__`."""
        holders = id(owner), identity(owner)
        return [
            x.name
            for x in self.writes()
            if id(x.owner) == holders[type(x.real) is journal.Entry] and x.name not in known
        ]

    def writes(self) -> list[Shadow]:
        """In the order that a dict would have them."""
        return sorted([x for x in self._set.values() if x.is_written], key=operator.attrgetter("order"))

    def _shadow(self, place: journal.Place, source: Source, expression: str, text: str) -> Shadow:
        def load() -> Any:
            return self._adopt(place.get(), self._guards.read(source, expression, place.name, text))

        return self.setdefault(place.key, Shadow(place, source, text, load, self._set))

    def entry(self, owner: dict[Any, Any], key: Any) -> Shadow:
        if (found := self.get((id(owner), key))) is not None:
            return found
        if (holder := self._namespaces.get(id(owner))) is not None and (
            found := self.get(journal.Attribute(holder, key).key)
        ):
            return found
        source = self._sources[id(owner)]
        getter = "{}.get(" if type(owner) is dict else "dict.get({}, "
        text = f"{source.label}[{key!r}]" if source.label else str(key)
        expression = f"{getter}{self._guards.constant(key)}, UNBOUND)"
        return self._shadow(journal.Entry(owner, key), source, expression, text)

    def _source(self, owner: Any) -> Source:
        return self._sources.get(id(owner)) or self._guards.root(
            owner, getattr(owner, "__name__", str(owner))
        )

    def attribute(self, owner: Any, name: str) -> Shadow:
        if (found := self.get(journal.Attribute(owner, name).key)) is not None:
            return found
        if type(namespace := journal.namespace_of(owner)) is dict or namespace is owner:
            if (holder := self._namespaces.setdefault(id(namespace), owner)) is not owner:
                first, second = (self._source(x).name for x in (holder, owner))
                self._guards.require(f"{first}.__dict__ is {second}.__dict__")
                return self.attribute(holder, name)
            if (found := self.get((id(namespace), name))) is not None:
                return found
        is_class, place = isinstance(owner, type), journal.Attribute(owner, name)
        source = self._source(owner)
        is_plain = name.isidentifier() and name.isascii() and not _has_hook(owner)
        expression = f"own_attribute({{}}, {self._guards.constant(name)})"
        if (
            is_plain
            and not is_class
            and place.get() is not UNBOUND
            and not hasattr(type(owner), "__getattr__")
            and isinstance(getattr(type(owner), name, UNBOUND), Marker | MemberDescriptorType)  # no default
        ):
            expression = f"{{}}.{name}" if not keyword.iskeyword(name) else expression
        elif namespace is not journal.NO_NAMES and not _is_slot(type(owner), name):
            expression = f"{{}}.__dict__.get({self._guards.constant(name)}, UNBOUND)"
        return self._shadow(place, source, expression, f"{source.label}.{name}")

    def cell(self, cell: CellType, name: str) -> Shadow:
        place = journal.Cell(cell)
        source = self._guards.root(cell, name)
        expression = "{}.cell_contents"
        if place.get() is UNBOUND:
            expression = f"{self._guards.constant(place.get)}()"
        return self._shadow(place, source, expression, name)


def _has_hook(owner: Any) -> bool:
    return any(
        "__getattribute__" in vars(kind) for kind in type(owner).__mro__[:-1] if kind is not SimpleNamespace
    )


def _is_slot(kind: type, name: str) -> bool:
    return name in getattr(kind, "__slots__", ()) or (kind is FunctionType and name in vars(kind))
