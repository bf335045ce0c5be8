"""A Python loop, as one compiled loop where it can be, and otherwise unrolled."""

from __future__ import annotations

import time
import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lazytensor.capture import raising, unread
from lazytensor.capture.branches import branch, decided, unless
from lazytensor.capture.carries import Carries, Peel, Traits
from lazytensor.capture.counters import Counters
from lazytensor.capture.journal import Variable
from lazytensor.capture.session import Session, active
from lazytensor.capture.values import Unreachable, integer_node
from lazytensor.capture.watches import Watch
from lazytensor.errors import LazyTensorError, Refusal, user_line
from lazytensor.graph import build, ranges
from lazytensor.graph.control import Loop
from lazytensor.graph.dtypes import BOOL, INT64
from lazytensor.graph.effects import has_effects
from lazytensor.graph.graph import Graph, topological_order
from lazytensor.graph.nodes import Input, Node
from lazytensor.graph.shapes import RunTimeSize
from lazytensor.tensor import scopes
from lazytensor.tensor.deferred import holds_tensors
from lazytensor.tensor.history import history_of
from lazytensor.tensor.memory import LayoutError
from lazytensor.tensor.streams import Strides
from lazytensor.tensor.subtrace import body_parameter, enclosed
from lazytensor.tensor.tensor import Tensor, node_of
from lazytensor.transforms.loop_forms import results_of

SHORT = 8  # so few steps are unrolled, and then fuse
_MAX_UNROLLED_NEST = 32
_MAX_RESIZING_STEPS = 32  # up to here, fixed shapes are worth more than a shorter program
_MAX_PEELED = 2
_PATIENCE_SECONDS = 3
UNDECIDED = "serial"  # as far as tracing can tell: the passes test its steps for dependences
_ENDLESS = int(np.iinfo(INT64).max)


@dataclass
class Steps:
    """The items of a loop, by a position that may be traced. With None for `length`, there is no end."""

    length: Any
    item: Callable[[Any], Any]
    watches: tuple[Watch, ...] = ()  # on the containers behind it, which the loop may change
    is_listed: bool = False  # its items are Python's own values, which lose something as run-time ones

    def check(self) -> None:
        for watch in self.watches:
            watch.check()


@dataclass
class Body:
    """`run(item)` takes a step, and `stop` then says whether that was the last."""

    run: Callable[[Any], None]
    stop: Variable
    unread: Mapping[Hashable, bool] = field(default_factory=dict)  # as in Traits
    has_loops: bool = False


class _Unroll(Exception):
    """Why a loop is better unrolled."""


def note(session: Session, fate: str) -> None:
    session.loops.setdefault(user_line(), {})[fate] = None


def repeat(steps: Steps, body: Body) -> None:
    session = active()
    hint, began, done = session.hints[session.site], next(scopes.moments), 0
    is_counted = type(steps.length) is int
    reason = hint.unrolled or ("its steps cannot run as one task" if session.lessons.unrolls else None)
    if is_counted and not reason and _is_short(session, steps, body):
        loops = session.compiled_loops
        done = unroll(
            steps,
            body,
            0,
            "it is short",
            lambda at: not steps.is_listed and session.compiled_loops > loops and steps.length > at + 1,
        )
    while not _is_over(steps, body, done):
        can_unroll = is_counted or (steps.length is None and decided(body.stop.get()) is False)
        hint.can_unroll = can_unroll
        if reason and can_unroll:
            done = unroll(
                steps, body, done, reason, lambda _: not is_counted and decided(body.stop.get()) is not False
            )
            hint.unrolled = reason if is_counted or _is_over(steps, body, done) else None
            continue
        if done < hint.peeled or (is_counted and (steps.length - done) % hint.period):
            take(steps, body, done)
            done += 1
            continue
        try:
            _compile(session, steps, body, done, began, can_unroll)
            return steps.check()
        except Peel as peel:
            hint.period, hint.peeled = (
                (peel.period, hint.peeled) if peel.period > 1 else (hint.period, done + 1)
            )
        except _Unroll as why:
            reason = str(why)
    return None


def _is_short(session: Session, steps: Steps, body: Body) -> bool:
    count: int = steps.length
    return count <= 1 or (
        count <= SHORT
        and count * session.unrolled_steps <= _MAX_UNROLLED_NEST
        and (steps.is_listed or not body.has_loops)
    )


