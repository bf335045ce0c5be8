"""The functions that use up an iterable: sums, extremes and sorts."""

from __future__ import annotations

import functools
import gc
import math
import operator
from types import FunctionType
from typing import Any

import numpy as np

from lazytensor.capture import (
    blocks,
    forms,
    iteration,
    lists,
    native,
    operators,
    prelude,
)
from lazytensor.capture.branches import branch, definite
from lazytensor.capture.callables import Kind, kind_of, rule
from lazytensor.capture.plain import Plain
from lazytensor.capture.prelude import NOTHING
from lazytensor.capture.reaching import Reach
from lazytensor.capture.rules.iterables import walk
from lazytensor.capture.session import active
from lazytensor.capture.tables import Table
from lazytensor.capture.values import NUMBERS, Block, is_frozen
from lazytensor.graph import build
from lazytensor.tensor.tensor import Tensor, node_of


def _is_concrete(value: Any) -> bool:
    """Whether Python's own function can take it: numbers, with nothing to guard or to trace."""
    if type(value) in (list, tuple):
        return not active().is_outer(value) and all(
            type(x) in NUMBERS or isinstance(x, np.generic) for x in value
        )
    return type(value) in (range, np.ndarray)


rule(functools.reduce)(
    lambda function, iterable, initial=NOTHING: walk(prelude.fold, function, iterable, initial)
)
rule(any)(lambda iterable: walk(prelude.has, iterable, True))
rule(all)(lambda iterable: operators.negated(walk(prelude.has, iterable, False)))


def _gathered(iterable: Any) -> Any:
    """The items of a generator expression that has run as it is."""
    iterable = definite(iterable)
    return iteration.listed(iterable) if type(iterable) is type(iter([])) else iterable


def _in_any_order(iterable: Any) -> Any:
    return walk(Table.members, iterable) if isinstance(iterable, Table) else iterable


@rule(sum)
def _sum(iterable: Any, start: Any = 0) -> Any:
    if _is_concrete(iterable := _gathered(iterable)) and type(start) in NUMBERS:
        return active().made(sum(iterable, start))
    return walk(prelude.total, _in_any_order(iterable), start)


@rule(math.prod)
def _prod(iterable: Any, *, start: Any = 1) -> Any:
    if _is_concrete(iterable := _gathered(iterable)) and type(start) in NUMBERS:
        return active().made(math.prod(iterable, start=start))
    return walk(prelude.fold, operator.mul, iterable, start)


@rule(math.fsum)
def _fsum(iterable: Any) -> Any:
    return (
        math.fsum(iterable)
        if _is_concrete(iterable := _gathered(iterable))
        else walk(prelude.compensated, iterable)
    )


@rule(math.dist)
def _dist(p: Any, q: Any) -> Any:
    pairs = zip(iteration.listed(p), iteration.listed(q), strict=True)
    return walk(math.hypot, *[operators.binary(operator.sub, a, b) for a, b in pairs])


def _extreme(own: Any, beats: Any, *args: Any, key: Any = None, default: Any = NOTHING) -> Any:
    iterable = _gathered(args[0]) if len(args) == 1 else args
    iterable = iterable if key else _in_any_order(iterable)
    if key is None and default is NOTHING and _is_concrete(iterable):
        return own(iterable)
    if len(args) == 1 or key is not None:
        return walk(prelude.extreme, iterable, beats, key, default)

    def better(best: Any, item: Any) -> Any:
        return branch(operators.truth(operators.binary(beats, item, best)), lambda: item, lambda: best)

    return functools.reduce(better, args)


rule(min)(functools.partial(_extreme, min, operator.lt))
rule(max)(functools.partial(_extreme, max, operator.gt))


