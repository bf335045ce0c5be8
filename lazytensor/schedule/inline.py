"""One element of a node as a scalar expression: views become index arithmetic, maps become operations."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Callable, Mapping
from typing import NamedTuple

from lazytensor.graph import nodes
from lazytensor.graph.dtypes import BOOL, INT64
from lazytensor.graph.nodes import Node
from lazytensor.graph.ranges import LONGEST_AXIS
from lazytensor.graph.scalar_ops import OPS, ScalarOp
from lazytensor.graph.shapes import BoundedSize, known
from lazytensor.passes.windows import Window, within
from lazytensor.runtime.plan import Check
from lazytensor.schedule.index import ZERO, Division, Index, Lookup, Var, reshaped
from lazytensor.schedule.values import (
    Apply,
    Buffer,
    Checked,
    Literal,
    Load,
    Position,
    Value,
    in_order,
    looked_up,
)

MAX_DIVISIONS = 6  # each further reshape could multiply their number

_BELOW = ScalarOp("below", lambda a, b: (a >= 0) & (a < b), "((uint64_t){0} < (uint64_t){1})", predicate=True)
_FIRST = ScalarOp("first", lambda a, _: a, "((void){1}, {0})", cost=0)  # which waits for the second
INDEX_OPS = (_BELOW, _FIRST)

Element = tuple[Index, ...]


class Stored(NamedTuple):
    buffer: Buffer
    strides: tuple[int, ...]
    offset: int = 0


class MustSplit(Exception):
    """The box reaches into several pieces of a concat: cut `var` just before each of `cuts`."""

    def __init__(self, concat: Node, var: Var, cuts: list[int]) -> None:
        self.concat, self.var, self.cuts = concat, var, cuts


class MustStore(Exception):
    """No cut of the box helps: the node has to be in memory."""

    def __init__(self, node: Node) -> None:
        self.node = node


class MustFactor(Exception):
    """Two nested loops in place of `var`, the inner of `factor` steps, would avoid a division."""

    def __init__(self, var: Var, factor: int) -> None:
        self.var, self.factor = var, factor


class Inliner:
    """Builds the expressions of one box, sharing each (node, element) that is met again."""

    def __init__(
        self, stored: Mapping[Node, Stored], edges: dict[Node, list[int]], may_factor: Callable[[Var], bool]
    ) -> None:
        self.stored = stored
        self.edges = edges
        self.may_factor = may_factor
        self.values: dict[tuple[Node, Element], Value] = {}
        self.covered: dict[Node, None] = {}
        self._checked: dict[tuple[Value, int], Value] = {}

    def read(self, node: Node, element: Element) -> Value:
        value = self.values.get((node, element))
        if value is None:
            place = self.stored.get(node)
            if place is None:
                value = self.compute(node, element)
            else:
                value = Load(
                    place.buffer,
                    self._undivided(Index.dot(element, place.strides, place.offset).recombined()),
                    element,
                )
            self.values[node, element] = value
        return value

    def read_broadcast(self, node: Node, element: Element) -> Value:
        own = element[len(element) - len(node.shape) :]
        if 1 in node.shape:
            own = tuple([ZERO if size == 1 else index for index, size in zip(own, node.shape, strict=True)])
        return self.read(node, own)

    def compute(self, node: Node, element: Element) -> Value:
        if isinstance(node, nodes.Constant):
            return Literal(node.dtype, node.value.flat[0])
        self.covered[node] = None
        if isinstance(node, nodes.Map):
            operands = [self.read_broadcast(operand, element) for operand in node.operands]
            if node.op == "astype" and isinstance(operands[0], Position) and operands[0].dtype == INT64:
                return Position(node.dtype, (), operands[0].index)
            natural = node.scalar.natural_operand
            if natural is not None and operands[natural].dtype.kind == "i":
                operands[natural] = _natural(operands[natural], node)
            return operands[0] if node.scalar.c == "{0}" else Apply(node.scalar, node.dtype, *operands)
        if isinstance(node, nodes.Iota):
            return Position(node.dtype, (), element[0])
        source = node.operands[0]
        match node:
            case nodes.Require(error=error, message=message):
                holds = self.read_broadcast(node.operands[1], element)
                return Checked(self.read(source, element), holds, Check(error, located(message, node)))
            case nodes.Broadcast():
                return self.read_broadcast(source, element)
            case nodes.Reshape():
                is_plain = [n for n in node.shape if n != 1] == [n for n in source.shape if n != 1]
                is_wide = not is_plain and any(index.low < 0 for index in element)
                if is_wide or sum(index.divisions() for index in element) > MAX_DIVISIONS:
                    raise MustStore(node)
                return self.read(source, reshaped(element, known(node.shape), known(source.shape)))
            case nodes.Permute(axes=axes):
                return self.read(source, tuple(element[axes.index(axis)] for axis in range(len(axes))))
            case nodes.Slice(starts=starts, steps=steps):
                moved = zip(element, starts, steps, strict=True)
                return self.read(source, tuple(index * step + start for index, start, step in moved))
            case Window(indices=forms):
                return self.read(source, tuple(Index.dot(element, form.steps, form.start) for form in forms))
            case nodes.Concat():
                return self._piece(node, element)
            case nodes.Gather():
                chosen = self.indexed(node, element)
                return self._checking(self.read(source, chosen), chosen)
            case nodes.Reduce(axes=axes):
                choices = [
                    [Index.of(step) for step in range(int(size))] if axis in axes else [element[axis]]
                    for axis, size in enumerate(source.shape)
                ]
                total = _folded(node.combine, [self.read(source, at) for at in itertools.product(*choices)])
                if node.combine.name == "add" and node.dtype.kind == "f":  # NumPy's sum of -0.0 is 0.0
                    return Apply(node.combine, node.dtype, total, Literal(node.dtype, 0))
                return total
        raise AssertionError(f"{node} cannot be inlined")

    def indexed(self, node: nodes.Gather | nodes.Scatter, element: Element) -> Element:
        """The element of the source that an element of a gather reads, or of a scatter's updates writes."""
        source, indices, axis = node.operands[0], node.operands[-len(node.checked) :], node.axis
        rank = len(indices[0].shape)
        chosen = []
        for index, size, is_checked in zip(indices, known(source.shape)[axis:], node.checked, strict=False):
            if form := within(index, size):
                chosen.append(Index.dot(element[:rank], form.steps, form.start))
                continue
            value = self.read_broadcast(index, element[:rank])
            if (
                isinstance(value, Position)
                and 0 <= value.index.low <= value.index.high < size
                and type(size) is int
            ):
                chosen.append(value.index)
            elif is_checked:
                end = self.read(size.length, ()) if isinstance(size, BoundedSize) else Literal(INT64, size)
                value = _within_loops(value, index, element[:rank]) if index.lengths else value
                if (value, size) not in self._checked:
                    self._checked[value, size] = _checked(value, end, node)
                chosen.append(Index.of(_lookup(self._checked[value, size], 0, size - 1)))
            else:
                chosen.append(_linear(value, 0, size - 1))
        batch = [
            ZERO if size == 1 else index for index, size in zip(element[:axis], source.shape, strict=False)
        ]
        return (*batch, *chosen, *element[rank:])

    def _checking(self, value: Value, element: Element) -> Value:
        """`value`, after the checks of `element` that it does not need, as one of a broadcast does not."""
        checks = [x for each in element for x in looked_up(each) if _is_check(x)]
        direct = set(looked_up(value.index))
        if checks := [x for x in checks if x not in direct]:
            needed = set(in_order([value]))
            for check in [x for x in checks if x not in needed]:
                value = Apply(_FIRST, value.dtype, value, check)
        return value

    def _piece(self, node: nodes.Concat, element: Element) -> Value:
        if node not in self.edges:
            self.edges[node] = [0, *itertools.accumulate(int(p.shape[node.axis]) for p in node.operands)]
        edges, index = self.edges[node], element[node.axis]
        first, last = (
            bisect.bisect_right(edges, min(max(end, 0), edges[-1] - 1)) - 1 for end in (index.low, index.high)
        )
        if first == last:
            inside = (*element[: node.axis], index - edges[first], *element[node.axis + 1 :])
            return self.read(node.operands[first], inside)
        varying = [atom for atom in self._undivided(index).terms if atom.low != atom.high]
        var = varying[0]
        if len(varying) > 1 or not isinstance(var, Var):
            raise MustStore(node)
        step = index.coefficient(var)
        origin = (index - Index.of(var) * step).low
        crossed = edges[first + 1 : last + 1]
        cuts = {-((origin - edge) // step) if step > 0 else (origin - edge) // -step + 1 for edge in crossed}
        raise MustSplit(node, var, sorted(cuts))

    def _undivided(self, index: Index) -> Index:
        for atom in () if index.is_affine else index.atoms():
            if isinstance(atom, Division):
                for var, step in atom.dividend.terms.items():
                    if isinstance(var, Var) and atom.divisor % step == 0 and self.may_factor(var):
                        factor, extent = atom.divisor // abs(step), var.high + 1
                        if 1 < factor < extent and extent % factor == 0:
                            raise MustFactor(var, factor)
        return index


def _within_loops(value: Value, index: Node, element: Element) -> Value:
    """An index that repeats along a run-time size, tied to that loop: with no steps, nothing is checked."""
    used = {atom for each in in_order([value]) for atom in each.index.atoms()}
    for size, position in zip(index.shape, element, strict=True):
        if isinstance(size, BoundedSize) and not used.issuperset(position.atoms()):
            value = Apply(_FIRST, INT64, value, Position(INT64, (), position))
    return value


def _lookup(value: Value, low: int, high: int) -> Lookup:
    varies = any(isinstance(atom, Var) for each in in_order([value]) for atom in each.index.atoms())
    return Lookup(value, low, high, is_uniform=not varies)


def _linear(value: Value, low: int = -LONGEST_AXIS, high: int = LONGEST_AXIS) -> Index:
    """An integer as a sum, so that a slice with traced bounds is an offset and a stride."""
    if isinstance(value, Literal):
        return Index.of(int(value.number))
    if isinstance(value, Position):
        return value.index
    if isinstance(value, Apply) and value.op.name in ("add", "subtract", "multiply"):
        a, b = map(_linear, value.operands)
        if value.op.name != "multiply":
            return a + b if value.op.name == "add" else a - b
        if (
            not (a.terms and b.terms)
            and abs(a.constant * b.constant) + abs((b if a.terms else a).constant) < 2**31
        ):
            return a * b.constant if a.terms else b * a.constant
    return Index.of(_lookup(value, low, high))


def _checked(index: Value, end: Value, node: Node) -> Value:
    """The index counted from the start of an axis of this size, once it is checked."""
    from_end = Apply(OPS["add"], INT64, index, end)
    position = Apply(OPS["where"], INT64, Apply(OPS["less"], BOOL, index, Literal(INT64, 0)), from_end, index)
    axis = f"axis with size {end.number}" if isinstance(end, Literal) else "its axis"
    check = Check(IndexError, located(f"index {{value}} is out of bounds for {axis}", node))
    return Apply(_FIRST, INT64, position, Checked(index, Apply(_BELOW, BOOL, position, end), check))


def _is_check(value: Value) -> bool:
    return isinstance(value, Apply) and value.op is _FIRST


def _natural(value: Value, node: Node) -> Value:
    if isinstance(value, Literal) and value.number >= 0:
        return value
    message = located("Integers to negative integer powers are not allowed.", node)
    return Checked(
        value, Apply(OPS["greater_equal"], BOOL, value, Literal(value.dtype, 0)), Check(ValueError, message)
    )


def located(message: str, node: Node) -> str:
    return f"{message} ({node.origin})" if node.origin else message


def _folded(combine: ScalarOp, terms: list[Value]) -> Value:
    """Short folds go in order, as NumPy's do; longer ones by halves, for a shorter chain."""
    if len(terms) == 1:
        return terms[0]
    half = len(terms) - 1 if len(terms) < 8 else len(terms) // 2
    return Apply(combine, terms[0].dtype, _folded(combine, terms[:half]), _folded(combine, terms[half:]))
