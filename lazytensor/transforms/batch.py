"""Batching: a graph written for one lane becomes one for many. What all lanes share is done once."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from lazytensor.graph import build
from lazytensor.graph.control import Loop, Result, Rule, Ruled
from lazytensor.graph.dtypes import BOOL, INT64
from lazytensor.graph.graph import Graph, topological_order
from lazytensor.graph.nodes import Gather, Input, Node, attributed_to
from lazytensor.graph.shapes import Size
from lazytensor.transforms.batch_custom import batched_rule
from lazytensor.transforms.batch_masks import Mask, any_of, largest
from lazytensor.transforms.batch_rules import Lanes, in_every_lane, moved


class Batch:
    """Nodes in `size` lanes, or those of a `mask`. `given` has the batched forms of what differs by lane."""

    def __init__(self, given: Mapping[Node, Node], size: Size, mask: Mask | None = None) -> None:
        self._given, self._size, self._mask = given, size, mask
        self._results: dict[Node, list[Lanes]] = {}
        self._new = {old: Lanes(mask.imitated(new) if mask else new, True) for old, new in given.items()}

    def of(self, outputs: Sequence[Node]) -> list[Lanes]:
        """Each output in every lane. One that does not depend on what was given stays itself."""
        for node in topological_order(outputs, self._new):
            if node not in self._new:
                with attributed_to(node.origin):
                    self._new[node] = self._transformed(node, [self._new[x] for x in node.operands])
        return [self._new[output] for output in outputs]

    def _transformed(self, node: Node, operands: Sequence[Lanes]) -> Lanes:
        if isinstance(node, Result | Ruled) and node.operands[0] in self._results:
            return self._results[node.operands[0]][node.position]
        if not any(operand.batched for operand in operands):
            shared = tuple([operand.node for operand in operands])
            return Lanes(node if shared == node.operands else node.replaced(shared), False)
        if isinstance(node, Rule):
            rule = batched_rule(node, operands, self._size, lambda given, ys: Batch(given, self._size).of(ys))
            self._results[node] = [Lanes(result, True) for result in build.ruled(rule)]
            return Lanes(rule, True)
        if self._mask and isinstance(node, Gather) and node.operands[0] in self._given:
            # The same values, without copying a lane's whole table at each step.
            table = Lanes(self._given[node.operands[0]], True)
            return Lanes(self._mask.imitated(in_every_lane(node, [table, *operands[1:]], self._size)), True)
        if not isinstance(node, Loop):
            return Lanes(in_every_lane(node, operands, self._size), True)
        steps, *self._results[node] = _BatchedLoop(node, operands, self._size).results()
        return steps


class _BatchedLoop:
    """The parts of a Loop in every lane.

    Lanes *diverge* if they may take different numbers of steps. The loop then runs while any is active, and
    has more carries in front if it `stops`: whether any is, and the steps that each has taken.
    """

    def __init__(self, loop: Loop, operands: Sequence[Lanes], size: Size) -> None:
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
                break
            self._body = Batch(given, size)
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
        return build.placeholder((self._size, *node.shape), node.dtype, node.name)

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

    def results(self) -> list[Lanes]:
        """The steps taken, the last carries and the stacks."""
        loop = self._loop
        rows = self._body.of(loop.body.outputs[loop.carries :])
        if mask := self._mask:
            rows = [
                Lanes(mask.chosen(row.spread(self._size), build.constant(0, row.node.dtype)), True)
                for row in rows
            ]
        new = build.loop(
            loop.kind,
            Graph([*self._following, *[row.node for row in rows]], self._inputs),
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
        steps = Lanes(new, False) if self._steps is None else Lanes(self._steps, True)
        if new.carries > loop.carries:
            steps, results = Lanes(results[1], True), results[2:]
        stacks = [
            Lanes(moved(stack, 1, 0) if row.batched else stack, row.batched)
            for stack, row in zip(results[loop.carries :], rows, strict=True)
        ]
        return [steps, *map(Lanes, results, self._batched), *stacks]
