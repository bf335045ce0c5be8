"""A ufunc's `reduce`, `accumulate`, `reduceat` and `outer`.

NumPy's own method, tried on a tiny array, gives the dtype and raises for what it would not accept.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lazytensor.errors import user_line
from lazytensor.functional.loops import scan
from lazytensor.graph import build
from lazytensor.graph.dtypes import FLOAT32, FLOAT64, DType, supported
from lazytensor.graph.scalar_ops import OPS
from lazytensor.numpy import reductions
from lazytensor.numpy.elementwise import astype
from lazytensor.numpy.elementwise import where as choose
from lazytensor.numpy.exponential_sums import log_of_sum
from lazytensor.numpy.outputs import delivered
from lazytensor.numpy.ufuncs import copysign
from lazytensor.numpy.views import moveaxis, without_axes
from lazytensor.tensor.arguments import Axes, distinct, node_as, operands, some_axes, tensor
from lazytensor.tensor.tensor import Tensor, node_of

_NOT_GIVEN: Any = object()


def _result_dtype(method: Any, x: Tensor, dtype: Any, out: Any, *args: Any, **keywords: Any) -> DType:
    tiny = np.ones([0 if size == 0 else 1 for size in x.shape], x.dtype)
    try:
        found = method(tiny, *args, dtype=dtype, **keywords)
        if out is not None and dtype is None:  # NumPy then computes in a dtype that suits both
            wider = np.result_type(x.dtype, (out[0] if isinstance(out, tuple) else out).dtype)
            found = method(tiny.astype(wider), *args, **keywords)
    except np.exceptions.AxisError:
        raise
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{user_line()}: {error}") from None
    return FLOAT32 if found.dtype == np.float16 else supported(found.dtype)


def _delivered(result: Tensor, out: Any) -> Tensor:
    return delivered(result, out, casting="unsafe")


def _has_reduction(ufunc: np.ufunc) -> bool:
    return ufunc.__name__ in OPS and OPS[ufunc.__name__].reduction is not None


def _reduced_at_once(ufunc: Any, x: Tensor, axes: tuple[int, ...], mask: Tensor | None) -> Tensor | None:
    """The reduction as a sum or an extreme, if it has such a form. The axes stay, with size 1."""

    def folded(combine: str, values: Tensor) -> Tensor:
        return Tensor(
            reductions.folded(combine, node_of(values), axes, None if mask is None else node_of(mask))
        )

    if _has_reduction(ufunc):
        return folded(ufunc.__name__, x)
    if ufunc in (np.fmax, np.fmin) and x.dtype.kind != "c":
        combine, is_number = "maximum" if ufunc is np.fmax else "minimum", x == x
        extreme = folded(combine, choose(is_number, x, OPS[combine].identity(x.dtype)))
        return choose(folded("logical_or", is_number), extreme, math.nan) if x.dtype.kind == "f" else extreme
    if ufunc in (np.logaddexp, np.logaddexp2):
        kept = x if mask is None else choose(mask, x, -math.inf)
        return log_of_sum(kept, axes, in_bits=ufunc is np.logaddexp2)[0]
    return None


def _reduced_in_order(
    ufunc: Any, x: Tensor, axes: tuple[int, ...], mask: Tensor | None, start: Tensor | None
) -> Tensor:
    def rows(values: Tensor) -> Tensor:
        moved = node_of(moveaxis(values, axes, range(len(axes))))
        if len(axes) != 1:
            count = math.prod(int(size) for size in moved.shape[: len(axes)])
            moved = build.reshape(moved, (count, *moved.shape[len(axes) :]))
        return Tensor(moved)

    def step(total: Tensor, row: tuple[Tensor, Tensor | None]) -> tuple[Tensor, None]:
        value, counts = row
        if counts is None:
            return ufunc(total, value), None
        return choose(counts, ufunc(total, _harmless(value, counts)), total), None

    values = rows(x)
    if start is None:
        first, values = values[0], values[1:]
    else:
        first = Tensor(build.broadcast(node_of(start), values.shape[1:]))
    total: Tensor = scan(step, first, (values, None if mask is None else rows(mask)))[0]
    return total


def _harmless(value: Tensor, is_used: Tensor) -> Tensor:
    """A negative integer exponent would raise even where its result is dropped."""
    return choose(is_used, value, value.dtype.type(1))


def reduce(
    ufunc: Any,
    array: Any,
    axis: Axes = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = _NOT_GIVEN,
    where: Any = True,
) -> Tensor:
    """`array` folded along some axes. With `initial=None` the fold starts from the first element."""
    source = tensor(array)
    tried = {} if initial is _NOT_GIVEN else {"initial": None if initial is None else 1}
    dtype = _result_dtype(ufunc.reduce, source, dtype, out, axis, where=where is True or np.True_, **tried)
    axes = () if source.ndim == 0 else tuple(sorted(some_axes(axis, source.ndim)))
    x = Tensor(build.cast(node_of(source), dtype))
    mask_node = reductions.mask_node(where, x)
    mask = None if mask_node is None else Tensor(mask_node)
    start = None
    if initial is _NOT_GIVEN and ufunc.identity is not None:
        start = Tensor(build.constant(ufunc.reduce(np.empty(0, dtype), dtype=dtype)))
    elif initial is not _NOT_GIVEN and initial is not None:
        start = Tensor(node_as(operands([initial])[0], dtype, [x]))
        if start.shape:
            raise ValueError(f"{user_line()}: initial= must be a scalar, but its shape is {start.shape}")
    kept = tuple(1 if each in axes else size for each, size in enumerate(x.shape))
    if start is not None and any(x.shape[each] == 0 for each in axes):
        result = Tensor(build.broadcast(node_of(start), kept))
    elif (found := _reduced_at_once(ufunc, x, axes, mask)) is not None:
        result = found if start is None or initial is _NOT_GIVEN else ufunc(start, found)
    else:
        result = Tensor(build.reshape(node_of(_reduced_in_order(ufunc, x, axes, mask, start)), kept))
    return _delivered(
        distinct(node_of(result) if keepdims else without_axes(node_of(result), axes), source), out
    )


def accumulate(ufunc: Any, array: Any, axis: int = 0, dtype: Any = None, out: Any = None) -> Tensor:
    """The running fold along an axis."""
    source = tensor(array)
    x = Tensor(build.cast(node_of(source), _result_dtype(ufunc.accumulate, source, dtype, out, axis)))
    [axis] = some_axes(axis, x.ndim)
    if ufunc in (np.add, np.multiply) or (_has_reduction(ufunc) and x.dtype.kind != "c"):
        return _delivered(Tensor(build.cumulative(ufunc.__name__, node_of(x), axis)), out)
    if x.shape[axis] in (0, 1):
        return _delivered(distinct(node_of(x), source), out)
    rows = moveaxis(x, axis, 0)
    _, later = scan(lambda total, row: (ufunc(total, row),) * 2, rows[0], rows[1:])
    return _delivered(
        Tensor(build.concat([node_of(moveaxis(part, 0, axis)) for part in (rows[:1], later)], axis)), out
    )


def reduceat(
    ufunc: Any, array: Any, indices: Any, axis: int = 0, dtype: Any = None, out: Any = None
) -> Tensor:
    """The fold of each run from one of the known `indices` to the next, or of one element if that is none."""
    source = tensor(array)
    dtype = _result_dtype(ufunc.reduceat, source, dtype, out, [], axis)
    [axis] = some_axes(axis, source.ndim)
    # Adding in order is as accurate as pairwise summation only in a wider dtype.
    rows = moveaxis(
        astype(astype(source, dtype), FLOAT64 if ufunc is np.add and dtype == FLOAT32 else dtype), axis, 0
    )
    starts, size = np.asarray(indices), int(rows.shape[0])
    if starts.ndim != 1 or (starts.size and starts.dtype.kind not in "iu"):
        raise TypeError(f"{user_line()}: the indices of reduceat must be integers along one axis")
    starts = starts.astype(np.int64)
    if ((starts < 0) | (starts >= size)).any():
        raise IndexError(f"{user_line()}: an index of {ufunc.__name__}.reduceat is outside [0, {size})")
    lengths = np.maximum(np.diff(starts, append=size), 1)
    if _has_reduction(ufunc) and dtype.kind != "c" and len(starts) and (np.diff(starts) == lengths[0]).all():
        # All runs but the last, which may be longer or shorter, are the rows of one reduction.
        count, last = len(starts) - 1, int(starts[-1])
        runs = rows[int(starts[0]) : last].reshape(count, int(lengths[0]), *rows.shape[1:])
        folds = [node_of(_of_runs(ufunc, each)) for each in (runs, rows[None, last:])]
        return _delivered(astype(moveaxis(Tensor(build.concat(folds, 0)), 0, axis), dtype), out)
    ends = np.cumsum(lengths)
    offsets = np.arange(lengths.sum()) - np.repeat(ends - lengths, lengths)

    def step(total: Tensor, row: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        value, continues = row
        total = choose(continues, ufunc(total, _harmless(value, continues)), value)
        return total, total

    zeros = Tensor(build.full(rows.shape[1:], 0, rows.dtype))
    _, totals = scan(step, zeros, (rows[np.repeat(starts, lengths) + offsets], tensor(offsets > 0)))
    return _delivered(astype(moveaxis(totals[ends - 1], 0, axis), dtype), out)


def _of_runs(ufunc: Any, runs: Tensor) -> Tensor:
    """The fold along the second axis, from the first element on: so a sum of negative zeros is one."""
    total = reduce(ufunc, runs, 1, runs.dtype)
    if ufunc is not np.add or runs.dtype.kind != "f":
        return total
    return -(copysign(0, -copysign(1, runs).max(1)) - total)


def outer(ufunc: Any, a: Any, b: Any, /, **keywords: Any) -> Any:
    """The ufunc of each element of `a` with each of `b`."""
    if ufunc.nin != 2:
        raise ValueError(f"{user_line()}: outer product only supported for binary functions")
    left, right = tensor(a), tensor(b)
    column = build.reshape(node_of(left), left.shape + (1,) * right.ndim)
    return ufunc(Tensor(column), Tensor(node_of(right)), **keywords)


# Each takes the ufunc, and then what NumPy's method of that name takes.
METHODS: dict[str, Callable[..., Any]] = {
    method.__name__: method for method in (reduce, accumulate, reduceat, outer)
}
