"""Traced Python ints: 64 bits that raise where Python's would grow, with no check where they cannot."""

import itertools
import operator
import weakref
from collections.abc import Callable, Sequence

import numpy as np

from lazytensor.graph import build, nodes
from lazytensor.graph.dtypes import FLOAT64, INT64
from lazytensor.graph.nodes import Node
from lazytensor.graph.terms import Term, f
from lazytensor.tensor.tensor import Tensor

Span = tuple[int, int]  # the least and the greatest value

_LEAST, _MOST = -(2**63), 2**63 - 1
_MOST_STEPS = 2**56  # years of a loop at a step a nanosecond
# Their extremes are at the ends of the operands' spans, or at 0.
_MONOTONIC: dict[str, Callable[..., int]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negative": operator.neg,
    "positive": operator.pos,
    "abs": abs,
    "square": lambda a: a * a,
    "bitwise_invert": operator.invert,
    "bitwise_left_shift": lambda a, b: a << min(max(b, 0), 64),
    "bitwise_right_shift": lambda a, b: a >> min(max(b, 0), 64),
}

_spans: weakref.WeakKeyDictionary[Node, Span] = weakref.WeakKeyDictionary()


def _span(node: Node) -> Span:
    if isinstance(node, nodes.Constant):
        return int(node.value), int(node.value)
    if isinstance(node, nodes.Map) and node.op == "astype":
        source = node.operands[0].dtype
        if source.kind in "iu" and source.itemsize < INT64.itemsize:
            return np.iinfo(source).min, np.iinfo(source).max
    return _spans.get(node, (_LEAST, _MOST))


def loop_index(index: Node, start: Node, stop: Node) -> Tensor:
    """The index of a loop over `range(start, stop)`."""
    least, most = _span(start)
    _spans[index] = least, max(least, min(_span(stop)[1] - 1, most + _MOST_STEPS))
    return Tensor(index, weak=True)


def exact(name: str, values: Sequence[Tensor | int], result: Node) -> Node:
    """`result`, of an operator on Python ints, which raises instead of wrapping."""
    operands = [x._node if isinstance(x, Tensor) else build.constant(x, INT64) for x in values]
    spans = list(map(_span, operands))
    least, most = _result_span(name, spans)
    found, terms = Term(result), list(map(Term, operands))
    if name.endswith("shift") and spans[1][0] < 0:
        found = found.required(terms[1] >= 0, ValueError, "negative shift count")
    if least < _LEAST or most > _MOST:
        message = "a traced Python int has 64 bits, and this one needs more: use a float, as in 2.0**i"
        found = found.required(_fits(name, Term(result), *terms), OverflowError, message)
    _spans[found.node] = max(least, _LEAST), min(most, _MOST)
    return found.node


def _result_span(name: str, spans: Sequence[Span]) -> Span:
    if name in _MONOTONIC:
        ends = [(low, high, min(max(low, 0), high)) for low, high in spans]
        values = list(itertools.starmap(_MONOTONIC[name], itertools.product(*ends)))
        return min(values), max(values)
    (low, high), (other_low, other_high) = spans
    size = max(-low, high)
    if name == "pow":
        size = max(size, 1) ** min(max(other_high, 0), 64)
        return -size, size
    if name == "floor_divide":
        return (min(low, 0), max(high, 0)) if other_low >= 0 else (-size, size)
    if name == "remainder":
        return min(other_low, 0), max(other_high, 0)
    bits = max((end if end >= 0 else ~end).bit_length() for span in spans for end in span)
    return (0 if min(low, other_low) >= 0 else -(1 << bits)), (1 << bits) - 1


def _fits(name: str, result: Term, a: Term, b: Term | None = None) -> Term:
    if b is not None and name in ("add", "subtract"):
        return f.equal(result < a if name == "add" else result > a, b < 0)
    # A result that has wrapped is a multiple of 2**64 away, which even floats can tell.
    x = a.cast(FLOAT64)
    if b is None:
        estimate = getattr(f, name)(x)
    elif name == "bitwise_left_shift":
        estimate = x * f.pow(2.0, f.minimum(b, 64).cast(FLOAT64))
    else:
        estimate = getattr(f, name)(x, b.cast(FLOAT64))
    return f.abs(estimate - result.cast(FLOAT64)) < 2.0**62
