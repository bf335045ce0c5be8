"""A loop's thin products of rows that no step changes, as one matrix product ahead of it.

A step's `x[i] @ x[:i].T`, or the `w @ xs[t]` of a recurrence, then reads part of that table. This waits
for reverse mode or the passes, since batching a table would multiply its size.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from lazytensor.error_state import CheckedOrigin
from lazytensor.graph import build, nodes
from lazytensor.graph.control import Loop
from lazytensor.graph.graph import substituted
from lazytensor.graph.nodes import Node
from lazytensor.graph.ranges import Ranges
from lazytensor.graph.shapes import Shape, element_count, is_static
from lazytensor.graph.size_classes import EXACT, TINY
from lazytensor.transforms.loop_parts import LoopParts, elements_in_all, stand_in
from lazytensor.transforms.vectorize import FEWEST_LANES, MAX_STORED

MOST_WASTE = 3  # a table's entries for each that is read; a matrix product does its terms that much faster


class Rows(NamedTuple):
    """A factor's rows in an array outside the loop, whose last axis is the one that the product sums."""

    source: Node
    positions: list[Node]  # along each other axis, shaped as the factor with 1 for its depth
    moves: bool


def with_product_tables(loop: Loop, ranges: Ranges) -> Loop:
    """`ranges` are those inside the loop."""
    products = [x for x in loop.body.nodes if isinstance(x, nodes.Matmul) and _is_thin(x)]
    if not products or loop.checkpoint:
        return loop
    parts, lookups = LoopParts.of(loop), dict[Node, Node]()
    steady = set(parts.invariants)
    for node in loop.body.nodes:
        if isinstance(node, nodes.View) and steady.issuperset(node.needs):
            steady.add(node)
    room = max(MAX_STORED, 2 * max(element_count(x.shape) for x in loop.operands if is_static(x.shape)))
    for product in products:
        a, b = (_rows(x, len(x.shape) - 1 - side, parts, steady) for side, x in enumerate(product.operands))
        if a is None or b is None:
            continue
        sides = [element_count(x.source.shape[:-1]) for x in (a, b)]
        most = min(room, MOST_WASTE * elements_in_all(product.shape, ranges))
        if min(sides) >= FEWEST_LANES and math.prod(sides) <= most:
            room -= math.prod(sides)
            with nodes.attributed_to(product.origin):
                a, b = (a, b) if a.moves else (b, a)  # so that a step reads a row, not a column
                lookups[product] = _looked_up(product, a, b, parts)
    if not lookups:
        return loop
    parts.substitute(lookups)
    return parts.assembled(loop)


def _is_thin(product: nodes.Matmul) -> bool:
    depth = product.operands[0].shape[-1]
    if product.dtype.kind != "f" or type(product.origin) is CheckedOrigin:  # unread entries must not raise
        return False
    is_narrow = any(isinstance(size, int) and size <= TINY for size in product.shape[-2:])
    return is_narrow and isinstance(depth, int) and depth >= EXACT


def _looked_up(product: nodes.Matmul, a: Rows, b: Rows, parts: LoopParts) -> Node:
    left, right = (build.reshape(x, (element_count(x.shape[:-1]), x.shape[-1])) for x in (a.source, b.source))
    table = build.matmul(left, build.transposed(right), product.absorbing)
    table = build.reshape(table, (*a.source.shape[:-1], *b.source.shape[:-1]))
    parts.invariants[inner := stand_in(table)] = table
    return build.broadcast(build.gather(inner, [*a.positions, *b.positions], checked=False), product.shape)


def _rows(factor: Node, depth: int, parts: LoopParts, steady: set[Node]) -> Rows | None:
    """Where the factor, which is summed along the axis `depth`, comes from."""
    node, axes = factor, list[int | None](range(len(factor.shape)))  # of the factor, for each of the node's
    while node not in steady and isinstance(node, nodes.Permute | nodes.Reshape):
        if (below := _axes_below(node, axes)) is None:
            return None
        node, axes = node.operands[0], below

    def placed(x: Node, own: Sequence[int | None]) -> Node:
        """An array along some of the node's axes, along the factor's."""
        sizes: Mapping[int | None, int] = {axis: at for at, axis in enumerate(own) if x.shape[at] != 1}
        shape = tuple([x.shape[sizes[axis]] if axis in sizes else 1 for axis in range(len(factor.shape))])
        order = sorted(range(len(own)), key=lambda at: own[at] or 0)
        return build.reshape(build.permute(x, order), shape)

    picked: list[Node] = []
    first, after = 0, 0  # the source's first axis that is picked from, and the node's first after the indices
    if node in parts.sequences:
        source, picked = parts.sequences[node], [placed(parts.step, [])]
    elif node in steady:
        [source] = substituted([node], parts.invariants)
    elif isinstance(node, nodes.Gather) and node.operands[0] in steady and not any(node.checked):
        first, after, indices = node.axis, len(node.operands[1].shape), node.operands[1:]
        at = axes.index(depth)
        if at < after and (at >= first or any(x.shape[at] != 1 for x in indices)):
            return None
        if node.shape[:first] != node.operands[0].shape[:first]:
            return None
        [source] = substituted(node.operands[:1], parts.invariants)
        picked = [placed(x, axes[:after]) for x in indices]
    else:
        return None
    if not is_static(source.shape):
        return None
    whole = [*axes[:first], *[None] * len(picked), *axes[after:]]
    kept = zip((*node.shape[:first], *node.shape[after:]), (*axes[:first], *axes[after:]), strict=True)
    positions = [placed(build.iota(size), [axis]) for size, axis in kept]
    positions[first:first] = picked
    del positions[summed := whole.index(depth)]
    order = [*[axis for axis in range(len(whole)) if axis != summed], summed]
    return Rows(build.permute(source, order), positions, bool(picked))


def _axes_below(view: Node, axes: list[int | None]) -> list[int | None] | None:
    """The same labels for the axes of a view's operand, if the view splits and joins none."""
    if isinstance(view, nodes.Permute):
        return [axes[view.axes.index(axis)] for axis in range(len(axes))]
    shape: Shape = view.operands[0].shape
    if [size for size in shape if size != 1] != [size for size in view.shape if size != 1]:
        return None
    labels = iter([axis for axis, size in zip(axes, view.shape, strict=True) if size != 1])
    return [None if size == 1 else next(labels) for size in shape]
