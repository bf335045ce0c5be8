"""Functions that make arrays. Their results are formulas, which take no memory until they are needed.

`like=` lets `np.zeros(n, like=x)` reach these functions; every array that they make is a Tensor,
which has no subclasses for `subok=` to keep.
"""

import itertools
import math
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from lazytensor.errors import user_line
from lazytensor.graph import build, extents
from lazytensor.graph.dtypes import FLOAT64, INT64, supported
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import Size, with_rank
from lazytensor.numpy import ufuncs
from lazytensor.numpy.elementwise import astype, where
from lazytensor.numpy.views import broadcast_arrays, in_f_order, moveaxis, reshape
from lazytensor.tensor.aliasing import alias_of, in_c_order, view_of
from lazytensor.tensor.arguments import (
    PYTHON_NUMBERS,
    distinct,
    integer,
    is_traced,
    new_shape,
    operands,
    promoted,
    require,
    tensor,
)
from lazytensor.tensor.arrays import check_device, is_array_like
from lazytensor.tensor.escapes import entered
from lazytensor.tensor.inputs import asarray
from lazytensor.tensor.lenses import Run
from lazytensor.tensor.tensor import Tensor, memory_of, node_of, size_value

__all__ = [
    "arange", "array", "asanyarray", "ascontiguousarray", "asfortranarray", "empty", "empty_like", "eye",
    "fromiter", "full", "full_like", "identity", "linspace", "meshgrid", "ones", "ones_like", "tri", "tril",
    "triu", "zeros", "zeros_like",
]  # fmt: skip


def _is_in_c_order(model: Any) -> bool:
    """Whether NumPy would surely lay out a copy of `model` in C order."""
    if isinstance(model, Tensor):
        return model.ndim <= 1 or (alias_of(model).root is model and memory_of(model).in_c_order)
    return model.flags.c_contiguous if isinstance(model, np.ndarray) else not is_array_like(model)


def array(
    object: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    subok: bool = False,
    ndmin: int = 0,
    like: Any = None,
) -> Tensor:
    """As `asarray`, but always another variable, and with at least `ndmin` axes."""
    require("array", "order", order, "C", "F", "K", "A", None)
    if order == "F":
        x = asarray(object, dtype)
        return array(reshape(x, with_rank(x.shape, max(ndmin, x.ndim))).T, copy=copy, order="C").T
    x = asarray(object, dtype, copy=copy)
    if x is object:
        x = view_of(x, node_of(x), contiguous=True) if order == "C" else x
    elif copy is not False and (order == "C" or _is_in_c_order(object)):
        in_c_order(x)
    return x if x.ndim >= ndmin else reshape(x, with_rank(x.shape, ndmin))


def asanyarray(
    a: Any,
    dtype: Any = None,
    order: str | None = None,
    *,
    device: Any = None,
    copy: bool | None = None,
    like: Any = None,
) -> Tensor:
    """As `asarray`: a Tensor has no subclasses to keep."""
    check_device(device)
    return array(a, dtype, copy=copy, order=order)


def ascontiguousarray(a: Any, dtype: Any = None, *, like: Any = None) -> Tensor:
    """As `asarray`, with at least one axis. The compiler chooses the layout."""
    return array(a, dtype, copy=None, order="C", ndmin=1)


def asfortranarray(a: Any, dtype: Any = None, *, like: Any = None) -> Tensor:
    """As `ascontiguousarray`, for Fortran's order. That decides only which reshapes are views."""
    return array(a, dtype, copy=None, order="F", ndmin=1)


def fromiter(iter: Iterable[Any], dtype: Any, count: int = -1, *, like: Any = None) -> Tensor:
    """A vector of the first `count` numbers or 0-d Tensors that `iter` gives, or of them all."""
    items = list(itertools.islice(iter, None if count < 0 else count))
    x = array(items, dtype)
    if x.shape != (max(count, len(items)),):
        raise ValueError(
            f"{user_line()}: fromiter needs {max(count, len(items))} numbers, but got shape {x.shape}"
        )
    return x


def full(
    shape: Any, fill_value: Any, dtype: Any = None, order: str = "C", *, device: Any = None, like: Any = None
) -> Tensor:
    """An array of `shape` that holds `fill_value` everywhere."""
    return _laid_out(_filled(shape, fill_value, dtype, order, device), order)


def _laid_out(x: Tensor, order: str) -> Tensor:
    return in_f_order(x) if order == "F" else in_c_order(x)


def _filled(shape: Any, fill_value: Any, dtype: Any, order: str, device: Any) -> Tensor:
    require("array creation", "order", order, "C", "F", "K", "A", None)
    check_device(device)
    dtype = None if dtype is None else supported(dtype)
    if type(fill_value) in PYTHON_NUMBERS:
        with np.errstate(all="ignore"):
            number = entered(build.constant(np.full((), fill_value, dtype)), fill_value)
        return Tensor(build.broadcast(number, new_shape(shape)))
    fill = tensor(fill_value)
    node = node_of(fill) if dtype is None else build.cast(node_of(fill), dtype)
    return distinct(build.broadcast(node, new_shape(shape)), fill)


