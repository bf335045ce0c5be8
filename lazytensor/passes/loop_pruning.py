"""Drop the carries, stacks, sequences and invariants that no result needs, at every depth."""

from collections import defaultdict

from lazytensor.graph.graph import Graph
from lazytensor.graph.nodes import Loop, Node, Result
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
        needed.update(pruned[node][0].operands if node in pruned else node.operands)

    new: dict[Node, Node] = {}
    for node in filter(needed.__contains__, graph.nodes):
        kept = pruned[node][0] if node in pruned else node
        operands = tuple([new[operand] for operand in kept.operands])
        if isinstance(node, Result):
            position = pruned[node.operands[0]][1][node.position]
            new[node] = Result(operands, node.shape, node.dtype, position, origin=node.origin)
        else:
            new[node] = kept if operands == kept.operands else kept.replaced(operands)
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
