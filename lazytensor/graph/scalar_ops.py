"""The table of scalar operations. One row gives an operation's dtype rule, C, derivatives and cost."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from lazytensor.graph.dtypes import Array, DType, complex_dtype, real_dtype
from lazytensor.graph.threefry import threefry


@dataclass(frozen=True, eq=False, repr=False)
class ScalarOp:
    """An operation on single elements.

    `numpy` is its meaning. Where that is a ufunc, it is the dtype rule too.

    `c` is one C expression, or one for each group of dtype kinds ("b", "i", "u", "f") of the last
    operand. `{0}`, `{1}` are the operands, `{T}` the result's C type, `{U}` an unsigned type in
    which it wraps, and `{t}` the last operand's tag (f32, i64, ...). A call of `lt_NAME_{t}` brings
    in the template `functions/NAME.c.j2`. No C sees a complex number: `complex_maps.py`
    puts each row in terms of the parts.

    `partials(f, y, a, b, ...)` gives the slope by each operand, None where there is none. `y` is the
    result, `f.NAME(...)` applies another row, and arithmetic on these builds nodes.
    """

    name: str
    numpy: Callable[..., Any]
    c: str | Mapping[str, str]
    partials: Callable[..., tuple[Any, ...]] | None = None
    cost: int = 1  # in additions
    predicate: bool = False  # the result is bool; otherwise it has the last operand's dtype
    result: Callable[[DType], DType] | None = None  # or else the one that this makes of that dtype
    exact: bool = True  # the C gives NumPy's very bits, so NumPy may fold it
    reduction: str | None = None  # what folding an axis with it is called
    # For floats: where the first expression is true, `c` is not valid and the second, slower one is used.
    escape: tuple[str, str] | None = None
    natural_operand: int | None = None  # this operand, if a signed integer, raises when negative

    def expression(self, kind: str) -> str:
        if isinstance(self.c, str):
            return self.c
        return next(text for kinds, text in self.c.items() if kind in kinds)

    def escapes(self, dtype: DType) -> bool:
        return self.escape is not None and dtype.kind == "f"

    def identity(self, dtype: DType) -> Any:
        """The value that a fold with this operation starts from."""
        if self.name in ("maximum", "minimum"):
            least, most = _limits(dtype)
            return dtype.type(least if self.name == "maximum" else most)
        return dtype.type(self.name in ("multiply", "logical_and"))

    def __repr__(self) -> str:
        return self.name


def _limits(dtype: DType) -> tuple[Any, Any]:
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    if dtype.kind == "c":
        return complex(-np.inf, -np.inf), complex(np.inf, np.inf)
    return (-np.inf, np.inf) if dtype.kind == "f" else (False, True)


OPS: dict[str, ScalarOp] = {}


def _row(name: str, c: str | Mapping[str, str], partials: Any = None, **traits: Any) -> None:
    OPS[name] = ScalarOp(name, traits.pop("numpy", None) or getattr(np, name), c, partials, **traits)


def _call(name: str, arity: int = 1) -> str:
    return f"lt_{name}_{{t}}({', '.join(f'{{{i}}}' for i in range(arity))})"


def _elementary(name: str, partials: Any, cost: int = 20, arity: int = 1, **traits: Any) -> None:
    _row(name, traits.pop("c", None) or _call(name, arity), partials, cost=cost, exact=False, **traits)


def _wrapping(symbol: str) -> str:
    return f"({{T}})(({{U}}){{0}} {symbol} ({{U}}){{1}})"


def _share_of_ties(f: Any, wins: Any, a: Any, b: Any) -> tuple[Any, Any]:
    tie = f.where(f.equal(a, b), 0.5, 0)
    return f.where(wins(a, b), 1, tie), f.where(wins(b, a), 1, tie)


def _shares_of_sum(f: Any, y: Any, a: Any, b: Any) -> tuple[Any, Any]:
    lead = f.where(f.equal(a, b) & f.isinf(a), 0, a - b)  # equal infinities are a tie too
    return f.sigmoid(lead), f.sigmoid(-lead)


def _root_of_one_plus_square(f: Any, a: Any) -> Any:
    return f.sqrt(1 + 1j * a) * f.sqrt(1 - 1j * a) if a.dtype.kind == "c" else f.hypot(a, 1)


def _from_parts(real: Array, imag: Array) -> Array:
    """Unlike `real + 1j * imag`, this keeps infinities and the signs of zeros."""
    result = np.empty(np.broadcast(real, imag).shape, complex_dtype(real.dtype))
    result.real, result.imag = real, imag
    return result


def by_parts(product: Callable[[Array, Array], Array], a: Array, b: Array) -> Array:
    """A complex product, from that of real arrays."""
    real = product(a.real, b.real) - product(a.imag, b.imag)
    return _from_parts(real, product(a.real, b.imag) + product(a.imag, b.real))


def _absorb(a: Array, b: Array) -> Array:
    if a.dtype.kind == "c":
        return by_parts(_absorb, a, b)
    return np.where((a == 0) | (b == 0), a.dtype.type(0), a * b)


def _ldexp(a: Array, b: Array) -> Array:
    whole = np.nan_to_num(np.clip(b, -4096, 4096)).astype(np.int32)
    return np.where(np.isnan(b), b, np.ldexp(a, whole))


_LN2, _LN10 = math.log(2), math.log(10)

# fmt: off
_row("astype", "({T}){0}", numpy=np.ndarray.astype)
_row("copy", "{0}", lambda f, y, a: (1,), cost=0)
_row("stop_gradient", "{0}", numpy=np.copy, cost=0)
_row("variation", "({T})0", lambda f, y, a: (1,), numpy=np.zeros_like, cost=0)  # 0, with the slope of a copy
_row("where", {"f": _call("select", 3), "iu": "{0} ? {1} : {2}", "b": "({0} & {1}) | ((!{0}) & {2})"},
     lambda f, y, c, a, b: (None, f.where(c, 1, 0), f.where(c, 0, 1)))
# A tangent times a slope: a zero on either side absorbs an infinity or NaN on the other.
# Two selects, as gcc builds a joint mask bit by bit if one side is the same in all lanes.
_row("absorb", "lt_select_{t}({0} != 0, lt_select_{t}({1} != 0, {0} * {1}, 0), 0)",
     lambda f, y, a, b: (b, a), numpy=_absorb, cost=3)
# Within a slope's formula, where only a zero on the left does.
_row("chain", "lt_select_{t}({0} == 0, 0, {0} * {1})", lambda f, y, a, b: (b, a),
     numpy=lambda a, b: np.where(a == 0, a.dtype.type(0), a * b))

_row("add", {"f": "{0} + {1}", "iu": _wrapping("+"), "b": "{0} | {1}"},
     lambda f, y, a, b: (1, 1), reduction="sum")
_row("subtract", {"f": "{0} - {1}", "iu": _wrapping("-")}, lambda f, y, a, b: (1, -1))
_row("multiply", {"f": "{0} * {1}", "iu": _wrapping("*"), "b": "{0} & {1}"},
     lambda f, y, a, b: (b, a), reduction="prod")
_row("divide", "{0} / {1}", lambda f, y, a, b: (1 / b, -y / b), cost=5)
_row("floor_divide", _call("floor_divide", 2), cost=20,
     escape=(_call("is_long_division", 2), _call("long_floor_divide", 2)))
_row("remainder", _call("remainder", 2), lambda f, y, a, b: (1, -f.floor_divide(a, b)), cost=20,
     escape=(_call("is_long_division", 2), _call("long_remainder", 2)))
_row("negative", {"f": "-{0}", "iu": "({T})-({U}){0}"}, lambda f, y, a: (-1,))
_row("positive", "{0}", lambda f, y, a: (1,), cost=0)
_row("abs", {"fi": _call("abs"), "ub": "{0}"}, lambda f, y, a: (f.sign(a),), result=real_dtype)
_row("sign", _call("sign"), cost=2)
_row("square", {"f": "{0} * {0}", "iu": "({T})(({U}){0} * ({U}){0})"}, lambda f, y, a: (2 * a,))
_row("reciprocal", {"f": "1 / {0}", "iu": _call("reciprocal")}, lambda f, y, a: (-y * y,), cost=5)
_row("sqrt", _call("sqrt"), lambda f, y, a: (0.5 / y,), cost=8)
_row("maximum", _call("maximum", 2), lambda f, y, a, b: _share_of_ties(f, f.greater, a, b), reduction="max")
_row("minimum", _call("minimum", 2), lambda f, y, a, b: _share_of_ties(f, f.less, a, b), reduction="min")
_row("copysign", _call("copysign", 2), lambda f, y, a, b: (f.sign(a) * f.copysign(1, b), None))
_row("nextafter", _call("nextafter", 2), lambda f, y, a, b: (1, None), cost=8)
_row("ldexp", _call("ldexp", 2), lambda f, y, a, b: (f.ldexp(1, b), None), cost=8, numpy=_ldexp)
_row("mantissa", _call("mantissa"), lambda f, y, a: (f.ldexp(1, -f.exponent(a)),), cost=5,
     numpy=lambda a: np.frexp(a)[0])
_row("exponent", _call("exponent"), cost=5, numpy=lambda a: np.frexp(a)[1].astype(a.dtype))
for _name in ("floor", "ceil", "trunc", "rint"):
    _row(_name, {"f": _call(_name), "iub": "{0}"})

for _name, _symbol in (("equal", "=="), ("not_equal", "!="), ("less", "<"), ("less_equal", "<="),
                       ("greater", ">"), ("greater_equal", ">=")):
    _row(_name, f"{{0}} {_symbol} {{1}}", predicate=True)
_row("isnan", {"f": "{0} != {0}", "iub": "0"}, predicate=True)
_row("isinf", {"f": _call("isinf"), "iub": "0"}, predicate=True)
_row("isfinite", {"f": _call("isfinite"), "iub": "1"}, predicate=True)
_row("signbit", _call("signbit"), predicate=True)
# The operands of these four are bool.
_row("logical_and", "{0} & {1}", predicate=True, reduction="all")
_row("logical_or", "{0} | {1}", predicate=True, reduction="any")
_row("logical_xor", "{0} != {1}", predicate=True)
_row("logical_not", "!{0}", predicate=True)

# The operand of the first three is complex. No slope describes these: see `transforms/complex_rules.py`.
_row("real", {}, result=real_dtype, cost=0)
_row("imag", {}, result=real_dtype, cost=0)
_row("conj", {})
_row("complex", {}, numpy=_from_parts, result=complex_dtype, cost=0)

_row("bitwise_and", "{0} & {1}")
_row("bitwise_or", "{0} | {1}")
_row("bitwise_xor", "{0} ^ {1}")
_row("bitwise_invert", {"iu": "({T})~{0}", "b": "!{0}"})
_row("bitwise_left_shift", _call("left_shift", 2))
_row("bitwise_right_shift", _call("right_shift", 2))
_row("threefry", {"u": _call("threefry", 2)}, numpy=threefry, cost=60)  # of a uint64 key and counter

_elementary("exp", lambda f, y, a: (y,))
_elementary("cbrt", lambda f, y, a: (1 / (3 * y * y),))
_elementary("exp2", lambda f, y, a: (y * _LN2,))
_elementary("expm1", lambda f, y, a: (f.exp(a),))
_elementary("log", lambda f, y, a: (1 / a,))
_elementary("log1p", lambda f, y, a: (1 / (1 + a),))
_elementary("log2", lambda f, y, a: (1 / (a * _LN2),))
_elementary("log10", lambda f, y, a: (1 / (a * _LN10),))
_elementary("logaddexp", _shares_of_sum, cost=50, arity=2)
_elementary("pow", lambda f, y, a, b: (f.chain(b, f.pow(a, b - 1)), f.chain(y, f.log(a))),
            c={"f": _call("pow", 2), "iu": _call("integer_pow", 2)}, cost=60, natural_operand=1)
_elementary("hypot", lambda f, y, a, b: (f.chain(a, 1 / y), f.chain(b, 1 / y)), arity=2)
for _name, _partials in (("sin", lambda f, y, a: (f.cos(a),)), ("cos", lambda f, y, a: (-f.sin(a),)),
                         ("tan", lambda f, y, a: (1 + y * y,))):
    _elementary(_name, _partials, escape=(_call("is_huge_angle"), _call(f"libm_{_name}")))
_elementary("asin", lambda f, y, a: (1 / f.sqrt((1 - a) * (1 + a)),), cost=30)
_elementary("acos", lambda f, y, a: (-1 / f.sqrt((1 - a) * (1 + a)),), cost=30)
_elementary("atan", lambda f, y, a: (1 / (1 + a * a),), cost=30)
_elementary("atan2", lambda f, y, a, b: (b / f.hypot(a, b) / f.hypot(a, b),
                                         -a / f.hypot(a, b) / f.hypot(a, b)), cost=40, arity=2)
_elementary("sinh", lambda f, y, a: (f.cosh(a),), cost=30)
_elementary("cosh", lambda f, y, a: (f.sinh(a),), cost=30)
_elementary("tanh", lambda f, y, a: (1 - y * y,), cost=25)
_elementary("asinh", lambda f, y, a: (1 / _root_of_one_plus_square(f, a),), cost=40)
_elementary("acosh", lambda f, y, a: (1 / (f.sqrt(a - 1) * f.sqrt(a + 1)),), cost=40)
_elementary("atanh", lambda f, y, a: (1 / ((1 - a) * (1 + a)),), cost=30)
_elementary("sigmoid", lambda f, y, a: (y * (1 - y),), cost=25,
            numpy=lambda a: np.exp(np.minimum(a, 0)) / (1 + np.exp(-np.abs(a))))
_elementary("erf", lambda f, y, a: (2 / math.sqrt(math.pi) * f.exp(-a * a),), cost=40,
            numpy=lambda a: np.vectorize(math.erf, otypes=[a.dtype])(a))
# fmt: on
