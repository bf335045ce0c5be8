"""Checkpointing: a loop of n steps as about sqrt(n) runs of sqrt(n) steps.

Reverse mode keeps a state for each step of the loop that it is undoing. So it keeps one for each segment,
and one for each step of the segment at hand, which it runs again.
"""

import math
from dataclasses import replace

from lazytensor import system
from lazytensor.graph import build, ranges
from lazytensor.graph.control import Loop
from lazytensor.graph.dtypes import INT64
from lazytensor.graph.nodes import Node, attributed_to
from lazytensor.graph.shapes import element_count, is_static
from lazytensor.graph.terms import Term, f
from lazytensor.transforms.loop_parts import LoopParts, stand_in, static_count

TAPE_SHARE = 4  # a tape that would pass this share of the machine's memory is cut into segments
_LARGE_STEP_BYTES = 1 << 18  # with less, an open-ended loop would take hours to fill that


def wants_segments(loop: Loop) -> bool:
    return loop.checkpoint and not loop.stops and loop.length not in (None, 0)


def span_for(loop: Loop, step_bytes: int) -> int | None:
    """The steps in a segment, if a tape of so many bytes for each step might pass its share of memory."""
    allowance = system.physical_bytes() // TAPE_SHARE
    state = sum(
        x.dtype.itemsize * element_count(x.shape) for x in loop.split(loop.operands)[1] if is_static(x.shape)
    )
    if static_count(loop) is not None and isinstance(loop.length, int):
        span = _span(max(loop.length, 1))
        is_worth_it = allowance < loop.length * step_bytes > 2 * (loop.length // span) * state
        return (
            span if is_worth_it and not any(x.lengths for x in build.results(loop)[loop.carries :]) else None
        )
    span = max(allowance // max(step_bytes, 1), 2)
    is_plain = not (loop.sequences or loop.reverse or len(loop.body.outputs) > loop.carries)
    is_long = ranges.interval(loop.operands[0])[1] > span
    return (
        span
        if is_plain and is_long and step_bytes >= _LARGE_STEP_BYTES and span * step_bytes > 2 * state
        else None
    )


def _open_ended(loop: Loop, span: int) -> list[Node]:
    """`segmented` for a loop whose number of steps only a run can tell."""
    whole = LoopParts.of(loop)
    segment, within, total, start = (build.placeholder((), INT64) for _ in range(4))
    first = Term(segment) * span
    carries: dict[Node, Node] = {node: stand_in(node) for node in whole.carries}
    invariants = {node: node for node in whole.invariants} | {start: first.node}
    inner = LoopParts(
        f.minimum(Term(total) - first, span).node, within, carries, {}, invariants, whole.outputs
    )
    inner.substitute({whole.step: build.apply("add", start, within)})
    outer = LoopParts(
        (f.floor_divide(Term(whole.count) - 1, span) + 1).node,
        segment,
        {carries[node]: operand for node, operand in whole.carries.items()},
        {},
        whole.invariants | {total: whole.count},
        build.results(inner.assembled(loop, length=None)),
    )
    return build.results(outer.assembled(loop, length=None, kind="segments"))


def segmented(loop: Loop, span: int | None = None) -> list[Node]:
    """The loop's results, from a loop over segments. The body sees the steps that it saw before."""
    if span and (static_count(loop) is None or loop.length is None):
        return _open_ended(loop, span)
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

        carries: dict[Node, Node] = {node: stand_in(node) for node in whole.carries}
        blocks: dict[Node, Node] = {
            row: build.placeholder((span, *row.shape), row.dtype) for row in whole.sequences
        }
        invariants = {node: node for node in whole.invariants}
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
        results = build.results(outer.assembled(loop, length=segments, checkpoint=False, kind="segments"))
        return [*results[: loop.carries], *map(unfolded, results[loop.carries :])]


def _span(length: int) -> int:
    """The steps in a segment. A divisor of the length saves padding the sequences."""
    root = math.isqrt(length - 1) + 1
    return next((span for span in range(root, 2 * root) if length % span == 0), root)
