"""Grids of positions, and points evenly spaced on a logarithmic scale."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lazytensor.errors import UnsupportedError, user_line
from lazytensor.graph import build
from lazytensor.graph.dtypes import BOOL, FLOAT64, INT64, supported
from lazytensor.numpy import ufuncs
from lazytensor.numpy.checks import required
from lazytensor.numpy.creation import arange, full, linspace, meshgrid, zeros
from lazytensor.numpy.elementwise import where
from lazytensor.numpy.joining import concat, stack
from lazytensor.numpy.searching import flatnonzero
from lazytensor.numpy.views import broadcast_arrays, moveaxis
from lazytensor.tensor.aliasing import in_c_order
from lazytensor.tensor.arguments import as_tuple, new_shape, operands, promoted, tensor
from lazytensor.tensor.tensor import Tensor

__all__ = [
    "c_", "fromfunction", "geomspace", "indices", "ix_", "logspace", "mgrid", "ogrid", "r_",
]  # fmt: skip


def logspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    base: Any = 10.0,
    dtype: Any = None,
    axis: int = 0,
) -> Tensor:
    """`base` to the power of `num` evenly spaced values from `start` to `stop`."""
    [base] = operands([base])
    if isinstance(base, Tensor) and base.ndim:
        start, stop, base = broadcast_arrays(start, stop, base)
    values = moveaxis(ufuncs.pow(base, linspace(start, stop, num, endpoint)), 0, axis)
    return values if dtype is None else values.astype(dtype)


def geomspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, dtype: Any = None, axis: int = 0
) -> Tensor:
    """`num` values from `start` to `stop`, each the same multiple of the one before."""
    ends = [tensor(start), tensor(stop)]
    working = supported(np.result_type(promoted(ends), FLOAT64, FLOAT64 if dtype is None else dtype))
    first, last = broadcast_arrays(*[x.astype(working) for x in ends])
    first = required(
        first, (first != 0) & (last != 0), ValueError, "a geometric sequence cannot include zero"
    )
    sign = ufuncs.sign(first)
    values = logspace(ufuncs.log10(first / sign), ufuncs.log10(last / sign), num, endpoint) * sign
    # The ends are exact, which a power of their logarithm is not.
    count = arange(num).reshape((num,) + (1,) * first.ndim)
    values = where(count == 0, first, where(count == num - 1, last, values) if endpoint else values)
    return moveaxis(values, 0, axis).astype(working if dtype is None else dtype)


def _grid(vectors: list[Tensor], sparse: bool) -> Any:
    grids = meshgrid(*vectors, sparse=sparse, indexing="ij")
    return grids if sparse else in_c_order(stack(grids))


def indices(dimensions: Any, dtype: Any = int, sparse: bool = False) -> Any:
    """For each axis of an array of this shape, every element's position along it."""
    vectors = [Tensor(build.iota(size)).astype(dtype) for size in new_shape(dimensions)]
    return _grid(vectors, sparse) if vectors or sparse else zeros(0, dtype)


def fromfunction(
    function: Callable[..., Any], shape: Any, *, dtype: Any = float, like: Any = None, **kwargs: Any
) -> Any:
    """`function` of the `indices` of this shape."""
    return function(*indices(shape, dtype), **kwargs)


def ix_(*args: Any) -> tuple[Tensor, ...]:
    """Indices that select every combination of these vectors' positions. A mask stands for where it holds."""
    vectors = [tensor(x) for x in args]
    for x in vectors:
        if x.ndim != 1:
            raise ValueError(f"{user_line()}: ix_ takes vectors, but one has shape {x.shape}")
    vectors = [flatnonzero(x) if x.dtype == BOOL else x.astype(INT64) if 0 in x.shape else x for x in vectors]
    return meshgrid(*vectors, sparse=True, indexing="ij")


class SlicedGrid:
    """Indexed with slices, it gives the grid they span. A step of `5j` means 5 points, with both ends."""

    def __init__(self, sparse: bool) -> None:
        self._sparse = sparse

    def __getitem__(self, key: slice | tuple[slice, ...]) -> Any:
        vectors = [self._points(cut) for cut in as_tuple(key)]
        dtype = promoted(vectors)
        return (
            vectors[0] if isinstance(key, slice) else _grid([x.astype(dtype) for x in vectors], self._sparse)
        )

    @staticmethod
    def _points(cut: slice) -> Tensor:
        start, step = 0 if cut.start is None else cut.start, 1 if cut.step is None else cut.step
        if isinstance(step, complex | np.complexfloating):
            count = int(abs(complex(step)))
            step = (cut.stop - start) / max(count - 1, 1)
        else:
            count = max(math.ceil((cut.stop - start) / step), 0)
        points: Tensor = arange(count, dtype=promoted(operands([start, cut.stop, step, 0]))) * step + start
        return points


mgrid, ogrid = SlicedGrid(sparse=False), SlicedGrid(sparse=True)


class Joiner:
    """Indexed with arrays, numbers and slices, it joins them: end to end, or side by side as columns."""

    def __init__(self, columns: bool) -> None:
        self._columns = columns

    def __getitem__(self, key: Any) -> Tensor:
        items = key if isinstance(key, tuple) else (key,)
        if any(isinstance(item, str) for item in items):
            raise UnsupportedError(
                f"{user_line()}: r_ and c_ take no strings here: use np.concatenate with axis="
            )
        given = operands([mgrid[item] if isinstance(item, slice) else item for item in items])
        dtype = promoted(given)
        pieces = [x.astype(dtype) if isinstance(x, Tensor) else full((), x, dtype) for x in given]
        least = (-1, 1) if self._columns else (-1,)
        pieces = [x.reshape(least) if x.ndim < len(least) else x for x in pieces]
        return concat(pieces, -1 if self._columns else 0)


r_, c_ = Joiner(columns=False), Joiner(columns=True)
