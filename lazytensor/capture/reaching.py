"""All the state that code which is not walked can reach, by the names that it uses."""

from __future__ import annotations

import builtins
import collections
import functools
import inspect
import operator
import sys
import weakref
from collections.abc import Hashable, ItemsView, Iterable, Iterator, KeysView, ValuesView
from types import FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np

from lazytensor import tree
from lazytensor.capture import bytecode, contents, journal, lists, members, records
from lazytensor.capture.arrays import object_parts
from lazytensor.capture.branches import definite
from lazytensor.capture.callables import (
    Kind,
    is_foreign,
    is_namespace,
    is_users,
    kind_of,
    package_of,
    wraps_python,
)
from lazytensor.capture.journal import Place
from lazytensor.capture.plain import Symbolic
from lazytensor.capture.session import active
from lazytensor.capture.shadows import Shadow
from lazytensor.capture.sharing import is_installed
from lazytensor.capture.values import (
    ATOMS,
    DEAD,
    UNBOUND,
    Block,
    Choice,
    Conflict,
    RunTimeObject,
)
from lazytensor.errors import LazyTensorError, user_line
from lazytensor.statics import StaticFunction
from lazytensor.tensor.effects import Text
from lazytensor.tensor.tensor import Tensor

# Through these, code reaches state that its names do not show.
_WINDOWS = (MappingProxyType, KeysView, ValuesView, ItemsView, weakref.ref, operator.attrgetter)
_LOOK_UPS = ("getattr", "vars", "__dict__", "attrgetter", "methodcaller")
_MAX_NAMES = 1000  # each object is searched for each, so a whole package would take minutes
_BARE = ("builtins", "abc", "typing")  # their base classes call only special methods


class NotConcrete(Exception):
    """What was reached is traced, or has effects."""


