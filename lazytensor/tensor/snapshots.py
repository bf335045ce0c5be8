"""The contents of an array at one moment, to see later whether it has changed."""

from __future__ import annotations

import weakref

import numpy as np

from lazytensor.graph import build
from lazytensor.graph.dtypes import Array, supported
from lazytensor.graph.nodes import Constant


class Snapshot:
    """The contents of an array at one moment."""

    __slots__ = ("__weakref__", "contents", "dtype", "shape")

    def __init__(self, array: Array) -> None:
        self.shape, self.dtype, self.contents = array.shape, array.dtype, array.tobytes()

    def matches(self, array: Array) -> bool:
        """Whether `array` has these very bits, so that a NaN equals itself and the two zeros differ."""
        if array.shape != self.shape or array.dtype != self.dtype:
            return False
        if array.flags.c_contiguous and self.dtype.kind in "biufc":
            return self.contents.startswith(array.data)  # one memcmp, and no copy
        return self.contents == array.tobytes()

    def constant(self) -> Constant:
        dtype = supported(self.dtype)
        value = np.frombuffer(self.contents, self.dtype).reshape(self.shape)
        return Constant((), self.shape, dtype, value) if self.dtype.isnative else build.constant(value)


_snapshots: weakref.WeakValueDictionary[int, Snapshot] = weakref.WeakValueDictionary()


def snapshot_of(array: Array) -> Snapshot:
    """A snapshot of `array`, shared with other traces, so that a large table is copied only once."""
    snapshot = _snapshots.get(id(array))
    if snapshot is None or not snapshot.matches(array):
        snapshot = _snapshots[id(array)] = Snapshot(array)
    return snapshot
