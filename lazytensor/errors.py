"""The project's own errors, and the user's line that they point to."""

import contextlib
import os
import sys
import threading
from types import FrameType
from typing import NamedTuple

import numpy as np

LIBRARY_FOLDERS = (
    os.path.dirname(__file__) + os.sep,
    os.path.dirname(np.__file__) + os.sep,
    contextlib.__file__,
)


class _Refusals(threading.local):
    made: list["Refusal"] | None = None  # while a function is traced


refusals = _Refusals()


class Refusal(Exception):
    """An error that plain NumPy would not have raised, so that no handler in traced code may swallow it."""

    def __init__(self, *args: object) -> None:
        super().__init__(*args)
        if refusals.made is not None:
            refusals.made.append(self)


class LazyTensorError(Refusal):
    """Something that lazytensor cannot do. The message says what to change."""


class InternalError(LazyTensorError):
    """A fault in lazytensor itself, caught before it could give a wrong result."""

    def __str__(self) -> str:
        return (
            f"{super().__str__()}. This is a bug in lazytensor: please report it. Meanwhile, "
            "LAZYTENSOR_BACKEND=numpy runs the program without kernels"
        )


class UnsupportedError(Refusal, TypeError):
    """A function, dtype, keyword or object that NumPy takes, and lazytensor does not."""


class NoRuleError(UnsupportedError):
    """A case of one of SciPy's functions that only SciPy can do, so that the call is made on the host."""


class MissingAttributeError(Refusal, AttributeError):
    """An attribute that NumPy's arrays have, and Tensors lack."""


class UnsupportedAttributeError(AttributeError, TypeError):
    """An AttributeError for `hasattr`, and the TypeError that unsupported NumPy functions give."""


class NamedSizeError(Refusal, ValueError):
    """Shapes that do not match, though they might once their named sizes have values."""


def is_ours(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] == "lazytensor"


class Origin(NamedTuple):
    """A line of the user's program."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{os.path.basename(self.file)}:{self.line}"


class NamedOrigin(Origin):
    """The line at which a node of the kind `op` was assigned to the variable `name`."""

    name: str
    op: str


def user_line(skip: int = 0) -> Origin | None:
    """The innermost line being run that belongs to neither lazytensor nor NumPy, `skip` frames up."""
    frame: FrameType | None = sys._getframe(1 + skip)
    while frame is not None:
        file = frame.f_code.co_filename
        if not file.startswith(LIBRARY_FOLDERS):
            return Origin(file, frame.f_lineno)
        frame = frame.f_back
    return None
