"""Graph -> Graph: put nodes in terms of the few that have loops of their own."""

import itertools
from collections.abc import Mapping

import numpy as np

from lazytensor.graph import build
from lazytensor.graph.array_ops import Call
from lazytensor.graph.control import Loop, Result
from lazytensor.graph.effects import effects_first, has_effects
from lazytensor.graph.graph import Graph, substitute
from lazytensor.graph.nodes import (
    ArgReduce,
    Concat,
    Cumulative,
    Gather,
    Map,
    Matmul,
    Node,
    Nonzero,
    Reduce,
    Reshape,
    Resize,
    Scatter,
    Slice,
    Update,
    View,
    attributed_to,
)
from lazytensor.graph.scalar_ops import OPS
from lazytensor.graph.shapes import element_count, is_static, known
from lazytensor.graph.size_classes import EXACT, TINY
from lazytensor.passes.blocked_reductions import first_extreme, narrow_count
from lazytensor.passes.blocked_variance import BlockedVariance
from lazytensor.passes.division import by_inverse
from lazytensor.passes.selections import selected
from lazytensor.passes.windows import as_update, as_window
from lazytensor.transforms.accesses import readers_first

MAX_SEARCH = 64  # nodes behind a value


def expand(graph: Graph, output_aliases: Mapping[int, int]) -> tuple[Graph, dict[Node, Node]]:
    """The graph with no empty operands and a node of its own for each output, and each node's new form.

    `output_aliases` has, by position, the outputs that may end up in the memory of an input.
    """
    results: dict[tuple[Node, int], Node] = {}
    writable: set[Node] = {graph.inputs[position] for position in output_aliases.values()}
    variances = BlockedVariance(graph)

    def rule(original: Node, node: Node) -> Node:
        if isinstance(node, Result):  # equal ones are one buffer
            node = results.setdefault((node.operands[0], node.position), node)
        if isinstance(node, Call):
            node = selected(graph, original, node)
        is_write = isinstance(node, Update | Scatter | Result | Resize)
        if isinstance(node, Scatter) and 0 not in (*node.shape, *node.operands[1].shape):
            node = as_update(node)
        if isinstance(node, Update) and _is_better_rebuilt(node, node.operands[0] in writable):
            node = _rebuilt(node)
        node = _expanded(
            variances.in_blocks(node) if isinstance(node, Reduce) and not node.operands[0].lengths else node
        )
        if is_write:
            writable.add(node)
        return node

    new = substitute(graph.nodes, {node: node for node in graph.inputs}, rule)
    outputs = [new[output] for output in graph.outputs]
    taken: set[Node] = set()
    for position in sorted(range(len(outputs)), key=lambda position: position not in output_aliases):
        output = outputs[position]
        while (
            isinstance(output, Reshape) and position not in output_aliases
        ):  # the same bytes in the same order
            output = output.operands[0]
        is_unchanged = position in output_aliases and output is graph.inputs[output_aliases[position]]
        if output in taken or not (output.operands or is_unchanged) or isinstance(output, Loop):
            with attributed_to(output.origin):
                output = build.apply("copy", output)
        outputs[position] = output
        taken.add(output)
    is_same = tuple(outputs) == graph.outputs  # then its DAG serves again
    graph = effects_first(graph if is_same else Graph(outputs, graph.inputs))
    order = (
        readers_first(graph.nodes)
        if any(isinstance(x, Loop | Resize) for x in graph.nodes) and not any(map(has_effects, graph.nodes))
        else graph.nodes
    )
    return graph if order == graph.nodes else Graph(graph.outputs, graph.inputs, order), new


def _is_better_rebuilt(node: Update, is_writable: bool) -> bool:
    """Whether a write covers most of its array, and would need a copy of that or of its value."""
    base, value = node.operands
    if node.lengths or set(node.steps) != {1} or 2 * element_count(value.shape) < element_count(base.shape):
        return False
    if not is_writable:
        return True
    own_place = (value.shape, (node.starts, node.steps))
    nearby = [value]
    for reader in itertools.islice(nearby, MAX_SEARCH):
        if base in reader.operands and isinstance(reader, View):
            if (reader.shape, reader.attributes()) != own_place and not _is_beside(reader, node):
                return True
        elif isinstance(reader, Map | View | Concat) and reader is not base:
            nearby += [operand for operand in reader.operands if operand not in nearby]
    return False


def _is_beside(read: View, write: Update) -> bool:
    if not isinstance(read, Slice) or set(read.steps) != {1}:
        return False
    spans = zip(read.starts, known(read.shape), write.starts, known(write.operands[1].shape), strict=True)
    return any(a + a_size <= b or b + b_size <= a for a, a_size, b, b_size in spans)


