"""Which floating-point errors `np.errstate` asks to raise, and the lines that are traced while it does."""

import itertools
import sys
import threading
from collections.abc import Callable
from types import FrameType

import numpy as np

from lazytensor.errors import LIBRARY_FOLDERS, Origin

Errors = frozenset[str]  # of "divide", "over" and "invalid". An underflow makes no NaN or infinity

# An object that stays the same while the state does. `np.geterr` takes longer than a whole warm call.
_variable = getattr(np._core.umath, "_extobj_contextvar", None)  # type: ignore[attr-defined]
numpy_state: Callable[[], object] = _variable.get if _variable else np.geterr

_last: tuple[object, Errors] = None, frozenset()


def raised_errors() -> Errors:
    global _last
    state, errors = _last
    if (now := numpy_state()) is not state:
        errors = frozenset(
            [name for name, mode in np.geterr().items() if mode == "raise" and name != "under"]
        )
        _last = now, errors
    return errors


QUIET = None if raised_errors() else numpy_state()  # the usual state, in which nothing raises


class CheckedOrigin(Origin):
    """The line of one call of the package, whose results are checked. Every rewrite keeps a node's origin."""

    errors: Errors
    operation: int


class _Operation(threading.local):
    frame: FrameType | None = None  # held, so that no other gets its address
    number = 0


_operation, _numbers = _Operation(), itertools.count(1)


def checked_line() -> Origin | None:
    """As `user_line`, for a node that is made while errors raise."""
    frame = sys._getframe(2)  # past a dataclass's __init__, which is in no file
    called = frame = frame.f_back or frame
    while frame.f_code.co_filename.startswith(LIBRARY_FOLDERS):
        if frame.f_back is None:
            return None
        called, frame = frame, frame.f_back
    if called is not _operation.frame:
        _operation.frame, _operation.number = called, next(_numbers)
    origin = CheckedOrigin(frame.f_code.co_filename, frame.f_lineno)
    origin.errors, origin.operation = raised_errors(), _operation.number
    return origin


def end_operation() -> None:
    """Let go of the last call's variables."""
    _operation.frame = None
