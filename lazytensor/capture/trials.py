"""The one call of a host function while tracing, on likely arguments, that shows what it gives."""

from __future__ import annotations

import array
import ctypes
import functools
import io
import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from pickle import Unpickler
from typing import Any

import numpy as np

from lazytensor import tree
from lazytensor.capture import files, replay, sharing, undoing
from lazytensor.capture.callables import is_foreign, package_of
from lazytensor.capture.exposure import Exposure
from lazytensor.capture.plain import Handle
from lazytensor.capture.raising import is_awaited
from lazytensor.capture.session import Session
from lazytensor.capture.values import PLACEHOLDER, is_number, refuse_showing
from lazytensor.errors import LazyTensorError, Refusal, user_line
from lazytensor.graph import build
from lazytensor.graph.dtypes import Array
from lazytensor.graph.effects import has_effects
from lazytensor.graph.graph import Graph, substituted, topological_order
from lazytensor.graph.nodes import Input, Node
from lazytensor.tensor import scopes
from lazytensor.tensor.deferred import Template
from lazytensor.tensor.lazy import compute
from lazytensor.tensor.tensor import Tensor, node_of

OUTPUTS = ("out", "output")
_IN_MEMORY = (io.BytesIO, io.StringIO, bytearray, array.array)
_C_NUMBERS = (ctypes.c_bool, ctypes.c_int, ctypes.c_uint, ctypes.c_int64, ctypes.c_float, ctypes.c_double)


def make(
    session: Session,
    key: Hashable,
    name: str,
    original: Any,
    function: Callable[..., Any],
    args: list[Any],
    kwargs: Any,
    seen: list[Any] | None,
    is_part: bool,
    exposure: Exposure | None,
) -> None:
    """Try `function`, which wraps `original`. With `seen`, from `replay.watching`, a run may replay it."""
    given = original, getattr(original, "__self__", None), args, kwargs
    changes = undoing.Changes([*given[:2], *args, *kwargs.values()])
    if (is_lasting := undoing.is_lasting(name, original, args)) and not is_reached(session):
        raise LazyTensorError(
            f"{user_line()}: tracing would have to try {name}, in a branch that may not run. Make that call "
            "a statement that drops its result, or make it outside the compiled function"
        )
    readers = [x for x in (given[1], *args) if _keeps_its_place(session, x)]
    with sharing.UndoneTrial(session, given, rewinds=not readers) as undone:
        try:
            holder, written, views = _trial(session, function, args, kwargs)
        except Exception as error:
            _note_failure(session, name, error)
            raise
    shared, is_held = sharing.held_elsewhere(holder, 1 + is_part), sharing.is_held(holder)
    session.trials[key] = shared, is_held, holder[0], written, views
    has_changed = changes.close()
    reader = args[0] if original is next else given[1]
    readers += [reader] * (original is next or isinstance(reader, Iterator))
    is_read_on = any(map(session.is_outer, readers))
    rewinds = undone.reads_files
    loss = (
        f"{user_line()}: {name} took an item when it was traced, which this run cannot use in its turn. "
        "Take the item outside the compiled function, and pass it in"
    ) * (undone.took_item or (is_read_on and not rewinds))
    if is_lasting:
        loss = (
            f"{user_line()}: tracing has tried {name}, and this run would repeat it. Make that call a "
            "statement that drops its result, or make it outside the compiled function"
        )
    if seen is not None and not rewinds:
        result = _frozen(holder[0]) if shared else holder[0]
        result = exposure.result if exposure and exposure.result is not None else result
        (before, after), is_read = seen[:2], original in (getattr, operator.getitem)
        redo = functools.partial(exposure.redo, undone.redo) if exposure else undone.redo
        is_last = bool(exposure and exposure.changes)
        is_harmless = not (has_changed or loss or is_last)
        session.replay.add(
            replay.Trial(key, changes.undo, before, after, result, redo, is_read, loss, is_harmless, is_last)
        )
    elif has_changed or loss:
        session.replay.add(replay.Trial(None, changes.undo, loss=loss))


def _frozen(result: Any) -> Any:
    """A copy of numbers that a later trial may change. Other objects have to stay themselves."""
    is_numbers = all(type(x) is np.ndarray or is_number(x) for x in tree.leaves(result))
    return replay.copied(result) if is_numbers else result


def _keeps_its_place(session: Session, reader: Any) -> bool:
    """Whether it has a state of its own, so that putting back a file behind it would not undo a read."""
    if isinstance(reader, Iterator) and not isinstance(reader, io.IOBase):
        return is_foreign(reader) or session.is_outer(reader)
    return isinstance(reader, Unpickler)


def is_rehearsed(package: str, name: str, args: Sequence[Any]) -> bool:
    """Whether it changes only an object in memory that each run makes anew. Later trials need that change."""
    own = [x.example if type(x) is Handle and x.is_private else None for x in args] or [None]
    kind, _, method = name.rpartition(".")
    if files.is_saver(package, name):
        return any(isinstance(x, io.BytesIO | io.StringIO) for x in own)
    if is_foreign(own[0]):
        return method.strip("_") in ("setitem", "delitem")
    is_harmless = isinstance(own[0], _IN_MEMORY) and method not in ("close", "__exit__", "tofile")
    is_query = package_of(own[0]) == "sqlite3" and undoing.selects(args)
    return kind == type(own[0]).__name__ and (is_harmless or is_query)


