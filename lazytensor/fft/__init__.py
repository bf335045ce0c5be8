"""Fourier transforms, named as in `numpy.fft`."""

__all__: list[str] = []
