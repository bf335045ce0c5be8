"""A function that finds its answer left by the last call, as a memo or a warm start does, has no slope there.

Tracing finds the stores that a test of closeness to the variables decides, and the run raises if it has
renewed none of them.
"""

from __future__ import annotations

import collections
import functools
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from lazytensor import tree
from lazytensor.capture import lists
from lazytensor.capture.branches import branch
from lazytensor.capture.session import Session
from lazytensor.capture.values import Choice
from lazytensor.errors import LazyTensorError
from lazytensor.graph import build
from lazytensor.graph.control import Loop
from lazytensor.graph.graph import topological_order
from lazytensor.graph.nodes import Constant, Node
from lazytensor.graph.terms import Term, f
from lazytensor.tensor import effects, versions
from lazytensor.tensor.tensor import Tensor, node_of
from lazytensor.transforms.reverse import pullback

_VARIES, _REMEMBERS, _DECIDED = 1, 2, 4  # it depends on the variables, on a store, on a test of closeness
_MAX_TOLERANCE = 1e-3
_EQUALITIES, _ORDERINGS = ("equal", "not_equal"), ("less", "less_equal", "greater", "greater_equal")
_SCALINGS = ("add", "multiply", "maximum", "astype", "broadcast", "copy")


class _Store(NamedTuple):
    label: str
    old: Node
    new: Node


def check(session: Session, variables: Sequence[Node], results: Sequence[Node]) -> None:
    if not session.outer_writes:
        return
    stores, containers = _stores(session), list(_containers(session))
    used = topological_order(results)
    order = topological_order([*results, *[x.new for x in stores], *[node_of(x) for _, x in containers]])
    given = dict.fromkeys(variables, _VARIES) | dict.fromkeys([x.old for x in stores], _REMEMBERS)
    marks = _marks(order, given)
    if not any(marks[x] & _DECIDED for x in results):
        return
    is_used = set(used).__contains__
    if stores := [x for x in stores if is_used(x.old) and ~marks[x.new] & (_VARIES | _DECIDED) == 0]:
        kept = [np.array_equal(Tensor(x.old), Tensor(x.new)) for x in stores]
        has_slope = functools.partial(_has_slope, [x.new for x in stores], variables)
        branch(functools.reduce(operator.and_, kept), lambda: _require(has_slope(), stores[-1].label), tuple)
    hits = [Tensor(x) == (x.op == "equal") for x in used if x.op in _EQUALITIES and _is_test(x, marks)]
    for label, is_renewed in containers if hits else ():
        if marks[node_of(is_renewed)] & _DECIDED:
            _require(is_renewed | ~functools.reduce(operator.or_, [x.all() for x in hits]), label)
    for key, copy in session.outer.copies.items() if hits else ():  # a full deque's length tells nothing
        if type(copy.copy) is collections.deque and key in session.outer.lines and copy.items:
            _require(~functools.reduce(operator.or_, [x.all() for x in hits]), copy.source.label)


def _require(holds: Any, label: str) -> None:
    message = (
        f"the function reuses {label} from an earlier call at this point, and what was stored has no "
        "derivative. Compute it afresh at each call, or have lt.value_and_grad give the value too"
    )
    effects.performed(Tensor(build.require(node_of(holds), node_of(holds), LazyTensorError, message)))


def _has_slope(values: Sequence[Node], variables: Sequence[Node]) -> Any:
    """A step that has changed no bit may still have renewed the derivative, as Newton's does."""
    uneven = [build.cast((2 + f.sin(Term(x))).node, x.dtype) for x in values]
    return functools.reduce(operator.or_, [Tensor(x).any() for x in pullback(values, uneven, variables)])


def _marks(order: Iterable[Node], given: Mapping[Node, int]) -> dict[Node, int]:
    marks = dict(given)
    for node in [x for x in order if x not in given]:
        mark = functools.reduce(operator.or_, [marks[x] for x in node.operands], 0)
        if isinstance(node, Loop):
            inner: dict[Node, int] = dict(
                zip(node.body.inputs, [marks[x] for x in node.operands], strict=True)
            )
            inner = _marks(node.body.nodes, inner | dict.fromkeys(node.split(node.body.inputs)[1], mark))
            mark = functools.reduce(operator.or_, [inner[x] for x in node.body.outputs], mark)
        marks[node] = mark
        marks[node] |= _DECIDED * _is_test(node, marks)
    return marks


def _is_test(node: Node, marks: Mapping[Node, int]) -> bool:
    """Whether it asks if the variables are at, or close to, a point that may have been stored."""
    if node.op not in (*_EQUALITIES, *_ORDERINGS) or node.operands[0].dtype.kind not in "fc":
        return False
    if node.op in _ORDERINGS:
        return ~marks[node] & (_VARIES | _REMEMBERS) == 0 and any(map(_is_tolerance, node.operands))
    others = [x for x in node.operands if not marks[x] & _VARIES]
    is_zero = any(isinstance(x, Constant) and not np.any(x.value) for x in others)
    return bool(marks[node] & _VARIES and (marks[node] & _REMEMBERS or (others and not is_zero)))


def _is_tolerance(node: Node, depth: int = 0) -> bool:
    if isinstance(node, Constant):
        return not node.shape and bool(0 < abs(node.value) <= _MAX_TOLERANCE)
    return depth < 4 and node.op in _SCALINGS and any(_is_tolerance(x, depth + 1) for x in node.operands)


def _options(value: Any) -> Sequence[Any]:
    return value.options if type(value) is Choice else [value]


def _stores(session: Session) -> list[_Store]:
    """The floats of outer state that are written."""
    outer = session.outer
    rows = [
        (x.label, old, new)
        for x in outer.shadows.writes()
        for value in _options(x.get())
        for old, part in zip(*[tree.leaves(y, session.is_outer) for y in (x.first, value)], strict=False)
        for new in _options(part)
    ]
    rows += [(x.source.label, x.tensor, x.tensor) for x in outer.inputs if versions.stamp(x.tensor)]
    inputs = {id(x.tensor): x.node for x in outer.inputs if x.node.dtype.kind in "fc"}
    return [
        _Store(label, inputs[id(old)], node_of(new))
        for label, old, new in rows
        if id(old) in inputs and isinstance(new, Tensor) and new.dtype.kind in "fc"
    ]


def _containers(session: Session) -> Iterator[tuple[str, Tensor]]:
    """Those that only some paths replace or append to, each with whether this one has."""
    outer = session.outer
    for shadow in outer.shadows.writes():
        if session.is_outer(shadow.first) and shadow.assigned and isinstance(shadow.assigned.get(), Tensor):
            yield shadow.label, shadow.assigned.get() != 0
    for key, tail in outer.listings.tails.items():
        if outer.listings.has_read(outer.objects[key][0]) and isinstance(count := lists.length(tail), Tensor):
            yield outer.objects[key][1].label, count > 0
