"""Generators and comprehensions. A loop over one runs its body at each `yield`, compiling both."""

from __future__ import annotations

import ast
import contextlib
import sys
from collections.abc import Generator as Coroutine
from collections.abc import Sequence
from typing import Any

from lazytensor.capture import attributes, expressions, iteration, iterators, statements
from lazytensor.capture.branches import branch, decided
from lazytensor.capture.expressions import evaluate
from lazytensor.capture.frames import Frame
from lazytensor.capture.liveness import own_nodes
from lazytensor.capture.loops import Body
from lazytensor.capture.raising import OF_THE_TRACE, can_be_caught
from lazytensor.errors import LazyTensorError, user_line

Yielding = Coroutine[Any, Any, None]


class Generator(iteration.Pushed):
    def __init__(self, frame: Frame) -> None:
        self._frame, self._running = frame, _block(frame, frame.definition.body)
        frame.session.journal.note_birth(self)

    def push(self, body: Body) -> None:
        frame = self._frame
        iterators.check_unshared(frame.session, self)

        def consume(item: Any) -> None:
            body.run(item)
            branch(body.stop.get(), lambda: frame.set_flags(frame.flags, True), lambda: None)

        self.can_push, frame.consumer, frame.caller = False, consume, frame.session.position[0]
        statements.block(frame, frame.definition.body)
        self._running = _block(frame, []) if body.stop.get() is False else _abandoned()
        if body.stop.get() is not False and any(map(_handles_exit, own_nodes(frame.definition.body))):
            raise LazyTensorError(
                f"{user_line()}: this loop may leave a generator that handles GeneratorExit, which compiled "
                "code would not raise. Clean up in a finally clause"
            )

    def __next__(self) -> Any:
        return self.send(None)

    def send(self, value: Any) -> Any:
        iterators.check_unshared(self._frame.session, self)
        self.can_push = False
        return self._running.send(value)

    def throw(self, *error: Any) -> Any:
        return self._running.throw(error[-1] if len(error) == 1 else error[1] or error[0])

    def close(self) -> None:
        with contextlib.suppress(_Closed, StopIteration):
            self._running.throw(_Closed)


class _Closed(BaseException):
    """By the program, and not by the collector, which may come when the trace is over."""


class _Exit(_Closed, GeneratorExit):
    """As a handler sees that. Thrown, it would reach the generators within as a plain GeneratorExit."""


def _abandoned() -> Yielding:
    raise LazyTensorError(
        f"{user_line()}: a compiled loop has left this generator early, so it cannot go on. "
        "Make a list of it first"
    )
    yield


def _yields(node: ast.AST) -> bool:
    return any(isinstance(x, ast.Yield | ast.YieldFrom) for x in own_nodes([node]))


def _handles_exit(node: ast.AST) -> bool:
    """Whether it is a `try` that closing the generator would send into a handler."""
    clauses = node.handlers if isinstance(node, ast.Try) and any(map(_yields, node.body)) else []
    names = [getattr(x, "id", None) for clause in clauses if clause.type for x in ast.walk(clause.type)]
    return any(not x.type for x in clauses) or "GeneratorExit" in names or "BaseException" in names


def _known(frame: Frame, node: ast.AST, test: Any) -> bool:
    """A test that decides what is yielded next, which `next` must know while tracing."""
    return bool(frame.at(node, bool, frame.at(node, decided, test)))


def _block(frame: Frame, body: Sequence[ast.stmt]) -> Yielding:
    """Run statements one `yield` at a time, for `next`, `zip` and context managers."""
    for node in body:
        if _known(frame, node, frame.skipping.get()):
            return
        if _yields(node):
            yield from _statement(frame, node)
        else:
            statements.block(frame, [node])


def _statement(frame: Frame, node: ast.stmt) -> Yielding:
    match node:
        case ast.Expr(ast.Yield(value)) | ast.Assign(value=ast.Yield(value)):
            sent = yield evaluate(frame, value) if value else None
            for target in getattr(node, "targets", ()):
                expressions.assign(frame, target, sent)
        case ast.Expr(ast.YieldFrom(value)):
            yield from frame.at(node, iteration.iterator, evaluate(frame, value))
        case ast.If(test, body, orelse):
            yield from _block(
                frame, body if _known(frame, node, expressions.condition(frame, test)) else orelse
            )
        case ast.For() | ast.While():
            yield from _loop(frame, node)
        case ast.Try():
            yield from _try(frame, node)
        case ast.With(clauses, body):
            with contextlib.ExitStack() as stack:
                for clause in clauses:
                    manager = evaluate(frame, clause.context_expr)
                    enter, leave = (
                        frame.at(node, attributes.get, manager, x) for x in ("__enter__", "__exit__")
                    )
                    value = frame.at(node, frame.session.call, enter, (), {})
                    stack.push(
                        lambda *error, leave=leave: frame.at(node, frame.session.call, leave, error, {})
                    )
                    if clause.optional_vars:
                        expressions.assign(frame, clause.optional_vars, value)
                yield from _block(frame, body)
        case _:
            expressions.unsupported(frame, node)


def _loop(frame: Frame, node: ast.For | ast.While) -> Yielding:
    items = (
        frame.at(node, iteration.iterator, evaluate(frame, node.iter)) if isinstance(node, ast.For) else None
    )
    frame.loops.append(frame.definition.liveness.after_step[node])
    while not (broken := _known(frame, node, frame.broken.get())):
        frame.set_flags(frame.flags, False)
        if isinstance(node, ast.For):
            if (item := frame.at(node, next, items, node)) is node:
                break
            expressions.assign(frame, node.target, item)
        elif not _known(frame, node, expressions.condition(frame, node.test)):
            break
        yield from _block(frame, node.body)
    frame.loops.pop()
    frame.set_flags(frame.flags, frame.returned.get())
    yield from _block(frame, [] if broken else node.orelse)


def _try(frame: Frame, node: ast.Try) -> Yielding:
    is_abandoned, unfinished = False, frame.session.unfinished
    if node.finalbody or _handles_exit(node):
        unfinished[frame, node] = frame.at(node, user_line)
    try:
        try:
            yield from _block(frame, node.body)
        except (Exception, _Closed) as raised:
            error = _Exit() if (is_closed := type(raised) is _Closed) else raised
            for clause in node.handlers if is_closed or can_be_caught(frame.session, error) else ():
                if clause.type is None or isinstance(error, evaluate(frame, clause.type)):
                    if clause.name:
                        expressions.bind(frame, clause, clause.name, error)
                    with frame.session.handling(error):
                        yield from _block(frame, clause.body)
                    return
            raise
        else:
            yield from _block(frame, node.orelse)
    except BaseException as error:
        is_abandoned = not isinstance(error, Exception | _Closed) or isinstance(error, OF_THE_TRACE)
        raise
    finally:
        if type(sys.exception()) is not GeneratorExit:
            unfinished.pop((frame, node), None)
        if not is_abandoned:  # else the trace may be over
            before = [flag.get() for flag in frame.flags]
            frame.set_flags(frame.flags, False)
            statements.block(frame, node.finalbody)
            for flag, value in zip(frame.flags, before, strict=True):
                frame.set_flags([flag], flag.get() or value)
