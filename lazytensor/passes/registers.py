"""Scalar replacement: an element that one step writes and the next reads is handed on in a register."""

from collections.abc import Sequence
from dataclasses import replace

from lazytensor.graph import build, nodes
from lazytensor.graph.control import Loop
from lazytensor.graph.graph import Graph, substitute, substituted, topological_order
from lazytensor.graph.nodes import Node
from lazytensor.graph.ranges import Ranges
from lazytensor.graph.shapes import is_static
from lazytensor.graph.structure import can_raise
from lazytensor.graph.terms import Term, f
from lazytensor.transforms.accesses import Access, box_of, versions
from lazytensor.transforms.loop_parts import LoopParts


def with_forwarded_stores(loop: Loop, outer: Ranges) -> Loop:
    """The loop with more carries after its own, if any, and so with its stacks further on."""
    if loop.kind == "cond" or any(isinstance(x, Loop) and x.kind != "cond" for x in loop.body.nodes):
        return loop
    plain = replace(loop, body=_without_combining(loop.body))
    parts, ranges = LoopParts.of(plain), outer.inside(plain)
    following = Ranges(plain, outer, ranges.step + (-1 if loop.reverse else 1))
    kept: dict[Node, Node] = {}  # each read, with the value that the step before wrote there
    for carry in list(parts.carries):
        counts = versions(plain, carry) if is_static(carry.shape) and 0 not in carry.shape else None
        writes = list(counts or ())[1:]
        if not counts or not writes or not all(isinstance(x, nodes.Scatter) for x in writes):
            continue
        for read in plain.body.nodes:
            if not (isinstance(read, nodes.Gather) and read.operands[0] in counts and _is_element(read)):
                continue
            if _latest(read, ranges, writes[: counts[read.operands[0]]], ranges) is not None:
                continue
            source = _latest(read, following, writes, ranges)
            is_same = (
                source is not None
                and _is_element(source)
                and box_of(source, ranges) == box_of(read, following)
            )
            if (
                source is not None
                and is_same
                and (first := _first_value(read, carry, parts, loop)) is not None
            ):
                kept[read], parts.carries[read] = source.operands[1], first
    if not kept:
        return loop
    parts.outputs[loop.carries : loop.carries] = kept.values()
    return parts.assembled(loop)


def _is_element(node: Node) -> bool:
    assert isinstance(node, nodes.Gather | nodes.Scatter)
    value = node if isinstance(node, nodes.Gather) else node.operands[1]
    return not value.shape and not any(node.checked)


def _without_combining(body: Graph) -> Graph:
    def rule(_: Node, node: Node) -> Node:
        if not (isinstance(node, nodes.Scatter) and node.combine and _is_element(node)):
            return node
        base, value = node.operands[:2]
        return build.scatter_like(
            base, build.apply(node.combine, build.gather_like(base, node), value), node, None
        )

    new = substitute(body.nodes, {x: x for x in body.inputs}, rule)
    return Graph([new[x] for x in body.outputs], body.inputs)


def _latest(read: Node, at: Ranges, writes: Sequence[Node], ranges: Ranges) -> Node | None:
    """The last of the writes that may touch the element."""
    own = Access(read, box_of(read, at), False, 0)
    return next((x for x in reversed(writes) if own.may_meet(Access(x, box_of(x, ranges), True, 0))), None)


def _first_value(read: Node, carry: Node, parts: LoopParts, loop: Loop) -> Node | None:
    """What the first step reads. If there is no step, any element will do."""
    first = (Term(parts.count) - 1).node if loop.reverse else build.size_of(0)
    given = {parts.step: first, **parts.invariants}
    behind = topological_order(read.operands[1:], given)[len(given) :]
    if any(can_raise(x) or not isinstance(x, nodes.Map | nodes.Constant) for x in behind):
        return None
    indices = zip(substituted(read.operands[1:], given), carry.shape, strict=True)
    within = [f.minimum(f.maximum(Term(index), 0), int(size) - 1).node for index, size in indices]
    return build.gather(parts.carries[carry], within, 0, False)
