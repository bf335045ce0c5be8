"""Arrays as sets. All are sorted, and only `isin` has a shape that does not depend on the values."""

import math
from typing import Any, NamedTuple

import numpy as np

from lazytensor.errors import user_line
from lazytensor.graph import build
from lazytensor.graph.dtypes import INT64
from lazytensor.numpy.indexing import take
from lazytensor.numpy.joining import concat
from lazytensor.numpy.positions import count_of, deciding_shape, flat_positions, positions_in, settled
from lazytensor.numpy.sorting import argsort, lexsort, searchsorted, sort
from lazytensor.numpy.ufuncs import logical_not
from lazytensor.numpy.views import moveaxis
from lazytensor.tensor.aliasing import never_scalar
from lazytensor.tensor.arguments import one_axis, tensor
from lazytensor.tensor.tensor import Tensor, is_known, node_of

__all__ = [
    "intersect1d", "isin", "setdiff1d", "setxor1d", "union1d", "unique", "unique_all", "unique_counts",
    "unique_inverse", "unique_values",
]  # fmt: skip

_KEEP_THE_SHAPE = (
    "keep the shape: after s = np.sort(x), s[1:] != s[:-1] marks each new value, and np.isin(x, y) marks "
    "the members of y"
)
# Up to this many members, comparing with each is quicker than sorting them.
_MAX_COMPARED = 16


class UniqueAllResult(NamedTuple):
    values: Tensor
    indices: Tensor
    inverse_indices: Tensor
    counts: Tensor


class UniqueCountsResult(NamedTuple):
    values: Tensor
    counts: Tensor


class UniqueInverseResult(NamedTuple):
    values: Tensor
    inverse_indices: Tensor


