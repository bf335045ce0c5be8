"""Operations that may fail at run time, where a handler is waiting for that."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from lazytensor.capture import unread
from lazytensor.capture.branches import branch, unless
from lazytensor.capture.raising import CLEAN_UP, is_awaited
from lazytensor.capture.session import active
from lazytensor.error_state import raised_errors
from lazytensor.errors import user_line
from lazytensor.tensor.effects import Failure, failures_of
from lazytensor.tensor.history import history_of, next_serial
from lazytensor.tensor.tensor import Tensor, held_node


def attempt(action: Callable[[], Any], function: Any = None, args: Sequence[Any] = ()) -> Any:
    """Do one operation on Tensors, which stands for `function(*args)`."""
    session = active()
    if raised_errors():
        action = functools.partial(_followed, action)
    if not session.handlers or session.handlers[-1] is None:
        return action()
    if (
        session.known_failure
        and len(session.handlers) == 1
        and f"({user_line()})" not in session.known_failure
    ):
        return action()
    if all(classes is CLEAN_UP for classes in session.handlers):  # Python's floats keep IEEE's values
        function = None
    session.handlers.append(None)
    try:
        with session.journal.region():
            failures = failures_of(action, lambda kind: is_awaited(session, kind, 1), function, args)
    finally:
        session.handlers.pop()
    raise_where(failures)
    return unless(session.unwinding, action) if failures else action()


def _followed(action: Callable[[], Any]) -> Any:
    """Under `np.errstate` any operation may raise, and must do so before a later effect."""
    start, found = next_serial(), action()
    node = held_node(found) if isinstance(found, Tensor) else None
    if node and node.dtype.kind in "fc" and history_of(node).serial >= start:
        unread.note(node)
    return found


def raise_where(failures: Sequence[Failure]) -> None:
    for failure in failures:
        branch(failure.happens, functools.partial(_throw, failure.error), lambda: None)


def _throw(error: BaseException) -> NoReturn:
    raise error
