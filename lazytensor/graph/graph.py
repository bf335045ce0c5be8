"""A Graph: the nodes between some inputs and outputs, as a networkx DAG, and how to copy one with changes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from lazytensor.caching import cached_property
from lazytensor.graph.dtypes import BOOL
from lazytensor.graph.nodes import Input, Length, Node, attribution, run_time_size, size_of
from lazytensor.graph.shapes import BoundedSize, RunTimeSize, Shape, Size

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
        stack = [(root, iter(() if stops_at and stops_at(root) else root.needs))]
        while stack:
            node, remaining = stack[-1]
            for operand in remaining:
                if operand not in seen:
                    seen.add(operand)
                    stack.append((operand, iter(() if stops_at and stops_at(operand) else operand.needs)))
                    break
            else:
                order.append(node)
                stack.pop()
    return order


def substitute(
    order: Iterable[Node], given: Mapping[Node, Node], rule: Callable[[Node, Node], Node] | None = None
) -> dict[Node, Node]:
    """What each node becomes: its value in `given`, or else the same operation on what its operands became.

    A node whose operands stay is itself. `rule(old, new)` may change it further, on behalf of its line.
    """
    new, outer = dict(given), attribution.origin
    try:
        for node in order:
            if node not in new:
                operands = tuple(map(new.get, node.operands, node.operands))
                if node.lengths or type(node) is Length:
                    copy = copied(node, operands, new)
                else:
                    copy = node if operands == node.operands else node.replaced(operands)
                attribution.origin = node.origin
                new[node] = rule(node, copy) if rule else copy
    finally:
        attribution.origin = outer
    return new


def copied(node: Node, operands: tuple[Node, ...], new: Mapping[Node, Node]) -> Node:
    """The node on these operands, and with what the lengths in its shape have become."""
    if isinstance(node, Length):
        return size_of(operands[0].shape[node.axis])
    if operands == node.operands and all(new.get(x, x) is x for x in node.needs[len(operands) :]):
        return node
    return node.replaced(operands, substituted_shape(node.open_shape, new))


def substituted_shape(shape: Shape, new: Mapping[Node, Node]) -> Shape:
    def size(old: Size) -> Size:
        if isinstance(old, BoundedSize):
            return BoundedSize(int(old), new.get(old.length, old.length), old.typical)
        return run_time_size(new[old.length]) if isinstance(old, RunTimeSize) and old.length in new else old

    return tuple(map(size, shape))


def substituted(outputs: Sequence[Node], given: Mapping[Node, Node]) -> list[Node]:
    """`outputs`, computed from the values of `given` in place of its keys."""
    new = substitute(topological_order(outputs, given), given)
    return [new[node] for node in outputs]


class Sink(Node):
    """The one user of all that a graph gives."""

    __slots__ = ()


class Graph:
    """An immutable computation. `inputs` fixes the order of a call's arguments, used or not.

    Without `inputs`, they are the Input nodes in the order met. `nodes` come after their operands, and by
    default are just those that the outputs need. A recording or a rewrite leaves dead ones among them.
    """

    def __init__(
        self, outputs: Sequence[Node], inputs: Sequence[Input] | None = None, nodes: list[Node] | None = None
    ) -> None:
        self.outputs = tuple(outputs)
        self.nodes = topological_order(outputs, inputs or ()) if nodes is None else nodes
        self.inputs = tuple([n for n in self.nodes if isinstance(n, Input)] if inputs is None else inputs)

    @cached_property
    def sink(self) -> Sink:
        return Sink((*self.inputs, *self.outputs), (), BOOL, origin=None)

    @cached_property
    def dag(self) -> nx.DiGraph[Node]:
        """The nodes and the sink, with edges from operand to user. The passes and the scheduler ask this."""
        import networkx as nx  # slower to import than NumPy, so tracing and a warm start do without it

        dag: nx.DiGraph[Node] = nx.DiGraph()
        dag.add_nodes_from(nodes := [*self.nodes, self.sink])
        dag.add_edges_from([(operand, node) for node in nodes for operand in node.needs])
        nx.freeze(dag)
        return dag

    def users(self, node: Node) -> list[Node]:
        return [user for user in self.dag.successors(node) if type(user) is not Sink]

    def rewritten(self, rule: Callable[[Node, Node], Node]) -> Graph:
        """The graph after `substitute` with this rule, which is not asked about the inputs."""
        return self.through(substitute(self.nodes, {node: node for node in self.inputs}, rule))

    def through(self, new: Mapping[Node, Node]) -> Graph:
        """The graph of what the nodes have become, dead or not. If that is themselves, it is this one."""
        if (nodes := [new[node] for node in self.nodes]) == self.nodes:
            return self
        inputs = [node for old in self.inputs if isinstance(node := new[old], Input)]
        return Graph([new[node] for node in self.outputs], inputs, topological_order(nodes, inputs))
