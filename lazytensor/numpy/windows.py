"""Sliding windows, convolution, and the tapers that weight a window."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from lazytensor.errors import user_line
from lazytensor.graph import build
from lazytensor.graph.dtypes import FLOAT64
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import has_run_time_size
from lazytensor.numpy import creation, reductions, ufuncs
from lazytensor.numpy.arithmetic import i0
from lazytensor.numpy.checks import required
from lazytensor.numpy.elementwise import astype, conj, where
from lazytensor.numpy.joining import concat
from lazytensor.numpy.stacking import atleast_1d
from lazytensor.numpy.views import flip, moved
from lazytensor.tensor.aliasing import read_only_view
from lazytensor.tensor.arguments import Axes, as_tuple, new_shape, one_axis, require, tensor
from lazytensor.tensor.tensor import Tensor, node_of

__all__ = [
    "bartlett", "blackman", "convolve", "correlate", "hamming", "hanning", "kaiser", "sliding_window_view",
]  # fmt: skip


def _windows(x: Node, widths: Sequence[int], axes: Sequence[int]) -> Node:
    """One gather, whose indices are sums of iotas: the scheduler makes them strides."""
    slid = sorted(set(axes))
    batch = len(x.shape) - len(slid)
    places = range(batch, len(x.shape))

    def counter(size: int, place: int) -> Node:
        return build.reshape(build.iota(size), build.resized((1,) * (len(x.shape) + len(axes)), place, size))

    indices = []
    for axis, place in zip(slid, places, strict=True):
        own = {len(x.shape) + number: width for number, width in enumerate(widths) if axes[number] == axis}
        count = int(x.shape[axis]) - sum(width - 1 for width in own.values())
        if count < 1:
            raise ValueError(f"{user_line()}: a window of shape {widths} does not fit in shape {x.shape}")
        index = counter(count, place)
        for window_place, width in own.items():
            index = build.apply("add", index, counter(width, window_place))
        indices.append(index)
    return moved(build.gather(moved(x, slid, places), indices, batch), places, slid) if slid else x


def sliding_window_view(
    x: Any, window_shape: Any, axis: Axes = None, *, subok: bool = False, writeable: bool = False
) -> Tensor:
    """Every window of `window_shape` along some axes, or all, with the window's own axes last."""
    require("sliding_window_view", "writeable", writeable, False)
    require("sliding_window_view", "subok", subok, False, True)
    source, widths = tensor(x), tuple(map(int, new_shape(window_shape)))
    axes = [one_axis(each, source.ndim) for each in as_tuple(range(source.ndim) if axis is None else axis)]
    if len(axes) != len(widths):
        raise ValueError(f"{user_line()}: a window of shape {widths} does not match the axes {tuple(axes)}")
    node = _windows(node_of(source), widths, axes)
    return read_only_view(
        source, node, lambda a: np.lib.stride_tricks.sliding_window_view(a, widths, tuple(axes))
    )


def correlate(a: Any, v: Any, mode: str = "valid") -> Tensor:
    """The sums of `a[n + k] * conj(v[n])`, for the shifts `k` that `mode` keeps: valid, same or full."""
    signal, taps = _vectors("correlate", tensor(a), tensor(v))
    taps = conj(taps) if taps.dtype.kind == "c" else taps
    if has_run_time_size((*signal.shape, *taps.shape)):
        return _traced_convolution(signal, flip(taps), mode, is_correlation=True)
    if len(taps) > len(signal):
        return flip(_slid_products(taps, signal, mode)).copy()
    return _slid_products(signal, taps, mode)


def convolve(a: Any, v: Any, mode: str = "full") -> Tensor:
    """The sums of `a[k - n] * v[n]`, for the shifts `k` that `mode` keeps: full, same or valid."""
    signal, taps = _vectors("convolve", *atleast_1d(a, v))
    if has_run_time_size((*signal.shape, *taps.shape)):
        return _traced_convolution(signal, taps, mode)
    signal, taps = sorted([signal, taps], key=len, reverse=True)
    return _slid_products(signal, flip(taps), mode)


