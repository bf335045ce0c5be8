"""Putting a body's reads and writes in the form that analyses follow: straight on the array, and unchecked
wherever the ranges of their indices allow."""

from collections.abc import Sequence
from dataclasses import replace

from lazytensor.graph import build, nodes
from lazytensor.graph.control import Loop
from lazytensor.graph.dtypes import BOOL, INT64
from lazytensor.graph.graph import Graph, substitute
from lazytensor.graph.nodes import Node
from lazytensor.graph.ranges import Ranges
from lazytensor.graph.shapes import Size
from lazytensor.graph.structure import are_equal
from lazytensor.graph.terms import Term, f

# Given the least and greatest of `a - b`: whether the comparison always holds, and whether it never does.
_DECIDED = {
    "less": lambda low, high: (high < 0, low >= 0),
    "less_equal": lambda low, high: (high <= 0, low > 0),
    "greater": lambda low, high: (low > 0, high <= 0),
    "greater_equal": lambda low, high: (low >= 0, high < 0),
    "equal": lambda low, high: (low == high == 0, low > 0 or high < 0),
    "not_equal": lambda low, high: (low > 0 or high < 0, low == high == 0),
}


def direct_body(loop: Loop, ranges: Ranges) -> Loop:
    """The loop with its own body in that form. `ranges` are those inside it."""

    def rule(old: Node, node: Node) -> Node:
        node = with_ranges(old, node, ranges)
        if node.op == "copy" and isinstance(node, nodes.Map):
            return node.operands[0]
        if isinstance(node, nodes.Gather):
            return _through_views(node)
        return _accumulating(node, ranges) if isinstance(node, nodes.Scatter) else node

    new = substitute(loop.body.nodes, {node: node for node in loop.body.inputs}, rule)
    return replace(loop, body=Graph([new[node] for node in loop.body.outputs], loop.body.inputs))


def with_ranges(old: Node, node: Node, ranges: Ranges) -> Node:
    """`node`, a copy of `old`, without the tests and checks whose outcome the ranges decide."""
    if isinstance(node, nodes.Gather | nodes.Scatter) and any(node.checked):
        count = len(node.checked)
        indices, checked = list(node.operands[-count:]), list(node.checked)
        for place, index in enumerate(old.operands[-count:]):
            form, size = ranges.of(index), ranges.size(old.operands[0].shape[node.axis + place])
            if checked[place] and (form - size).high < 0 <= (form + size).low:
                checked[place] = False
                if form.low < 0:
                    indices[place] = _from_start(indices[place], node.operands[0].shape[node.axis + place])
        return replace(node, operands=(*node.operands[:-count], *indices), checked=tuple(checked))
    if (
        isinstance(node, nodes.Require)
        and node.error is OverflowError
        and isinstance(old.operands[0], nodes.Map)
    ):
        is_safe = old.operands[0].dtype.kind in "iu" and ranges.cannot_wrap(old.operands[0])
        return node.operands[0] if is_safe else node
    if not isinstance(node, nodes.Map) or node.operands[-1].dtype.kind not in "iu":
        return node
    if (node.op in _DECIDED or node.op in ("minimum", "maximum")) and all(map(_may_go, node.operands)):
        gap = ranges.of(old.operands[0]) - ranges.of(old.operands[1])
        if node.op in _DECIDED and any(decided := _DECIDED[node.op](gap.low, gap.high)):
            return build.full(node.shape, decided[0], BOOL)
        if node.op not in _DECIDED and (gap.high <= 0 or gap.low >= 0):
            return build.broadcast(node.operands[(gap.high <= 0) != (node.op == "minimum")], node.shape)
    if node.op in ("floor_divide", "remainder") and node.dtype == INT64:
        dividend, divisor = map(ranges.of, old.operands)
        if dividend.low >= 0 and divisor.low == divisor.high > 0 and divisor.low.bit_count() == 1:
            name, by = ("bitwise_and", divisor.low - 1)
            if node.op == "floor_divide":
                name, by = "bitwise_right_shift", by.bit_length()
            return build.broadcast(build.apply(name, node.operands[0], build.size_of(by)), node.shape)
    return node


