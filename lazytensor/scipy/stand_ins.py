"""Objects that take the place of SciPy's in traced code, and the way from each to the other."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from lazytensor import tree

_Adopter = TypeVar("_Adopter", bound=Callable[[Any], Any])
_adopters: dict[str, Callable[[Any], Any]] = {}


class StandIn:
    """A subclass is a dataclass, so that it is a tree: it can be a carry, or go to a host call."""

    def original(self) -> Any:
        """SciPy's object. This is called on the host, where the fields hold NumPy arrays."""
        raise NotImplementedError


def static(**options: Any) -> Any:
    """A field of a StandIn that is no array."""
    return dataclasses.field(metadata={"static": True}, **options)


def named(path: str) -> Any:
    """What a dotted name refers to, or None if that is missing or its module has not been imported."""
    module, _, name = path.rpartition(".")
    return getattr(sys.modules.get(module), name, None)


def adopts(*classes: str) -> Callable[[_Adopter], _Adopter]:
    """Enter the function that gives the StandIn, or None, for an instance of these classes of SciPy's."""

    def enter(adopter: _Adopter) -> _Adopter:
        _adopters.update(dict.fromkeys(classes, adopter))
        return adopter

    return enter


def adopted(value: Any) -> Any:
    """The StandIn for an object of SciPy's that has one. Anything else stays, a user's subclass too."""
    if is_scipys(type(value)):
        for path, adopter in _adopters.items():
            if isinstance(value, named(path) or ()) and (found := adopter(value)) is not None:
                return found
    return value


def is_scipys(value: Any) -> bool:
    return str(getattr(value, "__module__", "")).startswith(("scipy.", "numpy.polynomial."))


def originals(values: Any) -> Any:
    """A tree with SciPy's objects in place of its StandIns."""

    def is_stand_in(leaf: Any) -> bool:
        return isinstance(leaf, StandIn)

    if not any(map(is_stand_in, tree.leaves(values, is_stand_in))):
        return values
    return tree.map(lambda leaf: leaf.original() if is_stand_in(leaf) else leaf, values, is_leaf=is_stand_in)
