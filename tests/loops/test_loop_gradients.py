"""Reverse mode through loops, against finite differences and loops unrolled in Python."""

import types

import numpy as np
import pytest

import lazytensor as lt
from lazytensor import backends
from lazytensor.graph.graph import Graph
from lazytensor.tensor.tensor import node_of


def python_scan(body, carry, xs=None, length=None, reverse=False, checkpoint=False):
    steps = range(length or len(xs))
    ys = {}
    for i in reversed(steps) if reverse else steps:
        carry, ys[i] = body(carry, None if xs is None else xs[i])
    return carry, None if ys[0] is None else np.stack([ys[i] for i in steps])


def python_fori_loop(lo, hi, body, carry):
    for i in range(lo, hi):
        carry = body(i, carry)
    return carry


def python_while_loop(goes_on, body, carry, max_steps=None):
    while goes_on(carry):
        carry = body(carry)
    return carry


PYTHON = types.SimpleNamespace(
    scan=python_scan,
    fori_loop=python_fori_loop,
    while_loop=python_while_loop,
    cond=lambda pred, yes, no, *args: (yes if pred else no)(*args),
)
X = np.random.default_rng(0).uniform(0.2, 0.9, (7, 3))
DIRECTION = np.random.default_rng(1).normal(size=X.shape)


def recurrent(m, x):
    return m.fori_loop(0, 7, lambda i, h: np.tanh(x[:3] @ h + x[i]), x[0] * 0).sum()


def rows_by_offset(m, x):
    return m.fori_loop(2, 6, lambda i, h: h * x[i - 1] + np.sin(x)[i] * x[::-1][i + 1], x[0]).sum()


def rows_out_of_order(m, x):
    return m.fori_loop(0, 9, lambda i, h: np.sin(h) * x[i * i % 7] + x[:, i % 3].sum(), x[0]).sum()


def shifted_carries(m, x):
    """The variable takes three steps to reach the first carry."""
    start = (np.ones(3), np.ones(3), np.ones(3), x[0])
    return m.fori_loop(0, 6, lambda _, c: (np.sin(c[0] * c[1]), c[2], c[3], c[3] * 0.9), start)[0].sum()


def unchanged_and_integer_carries(m, x):
    def step(_, carry):
        k, w, h = carry
        return k + 2, w, np.cos(h * w + x[k])

    _, w, h = m.fori_loop(0, 3, step, (np.int64(1), x[1], x[2]))
    return (w * h).sum()


def equal_carries(m, x):
    a, b = m.fori_loop(0, 4, lambda _, c: (np.tanh(c[0] * c[1] + x[1]),) * 2, (x[0],) * 2)
    return (a * b).sum()


def scanned(m, x, **options):
    def step(h, row):
        h = np.tanh(h * row + np.exp(x[0]) / 4)
        return h, h * row

    h, ys = m.scan(step, x[1], x, **options)
    return h.sum() + (ys * ys * X).sum()


def reversed_scan(m, x):
    return scanned(m, x, reverse=True)


def checkpointed(m, x):
    return scanned(m, x, checkpoint=True)


def reversed_and_checkpointed(m, x):
    return scanned(m, x, reverse=True, checkpoint=True)


def until_large(m, x):
    return m.while_loop(
        lambda h: h.sum() < 9, lambda h: h * (1 + x[1]) + np.sin(h), x[0], max_steps=20
    ).prod()


def branching(m, x):
    def step(i, h):
        return m.cond(i % 3 == 0, lambda h: np.exp(-h * x[i]), lambda h: h * h + x[0], h)

    return m.fori_loop(0, 7, step, x[1]).sum()


def nested(m, x):
    def step(h, row):
        h = m.fori_loop(0, 3, lambda j, g: np.sin(g * row + x[j]), h)
        h = m.while_loop(lambda g: g.sum() < 4, lambda g: g * 1.3 + row, h, max_steps=30)
        return h, h[0]

    return (m.scan(step, x[0], x, checkpoint=True)[1] ** 2).sum()


