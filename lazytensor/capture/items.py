"""Reading and assigning by subscript."""

from __future__ import annotations

import collections
import functools
import operator
from typing import Any

import numpy as np

from lazytensor.capture import (
    blocks,
    classes,
    direct,
    foreign,
    host,
    lists,
    members,
    prelude,
    searches,
    texts,
    unread,
)
from lazytensor.capture.branches import definite, distributed
from lazytensor.capture.callables import Kind, is_dict, is_foreign, kind_of
from lazytensor.capture.catching import attempt
from lazytensor.capture.journal import store_contents
from lazytensor.capture.outer import is_ours
from lazytensor.capture.plain import Handle, Plain, Symbolic
from lazytensor.capture.session import active
from lazytensor.capture.values import UNBOUND
from lazytensor.errors import LazyTensorError, user_line
from lazytensor.graph.shapes import is_static
from lazytensor.tensor.effects import Text
from lazytensor.tensor.history import next_serial
from lazytensor.tensor.methods import registry
from lazytensor.tensor.tensor import Tensor


def _as_numbers(key: Any) -> Any:
    """The user's objects are converted here, since NumPy and Python would read their state unseen."""
    if type(key) is tuple:
        return tuple(map(_as_numbers, key))
    if type(key) is slice:
        return slice(*map(_as_numbers, (key.start, key.stop, key.step)))
    return key if isinstance(key, int) else direct.as_array(classes.converted(key, "__index__"))


def _index(key: Any, plain: Plain) -> Any:
    found = plain.of(_as_numbers(key))
    if plain.foreign:
        return (
            tuple([_index(x, Plain()) for x in found])
            if type(found) is tuple
            else foreign.call(np.asarray, (found,), {})
        )
    return found


def _indexed(owner: Any) -> Any:
    """An outer `.flat` is a window on its array, which must be met as any other."""
    outer = active().outer
    if type(owner := definite(owner)) is np.flatiter and id(owner) in outer.sources:
        return outer.part(owner, outer.sources[id(owner)], "base").flat
    return owner


@distributed
def get(owner: Any, key: Any) -> Any:
    session, owner = active(), _indexed(owner)
    kind = type(owner)
    if kind in (Tensor, np.ndarray, np.flatiter):
        session.ask_object(owner, "__getitem__")
        key = _index(key, plain := Plain(stacks=True))
        if kind is not Tensor and (plain.has_tensors or isinstance(key, Tensor)):
            owner = session.arrays.lift(owner) if kind is np.ndarray else session.arrays.lift(owner.base).flat
        return session.made(
            attempt(lambda: unread.watched(lambda: owner[key]))
            if plain.has_tensors or _varies(owner)
            else owner[key]
        )
    if (found := classes.call_special(owner, "__getitem__", key)) is not NotImplemented:
        return found
    if isinstance(owner, list | tuple):
        return session.present(lists.get(owner, _position(key)))
    if is_dict(owner):
        return of_dict(owner, key)
    if kind is collections.deque:
        return session.present(lists.get(list(owner), _position(key)))
    if kind is range and isinstance(key := definite(key), Tensor):
        return owner.start + owner.step * lists.pick(range(len(owner)), key)
    if kind is str and isinstance(key := definite(key), Tensor):
        return lists.letter(owner, key)
    if kind is Text:
        return texts.text(operator.getitem, (owner, key), {})
    if isinstance(owner, Symbolic) and kind is not Handle:
        return owner[definite(key)]  # type: ignore[index]
    if owner is np.r_ or owner is np.c_:
        key = (plain := Plain(stacks=True)).of(key)
        return session.made((registry["r_" if owner is np.r_ else "c_"] if plain.has_tensors else owner)[key])  # type: ignore[index]
    if owner is np.s_ or owner is np.index_exp or isinstance(owner, type):
        return owner[key]  # type: ignore[index]
    return (
        session.call(owner.__getitem__, (key,), {})
        if _is_hosts(owner)
        else direct.simply(operator.getitem, owner, key)
    )


def _varies(array: Any) -> bool:
    """Whether even a fixed index may fail at run time."""
    return type(array) is Tensor and not is_static(array.shape)


