"""Static values, which a trace fixes: how to tell one from another, in this process or in any."""

import dataclasses
import enum
import weakref
from collections.abc import Callable, Hashable
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import numpy as np

from lazytensor import tree


class Static:
    """A value that the function sees as it is. `key` tells it from other values, unless it is None."""

    __slots__ = ("key", "value")

    def __init__(self, value: Any, key: Hashable) -> None:
        self.value, self.key = value, key


def is_hashable(value: Any) -> bool:
    try:
        hash(value)
    except TypeError:
        return False
    return True


def static_key(value: Any) -> tuple[Any, ...]:
    """By type and value, all the way down: 1, 1.0 and True differ, and so do the two zeros."""
    kind = type(value)
    if isinstance(value, float | complex | np.inexact):
        return kind, repr(value)
    if isinstance(value, tuple):
        return kind, tuple([static_key(item) for item in value])
    if isinstance(value, frozenset):
        return kind, frozenset(map(static_key, value))
    if dataclasses.is_dataclass(kind) and kind.__eq__ is not object.__eq__:
        fields = [getattr(value, field.name) for field in dataclasses.fields(kind) if field.compare]
        return kind, value, tuple([static_key(item) for item in fields if is_hashable(item)])
    return kind, value


def static_parts(layout: tree.Layout, by_identity: bool = True) -> tuple[Any, ...]:
    """The keys of what equal layouts may hold in different types: static fields, and dicts' keys."""
    if layout is None:
        return ()
    kind, keys, children, state = layout
    parts = [part for child in children if child for part in static_parts(child, by_identity)]
    if issubclass(kind, dict):
        parts += [
            (static_key(key), by_identity and _objects(key)) for key in keys or () if type(key) is not str
        ]
    elif state:
        parts += [(static_key(value), by_identity and _uncompared(value)) for _, value in state]
    return tuple(parts)


def _objects(key: Any) -> Hashable:
    """Equal objects may differ in their attributes."""
    return tuple(map(_objects, key)) if isinstance(key, tuple) else hasattr(key, "__dict__") and id(key)


def _uncompared(value: Any) -> Hashable:
    """The ids of the objects within it that may hold more than equality sees, or may be written to."""
    kind: Any = type(value)
    if (fields := getattr(kind, "__dataclass_fields__", None)) is not None:
        names = [field.name for field in dataclasses.fields(kind) if field.compare]
        if {*fields, *getattr(value, "__dict__", ())} == {*names} and kind.__dataclass_params__.frozen:
            return tuple([_uncompared(getattr(value, name)) for name in names])
    elif isinstance(value, tuple | frozenset) and not getattr(value, "__dict__", None):
        return kind is not frozenset and tuple(map(_uncompared, value))
    elif not kind.__dictoffset__ or kind.__module__.startswith("lazytensor."):
        return False
    return id(value)


class StaticFunction:
    """A base for our own callable objects, which as arguments are static, as plain functions are."""

    def _holder(self, name: str) -> Any:
        """The object that keeps this attribute for it."""
        return self


class StaticMethod:
    """A base for one of those that is bound to an instance."""

    _function: Any
    _instance: Any


class Identity:
    """A key that is equal only for the same living object, and if it can does not keep that alive."""

    __slots__ = ("_address", "_fetch")

    def __init__(self, value: Any) -> None:
        self._address = id(value)
        self._fetch: Callable[[], Any] = (
            weakref.ref(value) if hasattr(value, "__weakref__") else lambda: value
        )

    def __hash__(self) -> int:
        return self._address

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Identity) and other._fetch() is self._fetch() is not None


class Described:
    """A static value, of which only the `description` is left."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __repr__(self) -> str:
        return self.text


def description(value: Any) -> str | None:
    """Text that tells a static value from others, in any process. None where there is no such text."""
    kind = type(value)
    if kind is Described:
        return repr(value)
    if value is None or kind in (bool, int, float, complex, str, bytes, range):
        return ascii(value)
    if isinstance(value, enum.Enum):
        return f"{kind.__name__}.{value.name}" if value.name else _call(kind, [value.value])
    if isinstance(value, np.dtype):
        return f"dtype({value.name})"
    if isinstance(value, np.bool | np.number):
        return f"{value.dtype.name}({value.item()!r})"
    if isinstance(value, type | np.ufunc | FunctionType | BuiltinFunctionType | ModuleType):
        name = getattr(value, "__qualname__", value.__name__)
        return None if "<" in name else name  # two lambdas or closures may share a name
    if isinstance(value, tuple | frozenset):
        return _call(kind, list(value), in_order=isinstance(value, tuple))
    if dataclasses.is_dataclass(kind):
        return _call(
            kind, [getattr(value, field.name) for field in dataclasses.fields(kind) if field.compare]
        )
    return None


def _call(kind: type, parts: list[Any], in_order: bool = True) -> str | None:
    texts = [text for part in parts if (text := description(part)) is not None]
    return (
        f"{kind.__name__}({', '.join(texts if in_order else sorted(texts))})"
        if len(texts) == len(parts)
        else None
    )
