"""Optimizers and learning-rate schedules, named as in Optax. Each file lists its own."""
# ruff: noqa: F403

from lazytensor.optim import base, optimizers, schedules, transformations
from lazytensor.optim.base import *
from lazytensor.optim.optimizers import *
from lazytensor.optim.schedules import *
from lazytensor.optim.transformations import *

__all__: list[str] = []
__all__ += base.__all__
__all__ += optimizers.__all__
__all__ += schedules.__all__
__all__ += transformations.__all__


def __dir__() -> list[str]:
    return __all__
