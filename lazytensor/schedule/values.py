"""Buffers, and the scalar expressions that read them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from lazytensor.graph.dtypes import DType
from lazytensor.graph.nodes import Node
from lazytensor.graph.scalar_ops import ScalarOp
from lazytensor.graph.shapes import BoundedSize
from lazytensor.runtime.plan import Check
from lazytensor.schedule.index import ZERO, Index, Lookup


class Buffer:
    """Memory for `size` elements, which holds `node` or something on the way to it."""

    __slots__ = ("dtype", "node", "size")

    def __init__(self, node: Node, size: int, dtype: DType | None = None) -> None:
        self.node = node
        self.size = size
        self.dtype = dtype or node.dtype

    @property
    def bytes(self) -> int:
        return self.size * self.dtype.itemsize


class Value:
    """One scalar. Values compare by identity, and whoever builds them shares the equal ones."""

    __slots__ = ("dtype", "index", "operands")

    def __init__(self, dtype: DType, operands: tuple[Value, ...] = (), index: Index = ZERO) -> None:
        self.dtype = dtype
        self.operands = operands
        self.index = index

    def needs(self) -> Iterator[Value]:
        yield from self.operands
        if self.index.terms:
            yield from looked_up(self.index)


class Literal(Value):
    __slots__ = ("number",)

    def __init__(self, dtype: DType, number: Any) -> None:
        super().__init__(dtype)
        self.number = dtype.type(number)


class Position(Value):
    """Its index, as a number."""

    __slots__ = ()


class Load(Value):
    """`element` is its position along each axis of the array, where that is known."""

    __slots__ = ("buffer", "element")

    def __init__(self, buffer: Buffer, index: Index, element: tuple[Index, ...] = ()) -> None:
        super().__init__(buffer.dtype, (), index)
        self.buffer, self.element = buffer, element


class Extent(Load):
    """Reads a run-time size, for the loops that follow it."""

    __slots__ = ("size",)

    def __init__(self, buffer: Buffer, index: Index, size: BoundedSize) -> None:
        super().__init__(buffer, index)
        self.size = size


def place_of(size: BoundedSize) -> tuple[Buffer, Index]:
    """Where the length of a stage's extent is. There, it is no longer a node."""
    return size.length.buffer, Index.of(size.length.offset)


def run_time(sizes: Iterable[int]) -> list[BoundedSize]:
    return list(dict.fromkeys([size for size in sizes if isinstance(size, BoundedSize)]))


class Apply(Value):
    __slots__ = ("op",)

    def __init__(self, op: ScalarOp, dtype: DType, *operands: Value) -> None:
        super().__init__(dtype, operands)
        self.op = op

    @property
    def escapes(self) -> bool:
        return self.op.escapes(self.operands[-1].dtype)


class Checked(Value):
    """`value`, where `holds` is true. Elsewhere the call stops with the check's error."""

    __slots__ = ("check",)

    def __init__(self, value: Value, holds: Value, check: Check) -> None:
        super().__init__(value.dtype, (value, holds))
        self.check = check


class Fold(Value):
    """Its operand combined over the innermost loop, and so known only after that loop."""

    __slots__ = ("op",)

    def __init__(self, op: ScalarOp, operand: Value) -> None:
        super().__init__(operand.dtype, (operand,))
        self.op = op


def looked_up(index: Index) -> Iterator[Value]:
    return (atom.value for atom in index.atoms() if isinstance(atom, Lookup))


def in_order(roots: Iterable[Value]) -> list[Value]:
    """The values that `roots` need, and themselves, each after its own needs."""
    seen: dict[Value, None] = {}
    stack: list[tuple[Value | None, Iterator[Value]]] = [(None, iter(roots))]
    while stack:  # lookups by lookups nest deeper than Python may recurse
        value, remaining = stack[-1]
        for needed in remaining:
            if needed not in seen:
                stack.append((needed, needed.needs()))
                break
        else:
            stack.pop()
            if value is not None:
                seen[value] = None
    return list(seen)
