"""Reading the arguments that SciPy's functions share, and declining those that have no rule here."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from lazytensor.errors import NoRuleError, user_line
from lazytensor.graph.dtypes import Array
from lazytensor.tensor.tensor import Tensor, is_known, peek


def decline(case: str) -> NoReturn:
    """Leave this call to SciPy, on the host. It must come before any write or effect."""
    raise NoRuleError(f"{user_line()}: lazytensor has no rule for {case}")


def only(keyword: str, value: Any, *allowed: Any) -> None:
    """Decline the call unless the keyword has one of these values."""
    if isinstance(value, Tensor | np.ndarray) or value not in allowed:
        decline(f"{keyword}={value!r}")


def known(value: Any) -> Array | None:
    """An array-like's value, if Python can read it while tracing."""
    if isinstance(value, Tensor):
        return peek(value) if is_known(value) else None
    if isinstance(value, list | tuple):
        parts = [known(part) for part in value]
        return None if any(part is None for part in parts) else np.array(parts)
    return np.asarray(value)
