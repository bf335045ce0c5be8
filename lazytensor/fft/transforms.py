"""Discrete Fourier transforms along one axis or several."""

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

from lazytensor.errors import user_line
from lazytensor.fft.fourier import FOURIER, OPPOSITE, points_read
from lazytensor.graph import build
from lazytensor.graph.dtypes import FLOAT64, complex_dtype, is_inexact
from lazytensor.graph.nodes import Node
from lazytensor.numpy.outputs import delivered
from lazytensor.numpy.views import moved
from lazytensor.tensor.arguments import distinct, one_axis, tensor
from lazytensor.tensor.tensor import Tensor, node_of

__all__ = [
    "fft", "fft2", "fftn", "hfft", "ifft", "ifft2", "ifftn", "ihfft", "irfft", "irfft2", "irfftn", "rfft",
    "rfft2", "rfftn",
]  # fmt: skip

Ints: TypeAlias = Sequence[int] | None


def _checked(norm: str | None) -> str:
    if norm not in (None, *OPPOSITE):
        raise ValueError(f'{user_line()}: invalid norm {norm!r}: it must be "backward", "ortho" or "forward"')
    return norm or "backward"


def _along(kind: str, x: Node, n: int | None, axis: int, norm: str | None) -> Node:
    """The transform of `n` points, for which `x` is cut or padded with zeros."""
    axis, last = one_axis(axis, len(x.shape)), len(x.shape) - 1
    size = int(x.shape[axis])
    n = operator.index(n) if n is not None else 2 * (size - 1) if kind == "irfft" else size
    if n < 1:
        raise ValueError(f"{user_line()}: invalid number of FFT data points ({n}) specified")
    if kind == "rfft" and x.dtype.kind == "c":
        raise TypeError(f"{user_line()}: this transform takes real input, not {x.dtype}. Use fft, or x.real")
    dtype = x.dtype if is_inexact(x.dtype) else FLOAT64
    rows = build.cast(x, dtype if kind == "rfft" else complex_dtype(dtype))
    length = points_read(kind, n)
    rows = (
        build.pad(rows, axis, 0, length - size)
        if length > size
        else build.slice_axis(rows, axis, slice(length))
    )
    rows = moved(rows, [axis], [last])
    return moved(build.call(FOURIER, rows, kind=kind, n=n, norm=_checked(norm)), [last], [axis])


def _over(kind: str, a: Any, s: Ints, axes: Ints, norm: str | None) -> Tensor:
    """Transforms along several axes, of which only the last can be a real one."""
    source = tensor(a)
    x = node_of(source)
    if axes is None:
        axes = range(-(source.ndim if s is None else len(s)), 0)
    if s is not None and len(s) != len(axes):
        raise ValueError(f"{user_line()}: s={s} and axes={axes} have different lengths")
    places = [one_axis(axis, source.ndim) for axis in axes]
    lengths = [None] * len(places) if s is None else s
    steps = [
        (kind.replace("r", ""), int(x.shape[axis]) if n == -1 else n, axis)
        for n, axis in zip(lengths, places, strict=True)
    ]
    if "r" in kind:
        if not steps:
            raise IndexError(f"{user_line()}: {kind}n needs at least one axis")
        steps[-1] = (kind, *steps[-1][1:])
    for step, n, axis in steps if kind == "irfft" else reversed(steps):
        x = _along(step, x, n, axis, norm)
    return distinct(x, source)


def fft(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None, out: Any = None) -> Tensor:
    """The discrete Fourier transform."""
    return delivered(Tensor(_along("fft", node_of(tensor(a)), n, axis, norm)), out)


def ifft(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None, out: Any = None) -> Tensor:
    """The inverse of `fft`."""
    return delivered(Tensor(_along("ifft", node_of(tensor(a)), n, axis, norm)), out)


def rfft(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None, out: Any = None) -> Tensor:
    """The transform of real input, at the `n // 2 + 1` frequencies that are not negative."""
    return delivered(Tensor(_along("rfft", node_of(tensor(a)), n, axis, norm)), out)


def irfft(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None, out: Any = None) -> Tensor:
    """The inverse of `rfft`, with `n` real points: by default an even number."""
    return delivered(Tensor(_along("irfft", node_of(tensor(a)), n, axis, norm)), out)


def hfft(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None, out: Any = None) -> Tensor:
    """The real spectrum of a Hermitian signal, from its first half."""
    signal = build.conj(node_of(tensor(a)))
    return delivered(Tensor(_along("irfft", signal, n, axis, OPPOSITE[_checked(norm)])), out)


def ihfft(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None, out: Any = None) -> Tensor:
    """The inverse of `hfft`."""
    signal = _along("rfft", node_of(tensor(a)), n, axis, OPPOSITE[_checked(norm)])
    return delivered(Tensor(build.conj(signal)), out)


def fftn(a: Any, s: Ints = None, axes: Ints = None, norm: str | None = None, out: Any = None) -> Tensor:
    """The transform over several axes, by default all."""
    return delivered(_over("fft", a, s, axes, norm), out)


def ifftn(a: Any, s: Ints = None, axes: Ints = None, norm: str | None = None, out: Any = None) -> Tensor:
    """The inverse of `fftn`."""
    return delivered(_over("ifft", a, s, axes, norm), out)


def rfftn(a: Any, s: Ints = None, axes: Ints = None, norm: str | None = None, out: Any = None) -> Tensor:
    """The transform of real input over several axes, by default all. The last keeps half its spectrum."""
    return delivered(_over("rfft", a, s, axes, norm), out)


def irfftn(a: Any, s: Ints = None, axes: Ints = None, norm: str | None = None, out: Any = None) -> Tensor:
    """The inverse of `rfftn`."""
    return delivered(_over("irfft", a, s, axes, norm), out)


def fft2(a: Any, s: Ints = None, axes: Ints = (-2, -1), norm: str | None = None, out: Any = None) -> Tensor:
    """The transform over two axes."""
    return delivered(_over("fft", a, s, axes, norm), out)


def ifft2(a: Any, s: Ints = None, axes: Ints = (-2, -1), norm: str | None = None, out: Any = None) -> Tensor:
    """The inverse of `fft2`."""
    return delivered(_over("ifft", a, s, axes, norm), out)


def rfft2(a: Any, s: Ints = None, axes: Ints = (-2, -1), norm: str | None = None, out: Any = None) -> Tensor:
    """The transform of real input over two axes. The last keeps half of its frequencies."""
    return delivered(_over("rfft", a, s, axes, norm), out)


def irfft2(a: Any, s: Ints = None, axes: Ints = (-2, -1), norm: str | None = None, out: Any = None) -> Tensor:
    """The inverse of `rfft2`."""
    return delivered(_over("irfft", a, s, axes, norm), out)
