"""Questions about dtypes and shapes, which take Tensors and record nothing."""

import math
from typing import Any, cast

import numpy as np

from lazytensor.graph import shapes
from lazytensor.graph.dtypes import DType, supported
from lazytensor.tensor.arguments import new_shape, python_kind, some_axes
from lazytensor.tensor.tensor import Tensor, is_weak, size_value

__all__ = [
    "broadcast_shapes", "can_cast", "finfo", "iinfo", "isscalar", "iterable", "ndarray", "ndim",
    "result_type", "shape", "size",
]  # fmt: skip

ndarray = Tensor  # for annotations and `isinstance`, in code that imports lazytensor as np
iterable = np.iterable


def _dtype_of(x: Any) -> Any:
    return x.dtype if isinstance(x, Tensor | np.ndarray) else x


class FloatLimits:
    """NumPy's `finfo`, whose limits are Python floats as the array API standard asks."""

    def __init__(self, dtype: DType) -> None:
        self._limits = np.finfo(dtype)

    def __getattr__(self, name: str) -> Any:
        value = getattr(object.__getattribute__(self, "_limits"), name)
        return float(value) if isinstance(value, np.floating) else value

    def __repr__(self) -> str:
        return repr(self._limits)


def finfo(dtype: Any, /) -> FloatLimits:
    """The limits of a floating-point dtype, or of an array's."""
    return FloatLimits(supported(_dtype_of(dtype)))


def iinfo(dtype: Any, /) -> "np.iinfo[Any]":
    """The limits of an integer dtype, or of an array's."""
    return np.iinfo(supported(_dtype_of(dtype)))


def result_type(*arrays_and_dtypes: Any) -> DType:
    """The dtype that these arrays, dtypes and Python numbers promote to."""
    kinds = [kind(0) if (kind := python_kind(x)) else _dtype_of(x) for x in arrays_and_dtypes]
    return supported(np.result_type(*kinds))


def can_cast(from_: Any, to: Any, casting: Any = "safe") -> bool:
    """Whether the rule `casting` allows a dtype, or an array's, to be converted to `to`."""
    return np.can_cast(_dtype_of(from_), to, casting)


def isscalar(element: Any) -> bool:
    """Whether this is a number rather than an array. A traced Python number is one."""
    return is_weak(element) if isinstance(element, Tensor) else np.isscalar(element)


def shape(a: Any) -> shapes.Shape:
    """The size of each axis."""
    return tuple(map(size_value, a.shape)) if isinstance(a, Tensor) else np.shape(a)


def ndim(a: Any) -> int:
    """The number of axes."""
    return len(shape(a))


def size(a: Any, axis: Any = None) -> int:
    """The number of elements, in all or along `axis`."""
    sizes = shape(a)
    chosen = [sizes[each] for each in some_axes(axis, len(sizes))]
    return cast(int, math.prod([x if isinstance(x, Tensor) else int(x) for x in chosen]))


def broadcast_shapes(*args: Any) -> shapes.Shape:
    """The shape that arrays of these shapes broadcast to."""
    return shapes.broadcast_shapes(*map(new_shape, args))
