"""Names for places that stay the same when the code around a loop is traced again, with new objects."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from lazytensor.capture import records
from lazytensor.capture.journal import Attribute, Data, Entry, Place, Variable
from lazytensor.capture.session import Session
from lazytensor.capture.values import CONSTANTS
from lazytensor.tensor import effects
from lazytensor.tensor.aliasing import alias_of
from lazytensor.tensor.tensor import Tensor, is_scalar

_MAX_DEPTH, _MAX_ITEMS = 3, 32


def reachable(session: Session) -> dict[Hashable, Any]:
    """By path, the places and arrays within reach of the running frames."""
    found: dict[Hashable, Any] = {
        "token": Data(effects.token()),
        "pending": session.pending,
        "unwinding": session.unwinding,
    }
    found.update(session.outer.shadows)
    found.update({x.source.path: x.tensor for x in session.outer.inputs})
    frame, depth = session.position[0], 0
    seen: set[int] = set()
    while frame is not None:
        for name, place in (*frame.variables.items(), *enumerate([*frame.flags, frame.result])):
            found[depth, name] = place
            if name in frame.definition.variables:
                found.update(_within(session, place.get(), (depth, name, None), seen))
        frame, depth = frame.caller, depth + 1
    return found


def _within(
    session: Session, value: Any, path: tuple[Any, ...], seen: set[int]
) -> Iterator[tuple[Hashable, Any]]:
    if isinstance(value, CONSTANTS) or id(value) in seen or len(path) > 3 + _MAX_DEPTH:
        return
    seen.add(id(value))
    if isinstance(value, np.ndarray | Tensor):
        yield path, value
    elif type(value) is list:
        for position, item in enumerate(value[:_MAX_ITEMS]):
            yield from _within(session, item, (*path, position), seen)
    elif not session.is_outer(value) and (opened := records.opened(value)):
        layout, children = opened
        for key, child in zip(layout.keys[:_MAX_ITEMS], children, strict=False):
            if layout.is_mutable:
                yield (*path, key, None), (Entry if isinstance(value, dict) else Attribute)(value, key)
            yield from _within(session, child, (*path, key), seen)


def key_of(session: Session, found: Any) -> Hashable:
    """The key of a place, or of the one that an array's elements are in."""
    if isinstance(found, Place):
        return found.key
    if isinstance(found, np.ndarray):
        entry = session.arrays.lifted.get(id(session.owner(found)))
        return entry and Data(entry[2]).key
    return Data(alias_of(found).root).key


def name_of(session: Session, root: Tensor) -> str:
    """A variable that holds this array."""
    frame, owner = session.position[0], session.owner(root)
    places = frame.variables.items() if frame else ()
    names = (
        name for name, place in places if type(place) is Variable and session.owner(place.get()) is owner
    )
    return next(names, None) or next(
        (x.source.label for x in session.outer.inputs if x.tensor is root), "an array"
    )


def place_of(session: Session, found: Any) -> Place | None:
    if isinstance(found, Place):
        return found
    if id(session.owner(found)) in session.outer.copies or (isinstance(found, Tensor) and is_scalar(found)):
        return None
    return Data(alias_of(found if isinstance(found, Tensor) else session.arrays.lift(found)).root)
