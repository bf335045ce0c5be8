"""Reading the arguments that many functions share: operands, axes, shapes and refused keywords."""

import operator
import warnings
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from lazytensor.errors import UnsupportedError, user_line
from lazytensor.graph import build, extents
from lazytensor.graph.dtypes import INT64, DType, supported
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import Shape, Size, SymbolicSize
from lazytensor.tensor.tensor import Tensor, as_tensor, is_known, scalar_node

Axes: TypeAlias = int | Sequence[int] | None
# A Tensor, or a Python number that does not have a dtype until it meets one.
Operand: TypeAlias = Tensor | bool | int | float | complex

# Matched exactly: np.float64 derives from float, but is not weak.
PYTHON_NUMBERS = (bool, int, float, complex)
_WEAK_KINDS = {"f": float, "c": complex, "b": bool}


def tensor(x: Any) -> Tensor:
    """Anything array-like as a Tensor. A Python number gets the dtype that `np.asarray` gives it."""
    if type(x) in PYTHON_NUMBERS:
        return Tensor(scalar_node(x, supported(np.asarray(x).dtype), ()))
    return as_tensor(x)


def operands(values: Sequence[Any]) -> list[Operand]:
    return [x if type(x) in PYTHON_NUMBERS else as_tensor(x) for x in values]


def python_kind(x: Any) -> type | None:
    """The type of a Python number, or of the one that a weak Tensor stands for."""
    if isinstance(x, Tensor):
        return _WEAK_KINDS.get(x.dtype.kind, int) if x._weak else None
    return type(x) if type(x) in PYTHON_NUMBERS else None


def promoted(values: Sequence[Operand]) -> DType:
    """NumPy's result type, in which Python numbers and weak Tensors give way."""
    kinds = [kind(0) if (kind := python_kind(x)) else as_tensor(x).dtype for x in values]
    return supported(np.result_type(*kinds))


def node_as(x: Operand, dtype: DType, among: Sequence[Operand]) -> Node:
    """One of the operands `among`, in the dtype that their operation computes in."""
    if not isinstance(x, Tensor):
        return scalar_node(x, dtype, [other for other in among if isinstance(other, Tensor)])
    if x._weak and x.dtype == INT64 != dtype and dtype.kind in "iu":
        return _narrowed(x._node, dtype)
    return build.cast(x._node, dtype)


def _narrowed(node: Node, dtype: DType) -> Node:
    """A traced Python int in another integer dtype. As in NumPy, one that does not fit raises."""
    narrow = build.cast(node, dtype)
    if dtype.itemsize == INT64.itemsize:
        fits = build.apply("greater_equal", node, build.constant(0, INT64))
    else:
        fits = build.apply("equal", build.cast(narrow, INT64), node)
    return build.require(narrow, fits, OverflowError, f"Python integer out of bounds for {dtype}")


def distinct(node: Node, *sources: Tensor) -> Tensor:
    """The result of an operation. If it changed nothing, it is still another variable to gradients."""
    for source in sources:
        if node is source._node:
            return Tensor(build.apply("copy", node))
    return Tensor(node)


def check_cast(source: DType, target: DType, casting: Any) -> None:
    if not np.can_cast(source, target, casting):
        raise TypeError(
            f"{user_line()}: cannot cast an array from {source} to {target} according to the rule {casting!r}"
        )


def warn_if_imaginary_is_lost(source: DType, target: DType) -> None:
    if source.kind == "c" and target.kind not in "cb":
        message = "Casting complex values to real discards the imaginary part"
        warnings.warn_explicit(message, np.exceptions.ComplexWarning, *(user_line() or ("lazytensor", 0)))


def one_axis(axis: Any, rank: int) -> int:
    return normalize_axis_index(operator.index(axis), rank)


def some_axes(axes: Axes, rank: int) -> tuple[int, ...]:
    """Different non-negative axes, in the order given. None means all."""
    if axes is None:
        return tuple(range(rank))
    found = tuple([one_axis(axis, rank) for axis in as_tuple(axes)])
    if len(set(found)) < len(found):
        raise ValueError(f"{user_line()}: repeated axis in {axes}")
    return found


def as_tuple(values: Any) -> tuple[Any, ...]:
    """One value or several."""
    several = isinstance(values, tuple | list | range) or getattr(values, "ndim", 0) > 0
    return tuple(values) if several else (values,)


def is_traced(value: Any) -> bool:
    return isinstance(value, Tensor) and not is_known(value)


def integer(value: Any) -> extents.Integer:
    """A position or a count, which may be traced."""
    if not is_traced(value):
        return operator.index(value)
    if value.ndim or not (value.dtype.kind in "iu" or python_kind(value) is bool):
        raise TypeError(
            f"{user_line()}: sizes and bounds must be integers, not {value.dtype} of shape {value.shape}"
        )
    return extents.integer(value._node)


def sizes(shape: Any) -> Shape:
    return tuple(map(_size, as_tuple(shape)))


def _size(size: Any) -> Size:
    if is_traced(size):
        return extents.checked_size(integer(size), "negative dimensions are not allowed")
    return size if isinstance(size, SymbolicSize) else operator.index(size)


def new_shape(shape: Any) -> Shape:
    found = sizes(shape)
    if any(isinstance(size, int) and size < 0 for size in found):
        raise ValueError(f"{user_line()}: negative dimensions are not allowed, but the shape is {found}")
    return found


def require(function: str, keyword: str, value: Any, *allowed: Any) -> None:
    """Refuse the values of a NumPy keyword that would ask for something other than what is done."""
    if not any(type(value) is type(choice) and value == choice for choice in allowed):
        raise UnsupportedError(f"{user_line()}: lazytensor's {function} does not support {keyword}={value!r}")
