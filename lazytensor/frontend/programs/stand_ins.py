"""What a loaded Program has in place of its author's classes and static values."""

from __future__ import annotations

import collections
import copyreg
import dataclasses
import enum
import functools
import keyword
import unicodedata
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import numpy as np

from lazytensor.tree import StandIn


@functools.lru_cache(maxsize=256)
def stand_in(name: str, is_tuple: bool, fields: tuple[str, ...], static: tuple[str, ...]) -> Any:
    """A named tuple or dataclass with these fields. Nothing but plain identifiers is let in."""
    names = (*fields, *static)
    for each in names:
        if not _is_plain(each):
            raise ValueError(f"{each!r} is not a plain field name")
    if len(set(names)) < len(names) or not name.isprintable():
        raise ValueError("its name or fields are not valid")
    namespace: dict[str, Any] = {"__recipe__": (name, is_tuple, fields, static), "__module__": __name__}
    if is_tuple:
        # The author's own fields may have been renamed, to _1 and the like.
        base = collections.namedtuple("Fields", fields, rename=True)  # type: ignore[misc]
        return StandIn(name, (base,), {**namespace, "__slots__": ()})
    specs = {each: dataclasses.field(metadata={"static": each in static}) for each in names}
    made = StandIn(name, (), {**specs, **namespace, "__annotations__": dict.fromkeys(names, Any)})
    return dataclasses.dataclass(made)


def _is_plain(name: Any) -> bool:
    """Whether Python reads it as just this identifier, and gives it no special meaning."""
    if not (isinstance(name, str) and name.isidentifier() and unicodedata.is_normalized("NFKC", name)):
        return False
    return not keyword.iskeyword(name) and not name.startswith("__")


def _recipe_of(kind: Any) -> tuple[Any, ...]:
    return stand_in, kind.__recipe__


copyreg.pickle(StandIn, _recipe_of)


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
