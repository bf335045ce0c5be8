"""Making Python's objects again after each run, from the arrays that the run gives."""

from __future__ import annotations

import collections
import copy
import functools
import itertools
from collections.abc import Callable, Container, Iterator, Sequence
from types import BuiltinFunctionType, CellType, FunctionType, MethodType
from typing import Any, NamedTuple, cast

import numpy as np

from lazytensor import tree
from lazytensor.capture import forms, journal, records, renewal, tags
from lazytensor.capture.arrays import base_of
from lazytensor.capture.arrivals import in_order
from lazytensor.capture.plain import Handle, Symbolic
from lazytensor.capture.session import Session
from lazytensor.capture.tables import Table
from lazytensor.capture.values import CONSTANTS, UNBOUND, Block, Choice, Substitute, is_frozen
from lazytensor.errors import LazyTensorError, user_line
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import RunTimeSize, is_static, known
from lazytensor.tensor.aliasing import alias_of
from lazytensor.tensor.arrays import to_array
from lazytensor.tensor.effects import Text
from lazytensor.tensor.lenses import Cut, Derived, Lens, Reshaped, Stretched
from lazytensor.tensor.subtrace import body_parameter
from lazytensor.tensor.tensor import Tensor, held_node, is_scalar, is_weak, memory_of


class Run(NamedTuple):
    values: Any  # one for each of the recipes' Tensors
    references: Sequence[Any]  # the outer objects that the check has found
    arguments: Sequence[Any]
    made: dict[int, Any]  # by recipe, so that an object with two names is one object
    tagged: dict[Any, Any]  # likewise by tag


Recipe = Callable[[Run], Any]


