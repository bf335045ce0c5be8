"""Which values depend smoothly on a variable, and so may have a derivative."""

from collections.abc import Collection, Container, Iterable

from lazytensor.graph.control import Loop, Result
from lazytensor.graph.dtypes import is_inexact
from lazytensor.graph.nodes import Map, Node, View


def active_nodes(order: Iterable[Node], variables: Container[Node]) -> dict[Node, Node]:
    """The floats that depend on a variable, in order, each with the node that collects its cotangent.

    That is itself, except that equal views share one: `x.T[i]` in a loop is many slices of one array.
    """
    active: dict[Node, Node] = {}
    views: dict[tuple[object, ...], Node] = {}
    results: dict[Node, Container[int]] = {}
    for node in order:
        if isinstance(node, Loop):
            results[node] = active_results(node, active)
        if not is_inexact(node.dtype):
            continue
        if node in variables:
            active[node] = node
        elif isinstance(node, Result):
            if node.position in results.get(node.operands[0], ()):
                active[node] = node
        elif any(map(active.__contains__, node.operands)):
            if isinstance(node, View):
                key = (type(node), active[node.operands[0]], node.shape, node.attributes())
                active[node] = views.setdefault(key, node)
            elif not (isinstance(node, Map) and node.op == "stop_gradient"):
                active[node] = node
    return active


def active_in_body(loop: Loop, active: Container[Node]) -> Collection[Node]:
    """The body's values that are active at some step, given which operands are."""
    body = loop.body
    variables = {inner for inner, outer in zip(body.inputs, loop.operands, strict=True) if outer in active}
    carries = list(zip(loop.split(body.inputs)[1], body.outputs, strict=False))
    while variables:
        found = active_nodes(body.nodes, variables)
        reached = {carry for carry, output in carries if output in found}
        if reached <= variables:
            return found
        variables |= reached
    return ()


def active_results(loop: Loop, active: Container[Node]) -> set[int]:
    """The positions of the loop's active results, given which operands are active."""
    inside = active_in_body(loop, active)
    # A loop of no steps returns its carries as they came.
    values = [*loop.split(loop.body.inputs)[1], *loop.body.outputs[loop.carries :]]
    return {position for position, value in enumerate(values) if value in inside}
