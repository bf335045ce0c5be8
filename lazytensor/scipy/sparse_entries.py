"""The arithmetic of sparse matrices, on their entries. Where those lie may be known only at run time."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from lazytensor import numpy as xp
from lazytensor.errors import LazyTensorError
from lazytensor.graph import build
from lazytensor.graph.dtypes import Array
from lazytensor.numpy.checks import required
from lazytensor.scipy.arguments import decline, known
from lazytensor.scipy.sparse_ops import CSR_PRODUCT, INT32
from lazytensor.tensor.arguments import tensor
from lazytensor.tensor.tensor import Tensor, node_of

_MAX_DIAGONALS = 9
_REPEATED = (
    "the rows or columns that a run-time index takes from a sparse matrix must differ. Select after the "
    "product, as in (A @ x)[rows]"
)


@dataclasses.dataclass
class Entries:
    """Entries at one place add up. With `gaps`, those in row and column -1 are left out, and are 0."""

    data: Tensor
    rows: Tensor
    columns: Tensor
    shape: tuple[int, int]
    gaps: bool = False

    @property
    def T(self) -> Entries:
        return Entries(self.data, self.columns, self.rows, self.shape[::-1], self.gaps)

    def places(self) -> tuple[Array, Array] | None:
        """The rows and columns, if they are known while tracing."""
        rows, columns = known(self.rows), known(self.columns)
        return None if rows is None or columns is None or self.gaps else (rows, columns)

    def holding(self, data: Any) -> Entries:
        return dataclasses.replace(self, data=xp.where(self.rows < 0, False, data) if self.gaps else data)

    def merged(self) -> Entries:
        """With one entry for each place, in the order of rows. The places must be known."""
        if (places := self.places()) is None:
            decline("this operation on a sparse matrix whose pattern is known only at run time")
        keys, first, group = np.unique(
            places[0] * self.shape[1] + places[1], return_index=True, return_inverse=True
        )
        data = self.data[first] if len(keys) == len(group) else _summed(self.data, group, len(keys))
        return Entries(data, tensor(places[0][first]), tensor(places[1][first]), self.shape)

    def settled(self) -> Entries:
        """Merged, if a sum in this dtype may saturate or wrap: in a wider one, they would add up to more."""
        return self.merged() if self.data.dtype.itemsize < 4 and self.data.dtype.kind in "biu" else self

    def dense(self) -> Tensor:
        found = xp.zeros(self.shape, self.data.dtype)
        xp.add.at(found, (self.rows, self.columns), self.data)  # type: ignore[attr-defined]
        return found

    def diagonal(self, k: int = 0) -> Tensor:
        length = max(0, min(self.shape[0] + min(k, 0), self.shape[1] - max(k, 0)))
        places = xp.where(self.columns - self.rows == k, xp.minimum(self.rows, self.columns), length)
        return _summed(self.data, places, length + 1)[:length].copy()

    def times(self, x: Tensor) -> Tensor:
        """The product with a dense matrix."""
        if (dtype := np.result_type(self.data.dtype, x.dtype)) != self.data.dtype:
            return self.holding(xp.astype(self.data, dtype)).times(x)
        if (places := self.places()) is not None and has_kernel(self.data, x, self.shape):
            offsets, diagonals = np.unique(places[1] - places[0], return_inverse=True)
            if len(offsets) <= min(_MAX_DIAGONALS, 2 * len(self.data) / self.shape[0]):
                return self._banded_times(x, offsets.tolist(), diagonals * self.shape[0] + places[0])
            whole = self.merged()
            starts = np.searchsorted(np.asarray(known(whole.rows)), np.arange(self.shape[0] + 1))
            return compressed_times(whole.data, whole.columns, tensor(starts), x)
        terms = self.data[:, None] * x[self.columns]
        return _summed(
            xp.where(self.rows[:, None] < 0, False, terms) if self.gaps else terms, self.rows, self.shape[0]
        )

    def _banded_times(self, x: Tensor, offsets: list[int], slots: Array) -> Tensor:
        """As a stencil, which vectorises and fuses. `slots` has each entry's place in the band."""
        rows, before = self.shape[0], max(-offsets[0], 0)
        counts = np.bincount(slots, minlength=len(offsets) * rows).reshape(-1, rows)
        padded = xp.pad(x, ((before, max(rows + offsets[-1] - len(x), 0)), (0, 0)))
        terms = []
        for d, k in enumerate(offsets):
            [own] = np.nonzero(slots // rows == d)
            inside = range(max(-k, 0), min(rows, len(x) - k))
            if np.array_equal(slots[own] % rows, inside) and (np.diff(own) == 1).all():
                diagonal = xp.pad(self.data[own[0] : own[-1] + 1], (inside.start, rows - inside.stop))
            else:
                diagonal = _summed(self.data[own], slots[own] % rows, rows)
            shifted = padded[before + k : before + k + rows]
            if not counts[d, inside].all():  # a missing entry is no zero, which an infinity would make NaN
                shifted = xp.where(counts[d, :, None] > 0, shifted, 0)
            terms.append(diagonal[:, None] * shifted)
        return sum(terms[1:], terms[0])

    def sparse_times(self, other: Entries) -> Entries:
        """The product with a sparse matrix. One must be diagonal, or both have known places."""
        shape, mine, theirs = (self.shape[0], other.shape[1]), self.places(), other.places()
        if mine is None or theirs is None:
            if theirs is not None:
                return other.T.sparse_times(self.T).T
            if mine is None or self.shape[0] != self.shape[1] or (mine[0] != mine[1]).any():
                decline("a product of sparse matrices whose patterns are known only at run time")
            return other.holding(self.diagonal()[other.rows] * other.data)
        left, right = _matches(mine[1], theirs[0])
        return Entries(
            self.data[left] * other.data[right], tensor(mine[0][left]), tensor(theirs[1][right]), shape
        )

    def elementwise_times(self, other: Entries) -> Entries:
        mine, theirs = self.places(), other.places()
        if mine is None or theirs is None:
            decline("a product of sparse matrices whose patterns are known only at run time")
        left, right = _matches(*[rows * self.shape[1] + columns for rows, columns in (mine, theirs)])
        return Entries(
            self.data[left] * other.data[right], tensor(mine[0][left]), tensor(mine[1][left]), self.shape
        )

    def rows_at(self, index: Tensor) -> Entries:
        """The rows at these places, which are in range and not negative."""
        shape, wanted, places = (len(index), self.shape[1]), known(index), self.places()
        if wanted is not None and places is not None:
            rows, kept = _matches(wanted, places[0])
            return Entries(self.data[kept], tensor(rows), tensor(places[1][kept]), shape)
        if wanted is not None and len(np.unique(wanted)) < len(wanted):
            decline("repeated rows of a sparse matrix whose pattern is known only at run time")
        renumbered = xp.full(self.shape[0] + 1, -1)
        renumbered[index] = xp.arange(len(index))
        differ = xp.all(renumbered[index] == xp.arange(len(index)))
        new = required(renumbered, differ, LazyTensorError, _REPEATED)[self.rows]
        return Entries(self.data, new, xp.where(new < 0, -1, self.columns), shape, True).holding(self.data)

    def moved(self, down: Any, right: Any, shape: tuple[int, int]) -> Entries:
        rows, columns = (xp.where(x < 0, -1, x + by) for x, by in ((self.rows, down), (self.columns, right)))
        return Entries(self.data, rows, columns, shape, self.gaps)


def on_diagonal(values: Tensor, k: int, shape: tuple[int, int]) -> Entries:
    places = np.arange(len(values))
    return Entries(values, tensor(places - min(k, 0)), tensor(places + max(k, 0)), shape)


def of_band(band: Tensor, offsets: Sequence[int], shape: tuple[int, int]) -> Entries:
    """From the DIA format, which keeps each entry in its column."""
    rows = [
        row[max(k, 0) : max(0, min(shape[0] + k, shape[1]))] for row, k in zip(band, offsets, strict=True)
    ]
    return total([on_diagonal(row, k, shape) for row, k in zip(rows, offsets, strict=True)])


def total(parts: Sequence[Entries]) -> Entries:
    data, rows, columns = (
        xp.concatenate([getattr(x, name) for x in parts]) for name in ("data", "rows", "columns")
    )
    return Entries(data, rows, columns, parts[0].shape, any(x.gaps for x in parts))


def has_kernel(data: Tensor, x: Tensor, shape: tuple[int, int]) -> bool:
    sizes = (*shape, data.shape[0], x.shape[1])
    return np.result_type(data.dtype, x.dtype).kind == "f" and all(
        type(n) is int and 0 < n < 2**31 for n in sizes
    )


def compressed_times(data: Tensor, indices: Tensor, starts: Tensor, x: Tensor) -> Tensor:
    dtype = np.result_type(data.dtype, x.dtype)
    nodes = node_of(data, dtype), node_of(indices, INT32), node_of(starts, INT32), node_of(x, dtype)
    return Tensor(build.call(CSR_PRODUCT, *nodes))


def _summed(terms: Tensor, places: Any, n: int) -> Tensor:
    found = xp.zeros((n, *terms.shape[1:]), terms.dtype)
    xp.add.at(found, places, terms)  # type: ignore[attr-defined]
    return found


def _matches(left: Array, right: Array) -> tuple[Array, Array]:
    """Each pair of places at which the two have equal values."""
    order = np.argsort(right, kind="stable")
    first = np.searchsorted(right[order], left)
    counts = np.searchsorted(right[order], left, "right") - first
    within = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    return np.repeat(np.arange(len(left)), counts), order[np.repeat(first, counts) + within]
