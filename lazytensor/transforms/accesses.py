"""Which elements of its arrays a loop's body reads and writes, and whether two steps can meet.

A write gives a new *version* of an array. A carry is *in place* if its next value is a version of itself.
"""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from lazytensor.graph import nodes
from lazytensor.graph.control import Loop, Result
from lazytensor.graph.linear_forms import Affine, atom
from lazytensor.graph.nodes import Node
from lazytensor.graph.ranges import Ranges, step_below

Box: TypeAlias = tuple[Affine | None, ...]  # a position along each axis, or None for any

WRITES = (nodes.Update, nodes.Scatter, nodes.Resize)


class Access(NamedTuple):
    """`rank` orders it in the step: write `n` has `2 n`, and a read of what that left one more."""

    node: Node
    box: Box
    is_write: bool
    rank: int
    is_repeated: bool = False  # it is in an inner loop that writes, among whose accesses there is no order

    def may_meet(self, other: Access) -> bool:
        gaps = [a - b for a, b in zip(self.box, other.box, strict=True) if a is not None and b is not None]
        return all(gap.low <= 0 <= gap.high for gap in gaps)


def overwritten(node: Node) -> Node | None:
    """The array of which this is the next version."""
    if isinstance(node, Result) and isinstance(loop := node.operands[0], Loop):
        return loop.operands[1 + node.position] if node.position < loop.carries else None
    return node.operands[0] if isinstance(node, WRITES) else None


def versions(loop: Loop, parameter: Node) -> dict[Node, int] | None:
    """How many writes lie before each version of a parameter. None for a carry that is not in place."""
    position = loop.body.inputs.index(parameter) - 1
    chain = [loop.body.outputs[position] if position < loop.carries else parameter]
    while chain[-1] is not parameter:
        if (earlier := overwritten(chain[-1])) is None:
            return None
        chain.append(earlier)
    counts = {node: count for count, node in enumerate(reversed(chain))}
    results = {(x.operands[0], x.position): count for x, count in counts.items() if isinstance(x, Result)}
    for node in loop.body.nodes if results else ():
        if isinstance(node, Result) and (count := results.get((node.operands[0], node.position))):
            counts[node] = count
    return counts


def accesses(ranges: Ranges, parameter: Node) -> list[Access]:
    """What one step of `ranges.loop` does to an array, at any depth."""
    assert ranges.loop is not None
    body, anywhere = ranges.loop.body, (None,) * len(parameter.shape)
    counts = versions(ranges.loop, parameter)
    if counts is None:
        return [Access(parameter, anywhere, False, 1), Access(parameter, anywhere, True, 2)]
    carried = {(x.operands[0], 1 + x.position) for x in counts if isinstance(x, Result)}
    found = []
    for node in body.nodes:
        for slot, operand in enumerate(node.operands):
            if operand not in counts or isinstance(node, nodes.Length):
                continue
            read = 2 * counts[operand] + 1
            if isinstance(node, Loop) and ((node, slot) in carried or slot > node.carries + node.sequences):
                inner = accesses(ranges.inside(node), node.body.inputs[slot])
                writes = slot <= node.carries
                found += [each._replace(rank=read + writes, is_repeated=writes) for each in inner]
            elif not slot and isinstance(node, WRITES) and node in counts:
                found.append(Access(node, box_of(node, ranges), True, read + 1))
            else:
                is_part = not slot and isinstance(node, nodes.Gather | nodes.Slice)
                found.append(Access(node, box_of(node, ranges) if is_part else anywhere, False, read))
    own = body.inputs.index(parameter) - 1
    others = [x for position, x in enumerate(body.outputs) if x in counts and position != own]
    return found + [Access(x, anywhere, False, 2 * counts[x] + 1) for x in others]


def box_of(node: Node, ranges: Ranges) -> Box:
    """Where a read or write falls in its first operand."""
    box: list[Affine | None] = [None] * len(node.operands[0].shape)
    if isinstance(node, nodes.Gather | nodes.Scatter):
        indices = zip(node.operands[-len(node.checked) :], node.checked, strict=True)
        for axis, (index, is_checked) in enumerate(indices, node.axis):
            form = ranges.of(index).moved(True)
            box[axis] = None if is_checked and form.low < 0 else form
    elif isinstance(node, nodes.Slice | nodes.Update):
        for axis, size in enumerate(
            node.operands[-1].shape if isinstance(node, nodes.Update) else node.shape
        ):
            if isinstance(size, int):
                box[axis] = atom(0, max(size - 1, 0)) * node.steps[axis] + node.starts[axis]
    return tuple(box)


def later_step(ranges: Ranges) -> Ranges:
    """The same body at any step that comes after that of `ranges`."""
    assert ranges.loop is not None
    step = step_below(ranges.step) if ranges.loop.reverse else step_below(ranges.count, start=ranges.step + 1)
    return Ranges(ranges.loop, ranges.outer, step)


def dependences(ranges: Ranges, carry: Node) -> Iterator[tuple[Access, Access]]:
    """The pairs of accesses, by an earlier step and a later one, that may meet, and of which one writes."""
    later = accesses(later_step(ranges), carry)
    for first in accesses(ranges, carry):
        yield from ((first, x) for x in later if (first.is_write or x.is_write) and first.may_meet(x))


def readers_first(order: Sequence[Node]) -> list[Node]:
    """`order`, with each write held back, if it can be, for the loops and appends that read the old array."""
    readers: defaultdict[Node, set[Node]] = defaultdict(set)
    for node in order:
        is_append = isinstance(node, nodes.Scatter) and isinstance(node.operands[0], nodes.Resize)
        for operand in (
            node.operands[1 + node.carries :] if isinstance(node, Loop) else node.operands[1 : 2 * is_append]
        ):
            while isinstance(operand, nodes.View | nodes.Gather):
                operand = operand.operands[0]
            readers[operand].add(node)
    waits: dict[Node, set[Node]] = {}
    for node in order if readers else ():
        bases = (
            node.split(node.operands)[1]
            if isinstance(node, Loop)
            else node.operands[: isinstance(node, WRITES)]
        )
        if loops := {loop for base in bases if base.shape for loop in readers.get(base, ())} - {node}:
            waits[node] = loops
    place = {node: position for position, node in enumerate(order)} if waits else {}
    if all(place[loop] < place[write] for write, loops in waits.items() for loop in loops):
        return list(order)

    missing = {node: {x for x in node.needs if x in place} for node in order}
    users: defaultdict[Node, list[Node]] = defaultdict(list)
    for node in order:
        for earlier in missing[node] | waits.get(node, set()):
            users[earlier].append(node)
    done: dict[Node, None] = {}
    ready = [(node in waits, place[node]) for node in order if not missing[node]]
    heapq.heapify(ready)
    while ready:  # one that still waits is taken only when nothing else can be
        node = order[heapq.heappop(ready)[1]]
        if node not in done:
            done[node] = None
            for user in users[node]:
                missing[user].discard(node)
                waits.get(user, set()).discard(node)
                if not missing[user]:
                    heapq.heappush(ready, (bool(waits.get(user)), place[user]))
    return list(done)
