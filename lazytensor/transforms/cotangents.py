"""For each kind of node, what the cotangent of its result gives to its operands."""

from collections.abc import Iterator, Sequence
from itertools import accumulate

from lazytensor.errors import LazyTensorError
from lazytensor.graph import build, nodes
from lazytensor.graph.array_ops import Call
from lazytensor.graph.dtypes import INT64
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import Shape, SymbolicSize, element_count, with_rank
from lazytensor.transforms import complex_rules, products
from lazytensor.transforms.slopes import Slope, factored, slopes_of, times


def operand_cotangents(node: Node, cotangent: Node, wanted: Sequence[int]) -> Iterator[tuple[int, Node]]:
    """The cotangent of the operand at each `wanted` position that has one. Not for a Slice or Gather."""
    if complex_rules.is_non_holomorphic(node):
        whole = complex_rules.cotangents_of(node, cotangent)
        for position in wanted:
            yield position, _summed_to(node.operands[position].shape, whole[position])
    elif isinstance(node, nodes.Map) and node.op != "astype":
        slopes = slopes_of(node)
        for position in wanted:
            if (slope := slopes[position]) is not None:
                yield position, _summed_to(node.operands[position].shape, cotangent, slope)
    elif isinstance(node, Call) and node.function.pullback:
        parts = node.function.pullback(node, node.function.checked(node, cotangent))
        yield from ((position, part) for position in wanted if (part := parts[position]) is not None)
    elif isinstance(node, nodes.Concat):
        ends = list(accumulate((int(piece.shape[node.axis]) for piece in node.operands), initial=0))
        for position in wanted:
            yield position, build.slice_axis(cotangent, node.axis, slice(ends[position], ends[position + 1]))
    else:
        for position in wanted:
            yield position, _cotangent_of(position, node, cotangent)


def _cotangent_of(position: int, node: Node, cotangent: Node) -> Node:
    x = node.operands[position]
    match node:
        case nodes.Map(op="astype"):
            return build.cast(cotangent, x.dtype)
        case nodes.Require():
            return node.replaced([cotangent, node.operands[1]])  # a gradient may never read the value
        case nodes.Reshape():
            return build.reshape(cotangent, x.shape)
        case nodes.Resize():
            return build.resize(cotangent, x.shape)
        case nodes.Broadcast():
            return _summed_to(x.shape, cotangent)
        case nodes.Permute():
            return build.permute(cotangent, [node.axes.index(axis) for axis in range(len(x.shape))])
        case nodes.Reduce(op="sum"):
            return build.broadcast(cotangent, x.shape)
        case nodes.Reduce(op="max" | "min"):
            wins = build.apply("equal", x, node)
            share = build.apply(
                "divide", cotangent, build.reduce("add", build.cast(wins, x.dtype), node.axes)
            )
            return build.apply("where", wins, share, build.constant(0, x.dtype))
        case nodes.Reduce(op="prod"):
            return _product_cotangent(x, node.axes, cotangent)
        case nodes.Cumulative(op="cumulative_sum"):
            return products.suffix_sums(cotangent, node.axis)
        case nodes.Cumulative(op="cumulative_prod"):
            return products.running_product_cotangent(x, cotangent, node.axis)
        case nodes.Cumulative(op="cumulative_max" | "cumulative_min"):
            return products.running_extreme_cotangent(node, cotangent)
        case nodes.Matmul() if position == 0:
            return _contracted(build.transposed(cotangent), build.transposed(node.operands[1]), x.shape)
        case nodes.Matmul():
            return _contracted(node.operands[0], cotangent, x.shape)
        case nodes.Update() if position == 0:
            return node.replaced([cotangent, build.full(node.operands[1].shape, 0, x.dtype)])
        case nodes.Update():
            return build.updated_part(cotangent, node)
        case nodes.Scatter(combine=None) if position == 0:
            return node.replaced(
                [cotangent, build.full(node.operands[1].shape, 0, x.dtype), *node.operands[2:]]
            )
        case nodes.Scatter(combine=None):
            read = build.gather_like(cotangent, node)
            if node.distinct:
                return read
            return build.apply("where", _is_last_write(node), read, build.constant(0, x.dtype))
        case nodes.Scatter(combine=combine) if combine and combine.name == "add":
            return build.gather_like(cotangent, node) if position else cotangent
        case nodes.Scatter(combine=combine) if combine and combine.reduction in ("max", "min"):
            winners, count = scatter_winners(node)
            share = build.apply("divide", cotangent, count)
            share = build.gather_like(share, node) if position else share
            return build.apply("where", winners[position], share, build.constant(0, x.dtype))
    raise no_derivative(node)


