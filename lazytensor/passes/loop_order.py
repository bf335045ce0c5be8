"""Use the ranges of integers: drop the checks that cannot fail, and find the steps that need no order."""

from collections.abc import Callable
from dataclasses import replace

from lazytensor.graph import build
from lazytensor.graph.control import Loop, Result
from lazytensor.graph.graph import Graph, substitute, topological_order
from lazytensor.graph.nodes import Node
from lazytensor.graph.ranges import Ranges
from lazytensor.graph.structure import can_raise
from lazytensor.passes.fission import with_costly_work_apart
from lazytensor.passes.registers import with_forwarded_stores
from lazytensor.transforms.indexing import with_ranges
from lazytensor.transforms.product_tables import with_product_tables
from lazytensor.transforms.vectorize import in_lanes, is_parallel


def drop_checks(graph: Graph, ranges: Ranges | None = None) -> Graph:
    if ranges is None and not any(map(can_raise, graph.nodes)):
        return graph
    around = ranges or Ranges()

    def rule(old: Node, node: Node) -> Node:
        if isinstance(old, Loop) and isinstance(node, Loop):
            body = drop_checks(old.body, around.inside(old))
            return node if body is old.body else replace(node, body=body)
        return with_ranges(old, node, around)

    return _rewritten(graph, rule)


def free_steps(graph: Graph, ranges: Ranges | None = None) -> Graph:
    """Put steps in lanes where that repays. Of the other loops, mark those that threads may share."""
    around = ranges or Ranges()
    results: dict[Node, dict[int, Node]] = {}

    def rule(old: Node, node: Node) -> Node:
        if isinstance(old, Result):
            return results[old.operands[0]].get(old.position, node)
        if not isinstance(node, Loop):
            return node
        body = free_steps(node.body, around.inside(node))
        loop = node if body is node.body else replace(node, body=body)
        found = results[old] = in_lanes(loop, around)
        if len(found) == len(loop.body.outputs):
            return loop
        loop = with_product_tables(loop, around.inside(loop))
        if is_parallel(loop, around):
            return replace(loop, parallel=True)
        loop, later = with_costly_work_apart(loop, around)
        final = with_forwarded_stores(loop, around)
        if final is not loop:
            own = build.results(final)
            del own[loop.carries : final.carries]
            later = dict(enumerate(own)) | _on_results(later, loop, own)
        results[old] = later | found
        return final

    return _rewritten(graph, rule)


def _on_results(values: dict[int, Node], loop: Loop, results: list[Node]) -> dict[int, Node]:
    """The values, from these results in place of the loop's."""
    order = topological_order(values.values(), [loop, *loop.operands])
    new = substitute(
        order, {x: results[x.position] for x in order if isinstance(x, Result) and x.operands[0] is loop}
    )
    return {position: new[x] for position, x in values.items()}


def _rewritten(graph: Graph, rule: Callable[[Node, Node], Node]) -> Graph:
    new = substitute(graph.nodes, {x: x for x in graph.inputs}, rule)
    outputs = tuple([new[x] for x in graph.outputs])
    return graph if outputs == graph.outputs else Graph(outputs, graph.inputs)
