"""Printing, logging, warnings, error modes, exits, and reports of the exception being handled."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import operator
import sys
import traceback
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from lazytensor.capture import host, texts
from lazytensor.capture.ambient import SETTINGS
from lazytensor.capture.branches import definite
from lazytensor.capture.callables import rule
from lazytensor.capture.session import active
from lazytensor.capture.values import UNBOUND, Choice, Substitute
from lazytensor.error_state import raised_errors
from lazytensor.errors import LazyTensorError, user_line
from lazytensor.tensor import effects
from lazytensor.tensor.deferred import exception_like


@rule(print)
def _print(*args: Any, **kwargs: Any) -> None:
    host.call(print, list(map(_printed_as, args)), kwargs, discards=True)


def _printed_as(value: Any) -> Any:
    """The run chooses among each argument's texts, so that several cost no nest of branches."""
    if type(active().present(value)) is not Choice and type(definite(value)) in (list, np.ndarray):
        return value
    found = texts.text(str, (value,), {})
    return texts.chosen(found) if type(found) is Choice else found


def _logged(function: Any, /, *args: Any, **kwargs: Any) -> None:
    given = [texts.text(str, (x,), {}) if isinstance(x, Substitute) else x for x in map(definite, args)]
    host.call(function, given, kwargs, discards=True, from_line=True)


def _handled() -> BaseException | None:
    """The exception of the `except` clause being walked, without the walker's traceback."""
    error = active().handled[-1] if active().handled else None
    return error and exception_like(type(error), error.args, vars(error))


def _of_handled(own: Any, given_one: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    error = _handled()
    return given_one(error, *args, **kwargs) if error else host.call(own, args, kwargs)


def _formatted(error: BaseException, *_: Any, **__: Any) -> Any:
    return effects.text(lambda error: "".join(traceback.format_exception(error)), error)


def _printed(error: BaseException, limit: Any = None, file: Any = None, chain: bool = True) -> None:
    host.call(traceback.print_exception, (error,), {"file": file}, discards=True)


for _own, _given_one in (
    (sys.exception, lambda error: error),
    (sys.exc_info, lambda error: (type(error), error, None)),
    (traceback.format_exc, _formatted),
    (traceback.print_exc, _printed),
):
    rule(_own)(functools.partial(_of_handled, _own, _given_one))


def _log(path: str, *args: Any, **kwargs: Any) -> None:
    if kwargs.get("exc_info", path.endswith("exception")) is True and (error := _handled()):
        kwargs["exc_info"] = error
    _logged(operator.attrgetter(path)(sys.modules["logging"]), *args, **kwargs)


for _name in ("debug", "info", "warning", "error", "exception", "critical", "log"):
    for _path in (_name, f"Logger.{_name}", f"LoggerAdapter.{_name}"):
        rule(f"logging.{_path}")(functools.partial(_log, _path))
rule(warnings.warn)(functools.partial(_logged, warnings.warn))


@rule(warnings.catch_warnings, warnings.simplefilter, warnings.filterwarnings)
def _filtered(action: str | None = None, *_: Any, record: bool = False, **__: Any) -> Any:
    """Filters apply to host calls, and cannot change which way the compiled code goes."""
    if action == "error" or record:
        raise LazyTensorError(
            f"{user_line()}: compiled code cannot record warnings or turn them into errors. Do that around "
            'the call. For NaN and overflow, use np.errstate(all="raise")'
        )
    active().ambient.sets_filters = True
    return NotImplemented


@rule(np.geterr)
def _geterr() -> Any:
    active().ambient.guard_modes(active().outer.guards)
    return active().made(np.geterr())


@rule(np.seterr)
def _seterr(*args: Any, **kwargs: Any) -> Any:
    session, old, raised = active(), _geterr(), raised_errors()
    np.seterr(*args, **kwargs)
    if session.journal.regions and raised_errors() != raised:
        np.seterr(**old)
        raise LazyTensorError(
            f"{user_line()}: in a compiled loop or branch, np.seterr cannot change what raises. Write "
            "`with np.errstate(...)`"
        )
    if old == (ambient := session.ambient).modes:  # else the end of an `np.errstate` will undo it
        ambient.modes, place = np.geterr(), session.outer.shadows.attribute(SETTINGS, "seterr")
        place.get()
        session.write(
            place, UNBOUND if ambient.modes == ambient.first_modes else tuple(ambient.modes.items())
        )
    return old


@rule(
    contextvars.ContextVar.reset, *[f"unittest.mock.{x}" for x in ("patch", "_patch_object", "_patch_dict")]
)
def _temporary(*_: Any, **__: Any) -> None:
    """A host call would make it unseen by the trace, and its trial would make it twice."""
    raise LazyTensorError(
        f"{user_line()}: compiled code cannot make this change and undo it. Do that around the call"
    )


@rule(sys.exit)
def _exit(*status: Any) -> None:
    active().raised = error = SystemExit(*status)
    raise error


@rule("logging.getLogger")
def _logger(name: str | None = None) -> Any:
    return active().outer.rooted(sys.modules["logging"].getLogger(name), "the logger")


for _function in (contextlib.redirect_stdout, contextlib.redirect_stderr):
    rule(_function)(lambda target, function=_function: host.call(function, (target,), {}))