@rule(sorted)
def sort(iterable: Any, *, key: Any = None, reverse: Any = False) -> Any:
    found = walk(list, iterable if key else _in_any_order(iterable))
    keys = found if key is None else walk(list, walk(map, key, found))
    if _are_compared_by_code(keys):
        order = walk(prelude.ordered, keys, reverse)
        return walk(list, walk(map, functools.partial(operator.getitem, found), order))
    scores = (plain := Plain(stacks=True)).of(keys)
    if not plain.has_tensors:
        ordered = functools.partial(sorted, range(len(found)), key=scores.__getitem__, reverse=reverse)
        # Comparing objects runs their own code, or the function that `cmp_to_key` holds.
        roots = [
            *plain.objects,
            *plain.functions,
            *[x for wrapper in plain.objects if callable(wrapper) for x in gc.get_referents(wrapper)],
        ]
        order = native.run(Reach(roots, everything=True), ordered) if roots else ordered()
        return active().made([found[at] for at in order])
    if (names := _distinct_firsts(keys)) is not None:  # as in sorted(parameters.items())
        return active().made(
            [found[at] for at in sorted(range(len(found)), key=names.__getitem__, reverse=reverse)]
        )
    order = _order(_key_columns(keys), reverse)
    # Arrays move as the rows of one table, unless a write shows that they must stay the same objects.
    if (
        found
        and all(map(_is_array, found))
        and not active().hints[active().site].is_exact
        and blocks.as_block(found)
    ):
        size = lists.length(found)
        return active().made(lists.rearranged(found, lambda to: order[to], size, size))
    return walk(list, walk(map, functools.partial(operator.getitem, found), order))


def _are_compared_by_code(keys: list[Any]) -> bool:
    """Whether they hold traced values, and their `__lt__` is the user's, or a dataclass's."""
    if not keys:
        return False
    form = keys[0].element if type(keys[0]) is Block else None
    method = getattr(form.layout.kind if isinstance(form, forms.Record) else type(keys[0]), "__lt__", None)
    is_written = type(method) is FunctionType and kind_of(method) is Kind.WALKED
    return is_written and native.concrete_reach(keys) is None


def _distinct_firsts(keys: list[Any]) -> list[Any] | None:
    """The first items of these tuples, if those are Python's own and decide the order."""
    firsts = [key[0] for key in keys if isinstance(key, tuple) and key and is_frozen(key[0])]
    return firsts if len(set(firsts)) == len(keys) else None


def _is_array(item: Any) -> bool:
    if type(item) is Block:
        return isinstance(item.element, forms.Array) and isinstance(item.length, int)
    return isinstance(item, Tensor | np.ndarray) and item.ndim > 0


def _key_columns(keys: Any) -> list[Any]:
    """An array for each part of the keys, the most significant first."""
    if keys and all(isinstance(key, tuple) and len(key) == len(keys[0]) for key in keys):
        return [column for part in zip(*keys, strict=True) for column in _key_columns(list(part))]
    block = blocks.as_block(keys)
    if block and isinstance(block.element, forms.Record) and not block.element.layout.is_mutable:
        parts = [
            walk(list, walk(map, functools.partial(prelude.part, at), keys))
            for at in block.element.layout.keys
        ]
        return [column for part in parts for column in _key_columns(part)]
    if keys and all(type(key) is str for key in keys):
        return [np.unique(np.array(keys, object), return_inverse=True)[1]]
    column = walk(np.asarray, keys)
    if column.ndim != 1:
        bool(column.any())  # which refuses, since these would be compared one by one
    if isinstance(column, Tensor) and column.dtype.kind == "f":
        message = "a key is NaN, which leaves Python's order to chance. Use np.sort, or replace the NaN"
        holds = (column == column).all() | (walk(len, column) < 2)
        column = Tensor(build.require(node_of(column), node_of(holds), ValueError, message))
    return [column]


def _order(columns: list[Any], reverse: Any) -> Any:
    """Equal keys keep their order, also in reverse."""
    columns = [column[::-1] for column in columns] if reverse else columns
    order = walk(np.lexsort, tuple(columns[::-1])) if columns[1:] else np.argsort(columns[0], stable=True)
    return walk(len, order) - 1 - order[::-1] if reverse else order
