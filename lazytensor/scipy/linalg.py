"""`scipy.linalg`. The `overwrite_*` keywords only permit a write, and none is made."""

import math
import operator
from typing import Any

import numpy as np

from lazytensor import linalg
from lazytensor import numpy as xp
from lazytensor.functional.derive import stop_gradient
from lazytensor.functional.loops import fori_loop, while_loop
from lazytensor.graph.shapes import may_agree
from lazytensor.graph.terms import Term
from lazytensor.linalg.elimination import lower_root, solved, solved_triangular
from lazytensor.linalg.formulas import called, hermitian
from lazytensor.linalg.operands import unpacked
from lazytensor.linalg.spectra import eigenpairs
from lazytensor.scipy.arguments import decline, finite, only
from lazytensor.scipy.banded import solved_banded
from lazytensor.scipy.factorisations import EIGH_EVR, LU
from lazytensor.tensor.arguments import tensor
from lazytensor.tensor.tensor import Tensor, node_of

__all__ = [
    "block_diag", "cho_factor", "cho_solve", "cholesky", "circulant", "det", "eigh", "eigvalsh", "expm",
    "inv", "lstsq", "lu_factor", "lu_solve", "norm", "pinv", "qr", "solve", "solve_banded",
    "solve_triangular", "solveh_banded", "svd", "svdvals", "toeplitz",
]  # fmt: skip

_MAX_SQUARINGS = 170  # beyond which the sixth power overflows
_PADE = [math.comb(13, k) / math.perm(26, k) for k in range(14)]


def _floats(check_finite: bool, *arrays: Any) -> list[Term]:
    """The operands in the dtype of the LAPACK routine that SciPy would choose."""
    given = [tensor(x) for x in arrays]
    if any(0 in x.shape or not x.shape for x in given):
        decline("an empty or 0-d array")
    dtype = np.result_type(np.float32, *[x.dtype for x in given])
    if dtype == np.float32 and not any(x.dtype.kind == "f" for x in given):
        decline("small integers, for which SciPy's routines choose different precisions")
    return [Term(node_of(finite(x) if check_finite and x.dtype.kind in "fc" else x, dtype)) for x in given]


def _square(a: Term) -> Term:
    if len(a.shape) < 2 or a.shape[-1] != a.shape[-2]:
        decline("a matrix that is not square")
    return a


def _columns(b: Term, n: Any) -> Term:
    columns = b.column if len(b.shape) == 1 else b
    if columns.shape[-2] != n:
        decline("a right-hand side with another number of rows")
    return columns


def _like(x: Term, b: Term) -> Tensor:
    return Tensor((x.reshaped(2, *b.shape) if len(b.shape) == 1 else x).node)


def _root_solved(root: Term, b: Term) -> Term:
    return solved_triangular(root.H, solved_triangular(root, b, lower=True), lower=False)


def _structured_solve(a: Term, b: Term, assume_a: str | None, lower: bool) -> Term:
    half = a if lower else a.H
    if assume_a in ("pos", "positive definite"):
        return _root_solved(lower_root(half), b)
    if assume_a in ("her", "hermitian") or (assume_a in ("sym", "symmetric") and not a.is_complex):
        return solved(hermitian(half), b)
    if assume_a in ("lower triangular", "upper triangular"):
        return solved_triangular(a, b, lower=assume_a == "lower triangular")
    only("assume_a", assume_a, None, "gen", "general")
    return solved(a, b)


def solve(
    a: Any, b: Any, lower: bool = False, overwrite_a: bool = False, overwrite_b: bool = False,
    check_finite: bool = True, assume_a: str | None = None, transposed: bool = False,
) -> Tensor:  # fmt: skip
    matrix, given = _floats(check_finite, a, b)
    if transposed and (matrix.is_complex or assume_a not in (None, "gen", "general")):
        decline("a transposed matrix of this kind")
    matrix = _square(matrix).T if transposed else _square(matrix)
    return _like(_structured_solve(matrix, _columns(given, matrix.shape[-1]), assume_a, lower), given)


