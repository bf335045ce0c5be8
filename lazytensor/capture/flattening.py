"""From values to their forms, and to the nodes of a form that fits them."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from lazytensor.capture import forms, joining, records, widening
from lazytensor.capture.aliases import REPEATED
from lazytensor.capture.arrays import constant_node
from lazytensor.capture.arrivals import STAMPS
from lazytensor.capture.forms import (
    Array,
    Broken,
    Form,
    Listed,
    Nothing,
    Number,
    Options,
    Record,
    Rows,
    Same,
    Window,
)
from lazytensor.capture.session import Session
from lazytensor.capture.tags import count_for
from lazytensor.capture.values import (
    CONSTANTS,
    DEAD,
    NUMBERS,
    Block,
    Choice,
    Conflict,
    RunTimeObject,
    integer_node,
    is_frozen,
    is_number,
)
from lazytensor.errors import LazyTensorError, user_line
from lazytensor.graph import build, extents, ranges
from lazytensor.graph.dtypes import INT64, SUPPORTED
from lazytensor.graph.nodes import Constant, Input, Node
from lazytensor.graph.shapes import ANY_LENGTH, RunTimeSize, Shape
from lazytensor.tensor.aliasing import alias_of
from lazytensor.tensor.arguments import node_as
from lazytensor.tensor.effects import Text
from lazytensor.tensor.history import history_of
from lazytensor.tensor.lenses import Cut, Run
from lazytensor.tensor.subtrace import body_parameter, dated, enclosed, reshaped_result
from lazytensor.tensor.tensor import Tensor, is_weak, memory_of, node_of
from lazytensor.transforms.accesses import overwritten
from lazytensor.transforms.batch import Batch
from lazytensor.transforms.loop_forms import results_of

_MAX_LOOSE_DEPTH, _MAX_LOOSE_ITEMS, _MAX_DEPTH = 3, 64, 24


class Flat:
    """A value's nodes, with None where any will do, and what each of the form's copies is a copy of."""

    def __init__(self) -> None:
        self.nodes: list[Node | None] = []
        self.sources: list[list[Any]] = []

    def skip(self, form: Form) -> None:
        self.nodes += [None] * len(form.slots)
        self.sources += [[] for _ in range(form.copies)]


def zeros(slot: forms.Slot) -> Node:
    return build.full(tuple([0 if size is ANY_LENGTH else size for size in slot[0]]), 0, slot[1])


class Flattener:
    """Objects from before the moment `since`, and nodes from before `serial`, are older than the region.

    With `is_exact`, such an object is never copied. With `repeats`, nothing else may outlive the region.
    """

    def __init__(self, session: Session, since: int, serial: int, is_exact: bool, repeats: bool) -> None:
        self._session, self._since, self._serial = session, since, serial
        self._is_exact, self._repeats, self._tags = is_exact, repeats, session.lessons.tags

    def _is_old(self, value: Any) -> bool:
        return self._session.journal.birth(value) < self._since

    def contents(self, items: Sequence[Any]) -> Form:
        return Listed(tuple([self.of(item) for item in items]), True)

    def of(self, value: Any, depth: int = 0) -> Form:
        if value is DEAD:
            return Nothing()
        if isinstance(value, Conflict):
            return Broken(value.message, value.site)
        if is_number(value):
            return self._number(value)
        if isinstance(value, CONSTANTS) or (self._session.is_outer(value) and not isinstance(value, Tensor)):
            return Same(value)
        if isinstance(value, Choice):
            options = Options(tuple([self.of(option, depth) for option in value.options]))
            return Same(value, options) if self._is_old(value.index) else options
        if isinstance(value, Block):
            length = value.length if isinstance(value.length, int) else None
            rows = Rows(value.element, value.capacity, length, value.head is not None, value.grows)
            nodes = [
                *value.stored,
                *[node_of(x) for x in (value.length, value.head) if isinstance(x, Tensor)],
            ]
            return Same(value, rows) if all(history_of(x).serial < self._serial for x in nodes) else rows
        if isinstance(value, Tensor) or (type(value) is np.ndarray and value.dtype in SUPPORTED):
            return self._array(value)
        return self._object(value, depth)

    def _number(self, value: Any) -> Form:
        if isinstance(value, Tensor):
            nature, sites = widening.nature_of(value), widening.sites_of(value)
            form = Number(value.dtype, is_weak(value), None, nature if sites else None, sites, nature.largest)
            return Same(value, form) if self._is_old(value) else form
        dtype = np.asarray(value).dtype
        fits = dtype in SUPPORTED and (type(value) is not int or dtype == INT64)
        largest = abs(int(value)) if dtype.kind in "biu" else 0
        return Same(value, Number(dtype, type(value) in NUMBERS, value, largest=largest) if fits else None)

    def _array(self, value: Any) -> Form:
        owner = self._session.owner(value)
        is_old = self._is_old(owner)
        is_dense = value.flags.c_contiguous if isinstance(value, np.ndarray) else _is_dense(value)
        array = Array(
            self._shape(value.shape),
            value.dtype,
            is_dense or value.ndim <= 1,
            count_for(self._tags, value.ndim),
        )
        if not is_old:
            return array
        loose = None if self._is_exact else array
        if isinstance(value, np.ndarray):
            is_whole = value is owner or value.size == owner.size
            return Same(value, loose if is_whole else self._window(self._session.arrays.lift(value), loose))
        if alias_of(value).root is value:
            return Same(self._session.arrays.concrete(value), loose)
        window = self._window(value, loose)
        return (
            Same(value, window) if self._is_old(value) or not (window or self._repeats) else window or array
        )

    def _shape(self, shape: Shape) -> Shape:
        """With any length for each that is computed in the region."""
        return tuple(
            [
                ANY_LENGTH
                if isinstance(size, RunTimeSize) and history_of(size.length).serial >= self._serial
                else size
                for size in shape
            ]
        )

    def _window(self, view: Tensor, loose: Array | None) -> Form | None:
        root, lenses = alias_of(view)
        if len(lenses) != 1 or not isinstance(cut := lenses[0], Cut):
            return loose
        if any(type(number) is not int for run in cut.runs for number in (run.start, run.step, run.size)):
            return loose
        runs = [run if axis in cut.axes else Run(0, 1, root.shape[axis]) for axis, run in enumerate(cut.runs)]
        return Window(Same(root), Cut(tuple(runs), cut.axes), loose, count_for(self._tags, view.ndim))

    def _object(self, value: Any, depth: int) -> Form:
        # An exception that no walked call has made, as of an `assert`, may still hold the region's values.
        is_fixed = isinstance(value, tuple | slice | Text) or (
            isinstance(value, BaseException) and (self._repeats or not self._session.journal.knows(value))
        )
        is_old = not is_fixed and self._is_old(value)
        if is_old and (self._is_exact or depth >= _MAX_LOOSE_DEPTH or id(value) in self._session.rebuilt):
            return Same(value)
        opened = (None, value) if type(value) is list else self._opened(value)
        if opened is None or depth > _MAX_DEPTH or (is_old and len(opened[1]) > _MAX_LOOSE_ITEMS):
            if is_old or not self._repeats:
                return Same(value)
            kind = type(value.example if isinstance(value, RunTimeObject) else value)
            return Broken(f"the {kind.__name__} that a step has made")
        children = tuple([self.of(child, depth + 1) for child in opened[1]])
        layout, tags = opened[0], min(self._tags, 1)
        form = Record(layout, children, tags * layout.is_mutable) if layout else Listed(children, False, tags)
        return Same(value, form) if is_old else form

    def _opened(self, value: Any) -> tuple[records.Layout, list[Any]] | None:
        opened = records.opened(value)
        if opened and (arrivals := self._session.orders.open(value)):
            layout, children = opened
            return layout._replace(keys=(*layout.keys, STAMPS)), [*children, arrivals.stamps(layout.keys)]
        return opened

    def flatten(self, form: Form, value: Any, flat: Flat) -> None:
        session = self._session
        if form.tags and value is not DEAD and not isinstance(value, Choice):
            flat.nodes += session.tags.of(session.present(value), form.tags)
        if value is DEAD and isinstance(form, Window):  # it is read on this path too, so it must be in bounds
            flat.nodes += map(zeros, form.slots)
        elif value is DEAD or isinstance(form, Same | Nothing | Broken):
            flat.skip(form)
        elif isinstance(form, Options):
            self._options(form, value, flat)
        elif isinstance(value, Choice):  # whose options this form has united
            self._selected(form, value.index, dict(enumerate(value.options)), flat)
        elif isinstance(form, Number):
            value = session.present(value)
            if not isinstance(value, Tensor):
                flat.nodes.append(build.constant(value, form.dtype))
            elif value.dtype.kind in "iu" and form.dtype.kind in "fc":
                flat.nodes.append(widening.exactly(value, form.dtype))
            else:
                flat.nodes.append(node_as(value, form.dtype, ()))
        elif isinstance(form, Array):
            value = session.present(value)
            flat.nodes.append(node_of(value) if isinstance(value, Tensor) else constant_node(value))
            flat.sources.append([session.owner(value)])
            if session.tags.is_view(value):
                session.tags.has_views = True
                session.tags.blind.add(session.site)
        elif isinstance(form, Window):
            view = value if isinstance(value, Tensor) else session.arrays.lift(value)
            root, (cut,) = alias_of(view)
            assert isinstance(cut, Cut)
            for run, extent in [(cut.runs[axis], root.shape[axis]) for axis in form.hidden]:
                flat.nodes.append(
                    extents.node_for(run.start) if run.pick is None else run.positions(run.pick, extent)
                )
        elif isinstance(form, Rows):
            self.rows(form, [value], flat)
        elif isinstance(form, Listed):
            takes_rest = bool(form.children) and isinstance(form.children[-1], Rows)
            count = len(form.children) - takes_rest
            for child, item in zip(form.children[:count], value, strict=False):
                self.flatten(child, item, flat)
            if takes_rest:
                self.rows(form.children[-1], value[count:], flat)
            flat.sources += [] if form.is_contents else [[session.present(value)]]
        else:
            opened = self._opened(session.present(value))
            assert isinstance(form, Record) and opened
            for child, item in zip(form.children, opened[1], strict=True):
                self.flatten(child, item, flat)
            flat.sources += [[value]] if form.layout.is_mutable else []

    def _options(self, form: Options, value: Any, flat: Flat) -> None:
        index, options = (value.index, value.options) if isinstance(value, Choice) else (0, (value,))
        places = [self._position(form, option) for option in options]
        self._selected(Number(INT64, True), index, dict(enumerate(places)), flat)
        for at, option in enumerate(form.forms):
            self._selected(
                option, index, {k: options[k] for k, place in enumerate(places) if place == at}, flat
            )

    def _position(self, form: Options, value: Any) -> int:
        found = joining.fitting(form.forms, self.of(value))
        if found is None and is_number(value):
            raise LazyTensorError(
                f"{user_line()}: a number has too many types here, by the path taken at run time. Give it "
                "one type on every path, as with int() or float()"
            )
        return found[0] if found else 0  # a value that nothing will read

    def _selected(self, form: Form, index: Any, values: dict[int, Any], flat: Flat) -> None:
        """Flatten the one among `values` at `index`."""
        found = Flat()
        found.skip(form)
        for position, value in values.items():
            self.flatten(form, value, own := Flat())
            for at, (node, other) in enumerate(zip(own.nodes, found.nodes, strict=True)):
                if node is not None and other is not None:
                    node = _either(node_of(index == position), node, other)
                found.nodes[at] = other if node is None else node
            found.sources = [a + b for a, b in zip(found.sources, own.sources, strict=True)]
        flat.nodes += found.nodes
        flat.sources += found.sources

    def rows(self, form: Any, items: Sequence[Any], flat: Flat) -> None:
        """Flatten items of a list as one Block. A Block that comes first is extended in place."""
        sources: list[Any] = []
        columns: list[Node] | None = None
        first = items[0] if form.is_queue and items and isinstance(items[0], Block) else None
        stays = first is not None and first.head is not None and first.element == form.element
        head, length = first.head if first and stays else 0, 0
        for is_block, group in itertools.groupby(items, lambda item: isinstance(item, Block)):
            for piece in group if is_block else [list(group)]:
                more, count = self._columns(form.element, piece, sources)
                end = head + length if stays else length
                if columns is None:
                    columns = (
                        list(first.stored) if first and stays else [_with_rows(x, form.room) for x in more]
                    )
                elif form.room is None:
                    columns = [
                        _appended(a, b, end, count, form.capacity) for a, b in zip(columns, more, strict=True)
                    ]
                else:
                    columns = [
                        _put_within(a, b, end, form.room) if is_block else _put(a, b, end)
                        for a, b in zip(columns, more, strict=True)
                    ]
                length = length + count
        flat.nodes += [None] * len(form.element.slots) if columns is None else columns
        flat.nodes += map(integer_node, [head] * form.is_queue + [length])
        flat.sources.append(sources)

    def _columns(self, element: Form, piece: Any, sources: list[Any]) -> tuple[list[Node], Any]:
        slots = element.slots
        if isinstance(piece, Block):
            self._session.merges.check_fresh(piece)
            sources.append(piece)
            if piece.element == element:
                return list(piece.columns), piece.length
            row = [body_parameter(shape, dtype) for shape, dtype in piece.element.slots]
            self.flatten(element, piece.element.build(iter(row), []), own := Flat())
            sources += [source for each in own.sources for source in each]  # of what all its items are
            common = set(map(id, forms.common_values(piece.element)))
            sources += [REPEATED] * any(id(x) in common for each in own.sources for x in each)
            size = (
                piece.columns[0].shape[0]
                if row
                else piece.capacity or build.run_time_size(integer_node(piece.length))
            )
            nodes = [node or zeros(slot) for node, slot in zip(own.nodes, slots, strict=True)]
            lanes = Batch(dict(zip(row, piece.columns, strict=True)), size).of(nodes)
            return [lane.spread(size) for lane in lanes], piece.length
        if isinstance(element, Number) and not any(isinstance(x, Tensor | Choice) for x in piece):
            return [build.constant(piece, element.dtype)], len(piece)
        if isinstance(element, Record) and all(type(x) is tuple and is_frozen(x) for x in piece):
            pairs = zip(element.children, zip(*piece, strict=True), strict=True)
            return [node for pair in pairs for node in self._columns(*pair, sources)[0]], len(piece)
        flats = [Flat() for _ in piece]
        for item, own in zip(piece, flats, strict=True):
            self.flatten(element, item, own)
            sources += [source for each in own.sources for source in each]
        stacks = [[own.nodes[at] or zeros(slot) for own in flats] for at, slot in enumerate(slots)]
        return [build.concat([build.reshape(x, (1, *x.shape)) for x in stack], 0) for stack in stacks], len(
            piece
        )


def _either(test: Node, a: Node, b: Node) -> Node:
    """`a if test else b`. Where lengths may differ, the one that a loop carries stays in place."""
    if a.shape == b.shape:
        return build.apply("where", test, a, b)
    first = a
    while earlier := overwritten(first):
        first = earlier
    if isinstance(first, Input):
        test, a, b = build.apply("logical_not", test), b, a
    shape = tuple([x if x == y else ANY_LENGTH for x, y in zip(a.shape, b.shape, strict=True)])
    body, outer = enclosed([dated(a)], [body_parameter((), INT64), body_parameter(shape, a.dtype)])
    loop = build.loop("cond", body, build.cast(test, INT64), [b], (), outer, length=1)
    return reshaped_result(dated(results_of(loop)[0]), shape)


def _is_dense(x: Tensor) -> bool:
    return alias_of(x).root is x and memory_of(x).in_c_order


def _with_rows(column: Node, capacity: int | None) -> Node:
    rows = column.shape[0]
    if capacity is None or rows == capacity:
        return column
    assert isinstance(rows, int)
    return (
        build.pad(column, 0, 0, capacity - rows)
        if rows < capacity
        else build.slice_axis(column, 0, slice(capacity))
    )


def _appended(column: Node, more: Node, start: Any, count: Any, bound: int | None) -> Node:
    """`column` up to `start`, and then `count` rows of `more`."""
    more = build.resize(more, (build.run_time_size(integer_node(count)), *more.shape[1:]))
    size = integer_node(start + count)
    if bound is not None:  # this changes no size, but gives integer ranges the bound, which exported C needs
        size = build.apply("remainder", size, build.size_of(bound + 1))
    return _put(build.resize(column, (build.run_time_size(size), *column.shape[1:])), more, start)


def _put_within(column: Node, more: Node, start: Any, capacity: int) -> Node:
    """As `_put`, for a Block, whose unused rows may not fit."""
    if not isinstance(rows := more.shape[0], int):
        return _put(column, more, start)
    room = max(capacity, rows + min(ranges.interval(integer_node(start))[1], capacity))
    return _with_rows(_put(_with_rows(column, int(room)), more, start), capacity)


def _put(column: Node, more: Node, start: Any) -> Node:
    """`column` with the rows of `more` from `start` on."""
    rows, first = more.shape[0], integer_node(start)
    if isinstance(first, Constant) and isinstance(rows, int) and isinstance(column.shape[0], int):
        return build.update(column, more, [start, *[0] * (len(more.shape) - 1)], [1] * len(more.shape))
    if rows == 1:
        return build.scatter(column, build.reshape(more, more.shape[1:]), [first], checked=False)
    return build.scatter(
        column, more, [build.apply("add", first, build.iota(rows))], distinct=True, checked=False
    )
