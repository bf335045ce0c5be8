"""Neural-network functions, named as in `torch.nn.functional`. Each file lists its own."""
# ruff: noqa: F403

from lazytensor.nn import (
    activations,
    attention,
    convolution,
    layers,
    losses,
    normalization,
    pooling,
    resizing,
)
from lazytensor.nn.activations import *
from lazytensor.nn.attention import *
from lazytensor.nn.convolution import *
from lazytensor.nn.layers import *
from lazytensor.nn.losses import *
from lazytensor.nn.normalization import *
from lazytensor.nn.pooling import *
from lazytensor.nn.resizing import *

__all__: list[str] = []
__all__ += activations.__all__
__all__ += attention.__all__
__all__ += convolution.__all__
__all__ += layers.__all__
__all__ += losses.__all__
__all__ += normalization.__all__
__all__ += pooling.__all__
__all__ += resizing.__all__


def __dir__() -> list[str]:
    return __all__
