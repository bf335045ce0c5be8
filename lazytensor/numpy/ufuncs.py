"""The elementwise functions that are rows of the op table, under the standard's names and NumPy's."""

import functools
from collections.abc import Callable
from inspect import Parameter, Signature
from typing import Any

import numpy as np

from lazytensor.errors import user_line
from lazytensor.numpy.outputs import ufunc_result
from lazytensor.numpy.promotion import record
from lazytensor.tensor.aliasing import scalar_if_0d
from lazytensor.tensor.methods import registry
from lazytensor.tensor.tensor import Tensor

__all__ = [
    "abs", "absolute", "acos", "acosh", "add", "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2",
    "arctanh", "asin", "asinh", "atan", "atan2", "atanh", "bitwise_and", "bitwise_invert",
    "bitwise_left_shift", "bitwise_not", "bitwise_or", "bitwise_right_shift", "bitwise_xor", "ceil",
    "copysign", "cos", "cosh", "divide", "equal", "exp", "exp2", "expm1", "floor", "floor_divide", "greater",
    "greater_equal", "hypot", "invert", "isfinite", "isinf", "isnan", "left_shift", "less", "less_equal",
    "log", "log1p", "log2", "log10", "logaddexp", "logical_and", "logical_not", "logical_or", "logical_xor",
    "maximum", "minimum", "mod", "multiply", "negative", "nextafter", "not_equal", "positive", "pow", "power",
    "reciprocal", "remainder", "right_shift", "rint", "sign", "signbit", "sin", "sinh", "sqrt", "square",
    "subtract", "tan", "tanh", "true_divide", "trunc",
]  # fmt: skip


@functools.lru_cache(maxsize=8)
def _signature(arity: int) -> Signature:
    """What `help` shows for a ufunc."""
    names = ["x"] if arity == 1 else [f"x{place + 1}" for place in range(arity)]
    keywords = {"where": True, "casting": "same_kind", "order": "K", "dtype": None, "subok": True}
    return Signature(
        [Parameter(name, Parameter.POSITIONAL_ONLY) for name in names]
        + [Parameter("out", Parameter.POSITIONAL_OR_KEYWORD, default=None)]
        + [Parameter(name, Parameter.KEYWORD_ONLY, default=value) for name, value in keywords.items()]
    )


def as_ufunc(name: str, arity: int, compute: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """`compute(*operands, dtype=...)` with a ufunc's `out`, `where`, other keywords and methods."""

    def function(*values: Any, out: Any = None, dtype: Any = None, **keywords: Any) -> Tensor:
        if len(values) == arity + 1 and out is None:
            values, out = values[:-1], values[-1]
        if len(values) != arity:
            raise TypeError(
                f"{user_line()}: {name}() takes {arity} operand{'s' * (arity > 1)}, not {len(values)}"
            )
        result = scalar_if_0d(compute(*values, dtype=dtype))
        return result if not keywords and out is None else ufunc_result(name, result, out, keywords)

    function.__signature__ = _signature(arity)  # type: ignore[attr-defined]
    function.__name__ = function.__qualname__ = name
    function.__doc__, function.__module__ = compute.__doc__, compute.__module__  # where pickle looks
    for method in ("at", "reduce", "accumulate", "reduceat", "outer"):
        bound = functools.partial(_call_method, function, method)
        bound.__doc__ = f"`np.{name}.{method}`, on Tensors."
        setattr(function, method, bound)
    return function


def _call_method(function: Callable[..., Tensor], method: str, /, *args: Any, **kwargs: Any) -> Any:
    return registry["call_method"](function, getattr(np, function.__name__, None), method, args, kwargs)


def _ufunc(name: str) -> Callable[..., Tensor]:
    function = as_ufunc(name, getattr(np, name).nin, lambda *x, dtype: Tensor(record(name, x, dtype)))
    function.__doc__ = f"`np.{name}` of each element, with NumPy's broadcasting and promotion."
    return function


add = _ufunc("add")
subtract = _ufunc("subtract")
multiply = _ufunc("multiply")
divide = true_divide = _ufunc("divide")
floor_divide = _ufunc("floor_divide")
remainder = mod = _ufunc("remainder")
pow = power = _ufunc("pow")
negative = _ufunc("negative")
positive = _ufunc("positive")
abs = absolute = _ufunc("abs")
sign = _ufunc("sign")
square = _ufunc("square")
reciprocal = _ufunc("reciprocal")
sqrt = _ufunc("sqrt")
maximum = _ufunc("maximum")
minimum = _ufunc("minimum")
copysign = _ufunc("copysign")
nextafter = _ufunc("nextafter")
floor = _ufunc("floor")
ceil = _ufunc("ceil")
trunc = _ufunc("trunc")
rint = _ufunc("rint")

equal = _ufunc("equal")
not_equal = _ufunc("not_equal")
less = _ufunc("less")
less_equal = _ufunc("less_equal")
greater = _ufunc("greater")
greater_equal = _ufunc("greater_equal")
isnan = _ufunc("isnan")
isinf = _ufunc("isinf")
isfinite = _ufunc("isfinite")
signbit = _ufunc("signbit")
logical_and = _ufunc("logical_and")
logical_or = _ufunc("logical_or")
logical_xor = _ufunc("logical_xor")
logical_not = _ufunc("logical_not")

bitwise_and = _ufunc("bitwise_and")
bitwise_or = _ufunc("bitwise_or")
bitwise_xor = _ufunc("bitwise_xor")
bitwise_invert = bitwise_not = invert = _ufunc("bitwise_invert")
bitwise_left_shift = left_shift = _ufunc("bitwise_left_shift")
bitwise_right_shift = right_shift = _ufunc("bitwise_right_shift")

exp = _ufunc("exp")
exp2 = _ufunc("exp2")
expm1 = _ufunc("expm1")
log = _ufunc("log")
log1p = _ufunc("log1p")
log2 = _ufunc("log2")
log10 = _ufunc("log10")
logaddexp = _ufunc("logaddexp")
hypot = _ufunc("hypot")
sin = _ufunc("sin")
cos = _ufunc("cos")
tan = _ufunc("tan")
asin = arcsin = _ufunc("asin")
acos = arccos = _ufunc("acos")
atan = arctan = _ufunc("atan")
atan2 = arctan2 = _ufunc("atan2")
sinh = _ufunc("sinh")
cosh = _ufunc("cosh")
tanh = _ufunc("tanh")
asinh = arcsinh = _ufunc("asinh")
acosh = arccosh = _ufunc("acosh")
atanh = arctanh = _ufunc("atanh")
