"""Arithmetic on positions and sizes that may be known only at run time.

Equal expressions give the same node, so that two slices with equal bounds have one size and need no check.
Whatever the integer ranges decide is left out.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Hashable, Iterable
from typing import TypeAlias

from lazytensor.graph import build, ranges
from lazytensor.graph.dtypes import BOOL, INT64
from lazytensor.graph.linear_forms import Affine
from lazytensor.graph.nodes import Map, Node, Require
from lazytensor.graph.shapes import RunTimeSize, Size

Integer: TypeAlias = int | Node  # the node is an int64 scalar

_MAX_DEPTH = 8
_made: weakref.WeakValueDictionary[Hashable, Node] = weakref.WeakValueDictionary()
_shown: weakref.WeakSet[Node] = weakref.WeakSet()


def node_for(x: Integer) -> Node:
    return x if isinstance(x, Node) else build.size_of(x)


def form_of(x: Integer) -> Affine:
    return ranges.traced.of(x) if isinstance(x, Node) else Affine({}, x)


def value_of(size: Size) -> Integer:
    return size if isinstance(size, int) else build.size_of(size)


def size_for(x: Integer) -> Size:
    """The size that a value gives, or 0 for a negative one."""
    x = maximum(x, 0)
    return RunTimeSize(x) if isinstance(x, Node) else x


def product(shape: Iterable[Size]) -> Integer:
    factors: list[Integer] = [1, *map(value_of, shape)]
    return functools.reduce(times, factors)


def shown(length: Node) -> Node:
    """Note that users hold this length, which must give the same size if they hand it back."""
    _shown.add(length)
    return length


def checked_size(x: Integer, message: str) -> Size:
    """The size that a value gives, which raises ValueError if that is negative."""
    if isinstance(x, Node) and x in _shown:
        return RunTimeSize(x)
    if is_at_most(0, x):
        return size_for(x)
    return RunTimeSize(_required(maximum(x, 0), _applied("greater_equal", x, 0), message))


def _required(x: Integer, holds: Integer, message: str) -> Node:
    checked = build.require(node_for(x), build.cast(node_for(holds), BOOL), ValueError, message)
    return _made.setdefault((message, x, holds), checked)


def integer(node: Node) -> Integer:
    """A scalar of any integer dtype, in the form that equal values share."""
    if node.dtype != INT64:
        node = _made.setdefault(("astype", node), build.cast(node, INT64))
    return node if node in _shown else total((node, 1))


def total(*terms: tuple[Integer, int]) -> Integer:
    """The sum of values, each times its factor."""
    factors: dict[Node, int] = {}
    constant = sum([_collect(x, factor, factors, _MAX_DEPTH) for x, factor in terms])
    factors = {x: factor for x, factor in factors.items() if factor}
    if not factors:
        return constant
    if not constant and list(factors.values()) == [1]:
        return next(iter(factors))
    key = (frozenset(factors.items()), constant)
    if (found := _made.get(key)) is None:
        found = node_for(_wrapped(constant)) if constant else None
        for x, factor in factors.items():
            op, factor = ("subtract", -factor) if found and factor < 0 else ("add", factor)
            term = x if factor == 1 else build.apply("multiply", x, node_for(_wrapped(factor)))
            found = build.apply(op, found, term) if found else term
        assert found is not None
        _made[key] = found
    return found


def _wrapped(number: int) -> int:
    return (number + 2**63) % 2**64 - 2**63


def _collect(x: Integer, factor: int, factors: dict[Node, int], depth: int) -> int:
    """Add the terms of `factor * x` to `factors`, and give its constant."""
    if not isinstance(x, Node):
        return x * factor
    if isinstance(x, Require):  # whatever its value, it must be read
        factors[x] = factors.get(x, 0) + factor
        return 0
    if not (form := form_of(x)).terms:
        return form.constant * factor
    if depth and isinstance(x, Map):
        a, b = x.operands[0], x.operands[-1]
        if x.op in ("copy", "positive", "negative"):
            return _collect(a, -factor if x.op == "negative" else factor, factors, depth - 1)
        if x.op in ("add", "subtract"):
            sign = 1 if x.op == "add" else -1
            return _collect(a, factor, factors, depth - 1) + _collect(b, sign * factor, factors, depth - 1)
        for a, b in (x.operands, x.operands[::-1]) if x.op == "multiply" else ():
            if not form_of(b).terms:
                return _collect(a, factor * form_of(b).constant, factors, depth - 1)
    factors[x] = factors.get(x, 0) + factor
    return 0


def plus(a: Integer, b: Integer) -> Integer:
    return total((a, 1), (b, 1)) if isinstance(a, Node) or isinstance(b, Node) else a + b


def minus(a: Integer, b: Integer) -> Integer:
    return total((a, 1), (b, -1))


def times(a: Integer, b: Integer) -> Integer:
    if isinstance(b, Node):
        return _applied("multiply", a, b) if isinstance(a, Node) else total((b, a))
    return total((a, b)) if isinstance(a, Node) else a * b


def quotient(a: Integer, b: Integer) -> Integer:
    if b == 1:
        return a
    return _applied("floor_divide", a, b) if isinstance(a, Node) or isinstance(b, Node) else a // b


def is_at_most(a: Integer, b: Integer) -> bool:
    return (form_of(a) - form_of(b)).high <= 0


def minimum(a: Integer, b: Integer) -> Integer:
    return a if is_at_most(a, b) else b if is_at_most(b, a) else _applied("minimum", a, b)


def maximum(a: Integer, b: Integer) -> Integer:
    return a if is_at_most(b, a) else b if is_at_most(a, b) else _applied("maximum", a, b)


def if_negative(x: Integer, then: Integer, otherwise: Integer) -> Integer:
    if is_at_most(0, x) or then == otherwise:
        return otherwise
    return then if is_at_most(x, -1) else _applied("where", _applied("less", x, 0), then, otherwise)


def _applied(op: str, *operands: Integer) -> Integer:
    node = _made.get((op, *operands)) or build.apply(op, *map(node_for, operands))
    _made[op, *operands] = node
    form = form_of(node)
    return node if form.low < form.high else form.low


def count(start: Integer, stop: Integer, step: Integer) -> Size:
    """`len(range(start, stop, step))`, for a step that is not 0."""
    span = if_negative(step, minus(start, stop), minus(stop, start))
    stride = maximum(if_negative(step, minus(0, step), step), 1)
    return size_for(plus(quotient(minus(span, 1), stride), 1))


def nonzero_step(step: Integer, message: str) -> Integer:
    """`step`, which raises when it is read if it is 0."""
    if not isinstance(step, Node) or is_at_most(1, step) or is_at_most(step, -1):
        return step
    return _required(step, _applied("not_equal", step, 0), message)


def clamped(start: Integer | None, stop: Integer | None, step: Integer, size: Size) -> tuple[Integer, Size]:
    """The first position of a slice of an axis, and how many it has, by Python's rules."""
    length = value_of(size)
    low = if_negative(step, -1, 0)
    high = plus(length, low)

    def position(bound: Integer) -> Integer:
        if not isinstance(bound, Node):
            bound = max(min(bound, ranges.LONGEST_AXIS), -ranges.LONGEST_AXIS)
        return minimum(maximum(if_negative(bound, plus(bound, length), bound), low), high)

    first = if_negative(step, high, low) if start is None else position(start)
    found = count(first, if_negative(step, low, high) if stop is None else position(stop), step)
    return first, size if form_of(value_of(found)) == form_of(length) else found
