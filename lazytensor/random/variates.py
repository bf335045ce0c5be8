"""Standard variates as nodes. Each element is a function of a key and of its own position alone."""

import math
from typing import Any

from lazytensor.frontend.tensors.streams import KEY
from lazytensor.graph import build
from lazytensor.graph.dtypes import FLOAT32, FLOAT64, INT32, DType
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import NamedSize, Shape, element_count


def op(name: str, *operands: Any) -> Node:
    """A row of the op table, with Python numbers in the dtype of the last node."""
    dtype = [x for x in operands if isinstance(x, Node)][-1].dtype
    return build.apply(name, *[x if isinstance(x, Node) else build.constant(x, dtype) for x in operands])


def bits(key: Node, shape: Shape, second: bool = False) -> Node:
    """64 random bits for each element, or the `second` 64."""
    counter = build.cast(_flat_positions(shape), KEY)
    return op("threefry", key, op("bitwise_invert", counter) if second else counter)


def _flat_positions(shape: Shape) -> Node:
    if NamedSize not in map(type, shape):
        return build.reshape(build.iota(element_count(shape)), shape)
    flat = build.iota(shape[0])
    for size in shape[1:]:
        rows = build.reshape(op("multiply", flat, build.size_of(size)), (*flat.shape, 1))
        flat = op("add", rows, build.iota(size))
    return flat


def _fraction(words: Node, first: int, count: int, dtype: DType) -> Node:
    """`count` bits from bit `first` up, as a fraction. Only 32-bit integers convert in every vector unit."""
    field = op("bitwise_and", op("bitwise_right_shift", words, first), (1 << count) - 1)
    return op("multiply", build.cast(build.cast(field, INT32), dtype), 2.0**-count)


def _unit(words: Node, dtype: DType) -> Node:
    if dtype == FLOAT32:
        return _fraction(words, 40, 24, dtype)
    return op(
        "add", _fraction(words, 38, 26, dtype), op("multiply", _fraction(words, 11, 27, dtype), 2.0**-26)
    )


def uniform(key: Node, shape: Shape, dtype: DType = FLOAT64) -> Node:
    """The multiples of 2**-53, or for float32 of 2**-24, in [0, 1)."""
    return _unit(bits(key, shape), dtype)


def _exponential(words: Node, dtype: DType) -> Node:
    if dtype == FLOAT32:  # small fractions keep 31 bits, which lengthens the tail
        above_zero = op("add", _fraction(words, 33, 31, dtype), 2.0**-32)
    else:
        above_zero = op("subtract", 1, _unit(words, dtype))
    return op("subtract", 0, op("log", above_zero))


def exponential(key: Node, shape: Shape, dtype: DType = FLOAT64) -> Node:
    return _exponential(bits(key, shape), dtype)


def normal(key: Node, shape: Shape, dtype: DType = FLOAT64) -> Node:
    """By the method of Box and Muller, which has no branch."""
    words = bits(key, shape)
    radius = op("sqrt", op("multiply", _exponential(words, dtype), 2))
    turn = _fraction(words, 0, 24, dtype) if dtype == FLOAT32 else _unit(bits(key, shape, second=True), dtype)
    return op("multiply", radius, op("cos", op("multiply", turn, 2 * math.pi)))


def below(key: Node, shape: Shape, span: Node, narrow: bool) -> Node:
    """Integers under the uint64 `span`, where 0 stands for 2**64. A `narrow` span is at most 2**32.

    They are `span` times a fraction of 64 or else 128 bits, so no chance is off by a part in 2**32.
    """
    words = bits(key, shape)
    if narrow:
        low, high = [op("multiply", half, span) for half in _halves(words)]
        return _upper(op("add", high, _upper(low)))
    spill = _upper_product(bits(key, shape, second=True), span)
    carry = op("less", op("add", op("multiply", words, span), spill), spill)
    return op(
        "where", op("equal", span, 0), words, op("add", _upper_product(words, span), build.cast(carry, KEY))
    )


def _upper(x: Node) -> Node:
    return op("bitwise_right_shift", x, 32)


def _halves(x: Node) -> tuple[Node, Node]:
    return op("bitwise_and", x, 0xFFFFFFFF), _upper(x)


def _upper_product(a: Node, b: Node) -> Node:
    """The upper 64 bits of the 128 in `a * b`."""
    (a0, a1), (b0, b1) = _halves(a), _halves(b)
    low, high = _halves(op("add", op("multiply", a1, b0), _upper(op("multiply", a0, b0))))
    middle = op("add", op("multiply", a0, b1), low)
    return op("add", op("add", op("multiply", a1, b1), high), _upper(middle))
