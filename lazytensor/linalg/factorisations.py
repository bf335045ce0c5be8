"""The QR and general eigendecompositions: host steps whose gradients solve linear systems."""

from typing import Any

import numpy as np

from lazytensor.errors import LazyTensorError, user_line
from lazytensor.graph import build
from lazytensor.graph.array_ops import ArrayOp, Core, registered
from lazytensor.graph.dtypes import Array, complex_dtype
from lazytensor.graph.terms import Term, f
from lazytensor.linalg.elimination import solved, solved_triangular
from lazytensor.linalg.formulas import as_pullback, called, hermitian, joined, on_diagonal, positions
from lazytensor.linalg.operands import check_option, packed_arrays, packed_core, quietly, sides, unpacked
from lazytensor.linalg.spectra import checked_eigenvectors, leading_columns
from lazytensor.linalg.support import support
from lazytensor.linalg.ties import Ties, reaches, to_first_order, unless_defective


def qr_factors(a: Term, mode: str) -> list[Term]:
    return unpacked(called(QR, a, mode=mode), _qr_shapes(*a.sides, mode))


def _qr_shapes(m: int, n: int, mode: str) -> list[tuple[int, ...]]:
    check_option("mode", mode, "reduced", "complete", "r", "raw")
    k = m if mode == "complete" else min(m, n)
    return [(k, n)] if mode == "r" else [(n, m), (k,)] if mode == "raw" else [(m, k), (k, n)]


def _qr_on_host(a: Array, *, mode: Any) -> Array:
    factors = np.linalg.qr(a, mode)
    return packed_arrays([factors] if mode == "r" else factors, a)


def _qr_gradient(g: Term, result: Term, a: Term, *, mode: str) -> list[Term]:
    if mode == "raw":
        raise LazyTensorError(f"{user_line()}: qr(mode='raw') has no gradient. Pass mode='reduced'")
    m, n = a.sides
    k = min(m, n)
    if mode == "r":
        (q, r), by_r = qr_factors(a, "reduced"), g.reshaped(1, k, n)
        by_q = Term(build.full(q.shape, 0, q.dtype))
    else:
        (q, r), (by_q, by_r) = (unpacked(x, _qr_shapes(m, n, mode)) for x in (result, g))
        (q, by_q), r, by_r = leading_columns(q, by_q, k), r[:k, :], by_r[:k, :]
    # The first k columns decide Q. Any others are only multiplied by it.
    if n > k:
        by_q += a[k:] @ by_r[k:].H
    mixed = hermitian(r[:k] @ by_r[:k].H - by_q.H @ q)
    by_first = solved_triangular(r[:k], (by_q + q @ mixed).H, lower=False).H
    return [joined([by_first, q @ by_r[k:]], -1) if n > k else by_first]


def general_eigenpairs(a: Term) -> list[Term]:
    n, _ = a.sides
    return unpacked(called(EIG, a, vectors=True), [(n,), (n, n)])


def _eig_core(a: Core, *, vectors: bool) -> Core:
    n, _ = sides(a, square=True)
    check_option("vectors", vectors, True, False)
    return Core((n + n * n * vectors,), complex_dtype(a.dtype))


def _eig_on_host(a: Array, *, vectors: bool) -> Array:
    row = packed_arrays(np.linalg.eig(a), a) if vectors else np.linalg.eigvals(a)
    return row.astype(complex_dtype(a.dtype), copy=False)


def _eig_gradient(g: Term, result: Term, a: Term, *, vectors: bool) -> list[Term | None]:
    n, _ = a.sides
    if n == 0:
        return [None]
    if vectors:
        (w, v), (by_w, by_v) = (unpacked(x, [(n,), (n, n)]) for x in (result, g))
        by_w = to_first_order(by_w, w, support(g)[:n])
    else:
        w, v = general_eigenpairs(a)
        # LAPACK may order the values differently when it finds the vectors too.
        distance = abs(result.column - w.row)
        nearest = f.equal(distance, distance.reduced("minimum", -2)).cast(distance.dtype)
        by_w = (g.row @ nearest / nearest.reduced("add", -2)).reshaped(2, n)
        by_w = to_first_order(by_w, w, support(by_w))
    inner = on_diagonal(by_w)
    if vectors and reaches(g, n):
        inner += Ties(w.conj, by_v).over_gaps(v.H @ _before_scaling(v, by_v))
    v = unless_defective(v, w)
    return [solved(v.H, inner @ v.H)]


def _before_scaling(v: Term, g: Term) -> Term:
    """The gradient before LAPACK gives each vector length 1, and makes its largest element real."""
    along = (v.conj * g).reduced("add", -2)
    real_sizes = f.where(f.equal(v.imag, 0), abs(v.real), 0)
    anchor = Term(build.arg_reduce("maximum", real_sizes.node, len(v.shape) - 2))
    is_anchor = f.equal(positions(v.shape[-1]).column, anchor)
    return g - v * along.real - f.where(is_anchor, along.imag / f.where(is_anchor, v.real, 1), 0) * 1j


QR = registered(
    ArrayOp(
        "qr",
        (2,),
        quietly(_qr_on_host),
        lambda a, mode: packed_core(_qr_shapes(*sides(a), mode), a.dtype),
        pullback=as_pullback(_qr_gradient),
    )
)
EIG = registered(
    ArrayOp(
        "eig",
        (2,),
        quietly(_eig_on_host),
        _eig_core,
        pullback=as_pullback(_eig_gradient),
        checked=checked_eigenvectors,
    )
)
