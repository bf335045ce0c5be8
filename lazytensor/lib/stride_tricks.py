"""Windows on an array, where `numpy.lib.stride_tricks` has them."""

from lazytensor.numpy.windows import sliding_window_view

__all__ = ["sliding_window_view"]


def __dir__() -> list[str]:
    return __all__
