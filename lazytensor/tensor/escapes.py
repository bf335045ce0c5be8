"""Values that leave as Python or NumPy numbers, and the numbers that enter later and may be made of them.

Nothing can follow a Python float. So a number that enters after a variable's value left is under suspicion,
unless it is written in the source or the user's code held it already.
"""

from __future__ import annotations

import collections
import functools
import inspect
import math
import sys
import weakref
import zlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from types import FrameType
from typing import Any

import numpy as np

from lazytensor.errors import Origin, user_line
from lazytensor.graph import build
from lazytensor.graph.dtypes import Array, is_inexact
from lazytensor.graph.graph import Graph
from lazytensor.graph.nodes import Node
from lazytensor.tensor import kept
from lazytensor.tensor.arrays import fresh
from lazytensor.tensor.history import (
    SHARED,
    UNKNOWN,
    Cell,
    EnteredValue,
    Escape,
    Sources,
    Variable,
    history_of,
    next_serial,
    sources_of,
)

_MAX_HASHED_BYTES = 1 << 16
_MAX_SUMMED_BYTES = 1 << 30
_MAX_ITEMS = 64
_MAX_REPLAYED_BYTES = 16 << 20
_NUMBERS = (float, complex, np.inexact, np.ndarray)


class _Large:
    """An array too large to hash at every read. It is summed when first seen, and again only if in doubt."""

    def __init__(self, array: Array) -> None:
        at = id(array)
        self._array = weakref.ref(array, lambda _: _large.pop(at, None))
        self._checksum = zlib.crc32(array.ravel("K").data)

    def is_unchanged(self) -> bool:
        array = self._array()
        return array is not None and zlib.crc32(array.ravel("K").data) == self._checksum


class _Replay:
    """A NumPy result of a transform that closes over variables, and how to record it if it comes back."""

    def __init__(self, result: Any, record: Callable[[], Node]) -> None:
        self._result = weakref.ref(result) if isinstance(result, np.ndarray) else lambda: result
        self._value, self._record = np.array(result), record
        self._cell: Cell | None = None

    def node_for(self, value: Any) -> Node | None:
        result = self._result()
        if result is None or result is not value:
            return None
        if result.shape != self._value.shape or result.tobytes() != self._value.tobytes():
            return None
        node = build.apply("copy", self._record())
        self._cell = kept.cell_for(node)
        kept.remember(node, self._value)
        return None if history_of(node).depends_on & SHARED else node


_escapes: weakref.WeakSet[Escape] = weakref.WeakSet()
_replays: weakref.WeakValueDictionary[int, _Replay] = weakref.WeakValueDictionary()
_large: dict[int, _Large] = {}
# By horizon, the escapes of values that came from more variables than their Sources list.
_unlisted: list[tuple[int, Escape]] = []


def note_escape(node: Node) -> None:
    """Note that Python or NumPy gets the value of `node`."""
    if is_inexact(node.dtype):
        _note(sources_of([node])[0], history_of(node).variable, bool(node.shape))


def _note(sources: Sources, own: Variable | None = None, is_array: bool = True) -> None:
    variables = [variable for variable in sources.living() if variable.escape is None]
    is_further = sources.horizon > (_unlisted[-1][0] if _unlisted else 0)
    looks_around = bool(variables or is_array or is_further)
    variables += [own] if own is not None and own.escape is None else []
    if variables or is_further:
        line = user_line()
        escape = Escape(line, next_serial(), frozenset(_numbers_around(line) if looks_around else ()))
        _escapes.add(escape)
        for variable in variables:
            variable.escape = escape
        if is_further:
            _unlisted[:] = [(sources.horizon, escape)]


def captured_by(graph: Graph, before: float = math.inf) -> Sources | None:
    """The lazy arrays, made `before` a serial, that a gradient could reach from the graph's outputs."""
    unknown = {history_of(node).variable for node in graph.nodes if history_of(node).depends_on & UNKNOWN}
    found = sources_of(graph.outputs)
    variables = [variable for sources in found for variable in sources.living()]
    variables += [own for node in graph.outputs if (own := history_of(node).variable)]
    listed = tuple(
        [
            weakref.ref(variable)
            for variable in dict.fromkeys(variables)
            if variable not in unknown and variable.serial < before
        ]
    )
    return Sources(listed, max(sources.horizon for sources in found)) if listed else None


