"""The pseudo-inverse and least squares. Unlike the SVD's, their gradients allow equal singular values."""

import itertools
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from lazytensor.errors import user_line
from lazytensor.graph import build
from lazytensor.graph.array_ops import ArrayOp, Core, registered
from lazytensor.graph.dtypes import FLOAT64, INT32, Array, real_dtype
from lazytensor.graph.shapes import has_run_time_size
from lazytensor.graph.terms import Term, f
from lazytensor.linalg import formulas
from lazytensor.linalg.compression import any_singular_values, compressed, noise_of, product
from lazytensor.linalg.formulas import as_pullback, called
from lazytensor.linalg.operands import (
    check_dtype,
    check_matrices,
    floats,
    matrices,
    packed_core,
    quietly,
    sides,
    unpacked,
    value_now,
)
from lazytensor.linalg.spectra import singular_triplets
from lazytensor.tensor.arguments import tensor
from lazytensor.tensor.tensor import Tensor, node_of

_EPSILON = float(np.finfo(np.float64).eps)
_NOT_GIVEN: Any = object()


def pinv(a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = _NOT_GIVEN) -> Tensor:
    """The pseudo-inverse. Singular values up to `rcond`, or `rtol`, times the largest count as zero."""
    x = matrices(a, square=hermitian)
    if rcond is not None and rtol is not _NOT_GIVEN:
        raise ValueError(f"{user_line()}: `rtol` and `rcond` can't be both set")
    if rcond is None:
        rcond = 1e-15 if rtol is _NOT_GIVEN else rtol
    if rcond is None:
        rcond = Tensor(noise_of(x).node)
    cutoff = Term(node_of(tensor(rcond))).cast(FLOAT64)
    left, core, right = compressed(formulas.hermitian(x) if hermitian else x)
    return Tensor(product(right, called(PINV, core, cutoff), left and left.H).node)


def lstsq(a: Any, b: Any, rcond: Any = None) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The shortest `x` that minimises `norm(b - a @ x)`, the squared residuals, rank and singular values.

    NumPy gives no residuals where the rank is deficient. Under a trace, using them then raises.
    """
    matrix, given = floats(a, b)
    targets = given.column if len(given.shape) == 1 else given
    if len(matrix.shape) != 2 or len(targets.shape) != 2:
        raise LinAlgError(
            f"{user_line()}: lstsq needs two-dimensional arrays, not {matrix.shape} and {given.shape}"
        )
    dtype = matrix.dtype
    matrix, targets = (x.cast(np.promote_types(dtype, FLOAT64)) for x in (matrix, targets))
    cutoff = noise_of(matrix) if rcond is None else Term(node_of(tensor(rcond))).cast(FLOAT64)
    if cutoff.shape:
        raise ValueError(f"{user_line()}: lstsq's rcond must be one number, but has shape {cutoff.shape}")
    if has_run_time_size((matrix.shape[0], targets.shape[0])):
        targets = Term(build.with_sizes(targets.node, (matrix.shape[0], targets.shape[1])))
    left, core, right = compressed(matrix)
    solved = called(LSTSQ, core, product(left and left.H, targets), cutoff)
    x, rank = unpacked(solved, [(core.sides[1], int(targets.shape[1])), ()])
    x, rank = product(right, x), rank.real.cast(INT32)
    residuals = _residuals(matrix, targets, x, rank).cast(real_dtype(dtype))
    x = x.reshaped(2, matrix.shape[1], *given.shape[1:]).cast(dtype)
    # Apart from `x`, whose second derivative would otherwise pass through the singular vectors.
    s = any_singular_values(matrix).cast(residuals.dtype)
    return Tensor(x.node), Tensor(residuals.node), Tensor(rank.node), Tensor(s.node)


def _residuals(a: Term, b: Term, x: Term, rank: Term) -> Term:
    m, n = (Term(build.size_of(side)) for side in a.shape)
    is_wide = not has_run_time_size(a.shape) and a.sides[0] <= a.sides[1]
    if is_wide or ((known := value_now(rank)) is not None and known != value_now(n)):
        return Term(build.full((0,), 0, FLOAT64))
    misses = b - Term(build.matmul(a.node, x.node))
    squares = (misses.conj * misses).real.reduced("add", -2).reshaped(2, b.shape[1])
    message = (
        "lstsq has no residuals for a matrix of deficient rank or too few rows, and a traced shape cannot "
        "depend on that. Leave them unused, and compute ((b - a @ x) ** 2).sum(axis=0)"
    )
    return squares.required(f.equal(rank, n) & (m > n), LinAlgError, message)


def _pinv_core(a: Core, rcond: Core) -> Core:
    check_dtype(rcond, FLOAT64)
    return Core(sides(a)[::-1], a.dtype)


def _through_pinv(g: Term, inverse: Term, a: Term, rcond: Term) -> Term:
    """Golub and Pereyra's formula, for a rank that stays the same nearby."""
    m, n = a.sides
    if m < n:  # so that no product is square in the longer side
        return _through_pinv(g.H, inverse.H, a.H, rcond).H
    left, right = g.H @ (inverse @ inverse.H), inverse.H @ (inverse @ g.H)
    gradient = left - a @ (inverse @ left) + right - right @ (inverse @ a) - inverse.H @ (g @ inverse.H)
    return gradient + _through_dropped_values(g, a, rcond)