class Recipes:
    """`row` has the nodes that stand for a row of each column, where these make the items of a Block."""

    _keeps_tuples = True

    def __init__(self, session: Session, row: Sequence[Any] = (), shared: Container[int] = ()) -> None:
        self._session, self._row, self._shared = session, list(row), shared
        self.tensors: list[Tensor] = []
        self._known: dict[int, tuple[Any, Recipe]] = {}

    def of(self, value: Any) -> Recipe:
        if isinstance(value, CONSTANTS):
            return self._opaque(value) if isinstance(value, type | BuiltinFunctionType) else lambda run: value
        if id(value) not in self._known:
            key = len(self._known)
            self._known[id(value)] = (
                value,
                lambda run: run.made[key] if key in run.made else run.made.setdefault(key, make(run)),
            )
            make = self._as_tagged(value, key, self._recipe(value, key))
        return self._known[id(value)][1]

    def _as_tagged(self, value: Any, key: int, make: Recipe) -> Recipe:
        if (found := self._session.tags.copies.get(id(value))) is None:
            return make
        places = [self._output(Tensor(node, weak=True)) for node in found[1]]

        def once(run: Run) -> Any:
            tag, *position = [int(run.values[at]) for at in places]
            is_view = bool(position) and position[0] != tag
            if (name := (tag, "a view") if is_view else tag) not in run.tagged:
                run.tagged[name] = make(run)
                if is_view and isinstance(base := run.tagged.get(position[0]), np.ndarray):
                    run.tagged[name] = tags.view(base, run.tagged[name], position[1], position[2:])
            run.made[key] = run.tagged[name]
            return run.made[key]

        return once

    def originals(self) -> list[tuple[int, Recipe]]:
        """By tag, what a copy may stand for: the objects that have been met, and the caller's."""
        session, older = self._session, self._session.callers_objects()
        met = {session.tags.key(x): x for x, _ in self._known.values()}
        return [
            (tag, self.of(met.get(key, value)))
            for key, (value, tag) in session.tags.originals.items()
            if key in met or key in older
        ]

    def parts(self, value: Any) -> list[Any]:
        """All that goes into a value."""
        self.of(value)
        return [part for part, _ in self._known.values()]

    def shared_memory(self) -> set[int]:
        """The ids of the arrays of which several views have been met. Those can be made views again."""
        arrays = [x for x, _ in self._known.values() if isinstance(x, Tensor | np.ndarray) and x.ndim]
        owners = [alias_of(x).root if isinstance(x, Tensor) else base_of(x) for x in arrays]
        reshaped = {id(x) for x in owners if isinstance(x, Tensor) and memory_of(x).may_alias}
        return reshaped | {key for key, count in collections.Counter(map(id, owners)).items() if count > 1}

    def reference(self, source: Any, value: Any) -> Recipe:
        position = self._session.outer.guards.reference(source, value)
        return lambda run: run.references[position]

    def _output(self, x: Tensor) -> int:
        node = held_node(x)
        for each in (node, *node.operands) if node.op == "copy" else (node,):
            if each in self._row:
                return -1 - self._row.index(each)
        self.tensors.append(x)
        return len(self.tensors) - 1

    def _recipe(self, value: Any, key: int) -> Recipe:
        session = self._session
        if (source := session.outer.sources.get(id(value))) is not None and not isinstance(value, Tensor):
            session.merges.check_fresh(session.owner(value))
            return self.reference(source, value)
        if (copied := session.outer.copies.get(id(value))) is not None:
            return self.reference(copied.source, copied.original)
        if self._keeps_tuples and id(value) in session.outer.tuples and (real := session.original(value)):
            return self.reference(*real)
        if (present := session.present(value)) is not value:
            return self.of(present)
        if isinstance(value, Tensor):
            return self._tensor(value)
        if isinstance(value, np.ndarray):
            if (copied := session.outer.copies.get(id(session.owner(value)))) is not None:
                session.outer.make_input(copied.source)  # so that it is a view of the real one
            if (base := base_of(value)) is not value and id(base) in self._shared:
                whole, offset = self.of(base), value.ctypes.data - base.ctypes.data
                return lambda run: np.ndarray(value.shape, value.dtype, whole(run), offset, value.strides)
            if value.dtype == object and not all(map(is_frozen, value.flat)):
                items = self.of(tuple(value.flat))
                return lambda run: np.fromiter(items(run), object, value.size).reshape(value.shape)
            return lambda run: value.copy(order="K")
        if isinstance(value, Choice):
            at, options = self._output(value.index), list(map(self.of, value.options))
            return lambda run: options[int(run.values[at])](run)
        if isinstance(value, list | set | collections.deque):
            return self._sequence(value, key)
        if isinstance(value, Text):
            places = list(map(self._output, value.tensors))
            return lambda run: value.of([run.values[at] for at in places])
        if isinstance(value, Handle):
            return lambda run: value.value
        if isinstance(value, FunctionType | MethodType):
            return self._function(value, key)
        if isinstance(value, Table):
            keys, held = self.of(value.keys), self.of(value.held)
            return lambda run: set(itertools.compress(keys(run), held(run)))
        if isinstance(value, Substitute):
            leaves, structure = tree.flatten(value)
            parts = self.of(tuple(leaves))
            return lambda run: structure.unflatten(parts(run)).original()
        if (opened := records.opened(value)) is not None:
            return self._ordered(value, self._record(opened[0], list(map(self.of, opened[1])), key))
        if isinstance(value, dict) and session.journal.knows(value):
            return self._ordered(value, self._subclassed(value, key))
        if isinstance(value, Symbolic):
            if isinstance(value, Iterator):
                raise LazyTensorError(
                    f"{user_line()}: a generator cannot outlive the compiled function. Make a list of it"
                )
            return self.of(value.plain())
        if type(value) is functools.partial:
            given = self.of((value.func, value.args, value.keywords, tuple(vars(value).items())))
            return lambda run: _partial(*given(run))
        return self._opaque(value)

    def _ordered(self, value: Any, make: Recipe) -> Recipe:
        if (arrivals := self._session.orders.open(value)) is None:
            return make
        keys = tuple(journal.dict_class(value).keys(value))
        parts = self.of((keys, arrivals.stamps(keys)))

        def ordered(run: Run) -> Any:
            found = make(run)
            for place in [journal.Entry(found, key) for key in in_order(*parts(run))]:
                item = place.get()
                place.set(UNBOUND)
                place.set(item)
            return found

        return ordered

    def _subclassed(self, value: dict[Any, Any], key: int) -> Recipe:
        """A new dict of that class, with none of its own methods run."""
        own = getattr(value, "__dict__", {})
        base: Any = next(kind for kind in type(value).__mro__ if kind in records.DICTS)
        factory = value.default_factory if isinstance(value, collections.defaultdict) else None
        parts = self.of((tuple(base.items(value)), () if own is value else tuple(own.items()), factory))

        def make(run: Run) -> Any:
            found = run.made[key] = base.__new__(type(value))
            items, attributes, factory = parts(run)
            for pair in items:
                base.__setitem__(found, *pair)
            if base is collections.defaultdict:
                found.default_factory = factory
            if own is value or attributes:
                object.__setattr__(found, "__dict__", found if own is value else dict(attributes))
            return found

        return make

    def _opaque(self, value: Any) -> Recipe:
        return renewal.of(self._session, value)

    def _tensor(self, x: Tensor) -> Recipe:
        if not is_scalar(x) and (whole := self._callers(x)) is not None:
            return whole
        if (source := self._reshaped_from(x)) is not None:
            whole, shape = self.of(source), known(x.shape)
            return lambda run: whole(run).reshape(shape)
        at = self._output(x)
        if is_weak(x):
            return lambda run: run.values[at].item()
        return (lambda run: run.values[at][()]) if is_scalar(x) else lambda run: run.values[at]

    def _reshaped_from(self, x: Tensor) -> Tensor | None:
        """Another array of which `x` is a view in C order, though the trace has left that open."""
        node = held_node(x)
        if node.op in ("reshape", "copy") and is_static(x.shape) and alias_of(x).root is x and not self._row:
            for key, other in (memory_of(x).may_alias or {}).items():
                if (key in self._known or key in self._shared) and held_node(other) is node.operands[0]:
                    return cast(Tensor, other)
        return None

    def _callers(self, x: Tensor) -> Recipe | None:
        """The caller's own array that `x` is, or is a slice of."""
        session, (root, lenses) = self._session, alias_of(x)
        state = next((each for each in session.outer.inputs if each.tensor is root), None)
        if state is not None:
            whole = self.reference(state.source, state.value)
        elif (copied := session.outer.copies.get(id(session.owner(root)))) is not None:
            session.outer.make_input(copied.source)  # so that it is a view of the real one
            return None
        elif id(root) in session.arguments:
            position = session.positions[id(root)]
            whole = lambda run: _sliceable(run.arguments[position]) if lenses else run.arguments[position]  # noqa: E731
        elif (
            lenses
            and not self._row
            and any(id(root) in x for x in (self._known, self._shared, session.tags.copies))
        ):
            whole = self.of(root)
        else:
            return None
        if not all(map(_can_be_made, lenses)):
            return None
        return functools.reduce(self._through, lenses, whole)

    def _through(self, whole: Recipe, lens: Any) -> Recipe:
        if isinstance(lens, Reshaped):
            return lambda run: whole(run).reshape(lens.shape)
        if isinstance(lens, Stretched):
            return lambda run: np.broadcast_to(whole(run), known(lens.shape))
        if isinstance(lens, Derived) and (in_numpy := lens.in_numpy):
            return lambda run: in_numpy(whole(run))

        def number(x: Any) -> Recipe:
            x = x.length if isinstance(x, RunTimeSize) else x
            return self.of(Tensor(x, weak=True) if isinstance(x, Node) else x)

        runs = [list(map(number, each)) for each in lens.runs]
        kept = [axis for axis in lens.axes if axis is not None]
        order = [sorted(kept).index(axis) for axis in kept]
        spread = [None if axis is None else slice(None) for axis in lens.axes]

        def view(run: Run) -> Any:
            index: list[int | slice] = []
            for axis, parts in enumerate(runs):
                start, step, size, pick = (part(run) for part in parts)
                stop = start + size * step
                if pick is not None:
                    index.append(range(start, stop, step)[pick])
                elif not size:
                    index.append(slice(0))
                else:
                    index.append(slice(start, None if stop < 0 else stop, step) if axis in kept else start)
            return whole(run)[(*index, ...)].transpose(order)[(*spread, ...)]

        return view

    def _sequence(self, value: Any, key: int) -> Recipe:
        parts = [self._rows(item) if type(item) is Block else _single(self.of(item)) for item in value]
        blank = copy.copy(value)
        blank.clear()

        def make(run: Run) -> Any:
            found = run.made[key] = blank.copy()
            journal.store_contents(found, None, [item for part in parts for item in part(run)])
            return found

        return make

    def _rows(self, block: Block) -> Recipe:
        self._session.merges.check_fresh(block)
        columns = [self._output(Tensor(x)) for x in block.columns]
        count = block.length if isinstance(block.length, int) else None
        at = 0 if count is not None else self._output(block.length)
        if _is_numbers(block.element):

            def at_once(run: Run) -> list[Any]:
                size = int(run.values[at]) if count is None else count
                return _numbers(block.element, (run.values[column][:size] for column in columns))

            return at_once
        row = [body_parameter(shape, dtype) for shape, dtype in block.element.slots]
        inner = Recipes(self._session, row)
        inner.tensors = self.tensors
        common = {id(x): (x, self.of(x)) for x in forms.common_values(block.element)}
        inner._known = {key: (x, functools.partial(_made, key)) for key, (x, _) in common.items()}
        item = inner.of(block.element.build(iter(row), []))

        def make(run: Run) -> list[Any]:
            found = [run.values[column] for column in columns]
            rows = range(int(run.values[at]) if count is None else count)
            made = {key: recipe(run) for key, (_, recipe) in common.items()}
            return [
                item(run._replace(values=_WithRow(run.values, [x[k] for x in found]), made=dict(made)))
                for k in rows
            ]

        return make

    def _record(self, layout: records.Layout, children: list[Recipe], key: int) -> Recipe:
        is_fixed = layout.kind not in records.DICTS or (is_frozen(layout.keys) and layout.factory is None)
        remade = None if is_fixed else self.of((layout.keys, layout.factory))

        def make(run: Run) -> Any:
            if not layout.is_mutable:
                return layout.build([child(run) for child in children])
            own = records.Layout(layout.kind, *remade(run)) if remade else layout
            blank = run.made[key] = own.blank()
            return own.filled(blank, [child(run) for child in children])

        return make

    def _function(self, function: Any, key: int) -> Recipe:
        if isinstance(function, MethodType) and isinstance(function.__self__, Tensor | Substitute):
            owner, name = self.of(function.__self__), function.__name__
            return lambda run: getattr(owner(run), name)
        if isinstance(function, MethodType):
            parts = self.of((function.__func__, function.__self__))
            return lambda run: MethodType(*parts(run))
        cells = function.__closure__ or ()
        session, names = self._session, function.__code__.co_freevars
        is_native = session.drawn and session.journal.knows(function)  # code with no source has real cells
        own = {
            id(cell): self.of(journal.Cell(cell).get())
            for name, cell in zip(names, cells, strict=True)
            if id(cell) in session.cells or (is_native and (id(cell), name) not in session.outer.shadows)
        }
        defaults = self.of((function.__defaults__, function.__kwdefaults__, tuple(vars(function).items())))

        def make(run: Run) -> Any:
            closure = tuple(
                [run.made.setdefault(-id(cell), CellType()) if id(cell) in own else cell for cell in cells]
            )
            found = run.made[key] = FunctionType(function.__code__, function.__globals__, None, None, closure)
            found.__defaults__, found.__kwdefaults__, attributes = defaults(run)
            vars(found).update(attributes)
            for cell, new in zip(cells, closure, strict=True):
                if id(cell) in own:
                    journal.Cell(new).set(own[id(cell)](run))
            return found

        return make


