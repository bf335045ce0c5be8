"""Windows on an array, where `numpy.lib.stride_tricks` has them."""

from lazytensor.frontend.namespace.windows import sliding_window_view

__all__ = ["sliding_window_view"]


def __dir__() -> list[str]:
    return __all__
