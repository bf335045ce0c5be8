"""What is known about the past of each node that a Tensor has reached, kept for as long as the node."""

from __future__ import annotations

import itertools
import weakref
from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from lazytensor.errors import Origin
from lazytensor.graph.control import Loop
from lazytensor.graph.dtypes import Array, is_inexact
from lazytensor.graph.graph import topological_order
from lazytensor.graph.nodes import Input, Node, SizeOf
from lazytensor.graph.shapes import NamedSize
from lazytensor.tensor.scopes import Trace, current
from lazytensor.tensor.snapshots import Snapshot

# What a node may depend on: run-time data, data that its owner can still change, or no value at all.
DATA, SHARED, UNKNOWN = 1, 2, 4

MAX_PENDING_DEPTH = 2048
MAX_ABANDONED_BYTES = 32 << 20
_MAX_SOURCES = 256
_MAX_ENTRIES = 16
_SHORT_DEPTH = 16

next_serial = itertools.count(1).__next__


class EnteredValue(NamedTuple):
    """A number or array that entered the graph."""

    serial: int
    line: Origin | None
    key: Hashable


@dataclass(eq=False)
class Escape:
    """The first time that a value computed from a variable left, and the numbers that existed by then."""

    line: Origin | None
    serial: int
    known: frozenset[Hashable]
    replays: deque[object] | None = None  # which this keeps alive


class Cell:
    """Room for a node's value. Its Tensors hold it, and so do its users' cells until they are filled."""

    __slots__ = ("__weakref__", "lag", "operands", "run", "shared", "value", "was_computed")

    def __init__(self, operands: Sequence[Cell], run: int) -> None:
        self.operands, self.run, self.was_computed = operands, run, False
        waiting = [cell for cell in operands if cell.value is None and not cell.was_computed]
        self.lag: int = max([cell.lag + (cell.run != self.run) for cell in waiting], default=0)
        self.value: Array | None = None
        self.shared: dict[Snapshot, Array] = {}  # the memory that it was computed from, and may change


class Variable:
    """A Tensor's identity for gradients. Evaluation leaves it the same, and a write gives a new one."""

    __slots__ = ("__weakref__", "escape", "is_bypassed", "is_trained", "owner", "serial", "since")

    def __init__(self, first: History) -> None:
        self.serial = next_serial()
        self.since = first.serial  # no node before this can depend on it
        self.is_trained = first.is_trained  # it comes from a gradient, or one was taken by it
        self.is_bypassed = False  # it is a view, and some of its elements were read from its root
        self.escape: Escape | None = None
        self.owner: weakref.ref[Any] | None = None  # the Tensor


class Sources(NamedTuple):
    """The variables that an evaluated array came from: these, and perhaps any up to serial `horizon`."""

    variables: tuple[weakref.ref[Variable], ...]
    horizon: int
    entries: tuple[EnteredValue, ...] = ()  # the numbers from outside that it came from

    def living(self) -> list[Variable]:
        return [variable for reference in self.variables if (variable := reference()) is not None]


@dataclass(slots=True, eq=False)
class History:
    depends_on: int
    trace: Trace | None
    depth: int = 0  # the longest chain of pending operations that ends here
    is_body_parameter: bool = False
    is_trained: bool = False  # it comes from the result of `gradients`
    cut: int = 0  # when `gradients` dropped the earlier steps' history, if it closely follows that
    serial: int = 0  # greater than its operands'
    sources: Sources | None = None  # of a leaf that replaced its history
    summary: Sources | None = None  # of a node that kept a value, to spare walking its history
    cell: weakref.ref[Cell] | None = None
    entries: tuple[EnteredValue, ...] = ()
    # The Tensor that got the node from a write, or lost it to one.
    holder: weakref.ref[Any] | None = None
    _variable: weakref.ref[Variable] | None = None

    @property
    def variable(self) -> Variable | None:
        """The identity of the Tensors that hold or held this node, while one of them lives."""
        return None if self._variable is None else self._variable()

    def claim(self, variable: Variable | None = None) -> Variable:
        variable = variable or self.variable or Variable(self)
        self._variable = weakref.ref(variable)
        return variable


def history_of(node: Node) -> History:
    """The node's history. Only the nodes that are new since the last question are visited."""
    history: History = node.history
    if history is not None:
        return history
    stack = [(node, iter(node.needs), _started(node))]
    while stack:
        top, remaining, history = stack[-1]
        for operand in remaining:
            if operand.history is None:
                stack.append((operand, iter(operand.needs), _started(operand)))
                break
            _inherit(history, operand.history)
        else:
            history.serial = next_serial()
            top.history = history = top.history or history  # another thread may have been first
            stack.pop()
            if stack:
                _inherit(stack[-1][2], history)
    return history


def _started(node: Node) -> History:
    return History(_own_dependence(node), current.scope.trace)


def _inherit(history: History, operand: History) -> None:
    history.depends_on |= operand.depends_on
    history.is_trained |= operand.is_trained
    history.depth = max(history.depth, operand.depth + 1)
    if operand.cut and operand.depth < _SHORT_DEPTH:
        history.cut = max(history.cut, operand.cut)


