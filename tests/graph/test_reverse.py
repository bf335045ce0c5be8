"""Reverse mode against finite differences, and at the points where those say nothing."""

import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lazytensor as lt
from lazytensor.errors import LazyTensorError, Origin
from lazytensor.graph import build
from lazytensor.graph.build import apply, constant
from lazytensor.graph.dtypes import FLOAT32, FLOAT64
from lazytensor.graph.evaluate import evaluate
from lazytensor.graph.graph import Graph
from lazytensor.graph.named_sizes import bound
from lazytensor.graph.nodes import attributed_to
from lazytensor.graph.scalar_ops import OPS
from lazytensor.graph.shapes import NamedSize, element_count
from lazytensor.passes.pipeline import optimize
from lazytensor.transforms.reverse import pullback

N = NamedSize("n")


def gradient(y, *xs):
    return pullback([y], [constant(1, y.dtype)], xs)


def run(*outputs):
    graph = Graph(outputs)
    return evaluate(optimize(graph), [node.value for node in graph.inputs])


def check_to_second_order(function, *shapes, n=5, low=0.2, high=0.9):
    """Each derivative of a randomly weighted sum must match central differences of the one before."""
    random = np.random.default_rng(0)
    inputs = [build.placeholder(shape, FLOAT64) for shape in shapes]
    variables = list(inputs)

    def sample(node):
        return random.uniform(low, high, [n if size is N else size for size in node.shape])

    def values(outputs, arrays):
        return evaluate(bound(optimize(Graph(outputs, inputs)), {"n": n}), arrays)

    arrays = [sample(node) for node in inputs]
    results = function(*variables)
    # Squaring makes the cotangents depend on the variables, so linear rules are differentiated too.
    outputs = [apply("square", y) for y in (results if isinstance(results, list) else [results])]
    for _ in range(2):
        weights = [build.placeholder(y.shape, FLOAT64) for y in outputs]
        weight_arrays = [sample(node) for node in weights]
        inputs += weights
        arrays += weight_arrays
        slopes = pullback(outputs, weights, variables)
        assert [slope.shape for slope in slopes] == list(shapes)
        for position, slope in enumerate(values(slopes, arrays)):
            direction = random.standard_normal(slope.shape)
            totals = []
            for step in (1e-6, -1e-6):
                moved = [a + step * direction if i == position else a for i, a in enumerate(arrays)]
                totals.append(sum(map(np.vdot, values(outputs, moved), weight_arrays)))
            assert_allclose(np.vdot(slope, direction), (totals[0] - totals[1]) / 2e-6, rtol=1e-5, atol=1e-6)
        outputs = slopes


# The slope of `variation` is not that of its value.
@pytest.mark.parametrize(
    "name", [n for n, op in OPS.items() if op.partials and n not in ("where", "variation")]
)
def test_every_row_of_the_table(name):
    arity = len(inspect.signature(OPS[name].partials).parameters) - 2
    positive_only = name in ("sqrt", "log", "log2", "log10", "pow", "logit", "gammaln", "digamma")
    ranges = [(1.2, 3)] if name == "acosh" else [(0.2, 0.9)] if positive_only else [(0.2, 0.9), (-0.9, 0.9)]
    for low, high in ranges:
        for shapes in ([(2, 3)] * 3, [(2, 3), (2, 1), ()], [(3,), (2, 3), (3,)]):
            check_to_second_order(lambda *xs: apply(name, *xs), *shapes[:arity], low=low, high=high)


def cuts(*keys):
    return lambda x: [build.sliced(x, key if isinstance(key, tuple) else (key,)) for key in keys]


def lower_half(a):
    return apply("less", a, constant(0.55))


