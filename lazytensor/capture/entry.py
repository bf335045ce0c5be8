"""How the transforms use the front end."""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from types import TracebackType
from typing import Any, TypeVar

import numpy as np

from lazytensor import tree
from lazytensor.capture import (
    attributes,
    calls,
    distinctness,
    loans,
    memos,
    raising,
    rules,
    stores,
    unread,
    unwalked,
    widening,
    write_through,
)
from lazytensor.capture.aliases import MissedWriteError
from lazytensor.capture.branches import Undecided, definite, distributed
from lazytensor.capture.callables import Kind, kind_of
from lazytensor.capture.definitions import is_line
from lazytensor.capture.generators import Generator
from lazytensor.capture.guards import Lessons
from lazytensor.capture.lost_writes import Awaited
from lazytensor.capture.merges import Hint, Hints
from lazytensor.capture.outer import Outer
from lazytensor.capture.plain import Plain
from lazytensor.capture.replay import Replay
from lazytensor.capture.session import Session, Walker, active
from lazytensor.capture.values import Choice, Restart, Unreachable, is_number, is_same
from lazytensor.errors import InternalError, LazyTensorError, Refusal, user_line
from lazytensor.graph.nodes import Node
from lazytensor.tensor import effects, ordering, scopes
from lazytensor.tensor.history import history_of
from lazytensor.tensor.memory import LayoutError
from lazytensor.tensor.tensor import Tensor, node_of

__all__ = [
    "Attempt",
    "call",
    "call_apart",
    "call_held",
    "call_plainly",
    "call_to_derive",
    "check_aliases",
    "differentiable",
    "held",
    "retried",
    "rules",
    "run",
    "settle",
]

T = TypeVar("T")
_WALKER = Walker(calls.call, Generator, write_through.pass_on, write_through.assign_twins)
_MAX_RESTARTS = 1000
_RECURSION_LIMIT = 7000  # about 300 of the user's calls, which fit in a stack of 1 MiB


class Attempt:
    """What one try at tracing a function shares with the next."""

    def __init__(self, lessons: Lessons, awaited: Awaited | None = None) -> None:
        self.lessons, self._awaited = lessons, awaited
        self.hints: Hints = defaultdict(Hint)
        self.trials: dict[Any, Any] = {}
        self.afterwards, self.replay = contextlib.ExitStack(), Replay()

    @contextlib.contextmanager
    def session(self, start: int, statics: int = 0, *, at_once: bool = False) -> Iterator[Session]:
        session = Session(Outer(self.lessons, statics, start, at_once), self.hints, start, _WALKER)
        session.trials, session.afterwards, session.replay = self.trials, self.afterwards, self.replay
        self.replay.keys.clear()
        if self._awaited:
            session.is_repeat, session.known_failure = True, self._awaited.message
            session.handlers.append((self._awaited.kind,))
        with scopes.child("capture", session=session):
            try:
                try:
                    yield session
                except Exception as error:
                    _learn(session, error)
                    raise
            except Restart:
                session.check_repeat()
                raise
            finally:
                for states in reversed(session.drawn) if type(sys.exception()) is Restart else ():
                    states.restore()
                session.ambient.restore()


def _learn(session: Session, error: Exception) -> None:
    """Start again if the error may come of a value that need not have been left until run time."""
    if error is session.raised or isinstance(error, MissedWriteError):
        return
    if isinstance(error, LayoutError) and not session.lessons.needs_layout:
        session.lessons.needs_layout = True
        raise Restart
    outer, leaves = session.outer, getattr(error, "unknown", None) or ()
    data = [leaf for leaf in leaves if not history_of(leaf).is_body_parameter]
    blamed = [x for x in outer.inputs if x.node in data]
    if len(blamed) == len(data):
        if not blamed:
            session.trials.setdefault(Refusal, error)
        outer.pin_inputs(
            blamed or [x for x in outer.inputs if x.node.dtype.kind in "iu" and not x.node.shape]
        )
        outer.pin_inputs([] if leaves else outer.inputs)
    for hint in session.resizing if isinstance(error, Refusal) else ():
        if not hint.unrolled:
            hint.unrolled = "later code needs the fixed shapes that only unrolling gives"
            raise Restart
    if isinstance(error, TypeError | AttributeError | Refusal):
        session.lessons.convert_objects()


