"""All that a Program is, with nothing compiled: what pickles and files carry."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from lazytensor import tree
from lazytensor.frontend.programs.arguments import Static
from lazytensor.frontend.programs.parameters import Parameter
from lazytensor.frontend.programs.routine import Routine
from lazytensor.frontend.tensors import context
from lazytensor.frontend.tensors.splice import splice
from lazytensor.frontend.tensors.streams import Share
from lazytensor.frontend.tensors.tensor import Tensor
from lazytensor.graph.array_ops import ARRAY_OPS, ArrayOp
from lazytensor.graph.dtypes import supported
from lazytensor.graph.graph import Graph
from lazytensor.graph.nodes import Input, Loop, Map, Node, Rule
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
        graph = routine.graph
        if keys := {key: replace(key, value=None) for key in routine.renewed if key.value is not None}:
            graph = Graph(
                splice(graph, dict[Node, Node](keys.items())), [keys.get(node, node) for node in graph.inputs]
            )
        return cls(
            graph,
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


def nodes_within(graph: Graph) -> list[Node]:
    """The nodes of a graph and of the graphs within it, each once and after all that it needs."""
    found: dict[Node, None] = {}
    stack: list[tuple[Node | None, Iterator[Node]]] = [(None, iter(graph.nodes))]
    while stack:
        owner, remaining = stack[-1]
        for node in remaining:
            inner = node.body if isinstance(node, Loop) else node.backward if isinstance(node, Rule) else None
            if inner is not None and node not in found:
                stack.append((node, iter(inner.nodes)))
                break
            found[node] = None
        else:
            stack.pop()
            if owner is not None:
                found[owner] = None
    return list(found)


class _Flat:
    """A graph that pickles as a table, since pickle would recurse along its operands."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    def __reduce__(self) -> tuple[Any, ...]:
        from lazytensor.frontend.programs.pickling import can_pickle

        number = {node: position for position, node in enumerate(nodes_within(self._graph))}
        custom = {x.scalar for x in number if isinstance(x, Map) and x.op not in OPS}
        if custom and not can_pickle(list(custom), sys._getframe(1)):
            from lazytensor.frontend.saving import interface

            return interface.read_graph, interface.written_graph(self._graph)

        def portable(value: Any) -> Any:
            if isinstance(value, ArrayOp) or (isinstance(value, ScalarOp) and value.name in OPS):
                return _Named(isinstance(value, ScalarOp), value.name)
            if isinstance(value, Graph):
                return _Ends([number[x] for x in value.outputs], [number[x] for x in value.inputs])
            return value

        rows = [
            (
                type(x),
                [number[y] for y in x.operands],
                x.shape,
                x.dtype,
                x.origin,
                [*map(portable, x._own_fields())],
            )
            for x in number
        ]
        return _graph_from, (rows, portable(self._graph))


class _Named(NamedTuple):
    """A row of an op table, which is told from others by identity."""

    is_scalar: bool
    name: str


class _Ends(NamedTuple):
    """A graph, by the numbers of its nodes."""

    outputs: list[int]
    inputs: list[int]


def _graph_from(rows: Sequence[tuple[Any, ...]], ends: _Ends) -> Graph:
    nodes: list[Any] = []

    def restored(value: Any) -> Any:
        if isinstance(value, _Named):
            return OPS[value.name] if value.is_scalar else ARRAY_OPS[value.name]
        if isinstance(value, _Ends):
            return Graph([nodes[at] for at in value.outputs], [nodes[at] for at in value.inputs])
        if isinstance(value, np.ndarray):
            value = np.require(value, requirements="A").view()
            value.flags.writeable = False
        return value

    for kind, operands, shape, dtype, origin, fields in rows:
        given = tuple([nodes[at] for at in operands])
        nodes.append(kind(given, shape, supported(dtype), *map(restored, fields), origin=origin))
    graph: Graph = restored(ends)
    return graph
