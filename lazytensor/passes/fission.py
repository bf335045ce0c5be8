"""Taking a serial loop's costly functions out of it, so that they run in lanes.

Those of the step alone go before it. Those that only a sum needs go after it, on stacks of their operands.
"""

import math

from lazytensor.graph import build, nodes
from lazytensor.graph.control import Loop
from lazytensor.graph.dtypes import INT64
from lazytensor.graph.graph import Graph, topological_order
from lazytensor.graph.nodes import Node
from lazytensor.graph.ranges import Ranges
from lazytensor.graph.size_classes import COSTLY, TINY
from lazytensor.graph.structure import can_raise
from lazytensor.transforms.loop_parts import LoopParts
from lazytensor.transforms.vectorize import FEWEST_LANES, MAX_STORED, batch_of, lanes_of, summed_terms


def with_costly_work_apart(loop: Loop, outer: Ranges) -> tuple[Loop, dict[int, Node]]:
    """The loop, perhaps with more stacks, and by position the results that now come after it."""
    if loop.stops or not 2 * FEWEST_LANES <= outer.inside(loop).count.high <= MAX_STORED:
        return loop, {}
    return _with_sums_behind(_with_work_ahead(loop, outer), outer)


def _own_cost(node: Node) -> int:
    return node.scalar.cost if isinstance(node, nodes.Map) and node.dtype.kind == "f" else 0


def _of_the_step(parts: LoopParts, loop: Loop) -> dict[Node, int]:
    """The values that need no carry, each with the cost of the costliest function behind it."""
    costs: dict[Node, int] = dict.fromkeys([parts.step, *parts.sequences, *parts.invariants], 0)
    for node in loop.body.nodes[len(loop.body.inputs) :]:
        is_simple = isinstance(node, nodes.Map | nodes.View | nodes.Gather | nodes.Constant)
        if is_simple and not can_raise(node) and not node.lengths and all(x in costs for x in node.operands):
            costs[node] = max([_own_cost(node), *[costs[x] for x in node.operands]])
    return costs


def _with_work_ahead(loop: Loop, outer: Ranges) -> Loop:
    parts, ranges = LoopParts.of(loop), outer.inside(loop)
    costs = _of_the_step(parts, loop)
    read = [*[x for node in loop.body.nodes if node not in costs for x in node.operands], *parts.outputs]
    costly = [x for x in dict.fromkeys(read) if costs.get(x, 0) >= COSTLY]
    ahead = [x for x in costly if math.prod(ranges.size(size).high for size in x.shape) <= TINY]
    if not ahead:
        return loop
    rows = batch_of(loop, lanes_of(loop, outer), {}, in_order=False).of(ahead)
    parts.sequences.update({x: row.node for x, row in zip(ahead, rows, strict=True) if row.batched})
    return parts.assembled(loop)


def _with_sums_behind(loop: Loop, outer: Ranges) -> tuple[Loop, dict[int, Node]]:
    parts, body = LoopParts.of(loop), loop.body
    terms = {position: x for position, x in summed_terms(loop).items() if not x.shape}
    others = set(topological_order([x for position, x in enumerate(body.outputs) if position not in terms]))
    free = _of_the_step(parts, loop)

    def stays(node: Node) -> bool:
        is_movable = isinstance(node, nodes.Map) and not node.shape and not can_raise(node)
        return node not in free and (node in others or not is_movable)

    behind = topological_order(terms.values(), stops_at=stays)
    kept = [x for x in behind if stays(x)]
    if not any(_own_cost(x) >= COSTLY for x in behind if x not in kept) or any(x.shape for x in kept):
        return loop, {}
    carries, size = list(parts.carries), lanes_of(loop, outer)
    parts.outputs = [carries[n] if n in terms else x for n, x in enumerate(parts.outputs)] + kept
    first = parts.assembled(loop)
    stacks = [build.resize(x, (size,)) for x in build.results(first)[len(body.outputs) :]]
    batch = batch_of(loop, size, {}, in_order=False, more=dict(zip(kept, stacks, strict=True)))
    rows = [x.spread(size) for x in batch.of(list(terms.values()))]
    totals, each = ([build.placeholder((), x.dtype) for x in rows] for _ in range(2))
    adding = Graph(
        [*map(build.apply, ["add"] * len(rows), totals, each)], [build.placeholder((), INT64), *totals, *each]
    )
    starts = [loop.operands[1 + position] for position in terms]
    second = build.loop(
        loop.kind, adding, parts.count, starts, rows, length=loop.length, reverse=loop.reverse
    )
    return first, dict(zip(terms, build.results(second), strict=True))
