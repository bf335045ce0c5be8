"""Pools: reductions over windows of the last one, two or three axes."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lazytensor import numpy as xp
from lazytensor.nn.arguments import check, floats, per_axis
from lazytensor.nn.windows import check_spatial, of_rank, padded, spans, windows
from lazytensor.tensor.arguments import as_tuple, require, tensor
from lazytensor.tensor.inputs import constant
from lazytensor.tensor.tensor import Tensor

__all__ = [
    "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_max_pool1d", "adaptive_max_pool2d", "avg_pool1d",
    "avg_pool2d", "avg_pool3d", "max_pool1d", "max_pool2d", "max_pool3d",
]  # fmt: skip


def max_pool(
    rank: int,
    input: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The greatest element of each window of ([batch,] channels, {axes}). Ties share a gradient.

    `stride` is `kernel_size` by default. `ceil_mode` keeps a last window that hangs over the end.
    `return_indices` also gives each maximum's place in its flattened channel.
    """
    x = tensor(input)
    axes = _axes(x, rank, kernel_size, stride, padding, dilation, ceil_mode)
    inner = tuple(range(-len(axes), 0))
    values = _windows(x, axes, _lowest(x))
    most = values.max(inner)
    if not return_indices:
        return most
    plane = [axis.size for axis in axes]
    count = math.prod(plane)
    places = _windows(xp.arange(count).reshape(plane), axes, count)
    is_most = (values == xp.expand_dims(most, inner)) | xp.isnan(values)
    return most, xp.where(is_most, places, count).min(inner)


def avg_pool1d(
    input: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """`avg_pool2d` along one axis: the input is ([batch,] channels, length)."""
    return avg_pool(1, input, kernel_size, stride, padding, ceil_mode, count_include_pad)


def avg_pool(
    rank: int,
    input: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window of ([batch,] channels, {axes}), or its sum over `divisor_override`.

    The zeros of `padding` count if `count_include_pad`. What `ceil_mode` lets hang over the end never does.
    """
    x = floats(input)
    axes = _axes(x, rank, kernel_size, stride, padding, 1, ceil_mode)
    check(divisor_override != 0, "divisor_override cannot be zero")
    totals = _windows(x, axes, 0).sum(tuple(range(-len(axes), 0)))
    if divisor_override is not None:
        return totals / float(divisor_override)
    counts = functools.reduce(np.multiply.outer, [axis.counts(count_include_pad) for axis in axes])
    return totals / (int(counts.max()) if counts.min() == counts.max() else constant(counts.astype(x.dtype)))


def adaptive_avg_pool(rank: int, input: Any, output_size: Any) -> Tensor:
    """The means of windows chosen to give the last axes ({axes}) `output_size`. None keeps a size."""
    return _adaptive(floats(input), rank, output_size, xp.mean)


def adaptive_max_pool(rank: int, input: Any, output_size: Any, return_indices: bool = False) -> Tensor:
    """The maxima of windows chosen to give the last axes ({axes}) `output_size`. None keeps a size."""
    require(f"adaptive_max_pool{rank}d", "return_indices", return_indices, False)
    x = tensor(input)
    return _adaptive(x, rank, output_size, functools.partial(xp.max, initial=_lowest(x)))


max_pool1d, max_pool2d, max_pool3d = of_rank(1, max_pool), of_rank(2, max_pool), of_rank(3, max_pool)
avg_pool2d, avg_pool3d = of_rank(2, avg_pool), of_rank(3, avg_pool)  # avg_pool1d has no divisor_override
adaptive_avg_pool1d, adaptive_avg_pool2d = of_rank(1, adaptive_avg_pool), of_rank(2, adaptive_avg_pool)
adaptive_max_pool1d, adaptive_max_pool2d = of_rank(1, adaptive_max_pool), of_rank(2, adaptive_max_pool)


class _Axis(NamedTuple):
    """How the windows lie along one axis."""

    size: int
    kernel: int
    stride: int
    padding: int
    dilation: int
    overhang: int  # how far the last window reaches past the padding

    def counts(self, include_padding: bool) -> Any:
        """How many elements each window averages."""
        starts = np.arange(
            -self.padding, self.size + self.padding + self.overhang - self.kernel + 1, self.stride
        )
        margin = self.padding if include_padding else 0
        return np.minimum(starts + self.kernel, self.size + margin) - np.maximum(starts, -margin)


def _axes(
    x: Tensor, rank: int, kernel_size: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool
) -> list[_Axis]:
    check_spatial(x, rank, "pool")
    kernel, gaps = per_axis(kernel_size, rank, "kernel_size"), per_axis(dilation, rank, "dilation")
    steps = kernel if stride is None or not as_tuple(stride) else per_axis(stride, rank, "stride")
    margins = per_axis(padding, rank, "padding", least=0)
    axes = []
    for i, span in enumerate(spans(kernel, gaps)):
        size, step, margin = int(x.shape[i - rank]), steps[i], margins[i]
        check(2 * margin <= kernel[i], f"padding, {padding}, is more than half of kernel_size, {kernel_size}")
        room = size + 2 * margin - span
        overhang = -room % step
        starts_inside = 0 <= room + overhang < size + margin
        axes.append(_Axis(size, kernel[i], step, margin, gaps[i], overhang * (ceil_mode and starts_inside)))
    return axes


def _windows(x: Tensor, axes: list[_Axis], fill: Any) -> Tensor:
    source = padded(x, [(axis.padding, axis.padding + axis.overhang) for axis in axes], fill)
    return windows(source, [a.kernel for a in axes], [a.stride for a in axes], [a.dilation for a in axes])


def _lowest(x: Tensor) -> Any:
    check(x.dtype.kind in "iuf", f"a max pool needs real numbers, not {x.dtype}", TypeError)
    return -math.inf if x.dtype.kind == "f" else int(np.iinfo(x.dtype).min)


def _adaptive(x: Tensor, rank: int, output_size: Any, reduce: Callable[..., Tensor]) -> Tensor:
    check_spatial(x, rank, "adaptive_pool")
    wanted = as_tuple(output_size)
    check(len(wanted) in (1, rank), f"output_size must be one integer or {rank}, not {output_size}")
    plane = [int(size) for size in x.shape[-rank:]]
    pairs = zip(wanted * (rank // len(wanted)), plane, strict=True)
    counts = per_axis([size if count is None else count for count, size in pairs], rank, "output_size")
    # Each axis becomes two: its windows, and the places in one. Uneven windows are masked to their length.
    inside: Any = True
    for axis, (size, count) in enumerate(zip(plane, counts, strict=True), -rank):
        if size % count == 0:
            x = x.reshape(*x.shape[:axis], count, size // count, *x.shape[x.ndim + axis + 1 :])
            continue
        edges = np.arange(count + 1)[:, None] * size
        starts, stops = edges[:-1] // count, -(-edges[1:] // count)
        places = starts + np.arange((stops - starts).max())
        x = xp.take(x, constant(np.minimum(places, size - 1)), axis)
        inside = inside & constant(places < stops).reshape(*places.shape, *[1, 1] * (-axis - 1))
    return reduce(x, tuple(range(1 - 2 * rank, 0, 2)), where=inside)
