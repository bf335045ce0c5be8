"""Products and systems of a sparse matrix, as operations on its arrays."""

import warnings
from collections.abc import Sequence

import numpy as np

from lazytensor.errors import user_line
from lazytensor.graph import build
from lazytensor.graph.array_ops import ArrayOp, Call, Core, InC, Routine, registered
from lazytensor.graph.dtypes import INT64, Array
from lazytensor.graph.nodes import Node
from lazytensor.graph.terms import Term, f
from lazytensor.linalg.formulas import as_pullback, called
from lazytensor.linalg.operands import check_dtype, quietly, sides
from lazytensor.numpy.views import moved
from lazytensor.scipy.sparse_factors import factored
from lazytensor.scipy.stand_ins import named

INT32 = np.dtype(np.int32)
_OUT_OF_RANGE = (ValueError, "an index of a sparse matrix is out of range")
_LEAST_SHARED_NANOSECONDS = 20_000


def _aligned(x: Term, like: Term, rank: int = 1) -> Node:
    """With the leading axes of the matrices `like`."""
    return build.broadcast(x.node, (*like.shape[:-2], *x.shape[-rank:]))


def _rows_at(x: Term, index: Term) -> Term:
    return Term(build.gather(x.node, [_aligned(index, x)], len(x.shape) - 2))


def _scattered(terms: Term, index: Term, n: int) -> Term:
    zeros = build.full((*terms.shape[:-2], n, terms.shape[-1]), 0, terms.dtype)
    return Term(build.scatter(zeros, terms.node, [_aligned(index, terms)], len(terms.shape) - 2, "add"))


def expanded(starts: Term, entries: int) -> Term:
    """The row of each entry, from where each row starts."""
    inner = starts[1:-1].cast(INT64)
    ones = Term(build.full((*inner.shape, 1), 1, INT64))
    marks = _scattered(ones, inner, entries + 1).reshaped(2, entries + 1)[:entries]
    return Term(build.cumulative("add", marks.node, len(marks.shape) - 1))


def _check_entries(data: Core, x: Core, dtype: np.dtype, *indices: Core) -> None:
    sides(x)
    check_dtype(x, data.dtype)
    if any(index != Core(data.shape, dtype) for index in indices):
        raise ValueError(f"{user_line()}: a sparse matrix needs one {dtype} index for each entry")


def _product_core(data: Core, indices: Core, starts: Core, x: Core) -> Core:
    _check_entries(data, x, INT32, indices)
    check_dtype(starts, INT32)
    if starts.shape == (0,):
        raise ValueError(f"{user_line()}: a sparse product needs a start for each row, and an end")
    return Core((int(starts.shape[0]) - 1, x.shape[1]), x.dtype)


def _product_in_c(data: Core, indices: Core, starts: Core, x: Core) -> InC:
    entries, rows, (n, columns) = int(data.shape[0]), int(starts.shape[0]) - 1, sides(x)
    return InC(
        "csr_product", (entries, rows, n, columns), 0, entries * (3 + columns) // 4 + rows, _OUT_OF_RANGE
    )


def _product_as_routine(count: int, *cores: Core) -> Routine | None:
    alone = _product_in_c(*cores)
    if count != 1 or alone.nanoseconds < _LEAST_SHARED_NANOSECONDS:
        return None
    return Routine(
        "csr_product",
        (),
        cores[0].dtype,
        alone.numbers,
        alone.nanoseconds,
        error=alone.error,
        in_c_order=True,
    )


def _product_on_host(data: Array, indices: Array, starts: Array, x: Array) -> Array:
    y = np.zeros((*starts.shape[:-1], starts.shape[-1] - 1, x.shape[-1]), x.dtype)
    for at in np.ndindex(starts.shape[:-1]):
        own = slice(starts[at][0], starts[at][-1])
        if (
            own.start < 0
            or own.stop > data.shape[-1]
            or ((indices[at][own] < 0) | (indices[at][own] >= x.shape[-2])).any()
        ):
            raise ValueError(_OUT_OF_RANGE[1])
        rows = np.repeat(np.arange(y.shape[-2]), np.diff(starts[at]))
        np.add.at(y[at], rows, data[at][own, None] * x[at][indices[at][own]])
    return y


