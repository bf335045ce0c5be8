"""Changing the resolution of images and signals."""

import math
from typing import Any

import numpy as np

from lazytensor import numpy as xp
from lazytensor.nn.arguments import check, floats, per_axis
from lazytensor.tensor.arguments import as_tuple, require, tensor
from lazytensor.tensor.inputs import constant
from lazytensor.tensor.tensor import Tensor

__all__ = ["interpolate", "pixel_shuffle"]

_RANKS = {"nearest": None, "nearest-exact": None, "linear": 1, "bilinear": 2, "trilinear": 3}


def interpolate(
    input: Any,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """(batch, channels, ...) with its further axes resampled to `size`, or by `scale_factor`.

    `mode` is nearest, nearest-exact, linear, bilinear or trilinear. With `align_corners`, the centres of
    the end elements stay in place, and otherwise their outer edges do.
    """
    require("interpolate", "antialias", antialias, False)
    check(mode in _RANKS, f"mode must be one of {', '.join(_RANKS)}, not {mode!r}")
    x = floats(input) if _RANKS[mode] else tensor(input)
    rank = x.ndim - 2
    check(rank > 0 and _RANKS[mode] in (None, rank), f"the mode {mode!r} does not suit shape {x.shape}")
    check(_RANKS[mode] or align_corners is None, "align_corners is for the linear modes")
    check((size is None) != (scale_factor is None), "give either size or scale_factor")
    old = [int(each) for each in x.shape[2:]]
    if size is None:
        factors = as_tuple(scale_factor)
        check(len(factors) in (1, rank), f"scale_factor must be one number or {rank}, not {scale_factor}")
        factors *= rank // len(factors)
        size = [math.floor(length * factor) for length, factor in zip(old, factors, strict=True)]
    new = per_axis(size, rank, "the new size")
    for axis, (length, count) in enumerate(zip(old, new, strict=True)):
        step = length / count if scale_factor is None or recompute_scale_factor else 1 / factors[axis]
        if _RANKS[mode]:  # as in PyTorch, an axis that keeps its length keeps its elements
            centres = (np.arange(count) + 0.5) * (1 if count == length else step) - 0.5
            x = _blended(x, axis + 2, np.linspace(0, length - 1, count) if align_corners else centres)
        else:  # PyTorch finds these in float32
            places = (np.arange(count, dtype=np.float32) + 0.5 * (mode == "nearest-exact")) * np.float32(step)
            x = xp.take(x, constant(np.minimum(places.astype(int), length - 1)), axis + 2)
    return x


def _blended(x: Tensor, axis: int, places: Any) -> Tensor:
    last = int(x.shape[axis]) - 1
    shares, below = np.modf(np.clip(places, 0, last))
    left, right = (xp.take(x, constant(np.minimum(below.astype(int) + k, last)), axis) for k in range(2))
    weights = constant(shares.astype(x.dtype).reshape(-1, *[1] * (x.ndim - axis - 1)))
    return left * (1 - weights) + right * weights


def pixel_shuffle(input: Any, upscale_factor: int) -> Tensor:
    """(..., channels * r * r, height, width) as (..., channels, height * r, width * r)."""
    x, r = tensor(input), upscale_factor
    check(
        x.ndim >= 3 and r > 0 and int(x.shape[-3]) % r**2 == 0,
        f"shape {x.shape} lacks groups of {r**2} channels",
    )
    batch, (channels, height, width) = x.shape[:-3], map(int, x.shape[-3:])
    blocks = xp.moveaxis(x.reshape(*batch, channels // r**2, r, r, height, width), (-4, -3), (-3, -1))
    return blocks.reshape(*batch, channels // r**2, height * r, width * r).copy()
