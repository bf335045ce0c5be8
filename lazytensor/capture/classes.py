"""Looking names up in classes, and calling the special methods that Python would."""

from __future__ import annotations

from collections.abc import Sequence
from types import FunctionType, MethodType
from typing import Any

from lazytensor.capture import members
from lazytensor.capture.callables import is_users
from lazytensor.capture.journal import Attribute
from lazytensor.capture.outer import is_ours
from lazytensor.capture.session import active
from lazytensor.capture.shadows import Shadow
from lazytensor.capture.values import UNBOUND, Choice
from lazytensor.tensor.tensor import Tensor


def lookup(kinds: Sequence[type], name: str, *, peeks: bool = False) -> Any:
    """What the first of these classes to have `name` holds, or UNBOUND. With `peeks`, nothing is guarded."""
    shadows = active().outer.shadows
    for kind in kinds:
        if is_users(kind) and not peeks:
            found = members.attribute(kind, name).get()
            found = members.bound(found) if type(found) is Choice else found
        else:
            active().guard_class(kind)
            shadow: Shadow | None = shadows.get(Attribute(kind, name).key)
            found = shadow.peek() if shadow else vars(kind).get(name, UNBOUND)
        if found is not UNBOUND:
            return found
    return UNBOUND


def special(value: Any, name: str) -> Any:
    """The user's own special method of `value`, bound, or None."""
    kinds = type(value).__mro__
    if kinds[0] is Tensor and name in ("__len__", "__iter__", "__call__", "__contains__"):
        active().ask_object(value, name)
    if is_users(type(value)):
        found = lookup(kinds, name, peeks=True)
        if found is Sequence.__iter__:  # which has no source, and does what iterating by index does
            return None
        if isinstance(found, FunctionType) or (callable(found) and is_ours(type(found))):
            return MethodType(lookup(kinds, name), value)
    return None


def inherits(value: Any, name: str) -> bool:
    """Whether a built-in base has this special method, so that Python falls back on no other."""
    return any(name in vars(kind) and not is_users(kind) for kind in type(value).__mro__[:-1])


def converted(value: Any, name: str) -> Any:
    """What a conversion such as `__index__` gives for one of the user's objects. Any other stays."""
    found = call_special(value, name)
    return value if found is NotImplemented else found


def call_special(value: Any, name: str, *args: Any) -> Any:
    """Its result, or NotImplemented if the user's class has no such method."""
    method = special(value, name)
    return NotImplemented if method is None else active().call(method, args, {})
