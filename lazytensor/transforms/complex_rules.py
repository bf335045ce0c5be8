"""Derivatives of the scalar operations that are not holomorphic, so that no one slope describes them.

As in JAX, a cotangent `c` pairs with a tangent `t` as `real(c * t)`, with no conjugate. A holomorphic
function thus multiplies both by its slope, like a real one.
"""

from collections.abc import Sequence

from lazytensor.graph import build
from lazytensor.graph.nodes import Map, Node


def is_non_holomorphic(node: Node) -> bool:
    if not isinstance(node, Map):
        return False
    if node.op in ("abs", "sign"):
        return node.operands[0].dtype.kind == "c"
    return node.op in ("real", "imag", "conj", "complex")


def tangent_of(node: Node, tangents: Sequence[Node]) -> Node:
    if node.op not in ("abs", "sign"):
        return node.replaced(tangents)
    [z], [tangent] = node.operands, tangents
    direction = build.apply("sign", z)
    turned = build.apply("absorb", tangent, build.conj(direction))  # its real part points away from 0
    if node.op == "abs":
        return build.real(turned)
    return build.apply("absorb", _times_i(_over_radius(build.imag(turned), z)), direction)


def cotangents_of(node: Node, cotangent: Node) -> Sequence[Node]:
    """One for each operand, in the shape of the result."""
    z = node.operands[0]
    match node.op:
        case "real":
            return [build.cast(cotangent, z.dtype)]
        case "imag":
            return [_times_i(build.apply("negative", cotangent))]
        case "conj":
            return [build.conj(cotangent)]
        case "complex":
            return [build.real(cotangent), build.apply("negative", build.imag(cotangent))]
    direction = build.apply("sign", z)
    if node.op == "abs":
        turned = build.cast(cotangent, z.dtype)
    else:
        turned = _times_i(_over_radius(build.imag(build.apply("absorb", cotangent, direction)), z))
    return [build.apply("absorb", turned, build.conj(direction))]


def _times_i(x: Node) -> Node:
    return build.apply("complex", build.constant(0, x.dtype), x)


def _over_radius(x: Node, z: Node) -> Node:
    return build.apply("absorb", x, build.apply("reciprocal", build.apply("abs", z)))
