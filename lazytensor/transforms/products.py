"""Derivatives of running folds and of products. None divides, so zeros are no special case at any order."""

import math
from collections.abc import Callable

from lazytensor.graph import build
from lazytensor.graph.dtypes import BOOL, INT64
from lazytensor.graph.nodes import Cumulative, Node
from lazytensor.graph.shapes import SymbolicSize
from lazytensor.graph.terms import Term, f

_LONGEST_AXIS = 2**48  # more elements than any machine can address


def suffix_sums(x: Node, axis: int) -> Node:
    return _flipped(build.cumulative("add", _flipped(x, axis), axis), axis)


def product_of_others(x: Node, axis: int) -> Node:
    """For each element, the product of all the others along `axis`."""
    after = _flipped(_product_before(_flipped(x, axis), axis), axis)
    return build.apply("absorb", _product_before(x, axis), after)


def running_product_cotangent(x: Node, cotangent: Node, axis: int) -> Node:
    """The product before each element times `r`, where `r[i] = cotangent[i] + x[i + 1] * r[i + 1]`."""
    total = _recurrence(cotangent, _shifted(x, axis, -1, 1), axis, -1)
    return build.apply("absorb", total, _product_before(x, axis))


def running_product_tangent(x: Node, tangent: Node, axis: int) -> Node:
    """`r`, where `r[i]` is `tangent[i]` times the product before it, plus `x[i] * r[i - 1]`."""
    return _recurrence(build.apply("absorb", tangent, _product_before(x, axis)), x, axis, 1)


def running_extreme_cotangent(node: Cumulative, cotangent: Node) -> Node:
    own, carried = _shares(node)
    total = _recurrence(cotangent, _shifted(carried, node.axis, -1, 0), node.axis, -1)
    return build.apply("absorb", total, own)


def running_extreme_tangent(node: Cumulative, tangent: Node) -> Node:
    own, carried = _shares(node)
    return _recurrence(build.apply("absorb", tangent, own), carried, node.axis, 1)


def _shares(node: Cumulative) -> tuple[Node, Node]:
    """The slope of each result by its own element, and by the result before it."""
    assert node.combine.partials
    before, is_later = (_shifted(x, node.axis, 1, 0) for x in (node, build.full(node.shape, True, BOOL)))
    carried, own = node.combine.partials(f, Term(node), Term(before), Term(node.operands[0]))
    return f.where(Term(is_later), own, 1).node, f.where(Term(is_later), carried, 0).node


def _recurrence(total: Node, factor: Node, axis: int, way: int) -> Node:
    """`r`, where `r[i] = total[i] + factor[i] * r[i - way]`.

    It is solved by doubling: after each round, `total` holds twice as many of its terms.
    """
    size = total.shape[axis]
    reach = 1
    while reach < (_LONGEST_AXIS if isinstance(size, SymbolicSize) else size):
        by = way * reach
        longer = build.apply("add", total, build.apply("absorb", _shifted(total, axis, by, 0), factor))
        if isinstance(size, SymbolicSize):
            # Once the size is bound this test folds, and the rounds past it drop out.
            longer = build.apply(
                "where", build.apply("less", _integer(reach), build.size_of(size)), longer, total
            )
        total, factor = longer, build.apply("absorb", factor, _shifted(factor, axis, by, 1))
        reach *= 2
    return total


def _product_before(x: Node, axis: int) -> Node:
    factors = _shifted(x, axis, 1, 1)
    return _absorbed(
        build.cumulative("multiply", factors, axis), factors, lambda y: build.cumulative("add", y, axis)
    )


def product_along(x: Node, axis: int) -> Node:
    """The product along `axis`, in which a zero absorbs an infinity or NaN."""
    return _absorbed(build.reduce("multiply", x, [axis]), x, lambda y: build.reduce("add", y, [axis]))


def _absorbed(product: Node, factors: Node, added_up: Callable[[Node], Node]) -> Node:
    """`product`, but 0 where a zero made it NaN. It then has a slope only by a lone zero, and that is NaN."""
    x, plain = Term(factors), Term(product)
    is_zero = f.equal(x, 0)
    count, zeros = (Term(added_up(y.node)) for y in (is_zero.cast(INT64), f.where(is_zero, x, 0)))
    zero = f.absorb(f.where(f.equal(count, 1), zeros, 0), math.nan)
    return f.where(f.isnan(plain) & (count > 0), zero, plain).node


def _flipped(x: Node, axis: int) -> Node:
    if not isinstance(x.shape[axis], SymbolicSize):
        return build.slice_axis(x, axis, slice(None, None, -1))
    return _taken(x, axis, build.apply("subtract", _integer(-1), build.iota(x.shape[axis])))


def _shifted(x: Node, axis: int, by: int, fill: int) -> Node:
    """`x` moved `by` places towards the end of the axis, with `fill` in the places that it left."""
    size = x.shape[axis]
    if not isinstance(size, SymbolicSize):
        kept = build.slice_axis(x, axis, slice(-by) if by > 0 else slice(-by, None))
        room = min(abs(by), size)
        return build.pad(kept, axis, *((room, 0) if by > 0 else (0, room)), fill)
    origin = build.apply("subtract", build.iota(size), _integer(by))
    if by > 0:
        inside = build.apply("greater_equal", origin, _integer(0))
    else:
        inside = build.apply("less", origin, build.size_of(size))
    moved = _taken(x, axis, build.apply("where", inside, origin, _integer(0)))
    inside = build.reshape(inside, (size,) + (1,) * (len(x.shape) - axis - 1))
    return build.apply("where", inside, moved, build.constant(fill, x.dtype))


def _taken(x: Node, axis: int, positions: Node) -> Node:
    """A named axis cannot be sliced, but it can be gathered from."""
    return build.gather(x, [build.reshape(positions, (1,) * axis + positions.shape)], axis)


def _integer(value: int) -> Node:
    return build.constant(value, INT64)
