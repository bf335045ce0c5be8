"""The elementwise functions that are not a single ufunc: selection, casts, clipping and rounding."""

import math
import operator
from typing import Any, overload

import numpy as np

from lazytensor.errors import user_line
from lazytensor.graph import build
from lazytensor.graph.dtypes import DType, supported
from lazytensor.numpy import ufuncs
from lazytensor.numpy.checks import required
from lazytensor.numpy.outputs import delivered, ufunc_result, ufunc_results
from lazytensor.numpy.promotion import truth
from lazytensor.numpy.searching import nonzero
from lazytensor.numpy.views import in_f_order
from lazytensor.tensor.aliasing import in_c_order, never_scalar, scalar_if_0d, view_of
from lazytensor.tensor.arguments import (
    check_cast,
    distinct,
    node_as,
    operands,
    promoted,
    require,
    tensor,
    warn_if_imaginary_is_lost,
)
from lazytensor.tensor.arrays import check_device
from lazytensor.tensor.tensor import Tensor, is_scalar, is_weak, node_of, tensor_like

__all__ = [
    "angle", "around", "astype", "clip", "conj", "conjugate", "copy", "divmod", "imag", "iscomplex",
    "iscomplexobj", "isreal", "isrealobj", "real", "round", "where",
]  # fmt: skip


@overload
def where(condition: Any, /) -> tuple[Tensor, ...]: ...
@overload
def where(condition: Any, x: Any, y: Any, /) -> Tensor: ...
def where(condition: Any, x: Any = None, y: Any = None, /) -> Tensor | tuple[Tensor, ...]:
    """`x` where `condition` holds and `y` elsewhere. Without them, `nonzero(condition)`."""
    if x is None and y is None:
        return nonzero(condition)
    if x is None or y is None:
        raise ValueError(f"{user_line()}: either both or neither of x and y should be given")
    given = operands((condition, x, y))
    dtype = promoted(given[1:])
    choices = [node_as(choice, dtype, given) for choice in given[1:]]
    return never_scalar(Tensor(build.apply("where", truth(given[0], given), *choices)))


def astype(
    x: Any, /, dtype: Any, *, casting: Any = "unsafe", copy: bool = True, device: Any = None
) -> Tensor:
    """The elements converted to `dtype`. With `copy=False`, `x` itself if it has that dtype.

    With `casting="same_value"`, computing it raises `ValueError` if an element would change.
    """
    check_device(device)
    source, dtype = tensor(x), supported(dtype)
    if casting == "same_value":
        source = _unchanged_as(source, dtype)
    else:
        check_cast(source.dtype, dtype, casting)
    warn_if_imaginary_is_lost(source.dtype, dtype)
    if not copy and source.dtype == dtype and not is_weak(source):
        return source
    result = distinct(build.cast(node_of(source), dtype), source)
    return scalar_if_0d(result) if is_scalar(source) else never_scalar(result)


def _unchanged_as(x: Tensor, dtype: DType) -> Tensor:
    """`x`, which raises when it is computed if an element has another value in `dtype`."""
    if dtype.kind == "b" or x.dtype == dtype:  # NumPy lets any number become a bool
        return x
    holds = _is_exact(x.real, np.empty(0, dtype).real.dtype)
    if x.dtype.kind == "c":
        holds = holds & (_is_exact(x.imag, np.finfo(dtype).dtype) if dtype.kind == "c" else x.imag == 0)
    message = f"could not cast 'same_value' from {x.dtype} to {dtype}: an element would change"
    checked = required(x, holds, ValueError, message)
    return scalar_if_0d(checked) if is_scalar(x) else checked


def _is_exact(x: Tensor, dtype: DType) -> Tensor:
    """Which real elements `dtype` can hold. A cast out of an integer's range may wrap or stick at its end."""
    converted = Tensor(build.cast(node_of(x), dtype))
    returns: Tensor = Tensor(build.cast(node_of(converted), x.dtype)) == x
    if x.dtype.kind == dtype.kind == "f":
        return where(x != x, True, returns)
    for values, other in ((x, dtype), (converted, x.dtype)):
        if other.kind in "iu" and values.dtype.kind != "b":
            returns = returns & (values >= np.iinfo(other).min) & (values < np.iinfo(other).max + 1)
    return returns


def copy(a: Any, order: str | None = "K", subok: bool = False) -> Tensor:
    """The same values as another variable."""
    require("copy", "order", order, "K", "A", "C", "F", None)
    if order == "F":
        return in_f_order(tensor(a))
    result = Tensor(build.apply("copy", node_of(tensor(a))))
    return in_c_order(result) if order == "C" else never_scalar(result)


