"""Norms, condition numbers and ranks."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from lazytensor import numpy as namespace
from lazytensor.errors import user_line
from lazytensor.graph import build
from lazytensor.graph.dtypes import FLOAT64, INT64, real_dtype
from lazytensor.graph.terms import Term, f
from lazytensor.linalg.compression import noise_of
from lazytensor.linalg.decompositions import svd, svdvals
from lazytensor.linalg.elimination import inverted, sign_and_logarithm
from lazytensor.linalg.formulas import eye
from lazytensor.linalg.operands import floats, matrices
from lazytensor.linalg.spectra import singular_values
from lazytensor.numpy.reductions import folded
from lazytensor.numpy.views import moved, without_axes
from lazytensor.tensor.arguments import Axes, some_axes, tensor
from lazytensor.tensor.escapes import entered
from lazytensor.tensor.tensor import Tensor


def norm(x: Any, ord: Any = None, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """A vector norm along one axis, or a matrix norm over two. By default, the 2-norm of all elements."""
    [values] = floats(x)
    axes = some_axes(axis, len(values.shape))
    if len(axes) == 1 or (axis is None and ord is None):
        result = _vector_norm(values, 2 if ord is None else ord, axes)
    elif len(axes) == 2:
        result = _matrix_norm(values, ord, *axes)
    else:
        raise ValueError(f"{user_line()}: norm needs one axis or two, not {len(axes)}. Use vector_norm")
    return Tensor(result.node if keepdims else without_axes(result.node, axes))


def vector_norm(x: Any, /, *, axis: Axes = None, keepdims: bool = False, ord: Any = 2) -> Tensor:
    """The norm of the elements along any axes, taken as one vector."""
    [values] = floats(x)
    axes = some_axes(axis, len(values.shape))
    result = _vector_norm(values, 2 if ord is None else ord, axes)
    return Tensor(result.node if keepdims else without_axes(result.node, axes))


def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Tensor:
    """The norm of each matrix in the last two axes."""
    return norm(x, ord, (-2, -1), keepdims)


def _total(x: Term, axes: Sequence[int]) -> Term:
    return Term(folded("add", x.node, axes))


def _extreme(sizes: Term, ord: float, axes: Sequence[int]) -> Term:
    """The largest size for a positive `ord`, which is 0 of none, and else the smallest."""
    if ord > 0 and any(sizes.shape[axis] == 0 for axis in axes):
        return _total(sizes, axes)
    return Term(folded("maximum" if ord > 0 else "minimum", sizes.node, axes))


def _power(sizes: Term, exponent: Term) -> Term:
    """`sizes ** exponent`, with slope 0 at 0."""
    at_zero = f.stop_gradient(f.pow(0, exponent))
    return f.where(f.equal(sizes, 0), at_zero, f.pow(sizes, exponent))


def _vector_norm(x: Term, ord: Any, axes: Sequence[int]) -> Term:
    if isinstance(ord, str):
        raise ValueError(f"{user_line()}: invalid norm order {ord!r} for vectors")
    given, ord = ord, float(ord)
    if ord == 2:
        squares = f.square(x.real)
        total = _total(squares + f.square(x.imag) if x.is_complex else squares, axes)
        return f.where(f.equal(total, 0), 0, f.sqrt(total))
    if math.isinf(ord):
        return _extreme(abs(x), ord, axes)
    if ord == 0:
        return _total(f.not_equal(x, 0).cast(real_dtype(x.dtype)), axes)
    if ord == 1:
        return _total(abs(x), axes)
    exponent = Term(entered(build.constant(ord, real_dtype(x.dtype)), given))
    return _power(_total(_power(abs(x), exponent), axes), f.reciprocal(exponent))


def _matrix_norm(x: Term, ord: Any, rows: int, columns: int) -> Term:
    if ord in (None, "fro", "f"):
        return _vector_norm(x, 2, (rows, columns))
    if ord in (1, -1):
        return _extreme(_total(abs(x), [rows]), ord, [columns])
    if ord in (math.inf, -math.inf):
        return _extreme(_total(abs(x), [columns]), ord, [rows])
    if ord not in (2, -2, "nuc"):
        raise ValueError(f"{user_line()}: invalid norm order {ord!r} for matrices")
    last = [len(x.shape) - 2, len(x.shape) - 1]
    values = singular_values(Term(moved(x.node, [rows, columns], last))).column
    result = _total(values, last[:1]) if ord == "nuc" else _extreme(values, ord, last[:1])
    return Term(moved(result.node, last, [rows, columns]))


def cond(x: Any, p: Any = None) -> Tensor:
    """The condition number in the matrix norm `p`, by default 2. It is infinite for a singular matrix."""
    by_singular_values = p in (None, 2, -2)
    a = matrices(x, square=not by_singular_values)
    if 0 in a.sides:
        raise LinAlgError(f"{user_line()}: cond is not defined on empty arrays")
    if by_singular_values:
        values = singular_values(a).row
        ratio = values[-1:] / values[:1] if p == -2 else values[:1] / values[-1:]
    else:
        wide, axes = a.cast(np.promote_types(a.dtype, FLOAT64)), (len(a.shape) - 2, len(a.shape) - 1)
        is_singular = f.equal(sign_and_logarithm(wide)[0], 0).reshaped(0, 1, 1)
        inverse = inverted(f.where(is_singular, eye(a.shape[-1]), wide))
        ratio = f.where(is_singular, math.nan, _matrix_norm(a, p, *axes) * _matrix_norm(inverse, p, *axes))
    is_clean = f.equal(a, a).reduced("logical_and", -2, -1)
    ratio = f.where(f.isnan(ratio) & is_clean, math.inf, ratio)
    return Tensor(ratio.reshaped(2).cast(real_dtype(a.dtype)).node)


def matrix_rank(A: Any, tol: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Tensor:
    """How many singular values exceed `tol`, or `rtol` times the largest. The default allows for rounding."""
    if tol is not None and rtol is not None:
        raise ValueError(f"{user_line()}: `tol` and `rtol` can't be both set")
    a = tensor(A)
    if a.ndim < 2:
        return namespace.astype(namespace.any(a != 0), INT64)
    values = svd(a, compute_uv=False, hermitian=True) if hermitian else svdvals(a)
    if tol is not None:
        cutoff = tensor(tol)[..., None]
    elif rtol is not None:
        cutoff = values[..., :1] * tensor(rtol)[..., None]
    else:
        cutoff = values[..., :1] * Tensor(noise_of(matrices(a)).cast(values.dtype).node)
    return namespace.sum(values > cutoff, axis=-1)
