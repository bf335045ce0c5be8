"""Where random draws get their keys, and how a compiled call gets new ones.

A stream's keys are evenly spaced, and each draw uses one. A traced function that draws `n` times takes the
first of `n` keys as an input, so no state is carried through its graph, and it draws what it would untraced.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Container, Sequence
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np

from lazytensor import system
from lazytensor.errors import LazyTensorError, UnsupportedError, user_line
from lazytensor.graph import build
from lazytensor.graph.dtypes import Array, DType
from lazytensor.graph.nodes import Input, Node
from lazytensor.tensor.history import UNKNOWN, history_of
from lazytensor.tensor.scopes import Trace, current

KEY: DType = np.dtype(np.uint64)
_SPACING = 0x9E3779B97F4A7C15  # odd, so a stream visits every key before it repeats one
_MOST_STEPS = (
    1 << 40
) + 15  # for a loop with no bound. It is odd, so a nest of them wraps to no small number

_lock = threading.Lock()
system.at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)

# The keys that were taken outside a trace, for `compile` to renew.
_lazy_keys: weakref.WeakKeyDictionary[Node, Share] = weakref.WeakKeyDictionary()
_awaiting_inputs: weakref.WeakSet[Node] = weakref.WeakSet()


class Stream:
    """A sequence of keys, of which `used` are gone. Its `start` is a node where that has no value yet."""

    __slots__ = ("_positions", "_trace", "start", "used")

    def __init__(self, start: int | Node, used: int = 0, *, local: bool = False) -> None:
        """A `local` stream begins anew with each run of the function, step or lane that is being traced."""
        self.start, self.used = start, used
        self._trace = current.scope.trace if local else None
        self._positions = current.scope.positions if local else ()

    def _take(self, count: int) -> int:
        with _lock:
            first = self.used
            self.used = first + count
        return first * _SPACING

    def take(self, count: int) -> Array:
        """Use up `count` keys, and give the first."""
        assert isinstance(self.start, int)
        return np.array((self.start + self._take(count)) % 2**64, KEY)

    def give_back(self, key: Array, count: int) -> None:
        """Undo `take`, unless another thread has drawn since."""
        assert isinstance(self.start, int)
        with _lock:
            if (self.start + (self.used - count) * _SPACING) % 2**64 == int(key):
                self.used -= count

    def record(self, count: int = 1, beside: Sequence[Node] = ()) -> Node:
        """As `take`, but a node, which differs at each call, step and lane. `beside` feed its draw."""
        trace = current.scope.trace
        if trace is not None and trace is not self._trace:
            return _captured(self, trace).record(count)
        positions = [position for position in current.scope.positions if position not in self._positions]
        for position in positions:
            if position in _strides:
                _strides[position].first.setdefault(self, self.used)
        key: Node
        if isinstance(self.start, Node):
            key = build.apply("add", self.start, build.constant(self._take(count) % 2**64, KEY))
        elif trace is not None:
            key = build.constant(self.take(count))
        else:
            key = build.data(self.take(count))
            if not self._positions:
                _lazy_keys[key] = Share(self, count)
                history_of(key)  # which notes when it was made
            if not current.scope.positions and any(history_of(node).depends_on & UNKNOWN for node in beside):
                _awaiting_inputs.add(key)
        for position in sorted(positions, key=lambda position: position not in _strides):
            if position in _strides:
                stride = build.constant(_strides[position].keys.get(self, 0) * _SPACING % 2**64, KEY)
                key = build.apply("add", key, build.apply("multiply", build.cast(position, KEY), stride))
            else:
                key = build.apply("threefry", key, build.cast(position, KEY))
        return key


class Strides:
    """The keys that each step of a Python loop takes from each stream, to draw as it would unrolled."""

    def __init__(self) -> None:
        self.keys: dict[Stream, int] = {}
        self.first: dict[Stream, int] = {}  # how many were used before the step

    def begin(self, step: Node) -> None:
        _strides[step] = self

    def rewind(self) -> bool:
        """Give back the keys of the step that was traced, and tell whether their number was foreseen."""
        foreseen, self.keys = self.keys, {stream: stream.used - used for stream, used in self.first.items()}
        for stream, used in self.first.items():
            stream.used = used
        return foreseen == self.keys

    def finish(self, steps: int | None) -> None:
        for stream, keys in self.keys.items():
            stream.used += keys * (_MOST_STEPS if steps is None else steps)


_strides: weakref.WeakKeyDictionary[Node, Strides] = weakref.WeakKeyDictionary()


class Share(NamedTuple):
    """How many of a stream's keys each call uses."""

    stream: Stream
    keys: int


class RandomSource:
    """What tracing knows of `lt.random.Generator`."""

    __slots__ = ("__weakref__", "_stream")
    _stream: Stream

    @classmethod
    def _of(cls, stream: Stream) -> Self:
        source = cls.__new__(cls)
        source._stream = stream
        return source


def stand_in(key: Input) -> Stream:
    """The stream that a traced function draws from, whose first key is an input."""
    history_of(key)  # which notes the trace that it belongs to
    return Stream(key, local=True)


def _captured(stream: Stream, trace: Trace) -> Stream:
    """What stands for an outer stream in a trace."""
    inner: Stream | None = trace.streams.get(stream)
    if inner is None:
        if trace.repeats_draws:
            inner = Stream(stream.start, stream.used, local=True)
        else:
            inner = stand_in(build.placeholder((), KEY, "rng"))
        trace.streams[stream], inner._positions = inner, ()
    return inner


def renewed_keys(nodes: Sequence[Node], trace: Trace | None) -> dict[Input, Share]:
    """The inputs, other than arguments, that need new keys at each call of a graph.

    Without a trace, they belong to the draws that had no value for want of a placeholder's.
    """
    found: dict[Any, Share] = {}
    if trace is not None and not trace.repeats_draws:
        found = {inner.start: Share(outer, inner.used) for outer, inner in trace.streams.items()}
    elif trace is None and _lazy_keys:
        for user in nodes:
            for key in user.operands:
                if key in _lazy_keys and (key in _awaiting_inputs or history_of(user).depends_on & UNKNOWN):
                    found[key] = _lazy_keys[key]
    return found


def refuse_repeated_draws(nodes: Sequence[Node], inputs: Sequence[Input], renewed: Container[Node]) -> None:
    """A draw made while a graph was defined may be meant as noise or as weights, and only its user knows."""
    if inputs and _lazy_keys:
        start = min(history_of(node).serial for node in inputs)
        for key in nodes:
            if key in _lazy_keys and key not in renewed and history_of(key).serial > start:
                raise LazyTensorError(
                    f"{key.origin}: this draw takes nothing from a placeholder, so every call of the program "
                    "would repeat it. For new numbers at each call, draw in a function under lt.jit. To keep "
                    "these, wrap them in lt.constant, or draw them before the placeholders are made"
                )


def must_record(streams: Sequence[Stream]) -> bool:
    """Whether a call that draws from `streams` cannot run now, because its keys have no value yet."""
    return bool(streams and current.scope.positions) or any(isinstance(s.start, Node) for s in streams)


def is_numpy_generator(value: Any) -> bool:
    """Told by its module, since importing `numpy.random` is slow."""
    return type(value).__module__ in ("numpy.random._generator", "numpy.random.mtrand")


def refuse_numpy_generator(name: str) -> NoReturn:
    raise UnsupportedError(
        f"{user_line()}: argument {name!r} is a NumPy generator, which would draw only once, when the "
        "function is traced. Pass lt.random.default_rng(seed), which draws anew at each call"
    )
