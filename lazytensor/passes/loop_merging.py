"""Loops that take the same steps from the same operands become one, with the stacks of all.

A gradient runs its loop again to stack states. Later transforms may copy the two separately, so loops are
compared by structure, before any other pass can make them differ.
"""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace

from lazytensor.graph import build
from lazytensor.graph.control import Loop, Result
from lazytensor.graph.graph import Graph, substituted
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import SymbolicSize
from lazytensor.graph.structure import numbered_shape
from lazytensor.passes.loop_rewriting import Outcome, has_loops, steps_of, with_loops_replaced
from lazytensor.transforms.loop_segments import segmented, wants_segments


def merge_loops(graph: Graph) -> Graph:
    """The graph with its equal loops merged, at every depth."""
    if not has_loops(graph):
        return graph
    graph = with_loops_replaced(graph, _in_segments)
    numbering = _Numbering()
    numbers = numbering.of(graph)
    twins: defaultdict[int, list[Loop]] = defaultdict(list)
    for node in graph.nodes:
        if isinstance(node, Loop):
            twins[numbers[node]].append(node)
    outcomes: dict[Loop, Outcome] = {}

    def merged(old: Loop, loop: Loop) -> Outcome:
        if old not in outcomes:
            outcomes.update(_joined(twins[numbers[old]], loop, numbering.outputs))
        return outcomes[old]

    return with_loops_replaced(graph, merged)


def _in_segments(_: Loop, loop: Loop) -> Outcome:
    """A checkpointed loop takes the form that its gradient has, so that the two merge."""
    is_cut = wants_segments(loop) and not isinstance(loop.length, SymbolicSize)
    return steps_of(loop), dict(enumerate(segmented(loop) if is_cut else build.results(loop)))


def _joined(twins: list[Loop], first: Loop, numbers: dict[Loop, list[int]]) -> dict[Loop, Outcome]:
    carries, inputs = first.carries, first.body.inputs
    stacks: dict[int, Node] = {}
    for twin in twins:
        rows = substituted(twin.body.outputs[carries:], dict(zip(twin.body.inputs, inputs, strict=True)))
        for number, row in zip(numbers[twin][carries:], rows, strict=True):
            stacks.setdefault(number, row)
    loop = replace(first, body=merge_loops(Graph([*first.body.outputs[:carries], *stacks.values()], inputs)))
    results = build.results(loop)
    stack_of = dict(zip(stacks, results[carries:], strict=True))
    return {
        twin: (loop, dict(enumerate([*results[:carries], *[stack_of[n] for n in numbers[twin][carries:]]])))
        for twin in twins
    }


class _Numbering:
    """Gives one number to nodes that are the same function of their graphs' inputs."""

    def __init__(self) -> None:
        self._known: dict[tuple[object, ...], int] = {}
        self.outputs: dict[Loop, list[int]] = {}  # the numbers of each body's outputs

    def of(self, graph: Graph) -> dict[Node, int]:
        places: dict[Node, int] = {node: place for place, node in enumerate(graph.inputs)}
        numbers: dict[Node, int] = {}
        for node in graph.nodes:
            operands = tuple([numbers[operand] for operand in node.operands])
            traits = places[node] if node in places else self._traits(node)
            key = (type(node), operands, numbered_shape(node, numbers), node.dtype, traits)
            numbers[node] = self._known.setdefault(key, len(self._known))
        return numbers

    def _traits(self, node: Node) -> Hashable:
        if isinstance(node, Loop):
            if node not in self.outputs:
                inside = self.of(node.body)
                self.outputs[node] = [inside[output] for output in node.body.outputs]
            others = [trait for trait in node.attributes() if trait is not node.body]
            return tuple(self.outputs[node][: node.carries]), *others
        if isinstance(node, Result) and isinstance(loop := node.operands[0], Loop):
            return min(node.position, loop.carries), self.outputs[loop][node.position]
        return node.attributes()
