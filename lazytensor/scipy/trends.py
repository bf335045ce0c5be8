"""`scipy.signal`: removing a trend, and smoothing by local polynomials."""

from typing import Any

import numpy as np

from lazytensor import numpy as xp
from lazytensor.scipy.arguments import decline, finite, known, only, sized, whole
from lazytensor.scipy.stand_ins import named
from lazytensor.scipy.stencils import along, correlated, extended
from lazytensor.tensor.arguments import one_axis
from lazytensor.tensor.tensor import Tensor


def _signal(x: Any, axis: int) -> Tensor:
    """As floats, with time along the last axis."""
    found = sized(x)
    if found.dtype.kind == "c":
        decline("a complex signal")
    found = xp.moveaxis(found, one_axis(axis, found.ndim), -1)
    return xp.astype(found, np.float32 if found.dtype == np.float32 else np.float64)


def detrend(data: Any, axis: int = -1, type: str = "linear", bp: Any = 0) -> Tensor:
    only("type", type, "linear", "l", "constant", "c")
    only("bp", bp, 0)
    x = _signal(data, axis)
    rest, size = x - x.mean(-1, keepdims=True), int(x.shape[-1])
    if type in ("linear", "l"):
        rest = finite(rest)
        if size > 1:
            ramp = xp.arange(size, dtype=x.dtype) - (size - 1) / 2
            rest = rest - (rest * ramp).sum(-1, keepdims=True) / (size * (size**2 - 1) / 12) * ramp
    return xp.moveaxis(rest, -1, axis)


def savgol_filter(
    x: Any, window_length: Any, polyorder: Any, deriv: Any = 0, delta: Any = 1.0, axis: int = -1,
    mode: str = "interp", cval: Any = 0.0,
) -> Tensor:  # fmt: skip
    only("mode", mode, "interp", "mirror", "constant", "nearest", "wrap")
    x, width, step = _signal(x, axis), whole(window_length), known(delta)
    if step is None or width % 2 == 0 or not 0 <= whole(polyorder) < width <= int(x.shape[-1]):
        decline("this window or spacing")
    design, half = (width, whole(polyorder), whole(deriv), float(step)), width // 2
    taps = along(named("scipy.signal.savgol_coeffs")(*design)[::-1], x.ndim - 1, x.ndim)
    if mode != "interp":
        found = correlated(extended(xp.astype(x, float), x.ndim - 1, half, half, mode, cval), taps)
    else:
        # The fits at the ends are linear too, so SciPy gives their weights as its response to unit samples.
        ends = named("scipy.signal.savgol_filter")(np.eye(width), *design)
        head, tail = finite(x[..., :width]) @ ends[:, :half], finite(x[..., -width:]) @ ends[:, half + 1 :]
        found = xp.concatenate([head, correlated(xp.astype(x, float), taps), tail], -1)
    return xp.moveaxis(xp.astype(found, x.dtype), -1, axis)
