"""What a Tensor's memory would be like in NumPy: whose it is, and whether it may be written."""

from __future__ import annotations

import weakref
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from lazytensor.errors import LazyTensorError
from lazytensor.frontend.lenses import Lens

if TYPE_CHECKING:
    from lazytensor.frontend.tensor import Tensor


class ReadOnlyError(LazyTensorError, ValueError):
    """A write that is not allowed. NumPy's error for a read-only array is a ValueError."""


class View(NamedTuple):
    """What the `lenses` show of `root`, which is no view itself."""

    root: Tensor
    lenses: tuple[Lens, ...]


@dataclass(slots=True)
class Memory:
    """What is known of a root beyond its value. Most have nothing to note, and get none of these."""

    in_c_order: bool = False
    read_only: str | None = None  # why, and what to do
    # By id, the roots that are reshapes of one another, and share memory or not as their layout has it.
    kin: weakref.WeakValueDictionary[int, Tensor] | None = None
    spoiled: str | None = None  # why a write to one of those has left this one's value open
