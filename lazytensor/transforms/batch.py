"""Batching: a graph written for one lane becomes one for many. What all lanes share is done once."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from lazytensor.graph import build
from lazytensor.graph.control import Loop, Result, Rule, Ruled
from lazytensor.graph.dtypes import BOOL, INT64
from lazytensor.graph.graph import Graph, copied, substitute, topological_order
from lazytensor.graph.nodes import Constant, Gather, Input, Length, Node, Nonzero, attributed_to
from lazytensor.graph.shapes import RunTimeSize, Size, element_count, is_static
from lazytensor.graph.size_classes import EXACT
from lazytensor.transforms.accesses import versions
from lazytensor.transforms.batch_custom import batched_rule
from lazytensor.transforms.batch_masks import Mask, any_of, largest
from lazytensor.transforms.batch_rules import Lanes, in_every_lane, moved, written_by_all
from lazytensor.transforms.loop_parts import LoopParts


class UnevenLanes(Exception):
    """The lanes need arrays of different lengths, or each its own writes, so they must take turns."""


class Batch:
    """Nodes in `size` lanes, or those of a `mask`. `given` has the batched forms of what differs by lane.

    `common` has what stands for other nodes in all lanes. All lanes make the `shared_writes` to one array, in
    order: each comes with whether they surely write to different places.
    """

    def __init__(
        self,
        given: Mapping[Node, Node],
        size: Size,
        mask: Mask | None = None,
        common: Mapping[Node, Node] | None = None,
        shared_writes: Mapping[Node, bool] | None = None,
    ) -> None:
        self._given, self._size, self._mask, self._shared_writes = given, size, mask, shared_writes or {}
        self._results: dict[Node, list[Lanes]] = {}
        self._new = {old: Lanes(mask.imitated(new) if mask else new, True) for old, new in given.items()}
        self._new |= {old: Lanes(new, False) for old, new in (common or {}).items()}

    def of(self, outputs: Sequence[Node]) -> list[Lanes]:
        """Each output in every lane. One that does not depend on what was given stays itself."""
        for node in topological_order(outputs, self._new):
            if node not in self._new:
                with attributed_to(node.origin):
                    self._new[node] = self._transformed(node, [self._new[x] for x in node.operands])
        return [self._new[output] for output in outputs]

    def _in_one_lane(self, node: Node) -> Node:
        """The node with the lengths that all lanes share."""
        lengths = {x: self._new[x] for x in node.needs[len(node.operands) :]}
        if any(length.batched for length in lengths.values()):
            raise UnevenLanes
        return copied(node, node.operands, {x: length.node for x, length in lengths.items()})

    def _transformed(self, node: Node, operands: Sequence[Lanes]) -> Lanes:
        if isinstance(node, Result | Ruled) and node.operands[0] in self._results:
            return self._results[node.operands[0]][node.position]
        if isinstance(node, Length):
            return Lanes(build.size_of(operands[0].node.shape[operands[0].batched + node.axis]), False)
        is_apart, node = self._shared_writes.get(node), self._in_one_lane(node) if node.lengths else node
        if is_apart is not None:
            return Lanes(written_by_all(node, operands, self._size, is_apart), False)
        if isinstance(node, Nonzero) and operands[0].batched:
            raise UnevenLanes
        if not any(operand.batched for operand in operands):
            shared = tuple([operand.node for operand in operands])
            return Lanes(node if shared == node.operands else node.replaced(shared), False)
        if isinstance(node, Rule):
            rule = batched_rule(
                node, operands, self._size, lambda given, ys: in_all_lanes(ys, given, self._size)
            )
            self._results[node] = [Lanes(result, True) for result in build.ruled(rule)]
            return Lanes(rule, True)
        if self._mask and isinstance(node, Gather) and node.operands[0] in self._given:
            # The same values, without copying a lane's whole table at each step.
            table = Lanes(self._given[node.operands[0]], True)
            return Lanes(self._mask.imitated(in_every_lane(node, [table, *operands[1:]], self._size)), True)
        if not isinstance(node, Loop):
            return Lanes(in_every_lane(node, operands, self._size), True)
        steps, *self._results[node] = _BatchedLoop(node, operands, self._size, self._shared_writes).results()
        return steps


class _BatchedLoop:
    """The parts of a Loop in every lane.

    Lanes *diverge* if they may take different numbers of steps. The loop then runs while any is active, and
    has more carries in front if it `stops`: whether any is, and the steps that each has taken.
    """

    def __init__(
        self, loop: Loop, operands: Sequence[Lanes], size: Size, shared: Mapping[Node, bool]
    ) -> None:
        self._loop, self._size = loop, size
        self._mask: Mask | None = None
        count, carries, sequences, invariants = loop.split(operands)
        batched = [carry.batched for carry in carries]
        # A carry is batched if it starts so or ever becomes so.
        while True:
            diverges = count.batched or (loop.stops and batched[0])
            batched = [diverges or each for each in batched]
            flags = [False, *batched, *[operand.batched for operand in (*sequences, *invariants)]]
            pairs = list(zip(loop.body.inputs, flags, strict=True))
            inputs = [self._blank(node) if flag else node for node, flag in pairs]
            given: dict[Node, Node] = {
                old: new for (old, flag), new in zip(pairs, inputs, strict=True) if flag
            }
            if diverges:
                if _is_better_in_turns(loop):
                    raise UnevenLanes
                break
            self._body = Batch(given, size, shared_writes=shared)
            following = self._body.of(loop.body.outputs[: loop.carries])
            grown = [was or new.batched for was, new in zip(batched, following, strict=True)]
            if grown == batched:
                break
            batched = grown

        self._batched, self._inputs, self._count = batched, inputs, count.node
        self._carries = [self._as(carry, flag) for carry, flag in zip(carries, batched, strict=True)]
        self._sequences = [moved(x.node, 0, 1) if x.batched else x.node for x in sequences]
        self._invariants = [x.node for x in invariants]
        self._steps: Node | None = None
        if diverges:
            self._diverge(count, given)
        else:
            self._following = [self._as(new, flag) for new, flag in zip(following, batched, strict=True)]

    def _blank(self, node: Input) -> Input:
        return build.placeholder((self._size, *node.open_shape), node.dtype, node.name)

    def _as(self, value: Lanes, batched: bool) -> Node:
        return value.spread(self._size) if batched else value.node

    def _diverge(self, count: Lanes, given: Mapping[Node, Node]) -> None:
        """Take each step only in the lanes that want it."""
        loop = self._loop
        step, carries, _, _ = loop.split(self._inputs)
        zero, one, limits = build.constant(0, INT64), build.constant(1, INT64), self._blank(step)
        if count.batched:
            self._steps = build.apply("maximum", count.node, zero)
            self._count = largest(self._steps)
            self._inputs.append(limits)
            self._invariants.append(count.node)

        def active(step: Node, limits: Node, carries: Sequence[Node]) -> Node:
            if not count.batched:
                return carries[0]
            within = build.apply("less", step, limits)
            return build.apply("logical_and", carries[0], within) if loop.stops else within

        self._mask = mask = Mask(active(step, limits, carries))
        self._body = Batch(given, self._size, mask)
        following = self._body.of(loop.body.outputs[: loop.carries])
        self._following = [
            mask.chosen(new.spread(self._size), old) for new, old in zip(following, carries, strict=True)
        ]
        if loop.stops:
            taken = self._blank(step)
            self._inputs[1:1] = [build.placeholder((), BOOL), taken]
            self._carries[:0] = [
                any_of(active(zero, count.node, self._carries)),
                build.full(taken.shape, 0, INT64),
            ]
            after = build.apply("add", step, one)
            self._following[:0] = [
                any_of(active(after, limits, self._following)),
                build.apply("where", mask.active, after, taken),
            ]

    def _in_our_lanes(self, result: Node, output: Node) -> Node:
        """A result has run-time sizes of its own, even for the lanes."""
        if output.shape[:1] != (self._size,):
            return result
        return build.resize(
            result, build.resized(result.shape, len(result.shape) - len(output.shape), self._size)
        )

    def results(self) -> list[Lanes]:
        """The steps taken, the last carries and the stacks."""
        loop = self._loop
        rows = self._body.of(loop.body.outputs[loop.carries :])
        if mask := self._mask:
            rows = [
                Lanes(mask.chosen(row.spread(self._size), build.constant(0, row.node.dtype)), True)
                for row in rows
            ]
        outputs = [*self._following, *[row.node for row in rows]]
        body = Graph(outputs, self._inputs)
        if isinstance(self._size, RunTimeSize):  # the body gets the number of lanes as one more operand
            lanes = build.placeholder((), INT64)
            new_of = substitute([*self._inputs, *body.nodes], {self._size.length: lanes})
            inputs = [x for old in self._inputs if isinstance(x := new_of[old], Input)]
            body = Graph([new_of[x] for x in outputs], [*inputs, lanes])
            self._invariants.append(self._size.length)
        new = build.loop(
            loop.kind,
            body,
            self._count,
            self._carries,
            self._sequences,
            self._invariants,
            length=loop.length,
            reverse=loop.reverse,
            stops=loop.stops,
            checkpoint=loop.checkpoint,
        )
        results = build.results(new)
        if isinstance(self._size, RunTimeSize):
            results = [self._in_our_lanes(x, old) for x, old in zip(results, outputs, strict=True)]
        steps = Lanes(new, False) if self._steps is None else Lanes(self._steps, True)
        if new.carries > loop.carries:
            steps, results = Lanes(results[1], True), results[2:]
        stacks = [
            Lanes(moved(stack, 1, 0) if row.batched else stack, row.batched)
            for stack, row in zip(results[loop.carries :], rows, strict=True)
        ]
        return [steps, *map(Lanes, results, self._batched), *stacks]


def _is_better_in_turns(loop: Loop) -> bool:
    """Whether idle lanes would cost more than their steps: a mask copies each carry whole."""
    if loop.length is None and len(loop.body.outputs) > loop.carries:
        return True
    large = [
        x for x in loop.split(loop.body.inputs)[1] if not is_static(x.shape) or element_count(x.shape) > EXACT
    ]
    return any(node.lengths for node in loop.body.nodes) or any(
        len(versions(loop, x) or ()) > 1 for x in large
    )


def in_all_lanes(outputs: Sequence[Node], given: Mapping[Node, Node], size: Size) -> list[Lanes]:
    """Each output in every lane: all at once if that can be, and otherwise by a loop over the lanes."""
    try:
        return Batch(given, size).of(outputs)
    except UnevenLanes:
        pass
    varying = set(given)
    order = topological_order(outputs, given)
    varying.update(node for node in order if not varying.isdisjoint(node.needs))
    rows = [node for node in dict.fromkeys(outputs) if node in varying]
    fixed = [
        x for node in order if node in varying and node not in given for x in node.needs if x not in varying
    ]
    invariants = {x: x for x in fixed if not (isinstance(x, Constant) and not x.shape)}
    parts = LoopParts(build.size_of(size), build.placeholder((), INT64), {}, dict(given), invariants, rows)
    like = build.loop(
        "vmap", Graph([]), parts.count, (), length=None if isinstance(size, RunTimeSize) else size
    )
    stacks = dict(zip(rows, build.results(parts.assembled(like)), strict=True))

    def stacked(x: Node) -> Node:
        """The loop raises if a length that depends on the lane differs from one to the next."""
        pairs = zip(x.shape, stacks[x].shape[1:], strict=True)
        shape = [seen if getattr(own, "length", None) in varying else own for own, seen in pairs]
        return build.resize(stacks[x], (size, *shape))

    return [Lanes(stacked(x), True) if x in stacks else Lanes(x, False) for x in outputs]