ROWS, COLUMNS = constant([[0, -1], [0, 1]]), constant([2, 2])
RULES = {
    "where": (lambda a, b: apply("where", lower_half(a), a, b), (4, 3), (3,)),
    "reshape": (lambda x: build.reshape(x, (N, 3, 2)), (N, 2, 3)),
    "permute": (lambda x: build.permute(x, (2, 0, 1)), (2, N, 4)),
    "broadcast": (lambda x: build.broadcast(x, (N, 2, 3, 4)), (2, 1, 4)),
    "broadcast to nothing": (lambda x: build.broadcast(x, (0, 2)), (2,)),
    "repeated cotangent": (lambda a, b: build.reduce("add", apply("add", a, b), (0, 1)), (N, 3), (3,)),
    "slices": (cuts(*np.s_[1:4, 2:5, 2:5, 7:, ::-1, 3:3, ::3, 1::3, 3::3, 8:1:-2, 1:9:7]), (10,)),
    "boxes": (cuts(*[np.s_[:, 1:, ::2], np.s_[:, 1:, 1:2], np.s_[:, ::-2, 4::-3], np.s_[:, :1]]), (N, 4, 5)),
    "empty slice": (cuts(np.s_[2:2]), (3,)),
    "concat": (lambda a, b: build.concat([a, b, a], 1), (N, 2), (N, 3)),
    "gather": (lambda x: [build.gather(x, [ROWS, constant([[2, 2]])]), build.gather(x, [ROWS])], (2, 3, N)),
    "batched gather": (lambda x: build.gather(x, [constant([[2, 0, 2]])], 1), (N, 3, 2)),
    "scatter add": (lambda x, u: build.scatter(x, u, [ROWS], combine="add"), (2, 3), (2, 2, 3)),
    "scatter set": (lambda x, u: build.scatter(x, u, [ROWS]), (3, 2), (2, 2, 2)),
    "batched scatter set": (lambda x, u: build.scatter(x, u, [constant([[2, 0, -1]])], 1), (N, 3), (N, 3)),
    "two-index scatter set": (lambda x, u: build.scatter(x, u, [constant([1, 1]), COLUMNS]), (2, 3), (2,)),
    "matmul": (build.matmul, (N, 3), (3, 4)),
    "matmul with shared weights": (build.matmul, (2, 3, 4), (4, 2)),
    "matmul broadcast both ways": (build.matmul, (2, 1, N, 3, 4), (3, 1, 4, 2)),
    "matmul with a named batch": (build.matmul, (N, 3, 4), (4, 2)),
    "matmul with a named batch kept": (build.matmul, (2, N, 3, 4), (N, 4, 2)),
}


@pytest.mark.parametrize("name", RULES)
def test_every_kind_of_node(name):
    check_to_second_order(*RULES[name])


@pytest.mark.parametrize("combine", ["add", "multiply", "maximum", "minimum"])
@pytest.mark.parametrize("axes", [(), (0,), (1,), (0, 2)])
def test_reductions(combine, axes):
    check_to_second_order(lambda x: build.reduce(combine, x, axes), (2, N, 3), low=0.7, high=1.4)


@pytest.mark.parametrize("combine", ["add", "multiply"])
@pytest.mark.parametrize(("size", "n"), [(0, 0), (1, 1), (6, 6), (N, 0), (N, 5)])
def test_running_folds(combine, size, n):
    check_to_second_order(lambda x: build.cumulative(combine, x, 1), (2, size, 2), n=n, low=0.7, high=1.4)


def test_casts_between_floats_pass_the_gradient_and_others_stop_it():
    x = build.data(np.float32([1.5, 2.5]))
    through = apply("square", build.cast(x, FLOAT64))
    stopped = [
        build.cast(build.cast(x, np.dtype(int)), FLOAT32),
        apply("stop_gradient", x),
        apply("floor", x),
    ]
    assert_array_equal(run(*gradient(through, x))[0], np.float32([3, 5]), strict=True)
    assert_array_equal(run(*[gradient(y, x)[0] for y in (*stopped, constant(1.0))]), np.zeros((4, 2)))


def test_gradients_follow_identity():
    x = build.data(np.array(3.0))
    a = apply("copy", x)
    assert run(*gradient(apply("multiply", a, x), a, x)) == [3, 6]
    first, second = build.reshape(x, (1,)), build.reshape(x, (1,))
    assert run(*gradient(apply("subtract", first, second), first, second)) == [1, -1]


@pytest.mark.parametrize(
    ("function", "at_four"),
    [
        (lambda x: apply("sqrt", x), [1 / 4, -1 / 32, 3 / 256]),
        (lambda x: apply("multiply", x, apply("sqrt", x)), [3, 3 / 8, -3 / 64]),
        (lambda x: apply("multiply", x, apply("log", x)), [1 + np.log(4), 1 / 4, -1 / 16]),
    ],
)
def test_the_side_not_taken_stays_out_at_every_order(function, at_four):
    x = build.data(np.array([-4.0, 0.0, 4.0]))
    y = apply("where", apply("greater", x, constant(0.0)), function(x), constant(0.0))
    for expected in at_four:
        [y] = gradient(y, x)
        assert_allclose(run(y)[0], [0, 0, expected])


