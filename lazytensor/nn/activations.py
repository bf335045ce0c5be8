"""Activation functions."""

from typing import Any

import numpy as np

from lazytensor.frontend.namespace.arguments import tensor
from lazytensor.frontend.namespace.promotion import loop_dtypes
from lazytensor.frontend.tensor import Tensor
from lazytensor.graph import build


def relu(input: Any) -> Tensor:
    """The positive elements, and 0 for the rest. NaN comes through, and the slope at 0 is 0."""
    x = tensor(input).node
    zero = build.constant(0, x.dtype)
    return Tensor(build.apply("where", build.apply("less_equal", x, zero), zero, x))


def sigmoid(input: Any) -> Tensor:
    """`1 / (1 + exp(-x))`, accurate in both tails."""
    x = tensor(input)
    [dtype] = loop_dtypes(np.exp, [x])
    return Tensor(build.apply("sigmoid", build.cast(x.node, dtype)))