def no_steps(m, x):
    return (m.fori_loop(0, 0, lambda _, h: h * x[1], x[0]) ** 3).sum()


PROGRAMS = [
    recurrent,
    rows_by_offset,
    rows_out_of_order,
    shifted_carries,
    unchanged_and_integer_carries,
    equal_carries,
    reversed_scan,
    checkpointed,
    reversed_and_checkpointed,
    until_large,
    branching,
    nested,
    no_steps,
]


@pytest.fixture(autouse=True)
def on_numpy(monkeypatch):
    """A derivative is the same graph on every backend."""
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "numpy")


def difference(function, x, direction, h=1e-6):
    return (function(x + h * direction) - function(x - h * direction)) / (2 * h)


def differences(function, x):
    return np.reshape([difference(function, x, unit.reshape(x.shape)) for unit in np.eye(x.size)], x.shape)


def along(gradient):
    return lambda x: (gradient(x) * DIRECTION).sum()


def check_gradient(program):
    value, gradient = lt.value_and_grad(lambda x: program(lt, x))(X)
    np.testing.assert_allclose(value, program(PYTHON, X), rtol=1e-12)
    np.testing.assert_allclose(gradient, differences(lambda x: program(PYTHON, x), X), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("program", PROGRAMS)
def test_gradient(program):
    check_gradient(program)


@pytest.mark.parametrize(
    "program",
    [p if p in (recurrent, branching) else pytest.param(p, marks=pytest.mark.slow) for p in PROGRAMS],
)
def test_compiled_gradient(program, monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "c")
    check_gradient(program)


@pytest.mark.parametrize("program", PROGRAMS)
def test_second_order(program):
    gradient = lt.grad(lambda x: program(lt, x))
    expected = difference(gradient, X, DIRECTION)
    np.testing.assert_allclose(lt.grad(along(gradient))(X), expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("program", [recurrent, reversed_and_checkpointed])
def test_third_order_matches_the_unrolled_loop(program):
    def third(m):
        return lt.grad(along(lt.grad(along(lt.grad(lambda x: program(m, x))))))(X)

    np.testing.assert_allclose(third(lt), third(PYTHON), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("length", [1, 2, 3, 12, 13, 37])
def test_checkpointing_changes_nothing(length, reverse):
    xs = np.linspace(0, 1, length)

    def loss(m, xs):
        h, ys = m.scan(lambda h, x: (np.sin(h + x), h * x), xs[0], xs, reverse=reverse, checkpoint=True)
        return h + (ys * np.arange(length)).sum(), ys

    (_, ys), gradient = lt.value_and_grad(lambda xs: loss(lt, xs), has_aux=True)(xs)
    np.testing.assert_allclose(ys, loss(PYTHON, xs)[1], rtol=1e-13)
    np.testing.assert_allclose(gradient, lt.grad(lambda xs: loss(PYTHON, xs)[0])(xs), rtol=1e-12)


@pytest.mark.parametrize("length", [10_000, 10_007])
def test_checkpointing_needs_under_a_twentieth_of_the_memory(length):
    def arena_bytes(checkpoint):
        u = lt.placeholder((64,), np.float64)
        end, _ = lt.scan(lambda v, _: (v + np.sin(v) * u, None), u, length=length, checkpoint=checkpoint)
        graph = Graph([node_of(lt.gradients((end * end).sum(), u))], [node_of(u)])
        return backends.prepare(graph, backend="c").planned.plan.arena_bytes

    assert arena_bytes(True) < arena_bytes(False) / 20


def test_an_untaken_branch_gives_exact_zeros():
    def loss(x, w):
        return lt.cond(x.sum() > 0, lambda: (np.log(w) @ w @ np.sqrt(x)).sum(), lambda: (2 * x).sum())

    by_x, by_w = lt.grad(loss, (0, 1))(-np.ones(2), -np.ones((2, 2)))
    np.testing.assert_array_equal(by_x, [2, 2])
    np.testing.assert_array_equal(by_w, np.zeros((2, 2)))


def test_a_loop_of_no_steps_gives_exact_zeros():
    def loss(w):
        return lt.while_loop(lambda h: h < 0, lambda h: h + (np.log(w) @ w).sum(), 1.0, max_steps=3)

    np.testing.assert_array_equal(lt.grad(loss)(-np.ones((2, 2))), np.zeros((2, 2)))


def test_a_loop_needs_no_bound():
    assert lt.grad(lambda x: lt.while_loop(lambda h: h < 9, lambda h: h * x, x))(2.0) == 4 * 2**3
    assert lt.grad(lambda x, n: lt.fori_loop(0, n, lambda _, h: h * x, x))(2.0, np.int64(5)) == 6 * 2**5


def test_a_loop_that_is_not_differentiated_needs_no_bound():
    def stopped(x):
        return x * lt.while_loop(lambda h: h < 9, lambda h: h * 2, lt.stop_gradient(x))

    def counted(x):
        return x * lt.while_loop(lambda c: c[0] < 9, lambda c: (c[0] * x, c[1] + 1), (x, 0.0))[1]

    assert lt.grad(stopped)(2.0) == 16
    assert lt.grad(counted)(2.0) == 3


def test_a_gradient_that_needs_more_steps_raises():
    gradient = lt.grad(lambda x: lt.while_loop(lambda h: h < 9, lambda h: h * 2, x, max_steps=3))
    assert gradient(2.0) == 8
    with pytest.raises(lt.LazyTensorError, match="max_steps"):
        gradient(1.0)


def test_a_named_length():
    xs = lt.placeholder(("n",), np.float64)
    product, _ = lt.scan(lambda h, x: (h * x, None), 1.0, xs)
    program = lt.compile([xs], lt.gradients(product, xs))
    np.testing.assert_array_equal(program(np.array([2.0, 3, 4])), [12, 8, 6])
    np.testing.assert_array_equal(program(np.array([2.0, 3])), [3, 2])


@pytest.mark.parametrize("reverse", [False, True])
def test_checkpointing_keeps_the_random_draws(reverse):
    def run(checkpoint):
        def loss(x, rng):
            def step(h, _):
                return np.sin(h + x * rng.standard_normal()), None

            return lt.scan(step, x, length=11, reverse=reverse, checkpoint=checkpoint)[0]

        return lt.value_and_grad(loss)(0.7, lt.random.default_rng(3))

    np.testing.assert_allclose(run(True), run(False), rtol=1e-13)


def test_a_custom_rule_holds_in_a_body_and_in_hoisted_work():
    sine = lt.custom_vjp(lambda x: np.sin(x))
    sine.defvjp(lambda x: (np.sin(x), x), lambda x, cotangent: (cotangent * x,))

    def gradient(m):
        return lt.grad(lambda x: m.fori_loop(0, 3, lambda i, h: sine(h * sine(x[0]) + x[i]), x[1]).sum())(X)

    np.testing.assert_allclose(gradient(lt), gradient(PYTHON), rtol=1e-12)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.slow
def test_a_weights_gradient_is_one_product_after_the_loop(transposed, monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "c")
    rng = np.random.default_rng(0)
    w, xs = rng.normal(size=(19, 19)) / 5, rng.normal(size=(7, 2, 19))

    def step(w, h, x):
        return np.tanh(h @ (w.T if transposed else w) + x) @ w + w[0]

    def looped(w):
        def body(state):
            return state[0] + 1, step(w, state[1], lt.asarray(xs)[state[0]])

        return lt.while_loop(lambda state: state[0] < 7, body, (0, xs[0]), max_steps=9)[1].sum()

    def unrolled(w):
        h = xs[0]
        for x in xs:
            h = step(w, h, x)
        return h.sum()

    for transform in (lt.grad, lambda fn: lt.grad(lambda w: (lt.grad(fn)(w) ** 2).sum())):
        np.testing.assert_allclose(transform(looped)(w), transform(unrolled)(w), rtol=1e-9, atol=1e-9)
    assert any(node.op == "matmul" for kernel in lt.grad(looped).program(w).kernels for node in kernel._nodes)
