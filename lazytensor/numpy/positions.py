"""Where a mask holds. The places of a known mask are counted now, and those of a traced one by the run."""

import weakref

import numpy as np

from lazytensor.graph import build
from lazytensor.graph.array_ops import ArrayOp, Core, InC, registered
from lazytensor.graph.dtypes import BOOL, INT64, Array
from lazytensor.graph.nodes import Node
from lazytensor.numpy.views import flattened
from lazytensor.tensor.kept import copies
from lazytensor.tensor.scopes import current
from lazytensor.tensor.tensor import Tensor, is_known, node_of

# What one mask selects from several arrays has one size.
_selections: weakref.WeakValueDictionary[Node, Node] = weakref.WeakValueDictionary()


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


def settled(value: Array) -> Node:
    """A leaf for one of those values. It has no history, because no gradient passes through a position."""
    return build.data(value) if current.scope.trace is None else build.constant(value)


def count_of(mask: Node) -> Node:
    """How many elements of a vector of bools hold."""
    return build.reduce("add", build.cast(mask, INT64), [0])


def positions_in(mask: Array, count: Array) -> Tensor:
    """Where a vector of bools holds, given its value and that of `count_of`."""
    return Tensor(build.call(_TRUE_POSITIONS, settled(mask), count=count.item()))


def flat_positions(x: Tensor) -> Tensor:
    """The C-order positions of the nonzero elements."""
    mask = flattened(build.cast(node_of(x), BOOL))
    if is_known(x):
        return positions_in(*copies([mask, count_of(mask)]))
    return Tensor(_selections.setdefault(node_of(x), build.nonzero(mask)))


def coordinates(x: Tensor) -> tuple[Tensor, ...]:
    """For each axis, the positions along it of the nonzero elements."""
    rest, found = flat_positions(x), []
    for size in x.shape[:0:-1]:
        length = size if isinstance(size, int) else Tensor(build.size_of(size))
        found.append(rest % length)
        rest = rest // length
    return (rest, *found[::-1])