def no_derivative(node: Node) -> LazyTensorError:
    what = f"{node.combine}.at" if isinstance(node, nodes.Scatter) else node.op
    return LazyTensorError(
        node.at_line(f"{what} has no derivative. Pass its operands through lt.stop_gradient")
    )


def scatter_winners(node: nodes.Scatter) -> tuple[list[Node], Node]:
    """Which elements of the base and of the updates are the extreme, and how many are at each place."""
    base, updates, *indices = node.operands
    reached = build.gather(node, indices, node.axis)
    wins = [build.apply("equal", base, node), build.apply("equal", updates, reached)]
    kept, written = (build.cast(each, node.dtype) for each in wins)
    count = build.scatter(kept, written, indices, node.axis, "add")
    return wins, build.apply("maximum", count, build.constant(1, node.dtype))  # nothing equals a NaN


def _summed_to(shape: Shape, cotangent: Node, slope: Slope = 1) -> Node:
    """`cotangent * slope`, summed over the axes along which an operand of this shape was broadcast.

    Factors that are constant along those axes are applied after the sum, and a repeated value is
    multiplied by its count, not added up.
    """
    full, rank = cotangent.shape, len(cotangent.shape)
    if isinstance(cotangent, nodes.Broadcast):
        cotangent = cotangent.operands[0]
    if shape == full:
        return build.broadcast(times(cotangent, slope), shape)
    padded = with_rank(shape, rank)
    axes = [axis for axis in range(rank) if padded[axis] == 1 and full[axis] != 1]
    varying, steady = factored(slope, lambda own: any(with_rank(own, rank)[axis] != 1 for axis in axes))

    total = times(cotangent, varying)
    total = build.reshape(total, with_rank(total.shape, rank))
    repeated = [axis for axis in axes if total.shape[axis] == 1]
    if len(repeated) < len(axes):
        total = build.reduce("add", total, [axis for axis in axes if axis not in repeated])
    for axis in repeated:
        total = build.apply("absorb", build.cast(build.size_of(full[axis]), total.dtype), total)
    return build.reshape(build.broadcast(times(total, steady), padded), shape)


def _product_cotangent(x: Node, axes: Sequence[int], cotangent: Node) -> Node:
    """A product over several axes is one product after another."""
    stages = []
    for axis in axes:
        stages.append(products.product_of_others(x, axis))
        x = products.product_along(x, axis)
    for others in reversed(stages):
        cotangent = build.apply("absorb", cotangent, others)
    return cotangent


def _contracted(left: Node, right: Node, shape: Shape) -> Node:
    """`left.mT @ right`, summed over the batch axes where `shape` has size 1.

    Those axes join the contracted one where they can, so that no stack of products is stored.
    """
    rank = len(shape)
    summed = [axis for axis in range(rank - 2) if shape[axis] == 1 and left.shape[axis] != 1]
    sizes = [left.shape[axis] for axis in (*summed, rank - 2)]
    if not summed or any(isinstance(size, SymbolicSize) for size in sizes):
        return _summed_to(shape, build.matmul(build.transposed(left), right, absorbing=True))
    kept = [axis for axis in range(rank - 2) if axis not in summed]

    def stacked(x: Node) -> Node:
        moved = build.permute(x, [*kept, *summed, rank - 2, rank - 1])
        return build.reshape(moved, (*moved.shape[: len(kept)], element_count(sizes), x.shape[-1]))

    return build.reshape(build.matmul(build.transposed(stacked(left)), stacked(right), absorbing=True), shape)


def _is_last_write(node: nodes.Scatter) -> Node:
    """Which updates survive: scatter each one's number, and see which numbers can be read back."""
    base, updates, *indices = node.operands
    places = base.shape[: node.axis + len(indices)]
    shape = build.gathered_shape(places, indices, node.axis)
    numbers = build.flat_positions(shape, build.size_of(0))
    unwritten = build.resize(build.full((0,) * len(places), 0, INT64), places, zeroed=False)
    last = build.scatter(unwritten, numbers, indices, node.axis)
    survives = build.apply("equal", build.gather(last, indices, node.axis), numbers)
    return build.reshape(survives, shape + (1,) * (len(updates.shape) - len(shape)))
