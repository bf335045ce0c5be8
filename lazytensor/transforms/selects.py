"""If-conversion: a branch that cannot raise, as work that is always done and a `where` for each result."""

from lazytensor.graph import build, nodes
from lazytensor.graph.control import Loop
from lazytensor.graph.dtypes import BOOL
from lazytensor.graph.graph import substitute
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import element_count, is_static
from lazytensor.graph.size_classes import EXACT
from lazytensor.graph.structure import can_raise
from lazytensor.transforms.accesses import versions


def as_selects(loop: Loop, most_cost: float) -> list[Node] | None:
    """The results of a loop of one step or none, if its work may run regardless and costs at most this."""
    body = loop.body
    if loop.kind != "cond" or len(body.outputs) > loop.carries or loop.sequences:
        return None
    writes: set[Node] = set()
    in_place: set[int] = set()
    for position, carry in enumerate(loop.split(body.inputs)[1]):
        if not _is_small(carry):
            counts = versions(loop, carry)
            if counts is None or not all(_is_plain_write(x) for x in counts if x is not carry):
                return None
            writes.update(counts)
            in_place.add(position)
    cost = 0
    for node in body.nodes[len(body.inputs) :]:
        is_simple = isinstance(node, nodes.Map | nodes.Gather | nodes.Reduce | nodes.Concat | nodes.Update)
        if can_raise(node) or (isinstance(node, nodes.Gather) and not is_static(node.operands[0].shape)):
            return None
        if is_simple and _is_small(node):
            cost += element_count(node.shape) * (node.scalar.cost if isinstance(node, nodes.Map) else 1)
        elif not (node in writes or isinstance(node, nodes.View | nodes.Constant | nodes.Iota)):
            return None
    if cost > most_cost:
        return None

    count = loop.operands[0]
    is_cast = count.op == "astype" and count.operands[0].dtype == BOOL
    taken = count.operands[0] if is_cast else build.apply("greater", count, build.size_of(0))

    def rule(old: Node, node: Node) -> Node:
        if old not in writes:
            return node
        assert isinstance(node, nodes.Scatter)
        base, value = node.operands[:2]
        there = build.gather_like(base, node)
        value = build.apply(node.combine, there, value) if node.combine else value
        return build.scatter_like(base, build.apply("where", taken, value, there), node, None)

    given: dict[Node, Node] = dict(zip(body.inputs, (build.size_of(0), *loop.operands[1:]), strict=True))
    new = substitute(body.nodes, given, rule)
    pairs = enumerate(zip(body.outputs, loop.operands[1:], strict=False))
    return [
        new[output]
        if position in in_place or new[output] is old
        else build.apply("where", taken, new[output], old)
        for position, (output, old) in pairs
    ]


def _is_small(node: Node) -> bool:
    shapes = [node.shape, node.operands[0].shape] if isinstance(node, nodes.Reduce) else [node.shape]
    return all(is_static(shape) and element_count(shape) <= EXACT for shape in shapes)


def _is_plain_write(node: Node) -> bool:
    return isinstance(node, nodes.Scatter) and node.distinct and _is_small(node.operands[1])
