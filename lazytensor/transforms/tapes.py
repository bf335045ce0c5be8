"""What a loop keeps at each step for its gradient, and how the backward loop gets it again.

Carries that a step uses whole are stacked, and the step is computed again from them. Of a sparse array, only
the elements that were read are kept, and not even those if nothing overwrites them.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from lazytensor.graph import build, nodes
from lazytensor.graph.control import Loop, Result
from lazytensor.graph.graph import Graph, substituted, topological_order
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
        finals = self._read_final_arrays()
        kept = self._chosen(cotangents)
        # A step's output is the next step's state, which has just been read: one stack serves for both.
        states = dict(zip(forward.outputs, forward.carries, strict=False))
        carried = [x for x in kept if states.get(x) in kept and not (x.lengths or x in forward.carries)]
        results = self._keep([x for x in kept if x not in carried])
        for node in carried:
            backward.outputs.insert(len(backward.carries), states[node])
            backward.carries[node] = results[list(forward.carries).index(states[node])]
        for root, inner in finals.items():
            position = loop.body.inputs.index(root)
            array = results[position - 1] if position <= loop.carries else loop.operands[position]
            is_outer = arrays.is_sparse_outside(root)
            backward.invariants[inner] = _Final((array,), array.shape, array.dtype) if is_outer else array

    def _order(self) -> list[Node]:
        return topological_order(self._backward.outputs, self._given)[len(self._given) :]

    def _read_final_arrays(self) -> dict[Node, Node]:
        """Redirect those reads, and give for each array the parameter that they now go to."""
        root_of, finals, new = self._arrays.root_of, dict[Node, Node](), dict[Node, Node]()
        for node in self._order() if root_of else ():
            is_read = isinstance(node, nodes.Gather) and node.operands[0] in root_of
            if isinstance(node, _Final) or (
                is_read and not node.operands[0].lengths and self._arrays.is_final(node)
            ):
                root = root_of[node.operands[0]]
                final = finals.setdefault(root, build.placeholder(root.shape, root.dtype))
                new[node] = final if isinstance(node, _Final) else node.replaced([final, *node.operands[1:]])
        self._given.update(finals.values())
        while not new.keys().isdisjoint(self._order()):  # one may read another for its index
            self._backward.substitute(new)
        return finals

    def _chosen(self, cotangents: Collection[Node]) -> dict[Node, None]:
        """The values to keep: those that were read, or else those made of them, whichever are fewer bytes."""
        sparse, states = self._arrays.root_of, self._forward.carries
        order = self._order()
        late, unrepeatable = set(cotangents), set[Node]()
        reads = {x for x in order if x in states and x not in sparse} | _costly_outputs(self._forward)
        for node in order:
            if not late.isdisjoint(node.needs):
                late.add(node)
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
            if isinstance(node, nodes.Length) and node not in late:
                reads.add(node)
        made = {x for x in unrepeatable if not _is_positions(x) and not isinstance(x, nodes.View)}
        options = (
            [self._reached(reads), self._reached(reads | made)] if unrepeatable else [self._reached(reads)]
        )
        return min(options, key=lambda kept: sum(map(_bytes, kept)))

    def _reached(self, stops: Collection[Node]) -> dict[Node, None]:
        found: dict[Node, None] = {}
        seen, pending = set(self._given), self._backward.outputs[::-1]
        while pending:
            node = pending.pop()
            if node not in seen:
                seen.add(node)
                if node in stops:
                    found[node] = None
                pending += node.lengths if node in stops else node.needs[::-1]
        return found

    def _keep(self, kept: Sequence[Node]) -> list[Node]:
        """Make the twin, and give the equals of the loop's results."""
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
        popped = {}
        for node, start, tape in zip(ragged, starts, results[loop.carries :], strict=False):
            backward.invariants[inner := build.placeholder((ANY_LENGTH,), node.dtype, "tape")] = tape
            popped[node] = build.gather(inner, [build.flat_positions(node.shape, start)], 0, False)
        if popped:
            given = {x: x for x in backward.sequences} | popped
            backward.outputs = substituted(backward.outputs, given)
        self.results = [*results[: loop.carries], *results[self.twin.carries : len(outputs)]]
        return self.results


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