def _runs(function: str, differs: Tensor, kept: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """From where sorted items differ from the one before: which start a run, their positions, and `kept`.

    That vector comes from the same sort, and is computed with them so that the sort runs once.
    """
    is_first = build.pad(node_of(differs), 0, min(kept.size, 1), 0, True)
    mask, count, value = deciding_shape(
        function, _KEEP_THE_SHAPE, is_first, count_of(is_first), node_of(kept)
    )
    return Tensor(settled(mask)), positions_in(mask, count), Tensor(settled(value))


def _grouped(function: str, x: Tensor, equal_nan: bool) -> UniqueAllResult:
    """The distinct items along the first axis."""
    if not is_known(x):
        deciding_shape(function, _KEEP_THE_SHAPE, node_of(x))
    rows = x.reshape(len(x), math.prod(x.shape[1:]))
    order = lexsort(rows.T[::-1]) if rows.shape[1] else Tensor(build.iota(len(x)))
    ordered = take(rows, order, 0)
    earlier, later = ordered[:-1], ordered[1:]
    differs = earlier != later
    if equal_nan and x.ndim == 1:
        differs = differs & (earlier == earlier)  # only NaNs follow a NaN
    is_first, starts, order = _runs(function, differs.any(1), order)
    indices, groups = take(order, starts), is_first.cumsum() - 1
    inverse = build.scatter(
        build.full(order.shape, 0, INT64), node_of(groups), [node_of(order)], distinct=True
    )
    ends = Tensor(build.pad(node_of(starts), 0, 0, 1, len(x)))[1:]
    return UniqueAllResult(take(x, indices, 0), indices, Tensor(inverse), ends - starts)


def _all_of(function: str, x: Tensor, equal_nan: bool) -> UniqueAllResult:
    found = _grouped(function, x.ravel() if is_known(x) else x, equal_nan)
    return found._replace(inverse_indices=found.inverse_indices.reshape(x.shape))


def _values_of(function: str, x: Tensor, equal_nan: bool = True) -> Tensor:
    # Floats are taken from `x` by position, so that gradients reach it.
    if x.dtype.kind in "fc" or not is_known(x):
        return _all_of(function, x, equal_nan).values
    ordered = sort(x, None)
    _, starts, ordered = _runs(function, ordered[:-1] != ordered[1:], ordered)
    return take(ordered, starts)


def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    """The distinct elements, or slices along `axis`, in order: `sorted=False` allows any, so also that.

    On request also where each first occurs, which of them each element is, and how often each occurs.
    """
    x, wanted = tensor(ar), (return_index, return_inverse, return_counts)
    if axis is not None:
        axis = one_axis(axis, x.ndim)
        values, *extras = _grouped("unique", moveaxis(x, axis, 0), equal_nan)
        values = moveaxis(values, 0, axis)
    elif any(wanted):
        values, *extras = _all_of("unique", x, equal_nan)
    else:
        return _values_of("unique", x, equal_nan)
    chosen = [extra for extra, is_wanted in zip(extras, wanted, strict=True) if is_wanted]
    return (values, *chosen) if chosen else values


def unique_all(x: Any, /) -> UniqueAllResult:
    """The distinct elements, where each first is, which each element is, and their counts. NaNs differ."""
    return _all_of("unique_all", tensor(x), equal_nan=False)


def unique_counts(x: Any, /) -> UniqueCountsResult:
    """The distinct elements, and how often each occurs. NaNs differ."""
    found = _all_of("unique_counts", tensor(x), equal_nan=False)
    return UniqueCountsResult(found.values, found.counts)


def unique_inverse(x: Any, /) -> UniqueInverseResult:
    """The distinct elements, and which of them each element is. NaNs differ."""
    found = _all_of("unique_inverse", tensor(x), equal_nan=False)
    return UniqueInverseResult(found.values, found.inverse_indices)


def unique_values(x: Any, /) -> Tensor:
    """The distinct elements. NaNs differ."""
    return _values_of("unique_values", tensor(x), equal_nan=False)


def isin(
    element: Any,
    test_elements: Any,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: str | None = None,
) -> Tensor:
    """Whether each element is one of `test_elements`. `assume_unique` and `kind` cannot change the answer."""
    if kind not in (None, "sort", "table"):
        raise ValueError(f"{user_line()}: kind must be None, 'sort' or 'table', not {kind!r}")
    x, members = tensor(element), tensor(test_elements).ravel()
    found: Tensor
    if not isinstance(members.shape[0], int) or members.size <= _MAX_COMPARED:
        found = (x[..., None] == members).any(-1)
    else:
        dtype = np.promote_types(x.dtype, members.dtype)
        if dtype.kind == "f" and "f" not in (x.dtype.kind, members.dtype.kind):
            dtype = np.dtype(np.uint64)  # floats would merge neighbours, and any order serves a search
        ordered = sort(members.astype(dtype))
        nearest = take(ordered, searchsorted(ordered[:-1], x.astype(dtype)))
        found = x == (nearest.astype(members.dtype) if dtype.kind == "u" else nearest)
    return never_scalar(logical_not(found) if invert else found)


def _as_set(function: str, x: Any, assume_unique: bool) -> Tensor:
    return tensor(x).ravel() if assume_unique else _values_of(function, tensor(x))


def union1d(ar1: Any, ar2: Any) -> Tensor:
    """The distinct elements that are in either array."""
    return _values_of("union1d", concat([ar1, ar2], axis=None))


def intersect1d(ar1: Any, ar2: Any, assume_unique: bool = False, return_indices: bool = False) -> Any:
    """The distinct elements that are in both arrays, and on request where each first is in them."""
    first, second = (_all_of("intersect1d", tensor(x), equal_nan=True) for x in (ar1, ar2))
    both = concat([first.values, second.values])
    order = argsort(both)
    ordered = take(both, order)
    pairs = flat_positions("intersect1d", ordered[:-1] == ordered[1:])
    if not return_indices:
        return take(ordered, pairs)
    places = take(concat([first.indices, second.indices]), order)
    return take(ordered, pairs), take(places, pairs), take(places, pairs + 1)


def setdiff1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Tensor:
    """The distinct elements of `ar1` that are not in `ar2`. With `assume_unique` they keep their order."""
    x = _as_set("setdiff1d", ar1, assume_unique)
    return take(x, flat_positions("setdiff1d", isin(x, ar2, invert=True), _KEEP_THE_SHAPE))


def setxor1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Tensor:
    """The distinct elements that are in just one of the arrays."""
    both = concat([_as_set("setxor1d", x, assume_unique) for x in (ar1, ar2)])
    found = _all_of("setxor1d", both, equal_nan=False)
    return take(found.values, flat_positions("setxor1d", found.counts == 1))