def _is_hosts(owner: Any) -> bool:
    return kind_of(owner) is Kind.HOST and hasattr(owner, "__getitem__")


def _no_key(key: Any) -> None:
    raise active().call(KeyError, (key,), {})


def _position(key: Any) -> Any:
    if isinstance(key, slice):
        return Plain().of(_as_numbers(key))
    key = _as_numbers(definite(key))
    is_flag = isinstance(key, Tensor) and key.dtype.kind == "b"  # which an array would take for a mask
    return key + 0 if is_flag else key


@distributed
def of_dict(owner: dict[Any, Any], key: Any) -> Any:
    if type(owner) is dict and searches.is_searched(owner, key := definite(key)):
        return searches.look_up(owner, key, functools.partial(of_dict, owner), lambda: _no_key(key))
    session, key = active(), members.hashable(key)
    if (found := members.decided(members.entry(owner, key))) is not UNBOUND:
        return found
    if (found := classes.call_special(owner, "__missing__", key)) is not NotImplemented:
        return found
    if isinstance(owner, collections.Counter):
        return 0
    if (factory := members.factory_of(owner)) is None:
        raise KeyError(key)
    session.write(members.entry(owner, key), found := session.call(factory, (), {}))
    return found


@distributed
def to_dict(owner: dict[Any, Any], key: Any, value: Any) -> None:
    place = members.entry(owner, members.hashable(key))
    if value is UNBOUND and members.bound(place.get()) is UNBOUND:
        raise KeyError(key)
    active().write(place, value)


@distributed
def assign(owner: Any, key: Any, value: Any) -> None:
    """With UNBOUND for `value`, it deletes."""
    session, owner = active(), _indexed(owner)
    kind, given = type(owner), () if value is UNBOUND else (value,)
    name = "__setitem__" if given else "__delitem__"
    session.ask_object(owner, name)
    if given and kind in (Tensor, np.ndarray, np.flatiter):
        key, value = _index(key, plain := Plain(stacks=True)), plain.of(value)
        if plain.objects:
            value = plain.of(direct.as_array(value, (owner.base if kind is np.flatiter else owner).dtype))
        value = foreign.call(np.asarray, (value,), {}) if is_foreign(value) else value
        is_traced = plain.has_tensors or Tensor in (type(key), type(value))
        target = (
            session.target(owner.base, is_traced).flat
            if kind is np.flatiter
            else session.target(owner, is_traced)
        )
        write = functools.partial(operator.setitem, target, key, value)
        is_first = session.first_write is None
        attempt(lambda: unread.watched(write, target)) if is_traced or _varies(target) else write()
        if is_first and session.first_write is not None:
            session.first_write = next_serial()  # its own failure loses nothing
    elif (method := classes.special(owner, name)) is not None:
        session.call(method, (key, *given), {})
    elif is_dict(owner):
        to_dict(owner, key, value)
    elif isinstance(owner, list | collections.deque):
        key = _position(key)
        if isinstance(key, slice) and given:
            value = session.call(list, (value,), {})
        if isinstance(owner, list) and lists.is_run_time_span(owner, key):
            session.call(prelude.splice, (owner, key.start, key.stop, value if given else []), {})
            return
        target = lists.writable(owner)
        if key == slice(None) if isinstance(key, slice) else False:
            target[:] = value if given else []
        elif kind is collections.deque or not (given or isinstance(key, slice)):
            session.journal.note_birth(found := list(target))
            lists.put(found, key, value) if given else lists.pop(found, key)
            store_contents(target, None, found)
        elif given:
            lists.put(target, key, value)
        else:
            if blocks.has_blocks(target):
                target[:] = blocks.expanded(target)
            del target[key]
    elif is_foreign(owner):
        foreign.call(getattr(operator, name), (owner, key, *given), {})
    elif kind is Handle or _is_hosts(owner):
        host.call(getattr(operator, name), (owner, key, *given), {}, discards=True)
    elif (
        hasattr(kind, name)
        and not is_ours(kind)
        and (session.is_outer(owner) or session.journal.is_older(owner))
    ):
        raise LazyTensorError(
            f"{user_line()}: compiled code cannot change this {kind.__name__}. Use an ndarray, list or dict"
        )
    else:
        direct.simply(getattr(operator, name), owner, key, *given)
