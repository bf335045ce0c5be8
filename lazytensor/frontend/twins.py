"""Traces shared between equal copies of a function, such as the ones that a worker gets with each task.

Each copy is a whole object, with its own captured arrays, which its owner may change. Two copies are twins
if they pickle to the same bytes when they are called, and a borrowed trace lasts while neither changes.
"""

from __future__ import annotations

import hashlib
import importlib
import pickle
from types import SimpleNamespace
from typing import Any

import numpy as np

from lazytensor.frontend.arguments import Call, Static
from lazytensor.frontend.bounded import BoundedCache
from lazytensor.frontend.captures import Captures, Snapshot
from lazytensor.frontend.lazy import held_value
from lazytensor.frontend.routine import Routine
from lazytensor.frontend.streams import RandomSource
from lazytensor.frontend.tensor import Tensor
from lazytensor.graph.dtypes import Array

_BYTES_OF_A_NODE = 1000

_lent: BoundedCache[tuple[Routine, Captures]] = BoundedCache(64, 256 << 20)


class Twin:
    """A copy of a function, and a call of it. `key` is None if they cannot be compared with others."""

    def __init__(self, function: Any, call: Call, scalars: tuple[int, ...], pickler: str) -> None:
        self._function = function
        self._arrays: list[Array] = []
        self._tensors: list[Tensor] = []
        digest = hashlib.sha256()
        kinds = [
            x.value if type(x) is Static else key for x, key in zip(call.leaves, call.key[2], strict=True)
        ]
        base = importlib.import_module(pickler).Pickler
        watching = type("Watching", (base,), {"persistent_id": staticmethod(self._note)})
        try:
            watching(SimpleNamespace(write=digest.update), 5).dump((function, call.key[:2], kinds, scalars))
            self.key: bytes | None = digest.digest()
        except Exception:  # from any object's __reduce__; the copy is then simply traced
            self.key = None

    def _note(self, value: Any) -> None:
        if isinstance(value, np.ndarray):
            self._arrays.append(np.asarray(value))
        elif isinstance(value, Tensor):
            if value._view is not None or held_value(value._node) is None:
                raise pickle.PicklingError("it would be evaluated")
            self._tensors.append(value)
        elif isinstance(value, RandomSource):
            raise pickle.PicklingError("each copy of a generator goes on by itself")

    def lend(self, routine: Routine, captures: Captures) -> None:
        if self.key is not None and not routine.renewed:
            weight = sum(x.nbytes for x in self._arrays) + _BYTES_OF_A_NODE * len(routine.recorded.nodes)
            _lent.put(self.key, (routine, captures), weight)

    def borrow(self) -> tuple[Routine, Captures] | None:
        found = _lent.get(self.key)
        if found is None:
            return None
        captures = _Borrowed(*found, self._tensors)
        if captures.change():
            return None
        captures.add_function(self._function)
        for array in self._arrays:
            captures.add_array("an array that it holds", array, Snapshot(array))
        return found[0], captures


class _Borrowed(Captures):
    """What the borrower holds, and also what the lender's trace took from around it."""

    def __init__(self, routine: Routine, lender: Captures, tensors: list[Tensor]) -> None:
        super().__init__()
        self._routine, self._lender = routine, lender
        self._writes = [(tensor, tensor._writes) for tensor in tensors]

    def __bool__(self) -> bool:
        return True

    @property
    def arrays(self) -> list[Array]:
        return [*super().arrays, *self._lender.arrays]

    def rebinding(self) -> str | None:
        if self._routine.is_stale() or any(tensor._writes != writes for tensor, writes in self._writes):
            return "a Tensor that it holds was written to"
        return self._lender.change() or super().rebinding()
