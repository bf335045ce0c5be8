import threading

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lazytensor as lt
from lazytensor.programs.pictures import phase_dot


def ops(graph):
    return sorted(op for _, op in graph.dag.nodes(data="op"))


def test_a_block_records_everything_and_optimising_leaves_one_node():
    with lt.Graph() as graph:
        total = lt.constant([1.0, 2.0]) + lt.constant([3.0, 4.0])
        lt.constant([5.0]) * 2
    graph.mark_output(total)
    graph.mark_output(total)
    assert {"add", "multiply"} <= set(ops(graph))
    assert ops(graph.optimize()) == ["constant"]
    assert "multiply" in ops(graph)
    assert "multiply" not in ops(lt.Graph([total]))
    for runnable in (graph, graph.optimize()):
        [result] = runnable.execute()
        assert_array_equal(result, [4.0, 6.0])


def test_the_dag_is_frozen_and_keyed_by_operand_position():
    x = lt.placeholder(("n", 2), lt.float32)
    dag = lt.Graph([x - x]).dag
    assert isinstance(dag, nx.MultiDiGraph) and nx.is_frozen(dag)
    assert sorted(dag.edges(keys=True)) == [(0, 1, 0), (0, 1, 1)]
    assert dag.nodes[1] == {"op": "subtract", "shape": ("n", 2), "dtype": np.float32}


def test_data_and_lazy_floats_do_not_fold_but_literals_beside_placeholders_do():
    assert ops(lt.Graph([lt.asarray([1.0]) + lt.asarray([2.0])]).optimize()) == ["add", "input", "input"]
    assert ops(lt.Graph([lt.constant([1.0]) * 2.5]).optimize()).count("input") == 1
    assert ops(lt.Graph([lt.ones(2) * 2]).optimize()).count("input") == 0
    assert ops(lt.Graph([lt.placeholder(2) * 1.0]).optimize()) == ["input"]


def test_outputs_that_become_equal_stay_two_outputs():
    x = lt.asarray([1.0])
    first, second = lt.Graph([x + x, x + x]).optimize().execute()
    assert first == second == 2
    assert not np.shares_memory(first, second)


def test_history_outlives_evaluation_inside_the_block_and_marking_after_it():
    with lt.Graph() as graph:
        x = lt.asarray(3.0)
        y = x * x
        assert float(y) == 9
    assert float(lt.gradients(y, [x])[0]) == 6
    assert float(y) == 9
    graph.mark_output(y)
    assert ops(graph.optimize()) == ["input", "multiply"]


def test_blocks_nest_and_see_neither_other_threads_nor_traces():
    x = lt.asarray([1.0])
    with lt.Graph() as outer:
        with lt.Graph() as inner:
            lt.exp(x)
        lt.sin(x)
        thread = threading.Thread(target=lambda: lt.cos(x))
        thread.start()
        thread.join()
        lt.jit(lambda a: -a)(np.ones(1))
    lt.tan(x)
    assert (ops(inner), ops(outer)) == (["exp", "input"], ["exp", "input", "sin"])


def test_mistakes():
    with pytest.raises(lt.LazyTensorError, match=r"placeholder 'x'.*lt\.compile"):
        lt.Graph([lt.placeholder(2, name="x") + 1]).execute()
    with pytest.raises(TypeError, match="not ndarray"):
        lt.Graph().mark_output(np.ones(2))
    assert lt.Graph().execute() == []


def test_each_stage_can_be_drawn():
    x = lt.placeholder(("n",), name="x")
    y = lt.exp(x * 1.0)
    for target in (y, lt.Graph([y]), lt.compile([x], y)):
        traced, optimized, fused = (phase_dot(target, stage) for stage in ("traced", "optimized", "fused"))
        assert "multiply" in traced and "multiply" not in optimized
        assert "cluster" in fused and "cluster" not in optimized
        assert "1024" in fused.replace(",", "")


def test_a_graph_draws_itself_in_jupyter(monkeypatch):
    graph = lt.Graph([lt.exp(lt.placeholder(2))])
    assert "<svg" in graph._repr_svg_()
    monkeypatch.setenv("PATH", "")
    assert graph._repr_svg_() is None
    assert repr(graph) == "Graph(2 nodes, 1 outputs)"
