"""A long sum of squared distances from a mean, as in a variance, in one pass over memory instead of two.

Each block, while it is in cache, is summed and then measured from its own mean p. Blocks combine with nothing
dropped, since for any centre c: sum((x - c)^2) = sum((x - p)^2) + (p - c) (2 sum(x - p) + n (p - c)).
"""

import functools

from lazytensor.graph import build
from lazytensor.graph.graph import Graph
from lazytensor.graph.nodes import Constant, Map, Node, Reduce, Reshape
from lazytensor.graph.shapes import element_count, known, with_rank
from lazytensor.graph.size_classes import HUGE, OUT_OF_CACHE, nominal_count

SHORTEST_BLOCK = 256


class BlockedVariance:
    """Rewrites the sums of a graph's long variances, and those of their means."""

    def __init__(self, graph: Graph) -> None:
        variances = [
            node
            for node in graph.nodes
            if isinstance(node, Reduce) and not node.operands[0].lengths and _centred(node)
        ]
        self._block_axes = {(node.operands[0].shape, node.axes): _block_axes(node) for node in variances}
        self._block_sums = functools.cache(lambda x, axes: build.reduce("add", x, axes))

    def in_blocks(self, node: Reduce) -> Node:
        [terms] = node.operands
        axes = self._block_axes.get((terms.shape, node.axes))
        if not axes or node.combine.name != "add":
            return node
        centred = _centred(node)
        blocks = self._variances(*centred, axes) if centred else self._block_sums(terms, axes)
        return build.reduce("add", blocks, [axis for axis in node.axes if axis not in axes])

    def _variances(self, x: Node, centre: Node, axes: tuple[int, ...]) -> Node:
        apply, count = build.apply, build.constant(element_count(x.shape[axis] for axis in axes), x.dtype)
        pivot = apply("divide", self._block_sums(x, axes), count)
        distances, shift = apply("subtract", x, pivot), apply("subtract", pivot, centre)
        squares = build.reduce("add", apply("square", distances), axes)
        drift = build.reduce("add", distances, axes)
        slope = apply("add", apply("add", drift, drift), apply("multiply", count, shift))
        moved = apply("add", squares, apply("multiply", shift, slope))
        moved = apply("maximum", moved, build.constant(0, x.dtype))
        return apply("where", apply("isfinite", squares), moved, squares)  # or inf - inf would give NaN


def _centred(node: Reduce) -> tuple[Node, Node] | None:
    """For a sum of (x - centre)^2 where the centre is x's mean over the same axes: x and the centre."""
    [squares] = node.operands
    is_square = _is_map(squares, "square", "multiply") and len(set(squares.operands)) == 1
    if not (node.dtype.kind == "f" and is_square and _is_map(squares.operands[0], "subtract")):
        return None
    x, centre = squares.operands[0].operands
    mean = _unshaped(centre)
    if with_rank(centre.shape, len(x.shape)) != node.shape or not _is_map(mean, "divide"):
        return None
    total, count = map(_unshaped, mean.operands)
    summed = total
    while isinstance(summed, Reduce) and summed.combine.name == "add":  # it may be in blocks already
        summed = summed.operands[0]
    is_mean = summed is x and total.shape == node.shape and isinstance(count, Constant)
    return (x, centre) if is_mean and x.shape == squares.shape else None


def _block_axes(node: Reduce) -> tuple[int, ...]:
    """The last few axes, if they are summed and make blocks that stay in cache."""
    shape = known(node.operands[0].shape)
    if nominal_count(shape[axis] for axis in node.axes) < OUT_OF_CACHE:
        return ()
    first = len(shape)
    while first - 1 in node.axes and nominal_count(shape[first - 1 :]) <= HUGE:
        first -= 1
    return tuple(range(first, len(shape))) if nominal_count(shape[first:]) >= SHORTEST_BLOCK else ()


def _is_map(node: Node, *names: str) -> bool:
    return isinstance(node, Map) and node.scalar.name in names


def _unshaped(node: Node) -> Node:
    return node.operands[0] if isinstance(node, Reshape) else node
