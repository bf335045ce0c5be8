"""Matrix, vector and tensor products."""

import operator
from typing import Any

import numpy as np

from lazytensor.errors import user_line
from lazytensor.graph import build
from lazytensor.graph.dtypes import supported
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import broadcast_shapes, may_agree, mismatch, shapes_may_agree
from lazytensor.numpy.outputs import check_keywords, delivered
from lazytensor.numpy.reductions import folded
from lazytensor.numpy.views import flattened, merged_size, moved, without_axes
from lazytensor.tensor.aliasing import never_scalar
from lazytensor.tensor.arguments import check_cast, one_axis, some_axes, tensor
from lazytensor.tensor.tensor import Tensor, node_of

__all__ = ["dot", "matmul", "matvec", "outer", "tensordot", "vdot", "vecdot", "vecmat"]


def _in_one_dtype(a: Any, b: Any, dtype: Any = None) -> tuple[Node, Node]:
    left, right = node_of(tensor(a)), node_of(tensor(b))
    common = supported(np.promote_types(left.dtype, right.dtype) if dtype is None else dtype)
    for operand in (left, right):
        check_cast(operand.dtype, common, "same_kind")
    return build.cast(left, common), build.cast(right, common)


def _mismatch(name: str, a: Node, b: Node, reason: str = "differ in the contracted size") -> ValueError:
    return mismatch(a.shape, b.shape)(f"{user_line()}: {name}: shapes {a.shape} and {b.shape} {reason}")


def matmul(x1: Any, x2: Any, /, out: Any = None, *, dtype: Any = None, **keywords: Any) -> Tensor:
    """The matrix product. Leading axes broadcast; a vector is a row on the left, a column on the right."""
    check_keywords("matmul", keywords)
    a, b = _in_one_dtype(x1, x2, dtype)
    if not a.shape or not b.shape:
        raise _mismatch("matmul", a, b, "include a scalar: use * to scale")
    left = a if len(a.shape) > 1 else build.reshape(a, (1, *a.shape))
    right = b if len(b.shape) > 1 else build.reshape(b, (*b.shape, 1))
    if not may_agree(left.shape[-1], right.shape[-2]):
        raise _mismatch("matmul", a, b)
    try:
        broadcast_shapes(left.shape[:-2], right.shape[:-2])
    except ValueError:
        raise _mismatch("matmul", a, b, "have leading axes that do not broadcast") from None
    product = build.matmul(left, right)
    shape = (*product.shape[:-2], *a.shape[-2:-1], *(b.shape[-1:] if right is b else ()))
    return delivered(Tensor(build.reshape(product, shape)), out)


def matvec(x1: Any, x2: Any, /, out: Any = None, *, dtype: Any = None) -> Tensor:
    """Each matrix of `x1` times each vector of `x2`. The leading axes broadcast."""
    a, b = _in_one_dtype(x1, x2, dtype)
    if len(a.shape) < 2 or not b.shape:
        raise _mismatch("matvec", a, b, "are not those of matrices and vectors")
    return delivered(matmul(Tensor(a), Tensor(b)[..., None])[..., 0], out)


def vecmat(x1: Any, x2: Any, /, out: Any = None, *, dtype: Any = None) -> Tensor:
    """Each vector of `x1`, conjugated, times each matrix of `x2`. The leading axes broadcast."""
    a, b = _in_one_dtype(x1, x2, dtype)
    if not a.shape or len(b.shape) < 2:
        raise _mismatch("vecmat", a, b, "are not those of vectors and matrices")
    return delivered(matmul(Tensor(build.conj(a))[..., None, :], Tensor(b))[..., 0, :], out)


def dot(a: Any, b: Any, out: Any = None) -> Tensor:
    """The sum of products over the last axis of `a` and the last but one, or only, axis of `b`."""
    left, right = _in_one_dtype(a, b)
    if not left.shape or not right.shape:
        return delivered(Tensor(build.apply("multiply", left, right)), out)
    if len(right.shape) <= 2:
        return matmul(Tensor(left), Tensor(right), out)
    return delivered(tensordot(Tensor(left), Tensor(right), (-1, -2)), out)


def tensordot(a: Any, b: Any, axes: Any = 2) -> Tensor:
    """The sum of products over paired axes: the last `axes` of `a` and first of `b`, or two lists."""
    left, right = _in_one_dtype(a, b)
    if not np.iterable(axes):
        count = operator.index(axes)
        if count < 0:
            raise ValueError(f"{user_line()}: tensordot cannot contract {count} axes")
        axes = (range(-count, 0), range(count))
    left_axes, right_axes = axes
    left_axes, right_axes = some_axes(left_axes, len(left.shape)), some_axes(right_axes, len(right.shape))
    shared = tuple([left.shape[axis] for axis in left_axes])
    if not shapes_may_agree(shared, tuple([right.shape[axis] for axis in right_axes])):
        raise _mismatch("tensordot", left, right, f"differ along axes {left_axes} and {right_axes}")
    kept = len(left.shape) - len(shared)
    left = moved(left, left_axes, range(kept, len(left.shape)))
    right = moved(right, right_axes, range(len(shared)))
    right = build.with_sizes(right, shared + right.shape[len(shared) :])
    rows, inner, columns = left.shape[:kept], merged_size(shared), right.shape[len(shared) :]
    product = build.matmul(
        build.reshape(left, (merged_size(rows), inner)), build.reshape(right, (inner, merged_size(columns)))
    )
    return never_scalar(Tensor(build.reshape(product, rows + columns)))


def vecdot(
    x1: Any, x2: Any, /, out: Any = None, *, axis: int = -1, keepdims: bool = False, dtype: Any = None
) -> Tensor:
    """The dot products of the vectors along `axis`, with `x1` conjugated. The other axes broadcast."""
    a, b = _in_one_dtype(x1, x2, dtype)
    left, right = (moved(x, [one_axis(axis, len(x.shape))], [len(x.shape) - 1]) for x in (a, b))
    if not may_agree(left.shape[-1], right.shape[-1]):
        raise _mismatch("vecdot", a, b)
    right = build.with_sizes(right, (*right.shape[:-1], left.shape[-1]))
    products = build.apply("multiply", build.conj(left), right)
    last = [len(products.shape) - 1]
    sums = folded("add", products, last)
    sums = moved(sums, last, [one_axis(axis, len(sums.shape))]) if keepdims else without_axes(sums, last)
    return delivered(Tensor(sums), out)


def vdot(a: Any, b: Any, /) -> Tensor:
    """The dot product of two arrays taken as flat vectors, with `a` conjugated."""
    left, right = map(flattened, _in_one_dtype(a, b))
    return vecdot(Tensor(left), Tensor(right))


def outer(a: Any, b: Any, out: Any = None) -> Tensor:
    """The product of each element of `a` with each of `b`, as a matrix."""
    left, right = map(flattened, _in_one_dtype(a, b))
    return delivered(Tensor(build.apply("multiply", build.reshape(left, (*left.shape, 1)), right)), out)
