"""The part of `numpy.lib` that is supported, so that `import lazytensor as np` finds it."""

from lazytensor.lib import stride_tricks

__all__ = ["stride_tricks"]


def __dir__() -> list[str]:
    return __all__
