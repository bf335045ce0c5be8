"""Factors of sparse matrices, on the host. The last few are kept, for derivatives and the steps of a loop."""

import collections
import importlib
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from lazytensor.graph.dtypes import Array

Solver: TypeAlias = Callable[[Array, bool], Array]

# Up to these, LAPACK on the whole band is quicker than SuperLU on the entries.
_MAX_WORK_PER_ROW, _MAX_BAND_PER_ENTRY = 8192, 32

_recent: collections.deque[tuple[int, tuple[Array, ...], Solver | None]] = collections.deque(maxlen=3)


def solver(n: int, data: Array, rows: Array, columns: Array) -> Solver | None:
    """The function from `(b, transposed)` to the solution, or None if the matrix is singular."""
    given = (data, rows, columns)
    for size, arrays, found in list(_recent):
        if size == n and all(map(_is_same, arrays, given)):
            return found
    is_present = rows != -1
    found = _factored(n, *(given if is_present.all() else [x[is_present] for x in given]))
    _recent.appendleft((n, tuple(x.copy() for x in given), found))
    return found


def _is_same(a: Array, b: Array) -> bool:
    return a.dtype == b.dtype and np.array_equal(a[:8], b[:8]) and np.array_equal(a, b)


def _factored(n: int, data: Array, rows: Array, columns: Array) -> Solver | None:
    if not len(data):
        return None
    if min(rows.min(), columns.min()) < 0 or max(rows.max(), columns.max()) >= n:
        raise ValueError("an index of a sparse matrix is out of range")
    below = rows - columns
    lower, upper = max(int(below.max()), 0), max(-int(below.min()), 0)
    height = 2 * lower + upper + 1
    is_narrow = lower * (lower + upper) <= _MAX_WORK_PER_ROW and n * height <= _MAX_BAND_PER_ENTRY * len(data)
    if is_narrow and data.dtype == np.float64:
        band = (
            np.bincount(columns * height + (below + (lower + upper)), data, n * height).reshape(n, height).T
        )
        lapack = importlib.import_module("scipy.linalg.lapack")
        lu, pivots, status = lapack.dgbtrf(band, lower, upper, overwrite_ab=True)
        return (
            None
            if status
            else lambda b, transposed: lapack.dgbtrs(lu, lower, upper, b, pivots, trans=transposed)[0]
        )
    matrix = importlib.import_module("scipy.sparse").csc_array((data, (rows, columns)), shape=(n, n))
    try:
        factors: Any = importlib.import_module("scipy.sparse.linalg").splu(matrix)
    except RuntimeError as error:
        if "singular" not in str(error):
            raise
        return None
    return lambda b, transposed: factors.solve(b, "T" if transposed else "N")
