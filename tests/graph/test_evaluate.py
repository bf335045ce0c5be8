"""The reference evaluator against NumPy written by hand."""

import dataclasses
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from lazytensor.graph import build
from lazytensor.graph.evaluate import evaluate
from lazytensor.graph.graph import Graph, topological_order
from lazytensor.graph.scalar_ops import OPS

pytestmark = pytest.mark.filterwarnings("error")
CUBE = np.arange(1.0, 25.0).reshape(2, 3, 4)


def run(*outputs):
    graph = Graph(outputs)
    return evaluate(graph, [node.value for node in graph.inputs])


def indices(values):
    return build.data(np.array(values, np.int64))


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda x: build.apply("divide", x, build.constant(0.0)), np.full(CUBE.shape, np.inf)),
        (lambda x: build.cast(x, np.dtype(np.int8)), CUBE.astype(np.int8)),
        (lambda x: build.iota(300, np.dtype(np.uint8)), np.arange(300).astype(np.uint8)),
        (lambda x: build.reshape(build.permute(x, (2, 0, 1)), (8, 3)), CUBE.transpose(2, 0, 1).reshape(8, 3)),
        (lambda x: build.broadcast(x, (2, 2, 3, 4)), np.stack([CUBE, CUBE])),
        (lambda x: build.sliced(x, np.s_[::-1, 1:, 3:0:-2]), CUBE[::-1, 1:, 3:0:-2]),
        (lambda x: build.sliced(x, np.s_[:, 2:1]), CUBE[:, 2:1]),
        (lambda x: build.pad(x, 1, 2, 1, 7), np.pad(CUBE, ((0, 0), (2, 1), (0, 0)), constant_values=7)),
        (lambda x: build.gather(x, [indices([1, -2]), indices([2])]), CUBE[[1, -2], [2]]),
        (
            lambda x: build.gather(x, [indices([[0, 2], [1, 1]])], 1),
            np.stack([CUBE[0, [0, 2]], CUBE[1, [1, 1]]]),
        ),
        (lambda x: build.reduce("add", x, (0, 2)), CUBE.sum((0, 2), keepdims=True)),
        (lambda x: build.reduce("add", build.sliced(x, np.s_[:0,]), (0,)), np.zeros((1, 3, 4))),
        (lambda x: build.reduce("minimum", x, (1,)), CUBE.min(1, keepdims=True)),
        (lambda x: build.arg_reduce("maximum", x, 1), CUBE.argmax(1, keepdims=True)),
        (lambda x: build.cumulative("multiply", x, 2), CUBE.cumprod(2)),
        (lambda x: build.matmul(x, build.constant(CUBE[0].T)), CUBE @ CUBE[0].T),
    ],
)
def test_each_kind_of_node(make, expected):
    assert_array_equal(run(make(build.data(CUBE)))[0], expected, strict=True)


def test_scatter_applies_updates_in_logical_order():
    base, updates = build.data(np.ones(3)), build.data(np.array([30.0, 20.0, 10.0])[::-1])
    where = [build.data(np.array([2, 0, 0])[::-1])]
    last, summed = run(
        build.scatter(base, updates, where), build.scatter(base, updates, where, combine="add")
    )
    assert_array_equal(last, [20, 1, 30])
    assert_array_equal(summed, [31, 1, 31])
    assert_array_equal(base.value, 1)


def test_results_share_nothing():
    kept = np.ones(CUBE.shape)
    custom = dataclasses.replace(OPS["copy"], numpy=lambda a: kept)
    x, c = build.data(CUBE), build.constant(CUBE)
    y = build.apply("add", x, x)
    turned = build.apply("negative", build.permute(x, (2, 1, 0)))
    scalar = build.apply("exp", build.constant(1.0))
    results = run(x, c, y, y, build.reshape(y, (24,)), turned, scalar, build.apply(custom, x))
    for position, result in enumerate(results):
        assert type(result) is np.ndarray and result.flags.writeable and result.flags.c_contiguous
        assert not any(
            np.shares_memory(result, other) for other in (CUBE, c.value, kept, *results[:position])
        )


def test_a_sum_down_columns_is_pairwise():
    x = np.tile(np.float32([0.7, 0.11, 1.9]), (2**19, 1))
    np.testing.assert_allclose(
        run(build.reduce("add", build.data(x), (0,)))[0][0], x.sum(0, np.float64), 1e-6
    )


def test_bad_values_raise_only_where_they_are_used():
    x = build.data(CUBE)
    beyond = build.gather(x, [indices([2])])
    with pytest.raises(IndexError):
        run(beyond)
    with pytest.raises(IndexError):
        run(build.scatter(x, build.constant(0.0), [indices([-3])]))
    with pytest.raises(ValueError, match="negative integer powers"):
        run(build.apply("pow", indices([2]), indices([-1])))
    graph = Graph([x], None, topological_order([x, beyond]))
    assert_array_equal(evaluate(graph, [node.value for node in graph.inputs])[0], CUBE)


def test_values_are_freed_after_their_last_use():
    x = y = build.data(np.ones(2**16))
    for _ in range(100):
        y = build.apply("add", y, x)
    tracemalloc.start()
    try:
        [result] = run(y)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert_array_equal(result, 101)
    assert peak < 4 * result.nbytes
