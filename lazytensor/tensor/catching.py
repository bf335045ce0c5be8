"""Flags for the errors that an operation would raise, so that an `except` can be compiled as a branch."""

from __future__ import annotations

import operator
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from lazytensor.error_state import end_operation
from lazytensor.errors import Refusal
from lazytensor.graph import build
from lazytensor.graph.dtypes import FLOAT64
from lazytensor.graph.graph import topological_order
from lazytensor.graph.nodes import Node
from lazytensor.graph.terms import Term, f
from lazytensor.tensor import scopes
from lazytensor.tensor.history import history_of, next_serial
from lazytensor.tensor.host_calls import Failure
from lazytensor.tensor.tensor import Tensor, node_of
from lazytensor.transforms.failures import Failures
from lazytensor.transforms.float_checks import checked_outputs

_DIVISIONS = (operator.truediv, operator.floordiv, operator.mod, divmod)
_DIVISIONS_IN_PLACE = (operator.itruediv, operator.ifloordiv, operator.imod)
_POWERS = (operator.pow, operator.ipow, pow)
_GROWING = frozenset(("exp", "exp2", "expm1", "cosh", "sinh", "ldexp"))
_WITH_POLES = frozenset(("pow", "gamma", "lgamma"))  # which also overflow


def failures_of(
    action: Callable[[], Any],
    is_awaited: Callable[[type], bool],
    function: Any = None,
    args: Sequence[Any] = (),
) -> list[Failure]:
    """The awaited ways in which `action`, one operation, would fail. At most one of them happens.

    This traces the action. The caller undoes its writes, and traces it again for the runs on which none
    happens. If it stands for `function(*args)`, the errors of Python's own numbers count too.
    """
    start, made = next_serial(), list[weakref.ref[Tensor]]()
    with scopes.child("internal", recorders=(lambda x: made.append(weakref.ref(x)),)):
        result = action()
    end_operation()
    # The Tensors that are still alive are its results, and what it wrote to.
    roots = [x._held for reference in made if (x := reference()) is not None]
    if roots and all(_is_number(x) for x in args):
        for holds, error, message in _python_errors(function, args, result):
            roots.insert(0, build.require(build.constant(False), holds.node, error, message))
    found = Failures(_since(start, checked_outputs(roots, _since(start, roots))))
    return [
        Failure(Tensor(f.equal(Term(found.code), number).node), error(message))
        for number, (error, message) in enumerate(found.errors, 1)
        if is_awaited(error) and not issubclass(error, Refusal)
    ]


def _since(start: int, roots: Sequence[Node]) -> list[Node]:
    def is_old(node: Node) -> bool:
        return history_of(node).serial < start

    return [node for node in topological_order(roots, stops_at=is_old) if not is_old(node)]


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | complex) or (isinstance(value, Tensor) and not value.shape)


def _python_errors(
    function: Any, args: Sequence[Any], result: Any
) -> Iterator[tuple[Term, type[Exception], str]]:
    """Where Python raises and compiled code gives IEEE's value: what must hold, and the error otherwise."""
    are_pythons = all(
        x._weak if isinstance(x, Tensor) else type(x) in (bool, int, float, complex) for x in args
    )
    is_maths = getattr(function, "__module__", None) in ("math", "cmath")
    if not (
        is_maths
        or (are_pythons and any(function is x for x in (*_DIVISIONS, *_DIVISIONS_IN_PLACE, *_POWERS)))
    ):
        return
    terms = [Term(node_of(x if isinstance(x, Tensor | complex) else float(x))) for x in args]
    terms = [x if x.is_complex else x.cast(FLOAT64) for x in terms]
    if not is_maths and function not in _POWERS:
        yield f.not_equal(terms[1], 0), ZeroDivisionError, "division by zero"
        return
    if not isinstance(result, Tensor) or result.dtype.kind not in "fc":
        return
    y, was_finite, was_nan = Term(node_of(result)), Term(build.constant(True)), Term(build.constant(False))
    for x in terms:
        was_finite, was_nan = was_finite & f.isfinite(x), was_nan | f.isnan(x)
    infinite, name = f.isinf(y) & was_finite, function.__name__
    if not is_maths:
        at_zero = f.equal(terms[0], 0)
        yield ~(infinite & ~at_zero), OverflowError, "Numerical result out of range"
        yield ~(infinite & at_zero), ZeroDivisionError, "0.0 cannot be raised to a negative power"
        return
    is_pole = Term(build.constant(name not in _GROWING))
    if name in _WITH_POLES:
        is_pole = f.equal(terms[0], 0) if name == "pow" else terms[0] <= 0
    yield ~(infinite & ~is_pole), OverflowError, "math range error"
    yield ~((infinite & is_pole) | (f.isnan(y) & ~was_nan)), ValueError, "math domain error"
