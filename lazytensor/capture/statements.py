"""What each kind of statement does."""

from __future__ import annotations

import ast
import builtins
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from lazytensor.capture import (
    attributes,
    closures,
    expressions,
    handlers,
    items,
    iteration,
    loops,
    operators,
    patterns,
)
from lazytensor.capture.branches import branch, definite, distributed, unless
from lazytensor.capture.expressions import assign, condition, evaluate, guarded
from lazytensor.capture.frames import Frame
from lazytensor.capture.journal import Variable
from lazytensor.capture.loops import Body, Steps
from lazytensor.capture.session import active
from lazytensor.capture.values import DEAD, UNBOUND

Action = Callable[[], Any]


def block(frame: Frame, statements: Sequence[ast.stmt]) -> None:
    """Run statements. After one that has left on some paths, the rest run on the others."""
    unwinding = frame.session.unwinding
    for at, statement in enumerate(statements):
        if (skipping := frame.skipping.get()) is not False and skipping is not DEAD:
            then = () if frame.loops else frame.flags
            frame.at(
                statement, unless, frame.skipping, partial(_side, frame, statements[at:]), frame.flags, then
            )
            return
        if unwinding.get() is not False:
            frame.at(statement, _unless_raised, frame, statements[at:])
            return
        (_RUNNERS.get(type(statement)) or expressions.unsupported)(frame, statement)


def _unless_raised(frame: Frame, statements: Sequence[ast.stmt]) -> None:
    unwinding = frame.session.unwinding

    def raised() -> None:
        frame.set_flags([unwinding], True)
        frame.set_flags(frame.flags, DEAD)  # a handler will set them

    def not_raised() -> None:
        frame.set_flags([unwinding], False)
        _side(frame, statements)

    branch(unwinding.get(), raised, not_raised)


def _side(frame: Frame, statements: Sequence[ast.stmt]) -> None:
    block(frame, statements)
    if statements and frame.session.journal.regions and (skipping := frame.skipping.get()) is not True:
        live = frame.definition.liveness.after[statements[-1]]
        if isinstance(statements[-1], ast.Break | ast.Continue | ast.Return | ast.Raise):
            return  # which has seen to that
        frame.forget(live if skipping is False or not frame.loops else live | frame.loops[-1])


def _leave(frame: Frame, node: ast.stmt, flags: Sequence[Variable]) -> None:
    frame.set_flags(flags, True)
    if frame.session.journal.regions:
        frame.forget(frame.definition.liveness.after[node], everything=True)


def _return(frame: Frame, node: ast.Return) -> None:
    value = node.value and (_discard if frame.is_result_dropped else evaluate)(frame, node.value)
    frame.at(node, frame.session.journal.write, frame.result, value)
    _leave(frame, node, frame.flags)


def _if(frame: Frame, node: ast.If) -> None:
    def either() -> None:
        test = condition(frame, node.test)
        frame.at(node, branch, test, lambda: _side(frame, node.body), lambda: _side(frame, node.orelse))

    expressions.refined(frame, node.test, either)


def _loop(
    frame: Frame, node: ast.For | ast.While, run: Callable[[Callable[[Action], None], Any, bool], None]
) -> None:
    """What `for` and `while` share. `run` gets what takes a step, and what is known of the body."""
    liveness = frame.definition.liveness
    live, exposed = liveness.after_step[node], liveness.exposed[node] | frame.definition.shared
    unread = {
        frame.variables[name].key: name in liveness.rebound[node] or name not in live
        for name in frame.definition.variables - exposed
    } | {frame.result.key: True}

    def step(begin: Action) -> None:
        frame.set_flags(frame.flags, False)
        frame.loops.append(live)
        try:
            begin()
            block(frame, node.body)
        finally:
            frame.loops.pop()
        frame.set_flags([frame.skipping], False)
        frame.forget(live)

    run(step, unread, node in frame.definition.nests)
    broken = Variable("break", frame.broken.get())
    is_endless = isinstance(node, ast.While) and isinstance(node.test, ast.Constant) and node.test.value
    frame.set_flags(frame.flags, bool(is_endless and not _breaks(node.body)) or frame.returned.get())
    if node.orelse:
        frame.at(node, unless, broken, lambda: _side(frame, node.orelse), frame.flags)


def _breaks(statements: Sequence[ast.AST]) -> bool:
    return any(
        isinstance(x, ast.Break)
        or _breaks(x.orelse if isinstance(x, ast.For | ast.While) else list(ast.iter_child_nodes(x)))
        for x in statements
    )


def _for(frame: Frame, node: ast.For) -> None:
    iterable = evaluate(frame, node.iter)
    is_nest = node in frame.definition.nests
    if (is_nest or iteration.is_long(iterable)) and frame.at(
        node, closures.as_concrete, frame, node, iterable
    ) is not None:
        return

    def run(step: Callable[[Action], None], unread: Any, has_loops: bool) -> None:
        body = Body(
            lambda item: step(lambda: assign(frame, node.target, item)), frame.broken, unread, has_loops
        )
        guarded(frame, node, iteration.each, iterable, body)

    _loop(frame, node, run)


def _while(frame: Frame, node: ast.While) -> None:
    if frame.at(node, closures.as_concrete, frame, node) is not None:
        return
    done, journal = Variable("whether the loop goes on", False), frame.session.journal

    def test() -> None:
        def ends() -> Any:
            return unless(frame.session.unwinding, lambda: operators.negated(condition(frame, node.test)))

        journal.write(done, frame.at(node, branch, frame.broken.get(), lambda: True, ends))

    def run(step: Callable[[Action], None], unread: Any, has_loops: bool) -> None:
        def take(_: None) -> None:
            step(lambda: None)
            test()

        test()
        frame.at(node, loops.repeat, Steps(None, lambda _: None), Body(take, done, unread, has_loops))

    _loop(frame, node, run)


