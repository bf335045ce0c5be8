"""What must happen before an array is overwritten: whoever still wants its old contents reads them first."""

from __future__ import annotations

from collections.abc import Callable, Collection, Container, Sequence
from typing import NamedTuple

from lazytensor.graph.control import Loop
from lazytensor.graph.graph import Graph
from lazytensor.graph.nodes import Node, Resize, Scatter, Update
from lazytensor.graph.shapes import element_count
from lazytensor.graph.size_classes import EXACT
from lazytensor.schedule.index import ZERO, Index, Lookup
from lazytensor.schedule.inline import Element, Stored
from lazytensor.schedule.stages import Stage


class Readers(NamedTuple):
    first: list[Node]  # to store before the write
    need_all: bool  # something that comes after the write reads the old array itself


class Uses:
    """Which write each use of an array comes after. `also_writes` may overwrite an array too."""

    def __init__(self, graph: Graph, also_writes: Container[Node]) -> None:
        self.positions = {node: position for position, node in enumerate(graph.nodes)}
        self._graph = graph
        self._outputs = set(graph.outputs)
        self._last_write: dict[Node, int] = {}
        for node, position in self.positions.items():
            if isinstance(node, Update | Scatter | Resize) or node in also_writes or _has_large_carry(node):
                self._last_write[node] = position
            else:
                self._last_write[node] = max([self._last_write.get(x, -1) for x in node.needs], default=-1)

    def readers(self, old: Node, write: Node, done: Container[Node], planned: Container[Node]) -> Readers:
        """The readers of `old` beside `write`, given the nodes that are stored and those that will be.

        What a later reader needs is stored at its smallest, so keeping one row costs one row.
        """
        first: set[Node] = set()
        outlives: dict[Node, bool] = {}

        def visit(node: Node) -> bool:  # storage.MAX_DEPTH bounds this recursion
            if node not in outlives:
                outlives[node] = node in self._outputs
                for user in self._graph.users(node):
                    if user is write or user in done:
                        continue
                    if self._last_write[user] >= self.positions[write]:
                        outlives[node] = True
                    elif user in planned:
                        first.add(user)
                    elif visit(user):
                        if element_count(user.shape) > element_count(node.shape):
                            outlives[node] = True
                        else:
                            first.add(user)
            return outlives[node]

        need_all = visit(old)
        return Readers(sorted(first, key=self.positions.__getitem__), need_all)

    def between(self, write: Node, nodes: Collection[Node], done: Container[Node]) -> list[Node]:
        """The nodes, and what they need from beyond the write, in order."""
        found, stack = set(nodes), list(nodes)
        while stack:
            for operand in self._graph.dag.predecessors(stack.pop()):
                if self.positions[operand] > self.positions[write] and not (
                    operand in found or operand in done
                ):
                    found.add(operand)
                    stack.append(operand)
        return sorted(found, key=self.positions.__getitem__)


def _has_large_carry(node: Node) -> bool:
    carries = node.split(node.operands)[1] if isinstance(node, Loop) else ()
    return any(element_count(carry.shape) > EXACT for carry in carries)


def reads_own_writes(stages: Sequence[Stage], place: Stored) -> bool:
    """Whether the stages of one write read an element that another of their iterations may write."""
    if sum(stage.iterations for stage in stages) == 1:
        return False
    written = [part.index for stage in stages for part in stage.parts]
    return any(
        (stage.serial or load.index != part.index)
        and not _is_apart(load.index, written, place)
        and not (len(written) == 1 and _is_ahead(load.index, stage))
        and not (len(written) == 1 and _is_own_or_elsewhere(load.element, part.element, bool(stage.serial)))
        for stage in stages
        for part in stage.parts
        for load in part.loads
        if load.buffer is stage.target and not _is_accumulator(stage, part.value.operands[:1], load)
    )


def _is_ahead(read: Index, stage: Stage) -> bool:
    """Whether one loop, which no threads share, reads each element before it comes to write it."""
    gap, steps = read - stage.main.index, stage.target_strides
    is_one_loop = stage.is_small and len(steps) == 1 and not stage.serial
    return (
        is_one_loop
        and not gap.terms
        and gap.constant * steps[0] > 0
        and _is_uniform(read - Index({stage.main.box[0]: steps[0]}))
    )


def _is_own_or_elsewhere(read: Element, written: Element, may_collide: bool) -> bool:
    """Whether a read is in another row than every write, or else at its own iteration's element."""
    if len(read) != len(written):
        return False
    gaps = [(a - b, _is_uniform(a) and _is_uniform(b)) for a, b in zip(read, written, strict=True)]
    if any(is_uniform and gap.constant and not gap.terms for gap, is_uniform in gaps):
        return True
    return not may_collide and all(is_uniform or gap == ZERO for gap, is_uniform in gaps)


def _is_uniform(index: Index) -> bool:
    return all(isinstance(atom, Lookup) and atom.is_uniform for atom in index.terms)


def _is_apart(read: Index, written: Sequence[Index], place: Stored) -> bool:
    """Whether their ranges do not meet, in memory or along one of the array's axes."""

    def is_outside(seen: Callable[[Index], Index]) -> bool:
        own, others = seen(read), list(map(seen, written))
        return own.high < min(other.low for other in others) or own.low > max(other.high for other in others)

    def is_outside_rows(length: int) -> bool:
        return is_outside(lambda index: index % length)

    return is_outside(lambda index: index) or any(
        is_outside_rows(abs(s)) for s in place.strides if abs(s) > 1
    )


def _is_accumulator(stage: Stage, first_operands: Sequence[object], load: object) -> bool:
    return isinstance(stage.node, Scatter) and stage.node.combine is not None and load in first_operands
