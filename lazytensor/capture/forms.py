"""Forms: what two paths' values have in common, as nodes that a loop or a branch can carry.

A `Flattener` describes a value and takes it apart into the nodes of a form. `Form.build` puts one together.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from lazytensor.capture import records, widening
from lazytensor.capture.arrivals import STAMPS
from lazytensor.capture.session import active
from lazytensor.capture.values import DEAD, Block, Choice, Conflict, is_same, weak
from lazytensor.capture.widening import Nature
from lazytensor.graph import build
from lazytensor.graph.dtypes import INT64, DType
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import ANY_LENGTH, Shape
from lazytensor.tensor.aliasing import in_c_order, seen_through
from lazytensor.tensor.history import history_of
from lazytensor.tensor.lenses import Cut
from lazytensor.tensor.subtrace import dated
from lazytensor.tensor.tensor import Tensor, node_of

Slot = tuple[Shape, DType]
_COUNT: Slot = ((), INT64)


class Form:
    tags = 0  # how many of its first nodes tell which object it copies

    def parts(self) -> Sequence[Form]:
        return ()

    @property
    def slots(self) -> list[Slot]:
        """The type of each of its nodes."""
        return [_COUNT] * self.tags + [slot for part in self.parts() for slot in part.slots]

    @property
    def copies(self) -> int:
        """How many new arrays and objects `build` makes."""
        return sum(part.copies for part in self.parts())

    def build(self, nodes: Iterator[Node], made: list[Any]) -> Any:
        raise NotImplementedError

    def _tag(self, nodes: Iterator[Node]) -> list[Node]:
        return [next(nodes) for _ in range(self.tags)]

    def widened(self) -> list[Number]:
        """Those of its numbers that stand for several types."""
        return [number for part in self.parts() for number in part.widened()]


def merged(found: Any, tag: Sequence[Node] = ()) -> Any:
    """Note that this site has made it, as a copy."""
    session = active()
    session.tags.merged[id(found)] = found, frozenset([session.site])
    if tag:
        session.tags.copies[id(found)] = found, list(tag)
    return found


def _tensor(node: Node, is_weak: bool, scalar: bool) -> Tensor:
    is_taken = history_of(node).variable is not None  # to gradients, this is another variable
    return Tensor(build.apply("copy", node) if is_taken and not is_weak else node, is_weak, scalar)


@dataclass(frozen=True)
class Nothing(Form):
    def build(self, nodes: Iterator[Node], made: list[Any]) -> Any:
        return DEAD


@dataclass(frozen=True)
class Broken(Form):
    message: str = field(compare=False)
    site: Hashable = field(compare=False, default=None)

    def build(self, nodes: Iterator[Node], made: list[Any]) -> Any:
        bare = f"a compiled loop or branch cannot carry {self.message.replace('|', ' or ')}"
        is_advised = self.site is not None or self.message.startswith("a compiled loop")
        advised = self.message if is_advised else f"{bare}. Keep it in arrays and numbers"
        return Conflict(advised, self.site)


@dataclass(frozen=True, eq=False)
class Same(Form):
    """This very value. Beside another, it takes the `loose` form, if it has one."""

    value: Any
    loose: Form | None = None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Same) and is_same(self.value, other.value)

    def build(self, nodes: Iterator[Node], made: list[Any]) -> Any:
        return self.value


@dataclass(frozen=True)
class Number(Form):
    dtype: DType
    is_weak: bool
    example: Any = field(compare=False, default=None)  # its value, if it is concrete
    mixed: Nature | None = None  # if it stands for several types
    sites: frozenset[Hashable] = field(compare=False, default=frozenset())  # of the merges that made it so
    largest: int = field(compare=False, default=2**64)  # as an integer

    @property
    def nature(self) -> Nature:
        kind = type(self.dtype.type().item()) if self.is_weak else self.dtype.type
        largest = min(self.largest, widening.largest_in(self.dtype)) if self.dtype.kind in "biu" else 0
        return self.mixed or Nature(frozenset([kind]), largest)

    def widened(self) -> list[Number]:
        return [self] if self.mixed else []

    @property
    def slots(self) -> list[Slot]:
        return [((), self.dtype)]

    def build(self, nodes: Iterator[Node], made: list[Any]) -> Any:
        found = merged(_tensor(next(nodes), self.is_weak, True))
        return widening.note(found, self.mixed, self.sites) if self.mixed else found


@dataclass(frozen=True)
class Array(Form):
    shape: Shape
    dtype: DType
    in_c_order: bool = False
    tags: int = 0

    @property
    def slots(self) -> list[Slot]:
        return [*super().slots, (self.shape, self.dtype)]

    @property
    def copies(self) -> int:
        return 1

    def build(self, nodes: Iterator[Node], made: list[Any]) -> Any:
        tag = self._tag(nodes)
        made.append(found := merged(_tensor(next(nodes), False, False), tag))
        return in_c_order(found) if self.in_c_order else found


@dataclass(frozen=True)
class Window(Form):
    """A view of an older array, such as a row. Only its positions along the axes that it hides may differ."""

    root: Same
    cut: Cut
    loose: Array | None = field(compare=False)
    tags: int = 0

    @property
    def hidden(self) -> list[int]:
        return [axis for axis in range(len(self.cut.runs)) if axis not in self.cut.axes]

    @property
    def slots(self) -> list[Slot]:
        return [_COUNT] * (self.tags + len(self.hidden))

    def build(self, nodes: Iterator[Node], made: list[Any]) -> Any:
        tag = self._tag(nodes)
        runs = [
            run._replace(pick=next(nodes)) if at in self.hidden else run
            for at, run in enumerate(self.cut.runs)
        ]
        cut = self.cut._replace(runs=tuple(runs))
        return merged(seen_through(self.root.value, cut.read(node_of(self.root.value)), [cut]), tag)


@dataclass(frozen=True)
class Record(Form):
    """A tuple, a dict or an object."""

    layout: records.Layout
    children: tuple[Form, ...]
    tags: int = 0

    def parts(self) -> Sequence[Form]:
        return self.children

    @property
    def copies(self) -> int:
        return super().copies + self.layout.is_mutable

    def build(self, nodes: Iterator[Node], made: list[Any]) -> Any:
        tag = self._tag(nodes)
        found = merged(self.layout.build([child.build(nodes, made) for child in self.children]), tag)
        if self.layout.is_mutable:
            made.append(found)
        if not isinstance(found, tuple):  # else a merged exception would seem older than what it holds
            active().journal.note_birth(found)
        if self.layout.keys and self.layout.keys[-1] is STAMPS:
            active().orders.of(found).adopt(self.layout.keys[:-1], found.pop(STAMPS))
        return found


@dataclass(frozen=True)
class Rows(Form):
    """A Block."""

    element: Form
    capacity: int | None
    length: int | None
    is_queue: bool = False  # then it has no capacity
    grows: bool = False  # its capacity is only a bound

    @property
    def room(self) -> int | None:
        """The rows of its columns, unless only the run knows them."""
        return None if self.grows else self.capacity

    @property
    def slots(self) -> list[Slot]:
        rows = ANY_LENGTH if self.room is None else self.room
        return [
            *[((rows, *shape), dtype) for shape, dtype in self.element.slots],
            *[_COUNT] * (1 + self.is_queue),
        ]

    @property
    def copies(self) -> int:
        return 1

    def build(self, nodes: Iterator[Node], made: list[Any]) -> Any:
        *columns, length = [next(nodes) for _ in self.slots]
        head, count = (
            weak(columns.pop()) if self.is_queue else None,
            weak(length) if self.length is None else self.length,
        )
        made.append(new_block(self.element, columns, self.capacity, count, head=head))
        return made[-1]


def new_block(
    element: Form,
    columns: Sequence[Node],
    capacity: int | None,
    length: Any,
    *origins: Block,
    head: Any = None,
) -> Block:
    """One that the running loop has built, or that has the items of `origins`."""
    session, block = active(), Block(element, list(map(dated, columns)), capacity, length, head)
    block.sites = frozenset([session.site]).union(*[origin.sites for origin in origins])
    session.has_blocks = True
    session.journal.note_birth(block)
    session.aliases.merge(session.site, [block], [origins])
    return block


@dataclass(frozen=True)
class Listed(Form):
    """A new list, or with `is_contents` the items of an older one. Rows at its end take all the rest."""

    children: tuple[Form, ...]
    is_contents: bool
    tags: int = 0

    def parts(self) -> Sequence[Form]:
        return self.children

    @property
    def copies(self) -> int:
        return super().copies + (not self.is_contents)

    def build(self, nodes: Iterator[Node], made: list[Any]) -> Any:
        tag = self._tag(nodes)
        found = merged([child.build(nodes, made) for child in self.children], tag)
        if not self.is_contents:
            made.append(found)
            active().journal.note_birth(found)
        return found


@dataclass(frozen=True)
class Options(Form):
    """A Choice."""

    forms: tuple[Form, ...]

    def parts(self) -> Sequence[Form]:
        return self.forms

    @property
    def slots(self) -> list[Slot]:
        return [_COUNT, *super().slots]

    def build(self, nodes: Iterator[Node], made: list[Any]) -> Any:
        return Choice(Tensor(next(nodes), True), tuple([form.build(nodes, made) for form in self.forms]))


def common_values(form: Form) -> list[Any]:
    """The very objects that every value of this form holds."""
    parts = [form.element] if isinstance(form, Rows) else form.parts()
    return [form.value] if isinstance(form, Same) else [x for part in parts for x in common_values(part)]
