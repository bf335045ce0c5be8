"""The functions that are ufuncs in SciPy."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lazytensor.errors import NoRuleError, user_line
from lazytensor.graph import build
from lazytensor.graph.dtypes import FLOAT32, FLOAT64, DType, supported
from lazytensor.numpy import ufuncs
from lazytensor.numpy.arithmetic import composed
from lazytensor.numpy.elementwise import where
from lazytensor.tensor.arguments import Operand, promoted, python_kind
from lazytensor.tensor.tensor import Tensor, node_of

__all__ = [
    "digamma", "entr", "erf", "erfc", "expit", "gammaln", "log_expit", "log_ndtr", "logit", "ndtr", "psi",
    "xlog1py", "xlogy",
]  # fmt: skip


def real_float(name: str, given: Sequence[Operand], dtype: Any = None) -> DType:
    """The dtype that SciPy 1.17 computes in: integers of any width become float64."""
    found = promoted(given) if dtype is None else supported(dtype)
    if "c" in (found.kind, promoted(given).kind) or (dtype is not None and found.kind != "f"):
        raise NoRuleError(
            f"{user_line()}: lazytensor's {name} computes only in float32 and float64. For complex numbers, "
            "call SciPy's on NumPy arrays outside the traced code (x.numpy())"
        )
    return found if found == FLOAT32 else FLOAT64


def _ufunc(formula: Callable[..., Tensor], single_first: bool = False) -> Callable[..., Tensor]:
    def loop(given: Sequence[Operand], dtype: Any) -> list[DType]:
        found = real_float(formula.__name__, given, dtype)
        if dtype is not None:
            return [found] * len(given)
        # As in SciPy up to 1.17, any other operand chooses the double loop, even a Python number,
        # unless the function lists its single loop first.
        is_single = _fit_single(given) if single_first else all(promoted([x]) == FLOAT32 for x in given)
        return [FLOAT32 if is_single else FLOAT64] * len(given)

    return composed(formula, loop)


def _fit_single(given: Sequence[Operand]) -> bool:
    """Whether NumPy casts them all to float32. A Python number gives way only to its own kind or above."""
    dtypes = [promoted([x]) for x in given if not python_kind(x)]
    if not dtypes or not all(np.can_cast(dtype, FLOAT32) for dtype in dtypes):
        return False
    return bool(np.can_cast(promoted(given), FLOAT32)) or len(dtypes) == len(given)


def in_double(formula: Callable[..., Tensor], single_first: bool = False) -> Callable[..., Tensor]:
    """The ufunc for a formula that needs float64, and whose result is then rounded."""

    def rounded(*values: Tensor) -> Tensor:
        found = formula(*[Tensor(build.cast(node_of(x), FLOAT64)) for x in values])
        return Tensor(build.cast(node_of(found), values[0].dtype))

    return _ufunc(functools.wraps(formula)(rounded), single_first)


def single_first(formula: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """As `in_double`, where SciPy lists the float32 loop first, so that small integers choose it too."""
    return in_double(formula, single_first=True)


def _row(name: str, doc: str) -> Callable[..., Tensor]:
    """The function that is one row of the table of scalar operations."""

    def formula(x: Tensor) -> Tensor:
        return Tensor(build.apply(name, node_of(x)))

    formula.__name__, formula.__doc__ = name, doc
    return _ufunc(formula)


erf = _row("erf", "The error function.")
erfc = _row("erfc", "`1 - erf(x)`, accurate until it underflows.")
ndtr = _row("ndtr", "The standard normal distribution's probability of a value below `x`.")
log_ndtr = _row("log_ndtr", "`log(ndtr(x))`, also where `ndtr` underflows or rounds to 1.")
gammaln = _row("gammaln", "The logarithm of the size of the gamma function.")
digamma = psi = _row("digamma", "The derivative of `gammaln`.")
expit = _row("expit", "`1 / (1 + exp(-x))`. It and its derivatives are accurate in both tails.")
logit = _row("logit", "`log(x / (1 - x))`, the inverse of `expit`.")


@_ufunc
def log_expit(x: Tensor) -> Tensor:
    """`log(expit(x))`, also where `expit` underflows or rounds to 1."""
    return -ufuncs.logaddexp(-x, 0)


@_ufunc
def xlogy(x: Tensor, y: Tensor) -> Tensor:
    """`x * log(y)`, which is 0 where `x` is, unless `y` is NaN."""
    return _times(x, ufuncs.log(y), y)


@_ufunc
def xlog1py(x: Tensor, y: Tensor) -> Tensor:
    """`x * log1p(y)`, which is 0 where `x` is, unless `y` is NaN."""
    return _times(x, ufuncs.log1p(y), y)


@functools.partial(_ufunc, single_first=True)
def entr(x: Tensor) -> Tensor:
    """`-x * log(x)`, which is 0 at 0 and -inf below."""
    return where(x < 0, -math.inf, 0 - _times(x, ufuncs.log(x), x))


def _times(x: Tensor, logarithm: Tensor, y: Tensor) -> Tensor:
    # Unlike a `where` on x, this product keeps the slope by x at zero.
    return where(ufuncs.isnan(y), y, Tensor(build.apply("chain", node_of(x), node_of(logarithm))))
