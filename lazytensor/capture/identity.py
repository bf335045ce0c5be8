"""Python's `is`, where a trace has copies, or only the values of numbers."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from lazytensor.capture import caught, direct, numbers, private, tags, widening
from lazytensor.capture.branches import decided, definite, distributed
from lazytensor.capture.plain import Handle
from lazytensor.capture.session import Session, active
from lazytensor.capture.values import CONSTANTS, Restart, is_number, python_type
from lazytensor.errors import LazyTensorError, user_line
from lazytensor.graph import build
from lazytensor.graph.nodes import Input
from lazytensor.tensor import unknown
from lazytensor.tensor.tensor import Tensor, held_node, node_of

_SHARED = (bool, int, np.bool)  # Python has one object for each small value


@distributed
def identical(a: Any, b: Any) -> Any:
    session = active()
    a, b = (private.behind(session, definite(x)) for x in (a, b))
    if isinstance(a, tuple) and type(a) is type(b):
        _meet_tuples(session, a, b)
    if a is b:
        return True
    for x, other in ((a, b), (b, a)):
        if caught.is_part(x) and not (caught.is_class(x) and other is None):
            return caught.asked(operator.is_, x, other)
        if isinstance(x, Handle):
            return direct.simply(operator.is_, x, other)
    if is_number(a) and is_number(b) and Tensor in (type(a), type(b)):
        return _of_numbers(session, a, b)
    if isinstance(a, CONSTANTS) or isinstance(b, CONSTANTS) or _type(a) is not _type(b):
        return False
    if id(a) in session.tags.merged or id(b) in session.tags.merged:
        return _of_copies(session, a, b)
    return _of_callers(session, a, b)


def _type(value: Any) -> type:
    return python_type(value) if isinstance(value, Tensor) else type(value)


def _meet_tuples(session: Session, *tuples: Any) -> None:
    """Which tuple is which is guarded only where a program asks."""
    for each in tuples:
        session.original(each)
        if (found := session.tuples.get(id(each))) is not None:
            if found[1] is None:
                raise LazyTensorError(
                    f"{user_line()}: a transform such as grad or vmap has only a copy of this tuple. Compare "
                    "its items"
                )
            session.lessons.by_reference.add(found[1])
            raise Restart


def _of_numbers(session: Session, a: Any, b: Any) -> Any:
    widening.reveal(a, b)
    if _type(a) is not _type(b):
        return False
    if _type(a) in _SHARED:
        return decided(numbers.as_python(a == b))
    _refuse_merged(session, a, b, "numbers. Write ==, or np.isnan")
    x, other = (a, b) if isinstance(a, Tensor) else (b, a)
    if not isinstance(other, Tensor) and (isinstance(held_node(x), Input) or not math.isfinite(abs(other))):
        unknown.refuse(node_of(x), "`is` of numbers")
    return False  # each operation makes a new one


def _refuse_merged(session: Session, a: Any, b: Any, what: str) -> None:
    if found := [session.tags.merged[id(x)][1] for x in (a, b) if id(x) in session.tags.merged]:
        message = f"after a compiled loop or branch, `is` cannot compare these {what}"
        session.merges.refuse(frozenset().union(*found), message, can_be_exact=False)


def _of_copies(session: Session, a: Any, b: Any) -> Any:
    if isinstance(a, tuple):
        _refuse_merged(session, a, b, "tuples. Compare their positions or their items")
    session.merges.need_tags(tags.OBJECTS)
    for each in (a, b):
        session.take_by_reference(each)
    first, second = (session.tags.of(x, 1)[0] for x in (a, b))
    return decided(Tensor(build.apply("equal", first, second), weak=True))


def _of_callers(session: Session, a: Any, b: Any) -> bool:
    first, second = map(session.original, (a, b))
    for x, other, outer in ((a, b, second), (b, a, first)):
        if outer or id(other) in session.rebuilt or id(other) in session.unseen:
            session.take_by_reference(x)
            private.refuse_identity(session, x)
    if not (first and second):
        return False
    is_same = first[1] is second[1]
    session.outer.guards.require(f"({first[0].name} is {second[0].name}) is {is_same}")
    return is_same
