"""What a loop runs over. Where its items can be had by position, the loop can be compiled."""

from __future__ import annotations

import collections
import functools
import itertools
import operator
from collections.abc import Iterator, Sequence
from dataclasses import replace
from types import GeneratorType
from typing import Any

import numpy as np

from lazytensor.capture import (
    blocks,
    classes,
    direct,
    handles,
    items,
    iterators,
    lists,
    loops,
    members,
    numbers,
    prelude,
    watches,
)
from lazytensor.capture.branches import branch, decided, definite, distributed, unless
from lazytensor.capture.callables import is_foreign, package_of
from lazytensor.capture.forms import Record
from lazytensor.capture.journal import Variable
from lazytensor.capture.listings import held
from lazytensor.capture.loops import Body, Steps
from lazytensor.capture.plain import Handle, Plain, Symbolic
from lazytensor.capture.session import active
from lazytensor.capture.values import UNBOUND, Block, Conflict, View
from lazytensor.capture.watches import Watch
from lazytensor.errors import LazyTensorError, user_line
from lazytensor.tensor.methods import registry
from lazytensor.tensor.tensor import Tensor, is_known, node_of, size_value

_MAX_GUARDED_STEPS, _MAX_TUPLE_ITEMS = 1000, 64


def settled(count: Any) -> Any:
    """An integer as Python's own, if it depends on nothing unknown."""
    return (
        count
        if count is None or (isinstance(count, Tensor) and not is_known(count))
        else operator.index(count)
    )


def larger(a: Any, b: Any) -> Any:
    if not isinstance(a, Tensor) and not isinstance(b, Tensor):
        return max(a, b)
    return Tensor(node_of(np.maximum(a, b)), weak=True)


