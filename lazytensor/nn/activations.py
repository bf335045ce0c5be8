"""Activation functions. At a corner, each has the slope that PyTorch gives it."""

import math
from typing import Any

from lazytensor import numpy as xp
from lazytensor.graph import build
from lazytensor.nn.arguments import check, floats, like, not_in_place, shaped
from lazytensor.special import elementwise, normalising
from lazytensor.tensor.arguments import one_axis, tensor
from lazytensor.tensor.tensor import Tensor, node_of

__all__ = [
    "celu", "elu", "gelu", "glu", "hardsigmoid", "hardswish", "hardtanh", "leaky_relu", "log_softmax",
    "logsigmoid", "mish", "prelu", "relu", "relu6", "selu", "sigmoid", "silu", "softmax", "softmin",
    "softplus", "softshrink", "softsign", "tanh",
]  # fmt: skip

_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def relu(input: Any, inplace: bool = False) -> Tensor:
    """The positive elements, and 0 for the rest. NaN comes through, and the slope at 0 is 0."""
    not_in_place(inplace)
    x = node_of(tensor(input))
    zero = build.constant(0, x.dtype)
    return Tensor(build.apply("where", build.apply("less_equal", x, zero), zero, x))


def hardtanh(input: Any, min_val: Any = -1.0, max_val: Any = 1.0, inplace: bool = False) -> Tensor:
    """The elements, clipped to lie between `min_val` and `max_val`."""
    not_in_place(inplace)
    x = floats(input)
    if not isinstance(min_val, Tensor) and not isinstance(max_val, Tensor):
        check(min_val <= max_val, f"min_val, {min_val}, cannot be greater than max_val, {max_val}")
    low, high = like(min_val, x), like(max_val, x)
    return xp.where(x <= low, low, xp.where(x >= high, high, x))


def relu6(input: Any, inplace: bool = False) -> Tensor:
    """The elements, clipped to lie between 0 and 6."""
    return hardtanh(input, 0, 6, inplace)


def leaky_relu(input: Any, negative_slope: Any = 0.01, inplace: bool = False) -> Tensor:
    """The positive elements, and the rest times `negative_slope`."""
    not_in_place(inplace)
    x = floats(input)
    return xp.where(x > 0, x, x * like(negative_slope, x))


def prelu(input: Any, weight: Any) -> Tensor:
    """`leaky_relu` with a learned slope: one for all, or one for each channel along axis 1."""
    x, slopes = floats(input), tensor(weight)
    if slopes.size == 1:
        return leaky_relu(x, slopes.reshape(()))
    slopes = shaped(slopes, x.shape[1:2] or (1,), "weight", x)
    return leaky_relu(x, slopes.reshape(-1, *[1] * (x.ndim - 2)))


def elu(input: Any, alpha: Any = 1.0, inplace: bool = False) -> Tensor:
    """The positive elements, and `alpha * (exp(x) - 1)` for the rest."""
    not_in_place(inplace)
    x = floats(input)
    return xp.where(x > 0, x, like(alpha, x) * xp.expm1(x))


def celu(input: Any, alpha: Any = 1.0, inplace: bool = False) -> Tensor:
    """The positive elements, and `alpha * (exp(x / alpha) - 1)` for the rest."""
    not_in_place(inplace)
    x = floats(input)
    return xp.where(x > 0, x, like(alpha, x) * xp.expm1(x / like(alpha, x)))


def selu(input: Any, inplace: bool = False) -> Tensor:
    """The multiple of an `elu` that keeps a mean of 0 and a variance of 1."""
    return _SELU_SCALE * elu(input, _SELU_ALPHA, inplace)


def gelu(input: Any, approximate: str = "none") -> Tensor:
    """`x` times the normal distribution's chance of less than `x`. `approximate` is "none" or "tanh"."""
    check(approximate in ("none", "tanh"), f"approximate must be 'none' or 'tanh', not {approximate!r}")
    x = floats(input)
    if approximate == "tanh":  # (1 + tanh(u)) / 2 is sigmoid(2 * u), which does not cancel
        return x * sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * (x * x * x)))
    return 0.5 * x * (1 + elementwise.erf(x * math.sqrt(0.5)))


