"""Drop the carries, stacks, sequences and invariants that no result needs, at every depth."""

from collections import defaultdict
from dataclasses import replace

from lazytensor.graph.control import Loop, Result
from lazytensor.graph.graph import Graph, copied, substitute
from lazytensor.graph.nodes import Length, Node
from lazytensor.passes.loop_rewriting import has_loops
from lazytensor.transforms.loop_parts import LoopParts


def prune_loops(graph: Graph) -> Graph:
    """The graph with loops that compute only what it reads."""
    if not has_loops(graph):
        return graph
    needed = set(graph.outputs)
    positions: defaultdict[Node, set[int]] = defaultdict(set)
    pruned: dict[Node, tuple[Loop, dict[int, int]]] = {}
    for node in reversed(graph.nodes):
        if node not in needed:
            continue
        if isinstance(node, Result):
            positions[node.operands[0]].add(node.position)
        if isinstance(node, Loop):
            pruned[node] = _pruned(node, positions[node])
            needed.update(x.operands[0] for x in pruned[node][0].operands if isinstance(x, Length))
        needed.update(pruned[node][0].operands if node in pruned else node.needs)

    done: dict[Node, Node] = {}

    def now(operand: Node) -> Node:
        is_length = isinstance(operand, Length)
        return copied(operand, (done[operand.operands[0]],), {}) if is_length else done.get(operand, operand)

    def rule(old: Node, node: Node) -> Node:
        if isinstance(node, Result):
            node = replace(node, shape=node.open_shape, position=pruned[old.operands[0]][1][node.position])
        elif old in pruned:
            node = pruned[old][0].replaced([*map(now, pruned[old][0].operands)])
        done[old] = node
        return node

    new = substitute(filter(needed.__contains__, graph.nodes), {}, rule)
    return Graph([new[node] for node in graph.outputs], graph.inputs)


def _pruned(loop: Loop, read: set[int]) -> tuple[Loop, dict[int, int]]:
    """The loop that gives only these results and what they need, and where each has moved."""
    parts = LoopParts.of(loop)
    carries = list(parts.carries)
    wanted = read | {0} if loop.stops else read
    kept: list[int] = []
    parts.outputs = []
    while len(kept) < len(wanted):
        kept = sorted(wanted)
        body = prune_loops(Graph([loop.body.outputs[position] for position in kept], loop.body.inputs))
        parts.outputs = list(body.outputs)
        used = set(parts.body_nodes())
        wanted = wanted | {position for position, carry in enumerate(carries) if carry in used}
    parts.carries = {x: parts.carries[x] for position, x in enumerate(carries) if position in wanted}
    return parts.assembled(loop), {old: new for new, old in enumerate(kept)}
