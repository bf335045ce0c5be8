"""Sums of exponentials, and the shares of them."""

from typing import Any

import numpy as np

from lazytensor.graph import build
from lazytensor.graph.shapes import broadcast_shapes
from lazytensor.numpy import reductions, ufuncs
from lazytensor.numpy.elementwise import where
from lazytensor.numpy.exponential_sums import log_of_sum, peak
from lazytensor.numpy.promotion import loop_dtypes
from lazytensor.numpy.views import without_axes
from lazytensor.special.elementwise import real_float
from lazytensor.tensor.aliasing import scalar_if_0d
from lazytensor.tensor.arguments import Axes, node_as, operands, some_axes, tensor
from lazytensor.tensor.tensor import Tensor, node_of

__all__ = ["log_softmax", "logsumexp", "softmax"]


def logsumexp(
    a: Any, axis: Axes = None, b: Any = None, keepdims: bool = False, return_sign: bool = False
) -> Any:
    """`log(sum(b * exp(a)))` without overflow, over some axes or all.

    A negative sum gives NaN. With `return_sign` the results are the logarithm of its size, and its sign.
    """
    given = operands([a] if b is None else [a, b])
    dtype = real_float("logsumexp", given)
    nodes = [node_as(operand, dtype, given) for operand in given]
    shape = broadcast_shapes((1,), *[node.shape for node in nodes])
    x, *weights = [Tensor(build.broadcast(node, shape)) for node in nodes]
    axes = some_axes(axis, len(shape))
    logarithm, sign = log_of_sum(x, axes, *weights)
    if weights and not return_sign:
        logarithm = scalar_if_0d(where(sign < 0, np.nan, logarithm))
    if 0 in shape:  # SciPy gives the sign of the logarithm here
        sign = ufuncs.sign(logarithm)
    if not keepdims:
        logarithm, sign = (Tensor(without_axes(node_of(each), axes)) for each in (logarithm, sign))
    return (logarithm, sign) if return_sign else logarithm


def _scores(name: str, x: Any) -> Tensor:
    given = tensor(x)
    real_float(name, [given])
    return Tensor(build.cast(node_of(given), loop_dtypes(np.exp, [given])[0]))


def softmax(x: Any, axis: Axes = None) -> Tensor:
    """`exp(x)` as shares of its sum over some axes, or all."""
    scores = _scores("softmax", x)
    most = build.apply("stop_gradient", node_of(reductions.max(scores, axis, keepdims=True)))
    terms = ufuncs.exp(scores - Tensor(most))
    return ufuncs.divide(terms, reductions.sum(terms, axis, keepdims=True))


def log_softmax(x: Any, axis: Axes = None) -> Tensor:
    """`log(softmax(x))`, also where the shares underflow."""
    scores = _scores("log_softmax", x)
    shifted = ufuncs.subtract(scores, peak(scores, some_axes(axis, scores.ndim)))
    return ufuncs.subtract(shifted, ufuncs.log(reductions.sum(ufuncs.exp(shifted), axis, keepdims=True)))
