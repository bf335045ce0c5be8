"""`math`, `cmath`, and the built-in functions of numbers, with Python's results."""

from __future__ import annotations

import cmath
import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from lazytensor.capture import classes, host, numbers, operators, prelude, widening
from lazytensor.capture.branches import definite
from lazytensor.capture.callables import rule
from lazytensor.capture.catching import attempt
from lazytensor.capture.identity import identical
from lazytensor.capture.numbers import as_python, to_int
from lazytensor.capture.session import active
from lazytensor.graph import build
from lazytensor.graph.dtypes import COMPLEX128, FLOAT64, DType
from lazytensor.graph.shapes import is_static
from lazytensor.tensor.arguments import python_kind, tensor
from lazytensor.tensor.effects import Text
from lazytensor.tensor.methods import registry
from lazytensor.tensor.tensor import Tensor, is_weak, node_of


def _traced(target: Any, special: str = "") -> Callable[[Callable[..., Any]], None]:
    """A rule for calls with a traced argument, or with an object that has the `special` method."""

    def register(function: Callable[..., Any]) -> None:
        @rule(target)
        def apply(*args: Any, **kwargs: Any) -> Any:
            args = tuple(map(definite, args))
            if special and args and (method := classes.special(args[0], special)):
                return active().call(method, args[1:], kwargs)
            if Text in map(type, args):  # as in float(f"{x:.2f}")
                return host.call(target, args, kwargs)
            if Tensor not in map(type, (*args, *kwargs.values())):
                return NotImplemented
            return (
                function(*args, **kwargs)
                if target in (pow, divmod)
                else attempt(lambda: function(*args, **kwargs), target, args)
            )

    return register


def _as(x: Any, dtype: DType) -> Tensor:
    x = tensor(x)
    if x.dtype.kind == "c" and dtype.kind != "c":
        raise TypeError("must be real number, not complex")
    return Tensor(node_of(as_python(x, dtype)))


def _float(x: Any) -> Tensor:
    return as_python(_as(x, FLOAT64))


def _lifted(function: Callable[..., Any], dtype: DType) -> Callable[..., Any]:
    def apply(*args: Any) -> Any:
        given = [_as(x, dtype) for x in args]
        result = function(*given)
        return tuple(map(as_python, result)) if isinstance(result, tuple) else as_python(result)

    return apply


def _log(x: Any, base: Any = None) -> Any:
    return np.log(x) if base is None else np.log(x) / np.log(base)


def _special(name: str) -> Callable[..., Any]:
    return lambda x: registry[name](x)


_SHARED = "sqrt exp sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh log10 isnan isinf isfinite"
_REAL: dict[str, Callable[..., Any]] = {
    **{
        name: getattr(np, name)
        for name in f"{_SHARED} atan2 log1p log2 expm1 exp2 cbrt fabs fmod copysign".split()
    },
    **{name: getattr(np, name) for name in ("degrees", "radians", "nextafter", "modf", "frexp", "pow")},
    **{
        name: _special(ours)
        for name, ours in {"erf": "erf", "erfc": "erfc", "gamma": "gamma", "lgamma": "gammaln"}.items()
    },
    "log": _log,
    "hypot": lambda *sides: functools.reduce(np.hypot, sides[1:], abs(sides[0])),
    "remainder": lambda a, b: a - b * np.rint(a / b),
    "ulp": lambda x: np.spacing(abs(x)),
    "ldexp": lambda x, exponent: np.ldexp(x, exponent.astype(np.int64)),
}
_COMPLEX: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in _SHARED.split()},
    "log": _log,
    "phase": np.angle,
    "polar": lambda z: (abs(z), np.angle(z)),
    "rect": lambda size, angle: size * np.exp(1j * angle),
}
for _module, _functions, _dtype in ((math, _REAL, FLOAT64), (cmath, _COMPLEX, COMPLEX128)):
    for _name, _function in _functions.items():
        _traced(getattr(_module, _name))(_lifted(_function, _dtype))

