"""Sorting, and searching what is sorted. Every sort is stable, and puts NaN last."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from lazytensor.errors import user_line
from lazytensor.graph import build
from lazytensor.graph.dtypes import INT64, supported
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import shapes_may_agree
from lazytensor.numpy.indexing import take
from lazytensor.numpy.joining import known_values
from lazytensor.numpy.sort_ops import ARGSORT, SORT, search
from lazytensor.numpy.views import flattened, moved
from lazytensor.tensor.arguments import one_axis, require, tensor
from lazytensor.tensor.tensor import Tensor, node_of

__all__ = ["argpartition", "argsort", "lexsort", "partition", "searchsorted", "sort", "sort_complex", "top_k"]


def _as_rows(x: Node, axis: int | None) -> tuple[Node, int]:
    """`x` with `axis` last, or flattened, and the place that this axis goes back to."""
    if axis is None:
        return flattened(x), 0
    axis = one_axis(axis, len(x.shape))
    return moved(x, [axis], [len(x.shape) - 1]), axis


def _from_rows(rows: Node, axis: int) -> Tensor:
    return Tensor(moved(rows, [len(rows.shape) - 1], [axis]))


def _picked(rows: Node, order: Node) -> Node:
    return build.gather(rows, [order], len(rows.shape) - 1)


def _mirrored(x: Node) -> Node:
    """Real values that sort the other way round, NaN aside. Mirroring them again gives `x`."""
    return build.apply("negative" if x.dtype.kind == "f" else "bitwise_invert", x)


def _real_keys(x: Node, descending: bool = False) -> list[Node]:
    """Real arrays that order the elements of `x`, the least significant first."""
    if x.dtype.kind != "c":
        return [_mirrored(x) if descending else x]
    whole = Tensor(x)
    real, imag = whole.real, whole.imag
    nan_parts = (real != real).astype(np.uint8) * 2 + (imag != imag)
    return [
        *_real_keys(node_of(imag), descending),
        *_real_keys(node_of(real), descending),
        node_of(nan_parts),
    ]


def _order_by(keys: Sequence[Node]) -> Node:
    order = build.call(ARGSORT, keys[0])
    for key in keys[1:]:
        order = _picked(order, build.call(ARGSORT, _picked(key, order)))
    return order


def _check_method(function: str, kind: Any, order: Any, stable: Any) -> None:
    require(function, "order", order, None)
    if kind is not None and stable is not None:
        raise ValueError(f"{user_line()}: {function} takes kind= or stable=, not both")
    if kind is not None and str(kind)[:1].lower() not in ("q", "h", "m", "s"):
        raise ValueError(
            f"{user_line()}: sort kind must be 'quicksort', 'heapsort', 'mergesort' or 'stable', not {kind!r}"
        )


def sort(
    a: Any,
    axis: int | None = -1,
    kind: str | None = None,
    order: None = None,
    *,
    stable: bool | None = None,
    descending: bool = False,
) -> Tensor:
    """The elements in order along `axis`, or flattened. Every `kind` is stable, and NaN is always last."""
    _check_method("sort", kind, order, stable)
    rows, axis = _as_rows(node_of(tensor(a)), axis)
    if rows.dtype.kind == "c":
        return _from_rows(_picked(rows, _order_by(_real_keys(rows, descending))), axis)
    if descending:
        return _from_rows(_mirrored(build.call(SORT, _mirrored(rows))), axis)
    return _from_rows(build.call(SORT, rows), axis)


def argsort(
    a: Any,
    axis: int | None = -1,
    kind: str | None = None,
    order: None = None,
    *,
    stable: bool | None = None,
    descending: bool = False,
) -> Tensor:
    """The positions that `sort` takes its elements from."""
    _check_method("argsort", kind, order, stable)
    x = node_of(tensor(a))
    rows, axis = _as_rows(x if x.shape else flattened(x), axis)
    return _from_rows(_order_by(_real_keys(rows, descending)), axis)


def sort_complex(a: Any) -> Tensor:
    """The last axis sorted by real and then imaginary part, as a complex array."""
    x = sort(a)
    is_narrow = x.dtype == np.complex64 or (x.dtype.kind in "iu" and x.dtype.itemsize <= 2)
    return x.astype(np.complex64 if is_narrow else np.complex128, copy=False)


def lexsort(keys: Any, axis: int = -1) -> Tensor:
    """The positions that sort by the last key, with ties settled by the one before it, and so on."""
    columns = [node_of(tensor(key)) for key in keys]
    if not columns:
        raise TypeError(f"{user_line()}: lexsort needs at least one key")
    shape = columns[0].shape
    for column in columns:
        if not shapes_may_agree(column.shape, shape):
            raise ValueError(f"{user_line()}: all keys need the same shape, not {shape} and {column.shape}")
    columns = [build.with_sizes(column, shape) for column in columns]
    if not shape:
        return Tensor(build.constant(0, INT64))
    axis = one_axis(axis, len(shape))
    return _from_rows(_order_by([key for x in columns for key in _real_keys(_as_rows(x, axis)[0])]), axis)


def _check_partition(function: str, x: Tensor, kth: Any, axis: int | None, kind: str, order: None) -> None:
    require(function, "order", order, None)
    if kind != "introselect":
        raise ValueError(f"{user_line()}: the kind of {function} must be 'introselect', not {kind!r}")
    places = known_values(kth)
    if places.dtype.kind not in "iu":
        raise TypeError(f"{user_line()}: kth must be integers, not {places.dtype}")
    length = x.size if axis is None else int(x.shape[one_axis(axis, x.ndim)])
    if 0 not in x.shape and not all(-length <= place < length for place in places.ravel().tolist()):
        raise ValueError(f"{user_line()}: kth={kth} is out of bounds for an axis of size {length}")


def partition(
    a: Any,
    kth: Any,
    axis: int | None = -1,
    kind: str = "introselect",
    order: None = None,
    descending: bool = False,
) -> Tensor:
    """The elements with the `kth` in its sorted place, none greater before it and none less after it."""
    x = tensor(a)
    _check_partition("partition", x, kth, axis, kind, order)
    return sort(x, axis, descending=descending)


def argpartition(
    a: Any,
    kth: Any,
    axis: int | None = -1,
    kind: str = "introselect",
    order: None = None,
    descending: bool = False,
) -> Tensor:
    """The positions that `partition` takes its elements from."""
    x = tensor(a)
    _check_partition("argpartition", x, kth, axis, kind, order)
    return argsort(x, axis, descending=descending)


def top_k(
    a: Any, k: int, /, *, axis: int | None = -1, mode: str = "largest", sorted: bool = True
) -> tuple[Tensor, Tensor]:
    """The `k` "largest" or "smallest" elements along `axis`, in order, and their positions. NaN is last."""
    if mode not in ("largest", "smallest"):
        raise ValueError(f"{user_line()}: mode must be 'largest' or 'smallest', not {mode!r}")
    rows, axis = _as_rows(node_of(tensor(a)), axis)
    if not 0 <= operator.index(k) <= int(rows.shape[-1]):
        raise ValueError(f"{user_line()}: k={k} is out of bounds for an axis of size {rows.shape[-1]}")
    order = build.slice_axis(_order_by(_real_keys(rows, mode == "largest")), len(rows.shape) - 1, slice(k))
    return _from_rows(_picked(rows, order), axis), _from_rows(order, axis)


def _search_by_merging(row: Node, values: Node, right: bool) -> Node:
    """Sort the values into `row`, on the chosen side of their equals, and count its elements before each."""
    flat = flattened(values)
    merged = build.concat([row, flat] if right else [flat, row], 0)
    order = _order_by(_real_keys(merged))
    cut = int(row.shape[0] if right else flat.shape[0])
    is_from_row = build.apply("less" if right else "greater_equal", order, build.constant(cut, INT64))
    passed = build.cumulative("add", build.cast(is_from_row, INT64), 0)
    places = build.scatter(build.full(order.shape, 0, INT64), passed, [order], distinct=True)
    return build.reshape(build.slice_axis(places, 0, slice(cut, None) if right else slice(cut)), values.shape)


def searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Tensor:
    """Where each of `v` belongs in the sorted vector `a`, or `a[sorter]`: on this `side` of its equals."""
    if side not in ("left", "right"):
        raise ValueError(f"{user_line()}: side must be 'left' or 'right', not {side!r}")
    row, values = tensor(a), tensor(v)
    if row.ndim != 1:
        raise ValueError(
            f"{user_line()}: searchsorted needs a vector to search, but its shape is {row.shape}"
        )
    if sorter is not None:
        order = tensor(sorter)
        if not shapes_may_agree(order.shape, row.shape):
            raise ValueError(f"{user_line()}: sorter has shape {order.shape}, but the vector has {row.shape}")
        row = take(row, Tensor(build.with_sizes(node_of(order), row.shape)))
    dtype = supported(np.promote_types(row.dtype, values.dtype))
    nodes = build.cast(node_of(row), dtype), build.cast(node_of(values), dtype)
    find = _search_by_merging if dtype.kind == "c" else search
    return Tensor(find(*nodes, right=side == "right"))