def _vectors(name: str, a: Tensor, v: Tensor) -> list[Tensor]:
    if a.ndim != 1 or v.ndim != 1 or 0 in (*a.shape, *v.shape):
        raise ValueError(
            f"{user_line()}: {name} needs vectors that are not empty, not {a.shape} and {v.shape}"
        )
    return [astype(each, np.promote_types(a.dtype, v.dtype), copy=False) for each in (a, v)]


def _check_mode(mode: str) -> None:
    if mode not in ("valid", "same", "full"):
        raise ValueError(f"{user_line()}: mode must be 'valid', 'same' or 'full', not {mode!r}")


def _traced_convolution(a: Tensor, v: Tensor, mode: str, is_correlation: bool = False) -> Tensor:
    """For vectors of which only a run can tell the longer."""
    _check_mode(mode)
    n, m = (Tensor(build.size_of(x.shape[0])) for x in (a, v))
    short, long = ufuncs.minimum(n, m), ufuncs.maximum(n, m)
    middle = (short - 1 + (is_correlation & (m > n))) // 2
    spans = {"full": (0, n + m - 1), "same": (middle, long), "valid": (short - 1, long - short + 1)}
    start, count = spans[mode]
    count = required(count, short > 0, ValueError, "a convolution needs vectors that are not empty")
    place = start + creation.arange(count) - Tensor(build.iota(v.shape[0]))[:, None]
    products = a[place.clip(0, n - 1)] * v[:, None]
    return reductions.sum(
        where((place >= 0) & (place < n), products, creation.zeros((), v.dtype)), 0, v.dtype
    )


def _slid_products(signal: Tensor, taps: Tensor, mode: str) -> Tensor:
    """The dot product of `taps` with each window of the longer `signal`, and with some that overhang it."""
    width = len(taps)
    overhangs = {"valid": (0, 0), "same": (width // 2, (width - 1) // 2), "full": (width - 1, width - 1)}
    _check_mode(mode)

    def dots(part: Tensor, before: int = 0, after: int = 0) -> Tensor:
        products = sliding_window_view(Tensor(build.pad(node_of(part), 0, before, after)), width) * taps
        if before or after:
            # The padding must add nothing even beside an infinite tap.
            place = creation.arange(-before, len(products) - before)[:, None] + creation.arange(width)
            products = where((place >= 0) & (place < len(part)), products, creation.zeros((), taps.dtype))
        if len(products) > width:
            return reductions.sum(products.T, 0, taps.dtype)
        return reductions.sum(products, 1, taps.dtype)

    before, after = overhangs[mode]
    head = [dots(signal[: width - 1], before=before)] if before else []
    tail = [dots(signal[1 - width :], after=after)] if after else []
    return concat([*head, dots(signal), *tail])


def _across(count: int) -> Tensor:
    """Even steps from -1 to 1. A single one stands in the middle."""
    return creation.arange(1 - count, count, 2, FLOAT64) / max(count - 1, 1)


def bartlett(M: int) -> Tensor:
    """The triangular taper of `M` points."""
    return 1 - abs(_across(M))


def hanning(M: int) -> Tensor:
    """The raised cosine of `M` points that falls to zero."""
    return 0.5 + 0.5 * ufuncs.cos(math.pi * _across(M))


def hamming(M: int) -> Tensor:
    """The raised cosine of `M` points that falls to 0.08."""
    return 0.54 + 0.46 * ufuncs.cos(math.pi * _across(M))


def blackman(M: int) -> Tensor:
    """Blackman's taper of `M` points, a sum of two cosines."""
    angle = math.pi * _across(M)
    return 0.42 + 0.5 * ufuncs.cos(angle) + 0.08 * ufuncs.cos(2 * angle)


def kaiser(M: int, beta: Any) -> Tensor:
    """Kaiser's taper of `M` points, which narrows as `beta` grows."""
    beta = astype(beta, FLOAT64)
    return i0(beta * ufuncs.sqrt(1 - _across(M) ** 2)) / i0(beta)
