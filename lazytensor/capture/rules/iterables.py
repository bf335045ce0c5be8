"""The functions that make iterators, or step through one."""

from __future__ import annotations

import ast
import collections
import functools
import itertools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from lazytensor.capture import (
    classes,
    host,
    iteration,
    iterators,
    lists,
    members,
    numbers,
    prelude,
    watches,
)
from lazytensor.capture.branches import decided, definite, unless
from lazytensor.capture.callables import rule
from lazytensor.capture.iteration import Cursor, Positions, Product, Pushed, Range, larger, settled, steps_of
from lazytensor.capture.loops import Steps
from lazytensor.capture.plain import Handle
from lazytensor.capture.prelude import NOTHING
from lazytensor.capture.session import active
from lazytensor.capture.values import is_frozen, is_number
from lazytensor.tensor.arguments import python_kind
from lazytensor.tensor.tensor import Tensor, size_value

_SIZED = (list, tuple, range, collections.deque, np.ndarray, Tensor)


def walk(function: Callable[..., Any], *args: Any) -> Any:
    return active().call(function, args, {})


def _has_positions(value: Any) -> bool:
    if watches.is_live(value):
        return False
    return isinstance(value, range | Range | Cursor | Tensor | list | tuple) or type(value) in (
        np.ndarray,
        collections.deque,
    )


def _steps(value: Any) -> Steps:
    return steps_of(value) or _steps(iteration.listed(value))


@rule(range)
def _range(*bounds: Any) -> Any:
    given = [classes.converted(definite(x), "__index__") for x in bounds]
    if any(isinstance(x, Tensor) and (x.shape or x.dtype.kind not in "iub") for x in given):
        raise TypeError("a bound of range() cannot be interpreted as an integer")
    given = [numbers.to_int(x) if isinstance(x := settled(bound), Tensor) else x for bound in given]
    if Tensor not in map(type, given):
        return range(*given)
    start, stop, step = (0, given[0], 1) if len(given) == 1 else (*given, 1)[:3]
    numbers.raise_unless(step != 0, ValueError, "range() arg 3 must not be zero")
    return Range(start, stop, step)


@rule(len)
def _len(value: Any) -> Any:
    value = definite(value)
    if (found := classes.call_special(value, "__len__")) is not NotImplemented:
        return found
    if isinstance(value, Tensor) and value.ndim:
        size = size_value(value.shape[0])
        return size if isinstance(size, Tensor) else len(value)
    if isinstance(value, list | tuple | collections.deque):
        return lists.length(value)
    if isinstance(value, dict):
        return len(members.unordered_keys(value))
    return value.length if type(value) is Range else NotImplemented


@rule(enumerate)
def _enumerate(iterable: Any, start: Any = 0) -> Any:
    if not _has_positions(iterable := definite(iterable)):
        return walk(prelude.numbered, iterable, start)
    steps, start = _steps(iterable), definite(start)
    return Cursor(
        Steps(
            steps.length,
            lambda at: (at if type(start) is int and not start else at + start, steps.item(at)),
            steps.watches,
        )
    )


