"""Whether a run that failed has lost writes to outer state which Python would have made."""

from __future__ import annotations

import contextlib
import traceback
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from lazytensor.capture import raising
from lazytensor.capture.session import active
from lazytensor.error_state import CheckedOrigin
from lazytensor.errors import LazyTensorError, Origin, Refusal
from lazytensor.graph import nodes
from lazytensor.graph.array_ops import Call
from lazytensor.graph.control import Loop
from lazytensor.graph.effects import is_effect
from lazytensor.graph.nodes import Node
from lazytensor.graph.structure import can_raise
from lazytensor.tensor import effects
from lazytensor.tensor.history import history_of


class Awaited(NamedTuple):
    """The error of a run, for a trace in which it stays pending."""

    kind: type[Exception]
    message: str | None  # of a NaN: it names the only line that needs watching, and every line could make one

    @classmethod
    def of(cls, error: Exception) -> Awaited:
        return cls(type(error), str(error) if isinstance(error, FloatingPointError) else None)


def may_follow(error: Exception, work: Iterable[Node], first_write: int | None) -> bool:
    """Whether the work that came after the first write, which has this serial, may have raised `error`."""
    if first_write is None or isinstance(error, Refusal):
        return False
    suspects = [(node, x) for node in work for x in _within(node) if _may_raise(x, error)]
    named = [(node, x) for node, x in suspects if f"({x.origin})" in str(error)]
    return any(history_of(node).serial > first_write for node, _ in named or suspects)


def may_fail(work: Iterable[Node]) -> bool:
    """Whether `may_follow` could hold for any error."""
    return any(can_raise(x) or type(x.origin) is CheckedOrigin for node in work for x in _within(node))


def _within(node: Node) -> list[Node]:
    return [x for inner in node.body.nodes for x in _within(inner)] if isinstance(node, Loop) else [node]


def _may_raise(node: Node, error: Exception) -> bool:
    if is_effect(node):
        return _has_passed(error, "lazytensor.tensor.host_calls")
    if isinstance(error, FloatingPointError) and type(node.origin) is CheckedOrigin:
        return True
    if isinstance(node, nodes.Require):
        return isinstance(error, node.error)
    if isinstance(node, nodes.Gather | nodes.Scatter):
        return isinstance(error, IndexError)
    if isinstance(node, nodes.Map):
        return can_raise(node) and type(error) is ValueError
    return isinstance(node, Call) and not isinstance(error, IndexError)


def is_from_host_call(error: Exception) -> bool:
    return _has_passed(error, "lazytensor.capture.host")


def _has_passed(error: Exception, module: str) -> bool:
    return any(x.f_globals.get("__name__") == module for x, _ in traceback.walk_tb(error.__traceback__))


@contextlib.contextmanager
def watched() -> Iterator[None]:
    """Around the tracing of a body that is never unrolled, whose writes an exception undoes."""
    try:
        yield
    except raising.OF_THE_TRACE:
        raise
    except Exception as error:
        session = active()
        cause, places = session.journal.interrupted
        is_caught = any(x and isinstance(error, x) for x in session.handlers)
        for place in places if cause is error else ():
            if session.is_visible(place) or (is_caught and place.owner is not effects.token()):
                raise refusal(error, (place.label, None), "Mend it, or catch it within the body") from error
        raise


def refusal(
    error: Exception,
    effect: tuple[str, Origin | None] | None,
    advice: str = "To go on after this error, catch it within the compiled function",
) -> LazyTensorError:
    """What is raised in place of `error`, so that no handler goes on with state that Python never had."""
    label, line = effect or ("outer state", None)
    return LazyTensorError(
        f"{type(error).__name__}: {error}\n{f'{line}: ' if line else ''}the compiled code failed, and so may "
        f"have lost an earlier write to {label}. {advice}"
    )
