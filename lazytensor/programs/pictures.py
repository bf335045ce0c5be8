"""Drawing a Tensor, Graph or Program at each stage of compilation."""

from typing import Literal

from lazytensor import backends, tree
from lazytensor.graph import dot
from lazytensor.graph.graph import Graph
from lazytensor.programs.parameters import Parameter
from lazytensor.programs.program import Program
from lazytensor.programs.routine import Routine
from lazytensor.tensor import scopes
from lazytensor.tensor.recording import Recording
from lazytensor.tensor.tensor import Tensor, node_of

Stage = Literal["traced", "optimized", "fused"]


def as_program(target: Tensor | Recording | Program) -> Program:
    """`target` as a Program whose arguments are the placeholders that it depends on."""
    if isinstance(target, Program):
        return target
    graph = Graph([node_of(target)] if isinstance(target, Tensor) else target._graph.outputs)
    inputs = [node for node in graph.inputs if node.value is None]
    parameters = [
        Parameter(node.name or f"inputs[{i}]", tree.structure(0), (node,)) for i, node in enumerate(inputs)
    ]
    with scopes.child("internal", pinned=True):
        return Program(Routine(inputs, [Tensor(node) for node in graph.outputs]), parameters)


def stage_dot(target: Tensor | Recording | Program, stage: Stage) -> str:
    """DOT text for the operations as recorded, after the passes, or with a box around each kernel."""
    if stage == "fused":
        executable = as_program(target)._executable
        return dot.to_dot(executable.graph, [(kernel.name, kernel._nodes) for kernel in executable.kernels])
    if isinstance(target, Program):
        graph = target._sized_graph
        return dot.to_dot(backends.optimized(graph) if stage == "optimized" else graph)
    recorded = target if isinstance(target, Recording) else Recording([target])
    return (recorded.optimize() if stage == "optimized" else recorded).to_dot()