def _assign(frame: Frame, node: ast.Assign | ast.AnnAssign) -> None:
    if node.value is not None:
        value = evaluate(frame, node.value)
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            assign(frame, target, value)


def _delete(frame: Frame, node: ast.Delete) -> None:
    for target in node.targets:
        assign(frame, target, UNBOUND)


def _augment(frame: Frame, node: ast.AugAssign) -> None:
    def updated(old: Any) -> Any:
        return guarded(
            frame,
            node,
            operators.in_place,
            operators.FUNCTIONS[type(node.op)],
            old,
            evaluate(frame, node.value),
        )

    if isinstance(target := node.target, ast.Name):
        return assign(frame, target, updated(evaluate(frame, target)))
    owner = evaluate(frame, target.value)
    access, key = (
        (attributes, target.attr)
        if isinstance(target, ast.Attribute)
        else (items, evaluate(frame, target.slice))
    )
    guarded(frame, node, access.assign, owner, key, updated(frame.at(node, access.get, owner, key)))
    return None


def _discard(frame: Frame, node: ast.expr) -> None:
    with frame.session.discarding(node if isinstance(node, ast.Call) else None):
        evaluate(frame, node)


@distributed
def _throw(frame: Frame, error: Any, cause: Any) -> None:
    error, cause = definite(error), definite(cause)
    error = frame.session.call(error, (), {}) if isinstance(error, type) else error
    frame.session.raised = error
    if cause is UNBOUND:
        raise error
    raise error from cause


def _raise(frame: Frame, node: ast.Raise) -> None:
    error = (
        evaluate(frame, node.exc)
        if node.exc
        else (frame.session.handled or [RuntimeError("No active exception to reraise")])[-1]
    )
    guarded(frame, node, _throw, frame, error, evaluate(frame, node.cause) if node.cause else UNBOUND)


def _assert(frame: Frame, node: ast.Assert) -> None:
    def fail() -> None:
        _throw(frame, AssertionError(*([evaluate(frame, node.msg)] if node.msg else [])), UNBOUND)

    if __debug__:
        guarded(frame, node, branch, condition(frame, node.test), lambda: None, fail)


def _match(frame: Frame, node: ast.Match) -> None:
    subject = evaluate(frame, node.subject)

    def rest(at: int) -> None:
        if at < len(node.cases):
            case = node.cases[at]
            test = patterns.matches(frame, case.pattern, subject)
            if guard := case.guard:
                test = branch(test, lambda: condition(frame, guard), lambda: False)
            branch(test, lambda: _side(frame, case.body), lambda: rest(at + 1))

    frame.at(node, rest, 0)


def _define(frame: Frame, node: ast.FunctionDef | ast.ClassDef) -> None:
    decorators = [evaluate(frame, decorator) for decorator in node.decorator_list]
    if isinstance(node, ast.FunctionDef):
        value = expressions.function(frame, node)
    else:
        body = closures.function_of(frame, frame.definition.code_of(node))
        bases = [evaluate(frame, base) for base in node.bases]
        keywords = {str(keyword.arg): evaluate(frame, keyword.value) for keyword in node.keywords}
        value = frame.at(node, closures.class_of, body, node.name, bases, keywords)
    for decorator in reversed(decorators):
        value = frame.at(node, frame.session.call, decorator, (value,), {})
    expressions.bind(frame, node, node.name, value)


def imported(load: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """At a later call, a module that is missing may be there, and one may have been dropped."""
    guards = active().outer.guards
    try:
        found = active().run(load, *args, **kwargs)
    except ModuleNotFoundError as error:
        guards.require_entry(sys.modules, error.name)
        raise
    guards.require_entry(sys.modules, found.__name__)
    return found


def _import(frame: Frame, node: ast.Import | ast.ImportFrom) -> None:
    for alias in node.names:
        first, *rest = alias.name.split(".")
        if isinstance(node, ast.Import):
            value, path = (
                frame.at(node, imported, builtins.__import__, alias.name),
                rest if alias.asname else [],
            )
        else:
            where = node.module or "", frame.namespace, None, [first], node.level
            value, path = frame.at(node, imported, builtins.__import__, *where), [first]
        for name in path:
            value = frame.at(node, attributes.get, value, name)
        expressions.bind(frame, node, alias.asname or first, value)


_RUNNERS: dict[type, Callable[[Frame, Any], Any]] = {
    ast.Expr: lambda frame, node: _discard(frame, node.value),
    ast.Assign: _assign,
    ast.AnnAssign: _assign,
    ast.AugAssign: _augment,
    ast.Delete: _delete,
    ast.If: _if,
    ast.For: _for,
    ast.While: _while,
    ast.Continue: lambda frame, node: _leave(frame, node, frame.flags[:1]),
    ast.Break: lambda frame, node: _leave(frame, node, frame.flags[:2]),
    ast.Return: _return,
    ast.Raise: _raise,
    ast.Assert: _assert,
    ast.Try: lambda frame, node: frame.at(node, handlers.run_try, frame, node, block),
    ast.With: lambda frame, node: frame.at(
        node, handlers.run_with, frame, node.items, lambda: block(frame, node.body)
    ),
    ast.Match: _match,
    **dict.fromkeys((ast.FunctionDef, ast.ClassDef), _define),
    **dict.fromkeys((ast.Import, ast.ImportFrom), _import),
    **dict.fromkeys((ast.Pass, ast.Global, ast.Nonlocal), lambda frame, node: None),
}
