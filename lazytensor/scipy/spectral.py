"""`scipy.signal`: power spectra."""

from typing import Any

import numpy as np

from lazytensor import fft
from lazytensor import numpy as xp
from lazytensor.scipy.arguments import decline, only, sized, whole
from lazytensor.scipy.stand_ins import named
from lazytensor.tensor.tensor import Tensor


def welch(
    x: Any, fs: Any = 1.0, window: Any = "hann", nperseg: Any = None, noverlap: Any = None, nfft: Any = None,
    detrend: Any = "constant", return_onesided: bool = True, scaling: str = "density", axis: int = -1,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    only("detrend", detrend, "constant", False)
    only("return_onesided", return_onesided, True)
    only("scaling", scaling, "density", "spectrum")
    x, width = xp.moveaxis(sized(x), axis, -1), 256 if nperseg is None else whole(nperseg)
    shared, length = (
        width // 2 if noverlap is None else whole(noverlap),
        width if nfft is None else whole(nfft),
    )
    count = int(x.shape[-1])
    if x.dtype != np.float64 or not isinstance(window, str) or not 0 <= shared < width <= min(count, length):
        decline("this dtype, window or segment")
    taper = named("scipy.signal.get_window")(window, width)
    segments = x[..., np.arange(0, count - width + 1, width - shared)[:, None] + np.arange(width)]
    waves = fft.rfft((segments - segments.mean(-1, keepdims=True) if detrend else segments) * taper, length)
    bins = np.arange(length // 2 + 1)
    sides = np.where((bins == 0) | (2 * bins == length), 1, 2)
    scale = fs * (taper @ taper) if scaling == "density" else taper.sum() ** 2
    power = (waves.real**2 + waves.imag**2).mean(-2) * sides / scale
    return xp.multiply(bins, 1 / (length * (1 / fs))), xp.moveaxis(power, -1, axis)


def periodogram(
    x: Any, fs: Any = 1.0, window: Any = "boxcar", *, detrend: Any = "constant", scaling: str = "density",
    axis: int = -1,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    return welch(x, fs, window, sized(x).shape[axis], 0, None, detrend, True, scaling, axis)
