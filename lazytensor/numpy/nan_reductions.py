"""Reductions that skip NaN. Those that sort are in `quantiles`."""

import math
from collections.abc import Callable
from typing import Any

from lazytensor.errors import user_line
from lazytensor.graph.dtypes import is_inexact, real_dtype, supported
from lazytensor.numpy import elementwise, moments, reductions, ufuncs
from lazytensor.numpy.checks import required
from lazytensor.numpy.outputs import delivered
from lazytensor.tensor.arguments import Axes, tensor
from lazytensor.tensor.tensor import Tensor

__all__ = [
    "nanargmax", "nanargmin", "nancumprod", "nancumsum", "nanmax", "nanmean", "nanmin", "nanprod", "nanstd",
    "nansum", "nanvar",
]  # fmt: skip


def _filled(a: Any, value: float) -> Tensor:
    x = tensor(a)
    return elementwise.where(ufuncs.isnan(x), value, x) if is_inexact(x.dtype) else x


def _counted(x: Tensor, where: Any) -> Any:
    """The `where=` that leaves out NaN as well."""
    if not is_inexact(x.dtype):
        return where
    return ~ufuncs.isnan(x) if where is True else ~ufuncs.isnan(x) & where


def nansum(
    a: Any,
    axis: Axes = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Tensor:
    """`sum`, with NaN counted as 0."""
    return reductions.sum(_filled(a, 0), axis, dtype, out, keepdims, initial, where)


def nanprod(
    a: Any,
    axis: Axes = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Tensor:
    """`prod`, with NaN counted as 1."""
    return reductions.prod(_filled(a, 1), axis, dtype, out, keepdims, initial, where)


def nancumsum(a: Any, axis: int | None = None, dtype: Any = None, out: Any = None) -> Tensor:
    """`cumsum`, with NaN counted as 0."""
    return reductions.cumsum(_filled(a, 0), axis, dtype, out)


def nancumprod(a: Any, axis: int | None = None, dtype: Any = None, out: Any = None) -> Tensor:
    """`cumprod`, with NaN counted as 1."""
    return reductions.cumprod(_filled(a, 1), axis, dtype, out)


def _extreme(
    reduce: Callable[..., Tensor],
    worst: float,
    x: Tensor,
    axis: Axes,
    keepdims: bool,
    initial: Any,
    where: Any,
) -> Tensor:
    if not is_inexact(x.dtype):
        return reduce(x, axis, None, keepdims, initial, where)
    start = None if initial is None else _filled(initial, worst)
    found = reduce(_filled(x, worst), axis, None, keepdims, start, where)
    # In the dtype of x, this fold fills the same vectors as the other.
    marks = elementwise.astype(_counted(x, where), real_dtype(x.dtype))
    has_number = reductions.max(marks, axis, None, keepdims, 0) > 0
    if initial is not None:
        has_number = has_number | ~ufuncs.isnan(initial)
    return elementwise.where(has_number, found, math.nan)


def nanmax(
    a: Any, axis: Axes = None, out: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True
) -> Tensor:
    """The greatest element that is not NaN, or NaN if there is none."""
    return delivered(_extreme(reductions.max, -math.inf, tensor(a), axis, keepdims, initial, where), out)


def nanmin(
    a: Any, axis: Axes = None, out: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True
) -> Tensor:
    """The least element that is not NaN, or NaN if there is none."""
    return delivered(_extreme(reductions.min, math.inf, tensor(a), axis, keepdims, initial, where), out)


def _position(
    find: Callable[..., Tensor], worst: float, x: Tensor, axis: int | None, keepdims: bool
) -> Tensor:
    found = find(_filled(x, worst), axis, keepdims=keepdims)
    if not is_inexact(x.dtype):
        return found
    has_number = reductions.any(_counted(x, True), axis, None, keepdims)
    return required(found, has_number, ValueError, "All-NaN slice encountered")


def nanargmax(a: Any, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Tensor:
    """`argmax`, with NaN counted as -inf. A line of nothing but NaN raises."""
    return delivered(_position(reductions.argmax, -math.inf, tensor(a), axis, keepdims), out)


def nanargmin(a: Any, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Tensor:
    """`argmin`, with NaN counted as inf. A line of nothing but NaN raises."""
    return delivered(_position(reductions.argmin, math.inf, tensor(a), axis, keepdims), out)


def _check_dtype(x: Tensor, dtype: Any) -> None:
    if is_inexact(x.dtype) and dtype is not None and not is_inexact(supported(dtype)):
        raise TypeError(
            f"{user_line()}: an array of {x.dtype} needs an inexact dtype=, not {supported(dtype)}"
        )


def nanmean(
    a: Any,
    axis: Axes = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Tensor:
    """The `mean` of the elements that are not NaN."""
    x = tensor(a)
    _check_dtype(x, dtype)
    return moments.mean(x, axis, dtype, out, keepdims, where=_counted(x, where))


def _spread(name: str, measure: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def function(
        a: Any,
        axis: Axes = None,
        dtype: Any = None,
        out: Any = None,
        ddof: Any = 0,
        keepdims: bool = False,
        *,
        where: Any = True,
        mean: Any = None,
        correction: Any = None,
    ) -> Tensor:
        x = tensor(a)
        _check_dtype(x, dtype)
        where = _counted(x, where)
        found = measure(x, axis, dtype, None, ddof, keepdims, where=where, mean=mean, correction=correction)
        if is_inexact(x.dtype):
            has_freedom = reductions.sum(where, axis, keepdims=keepdims) > (
                ddof if correction is None else correction
            )
            found = elementwise.where(has_freedom, found, math.nan)
        return delivered(found, out)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"The `{measure.__name__}` of the elements that are not NaN."
    return function


nanvar = _spread("nanvar", moments.var)
nanstd = _spread("nanstd", moments.std)
