"""The state of one run of a graph that has effects.

Each effect gets the run's address and a *token*, which counts what the effects before it have given. So a
step whose token is behind the count has been made already: it is a copy, as in a gradient's loop, and gets
the logged result. A negative token has no place in the order, and its step is simply made.
"""

from __future__ import annotations

import ctypes
import itertools
import weakref
from collections.abc import Sequence
from typing import Any, NoReturn, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from lazytensor.errors import InternalError, LazyTensorError

Array = NDArray[Any]

# The words of `lt_run`, in functions/draw.c.j2. Two more follow for each action.
_MADE, _LOGS, _LOG, _CAPACITY, _GROW, _HEADER = range(6)

_GROW_ADDRESS = ctypes.cast(ctypes.pythonapi.PyMem_RawRealloc, ctypes.c_void_p).value or 0
_free = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyMem_RawFree", ctypes.pythonapi))
_runs: weakref.WeakValueDictionary[int, Run] = weakref.WeakValueDictionary()


class Action(Protocol):
    """What an effect does in Python: from its operands to its results."""

    def __call__(self, *operands: Array) -> Sequence[Array]: ...


class Shared(Protocol):
    """State that kernels work on between `take` and `give_back`, and Python the rest of the time."""

    def take(self, words: Any) -> None:
        """Put the addresses that its actions need among these words, two for each slot."""

    def give_back(self) -> None: ...


class Run:
    """A context manager around the run. With `logs`, its results can be replayed for as long as it lives."""

    def __init__(self, actions: Sequence[Action], shared: Sequence[Shared], logs: bool) -> None:
        self._actions, self._shared, self._logs = actions, shared, logs
        self._words = (ctypes.c_int64 * (_HEADER + 2 * len(actions)))(0, logs, 0, 0, _GROW_ADDRESS)
        self._log: dict[int, Array] = {}
        self._waiting: dict[int, list[Array]] = {}
        self._tickets = itertools.count()
        self._taken: list[Shared] = []
        self.address = ctypes.addressof(self._words)
        _runs[self.address] = self
        if logs:
            weakref.finalize(self, lambda words: _free(words[_LOG]), self._words)

    def __enter__(self) -> Self:
        if self._shared:
            words = memoryview(self._words).cast("B").cast("q")[_HEADER:]
            try:
                for shared in self._shared:
                    shared.take(words)
                    self._taken.append(shared)
            except BaseException:
                self.__exit__()
                raise
        return self

    def __exit__(self, *error: object) -> None:
        while self._taken:
            self._taken.pop().give_back()

    def held(self) -> Array:
        """The address, in an array that keeps the run alive."""
        self._cell = np.array(self.address, np.int64)
        self.__array_interface__ = self._cell.__array_interface__
        return np.asarray(self)

    def step(self, token: int, operands: Sequence[Array], slot: int, part: int, span: int) -> Array:
        """Part 0 of an action makes it. With several results, that gives a ticket for the other parts."""
        if 0 <= token < self._words[_MADE]:
            if not self._logs:
                raise InternalError("an effect was about to be made twice")
            return self._log.get(token, _NOTHING)
        if part:
            waiting = self._waiting[ticket := int(operands[0])]
            result = waiting.pop(0)
            if not waiting:
                del self._waiting[ticket]
        else:
            results = self._made(self._actions[slot], operands)
            result = results[0] if results else _NOTHING
            if len(results) > 1:
                self._waiting[ticket := next(self._tickets)] = list(results)
                result = np.array(ticket, np.int64)
        if token >= 0:
            self._words[_MADE] = token + span
            if self._logs and result is not _NOTHING:
                self._log[token] = result = np.array(result)
        return result

    def _made(self, action: Action, operands: Sequence[Array]) -> Sequence[Array]:
        if not self._taken:
            return action(*operands)
        self.__exit__()
        results = action(*operands)
        self.__enter__()
        return results

    def __reduce__(self) -> NoReturn:
        raise LazyTensorError("this holds the results of host calls or draws, which cannot be pickled")


_NOTHING = np.array(False)


def run_at(address: int) -> Run:
    return _runs[address]