def _is_over(steps: Steps, body: Body, done: int) -> bool:
    if decided(body.stop.get()) is True:
        return True
    steps.check()
    return type(steps.length) is int and done >= steps.length


def take(steps: Steps, body: Body, position: int) -> None:
    """One step, if the loop gets so far."""
    session = active()
    outer, session.steps = session.steps, (*session.steps, position)

    def step() -> None:
        unless(body.stop, lambda: unless(session.unwinding, lambda: body.run(steps.item(position))))

    try:
        branch(steps.length > position if isinstance(steps.length, Tensor) else True, step, lambda: None)
    finally:
        session.steps = outer


def unroll(steps: Steps, body: Body, done: int, reason: str, gives_up: Callable[[int], bool]) -> int:
    session, start = active(), time.perf_counter()
    outer = session.unrolled_steps
    session.unrolled_steps *= steps.length if type(steps.length) is int else SHORT
    try:
        while not _is_over(steps, body, done):
            if gives_up(done):
                return done
            take(steps, body, done)
            done += 1
            if time.perf_counter() - start > _PATIENCE_SECONDS and not session.has_warned:
                session.has_warned = True
                message = f"this loop is being unrolled, which is slow, because {reason}"
                warnings.warn_explicit(message, UserWarning, *(user_line() or ("<unknown>", 0)))
    finally:
        session.unrolled_steps = outer
    note(session, f"unrolled, because {reason}")
    return done


def _compile(session: Session, steps: Steps, body: Body, done: int, began: int, can_unroll: bool) -> None:
    hint = session.hints[session.site]
    period, length = hint.period if type(steps.length) is int else 1, None
    if isinstance(steps.length, Tensor):
        count = integer_node(steps.length)
        count = build.apply("maximum", integer_node(steps.length - done), build.size_of(0)) if done else count
    else:
        length = None if steps.length is None else (steps.length - done) // period
        count = build.size_of(_ENDLESS if length is None else length)
    first = _goes_on(session, body)
    traits = Traits(
        length,
        False,
        first is True and not isinstance(steps.length, Tensor),
        done < _MAX_PEELED,
        body.unread,
        began,
    )
    carries, own = Carries(session, traits), set[Node]()
    ends, strides = [first], Strides()

    def run(step: Tensor) -> None:
        for flag in (body.stop, session.unwinding):
            session.journal.write(flag, False)
        for offset in range(period):
            position = step * period if period > 1 else step
            item = steps.item(position + (done + offset) if done + offset else position)
            unless(body.stop, lambda item=item: body.run(item))  # type: ignore[misc]

    try:
        while not (strides.rewind() and carries.is_settled):
            strides.begin(step := body_parameter((), INT64, "step"))
            ranges.note_step(step, count)
            session.examples[step] = build.size_of(0)
            with carries.attempt(step) as region, scopes.body("body", step):
                own = {step, *carries.parameters}
                session.unrollable |= own if can_unroll else set()
                _trace(session, lambda step=step: run(Tensor(step, weak=True)), can_unroll)  # type: ignore[misc]
                ends = [first, _goes_on(session, body)]
                traits.is_full = length is not None and all(end is True for end in ends)
    except (Peel, Exception) as error:
        strides.rewind()
        if carries.is_hinted and hint.carries.pop(session.steps, {}) and _may_blame(error, own):
            return _compile(session, steps, body, done, began, can_unroll)
        if isinstance(error, Peel) or not can_unroll or not _may_blame(error, own):
            raise
        raise _Unroll(_reason(error)) from None
    owners = {id(watch.owner) for watch in steps.watches}
    if can_unroll and any(type(key) is tuple and key[0] in owners for key in carries.carried):
        raise _Unroll("it changes the list or dict that it runs over")

    stops = any(end is not True for end in ends)
    flags = (
        [node_of(end) if isinstance(end, Tensor) else build.constant(end) for end in ends] if stops else []
    )
    parameters = [step, *([body_parameter((), BOOL, "goes on")] if stops else []), *carries.parameters]
    starts, outputs = [*flags[:1], *carries.starts], [*flags[1:], *carries.ends]
    accesses = unread.Body.of(region, history_of(step).serial, outputs, parameters[1:], stops)
    if accesses.check:
        parameters.append(body_parameter((), BOOL, "checked"))
        starts.append(build.constant(True))
        outputs.append(build.apply("logical_and", parameters[-1], accesses.check))
    graph, outer = enclosed(outputs, parameters)
    if can_unroll and length is not None and _has_varying_sizes(graph):
        if length * session.unrolled_steps <= _MAX_RESIZING_STEPS and not _has_loops(graph):
            raise _Unroll("it is short, and its shapes change")
        session.resizing.append(hint)
    kind = "while" if steps.length is None else "for"
    loop = build.loop(kind, graph, count, starts, (), outer, length=length, stops=stops)
    counters = Counters(loop)
    if can_unroll and counters.overflow():
        raise _Unroll("its Python ints outgrow 64 bits")
    results = results_of(loop)
    note(session, _fate(loop, results, carries))
    results = [known or node for known, node in zip(counters.results(), results, strict=True)]
    accesses.finish(results, results[-1] if accesses.check else None)
    carries.finish(results[stops:])
    strides.finish(length)
    session.compiled_loops += 1
    return None


