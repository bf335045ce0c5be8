"""Python's operators on Tensors, where they differ from the functions of the same meaning."""

from typing import Any

import numpy as np

from lazytensor.errors import LazyTensorError, user_line
from lazytensor.frontend.arrays import is_array_like
from lazytensor.frontend.namespace.aliasing import is_shared, is_writable
from lazytensor.frontend.namespace.arguments import PYTHON_NUMBERS
from lazytensor.frontend.namespace.products import matmul
from lazytensor.frontend.namespace.promotion import record
from lazytensor.frontend.tensor import Tensor
from lazytensor.graph import build

_ARRAY_LIKE = (Tensor, int, float, complex, np.ndarray, np.generic, list, tuple, range)


def operate(name: str, *values: Any) -> Any:
    """An operator's result. Arithmetic among Python numbers, traced or not, gives a weak one."""
    weak = True
    for x in values:
        if not isinstance(x, _ARRAY_LIKE) and not _offers_array(x):
            return NotImplemented
        weak = weak and (x.weak if isinstance(x, Tensor) else type(x) in PYTHON_NUMBERS)
    if name == "matmul":
        return matmul(*values)
    if name == "pow" and type(values[1]) is int and values[1] == 2:
        # ndarray's `**` does the same, which shows in the dtype of a squared bool.
        name, values = "square", values[:1]
    node = record(name, values)
    return Tensor(node, weak and node.dtype.kind in "fi")


def _offers_array(x: Any) -> bool:
    # Setting __array_ufunc__ to None is how a class asks for its own reflected operators.
    return is_array_like(x) and getattr(x, "__array_ufunc__", True) is not None


def augment(name: str, symbol: str, x: Tensor, other: Any, alone: bool) -> Any:
    """`x += other` as a new Tensor, where nothing could tell that from NumPy's update in place.

    `alone` says that the name being assigned is the only reference to `x`.
    """
    result = operate(name, x, other)
    if x.weak or result is NotImplemented:
        return result
    fix = f"write `x = x {symbol} v`"
    writable = is_writable(x)
    if not writable and (not alone or is_shared(x)):
        raise LazyTensorError(
            f"{user_line()}: `x {symbol}= v` cannot update this Tensor in place, and NumPy's update would "
            f"show elsewhere: x is an argument, shares memory, or has another name. To rebind x, {fix}"
        )
    # NumPy would widen a scalar but not a 0-d array, and a 0-d Tensor may stand for either.
    if result.shape != x.shape:
        raise ValueError(
            f"{user_line()}: `x {symbol}= v` cannot fit a result of shape {result.shape} in {x.shape}: {fix}"
        )
    if not np.can_cast(result.dtype, x.dtype, "same_kind" if x.shape else "no"):
        raise TypeError(
            f"{user_line()}: `x {symbol}= v` cannot fit a result of dtype {result.dtype} in {x.dtype}: {fix}"
        )
    if result.dtype != x.dtype:
        result = Tensor(build.cast(result.node, x.dtype))
    if not writable or not x.shape:
        return result
    # A loop's carry has other names, in its container at least, and they all see the update.
    x.node, x._variable = result.node, result._variable
    return x
