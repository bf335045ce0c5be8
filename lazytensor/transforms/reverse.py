"""Reverse mode. The derivative is more graph, so it is optimised, fused and differentiated like any other."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from lazytensor.graph import build
from lazytensor.graph.control import Loop, Result, Rule, Ruled
from lazytensor.graph.graph import substitute, topological_order
from lazytensor.graph.nodes import Gather, Input, Node, Scatter, Slice, Update, attributed_to
from lazytensor.graph.shapes import Shape
from lazytensor.transforms.accesses import readers_first
from lazytensor.transforms.activity import active_nodes
from lazytensor.transforms.cotangents import operand_cotangents
from lazytensor.transforms.loop_cotangents import Twin, loop_cotangents
from lazytensor.transforms.placement import added, unsliced
from lazytensor.transforms.rules import rule_cotangents
from lazytensor.transforms.sparse_arrays import Arrays
from lazytensor.transforms.squares import Squares


def pullback(
    outputs: Sequence[Node], cotangents: Sequence[Node], wrt: Sequence[Node], leaves: Sequence[Node] = ()
) -> list[Node]:
    """The cotangent of each of `wrt`, given those of `outputs`. It is zeros where no path joins them."""
    found, _ = _pull(list(zip(outputs, cotangents, strict=True)), set(wrt), leaves, None, None)
    return [found.get(node) or build.full(node.shape, 0, node.dtype) for node in wrt]


def pullback_beside(
    outputs: Sequence[Node], cotangents: Sequence[Node], wrt: Sequence[Node], beside: Sequence[Node]
) -> tuple[list[Node], list[Node]]:
    """As `pullback`, with equals of `beside` from the loops that keep the tapes, so that none runs twice."""
    found, equals = _pull(list(zip(outputs, cotangents, strict=True)), set(wrt), (), None, beside)
    return [found.get(node) or build.full(node.shape, 0, node.dtype) for node in wrt], equals


def _pull(
    given: Sequence[tuple[Node, Node]],
    variables: Collection[Node],
    leaves: Sequence[Node],
    around: Arrays | None,
    beside: Sequence[Node] | None,
) -> tuple[dict[Node, Node], list[Node]]:
    """The cotangents that the `given` outputs send to `variables`, never looking behind `leaves`.

    In a loop's body, `around` tells which arrays are too large to keep at each step.
    """
    order = topological_order([output for output, _ in given], leaves)
    ends = set(leaves)
    squares = Squares(order, ends.union(variables))
    order = readers_first(squares.merged(order, leaves))
    active = active_nodes(order, variables)
    received: defaultdict[Node, _Sum] = defaultdict(_Sum)
    for output, cotangent in given:
        if output in active:
            received[active[output]].whole.append(build.broadcast(cotangent, output.shape))

    found: dict[Node, Node] = {}
    twins: dict[Node, Twin] = {}
    seeds: defaultdict[Node, dict[int, Node]] = defaultdict(dict)  # a Loop or Rule awaits all its results
    for node in reversed(order):
        if node in seeds and isinstance(node, Loop):
            with attributed_to(node.origin):
                varying = {operand for operand in node.operands if operand in active}

                def so_far(operand: Node) -> Node:
                    return received.pop(active[operand], _Sum()).total(operand)

                parts, twin = loop_cotangents(node, seeds.pop(node), varying, so_far, _pull, around)
                twins |= {node: twin} if twin else {}
                for operand, part in [pair for pair in parts if pair[0] in varying]:
                    received[active[operand]].whole.append(build.resize(part, operand.shape))
        if node in seeds and isinstance(node, Rule):
            for operand, part in rule_cotangents(node, seeds.pop(node), active):
                received[active[operand]].whole.append(part)
        if node not in received:
            continue
        with attributed_to(node.origin):
            cotangent = received.pop(node).total(node)
            if node in variables:
                found[node] = cotangent
            if node in ends:
                continue
            if smooth := squares.stand_ins.get(node):
                if smooth in active:
                    received[active[smooth]].whole.append(cotangent)
                continue
            if isinstance(node, Result | Ruled):
                earlier = seeds[node.operands[0]].get(node.position)
                seeds[node.operands[0]][node.position] = added([earlier, cotangent]) if earlier else cotangent
                continue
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
    if beside is None or not twins:
        return found, list(beside or ())
    equals = _on_twins([*found.values(), *beside], twins, leaves)
    return dict(zip(found, equals, strict=False)), equals[len(found) :]


def _on_twins(roots: Sequence[Node], twins: Mapping[Node, Twin], leaves: Sequence[Node]) -> list[Node]:
    """`roots`, computed from each loop's twin in place of the loop."""
    order = topological_order(roots, leaves)
    ahead = [
        x
        for node in order
        for x in (*([twins[node].steps, *twins[node].results] if node in twins else ()), node)
    ]
    new: dict[Node, Node] = {}

    def rule(old: Node, node: Node) -> Node:
        if old in twins:
            node = new.get(twins[old].steps, node)
        elif isinstance(old, Result) and old.operands[0] in twins:
            node = new.get(twins[old.operands[0]].results[old.position], node)
        new[old] = node
        return node

    found = substitute(topological_order(ahead, leaves), {node: node for node in leaves}, rule)
    return [found[node] for node in roots]


class _Sum:
    """What a node's users send back. Those that read a part of it wait, so that each costs only its size."""

    def __init__(self) -> None:
        self.whole: list[Node] = []
        self.slices: list[tuple[Slice, Node]] = []
        self.gathers: list[tuple[Gather, Node]] = []

    def total(self, node: Node) -> Node:
        if self.whole and _is_small_share([cut for cut, _ in self.slices], node):
            total = self.whole[0]
            for cut, piece in self.slices:
                summed = build.apply("add", cut.replaced([total]), piece)
                total = build.update(total, summed, cut.starts, cut.steps)
            total = added([total, *self.whole[1:]])
        else:
            parts = [*self.whole, unsliced(self.slices, node)] if self.slices else self.whole
            total = added(parts) if parts else build.full(node.shape, 0, node.dtype)
        for gather, cotangent in self.gathers:
            with attributed_to(gather.origin):
                total = build.scatter_like(total, cotangent, gather, "add")
        return total


def _is_small_share(cuts: Sequence[Slice], node: Node) -> bool:
    """Whether `node` may be in a series of writes, of which these read little: so is its cotangent."""

    def count(shape: Shape) -> int:
        return math.prod(size for size in shape if isinstance(size, int))

    read = sum(count(cut.shape) for cut in cuts)
    return isinstance(node, Update | Scatter | Result | Input) and 2 * read < count(node.shape)
