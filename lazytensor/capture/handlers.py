"""`try` and `with`. An exception that depends on data stays pending, and its handler is a branch."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

from lazytensor.capture import attributes, caught, expressions, managers, operators, prelude
from lazytensor.capture.branches import branch, definite, distributed, unless
from lazytensor.capture.callables import Kind, kind_of, package_of
from lazytensor.capture.definitions import definition_of
from lazytensor.capture.frames import Frame
from lazytensor.capture.iteration import Pushed
from lazytensor.capture.journal import Variable
from lazytensor.capture.liveness import own_nodes, read_names
from lazytensor.capture.loops import Body
from lazytensor.capture.plain import Handle
from lazytensor.capture.raising import CLEAN_UP, OF_THE_TRACE, can_be_caught
from lazytensor.capture.values import UNBOUND, Restart, Unreachable
from lazytensor.errors import LazyTensorError, user_line
from lazytensor.tensor import ordering
from lazytensor.tensor.history import next_serial

Block = Callable[[Frame, Sequence[ast.stmt]], None]
Action = Callable[[], Any]
_FROM_GENERATOR = contextlib._GeneratorContextManager
Handler = tuple[Any, Callable[[BaseException], None]]  # the classes that it catches, and what it does


def _catching(frame: Frame, action: Action, handlers: Sequence[Handler], otherwise: Action) -> None:
    session = frame.session
    classes = tuple([kinds for kinds, _ in handlers])
    session.handlers.append(classes)
    try:
        action()
    except Unreachable:
        if session.unwinding.get() is not True:
            raise
    except BaseException as error:
        if not (isinstance(error, classes) and can_be_caught(session, error)):
            raise
        session.journal.write(session.pending, error)
        session.journal.write(session.unwinding, True)
    finally:
        session.handlers.pop()

    @distributed
    def handle() -> None:
        error = definite(session.pending.get())
        handler = next((run for kinds, run in handlers if isinstance(error, kinds)), None)
        if error is None:
            raise Unreachable
        session.journal.write(session.unwinding, handler is None)
        if handler is not None:
            session.journal.write(session.pending, None)
            frame.set_flags(frame.flags, False)
            handler(error)

    def carry_on() -> None:
        session.journal.write(session.pending, None)
        session.journal.write(session.unwinding, False)
        otherwise()

    branch(session.unwinding.get(), handle, carry_on)
    if session.unwinding.get() is True:
        raise Unreachable


def _finally(frame: Frame, action: Action, last: Callable[[Any], Any], kind: Kind = Kind.WALKED) -> None:
    """Do `last` on every path out of `action`. It gets the exception of each, or None.

    `kind` is that of the code behind `last`. A failed run sees to that of host calls itself.
    """
    session, may_write = frame.session, kind is not Kind.PURE
    flags, start = [*frame.flags, session.unwinding], next_serial()
    hint = session.hints[session.site]
    can_wait = kind is Kind.WALKED and None not in session.handlers
    can_wait &= frame.namespace is not vars(prelude)  # a progress bar is not worth a slower loop
    waits = can_wait and hint.has_effects

    def protected() -> None:
        session.clean_ups += may_write
        session.handlers += [CLEAN_UP] * waits
        try:
            action()
        finally:
            session.clean_ups -= may_write
            del session.handlers[len(session.handlers) - waits :]

    def clean_up(error: Exception | None = None) -> None:
        before = [flag.get() for flag in (*flags, session.pending)]
        frame.set_flags(flags, False)
        frame.set_flags([session.pending], None)
        writes, effect = session.outer_writes, ordering.latest()
        last(error or before[-1])
        if can_wait and not hint.has_effects and ordering.latest() is not effect:
            hint.has_effects = True
            raise Restart
        if session.outer_writes > writes:  # which a failure anywhere in `action` must not lose
            session.first_write = min(start, session.first_write or start)

        def restore() -> None:
            for flag, value in zip((*flags, session.pending), before, strict=True):
                frame.set_flags([flag], value)

        unless(session.unwinding, lambda: unless(frame.skipping, restore))

    try:
        protected()
    except OF_THE_TRACE:
        raise
    except Exception as error:
        raised = session.raised
        clean_up(error)

        def again(error: Exception = error) -> None:
            session.raised = raised
            raise error

        unless(session.unwinding, lambda: unless(frame.skipping, again))  # `last` may raise or leave
    except Unreachable:
        clean_up()
        if frame.skipping.get() is not True:  # else it has left, which drops the exception
            raise
    else:
        clean_up()


def run_try(frame: Frame, node: ast.Try, block: Block) -> None:
    def handler(clause: ast.ExceptHandler) -> Handler:
        def run(error: BaseException) -> None:
            if clause.name:
                expressions.bind(frame, clause, clause.name, error)
            with frame.session.handling(error):
                block(frame, clause.body)
            if clause.name:
                frame.session.journal.write(frame.place(clause.name), UNBOUND)

        return expressions.evaluate(frame, clause.type) if clause.type else BaseException, run

    def handled() -> None:
        if not node.handlers:
            return block(frame, node.body)
        handlers = list(map(handler, node.handlers))
        return _catching(frame, lambda: block(frame, node.body), handlers, lambda: block(frame, node.orelse))

    if node.finalbody:
        _finally(frame, handled, lambda _: block(frame, node.finalbody))
    else:
        handled()


def run_with(frame: Frame, clauses: Sequence[ast.withitem], action: Action) -> None:
    if not clauses:
        return action()  # type: ignore[no-any-return]
    manager = expressions.evaluate(frame, clauses[0].context_expr)
    unless(frame.session.unwinding, lambda: _managed(frame, manager, clauses, action))  # making it may fail
    return None


def _managed(frame: Frame, manager: Any, clauses: Sequence[ast.withitem], action: Action) -> None:
    session, clause = frame.session, clauses[0]

    def inside(value: Any = None) -> None:
        if clause.optional_vars:
            expressions.assign(frame, clause.optional_vars, value)
        run_with(frame, clauses[1:], action)

    if type(manager) is contextlib.suppress:
        return _catching(frame, inside, [(vars(manager)["_exceptions"], lambda _: None)], lambda: None)
    generator = vars(manager).get("gen") if isinstance(manager, _FROM_GENERATOR) else None
    if isinstance(generator, Pushed) and generator.can_push:
        return _around_yield(frame, generator, inside)
    leave, enter = attributes.get(manager, "__exit__"), attributes.get(manager, "__enter__")
    if isinstance(manager, (Handle, *managers.LOCKS)) or kind_of(manager) is Kind.HOST:
        return _on_host(frame, manager, enter, leave, inside)
    value = session.call(enter, (), {})
    unless(session.unwinding, lambda: _entered(frame, manager, leave, lambda: inside(value)))
    return None


def _entered(frame: Frame, manager: Any, leave: Any, inside: Action) -> None:
    session = frame.session
    if _minds_errors(leave):
        return _as_handler(frame, leave, inside)
    has_left = False

    def body() -> None:
        nonlocal has_left
        try:
            inside()
        except BaseException as error:
            if isinstance(error, Exception) and can_be_caught(session, error):
                has_left = True
                if operators.truth(session.call(leave, (type(error), error, None), {})) is True:
                    return
            elif not isinstance(error, Unreachable) and kind_of(manager) is Kind.PURE:
                leave(None, None, None)  # it has really been entered, and this attempt is over
            raise

    kind = Kind.PURE if kind_of(manager) is Kind.PURE else Kind.WALKED
    return _finally(frame, body, lambda _: has_left or session.call(leave, (None, None, None), {}), kind)


def _on_host(frame: Frame, manager: Any, enter: Any, leave: Any, inside: Callable[[Any], None]) -> None:
    session = frame.session
    value, writes = managers.enter(session, manager, enter), session.outer_writes

    def body() -> None:
        inside(value)
        if isinstance(manager, managers.LOCKS) and session.outer_writes > writes:
            raise LazyTensorError(
                f"{user_line()}: compiled code stores its writes after the run, when this lock would no "
                "longer be held. Take the lock around the call"
            )

    @distributed
    def last(error: Any) -> None:
        managers.leave(session, manager, leave, definite(error))

    def entered() -> None:
        managers.note(session, manager)
        _finally(frame, body, last, Kind.HOST)

    unless(session.unwinding, entered)


def _around_yield(frame: Frame, generator: Pushed, inside: Callable[[Any], None]) -> None:
    """For a `contextmanager`, the block runs in place of the `yield`, within any `try` around that."""
    unwinding = frame.session.unwinding

    def go_on() -> None:  # from the end of the block, if the generator catches the exception
        branch(unwinding.get(), lambda: frame.set_flags(frame.flags, False), lambda: None)

    def run(value: Any) -> None:
        try:
            inside(value)
        except Unreachable:
            frame.set_flags(frame.flags, False)
            raise
        go_on()

    generator.push(Body(run, Variable("break", False)))


def _minds_errors(leave: Any) -> bool:
    """Whether it is the user's `__exit__`, and looks at the exception or may swallow it."""
    function: Any = getattr(leave, "__func__", None)
    is_users = type(function) is FunctionType and package_of(function) != "contextlib"
    if not (is_users and kind_of(function) is Kind.WALKED and (definition := definition_of(function))):
        return False
    results = [x.value for x in own_nodes(definition.body) if isinstance(x, ast.Return) and x.value]
    reads = not read_names(*definition.body).isdisjoint(definition.parameters[1:])
    return reads or any(getattr(x, "value", True) for x in results)


def _as_handler(frame: Frame, leave: Any, action: Action) -> None:
    session, has_left = frame.session, Variable("whether __exit__ has been called", False)

    def handle(error: BaseException) -> None:
        def again() -> None:
            session.raised = error
            raise error

        session.journal.write(has_left, True)
        swallows = session.call(leave, (caught.class_of(error), error, None), {})
        unless(session.unwinding, lambda: branch(operators.truth(swallows), lambda: None, again))

    def handled() -> None:
        _catching(frame, action, [(BaseException, handle)], lambda: None)

    _finally(frame, handled, lambda _: unless(has_left, lambda: session.call(leave, (None, None, None), {})))