def zeros(shape: Any, dtype: Any = None, order: str = "C", *, device: Any = None, like: Any = None) -> Tensor:
    """An array of zeros, float64 unless `dtype` is given."""
    return full(shape, 0.0, dtype, order, device=device)


def ones(shape: Any, dtype: Any = None, order: str = "C", *, device: Any = None, like: Any = None) -> Tensor:
    """An array of ones, float64 unless `dtype` is given."""
    return full(shape, 1.0, dtype, order, device=device)


def empty(shape: Any, dtype: Any = None, order: str = "C", *, device: Any = None, like: Any = None) -> Tensor:
    """An array whose values are unspecified."""
    return zeros(shape, dtype, order, device=device)


def full_like(
    a: Any,
    fill_value: Any,
    dtype: Any = None,
    order: str = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> Tensor:
    """`fill_value` everywhere, in the shape and dtype of `a` unless others are given."""
    x = tensor(a)
    shape, dtype = x.shape if shape is None else shape, x.dtype if dtype is None else dtype
    filled = _filled(shape, fill_value, dtype, order, device)
    has_known_layout = order in ("C", "F") or filled.ndim != x.ndim or _is_in_c_order(a)
    return _laid_out(filled, order) if has_known_layout else filled


def zeros_like(
    a: Any, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None, *, device: Any = None
) -> Tensor:
    """Zeros in the shape and dtype of `a`, unless others are given."""
    return full_like(a, 0, dtype, order, shape=shape, device=device)


def ones_like(
    a: Any, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None, *, device: Any = None
) -> Tensor:
    """Ones in the shape and dtype of `a`, unless others are given."""
    return full_like(a, 1, dtype, order, shape=shape, device=device)


def empty_like(
    a: Any, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None, *, device: Any = None
) -> Tensor:
    """Unspecified values in the shape and dtype of `a`, unless others are given."""
    return zeros_like(a, dtype, order, shape=shape, device=device)


def arange(
    start: Any = None,
    stop: Any = None,
    step: Any = None,
    dtype: Any = None,
    *,
    device: Any = None,
    like: Any = None,
) -> Tensor:
    """The numbers from `start` up to `stop`, `step` apart. With one argument, from 0 up to that."""
    check_device(device)
    if stop is None:
        start, stop = None, start
    if stop is None:
        raise TypeError(f"{user_line()}: arange() requires stop to be specified")
    given = (0 if start is None else start, stop, 1 if step is None else step)
    if any(map(is_traced, given)):
        return _traced_range(*given, dtype)
    start, stop, step = (x.numpy()[()] if isinstance(x, Tensor) else x for x in given)
    with np.errstate(all="ignore"):
        steps = float((stop - start) / step)
        if not math.isfinite(steps):
            raise ValueError(f"{user_line()}: arange cannot count the steps of {step} from {start} to {stop}")
        length = max(math.ceil(steps), 0)
        if dtype is None:
            dtype = np.result_type(INT64, *[np.asarray(x).dtype for x in (start, stop, step)])
        dtype = supported(dtype)
        # NumPy stores the first two, and goes on by their difference in the result's dtype.
        head = np.array([start, start + step][:length], dtype)
        if length <= 2:
            return Tensor(entered(entered(build.constant(head), start), step))
        if dtype.kind == "b":
            raise TypeError(f"{user_line()}: arange can make at most two bools")
        first, delta = head[0], head[1] - head[0]
        formula_fits = (first + np.arange(2, dtype=dtype) * delta).tobytes() == head.tobytes()
    node = build.cast(build.iota(length), dtype)
    if first != 0 or delta != 1:
        node = build.apply("add", build.constant(first), build.apply("multiply", node, build.constant(delta)))
    if not formula_fits:
        node = build.concat([build.constant(head), build.slice_axis(node, 0, slice(2, None))], 0)
    return Tensor(entered(entered(node, start), step))


def _traced_range(start: Any, stop: Any, step: Any, dtype: Any) -> Tensor:
    given = [tensor(x) for x in (start, stop, step)]
    if any(x.ndim or x.dtype.kind == "c" for x in given):
        raise TypeError(f"{user_line()}: arange needs real numbers for start, stop and step")
    common = np.result_type(INT64, *[x.dtype for x in given])
    dtype = supported(common if dtype is None else dtype)
    if dtype.kind == "b":
        raise TypeError(f"{user_line()}: arange cannot make a traced number of bools")
    message = "arange cannot count the steps from start to stop"
    if common.kind == "i":
        low, high, stride = (integer(x if x.dtype.kind != "b" else astype(x, INT64)) for x in given)
        if stride == 0:
            raise ZeroDivisionError(f"{user_line()}: the step of arange is zero")
        size = extents.count(low, high, extents.nonzero_step(stride, message))
        places = Run(low, stride, size).at(build.iota(size))
        return Tensor(build.cast(places, dtype))
    steps = ufuncs.ceil(astype((stop - start) / step, FLOAT64))
    count = build.require(node_of(astype(steps, INT64)), node_of(abs(steps) < 2.0**62), ValueError, message)
    first = astype(start, dtype)
    position = astype(Tensor(build.iota(extents.size_for(count))), dtype)
    return first + position * (astype(start + step, dtype) - first)


def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
    *,
    device: Any = None,
) -> Any:
    """`num` evenly spaced values from `start` to `stop`, and the spacing too if `retstep`."""
    check_device(device)
    if not is_traced(num) and operator.index(num) < 0:
        raise ValueError(f"{user_line()}: the number of samples, {num}, must be non-negative")
    [size], ends = new_shape(num), operands((start, stop))
    working = promoted([*ends, 0.0])
    first, last = (astype(x, working) if isinstance(x, Tensor) else full((), x, working) for x in ends)
    span, intervals = last - first, size_value(size) - bool(endpoint)
    count = reshape(Tensor(build.iota(size)), (size,) + (1,) * span.ndim)
    position = astype(count, working)
    if is_traced(intervals) or intervals > 0:
        given, intervals = intervals, ufuncs.maximum(intervals, 1) if is_traced(intervals) else intervals
        parts = astype(intervals, working) if is_traced(intervals) else intervals
        step = span / parts
        # A step that underflows is applied in two parts.
        values = where((step == 0).any(), position / parts * span, position * step) + first
        values = where(count == intervals, last, values) if endpoint else values
        step = where(given > 0, step, math.nan) if is_traced(given) else step
    else:
        step, values = full((), math.nan), position * span + first
    values = moveaxis(values, 0, axis)
    dtype = working if dtype is None else supported(dtype)
    values = astype(ufuncs.floor(values) if dtype.kind in "iu" else values, dtype)
    return (values, step) if retstep else values


