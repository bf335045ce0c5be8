"""The state of one run of a graph that has effects.

Each effect gets the run's address and a *token*, which counts what the effects before it have given. So a
step whose token is behind the count has been made already: it is a copy, as in a gradient's loop, and gets
the logged result. A negative token has no place in the order, and its step is simply made.
"""

from __future__ import annotations

import array
import ctypes
import itertools
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from lazytensor.errors import InternalError, LazyTensorError

Array = NDArray[Any]

# The words of `lt_run`, in functions/draw.c.j2. Two more follow for each action.
_MADE, _LOGS, _LOG, _CAPACITY, _GROW, _HEADER = range(6)

_grow = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)(
    ("PyMem_RawRealloc", ctypes.pythonapi)
)
_GROW_ADDRESS = ctypes.cast(_grow, ctypes.c_void_p).value or 0
_free = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyMem_RawFree", ctypes.pythonapi))
_runs: weakref.WeakValueDictionary[int, Run] = weakref.WeakValueDictionary()


class Action(Protocol):
    """What an effect does in Python: from its operands to its results."""

    def __call__(self, *operands: Array) -> Sequence[Array]: ...


class Shared(Protocol):
    """State that kernels work on between `take` and `give_back`, and Python the rest of the time."""

    rank: int  # they are taken in this order, since each has a lock

    def take(self, words: Any) -> Any:
        """Put the addresses that its actions need among these words, two for each slot."""

    def give_back(self, taken: Any) -> None: ...


class Run:
    """A context manager around the run. With `logs`, its results can be replayed for as long as it lives."""

    def __init__(
        self,
        actions: Sequence[Action],
        shared: Sequence[Shared],
        locks: Sequence[Any],
        endings: Sequence[Callable[[], None]],
        logs: bool,
    ) -> None:
        self._endings = endings
        self._actions, self._shared, self._locks, self._logs = actions, shared, locks, logs
        self._words = array.array("q", [0, logs, 0, 0, _GROW_ADDRESS, *[0, 0] * len(actions)])
        self._log: dict[int, Array] = {}
        self._waiting: dict[int, list[Array]] = {}
        self._tickets = itertools.count()
        self._taken: list[tuple[Shared, Any]] = []
        self._slots = memoryview(self._words)[_HEADER:]
        address = self._words.buffer_info()[0]
        self.operand = np.array(address, np.int64)
        _runs[address] = self
        if logs:
            weakref.finalize(self, lambda words: _free(words[_LOG]), self._words).atexit = False

    def __enter__(self) -> Self:
        self._words[_MADE] = 0
        for lock in self._locks:
            lock.acquire()
        try:
            if self._shared:
                self._take()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error: object) -> None:
        if self._taken:
            self._give_back()
        for lock in self._locks:
            lock.release()
        for end in self._endings:
            end()

    def _take(self) -> None:
        for shared in self._shared:
            self._taken.append((shared, shared.take(self._slots)))

    def _give_back(self) -> None:
        while self._taken:
            shared, taken = self._taken.pop()
            shared.give_back(taken)

    def held(self) -> Array:
        """The address, in an array that keeps the run alive."""
        self.__array_interface__ = self.operand.__array_interface__
        return np.asarray(self)

    def step(self, token: int, operands: Sequence[Array], slot: int, part: int) -> Array:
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
            self._words[_MADE] = token + 1
            if self._logs and result is not _NOTHING:
                self._log[token] = result = np.array(result)
        return result

    def _made(self, action: Action, operands: Sequence[Array]) -> Sequence[Array]:
        self._give_back()
        results = action(*operands)
        self._take()
        return results

    def drawn(self, token: int, operands: Sequence[Array], slot: int) -> Array:
        """What `lt_draw` does, with the same log, since a run may be replayed on the other backend."""
        words, action = self._words, self._actions[slot]
        result = np.empty(*action.core)  # type: ignore[attr-defined]
        end = token + result.size
        if token < words[_MADE]:
            if end > words[_CAPACITY]:
                raise InternalError("a draw was about to be made twice")
            ctypes.memmove(result.ctypes.data, words[_LOG] + 8 * token, result.nbytes)
            return result
        [result[...]] = self._made(action, operands)
        words[_MADE] = end
        if self._logs:
            if end > words[_CAPACITY]:
                if not (log := _grow(words[_LOG], 16 * end)):
                    raise MemoryError("cannot keep the draws that the gradient needs")
                words[_LOG], words[_CAPACITY] = log, 2 * end
            ctypes.memmove(words[_LOG] + 8 * token, result.ctypes.data, result.nbytes)
        return result

    def __reduce__(self) -> NoReturn:
        raise LazyTensorError("this holds the results of host calls or draws, which cannot be pickled")


_NOTHING = np.array(False)


def run_at(address: int) -> Run:
    return _runs[address]
