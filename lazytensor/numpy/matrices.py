"""Diagonals, and products beyond the matrix product."""

import math
import operator
from typing import Any

import numpy as np

from lazytensor.errors import user_line
from lazytensor.graph import build, extents
from lazytensor.graph.dtypes import INT64
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import has_run_time_size, known, with_rank
from lazytensor.numpy import creation, reductions
from lazytensor.numpy.elementwise import astype, where
from lazytensor.numpy.joining import concat, stack, unstack
from lazytensor.numpy.products import dot, tensordot
from lazytensor.numpy.ufuncs import multiply, negative, subtract
from lazytensor.numpy.views import broadcast_to, flip, moved, ravel, reshape
from lazytensor.tensor.aliasing import read_only_view, scalar_if_0d
from lazytensor.tensor.arguments import one_axis, tensor
from lazytensor.tensor.tensor import Tensor, node_of

__all__ = [
    "cross", "diag", "diag_indices", "diag_indices_from", "diagflat", "diagonal", "inner", "kron", "trace",
    "tril_indices", "tril_indices_from", "triu_indices", "triu_indices_from", "vander",
]  # fmt: skip


def diagonal_node(x: Node, first: int, second: int, offset: int = 0) -> Node:
    """`x` without two axes, and with their diagonal as its last."""
    batch = len(x.shape) - 2
    x = moved(x, [first, second], [batch, batch + 1])
    starts = (max(-offset, 0), max(offset, 0))
    length = x.shape[-1]
    if has_run_time_size(x.shape[batch:]):
        rests = map(extents.minus, map(extents.value_of, x.shape[batch:]), starts)
        length = length if length == x.shape[-2] and not offset else extents.size_for(extents.minimum(*rests))
    elif offset or length != x.shape[-2]:
        length = min(size - start for size, start in zip(known(x.shape[batch:]), starts, strict=True))
        if length <= 0:
            return build.full((*x.shape[:batch], 0), 0, x.dtype)
    along = build.reshape(build.iota(length), with_rank((length,), batch + 1))
    indices = [
        build.apply("add", along, build.constant(start, INT64)) if start else along for start in starts
    ]
    return build.gather(x, indices, batch)


def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """The elements `offset` above the diagonal of two axes, along a new last axis."""
    x = tensor(a)
    if x.ndim < 2:
        raise ValueError(f"{user_line()}: a diagonal needs at least two axes, but the shape is {x.shape}")
    first, second = one_axis(axis1, x.ndim), one_axis(axis2, x.ndim)
    if first == second:
        raise ValueError(f"{user_line()}: axis1 and axis2 cannot be the same")
    k = operator.index(offset)
    return read_only_view(
        x, diagonal_node(node_of(x), first, second, k), lambda a: a.diagonal(k, first, second)
    )


def trace(
    a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: Any = None
) -> Tensor:
    """The sum along a diagonal."""
    return reductions.sum(diagonal(a, offset, axis1, axis2), -1, dtype, out)


def diag(v: Any, k: int = 0) -> Tensor:
    """Diagonal `k` of a matrix, or the matrix that has a vector there and zeros elsewhere."""
    x, k = tensor(v), operator.index(k)
    if x.ndim == 2:
        return diagonal(x, k)
    if x.ndim != 1:
        raise ValueError(f"{user_line()}: diag needs a vector or a matrix, but the shape is {x.shape}")
    by_column = Tensor(build.pad(node_of(x), 0, max(k, 0), max(-k, 0)))
    on_diagonal = creation.eye(by_column.shape[0], k=k, dtype=bool)  # type: ignore[arg-type]
    return where(on_diagonal, by_column, creation.zeros((), x.dtype))


def diagflat(v: Any, k: int = 0) -> Tensor:
    """The matrix with all the elements of `v` on diagonal `k`."""
    return diag(ravel(v), k)


def diag_indices(n: int, ndim: int = 2) -> tuple[Tensor, ...]:
    """The indices of the main diagonal of an array with `ndim` axes of size `n`."""
    return (creation.arange(n),) * ndim


