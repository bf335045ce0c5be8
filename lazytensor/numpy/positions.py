"""Where a mask holds. The result's shape depends on that, so the places are counted now."""

import numpy as np

from lazytensor.errors import LazyTensorError, user_line
from lazytensor.graph import build
from lazytensor.graph.array_ops import ArrayOp, Core, InC, registered
from lazytensor.graph.dtypes import BOOL, INT64, Array
from lazytensor.graph.nodes import Node
from lazytensor.numpy.views import flattened
from lazytensor.tensor.kept import copies
from lazytensor.tensor.scopes import current
from lazytensor.tensor.tensor import Tensor, is_known, node_of

_KEEP_THE_SHAPE = (
    "keep the shape, as in lt.where(mask, x, 0) or x.sum(where=mask), or take the first k positions with "
    "np.argsort(~mask)[:k]"
)


def _true_positions(masks: Array, *, count: int) -> Array:
    return np.nonzero(masks)[-1].astype(INT64, copy=False).reshape(*masks.shape[:-1], count)


# Of a mask that is known to hold at just `count` positions.
_TRUE_POSITIONS = registered(
    ArrayOp(
        "true_positions",
        (1,),
        _true_positions,
        lambda mask, count: Core((count,), INT64),
        lambda mask, count: InC("true_positions", (int(mask.shape[0]), count), 0, int(mask.shape[0])),
        exact=True,
    )
)


def deciding_shape(function: str, fix: str, *nodes: Node) -> list[Array]:
    """The values on which the shape of the result of `function` depends, from one run."""
    tensors = [Tensor(node) for node in nodes]
    if not all(is_known(x) for x in tensors):
        raise LazyTensorError(
            f"{user_line()}: the shape of the result of {function} depends on values, which are not known "
            f"while tracing or for a placeholder. Call it outside the traced code, or {fix}"
        )
    return copies([node_of(x) for x in tensors])


def settled(value: Array) -> Node:
    """A leaf for one of those values. It has no history, because no gradient passes through a position."""
    return build.data(value) if current.scope.trace is None else build.constant(value)


def count_of(mask: Node) -> Node:
    """How many elements of a vector of bools hold."""
    return build.reduce("add", build.cast(mask, INT64), [0])


def positions_in(mask: Array, count: Array) -> Tensor:
    """Where a vector of bools holds, given its value and that of `count_of`."""
    return Tensor(build.call(_TRUE_POSITIONS, settled(mask), count=count.item()))


def flat_positions(function: str, x: Tensor, fix: str = _KEEP_THE_SHAPE) -> Tensor:
    """The C-order positions of the nonzero elements."""
    mask = build.cast(node_of(x), BOOL)
    if not is_known(x):  # refused before flattening, which a named size would refuse less helpfully
        deciding_shape(function, fix, mask)
    mask = flattened(mask)
    return positions_in(*deciding_shape(function, fix, mask, count_of(mask)))


def coordinates(function: str, x: Tensor) -> tuple[Tensor, ...]:
    """For each axis, the positions along it of the nonzero elements."""
    rest, found = flat_positions(function, x), []
    for size in x.shape[:0:-1]:
        found.append(rest % size)
        rest = rest // size
    return (rest, *found[::-1])