def spare(session: Session, key: Hashable, function: Any, given: dict[Any, Any]) -> bool:
    """After an untried call, a trial would be a call too many. A C function of numbers needs none."""
    if not (session.untried and hasattr(type(function), "errcheck")) or function.errcheck:
        return False
    if function.restype not in _C_NUMBERS or not all(map(is_number, given.values())):
        return False
    session.guesses += 1
    session.trials[key] = set(), False, function.restype(1).value, [], []
    return True


def _note_failure(session: Session, name: str, error: Exception) -> None:
    """A trial that fails tells nothing of later calls, nor of a loop's later steps."""
    session.outer.volatile = f"{name} fails when it is traced"
    if session.untried and not isinstance(error, Refusal):
        error.add_note(
            f"Tracing tries {name} before any run has called {session.untried}. If it needs that, make both "
            "calls outside the compiled function"
        )
    is_handled = is_awaited(session, type(error)) or session.tests
    if (
        is_handled
        and not isinstance(error, Refusal)
        and any(scope.kind == "body" for scope in scopes.stack())
    ):
        raise LazyTensorError(
            f"{user_line()}: {name} fails for this loop's first step, so the shapes of its results are "
            "unknown. Start with a step for which it succeeds"
        ) from error


def failing_again(run: Callable[..., Any], name: str, error: Exception) -> Callable[..., None]:
    """The call of a run whose trace has gone on into the handler for `error`."""
    kind = type(error)
    message = (
        f"{user_line()}: {name} raised {kind.__name__} when it was traced, but not now, so the shapes of its "
        "results are unknown. Make this call outside the compiled function"
    )

    def confirm(*args: Any, **kwargs: Any) -> None:
        try:
            run(*args, **kwargs)
        except kind:
            return
        raise LazyTensorError(message)

    return confirm


def is_reached(session: Session) -> bool:
    """Whether the call being traced is likely to take the branches that lead here."""
    return all(bool(_example(session, test)) is side for test, side in session.tests)


def check_wait(session: Session, owner: Any, name: str) -> None:
    """Refuse a trial that would wait for ever on a queue or a pipe, or take an item that the run leaves."""
    owner, method = owner.example if type(owner) is Handle else owner, name.rpartition(".")[2]
    if method in ("put", "put_nowait", "empty", "qsize"):
        session.tended.add(id(owner))
    takes = method.startswith("get") if hasattr(owner, "empty") else method.startswith(("recv", "accept"))
    if not takes or session.is_discarded:
        return
    if not is_reached(session) or (id(owner) in session.tended and owner.empty()):
        raise LazyTensorError(
            f"{user_line()}: {name} has no item to show while it is traced. Take items outside the "
            "compiled function and pass them in, or use a list or a deque"
        )


def _trial(
    session: Session, function: Callable[..., Any], args: list[Any], kwargs: Any
) -> tuple[list[Any], list[int | str], list[tuple[int, Any]]]:
    """A list with the result for likely arguments, those that it wrote to, and those that it has views of."""
    template, tensors = Template.of((args, kwargs))
    real, keywords = template.filled([np.array(_example(session, node_of(x))) for x in tensors])
    given = {**dict(enumerate(real)), **keywords}
    copies = {at: x.copy() for at, x in given.items() if type(x) is np.ndarray and x.ndim}
    real = [copies.get(at, x) for at, x in enumerate(real)]
    keywords = {at: copies.get(at, x) for at, x in keywords.items()}
    with np.errstate(all="ignore"), scopes.outside():  # it may call a compiled function
        result = session.run(function, *real, **keywords)
    written = [at for at, x in copies.items() if at in OUTPUTS or x.tobytes() != given[at].tobytes()]
    if type(result) is str and PLACEHOLDER in result:
        refuse_showing()
    return [result], written, sharing.views_of(copies, result)


def _example(session: Session, node: Node) -> Array:
    """Its value in the call being traced, at the first step of each loop. Where that is unknown, a guess."""

    def is_given(x: Node) -> bool:
        return (
            x in session.examples
            or (isinstance(x, Input) and x.value is None)
            or any(has_effects(y) for y in (x, *x.operands) if y not in session.examples)
        )

    def guess(x: Node) -> Array:
        """Unequal floats, since a library may refuse a singular matrix or points that coincide."""
        session.guesses += 1
        shape = [size if type(size) is int else 1 for size in x.shape]
        floats = np.random.default_rng(0).uniform(0.5, 1.0, shape) if x.dtype.kind in "fc" else np.ones(shape)
        return floats.astype(x.dtype)

    given: dict[Node, Node] = {}
    state: dict[Node, Any] = {
        x.node: x.value for x in session.outer.inputs if not isinstance(x.value, Tensor)
    }
    for leaf in filter(is_given, topological_order([node], stops_at=is_given)):
        found = session.examples.get(leaf, state.get(leaf))
        found = (
            _example(session, found) if isinstance(found, Node) else guess(leaf) if found is None else found
        )
        given[leaf] = build.data(np.asarray(found, leaf.dtype))
    try:
        return compute(Graph(substituted([node], given)))[0]
    except (ArithmeticError, IndexError, ValueError):  # on a path that this call does not take
        return guess(node)
