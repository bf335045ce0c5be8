"""All that a Program is, with nothing compiled: what pickles and files carry."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from lazytensor import tree
from lazytensor.frontend import context
from lazytensor.frontend.arguments import Static
from lazytensor.frontend.parameters import Parameter
from lazytensor.frontend.routine import Routine
from lazytensor.frontend.streams import Share
from lazytensor.frontend.tensor import Tensor
from lazytensor.graph.array_ops import ARRAY_OPS, ArrayOp
from lazytensor.graph.dtypes import supported
from lazytensor.graph.graph import Graph
from lazytensor.graph.nodes import Constant, Input, Node
from lazytensor.graph.scalar_ops import OPS, ScalarOp


class Argument(NamedTuple):
    """A Parameter in which None stands for the graph's next input."""

    name: str
    structure: tree.Structure
    leaves: Sequence[Static | None]


class Blueprint(NamedTuple):
    """The graph's inputs are the arguments' leaves, a key for each of `streams`, and then held data.

    Its outputs are the `results` that are not strings but say whether the value is weak, and then the last
    value of each input in `written`. `generators` has the keys that a call takes from each such argument.
    """

    graph: Graph
    arguments: Sequence[Argument]
    structure: tree.Structure
    results: Sequence[bool | str]
    written: Sequence[int]
    generators: Mapping[int, int]
    streams: Sequence[Share]

    @classmethod
    def of(cls, routine: Routine, parameters: Sequence[Parameter]) -> Blueprint:
        arguments = [
            Argument(name, structure, [leaf if isinstance(leaf, Static) else None for leaf in leaves])
            for name, structure, leaves in parameters
        ]
        return cls(
            routine.graph,
            arguments,
            routine.structure,
            routine.results,
            [*routine.written],
            routine.generators,
            [*routine.renewed.values()],
        )

    def built(self) -> tuple[Routine, list[Parameter]]:
        """What a Program is made of."""
        inputs, outputs = iter(self.graph.inputs), iter(self.graph.outputs)
        parameters = [
            Parameter(name, structure, tuple([leaf or next(inputs) for leaf in leaves]))
            for name, structure, leaves in self.arguments
        ]
        arguments = [leaf for p in parameters for leaf in p.leaves if isinstance(leaf, Input)]
        renewed = {next(inputs): share for share in self.streams}
        with context.changed(trace=None, recorders=(), positions=(), pinned=True):
            leaves = [leaf if isinstance(leaf, str) else Tensor(next(outputs), leaf) for leaf in self.results]
            written = dict(zip(self.written, outputs, strict=True))
            results = self.structure.unflatten(leaves)
            return Routine(arguments, results, None, self.generators, written, renewed), parameters

    def __reduce__(self) -> tuple[Any, ...]:
        # A Static's key may hold a weak reference, and a Program compares only values.
        arguments = [
            argument._replace(leaves=[leaf and Static(leaf.value, None) for leaf in argument.leaves])
            for argument in self.arguments
        ]
        return Blueprint, (_Flat(self.graph), arguments, *self[2:])


class _Flat:
    """A graph that pickles as a table, since pickle would recurse along its operands."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    def __reduce__(self) -> tuple[Any, ...]:
        graph = self._graph
        number = {node: position for position, node in enumerate(graph.nodes)}
        rows = [
            (type(x), [number[operand] for operand in x.operands], x.shape, x.dtype, x.origin, *_fields(x))
            for x in graph.nodes
        ]
        return _graph_from, (rows, [number[x] for x in graph.outputs], [number[x] for x in graph.inputs])


class _Named(NamedTuple):
    """A row of an op table, which is told from others by identity."""

    is_scalar: bool
    name: str


def _fields(node: Node) -> list[Any]:
    def portable(value: Any) -> Any:
        if isinstance(value, ArrayOp) or (isinstance(value, ScalarOp) and value is OPS.get(value.name)):
            return _Named(isinstance(value, ScalarOp), value.name)
        return _Flat(value) if isinstance(value, Graph) else value

    return [*map(portable, node._own_fields())]


def _graph_from(rows: Sequence[tuple[Any, ...]], outputs: Sequence[int], inputs: Sequence[int]) -> Graph:
    nodes: list[Any] = []
    for kind, operands, shape, dtype, origin, *fields in rows:
        fields = [(OPS if x.is_scalar else ARRAY_OPS)[x.name] if type(x) is _Named else x for x in fields]
        if kind is Constant:
            fields = [np.require(fields[0], requirements="CA")]
            fields[0].flags.writeable = False
        nodes.append(
            kind(tuple([nodes[i] for i in operands]), shape, supported(dtype), *fields, origin=origin)
        )
    return Graph([nodes[i] for i in outputs], [nodes[i] for i in inputs])
