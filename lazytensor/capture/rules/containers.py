"""Making and changing lists, tuples and dicts."""

from __future__ import annotations

import bisect
import collections
import collections.abc
import functools
import heapq
import itertools
import operator
from collections.abc import Callable
from typing import Any

from lazytensor.capture import (
    attributes,
    items,
    iteration,
    lists,
    members,
    operators,
    prelude,
    records,
    searches,
)
from lazytensor.capture.branches import definite, distributed
from lazytensor.capture.callables import is_users, rule
from lazytensor.capture.journal import Variable
from lazytensor.capture.loops import Body
from lazytensor.capture.rules.folds import sort
from lazytensor.capture.rules.iterables import walk
from lazytensor.capture.session import active
from lazytensor.capture.values import UNBOUND, View
from lazytensor.errors import LazyTensorError, user_line
from lazytensor.tensor.tensor import Tensor


def _new(container: Any) -> Any:
    active().journal.note_birth(container)
    return container


@rule(list, list.copy)
def _list(iterable: Any = ()) -> Any:
    _extend(found := _new([]), iterable)
    return found


@rule(list.extend)
def _extend(owner: list[Any], iterable: Any) -> None:
    iterable = definite(iterable)
    if isinstance(iterable, iteration.Pushed | iteration.Cursor | iteration.Range | Tensor):
        walk(prelude.extend, owner, iterable)
    else:
        more = (
            lists.items(iterable)
            if type(iterable) in (list, collections.deque)
            else iteration.listed(iterable)
        )
        lists.writable(owner, appends=True).extend(more)


@rule(tuple)
def _tuple(iterable: Any = ()) -> Any:
    return iteration.listed(iterable)


@rule(Tensor.tolist)
def _tolist(x: Tensor) -> Any:
    return _list(walk(prelude.applied, Tensor.tolist, x)) if x.ndim else walk(Tensor.item, x)


rule(list.append)(lambda owner, item: lists.writable(owner, appends=True).append(item))
rule(list.pop)(
    lambda owner, position=-1: active().present(lists.pop(lists.writable(owner), definite(position)))
)
rule(list.clear)(lambda owner: lists.writable(owner).clear())
rule(list.__init__)(lambda owner, iterable=(): _extend(owner, iterable))
rule(slice)(slice)


@rule(list.index, tuple.index)
def _index(owner: Any, item: Any, *bounds: Any) -> Any:
    return NotImplemented if bounds else walk(prelude.position_of, owner, item)


@rule(list.sort)
def _sort(owner: list[Any], **options: Any) -> None:
    lists.writable(owner)[:] = sort(owner, **options)


@rule(list.reverse)
def _reverse(owner: list[Any]) -> None:
    lists.writable(owner)[:] = lists.get(owner, slice(None, None, -1))


rule(list.insert)(lambda owner, position, item: lists.insert(lists.writable(owner), definite(position), item))
rule(list.count, tuple.count, collections.deque.count)(functools.partial(walk, prelude.count_of))
rule(list.remove)(lambda owner, item: walk(prelude.remove, owner, item))


def _bisect(is_right: bool, a: Any, x: Any, lo: Any = 0, hi: Any = None, *, key: Any = None) -> Any:
    return walk(prelude.bisection, a, x, lo, walk(len, a) if hi is None else hi, key, is_right)


rule(bisect.bisect_left)(functools.partial(_bisect, False))
rule(bisect.bisect_right)(functools.partial(_bisect, True))


@rule(dict)
def _dict(*args: Any, **kwargs: Any) -> Any:
    _update(found := _new({}), *args, **kwargs)
    return found


@rule(dict.update, dict.__init__)
def _update(owner: dict[Any, Any], other: Any = (), /, **kwargs: Any) -> None:
    @distributed
    def put(pair: Any) -> None:
        key, value = iteration.listed(pair, 2)
        items.to_dict(owner, key, value)

    pairs: Any = ()
    kind = type(other := definite(other))
    if isinstance(other, dict) and (not is_users(kind) or kind.__iter__ is dict.__iter__):  # as in CPython
        pairs = () if members.copy_undecided(other, owner) else members.pairs(other)
    elif walk(hasattr, other, "keys"):
        pairs = [
            (key, items.get(other, key)) for key in iteration.listed(walk(attributes.get(other, "keys")))
        ]
    elif isinstance(other, iteration.Pushed) and other.can_push:  # whose filter may depend on data
        other.push(Body(put, Variable("break", False)))
    else:
        pairs = iteration.iterator(other)  # a later pair may read an earlier one
    for pair in itertools.chain(pairs, kwargs.items()):
        put(pair)