def test_a_zero_cotangent_still_has_derivatives():
    x = build.data(np.array(0.0))
    y = apply("square", apply("square", apply("sin", x)))
    for expected in (0, 0, 0, 24):
        [y] = gradient(y, x)
        assert run(y) == [expected]


def test_a_select_drops_an_infinite_cotangent():
    x = build.data(np.array([-4.0, 16.0]))
    selected = apply("where", apply("greater", x, constant(0.0)), x, constant(0.0))
    for inner in (selected, apply("maximum", x, constant(0.0))):
        assert_array_equal(run(*gradient(apply("sqrt", inner), x))[0], [0, 1 / 8])


@pytest.mark.parametrize(
    ("function", "at", "expected"),
    [
        (lambda x: build.reduce("maximum", x, (0,)), [7, 1, 7], [0.5, 0, 0.5]),
        (lambda x: apply("minimum", x, constant(1.0)), [0, 1, 2], [1, 0.5, 0]),
        (lambda x: apply("abs", x), [-2, 0, 2], [-1, 0, 1]),
        (lambda x: apply("hypot", x, constant(0.0)), [-2, 0], [-1, 0]),
        (lambda x: apply("pow", constant(0.0), x), [2.5], [0]),
        (lambda x: apply("pow", x, constant([0.0, 1.0, 2.0])), [0, 0, 0], [0, 1, 0]),
        (lambda x: build.reduce("multiply", x, (1,)), [[4, 0, 5], [0, 7, 0]], [[0, 20, 0], [0, 0, 0]]),
        (lambda x: build.cumulative("multiply", x, 0), [3, 0, 5, 0], [1, 18, 0, 0]),
    ],
)
def test_ties_and_zeros(function, at, expected):
    x = build.data(np.array(at, float))
    assert_array_equal(run(*gradient(function(x), x))[0], expected)


def test_a_masked_logit_spoils_no_other():
    x = build.data(np.array([900, -np.inf, 900 + np.log(3)]))
    e = apply("exp", apply("subtract", x, build.reduce("maximum", x, (0,))))
    first = build.sliced(apply("divide", e, build.reduce("add", e, (0,))), [slice(1)])
    assert_allclose(run(*gradient(first, x))[0], [3 / 16, 0, -3 / 16])


def test_a_missing_rule_names_the_operation_and_line():
    x = build.data(np.ones(3))
    with attributed_to(Origin("model.py", 7)):
        y = build.scatter(x, x, [build.constant([0, 0, 1])], combine="multiply")
    with pytest.raises(LazyTensorError, match=r"model\.py:7: multiply\.at has no derivative"):
        gradient(y, x)


@pytest.mark.parametrize("key", [lambda i: slice(2 * i, 2 * i + 2), lambda i: slice(i, None, 200)])
def test_many_slices_cost_linear_work(key):
    x = build.data(np.ones((3, 400)))
    pieces = [build.sliced(build.permute(x, (1, 0)), [key(i)]) for i in range(200)]
    [slope] = pullback(pieces, pieces, [x])
    assert_array_equal(run(slope)[0], x.value)
    work = [node for node in optimize(Graph([slope])).nodes if node.op in ("add", "concat", "scatter")]
    assert sum(element_count(node.shape) for node in work) <= 2 * x.value.size


def test_a_broadcast_divisor_costs_no_division_per_element():
    e, s, g = (build.placeholder(shape, FLOAT64) for shape in ((8, 9), (8, 1), (8, 9)))
    graph = optimize(Graph(pullback([apply("divide", e, s)], [g], [e, s])))
    assert sorted(node.shape for node in graph.nodes if node.op == "divide") == [(8, 1), (8, 9)]


def test_shared_weights_store_no_stack_of_products():
    x, w = build.placeholder((7, 2, 3), FLOAT64), build.placeholder((3, 4), FLOAT64)
    graph = optimize(Graph(gradient(build.matmul(x, w), w)))
    assert [node.shape for node in graph.nodes if node.op == "matmul"] == [(3, 4)]


def test_a_chain_far_longer_than_the_recursion_limit():
    x = y = build.data(np.array(0.5))
    value, slope = 0.5, 1.0
    for _ in range(5000):
        y = apply("sin", y)
        value, slope = np.sin(value), slope * np.cos(value)
    assert_allclose(run(y, *gradient(y, x)), [value, slope])


def test_equal_infinities_share_the_slope_of_logaddexp():
    x = np.array([-np.inf, np.inf, 1.0])
    slope = lt.grad(lambda a: np.logaddexp(a, x).sum())(x)
    np.testing.assert_array_equal(slope, 0.5)
