"""Recording one of NumPy's ufuncs: its own dtype rule, then a row of the scalar op table."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from lazytensor.errors import user_line
from lazytensor.graph import build
from lazytensor.graph.complex_elementary import MOST_FACTORS
from lazytensor.graph.dtypes import BOOL, FLOAT32, INT64, DType, supported
from lazytensor.graph.nodes import Node
from lazytensor.graph.scalar_ops import OPS
from lazytensor.graph.shapes import broadcast_shapes
from lazytensor.tensor.arguments import PYTHON_NUMBERS, Operand, node_as, operands, python_kind
from lazytensor.tensor.tensor import Tensor, as_tensor, is_weak, node_of

_COMPARISONS = frozenset(("equal", "not_equal", "less", "less_equal", "greater", "greater_equal"))
_LOGICAL = frozenset(("logical_and", "logical_or", "logical_xor", "logical_not"))
# Powers of a float with a cheaper form, as the steps to take from the base.
_FLOAT_POWERS = {1: ("copy",), 2: ("square",), 4: ("square", "square"), 0.5: ("sqrt",), -1: ("reciprocal",)}


def record(name: str, values: Sequence[Any], dtype: Any = None) -> Node:
    """The row `name` applied to array-likes, with NumPy's promotion or in the given `dtype`."""
    given = operands(values)
    if name in _LOGICAL:
        return build.apply(name, *[truth(x, given) for x in given])
    loop = loop_dtypes(OPS[name].numpy, given, dtype)
    if name in _COMPARISONS and loop[0].kind in "iu":
        return _compare_integers(name, given, loop)
    if name == "pow":
        return _power(given, values[1], loop[0])
    return build.apply(name, *[node_as(x, wanted, given) for x, wanted in zip(given, loop, strict=True)])


def truth(x: Operand, among: Sequence[Operand]) -> Node:
    return node_as(x if isinstance(x, Tensor) else bool(x), BOOL, among)


def loop_dtypes(ufunc: Any, given: Sequence[Operand], dtype: Any = None) -> tuple[DType, ...]:
    """The dtype that `ufunc` would convert each operand to."""
    # Weak kinds go by name, because a dtype compares equal to the Python type that it stands for.
    kinds = [kind.__name__ if (kind := python_kind(x)) else as_tensor(x).dtype.char for x in given]
    return _resolve(ufunc, tuple(kinds), None if dtype is None else supported(dtype))


@functools.lru_cache(maxsize=4096)
def _resolve(ufunc: np.ufunc, kinds: tuple[str, ...], result: DType | None) -> tuple[DType, ...]:
    weak = {} if set(kinds) == {"int"} else {"int": int, "float": float, "complex": complex}
    given: tuple[Any, ...] = (*[weak.get(kind) or np.dtype(kind) for kind in kinds], None)
    loop = ufunc.resolve_dtypes(given, signature=(*[None] * len(kinds), result))
    return tuple(FLOAT32 if dtype == np.float16 else supported(dtype) for dtype in loop[:-1])


def _compare_integers(name: str, given: Sequence[Operand], loop: Sequence[DType]) -> Node:
    """Integers compare by value, even where no dtype holds both."""
    compare = OPS[name].numpy
    if any(isinstance(x, Tensor) and is_weak(x) for x in given):
        given = [Tensor(node_of(x)) if isinstance(x, Tensor) else x for x in given]
        loop = loop_dtypes(compare, given)
    for side, x in enumerate(given):
        if isinstance(x, int) and not _holds(loop[side], x):
            shape = broadcast_shapes(*[y.shape for y in given if isinstance(y, Tensor)])
            # Any element lies on the same side of such a number as 0 does.
            return build.full(shape, compare(*[0 if isinstance(y, Tensor) else y for y in given]), BOOL)
    pair = [node_as(x, wanted, given) for x, wanted in zip(given, loop, strict=True)]
    if loop[0] == loop[1]:
        return build.apply(name, *pair)
    signed = loop.index(INT64)
    as_unsigned = build.apply(name, *[build.cast(x, loop[1 - signed]) for x in pair])
    negative = build.apply("less", pair[signed], build.constant(0, INT64))
    if_negative = build.constant(compare(-1, 0) if signed == 0 else compare(0, -1))
    return build.apply("where", negative, if_negative, as_unsigned)


def _holds(dtype: DType, value: int) -> bool:
    span = 1 << 8 * dtype.itemsize
    least = 0 if dtype.kind == "u" else -span // 2
    return least <= value < least + span


def _whole_power(base: Node, exponent: int) -> Node:
    """By repeated squaring, as in NumPy: `1j ** 6` is exactly -1."""
    if exponent == 0:
        return build.full(base.shape, 1, base.dtype)
    power = base
    for digit in f"{abs(exponent):b}"[1:]:
        power = build.apply("square", power)
        power = build.apply("multiply", power, base) if digit == "1" else power
    return build.apply("reciprocal" if exponent < 0 else "copy", power)


def _power(given: Sequence[Operand], exponent: Any, dtype: DType) -> Node:
    base = node_as(given[0], dtype, given)
    known = isinstance(exponent, int | np.integer | np.ndarray)
    if dtype.kind == "i" and known and 0 not in base.shape and np.any(exponent < 0):
        raise ValueError(f"{user_line()}: Integers to negative integer powers are not allowed.")
    if type(exponent) in PYTHON_NUMBERS or isinstance(exponent, np.generic):
        if (
            dtype.kind == "c"
            and exponent.imag == 0
            and abs(exponent) <= MOST_FACTORS
            and exponent.real % 1 == 0
        ):
            return _whole_power(base, int(exponent.real))
        if exponent == 0:
            return build.full(base.shape, 1, dtype)
        if exponent == 3:
            return build.apply("multiply", build.apply("square", base), base)
        if exponent in _FLOAT_POWERS:
            for step in _FLOAT_POWERS[exponent]:
                base = build.apply(step, base)
            return base
    return build.apply("pow", base, node_as(given[1], dtype, given))
