"""Dead-node removal."""

from lazytensor.graph.graph import Graph


def remove_dead_nodes(graph: Graph) -> Graph:
    """Drop the recorded nodes from which no path leads to an output. Inputs stay: calls pass them."""
    if not graph.unused:
        return graph  # it holds only what its outputs need
    import networkx as nx

    outputs = set(graph.outputs)
    ends = [number for number, node in enumerate(graph.nodes) if node in outputs]
    layers = nx.bfs_layers(graph.dag.reverse(copy=False), ends)
    live = {graph.nodes[number] for layer in layers for number in layer}
    return Graph(graph.outputs, graph.inputs, [node for node in graph.unused if node in live])
