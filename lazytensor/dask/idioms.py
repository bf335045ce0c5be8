"""Rewrites after which work that is row-wise also looks so."""

import numpy as np

from lazytensor.graph import build, nodes
from lazytensor.graph.array_ops import Call
from lazytensor.graph.graph import Graph
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import element_count
from lazytensor.passes.dead_nodes import remove_dead_nodes
from lazytensor.passes.simplify import simplify
from lazytensor.transforms.among_lanes import among_lanes, is_among_lanes


def plain(graph: Graph) -> Graph:
    """The simplified graph, with every such rewrite made. Loops' bodies stay as they are."""
    for rewrite in (_search_in_one_piece, _slice_before_search, _own_places):
        graph = remove_dead_nodes(simplify(graph)).rewritten(rewrite)
    return remove_dead_nodes(graph)


def counts_up(node: Node) -> bool:
    """Whether `node` holds 0, 1, 2, ... along its only long axis."""
    while isinstance(node, nodes.Reshape) or (node.op == "astype" and node.operands[0].dtype.kind in "iu"):
        if node.dtype.itemsize < node.operands[0].dtype.itemsize:
            return False
        node = node.operands[0]
    if isinstance(node, nodes.Constant) and node.dtype.kind in "iu":
        return np.array_equal(node.value.ravel(), np.arange(node.value.size))
    return isinstance(node, nodes.Iota) and not is_among_lanes(node)


def _own_places(_: Node, node: Node) -> Node:
    """In `x[np.arange(len(x)), labels]`, the first index only pairs each row with itself, like a lane."""
    if not isinstance(node, nodes.Gather | nodes.Scatter):
        return node
    operands = list(node.operands)
    first = 1 if isinstance(node, nodes.Gather) else 2
    for at, size in zip(range(first, len(operands)), operands[0].shape[node.axis :], strict=False):
        index = operands[at]
        if [each for each in index.shape if each != 1] == [size] and counts_up(index):
            with among_lanes(node):
                operands[at] = build.reshape(build.iota(size), index.shape)
            return node.replaced(operands)
    return node


def _search_in_one_piece(_: Node, node: Node) -> Node:
    """Many values are searched for in padded pieces, for threads to share. This undoes the pieces."""
    if not (isinstance(node, Call) and node.op == "searchsorted"):
        return node
    row, values = node.operands
    if not isinstance(row, nodes.Broadcast) or row.operands[0].shape != row.shape[-1:]:
        return node
    flat = build.reshape(values, (element_count(values.shape),))
    return build.reshape(node.replaced([row.operands[0], flat], flat.shape), node.shape)


def _slice_before_search(_: Node, node: Node) -> Node:
    """And this undoes the padding."""
    if not (isinstance(node, nodes.Slice) and node.operands[0].op == "searchsorted" and len(node.shape) == 1):
        return node
    [search] = node.operands
    row, values = search.operands
    return search.replaced([row, node.replaced([values])], node.shape)
