"""Graphs whose sizes depend on data, compiled and against NumPy."""

import numpy as np
import pytest

from lazytensor.backends import prepare
from lazytensor.graph import build
from lazytensor.graph.graph import Graph
from lazytensor.graph.nodes import Nonzero
from lazytensor.graph.shapes import ANY_LENGTH
from lazytensor.graph.terms import Term, f
from lazytensor.numpy.sort_ops import SORT
from lazytensor.transforms.reverse import pullback


def graph_of(function, *arrays):
    inputs = [build.placeholder(np.shape(x), np.asarray(x).dtype) for x in arrays]
    return Graph(function(*inputs), inputs)


def check(function, expected, *arrays):
    for backend in ("c", "numpy"):
        found = prepare(graph_of(function, *arrays), backend=backend).run(*map(np.asarray, arrays))
        for actual, wanted in zip(found, expected(*arrays), strict=True):
            np.testing.assert_allclose(actual, wanted, rtol=1e-9, atol=1e-9, strict=True)


def head(x, n, axis=0):
    size = build.run_time_size(f.minimum(f.maximum(Term(n), 0), x.shape[axis]).node)
    return build.gather(x, [build.reshape(build.iota(size), (1,) * axis + (size,))], axis, False)


def total(x):
    return build.reshape(build.reduce("add", x, range(len(x.shape))), ())


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape)


@pytest.mark.parametrize(("size", "n"), [(10, 0), (10, 3), (300, 299), (100_000, 0), (100_000, 70_001)])
def test_a_slice(size, n):
    def function(x, n):
        y = build.apply("exp", head(x, n))
        return [y, total(y), build.cumulative("add", y, 0), build.call(SORT, y), build.concat([y, x], 0)]

    def expected(x, n):
        y = np.exp(x[:n])
        return y, y.sum(), y.cumsum(), np.sort(y), np.concatenate([y, x])

    check(function, expected, normal(size), n)


@pytest.mark.parametrize(("m", "n"), [(0, 0), (0, 5), (5, 0), (1, 1), (399, 257)])
def test_two_axes(m, n):
    def function(x, m, n):
        y = head(head(x, m), n, 1)
        sums = [build.reduce("add", y, axes) for axes in ([0], [1], [0, 1])]
        return [y, *sums, build.matmul(y, build.transposed(y)), build.transposed(y)]

    def expected(x, m, n):
        y = x[:m, :n]
        return y, *[y.sum(axes, keepdims=True) for axes in (0, 1, (0, 1))], y @ y.T, y.T

    check(function, expected, normal(400, 300), m, n)


@pytest.mark.parametrize("size", [5, 50_000])
def test_a_mask(size):
    def function(x):
        at = build.nonzero((Term(x) > 0).node)
        chosen = build.gather(x, [at], 0, False)
        return [total(chosen), build.scatter(x, chosen, [at], 0, "add", distinct=True, checked=False), chosen]

    x = normal(size)
    check(function, lambda x: (x[x > 0].sum(), np.where(x > 0, 2 * x, x), x[x > 0]), x)
    lean = prepare(graph_of(lambda x: function(x)[:2], x), backend="c").graph
    assert Nonzero not in map(type, lean.nodes)


def test_the_extreme_of_nothing_raises():
    graph = graph_of(lambda x, n: [build.reduce("maximum", head(x, n), [0])], normal(9), 0)
    with pytest.raises(ValueError, match="zero-size array"):
        prepare(graph, backend="c").run(normal(9), np.array(0))


def test_lengths_that_differ_raise():
    graph = graph_of(lambda x, m, n: [build.apply("add", head(x, m), head(x, n))], normal(9), 0, 0)
    for m, n in (0, 3), (3, 0), (2, 5):
        with pytest.raises(ValueError, match="same length"):
            prepare(graph, backend="c").run(normal(9), np.array(m), np.array(n))


def squares(x, n):
    """A stack that grows by a row, which reads the one before."""
    step, stack = build.placeholder((), n.dtype), build.placeholder((ANY_LENGTH, 3), x.dtype)
    last = build.gather(stack, [build.size_of(-1)])
    body = Graph([build.appended(stack, f.cos(Term(last)).node)], [step, stack])
    return build.results(build.loop("fori_loop", body, n, [build.reshape(x, (1, 3))], length=None))[0]


@pytest.mark.parametrize("n", [0, 1, 5000])
def test_a_growing_stack_and_its_gradient(n):
    def function(x, n):
        rows = squares(x, n)
        return [rows, *pullback([total(rows)], [build.constant(1.0)], [x])]

    def expected(x, n):
        rows, slopes = [x], [np.ones(3)]
        for _ in range(n):
            slopes.append(-np.sin(rows[-1]) * slopes[-1])
            rows.append(np.cos(rows[-1]))
        return np.array(rows), sum(slopes)

    check(function, expected, normal(3), n)


def test_a_size_beyond_memory_raises():
    graph = graph_of(
        lambda n: [build.full((build.run_time_size(f.maximum(Term(n), 0).node),), 1.0, n.dtype)], 0
    )
    with pytest.raises(MemoryError, match="outgrow"):
        prepare(graph, backend="c").run(np.array(2**50))
