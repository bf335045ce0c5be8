"""Python's own arithmetic on traced bools, ints and floats, where it differs from NumPy's."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from lazytensor.capture import unread
from lazytensor.capture.branches import branch
from lazytensor.capture.session import active
from lazytensor.errors import user_line
from lazytensor.graph import build, ranges
from lazytensor.graph.dtypes import BOOL, FLOAT64, INT64, DType
from lazytensor.tensor.arguments import python_kind
from lazytensor.tensor.tensor import Tensor, node_of

_BITWISE = (operator.and_, operator.or_, operator.xor)
_DIVISIONS = (operator.floordiv, operator.mod)


def as_python(x: Tensor, dtype: DType | None = None) -> Tensor:
    """One element as a Python number."""
    if x.ndim and x.size != 1:
        raise TypeError("only length-1 arrays can be converted to Python scalars")
    dtype = dtype or np.dtype(type(x.dtype.type().item()))
    return Tensor(build.cast(build.reshape(node_of(x), ()), dtype), weak=True)


def required(x: Tensor, holds: Any, error: type[Exception], message: str) -> Tensor:
    """`x`, where Python would have raised unless `holds`."""
    if holds is True or not isinstance(holds, Tensor):
        raise_unless(holds, error, message)
        return x
    found = Tensor(
        build.require(node_of(x), node_of(holds), error, message), python_kind(x) is not None, True
    )
    if error is not OverflowError:  # which is our limit, and harmless in a number that nothing uses
        unread.note(node_of(found))
    return found


def raise_unless(holds: Any, error: type[Exception], message: str) -> None:
    def fail() -> None:
        raise error(message)

    branch(holds, lambda: None, fail)


def to_int(x: Tensor) -> Tensor:
    if x.dtype.kind == "c":
        raise TypeError(f"{user_line()}: int() takes a real number, not a complex one")
    if x.dtype.kind != "f":
        return as_python(x, INT64)
    x = as_python(x, FLOAT64)
    x = required(x, x == x, ValueError, "cannot convert float NaN to integer")
    message = "cannot convert this float to an integer: a traced Python int has 64 bits"
    return as_python(required(x, ~(abs(x) >= 2.0**63), OverflowError, message), INT64)


def _counted(x: Any) -> Any:
    return (
        as_python(x, INT64) if isinstance(x, Tensor) and x.dtype == BOOL else int(x) if type(x) is bool else x
    )


def _may_be(x: Any, low: int, high: int) -> bool:
    least, most = ranges.interval(node_of(x)) if isinstance(x, Tensor) else (x, x)
    return bool(least <= high and low <= most)


def operate(function: Callable[..., Any], *operands: Any) -> Any:
    """An operator on Python numbers, of which some are traced."""
    kinds = set(map(python_kind, operands))
    if not (kinds == {bool} and function in _BITWISE):
        operands = tuple(map(_counted, operands))
    is_whole = kinds <= {bool, int}
    if function in _DIVISIONS:
        a, b = operands
        if is_whole and _may_be(b, 0, 0):
            operands = a, required(b, b != 0, ZeroDivisionError, "integer division or modulo by zero")
    elif function is operator.pow and complex not in kinds:
        return _power(*operands, is_whole)  # type: ignore[call-arg]
    result = function(*operands)
    return as_python(result) if isinstance(result, Tensor) and result.dtype == BOOL else result


def _power(base: Any, exponent: Any, is_whole: bool) -> Any:
    if is_whole and not isinstance(exponent, Tensor) and exponent < 0:
        base = as_python(base, FLOAT64)
    elif is_whole and isinstance(exponent, Tensor) and _may_be(exponent, -(2**63), -1):
        active().hints[active().site].keeps_types = True  # a float is too short for most powers
        return branch(exponent < 0, lambda: (base * 1.0) ** exponent, lambda: base**exponent)
    result = base**exponent
    if python_kind(exponent) is float and (isinstance(base, Tensor) or base < 0):
        is_real = (exponent % 1 == 0) if isinstance(exponent, Tensor) else exponent.is_integer()
        if is_real is not True:
            message = "a negative Python number to a fractional power would be complex: write complex(x) ** y"
            holds = np.logical_or(np.logical_not(base < 0), is_real)
            result = Tensor(build.require(node_of(result), node_of(holds), ValueError, message), weak=True)
    return result
