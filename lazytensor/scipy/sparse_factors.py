"""Factors of sparse matrices, on the host. The last few are kept, for derivatives and the steps of a loop."""

import collections
import importlib
import os
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from lazytensor.graph.dtypes import Array

Solver: TypeAlias = Callable[[Array, bool], Array]

# Up to these, LAPACK on the whole band is quicker than SuperLU on the entries.
_MAX_WORK_PER_ROW, _MAX_BAND_PER_ENTRY = 8192, 32


class Factored(NamedTuple):
    ticket: int  # random, so that one from another process or from a file finds nothing
    n: int
    arrays: tuple[Array, ...]
    solve: Solver | None  # from `(b, transposed)` to the solution, unless the matrix is singular


_recent: collections.deque[Factored] = collections.deque(maxlen=4)


def factored(n: int, *given: Array, ticket: int | None = None) -> Factored:
    """From the entries, their rows and their columns. A `ticket` that was given for them saves comparing."""
    recent, rows = list(_recent), given[1]
    matches = [x for x in recent if x.ticket == ticket] or (
        x for x in recent if all(map(_is_same, x.arrays, given))
    )
    if found := next((x for x in matches if x.n == n), None):
        return found
    is_present = rows != -1
    solve = _solver(n, *(given if is_present.all() else [x[is_present] for x in given]))
    found = Factored(int.from_bytes(os.urandom(7)), n, tuple(x.copy() for x in given), solve)
    _recent.appendleft(found)
    return found


def _is_same(a: Array, b: Array) -> bool:
    return a.dtype == b.dtype and np.array_equal(a[:8], b[:8]) and np.array_equal(a, b)


def _solver(n: int, data: Array, rows: Array, columns: Array) -> Solver | None:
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
    # In its own order, a triangle is its own factor.
    options = {} if lower and upper else {"permc_spec": "NATURAL", "diag_pivot_thresh": 0}
    try:
        factors: Any = importlib.import_module("scipy.sparse.linalg").splu(matrix, **options)
    except RuntimeError as error:
        if "singular" not in str(error):
            raise
        return None
    return lambda b, transposed: factors.solve(b, "T" if transposed else "N")
