"""Letting Python handle signals, such as Ctrl-C, from inside a compiled loop."""

import functools
import threading
from typing import Any

from lazytensor.runtime.library import ffi

_raised: list[BaseException] = []


def poll_address() -> int:
    """A C function that runs pending handlers and says whether one raised. Only the main thread has one."""
    if threading.current_thread() is not threading.main_thread():
        return 0
    return int(ffi.cast("intptr_t", _callback()))


def raised() -> BaseException:
    """What the handler raised, once the function has said that one did."""
    return _raised.pop()


@functools.cache
def _callback() -> Any:
    def keep(kind: type, error: BaseException, traceback: object) -> None:
        _raised.append(error)

    # Entering any Python function is enough to run the handlers.
    return ffi.callback("int(void)", lambda: 0, error=1, onerror=keep)
