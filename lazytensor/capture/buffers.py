"""Memory that is no NumPy array's own, as of a bytearray, a map or a C library, which host calls can fill."""

from __future__ import annotations

import array
from collections.abc import Sequence
from typing import Any

import numpy as np

from lazytensor.capture import native, sharing
from lazytensor.capture.arrays import base_of
from lazytensor.capture.callables import package_of
from lazytensor.capture.plain import Handle
from lazytensor.capture.session import Session
from lazytensor.errors import LazyTensorError, user_line

C_CALLERS = ("ctypes", "cffi_backend", "f2py")


def is_buffer(value: Any) -> bool:
    shown = None if isinstance(value, np.ndarray | np.generic) else sharing.memory(value)
    return shown is not None and shown.flags.writeable


def is_c_type(kind: type) -> bool:
    """The classes of ctypes' structures and arrays claim to be the user's."""
    return any(package_of(base) == "ctypes" for base in kind.__mro__)


def is_borrowed(value: Any) -> bool:
    """Whether it is an array on such memory."""
    if not isinstance(value, np.ndarray):
        return False
    return not (whole := base_of(value)).flags.owndata and not isinstance(whole.base, bytes | np.ndarray)


def behind(value: Any) -> list[Any]:
    """The buffers that a call may fill through this argument, as through a pointer."""
    value = value.example if type(value) is Handle else value
    value = value._obj if type(value).__name__ == "CArgObject" else value  # from `byref`
    parts = sharing.reached(value) if is_c_type(type(value)) else [value]
    return [
        x for x in parts if isinstance(x, bytearray | array.array) or (is_c_type(type(x)) and is_buffer(x))
    ]


def put_back(buffer: Any, contents: bytes) -> None:
    if isinstance(buffer, array.array):
        buffer[:] = array.array(buffer.typecode, contents)
    elif isinstance(buffer, bytearray):
        buffer[:] = contents
    else:
        sharing.memory(buffer)[:] = np.frombuffer(contents, np.uint8)


def renew(session: Session, name: str, given: Sequence[Any], written: Sequence[Any]) -> None:
    """All runs would share a buffer that the trace has made. Start again with each making its own."""
    for value in [x for x in given if not session.is_outer(x) and is_buffer(x)]:
        if site := session.makers.get(id(value)):
            native.leave_to_host(site)
        if any(value is x for x in written):
            raise LazyTensorError(
                f"{user_line()}: {name} is a host call, and cannot change this {type(value).__name__}, which "
                "the function has made. Give it a NumPy array"
            )
