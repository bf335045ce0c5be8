"""Values as unwalked code must see them: with outer state read, and nothing symbolic but Tensors."""

from __future__ import annotations

import collections
import dataclasses
import functools
import inspect
import operator
import threading
from collections.abc import Callable, Mapping
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

import numpy as np

from lazytensor import tree
from lazytensor.capture import blocks, contents, lists, members, packing, records, widening
from lazytensor.capture.arrays import object_parts
from lazytensor.capture.branches import definite
from lazytensor.capture.callables import Kind, is_foreign, is_users, kind_of, package_of
from lazytensor.capture.session import active
from lazytensor.capture.tables import Table, refuse_table
from lazytensor.capture.values import ATOMS, CONSTANTS, UNBOUND, Block, Choice, RunTimeObject
from lazytensor.statics import StaticFunction
from lazytensor.tensor.deferred import exception_like, taken_apart
from lazytensor.tensor.effects import Text
from lazytensor.tensor.scopes import current
from lazytensor.tensor.tensor import Tensor

_ARITHMETIC = frozenset(f"__{x}__" for x in ("add", "sub", "mul", "truediv", "neg", "lt", "float", "bool"))
_HOLDERS = (list, tuple, dict, collections.deque, BaseException)
_LENT = "a library has passed this function a copy, so the write would be lost. Close over the object instead"


class Symbolic:
    """A base for the front end's own objects."""

    def plain(self) -> Any:
        return self


class Handle(Symbolic, RunTimeObject, threading.local):
    """What a host call gives that is no number, such as a file or a string. Each run sets its `value`."""

    def __init__(self, example: Any, is_private: bool = False) -> None:
        self.example = self.value = example
        self.is_private = is_private  # nothing else refers to it
        self.parts: list[tuple[str, Tensor]] = []  # the copies of its attributes that may be written to
        self.held: dict[Any, tuple[Tensor, int]] = {}  # its arrays as last read, and at what depth of loops
        self.counted: Any = None  # the items of a progress bar
        self.is_ahead = False  # a loop has taken all of this iterator's items, and not used them yet
        self.calls_back = False  # it keeps a function of the user's
        self.copied: list[
            tuple[Any, Any, int]
        ] = []  # the places behind its callbacks, their values, and when


def with_handles(function: Callable[..., Any], field: str) -> Callable[..., Any]:
    """`function`, given that field of each Handle in its place."""

    def opened(value: Any) -> Any:
        if type(value) is Handle:
            return getattr(value, field)
        if type(value) is slice:
            return slice(*opened((value.start, value.stop, value.step)))
        if not isinstance(value, _HOLDERS) or (taken := taken_apart(value)) is None:
            return value
        parts = list(map(opened, taken[0]))
        return value if all(map(operator.is_, parts, taken[0])) else taken[1](parts)

    return lambda *args, **kwargs: function(*opened(args), **{key: opened(x) for key, x in kwargs.items()})


class Walked:
    """A user's function, for a library to call back."""

    def __init__(self, function: Callable[..., Any], originals: Mapping[int, Any] | None = None) -> None:
        """By id, `originals` has the containers whose copies the library may pass on."""
        self._originals = {} if originals is None else originals
        self.__wrapped__, self.__name__ = function, getattr(function, "__name__", "function")

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __getattr__(self, name: str) -> Any:
        """As an event's `terminal`."""
        if name.startswith("_"):
            raise AttributeError(name)
        if (session := current.scope.session) is None:
            return getattr(self.__wrapped__, name)
        return Plain().of(session.call(getattr, (self.__wrapped__, name), {}))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if (session := current.scope.session) is None:
            return self.__wrapped__(*map(_unwrapped, args), **kwargs)
        args = tuple([self._originals.get(id(x), _unwrapped(x)) for x in args])
        kwargs = {key: self._originals.get(id(x), x) for key, x in kwargs.items()}

        def lend(part: Any) -> bool:
            is_known = session.is_outer(part) or session.journal.knows(part)
            if not is_known and (isinstance(part, list | dict) or is_users_dataclass(part)):
                session.borrowed[id(part)] = part, _LENT
            return bool(is_known)

        tree.flatten((*args, *kwargs.values()), lend)
        return Plain().of(session.call(self.__wrapped__, session.made(args), kwargs))


def _unwrapped(value: Any) -> Any:
    """A callable object may be handed on as data, as in `args=(model,)`."""
    return value.__wrapped__ if type(value) is Walked else value


def has_operands(value: Any) -> bool:
    """Whether it is an array of the user's objects, whose own code NumPy's arithmetic would run."""
    kinds = set(map(type, value.flat)) if type(value) is np.ndarray and value.dtype == object else ()
    return any(
        is_users(kind) and not _ARITHMETIC.isdisjoint(vars(x)) for kind in kinds for x in kind.__mro__[:-1]
    )


