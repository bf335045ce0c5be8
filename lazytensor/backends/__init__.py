"""Ways to run a graph: as generated C, or on the NumPy reference evaluator."""

from collections.abc import Sequence
from typing import Any

from lazytensor.graph.dtypes import Array
from lazytensor.graph.evaluate import evaluate
from lazytensor.graph.graph import Graph
from lazytensor.passes import optimize


def optimized(graph: Graph) -> Graph:
    return optimize(graph)


class Executable:
    def __init__(self, graph: Graph) -> None:
        self.graph = optimized(graph)
        self.loaded: Any = None
        self.kernels: tuple[Any, ...] = ()

    def run(self, *arrays: Array) -> Sequence[Array]:
        return evaluate(self.graph, arrays)

    def explain(self) -> str:
        return "NumPy runs this graph, so it has no kernels."

    def profile(self, *arrays: Array) -> str:
        return self.explain()


def prepare(
    graph: Graph, strides: Sequence[tuple[int, ...]] | None = None, backend: str | None = None
) -> Executable:
    return Executable(graph)
