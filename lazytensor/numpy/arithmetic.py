"""Elementwise functions that are compositions of others."""

import functools
import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lazytensor.errors import LazyTensorError, user_line
from lazytensor.functional.loops import while_loop
from lazytensor.graph import build
from lazytensor.graph.dtypes import DType
from lazytensor.numpy import elementwise, reductions, ufuncs, views
from lazytensor.numpy.elementwise import astype, where
from lazytensor.numpy.outputs import delivered, ufunc_results
from lazytensor.numpy.promotion import loop_dtypes
from lazytensor.tensor.aliasing import scalar_if_0d
from lazytensor.tensor.arguments import Operand, distinct, node_as, operands, tensor
from lazytensor.tensor.tensor import Tensor, is_known, node_of

__all__ = [
    "cbrt", "deg2rad", "degrees", "fabs", "fix", "float_power", "fmax", "fmin", "fmod", "frexp", "gcd",
    "heaviside", "i0", "isneginf", "isposinf", "lcm", "ldexp", "logaddexp2", "modf", "nan_to_num", "rad2deg",
    "radians", "real_if_close", "sinc", "spacing",
]  # fmt: skip

# The dtype for each operand, from the operands and the keyword `dtype`.
DTypeRule = Callable[[Sequence[Operand], Any], Sequence[DType]]


def composed(formula: Callable[..., Tensor], rule: DTypeRule | None = None) -> Callable[..., Tensor]:
    """`formula` as a ufunc. It gets Tensors, promoted by `rule` or as for NumPy's namesake."""
    dtypes_for = rule or functools.partial(loop_dtypes, getattr(np, formula.__name__))

    @functools.wraps(formula)
    def compute(*values: Any, dtype: Any) -> Tensor:
        given = operands(values)
        pairs = zip(given, dtypes_for(given, dtype), strict=True)
        return formula(*[Tensor(node_as(x, wanted, given)) for x, wanted in pairs])

    return ufuncs.as_ufunc(formula.__name__, inspect.unwrap(formula).__code__.co_argcount, compute)


def _as_float(x: Any) -> Tensor:
    given = tensor(x)
    return Tensor(build.cast(node_of(given), loop_dtypes(np.fabs, [given])[0]))


def _unit_sign(x: Tensor) -> Tensor:
    """1 or -1. Multiplying by it is an `abs` whose slope is not lost at zero."""
    return ufuncs.copysign(1, x)


@composed
def fabs(x: Tensor) -> Tensor:
    """The size of each real element, as a float."""
    return ufuncs.abs(x)


def _passing_over_nan(extreme: Callable[..., Tensor], a: Tensor, b: Tensor) -> Tensor:
    return where(ufuncs.isnan(b), a, where(ufuncs.isnan(a), b, extreme(a, b)))


@composed
def fmax(a: Tensor, b: Tensor) -> Tensor:
    """The greater operand. A NaN gives way to the other."""
    return _passing_over_nan(ufuncs.maximum, a, b)


@composed
def fmin(a: Tensor, b: Tensor) -> Tensor:
    """The lesser operand. A NaN gives way to the other."""
    return _passing_over_nan(ufuncs.minimum, a, b)


@composed
def fmod(a: Tensor, b: Tensor) -> Tensor:
    """The remainder that has the sign of the dividend, as in C."""
    if a.dtype.kind == "f":
        sign = _unit_sign(a)
        return sign * ((sign * a) % abs(b))
    rest = a % b
    return where((rest != 0) & ((a < 0) != (b < 0)), rest - b, rest)


@composed
def cbrt(x: Tensor) -> Tensor:
    """The real cube root."""
    return Tensor(build.apply("cbrt", node_of(x)))


@composed
def float_power(a: Tensor, b: Tensor) -> Tensor:
    """`a ** b` in double precision, whatever the dtypes."""
    return ufuncs.pow(a, b)


@composed
def logaddexp2(a: Tensor, b: Tensor) -> Tensor:
    """`log2(2**a + 2**b)`, without overflow."""
    larger, smaller = where(a > b, a, b), where(a > b, b, a)
    # Equal infinities have no difference.
    gap = where(ufuncs.isinf(a) & (a == b), 0, smaller - larger)
    return larger + ufuncs.log1p(ufuncs.exp2(gap)) * math.log2(math.e)


@composed
def heaviside(x: Tensor, at_zero: Tensor) -> Tensor:
    """0 for negative elements, 1 for positive ones, and the second operand for zeros."""
    return where(x == 0, at_zero, where(x < 0, 0, ufuncs.sign(x)))


@composed
def deg2rad(x: Tensor) -> Tensor:
    """Degrees as radians."""
    return ufuncs.multiply(x, x.dtype.type(math.pi) / 180)


@composed
def rad2deg(x: Tensor) -> Tensor:
    """Radians as degrees."""
    return ufuncs.multiply(x, 180 / x.dtype.type(math.pi))


radians, degrees = deg2rad, rad2deg


@composed
def ldexp(x: Tensor, exponent: Tensor) -> Tensor:
    """`x * 2**exponent`, for integer exponents."""
    return Tensor(build.apply("ldexp", node_of(x), build.cast(node_of(exponent), x.dtype)))


def frexp(
    x: Any, out1: Any = None, out2: Any = None, /, *, out: Any = None, **keywords: Any
) -> tuple[Tensor, Tensor]:
    """The mantissa, whose size is from 1/2 up to 1, and the exponent of two."""
    x = _as_float(x)
    mantissa, exponent = (Tensor(build.apply(part, node_of(x))) for part in ("mantissa", "exponent"))
    results = mantissa, astype(exponent, np.int32)
    return ufunc_results("frexp", results, (out1, out2) if out is None else out, keywords)