def has_effects(value: Any) -> bool:
    """Whether it is a callable such as `print`, `rng.permutation` or `history.append`."""
    value = value.func if type(value) is functools.partial else value
    if not inspect.isroutine(value):
        return False
    is_bound = isinstance(getattr(value, "__self__", None), list | dict | set | collections.deque)
    return is_bound or kind_of(value) is Kind.HOST


def is_users_dataclass(value: Any) -> bool:
    return dataclasses.is_dataclass(type(value)) and is_users(type(value))


def _is_users_partial(value: Any) -> bool:
    return type(value) is functools.partial and kind_of(value.func) is Kind.WALKED


def _selected(value: Any) -> Any:
    """A Choice among arrays of one type as one array. Anything else stays."""
    options = value.options if type(value := active().present(value)) is Choice else ()
    types = {(x.shape, x.dtype) if isinstance(x, np.ndarray | Tensor) and x.ndim else None for x in options}
    return widening.widest(value) if len(types) == 1 and None not in types else value


class Plain:
    """Of a list that a loop has built, `stacks` makes an array and `packs` what a host call takes.

    With `as_tree`, a dataclass or a named tuple is data even if it can be called, as a model can.
    `keeps` leaves that list as it is, and any Choice. The user's callables that lie less deep in a value
    than `callbacks` are walked when that code calls them.
    """

    def __init__(
        self,
        *,
        stacks: bool = False,
        packs: bool = False,
        keeps: bool = False,
        callbacks: float = 0,
        as_tree: bool = False,
    ) -> None:
        self._packs, self.as_tree = packs, as_tree
        self._session, self._stacks, self._keeps, self._callbacks = active(), stacks, keeps, callbacks
        self.has_tensors = self.has_text = self.has_handles = self.has_packed = False
        self.merged: list[Choice | Block] = []
        self.objects: list[Any] = []  # which that code may look into
        self.functions: list[Any] = []  # the user's, which it may call as they are
        self.foreign: list[Any] = []
        self._known: dict[int, tuple[Any, Any]] = {}  # containers may be shared, or hold themselves
        self._originals: dict[int, Any] = {}  # by the id of a copy

    def of(self, value: Any) -> Any:
        if type(value) in ATOMS:
            return value
        if type(value) is slice and {type(value.start), type(value.stop), type(value.step)} <= ATOMS:
            return value
        self.merged += [value] * (type(value) in (Choice, Block))
        value = self._session.present(value) if self._keeps else definite(value)
        if (kind := type(value)) in (MethodType, BuiltinFunctionType, functools.partial):
            self._meet(value.func if kind is functools.partial else value)
        if kind in (Tensor, Choice, Block):
            self.has_tensors = True
        elif kind is Table and not self._keeps:
            refuse_table("pass this set to another library")
        elif kind is Text:
            self.has_text = True
        elif kind is Handle:
            self.has_handles = True
        elif isinstance(value, Symbolic):
            return value if (found := value.plain()) is value else self.of(self._session.made(found))
        elif kind is np.ndarray:
            items = (item for part in object_parts(value) for item in part.flat)
            self.objects += [value] * (has_operands(value) or any(map(self._is_read_unseen, items)))
        elif self._callbacks > 0 and (has_effects(value) or _is_users_partial(value)):
            return Walked(value, self._originals)
        elif isinstance(value, CONSTANTS):
            pass
        elif self._packs and is_users_dataclass(value):
            return Walked(value)  # a leaf, which no tree copies or reads behind the trace
        elif kind in (FunctionType, MethodType) or self._is_users_callable(value):
            function = value.__func__ if kind is MethodType else value  # a `__getattr__` may give anything
            is_walked = kind_of(function) is Kind.WALKED or isinstance(function, StaticFunction)
            is_operator = any(package_of(base) == "scipy" for base in kind.__mro__)  # SciPy needs all of it
            if is_walked and self._callbacks > 0 and not is_operator:
                return Walked(value, self._originals)
            self.functions += [value] * is_walked
        elif is_foreign(value) and not self._is_tree(value):
            self.foreign.append(value)
        else:
            if id(value) not in self._known:
                self._known[id(value)] = value, value
                self._callbacks -= 1
                self._known[id(value)] = value, (copy := self._container(value))
                self._callbacks += 1
                if type(copy) is kind and copy is not value and not isinstance(copy, tuple):
                    self._originals[id(copy)] = value
            return self._known[id(value)][1]
        return value

    def _is_users_callable(self, value: Any) -> bool:
        return callable(value) and kind_of(value) is Kind.WALKED and not self._is_tree(value)

    def _is_tree(self, value: Any) -> bool:
        return self.as_tree and (isinstance(value, tuple) or is_users_dataclass(value))

    def _is_read_unseen(self, item: Any) -> bool:
        """Whether a library takes numbers from this item of an array, as from a row of ragged lists."""
        return self._session.is_outer(item) and not is_users(type(item))

    def _meet(self, method: Any) -> None:
        """A library's method leads to its object, as in `quad(prior.pdf, 0, 1)`."""
        owner = getattr(method, "__self__", None)
        is_walked = kind_of(method) in (Kind.WALKED, Kind.OURS) or (
            self._callbacks > 0 and has_effects(method)
        )
        if is_walked or not self._session.is_outer(owner):
            return
        self.objects.append(owner)
        if not self._keeps:
            self._session.outer.pin(owner)
        if self._callbacks > 0:
            contents.guard(self._session, owner)

    def restored(self, value: Any, depth: int = 2) -> Any:
        """What that code has given back, with the originals in place of the copies within it."""
        if depth and self._originals and type(value) in (tuple, list) and id(value) not in self._originals:
            parts = [self.restored(x, depth - 1) for x in value]
            return value if all(map(operator.is_, parts, value)) else self._session.made(type(value)(parts))
        return self._originals.get(id(value), value)

    def containers(self) -> list[Any]:
        """Those that it has opened."""
        leaves = set(map(id, self.objects))
        return [value for key, (value, _) in self._known.items() if key not in leaves]

    def _pin_static_fields(self, value: Any, held: dict[str, Any]) -> None:
        fields = dataclasses.fields(value) if self.as_tree else ()
        static = set(map(id, tree.leaves([held.get(x.name) for x in fields if x.metadata.get("static")])))
        outer = self._session.outer
        outer.pin_inputs([x for x in outer.inputs if id(x.tensor) in static])

    def _remade(self, value: Any) -> Any:
        """An exception, a deque or a partial, without the Choices and Blocks that its methods would meet."""
        if (kind := type(value)) is collections.deque:
            parts: Any = tuple(value), {}
        elif kind is functools.partial or isinstance(value, BaseException):
            parts = value.args, value.keywords if kind is functools.partial else vars(value)
        else:
            return value
        (within := Plain(keeps=True)).of(parts)
        self.merged += within.merged
        self.has_handles |= within.has_handles
        if self._keeps or not within.merged:
            return value
        args, kwargs = Plain().of(parts)
        if isinstance(value, BaseException):
            return self._session.made(exception_like(kind, args, kwargs))
        return self._session.made(
            kind(value.func, *args, **kwargs) if kind is functools.partial else kind(args, value.maxlen)
        )

    def _container(self, value: Any) -> Any:
        kind, is_outer = type(value), self._session.is_outer(value)
        if kind is collections.deque and (self._stacks or blocks.has_blocks(value)):
            found = self._container(list(value))
            if type(found) is packing.Packed:
                make, limit = found.make, value.maxlen
                return found._replace(make=lambda parts: kind(make(parts), limit))
            return found if self._stacks else kind(found, value.maxlen)
        if kind is list:
            found = lists.items(value)
            if blocks.has_blocks(found) and not self._keeps:
                if self._packs:
                    self.has_packed = True
                    return packing.packed(found, self.of)
                if self._stacks and (array := blocks.stacked(found)) is not None:
                    return self.of(array)
                found = blocks.expanded(found)
            if self._stacks and Choice in map(type, found):  # a copy will do, and needs no branches
                found = list(map(_selected, found))
            new = found if set(map(type, found)) <= ATOMS else [self.of(item) for item in found]
            return (
                value
                if not is_outer and len(new) == len(value) and all(map(operator.is_, new, value))
                else list(new)
            )
        if kind in records.DICTS:
            pairs = members.pairs(value)
            layout = records.Layout(
                kind, tuple([key for key, _ in pairs]), getattr(value, "default_factory", None)
            )
            old = [item for _, item in pairs]
        elif (isinstance(value, tuple | slice) or dataclasses.is_dataclass(kind)) and (
            opened := records.opened(value)
        ):
            layout, old = opened
            if layout.is_mutable:
                old = [members.attribute(value, name).get() for name in layout.keys]
                self._pin_static_fields(value, dict(zip(layout.keys, old, strict=True)))
        else:
            self.objects.append(value := value if is_outer else self._remade(value))
            return value
        new = [item if item is UNBOUND else self.of(item) for item in old]
        is_same = (
            not is_outer
            and all(map(operator.is_, new, old))
            and (kind not in records.DICTS or layout.keys == tuple(value))
        )
        return value if is_same else layout.build(new)
