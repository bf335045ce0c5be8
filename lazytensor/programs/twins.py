"""Traces shared between equal copies of a function, such as the ones that a worker gets with each task.

Each copy is a whole object, with its own captured arrays, which its owner may change. Two copies are twins
if they pickle to the same bytes when they are called, and the names in those bytes stand for the same
objects. A borrowed trace lasts while neither changes.
"""

from __future__ import annotations

import hashlib
import importlib
import pickle
import sys
from collections.abc import Callable, Hashable
from enum import Enum
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from lazytensor.bounded_cache import BoundedCache
from lazytensor.graph.dtypes import Array
from lazytensor.graph.nodes import Input
from lazytensor.programs.calls import Call
from lazytensor.programs.routine import Routine
from lazytensor.programs.tracing import Traced
from lazytensor.statics import Identity
from lazytensor.tensor.aliasing import alias_of
from lazytensor.tensor.captures import Captures, Snapshot
from lazytensor.tensor.history import SHARED, history_of
from lazytensor.tensor.lazy import held_value
from lazytensor.tensor.streams import RandomSource
from lazytensor.tensor.tensor import Tensor, held_node, is_scalar, is_weak, write_count

_BYTES_OF_A_NODE = 1000

# By the key of a copy: its routine, and all that must stay as it is for that to be lent.
_lent: BoundedCache[tuple[Routine, list[Captures]]] = BoundedCache(64, 256 << 20)


def shared(function: Any, call: Call, pickler: str, trace: Callable[[], Traced]) -> Traced:
    """A twin's trace for this call, or else the function's own, which later twins may borrow."""
    # The instance of a method is a part of the copy. Other static values compare as they always do.
    pairs = zip(call.leaves, call.kinds, strict=True)
    instances = [leaf.value for leaf, kind in pairs if isinstance(kind, Identity)]
    kinds = tuple([None if isinstance(kind, Identity) else kind for kind in call.kinds])
    try:
        copy = _Contents((function, instances), pickler)
    except Exception:  # from any object's __reduce__, or because the copy cannot be compared
        copy = None
    if copy is None:
        return trace()
    key = (copy.digest, tuple(copy.unwritten), call.nesting, kinds, call.scalars())

    if (found := _lent.get(key)) and not (captures := _Borrowed(*found, copy.tensors)).change():
        captures.add_function(function)
        _watch(captures, copy.arrays)
        return Traced(found[0], captures)
    traced = trace()
    routine = traced.routine
    if not routine.renewed:
        # The routine reads these arrays afresh at each call, and their changes are not a borrower's.
        read = _watch(Captures(), _shared_data(routine))
        weight = sum(x.nbytes for x in copy.arrays) + _BYTES_OF_A_NODE * len(routine.recorded.nodes)
        _lent.put(key, (routine, [traced.captures, read]), weight)
    return traced


def _watch(captures: Captures, arrays: list[Array]) -> Captures:
    for array in arrays:
        captures.add_array("an array that it holds", array, Snapshot(array))
    return captures


def _shared_data(routine: Routine) -> list[Array]:
    inputs = [node for node in routine.recorded.nodes if isinstance(node, Input)]
    return [x.value for x in inputs if x.value is not None and history_of(x).depends_on & SHARED]


class _Contents:
    """What pickling a copy shows: a digest of its bytes, and the objects that were met on the way."""

    def __init__(self, copy: Any, pickler: str) -> None:
        self.arrays: list[Array] = []
        self.tensors: list[Tensor] = []
        self.unwritten: list[Hashable] = []  # what matters, and is not in the bytes
        digest = hashlib.sha256()
        base = importlib.import_module(pickler).Pickler
        watching = type("Watching", (base,), {"persistent_id": staticmethod(self._note)})
        watching(SimpleNamespace(write=digest.update), 5).dump(copy)
        self.digest = digest.digest()

    def _note(self, value: Any) -> None:
        if isinstance(value, np.ndarray):
            self.arrays.append(np.asarray(value))
        elif isinstance(value, Tensor):
            if alias_of(value).root is not value or held_value(held_node(value)) is None:
                raise pickle.PicklingError("it would be evaluated")
            self.tensors.append(value)
            self.unwritten.append((is_weak(value), is_scalar(value)))
        elif isinstance(value, RandomSource):
            raise pickle.PicklingError("each copy of a generator goes on by itself")
        elif isinstance(value, ModuleType):
            self.unwritten.append(Identity(value.__spec__ or value))  # a reload replaces the spec
        elif callable(value) and _has_its_name(value):
            self.unwritten += map(Identity, _definition(value))
        elif _may_hide_state(value):
            raise pickle.PicklingError("equal bytes would not prove it equal")


def _has_its_name(value: Any) -> bool:
    """Whether a pickle may hold only its name, which a later definition can take over."""
    found: Any = sys.modules.get(getattr(value, "__module__", ""))
    for name in getattr(value, "__qualname__", "").split("."):
        found = getattr(found, name, None)
    return found is value


def _definition(value: Any) -> list[Any]:
    """The objects that are replaced when a function or a class is edited."""
    members = [x for kind in value.__mro__ for x in vars(kind).values()] if isinstance(value, type) else []
    parts = [value]
    for each in (value, *members):
        if isinstance(each, FunctionType):
            parts += [each.__code__, *(each.__defaults__ or ()), *(each.__kwdefaults__ or {}).values()]
    return [part for part in parts if part is not None]


def _may_hide_state(value: Any) -> bool:
    """Whether it has attributes, and its class chooses which of them are pickled."""
    hooks = [getattr(type(value), name) for name in ("__getstate__", "__reduce__", "__reduce_ex__")]
    chooses = any(isinstance(x, FunctionType) and not x.__module__.startswith("lazytensor.") for x in hooks)
    return chooses and not isinstance(value, Enum) and bool(getattr(value, "__dict__", None))


class _Borrowed(Captures):
    """What the borrower holds, and also what the lender's trace took from around it."""

    def __init__(self, routine: Routine, lender: list[Captures], tensors: list[Tensor]) -> None:
        super().__init__()
        self._routine, self._lender = routine, lender
        self._writes = [(tensor, write_count(tensor)) for tensor in tensors]

    def __bool__(self) -> bool:
        return True

    @property
    def arrays(self) -> list[Array]:
        return [*super().arrays, *[array for each in self._lender for array in each.arrays]]

    def rebinding(self) -> str | None:
        if self._routine.is_stale() or any(write_count(tensor) != writes for tensor, writes in self._writes):
            return "a Tensor that it holds was written to"
        return next(filter(None, map(Captures.change, self._lender)), None) or super().rebinding()
