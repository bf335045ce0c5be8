"""Python's operators on Tensors, where they differ from the functions of the same meaning."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lazytensor.graph import build
from lazytensor.graph.dtypes import BOOL, INT64
from lazytensor.numpy.outputs import delivered
from lazytensor.numpy.products import matmul
from lazytensor.numpy.promotion import record
from lazytensor.tensor import integers
from lazytensor.tensor.aliasing import scalar_if_0d
from lazytensor.tensor.arguments import PYTHON_NUMBERS
from lazytensor.tensor.arrays import is_array_like
from lazytensor.tensor.tensor import Tensor, is_scalar, is_weak

_ARRAY_LIKE = (Tensor, int, float, complex, np.ndarray, np.generic, list, tuple, range)


def operate(name: str, *values: Any) -> Any:
    """An operator's result. Arithmetic among Python numbers, traced or not, gives a weak one."""
    weak = True
    for x in values:
        if not isinstance(x, _ARRAY_LIKE) and not _offers_array(x):
            if x is None and name in ("equal", "not_equal"):
                return Tensor(build.full(values[0].shape, name == "not_equal", BOOL))
            return NotImplemented
        weak = weak and (is_weak(x) if isinstance(x, Tensor) else type(x) in PYTHON_NUMBERS)
    if name == "matmul":
        return matmul(*values)
    if name == "pow" and len(values) > 2:  # pow(x, y, modulus)
        return NotImplemented
    if name == "pow" and type(values[1]) is int and values[1] == 2:
        # ndarray's `**` does the same, which shows in the dtype of a squared bool.
        name, values = "square", values[:1]
    node = record(name, values)
    if weak and node.dtype == INT64:
        node = integers.exact(name, values, node)
    return scalar_if_0d(Tensor(node, weak and node.dtype.kind in "fic"))


def _offers_array(x: Any) -> bool:
    is_numbers = is_array_like(x) or (isinstance(x, Sequence) and not isinstance(x, str | bytes))
    # Setting __array_ufunc__ to None is how a class asks for its own reflected operators.
    return is_numbers and getattr(x, "__array_ufunc__", True) is not None


def augment(name: str, x: Tensor, other: Any) -> Any:
    """`x += other`, which writes to an array and leaves a scalar as it is."""
    result = operate(name, x, other)
    if result is NotImplemented and not is_scalar(x) and hasattr(other, "__array_ufunc__"):
        return getattr(np, name)(x, other, out=x)  # Python would go on to `x = x + other`, which is no write
    return result if is_scalar(x) or result is NotImplemented else delivered(result, x)
