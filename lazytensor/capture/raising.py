"""An exception that tracing meets on a path which may not run. It is raised, or handled, when that does."""

from __future__ import annotations

import dis
import operator
import re
import traceback
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from lazytensor import tree
from lazytensor.capture import unread
from lazytensor.capture.definitions import is_line
from lazytensor.capture.session import Session
from lazytensor.capture.values import CONSTANTS, DEAD, Unreachable
from lazytensor.errors import Refusal, is_ours
from lazytensor.tensor import effects
from lazytensor.tensor.tensor import Tensor

# They say something of the trace, and nothing of the program.
OF_THE_TRACE = (Refusal, RecursionError, MemoryError)
CLEAN_UP = (Exception,)  # among the handlers, a clean-up that a failure waits for
_STAND_INS = re.compile(r"\b(Tensor|Handle|Choice|Block|Walked)\b")


def is_programs(session: Session, error: BaseException) -> bool:
    """Whether Python would raise it here too, as it would anything that a `raise` or `sys.exit` names."""
    if error is session.raised and not isinstance(error, Refusal):
        return True
    return isinstance(error, Exception) and not isinstance(error, OF_THE_TRACE)


def can_be_caught(session: Session, error: BaseException) -> bool:
    return is_programs(session, error) and (error is session.raised or not _is_accident(error))


def _is_accident(error: BaseException) -> bool:
    """Whether it comes of a stand-in for the user's value, or of a bug of ours, and so not of the program."""
    if (last := error.__traceback__) is None:
        return False
    while last.tb_next:
        last = last.tb_next
    if is_ours(last.tb_frame):
        operation = dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]]
        if isinstance(error, AssertionError) or operation.startswith(("LOAD_", "STORE_ATTR")):
            return True
        if operation == "RAISE_VARARGS":  # as NumPy or Python would
            return False
        if type(error) is AttributeError and "lazytensor.capture" not in last.tb_frame.f_globals["__name__"]:
            return True  # only the walker reads attributes for the user
    return isinstance(error, TypeError | AttributeError) and bool(_STAND_INS.search(str(error)))


def raises(session: Session, action: Callable[[], Any], only_explicit: bool = False) -> bool:
    """Do `action`, and tell whether it ends the run with an exception."""
    try:
        action()
    except Unreachable:
        return session.unwinding.get() is not True
    except BaseException as error:
        if not is_programs(session, error) or (only_explicit and error is not session.raised):
            raise
        return defer(session, error)
    return False


def defer(session: Session, error: BaseException) -> bool:
    """Raise `error` at run time, or leave it pending if a handler or the call's effects must come first."""
    line, is_handled = _line_of(error), is_awaited(session, type(error)) and can_be_caught(session, error)
    error.__traceback__ = None
    can_wait = error is session.raised and None not in session.handlers
    if is_handled or (
        can_wait and (session.clean_ups or session.has_visible_writes() or holds_objects(error))
    ):
        session.journal.write(session.pending, error)
        session.journal.write(session.unwinding, True)
        if (frame := session.position[0]) is not None:
            frame.set_flags(frame.flags, DEAD)
        return False
    unread.check_so_far(session)
    line(effects.raise_error, error, error.__cause__)
    return True


def holds_objects(error: BaseException) -> bool:
    """Whether it holds what only the epilogue can make for each run, such as a host call's result."""
    leaves = tree.leaves((error.args, vars(error)))
    return not all(isinstance(x, (*CONSTANTS, np.ndarray, np.generic, Tensor, effects.Text)) for x in leaves)


def _line_of(error: BaseException) -> Callable[..., Any]:
    """What calls a function from the innermost of the user's lines that `error` has passed."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__) if is_line(frame.f_code)]
    return FunctionType(frames[-1].f_code, frames[-1].f_globals) if frames else operator.call


def is_awaited(session: Session, kind: type, skip: int = 0) -> bool:
    """Whether a handler around the running code would catch this."""
    for classes in session.handlers[::-1][skip:]:
        if classes is None:
            return False
        if issubclass(kind, classes):
            return True
    return False
