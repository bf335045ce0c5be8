"""What a thread is doing with new operations, as one stack of scopes. `current.scope` is the innermost."""

from __future__ import annotations

import itertools
import threading
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from lazytensor.graph.dtypes import Array
from lazytensor.graph.nodes import Node
from lazytensor.tensor.attempts import Attempts
from lazytensor.tensor.snapshots import Snapshot, snapshot_of

Kind = Literal[
    "root",
    "trace",  # a function runs on placeholders
    "capture",  # the Python front end walks a function, or the bodies of a loop outside any trace
    "unwalked",  # a function with no source runs as it is
    "loop",  # one call of a loop or of `cond`, around its bodies or branches
    "body",
    "branch",
    "vmap",
    "rule",  # the fwd and bwd of a custom_vjp
    "private",  # a call that may write only to the Tensors that it makes
    "recording",  # a `with lt.Graph()` block
    "internal",  # the package makes nodes of its own, and runs none of the user's code
]

moments = itertools.count(1)  # orders the beginnings of scopes and the births of Tensors


@dataclass(slots=True, eq=False)
class Scope:
    """A block of the running program, pushed by `with`. It inherits the fields after `owner`."""

    parent: Scope | None
    kind: Kind
    start: int  # the moment at which it began
    owner: Any = None  # what pushed it, for those who look for their own scopes in the stack

    trace: Trace | None = None
    in_body: bool = False  # body parameters may be used, perhaps with no trace around them
    pinned: bool = False  # no chain evaluates itself, however long
    floats_are_data: bool = False  # the body belongs to a lazy graph, in which a new float compiles nothing
    writable_from: int = 0  # the Tensors born before this moment are not the running function's to write
    # The step of each loop body and the lane of each vmap being traced, outermost first, as int64 scalars.
    positions: tuple[Node, ...] = ()
    attempts: Attempts | None = None
    session: Any = None  # the front end's, which is told of each write
    recorders: tuple[Callable[[Any], None], ...] = ()  # each is told of every Tensor that gets a node

    effects: Any = field(default=None, init=False)  # not inherited: see `ordering.py`

    def __enter__(self) -> Self:
        current.scope = self
        return self

    def __exit__(self, *error: object) -> None:
        current.scope = self.parent or _ROOT

    @property
    def is_traced(self) -> bool:
        """Whether the running code is traced, as a function or as a body."""
        return self.trace is not None or self.in_body

    @property
    def keeps_history(self) -> bool:
        return self.trace is not None or self.pinned or bool(self.recorders)


_ROOT = Scope(None, "root", 0)


class _Current(threading.local):
    scope = _ROOT


current = _Current()


def stack() -> Iterator[Scope]:
    """This thread's scopes, innermost first."""
    scope: Scope | None = current.scope
    while scope is not None:
        yield scope
        scope = scope.parent


def child(kind: Kind, owner: Any = None, **changes: Any) -> Scope:
    """A scope that is like the current one but for `changes`."""
    return replace(
        current.scope, parent=current.scope, kind=kind, start=next(moments), owner=owner, **changes
    )


def outside() -> Scope:
    """For code that is to run as if nothing were being traced."""
    return Scope(current.scope, "root", next(moments))


def private() -> Scope:
    return child("private", writable_from=next(moments))


def tracing(trace: Trace) -> Scope:
    return child("trace", trace=trace, recorders=(), positions=(), writable_from=trace.start, session=None)


def body(kind: Kind, position: Node | None = None) -> Scope:
    """A scope for body parameters. `position` is its step or lane, if it runs more than once."""
    scope = child(kind, in_body=True, pinned=True, recorders=())
    if kind == "rule":  # the journal carries the writes of any other
        scope.writable_from = next(moments)
    scope.positions += () if position is None else (position,)
    return scope


def start_recording(record: Callable[[Any], None]) -> None:
    current.scope = child("recording", record, recorders=(*current.scope.recorders, record))


def stop_recording(record: Callable[[Any], None]) -> None:
    """Blocks in generators and coroutines may end out of order, so this one need not be the innermost."""
    scopes = list(stack())
    depth = [scope.owner for scope in scopes].index(record)
    ended = scopes[depth]
    for scope in scopes[:depth]:
        scope.recorders = tuple([other for other in scope.recorders if other is not ended.owner])
        scope.parent = ended.parent if scope.parent is ended else scope.parent
    if depth == 0:
        ended.__exit__()


class Trace:
    """One run of a function on unknown values, and what it took from outside. It outlives its scope."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.finished = False
        self.start = next(moments)
        self.tensors: dict[int, Any] = {}  # the outer Tensors that it has used, by id
        self.repeats_draws = False  # each call draws the same numbers, and no generator advances
        self.streams: dict[Any, Any] = {}  # what stands for each outer Stream that it draws from
        self._arrays: list[tuple[Callable[[], Array | None], Snapshot]] = []

    def watch_array(self, array: Array) -> Snapshot:
        snapshot = snapshot_of(array)
        # Nobody can change an array that has died with the trace, unless it was a view of another.
        self._arrays.append((weakref.ref(array) if array.base is None else lambda: array, snapshot))
        return snapshot

    def arrays(self) -> list[tuple[Array, Snapshot]]:
        """The arrays that have become constants of the graph, and are still there to be changed."""
        return [(array, snapshot) for fetch, snapshot in self._arrays if (array := fetch()) is not None]

    def finish(self) -> None:
        self.finished, self.streams, self.tensors, self._arrays = True, {}, {}, []