class Reach:
    """With `concrete`, it raises NotConcrete as soon as it can. With `peeks`, it guards nothing."""

    def __init__(
        self, roots: Iterable[Any], *, concrete: bool = False, peeks: bool = False, everything: bool = False
    ) -> None:
        self._session, self.is_concrete, self._peeks, self._everything = active(), concrete, peeks, everything
        self._names: set[str] = set()
        self.seen: dict[int, Any] = {}
        self.objects: list[Any] = []
        self.containers: list[Any] = []
        self.arrays: dict[int, Any] = {}
        self.places: dict[Hashable, Place] = {}
        self.impure: list[Any] = []
        pending, count = list(roots), -1
        while pending or count != len(self._names):
            while pending:
                pending += self._visit(pending.pop())
            count = len(self._names)
            pending += [value for owner in self.objects for value in self._attributes(owner)]

    @property
    def has_run_time_values(self) -> bool:
        return any(isinstance(x, Tensor | Text | RunTimeObject) for x in self.seen.values())

    def may_write(self) -> bool:
        """Whether its code has a way to change state, and reaches some."""
        functions = [x for x in self.seen.values() if type(x) is FunctionType and kind_of(x) is Kind.WALKED]
        codes = [x.__code__ for x in functions]
        kinds = (list, dict, set, collections.deque, np.ndarray)
        has_state = any(isinstance(x, kinds) for x in self.seen.values()) or any(
            not isinstance(x, ModuleType | type | FunctionType) for x in self.objects
        )
        return any(map(bytecode.may_write if has_state else bytecode.assigns_outer_variables, codes))

    def _read(self, place: Place) -> list[Any]:
        if place.key in self.places:
            return []
        self.places[place.key] = place
        return [place.peek() if self._peeks and isinstance(place, Shadow) else place.get()]

    def _is_outer(self, value: Any) -> bool:
        session = self._session
        return session.is_outer(value) or (self._peeks and not session.journal.knows(value))

    def _note_impure(self, value: Any) -> None:
        if self.is_concrete:
            raise NotConcrete
        self.impure.append(value)

    def _visit(self, value: Any) -> list[Any]:
        session = self._session
        if type(value) in ATOMS or isinstance(value, np.generic | np.dtype) or id(value) in self.seen:
            return []
        self.seen[id(value)] = value
        if isinstance(value, Tensor | Choice | Block | Conflict | Text | Symbolic):
            if self.is_concrete:
                raise NotConcrete
            if self._everything and not self._peeks and isinstance(value, Block):  # taken for one item
                raise LazyTensorError(
                    f"{user_line()}: this call is not compiled, so it cannot look into an object that holds "
                    "a list built by a compiled loop. Pass it list() of the items"
                )
            is_open = isinstance(value, Choice) and any(x is UNBOUND for x in value.options)
            if self._everything and not self._peeks and is_open:  # taken for a key that is there
                raise LazyTensorError(
                    f"{user_line()}: this call is not compiled, so it cannot look into an object that gains "
                    "keys or attributes in a compiled loop or branch. Make it outside the compiled function"
                )
            if type(value) is Choice and not self._peeks:
                return [x for x in [definite(value)] if x is not UNBOUND]
        elif type(value) is np.ndarray:
            if (now := session.present(value)) is not value:
                return [now]
            self.arrays[id(session.owner(value))] = session.owner(value)
            return [item for part in object_parts(value) for item in part.flat]
        elif isinstance(value, tuple | frozenset):
            return [*value, type(value), *self._own_attributes(value)]
        elif isinstance(value, BaseException):
            return [*[x for x in value.args if not isinstance(x, Tensor | Text)], *self._object(value)]
        elif isinstance(value, MethodType):
            return [value.__func__, value.__self__]
        elif isinstance(value, functools.partial):
            return [value.func, *value.args, *value.keywords.values()]
        elif isinstance(value, list | set | collections.deque | dict):
            keys = dict.keys(value) if isinstance(value, dict) else ()
            factory = value.default_factory if isinstance(value, collections.defaultdict) else None
            return [*self._container(value), *keys, factory, *self._own_attributes(value)]
        elif isinstance(value, FunctionType) and kind_of(value) is Kind.WALKED:
            return [*self._function(value), *self._own_attributes(value)]
        elif isinstance(value, property | classmethod | staticmethod | functools.cached_property):
            return [getattr(value, name, None) for name in ("fget", "fset", "__func__", "func")]
        else:
            return self._object(value)
        return []

    def _own_attributes(self, value: Any) -> list[Any]:
        """Those of a function, or of an instance of a container's subclass."""
        if any(not name.startswith("__") for name in journal.namespace_of(value)):
            self.objects.append(value)
        return [type(value)] if is_users(type(value)) else []

    def _container(self, value: Any) -> list[Any]:
        if self._peeks:
            if (
                self.is_concrete
                and self._is_outer(value)
                and isinstance(value, list)
                and not self._names.isdisjoint(("append", "extend"))
            ):
                raise NotConcrete  # which would guard all that it holds
            return list(value.values() if isinstance(value, dict) else value)
        self.containers.append(value)
        if isinstance(value, dict):
            return [x for key in members.keys(value) for x in self._read(members.entry(value, key))]
        return list(lists.items(value))

    def _function(self, function: FunctionType) -> list[Any]:
        session, code = self._session, function.__code__
        if self._everything and len(self._names) > _MAX_NAMES and is_installed(function):
            return self._past_the_limit()
        variables, names = bytecode.names_in(code)
        self._names |= names
        found = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        if session.is_outer(function) and not self._peeks:
            found = [session.outer.defaults(function)]
            given = set(map(id, tree.leaves(found, session.is_outer)))  # it takes the real ones
            session.outer.pin_inputs(
                [x for x in session.outer.inputs if id(x.tensor) in given and not self.is_concrete]
            )
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            found += [x for x in self._read(members.cell(cell, name)) if x is not DEAD]
        for name in variables:
            values = self._read(session.outer.variable(function.__globals__, name))
            found += [getattr(builtins, name, None) if x is UNBOUND else x for x in values]
        imports = [sys.modules.get(name) for name in bytecode.imports(code)]
        if self.is_concrete and None in imports:
            raise NotConcrete
        return [*found, *imports]

    def _past_the_limit(self) -> list[Any]:
        """The rest of the package is not searched, so it may reach anything that the trace has changed."""
        if not self._peeks:
            raise LazyTensorError(
                f"{user_line()}: this call is not compiled, and what it is given leads through too much of "
                "a library to be followed. Give it the numbers that it needs"
            )
        outer = self._session.outer
        return [*[x.owner for x in outer.changes.values()], *[x.value for x in outer.inputs]]

    def _object(self, value: Any) -> list[Any]:
        session, kind = self._session, kind_of(value)
        if self.is_concrete and contents.may_move_on(value) and self._is_outer(value):
            raise NotConcrete  # only the attributes that the user's code names could be put back
        if kind is Kind.OURS or kind is Kind.FOREIGN or is_foreign(value):
            if self.is_concrete:
                raise NotConcrete
            if kind is not Kind.OURS and (inspect.isroutine(value) or session.is_outer(value)):
                self._note_impure(value)  # nothing can tell whether it has changed
        elif (
            (kind is Kind.HOST and not isinstance(value, ModuleType) and not is_namespace(value))
            or (isinstance(value, Iterator) and (self._is_outer(value) or session.journal.is_older(value)))
            or value is globals
            or wraps_python(value)
            or (isinstance(value, _WINDOWS) and self._is_outer(value))
        ):
            self._note_impure(value)
        elif not self._peeks:
            contents.guard(session, value)
        if isinstance(value, np.random.Generator):
            self.impure.append(value.bit_generator)
        if (
            isinstance(value, ModuleType)
            or is_namespace(value)
            or (kind is Kind.WALKED or (records.is_plain_class(type(value)) and kind is Kind.PURE))
        ):
            self.objects.append(value)
            if isinstance(value, type):
                return [*value.__bases__, *filter(is_users, [type(value)])]
            return [] if isinstance(value, ModuleType) else [type(value)]
        if session.is_outer(value) and not self._peeks:
            session.outer.pin(value)
        wrapped = (
            journal.namespace_of(value).get("__wrapped__") if kind is Kind.OURS or callable(value) else None
        )
        added = [x for name in added_to(value) for x in self._read(members.attribute(value, name))]
        return [wrapped, getattr(value, "__self__", None) if callable(value) else None, *added]

    def _attributes(self, owner: Any) -> list[Any]:
        if isinstance(owner, ModuleType) and kind_of(owner) is not Kind.WALKED:
            found = [getattr(owner, "__dict__", {}).get(name) for name in self._names]
            for name in [] if self._peeks else [x for x in self._names if type(vars(owner).get(x)) is float]:
                self._session.outer.guards.require_entry(vars(owner), name)
            found += [owner.random] if owner is np and "random" in self._names else []
            return [x for x in found if id(x) not in self.seen and (callable(x) or _leads_outside(x))]
        own = list(vars(owner)) if isinstance(owner, type | ModuleType) else records.attribute_names(owner)
        if self._everything and self._session.is_outer(owner):
            own += self._session.outer.shadows.added(owner, own)
        if isinstance(owner, type):
            if not self._peeks:
                self._session.guard_class(owner)
            names = [
                x
                for x in own
                if x in self._names
                or (
                    not self._names.isdisjoint(_LOOK_UPS)
                    and is_users(owner)
                    and not x.startswith(("__", "_abc_"))
                )
                or (x.startswith("__") and isinstance(vars(owner)[x], FunctionType))
                or (self._everything and _is_open_to_libraries(owner, x, self._peeks))
            ]
        else:
            takes_all = not isinstance(owner, ModuleType) and (
                self._everything or not self._names.isdisjoint(_LOOK_UPS)
            )
            names = own if takes_all else [x for x in own if x in self._names or x == "__getattr__"]
            if (
                self._session.is_outer(owner) and not self._peeks
            ):  # which it may have later, or has in a shadow
                names = [*names, *[name for name in self._names if name.isidentifier() and name not in own]]
        if self._peeks and not isinstance(owner, type | ModuleType) and not self._session.is_outer(owner):
            return [x for name in names for x in self._read(journal.Attribute(owner, name))]
        return [x for name in names for x in self._read(members.attribute(owner, name))]


def _leads_outside(value: Any) -> bool:
    """As a module does, or `os.environ`."""
    return isinstance(value, ModuleType) or kind_of(value) is Kind.HOST


def added_to(value: Any) -> list[str]:
    """The user's attributes of a compiled function, such as a count of its calls."""
    names = vars(value) if isinstance(value, StaticFunction) else ()
    return [name for name in names if name[0] != "_" and not hasattr(type(value), name)]


def _is_open_to_libraries(kind: type, name: str, may_call_any: bool) -> bool:
    """A library may read any data of a class, and calls the methods of one that extends its own."""
    if name.startswith(("__", "_abc_")):
        return False
    is_method = isinstance(vars(kind)[name], classmethod) or callable(vars(kind)[name])
    is_method &= not (may_call_any and is_users(kind))  # as `print` calls any object's `write`
    return not is_method or any(package_of(x) not in _BARE and not is_users(x) for x in kind.__mro__)
