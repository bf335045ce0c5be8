"""Reading the arguments that SciPy's functions share, and declining those that have no rule here."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from lazytensor import numpy as xp
from lazytensor.errors import NoRuleError, user_line
from lazytensor.graph.dtypes import Array, is_inexact
from lazytensor.graph.shapes import is_static
from lazytensor.numpy.checks import required
from lazytensor.tensor.arguments import tensor
from lazytensor.tensor.evaluation import peek
from lazytensor.tensor.history import DATA, history_of
from lazytensor.tensor.tensor import Tensor, is_known, node_of


def decline(case: str) -> NoReturn:
    """Leave this call to SciPy, on the host. It must come before any write or effect."""
    raise NoRuleError(f"{user_line()}: lazytensor has no rule for {case}")


def only(keyword: str, value: Any, *allowed: Any) -> None:
    """Decline the call unless the keyword has one of these values."""
    if isinstance(value, Tensor | np.ndarray) or value not in allowed:
        decline(f"{keyword}={value!r}")


def rank(value: Any) -> int:
    """`np.ndim`, also of a list that holds Tensors."""
    return 1 + max(map(rank, value[:1]), default=0) if isinstance(value, list | tuple) else np.ndim(value)


def known(value: Any) -> Array | None:
    """An array-like's value, if Python can read it while tracing."""
    if isinstance(value, Tensor):
        # A gradient may be taken by lazy floats, so their values must not decide the graph's form.
        is_variable = is_inexact(value.dtype) and history_of(node_of(value)).depends_on & DATA
        return peek(value) if is_known(value) and not is_variable else None
    if isinstance(value, list | tuple):
        parts = [known(part) for part in value]
        return None if any(part is None for part in parts) else np.array(parts)
    return np.asarray(value)


def whole(value: Any) -> int:
    """An integer that shapes the program, and so must be known while tracing."""
    found = known(value)
    if found is None or found.shape or found.dtype.kind not in "iub":
        decline("a count that is not a known integer")
    return int(found)


def sized(value: Any) -> Tensor:
    """An array that has axes, each of a fixed size that is not 0."""
    x = tensor(value)
    if not x.shape or not is_static(x.shape) or 0 in x.shape:
        decline(f"an array of shape {x.shape}")
    return x


def finite(x: Tensor) -> Tensor:
    """With the test that SciPy calls `check_finite`."""
    return required(x, xp.all(xp.isfinite(x)), ValueError, "array must not contain infs or NaNs")
