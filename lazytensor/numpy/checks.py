"""Checks on arguments that are arrays."""

from collections.abc import Sequence
from typing import Any

from lazytensor.errors import user_line
from lazytensor.graph import build
from lazytensor.graph.shapes import shapes_may_agree
from lazytensor.tensor.arguments import tensor
from lazytensor.tensor.tensor import Tensor, node_of


def required(x: Tensor, holds: Tensor | bool, error: type[Exception], message: str) -> Tensor:
    """`x`, which raises when it is computed unless `holds`, a mask that broadcasts to it, is true."""
    if isinstance(holds, bool):
        if not holds:
            raise error(f"{user_line()}: {message}")
        return x
    return Tensor(build.require(node_of(x), node_of(holds), error, message))


def matching_weights(weights: Any, x: Tensor, axes: Sequence[int] | None) -> Tensor:
    """Weights in the shape of `x`, from ones in that shape or in that of its `axes`."""
    given = tensor(weights)
    if shapes_may_agree(given.shape, x.shape):
        return given if given.shape == x.shape else Tensor(build.with_sizes(node_of(given), x.shape))
    shapes = f"weights of shape {given.shape} for an array of shape {x.shape}"
    if axes is None:
        raise TypeError(f"{user_line()}: give the axis that is meant by {shapes}")
    covered = tuple(x.shape[axis] for axis in axes)
    if not shapes_may_agree(given.shape, covered):
        raise ValueError(f"{user_line()}: {shapes} do not match the axes {tuple(axes)}")
    node = build.permute(
        build.with_sizes(node_of(given), covered), sorted(range(len(axes)), key=axes.__getitem__)
    )
    node = build.reshape(node, tuple(size if axis in axes else 1 for axis, size in enumerate(x.shape)))
    return Tensor(build.broadcast(node, x.shape))
