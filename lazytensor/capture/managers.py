"""The context managers that a run enters by host calls. If it ends early, they are left all the same."""

from __future__ import annotations

import contextlib
import sys
import threading
from typing import Any

from lazytensor.capture import host, unread
from lazytensor.capture.plain import with_handles
from lazytensor.capture.session import Session
from lazytensor.tensor import effects, ordering

LOCKS = (type(threading.Lock()), type(threading.RLock()), threading.Condition, threading.Semaphore)


class _Entered(threading.local):
    def __init__(self) -> None:
        self.managers: list[Any] = []

    def add(self, manager: Any) -> None:
        self.managers.append(manager)

    def drop(self, manager: Any) -> None:
        """A generator's need not be the last."""
        del self.managers[max(at for at, x in enumerate(self.managers) if x is manager)]

    def leave(self, manager: Any, error: BaseException) -> None:
        self.drop(manager)
        manager.__exit__(type(error), error, None)

    def leave_all(self) -> None:
        if self.managers:
            managers, self.managers, stack = self.managers, [], contextlib.ExitStack()
            for manager in managers:
                stack.push(manager)
            stack.__exit__(*sys.exc_info())


def enter(session: Session, manager: Any, method: Any) -> Any:
    if isinstance(manager, LOCKS):  # which a trial would leave held, if tracing then failed
        return host.call(method, (), {}, discards=True) or True
    return session.call(method, (), {})


def note(session: Session, manager: Any) -> None:
    """Call this where it has been entered."""
    if session.entered is None:
        session.entered = _Entered()
        ordering.current().endings.insert(0, session.entered.leave_all)
    _step(session, session.entered.add, manager)


def leave(session: Session, manager: Any, method: Any, error: BaseException | None) -> None:
    if error is not None:
        _step(session, session.entered.leave, manager, error)
        return
    _step(session, session.entered.drop, manager)
    if isinstance(manager, LOCKS):
        host.call(method, (None, None, None), {}, discards=True)
    else:
        session.call(method, (None, None, None), {})


def _step(session: Session, function: Any, *args: Any) -> None:
    unread.check_so_far(session)  # a failure of the block comes before its end
    if not session.is_repeat:
        effects.host_call(with_handles(function, "value"), args, name="with")
