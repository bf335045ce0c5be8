"""Executables by graph structure, so that a graph built again is not optimised or scheduled again."""

from collections.abc import Hashable, Sequence

from lazytensor import backends, settings
from lazytensor.backends import Executable
from lazytensor.frontend.tensors.bounded import BoundedCache
from lazytensor.frontend.tensors.splice import splice
from lazytensor.graph.graph import Graph
from lazytensor.graph.nodes import Call, Constant, Gather, Input, Loop, Node, Require, Scatter

Strides = Sequence[tuple[int, ...]]

MAX_CACHED_NODES = 200_000

_known: BoundedCache[Executable] = BoundedCache(128, MAX_CACHED_NODES)


def is_large_constant(node: Node) -> bool:
    """Whether `node` is a constant that compares by identity, not by its bits."""
    return isinstance(node, Constant) and not isinstance(node.attributes()[0], bytes)


def executable_for(
    graph: Graph, strides: Strides | None, *, with_lines: bool, written: tuple[int, ...] = ()
) -> Executable:
    """The Executable for `graph`. With `with_lines`, its reports name this very graph's source lines."""
    key = _structure(graph, with_lines)
    if key is None:
        return backends.prepare(_without_data(graph), strides, None, written)
    key = (key, None if strides is None else tuple(strides), settings.backend(), written)
    return _known.get(key) or _known.put(
        key, backends.prepare(_without_data(graph), strides, None, written), len(graph.nodes)
    )


def forget() -> None:
    _known.clear()


def _structure(graph: Graph, with_lines: bool) -> Hashable | None:
    """All that decides the graph's meaning, or None where that would mean keeping a large array alive."""
    number: dict[Node, int] = {node: position for position, node in enumerate(graph.inputs)}
    rows: list[object] = [(node.shape, node.dtype, node.name) for node in graph.inputs]
    for node in graph.nodes:
        if node in number:
            continue
        number[node] = len(rows)
        if is_large_constant(node):
            return None
        operands = tuple([number[operand] for operand in node.operands])
        attributes = node.attributes()
        if isinstance(node, Loop):
            if (body := _structure(node.body, with_lines)) is None:
                return None
            attributes = tuple([body if value is node.body else value for value in attributes])
        # A value that a kernel rejects is reported with its line, so that line is never shared.
        line = node.origin if with_lines or isinstance(node, Gather | Scatter | Call | Require) else None
        rows.append((type(node), operands, node.shape, node.dtype, attributes, line))
    return tuple(rows), tuple([number[node] for node in graph.outputs])


def _without_data(graph: Graph) -> Graph:
    """The graph on new, empty inputs: a cached Executable must not keep the first call's data alive."""
    if all(node.value is None for node in graph.inputs):
        return graph
    inputs = [Input((), node.shape, node.dtype, node.name, None, origin=node.origin) for node in graph.inputs]
    return Graph(splice(graph, dict(zip(graph.inputs, inputs, strict=True))), inputs)