class Range(Symbolic):
    """A range with a traced bound."""

    def __init__(self, start: Any, stop: Any, step: Any) -> None:
        self.start, self.stop, self.step = start, stop, step
        if isinstance(step, Tensor):
            count = -((start - stop) // step)
        else:
            span = stop if type(start) is int and start == 0 else stop - start
            count = (
                span
                if step == 1
                else -span
                if step == -1
                else (span + (step - (1 if step > 0 else -1))) // step
            )
        self.length = larger(count, 0)

    def item(self, position: Any) -> Any:
        return _affine(self.start, self.step, position)

    def __getitem__(self, key: Any) -> Any:
        return items.get(self.plain(), key)

    def __len__(self) -> int:
        return operator.index(self.length)

    def plain(self) -> Any:
        return range(self.start, self.stop, self.step)


def _affine(start: Any, step: Any, position: Any) -> Any:
    offset = position if type(step) is int and step == 1 else position * step
    return offset if type(start) is int and start == 0 else start + offset


class Cursor(Symbolic):
    """An iterator over Steps, such as `enumerate` and `zip` give."""

    def __init__(self, steps: Steps) -> None:
        self._steps, self._position = steps, Variable("an iterator's position", 0)

    def rest(self) -> Steps:
        """The items that are left. Whoever takes them owns the iterator from then on."""
        session, steps = active(), self._steps
        start = session.present(self._position.get())
        message = (
            "a compiled loop has taken from this iterator. Loop over positions, or make the iterator again"
        )
        session.journal.write(self._position, Conflict(message, None))
        if type(start) is int and start == 0:
            return steps
        return Steps(
            steps.length if steps.length is None else larger(steps.length - start, 0),
            lambda at: steps.item(at + start),
            steps.watches,
        )

    def __iter__(self) -> Cursor:
        return self

    def __next__(self) -> Any:
        session, length = active(), self._steps.length
        position = session.present(self._position.get())
        self._steps.check()
        branch(length is None or position < length, lambda: None, _stop)
        session.journal.write(self._position, position + 1)
        return self._steps.item(position)

    def plain(self) -> Any:
        return map(Plain().of, iterator(self))


class Positions(Symbolic):
    """Steps, for walked code to index."""

    def __init__(self, steps: Steps) -> None:
        self._steps = steps

    def __getitem__(self, position: Any) -> Any:
        return self._steps.item(position)


def _stop() -> None:
    raise StopIteration


class Pushed(Symbolic):
    """An iterator that can run a loop's body from within loops of its own."""

    can_push = True

    def push(self, body: Body) -> None:
        raise NotImplementedError

    def __iter__(self) -> Pushed:
        return self

    def __next__(self) -> Any:
        raise NotImplementedError

    def plain(self) -> Any:
        return map(Plain().of, self)


class Product(Pushed):
    """`itertools.product` and `np.ndindex`, as a nest of loops."""

    def __init__(self, factors: Sequence[Steps]) -> None:
        self._factors, self._pulled = factors, iter(())

    def push(self, body: Body, chosen: tuple[Any, ...] = ()) -> None:
        if not chosen:
            iterators.check_unshared(active(), self)
            self.can_push = False
        if len(chosen) == len(self._factors):
            return body.run(chosen)
        session, has_loops = active(), body.has_loops or len(chosen) + 1 < len(self._factors)
        outer, session.level = session.level, (*session.level, len(chosen))
        try:
            loops.repeat(
                self._factors[len(chosen)],
                Body(lambda x: self.push(body, (*chosen, x)), body.stop, body.unread, has_loops),
            )
        finally:
            session.level = outer

    def __next__(self) -> Any:
        iterators.check_unshared(active(), self)
        if self.can_push:
            self.can_push, self._pulled = False, itertools.product(*map(_walk, self._factors))  # type: ignore[assignment]
        return next(self._pulled)


def is_long(value: Any) -> bool:
    """Whether it is concrete, and has more items than are worth walking one by one."""
    if isinstance(value, range | list | tuple) or (type(value) is np.ndarray and value.ndim):
        return len(held(value)[: loops.SHORT + 1]) > loops.SHORT
    return isinstance(value, dict | set | str) and len(value) > loops.SHORT


def steps_of(value: Any) -> Steps | None:
    session, kind = active(), type(value)
    if kind is range:
        count = len(value) if abs(value.stop - value.start) < 2**63 else None
        return Steps(count, lambda at: _affine(value.start, value.step, at))
    if kind is Range:
        return Steps(settled(value.length), value.item)
    if kind is Cursor:
        return value.rest()  # type: ignore[no-any-return]
    if kind is np.flatiter or kind is registry["Flat"]:
        return Steps(len(value), lambda at: items.get(value, at))
    if kind is Tensor or kind is np.ndarray:
        if not value.ndim:
            raise TypeError("iteration over a 0-d array")
        length = size_value(value.shape[0])
        return Steps(
            settled(length) if isinstance(length, Tensor | int) else operator.index(length),
            lambda at: items.get(value, at),
        )
    if (view := session.views.get(id(value))) is not None and kind is list:
        return replace(
            _listed_steps(value), item=functools.partial(_of_view, view), watches=(Watch(view.owner),)
        )
    if watches.is_live(value):
        return None
    if kind is collections.deque or (
        isinstance(value, list | tuple) and not classes.special(value, "__iter__")
    ):
        steps = _listed_steps(list(value) if kind is collections.deque else lists.items(value))
        return steps if isinstance(value, tuple) else replace(steps, watches=(watches.watch(value),))
    return None


def _listed_steps(found: Sequence[Any]) -> Steps:
    if not blocks.has_blocks(found):
        return Steps(len(found), lambda at: active().present(lists.get(found, at)), is_listed=True)
    if (block := blocks.as_block(found)) is None:
        return _listed_steps(blocks.expanded(found))
    return Steps(settled(block.length), lambda at: blocks.row(block, at))


def _of_view(view: View, at: Any) -> Any:
    """A step may have changed the value that a later one takes."""
    return active().present(lists.get(view.shown, at) if isinstance(at, Tensor) else view.item(view.keys[at]))


def _walk(steps: Steps) -> Iterator[Any]:
    for at in itertools.count() if steps.length is None else range(steps.length):
        yield steps.item(at)
        steps.check()


@distributed
def iterator(value: Any) -> Any:
    """`iter(value)`, which gives items while tracing."""
    session, value = active(), definite(value)
    if isinstance(value, Pushed):
        return value
    if (steps := steps_of(value)) is not None:
        return _walk(steps)
    if watches.is_live(value) and not classes.special(value, "__iter__"):
        return session.call(prelude.live, (value,), {})
    if (found := classes.call_special(value, "__iter__")) is not NotImplemented:
        return (
            session.call(prelude.pulled, (found,), {})
            if classes.special(found, "__next__")
            else iterator(found)
        )
    if isinstance(value, dict):
        return iter(members.keys(value))
    if classes.special(value, "__getitem__") and not classes.inherits(value, "__iter__"):
        return session.call(prelude.indexed, (value,), {})
    if (counted := _counted_by(value)) is not None:
        return session.call(prelude.counted, (value, counted), {})
    if type(value) is Handle and type(value.example) is GeneratorType:
        return _one_by_one(value)
    if is_foreign(value) or type(value) is Handle:
        with session.discarding(None):
            is_listed = type(value) is Handle and type(value.example) in (tuple, list)
            found = _items_of(value if is_listed else direct.simply(tuple, value))
        return handles.drained(value, found) if type(value) is Handle else found
    iterators.check_unshared(session, value)
    if isinstance(value, Iterator):
        return map(iterators.advance, itertools.repeat(value))
    if isinstance(value, set | frozenset | str | bytes | collections.deque):
        is_outer = session.is_outer(value) and isinstance(value, collections.deque)
        return iter(lists.items(value)) if is_outer else map(session.made, value)  # type: ignore[arg-type]
    return iterator(direct.simply(tuple, value))


def _counted_by(value: Any) -> Any:
    """The items of a progress bar."""
    if type(value) is Handle:
        return value.counted
    return active().call(getattr, (value, "iterable", None), {}) if package_of(value) == "tqdm" else None


def _items_of(found: Any) -> Any:
    return iter(handles.items_of(found)) if type(found) is Handle else iterator(found)


def _one_by_one(generator: Handle) -> Iterator[Any]:
    """A library's generator may draw, or read what the loop's body changes, for each item."""
    for position in itertools.count():
        with active().discarding(None):
            found = list(_items_of(handles.next_of(generator, position)))
        if not found:
            return
        yield found[0]


@distributed
def each(value: Any, body: Body) -> None:
    """Run `body` on each item."""
    session, value = active(), definite(value)
    if isinstance(value, Pushed) and value.can_push:
        return value.push(body)
    if (method := classes.special(value, "__iter__")) and not classes.special(value, "__next__"):
        return each(session.call(method, (), {}), body)  # type: ignore[no-any-return]
    if watches.is_live(value) or method:
        return each(iterator(value), body)  # type: ignore[no-any-return]
    if (
        isinstance(value, list)
        and len(found := lists.items(value)) > 1
        and blocks.has_blocks(found)
        and blocks.as_block(found) is None
    ):
        watch = watches.watch(value)
        for item in list(found):  # whose items have no form in common
            unless(body.stop, lambda item=item: each([item], body) if type(item) is Block else body.run(item))  # type: ignore[misc]
        return watch.check()
    if (steps := steps_of(value)) is not None:
        return loops.repeat(steps, body)
    if isinstance(source := iterator(value), Pushed) and source.can_push:
        return source.push(body)
    guarded = 0
    for position, item in enumerate(_while_harmless(source, body)):
        loops.take(Steps(None, lambda _, item=item: item), body, position)  # type: ignore[misc]
        if (stop := decided(body.stop.get())) is True:
            break
        guarded += stop is not False
        if guarded > _MAX_GUARDED_STEPS and not hasattr(value, "__len__"):
            loops.refuse_endless()
    loops.note(session, f"unrolled, because the items of a {type(value).__name__} have no positions")
    return None


def _while_harmless(found: Iterator[Any], body: Body) -> Iterator[Any]:
    """Items are taken while tracing, also those after the step at which a run will leave the loop."""
    session = active()
    while True:
        before = session.activity(), session.changes
        item = next(found, UNBOUND)
        may_be_over = decided(body.stop.get()) is not False or session.unwinding.get() is not False
        if may_be_over and before != (session.activity(), session.changes):
            raise LazyTensorError(
                f"{user_line()}: this loop may end early, but its iterator draws or changes state for each "
                "item. Loop over the generator itself, or over a list of its items"
            )
        if item is UNBOUND:
            return
        yield item


@distributed
def listed(value: Any, count: int | None = None) -> Any:
    """The items, as a tuple. Unpacking takes at most `count` and one, and checks a traced length."""
    value = definite(value)
    if type(value) is tuple:
        return value
    steps = None if isinstance(value, Pushed) else steps_of(value)
    if steps and count is not None and isinstance(steps.length, Tensor):
        numbers.raise_unless(
            steps.length == count, ValueError, f"the number of values to unpack is not {count}"
        )
        steps = Steps(count, steps.item)
    items = _walk(steps) if steps else active().present(iterator(value))
    return tuple(itertools.islice(items, None if count is None else count + 1))


@distributed
def transposed(rows: Any) -> Any:
    """`zip(*rows)`. The columns of many rows that a loop has built are lists, which need no unrolling."""
    session, rows = active(), definite(rows)
    if isinstance(rows, Pushed):
        rows = session.call(list, (rows,), {})
    if type(rows) is list and blocks.has_blocks(found := lists.items(rows)):
        block = blocks.as_block(found)
        form, length = (block.element, settled(block.length)) if block else (None, 0)
        is_few = type(length) is int and length <= _MAX_TUPLE_ITEMS
        if isinstance(form, Record) and issubclass(form.layout.kind, tuple) and not is_few:
            columns = [session.call(prelude.column, (rows, at), {}) for at in form.layout.keys]
            return branch(length > 0, lambda: tuple(columns), lambda: ())
    return session.call(zip, listed(rows), {})
