"""Operations that may fail at run time, where a handler is waiting for that."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from lazytensor.capture.branches import branch, unless
from lazytensor.capture.raising import is_awaited
from lazytensor.capture.session import active
from lazytensor.errors import user_line
from lazytensor.tensor.effects import Failure, failures_of


def attempt(action: Callable[[], Any], function: Any = None, args: Sequence[Any] = ()) -> Any:
    """Do one operation on Tensors, which stands for `function(*args)`."""
    session = active()
    if not session.handlers or session.handlers[-1] is None:
        return action()
    if (
        session.known_failure
        and len(session.handlers) == 1
        and f"({user_line()})" not in session.known_failure
    ):
        return action()
    session.handlers.append(None)
    try:
        with session.journal.region():
            failures = failures_of(action, lambda kind: is_awaited(session, kind, 1), function, args)
    finally:
        session.handlers.pop()
    raise_where(failures)
    return unless(session.unwinding, action) if failures else action()


def raise_where(failures: Sequence[Failure]) -> None:
    for failure in failures:
        branch(failure.happens, functools.partial(_throw, failure.error), lambda: None)


def _throw(error: BaseException) -> NoReturn:
    raise error
