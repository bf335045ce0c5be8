"""The passes keep every bit, and leave the nodes that they should."""

import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from lazytensor.graph import build
from lazytensor.graph.build import apply, constant
from lazytensor.graph.dtypes import FLOAT64, INT64
from lazytensor.graph.evaluate import evaluate
from lazytensor.graph.graph import Graph, topological_order
from lazytensor.graph.named_sizes import bound
from lazytensor.graph.shapes import NamedSize
from lazytensor.passes.pipeline import optimize

AWKWARD = np.array([[0.0, -0.0, np.inf], [np.nan, -2.5, 7.0]])
X = build.data(AWKWARD)


def run_constants(graph):
    return evaluate(graph, ())


def assert_same_results(graph, optimized, signed_zeros=True):
    assert optimized.inputs == graph.inputs
    arrays = [node.value for node in graph.inputs]
    for before, after in zip(evaluate(graph, arrays), evaluate(optimized, arrays), strict=True):
        assert_array_equal(after, before, strict=True)
        if signed_zeros:
            assert_array_equal(np.signbit(after[after == 0]), np.signbit(before[before == 0]))


def work_left(*outputs, run=None, signed_zeros=True):
    graph = Graph(outputs)
    optimized = optimize(graph, run)
    assert_same_results(graph, optimized, signed_zeros)
    return [node.op for node in optimized.nodes if node.op not in ("input", "constant")]


@pytest.mark.parametrize("op", ["add", "subtract", "multiply", "divide"])
@pytest.mark.parametrize("number", [0.0, -0.0, 1.0, -1.0])
def test_only_exact_identities_go(op, number):
    either_side = (op, str(number)) in (("add", "-0.0"), ("multiply", "1.0"))
    on_the_right = either_side or (op, str(number)) in (("subtract", "0.0"), ("divide", "1.0"))
    assert work_left(apply(op, X, build.full(X.shape, number, FLOAT64))) == ([] if on_the_right else [op])
    assert work_left(apply(op, constant(number), X)) == ([] if either_side else [op])


@pytest.mark.parametrize(
    ("output", "left"),
    [
        (apply("copy", apply("positive", apply("stop_gradient", X))), []),
        (apply("negative", apply("negative", X)), []),
        (apply("add", build.data(np.arange(3)), constant(0)), []),
        (apply("multiply", X, constant(np.ones((1, 1, 1)))), ["broadcast"]),
        (apply("pow", X, apply("subtract", constant(3.0), constant(1.0))), ["square"]),
        (apply("pow", X, constant(1.0)), []),
        (apply("pow", X, constant(0.0)), ["broadcast"]),
        (apply("where", constant([True] * 3), X, apply("exp", X)), []),
        (apply("where", apply("less", constant(2), constant(1)), X, constant(3.0)), ["broadcast"]),
        (apply("where", constant([True, False, True]), X, constant(3.0)), ["where"]),
        (build.permute(build.permute(X, (1, 0)), (1, 0)), []),
        (build.reshape(build.reshape(X, (6,)), (3, 2)), ["reshape"]),
        (build.sliced(build.sliced(X, np.s_[::-1, ::-1]), np.s_[::-1, ::-1]), []),
        (build.slice_axis(build.pad(X, 1, 2, 2), 1, slice(2, 5)), []),
        (apply("add", build.broadcast(X, (4, 2, 3)), build.data(np.ones((4, 1, 1)))), ["add"]),
        (
            apply("exp", build.permute(build.broadcast(X, (4, 2, 3)), (1, 2, 0))),
            ["reshape", "exp", "broadcast"],
        ),
        (build.reduce("maximum", build.data(AWKWARD[None]), (0,)), []),
        (build.reduce("add", build.data(AWKWARD[None]), (0,)), ["add"]),
        (build.cumulative("add", build.data(AWKWARD[None]), 0), []),
        (build.arg_reduce("minimum", build.data(AWKWARD[None]), 0), ["broadcast"]),
    ],
)
def test_simplification(output, left):
    assert work_left(output) == left


@pytest.mark.parametrize(
    ("tangent", "slope", "left"),
    [
        (constant(1.0), X, []),
        (constant(-1.0), X, ["negative"]),
        (constant(0.0), X, ["broadcast"]),
        (constant(np.inf), X, ["multiply"]),
        (constant([0.0, 1.0, 0.0]), X, ["chain"]),
        (X, constant(-1.0), ["negative"]),
        (X, constant([0.0, 1.0, 2.0]), ["multiply"]),
        (X, constant(np.inf), ["chain"]),
    ],
)
def test_chain_loses_its_test_where_a_constant_decides_it(tangent, slope, left):
    assert work_left(apply("chain", tangent, slope), signed_zeros=False) == left


