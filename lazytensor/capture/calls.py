"""A call of anything: by its row in the table, by walking it, while tracing, or at run time."""

from __future__ import annotations

import copy
import enum
import functools
import inspect
import operator
import random
import typing
from collections.abc import Sequence
from types import BuiltinFunctionType, CellType, FunctionType, MethodType, MethodWrapperType, ModuleType
from typing import Any

import numpy as np

from lazytensor.capture import (
    buffers,
    classes,
    copied,
    direct,
    foreign,
    functions,
    handles,
    host,
    picks,
    prelude,
)
from lazytensor.capture.branches import definite, distributed
from lazytensor.capture.callables import Kind, is_foreign, is_users, kind_of, module_of, rule_for
from lazytensor.capture.definitions import definition_of
from lazytensor.capture.plain import Handle, Plain, Symbolic, Walked
from lazytensor.capture.session import Session, active
from lazytensor.capture.values import UNBOUND
from lazytensor.errors import LazyTensorError, user_line
from lazytensor.tensor import effects
from lazytensor.tensor.host_calls import name_of
from lazytensor.tensor.tensor import Tensor

_UNDER_ERRSTATE = np.errstate()(len).__code__  # of every function that it decorates


@distributed
def call(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    session, function = active(), definite(function)
    if kwargs and kind_of(function) is not Kind.WALKED:
        _check_overwriting(session, function, args, kwargs)
    if (found := _by_rule(function, args, kwargs)) is not NotImplemented:
        return found
    if type(function) is np.ufunc or type(getattr(function, "__self__", None)) is Tensor:
        return direct.call(function, args, kwargs)
    if type(function) is functools.partial:
        return call(function.func, (*function.args, *args), function.keywords | kwargs)
    if type(function) is MethodType and is_foreign(function.__self__):
        return foreign.call(function, args, kwargs)
    if effects.is_draw(function):
        if (
            args
            and isinstance(getattr(function, "__self__", None), random.Random)
            and function.__name__ in picks.NAMES
        ):
            return picks.picked(definite(args[0]), lambda x: _draw(session, function, (x, *args[1:]), kwargs))
        return _draw(session, function, args, kwargs)
    if type(function) is FunctionType and {"dispatch", "registry"} <= vars(function).keys() and args:
        dispatch, given = vars(function)["dispatch"], call(type, args[:1], {})  # functools.singledispatch
        names = list(map(session.outer.guards.constant, (dispatch, given, found := dispatch(given))))
        session.outer.guards.require("{}({}) is {}".format(*names))
        return call(found, args, kwargs)
    target = getattr(function, "__func__", function) if type(function) is MethodType else function
    if getattr(target, "__code__", None) is _UNDER_ERRSTATE:
        cells = dict(zip(target.__code__.co_freevars, target.__closure__ or (), strict=True))
        manager, inner = session.made(copy.copy(cells["self"].cell_contents)), cells["func"].cell_contents
        args = args if target is function else (function.__self__, *args)
        return call(prelude.within, (manager, inner, args, kwargs), {})
    if type(function) is staticmethod:
        return call(function.__func__, args, kwargs)
    if isinstance(origin := typing.get_origin(function), type) and is_users(origin):  # as in `Box[float]()`
        return call(origin, args, kwargs)
    if type(function) is MethodType and type(function.__self__) is Handle:  # as ExitStack binds `__exit__`
        return handles.bound_method(function.__self__, function.__name__, *args, **kwargs)
    if isinstance(getattr(function, "__self__", None), Symbolic):
        return function(*args, **kwargs)
    kind = kind_of(target)
    maker = function.__self__ if type(function) is BuiltinFunctionType else function  # as of `from_buffer`
    if isinstance(maker, type) and buffers.is_c_type(maker):
        kind = Kind.HOST  # so that each run has its own
    if kind is Kind.PURE and target is not function and kind_of(function.__self__) is Kind.HOST:
        kind = Kind.HOST  # a method that it inherits
    if (
        type(function) is MethodType
        and (kind is Kind.WALKED or not isinstance(target, FunctionType))
        and kind is not Kind.HOST
    ):
        return call(target, (function.__self__, *args), kwargs)
    if kind is Kind.WALKED:
        if isinstance(function, FunctionType):
            return functions.call(function, args, kwargs)
        if isinstance(function, type):
            return _instance(session, function, args, kwargs)
        if method := classes.special(function, "__call__"):
            return call(method, args, kwargs)
    if type(function) is Handle:
        return host.call(operator.call, (function, *args), kwargs)
    if not callable(function):
        raise TypeError(f"{type(function).__name__!r} object is not callable")
    if kind is Kind.FOREIGN or is_foreign(getattr(function, "__self__", None)):
        return foreign.call(function, args, kwargs)
    if kind is Kind.OURS and (inner := getattr(function, "_walked_as", None)) is not None:
        return call(as_seen(session, inner), args, kwargs)
    if kind is Kind.OURS and getattr(function, "_is_private", False):
        return _transformed(session, function, args, kwargs)
    if isinstance(function, type) and issubclass(function, BaseException):
        return session.made(function(*[Plain(keeps=True).of(x) for x in args], **kwargs))
    if kind in (Kind.PURE, Kind.OURS):
        return direct.call(_walking_within(function), args, kwargs)
    if type(function) is MethodType and is_users(type(function.__self__)):  # it may call the user's methods
        return host.call(target, (function.__self__, *args), kwargs)
    return host.call(function, args, kwargs)


def _check_overwriting(session: Session, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
    """Whether SciPy leaves its result in an argument depends on the layout, which a trace does not keep."""
    if not any(name.startswith("overwrite_") and type(x) in (bool, int) and x for name, x in kwargs.items()):
        return
    arrays = [x for x in (*args, *kwargs.values()) if isinstance(x, Tensor | np.ndarray)]
    real = [found[1] if (found := session.original(x)) else x for x in arrays]
    is_sure = module_of(function) == "f2py" and any(type(x) is np.ndarray and np.isfortran(x) for x in real)
    if is_sure or (arrays and session.is_discarded):
        raise LazyTensorError(
            f"{user_line()}: compiled code gives {name_of(function)} only a copy to overwrite. Use its "
            "result, without overwrite_*"
        )


def _transformed(session: Session, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """A transform copies its arguments, so nothing may write to their containers while it runs."""
    before, held = session.frozen, dict[int, str]()
    kept = []  # so that no id is used again
    for name, value in (
        *zip(map(function._signature.name_of, range(len(args))), args, strict=True),
        *kwargs.items(),
    ):
        kept.append(plain := Plain(keeps=True, as_tree=True))
        plain.of(value)
        held |= {copied.identity(x): name for x in plain.containers()}
    session.frozen = before | held
    try:
        return direct.call(function, args, kwargs)
    finally:
        session.frozen = before


def as_seen(session: Session, function: Any) -> Any:
    """What stands for a function that one of our own wrappers holds."""
    return session.outer.objects.get(id(function), (function,))[-1]


def _by_rule(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if (found := rule_for(function)) is not None:
        return found(*args, **kwargs)
    if isinstance(function, BuiltinFunctionType | MethodWrapperType | MethodType):
        owner = function.__self__
        if isinstance(owner, ModuleType | type | None):
            return NotImplemented
        methods = (
            [function.__func__]
            if type(function) is MethodType
            else [vars(x).get(function.__name__) for x in type(owner).__mro__]
        )
        args = (owner, *args)
    else:
        methods, args = (
            [vars(type(function)).get("__call__")] if not isinstance(function, type) else [],
            (function, *args),
        )
    found = next(filter(None, map(rule_for, methods)), None)
    return found(*args, **kwargs) if found else NotImplemented


def _draw(session: Session, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if session.is_outer(generator := getattr(function, "__self__", None)):
        session.outer.pin(generator)
    session.is_repeatable = False
    session.draws += not isinstance(function, type) and not (
        function.__name__ == "default_rng" or session.journal.knows(generator)
    )
    if function.__name__ == "shuffle" and args and type(given := definite(args[0])) is list:
        return picks.shuffle(given, lambda x: _draw(session, function, (x, *args[1:]), kwargs))
    plain = Plain(stacks=not isinstance(generator, random.Random))
    args, kwargs = [plain.of(x) for x in args], {key: plain.of(x) for key, x in kwargs.items()}
    if plain.has_handles and (isinstance(function, type) or function.__name__ == "default_rng"):
        raise LazyTensorError(
            f"{user_line()}: compiled code can seed a generator only with numbers. Make it outside the "
            "function, or write np.random.default_rng([seed, k])"
        )
    if function.__name__ == "shuffle" and args:
        args[0] = session.target(args[0], True)
    if "out" in kwargs:
        kwargs["out"] = session.target(kwargs["out"], True)
    return session.made(effects.draw(function, args, kwargs))


def _instance(session: Session, kind: type, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if _is_plain_enum(kind) and len(args) == 1 and isinstance(definite(args[0]), Tensor):
        return call(prelude.member, (kind.__qualname__, tuple(kind), *args), {})  # type: ignore[arg-type]
    if type(kind).__call__ is not type.__call__:  # an enum's metaclass, or the like
        method = classes.special(kind, "__call__")
        return call(method, args, kwargs) if method else direct.call(kind, args, kwargs)
    if (finaliser := classes.lookup(kind.__mro__, "__del__", peeks=True)) is not UNBOUND and (
        kind_of(finaliser) is Kind.WALKED
    ):
        raise LazyTensorError(
            f"{user_line()}: compiled code would not call {kind.__name__}.__del__. Make this object outside "
            "the function, or clean up in a with statement"
        )
    new: Any = kind.__new__
    if isinstance(new, FunctionType) and kind_of(new) is not Kind.HOST and definition_of(new):
        found = call(new, (kind, *args), kwargs)
    else:
        found = session.run(new, kind) if new is object.__new__ else session.run(new, kind, *args, **kwargs)
        if not isinstance(found, tuple):
            session.journal.note_birth(found)
    initialise = classes.lookup(kind.__mro__, "__init__")
    if isinstance(found, kind) and initialise not in (UNBOUND, object.__init__):
        call(initialise, (found, *args), kwargs)
    return found


def _is_plain_enum(kind: Any) -> bool:
    """Whether it has no members but those that it lists, as a Flag has."""
    return (
        type(kind) is enum.EnumType
        and inspect.getattr_static(kind, "_missing_") is vars(enum.Enum)["_missing_"]
    )


def _walking_within(function: Any) -> Any:
    """A library's wrapper, around a walk of the user's function."""
    inner = vars(function).get("__wrapped__") if type(function) is FunctionType else None
    if inner is None or kind_of(inner) is not Kind.WALKED:
        return function
    cells = [
        CellType(Walked(inner)) if cell.cell_contents is inner else cell
        for cell in function.__closure__ or ()
    ]
    return FunctionType(function.__code__, function.__globals__, None, function.__defaults__, tuple(cells))
