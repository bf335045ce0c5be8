"""The passes, in order."""

from lazytensor.graph.graph import Graph
from lazytensor.passes.dead_nodes import remove_dead_nodes
from lazytensor.passes.fold import Runner, fold_constants
from lazytensor.passes.loop_bodies import optimize_bodies
from lazytensor.passes.loop_merging import merge_loops
from lazytensor.passes.loop_order import drop_checks, free_steps
from lazytensor.passes.loop_pruning import prune_loops
from lazytensor.passes.loop_rewriting import has_loops
from lazytensor.passes.masks import keep_masks
from lazytensor.passes.simplify import simplify


def optimize(graph: Graph, run: Runner | None = None) -> Graph:
    """A leaner graph with the same inputs and results.

    `run` evaluates a graph without inputs as the backend would. Without it, constant work whose bits
    depend on the backend stays in the graph.
    """
    if not has_loops(graph):
        graph = _lean(graph, run)
        return graph if (checked := drop_checks(graph)) is graph else _lean(checked, run)
    graph = _lean(drop_checks(prune_loops(merge_loops(remove_dead_nodes(graph)))), run)
    return graph if (freed := free_steps(graph)) is graph else _lean(freed, run)


def _lean(graph: Graph, run: Runner | None) -> Graph:
    graph = _simplified(graph, run)
    if not has_loops(graph):
        return graph
    graph = optimize_bodies(prune_loops(graph), lambda body: _lean(body, run))
    return _simplified(prune_loops(graph), run)


def _simplified(graph: Graph, run: Runner | None) -> Graph:
    graph = simplify(graph)
    if (dense := keep_masks(graph)) is not graph:
        graph = simplify(dense)
    folded = fold_constants(graph, run)
    return remove_dead_nodes(graph if folded is graph else simplify(folded))
