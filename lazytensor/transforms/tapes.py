"""What a loop keeps at each step for its gradient, and how the backward loop gets it again.

Carries that a step uses whole are stacked, and the step is computed again from them. Of a sparse array, only
the elements that were read are kept, and not even those if nothing overwrites them.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from lazytensor.graph import build, nodes
from lazytensor.graph.control import Loop, Result
from lazytensor.graph.graph import Graph, substitute, substituted_shape, topological_order
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import ANY_LENGTH
from lazytensor.transforms.loop_parts import LoopParts, is_full
from lazytensor.transforms.sparse_arrays import Arrays

_COSTLY = 8  # additions; reading a value back is cheaper than this
_TYPICAL_LENGTH = 1000
_MOST_PADDED_BYTES = 4096  # so little is cheaper to keep for every possible step than to let grow


class _Final(Node):
    """An array of which only elements are read that keep their values, so any later version will do."""

    __slots__ = ()


class Tapes:
    """Completes `backward`, whose body so far reads the values of the forward one. `twin` keeps them."""

    def __init__(self, arrays: Arrays, backward: LoopParts, cotangents: Collection[Node]) -> None:
        self._arrays, self._backward, self._forward = arrays, backward, LoopParts.of(arrays.loop)
        loop, forward = arrays.loop, self._forward
        for state, output in zip(forward.carries, forward.outputs, strict=False):
            if (output is state or loop.length == 1) and state not in arrays.root_of:
                backward.invariants[state] = forward.carries[state]
        self._given = {backward.step, *backward.carries, *backward.sequences, *backward.invariants}
        order = topological_order(backward.outputs, self._given)[len(self._given) :]
        self._finals = {x for x in order if isinstance(x, _Final) or self._is_final_read(x)}
        kept = self._chosen(order, cotangents)
        # A step's output is the next step's state, which has just been read: one stack serves for both.
        states = dict(zip(forward.outputs, forward.carries, strict=False))
        carried = [x for x in kept if states.get(x) in kept and not (x.lengths or x in forward.carries)]
        popped = self._keep([x for x in kept if x not in carried])
        for node in carried:
            backward.outputs.insert(len(backward.carries), states[node])
            backward.carries[node] = self.results[list(forward.carries).index(states[node])]
        self._redirect(popped)

    def _is_final_read(self, node: Node) -> bool:
        is_read = isinstance(node, nodes.Gather) and node.operands[0] in self._arrays.root_of
        return is_read and not node.operands[0].lengths and self._arrays.is_final(node)

    def _redirect(self, popped: Mapping[Node, tuple[Node, Node]]) -> None:
        """Take ragged values from their tapes, and elements that keep their values from the last arrays."""
        arrays, backward, loop = self._arrays, self._backward, self._arrays.loop
        last: dict[Node, Node] = {}
        new: dict[Node, Node] = {}

        def final(root: Node) -> Node:
            if root not in last:
                position = loop.body.inputs.index(root)
                x = self.results[position - 1] if position <= loop.carries else loop.operands[position]
                last[root] = build.placeholder(root.shape, root.dtype)
                backward.invariants[last[root]] = (
                    _Final((x,), x.shape, x.dtype) if arrays.is_sparse_outside(root) else x
                )
            return last[root]

        def rule(old: Node, node: Node) -> Node:
            new[old] = node = redirected(old, node)
            return node

        def redirected(old: Node, node: Node) -> Node:
            if old in popped:
                tape, start = popped[old]
                return build.gather(
                    tape, [build.flat_positions(substituted_shape(old.shape, new), start)], 0, False
                )
            if old not in self._finals:
                return node
            array = final(arrays.root_of[old.operands[0]])
            return array if isinstance(old, _Final) else node.replaced([array, *node.operands[1:]])

        given = {x: x for x in (backward.step, *backward.carries, *backward.sequences, *backward.invariants)}
        needed = self._needed(given, popped)
        new = substitute([x for x in topological_order(backward.outputs, given) if x in needed], given, rule)
        backward.outputs = [new[x] for x in backward.outputs]

    def _needed(self, given: Collection[Node], kept: Collection[Node]) -> dict[Node, None]:
        """What the backward body reads or computes, beside the `given`."""
        found: dict[Node, None] = {}
        pending = self._backward.outputs[::-1]
        while pending:
            if (node := pending.pop()) not in found and node not in given:
                found[node] = None
                pending += node.lengths if node in kept else node.needs[node in self._finals :][::-1]
        return found

    def _chosen(self, order: Sequence[Node], cotangents: Collection[Node]) -> dict[Node, None]:
        """The values to keep: those that were read, or else those made of them, whichever are fewer bytes."""
        sparse, states = self._arrays.root_of, self._forward.carries
        late, unrepeatable = set(cotangents), set[Node]()
        reads = {x for x in order if x in states and x not in sparse} | _costly_outputs(self._forward)
        for node in order:
            if not late.isdisjoint(node.needs):
                late.add(node)
            elif node in self._finals:
                unrepeatable.update([node] if not unrepeatable.isdisjoint(node.needs[1:]) else [])
            elif node in sparse or not sparse.keys().isdisjoint(node.operands):
                unrepeatable.add(node)
                reads.add(node)
            elif not unrepeatable.isdisjoint(node.needs):
                unrepeatable.add(node)
                is_loops = isinstance(node, Result) and node.operands[0] in reads
                if (
                    is_loops
                    or isinstance(node, nodes.Reduce)
                    or (isinstance(node, nodes.Matmul) and node.shape[-1] == 1)
                ):
                    reads.add(node)
            reads.update(x for x in node.lengths if isinstance(x, nodes.Length) and x.operands[0] not in late)
        made = {
            x
            for x in unrepeatable
            if not isinstance(x, _Final) and not _is_positions(x) and not isinstance(x, nodes.View)
        }
        options = (
            [self._reached(reads), self._reached(reads | made)] if unrepeatable else [self._reached(reads)]
        )
        return min(options, key=lambda kept: sum(map(_bytes, kept)))

    def _reached(self, stops: Collection[Node]) -> dict[Node, None]:
        return {x: None for x in self._needed(self._given, stops) if x in stops}

    def _keep(self, kept: Sequence[Node]) -> dict[Node, tuple[Node, Node]]:
        """Make the twin, and give each ragged value's tape and where it starts there."""
        loop, backward = self._arrays.loop, self._backward
        rows, ragged = [x for x in kept if not x.lengths], [x for x in kept if x.lengths]
        tapes = [build.placeholder((ANY_LENGTH,), x.dtype, "tape") for x in ragged]
        starts = [build.size_of(tape.shape[0]) for tape in tapes]
        self.step_bytes = sum(_bytes(x, self._arrays) for x in kept)
        has_stacks = len(loop.body.outputs) > loop.carries
        is_small = isinstance(loop.length, int) and loop.length * self.step_bytes <= _MOST_PADDED_BYTES
        body, split = loop.body, 1 + loop.carries
        outputs = [*body.outputs[: loop.carries], *map(_pushed, tapes, ragged), *body.outputs[loop.carries :]]
        self.twin = replace(
            loop,
            operands=(
                *loop.operands[:split],
                *[build.full((0,), 0, x.dtype) for x in tapes],
                *loop.operands[split:],
            ),
            body=Graph([*outputs, *rows, *starts], [*body.inputs[:split], *tapes, *body.inputs[split:]]),
            carries=loop.carries + len(tapes),
            length=loop.length if has_stacks or is_small or is_full(loop) else None,
        )
        results = build.results(self.twin)
        backward.sequences.update(zip([*rows, *starts], results[len(outputs) :], strict=True))
        popped: dict[Node, tuple[Node, Node]] = {}
        for node, start, tape in zip(ragged, starts, results[loop.carries :], strict=False):
            backward.invariants[inner := build.placeholder((ANY_LENGTH,), node.dtype, "tape")] = tape
            popped[node] = inner, start
        self.results = [*results[: loop.carries], *results[self.twin.carries : len(outputs)]]
        return popped


