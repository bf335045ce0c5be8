"""Computing the values of lazy expressions."""

from collections.abc import Sequence

from lazytensor import backends, settings
from lazytensor.graph import build
from lazytensor.graph.control import Loop
from lazytensor.graph.dtypes import Array
from lazytensor.graph.evaluate import evaluate
from lazytensor.graph.graph import Graph
from lazytensor.graph.named_sizes import spliced
from lazytensor.graph.nodes import Constant, Input, Node, is_large_constant
from lazytensor.graph.shapes import element_count
from lazytensor.tensor.arrays import readable
from lazytensor.tensor.history import SHARED, history_of
from lazytensor.tensor.scopes import current

# While every array is smaller than this, NumPy finishes thousands of times before a compiler would.
MIN_COMPILED_ELEMENTS = 1 << 14


def held_value(node: Node) -> Array | None:
    """The array that a leaf holds. It is not a copy."""
    value = node.value if isinstance(node, Input | Constant) else None
    trace = current.scope.trace
    if trace is not None and value is not None and history_of(node).depends_on & SHARED:
        trace.watch_array(value)  # read now, it becomes part of the trace
    return value


def compute(graph: Graph) -> Sequence[Array]:
    """Fresh arrays for the outputs of a graph whose inputs all hold data."""
    if settings.backend() == "auto" and _is_tiny(graph):
        # The passes drop what a loop computes to no purpose, which must not raise.
        loops = Loop in map(type, graph.nodes)
        return evaluate(backends.optimized(graph, "numpy") if loops else graph, _data(graph.inputs))
    return compute_compiled(graph)


def compute_compiled(graph: Graph) -> Sequence[Array]:
    """As `compute`, however small the graph is."""
    # As inputs, large constants are neither folded nor packed for the sake of one run.
    large = [node for node in graph.nodes if isinstance(node, Constant) and is_large_constant(node)]
    if large:
        graph = Graph(spliced(graph, {node: build.data(node.value) for node in large}))
    arrays = _data(graph.inputs)
    return backends.prepare(graph, [array.strides for array in arrays]).run(*arrays)


def _data(inputs: Sequence[Input]) -> list[Array]:
    return [readable(value) for node in inputs if (value := held_value(node)) is not None]


def _is_tiny(graph: Graph) -> bool:
    return all(_work(node) < MIN_COMPILED_ELEMENTS for node in graph.nodes)


def _work(node: Node) -> int:
    """The elements that `node` computes, which for a loop is all of its body's at every step."""
    if node.lengths:  # it is judged by the arrays that it is cut from
        return 1
    if not isinstance(node, Loop):
        return max(element_count(node.shape), 1)
    return (
        MIN_COMPILED_ELEMENTS if node.length is None else int(node.length) * sum(map(_work, node.body.nodes))
    )
