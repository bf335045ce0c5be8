"""Move what is the same at every step out of a loop's body.

This is a pass, and reverse mode does it first too: the work's derivative is then also done only once,
and the cotangent of `xs[step]` is a stack of rows.
"""

from collections.abc import Container

from lazytensor.graph import build, nodes
from lazytensor.graph.control import Loop
from lazytensor.graph.effects import has_effects
from lazytensor.graph.graph import substitute, substituted
from lazytensor.graph.nodes import Node
from lazytensor.graph.ranges import Ranges
from lazytensor.graph.shapes import Size, SymbolicSize, element_count, is_static
from lazytensor.graph.structure import can_raise, is_ramp
from lazytensor.transforms.accesses import accesses, later_step, versions
from lazytensor.transforms.loop_parts import LoopParts, elements_in_all, is_full, stand_in, static_count

REREADS = 8  # of each element, on average, which repay a copy of the array
MAX_PAIRS = 1024  # of a read and a write, to test against each other


def hoist(parts: LoopParts, loop: Loop, speculate: bool, pinned: Container[Node] = ()) -> None:
    """Give the body its invariant work, and the rows that it picks by the step, as operands.

    With `speculate`, work that cannot raise moves even if the loop may run no step. What is `pinned` stays.
    """
    surely_runs = bool(static_count(loop)) and not has_effects(loop)  # which may raise first
    order = parts.body_nodes()
    steady = set(parts.invariants)
    for node in order:
        if isinstance(node, nodes.Input) or node in pinned or not steady.issuperset(node.needs):
            continue
        if isinstance(node, nodes.Resize) and not node.zeroed:
            continue  # it is only room for a write, which would otherwise have to copy it
        is_free = not node.operands or isinstance(node, nodes.View) or is_ramp(node)
        if is_free or (loop.kind != "cond" and (surely_runs or (speculate and not can_raise(node)))):
            steady.add(node)

    tables: dict[Node, Node] = {}
    read = list(parts.outputs)
    for node in order:
        if node in steady:
            continue
        table = _table_of(node, parts.step, loop.length if is_full(loop) else None)
        if table is not None and node.operands[0] in steady:
            tables[node] = table
        else:
            read += node.needs
    work = _behind_views([node for node in read if node in steady], parts.invariants)
    outside = substituted([*work, *tables.values()], parts.invariants)
    parts.invariants.update(zip(work, outside, strict=False))
    parts.sequences.update(zip(tables, outside[len(work) :], strict=True))


def with_first_values_read(loop: Loop, ranges: Ranges) -> Loop:
    """Large reads of a carry that no write has reached yet take its first value instead.

    That costs one copy. The steps then wait less for each other, and their gradient needs no tape.
    """
    parts, reads = LoopParts.of(loop), dict[Node, Node]()
    for carry, start in parts.carries.items():
        if not carry.shape or not is_static(carry.shape) or not (counts := versions(loop, carry)):
            continue
        large = [
            node
            for node in loop.body.nodes
            if isinstance(node, nodes.Gather)
            and node.operands[0] in counts
            and elements_in_all(node.shape, ranges) > REREADS * element_count(carry.shape)
        ]
        if not 0 < len(large) * len(counts) <= MAX_PAIRS:
            continue
        own, later = accesses(ranges, carry), accesses(later_step(ranges), carry)
        writes = [x for x in own if x.is_write]
        reached = {x.node for x in later if x.node in large and any(w.may_meet(x) for w in writes)}
        reached |= {
            x.node for x in own if x.node in large and any(w.rank <= x.rank and w.may_meet(x) for w in writes)
        }
        parts.invariants[first := stand_in(carry)] = start
        reads |= {node: first for node in large if node not in reached}
    if not reads:
        return loop
    new = substitute(
        loop.body.nodes, {}, lambda old, x: x.replaced([reads[old], *x.operands[1:]]) if old in reads else x
    )
    parts.outputs = [new[x] for x in parts.outputs]
    return parts.assembled(loop)


def _behind_views(read: list[Node], given: Container[Node]) -> list[Node]:
    """The work behind these values. A view costs nothing where it is, and a copy as an operand."""
    work: dict[Node, None] = {}
    pending = read[::-1]
    while pending:
        node = pending.pop()
        if node in given:
            continue
        if isinstance(node, nodes.View | nodes.Iota) or is_ramp(node):
            pending += node.needs
        elif node.operands:
            work[node] = None
    return list(work)


def _table_of(node: Node, step: Node, length: Size | None) -> Node | None:
    """If `node` is `source[step + offset]`, and in range at every step: the rows that it runs through."""
    if not isinstance(node, nodes.Gather) or node.axis or len(node.operands) != 2 or length is None:
        return None
    source, index = node.operands
    offset, rows = _offset_from(step, index), source.shape[0]
    if offset is None:
        return None
    if isinstance(rows, SymbolicSize) or isinstance(length, SymbolicSize):
        return source if offset == 0 and rows == length else None
    return (
        build.slice_axis(source, 0, slice(offset, offset + length)) if 0 <= offset <= rows - length else None
    )


def _offset_from(step: Node, index: Node) -> int | None:
    offset = 0
    while isinstance(index, nodes.Map) and not index.shape:
        match index.op, index.operands:
            case "copy", (index,):
                pass
            case ("add", (index, nodes.Constant(value=by)) | (nodes.Constant(value=by), index)):
                offset += int(by)
            case "subtract", (index, nodes.Constant(value=by)):
                offset -= int(by)
            case _:
                return None
    return offset if index is step else None
