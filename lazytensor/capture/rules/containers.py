"""Making and changing lists, tuples, dicts, sets and deques."""

from __future__ import annotations

import bisect
import collections
import functools
import heapq
import operator
from typing import Any

from lazytensor.capture import (
    attributes,
    items,
    iteration,
    lists,
    members,
    native,
    operators,
    prelude,
    records,
)
from lazytensor.capture.branches import definite
from lazytensor.capture.callables import rule
from lazytensor.capture.rules.iterables import sort, walk
from lazytensor.capture.session import active
from lazytensor.capture.values import UNBOUND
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
        more = lists.items(iterable) if type(iterable) is list else iteration.listed(iterable)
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


def _change(method: Any, owner: Any, *args: Any) -> Any:
    """A method that changes a sequence or a set, and keeps its arguments as they are."""
    if method.__name__.startswith("extend"):
        args = tuple(map(iteration.listed, args))
    elif isinstance(owner, set):
        takes_items = method.__name__.endswith("update")
        args = tuple(
            [
                list(map(members.hashable, iteration.listed(x))) if takes_items else members.hashable(x)
                for x in args
            ]
        )
    target = lists.writable(owner)
    if lists.has_blocks(target) and not (method is list.insert and args[0] == 0):
        target[:] = lists.expanded(target)
    return active().present(method(target, *args))


for _kind, _names in (
    (list, "insert remove"),
    (
        set,
        "add discard remove pop clear update difference_update intersection_update "
        "symmetric_difference_update",
    ),
    (collections.deque, "append appendleft pop popleft extend extendleft clear rotate insert remove reverse"),
):
    for _method in [getattr(_kind, name) for name in _names.split()]:
        rule(_method)(functools.partial(_change, _method))


def _reorder(function: Any, *args: Any, **kwargs: Any) -> Any:
    return native.run(native.Reach(args), lambda: function(*args, **kwargs))


for _function in (
    heapq.heappush,
    heapq.heappop,
    heapq.heapify,
    heapq.heapreplace,
    heapq.heappushpop,
    bisect.insort_left,
    bisect.insort_right,
):
    rule(_function)(functools.partial(_reorder, _function))


def _bisect(is_right: bool, a: Any, x: Any, lo: Any = 0, hi: Any = None, *, key: Any = None) -> Any:
    return walk(prelude.bisection, a, x, lo, walk(len, a) if hi is None else hi, key, is_right)


rule(bisect.bisect_left)(functools.partial(_bisect, False))
rule(bisect.bisect_right)(functools.partial(_bisect, True))


@rule(set)
def _set(iterable: Any = ()) -> Any:
    return _new(set(map(members.hashable, iteration.listed(iterable))))


@rule(collections.deque)
def _deque(iterable: Any = (), maxlen: Any = None) -> Any:
    return _new(collections.deque(iteration.listed(iterable), iteration.settled(maxlen)))


@rule(dict)
def _dict(*args: Any, **kwargs: Any) -> Any:
    _update(found := _new({}), *args, **kwargs)
    return found


@rule(dict.update, dict.__init__)
def _update(owner: dict[Any, Any], other: Any = (), /, **kwargs: Any) -> None:
    if isinstance(other := definite(other), dict):
        pairs = members.pairs(other)
    elif walk(hasattr, other, "keys"):
        pairs = [
            (key, items.get(other, key)) for key in iteration.listed(walk(attributes.get(other, "keys")))
        ]
    else:
        pairs = list(map(iteration.listed, iteration.listed(other)))
    for key, value in (*pairs, *kwargs.items()):
        items.to_dict(owner, key, value)


@rule(dict.get)
def _get(owner: dict[Any, Any], key: Any, default: Any = None) -> Any:
    found = members.bound(members.entry(owner, members.hashable(key)).get())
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
    for key in members.keys(owner):
        items.to_dict(owner, key, UNBOUND)


def copy_of(owner: dict[Any, Any]) -> Any:
    kind = type(owner) if type(owner) in records.DICTS else dict
    _update(found := _new(records.Layout(kind, (), _factory(owner)).blank()), owner)
    return found


def _factory(owner: Any) -> Any:
    return owner.default_factory if isinstance(owner, collections.defaultdict) else None


@rule(collections.OrderedDict.move_to_end, collections.Counter.update, collections.Counter.subtract)
def _unsupported(owner: Any, *args: Any, **kwargs: Any) -> Any:
    if active().is_outer(owner) or active().journal.is_older(owner):
        raise LazyTensorError(
            f"{user_line()}: compiled code cannot call this method. Assign to the items one by one"
        )
    return NotImplemented


rule(dict.copy, collections.defaultdict.copy)(copy_of)
rule(dict.keys)(lambda owner: _new(dict.fromkeys(members.keys(owner)).keys()))
rule(dict.values)(lambda owner: _new([value for _, value in members.pairs(owner)]))
rule(dict.items)(lambda owner: _new(members.pairs(owner)))
rule(dict.__getitem__)(items.of_dict)
rule(dict.__setitem__)(items.to_dict)
rule(dict.__delitem__)(lambda owner, key: items.to_dict(owner, key, UNBOUND))
rule(dict.__contains__)(lambda owner, key: _get(owner, key, UNBOUND) is not UNBOUND)
rule(operator.getitem)(items.get)
rule(operator.setitem)(items.assign)
rule(operator.contains)(operators.contains)