@rule(zip)
def _zip(*iterables: Any, strict: bool = False) -> Any:
    iterables = tuple(map(definite, iterables))
    shares = len({id(x) for x in iterables if type(x) is Cursor}) < sum(type(x) is Cursor for x in iterables)
    others = [at for at, x in enumerate(iterables) if not _has_positions(x)]
    if len(others) == 1 < len(iterables) and not (shares or strict):
        at = others[0]
        if _is_unshared(iterables[at], at):
            rest = _steps(_zip(*iterables[:at], *iterables[at + 1 :]))
            return walk(prelude.zipped, iterables[at], at, rest.length, Positions(rest))
    if any(map(watches.is_live, iterables)) and all(isinstance(x, _SIZED) for x in iterables) and not strict:
        return walk(prelude.live_rows, iterables)
    if not iterables or shares or not all(map(_has_positions, iterables)):
        return active().made(
            zip(*[x if type(x) is Cursor else iteration.iterator(x) for x in iterables], strict=strict)
        )
    columns = list(map(_steps, iterables))
    watched = tuple([watch for column in columns for watch in column.watches])
    lengths = [x.length for x in columns if x.length is not None]
    shortest = functools.reduce(lambda a, b: a if a is b else -larger(-a, -b), lengths) if lengths else None

    def row(at: Any) -> Any:
        return tuple([column.item(at) for column in columns])

    def checked(at: Any) -> Any:  # as in Python, the steps before the first missing item are taken
        numbers.raise_unless(at < shortest, ValueError, "zip() arguments have different lengths")
        return unless(active().unwinding, lambda: row(at))

    if strict and any(x is not lengths[0] and decided(x == lengths[0]) is not True for x in lengths):
        return Cursor(Steps(functools.reduce(larger, lengths), checked, watched))
    return Cursor(Steps(shortest, row, watched))


@rule(reversed)
def _reversed(sequence: Any) -> Any:
    if (found := classes.call_special(sequence := definite(sequence), "__reversed__")) is not NotImplemented:
        return found
    if watches.is_live(sequence):
        return walk(prelude.live_backwards, sequence, _len(sequence))
    if any(classes.special(sequence, name) for name in ("__iter__", "__len__", "__getitem__")):
        if not isinstance(sequence, list | dict | collections.deque):
            return walk(prelude.live_backwards, sequence, walk(len, sequence))
        sequence = members.keys(sequence) if isinstance(sequence, dict) else list(lists.items(sequence))
    steps = _steps(sequence)
    return Cursor(Steps(steps.length, lambda at: steps.item(steps.length - 1 - at), steps.watches))


@rule(itertools.count)
def _count(start: Any = 0, step: Any = 1) -> Any:
    if not all(python_kind(x) is int for x in (start, step)):
        return NotImplemented
    return Cursor(Steps(None, lambda at: start + at * step))


@rule(itertools.repeat)
def _repeat(object: Any, times: Any = None) -> Any:
    return Cursor(Steps(None if times is None else larger(settled(times), 0), lambda _: object))


@rule(itertools.cycle)
def _cycle(iterable: Any) -> Any:
    if watches.has_changed():
        return walk(prelude.cycled, iterable)
    steps = _steps(iterable) if _has_positions(iterable := definite(iterable)) else None
    if steps is None or type(steps.length) is not int:
        return NotImplemented
    watched = (*steps.watches, watches.watch_items(iterable))
    return Cursor(Steps(None if steps.length else 0, lambda at: steps.item(at % steps.length), watched))


@rule(itertools.islice)
def _islice(iterable: Any, *bounds: Any) -> Any:
    iterable, cut = definite(iterable), slice(*[settled(definite(x)) for x in bounds])
    start, step = 0 if cut.start is None else cut.start, 1 if cut.step is None else cut.step
    if isinstance(iterable, Iterator) and not _is_unshared(iterable):
        return NotImplemented  # something else may go on with it
    for bound, least in ((start, 0), (0 if cut.stop is None else cut.stop, 0), (step, 1)):
        numbers.raise_unless(bound >= least, ValueError, "a bound of islice() is out of range")
    return walk(prelude.sliced, iterable, start, cut.stop, step)


def _is_unshared(iterator: Any, position: int = 0) -> bool:
    """Whether this argument of the running call is a generator that has only just been made."""
    nodes = getattr(active().position[1], "args", ())[position:]
    is_new = bool(nodes) and isinstance(nodes[0], ast.Call | ast.GeneratorExp)
    return is_new and isinstance(iterator, Pushed) and iterator.can_push


@rule(itertools.pairwise)
def _pairwise(iterable: Any) -> Any:
    if watches.has_changed() or isinstance(iterable := definite(iterable), Pushed):
        return walk(prelude.neighbours, iterable)
    steps = _steps(iterable)
    return Cursor(
        Steps(
            steps.length if steps.length is None else larger(steps.length - 1, 0),
            lambda at: (steps.item(at), steps.item(at + 1)),
            (*steps.watches, watches.watch_items(iterable)),
        )
    )


