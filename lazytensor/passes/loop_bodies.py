"""Make each loop's body lean: bring constants in, optimise it, and hoist what is invariant."""

from collections.abc import Callable
from dataclasses import replace

from lazytensor.graph import build
from lazytensor.graph.closure import lengths_of
from lazytensor.graph.control import Loop
from lazytensor.graph.graph import Graph, substituted, topological_order
from lazytensor.graph.nodes import Broadcast, Constant, Node
from lazytensor.graph.shapes import ANY_LENGTH, with_rank
from lazytensor.graph.structure import is_ramp
from lazytensor.passes.loop_rewriting import Outcome, with_loops_replaced
from lazytensor.transforms.loop_hoisting import hoist
from lazytensor.transforms.loop_parts import LoopParts, stand_in, static_count


def optimize_bodies(graph: Graph, optimize: Callable[[Graph], Graph]) -> Graph:
    """The graph with lean loops. `optimize` is for their bodies."""
    return with_loops_replaced(graph, lambda _, loop: _lean(loop, optimize))


def _lean(loop: Loop, optimize: Callable[[Graph], Graph]) -> Outcome:
    if loop.length == 0 or static_count(loop) == 0:
        stacks = [_empty_stack(x) for x in build.results(loop)[loop.carries :]]
        return build.size_of(0), dict(enumerate([*loop.split(loop.operands)[1], *stacks]))

    known: dict[int, Node] = {}
    positions = list(range(len(loop.body.outputs)))  # where each remaining output was at first
    parts = LoopParts.of(loop)
    _settle_carries(parts, loop, positions, known)
    while True:
        _sink(parts)
        loop = parts.assembled(loop)
        loop = replace(loop, body=optimize(loop.body))
        parts = LoopParts.of(loop)
        if not _settle_carries(parts, loop, positions, known):
            break
    hoist(parts, loop, speculate=True)

    rows = parts.outputs[loop.carries :]
    stacks = list(dict.fromkeys(rows))
    parts.outputs[loop.carries :] = stacks
    loop = parts.assembled(loop)
    results = build.results(loop)
    stack_of = dict(zip(stacks, results[loop.carries :], strict=True))
    known.update(zip(positions, [*results[: loop.carries], *[stack_of[row] for row in rows]], strict=True))
    return loop, known


def _empty_stack(stack: Node) -> Node:
    return build.full(tuple([0 if size is ANY_LENGTH else size for size in stack.open_shape]), 0, stack.dtype)


def _settle_carries(parts: LoopParts, loop: Loop, positions: list[int], known: dict[int, Node]) -> bool:
    """Turn the carries that never change into invariants, whose results are `known`. Were there any?"""
    carries = list(parts.carries)
    for place in reversed(range(loop.stops, len(carries))):
        if parts.outputs[place] is (carry := carries[place]):
            known[positions.pop(place)] = parts.invariants[carry] = parts.carries.pop(carry)
            del parts.outputs[place]
    return len(parts.carries) < len(carries)


def _sink(parts: LoopParts) -> None:
    """Pass each operand once, and without its repetitions. Single numbers move into the body."""
    inside: dict[Node, Node] = {}
    invariants: dict[Node, Node] = {}
    sequences: dict[Node, Node] = {}

    def invariant(operand: Node, inner: Node) -> Node:
        if is_ramp(operand):
            scalars = [x for x in topological_order([operand], stops_at=lambda x: not x.shape) if not x.shape]
            return substituted([operand], {x: invariant(x, stand_in(x)) for x in scalars})[0]
        if operand.lengths or inner.lengths:
            return invariants.setdefault(operand, inner)
        source = operand.operands[0] if isinstance(operand, Broadcast) else operand
        if not (isinstance(source, Constant) and source.value.size == 1):
            source = invariants.setdefault(source, inner if source is operand else stand_in(source))
        return build.broadcast(source, operand.shape)

    for inner, operand in (lengths_of(parts.invariants | parts.sequences) | parts.invariants).items():
        inside[inner] = invariant(operand, inner)
    for row, operand in parts.sequences.items():
        source = operand.operands[0] if isinstance(operand, Broadcast) else operand
        rows, *shape = with_rank(source.shape, len(operand.shape))
        if source is not operand and rows == 1 and not row.lengths:
            one = build.reshape(source, tuple(shape)) if len(source.shape) > len(shape) else source
            inside[row] = build.broadcast(invariant(one, stand_in(one)), row.shape)
        else:
            inside[row] = sequences.setdefault(operand, row)
    parts.substitute(inside)
    parts.invariants = {inner: operand for operand, inner in invariants.items()}
    parts.sequences = {row: operand for operand, row in sequences.items()}