for _name in ("floor", "ceil", "trunc"):
    _traced(getattr(math, _name), f"__{_name}__")(
        lambda x, name=_name: to_int(getattr(np, name)(x) if x.dtype.kind == "f" else x)
    )
for _name in ("gcd", "lcm"):
    _traced(getattr(math, _name))(
        lambda *args, name=_name: as_python(functools.reduce(getattr(np, name), args))
    )

_traced(float, "__float__")(_float)
_traced(int, "__int__")(to_int)
_traced(abs, "__abs__")(lambda x: operators.unary(operator.abs, x))
_traced(divmod, "__divmod__")(
    lambda a, b: tuple([operators.binary(f, a, b) for f in (operator.floordiv, operator.mod)])
)


@_traced(operator.index, "__index__")
def _index(x: Tensor) -> Any:
    if x.shape or x.dtype.kind not in "iub":
        raise TypeError("this value cannot be interpreted as an integer")
    return to_int(x)


@_traced(complex, "__complex__")
def _complex(real: Any = 0, imag: Any = 0) -> Any:
    if any(tensor(x).dtype.kind == "c" for x in (real, imag)):
        return as_python(_as(real, COMPLEX128) + 1j * _as(imag, COMPLEX128))
    return Tensor(build.apply("complex", node_of(_float(real)), node_of(_float(imag))), weak=True)


@_traced(round, "__round__")
def _round(number: Tensor, ndigits: Any = None) -> Any:
    if ndigits is None:
        return to_int(np.rint(number) if number.dtype.kind == "f" else number)  # type: ignore[arg-type]
    found = number.round(operator.index(ndigits))
    return widening.like(number, as_python(found) if is_weak(number) else found)


@_traced(pow, "__pow__")
def _pow(base: Any, exp: Any, mod: Any = None) -> Any:
    if mod is None:
        return operators.binary(operator.pow, base, exp)
    if not all(python_kind(x) in (int, bool) for x in (base, exp, mod)):
        raise TypeError("pow() takes a modulus only for Python ints")
    return active().call(prelude.modular_power, (base, exp, mod), {})


def _is_close(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    a, b = tensor(a), tensor(b)
    gap = abs(a - b)
    return as_python(
        (a == b) | (np.isfinite(gap) & (gap <= np.maximum(rel_tol * np.maximum(abs(a), abs(b)), abs_tol)))
    )


_traced(math.isclose)(_is_close)
_traced(cmath.isclose)(_is_close)


@_traced(math.factorial)
def _factorial(n: Tensor) -> Any:
    n = numbers.required(to_int(n), n >= 0, ValueError, "factorial() not defined for negative values")
    n = numbers.required(n, n <= 20, OverflowError, "a traced Python int has 64 bits: use math.gamma(n + 1)")
    return as_python(tensor([math.factorial(k) for k in range(21)])[n])


@_traced(math.isqrt)
def _isqrt(n: Tensor) -> Any:
    n = numbers.required(to_int(n), n >= 0, ValueError, "isqrt() argument must be nonnegative")
    root: Any = np.sqrt(n).astype(np.int64)
    return as_python(root - (root * root > n))


rule(operator.is_)(identical)
rule(operator.is_not)(lambda a, b: operators.negated(identical(a, b)))


@rule(bool, operator.truth)
def _bool(value: Any = False) -> Any:
    return operators.truth(value)


@rule(Tensor.item)
def _item(x: Tensor, *index: Any) -> Any:
    if not index and not is_static(x.shape):
        x = x.reshape(())  # which checks the size when it is known
    return as_python(
        x.flat[index[0]] if len(index) == 1 and type(index[0]) is not tuple else x[index] if index else x
    )


def _operator(function: Any, *args: Any) -> Any:
    return (operators.unary if len(args) == 1 else operators.binary)(function, *args)


for _function in (*operators.FUNCTIONS.values(), operator.abs):
    rule(_function)(functools.partial(_operator, _function))
    if (_augmented := getattr(operator, f"i{_function.__name__.strip('_')}", None)) is not None:
        rule(_augmented)(functools.partial(operators.in_place, _function))