def inv(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Tensor:
    return linalg.inv(Tensor(_square(*_floats(check_finite, a)).node))


def det(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Tensor:
    matrix = _square(*_floats(check_finite, a))
    return linalg.det(Tensor(matrix.cast(np.promote_types(matrix.dtype, np.float64)).node))


def _oriented(a: Term, trans: Any) -> tuple[Term, bool]:
    """The matrix that LAPACK's `trans` asks for, and whether its triangles have changed places."""
    only("trans", trans, 0, 1, 2, "N", "T", "C")
    return (a, False) if trans in (0, "N") else (a.T if trans in (1, "T") else a.H, True)


def solve_triangular(
    a: Any, b: Any, trans: Any = 0, lower: bool = False, unit_diagonal: bool = False,
    overwrite_b: bool = False, check_finite: bool = True,
) -> Tensor:  # fmt: skip
    matrix, given = _floats(check_finite, a, b)
    matrix, is_flipped = _oriented(_square(matrix), trans)
    columns = _columns(given, matrix.shape[-1])
    return _like(
        solved_triangular(matrix, columns, lower=bool(lower) != is_flipped, unit=bool(unit_diagonal)), given
    )


def cholesky(a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> Tensor:
    return linalg.cholesky(Tensor(_square(*_floats(check_finite, a)).node), upper=not lower)


def cho_factor(
    a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Tensor, bool]:
    root = cholesky(a, lower, check_finite=check_finite)
    if root.ndim > 2:
        decline("a stack of matrices")
    is_factor = xp.tri(len(root), dtype=bool)
    return xp.where(is_factor if lower else is_factor.T, root, xp.astype(tensor(a), root.dtype)), lower


def cho_solve(c_and_lower: Any, b: Any, overwrite_b: bool = False, check_finite: bool = True) -> Tensor:
    c, lower = c_and_lower
    root, given = _floats(check_finite, c, b)
    only("lower", lower, True, False)
    return _like(
        _root_solved(_square(root) if lower else _square(root).H, _columns(given, root.shape[-1])), given
    )


def lu_factor(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> tuple[Tensor, Tensor]:
    packed = Tensor(called(LU, _square(*_floats(check_finite, a))).node)
    return packed[..., :-2, :].copy(), xp.astype(packed[..., -2, :].real, np.int32)


def lu_solve(
    lu_and_piv: Any, b: Any, trans: int = 0, overwrite_b: bool = False, check_finite: bool = True
) -> Tensor:
    def exchange(k: Tensor, order: Tensor) -> Tensor:
        order[k], order[pivots[k]] = order[pivots[k]], order[k]
        return order

    lu, pivots = lu_and_piv[0], tensor(lu_and_piv[1])
    factors, given = _floats(False, lu, finite(tensor(b)) if check_finite else b)
    if pivots.shape != _square(factors).shape[1:]:
        decline("a stack of matrices")
    factors, is_flipped = _oriented(factors, trans)
    x, order = _columns(given, len(pivots)), fori_loop(0, len(pivots), exchange, xp.arange(len(pivots)))
    if not is_flipped:
        x = Term(node_of(Tensor(x.node)[..., order, :]))
    x = solved_triangular(factors, x, lower=True, unit=not is_flipped)
    x = solved_triangular(factors, x, lower=False, unit=is_flipped)
    return _like(Term(node_of(Tensor(x.node)[..., xp.argsort(order), :])) if is_flipped else x, given)


def _band_and_columns(check_finite: bool, ab: Any, b: Any) -> tuple[Term, Term]:
    band, given = _floats(check_finite, ab, b)
    if band.is_complex or len(band.shape) < 2:
        decline("a band that is not a real matrix")
    return band, given


def solve_banded(
    l_and_u: Any, ab: Any, b: Any, overwrite_ab: bool = False, overwrite_b: bool = False,
    check_finite: bool = True,
) -> Tensor:  # fmt: skip
    band, given = _band_and_columns(check_finite, ab, b)
    lower, upper = map(operator.index, l_and_u)
    return _like(solved_banded(band, _columns(given, band.shape[-1]), lower, upper), given)


def solveh_banded(
    ab: Any, b: Any, overwrite_ab: bool = False, overwrite_b: bool = False, lower: bool = False,
    check_finite: bool = True,
) -> Tensor:  # fmt: skip
    band, given = _band_and_columns(check_finite, ab, b)
    half, width = Tensor(band.node), band.sides[0] - 1
    below = [half[..., d, :] if lower else xp.roll(half[..., width - d, :], -d, -1) for d in range(width + 1)]
    above = [xp.roll(below[d], d, -1) for d in range(width, 0, -1)]
    whole = Term(node_of(xp.stack([*above, *below], axis=-2)))
    return _like(solved_banded(whole, _columns(given, band.shape[-1]), width, width, definite=True), given)


def eigh(
    a: Any, b: Any = None, *, lower: bool = True, eigvals_only: bool = False, overwrite_a: bool = False,
    overwrite_b: bool = False, check_finite: bool = True, subset_by_index: Any = None,
) -> Any:  # fmt: skip
    matrix, *metric = map(_square, _floats(check_finite, *([a] if b is None else [a, b])))
    n, side = matrix.sides[0], "L" if lower else "U"
    first, last = (0, n - 1) if subset_by_index is None else map(operator.index, subset_by_index)
    if not 0 <= first <= last < n or any(x.shape != matrix.shape for x in metric):
        decline("these sizes")
    if metric:
        root = lower_root(metric[0] if lower else metric[0].H)
        matrix = solved_triangular(root, hermitian(matrix if lower else matrix.H), lower=True)
        matrix = solved_triangular(root, matrix.H, lower=True)
    if eigvals_only:
        return linalg.eigvalsh(Tensor(matrix.node), side)[..., first : last + 1]
    if metric:
        values, vectors = eigenpairs(matrix, side)
        vectors = solved_triangular(root.H, vectors, lower=False)
    else:
        values, vectors = unpacked(called(EIGH_EVR, matrix, triangle=side, vectors=True), [(n,), (n, n)])
    return Tensor(values.real[first : last + 1].node), Tensor(vectors[first : last + 1].node)


def eigvalsh(
    a: Any, b: Any = None, *, lower: bool = True, overwrite_a: bool = False, overwrite_b: bool = False,
    check_finite: bool = True, subset_by_index: Any = None,
) -> Any:  # fmt: skip
    return eigh(
        a, b, lower=lower, eigvals_only=True, check_finite=check_finite, subset_by_index=subset_by_index
    )


def svd(
    a: Any, full_matrices: bool = True, compute_uv: bool = True, overwrite_a: bool = False,
    check_finite: bool = True,
) -> Any:  # fmt: skip
    found = linalg.svd(Tensor(_floats(check_finite, a)[0].node), full_matrices, compute_uv)
    return tuple(found) if compute_uv else found


def svdvals(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    return svd(a, compute_uv=False, check_finite=check_finite)


def lstsq(
    a: Any, b: Any, cond: Any = None, overwrite_a: bool = False, overwrite_b: bool = False,
    check_finite: bool = True,
) -> tuple[Tensor, ...]:  # fmt: skip
    matrix, given = (Tensor(x.node) for x in _floats(check_finite, a, b))
    if matrix.ndim != 2 or given.ndim > 2 or not may_agree(given.shape[0], matrix.shape[0]):
        decline("these shapes")
    x, residuals, rank, s = linalg.lstsq(matrix, given, np.finfo(matrix.dtype).eps if cond is None else cond)
    is_scalar = given.ndim == 1 and residuals.shape == (1,)
    return x, residuals[0] if is_scalar else residuals, xp.astype(rank, np.int64)[()], s


def pinv(a: Any, *, rtol: Any = None, check_finite: bool = True) -> Tensor:
    return linalg.pinv(Tensor(_floats(check_finite, a)[0].node), rtol=rtol)


def qr(
    a: Any, overwrite_a: bool = False, *, mode: str = "full", check_finite: bool = True
) -> tuple[Tensor, ...]:
    only("mode", mode, "full", "economic")
    return tuple(
        linalg.qr(Tensor(_floats(check_finite, a)[0].node), "complete" if mode == "full" else "reduced")
    )


def norm(
    a: Any, ord: Any = None, axis: Any = None, keepdims: bool = False, check_finite: bool = True
) -> Tensor:
    return linalg.norm(finite(tensor(a)) if check_finite else a, ord, axis, keepdims)


def expm(A: Any) -> Tensor:
    """Padé's approximant of degree 13, of the matrix halved as Al-Mohy and Higham say, and then squared."""

    def size(power: Tensor, n: int) -> Tensor:
        return xp.max(xp.sum(abs(power), axis=-2, keepdims=True), axis=-1, keepdims=True) ** (1 / n)

    def half(first: int) -> Tensor:
        c = _PADE[first::2]
        high = powers[3] @ (c[6] * powers[3] + c[5] * powers[2] + c[4] * powers[1])
        return xp.add(high, sum(c[k] * powers[k] for k in range(4)))

    def mended(x: Tensor, squarings: Any) -> Tensor:
        """A triangle's diagonal is known, which saves the slow rates of a stiff one from the halving."""
        exact = xp.exp(diagonal * xp.exp2(squarings - halvings))
        return xp.add(
            x, stop_gradient(xp.where((is_upper | is_lower) & is_on & xp.isfinite(x), exact - x, 0))
        )

    def squared(state: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        count, x = state
        return count + 1, xp.where(count < halvings, mended(x @ x, count + 1), x)

    given = tensor(A)
    matrix = _square(*_floats(False, given))
    a = Tensor(matrix.cast(np.promote_types(matrix.dtype, np.float64)).node)
    is_on, diagonal = xp.eye(matrix.sides[0], dtype=bool), xp.diagonal(a, 0, -2, -1)[..., None]
    is_upper, is_lower = (xp.all(x == 0, (-2, -1), keepdims=True) for x in (xp.tril(a, -1), xp.triu(a, 1)))
    square = a @ a
    fourth = square @ square
    sixth = fourth @ square
    largest = xp.maximum(size(fourth, 4), size(sixth, 6))
    halvings = stop_gradient(xp.maximum(xp.ceil(xp.log2(largest / 4.25)), 0))
    scale = xp.where(halvings <= _MAX_SQUARINGS, xp.exp2(-halvings), math.nan)
    powers = [xp.eye(matrix.sides[0]), square * scale**2, fourth * scale**4, sixth * scale**6]
    even, odd = half(0), (a * scale) @ half(1)
    _, found = while_loop(
        lambda state: xp.any(state[0] < halvings),
        squared,
        (0, linalg.solve(even - odd, even + odd)),
        max_steps=_MAX_SQUARINGS,
    )
    found = xp.where(is_upper & is_lower & xp.isnan(found), xp.where(is_on, xp.exp(diagonal), 0), found)
    return xp.astype(found, matrix.dtype if given.dtype.kind in "fc" else np.float64)


def block_diag(*arrs: Any) -> Tensor:
    blocks = [xp.atleast_2d(tensor(x)) for x in arrs]
    if not blocks or any(x.ndim > 2 for x in blocks):
        decline("stacks of blocks")
    edges = np.cumsum([0, *[x.shape[1] for x in blocks]]).tolist()
    return xp.concatenate(
        [xp.pad(x, ((0, 0), (edges[k], edges[-1] - edges[k + 1]))) for k, x in enumerate(blocks)]
    )


def toeplitz(c: Any, r: Any = None) -> Tensor:
    column = tensor(c)
    row = tensor(r) if r is not None else xp.conj(column) if column.dtype.kind == "c" else column
    if column.ndim != 1 or row.ndim != 1 or not (len(column) and len(row)):
        decline("anything but vectors")
    return xp.concatenate([row[:0:-1], column])[xp.arange(len(column))[:, None] + xp.arange(len(row))[::-1]]


def circulant(c: Any) -> Tensor:
    return toeplitz(c, xp.roll(xp.flip(tensor(c)), 1))