def _through_dropped_values(g: Term, a: Term, rcond: Term) -> Term:
    """What that formula lacks where the singular values under the cutoff are more than rounding error."""
    u, s, vh = singular_triplets(a)
    largest = s[:1].column
    cutoff = largest * rcond.reshaped(0, 1, 1).cast(s.dtype)
    noise = largest * (max(a.sides) * float(np.finfo(s.dtype).eps))
    high, low = f.maximum(s.row, s.column), f.minimum(s.row, s.column)
    straddles = (high > cutoff) & f.less_equal(low, cutoff) & (low > noise)
    high, low = f.where(straddles, high, 1), f.where(straddles, low, 0)
    # Where this term is zero, it must not bring the vectors' infinite slopes into a second derivative.
    is_needed = straddles.reduced("logical_or", -2, -1)
    u, vh = f.where(is_needed, u, 0), f.where(is_needed, vh, 0)
    inner = vh @ g @ u
    return u @ ((inner + inner.H * (low / high)) * (low / high / (high - low) / (high + low))) @ vh


def _lstsq_core(a: Core, b: Core, rcond: Core) -> Core:
    check_dtype(b, a.dtype)
    check_dtype(rcond, FLOAT64)
    check_matrices(b.shape)
    if a.shape[0] != b.shape[0]:
        raise LinAlgError(f"{user_line()}: lstsq: incompatible dimensions {a.shape} and {b.shape}")
    return packed_core([(sides(a)[1], sides(b)[1]), ()], a.dtype)


def _lstsq_on_host(a: Array, b: Array, rcond: Array) -> Array:
    batch = a.shape[:-2]
    rows = np.empty((*batch, a.shape[-1] * b.shape[-1] + 1), a.dtype)
    for place in itertools.product(*map(range, batch)):
        x, _, rank, _ = np.linalg.lstsq(a[place], b[place], float(rcond[place]))
        rows[place][:-1], rows[place][-1] = x.ravel(), rank
    return rows


def _lstsq_gradient(g: Term, result: Term, a: Term, b: Term, rcond: Term) -> list[Term | None]:
    by_x, _ = unpacked(g, [(a.sides[1], b.sides[1]), ()])
    rcond = f.where((rcond > 0) & (rcond < 1), rcond, _EPSILON / 2)  # as LAPACK reads it
    inverse = called(PINV, a, rcond)
    return [_through_pinv(by_x @ b.H, inverse, a, rcond), inverse.H @ by_x, None]


PINV = registered(
    ArrayOp(
        "pinv",
        (2, 0),
        quietly(np.linalg.pinv),
        _pinv_core,
        pullback=as_pullback(lambda *given: [_through_pinv(*given), None]),
    )
)
LSTSQ = registered(
    ArrayOp("lstsq", (2, 2, 0), _lstsq_on_host, _lstsq_core, pullback=as_pullback(_lstsq_gradient))
)
