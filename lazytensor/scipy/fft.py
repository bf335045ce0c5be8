"""`scipy.fft`. `overwrite_x` only permits a write, and `workers` only threads: neither changes a result."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lazytensor import fft as fourier
from lazytensor import numpy as xp
from lazytensor.graph.dtypes import complex_dtype
from lazytensor.scipy.arguments import decline, only, sized, whole
from lazytensor.scipy.stencils import extended, part
from lazytensor.tensor.arguments import one_axis, tensor
from lazytensor.tensor.tensor import Tensor

__all__ = [
    "dct", "dctn", "dst", "dstn", "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "idct", "idctn",
    "idst", "idstn", "ifft", "ifft2", "ifftn", "ifftshift", "ihfft", "irfft", "irfft2", "irfftn", "rfft",
    "rfft2", "rfftfreq", "rfftn",
]  # fmt: skip

fftfreq, rfftfreq = fourier.fftfreq, fourier.rfftfreq
fftshift, ifftshift = fourier.fftshift, fourier.ifftshift


def _floats(x: Any) -> Tensor:
    given = sized(x)
    return xp.astype(given, np.result_type(given.dtype, np.float32) if given.dtype.kind in "fc" else float)


def _lengths_and_axes(x: Tensor, s: Any, axes: Any) -> tuple[list[int] | None, list[int]]:
    lengths = None if s is None else [whole(n) for n in np.atleast_1d(s)]
    given = range(-(x.ndim if lengths is None else len(lengths)), 0) if axes is None else np.atleast_1d(axes)
    places = [int(axis) % x.ndim for axis in given if -x.ndim <= axis < x.ndim]
    if not places or len(set(places)) < len(given) or (lengths is not None and len(lengths) != len(places)):
        decline("these axes")
    return lengths, places


def _along_one(transform: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def function(
        x: Any,
        n: Any = None,
        axis: int = -1,
        norm: Any = None,
        overwrite_x: bool = False,
        workers: Any = None,
    ) -> Tensor:
        return transform(_floats(x), None if n is None else whole(n), axis, norm)

    return function


def _along_several(transform: Callable[..., Tensor], default: Any) -> Callable[..., Tensor]:
    def function(
        x: Any, s: Any = None, axes: Any = default, norm: Any = None, overwrite_x: bool = False,
        workers: Any = None,
    ) -> Tensor:  # fmt: skip
        given = _floats(x)
        return transform(given, *_lengths_and_axes(given, s, axes), norm)

    return function


fft, ifft, rfft, irfft = map(_along_one, (fourier.fft, fourier.ifft, fourier.rfft, fourier.irfft))
hfft, ihfft = map(_along_one, (fourier.hfft, fourier.ihfft))
_SEVERAL = fourier.fftn, fourier.ifftn, fourier.rfftn, fourier.irfftn
fftn, ifftn, rfftn, irfftn = (_along_several(transform, None) for transform in _SEVERAL)
fft2, ifft2, rfft2, irfft2 = (_along_several(transform, (-2, -1)) for transform in _SEVERAL)


def _cosines(x: Tensor, kind: int) -> Tensor:
    """The unscaled cosine transform of real rows. Types 2 and 3 use Makhoul's reordering."""

    def turns(quarters: Any) -> Any:
        return np.exp(-0.5j * np.pi * quarters / n).astype(complex_dtype(x.dtype))

    n = int(x.shape[-1])
    k, half = np.arange(n), n // 2 + 1
    if kind == 1:
        return fourier.rfft(xp.concat([x, x[..., -2:0:-1]], -1)).real
    if kind == 2:
        spectrum = fourier.rfft(xp.concat([x[..., ::2], x[..., 1::2][..., ::-1]], -1)) * (2 * turns(k[:half]))
        return xp.concat([spectrum.real, -spectrum.imag[..., n - half : 0 : -1]], -1)
    if kind == 3:
        mirrored = xp.concat([xp.zeros_like(x[..., :1]), x[..., ::-1][..., : half - 1]], -1)
        mixed = fourier.irfft((x[..., :half] - 1j * mirrored) * turns(-k[:half]), n, norm="forward")
        return xp.take(mixed, np.where(k % 2, n - 1 - k // 2, k // 2), -1)
    return tensor((fourier.fft(x * turns(k), 2 * n)[..., :n] * (2 * turns(k + 0.5))).real)


def _orthogonal_cosines(x: Tensor, kind: int) -> Tensor:
    ends = np.ones(int(x.shape[-1]), x.dtype)
    ends[[0, -1] if kind == 1 else 0] = math.sqrt(2)
    y = _cosines(x * ends if kind in (1, 3) else x, kind)
    return y / ends if kind in (1, 2) else y


def _sines(x: Tensor, kind: int, cosines: Callable[[Tensor, int], Tensor]) -> Tensor:
    if kind == 1:
        zero = xp.zeros_like(x[..., :1])
        return -fourier.rfft(xp.concat([zero, x, zero, -x[..., ::-1]], -1)).imag[..., 1:-1]
    signs = ((-1) ** np.arange(int(x.shape[-1]))).astype(x.dtype)
    return cosines(x * signs, 2)[..., ::-1] if kind == 2 else cosines(x[..., ::-1], kind) * signs


def _real_transforms(*, sine: bool, inverse: bool) -> tuple[Callable[..., Tensor], Callable[..., Tensor]]:
    """A transform along one axis, and along several."""

    def one(
        x: Any, type: int = 2, n: Any = None, axis: int = -1, norm: Any = None, overwrite_x: bool = False,
        workers: Any = None, orthogonalize: bool | None = None,
    ) -> Tensor:  # fmt: skip
        only("type", type, 1, 2, 3, 4)
        only("norm", norm, None, "backward", "ortho", "forward")
        given = _floats(x)
        if given.dtype.kind == "c":
            options = {"type": type, "n": n, "axis": axis, "norm": norm, "orthogonalize": orthogonalize}
            return one(given.real, **options) + 1j * one(given.imag, **options)
        rows = xp.moveaxis(given, one_axis(axis, given.ndim), -1)
        size, last = int(rows.shape[-1]), rows.ndim - 1
        n = size if n is None else whole(n)
        period = 2 * (n if type != 1 else n + 1 if sine else n - 1)
        if n < 1 or not period:
            decline("a transform of too few points")
        rows = extended(part(rows, last, 0, n), last, 0, max(n - size, 0), "constant")
        kind = 5 - type if inverse and type in (2, 3) else type
        is_orthogonal = norm == "ortho" if orthogonalize is None else orthogonalize
        cosines = _orthogonal_cosines if is_orthogonal else _cosines
        y = _sines(rows, kind, cosines) if sine else cosines(rows, kind)
        power = 0.5 if norm == "ortho" else float((norm == "forward") != inverse)
        return xp.moveaxis(y * period**-power, -1, axis).copy()

    def several(
        x: Any, type: int = 2, s: Any = None, axes: Any = None, norm: Any = None, overwrite_x: bool = False,
        workers: Any = None, orthogonalize: bool | None = None,
    ) -> Tensor:  # fmt: skip
        y = _floats(x)
        lengths, places = _lengths_and_axes(y, s, axes)
        for n, axis in zip(lengths or [-1] * len(places), places, strict=True):
            y = one(y, type, None if n == -1 else n, axis, norm, orthogonalize=orthogonalize)
        return y

    return one, several


dct, dctn = _real_transforms(sine=False, inverse=False)
idct, idctn = _real_transforms(sine=False, inverse=True)
dst, dstn = _real_transforms(sine=True, inverse=False)
idst, idstn = _real_transforms(sine=True, inverse=True)
