"""`scipy.sparse`: building matrices from traced values."""

import dataclasses
import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from lazytensor import numpy as xp
from lazytensor.errors import user_line
from lazytensor.numpy.checks import required
from lazytensor.scipy.arguments import decline, known, rank
from lazytensor.scipy.sparse_entries import Entries, of_band, on_diagonal, total
from lazytensor.scipy.sparse_matrix import Sparse
from lazytensor.scipy.stand_ins import adopted
from lazytensor.tensor.arguments import tensor
from lazytensor.tensor.tensor import Tensor

__all__ = [
    "block_array", "bmat", "coo_array", "coo_matrix", "csc_array", "csc_matrix", "csr_array", "csr_matrix",
    "diags", "diags_array", "hstack", "issparse", "isspmatrix", "kron", "spdiags", "vstack",
]  # fmt: skip


def issparse(x: Any) -> bool:
    return isinstance(x, Sparse)


def isspmatrix(x: Any) -> bool:
    return isinstance(x, Sparse) and not x.is_array


def _shape(shape: Any) -> tuple[int, int]:
    if len(shape) != 2:
        decline("a sparse array that is no matrix")
    return operator.index(shape[0]), operator.index(shape[1])


def _extent(index: Tensor) -> int:
    if (found := known(index)) is None:
        raise ValueError(
            f"{user_line()}: give shape= for a sparse matrix whose indices are known only at run time"
        )
    return int(found.max()) + 1


def _index(values: Any, bound: int, dtype: Any) -> Tensor:
    index = xp.astype(tensor(values), np.int64)
    holds = xp.all((index >= 0) & (index < bound))
    return xp.astype(required(index, holds, ValueError, "an index exceeds the matrix's dimensions"), dtype)


def entries_of(matrix: Any) -> Entries:
    """Those of a sparse matrix, or of a dense one. If that is traced, its zeros keep their places."""
    if isinstance(matrix := adopted(matrix), Sparse):
        return matrix.settled()
    dense = tensor(matrix)
    shape, values = _shape(dense.shape), known(dense)
    rows, columns = np.nonzero(np.ones(shape, bool) if values is None else values)
    data = dense[rows, columns]
    return Entries(data, tensor(rows), tensor(columns), shape, stored=data != 0 if values is None else None)


def _from_arrays(format: str, is_array: bool, parts: tuple[Any, ...], shape: Any) -> Sparse:
    layout, indices = ("coo", parts[1]) if len(parts) == 2 else (format, parts[:0:-1])
    if len(indices) != 2 or (len(parts) == 3 and format == "coo"):
        decline("these arrays")
    data, major, minor = tensor(parts[0]), tensor(indices[0]), tensor(indices[1])
    if data.ndim != 1 or minor.shape != data.shape or (layout == "coo" and major.shape != data.shape):
        decline("these shapes")
    order = -1 if layout == "csc" else 1
    if shape is None:
        shape = (_extent(major) if layout == "coo" else len(major) - 1, _extent(minor))[::order]
    outer, inner = (shape := _shape(shape))[::order]
    if layout != "coo" and major.shape != (outer + 1,):
        decline("this indptr")
    is_wide = max(*shape, 0 if layout == "coo" else len(data)) >= 2**31 or (
        is_array and np.int64 in (major.dtype, minor.dtype)
    )
    dtype = np.int64 if is_wide else np.int32
    major = _index(major, outer if layout == "coo" else len(data) + 1, dtype)
    if layout != "coo":
        is_whole = (major[0] == 0) & (major[-1] == len(data)) & xp.all(major[1:] >= major[:-1])
        major = required(major, is_whole, ValueError, "indptr must rise from 0 to the number of entries")
    return Sparse(data, major, _index(minor, inner, dtype), shape, layout, layout, is_array, True)


def _built(
    format: str, is_array: bool, arg1: Any, shape: Any = None, dtype: Any = None, copy: bool = False
) -> Sparse:
    if isinstance(arg1, tuple):
        if len(arg1) not in (2, 3) or not rank(arg1[0]):
            decline("an empty matrix")
        found = _from_arrays(format, is_array, arg1, shape)
    elif isinstance(arg1, Sparse):
        found = dataclasses.replace(arg1, is_array=is_array)
    else:
        found = Sparse.of(entries_of(arg1), "coo", is_array)
    if shape is not None and _shape(shape) != found.shape:
        decline("another shape")
    return (found if dtype is None else found.astype(dtype)).asformat(format, copy)


