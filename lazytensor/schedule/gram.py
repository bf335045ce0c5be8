"""A matrix times its own transpose, as a Call of a routine that finds only half of the result."""

import dataclasses

from lazytensor.graph import build
from lazytensor.graph.array_ops import ArrayOp, Core, Routine
from lazytensor.graph.control import Loop
from lazytensor.graph.graph import Graph
from lazytensor.graph.nodes import Matmul, Node, Permute, attributed_to
from lazytensor.graph.shapes import known
from lazytensor.graph.size_classes import ceil_div, round_up
from lazytensor.passes.dead_nodes import remove_dead_nodes
from lazytensor.runtime import target

LEAST_SIDE = 32
LEAST_DEPTH = 64  # below this, writing the result takes longer than finding it, and fusing saves more
LEAST_TERMS = 1 << 20
_VECTORS = 3  # across a tile
_SLAB = 128  # this much of the depth of a panel stays in the first-level cache
_BLOCK_BYTES = 2560  # along a side: the block's upper half and two slabs stay in the second-level cache
_SHARE_DEPTH = 256  # at least, to repay totals of its own


def with_gram_routines(graph: Graph) -> Graph:
    return remove_dead_nodes(graph.rewritten(_rewritten)) if _has_gram(graph) else graph


def _has_gram(graph: Graph) -> bool:
    return any(_is_gram(node) or (isinstance(node, Loop) and _has_gram(node.body)) for node in graph.nodes)


def _rewritten(_: Node, node: Node) -> Node:
    if isinstance(node, Loop) and _has_gram(node.body):
        return dataclasses.replace(node, body=with_gram_routines(node.body))
    with attributed_to(node.origin):
        return build.call(_GRAM, node.operands[0]) if _is_gram(node) else node


def _is_gram(node: Node) -> bool:
    if not isinstance(node, Matmul) or node.absorbing or node.dtype.kind != "f":
        return False
    (a, a_axes), (b, b_axes) = map(_unpermuted, node.operands)
    if (
        a is not b
        or a_axes != (*b_axes[:-2], b_axes[-1], b_axes[-2])
        or any(type(n) is not int for n in a.shape)
    ):
        return False
    n, depth = known(node.operands[0].shape[-2:])
    return n >= LEAST_SIDE and depth >= LEAST_DEPTH and n * n * depth >= LEAST_TERMS


def _unpermuted(node: Node) -> tuple[Node, tuple[int, ...]]:
    return (
        (node.operands[0], node.axes) if isinstance(node, Permute) else (node, tuple(range(len(node.shape))))
    )


def _routine(count: int, a: Core) -> Routine:
    (n, depth), size, machine = known(a.shape), a.dtype.itemsize, target.host()
    width = _VECTORS * machine.vector_bytes // size
    rows = max(rows for rows in range(1, machine.vector_registers // (_VECTORS + 1) + 1) if width % rows == 0)
    blocks = ceil_div(n * size, _BLOCK_BYTES)
    wanted = ceil_div(2 * machine.cores, count)
    while blocks * (blocks + 1) // 2 * max(1, depth // _SHARE_DEPTH) < wanted and n > 2 * width * blocks:
        blocks += 1
    panels = ceil_div(n, blocks * width)
    blocks = ceil_div(n, panels * width)
    shares = max(1, min(ceil_div(wanted, blocks * (blocks + 1) // 2), depth // _SHARE_DEPTH))
    return Routine(
        "gram",
        (("rows", rows), ("vectors", _VECTORS)),
        a.dtype,
        numbers=(n, depth, panels, blocks, shares, _SLAB),
        nanoseconds=n * (n + 2 * width) * depth * size // (8 * machine.vector_bytes),
        worker_bytes=round_up(shares * round_up(n, width) ** 2 * size, 64),
        thread_bytes=2 * panels * width * _SLAB * size,
    )


_GRAM = ArrayOp(
    "matmul", (2,), lambda a: a @ a.mT, lambda a: Core((a.shape[0],) * 2, a.dtype), as_routine=_routine
)
