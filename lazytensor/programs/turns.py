"""Threads take turns at calls that read something before the run and store all of it afterwards.

A run is long beside Python's own `n += 1`, so without turns most such calls would undo one another.
"""

from __future__ import annotations

import _thread
import contextlib
import threading
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from lazytensor import system
from lazytensor.graph.control import Loop, Result
from lazytensor.graph.nodes import Input, Node
from lazytensor.transforms.accesses import overwritten

other_threads = _thread._count


class _Turns:
    def __init__(self) -> None:
        self._reset()
        system.at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._holders: dict[Hashable, int] = {}
        self._changed = threading.Condition()
        self.ended = 0

    @contextlib.contextmanager
    def taken(self, keys: Sequence[Hashable], since: int) -> Iterator[bool]:
        """This gives whether a turn has ended since `ended` was `since`, so that state must be read again."""
        me, holders = threading.get_ident(), self._holders
        with self._changed:
            if me not in holders.values():  # a call within a call must not wait, or two could for ever
                self._changed.wait_for(lambda: holders.keys().isdisjoint(keys))
            own = dict.fromkeys([key for key in keys if key not in holders], me)
            holders.update(own)
        try:
            yield self.ended != since
        finally:
            with self._changed:
                for key in own:
                    del holders[key]
                self.ended += 1
                self._changed.notify_all()


at_state, _at_arrays = _Turns(), _Turns()  # a call takes them in this order


def at_arrays(arrays: Iterable[Any]) -> contextlib.AbstractContextManager[Any]:
    """A turn at each. Views that start at one element count as one array."""
    addresses = [x.ctypes.data for x in arrays if isinstance(x, np.ndarray)] if other_threads() else []
    return _at_arrays.taken(addresses, 0) if addresses else contextlib.nullcontext()


def is_in_place(last: Node, is_dense: bool) -> bool:
    """Whether kernels store only the elements that Python would, given an array's `last` version."""
    node: Node | None = last
    while node is not None and not isinstance(node, Input):
        if (
            isinstance(node, Result)
            and isinstance(loop := node.operands[0], Loop)
            and not (is_dense and is_in_place(loop.body.outputs[node.position], is_dense))
        ):
            return False
        node = overwritten(node)
    return node is not None
