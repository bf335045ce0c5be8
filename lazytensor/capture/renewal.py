"""An object that a trace has made but cannot take apart, such as a spline. Each call gives a new one."""

from __future__ import annotations

import copy
from collections.abc import Callable, KeysView
from typing import Any, NoReturn

from lazytensor.capture import sharing
from lazytensor.capture.session import Session
from lazytensor.errors import LazyTensorError, user_line
from lazytensor.tensor import versions
from lazytensor.tensor.streams import RandomSource
from lazytensor.tensor.tensor import Tensor

_IMMUTABLE = ("SuperLU",)  # which cannot be copied, and need not be


def of(session: Session, value: Any) -> Callable[[Any], Any]:
    """What makes it after each run."""
    is_fixed = isinstance(value, KeysView) or (callable(value) and not isinstance(value, type))
    if is_fixed or not session.journal.knows(value):
        return lambda run: value
    parts = list(sharing.reached(value))
    is_traced = any(type(x) is Tensor and versions.birth(x) >= session.start for x in parts)
    if is_traced or isinstance(value, type | RandomSource):
        _refuse(value)
    older = {id(x): x for x in parts if session.is_outer(x) or type(x).__name__ in _IMMUTABLE}
    try:
        copy.deepcopy(value, dict(older))
    except (TypeError, copy.Error):
        _refuse(value)
    return lambda run: copy.deepcopy(value, dict(older))


def _refuse(value: Any) -> NoReturn:
    name = f"the class {value.__name__}" if isinstance(value, type) else f"this {type(value).__name__}"
    raise LazyTensorError(
        f"{user_line()}: {name} cannot outlive the compiled function. Keep it outside, or make it there "
        "from the arrays that the function returns"
    )