def _own_dependence(node: Node) -> int:
    if isinstance(node, Input):
        return UNKNOWN if node.value is None else DATA
    if isinstance(node, Loop):
        work = node.body.nodes[len(node.body.inputs) :]
        return UNKNOWN if any(map(_own_dependence, work)) else 0
    return UNKNOWN if isinstance(node, SizeOf) or NamedSize in map(type, node.shape) else 0


def should_materialise(node: Node, history: History) -> bool:
    """Whether a pending chain holds so much memory that it should be evaluated without being asked."""
    if history.depth < _SHORT_DEPTH or history.depends_on & UNKNOWN or current.scope.keeps_history:
        return False
    if history.depth >= MAX_PENDING_DEPTH:
        return True
    # In `v = 0.9 * v + gradients(...)`, the product was recorded in time to keep the steps that were dropped.
    for operand in map(history_of, node.operands if history.cut else ()):
        if operand.is_trained and operand.serial < history.cut and operand.depth >= _SHORT_DEPTH:
            return True
    # The walk takes as long as the chain, so it is made only when the depth has doubled. One
    # operation may add several nodes: what counts is the depth at the Tensors that it was given.
    if _depth_of_operands(node).bit_length() == history.depth.bit_length():
        return False
    return _abandoned_bytes(node) > MAX_ABANDONED_BYTES


def will_materialise(node: Node, start: int) -> bool:
    """Whether that may happen within two more steps like the one from depth `start` to `node`."""
    history = history_of(node)
    if history.depends_on & UNKNOWN or current.scope.keeps_history:
        return False
    depth = history.depth + 2 * (history.depth - start)
    return depth >= MAX_PENDING_DEPTH or (
        depth.bit_length() > start.bit_length() and 2 * _abandoned_bytes(node) > MAX_ABANDONED_BYTES
    )


def _abandoned_bytes(node: Node) -> int:
    sizes = [
        leaf.value.nbytes
        for leaf in topological_order([node])
        if isinstance(leaf, Input) and leaf.value is not None and history_of(leaf).variable is None
    ]
    # A batch and its labels are not a leak, however large: a chain that gathers many arrays is.
    return sum(sorted(sizes)[:-4])


def _depth_of_operands(node: Node) -> int:
    while node.operands:
        node = max(node.operands, key=lambda operand: history_of(operand).depth)
        if history_of(node)._variable is not None:
            break
    return history_of(node).depth


def carries_gradient(node: Node) -> bool:
    return isinstance(node, Loop) or (is_inexact(node.dtype) and node.op != "stop_gradient")


def sources_of(outputs: Sequence[Node]) -> list[Sources]:
    """For each output, the living variables that a gradient could reach from it."""
    if not outputs:
        return []
    bits: dict[Variable | EnteredValue, int] = {}
    reached: dict[Node, int] = {}  # as a set of bits
    horizons: dict[Node, int] = {}
    for node in topological_order(
        outputs, stops_at=lambda node: history_of(node).summary is not None or not carries_gradient(node)
    ):
        mask = horizon = 0
        history = history_of(node)
        met: list[Variable | EnteredValue] = [own] if (own := history.variable) else []
        met += history.entries
        if carries_gradient(node):
            if sources := history.sources or history.summary:
                met += (*sources.living(), *sources.entries)
                horizon = sources.horizon
            for operand in () if sources else node.operands:
                mask |= reached[operand]
                horizon = max(horizon, horizons[operand])
        for source in met:
            mask |= 1 << bits.setdefault(source, len(bits))
        reached[node], horizons[node] = mask, horizon

    by_bit, found = list(bits), []
    for node in outputs:
        own = history_of(node).variable
        met = [by_bit[bit] for bit in _set_bits(reached[node])]
        variables = [x for x in met if isinstance(x, Variable) and x is not own]
        entries = _condensed([x for x in met if isinstance(x, EnteredValue)])
        variables.sort(key=lambda variable: -variable.serial)
        forgotten = variables[_MAX_SOURCES].serial if len(variables) > _MAX_SOURCES else 0
        listed = tuple(map(weakref.ref, variables[:_MAX_SOURCES]))
        found.append(Sources(listed, max(horizons[node], forgotten), entries))
    return found


def _condensed(entries: Sequence[EnteredValue]) -> tuple[EnteredValue, ...]:
    """The newest, and for the rest one entry a line, which is suspect whenever one of them would be."""
    distinct = {(x.line, x.key): x for x in sorted(entries, key=lambda x: x.serial)}
    ordered = sorted(distinct.values(), key=lambda x: x.serial)
    older = {x.line: EnteredValue(x.serial, x.line, None) for x in ordered[:-_MAX_ENTRIES]}
    return (*older.values(), *ordered[-_MAX_ENTRIES:])


def _set_bits(mask: int) -> Iterator[int]:
    while mask:
        bit = mask.bit_length() - 1
        yield bit
        mask ^= 1 << bit