@rule(dict.get)
def _get(owner: dict[Any, Any], key: Any, default: Any = None) -> Any:
    if default is not UNBOUND and type(owner) is dict and searches.is_searched(owner, key := definite(key)):
        return searches.look_up(owner, key, functools.partial(_get, owner), lambda: default)
    found = members.decided(members.entry(owner, members.hashable(key)))
    return default if found is UNBOUND else found


@rule(dict.setdefault)
def _setdefault(owner: dict[Any, Any], key: Any, default: Any = None) -> Any:
    if (found := _get(owner, key, UNBOUND)) is UNBOUND:
        items.to_dict(owner, key, found := default)
    return found


@rule(dict.pop)
def _pop(owner: dict[Any, Any], key: Any, *default: Any) -> Any:
    if (found := _get(owner, key, UNBOUND)) is UNBOUND and default:
        return default[0]
    items.to_dict(owner, key, UNBOUND)
    return found


@rule(dict.popitem)
def _popitem(owner: dict[Any, Any], last: bool = True) -> Any:
    if not (keys := members.keys(owner)):
        raise KeyError("popitem(): dictionary is empty")
    return keys[-last], _pop(owner, keys[-last])


@rule(dict.clear)
def _clear(owner: dict[Any, Any]) -> None:
    for key in members.unordered_keys(owner):
        items.to_dict(owner, key, UNBOUND)


def _view(owner: dict[Any, Any], item: Callable[[Any], Any] | None) -> Any:
    """A list, or a set of keys, which follows the dict."""
    keys, table = list[Any](), dict[Any, None]()
    shown: Any = _new([] if item else table.keys())

    def refresh() -> None:
        keys[:] = members.keys(owner)
        if item:
            shown[:] = map(item, keys)
        elif keys != list(table):
            table.clear()
            table.update(dict.fromkeys(keys))

    refresh()
    active().views[id(shown)] = View(owner, shown, keys, item or (lambda key: key), refresh)
    return shown


def copy_of(owner: dict[Any, Any]) -> Any:
    kind = type(owner) if type(owner) in records.DICTS else dict
    _update(found := _new(records.Layout(kind, (), members.factory_of(owner)).blank()), owner)
    return found


@rule(collections.OrderedDict.move_to_end)
def _move_to_end(owner: Any, key: Any, last: Any = True) -> Any:
    session = active()
    session.take_by_reference(owner)
    if not session.is_outer(owner) and not session.journal.is_older(owner):
        return NotImplemented
    if session.journal.regions:
        raise LazyTensorError(
            f"{user_line()}: a compiled loop or branch cannot change the order of a dict. Call move_to_end "
            "outside it"
        )
    if _get(owner, key := members.hashable(key), UNBOUND) is UNBOUND:
        raise KeyError(key)
    for each in [key] if last else [x for x in members.keys(owner) if x != key]:
        items.to_dict(owner, each, _pop(owner, each))
    return None


def _count(change: Any, owner: Any, counts: Any = None, /, **named: Any) -> Any:
    active().take_by_reference(owner)
    if not active().is_outer(owner) and not active().journal.is_older(owner):
        return NotImplemented
    for given in [x for x in (definite(counts), _dict(**named)) if x is not None]:
        is_mapping = walk(isinstance, given, collections.abc.Mapping)
        walk(prelude.tally, owner, given, is_mapping, change)
    return None


@rule(collections.Counter.most_common)
def _most_common(owner: Any, n: Any = None) -> Any:
    pairs = _new(members.pairs(owner))
    return walk(heapq.nlargest, len(pairs) if n is None else n, pairs, operator.itemgetter(1))


rule(collections.Counter.total)(lambda owner: walk(sum, walk(dict.values, owner)))
rule(collections.Counter.update)(functools.partial(_count, operator.add))
rule(collections.Counter.subtract)(functools.partial(_count, operator.sub))
rule(dict.copy, collections.defaultdict.copy)(copy_of)
rule(dict.keys)(lambda owner: _view(owner, None))
rule(dict.values)(lambda owner: _view(owner, lambda key: members.entry(owner, key).get()))
rule(dict.items)(lambda owner: _view(owner, lambda key: (key, members.entry(owner, key).get())))
rule(dict.__getitem__)(items.of_dict)
rule(dict.__setitem__)(items.to_dict)
rule(dict.__delitem__)(lambda owner, key: items.to_dict(owner, key, UNBOUND))
rule(dict.__contains__)(lambda owner, key: _get(owner, key, UNBOUND) is not UNBOUND)
rule(operator.getitem)(items.get)
rule(operator.setitem)(items.assign)
rule(operator.contains)(operators.contains)
