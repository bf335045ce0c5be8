"""Strings that are made from traced values, and so only when the program runs."""

from __future__ import annotations

import collections
import functools
import inspect
import operator
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from lazytensor import tree
from lazytensor.capture import classes, foreign, host, native, widening
from lazytensor.capture.branches import definite, distributed
from lazytensor.capture.callables import is_users, module_of
from lazytensor.capture.exposure import is_installed_class
from lazytensor.capture.plain import Plain
from lazytensor.capture.reaching import Reach
from lazytensor.capture.session import active
from lazytensor.capture.values import ATOMS, Block, Choice, Substitute
from lazytensor.tensor import effects
from lazytensor.tensor.deferred import taken_apart
from lazytensor.tensor.effects import Text
from lazytensor.tensor.tensor import Tensor

_METHODS = {str: ("__str__", "__repr__"), repr: ("__repr__",), format: ("__format__",)}


@distributed
def text(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """What `str`, `repr`, `format`, `%` or a method of strings gives."""
    if not kwargs and all(type(x) in ATOMS for x in args):
        return function(*args)
    with active().discarding(None):  # a `print` drops its result, but needs this one
        return _text(function, args, kwargs)


def _text(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    session = active()
    if function in _METHODS and args:
        value = shown(args[0])
        if type(value) is collections.deque and not args[1:] and not kwargs:
            return text(_of_deque, (session.made(list(value)), value.maxlen), {})
        for name in _METHODS[function]:
            if (method := classes.special(value, name)) and not _is_generated(method):
                return session.call(method, args[1:] or ("",) * (function is format), {})
            if method or classes.inherits(value, name):
                break
        if function is format and args[1:] in ((), ("",)) and classes.special(value, "__str__"):
            return text(str, (value,), {})
    if not _shows_floats(function, args):
        fields = args[1] if function is operator.mod and type(args[1]) is tuple else ()
        by_kind = function is not repr and not (
            args and isinstance(args[0], str) and re.search("[%!][ra]", args[0])
        )
        widening.reveal(*(fields or args), *kwargs.values(), by_kind=by_kind)
    (within := Plain(keeps=True)).of((args, kwargs) if session.has_blocks else ())
    if any(type(x) is Block and isinstance(x.length, Tensor) for x in within.merged):
        return host.call(function, args, kwargs)
    plain = Plain()
    if function is operator.mod and type(args[1]) is tuple:
        args = args[0], tuple(map(shown, args[1]))
    args, kwargs = plain.of(tuple(map(shown, args))), {key: plain.of(x) for key, x in kwargs.items()}
    objects = [*plain.objects, *filter(_is_object, plain.functions)]
    if plain.has_handles or any(map(_has_librarys_base, filter(session.is_outer, objects))):
        return host.call(function, args, kwargs)
    if plain.foreign and not (plain.has_tensors or plain.has_text):
        return foreign.call(function, args, kwargs)
    if any(isinstance(x, Substitute) for x in args):
        function = functools.partial(_of_originals, function)
    reach = Reach(objects, everything=True)
    is_hidden = any(session.is_outer(x) and _is_object(x) and not isinstance(x, type) for x in reach.impure)
    if is_hidden or reach.has_run_time_values:  # only the run can show those
        return host.call(function, args, kwargs)
    found = native.run(reach, lambda: effects.text(session.ambient.kept(function), *args, **kwargs))
    if isinstance(found, Text):
        vars(found)["key"] = session.site, session.steps, _wording((args, tuple(kwargs.items())))
    elif reach.arrays or np.ndarray in map(type, tree.leaves((args, kwargs))):
        session.ambient.guard_print_options(session.outer.guards)
    return found


def _of_originals(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return function(*[x.original() if isinstance(x, Substitute) else x for x in args], **kwargs)


def _of_deque(items: list[Any], limit: int | None) -> str:
    return repr(collections.deque(items, limit))


def _has_librarys_base(value: Any) -> bool:
    """Whether showing it may run any part of an installed package."""
    return any(is_users(kind) and is_installed_class(kind) for kind in type(value).__mro__)


def _is_object(callee: Any) -> bool:
    return not inspect.isroutine(callee)


def shown(value: Any) -> Any:
    """As `definite`, but a Choice among numbers is made at run time, so that many cost no branches."""
    return chosen(value) if widening.is_among_numbers(value := active().present(value)) else definite(value)


def chosen(value: Choice) -> Text:
    found = Text(operator.getitem, value.options, value.index)
    vars(found)["key"] = active().site, active().steps
    return found


def _shows_floats(function: Callable[..., Any], args: tuple[Any, ...]) -> bool:
    """Whether it writes each number as a float, whatever its type."""
    if function is format:
        return len(args) == 2 and isinstance(args[1], str) and args[1].endswith(tuple("eEfFgG%"))
    if function is operator.mod and isinstance(args[0], str):
        return set(re.findall(r"%[^a-zA-Z%(]*(.)", args[0])) <= set("eEfFgGdi%")
    return False


def _is_generated(method: Any) -> bool:
    """As those of a dataclass or a named tuple are."""
    function = inspect.unwrap(method.__func__)
    return function.__code__.co_filename == "<string>" or (
        module_of(function) == "collections" and isinstance(method.__self__, tuple)
    )


def _wording(value: Any) -> Any:
    if isinstance(value, Text):
        return vars(value).get("key", id(value))
    if isinstance(value, Tensor) or (taken := taken_apart(value)) is None:
        return repr(value)
    return type(value), tuple(value) if isinstance(value, dict) else (), tuple(map(_wording, taken[0]))