class _Depth:
    """Room on the stack while any thread is tracing, since the walker takes many frames for each call."""

    def __init__(self) -> None:
        self._lock, self._users, self._limit = threading.Lock(), 0, 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limit = sys.getrecursionlimit()
                sys.setrecursionlimit(max(self._limit, _RECURSION_LIMIT))
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                sys.setrecursionlimit(self._limit)


_depth = _Depth()


def retried(lessons: Lessons, trace: Callable[[Attempt], T], awaited: Awaited | None = None) -> T:
    """Call `trace` until it has nothing more to learn. An `awaited` error stays pending, as under a `try`."""
    attempt, pinned = Attempt(lessons, awaited), set(lessons.pinned)
    try:
        with _depth, attempt.afterwards:
            for _ in range(_MAX_RESTARTS):
                with contextlib.suppress(Restart):
                    return trace(attempt)
        raise InternalError("tracing starts again without end")
    except Undecided:
        raise LazyTensorError(
            f"{user_line()}: a transform needs a result that nests alike on every path. Give each dict "
            "all its keys"
        ) from None
    except Exception as error:
        lessons.pinned = pinned
        if isinstance(error, RecursionError):
            error.add_note("Compiled code can nest about 300 calls. Write this recursion as a loop")
        if not isinstance(error, InternalError):
            error.__traceback__ = _users_part(error.__traceback__)
        raise