@rule(itertools.product)
def _product(*iterables: Any, repeat: int = 1) -> Any:
    return active().made(Product([_steps(_snapshot(x)) for x in list(map(definite, iterables))] * repeat))


def _snapshot(iterable: Any) -> Any:
    """For a function that takes all the items at once, and so misses later writes."""
    if isinstance(iterable, np.ndarray | Tensor) and iterable.ndim == 1:
        return active().made(iterable.copy())
    return walk(list, iterable) if type(iterable) is list else iterable


@rule(itertools.combinations)
def _combinations(iterable: Any, r: int) -> Any:
    if r != 2 or not _has_positions(iterable := definite(iterable)):
        return NotImplemented
    return walk(
        prelude.pairs, iteration.listed(iterable) if type(iterable) is Cursor else _snapshot(iterable)
    )


@rule(np.ndindex)
def _ndindex(*shape: Any) -> Any:
    sizes = definite(shape[0]) if len(shape) == 1 and not is_number(shape[0]) else shape
    return _product(*map(_range, sizes))


@rule(np.ndenumerate)
def _ndenumerate(arr: Any) -> Any:
    return walk(
        prelude.mapped,
        functools.partial(prelude.with_element, arr),
        walk(prelude.numbered, _ndindex(walk(np.shape, arr)), 0),
    )


@rule(iter)
def _iter(value: Any, *sentinel: Any) -> Any:
    if sentinel:
        return walk(prelude.until, value, *sentinel)
    if isinstance(value := definite(value), Iterator) or classes.special(value, "__next__"):
        return value
    return Cursor(_steps(value)) if _has_positions(value) else active().made(iteration.iterator(value))


@rule(next)
def _next(iterator: Any, *default: Any) -> Any:
    session, iterator = active(), definite(iterator)
    node: Any = session.position[1]
    if (
        isinstance(iterator, Pushed)
        and iterator.can_push
        and ast.GeneratorExp in map(type, getattr(node, "args", ())[:1])
    ):
        return walk(prelude.first, iterator, *(default or [NOTHING]))  # nothing else can go on with it
    if type(iterator) is Handle:
        return host.call(next, (iterator, *default), {})
    if iterators.is_callers(session, iterator):
        with session.discarding(None):  # a later trial must find this item gone
            found = host.call(next, (iterator, *default), {})
        if type(found) is Handle and not is_frozen(found.example):  # which may be state that the trace uses
            iterators.check_unshared(session, iterator)
        return found
    if (method := classes.special(iterator, "__next__")) is not None:
        return walk(prelude.first, walk(prelude.pulled, iterator), *default) if default else walk(method)
    try:
        if type(iterator) is not Cursor:
            iterators.check_unshared(session, iterator)
        return iterators.advance(iterator)
    except StopIteration:
        if not default:
            raise
        return default[0]


@rule(map)
def _map(function: Any, *iterables: Any) -> Any:
    rows = _zip(*iterables) if len(iterables) > 1 or _has_positions(iterables[0]) else None
    return walk(prelude.mapped, function, rows) if rows else walk(prelude.applied, function, iterables[0])


rule(filter)(lambda function, iterable: walk(prelude.filtered, function, iterable))
rule(itertools.takewhile)(lambda test, iterable: walk(prelude.taken_while, test, iterable))
rule(itertools.starmap)(lambda function, iterable: walk(prelude.mapped, function, iterable))
rule(itertools.chain)(lambda *iterables: walk(prelude.chained, iterables))


@rule(itertools.accumulate)
def _accumulate(iterable: Any, func: Any = None, *, initial: Any = None) -> Any:
    return walk(prelude.accumulated, iterable, func or operator.add, NOTHING if initial is None else initial)