def _pushed(tape: Node, value: Node) -> Node:
    start = build.size_of(tape.shape[0])
    longer = build.run_time_size(build.apply("add", start, build.element_total(value.shape)))
    base = build.resize(tape, (longer,), zeroed=False)
    return build.scatter(
        base, value, [build.flat_positions(value.shape, start)], distinct=True, checked=False
    )


def _is_positions(node: Node) -> bool:
    """Integers are cheap to compute again, and the ranges of those that are kept would be lost."""
    return node.dtype.kind in "iu" and isinstance(node, nodes.Map | nodes.Require | nodes.Iota)


def _bytes(node: Node, arrays: Arrays | None = None) -> int:
    """About its size. With `arrays`, the most that it can be, where that is known."""
    size = node.dtype.itemsize
    for each in node.shape:
        most = arrays.ranges.size(each).high if arrays else _TYPICAL_LENGTH
        size *= each if isinstance(each, int) else most if most < 2**32 else _TYPICAL_LENGTH
    return size


def _costly_outputs(parts: LoopParts) -> set[Node]:
    """The next carries that take more than a little arithmetic. Keeping them saves repeating that."""
    costly: set[Node] = set()
    for node in parts.body_nodes():
        is_slow = isinstance(node, nodes.Map) and node.scalar.cost >= _COSTLY
        has_loop = isinstance(node, nodes.Matmul | nodes.Reduce | nodes.Cumulative | Loop)
        if is_slow or has_loop or not costly.isdisjoint(node.operands):
            costly.add(node)
    return costly.intersection(parts.outputs[: len(parts.carries)])
