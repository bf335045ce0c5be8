"""Arrays as sets. All are sorted, and only `isin` has a shape that does not depend on the values."""

from typing import Any, NamedTuple

import numpy as np

from lazytensor.errors import user_line
from lazytensor.graph import build
from lazytensor.graph.dtypes import INT64
from lazytensor.graph.shapes import element_count
from lazytensor.numpy.indexing import take
from lazytensor.numpy.joining import concat
from lazytensor.numpy.positions import count_of, flat_positions, positions_in, settled
from lazytensor.numpy.sorting import argsort, lexsort, searchsorted, sort
from lazytensor.numpy.ufuncs import logical_not, maximum
from lazytensor.numpy.views import moveaxis
from lazytensor.tensor.aliasing import never_scalar
from lazytensor.tensor.arguments import one_axis, tensor
from lazytensor.tensor.kept import copies
from lazytensor.tensor.tensor import Tensor, is_known, node_of

__all__ = [
    "intersect1d", "isin", "setdiff1d", "setxor1d", "union1d", "unique", "unique_all", "unique_counts",
    "unique_inverse", "unique_values",
]  # fmt: skip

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


def _previous(x: Tensor) -> Tensor:
    """Each item's predecessor along the first axis. The first has itself."""
    if isinstance(x.shape[0], int):
        return concat([x[:1], x[:-1]])
    return take(x, maximum(Tensor(build.iota(x.shape[0])) - 1, 0), 0)


def _runs(differs: Tensor, kept: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """From where sorted items differ from the one before: which start a run, their positions, and `kept`.

    That vector comes from the same sort, and is computed with them so that the sort runs once.
    """
    is_first = differs | (Tensor(build.iota(differs.shape[0])) == 0)
    if not is_known(is_first):
        return is_first, flat_positions(is_first), kept
    mask, count, value = copies([node_of(is_first), count_of(node_of(is_first)), node_of(kept)])
    return Tensor(settled(mask)), positions_in(mask, count), Tensor(settled(value))


def _grouped(x: Tensor, equal_nan: bool) -> UniqueAllResult:
    """The distinct items along the first axis."""
    count = x.shape[0]
    rows = x.reshape(count, element_count(x.shape[1:]))
    order = lexsort(rows.T[::-1]) if rows.shape[1] else Tensor(build.iota(count))
    ordered = take(rows, order, 0)
    earlier = _previous(ordered)
    differs = earlier != ordered
    if equal_nan and x.ndim == 1:
        differs = differs & (earlier == earlier)  # only NaNs follow a NaN
    is_first, starts, order = _runs(differs.any(1), order)
    indices, groups = take(order, starts), is_first.cumsum() - 1
    inverse = build.scatter(
        build.full(order.shape, 0, INT64), node_of(groups), [node_of(order)], distinct=True
    )
    ends = concat([starts, Tensor(build.size_of(count))[None]])[1:]
    return UniqueAllResult(take(x, indices, 0), indices, Tensor(inverse), -starts + ends)


def _all_of(x: Tensor, equal_nan: bool) -> UniqueAllResult:
    found = _grouped(x.ravel(), equal_nan)
    return found._replace(inverse_indices=found.inverse_indices.reshape(x.shape))


def _values_of(x: Tensor, equal_nan: bool = True) -> Tensor:
    # Floats are taken from `x` by position, so that gradients reach it.
    if x.dtype.kind in "fc":
        return _all_of(x, equal_nan).values
    ordered = sort(x, None)
    _, starts, ordered = _runs(_previous(ordered) != ordered, ordered)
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
        values, *extras = _grouped(moveaxis(x, axis, 0), equal_nan)
        values = moveaxis(values, 0, axis)
    elif any(wanted):
        values, *extras = _all_of(x, equal_nan)
    else:
        return _values_of(x, equal_nan)
    chosen = [extra for extra, is_wanted in zip(extras, wanted, strict=True) if is_wanted]
    return (values, *chosen) if chosen else values


def unique_all(x: Any, /) -> UniqueAllResult:
    """The distinct elements, where each first is, which each element is, and their counts. NaNs differ."""
    return _all_of(tensor(x), equal_nan=False)


def unique_counts(x: Any, /) -> UniqueCountsResult:
    """The distinct elements, and how often each occurs. NaNs differ."""
    found = _all_of(tensor(x), equal_nan=False)
    return UniqueCountsResult(found.values, found.counts)


def unique_inverse(x: Any, /) -> UniqueInverseResult:
    """The distinct elements, and which of them each element is. NaNs differ."""
    found = _all_of(tensor(x), equal_nan=False)
    return UniqueInverseResult(found.values, found.inverse_indices)


def unique_values(x: Any, /) -> Tensor:
    """The distinct elements. NaNs differ."""
    return _values_of(tensor(x), equal_nan=False)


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


def _as_set(x: Any, assume_unique: bool) -> Tensor:
    return tensor(x).ravel() if assume_unique else _values_of(tensor(x))


def union1d(ar1: Any, ar2: Any) -> Tensor:
    """The distinct elements that are in either array."""
    return _values_of(concat([ar1, ar2], axis=None))


def intersect1d(ar1: Any, ar2: Any, assume_unique: bool = False, return_indices: bool = False) -> Any:
    """The distinct elements that are in both arrays, and on request where each first is in them."""
    first, second = (_all_of(tensor(x), equal_nan=True) for x in (ar1, ar2))
    both = concat([first.values, second.values])
    order = argsort(both)
    ordered = take(both, order)
    pairs = flat_positions(ordered[:-1] == ordered[1:])
    if not return_indices:
        return take(ordered, pairs)
    places = take(concat([first.indices, second.indices]), order)
    return take(ordered, pairs), take(places, pairs), take(places, pairs + 1)


def setdiff1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Tensor:
    """The distinct elements of `ar1` that are not in `ar2`. With `assume_unique` they keep their order."""
    x = _as_set(ar1, assume_unique)
    return take(x, flat_positions(isin(x, ar2, invert=True)))


def setxor1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Tensor:
    """The distinct elements that are in just one of the arrays."""
    both = concat([_as_set(x, assume_unique) for x in (ar1, ar2)])
    found = _all_of(both, equal_nan=False)
    return take(found.values, flat_positions(found.counts == 1))