def note_results(
    captured: Sources,
    results: Sequence[Any],
    arguments: Sequence[Array],
    record: Callable[[list[Node]], Sequence[Node]] | None,
) -> None:
    """Note the NumPy `results` of a call. `record` gives their nodes, from nodes for its `arguments`."""
    if not any(is_inexact(result.dtype) for result in results):
        return
    if record is None or sum(x.nbytes for x in (*arguments, *results)) > _MAX_REPLAYED_BYTES:
        return _note(captured)
    leaves = [entered(build.data(fresh(array)), array) for array in arguments]
    _note(captured)
    escapes = {variable.escape for variable in captured.living()}
    recorded = functools.cache(lambda: record(leaves))
    for position, result in enumerate(results):
        replay = _replays[id(result)] = _Replay(
            result, functools.partial(lambda at: recorded()[at], position)
        )
        for escape in filter(None, escapes):
            escape.replays = escape.replays or collections.deque(maxlen=8)
            escape.replays.append(replay)


def replayed(value: Any) -> Node | None:
    """The operations behind `value`, if it is one of those results, and unchanged."""
    replay = _replays.get(id(value)) if _replays else None
    return None if replay is None else replay.node_for(value)


def escape_of(variable: Variable) -> Escape | None:
    return variable.escape or next((e for horizon, e in _unlisted if variable.serial <= horizon), None)


def predates(key: Hashable, escape: Escape) -> bool:
    """Whether the number or array with this key existed by then, with the same value."""
    return key is not None and key in escape.known and (not isinstance(key, _Large) or key.is_unchanged())


def entered(node: Node, value: Any) -> Node:
    """The new `node`, with a note that it holds the user's `value`, or numbers made of it."""
    is_whole = isinstance(value, int) or (
        isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biu"
    )
    if is_inexact(node.dtype) and not is_whole and not (_escapes and _is_literal(value)):
        entry = EnteredValue(next_serial(), node.origin, _key(value) if _escapes else None)
        history_of(node).entries += (entry,)
    return node


def _key(value: Any, is_held: bool = False) -> Hashable:
    """What tells a number or array from others. `is_held` if it was found in the user's variables."""
    if isinstance(value, float | complex | np.inexact):
        return id(value), value  # an equal number may have come from anywhere
    if not isinstance(value, np.ndarray):
        return None
    owner = value.base if isinstance(value.base, np.ndarray) else value
    if type(owner) is not np.ndarray or owner.dtype.kind not in "fc" or owner.nbytes > _MAX_SUMMED_BYTES:
        return None
    if owner.nbytes <= _MAX_HASHED_BYTES:
        return id(owner), hash(owner.tobytes())
    if is_held and id(owner) not in _large:
        _large[id(owner)] = _Large(owner)
    return _large.get(id(owner))


def _frames(line: Origin | None) -> Iterator[FrameType]:
    """The frames from here to the user's."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        yield frame
        frame = None if line is None or frame.f_code.co_filename == line[0] else frame.f_back


def _is_literal(value: Any) -> bool:
    """Whether it is the very object that the source spells out, or has no slope, or is a list of those."""
    if isinstance(value, list | tuple):
        return len(value) <= _MAX_ITEMS and all(isinstance(x, int) or _is_literal(x) for x in value)
    if isinstance(value, float) and not math.isfinite(value):
        return True
    if type(value) in (float, complex):
        for frame in _frames(user_line()):
            for constant in frame.f_code.co_consts:
                if constant is value or (type(constant) is tuple and any(x is value for x in constant)):
                    return True
    return False


def _numbers_around(line: Origin | None) -> Iterator[Hashable]:
    """The keys of the numbers and arrays in the user's variables, and in small containers there."""
    # Holding this function's own frame would make a cycle, which would keep the callers' arrays alive.
    (frame,) = collections.deque(_frames(line), maxlen=1)
    code, local = frame.f_code, frame.f_locals
    variables = [*frame.f_globals.items(), *local.items()]
    # Before Python 3.13 that is a copy, which the frame keeps, and with it arrays that the user deletes.
    if (
        code.co_flags & inspect.CO_OPTIMIZED
        and type(local) is dict
        and not {"locals", "vars"} & {*code.co_names}
    ):
        local.clear()
    for name, value in variables:
        if issubclass(kind := type(value), _NUMBERS):
            yield _key(value, is_held=True)
        elif kind in (list, tuple, dict) and len(value) <= _MAX_ITEMS and name != "__builtins__":
            items = list(value.values() if kind is dict else value)
            yield from [_key(item, is_held=True) for item in items if issubclass(type(item), _NUMBERS)]
