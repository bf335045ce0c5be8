"""The user's code and state that a logger or `print` leads to. They must see the writes before each line."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from types import FunctionType, MethodType
from typing import Any

from lazytensor.capture.callables import Kind, kind_of
from lazytensor.capture.exposure import is_users_own
from lazytensor.capture.session import Session


def of_call(session: Session, function: Any, package: str, given: Mapping[Any, Any]) -> list[Any]:
    """`given` has its arguments, by position or name."""
    if function is print and given.get("file") is None:
        return _guarded(session, _of_stream, sys)
    if package != "logging":
        return []
    logging = sys.modules["logging"]
    is_method = isinstance(given.get(0), logging.Logger | logging.LoggerAdapter)
    return _guarded(session, _of_logger, given[0] if is_method else logging.root)


def _guarded(session: Session, find: Callable[[Any], list[Any]], owner: Any) -> list[Any]:
    guards, found = session.outer.guards, find(owner)
    identities = "".join(f"id({guards.constant(x)}), " for x in found)
    guards.require(f"[*map(id, {guards.constant(find)}({guards.constant(owner)}))] == [{identities}]")
    return found


def _of_stream(module: Any) -> list[Any]:
    return [module.stdout] * _is_users(module.stdout)


def _of_logger(logger: Any) -> list[Any]:
    extras, parts = [], [sys.modules["logging"].getLogRecordFactory()]
    while hasattr(logger, "extra") and hasattr(logger, "logger"):
        extras += [logger.extra] * (logger.extra is not None)
        logger = logger.logger
    parts += logger.filters
    while logger:
        for handler in logger.handlers:
            parts += handler, handler.formatter, getattr(handler, "stream", None), *handler.filters
        logger = logger.propagate and logger.parent
    return [*extras, *filter(_is_users, parts)]


def _is_users(part: Any) -> bool:
    return kind_of(part) is Kind.WALKED if type(part) in (FunctionType, MethodType) else is_users_own(part)
