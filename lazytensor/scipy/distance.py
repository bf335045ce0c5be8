"""`scipy.spatial.distance`: distances between rows."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from lazytensor import numpy as xp
from lazytensor.graph.dtypes import FLOAT64
from lazytensor.numpy.checks import required
from lazytensor.scipy.arguments import decline, known, only, sized
from lazytensor.tensor.tensor import Tensor

__all__ = ["cdist", "pdist", "squareform"]

_MAX_UNROLLED_COLUMNS = 8
_MAX_BANDS, _LEAST_BAND = 4, 128


def _rows(points: Any) -> Tensor:
    x = sized(points)
    if x.ndim != 2 or x.dtype.kind == "c":
        decline("points that are not the rows of a real matrix")
    return xp.astype(x, FLOAT64)


def _total(term: Callable[[Tensor], Tensor], a: Tensor, b: Tensor, weights: Any) -> Tensor:
    """For each pair of rows, the weighted sum of `term` of their differences."""
    columns, across = int(a.shape[1]), b.T.copy()  # so that the loop over points is in vectors
    if columns > _MAX_UNROLLED_COLUMNS:
        terms = term(a[:, :, None] - across)
        return xp.sum(terms if weights is None else terms * weights[:, None], 1)
    parts = [term(a[:, k, None] - across[k]) for k in range(columns)]
    return functools.reduce(operator.add, parts if weights is None else map(operator.mul, parts, weights))


def _root(total: Tensor, p: Any = 2) -> Tensor:
    """A point's distance from itself has a slope of 0."""
    safe = xp.where(total == 0, 1.0, total)
    return xp.where(total == 0, 0.0, xp.sqrt(safe) if known(p) == 2 else safe ** (1 / p))


def cdist(XA: Any, XB: Any, metric: Any = "euclidean", *, p: Any = None, w: Any = None) -> Tensor:
    plain = ("chebyshev", "cosine", "correlation") if w is None else ()
    only(
        "metric",
        metric,
        "minkowski",
        *(("euclidean", "sqeuclidean", "cityblock", *plain) if p is None else ()),
    )
    a, b = _rows(XA), _rows(XB)
    if a.shape[1] != b.shape[1] or (w is not None and sized(w).shape != a.shape[1:]):
        decline("rows or weights of different lengths")
    if w is not None:
        w = required(sized(w), sized(w) >= 0, ValueError, "Input weights should be all non-negative")
    if metric == "minkowski" and p is not None and (value := known(p)) != 2:
        if value is None or not 0 < value < math.inf:
            only("p", value is not None and value == math.inf and w is None, True)
            return cdist(a, b, "chebyshev")
        return _root(_total(lambda gap: abs(gap) ** float(value), a, b, w), p)
    if metric == "chebyshev":
        return xp.max(xp.fmax(abs(a[:, None] - b), 0), -1)  # SciPy passes over a NaN
    if metric == "cityblock":
        return _total(abs, a, b, w)
    if metric in ("cosine", "correlation"):
        if metric == "correlation":
            a, b = (x - x.mean(1, keepdims=True) for x in (a, b))
        lengths = [xp.sqrt(xp.sum(x * x, 1)) for x in (a, b)]
        return 1 - xp.clip(a @ b.T / (lengths[0][:, None] * lengths[1]), -1, 1)
    squares = _total(xp.square, a, b, w)
    return squares if metric == "sqeuclidean" else _root(squares)


def _above_diagonal(matrix: Tensor) -> Tensor:
    rows, columns = map(int, matrix.shape)
    return matrix.ravel()[np.ravel_multi_index(np.triu_indices(rows, 1, columns), (rows, columns))]


def pdist(X: Any, metric: Any = "euclidean", *, p: Any = None, w: Any = None) -> Tensor:
    """It takes the rows in bands, so that few pairs are computed twice."""
    x = _rows(X)
    height = max(-(-len(x) // _MAX_BANDS), _LEAST_BAND)
    bands = [cdist(x[at : at + height], x[at:], metric, p=p, w=w) for at in range(0, len(x), height)]
    return xp.concat(list(map(_above_diagonal, bands)))


def squareform(X: Any, force: str = "no", checks: bool = True) -> Tensor:
    x = sized(X)
    only("force", force, "no", "tomatrix" if x.ndim == 1 else "tovector")
    if x.ndim == 2 and x.shape[0] == x.shape[1]:
        if checks:
            x = required(x, xp.all(x == x.T), ValueError, "Distance matrix 'X' must be symmetric.")
            x = required(
                x, xp.all(x.diagonal() == 0), ValueError, "Distance matrix 'X' diagonal must be zero."
            )
        return _above_diagonal(x)
    n = math.isqrt(2 * len(x)) + 1
    if x.ndim != 1 or n * (n - 1) != 2 * len(x):
        decline("an array that holds no distances")
    i, j = xp.arange(n)[:, None], xp.arange(n)
    low, high = xp.minimum(i, j), xp.maximum(i, j)
    place = xp.maximum(low * (2 * n - low - 3) // 2 + high - 1, 0)
    return xp.where(i == j, xp.zeros((), x.dtype), x[place])
