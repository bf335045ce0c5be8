"""A Graph: the nodes between some inputs and outputs, in order and as a networkx DAG."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from lazytensor.caching import cached_property
from lazytensor.graph import build
from lazytensor.graph.nodes import ArgReduce, Input, Loop, Node, Reduce, Rule, SizeOf, attributed_to
from lazytensor.graph.shapes import NamedSize, Size

if TYPE_CHECKING:
    import networkx as nx


def topological_order(
    roots: Iterable[Node], leaves: Iterable[Node] = (), stops_at: Callable[[Node], bool] | None = None
) -> list[Node]:
    """`leaves`, then all that `roots` need beyond them, operands first. It depends only on structure.

    The operands of a node that it `stops_at` are not followed.
    """
    order = list(dict.fromkeys(leaves))
    seen = set(order)
    for root in roots:
        if root in seen:
            continue
        seen.add(root)
        stack = [(root, iter(() if stops_at and stops_at(root) else root.operands))]
        while stack:
            node, remaining = stack[-1]
            for operand in remaining:
                if operand not in seen:
                    seen.add(operand)
                    stack.append((operand, iter(() if stops_at and stops_at(operand) else operand.operands)))
                    break
            else:
                order.append(node)
                stack.pop()
    return order


class Graph:
    """An immutable computation. `inputs` fixes the order of a call's arguments, used or not.

    Without `inputs`, they are the Input nodes in the order met. `unused` are recorded nodes that no
    output needs: they stay until dead-node removal.
    """

    def __init__(
        self, outputs: Sequence[Node], inputs: Sequence[Input] | None = None, unused: Sequence[Node] = ()
    ) -> None:
        self.outputs = tuple(outputs)
        self.unused = tuple(unused)
        self.nodes = topological_order((*outputs, *unused), inputs or ())
        self.inputs = tuple([n for n in self.nodes if isinstance(n, Input)] if inputs is None else inputs)

    @cached_property
    def dag(self) -> nx.MultiDiGraph[int]:
        """Node `i` is `nodes[i]`; edges run from operand to user, keyed by operand position."""
        import networkx as nx  # slower to import than NumPy, so a warm start does without it

        number = {node: position for position, node in enumerate(self.nodes)}
        dag: nx.MultiDiGraph[int] = nx.MultiDiGraph()
        for node, position in number.items():
            dag.add_node(position, op=node.op, shape=node.shape, dtype=node.dtype)
            for slot, operand in enumerate(node.operands):
                dag.add_edge(number[operand], position, key=slot)
        nx.freeze(dag)
        return dag

    def rewritten(self, rule: Callable[[Node], Node]) -> Graph:
        """Replace each node but the inputs by `rule(node)`, which sees its operands already replaced."""
        new = self.replacements(rule)
        return Graph([new[node] for node in self.outputs], self.inputs, [new[node] for node in self.unused])

    def replacements(self, rule: Callable[[Node], Node]) -> dict[Node, Node]:
        new: dict[Node, Node] = {node: node for node in self.inputs}
        for node in self.nodes:
            if node not in new:
                operands = tuple([new[operand] for operand in node.operands])
                with attributed_to(node.origin):
                    new[node] = rule(node if operands == node.operands else node.replaced(operands))
        return new

    def bound(self, sizes: Mapping[str, int]) -> Graph:
        """The graph with integers for its named sizes."""
        return self._through(self.substitutions({}, sizes))

    def substitutions(self, given: Mapping[Node, Node], sizes: Mapping[str, Size]) -> dict[Node, Node]:
        """What each node becomes with those in `given` replaced, and named sizes as in `sizes`."""
        return _substitute(self, dict(given), sizes, {})

    def _through(self, new: Mapping[Node, Node]) -> Graph:
        inputs = [node for old in self.inputs if isinstance(node := new[old], Input)]
        return Graph([new[node] for node in self.outputs], inputs, [new[node] for node in self.unused])


def _substitute(
    graph: Graph, new: dict[Node, Node], sizes: Mapping[str, Size], in_bodies: dict[Node, Node]
) -> dict[Node, Node]:
    """Extend `new` to all of `graph`. Bodies that share nodes go on sharing them, through `in_bodies`."""
    for node in graph.nodes:
        if node in new:
            continue
        operands = tuple([new[operand] for operand in node.operands])
        copy = node if operands == node.operands else node.replaced(operands)
        new[node] = _resized(copy, sizes, in_bodies) if sizes else copy
    return new


def _resized(node: Node, sizes: Mapping[str, Size], in_bodies: dict[Node, Node]) -> Node:
    def known(size: Size) -> Size:
        return sizes.get(size.name, size) if isinstance(size, NamedSize) else size

    match node:
        case SizeOf():
            return build.size_of(known(node.size))
        case Loop():
            body = node.body._through(_substitute(node.body, in_bodies, sizes, in_bodies))
            length = None if node.length is None else known(node.length)
            if body.nodes != node.body.nodes or length != node.length:
                return dataclasses.replace(node, body=body, length=length)
        case Rule(backward=Graph() as old):
            backward = old._through(_substitute(old, in_bodies, sizes, in_bodies))
            if backward.nodes != old.nodes:
                return dataclasses.replace(node, backward=backward)
        # A size of 0 may leave an extreme with nothing to choose from, which these report.
        case Reduce():
            build.reduce(node.combine, node.operands[0], node.axes)
        case ArgReduce():
            build.arg_reduce(node.combine.name, node.operands[0], node.axis)
    shape = tuple(map(known, node.shape))
    return node if shape == node.shape else node.replaced(node.operands, shape)


def are_equal(a: Node, b: Node, stops: Container[Node] = (), most: int = 512) -> bool:
    """Whether they are the same work on the same nodes, as far as `most` comparisons before `stops` show."""

    def signature(node: Node) -> tuple[object, ...]:
        return type(node), node.shape, node.dtype, len(node.operands), node.attributes()

    pending, seen = [(a, b)], set()
    while pending:
        a, b = pair = pending.pop()
        if a is b or pair in seen:
            continue
        seen.add(pair)
        if len(seen) > most or a in stops or b in stops:
            return False
        if isinstance(a, Loop | Rule) or signature(a) != signature(b):
            return False
        pending += zip(a.operands, b.operands, strict=True)
    return True
