"""Graph -> Graph rewrites that keep every value. They run after differentiation, which follows identity."""

from lazytensor.graph.graph import Graph
from lazytensor.passes.dead_nodes import remove_dead_nodes
from lazytensor.passes.fold import Runner, fold_constants
from lazytensor.passes.share import share_subexpressions
from lazytensor.passes.simplify import simplify


def optimize(graph: Graph, run: Runner | None = None) -> Graph:
    """A leaner graph with the same inputs and results.

    `run` evaluates a graph without inputs as the backend would. Without it, constant work whose bits
    depend on the backend stays in the graph.
    """
    graph = share_subexpressions(simplify(remove_dead_nodes(graph)))
    folded = fold_constants(graph, run)
    if folded is not graph:
        graph = share_subexpressions(simplify(folded))
    return remove_dead_nodes(graph)
