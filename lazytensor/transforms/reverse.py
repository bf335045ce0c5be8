"""Reverse mode. The derivative is more graph, so it is optimised, fused and differentiated like any other."""

from collections import defaultdict
from collections.abc import Sequence

from lazytensor.graph import build
from lazytensor.graph.graph import topological_order
from lazytensor.graph.nodes import Gather, Node, Slice, View, attributed_to
from lazytensor.transforms.cotangents import operand_cotangents
from lazytensor.transforms.placement import added, unsliced


def pullback(outputs: Sequence[Node], cotangents: Sequence[Node], wrt: Sequence[Node]) -> list[Node]:
    """The cotangent of each of `wrt`, given those of `outputs`. It is zeros where no path joins them."""
    variables = set(wrt)
    active = _active_nodes(outputs, variables)
    received: defaultdict[Node, _Sum] = defaultdict(_Sum)
    for output, cotangent in zip(outputs, cotangents, strict=True):
        if output in active:
            received[active[output]].whole.append(build.broadcast(cotangent, output.shape))

    found: dict[Node, Node] = {}
    for node in reversed(active):
        if node not in received:
            continue
        with attributed_to(node.origin):
            cotangent = received.pop(node).total(node)
            if node in variables:
                found[node] = cotangent
            wanted = [position for position, operand in enumerate(node.operands) if operand in active]
            if not wanted:
                continue
            if isinstance(node, Slice):
                received[active[node.operands[0]]].slices.append((node, cotangent))
            elif isinstance(node, Gather):
                received[active[node.operands[0]]].gathers.append((node, cotangent))
            else:
                for position, part in operand_cotangents(node, cotangent, wanted):
                    received[active[node.operands[position]]].whole.append(part)
    return [found.get(node) or build.full(node.shape, 0, node.dtype) for node in wrt]


def _active_nodes(outputs: Sequence[Node], variables: set[Node]) -> dict[Node, Node]:
    """The floats that depend on a variable, in order, each with the node that collects its cotangent.

    That is itself, except that equal views share one: `x.T[i]` in a loop is many slices of one array.
    """
    active: dict[Node, Node] = {}
    views: dict[tuple[object, ...], Node] = {}
    for node in topological_order(outputs):
        if node.dtype.kind != "f":
            continue
        if node in variables:
            active[node] = node
        elif any(map(active.__contains__, node.operands)):
            if isinstance(node, View):
                key = (type(node), active[node.operands[0]], node.shape, node.attributes())
                active[node] = views.setdefault(key, node)
            else:
                active[node] = node
    return active


class _Sum:
    """What a node's users send back. Those that read a part of it wait, so that each costs only its size."""

    def __init__(self) -> None:
        self.whole: list[Node] = []
        self.slices: list[tuple[Slice, Node]] = []
        self.gathers: list[tuple[Gather, Node]] = []

    def total(self, node: Node) -> Node:
        parts = [*self.whole, unsliced(self.slices, node)] if self.slices else self.whole
        total = added(parts) if parts else build.full(node.shape, 0, node.dtype)
        for gather, cotangent in self.gathers:
            with attributed_to(gather.origin):
                total = build.scatter(total, cotangent, gather.operands[1:], gather.axis, "add")
        return total