def _trace(session: Session, step: Callable[[], None], can_unroll: bool) -> None:
    """Unrolling, where possible, tells whether an exception is the program's or comes of a traced index."""
    if not can_unroll:
        raising.raises(session, step)
        return
    try:
        step()
    except Unreachable:
        raise _Unroll("each step raises") from None


def _goes_on(session: Session, body: Body) -> Any:
    flags = [decided(flag.get()) for flag in (body.stop, session.unwinding)]
    if any(flag is True for flag in flags):
        return False
    traced = [build.apply("logical_not", node_of(flag)) for flag in flags if flag is not False]
    return not traced or Tensor(build.apply("logical_and", *traced) if traced[1:] else traced[0])


def _may_blame(error: BaseException, own: set[Node]) -> bool:
    """Whether the value that was needed would be known, or known better, without this loop's parameters."""
    leaves: Sequence[Input] | None = getattr(error, "unknown", None)
    if not leaves:
        return not isinstance(error, RecursionError | LayoutError)
    return not own.isdisjoint(leaves) and all(history_of(leaf).is_body_parameter for leaf in leaves)


def _reason(error: BaseException) -> str:
    if isinstance(error, _Unroll):
        return str(error)
    if request := getattr(error, "request", None):
        return f"{str(error).partition(': ')[0]} needs a Python value for {request}"
    if isinstance(error, Refusal):
        return f"as a loop it failed at {str(error).partition('. ')[0]}"
    return f"as a loop it raised {type(error).__name__ if holds_tensors(error) else repr(error)}"


def _is_loop(node: Node) -> bool:
    return isinstance(node, Loop) and node.kind != "cond"


def _has_loops(body: Graph) -> bool:
    return any(_is_loop(node) or _has_loops(node.body) for node in body.nodes if isinstance(node, Loop))


def _has_varying_sizes(body: Graph) -> bool:
    """Whether a size comes from the step or from a carry's shape alone, so that unrolling would fix it."""
    sizes = [size.length for node in body.nodes for size in node.shape if isinstance(size, RunTimeSize)]
    return bool(sizes) and (
        any(node.lengths for node in body.inputs[1:]) or body.inputs[0] in topological_order(sizes)
    )


def _fate(loop: Loop, results: Sequence[Node], carries: Carries) -> str:
    kept = [
        node
        for node in topological_order(results, loop.operands)[len(set(loop.operands)) :]
        if _is_loop(node)
    ]
    if not any(node.origin == loop.origin for node in kept):
        return "parallel, as array operations"
    if has_effects(loop):
        return "serial, because it has effects, which keep their order"
    if loop.stops:
        return "serial, because a step decides whether there is another"
    if labels := carries.labels:
        return f"serial, because it carries {', '.join(dict.fromkeys(labels))} from step to step"
    return UNDECIDED


def refuse_endless() -> None:
    raise LazyTensorError(
        f"{user_line()}: this loop ends on a run-time value, but runs over an iterator that cannot be "
        "compiled and may have no end. Loop over a range, or write it with `while`"
    )