class Snapshot(Recipes):
    """Values as they are at this point of the program, when the caller's arrays have not been written yet."""

    _keeps_tuples = False

    def reference(self, source: Any, value: Any) -> Recipe:
        self._session.outer.pin(value, source)
        return lambda run: value

    def _opaque(self, value: Any) -> Recipe:
        if isinstance(getattr(value, "__self__", None), list | dict | set | collections.deque):
            owner = self.of(value.__self__)  # as `path.append` is bound to
            return lambda run: getattr(owner(run), value.__name__)
        return lambda run: value

    def _as_tagged(self, value: Any, key: int, make: Recipe) -> Recipe:
        return make

    def _callers(self, x: Tensor) -> None:
        return None

    def _recipe(self, value: Any, key: int) -> Recipe:
        if type(value) is np.ndarray and self._session.present(value) is value:
            now = value.copy(order="K")
            return lambda run: now.copy(order="K")
        if type(value) is list and id(value) in self._session.outer.copies:
            return self._sequence(value, key)
        return super()._recipe(value, key)


class _WithRow:
    """A run's values, and at negative positions those of one row."""

    def __init__(self, values: Any, row: list[Any]) -> None:
        self._values, self._row = values, row

    def __getitem__(self, position: int) -> Any:
        return self._values[position] if position >= 0 else self._row[-1 - position]


