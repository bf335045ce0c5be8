"""Type tests, attributes by name, copies and text."""

from __future__ import annotations

import contextlib
import copy
import enum
import functools
import importlib
import inspect
import operator
import types
import weakref
from typing import Any

import numpy as np

from lazytensor.capture import (
    attributes,
    blocks,
    caught,
    classes,
    direct,
    handles,
    host,
    lists,
    members,
    prelude,
    records,
    statements,
    texts,
    widening,
)
from lazytensor.capture.branches import definite
from lazytensor.capture.callables import is_namespace, is_users, rule
from lazytensor.capture.influences import has_state
from lazytensor.capture.iteration import Range
from lazytensor.capture.journal import store_attribute
from lazytensor.capture.plain import Handle, Plain
from lazytensor.capture.rules.containers import copy_of
from lazytensor.capture.rules.iterables import walk
from lazytensor.capture.session import active
from lazytensor.capture.values import CONSTANTS, UNBOUND, Substitute, python_type
from lazytensor.errors import MissingAttributeError
from lazytensor.tensor.arrays import has_own_arithmetic
from lazytensor.tensor.effects import Text
from lazytensor.tensor.tensor import Tensor

_STANDS_FOR: dict[type, type] = {Text: str, Range: range}


def type_of(value: Any) -> type:
    if isinstance(value := definite(value), Tensor):
        active().ask_object(value, "__array__")
        widening.reveal(value)
        return python_type(value)
    if isinstance(value, Substitute):
        return value.original_class()  # type: ignore[no-any-return]
    return type(value.example) if type(value) is Handle else _STANDS_FOR.get(type(value), type(value))


@rule(weakref.ref.__call__, weakref.WeakMethod.__call__)
def _referent(reference: Any) -> Any:
    session = active()
    if (source := session.outer.sources.get(id(reference))) is None:
        return NotImplemented
    found = session.outer.guards.read(source, "{}()", weakref.ref, f"{source.label}()")
    return session.outer.adopt(reference(), found)


# A member cannot change, but a list or array that is its value can.
rule(vars(enum.Enum)["value"].fget)(lambda member: attributes.get_plainly(member, "_value_"))


@rule(type)
def _type(*args: Any) -> Any:
    if len(args) != 1:
        return NotImplemented
    return caught.class_of(value) if caught.is_stand_in(value := definite(args[0])) else type_of(value)


def _classes(kinds: Any) -> list[type]:
    """Those in a tuple or a union."""
    if parts := kinds if type(kinds) is tuple else getattr(kinds, "__args__", ()):
        return [kind for part in parts for kind in _classes(part)]
    return [kinds] if isinstance(kinds, type) else []


def _is_plain_subclass(kind: type) -> bool:
    """Whether it is a class of arrays that the trace sees as plain ones."""
    return np.ndarray in kind.__mro__[1:] and not has_own_arithmetic(kind)


@rule(isinstance)
def _isinstance(value: Any, kinds: Any) -> Any:
    value, kinds = definite(value), Plain().of(kinds)
    if caught.is_stand_in(value):
        return isinstance(value, kinds) or caught.asked(isinstance, value, kinds)
    if any(map(_is_plain_subclass, _classes(kinds))):
        real = active().subclassed.get(id(value)) or active().outer.original(value) or [None]
        value = real[-1] if isinstance(real[-1], np.ndarray) else value
    if (kind := type_of(value)) is type(value):
        found, outer = isinstance(value, kinds), active().outer
        if id(value) in outer.sources and any(type(x) is not type and is_users(x) for x in _classes(kinds)):
            # A Protocol looks at its attributes, and an abstract class may have more registered.
            outer.guards.require(
                f"isinstance({outer.sources[id(value)].name}, {outer.guards.constant(kinds)}) is {found}"
            )
        return found
    if isinstance(value, Substitute):
        return issubclass(kind, kinds)
    example = (
        np.empty(0)
        if kind is np.ndarray
        else value.example
        if type(value) is Handle
        else range(0)
        if kind is range
        else kind()
    )
    return isinstance(example, kinds) or (isinstance(value, Tensor) and Tensor in _classes(kinds))


@rule(issubclass)
def _issubclass(kind: Any, kinds: Any) -> Any:
    is_unknown = caught.is_class(kind := definite(kind))
    return caught.asked(issubclass, kind, Plain().of(kinds)) if is_unknown else NotImplemented


@rule(getattr)
def _getattr(owner: Any, name: str, *default: Any) -> Any:
    owner, name = definite(owner), definite(name)
    if caught.leaves_to_run(owner, name):
        return caught.attribute(owner, name, *default)
    if default and isinstance(owner, Tensor) and not hasattr(type_of(owner), name):
        attributes.check_of_array(owner, name)
        return default[0]
    try:
        return attributes.read(owner, name)
    except AttributeError as error:
        if not default or isinstance(error, MissingAttributeError):
            raise
        return default[0]


@rule(hasattr)
def _hasattr(owner: Any, name: str) -> Any:
    if isinstance(owner := definite(owner), Tensor):
        return hasattr(type_of(owner), name) or _getattr(owner, name, UNBOUND) is not UNBOUND
    if caught.leaves_to_run(owner, name):
        return caught.asked(hasattr, owner, name)
    is_librarys = active().is_outer(owner) and has_state(owner) and not hasattr(type(owner), name)
    if is_librarys and not is_namespace(owner) and active().is_on_host(owner):  # as a fit adds `coef_`
        return host.call(hasattr, (owner, name), {})
    return _getattr(owner, name, UNBOUND) is not UNBOUND