def _rebuilt(node: Update) -> Node:
    """The value with the rest of the base joined on, which takes one pass and fuses."""
    base, result = node.operands
    box = [slice(a, a + size) for a, size in zip(node.starts, known(result.shape), strict=True)]
    for axis in reversed(range(len(box))):
        sides = slice(box[axis].start), slice(box[axis].stop, None)
        before, after = (build.sliced(base, [*box[:axis], side]) for side in sides)
        result = build.concat([before, result, after], axis)
    return result


def _expanded(node: Node) -> Node:
    if isinstance(node, Loop):
        return node
    if (
        isinstance(node, Scatter)
        and 0 in node.shape
        and is_static(node.operands[1].shape)
        and 0 not in node.operands[1].shape
    ):
        raise IndexError(f"{node.origin}: cannot write elements to an axis of size 0")
    if 0 in node.shape:
        return build.full(node.shape, 0, node.dtype)
    if any(0 in operand.shape for operand in node.operands) and not isinstance(node, Call | Resize):
        return _of_nothing(node)
    if isinstance(node, Gather):
        return as_window(node)
    if isinstance(node, ArgReduce):
        return first_extreme(node)
    if isinstance(node, Map):
        return by_inverse(node)
    if isinstance(node, Matmul) and (merged := _batch_as_rows(node)):
        return merged
    if isinstance(node, Matmul) and not repays_packing(node):
        return _product_as_sum(node)
    if isinstance(node, Reduce):
        return _batch_as_contraction(node) if isinstance(node.operands[0], Matmul) else narrow_count(node)
    if isinstance(node, Cumulative) and node.shape[node.axis] == 1:
        return node.operands[0]
    return node


def _of_nothing(node: Node) -> Node:
    """A node that has elements although an operand has none."""
    zeros = build.full(node.shape, 0, node.dtype)
    if isinstance(node, Gather):
        never = build.apply("less", build.flat_positions(node.shape, build.size_of(0)), build.size_of(0))
        return build.require(zeros, never, IndexError, "cannot take elements from an axis of size 0")
    if isinstance(node, Slice | Nonzero):
        return zeros
    if isinstance(node, Scatter | Update):
        return node.operands[0]
    if isinstance(node, Concat):
        return build.concat(node.operands, node.axis)
    combine = node.combine if isinstance(node, Reduce) else OPS["add"]
    return build.full(node.shape, combine.identity(node.dtype), node.dtype)


def repays_packing(node: Matmul) -> bool:
    rows, columns = known(node.shape[-2:])
    depth = int(node.operands[0].shape[-1])
    is_tiny = max(rows, columns, depth) < 2 * TINY or (max(rows, columns) <= TINY and depth <= EXACT)
    return node.dtype.kind == "f" and min(rows, columns) > 1 and depth > TINY and not is_tiny


def _batch_as_rows(node: Matmul) -> Node | None:
    """One matrix by a stack of a few rows each, or of single columns, is one product with all of them."""
    a, b = node.operands
    if a.lengths or b.lengths or element_count(node.shape[:-2]) == 1:
        return None
    if element_count(a.shape[:-2]) == b.shape[-1] == 1:
        a, b = b, build.transposed(a)
    elif element_count(b.shape[:-2]) > 1 or int(a.shape[-2]) > EXACT:
        return None
    depth = int(b.shape[-2])
    rows = build.reshape(a, (element_count(a.shape) // depth, depth))
    product = build.matmul(rows, build.reshape(b, b.shape[-2:]), node.absorbing)
    assert isinstance(product, Matmul)
    return build.reshape(product, node.shape) if repays_packing(product) else None


def _product_as_sum(node: Matmul) -> Node:
    a, b = node.operands
    a = build.reshape(a, (*a.shape, 1))
    b = build.reshape(b, (*b.shape[:-2], 1, *b.shape[-2:]))
    total = build.reduce(
        "add", build.apply("absorb" if node.absorbing else "multiply", a, b), [len(a.shape) - 2]
    )
    return build.reshape(total, node.shape)


def _batch_as_contraction(node: Reduce) -> Node:
    """A sum over a whole batch of products, as in a shared weight's gradient, is one longer product."""
    [product] = node.operands
    if (
        not isinstance(product, Matmul)
        or node.combine.name != "add"
        or any(x.lengths for x in product.operands)
    ):
        return node
    a, b = product.operands
    batch = range(len(product.shape) - 2)
    if node.shape != (1,) * len(batch) + product.shape[-2:] or a.shape[:-2] != b.shape[:-2]:
        return node
    a = build.permute(a, [*batch, len(batch) + 1, len(batch)])
    a, b = (build.reshape(x, (int(np.prod(known(x.shape[:-1]))), x.shape[-1])) for x in (a, b))
    return build.reshape(build.matmul(build.permute(a, [1, 0]), b, product.absorbing), node.shape)