def _can_be_made(lens: Lens) -> bool:
    """Whether NumPy can make this view again, after the run."""
    return (
        lens.in_numpy is not None
        if isinstance(lens, Derived)
        else isinstance(lens, Cut) or is_static(lens.shape)
    )


def _sliceable(argument: Any) -> Any:
    """It may only lend its memory, as through DLPack."""
    return argument if isinstance(argument, np.ndarray | Tensor) else to_array(argument)


def _made(key: int, run: Run) -> Any:
    return run.made[key]


def _partial(function: Any, args: Any, keywords: Any, attributes: Any) -> Any:
    found = functools.partial(function, *args, **keywords)
    vars(found).update(attributes)
    return found


def _is_numbers(form: forms.Form) -> bool:
    if isinstance(form, forms.Record) and form.layout.kind is tuple and form.children:
        return all(map(_is_numbers, form.children))
    return isinstance(form, forms.Number)


def _numbers(form: forms.Form, columns: Iterator[Any]) -> list[Any]:
    """Items that are numbers, or tuples of those, made a column at a time."""
    if isinstance(form, forms.Number):
        return next(columns).tolist() if form.is_weak else list(next(columns))
    return list(zip(*[_numbers(part, columns) for part in form.parts()], strict=True))


def _single(recipe: Recipe) -> Recipe:
    return lambda run: (recipe(run),)
