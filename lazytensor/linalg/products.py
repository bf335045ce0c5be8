"""Products, powers and diagonals, in the stricter forms of `numpy.linalg`."""

import operator
from collections.abc import Sequence
from typing import Any

from numpy.linalg import LinAlgError

from lazytensor import numpy as namespace
from lazytensor.errors import user_line
from lazytensor.graph import build
from lazytensor.graph.shapes import SymbolicSize
from lazytensor.graph.terms import Term
from lazytensor.linalg.formulas import eye
from lazytensor.linalg.operands import check_matrices
from lazytensor.linalg.systems import inv
from lazytensor.numpy.outputs import delivered
from lazytensor.tensor.arguments import one_axis, tensor
from lazytensor.tensor.tensor import Tensor, node_of

_TYPICAL_NAMED_SIZE = 1024


def matmul(x1: Any, x2: Any, /) -> Tensor:
    """The matrix product."""
    return namespace.matmul(x1, x2)


def matrix_transpose(x: Any, /) -> Tensor:
    """Each matrix in the last two axes, transposed."""
    return namespace.matrix_transpose(x)


def tensordot(x1: Any, x2: Any, /, *, axes: Any = 2) -> Tensor:
    """The sum of products over paired axes."""
    return namespace.tensordot(x1, x2, axes)


def vecdot(x1: Any, x2: Any, /, *, axis: int = -1) -> Tensor:
    """The dot products of the vectors along `axis`, with the first conjugated."""
    return namespace.vecdot(x1, x2, axis=axis)


def diagonal(x: Any, /, *, offset: int = 0) -> Tensor:
    """A diagonal of each matrix in the last two axes."""
    return namespace.diagonal(x, offset, -2, -1)


def trace(x: Any, /, *, offset: int = 0, dtype: Any = None) -> Tensor:
    """The sum along a diagonal of each matrix in the last two axes."""
    return namespace.trace(x, offset, -2, -1, dtype)


def outer(x1: Any, x2: Any, /) -> Tensor:
    """The outer product of two vectors."""
    a, b = tensor(x1), tensor(x2)
    if a.ndim != 1 or b.ndim != 1:
        raise ValueError(f"{user_line()}: outer needs one-dimensional arrays, not {a.shape} and {b.shape}")
    return namespace.outer(a, b)


def cross(x1: Any, x2: Any, /, *, axis: int = -1) -> Tensor:
    """The cross products of the vectors of 3 components along `axis`."""
    a, b = tensor(x1), tensor(x2)
    if any(x.shape[one_axis(axis, x.ndim)] != 3 for x in (a, b)):
        raise ValueError(f"{user_line()}: cross needs size 3 along axis {axis}, not {a.shape} and {b.shape}")
    return namespace.cross(a, b, axis=axis)


def matrix_power(a: Any, n: int) -> Tensor:
    """Each matrix to an integer power, by repeated squaring. A negative one inverts it first."""
    x = tensor(a)
    check_matrices(x.shape, square=True)
    if not hasattr(n, "__index__"):
        raise TypeError(f"{user_line()}: matrix_power's exponent must be an integer, not {n!r}")
    n = operator.index(n)
    if n == 1:
        return x
    if n == 0:
        return Tensor(build.broadcast(eye(x.shape[-1]).cast(x.dtype).node, x.shape))
    base = power = Term(node_of(inv(x) if n < 0 else x))
    for bit in f"{abs(n):b}"[1:]:
        power = power @ power @ base if bit == "1" else power @ power
    return Tensor(power.node)


def multi_dot(arrays: Sequence[Any], *, out: Any = None) -> Tensor:
    """The product of several matrices, in the cheapest order. The first and last may be vectors."""
    factors = [tensor(x) for x in arrays]
    if len(factors) < 2:
        raise ValueError(f"{user_line()}: multi_dot needs at least two arrays")
    if len(factors) == 2:
        return namespace.dot(factors[0], factors[1], out)
    first, *middle, last = factors
    if first.ndim not in (1, 2) or last.ndim not in (1, 2) or any(x.ndim != 2 for x in middle):
        shapes = [x.shape for x in factors]
        raise LinAlgError(f"{user_line()}: multi_dot needs two-dimensional arrays, not {shapes}")
    shape = first.shape[:-1] + last.shape[1:]
    chain = [Term(node_of(x)) for x in factors]
    chain[0] = chain[0].row if first.ndim == 1 else chain[0]
    chain[-1] = chain[-1].column if last.ndim == 1 else chain[-1]
    return delivered(Tensor(_cheapest_product(chain).reshaped(2, *shape).node), out)


def _cheapest_product(chain: Sequence[Term]) -> Term:
    sizes = [chain[0].shape[0], *[x.shape[1] for x in chain]]
    side = [_TYPICAL_NAMED_SIZE if isinstance(size, SymbolicSize) else size for size in sizes]
    # For each run of factors, the least number of multiplications and the product that takes so many.
    cost = {(i, i + 1): 0 for i in range(len(chain))}
    product = {(i, i + 1): x for i, x in enumerate(chain)}
    for length in range(2, len(chain) + 1):
        for i in range(len(chain) - length + 1):
            j = i + length
            splits = [(cost[i, k] + cost[k, j] + side[i] * side[k] * side[j], k) for k in range(i + 1, j)]
            cost[i, j], k = min(splits)
            product[i, j] = product[i, k] @ product[k, j]
    return product[0, len(chain)]
