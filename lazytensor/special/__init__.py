"""Special functions, named as in `scipy.special`. Each file lists its own."""
# ruff: noqa: F403

from lazytensor.special import elementwise, normalising
from lazytensor.special.elementwise import *
from lazytensor.special.normalising import *

__all__: list[str] = []
__all__ += elementwise.__all__
__all__ += normalising.__all__


def __dir__() -> list[str]:
    return __all__