def _diagonals(rows: Size, columns: Size, relation: str, k: int) -> Node:
    """Where in a matrix the number of the diagonal has this relation to `k`."""
    numbers = build.apply("subtract", build.iota(columns), build.reshape(build.iota(rows), (rows, 1)))
    beyond = 1 << 62  # further than any array reaches, yet within int64
    return build.apply(relation, numbers, build.constant(max(-beyond, min(operator.index(k), beyond)), INT64))


def eye(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: Any = None,
    order: str = "C",
    *,
    device: Any = None,
    like: Any = None,
) -> Tensor:
    """An `N` by `M` matrix with ones on diagonal `k` and zeros elsewhere."""
    require("eye", "order", order, "C", "F")
    check_device(device)
    rows, columns = new_shape((N, N if M is None else M))
    dtype = FLOAT64 if dtype is None else supported(dtype)
    return _laid_out(Tensor(build.cast(_diagonals(rows, columns, "equal", k), dtype)), order)


def identity(n: int, dtype: Any = None, *, like: Any = None) -> Tensor:
    """The `n` by `n` identity matrix."""
    return eye(n, dtype=dtype)


def tri(N: int, M: int | None = None, k: int = 0, dtype: Any = None, *, like: Any = None) -> Tensor:
    """An `N` by `M` matrix with ones on and below diagonal `k`, and zeros above it."""
    return in_c_order(tril(ones((N, N if M is None else M), dtype), k))


def _triangle(m: Any, relation: str, k: int) -> Tensor:
    x = tensor(m)
    if x.ndim == 0:
        raise TypeError(f"{user_line()}: a triangle needs an array with at least one axis")
    kept = _diagonals(x.shape[-2:][0], x.shape[-1], relation, k)
    return Tensor(build.apply("where", kept, node_of(x), build.constant(0, x.dtype)))


def tril(m: Any, k: int = 0) -> Tensor:
    """Each matrix with zeros above diagonal `k`."""
    return _triangle(m, "less_equal", k)


def triu(m: Any, k: int = 0) -> Tensor:
    """Each matrix with zeros below diagonal `k`."""
    return _triangle(m, "greater_equal", k)


def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> tuple[Tensor, ...]:
    """The coordinates of each point of the grid that the vectors span."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"{user_line()}: indexing must be 'xy' or 'ij', not {indexing!r}")
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    grids = tuple(
        reshape(x, build.resized((1,) * len(xi), axis, -1)) for x, axis in zip(xi, axes, strict=True)
    )
    grids = grids if sparse else broadcast_arrays(*grids)
    return tuple(in_c_order(grid.copy()) for grid in grids) if copy else grids
