"""The kernel cache."""

from lazytensor.frontend.tensors import executables as _executables
from lazytensor.runtime import cache as _kernels
from lazytensor.runtime.cache import info

__all__ = ["clear", "info"]


def clear() -> None:
    """Remove every cached kernel. Other files stay, and programs that exist go on working."""
    _executables.forget()
    _kernels.clear()


def __dir__() -> list[str]:
    return __all__
