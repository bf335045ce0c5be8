"""Random numbers, named as in `numpy.random`, from a counter-based generator that fuses into kernels."""

from lazytensor.random.generator import Generator, default_rng
from lazytensor.random.generator import unsupported as _unsupported

__all__ = ["Generator", "default_rng"]


def __getattr__(name: str) -> object:
    raise _unsupported(name, of_generator=False)


def __dir__() -> list[str]:
    return __all__
