"""Weighted averages and covariances."""

import math
from typing import Any

import numpy as np

from lazytensor.errors import user_line
from lazytensor.graph import build
from lazytensor.graph.dtypes import FLOAT64, is_inexact
from lazytensor.numpy import creation, moments, reductions, ufuncs
from lazytensor.numpy.checks import matching_weights, required
from lazytensor.numpy.elementwise import astype, clip, conj
from lazytensor.numpy.joining import concat
from lazytensor.numpy.matrices import diagonal
from lazytensor.numpy.stacking import atleast_2d
from lazytensor.numpy.views import squeeze
from lazytensor.tensor.arguments import Axes, some_axes, tensor
from lazytensor.tensor.tensor import Tensor, node_of

__all__ = ["average", "corrcoef", "cov"]


def average(
    a: Any, axis: Axes = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    """The weighted mean over some axes, or all. With `returned`, the sum of the weights as well."""
    x = tensor(a)
    axes = some_axes(axis, x.ndim)
    if weights is None:
        found = moments.mean(x, axes, keepdims=keepdims)
        if not returned:
            return found
        return found, creation.full_like(found, math.prod(int(x.shape[each]) for each in axes))
    weights = matching_weights(weights, x, None if axis is None else axes)
    dtype = np.result_type(x.dtype, weights.dtype, *([] if is_inexact(x.dtype) else [FLOAT64]))
    total = reductions.sum(weights, axes, dtype, keepdims=keepdims)
    total = required(total, total != 0, ZeroDivisionError, "Weights sum to zero, can't be normalized")
    found = reductions.sum(ufuncs.multiply(x, weights, dtype=dtype), axes, keepdims=keepdims) / total
    return (found, total) if returned else found


def _variables(m: Any, rowvar: bool, is_second: bool = False) -> Tensor:
    """A row for each variable."""
    x = tensor(m)
    if x.ndim > 2:
        raise ValueError(f"{user_line()}: cov needs at most two axes, but the shape is {x.shape}")
    rows: Tensor = atleast_2d(x)
    return rows if rowvar or x.ndim == 1 or (is_second and rows.shape[0] == 1) else rows.T


def _observation_weights(name: str, weights: Any, rows: Tensor) -> Tensor:
    found = astype(weights, FLOAT64)
    if found.shape != rows.shape[1:]:
        raise RuntimeError(
            f"{user_line()}: {name} of shape {found.shape} do not suit {rows.shape[1]} samples"
        )
    if name == "fweights":
        found = required(found, found == ufuncs.rint(found), TypeError, "fweights must be integer")
    return required(found, ~(found < 0), ValueError, f"{name} cannot be negative")


def cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> Tensor:
    """The covariance of each pair of rows, or of columns unless `rowvar`. `y` holds more variables."""
    if ddof is not None and ddof != int(ddof):
        raise ValueError(f"{user_line()}: ddof must be an integer, not {ddof}")
    parts = [_variables(m, rowvar), *([] if y is None else [_variables(y, rowvar, is_second=True)])]
    dtype = np.result_type(FLOAT64, *[part.dtype for part in parts]) if dtype is None else dtype
    if parts[0].shape[0] == 0:
        return creation.zeros((0, 0))
    rows = concat(parts, dtype=dtype, casting="unsafe")
    lost = int(not bias) if ddof is None else int(ddof)
    if fweights is None and aweights is None:
        weighted = centred = rows - moments.mean(rows, 1, keepdims=True)
        freedom = Tensor(build.size_of(rows.shape[1])) - lost
    else:
        counts = 1.0 if fweights is None else _observation_weights("fweights", fweights, rows)
        trust = 1.0 if aweights is None else _observation_weights("aweights", aweights, rows)
        weights = ufuncs.multiply(counts, trust)
        centred = astype(rows - average(rows, 1, weights, keepdims=True), rows.dtype)
        weighted, total = centred * weights, reductions.sum(weights)
        freedom = total - lost * reductions.sum(weights * trust) / total
    products = centred @ conj(weighted).T
    return squeeze(astype(products * (1 / ufuncs.maximum(freedom, 0)), products.dtype)).copy()


def corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: Any = None) -> Tensor:
    """Pearson's correlation of each pair of rows, or of columns unless `rowvar`."""
    covariance = cov(x, y, rowvar, dtype=dtype)
    if not covariance.ndim:
        return ufuncs.divide(covariance, covariance)
    deviation = ufuncs.sqrt(diagonal(covariance).real)
    found = covariance / deviation[:, None] / deviation
    if found.dtype.kind != "c":
        return clip(found, -1, 1)
    return Tensor(build.apply("complex", node_of(clip(found.real, -1, 1)), node_of(clip(found.imag, -1, 1))))
