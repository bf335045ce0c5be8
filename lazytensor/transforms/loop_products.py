"""A weight's gradient gains a thin product at each step. Stacked, their factors make one matrix product."""

from typing import NamedTuple

from lazytensor.graph import build, nodes
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import Size

THINNESS = 4  # how many times smaller than the product its factors must be, to be worth keeping


class Deferred(NamedTuple):
    """A term of a sum: the product `left.T @ right`, seen through `views` from the outermost in."""

    left: Node
    right: Node
    views: tuple[Node, ...]

    def summed(self, lefts: Node, rights: Node) -> Node:
        """The term added up over all steps, given the stacks of its factors."""
        lefts, rights = (
            build.reshape(x, (int(x.shape[0]) * int(x.shape[1]), x.shape[2])) for x in (lefts, rights)
        )
        return _viewed(build.matmul(build.permute(lefts, [1, 0]), rights, absorbing=True), self.views)


def split_off_products(total: Node, length: Size | None) -> tuple[list[Node], list[Deferred]]:
    """The terms of a step's running total that stay in the loop, and those better left until after it."""
    kept: list[Node] = []
    deferred: list[Deferred] = []
    pending: list[tuple[Node, tuple[Node, ...]]] = [(total, ())]
    # Sums that share terms could unfold for ever.
    budget = 256 if isinstance(length, int) and length > 1 else 0
    while pending:
        term, views = pending.pop()
        budget -= 1
        if budget > 0 and isinstance(term, nodes.Permute | nodes.Reshape):
            pending.append((term.operands[0], (*views, term)))
        elif budget > 0 and term.op == "add" and all(each.shape == term.shape for each in term.operands):
            pending += [(each, views) for each in reversed(term.operands)]
        elif budget > 0 and _is_thin_product(term):
            deferred.append(Deferred(build.permute(term.operands[0], [1, 0]), term.operands[1], views))
        else:
            kept.append(_viewed(term, views))
    return (kept, deferred) if deferred else ([total], [])


def _is_thin_product(term: Node) -> bool:
    if not isinstance(term, nodes.Matmul) or not term.absorbing or len(term.shape) != 2:
        return False
    rows, columns, depth = *term.shape, term.operands[0].shape[1]
    if not (isinstance(rows, int) and isinstance(columns, int) and isinstance(depth, int)):
        return False
    return 0 < THINNESS * depth * (rows + columns) <= rows * columns


def _viewed(term: Node, views: tuple[Node, ...]) -> Node:
    for view in reversed(views):
        term = view.replaced([term])
    return term
