"""The exception of a host call. Only the run has it: a trace has a stand-in of a handler's class."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from lazytensor.capture.session import active
from lazytensor.tensor import effects
from lazytensor.tensor.deferred import Text

_OWN = ("__traceback__", "__cause__", "__context__", "__notes__", "add_note", "with_traceback")


def is_stand_in(value: Any) -> bool:
    first = value.args[0] if isinstance(value, BaseException) and value.args else None
    return type(first) is Text and "is_caught" in vars(first)


def is_part(value: Any) -> bool:
    """Whether it is an attribute or the class of one. It need be no string, but can only be shown or kept."""
    return type(value) is Text and "is_class" in vars(value)


def is_class(value: Any) -> bool:
    return is_part(value) and bool(vars(value)["is_class"])


def _part(function: Callable[..., Any], *args: Any) -> Text:
    found = Text(function, *args)
    vars(found).update(is_class=function is type, key=(active().site, function))
    return found


def class_of(error: Any) -> Any:
    return _part(type, error) if is_stand_in(error) else type(error)


def leaves_to_run(owner: Any, name: str) -> bool:
    return is_part(owner) or (is_stand_in(owner) and name not in _OWN and name not in vars(owner))


def attribute(owner: Any, name: str, *default: Any) -> Text:
    return _part(type, owner) if name == "__class__" else _part(getattr, owner, name, *default)


def asked(test: Callable[..., bool], *args: Any) -> Any:
    """What a test gives in each run, for the real exception."""
    return effects.host_call(test, args, result_like=False)