def test_equal_work_is_shared():
    def both_orders(op):
        return apply(op, X, constant(2.0)), apply(op, constant(2.0), X)

    assert work_left(*both_orders("add"), *both_orders("subtract")) == ["add", "subtract", "subtract"]
    assert work_left(apply("divide", X, constant(0.0)), apply("divide", X, constant(-0.0))) == ["divide"] * 2
    assert work_left(apply("exp", X), apply("exp", build.data(-AWKWARD))) == ["exp"] * 2


def test_dead_nodes_go():
    total = apply("add", constant([1.0, 2.0]), constant([3.0, 4.0]))
    unused = apply("multiply", constant([5.0]), constant(2.0))
    optimized = optimize(Graph([total], None, topological_order([total, unused])))
    assert len(optimized.nodes) == 1
    assert_array_equal(optimized.outputs[0].value, [4, 6])


def test_inexact_work_folds_only_on_the_backend_and_in_one_batch():
    c = constant([0.1, 0.2, 0.3])
    outputs = apply("add", X, apply("exp", apply("sqrt", c))), build.reduce("add", c, (0,))
    batches = []
    assert work_left(*outputs) == ["exp", "add", "sum"]
    assert work_left(*outputs, run=lambda graph: batches.append(graph) or run_constants(graph)) == ["add"]
    assert len(batches) == 1


def test_folding_makes_nothing_much_larger():
    row = constant(np.arange(2000.0))
    assert work_left(apply("sqrt", row)) == []
    assert work_left(apply("add", row, build.reshape(row, (2000, 1))), run=run_constants) == [
        "reshape",
        "add",
    ]
    assert work_left(apply("negative", build.iota(5000)), run=run_constants) == ["iota", "negative"]
    assert len(work_left(*[apply("add", row, constant(float(k))) for k in range(50)])) >= 48


def test_a_fold_that_raises_is_left_for_the_call():
    beyond = build.gather(constant([1.0, 2.0]), [constant([2])])
    negative_power = apply("pow", constant(2), constant(-1))
    for output, error in ((beyond, IndexError), (negative_power, ValueError)):
        optimized = optimize(Graph([output]), run_constants)
        with pytest.raises(error):
            run_constants(optimized)
    assert work_left(apply("pow", build.full((0,), 2, INT64), constant(-1))) == ["broadcast", "pow"]


def test_named_sizes_survive():
    n = NamedSize("n")
    x = build.placeholder((n, 3), FLOAT64)
    ones = build.permute(build.full((3, n), 1, FLOAT64), (1, 0))
    count = build.cast(build.size_of(n), FLOAT64)
    mean = apply("divide", build.reduce("add", apply("multiply", x, ones), (0,)), count)
    optimized = optimize(Graph([mean]), run_constants)
    assert [node.op for node in optimized.nodes] == ["input", "sum", "sizeof", "astype", "divide"]
    assert_array_equal(evaluate(bound(optimized, {"n": 2}), [AWKWARD])[0], AWKWARD.mean(0, keepdims=True))


def random_step(choose, x):
    rank = len(x.shape)
    axis = choose.randrange(rank)
    ends = [None, None, None, 0, 1, 2, -1]
    cut = slice(choose.choice(ends), choose.choice(ends), choose.choice([1, 1, 2, -1, -2]))
    steps = [
        lambda: build.permute(x, choose.sample(range(rank), rank)),
        lambda: build.slice_axis(x, axis, cut),
        lambda: build.reshape(x, (*x.shape[:axis], 1, *x.shape[axis:])),
        lambda: build.reshape(x, x.shape[::-1]),
        lambda: build.broadcast(x, tuple(choose.choice([1, 3]) if n == 1 else n for n in (1, *x.shape))),
        lambda: build.pad(x, axis, 1, choose.randrange(2)),
        lambda: apply("subtract", x, build.full(x.shape, choose.choice([0.0, -0.0, 1.0]), FLOAT64)),
        lambda: build.reduce("add", x, (axis,)),
    ]
    return choose.choice(steps)()


def test_random_chains_of_views():
    choose = random.Random(0)
    for _ in range(1500):
        shape = choose.choice([(1,), (5,), (3, 1), (4, 5)])
        x = choose.choice([build.data, constant])(-np.arange(float(np.prod(shape))).reshape(shape))
        for _ in range(6):
            x = random_step(choose, x)
        graph = Graph([x])
        assert_same_results(graph, optimize(graph, run_constants))
