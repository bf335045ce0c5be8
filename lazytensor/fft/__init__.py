"""Fourier transforms, named as in `numpy.fft`. Each file lists its own."""
# ruff: noqa: F403

from lazytensor.fft import frequencies, transforms
from lazytensor.fft.frequencies import *
from lazytensor.fft.transforms import *

__all__: list[str] = []
__all__ += frequencies.__all__
__all__ += transforms.__all__


def __dir__() -> list[str]:
    return __all__
