"""Complex folds that mix the two parts, in terms of nodes that do not: loops, real folds and gathers."""

import math

from lazytensor.graph import build, nodes
from lazytensor.graph.dtypes import INT32, INT64
from lazytensor.graph.graph import Graph
from lazytensor.graph.nodes import Node
from lazytensor.graph.scalar_ops import ScalarOp
from lazytensor.graph.shapes import element_count


def unfolded(node: Node) -> Node | None:
    """An equal of `node` on the same operands, if it is such a fold."""
    if not isinstance(node, nodes.Reduce | nodes.ArgReduce | nodes.Cumulative | nodes.Scatter):
        return None
    x, combine = node.operands[0], node.combine
    if x.dtype.kind != "c" or combine is None or combine.name == "add":
        return None
    if isinstance(node, nodes.ArgReduce):
        return _position_of_extreme(combine, x, node.axis)
    if isinstance(node, nodes.Cumulative):
        return _in_order(combine, x, node.axis, keeps_all=True)
    if isinstance(node, nodes.Scatter):
        return _one_by_one(combine, node)
    for axis in reversed(node.axes):
        is_extreme = combine.name in ("maximum", "minimum")
        x = _extreme(combine, x, axis) if is_extreme else _in_order(combine, x, axis, keeps_all=False)
    return x


def _position_of_extreme(combine: ScalarOp, x: Node, axis: int) -> Node:
    """The first NaN, or else the first of the extremes by real part and then by imaginary part."""
    is_nan, real, imag = build.apply("isnan", x), build.real(x), build.imag(x)
    real = build.apply("where", is_nan, build.constant(math.nan, real.dtype), real)
    leads = build.apply("equal", real, build.reduce(combine, real, [axis]))
    imag = build.apply("where", leads, imag, build.constant(combine.identity(imag.dtype)))
    wins = build.apply("logical_and", leads, build.apply("equal", imag, build.reduce(combine, imag, [axis])))
    return build.arg_reduce("maximum", build.cast(build.apply("logical_or", wins, is_nan), INT32), axis)


def _extreme(combine: ScalarOp, x: Node, axis: int) -> Node:
    last = len(x.shape) - 1
    rows = build.permute(x, [*range(axis), *range(axis + 1, last + 1), axis])
    found = build.gather(rows, [_position_of_extreme(combine, rows, last)], last)
    return build.reshape(found, build.resized(x.shape, axis, 1))


def _in_order(combine: ScalarOp, x: Node, axis: int, keeps_all: bool) -> Node:
    """The fold along `axis` as a loop: each of its running values, or the last."""
    if x.shape[axis] == 0:
        one = build.resized(x.shape, axis, 1)
        return x if keeps_all else build.full(one, combine.identity(x.dtype), x.dtype)
    later = range(axis + 1, len(x.shape))
    rows = build.permute(x, [axis, *range(axis), *later])
    first, others = build.slice_axis(rows, 0, slice(1)), build.slice_axis(rows, 0, slice(1, None))
    total, row = (build.placeholder(rows.shape[1:], x.dtype) for _ in range(2))
    following = build.apply(combine, total, row)
    body = Graph([following] * (1 + keeps_all), [build.placeholder((), INT64), total, row])
    count, start = others.shape[0], build.reshape(first, total.shape)
    loop = build.loop("scan", body, build.size_of(count), [start], [others], length=count)
    last, *stack = build.results(loop)
    rows = build.concat([first, *stack], 0) if keeps_all else build.reshape(last, first.shape)
    return build.permute(rows, [*range(1, axis + 1), 0, *later])


def _one_by_one(combine: ScalarOp, node: nodes.Scatter) -> Node:
    base, updates, *indices = node.operands
    tail = base.shape[node.axis + len(indices) :]
    shape = updates.shape[: len(updates.shape) - len(tail)]
    count = element_count(shape)
    batch = [
        build.reshape(build.iota(size), (size,) + (1,) * (len(shape) - axis - 1))
        for axis, size in enumerate(base.shape[: node.axis])
    ]
    sequences = [build.reshape(updates, (count, *tail))]
    sequences += [build.reshape(build.broadcast(index, shape), (count,)) for index in (*batch, *indices)]
    total = build.placeholder(base.shape, base.dtype)
    update, *place = (build.placeholder(x.shape[1:], x.dtype) for x in sequences)
    following = build.scatter(total, build.apply(combine, build.gather(total, place), update), place)
    body = Graph([following], [build.placeholder((), INT64), total, update, *place])
    return build.results(build.loop("scan", body, build.size_of(count), [base], sequences, length=count))[0]
