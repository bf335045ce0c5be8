"""For each kind of node but the loop, how to do it in every lane at once."""

from collections.abc import Sequence
from typing import NamedTuple

from lazytensor.graph import build, nodes
from lazytensor.graph.array_ops import Call
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import Size, with_rank


class Lanes(NamedTuple):
    """A value in every lane. If `batched`, the node's first axis is the lane; if not, all lanes share it."""

    node: Node
    batched: bool

    def spread(self, size: Size) -> Node:
        """With a first axis of `size` lanes, shared or not."""
        return self.node if self.batched else build.broadcast(self.node, (size, *self.node.shape))

    def aligned(self, rank: int) -> Node:
        """With a first axis of lanes, or of size 1 if shared, and then `rank` more, ready to broadcast."""
        shape = self.node.shape
        lanes, own = (shape[0], shape[1:]) if self.batched else (1, shape)
        return build.reshape(self.node, (lanes, *with_rank(own, rank)))


def moved(x: Node, source: int, destination: int) -> Node:
    """As `np.moveaxis`."""
    axes = [axis for axis in range(len(x.shape)) if axis != source]
    axes.insert(destination, source)
    return build.permute(x, axes)


def in_every_lane(node: Node, operands: Sequence[Lanes], size: Size) -> Node:
    """The batched form of `node`, on operands of which at least one is batched."""
    x, rank, shape = operands[0].node, len(node.shape), (size, *node.shape)
    match node:
        case nodes.Map() | nodes.Broadcast():
            return node.replaced([o.aligned(rank) if o.batched else o.node for o in operands], shape)
        case nodes.Resize():
            return node.replaced([x], shape)
        case nodes.Reshape():
            return build.reshape(x, shape)
        case nodes.Permute():
            return build.permute(x, [0, *[axis + 1 for axis in node.axes]])
        case nodes.Slice():
            return nodes.Slice((x,), shape, node.dtype, (0, *node.starts), (1, *node.steps))
        case nodes.Update():
            both = tuple([operand.spread(size) for operand in operands])
            return nodes.Update(both, shape, node.dtype, (0, *node.starts), (1, *node.steps))
        case Call(function=function):
            given = [operand.node for operand in operands], [operand.batched for operand in operands]
            better = function.in_lanes(node, *given) if function.in_lanes else None
            return better or node.replaced([operand.spread(size) for operand in operands], shape)
        case nodes.Concat():
            return build.concat([operand.spread(size) for operand in operands], node.axis + 1)
        case nodes.Reduce():
            return build.reduce(node.combine, x, [axis + 1 for axis in node.axes])
        case nodes.ArgReduce():
            return build.arg_reduce(node.combine.name, x, node.axis + 1)
        case nodes.Cumulative():
            return build.cumulative(node.combine.name, x, node.axis + 1)
        case nodes.Matmul():
            return _product(operands[0], operands[1], rank, node.absorbing)
        case nodes.Gather():
            indices = _indices(operands[1:], node.operands[1], node.axis)
            if operands[0].batched:
                return build.gather(x, indices, node.axis + 1, node.checked)
            # To a shared source, the lane is one more axis of the indices.
            taken = build.gather(
                x, [moved(index, 0, node.axis) for index in indices], node.axis, node.checked
            )
            return moved(taken, node.axis, 0)
        case nodes.Scatter():
            base, updates = operands[0].spread(size), operands[1].spread(size)
            indices = _indices(operands[2:], node.operands[2], node.axis)
            traits = (node.axis + 1, node.combine, node.distinct, node.checked)
            return nodes.Scatter((base, updates, *indices), shape, node.dtype, *traits)
        case nodes.Require():
            return node.replaced([operands[0].spread(size), operands[1].aligned(rank)], shape)
    raise AssertionError(f"no batching rule for {node!r}")


def written_by_all(node: Node, operands: Sequence[Lanes], size: Size, is_apart: bool) -> Node:
    """One Scatter for the writes of all lanes to an array that they share."""
    assert isinstance(node, nodes.Scatter)
    indices = _indices(operands[2:], node.operands[2], node.axis)
    if not any(operand.batched for operand in operands[2:]):
        indices[0] = build.broadcast(indices[0], (size, *indices[0].shape[1:]))
    updates, *indices = [moved(x, 0, node.axis) for x in (operands[1].spread(size), *indices)]
    combine, distinct = node.combine.name if node.combine else None, node.distinct and is_apart
    return build.scatter(
        operands[0].node, updates, indices, node.axis, combine, distinct=distinct, checked=node.checked
    )


def _indices(indices: Sequence[Lanes], original: Node, axis: int) -> list[Node]:
    return [index.aligned(max(len(original.shape), axis)) for index in indices]


def _product(a: Lanes, b: Lanes, rank: int, absorbing: bool) -> Node:
    """Beside a shared matrix, the lanes become more rows of one product where their sizes allow it."""
    if not a.batched and b.node.shape[-1] == 1:
        a, b = Lanes(moved(b.node, rank, rank - 1), True), Lanes(moved(a.node, rank - 1, rank - 2), False)
        return moved(_product(a, b, rank, absorbing), rank, rank - 1)
    size, rows = a.node.shape[0], a.node.shape[-2]
    if b.batched or not (rows == 1 or (isinstance(size, int) and isinstance(rows, int))):
        return build.matmul(a.node, b.node, absorbing)
    tall = moved(a.node, 0, rank - 2)
    tall = build.reshape(tall, (*tall.shape[:-3], size if rows == 1 else size * rows, tall.shape[-1]))
    product = build.matmul(tall, b.node, absorbing)
    return moved(build.reshape(product, (*product.shape[:-2], size, rows, product.shape[-1])), rank - 2, 0)
