"""What stands for SciPy's sparse matrices and arrays."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from lazytensor import numpy as xp
from lazytensor.errors import UnsupportedError, user_line
from lazytensor.graph.terms import Term
from lazytensor.scipy.arguments import decline, known, only, rank
from lazytensor.scipy.sparse_entries import Entries, compressed_times, has_kernel, of_band, total
from lazytensor.scipy.sparse_ops import expanded
from lazytensor.scipy.stand_ins import StandIn, adopted, adopts, named, static
from lazytensor.tensor.arguments import one_axis, tensor
from lazytensor.tensor.tensor import Tensor, node_of

_MAX_DIAGONALS = 32  # each is traced on its own


def _refuse_write(*args: Any, **kwargs: Any) -> NoReturn:
    raise UnsupportedError(
        f"{user_line()}: a sparse matrix cannot be changed in place in traced code. Collect rows, columns "
        "and values for coo_array, or add a matrix such as diags(d)"
    )


@dataclasses.dataclass(eq=False)
class DenseMatrix(StandIn):
    """The `np.matrix` that an old-style sparse matrix gives. It only leads to a plain array."""

    A: Any
    __array_ufunc__ = None

    def original(self) -> Any:
        return np.asmatrix(self.A)

    def original_class(self) -> Any:
        return np.matrix

    def as_array(self) -> Any:
        return self.A

    @property
    def A1(self) -> Any:
        return self.A.ravel()

    @property
    def shape(self) -> Any:
        return self.A.shape

    @property
    def T(self) -> DenseMatrix:
        return DenseMatrix(self.A.T)

    def flatten(self) -> DenseMatrix:
        return DenseMatrix(self.A.reshape(1, -1))

    def _refuse(self, *_: Any) -> NoReturn:
        raise UnsupportedError(
            f"{user_line()}: this is an np.matrix, whose arithmetic is not traced. Take its .A or .A1, or "
            "use csr_array in place of csr_matrix"
        )

    ravel = flatten
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _refuse
    __matmul__ = __rmatmul__ = __pow__ = __neg__ = __getitem__ = __eq__ = __ne__ = __lt__ = __gt__ = _refuse


@dataclasses.dataclass(eq=False)
class Sparse(StandIn):
    """The index arrays are those of the format `layout`. `format` is the one that SciPy would have.

    Unless it `is_exact`, SciPy would store other entries for the same matrix, so they cannot be read.
    """

    values: Any
    major: Any  # indptr, or the rows of "coo"
    minor: Any
    shape: tuple[int, int] = static()
    layout: str = static()
    format: str = static()
    is_array: bool = static()
    is_exact: bool = static(default=False)
    has_gaps: bool = static(default=False)
    offsets: tuple[int, ...] = static(default=())  # "dia" has these in place of index arrays
    stored: Any = None  # as in Entries, and only for the layout "coo"

    ndim = 2
    __array_ufunc__ = None
    _refuse_write = _refuse_write  # the table finds a method by its own name
    __setitem__ = setdiag = resize = eliminate_zeros = sum_duplicates = sort_indices = prune = _refuse_write

    @classmethod
    def of(cls, entries: Entries, format: str, is_array: bool) -> Sparse:
        arrays = entries.data.copy(), entries.rows, entries.columns
        return cls(
            *arrays, entries.shape, "coo", format, is_array, has_gaps=entries.gaps, stored=entries.stored
        )

    def original(self) -> Any:
        make = named(f"scipy.sparse.{self.layout}_{'array' if self.is_array else 'matrix'}")
        if self.layout == "dia":
            return make((self.values, self.offsets), self.shape).asformat(self.format)
        if self.layout != "coo":
            return make((self.values, self.minor, self.major), shape=self.shape).asformat(self.format)
        kept = (self.major >= 0) & (True if self.stored is None else self.stored)
        return make((self.values[kept], (self.major[kept], self.minor[kept])), self.shape).asformat(
            self.format
        )

    def original_class(self) -> Any:
        return named(f"scipy.sparse.{self.format}_{'array' if self.is_array else 'matrix'}")

    def entries(self) -> Entries:
        if self.layout == "dia":
            return of_band(tensor(self.values), self.offsets, self.shape)
        data, major, minor = tensor(self.values), tensor(self.major), xp.astype(tensor(self.minor), np.int64)
        if self.layout == "coo":
            stored = None if self.stored is None else tensor(self.stored)
            return Entries(data, xp.astype(major, np.int64), minor, self.shape, self.has_gaps, stored)
        major = Tensor(expanded(Term(node_of(major)), len(data)).node)
        return Entries(data, *((major, minor) if self.layout == "csr" else (minor, major)), self.shape)

    def settled(self) -> Entries:
        return self.entries().settled() if self.format == "coo" else self.entries()

    def _like(self, entries: Entries) -> Sparse:
        return Sparse.of(entries, "csc" if self.format == "csc" else "csr", self.is_array)

    def _mapped(self, function: Callable[[Tensor], Tensor]) -> Sparse:
        """With a linear function of each entry."""
        found = function(tensor(self.values))
        if self.has_gaps or self.stored is not None:
            found = self.entries().holding(found).data
        return dataclasses.replace(self, values=found)

    def _dense(self, x: Tensor) -> Any:
        return x if self.is_array else DenseMatrix(x)

    def _stored(self, name: str, field: Any, *formats: str) -> Any:
        if formats and self.format not in formats:
            raise AttributeError(f"a sparse matrix of format {self.format!r} has no attribute {name!r}")
        if not self.is_exact:
            raise UnsupportedError(
                f"{user_line()}: the .{name} of this sparse matrix is not known, since its entries are not "
                "merged as SciPy's are. Work on the values before the matrix is built from them"
            )
        return field

    data = property(lambda self: self._stored("data", self.values), _refuse_write)
    nnz = size = property(lambda self: self._stored("nnz", len(self.values)))
    indices = property(lambda self: self._stored("indices", self.minor, "csr", "csc"))
    indptr = property(lambda self: self._stored("indptr", self.major, "csr", "csc"))
    row = property(lambda self: self._stored("row", self.major, "coo"))
    col = property(lambda self: self._stored("col", self.minor, "coo"))
    dtype = property(lambda self: self.values.dtype)
    T = property(lambda self: self.transpose())

    def asformat(self, format: str | None, copy: bool = False) -> Sparse:
        if format in (None, self.format):
            return self.copy() if copy else self
        only("format", format, "csr", "csc", "coo", "dia", "lil", "dok", "bsr")
        entries = self.entries()
        if self.is_exact and format == "coo":
            rows, columns = (xp.astype(x, self.minor.dtype) for x in (entries.rows, entries.columns))
            return Sparse(entries.data, rows, columns, self.shape, "coo", "coo", self.is_array, True)
        if format in ("csr", "csc") and self.is_exact and self.format == "coo" and entries.places():
            whole = (entries if format == "csr" else entries.T).merged()
            starts = np.searchsorted(np.asarray(known(whole.rows)), np.arange(whole.shape[0] + 1))
            major, minor = (xp.astype(tensor(x), self.minor.dtype) for x in (starts, whole.columns))
            return Sparse(whole.data, major, minor, self.shape, format, format, self.is_array, True)
        if self.layout == "coo" and (settled := entries.settled()) is not entries:
            return Sparse.of(settled, format, self.is_array)
        shares = format == "coo" and self.format in ("csr", "csc") and not copy
        return dataclasses.replace(self if shares else self.copy(), format=format, is_exact=False)

    def tocsr(self, copy: bool = False) -> Sparse:
        return self.asformat("csr", copy)

    def tocsc(self, copy: bool = False) -> Sparse:
        return self.asformat("csc", copy)

    def tocoo(self, copy: bool | None = None) -> Sparse:
        found = self.asformat("coo")
        return found.copy() if (self.format == "csc" if copy is None else copy) else found

    def tolil(self, copy: bool = False) -> Sparse:
        return self.asformat("lil", copy)

    def toarray(self) -> Tensor:
        return self.entries().dense()

    def todense(self) -> Any:
        return self._dense(self.toarray())

    def copy(self) -> Sparse:
        return self._mapped(Tensor.copy)

    def astype(self, dtype: Any) -> Sparse:
        if not np.can_cast(self.dtype, dtype, "same_kind") or self.dtype.kind == "b":
            decline("a cast that needs merged entries")
        return self._mapped(lambda x: x.astype(dtype))

    def conj(self) -> Sparse:
        return self._mapped(xp.conj)

    conjugate = conj

    def transpose(self) -> Sparse:
        if self.layout == "dia":
            return Sparse.of(self.entries(), self.format, self.is_array).transpose()
        turned = {"csr": "csc", "csc": "csr"}
        layout, format = (turned.get(name, name) for name in (self.layout, self.format))
        found = dataclasses.replace(self, shape=self.shape[::-1], layout=layout, format=format)
        return dataclasses.replace(found, major=self.minor, minor=self.major) if layout == "coo" else found

    def diagonal(self, k: int = 0) -> Tensor:
        return self.entries().diagonal(operator.index(k))

    def trace(self, offset: int = 0) -> Tensor:
        return xp.sum(self.diagonal(offset))

    def sum(self, axis: int | None = None) -> Any:
        if axis is None:
            return xp.sum(self.settled().data)
        matrix = self if one_axis(axis, 2) else self.T
        sums = matrix @ xp.ones(matrix.shape[1], np.zeros(0, self.dtype).sum().dtype)
        return sums if self.is_array else DenseMatrix(xp.expand_dims(sums, axis))

    def mean(self, axis: int | None = None) -> Any:
        return (self / (self.shape[0] * self.shape[1] if axis is None else self.shape[axis])).sum(axis)

    def power(self, n: Any) -> Sparse:
        if known(n) is None or rank(n) or not n > 0:
            decline("this power of a sparse matrix")
        whole = self.entries().merged()
        return self._like(whole.holding(whole.data**n))

    def multiply(self, other: Any) -> Sparse:
        if isinstance(other := adopted(other), Sparse):
            only("shape", other.shape, self.shape)
            return self._like(self.entries().elementwise_times(other.entries()))
        if not rank(other := _plain(other)):
            return self._mapped(lambda x: x * other)
        only("shape", np.broadcast_shapes(tensor(other).shape, self.shape), self.shape)
        entries = self.settled()
        factors = xp.broadcast_to(other, self.shape)[entries.rows, entries.columns]
        return Sparse.of(entries.holding(entries.data * factors), "coo", self.is_array)

    def dot(self, other: Any) -> Any:
        return self * other if rank(other) == 0 else self @ other

    def __matmul__(self, other: Any) -> Any:
        other = adopted(other)
        x = other if isinstance(other, Sparse) else tensor(_plain(other))
        if x.ndim not in (1, 2) or x.shape[0] != self.shape[1]:
            raise ValueError(
                f"{user_line()}: matmul: dimension mismatch between shapes {self.shape} and {x.shape}"
            )
        if isinstance(x, Sparse):
            return self._like(self.entries().sparse_times(x.entries()).settled())
        data, columns = tensor(self.values), x[:, None] if x.ndim == 1 else x
        if self.layout == "csr" and has_kernel(data, columns, self.shape):
            found = compressed_times(data, tensor(self.minor), tensor(self.major), columns)
        else:
            found = self.entries().times(columns)
        return (
            DenseMatrix(found)
            if isinstance(other, DenseMatrix)
            else found[:, 0].copy()
            if x.ndim == 1
            else found
        )

    def __rmatmul__(self, other: Any) -> Any:
        other = adopted(other)
        return other @ self if isinstance(other, Sparse) else (self.T @ tensor(other).T).T

    def __mul__(self, other: Any) -> Any:
        return self.multiply(other) if self.is_array or rank(other) == 0 else self @ other

    def __rmul__(self, other: Any) -> Any:
        return self.multiply(other) if self.is_array or rank(other) == 0 else self.__rmatmul__(other)

    def __imul__(self, other: Any) -> Any:
        if rank(other):
            return NotImplemented
        if not isinstance(self.values, Tensor):
            _refuse_write()
        xp.copyto(self.values, (self * other).values, casting="same_kind")
        return self

    def __truediv__(self, other: Any) -> Sparse:
        if isinstance(adopted(other), Sparse):
            decline("a quotient of sparse matrices")
        return self.multiply(1 / _plain(other))

    def __itruediv__(self, other: Any) -> Any:
        return self.__imul__(1 / other)

    def __neg__(self) -> Sparse:
        return self._mapped(xp.negative)

    def __abs__(self) -> Sparse:
        whole = self.entries().merged()
        return self._like(whole.holding(abs(whole.data)))

    def __pow__(self, n: Any) -> Any:
        if self.is_array:
            return self.power(n)
        if type(n) is not int or n < 1:
            decline("this power of a sparse matrix")
        return self.copy() if n == 1 else self @ self ** (n - 1)

    def __add__(self, other: Any) -> Any:
        if isinstance(other := adopted(other), Sparse):
            if other.shape != self.shape:
                raise ValueError(f"{user_line()}: inconsistent shapes {self.shape} and {other.shape}")
            return self._like(total([self.settled(), other.settled()]).settled().pruned())
        if rank(other := _plain(other)):
            return self._dense(self.toarray() + other)
        if isinstance(other, Tensor) or other != 0:
            raise NotImplementedError(
                f"{user_line()}: adding a nonzero scalar to a sparse array is not supported"
            )
        return self.copy()

    __radd__ = __add__

    def __sub__(self, other: Any) -> Any:
        return self + -_plain(adopted(other))

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def _compare(self, other: Any) -> NoReturn:
        decline("comparing a sparse matrix. Compare its .toarray()")

    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _compare

    def __getitem__(self, key: Any) -> Any:
        keys = key if isinstance(key, tuple) else (key, slice(None))
        only("indices", len(keys), 2)
        rows, columns = (_positions(part, n) for part, n in zip(keys, self.shape, strict=True))
        entries, ranks = self.entries(), (rows.ndim, columns.ndim)
        if ranks == (0, 0):
            is_there = (entries.rows == rows) & (entries.columns == columns)
            return xp.sum(xp.where(is_there, entries.data, False), dtype=self.dtype)
        is_outer = ranks == (2, 1) or (ranks == (2, 2) and columns.shape[0] == 1)
        is_block = max(ranks) == 1 and (0 in ranks or any(isinstance(part, slice) for part in keys))
        if not (is_outer and rows.shape[1] == 1) and not (is_block and not (self.is_array and 0 in ranks)):
            decline("this index of a sparse matrix")
        for part, index in zip(keys, (rows, columns), strict=True):
            is_whole = isinstance(part, slice) and part == slice(None)
            entries = (entries if is_whole else entries.rows_at(index.ravel())).T
        return self._like(entries)


def _plain(value: Any) -> Any:
    return value.A if isinstance(value, DenseMatrix) else tensor(value) if isinstance(value, list) else value


def _positions(key: Any, n: int) -> Tensor:
    """The places along an axis that an index takes, checked and not negative."""
    if key is None or key is Ellipsis:
        decline("this index of a sparse matrix")
    if not isinstance(key, slice) and tensor(key).dtype.kind == "b":
        if (key := known(key)) is None:
            decline("a run-time mask on a sparse matrix. Pass the indices, from np.flatnonzero")
        return tensor(np.arange(n)[key])
    return xp.arange(n)[key]


@adopts("scipy.sparse.sparray", "scipy.sparse.spmatrix")
def _sparse(theirs: Any) -> Sparse | None:
    if theirs.ndim != 2:
        return None
    is_array = isinstance(theirs, named("scipy.sparse.sparray"))
    shape = int(theirs.shape[0]), int(theirs.shape[1])
    if theirs.format == "dia" and 0 < len(theirs.offsets) <= _MAX_DIAGONALS:
        return Sparse(
            theirs.data, None, None, shape, "dia", "dia", is_array, offsets=tuple(theirs.offsets.tolist())
        )
    held = theirs if theirs.format in ("csr", "csc", "coo") else theirs.tocsr()
    indices = (held.row, held.col) if held.format == "coo" else (held.indptr, held.indices)
    return Sparse(held.data, *indices, shape, held.format, theirs.format, is_array, held is theirs)