def sigmoid(input: Any) -> Tensor:
    """`1 / (1 + exp(-x))`, accurate in both tails."""
    return Tensor(build.apply("sigmoid", node_of(floats(input))))


def logsigmoid(input: Any) -> Tensor:
    """`log(sigmoid(x))`, also where the sigmoid underflows."""
    return -xp.logaddexp(-floats(input), 0)


def hardsigmoid(input: Any, inplace: bool = False) -> Tensor:
    """The straight line from 0 at -3 to 1 at 3, and level beyond."""
    return relu6(floats(input) + 3, inplace) / 6


def tanh(input: Any) -> Tensor:
    """The hyperbolic tangent."""
    return xp.tanh(tensor(input))


def silu(input: Any, inplace: bool = False) -> Tensor:
    """`x * sigmoid(x)`, also called swish."""
    not_in_place(inplace)
    x = floats(input)
    return x * sigmoid(x)


def hardswish(input: Any, inplace: bool = False) -> Tensor:
    """`x * hardsigmoid(x)`."""
    x = floats(input)
    return x * hardsigmoid(x, inplace)


def softplus(input: Any, beta: Any = 1.0, threshold: Any = 20.0) -> Tensor:
    """`log(1 + exp(beta * x)) / beta`, or `x` itself where `beta * x` is above `threshold`."""
    x = floats(input)
    scaled = x * like(beta, x)
    return xp.where(scaled > threshold, x, xp.logaddexp(scaled, 0) / like(beta, x))


def softsign(input: Any) -> Tensor:
    """`x / (1 + abs(x))`."""
    x = floats(input)
    return x / (1 + abs(x))


def softshrink(input: Any, lambd: Any = 0.5) -> Tensor:
    """The elements, moved towards 0 by `lambd`, but not past it."""
    check(isinstance(lambd, Tensor) or lambd >= 0, "lambd must not be negative")
    x = floats(input)
    return xp.where(abs(x) <= lambd, 0, x - xp.sign(x) * like(lambd, x))


def mish(input: Any, inplace: bool = False) -> Tensor:
    """`x * tanh(softplus(x))`."""
    not_in_place(inplace)
    x = floats(input)
    return x * tanh(xp.logaddexp(x, 0))


def glu(input: Any, dim: int = -1) -> Tensor:
    """The first half along `dim`, times the sigmoid of the second."""
    x = floats(input)
    size = int(x.shape[one_axis(dim, x.ndim)])
    check(size % 2 == 0, f"glu halves axis {dim} of shape {x.shape}, so its size must be even")
    values, gates = xp.split(x, 2, dim)
    return values * sigmoid(gates)


def softmax(input: Any, dim: int | None = None, *, dtype: Any = None) -> Tensor:
    """`exp(x)` as shares of its sum along `dim`, after a cast to `dtype` if there is one."""
    return normalising.softmax(_scores(input, dim, dtype), -1 if dim is None else dim)


def log_softmax(input: Any, dim: int | None = None, *, dtype: Any = None) -> Tensor:
    """`log(softmax(x, dim))`, also where the shares underflow."""
    return normalising.log_softmax(_scores(input, dim, dtype), -1 if dim is None else dim)


def softmin(input: Any, dim: int | None = None, *, dtype: Any = None) -> Tensor:
    """`softmax(-x, dim)`."""
    return softmax(-_scores(input, dim, dtype), dim)


def _scores(input: Any, dim: int | None, dtype: Any) -> Tensor:
    x = floats(input if dtype is None else tensor(input).astype(dtype))
    # With more axes, PyTorch's deprecated guess is often not the axis that was meant.
    message = f"say which axis of shape {x.shape} holds the classes, as in dim=-1"
    check(dim is not None or x.ndim <= 2, message, TypeError)
    return x
