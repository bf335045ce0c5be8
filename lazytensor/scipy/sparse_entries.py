"""The arithmetic of sparse matrices, on their entries. Where those lie may be known only at run time."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from lazytensor import numpy as xp
from lazytensor.errors import LazyTensorError
from lazytensor.functional.loops import cond
from lazytensor.graph import build
from lazytensor.graph.dtypes import Array, is_inexact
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
    """Entries at one place add up. With `gaps`, those in row and column -1 are left out, and are 0.

    Where `stored` is false, SciPy has dropped a zero. It keeps its place and its slope here, but an
    infinity must not make it NaN.
    """

    data: Tensor
    rows: Tensor
    columns: Tensor
    shape: tuple[int, int]
    gaps: bool = False
    stored: Tensor | None = None

    @property
    def T(self) -> Entries:
        return Entries(self.data, self.columns, self.rows, self.shape[::-1], self.gaps, self.stored)

    def places(self) -> tuple[Array, Array] | None:
        """The rows and columns, if they are known while tracing."""
        rows, columns = known(self.rows), known(self.columns)
        return None if rows is None or columns is None or self.gaps else (rows, columns)

    def holding(self, data: Any) -> Entries:
        data = cleared(data, self.stored)
        return dataclasses.replace(self, data=xp.where(self.rows < 0, False, data) if self.gaps else data)

    def stored_at(self, index: Any) -> Tensor | None:
        return None if self.stored is None else self.stored[index]

    def pruned(self) -> Entries:
        """Without the zeros that a sum or product has made, if its operands had dropped theirs."""
        if self.stored is None:
            return self
        whole = self.merged() if self.places() else self
        return dataclasses.replace(whole, stored=whole.data != 0)

    def merged(self) -> Entries:
        """With one entry for each place, in the order of rows. The places must be known."""
        if (places := self.places()) is None:
            decline("this operation on a sparse matrix whose pattern is known only at run time")
        keys, first, group = np.unique(
            places[0] * self.shape[1] + places[1], return_index=True, return_inverse=True
        )
        data = self.data[first] if len(keys) == len(group) else _summed(self.data, group, len(keys))
        stored = self.stored_at(first)
        if self.stored is not None and len(keys) < len(group):
            stored = _summed(self.stored, group, len(keys))
        return Entries(data, tensor(places[0][first]), tensor(places[1][first]), self.shape, stored=stored)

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
        if self.stored is not None and is_inexact(x.dtype):
            # The faster products multiply by every entry, which is harmless while `x` is finite.
            plain = dataclasses.replace(self, stored=None)
            found: Tensor = cond(xp.all(xp.isfinite(x)), plain.times, self._scattered_times, x)
            return found
        if (places := self.places()) is not None and has_kernel(self.data, x, self.shape):
            offsets, diagonals = np.unique(places[1] - places[0], return_inverse=True)
            if len(offsets) <= min(_MAX_DIAGONALS, 2 * len(self.data) / self.shape[0]):
                return self._banded_times(x, offsets.tolist(), diagonals * self.shape[0] + places[0])
            whole = self.merged()
            starts = np.searchsorted(np.asarray(known(whole.rows)), np.arange(self.shape[0] + 1))
            return compressed_times(whole.data, whole.columns, tensor(starts), x)
        return self._scattered_times(x)

    def _scattered_times(self, x: Tensor) -> Tensor:
        terms = self.data[:, None] * cleared(x[self.columns], self.stored_at(np.s_[:, None]))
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
            return other.holding(self.diagonal()[other.rows] * other.data).pruned()
        left, right = _matches(mine[1], theirs[0])
        data, stored = self.products(left, other, right)
        return Entries(data, tensor(mine[0][left]), tensor(theirs[1][right]), shape, stored=stored).pruned()

    def products(self, left: Any, other: Entries, right: Any) -> tuple[Tensor, Tensor | None]:
        """Those of the entries at two indices, and whether both factors are stored."""
        mine, theirs = self.stored_at(left), other.stored_at(right)
        data = cleared(self.data[left], theirs) * cleared(other.data[right], mine)
        stored = mine if theirs is None else theirs if mine is None else mine & theirs
        return data, None if stored is None else xp.broadcast_to(stored, data.shape)

    def elementwise_times(self, other: Entries) -> Entries:
        mine, theirs = self.places(), other.places()
        if mine is None or theirs is None:
            decline("a product of sparse matrices whose patterns are known only at run time")
        left, right = _matches(*[rows * self.shape[1] + columns for rows, columns in (mine, theirs)])
        data = self.data[left] * other.data[right]  # here SciPy too multiplies by what it has dropped
        stored = None if self.stored is None and other.stored is None else data != 0
        return Entries(data, tensor(mine[0][left]), tensor(mine[1][left]), self.shape, stored=stored)

    def rows_at(self, index: Tensor) -> Entries:
        """The rows at these places, which are in range and not negative."""
        shape, wanted, places = (len(index), self.shape[1]), known(index), self.places()
        if wanted is not None and places is not None:
            rows, kept = _matches(wanted, places[0])
            return Entries(
                self.data[kept], tensor(rows), tensor(places[1][kept]), shape, stored=self.stored_at(kept)
            )
        if wanted is not None and len(np.unique(wanted)) < len(wanted):
            decline("repeated rows of a sparse matrix whose pattern is known only at run time")
        renumbered = xp.full(self.shape[0] + 1, -1)
        renumbered[index] = xp.arange(len(index))
        differ = xp.all(renumbered[index] == xp.arange(len(index)))
        new = required(renumbered, differ, LazyTensorError, _REPEATED)[self.rows]
        return Entries(self.data, new, xp.where(new < 0, -1, self.columns), shape, True, self.stored).holding(
            self.data
        )

    def moved(self, down: Any, right: Any, shape: tuple[int, int]) -> Entries:
        rows, columns = (xp.where(x < 0, -1, x + by) for x, by in ((self.rows, down), (self.columns, right)))
        return Entries(self.data, rows, columns, shape, self.gaps, self.stored)


def cleared(values: Any, stored: Tensor | None) -> Any:
    """With 0 for each infinity and NaN at an entry that is not stored."""
    return values if stored is None else xp.where(stored | xp.isfinite(values), values, False)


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
    stored = None
    if any(x.stored is not None for x in parts):
        stored = xp.concatenate([xp.ones_like(x.data, bool) if x.stored is None else x.stored for x in parts])
    return Entries(data, rows, columns, parts[0].shape, any(x.gaps for x in parts), stored)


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
