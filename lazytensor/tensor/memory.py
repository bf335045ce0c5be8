"""What a Tensor's memory would be like in NumPy: whose it is, and whether it may be written."""

from __future__ import annotations

import weakref
from dataclasses import dataclass
from typing import Any

import numpy as np

from lazytensor.errors import LazyTensorError
from lazytensor.graph.dtypes import Array
from lazytensor.tensor.arrays import fresh


class ReadOnlyError(LazyTensorError, ValueError):
    """A write that is not allowed. NumPy's error for a read-only array is a ValueError."""


class LayoutError(LazyTensorError):
    """A write that shows in a reshape or not, as the memory layout has it."""


class Loan:
    """Memory that a root shares with other libraries. They may write to it, so no node ever holds it."""

    def __init__(self, value: Array) -> None:
        self._seen, self._memory = np.asarray(value, order="C"), fresh(value)
        self._lent: weakref.ref[Array] | None = None

    @property
    def is_open(self) -> bool:
        return self._lent is not None and self._lent() is not None

    def lend(self) -> Array:
        array = None if self._lent is None else self._lent()
        if array is None:
            array = np.asarray(self._memory.data)  # through a buffer, so that all its views keep it alive
            self._lent = weakref.ref(array)
        return array.view()

    def written(self) -> Array | None:
        """A copy of the contents, if their bits have changed since the last question."""
        word = f"u{min(self._memory.itemsize, 8)}"
        if np.array_equal(self._memory.reshape(-1).view(word), self._seen.reshape(-1).view(word)):
            return None
        self._seen = self._memory.copy()
        return self._seen


@dataclass(slots=True)
class Memory:
    """What is known of a root beyond its value. Most have nothing to note, and get none of these."""

    in_c_order: bool = False
    read_only: str | None = None  # why, and what to do
    # By id, the roots that are reshapes of one another, and share memory or not as their layout has it.
    may_alias: weakref.WeakValueDictionary[int, Any] | None = None
    loan: Loan | None = None
    invalidated: str | None = None  # why a write to one of those has left this one's value open
