"""Forward mode. Only the values on a path from a given tangent to a wanted one get a tangent."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from operator import or_

from lazytensor.graph import build, nodes
from lazytensor.graph.control import Loop, Result, Rule
from lazytensor.graph.dtypes import is_inexact
from lazytensor.graph.graph import Graph, copied, topological_order
from lazytensor.graph.nodes import Node, attributed_to
from lazytensor.transforms.complex_rules import is_non_holomorphic
from lazytensor.transforms.forward_rules import tangent_of
from lazytensor.transforms.squares import Squares


def pushforward(
    outputs: Sequence[Node], tangents: Mapping[Node, Node], beside: Sequence[Node] = ()
) -> tuple[list[Node], list[Node]]:
    """Equals of `outputs` and then of `beside`, and the tangent of each output: zeros where no path leads.

    The equals read the loops that carry the tangents, so that no loop runs twice.
    """
    return _pushed(outputs, tangents, beside, _Paths())


class _Paths:
    """Which values a tangent can pass between. Each loop's body is studied once."""

    def __init__(self) -> None:
        self._reaches: dict[Loop, list[int]] = {}

    def sources(self, node: Node) -> Sequence[Node]:
        """The nodes whose tangents make this one's. A Result takes them straight from its loop's operands."""
        if not is_inexact(node.dtype) or (isinstance(node, nodes.Map) and _is_flat(node)):
            return ()
        if isinstance(node, Result):
            loop = _loop_of(node)
            reach = self.reaches(loop)[node.position]
            return [operand for position, operand in enumerate(loop.operands) if reach >> position & 1]
        if isinstance(node, Rule):
            _, arguments, _, closed_over = node.split(node.operands)
            return [*arguments, *closed_over]
        return node.operands

    def reaches(self, loop: Loop) -> list[int]:
        """For each result, the operands that it depends on after any number of steps, as a set of bits."""
        if loop not in self._reaches:
            masks: dict[Node, int] = {node: 1 << position for position, node in enumerate(loop.body.inputs)}
            for node in loop.body.nodes:
                if node not in masks:
                    masks[node] = reduce(or_, [masks[source] for source in self.sources(node)], 0)
            reaches = [masks[output] for output in loop.body.outputs]
            for carry in range(loop.carries):
                bit = 2 << carry
                reaches[carry] |= bit  # the loop may run no step
                reaches = [reach | reaches[carry] if reach & bit else reach for reach in reaches]
            self._reaches[loop] = reaches
        return self._reaches[loop]


def _is_flat(node: nodes.Map) -> bool:
    return node.scalar.partials is None and node.op != "astype" and not is_non_holomorphic(node)


def _loop_of(result: Result) -> Loop:
    [loop] = result.operands
    assert isinstance(loop, Loop)
    return loop


def _pushed(
    outputs: Sequence[Node], given: Mapping[Node, Node], beside: Sequence[Node], paths: _Paths
) -> tuple[list[Node], list[Node]]:
    order = topological_order([*outputs, *beside], given)
    squares = Squares(order, given)
    order, smooth = squares.merged(order, list(given))[len(given) :], squares.stand_ins
    wanted = _on_a_path(order, outputs, given, lambda x: [smooth[x]] if x in smooth else paths.sources(x))
    wanted_results: defaultdict[Node, set[int]] = defaultdict(set)
    for node in wanted:
        if isinstance(node, Result) and node not in smooth:
            wanted_results[node.operands[0]].add(node.position)

    tangents = dict(given)
    equal: dict[Node, Node] = {}
    results: dict[Node, tuple[list[Node], dict[int, Node]]] = {}
    for node in order:
        operands = tuple([equal.get(operand, operand) for operand in node.operands])
        with attributed_to(node.origin):
            if isinstance(node, Loop) and node in wanted_results:
                incoming = [tangents.get(operand) for operand in node.operands]
                loop, values, outgoing = _pushed_loop(node, operands, incoming, wanted_results[node], paths)
                equal[node], results[node] = loop, (values, outgoing)
            elif isinstance(node, Result) and node.operands[0] in results:
                values, outgoing = results[node.operands[0]]
                equal[node] = values[node.position]
                if node in wanted:
                    tangents[node] = build.resize(outgoing[node.position], equal[node].shape)
            else:
                if (copy := copied(node, operands, equal)) is not node:
                    equal[node] = copy
                if node in wanted and node in smooth:
                    tangents[node] = tangents[smooth[node]]
                elif node in wanted:
                    incoming = [tangents.get(operand) for operand in node.operands]
                    tangents[node] = tangent_of(equal.get(node, node), incoming)
    return (
        [equal.get(node, node) for node in (*outputs, *beside)],
        [tangents.get(node) or build.full(node.shape, 0, node.dtype) for node in outputs],
    )


def _on_a_path(
    order: Sequence[Node],
    outputs: Sequence[Node],
    given: Mapping[Node, Node],
    sources: Callable[[Node], Sequence[Node]],
) -> set[Node]:
    reached = set(given)
    for node in order:
        if not reached.isdisjoint(sources(node)):
            reached.add(node)
    needed = set(outputs)
    for node in reversed(order):
        if node in needed:
            needed.update(sources(node))
    return (reached & needed).difference(given)


def _pushed_loop(
    loop: Loop, operands: Sequence[Node], incoming: Sequence[Node | None], wanted: set[int], paths: _Paths
) -> tuple[Loop, list[Node], dict[int, Node]]:
    """The loop with tangents after its carries, sequences, invariants and stacks, and its results.

    Those are the old results' equals, and the tangents of at least the `wanted` ones, by position.
    """
    reaches, body = paths.reaches(loop), loop.body
    needed = reduce(or_, [reaches[position] for position in wanted])
    moving = sum(1 << position for position, tangent in enumerate(incoming) if tangent is not None)
    moving |= sum(2 << carry for carry in range(loop.carries) if reaches[carry] & moving)
    _, *groups = loop.split(range(len(operands)))
    chosen = [[position for position in group if (needed & moving) >> position & 1] for group in groups]

    inner: dict[Node, Node] = {}
    inputs = [body.inputs[0]]
    outer: list[list[Node]] = []
    for group, positions in zip(groups, chosen, strict=True):
        inputs += [body.inputs[position] for position in group]
        outer.append([operands[position] for position in group])
        for position in positions:
            primal = body.inputs[position]
            inputs.append(
                build.placeholder(primal.open_shape, primal.dtype, primal.name and f"d_{primal.name}")
            )
            inner[primal] = build.resize(inputs[-1], primal.shape)
            outer[-1].append(incoming[position] or build.full(operands[position].shape, 0, primal.dtype))

    carried = [position - 1 for position in chosen[0]]
    derived = carried + sorted(position for position in wanted if position >= loop.carries)
    values, tangents = _pushed([body.outputs[position] for position in derived], inner, body.outputs, paths)
    values, old, new = values[len(derived) :], loop.carries, len(carried)
    pushed = build.loop(
        loop.kind,
        Graph([*values[:old], *tangents[:new], *values[old:], *tangents[new:]], inputs),
        operands[0],
        *outer,
        length=loop.length,
        reverse=loop.reverse,
        stops=loop.stops,
        checkpoint=loop.checkpoint,
    )
    found, end = build.results(pushed), len(values) + new
    outgoing = dict(zip(derived, found[old : old + new] + found[end:], strict=True))
    return pushed, found[:old] + found[old + new : end], outgoing
