"""All that a Program is, with nothing compiled: what pickles and files carry."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from lazytensor import tree
from lazytensor.graph.control import Loop, Rule
from lazytensor.graph.graph import Graph
from lazytensor.graph.nodes import Node, SizeOf
from lazytensor.graph.shapes import NamedSize
from lazytensor.statics import Static
from lazytensor.tensor.streams import Share


class Parameter(NamedTuple):
    """A Program's parameter: a tree of fixed static values, and of None for each next input of the graph."""

    name: str
    structure: tree.Structure
    leaves: Sequence[Static | None]

    @property
    def is_static(self) -> bool:
        return None not in self.leaves


class Blueprint(NamedTuple):
    """The graph's inputs are the parameters', a key for each of `streams`, and then held data.

    Its outputs are the `results` that are not strings but say whether the value is weak, and then the last
    value of each input in `written`. `generators` has the keys that a call takes from each such argument.
    """

    graph: Graph
    parameters: Sequence[Parameter]
    structure: tree.Structure
    results: Sequence[bool | str]
    written: Sequence[int]
    generators: Mapping[int, int]
    streams: Sequence[Share]


def size_names(nodes: Iterable[Node]) -> list[str]:
    sizes = [size for node in nodes for size in ((node.size,) if isinstance(node, SizeOf) else node.shape)]
    return list(dict.fromkeys(size.name for size in sizes if isinstance(size, NamedSize)))


def nodes_within(graph: Graph) -> list[Node]:
    """The nodes of a graph and of the graphs within it, each once and after all that it needs."""
    found: dict[Node, None] = {}

    def add(graph: Graph) -> None:
        for node in graph.nodes:
            inner = node.body if isinstance(node, Loop) else node.backward if isinstance(node, Rule) else None
            if inner is not None and node not in found:
                add(inner)
            found[node] = None

    add(graph)
    return list(found)
