"""Traced Python ints: 64 bits that raise where Python's would grow, with no check where they cannot."""

from collections.abc import Sequence

from lazytensor.graph import build, ranges
from lazytensor.graph.dtypes import FLOAT64, INT64
from lazytensor.graph.nodes import Node
from lazytensor.graph.terms import Term, f
from lazytensor.tensor.tensor import Tensor

_NEVER_WIDER = {
    "positive",
    "remainder",
    *(f"bitwise_{x}" for x in ("and", "or", "xor", "invert", "right_shift")),
}


def exact(name: str, values: Sequence[Tensor | int], result: Node) -> Node:
    """`result`, of an operator on Python ints, which raises instead of wrapping."""
    operands = [x._node if isinstance(x, Tensor) else build.constant(x, INT64) for x in values]
    message = "a traced Python int has 64 bits, and this one needs more: use a float, as in 2.0**i"
    found = unwrapped(name, operands, result, message)
    if name.endswith("shift") and ranges.interval(operands[1])[0] < 0:
        found = Term(found).required(Term(operands[1]) >= 0, ValueError, "negative shift count").node
    return found


def unwrapped(name: str, operands: Sequence[Node], result: Node, message: str) -> Node:
    """`result`, of an operator on signed integers, or an OverflowError."""
    if not _may_wrap(name, operands, result):
        return result
    return Term(result).required(_fits(name, Term(result), *map(Term, operands)), OverflowError, message).node


def _may_wrap(name: str, operands: Sequence[Node], result: Node) -> bool:
    if name in _NEVER_WIDER:
        return False
    (low, high), (other_low, other_high) = ranges.interval(operands[0]), ranges.interval(operands[-1])
    if name == "pow":
        return bool(max(-low, high, 1) ** min(max(other_high, 0), 64) >= 2**63)
    if name == "floor_divide":
        return low == -(2**63) and other_low < 0
    return not ranges.traced.cannot_wrap(result)


def _fits(name: str, result: Term, a: Term, b: Term | None = None) -> Term:
    if b is not None and name in ("add", "subtract"):
        return f.equal(result < a if name == "add" else result > a, b < 0)
    # A result that has wrapped is a multiple of 2**bits away, which even floats can tell.
    x = a.cast(FLOAT64)
    if b is None:
        estimate = getattr(f, name)(x)
    elif name == "bitwise_left_shift":
        estimate = x * f.pow(2.0, f.minimum(b, 64).cast(FLOAT64))
        estimate = f.where(b < 0, result.cast(FLOAT64), estimate)  # which is another error
    else:
        estimate = getattr(f, name)(x, b.cast(FLOAT64))
    return f.abs(estimate - result.cast(FLOAT64)) < 2.0 ** (8 * result.dtype.itemsize - 2)
