"""The frequencies of a spectrum, and their order."""

from typing import Any

import numpy as np

from lazytensor import numpy as namespace
from lazytensor.errors import user_line
from lazytensor.tensor.arguments import Axes, as_tuple, one_axis, tensor
from lazytensor.tensor.arrays import check_device
from lazytensor.tensor.tensor import Tensor

__all__ = ["fftfreq", "fftshift", "ifftshift", "rfftfreq"]


def fftfreq(n: int, d: Any = 1.0, device: Any = None, *, dtype: Any = None) -> Tensor:
    """The frequency of each result of `fft`, for `n` samples that are `d` apart."""
    _check(n, device)
    cycles = namespace.arange(n)
    return _per_unit(namespace.where(cycles < (n + 1) // 2, cycles, cycles - int(n)), n * d, dtype)


def rfftfreq(n: int, d: Any = 1.0, device: Any = None, *, dtype: Any = None) -> Tensor:
    """The frequency of each result of `rfft`, for `n` samples that are `d` apart."""
    _check(n, device)
    return _per_unit(namespace.arange(n // 2 + 1), n * d, dtype)


def _check(n: int, device: Any) -> None:
    check_device(device)
    if not isinstance(n, int | np.integer) or n < 0:
        raise ValueError(f"{user_line()}: n should be an integer that is not negative, not {n!r}")


def _per_unit(cycles: Tensor, duration: Any, dtype: Any) -> Tensor:
    frequencies: Tensor = cycles * (1.0 / duration)
    if dtype is not None and np.dtype(dtype).kind != "f":
        raise ValueError(f"{user_line()}: frequencies need a real floating-point dtype, not {dtype}")
    return frequencies if dtype is None else namespace.astype(frequencies, dtype)


def fftshift(x: Any, axes: Axes = None) -> Tensor:
    """The spectrum with frequency zero in the middle."""
    return _rolled(tensor(x), axes, 1)


def ifftshift(x: Any, axes: Axes = None) -> Tensor:
    """The inverse of `fftshift`."""
    return _rolled(tensor(x), axes, -1)


def _rolled(x: Tensor, axes: Axes, direction: int) -> Tensor:
    places = [one_axis(axis, x.ndim) for axis in (range(x.ndim) if axes is None else as_tuple(axes))]
    if not places:
        return namespace.copy(x)
    return namespace.roll(x, [direction * (int(x.shape[axis]) // 2) for axis in places], places)