def diag_indices_from(arr: Any) -> tuple[Tensor, ...]:
    """The indices of the main diagonal of `arr`."""
    shape = tensor(arr).shape
    if len(shape) < 2 or len(set(shape)) > 1:
        raise ValueError(f"{user_line()}: a main diagonal needs two or more equal sizes, not {shape}")
    return diag_indices(int(shape[0]), len(shape))


def tril_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Tensor, ...]:
    """The rows and the columns of the elements of an `n` by `m` matrix on and below diagonal `k`."""
    return tuple(Tensor(build.constant(along)) for along in np.tril_indices(n, k, m))


def triu_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Tensor, ...]:
    """The rows and the columns of the elements of an `n` by `m` matrix on and above diagonal `k`."""
    return tuple(Tensor(build.constant(along)) for along in np.triu_indices(n, k, m))


def _matrix_shape(arr: Any) -> tuple[int, ...]:
    shape = tensor(arr).shape
    if len(shape) != 2:
        raise ValueError(f"{user_line()}: a triangle's indices need a matrix, but the shape is {shape}")
    return known(shape)


def tril_indices_from(arr: Any, k: int = 0) -> tuple[Tensor, ...]:
    """`tril_indices` for the shape of `arr`."""
    rows, columns = _matrix_shape(arr)
    return tril_indices(rows, k, columns)


def triu_indices_from(arr: Any, k: int = 0) -> tuple[Tensor, ...]:
    """`triu_indices` for the shape of `arr`."""
    rows, columns = _matrix_shape(arr)
    return triu_indices(rows, k, columns)


def cross(
    a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Tensor:
    """The cross products of vectors of 3 components. A vector of 2 has a third that is zero."""
    left, right = tensor(a), tensor(b)
    if axis is not None:
        axisa = axisb = axisc = axis
    if any(
        not x.ndim or x.shape[one_axis(i, x.ndim)] not in (2, 3) for x, i in ((left, axisa), (right, axisb))
    ):
        raise ValueError(
            f"{user_line()}: cross needs vectors of 2 or 3 components, but the shapes are {left.shape} "
            f"and {right.shape}"
        )
    dtype = np.promote_types(left.dtype, right.dtype)
    u = unstack(astype(left, dtype, copy=False), axis=axisa)
    v = unstack(astype(right, dtype, copy=False), axis=axisb)

    def component(i: int, j: int) -> Tensor:
        if j >= len(u) or i >= len(v):
            return multiply(u[i], v[j])
        if i >= len(u) or j >= len(v):
            return negative(multiply(u[j], v[i]))
        return subtract(multiply(u[i], v[j]), multiply(u[j], v[i]))

    if len(u) == len(v) == 2:
        return component(0, 1)
    return stack([component(1, 2), component(2, 0), component(0, 1)], axisc)


def inner(a: Any, b: Any, /) -> Tensor:
    """The sum of products over the last axis of each."""
    left, right = tensor(a), tensor(b)
    return scalar_if_0d(tensordot(left, right, (-1, -1)) if left.ndim and right.ndim else dot(left, right))


def kron(a: Any, b: Any) -> Tensor:
    """The Kronecker product: a block for each element of `a`, which is that element times `b`."""
    left, right = tensor(a), tensor(b)
    rank = max(left.ndim, right.ndim)
    pairs = list(zip(*[known(with_rank(x.shape, rank)) for x in (left, right)], strict=True))
    left = reshape(left, [size for outer, _ in pairs for size in (outer, 1)])
    right = reshape(right, [size for _, within in pairs for size in (1, within)])
    return Tensor(build.reshape(node_of(left * right), tuple(map(math.prod, pairs))))


def vander(x: Any, N: int | None = None, increasing: bool = False) -> Tensor:
    """The matrix whose `N` columns are the powers of `x`, down to the power 0 or `increasing` from it."""
    base = tensor(x)
    if base.ndim != 1:
        raise ValueError(f"{user_line()}: vander needs a vector, but the shape is {base.shape}")
    count = int(base.shape[0]) if N is None else operator.index(N)
    ones = creation.ones((*base.shape, min(count, 1)), np.promote_types(base.dtype, INT64))
    powers = reductions.cumprod(
        concat([ones, broadcast_to(base[:, None], (*base.shape, max(count - 1, 0)))], 1), 1
    )
    return powers if increasing else flip(powers, 1).copy()
