"""A Loop taken apart, to be changed and put together again."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from lazytensor.graph import build
from lazytensor.graph.control import Loop
from lazytensor.graph.graph import Graph, substituted, topological_order
from lazytensor.graph.nodes import Constant, Node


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
        given = {self.step: self.count, **self.carries, **sequences, **invariants}
        inputs = {
            node: build.placeholder(node.shape, node.dtype, getattr(node, "name", None)) for node in given
        }
        return replace(
            like,
            operands=tuple(given.values()),
            body=Graph(substituted(self.outputs, {**inputs}), list(inputs.values())),
            carries=len(self.carries),
            sequences=len(sequences),
            **traits,
        )


def needed_by(outputs: Sequence[Node], leaves: set[Node]) -> list[Node]:
    """The nodes between `leaves` and `outputs` in order, after those of the leaves that are reached."""
    inner = topological_order(outputs, leaves)[len(leaves) :]
    reached = [*[operand for node in inner for operand in node.operands], *outputs]
    return [*dict.fromkeys(node for node in reached if node in leaves), *inner]


def stand_in(node: Node) -> Node:
    return build.placeholder(node.shape, node.dtype)


def static_count(loop: Loop) -> int | None:
    """How many steps will run, where that is known."""
    count = loop.operands[0]
    return max(int(count.value), 0) if isinstance(count, Constant) and not loop.stops else None