rule(setattr)(attributes.assign)
rule(delattr)(lambda owner, name: attributes.assign(owner, name, UNBOUND))
rule(object.__getattribute__)(attributes.get_plainly)
rule(object.__setattr__)(attributes.assign_plainly)
rule(object.__delattr__)(lambda owner, name: attributes.assign_plainly(owner, name, UNBOUND))
rule(object.__init__)(lambda owner: None)
rule(handles.bound_method)(handles.bound_method)
rule(callable)(lambda value: callable(definite(value)))
rule(hash)(lambda value: hash(members.hashable(value)))
rule(importlib.import_module)(functools.partial(statements.imported, importlib.import_module))
rule(globals)(lambda: active().position[0].namespace)


@rule(id)
def _id(value: Any) -> int:
    session, value = active(), definite(value)
    session.take_by_reference(value)
    session.merges.check_identity(session.owner(value))
    if (found := session.original(value)) is None:
        return id(value)
    session.outer.pin(found[1], found[0])
    return id(found[1])


@rule(vars, locals)
def _vars(*owner: Any) -> Any:
    if owner:
        return attributes.variables_of(definite(owner[0]))
    found = {name: place.get() for name, place in active().position[0].variables.items()}
    return active().made({name: value for name, value in found.items() if value is not UNBOUND})


@rule(inspect.getmembers)
def _members(owner: Any, predicate: Any = None) -> Any:
    return (
        walk(prelude.members, owner, predicate)
        if attributes.has_own_state(definite(owner))
        else NotImplemented
    )


@rule(dir)
def _dir(*given: Any) -> Any:
    session = active()
    if not given or not attributes.has_own_state(owner := definite(given[0])):
        return NotImplemented
    if method := classes.special(owner, "__dir__"):
        return walk(sorted, walk(method))
    guards, names = session.outer.guards, dir(type(owner))
    guards.require(f"dir({guards.constant(type(owner))}) == {guards.constant(names)}")
    own = attributes.variables_of(owner) if hasattr(owner, "__dict__") else {}
    return session.made(sorted({*names, *members.keys(own)}))


_function: Any


def _keeping(function: Any, *args: Any, **kwargs: Any) -> Any:
    """One that only keeps its arguments."""
    found = function(*args, **kwargs)
    if not isinstance(found, CONSTANTS) and not active().is_outer(found):
        active().journal.note_birth(found)
    return found


for _function in (
    super, property, staticmethod, classmethod, object.__new__, tuple.__new__, BaseException.__init__,
    functools.partial, functools.wraps, functools.update_wrapper, types.SimpleNamespace, types.MethodType,
    contextlib.suppress, operator.methodcaller,
):  # fmt: skip
    rule(_function)(functools.partial(_keeping, _function))


def _made_from(getter: Any) -> Any:
    """The maker and the arguments of one of `operator`'s callables, which cannot change."""
    session, parts = active(), getter.__reduce__()
    if not session.is_outer(getter):
        return parts
    session.outer.pin(getter)
    return session.outer.rooted(parts, session.outer.sources[id(getter)].label)


@rule(operator.methodcaller.__call__)
def _method_caller(caller: Any, owner: Any) -> Any:
    maker, args = _made_from(caller)
    name, *args = getattr(maker, "args", ()) + args  # with keywords, the maker is a partial
    return active().call(attributes.get(owner, name), args, getattr(maker, "keywords", {}))


@rule(operator.itemgetter.__call__, operator.attrgetter.__call__)
def _getter(getter: Any, owner: Any) -> Any:
    kind, keys = _made_from(getter)
    found = [
        walk(operator.getitem, owner, key)
        if kind is operator.itemgetter
        else functools.reduce(attributes.get, key.split("."), owner)
        for key in keys
    ]
    return found[0] if len(found) == 1 else tuple(found)


def _copied(value: Any, memo: dict[int, Any] | None) -> Any:
    """With a `memo`, a deep copy."""
    session, value = active(), definite(value)
    if memo is not None and id(value) in memo:
        return memo[id(value)]
    if method := classes.special(value, "__copy__" if memo is None else "__deepcopy__"):
        return walk(method, *([] if memo is None else [session.made({})]))

    def part(item: Any) -> Any:
        return item if memo is None or item is UNBOUND else _copied(item, memo)

    if isinstance(value, (*CONSTANTS, types.FunctionType, Text)):
        return value
    if type(value) is list:
        found: Any = [
            part(item)
            for item in (lists.items(value) if memo is None else blocks.expanded(lists.items(value)))
        ]
    elif type(value) in records.DICTS:
        found = copy_of(value)
        found.update({key: part(item) for key, item in found.items()})
    elif isinstance(value, tuple) and (opened := records.opened(value)):
        found = opened[0].build(list(map(part, value)))
    elif records.is_plain_class(type(value)) and attributes.has_own_state(value):
        found = _keeping(records.Layout(type(value), ()).blank)
        if memo is not None:
            memo[id(value)] = found
        names = members.keys(attributes.variables_of(value)) if hasattr(value, "__dict__") else []
        for name in dict.fromkeys([*names, *records.attribute_names(value)]):
            store_attribute(found, name, part(members.attribute(value, name).get()))
    else:
        found = direct.simply(copy.copy if memo is None else copy.deepcopy, value)
    if memo is not None:
        memo[id(value)], memo[-id(value)] = found, value  # which keeps its id from being used again
    return session.made(found)


rule(copy.copy)(lambda x: _copied(x, None))
rule(copy.deepcopy)(lambda x, memo=None: _copied(x, {}))


def _text(function: Any, *args: Any, **kwargs: Any) -> Any:
    if function is str.join:
        args = (args[0], walk(list, args[1]))
    return texts.text(function, args, kwargs)


for _function in (str, repr, ascii, format, str.format, str.format_map, str.join):
    rule(_function)(functools.partial(_text, _function))
