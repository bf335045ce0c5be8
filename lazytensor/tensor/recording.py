"""`lt.Graph`: operations recorded in a block, or needed by some Tensors."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from lazytensor import backends, tree
from lazytensor.errors import LazyTensorError, user_line
from lazytensor.graph import dot
from lazytensor.graph.graph import Graph, topological_order
from lazytensor.graph.nodes import Node
from lazytensor.tensor import unknown
from lazytensor.tensor.arrays import as_result
from lazytensor.tensor.escapes import note_escape
from lazytensor.tensor.history import UNKNOWN, Variable, history_of
from lazytensor.tensor.lazy import compute
from lazytensor.tensor.scopes import start_recording, stop_recording
from lazytensor.tensor.tensor import Tensor, variable_of

if TYPE_CHECKING:
    import networkx as nx


class Recording:
    """A computation to look at, optimise and run.

    `Graph(outputs)` holds what those Tensors need. As a context manager, it also records every
    operation that this thread makes in the block, used or not, and evaluation there keeps history.
    """

    def __init__(self, outputs: Tensor | Iterable[Tensor] = ()) -> None:
        self._outputs: list[Node] = []
        self._marked: set[Node] = set()
        self._recorded: dict[Node, None] = {}
        self._nodes_of: dict[Variable, Node] = {}
        self._built: Graph | None = None
        self.mark_output(list(outputs) if isinstance(outputs, Iterator) else outputs)

    @classmethod
    def _of(cls, graph: Graph) -> Recording:
        public = cls()
        public._outputs, public._marked = list(graph.outputs), set(graph.outputs)
        public._recorded = dict.fromkeys(graph.nodes)
        public._built = graph
        return public

    def __enter__(self) -> Recording:
        start_recording(self._record)
        return self

    def __exit__(self, *error: object) -> None:
        stop_recording(self._record)

    def _record(self, tensor: Tensor) -> None:
        self._recorded[tensor._held] = None
        self._nodes_of.setdefault(tensor._identity, tensor._held)
        self._built = None

    def mark_output(self, *outputs: Any) -> None:
        """Make these Tensors results of the graph. Repeats are ignored."""
        for leaf in tree.leaves(outputs):
            if not isinstance(leaf, Tensor):
                raise TypeError(
                    f"{user_line()}: a Graph's outputs are Tensors, not {type(leaf).__name__}: use lt.asarray"
                )
            # A Tensor that was evaluated after the block still means the operations that were recorded.
            node = self._nodes_of.setdefault(variable_of(leaf), leaf._node)
            if node not in self._marked:
                self._marked.add(node)
                self._outputs.append(node)
                self._built = None

    @property
    def _graph(self) -> Graph:
        if self._built is None:
            self._built = Graph(self._outputs, None, topological_order([*self._outputs, *self._recorded]))
        return self._built

    @property
    def dag(self) -> nx.MultiDiGraph[int]:
        """A frozen networkx graph of integer nodes with `op`, `shape` and `dtype`.

        Edges run from operand to user, keyed by the operand's position.
        """
        return dot.numbered(self._graph)

    def optimize(self) -> Recording:
        """A new Graph with the same results: constants folded, equal work shared, unused work dropped."""
        return Recording._of(Graph(backends.optimized(self._graph).outputs))

    def execute(self) -> list[Any]:
        """The outputs' values as NumPy arrays, in the order in which they were marked."""
        outputs = self._graph.outputs
        for node in outputs:
            if history_of(node).depends_on & UNKNOWN:
                unknown.refuse(node, "Graph.execute()")
            note_escape(node)
        return [as_result(array) for array in compute(Graph(outputs))] if outputs else []

    def to_dot(self) -> str:
        """The graph in Graphviz's DOT language."""
        return dot.to_dot(self._graph)

    def _repr_svg_(self) -> str | None:
        """Jupyter's picture. Without Graphviz it shows the text form."""
        try:
            return dot.draw(self.to_dot(), "svg").decode()
        except LazyTensorError:
            return None

    def __repr__(self) -> str:
        return f"Graph({len(self._graph.nodes)} nodes, {len(self._graph.outputs)} outputs)"


# The name that users know, for help, errors and pickles.
Recording.__module__, Recording.__name__, Recording.__qualname__ = "lazytensor", "Graph", "Graph"