def _users_part(traceback: TracebackType | None) -> TracebackType | None:
    """The traceback without the walker: one line for each of the user's calls, as Python would show."""
    kept: list[TracebackType] = []
    callers: list[Any] = []  # for each of those, the walked call that it belongs to
    frame = None
    while traceback is not None:
        real = traceback.tb_frame
        module = str(real.f_globals.get("__name__"))
        if module == "lazytensor.capture.frames":
            frame = real.f_locals.get("self")
        if not module.startswith(("lazytensor.capture", "contextlib")) or traceback.tb_next is None:
            owner = frame if is_line(real.f_code) else None
            if owner is not None and owner in callers:
                del kept[callers.index(owner) :], callers[callers.index(owner) :]
            kept.append(traceback)
            callers.append(owner)
        traceback = traceback.tb_next
    for entry in reversed(kept):
        traceback = TracebackType(traceback, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return traceback


def run(session: Session, action: Callable[[], Any]) -> Any:
    """The outermost call. If it raises after an effect, the program makes that effect and then raises."""
    before = ordering.latest()
    try:
        return unread.called(session, action)
    except Unreachable:
        return None
    except raising.OF_THE_TRACE:
        raise
    except Exception as error:
        is_later = (
            ordering.latest() is not before or session.has_visible_writes() or effects.holds_tensors(error)
        )
        if not (is_later or (error is session.raised and raising.holds_objects(error))):
            raise
        if error is session.raised:
            raising.defer(session, error)
        else:
            _learn(session, error)
            session.failure = error.with_traceback(_users_part(error.__traceback__))
        return None


def check_aliases(session: Session) -> None:
    """The caller will read its own arrays, so none may have missed a write."""
    outer = session.outer
    outer.check_copies()
    for value, name, line in session.fetched:
        if id(value) in outer.objects and (session.outer_writes or attributes.has_own_state(value)):
            raise LazyTensorError(
                f"{line}: {name} gives {outer.objects[id(value)][1].label}, and compiled code cannot pass "
                "writes between those two names. Use only one of them"
            )
    for array in (
        *session.arguments.values(),
        *[x.tensor for x in outer.inputs],
        *[x.copy for x in outer.copies.values()],
    ):
        session.merges.check_fresh(array)


def settle(session: Session, result: Any) -> None:
    """Check a finished trace. Outer state that it reads and then changes will differ at the next call."""
    outer, lessons = session.outer, session.lessons
    check_aliases(session)
    for _, parameter, real in session.converted.values():
        if id(real) in outer.objects:  # by which name it may change
            lessons.try_object(parameter)
    loans.check(session)
    for line in session.unfinished.values():
        raise LazyTensorError(
            f"{line}: a generator is dropped within this try, and compiled code would not clean up after "
            "it. Call the generator's close()"
        )
    changing = {
        path
        for x in outer.shadows.values()
        if x.is_written
        for path in _changing((x.source.path, x.name), x.first, x.get())
    }
    if not outer.volatile and (changing := changing - lessons.inputs - lessons.pinned):
        lessons.inputs |= changing
        raise Restart
    stores.keep_exact(session, result)
    distinctness.guard(outer)


def _changing(path: Hashable, old: Any, new: Any) -> list[Hashable]:
    if isinstance(old, tuple) and type(new) is Choice:
        return [found for option in new.options for found in _changing(path, old, option)]
    if isinstance(old, tuple) and isinstance(new, tuple):
        pairs = enumerate(zip(old, new, strict=False))
        return [found for at, (a, b) in pairs if type(b) is Tensor for found in _changing((path, at), a, b)]
    is_constant = not isinstance(old, Tensor | bool) and (is_number(old) or isinstance(old, np.ndarray))
    return [path] if is_constant and not is_same(old, new) else []


def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a user's function from a transform. Lists that loops have built, and Choices, stay as they are."""
    return _call(function, args, kwargs, may_drop=False)


def call_to_derive(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """As `call`, for a transform that may keep only a derivative of the result."""
    return _call(function, args, kwargs, may_drop=True)


def _call(function: Callable[..., Any], args: Any, kwargs: dict[str, Any], may_drop: bool) -> Any:
    if (session := scopes.current.scope.session) is None:
        return function(*args, **kwargs)
    args, kwargs = session.made(args), {key: session.made(x) for key, x in kwargs.items()}
    with session.discarding(None), unwalked.paused(session):
        action = functools.partial(session.call, calls.as_seen(session, function), args, kwargs)
        return Plain(keeps=True, as_tree=True).of(unread.called(session, action, (args, kwargs), may_drop))


def held(value: Any) -> Any:
    """A number that a closure of ours holds. If that is an array, a trace sees what it holds at each call."""
    session = scopes.current.scope.session
    is_outer = session and type(value) is np.ndarray and not session.journal.knows(value)
    return session.outer.rooted(value, "a setting") if is_outer else value


def call_held(function: Callable[..., Any], /, *args: Any) -> Any:
    """Call what a closure of ours holds. If that is the user's, a trace follows the state that it uses."""
    if (session := scopes.current.scope.session) is None or kind_of(function) is Kind.OURS:
        return function(*args)
    if not session.journal.knows(function):
        session.outer.add_callable(function)
    return call_plainly(function, *args)


def call_plainly(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """As `call`, for a transform that takes the result apart into arrays."""
    found = call(function, *args, **kwargs)
    if (session := scopes.current.scope.session) is None:
        return found
    found = distributed(lambda: Plain(as_tree=True).of(found))()
    is_exact = any(hint.keeps_types for hint in session.hints.values())
    return tree.map(widening.widest, found) if is_exact else found


@distributed
def _number(value: Any) -> Any:
    if (found := definite(value)) is None:
        raise TypeError("the function has returned None, which has no derivative")
    return found


def differentiable(value: Any, variables: Sequence[Node]) -> Any:
    """A result that is to be differentiated. On a path that ends without `return`, the program raises."""
    value = widening.widest(_number(value)) if type(value) is Choice else value
    if (session := scopes.current.scope.session) is not None:
        memos.check(session, variables, [node_of(x) for x in tree.leaves(value) if isinstance(x, Tensor)])
    return value


def call_apart(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """As `call_plainly`, for a lane or a rule, whose exceptions no handler around it can catch."""
    handlers = active().handlers if scopes.current.scope.session else []
    handlers.append(None)
    try:
        return call_plainly(function, *args, **kwargs)
    finally:
        handlers.pop()
