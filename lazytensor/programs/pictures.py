"""Drawing a Tensor, Graph or Program at each phase of compilation."""

from typing import Literal

from lazytensor import backends, tree
from lazytensor.graph import dot, named_sizes
from lazytensor.graph.graph import Graph
from lazytensor.programs.computation import Computation
from lazytensor.programs.program import Program
from lazytensor.serialize.blueprint import Parameter
from lazytensor.tensor import scopes
from lazytensor.tensor.recording import Recording
from lazytensor.tensor.tensor import Tensor, node_of

Phase = Literal["traced", "optimized", "fused"]


def as_program(target: Tensor | Recording | Program) -> Program:
    """`target` as a Program whose arguments are the placeholders that it depends on."""
    if isinstance(target, Program):
        return target
    graph = Graph([node_of(target)] if isinstance(target, Tensor) else target._graph.outputs)
    inputs = [node for node in graph.inputs if node.value is None]
    parameters = [
        Parameter(node.name or f"inputs[{i}]", tree.structure(0), [None]) for i, node in enumerate(inputs)
    ]
    with scopes.child("internal", pinned=True):
        return Program(Computation(inputs, [Tensor(node) for node in graph.outputs]), parameters)


def phase_dot(target: Tensor | Recording | Program, phase: Phase) -> str:
    """DOT text for the operations as recorded, after the passes, or with a box around each kernel."""
    if phase == "fused":
        executable = as_program(target)._executable
        return dot.to_dot(executable.graph, [(kernel.name, kernel._nodes) for kernel in executable.kernels])
    if isinstance(target, Program):
        graph = named_sizes.bound(target._computation.graph, target._sizes)
        return dot.to_dot(backends.optimized(graph) if phase == "optimized" else graph)
    recorded = target if isinstance(target, Recording) else Recording([target])
    return (recorded.optimize() if phase == "optimized" else recorded).to_dot()