def _as_columns(call: Call, operands: Sequence[Node], batched: Sequence[bool]) -> Node | None:
    """Where one matrix serves all lanes, they become more columns of the last operand."""
    if any(batched[:-1]):
        return None
    lanes, *rest, columns = operands[-1].shape
    wide = Term(moved(operands[-1], [0], [len(rest)])).reshaped(2, lanes * columns)
    found = called(call.function, *map(Term, operands[:-1]), wide, **dict(call.options))
    return moved(found.reshaped(1, lanes, columns).node, [len(rest)], [0])


def _product_gradient(
    g: Term, y: Term, data: Term, indices: Term, starts: Term, x: Term
) -> list[Term | None]:
    by_rows, columns = _rows_at(g, expanded(starts, int(data.shape[-1]))), indices.cast(INT64)
    by_data = f.absorb(by_rows, _rows_at(x, columns)).reduced("add", -1).reshaped(2, data.shape[-1])
    return [by_data, None, None, _scattered(f.absorb(by_rows, data.column), columns, x.sides[0])]


def sparse_solved(data: Term, rows: Term, columns: Term, b: Term, *, transposed: bool, raises: bool) -> Term:
    """Factoring is an operation of its own, so that it can leave a loop."""
    ticket = called(SPARSE_FACTOR, f.stop_gradient(data), rows, columns, n=b.sides[0])
    return called(SPARSE_SOLVE, data, rows, columns, ticket, b, transposed=transposed, raises=raises)


def _ticket_core(data: Core, rows: Core, columns: Core, *, n: int) -> Core:
    _check_entries(data, Core((n, 1), data.dtype), INT64, rows, columns)
    return Core((), INT64)


def _ticket_on_host(data: Array, rows: Array, columns: Array, *, n: int) -> Array:
    if data.ndim > 1:  # more than are kept, so each is factored when it is used
        return np.full(data.shape[:-1], -1, INT64)
    return np.array(factored(n, data, rows, columns).ticket, INT64)


def _solution_core(data: Core, rows: Core, columns: Core, ticket: Core, b: Core, **options: bool) -> Core:
    _check_entries(data, b, INT64, rows, columns)
    check_dtype(ticket, INT64)
    return b


def _solution_on_host(
    data: Array, rows: Array, columns: Array, ticket: Array, b: Array, *, transposed: bool, raises: bool
) -> Array:
    x = np.empty(b.shape, b.dtype)
    for at in np.ndindex(b.shape[:-2]):
        if solve := factored(b.shape[-2], data[at], rows[at], columns[at], ticket=int(ticket[at])).solve:
            x[at] = solve(b[at], transposed)
        elif raises:
            raise RuntimeError("Factor is exactly singular")
        else:
            x[at] = np.nan
            warnings.warn("Matrix is exactly singular", named("scipy.sparse.linalg.MatrixRankWarning"), 1)
    return x


def _solution_gradient(
    g: Term,
    x: Term,
    data: Term,
    rows: Term,
    columns: Term,
    ticket: Term,
    b: Term,
    *,
    transposed: bool,
    raises: bool,
) -> list[Term | None]:
    by_b = called(
        SPARSE_SOLVE, data, rows, columns, ticket, g.conj, transposed=not transposed, raises=raises
    ).conj
    left, right = (columns, rows) if transposed else (rows, columns)
    by_data = f.absorb(_rows_at(by_b, left), _rows_at(x, right).conj).reduced("add", -1)
    return [f.where(rows < 0, 0, -by_data.reshaped(2, data.shape[-1])), None, None, None, by_b]


CSR_PRODUCT = registered(
    ArrayOp(
        "csr_product",
        (1, 1, 1, 2),
        quietly(_product_on_host),
        _product_core,
        _product_in_c,
        as_pullback(_product_gradient),
        _as_columns,
        as_routine=_product_as_routine,
    )
)
SPARSE_FACTOR = registered(ArrayOp("sparse_factor", (1, 1, 1), quietly(_ticket_on_host), _ticket_core))
SPARSE_SOLVE = registered(
    ArrayOp(
        "sparse_solve",
        (1, 1, 1, 0, 2),
        quietly(_solution_on_host),
        _solution_core,
        pullback=as_pullback(_solution_gradient),
        in_lanes=_as_columns,
    )
)
