"""A Rule in every lane: its graph is batched as the call was."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from lazytensor.graph import build
from lazytensor.graph.control import Rule
from lazytensor.graph.graph import Graph
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import Size
from lazytensor.transforms.batch_rules import Lanes


def batched_rule(
    rule: Rule,
    operands: Sequence[Lanes],
    size: Size,
    batch: Callable[[Mapping[Node, Node], Sequence[Node]], list[Lanes]],
) -> Rule:
    """`batch` gives some outputs in every lane, from the batched forms of the inputs that differ by lane."""
    values, arguments, captured, _ = rule.split(operands)
    # Each lane has its own cotangent, even of a value that the lanes share.
    spread = [value.spread(size) for value in values]
    new = rule.replaced([*spread, *[operand.node for operand in operands[rule.values :]]])
    if rule.backward is None:
        return new

    flags = [True] * (2 * rule.values) + [operand.batched for operand in (*arguments, *captured)]
    inputs = [
        build.placeholder((size, *node.shape), node.dtype, node.name) if flag else node
        for node, flag in zip(rule.backward.inputs, flags, strict=True)
    ]
    given: dict[Node, Node] = {a: b for a, b in zip(rule.backward.inputs, inputs, strict=True) if a is not b}
    parts = [part.spread(size) for part in batch(given, rule.backward.outputs)]
    outputs = [
        part if argument.batched else build.reshape(build.reduce("add", part, [0]), argument.node.shape)
        for part, argument in zip(parts, arguments, strict=True)
    ]
    return replace(new, backward=Graph(outputs, inputs))
