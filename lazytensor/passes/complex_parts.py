"""Put a graph in terms of real and imaginary parts, so that no scheduler or kernel meets a complex dtype.

A complex input or output becomes its *pairs*: the same bytes, as a real array with a last axis of 2.
"""

import functools
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

from lazytensor.graph import build, nodes
from lazytensor.graph.array_ops import ArrayOp, Call
from lazytensor.graph.complex_maps import Parts, map_in_parts
from lazytensor.graph.control import Loop, Result
from lazytensor.graph.dtypes import real_dtype
from lazytensor.graph.graph import Graph, substituted_shape, topological_order
from lazytensor.graph.nodes import Node, attributed_to
from lazytensor.graph.shapes import Shape
from lazytensor.passes.complex_folds import unfolded


def has_complex(graph: Graph) -> bool:
    return any(_is_complex(x) or (isinstance(x, Loop) and has_complex(x.body)) for x in graph.nodes)


def split_complex(graph: Graph) -> Graph:
    """The real form of an optimised graph without named sizes."""
    split = _Split()
    inputs = [
        replace(x, shape=(*x.shape, 2), dtype=real_dtype(x.dtype), value=None) if _is_complex(x) else x
        for x in graph.inputs
    ]
    for old, new in zip(graph.inputs, inputs, strict=True):
        split.keep_whole(old, new)
    split.extend(graph.nodes)
    return Graph([split.whole(x) for x in graph.outputs], inputs)


def _is_complex(node: Node) -> bool:
    return node.dtype.kind == "c"


def _alike(parts: Sequence[Node]) -> Parts:
    """Parts that each have run-time sizes of their own, with those of the first."""
    return tuple([build.resize(part, parts[0].shape) for part in parts])


class _Split:
    """What the nodes of one graph have become."""

    def __init__(self) -> None:
        self.parts: dict[Node, Parts] = {}
        self._pairs: dict[Node, Node] = {}  # of the values whose parts lie side by side in memory
        self._results: dict[Node, list[Parts]] = {}

    def keep_whole(self, node: Node, whole: Node) -> None:
        self.parts[node] = (whole,)
        if _is_complex(node):
            self._pairs[node] = whole
            halves = [build.slice_axis(whole, len(node.shape), slice(n, n + 1)) for n in range(2)]
            self.parts[node] = tuple([build.reshape(half, whole.shape[:-1]) for half in halves])

    def whole(self, node: Node) -> Node:
        """The one node that stands for this one: its pairs, if it is complex."""
        if not _is_complex(node):
            return self.parts[node][0]
        with attributed_to(node.origin):
            columns = [build.reshape(part, (*part.shape, 1)) for part in self.parts[node]]
            return self._pairs.get(node) or build.concat(columns, len(node.shape))

    def extend(self, order: Sequence[Node]) -> None:
        for node in order:
            if node in self.parts:
                continue
            if isinstance(node, nodes.Length):
                self.parts[node] = (build.size_of(self.parts[node.operands[0]][0].shape[node.axis]),)
                continue
            with attributed_to(node.origin):
                equal = node.function.rewritten(node) if isinstance(node, Call) else unfolded(node)
                if equal is not None:
                    self.extend(topological_order([equal], node.needs))
                    self.parts[node] = self.parts[equal]
                elif (whole := self._on_pairs(node)) is not None:
                    self.keep_whole(node, whole)
                else:
                    self.parts[node] = self._on_parts(node, [self.parts[x] for x in node.operands])

    def _shape(self, node: Node) -> Shape:
        return substituted_shape(node.shape, {x: self.parts[x][0] for x in node.lengths})

    def _on_pairs(self, node: Node) -> Node | None:
        """Views of pairs and writes to them stay on the pairs, so that a write can be made in place."""
        changes: dict[str, Any]
        if isinstance(node, Call) and any(map(_is_complex, (node, *node.operands))):
            codes = "".join([x.dtype.char for x in (*node.operands, node)])
            changes = {"function": _taking_pairs(node.function, codes)}
        elif not node.operands or node.operands[0] not in self._pairs:
            return None
        elif isinstance(node, nodes.Slice | nodes.Update):
            changes = {"starts": (*node.starts, 0), "steps": (*node.steps, 1)}
        elif isinstance(node, nodes.Permute):
            changes = {"axes": (*node.axes, len(node.axes))}
        elif isinstance(node, nodes.Reshape | nodes.Broadcast | nodes.Scatter):
            changes = {}
        else:
            return None
        operands, shape = tuple(map(self.whole, node.operands)), self._shape(node) + (2,) * _is_complex(node)
        return replace(node, operands=operands, shape=shape, dtype=real_dtype(node.dtype), **changes)

    def _on_parts(self, node: Node, operands: Sequence[Parts]) -> Parts:
        if isinstance(node, Loop):
            return (self._loop(node, operands),)
        if isinstance(node, Result):
            return self._results[node.operands[0]][node.position]
        if not any(map(_is_complex, (node, *node.operands))):
            return (node.replaced([x for (x,) in operands], self._shape(node)),)
        match node:
            case nodes.Map():
                return map_in_parts(node.replaced(node.operands, self._shape(node)), operands)
            case nodes.Constant():
                return build.constant(node.value.real), build.constant(node.value.imag)
            case nodes.Iota():
                positions = build.iota(self._shape(node)[0], real_dtype(node.dtype))
                return positions, build.imag(positions)
            case nodes.Matmul():
                (a, b), (c, d) = operands
                times = functools.partial(build.matmul, absorbing=node.absorbing)
                real = build.apply("subtract", times(a, c), times(b, d))
                return real, build.apply("add", times(a, d), times(b, c))
        # The rest move or add elements. A real operand, such as an index, serves both parts.
        dtype = real_dtype(node.dtype)
        return tuple(
            [
                replace(node, operands=tuple([x[n] for x in operands]), shape=self._shape(node), dtype=dtype)
                for n in (0, -1)
            ]
        )

    def _loop(self, loop: Loop, operands: Sequence[Parts]) -> Node:
        inside = _Split()
        inputs: list[nodes.Input] = []
        for x in loop.body.inputs:
            names = (
                [x.name and f"{x.name}_{part}" for part in ("real", "imag")] if _is_complex(x) else [x.name]
            )
            inputs += [build.placeholder(build.opened(x.shape), real_dtype(x.dtype), name) for name in names]
            inside.parts[x] = _alike(inputs[-len(names) :])
        for x in loop.body.inputs:
            if x.lengths and x.open_shape == x.shape:  # other inputs give its lengths
                inside.parts[x] = tuple([build.resize(part, inside._shape(x)) for part in inside.parts[x]])
        inside.extend(loop.body.nodes)
        outputs = [inside.parts[x] for x in loop.body.outputs]
        _, carries, sequences, _ = loop.split(operands)
        new = replace(
            loop,
            operands=tuple([part for x in operands for part in x]),
            body=Graph([part for x in outputs for part in x], inputs),
            carries=sum(map(len, carries)),
            sequences=sum(map(len, sequences)),
        )
        results, ends = build.results(new), accumulate(map(len, outputs))
        self._results[loop] = [
            _alike(results[end - len(x) : end]) for x, end in zip(outputs, ends, strict=True)
        ]
        return new


@functools.lru_cache(maxsize=256)
def _taking_pairs(function: ArrayOp, codes: str) -> ArrayOp:
    """`function` without its InC, and with pairs for those of its operands and result that are complex."""
    ranks = tuple([rank + (code in "FD") for rank, code in zip(function.ranks, codes, strict=False)])
    return replace(function, ranks=ranks, in_c=None, unsplit=codes)
