"""Pools: reductions over windows of the last one, two or three axes."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lazytensor import numpy as xp
from lazytensor.nn.arguments import check, floats, per_axis
from lazytensor.nn.windows import check_spatial, padded, spans, windows
from lazytensor.tensor.arguments import as_tuple, require, tensor
from lazytensor.tensor.inputs import constant
from lazytensor.tensor.tensor import Tensor


def max_pool1d(
    input: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """`max_pool2d` along one axis: the input is ([batch,] channels, length)."""
    x = tensor(input)
    return _max_pool(x, _axes(x, 1, kernel_size, stride, padding, dilation, ceil_mode), return_indices)


def max_pool2d(
    input: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The greatest element of each window of ([batch,] channels, height, width). Ties share a gradient.

    `stride` is `kernel_size` by default. `ceil_mode` keeps a last window that hangs over the end.
    `return_indices` also gives each maximum's place in its flattened channel.
    """
    x = tensor(input)
    return _max_pool(x, _axes(x, 2, kernel_size, stride, padding, dilation, ceil_mode), return_indices)


def max_pool3d(
    input: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """`max_pool2d` along three axes: the input is ([batch,] channels, depth, height, width)."""
    x = tensor(input)
    return _max_pool(x, _axes(x, 3, kernel_size, stride, padding, dilation, ceil_mode), return_indices)


def avg_pool1d(
    input: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """`avg_pool2d` along one axis: the input is ([batch,] channels, length)."""
    x = floats(input)
    return _avg_pool(x, _axes(x, 1, kernel_size, stride, padding, 1, ceil_mode), count_include_pad, None)


def avg_pool2d(
    input: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window of ([batch,] channels, height, width), or its sum over `divisor_override`.

    The zeros of `padding` count if `count_include_pad`. What `ceil_mode` lets hang over the end never does.
    """
    x = floats(input)
    axes = _axes(x, 2, kernel_size, stride, padding, 1, ceil_mode)
    return _avg_pool(x, axes, count_include_pad, divisor_override)


def avg_pool3d(
    input: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """`avg_pool2d` along three axes: the input is ([batch,] channels, depth, height, width)."""
    x = floats(input)
    axes = _axes(x, 3, kernel_size, stride, padding, 1, ceil_mode)
    return _avg_pool(x, axes, count_include_pad, divisor_override)


def adaptive_avg_pool1d(input: Any, output_size: Any) -> Tensor:
    """`adaptive_avg_pool2d` along one axis: the input is ([batch,] channels, length)."""
    return _adaptive(floats(input), 1, output_size, xp.mean)


def adaptive_avg_pool2d(input: Any, output_size: Any) -> Tensor:
    """The means of windows chosen to give the last two axes `output_size`. None keeps an axis's size."""
    return _adaptive(floats(input), 2, output_size, xp.mean)


def adaptive_max_pool1d(input: Any, output_size: Any, return_indices: bool = False) -> Tensor:
    """`adaptive_max_pool2d` along one axis: the input is ([batch,] channels, length)."""
    require("adaptive_max_pool1d", "return_indices", return_indices, False)
    x = tensor(input)
    return _adaptive(x, 1, output_size, functools.partial(xp.max, initial=_lowest(x)))


def adaptive_max_pool2d(input: Any, output_size: Any, return_indices: bool = False) -> Tensor:
    """The maxima of windows chosen to give the last two axes `output_size`. None keeps an axis's size."""
    require("adaptive_max_pool2d", "return_indices", return_indices, False)
    x = tensor(input)
    return _adaptive(x, 2, output_size, functools.partial(xp.max, initial=_lowest(x)))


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


def _max_pool(x: Tensor, axes: list[_Axis], return_indices: bool) -> Any:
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


def _avg_pool(x: Tensor, axes: list[_Axis], include_padding: bool, divisor: int | None) -> Tensor:
    check(divisor != 0, "divisor_override cannot be zero")
    totals = _windows(x, axes, 0).sum(tuple(range(-len(axes), 0)))
    if divisor is not None:
        return totals / float(divisor)
    counts = functools.reduce(np.multiply.outer, [axis.counts(include_padding) for axis in axes])
    return totals / (int(counts.max()) if counts.min() == counts.max() else constant(counts.astype(x.dtype)))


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
