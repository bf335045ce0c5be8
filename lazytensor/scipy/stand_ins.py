"""Objects that take the place of SciPy's in traced code, and the way from each to the other."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Callable
from types import BuiltinMethodType, MethodType, ModuleType
from typing import TYPE_CHECKING, Any, TypeVar

from lazytensor import tree
from lazytensor.capture.values import Substitute
from lazytensor.errors import MissingAttributeError, NoRuleError, user_line

_Adopter = TypeVar("_Adopter", bound=Callable[[Any], Any])
_adopters: dict[str, Callable[[Any], Any]] = {}


class StandIn(Substitute):
    """The methods of `original_class()` that a subclass lacks become host calls."""

    if not TYPE_CHECKING:  # which would then accept any attribute

        def __getattr__(self, name: str) -> Any:
            def method(self: StandIn, *args: Any, **kwargs: Any) -> Any:
                raise NoRuleError(f"{user_line()}: lazytensor has no rule for SciPy's method {name}")

            if name.startswith("_"):
                raise AttributeError(name)
            theirs = getattr(self.original_class(), name, None)
            if not callable(theirs):
                message = f"{user_line()}: this {type(self).__name__} object has no attribute {name!r}"
                raise (AttributeError if theirs is None else MissingAttributeError)(message)
            method.__name__ = name
            return MethodType(method, self)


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
    if str(getattr(value, "__module__", "")).startswith(("scipy.", "numpy.polynomial.")):
        return True
    return isinstance(value, type) and value is named("scipy.sparse.linalg.SuperLU")  # which names no module


def owner_of(function: Any) -> Any:
    """The object of a method, and otherwise the callable itself."""
    is_bound = isinstance(function, MethodType | BuiltinMethodType)
    return (
        function.__self__ if is_bound and not isinstance(function.__self__, ModuleType | None) else function
    )


def originals(values: Any) -> Any:
    """A tree with SciPy's objects in place of its StandIns."""

    def is_stand_in(leaf: Any) -> bool:
        return isinstance(leaf, StandIn)

    if not any(map(is_stand_in, tree.leaves(values, is_stand_in))):
        return values
    return tree.map(lambda leaf: leaf.original() if is_stand_in(leaf) else leaf, values, is_leaf=is_stand_in)
