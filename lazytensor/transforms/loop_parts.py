"""A Loop taken apart, to be changed and put together again."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from lazytensor.graph import build
from lazytensor.graph.closure import closed, lengths_of
from lazytensor.graph.control import Loop
from lazytensor.graph.graph import substituted, topological_order
from lazytensor.graph.nodes import Constant, Input, Node, SizeOf
from lazytensor.graph.ranges import Ranges
from lazytensor.graph.shapes import Shape


@dataclass
class LoopParts:
    """Each dict maps a value in the body, which need not be an Input, to the operand that gives it."""

    count: Node
    step: Node
    carries: dict[Node, Node]
    sequences: dict[Node, Node]
    invariants: dict[Node, Node]
    outputs: list[Node]

    @classmethod
    def of(cls, loop: Loop) -> LoopParts:
        pairs: list[tuple[Node, Node]] = list(zip(loop.body.inputs, loop.operands, strict=True))
        (step, count), carries, sequences, invariants = loop.split(pairs)
        return cls(count, step, dict(carries), dict(sequences), dict(invariants), list(loop.body.outputs))

    def body_nodes(self) -> list[Node]:
        """What the outputs need, operands first."""
        return needed_by(self.outputs, {self.step, *self.carries, *self.sequences, *self.invariants})

    def substitute(self, new: Mapping[Node, Node]) -> None:
        self.outputs = substituted(self.outputs, new)

    def assembled(self, like: Loop, **traits: Any) -> Loop:
        """A loop with these traits, or else those of `like`, and only the operands that it reads."""
        read = set(self.body_nodes())
        sequences = {inner: outer for inner, outer in self.sequences.items() if inner in read}
        invariants = {inner: outer for inner, outer in self.invariants.items() if inner in read}
        invariants = {**lengths_of(sequences | invariants), **invariants}
        parameters = {node: build.opened(node.shape) for node in (self.step, *self.carries)}
        body, given = closed(self.outputs, parameters, sequences | invariants)
        return replace(
            like,
            operands=(self.count, *self.carries.values(), *given),
            body=body,
            carries=len(self.carries),
            sequences=len(sequences),
            **traits,
        )


def needed_by(outputs: Sequence[Node], leaves: set[Node]) -> list[Node]:
    """The nodes between `leaves` and `outputs` in order, after those of the leaves that are reached."""
    inner = topological_order(outputs, leaves)[len(leaves) :]
    reached = [*[operand for node in inner for operand in node.needs], *outputs]
    return [*dict.fromkeys(node for node in reached if node in leaves), *inner]


def stand_in(node: Node) -> Input:
    """A parameter for values like this one, whose run-time sizes are its own."""
    return build.placeholder(
        build.opened(node.shape), node.dtype, node.name if isinstance(node, Input) else None
    )


def static_count(loop: Loop) -> int | None:
    """How many steps will run, where that is known."""
    count = loop.operands[0]
    return max(int(count.value), 0) if isinstance(count, Constant) and not loop.stops else None


def elements_in_all(shape: Shape, ranges: Ranges) -> float:
    """About how many elements an array in the body has, over all the steps that surely run."""
    assert ranges.loop is not None
    forms = [ranges.size(size) for size in shape]
    sides = [(x.low + x.high) / 2 if x.terms.keys() <= ranges.step.terms.keys() else x.low for x in forms]
    return (static_count(ranges.loop) or 0) * math.prod([max(side, 0) for side in sides])


def is_full(loop: Loop) -> bool:
    """Whether it surely takes a step for each row."""
    count = loop.operands[0]
    is_named = isinstance(count, SizeOf) and count.size == loop.length and not loop.stops
    return loop.length is not None and (is_named or static_count(loop) == loop.length)