def clip(
    a: Any,
    min: Any = None,
    max: Any = None,
    out: Any = None,
    *,
    a_min: Any = None,
    a_max: Any = None,
    dtype: Any = None,
    **keywords: Any,
) -> Tensor:
    """Each element limited to the interval from `min` to `max`. Either may be None."""
    if (a_min is not None and min is not None) or (a_max is not None and max is not None):
        raise ValueError(f"{user_line()}: clip was given a bound twice: pass a_min and a_max, or min and max")
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    if dtype is not None:
        casting = keywords.get("casting", "same_kind")
        a = astype(a, dtype, casting=casting)
        low, high = (
            x if x is None or type(x) is int else astype(x, dtype, casting=casting) for x in (low, high)
        )
    return ufunc_result("clip", _clipped(tensor(a), low, high), out, keywords)


def _clipped(x: Tensor, low: Any, high: Any) -> Tensor:
    if x.dtype.kind in "iu":
        limits = np.iinfo(x.dtype)
        low = None if type(low) is int and low <= limits.min else low
        high = None if type(high) is int and high >= limits.max else high
    x = copy(x) if is_weak(x) else x
    if low is None:
        return copy(x) if high is None else ufuncs.minimum(x, high)
    if high is None:
        return ufuncs.maximum(x, low)
    given = operands((x, low, high))
    dtype = promoted(given)
    value, least, most = (node_as(operand, dtype, given) for operand in given)
    # A tie goes to the second operand, and NumPy leaves the sign of a zero that is on a bound.
    return Tensor(build.apply("minimum", most, build.apply("maximum", least, value)))


def round(a: Any, decimals: int = 0, out: Any = None) -> Tensor:
    """Each element rounded to `decimals` places, ties to even."""
    return delivered(_rounded(tensor(a), operator.index(decimals)), out)


def _rounded(x: Tensor, decimals: int) -> Tensor:
    if x.dtype.kind == "c":
        return Tensor(
            build.apply("complex", *[node_of(_rounded(part, decimals)) for part in (real(x), imag(x))])
        )
    if x.dtype.kind in "iu" and decimals >= 0:
        return copy(x)
    if decimals == 0:
        return ufuncs.rint(x)
    if x.dtype.kind == "b":
        raise TypeError(
            f"{user_line()}: cannot round a bool array to decimals: cast it first, as in x.astype(np.float64)"
        )
    # Multiplied up as NumPy does, which rounds differently from 10.0**n. Past 1e308 it stays infinite.
    scale = math.prod([10.0] * min(abs(decimals), 309))
    rounded = ufuncs.rint(x * scale) / scale if decimals > 0 else ufuncs.rint(x / scale) * scale
    return astype(rounded, x.dtype, copy=False)


around = round


def divmod(
    x1: Any,
    x2: Any,
    out1: Any = None,
    out2: Any = None,
    /,
    *,
    out: Any = None,
    dtype: Any = None,
    **keywords: Any,
) -> tuple[Tensor, Tensor]:
    """The floored quotient and the remainder."""
    given = operands((x1, x2))
    results = ufuncs.floor_divide(*given, dtype=dtype), ufuncs.remainder(*given, dtype=dtype)
    return ufunc_results("divmod", results, (out1, out2) if out is None else out, keywords)


def real(val: Any) -> Tensor:
    """The real part: a real array's own values."""
    x = tensor(val)
    return view_of(
        x, build.real(node_of(x)), lambda z, part: build.apply("complex", part, build.imag(z)), np.real
    )


def imag(val: Any) -> Tensor:
    """The imaginary part: zeros for a real array."""
    x = tensor(val)
    if x.dtype.kind != "c":
        return tensor_like(x, build.imag(node_of(x)))
    return view_of(
        x, build.imag(node_of(x)), lambda z, part: build.apply("complex", build.real(z), part), np.imag
    )


def conj(x: Any, /, out: Any = None, *, dtype: Any = None, **keywords: Any) -> Tensor:
    """The complex conjugate: a real array's own values."""
    x = tensor(x) if dtype is None else astype(x, dtype, casting="same_kind")
    result = astype(x, np.int8) if x.dtype.kind == "b" else distinct(build.conj(node_of(x)), x)
    return ufunc_result("conj", result, out, keywords)


conjugate = conj


def angle(z: Any, deg: bool = False) -> Tensor:
    """The angle from the positive real axis, in radians or with `deg` in degrees."""
    x = tensor(z)
    radians = ufuncs.atan2(imag(x) if x.dtype.kind == "c" else 0, real(x))
    return radians * (180 / math.pi) if deg else radians


def iscomplexobj(x: Any) -> bool:
    """Whether the dtype is complex, whatever the values."""
    return tensor(x).dtype.kind == "c"


def isrealobj(x: Any) -> bool:
    """Whether the dtype is not complex."""
    return not iscomplexobj(x)


def iscomplex(x: Any) -> Tensor:
    """Where the imaginary part is not zero."""
    return ufuncs.not_equal(imag(x), 0)


def isreal(x: Any) -> Tensor:
    """Where the imaginary part is zero."""
    return ufuncs.equal(imag(x), 0)
