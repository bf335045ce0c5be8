"""Steps that do not depend on each other, as operations on whole arrays: each step becomes a lane."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from lazytensor.graph import build, nodes
from lazytensor.graph.array_ops import Call
from lazytensor.graph.control import Loop, Result, Rule
from lazytensor.graph.dtypes import INT64
from lazytensor.graph.effects import has_effects
from lazytensor.graph.graph import Graph, substitute, topological_order
from lazytensor.graph.nodes import Node
from lazytensor.graph.ranges import Ranges
from lazytensor.graph.shapes import RunTimeSize, Size, element_count, is_static
from lazytensor.graph.size_classes import EXACT
from lazytensor.graph.structure import can_raise
from lazytensor.transforms.accesses import accesses, dependences, versions
from lazytensor.transforms.batch import Batch, UnevenLanes
from lazytensor.transforms.loop_parts import LoopParts, is_full, static_count
from lazytensor.transforms.selects import as_selects

MAX_STORED = 1 << 22  # elements that the lanes may keep at once, unless an operand is as large
FEWEST_LANES = 8  # beside an inner loop, or for work that is done ahead of a serial one


def in_lanes(loop: Loop, outer: Ranges) -> dict[int, Node]:
    """By position, the results that need no step to wait for another."""
    if loop.stops or loop.kind == "cond" or static_count(loop) in (0, 1) or has_effects(loop):
        return {}
    loop = _with_selects(loop)
    ranges, body = outer.inside(loop), loop.body
    carries = list(loop.split(body.inputs)[1])
    reads = carries_read(loop)
    shared: dict[Node, bool] = {}
    arrays = [x for x in carries if x.shape and not x.lengths and versions(loop, x)]
    free = {x for x in arrays if _note_writes(ranges, x, shared)}
    free |= {x for x, output in zip(carries, body.outputs, strict=False) if x is output}
    while bound := {x for x in free if not reads[carries.index(x)] <= free}:
        free -= bound
    sums = {
        n: term
        for n, term in summed_terms(loop).items()
        if _is_wide(carries[n]) and reads[n] - {carries[n]} <= free
    }
    read = set().union(*reads)
    last = [n for n, x in enumerate(carries) if x not in read and not x.shape and reads[n] <= free]
    stacks = [
        n
        for n in range(loop.carries, len(reads))
        if reads[n] <= free and (is_full(loop) or loop.length is None)
    ]
    written = [n for n, x in enumerate(carries) if x in free]
    if not (stacks or sums) and not any(body.outputs[n] is not carries[n] for n in written):
        return {}
    if len(written) + len(stacks) + len(sums) < len(reads) and any(
        reads[n] & free for n in range(len(reads)) if not reads[n] <= free
    ):
        return {}  # the serial part would write them again
    if not _repays(
        ranges,
        [*sums.values(), *[body.outputs[n] for n in (*written, *stacks)]],
        [carries[n] for n in written],
    ):
        return {}
    size = lanes_of(loop, outer)
    try:
        batch = batch_of(loop, size, shared, in_order=loop.reverse)
        found = dict(
            zip(written, [x.node for x in batch.of([body.outputs[n] for n in written])], strict=True)
        )
        rows = {n: batch.of([body.outputs[n]])[0].spread(size) for n in (*stacks, *last)}
        found |= {n: _in_order(loop.operands[1 + n], batch.of([x])[0].spread(size)) for n, x in sums.items()}
    except UnevenLanes:
        return {}
    for position in stacks:
        found[position] = (
            build.gather(rows[position], [_steps(size, True)], 0, False) if loop.reverse else rows[position]
        )
    for position in last:
        every = build.concat([build.reshape(loop.operands[1 + position], (1,)), rows[position]], 0)
        found[position] = (
            build.gather(every, [build.size_of(size)], 0, False)
            if every.lengths
            else build.reshape(build.slice_axis(every, 0, slice(-1, None)), ())
        )
    return found


def summed_terms(loop: Loop) -> dict[int, Node]:
    """By position, what each step adds to the carries that nothing else reads."""
    body, terms = loop.body, {}
    uses = Counter([*[x for node in body.nodes for x in node.operands], *body.outputs])
    for position, (carry, output) in enumerate(zip(loop.split(body.inputs)[1], body.outputs, strict=False)):
        is_sum = output.op in ("add", "subtract") and isinstance(output, nodes.Map) and not carry.lengths
        if (
            is_sum
            and uses[carry] == uses[output] == 1
            and carry in output.operands[: 1 + (output.op == "add")]
        ):
            term = output.operands[output.operands[0] is carry]
            terms[position] = build.broadcast(
                build.apply("negative", term) if output.op == "subtract" else term, carry.shape
            )
    return terms


def _is_wide(x: Node) -> bool:
    return element_count(x.shape) > EXACT if is_static(x.shape) else False


def _in_order(first: Node, terms: Node) -> Node:
    """`first` plus each row of `terms`, one after another."""
    onto = build.full(terms.shape[:1], 0, INT64)
    return build.reshape(
        build.scatter(build.reshape(first, (1, *first.shape)), terms, [onto], 0, "add", checked=False),
        first.shape,
    )


def is_parallel(loop: Loop, outer: Ranges) -> bool:
    """Whether its steps may run in any order, at once."""
    ranges, carries = outer.inside(loop), loop.split(loop.body.inputs)[1]
    if loop.stops or ranges.count.high < 2 or has_effects(loop):
        return False
    return all(
        x.shape and not x.lengths and versions(loop, x) and not any(dependences(ranges, x)) for x in carries
    )


def _with_selects(loop: Loop) -> Loop:
    results: dict[Node, list[Node] | None] = {}

    def rule(old: Node, node: Node) -> Node:
        if isinstance(node, Loop):
            results[old] = as_selects(node, math.inf)
        return (
            found[old.position] if isinstance(old, Result) and (found := results[old.operands[0]]) else node
        )

    if not any(node.op == "cond" for node in loop.body.nodes):
        return loop
    new = substitute(loop.body.nodes, {}, rule)
    return replace(loop, body=Graph([new[node] for node in loop.body.outputs], loop.body.inputs))


def carries_read(loop: Loop) -> list[set[Node]]:
    """For each output of the body, the carries that it needs."""
    reads: dict[Node, frozenset[Node]] = {x: frozenset([x]) for x in loop.split(loop.body.inputs)[1]}
    for node in loop.body.nodes:
        if node not in reads:
            reads[node] = frozenset().union(*[reads.get(x, ()) for x in node.needs])
    return [set(reads[output]) for output in loop.body.outputs]


def _note_writes(ranges: Ranges, carry: Node, shared: dict[Node, bool]) -> bool:
    """Whether doing each access for all steps, before the next access, leaves the array as the loop would.

    `shared` gets its writes, each with whether its steps surely write to different places.
    """
    writes = [access.node for access in accesses(ranges, carry) if access.is_write]
    if not all(isinstance(node, nodes.Scatter) for node in writes):
        return False
    shared.update(dict.fromkeys(writes, True))
    for first, second in dependences(ranges, carry):
        if second.rank < first.rank or (second.rank == first.rank and first.is_repeated):
            return False
        if first.node is second.node:
            shared[first.node] = False
    return True


def _repays(ranges: Ranges, outputs: Sequence[Node], written: Sequence[Node]) -> bool:
    assert ranges.loop is not None
    loop = ranges.loop

    def most(node: Node, within: Ranges = ranges) -> int:
        return math.prod(within.size(size).high for size in node.shape)

    order = topological_order(outputs, loop.body.inputs)[len(loop.body.inputs) :]
    uses = Counter([*[x for node in order for x in node.operands], *outputs])
    varying: set[Node] = {loop.body.inputs[0], *loop.split(loop.body.inputs)[2]}
    stored = 1
    for node in order:
        if isinstance(node, Rule) or (isinstance(node, Call) and not node.function.in_c and node.lengths):
            return False
        if can_raise(node) and varying.isdisjoint(node.needs) and ranges.count.low < 1:
            return False  # it would raise even with no lanes
        if isinstance(node, Loop) and not _suits_lanes(ranges, node, varying):
            return False
        if varying.isdisjoint(node.needs) or any(
            node in (versions(loop, x) or ()) for x in written if isinstance(node, nodes.Scatter | Result)
        ):
            continue
        varying.add(node)
        is_fused = isinstance(node, nodes.View | nodes.Gather | nodes.Require) or (
            isinstance(node, nodes.Map) and uses[node] == 1
        )
        stored = max(
            stored, 1 if is_fused or (node.dtype.kind in "iu" and isinstance(node, nodes.Map)) else most(node)
        )
    largest = max(most(x, ranges.outer) for x in loop.operands)
    return stored <= EXACT or stored * ranges.count.high <= max(MAX_STORED, 2 * largest)


def _suits_lanes(ranges: Ranges, inner: Loop, varying: set[Node]) -> bool:
    """Whether a serial loop of scalar work takes the same steps in all lanes, which lie side by side."""
    if inner.stops or inner.operands[0] in varying or ranges.count.high < FEWEST_LANES:
        return False
    if varying.isdisjoint(inner.operands):
        return False
    inside, across = ranges.inside(inner), 0
    for node in inner.body.nodes[len(inner.body.inputs) :]:
        if isinstance(node, nodes.Gather | nodes.Scatter):
            strides = list(_strides_along(node, inside, ranges))
            across += any(strides[:-1]) or abs(strides[-1]) > 1
        if isinstance(node, Loop) or (node.shape and not isinstance(node, nodes.Scatter | nodes.View)):
            return False
    rows = inner.split(inner.operands)[2]
    return not across and varying.isdisjoint(rows)


def _strides_along(node: nodes.Gather | nodes.Scatter, inside: Ranges, lanes: Ranges) -> Iterator[int]:
    """How far an access moves along each indexed axis from one lane to the next, where that is plain."""
    [step] = lanes.step.terms
    for index in node.operands[-len(node.checked) :]:
        yield inside.of(index).terms.get(step, 0)


def lanes_of(loop: Loop, outer: Ranges) -> Size:
    count = loop.operands[0]
    if loop.length is not None and is_full(loop):
        return loop.length
    form = outer.of(count)
    if not form.terms:
        return max(form.constant, 0)
    return RunTimeSize(count if form.low >= 0 else build.apply("maximum", count, build.size_of(0)))


def _steps(size: Size, reverse: bool) -> Node:
    if not reverse:
        return build.iota(size)
    return build.apply(
        "subtract", build.apply("subtract", build.size_of(size), build.size_of(1)), build.iota(size)
    )


def batch_of(
    loop: Loop, size: Size, shared: dict[Node, bool], in_order: bool, more: Mapping[Node, Node] | None = None
) -> Batch:
    """The body in lanes. They are the steps, from the last if `in_order` says that the loop runs so."""
    parts, steps = LoopParts.of(loop), _steps(size, in_order)
    given = {parts.step: steps, **(more or {})}
    for row, rows in parts.sequences.items():
        given[row] = rows if rows.shape[0] == size and not in_order else build.gather(rows, [steps], 0, False)
    common = {
        inner: outer for inner, outer in (parts.carries | parts.invariants).items() if inner not in given
    }
    return Batch(given, size, common=common, shared_writes=shared)
