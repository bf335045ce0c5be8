"""The dense factorisations that SciPy has and NumPy lacks. On the host, they call SciPy."""

import dataclasses
import importlib
from typing import Any

import numpy as np

from lazytensor.graph.array_ops import ArrayOp, Core, InC, registered
from lazytensor.graph.dtypes import Array
from lazytensor.graph.terms import Term, f
from lazytensor.linalg.elimination import solved_triangular
from lazytensor.linalg.formulas import as_pullback, eye, positions, triangle
from lazytensor.linalg.operands import quietly, sides
from lazytensor.linalg.spectra import EIGH

_LARGEST_LU_IN_C = 64


def _scipy() -> Any:
    return importlib.import_module("scipy.linalg")


def _lu_core(a: Core) -> Core:
    n, _ = sides(a, square=True)
    return Core((n + 2, n), a.dtype)


def _lu_in_c(a: Core) -> InC | None:
    n, _ = sides(a)
    return (
        InC("lu", (n,), 0, 20 * n + n**3 // 10, outrun=n > _LARGEST_LU_IN_C) if a.dtype.kind == "f" else None
    )


def _lu_on_host(a: Array) -> Array:
    n = a.shape[-1]
    found = np.empty((*a.shape[:-2], n + 2, n), a.dtype)
    for at in np.ndindex(a.shape[:-2]):
        lu, pivots, _ = _scipy().get_lapack_funcs("getrf", [a])(a[at])
        order = list(range(n))
        for k, other in enumerate(pivots.tolist()):
            order[k], order[other] = order[other], order[k]
        found[at][:n], found[at][n], found[at][n + 1] = lu, pivots, order
    return found


def _lu_gradient(g: Term, result: Term, a: Term) -> list[Term]:
    n, _ = a.sides
    lu, by_lu, order = result[:n, :], g[:n, :], result[n + 1 :, :].real
    left, right = f.where(eye(n), 1, triangle(lu, lower=True)), triangle(lu, lower=False)
    inner = triangle(left.H @ triangle(by_lu, lower=True, strict=True), lower=True, strict=True)
    inner += triangle(triangle(by_lu, lower=False) @ right.H, lower=False)
    by_ordered = solved_triangular(
        lu.H, solved_triangular(lu, inner.H, lower=False).H, lower=False, unit=True
    )
    return [f.equal(positions(n).column, order).cast(a.dtype) @ by_ordered]


def _eigh_on_host(a: Array, *, triangle: str, vectors: bool) -> Array:
    n = a.shape[-1]
    found = np.empty((*a.shape[:-2], n + n * n * vectors), a.dtype)
    for at in np.ndindex(a.shape[:-2]):
        parts = _scipy().eigh(a[at], lower=triangle == "L", eigvals_only=not vectors, check_finite=False)
        found[at] = np.concatenate(parts, None) if vectors else parts
    return found


LU = registered(ArrayOp("lu", (2,), quietly(_lu_on_host), _lu_core, _lu_in_c, as_pullback(_lu_gradient)))
# SciPy's driver gives eigenvectors other signs than NumPy's.
EIGH_EVR = registered(
    dataclasses.replace(EIGH, name="eigh_evr", numpy=quietly(_eigh_on_host), as_routine=None)
)
