"""Containers as JSON, and back. A class is never imported: one with its name and fields stands in."""

import math
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any

from lazytensor import tree
from lazytensor.serialize.records import JsonObject, Record, Refused, check, typed
from lazytensor.serialize.stand_ins import stand_in

_PLAIN: dict[str, Any] = {"tuple": tuple, "list": list, "dict": dict, "ordered_dict": OrderedDict}
_NAMES = {kind: name for name, kind in _PLAIN.items()}
_CONTAINERS = (*_PLAIN, "none", "named_tuple", "dataclass")


def written(layout: tree.Layout, leaves: Iterator[JsonObject]) -> JsonObject:
    if layout is None:
        return next(leaves)
    kind, keys, layouts, state = layout
    children = [written(child, leaves) for child in layouts]
    if keys is None:
        return {"kind": "none"} if kind is type(None) else {"kind": _NAMES[kind], "items": children}
    named = dict(zip(keys, children, strict=True))
    if issubclass(kind, dict):
        check(kind in _NAMES, f"a file cannot hold a {kind.__name__}, with its function. Use a dict")
        pairs = [[_written_literal(key, "the dict key"), named[key]] for key in state.order]
        return {"kind": _NAMES[kind], "items": pairs}
    row = {"name": kind.__name__, "items": [*map(list, named.items())]}
    if issubclass(kind, tuple):
        return {"kind": "named_tuple", **row}
    static = [[name, _written_literal(value, f"{kind.__name__}.{name} =")] for name, value in state]
    return {"kind": "dataclass", **row, "static": static}


def _written_literal(value: Any, what: str) -> Any:
    if type(value) is tuple:
        return [_written_literal(part, what) for part in value]
    check(
        value is None or type(value) in (bool, int, str) or (type(value) is float and math.isfinite(value)),
        f"{what} {value!r} is not None, a bool, an int, a finite float, a string or a tuple of them",
    )
    return value


def read(value: Any, leaf: Callable[[str, Record], Any], depth: int = 0) -> Any:
    """The containers, around what `leaf` makes of each other record and its kind."""
    record = Record(value, "an argument or result")
    kind = record.get("kind", str)
    if kind not in _CONTAINERS:
        found = leaf(kind, record)
    else:
        check(depth < tree.MAX_DEPTH, "containers are nested too deeply")
        found = _container(kind, record, lambda child: read(child, leaf, depth + 1))
    record.close()
    return found


def _container(kind: str, record: Record, child: Callable[[Any], Any]) -> Any:
    if kind == "none":
        return None
    if kind in ("tuple", "list"):
        return _PLAIN[kind]([child(each) for each in record.get("items", list)])
    items = {key: child(value) for key, value in _pairs(record, "items").items()}
    if kind in _PLAIN:
        return _PLAIN[kind](items)
    static = {key: _literal(x) for key, x in _pairs(record, "static").items()} if kind == "dataclass" else {}
    name = record.get("name", str)
    try:
        made = stand_in(name, kind == "named_tuple", tuple(items), tuple(static))
    except (TypeError, ValueError) as error:
        raise Refused(f"the class {name!r} cannot be rebuilt: {error}") from None
    return made(*items.values(), *static.values())


def _pairs(record: Record, name: str) -> dict[Any, Any]:
    pairs = record.get(name, list)
    check(all(len(typed(pair, list, f"one of {name}")) == 2 for pair in pairs), f"{name} must be pairs")
    found = {_literal(key): value for key, value in pairs}
    check(len(found) == len(pairs), "a key is repeated")
    return found


def _literal(value: Any, depth: int = 0) -> Any:
    check(depth < tree.MAX_DEPTH and not isinstance(value, dict), "a key or static field is not a literal")
    if isinstance(value, list):
        return tuple([_literal(part, depth + 1) for part in value])
    return typed(value, type(value), "a key or static field")
