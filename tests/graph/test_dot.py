"""Pictures, read back from what Graphviz draws."""

from xml.etree import ElementTree

import numpy as np
import pytest

from lazytensor.errors import LazyTensorError
from lazytensor.graph import build
from lazytensor.graph.dot import draw, to_dot
from lazytensor.graph.dtypes import FLOAT32
from lazytensor.graph.graph import Graph
from lazytensor.graph.shapes import NamedSize


def drawn(graph, kind, kernels=()):
    """Each node, edge or cluster in the SVG, by its title."""
    svg = ElementTree.fromstring(draw(to_dot(graph, kernels), "svg"))
    return {g.findtext("{*}title"): g for g in svg.iterfind(".//{*}g") if g.get("class") == kind}


def words(element):
    return " ".join(" ".join(text.text for text in element.iterfind("{*}text")).split())


def example():
    x = build.placeholder((NamedSize("n"), 6), FLOAT32, "x")
    odd = build.sliced(x, np.s_[:, ::-2])
    difference = build.apply("subtract", build.constant(2.5, FLOAT32), odd)
    return Graph([build.reduce("add", difference, (1,))])


def test_nodes_show_op_dtype_and_shape_and_edges_their_position():
    shown = drawn(example(), "node")
    assert {title: words(node) for title, node in shown.items()} == {
        "n0": "constant 2.5 float32[]",
        "n1": "input x float32[n, 6]",
        "n2": "slice :, 5:0:-2 float32[n, 3]",
        "n3": "subtract float32[n, 3]",
        "n4": "sum axis 1 float32[n, 1] output 0",
    }
    assert len({node.find("{*}path").get("fill") for node in shown.values()}) == 4
    edges = {title: words(edge) for title, edge in drawn(example(), "edge").items()}
    assert edges == {"n1->n2": "0", "n0->n3": "0", "n2->n3": "1", "n3->n4": "0"}


def test_each_kernel_has_a_box_and_each_node_is_drawn_once():
    graph = example()
    kernels = [("first", graph.nodes[1:4]), ("second", graph.nodes[2:]), ("third", graph.nodes[4:])]
    assert [words(box) for box in drawn(graph, "cluster", kernels).values()] == ["first", "second", "third"]
    assert to_dot(graph, kernels).count("subtract") == 1


@pytest.mark.parametrize(
    "name",
    ['"];}', "<b>&amp;</i>", "\\N \\G \\n \\", "{{ a|b }} /* */ //", "]", "]]>", "größe", "a\nb\0\ud800"],
)
def test_names_stay_text(name):
    x = build.placeholder((NamedSize(name),), FLOAT32, name)
    y = build.apply("exp", x)
    shown = name if name.isprintable() else ascii(name)[1:-1]
    assert words(drawn(Graph([y]), "node")["n0"]) == f"input {shown} float32[{shown}]"
    assert words(drawn(Graph([y]), "cluster", [(name, [y])])["cluster_0"]) == shown


def test_graphviz_missing_or_failing(monkeypatch, tmp_path):
    with pytest.raises(LazyTensorError, match="syntax error"):
        draw("digraph {", "svg")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(LazyTensorError, match="install graphviz"):
        draw(to_dot(example()), "png")
