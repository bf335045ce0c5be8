"""Dead-node removal, which also puts the nodes in the order that the passes after it follow."""

import networkx as nx

from lazytensor.graph.graph import Graph


def remove_dead_nodes(graph: Graph) -> Graph:
    """Keep the nodes from which a path leads to the sink: the inputs, and what the outputs need."""
    *live, _ = nx.dfs_postorder_nodes(graph.dag.reverse(copy=False), graph.sink)
    return graph if live == graph.nodes else Graph(graph.outputs, graph.inputs, live)