def _may_go(node: Node, depth: int = 3) -> bool:
    """Whether a test may stop reading it. One may be there only to make a check run."""
    if isinstance(node, nodes.Map | nodes.View) and depth:
        return all(_may_go(x, depth - 1) for x in node.operands)
    return not isinstance(node, nodes.Require)


def _from_start(index: Node, size: Size) -> Node:
    position = Term(index)
    return f.where(position < 0, position + Term(build.size_of(size)), position).node


def _within(index: Node, size: Size) -> Node:
    """The index counted from the start. It raises if it is out of range."""
    position = Term(_from_start(index, size))
    inside = (position >= 0) & (position < Term(build.size_of(size)))
    return build.require(
        position.node, inside.node, IndexError, f"an index is out of bounds for an axis with size {size}"
    )


def _is_plain_view(node: Node) -> bool:
    if isinstance(node, nodes.Reshape):
        return [n for n in node.shape if n != 1] == [n for n in node.operands[0].shape if n != 1]
    return isinstance(node, nodes.Slice | nodes.Permute)


def _through_views(gather: nodes.Gather) -> Node:
    """The same elements from the array behind the views, so that their cotangent goes straight to it."""
    source, *given = gather.operands
    if not _is_plain_view(source) or 0 in source.shape:
        return gather
    rank, trailing = len(gather.shape), len(source.shape) - gather.axis - len(given)

    def along(axis: int, size: Size) -> tuple[Node, bool]:
        position = build.size_of(0) if size == 1 else build.iota(size)
        return build.reshape(position, tuple([size if other == axis else 1 for other in range(rank)])), False

    places = [along(axis, size) for axis, size in enumerate(source.shape[: gather.axis])]
    places += [
        (build.reshape(x, x.shape + (1,) * trailing), c) for x, c in zip(given, gather.checked, strict=True)
    ]
    places += [along(axis, gather.shape[axis]) for axis in range(rank - trailing, rank)]
    while _is_plain_view(source):
        base = source.operands[0]
        if isinstance(source, nodes.Permute):
            places = [places[source.axes.index(axis)] for axis in range(len(places))]
        elif isinstance(source, nodes.Slice):
            places = list(map(_in_slice, places, source.shape, base.shape, source.starts, source.steps))
        elif any(
            is_checked and size == 1 for (_, is_checked), size in zip(places, source.shape, strict=True)
        ):
            break
        elif base.shape:
            kept = iter([place for place, size in zip(places, source.shape, strict=True) if size != 1])
            places = [along(-1, 1) if size == 1 else next(kept) for size in base.shape]
        else:
            break
        source = base
    indices, checked = zip(*places, strict=True)
    return build.broadcast(build.gather(source, indices, 0, checked), gather.shape)


def _in_slice(place: tuple[Node, bool], size: Size, whole: Size, start: int, step: int) -> tuple[Node, bool]:
    if (size, start, step) == (whole, 0, 1):
        return place
    index = Term(_within(place[0], size) if place[1] else place[0])
    return ((index * step if step != 1 else index) + start).node, False


def _accumulating(scatter: nodes.Scatter, ranges: Ranges) -> Node:
    """`x[i] = x[i] + v` as one scatter that adds, which has a cheaper derivative and lets steps collide."""
    base, value, *indices = scatter.operands
    if (
        scatter.combine
        or not scatter.distinct
        or value.op not in ("add", "subtract")
        or base.dtype.kind not in "fiu"
    ):
        return scatter
    old, term = value.operands
    is_there = isinstance(old, nodes.Gather) and (old.operands[0], old.axis, old.shape) == (
        base,
        scatter.axis,
        value.shape,
    )
    if not is_there or not _are_same(old.operands[1:], indices, ranges):
        return scatter
    return build.scatter_like(
        base, build.apply("negative", term) if value.op == "subtract" else term, scatter, "add"
    )


def _are_same(first: Sequence[Node], second: Sequence[Node], ranges: Ranges) -> bool:
    return len(first) == len(second) and all(
        (not a.shape and not b.shape and ranges.of(a) == ranges.of(b)) or are_equal(a, b, most=64)
        for a, b in zip(first, second, strict=True)
    )
