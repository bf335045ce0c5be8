"""A custom op's Python functions as graphs on scalars, which a file can carry."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lazytensor.custom_ops.definition import Definition
from lazytensor.errors import LazyTensorError, user_line
from lazytensor.graph import build
from lazytensor.graph.dtypes import DType
from lazytensor.graph.evaluate import evaluate
from lazytensor.graph.graph import Graph
from lazytensor.graph.nodes import Constant, Map, Node
from lazytensor.graph.scalar_ops import OPS
from lazytensor.runtime.compiler import HOW_TO_INSTALL
from lazytensor.tensor import scopes
from lazytensor.tensor.scopes import Trace
from lazytensor.tensor.tensor import Tensor, node_of


def is_formula(graph: Graph, *, built_in: bool) -> bool:
    """Whether it is elementwise work on scalars, and so applies at any shape."""
    work = graph.nodes[len(graph.inputs) :]
    return (
        not any(node.shape for node in graph.nodes)
        and all(isinstance(node, Map | Constant) for node in work)
        and not (built_in and any(isinstance(node, Map) and node.op not in OPS for node in work))
    )


def meaning_of(op: Definition, dtype: DType) -> Graph | None:
    graph = _traced(op, dtype, lambda operands: [node_of(op.numpy(*operands), dtype)])
    return graph if graph and is_formula(graph, built_in=True) else None


def slopes_of(op: Definition, dtype: DType) -> tuple[Graph, list[int]] | None:
    """The graph of the slopes that there are, and the positions of the operands that they go with."""
    positions: list[int] = []

    def present(operands: Sequence[Tensor]) -> list[Node]:
        found = {at: slope for at, slope in enumerate(op.slopes(operands, ())) if slope is not None}
        positions.extend(found)
        return list(found.values())

    graph = _traced(op, dtype, present) if dtype.kind == "f" else None
    return (graph, positions) if graph and is_formula(graph, built_in=False) else None


def lose_something(op: Definition, dtype: DType, meaning: object, slopes: object) -> bool:
    """Whether the op has a function of the user's that could not be traced to these formulas."""
    if isinstance(getattr(op.numpy, "__self__", None), Formulas):
        return False
    return meaning is None or (slopes is None and op._partials is not None and dtype.kind == "f")


def _traced(op: Definition, dtype: DType, function: Callable[[list[Tensor]], list[Node]]) -> Graph | None:
    trace = Trace(op.name)
    with scopes.tracing(trace):
        inputs = [build.placeholder((), dtype) for _ in op.operands]
        try:
            return Graph(function([Tensor(node) for node in inputs]), inputs)
        except Exception:  # it is the user's code, which was never promised Tensors
            return None


class Formulas:
    """A loaded op's `numpy` and `partials`. The graphs are set later, since slopes may use the op itself."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.meaning: Graph | None = None
        self.slopes: tuple[Graph, Sequence[int]] | None = None

    def numpy(self, *operands: Any) -> Any:
        if self.meaning is None:
            raise LazyTensorError(
                f"{user_line()}: custom_op {self._name!r} was loaded with only its C, because its `numpy` "
                f"could not be traced. So it needs a C compiler ({HOW_TO_INSTALL}), and LAZYTENSOR_BACKEND=c"
            )
        if isinstance(operands[0], Tensor):
            return Tensor(_applied(self.meaning, [node_of(x) for x in operands])[0])
        arrays = [np.asarray(x) for x in operands]
        inputs = [build.placeholder(x.shape, x.dtype) for x in arrays]
        return evaluate(Graph(_applied(self.meaning, inputs), inputs), arrays)[0]

    def partials(self, *operands: Tensor) -> list[Tensor | None]:
        if self.slopes is None:
            raise LazyTensorError(
                f"{user_line()}: custom_op {self._name!r} was loaded without a gradient: it had no "
                "partials, or they were not elementwise. Save the program of the gradient itself"
            )
        graph, positions = self.slopes
        found = dict(
            zip(positions, map(Tensor, _applied(graph, [node_of(x) for x in operands])), strict=True)
        )
        return [found.get(position) for position in range(len(operands))]


def _applied(formula: Graph, operands: Sequence[Node]) -> list[Node]:
    new: dict[Node, Node] = dict(zip(formula.inputs, operands, strict=True))
    for node in formula.nodes[len(operands) :]:
        given = [new[operand] for operand in node.operands]
        if not isinstance(node, Map):
            new[node] = node
        elif node.op == "astype":
            new[node] = build.cast(given[0], node.dtype)
        else:
            new[node] = build.apply(node.scalar, *given)
    return [new[node] for node in formula.outputs]
