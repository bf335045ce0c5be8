"""Graphs and blueprints in a form that pickle can carry."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lazytensor.graph.array_ops import ARRAY_OPS, ArrayOp
from lazytensor.graph.dtypes import supported
from lazytensor.graph.graph import Graph
from lazytensor.graph.nodes import Map
from lazytensor.graph.scalar_ops import OPS, ScalarOp
from lazytensor.serialize import interface
from lazytensor.serialize.blueprint import Blueprint, nodes_within
from lazytensor.serialize.pickling import can_pickle
from lazytensor.statics import Static


def picklable(blueprint: Blueprint) -> Blueprint:
    # A Static's key may hold a weak reference, and a Program compares only values.
    arguments = [
        argument._replace(leaves=[leaf and Static(leaf.value, None) for leaf in argument.leaves])
        for argument in blueprint.arguments
    ]
    return blueprint._replace(graph=FlatGraph(blueprint.graph), arguments=arguments)  # type: ignore[arg-type]


class FlatGraph:
    """A graph that pickles as a table, since pickle would recurse along its operands."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    def __reduce__(self) -> tuple[Any, ...]:
        number = {node: position for position, node in enumerate(nodes_within(self._graph))}
        custom = {x.scalar for x in number if isinstance(x, Map) and x.op not in OPS}
        if custom and not can_pickle(list(custom), sys._getframe(1)):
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
                [*map(portable, x.fields())],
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
