"""Checkpointing: a loop of n steps as about sqrt(n) runs of sqrt(n) steps.

Reverse mode keeps a state for each step of the loop that it is undoing. So it keeps one for each segment,
and one for each step of the segment at hand, which it runs again.
"""

import math
from dataclasses import replace

from lazytensor.graph import build
from lazytensor.graph.control import Loop
from lazytensor.graph.dtypes import INT64
from lazytensor.graph.nodes import Node, attributed_to
from lazytensor.transforms.loop_parts import LoopParts, stand_in, static_count


def wants_segments(loop: Loop) -> bool:
    return loop.checkpoint and not loop.stops and loop.length not in (None, 0)


def segmented(loop: Loop) -> list[Node]:
    """The loop's results, from a loop over segments. The body sees the steps that it saw before."""
    assert loop.length is not None
    length, count = int(loop.length), static_count(loop)
    span = _span(length)
    segments = -(-length // span)
    whole = LoopParts.of(loop)

    def folded(rows: Node) -> Node:
        padded = build.pad(rows, 0, 0, segments * span - length)
        return build.reshape(padded, (segments, span, *rows.shape[1:]))

    def unfolded(stack: Node) -> Node:
        rows = build.reshape(stack, (segments * span, *stack.shape[2:]))
        return build.slice_axis(rows, 0, slice(length))

    with attributed_to(loop.origin):
        segment, within, total = (build.placeholder((), INT64) for _ in range(3))
        steps: Node = build.constant(span, INT64)
        first = build.apply("multiply", segment, steps)
        if count is None:
            rounded_up = build.apply("add", whole.count, build.constant(span - 1, INT64))
            rounds = build.apply("floor_divide", rounded_up, steps)
        else:
            rounds = build.constant(-(-count // span), INT64)
        if count is None or count % span:
            steps = build.apply("minimum", steps, build.apply("subtract", total, first))

        carries = {node: stand_in(node) for node in whole.carries}
        blocks: dict[Node, Node] = {
            row: build.placeholder((span, *row.shape), row.dtype) for row in whole.sequences
        }
        invariants = {node: stand_in(node) for node in whole.invariants}
        start = stand_in(first)
        inner = LoopParts(steps, within, carries, blocks, {**invariants, start: first}, whole.outputs)
        inner.substitute({whole.step: build.apply("add", start, within)})
        outer = replace(
            whole,
            count=rounds,
            step=segment,
            carries={carries[node]: operand for node, operand in whole.carries.items()},
            sequences={blocks[row]: folded(rows) for row, rows in whole.sequences.items()},
            invariants={total: whole.count} | {invariants[x]: whole.invariants[x] for x in invariants},
            outputs=build.results(inner.assembled(loop, length=span, checkpoint=False)),
        )
        results = build.results(outer.assembled(loop, length=segments, checkpoint=False))
        return [*results[: loop.carries], *map(unfolded, results[loop.carries :])]


def _span(length: int) -> int:
    """The steps in a segment. A divisor of the length saves padding the sequences."""
    root = math.isqrt(length - 1) + 1
    return next((span for span in range(root, 2 * root) if length % span == 0), root)
