"""The trials of host calls, standing in for the first run's own calls, which would repeat their effects.

While the run makes the same calls in the same order, each trial was the call that Python would have made.
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Hashable
from types import FunctionType, MethodType
from typing import Any, NamedTuple

import numpy as np

from lazytensor import tree
from lazytensor.capture.journal import Cell
from lazytensor.capture.values import is_same
from lazytensor.errors import LazyTensorError


class Trial(NamedTuple):
    key: Hashable  # None if it cannot stand in
    undo: Callable[[], None]  # what later trials needed of it
    before: Any = None  # its arguments
    after: Any = None
    result: Any = None
    redo: Callable[[], bool] = bool  # what was undone at once, if that is possible
    is_read: bool = False  # of an attribute or an item, which changes nothing
    loss: str = ""  # the error, if it has used up an item and the run does not replay it
    is_harmless: bool = False  # it has left nothing to undo
    is_last: bool = False  # later trials have not seen what `redo` changes


class Replay:
    """It holds trials from the tracing of a call until the end of that call."""

    def __init__(self) -> None:
        self._waiting: collections.deque[Trial] = collections.deque()
        self.add = self._waiting.append
        self.keys: set[Hashable] = set()  # of the calls that the last attempt has traced

    def withdraw(self, result: Any) -> None:
        """Have the run itself make the call that gave this."""
        for position in reversed(range(len(self._waiting))):
            if self._waiting[position].result is result and not self._waiting[position].loss:
                del self._waiting[position]

    def around(self, function: Callable[..., Any], key: Hashable) -> Callable[..., Any]:
        """`function` as the runs call it. Any other call may change what the later ones would give."""
        waiting = self._waiting
        self.keys.add(key)

        def call(*args: Any, **kwargs: Any) -> Any:
            if waiting:
                while len(waiting) > 1 and waiting[0].key != key and self._may_skip(waiting[0]):
                    waiting.popleft()
                trial = waiting[0]
                if trial.key == key and _are_equal(trial.before, (args, kwargs)) and trial.redo():
                    waiting.popleft()
                    for own, left in zip(*map(tree.leaves, ((args, kwargs), trial.after)), strict=True):
                        if type(own) is np.ndarray and own.tobytes() != left.tobytes():
                            own[...] = left
                    if trial.is_last:
                        self.end()
                    return trial.result
                self.end()
            return function(*args, **kwargs)

        return call

    def _may_skip(self, trial: Trial) -> bool:
        """A read may be in a branch that this run has not taken, and a later attempt may try a call anew."""
        return trial.is_read or (trial.is_harmless and trial.key not in self.keys)

    def end(self) -> None:
        losses = [trial.loss for trial in self._waiting if trial.loss]
        while self._waiting:
            self._waiting.pop().undo()
        if losses:
            raise LazyTensorError(losses[0])

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        if self._waiting:
            self.end()


def watching(function: Callable[..., Any], seen: list[Any]) -> Callable[..., Any]:
    """`function` for a trial. `seen` gets its arguments as they were before the call, and after it."""

    def call(*args: Any, **kwargs: Any) -> Any:
        seen.append(copied((args, kwargs)))
        result = function(*args, **kwargs)
        seen.append(copied((args, kwargs)))
        return result

    return call


def copied(given: Any) -> Any:
    return tree.map(lambda x: x.copy() if type(x) is np.ndarray else x, given)


def _held(function: FunctionType) -> Any:
    return [Cell(x).get() for x in function.__closure__ or ()], function.__defaults__, function.__kwdefaults__


def _are_equal(first: Any, second: Any, depth: int = 0) -> bool:
    def is_equal(a: Any, b: Any) -> bool:
        if type(a) is type(b) is FunctionType and a is not b:  # each run makes the trace's closures again
            return a.__code__ is b.__code__ and depth < 3 and _are_equal(_held(a), _held(b), depth + 1)
        if type(a) is type(b) is MethodType:
            return bool(a == b)
        if type(a) is type(b) is np.ndarray:
            return bool((a.shape, a.dtype, a.tobytes()) == (b.shape, b.dtype, b.tobytes()))
        return is_same(a, b)

    (ours, structure), (theirs, other) = tree.flatten(first), tree.flatten(second)
    return structure == other and all(map(is_equal, ours, theirs))