coo_array, csr_array, csc_array = (functools.partial(_built, name, True) for name in ("coo", "csr", "csc"))
coo_matrix, csr_matrix, csc_matrix = (
    functools.partial(_built, name, False) for name in ("coo", "csr", "csc")
)


def _offsets(offsets: Any, count: int) -> list[int]:
    found = known(offsets)
    if found is None or found.size != count or len(np.unique(found)) != count:
        decline("these offsets")
    return [int(k) for k in found.ravel()]


def diags(
    diagonals: Any, offsets: Any = 0, shape: Any = None, format: Any = None, dtype: Any = None
) -> Sparse:
    given = [xp.atleast_1d(tensor(x)) for x in (diagonals if rank(offsets) else [diagonals])]
    offsets = _offsets(offsets, len(given))
    shape = _shape((len(given[0]) + abs(offsets[0]),) * 2 if shape is None else shape)
    lengths = [min(shape[0] + k, shape[1] - k, *shape) for k in offsets]
    if any(x.ndim != 1 or n < 0 or 1 != len(x) < n for x, n in zip(given, lengths, strict=True)):
        decline("diagonals of these lengths")
    if dtype is None:
        dtype = np.result_type(*[x.dtype if x.dtype.kind in "fc" else np.float64 for x in given])
    whole = [xp.broadcast_to(x[:n], (n,)).astype(dtype) for x, n in zip(given, lengths, strict=True)]
    entries = total([on_diagonal(x, k, shape) for x, k in zip(whole, offsets, strict=True)])
    return Sparse.of(entries, "dia", False).asformat(format)


def diags_array(
    diagonals: Any, /, *, offsets: Any = 0, shape: Any = None, format: Any = None, dtype: Any = None
) -> Sparse:
    return dataclasses.replace(diags(diagonals, offsets, shape, format, dtype), is_array=True)


def spdiags(data: Any, diags: Any, m: Any = None, n: Any = None, format: Any = None) -> Sparse:
    rows = xp.atleast_2d(tensor(data))
    shape = _shape((rows.shape[1],) * 2 if m is None else m if n is None else (m, n))
    return Sparse.of(of_band(rows, _offsets(diags, len(rows)), shape), "dia", False).asformat(format)


def _any_array(blocks: Sequence[Any]) -> bool:
    return any(isinstance(block, Sparse) and block.is_array for block in map(adopted, blocks))


def kron(A: Any, B: Any, format: Any = None) -> Sparse:
    a, b = entries_of(A), entries_of(B)
    if a.gaps or b.gaps:
        decline("a selection that is known only at run time")
    rows, columns = (
        (outer[:, None] * n + inner).ravel()
        for outer, inner, n in zip((a.rows, a.columns), (b.rows, b.columns), b.shape, strict=True)
    )
    shape = a.shape[0] * b.shape[0], a.shape[1] * b.shape[1]
    data, stored = a.products(np.s_[:, None], b, np.s_[:])
    entries = Entries(data.ravel(), rows, columns, shape, stored=None if stored is None else stored.ravel())
    return Sparse.of(entries, "coo", _any_array([A, B])).asformat(format)


def bmat(blocks: Any, format: Any = None, dtype: Any = None) -> Sparse:
    parts = {
        (i, j): entries_of(x) for i, row in enumerate(blocks) for j, x in enumerate(row) if x is not None
    }
    edges = []
    for axis in range(2):
        sizes = {at[axis]: x.shape[axis] for at, x in parts.items()}
        if any(sizes[at[axis]] != x.shape[axis] for at, x in parts.items()):
            decline("blocks that do not fit")
        edges.append(np.cumsum([0, *[sizes.get(k, 0) for k in range(max(sizes) + 1)]]).tolist())
    shape = edges[0][-1], edges[1][-1]
    entries = total([x.moved(edges[0][i], edges[1][j], shape) for (i, j), x in parts.items()])
    found = Sparse.of(entries, "coo", _any_array([x for row in blocks for x in row]))
    return (found if dtype is None else found.astype(dtype)).asformat(format)


def block_array(blocks: Any, *, format: Any = None, dtype: Any = None) -> Sparse:
    return dataclasses.replace(bmat(blocks, format, dtype), is_array=True)


def hstack(blocks: Any, format: Any = None, dtype: Any = None) -> Sparse:
    return bmat([blocks], format, dtype)


def vstack(blocks: Any, format: Any = None, dtype: Any = None) -> Sparse:
    return bmat([[block] for block in blocks], format, dtype)
