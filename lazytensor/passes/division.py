"""Many integers over one divisor are multiplied by its inverse, by the method of Granlund and Montgomery."""

import numpy as np

from lazytensor.graph import build
from lazytensor.graph.array_ops import ArrayOp, Core, InC
from lazytensor.graph.dtypes import Array
from lazytensor.graph.nodes import Constant, Map, Node
from lazytensor.graph.scalar_ops import ScalarOp
from lazytensor.graph.shapes import known
from lazytensor.graph.size_classes import nominal_count

MIN_DIVIDENDS = 2048  # for each divisor


def _inverse(divisors: Array) -> Array:
    """For each divisor, the multiplier and the shift, in a last axis."""
    width, pairs = 8 * divisors.itemsize, []
    for divisor in divisors.ravel().tolist():
        size = max(abs(divisor), 1)
        shift = (size - 1).bit_length()
        pairs.append(((((1 << shift) - size) << width) // size + 1, shift))
    return np.array(pairs, f"u{divisors.itemsize}").view(divisors.dtype).reshape(*divisors.shape, 2)


_INVERSE = ArrayOp(
    "inverse", (0,), _inverse, lambda divisor: Core((2,), divisor.dtype), lambda _: InC("inverse", (), 0, 100)
)
_DIVIDE = ScalarOp(
    "floor_divide_by_inverse",
    lambda a, b, multiplier, shift: a // b,
    "lt_floor_divide_by_inverse_{t}({0}, {1}, {2}, {3})",
    cost=12,
)


def by_inverse(node: Map) -> Node:
    """The node, or a faster form of it if it is such a `floor_divide` or `remainder`."""
    if node.op not in ("floor_divide", "remainder") or node.dtype.kind not in "iu" or node.dtype.itemsize < 4:
        return node
    a, b = node.operands
    if b.lengths or any(size != 1 for size in b.shape) or nominal_count(known(node.shape)) < MIN_DIVIDENDS:
        return node
    if isinstance(b, Constant):
        # Compilers do as well with a literal, but have no vector form for 64 bits.
        if node.dtype.itemsize < 8 or abs(b.value.item()).bit_count() <= 1:
            return node
        inverse: list[Node] = [build.constant(x, b.dtype) for x in _inverse(b.value).ravel()]
    else:
        pair = build.call(_INVERSE, build.reshape(b, ()))
        inverse = [build.slice_axis(pair, 0, slice(i, i + 1)) for i in range(2)]
    quotient = build.apply(_DIVIDE, a, b, *inverse)
    if node.op == "floor_divide":
        return quotient
    rest = build.apply("subtract", a, build.apply("multiply", quotient, b))
    zero = build.constant(0, b.dtype)
    return (
        rest if isinstance(b, Constant) else build.apply("where", build.apply("equal", b, zero), zero, rest)
    )
