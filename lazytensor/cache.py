"""The kernel cache."""

from lazytensor.backends import plan_cache as _plans
from lazytensor.runtime import cache as _kernels
from lazytensor.runtime.cache import info

__all__ = ["clear", "info"]


def clear() -> None:
    """Remove every cached kernel and plan. Other files stay, and programs that exist go on working."""
    _plans.forget()
    _kernels.clear()


def __dir__() -> list[str]:
    return __all__
