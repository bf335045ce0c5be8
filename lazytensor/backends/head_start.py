"""What a plan will need besides its kernels, which the compiler can build while the graph is scheduled."""

import contextlib
from collections.abc import Iterator

from lazytensor.graph.graph import Graph
from lazytensor.graph.nodes import Constant, Gather, Matmul, Node, View
from lazytensor.runtime import loader
from lazytensor.runtime.executor import unloaded_runtime
from lazytensor.runtime.plan import Source


@contextlib.contextmanager
def head_start(graph: Graph, lifted: int) -> Iterator[None]:
    """The last inputs of the traced `graph` are `lifted` constants."""
    with loader.building_ahead(resident=unloaded_runtime()), loader.building_ahead(_products(graph, lifted)):
        yield


def _products(graph: Graph, lifted: int) -> list[Source]:
    """The plain product's routines, where no other form looks likely. A wrong guess only wastes time."""
    constants = graph.inputs[len(graph.inputs) - lifted :]
    plain = []
    for node in graph.nodes:
        if isinstance(node, Matmul) and all(type(size) is int for x in node.operands for size in x.shape):
            a, b = map(_viewed, node.operands)
            is_gram = a is b and node.operands[0] is not node.operands[1]
            if not (is_gram or b in constants or isinstance(a, Gather) or isinstance(b, Gather | Constant)):
                plain.append(node)
    if not plain:
        return []
    from lazytensor.backends import routines
    from lazytensor.passes.expand import repays_packing

    return [routines.matmul(dtype) for dtype in {node.dtype for node in plain if repays_packing(node)}]


def _viewed(node: Node) -> Node:
    while isinstance(node, View):
        node = node.operands[0]
    return node
