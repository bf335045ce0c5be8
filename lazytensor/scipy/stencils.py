"""Weighted sums of neighbours, and the ways to continue an array past its ends."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from lazytensor import numpy as xp
from lazytensor.graph import build
from lazytensor.scipy.arguments import known
from lazytensor.tensor.arguments import tensor
from lazytensor.tensor.tensor import Tensor, node_of

_MAX_UNROLLED_TAPS = 49


def part(x: Tensor, axis: int, start: int | None, stop: int | None, step: int | None = None) -> Tensor:
    return Tensor(build.slice_axis(node_of(x), axis, slice(start, stop, step)))


def along(vector: Any, axis: int, rank: int) -> Any:
    """A vector, shaped to broadcast along one axis."""
    return vector.reshape([-1 if each == axis else 1 for each in range(rank)])


def folded(index: Any, size: int, mode: str) -> Any:
    """The element that stands at `index`, by the names of ndimage's modes. "constant" gives the nearest."""
    space: Any = xp if isinstance(index, Tensor) else np
    if mode == "wrap":
        return index % size
    if mode in ("nearest", "constant") or size == 1:
        return space.clip(index, 0, size - 1)
    last = 2 * size - (1 if mode == "reflect" else 2)
    index = index % (2 * size if mode == "reflect" else last)
    return space.minimum(index, last - index)


def extended(x: Tensor, axis: int, before: int, after: int, mode: str, value: Any = 0) -> Tensor:
    def margin(start: int, stop: int) -> Tensor:
        if mode == "constant":
            return xp.broadcast_to(xp.astype(value, x.dtype), build.resized(x.shape, axis, stop - start))
        return xp.take(x, folded(np.arange(start, stop), size, mode), axis)

    size = int(x.shape[axis])
    head, tail = [margin(-before, 0)] if before else [], [margin(size, size + after)] if after else []
    return xp.concat([*head, x, *tail], axis) if head or tail else x


def _without_negligible(weights: Any) -> Any:
    """SciPy drops each weight that is not larger than epsilon, NaN too. A zero keeps its derivative."""
    return np.where((abs(weights) > np.finfo(float).eps) | (weights == 0), weights, 0)


def correlated(x: Tensor, weights: Any, *, skip_zeros: bool = False) -> Tensor:
    """The sum of `weights` times each window of `x` that they fit. Both have one rank.

    With `skip_zeros`, an infinity or NaN under a weight of zero adds nothing.
    """

    def product(a: Tensor, b: Any) -> Tensor:
        if skip_zeros and x.dtype.kind == "f":
            return Tensor(build.apply("absorb", node_of(a), node_of(b, x.dtype)))
        return tensor(a * b)

    def shifted(place: Sequence[int]) -> Tensor:
        return x[tuple(slice(at, at + count) for at, count in zip(place, counts, strict=True))]

    if skip_zeros:
        weights = _without_negligible(tensor(weights) if (values := known(weights)) is None else values)
    values, weights = known(weights), xp.astype(tensor(weights), x.dtype)
    widths = [int(width) for width in weights.shape]
    counts = [int(size) - width + 1 for size, width in zip(x.shape, widths, strict=True)]
    if math.prod(widths) > _MAX_UNROLLED_TAPS:
        # With the taps' axes first, the innermost loop runs along the array.
        taps = tuple(range(x.ndim))
        windows = xp.moveaxis(xp.sliding_window_view(x, widths), [axis + x.ndim for axis in taps], taps)
        return xp.sum(product(windows, weights.reshape(*widths, *[1] * x.ndim)), taps, x.dtype)
    if values is None:
        terms = [product(shifted(place), weights[place]) for place in np.ndindex(*widths)]
    else:
        places = [place for place in np.ndindex(*widths) if values[place] or not skip_zeros]
        terms = [shifted(place) * values[place].astype(x.dtype) for place in places]
    return functools.reduce(operator.add, terms) if terms else xp.zeros(counts, x.dtype)
