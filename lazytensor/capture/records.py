"""Taking tuples, dicts and plain objects apart, and making new ones like them."""

from __future__ import annotations

import collections
import dataclasses
import random
from collections.abc import Sequence
from types import MemberDescriptorType, SimpleNamespace
from typing import Any, NamedTuple

from lazytensor.capture.journal import own_attribute, store_attribute
from lazytensor.capture.outer import is_ours
from lazytensor.capture.values import UNBOUND, Substitute
from lazytensor.tensor.deferred import Text, exception_like

_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8
DICTS = (dict, collections.OrderedDict, collections.defaultdict, collections.Counter)


class Wording:
    """A Text apart from its Tensors. Two are equal if one line made them of the same parts."""

    def __init__(self, text: Text) -> None:
        self._text, self._key = text, vars(text).get("key", id(text))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Wording) and self._key == other._key

    def with_tensors(self, tensors: Sequence[Any]) -> Text:
        text = object.__new__(Text)
        vars(text).update(vars(self._text), tensors=list(tensors))
        return text


class Layout(NamedTuple):
    kind: Any
    keys: tuple[Any, ...]
    factory: Any = (
        None  # a defaultdict's, a Wording, an exception's arity, or the static fields of a dataclass of ours
    )

    @property
    def is_mutable(self) -> bool:
        return not issubclass(self.kind, tuple | slice | Text | BaseException)

    def build(self, children: Sequence[Any]) -> Any:
        if self.kind is Text:
            return self.factory.with_tensors(children)
        if issubclass(self.kind, BaseException):
            return exception_like(self.kind, children[0], dict(zip(self.keys[1:], children[1:], strict=True)))
        if self.kind is slice:
            return slice(*children)
        if not self.is_mutable:
            count = sum(type(key) is int for key in self.keys)
            found = tuple.__new__(self.kind, children[:count])
            for name, child in zip(self.keys[count:], children[count:], strict=True):
                store_attribute(found, name, child)
            return found
        return self.filled(self.blank(), children)

    def blank(self) -> Any:
        if self.kind in DICTS or self.kind is SimpleNamespace:
            return self.kind(self.factory) if self.factory else self.kind()
        found = object.__new__(self.kind)
        for name, value in (self.factory or {}).items():
            store_attribute(found, name, value)
        return found

    def filled(self, blank: Any, children: Sequence[Any]) -> Any:
        for key, child in zip(self.keys, children, strict=True):
            if self.kind not in DICTS:
                store_attribute(blank, key, child)
            elif child is not UNBOUND:
                blank[key] = child
        return blank


def is_python_class(kind: type) -> bool:
    return bool(kind.__flags__ & _HEAP_TYPE and not kind.__flags__ & _IMMUTABLE_TYPE)


def is_plain_class(kind: type) -> bool:
    """Whether all the state of an instance is in its attributes."""
    return kind is SimpleNamespace or (
        kind is not object
        and all(map(is_python_class, kind.__mro__[:-1]))
        and (not is_ours(kind) or issubclass(kind, Substitute))
    )


def attribute_names(value: Any) -> list[str]:
    slots = [
        name
        for kind in type(value).__mro__
        if is_python_class(kind)
        for name, member in vars(kind).items()
        if isinstance(member, MemberDescriptorType)
    ]
    return [*(vars(value) if type(value).__dictoffset__ else ()), *slots]  # asking might run `__getattr__`


def opened(value: Any) -> tuple[Layout, list[Any]] | None:
    kind = type(value)
    if kind is tuple or (isinstance(value, tuple) and is_python_class(kind)):
        own = getattr(value, "__dict__", {})
        return Layout(kind, (*range(len(value)), *own)), [*tuple.__iter__(value), *own.values()]
    if kind is slice:
        return Layout(kind, ()), [value.start, value.stop, value.step]
    if kind is Text:
        return Layout(kind, tuple(range(len(value.tensors))), Wording(value)), list(value.tensors)
    if isinstance(value, BaseException):
        return Layout(kind, ("args", *vars(value)), len(value.args)), [value.args, *vars(value).values()]
    if kind in DICTS:
        return Layout(kind, tuple(value), getattr(value, "default_factory", None)), list(value.values())
    if isinstance(value, random.Random):  # whose state is in no attribute
        return None
    if is_plain_class(kind) or (is_ours(kind) and dataclasses.is_dataclass(kind)):
        fields = dataclasses.fields(kind) if is_ours(kind) and dataclasses.is_dataclass(kind) else ()
        fixed = {x.name: getattr(value, x.name) for x in fields if x.metadata.get("static")}
        names = [name for name in attribute_names(value) if name not in fixed]
        return Layout(kind, tuple(names), fixed or None), [own_attribute(value, name) for name in names]
    return None