def modf(
    x: Any, out1: Any = None, out2: Any = None, /, *, out: Any = None, **keywords: Any
) -> tuple[Tensor, Tensor]:
    """The fractional and the whole part, each with the sign of `x`."""
    x = _as_float(x)
    sign = _unit_sign(x)
    fraction = sign * where(ufuncs.isinf(x), 0, sign * x - ufuncs.trunc(sign * x))
    return ufunc_results("modf", (fraction, ufuncs.trunc(x)), (out1, out2) if out is None else out, keywords)


@composed
def spacing(x: Tensor) -> Tensor:
    """The step to the next float further from zero."""
    return where(ufuncs.isinf(x), math.nan, ufuncs.nextafter(x, ufuncs.copysign(math.inf, x + 0.0)) - x)


def _magnitude(x: Tensor) -> Tensor:
    """Unsigned, so that even the least integer has one."""
    return astype(abs(x), f"u{x.dtype.itemsize}")


@composed
def gcd(a: Tensor, b: Tensor) -> Tensor:
    """The greatest common divisor of the sizes."""

    def step(pair: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        kept, rest = pair
        return where(rest == 0, kept, rest), kept % rest

    start = views.broadcast_arrays(_magnitude(a), _magnitude(b))
    return astype(while_loop(lambda pair: reductions.any(pair[1]), step, start)[0], a.dtype)


@composed
def lcm(a: Tensor, b: Tensor) -> Tensor:
    """The least common multiple of the sizes."""
    return astype(_magnitude(a) // _magnitude(gcd(a, b)) * _magnitude(b), a.dtype)


def fix(x: Any, out: Any = None) -> Tensor:
    """Each element rounded towards zero."""
    return ufuncs.trunc(x, out=out)


def sinc(x: Any) -> Tensor:
    """`sin(pi x) / (pi x)`, and 1 at zero."""
    angle = math.pi * tensor(x)
    # Near zero the quotient's derivatives cancel, and those of its Taylor series do not.
    square = angle * angle
    series: Any = 1
    for k in range(14, 0, -2):
        series = 1 - square * series * (1 / (k * (k + 1)))
    return scalar_if_0d(where(abs(angle) < 0.5, series, ufuncs.sin(angle) / angle))


def _is_infinity(name: str, x: Any, infinity: float, out: Any) -> Tensor:
    found = tensor(x)
    if found.dtype.kind == "c":
        raise TypeError(f"{user_line()}: {name} is ambiguous for {found.dtype}: test x.real or x.imag")
    return ufuncs.equal(found, infinity, out=out)


def isposinf(x: Any, out: Any = None) -> Tensor:
    """Whether each element is positive infinity."""
    return _is_infinity("isposinf", x, math.inf, out)


def isneginf(x: Any, out: Any = None) -> Tensor:
    """Whether each element is negative infinity."""
    return _is_infinity("isneginf", x, -math.inf, out)


def nan_to_num(x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Tensor:
    """NaN and the infinities replaced, by default with 0 and the largest floats. In place unless `copy`."""
    source = tensor(x)

    def replaced(part: Tensor) -> Tensor:
        most = float(np.finfo(part.dtype).max)
        values = (nan, most if posinf is None else posinf, -most if neginf is None else neginf)
        places = (ufuncs.isnan(part), isposinf(part), isneginf(part))
        for place, value in zip(places, operands(values), strict=True):
            filler = build.broadcast(node_as(value, part.dtype, [part]), part.shape)
            part = where(place, Tensor(filler), part)
        return part

    if source.dtype.kind == "c":
        parts = [node_of(replaced(part(source))) for part in (elementwise.real, elementwise.imag)]
        result = Tensor(build.apply("complex", *parts))
    else:
        result = replaced(source) if source.dtype.kind == "f" else distinct(node_of(source), source)
    return delivered(result, source if isinstance(x, Tensor) and not copy else None)


_I0_SWITCH, _I0_TERMS = 19.0, 36  # on its side of the switch, each series has converged by then


def i0(x: Any) -> Tensor:
    """The modified Bessel function of the first kind and order 0."""
    given = tensor(x)
    if given.dtype.kind == "c":
        raise TypeError(f"{user_line()}: i0 needs real numbers, not {given.dtype}")
    wide = astype(given, np.float64)
    is_near = abs(wide) < _I0_SWITCH
    near, far = where(is_near, wide, 0), where(is_near, _I0_SWITCH, abs(wide))
    square, inverse = near * near, 1 / far
    rising: Any = 1.0
    falling: Any = 1.0
    for k in range(_I0_TERMS, 0, -1):
        rising = 1 + rising * square / (4 * k * k)
        falling = 1 + falling * inverse * ((2 * k - 1) ** 2 / (8 * k))
    found = where(is_near, rising, ufuncs.exp(far) / ufuncs.sqrt(2 * math.pi * far) * falling)
    return astype(found, given.dtype if given.dtype.kind == "f" else np.float64, copy=False)


def real_if_close(a: Any, tol: float = 100) -> Tensor:
    """The real part, if every imaginary part is below `tol`. A `tol` above 1 counts machine epsilons."""
    x = tensor(a)
    if x.dtype.kind != "c":
        return x
    limit = tol * float(np.finfo(x.dtype).eps) if tol > 1 else tol
    if not is_known(x):
        raise LazyTensorError(
            f"{user_line()}: the dtype of real_if_close depends on values that are not known while tracing. "
            "Write x.real"
        )
    return x.real if reductions.all(abs(x.imag) < limit) else x
