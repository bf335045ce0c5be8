"""Loops whose thin products are done ahead of them, or whose reads take an array's first value."""

import numpy as np
import pytest

import lazytensor as lt
from lazytensor.graph.control import Loop
from lazytensor.graph.nodes import Matmul
from lazytensor.passes.pipeline import optimize

RNG = np.random.default_rng(0)
X, Y, W = RNG.normal(size=(37, 23)), RNG.normal(size=(37, 23)), RNG.normal(size=(19, 23))


def upper_columns(x, y, w):
    out, x, y = np.zeros((37, 37)), x.T * 2, y.T * 2
    for i in range(37):
        out[i:, i] = out[i, i:] = x[:, i] @ y[:, i:]
    return out


def lower_rows(x, y, w):
    out = np.zeros((37, 37))
    for i in range(36, -1, -1):
        for j in range(i):
            out[i, j] = np.dot(x[i], y[j])
    return out


def recurrence(x, y, w):
    h = np.zeros(19)
    for row in x:
        h = np.tanh(0.5 * h + w @ row)
    return h


def shifted_recurrence(x, y, w):
    h = np.zeros(18)
    for t in range(2, 37):
        h = np.tanh(0.5 * h + x[t - 1] @ w[1:, ::-1].T)
    return h


def pairs_of_rows(x, y, w):
    h = np.zeros((2, 19))
    for t in range(18):
        h = np.sin(h) + x[2 * t : 2 * t + 2] @ w.T
    return h


def stacked_rows(x, y, w):
    h, batches = np.zeros((19, 2)), np.stack([x, y], axis=2)
    for t in range(37):
        h = np.sin(h) + w @ batches[t]
    return h


def one_entry_each(x, y, w):
    total = 0.0
    for i in range(37):
        total = np.sin(total) + x[i] @ y[i]
    return total


def changing_rows(x, y, w):
    x = x.copy()
    for i in range(1, 37):
        x[i, :19] += 0.1 * (w @ x[i - 1])
    return x


def later_rows(x, y, w):
    x = x.copy()
    for i in range(37):
        x[i] += y[i + 1 :, 0] @ x[i + 1 :]
    return x


def earlier_rows(x, y, w):
    x = x.copy()
    for i in range(37):
        x[i] += 0.1 * y[:i, 0] @ x[:i]
    return x


def later_rows_and_own(x, y, w):
    x = x.copy()
    for i in range(37):
        x[i] *= 2
        x[i] += y[i:, 0] @ x[i:]
    return x


def later_rows_backwards(x, y, w):
    x = x.copy()
    for i in reversed(range(37)):
        x[i] += 0.1 * y[i + 1 :, 0] @ x[i + 1 :]
    return x


AHEAD = [upper_columns, lower_rows, recurrence, shifted_recurrence, pairs_of_rows, stacked_rows]
WRITING = [changing_rows, later_rows, earlier_rows, later_rows_and_own, later_rows_backwards]


def loops_of(function):
    graph = optimize(lt.jit(function).program(X, Y, W)._computation.graph)
    return [node for node in graph.nodes if isinstance(node, Loop)]


@pytest.mark.parametrize("function", [*AHEAD, one_entry_each, *WRITING])
def test_values_and_slopes_are_pythons(function):
    def loss(*arrays):
        return np.sum(np.sin(function(*arrays)))

    np.testing.assert_allclose(lt.jit(function)(X, Y, W), function(X, Y, W), rtol=1e-11, atol=1e-12)
    steps = [np.random.default_rng(1).normal(size=x.shape) for x in (X, Y, W)]
    ahead, behind = (loss(*[x + h * d for x, d in zip((X, Y, W), steps, strict=True)]) for h in (1e-7, -1e-7))
    gradients = lt.grad(loss, argnums=(0, 1, 2))(X, Y, W)
    slope = sum(np.vdot(g, step) for g, step in zip(gradients, steps, strict=True))
    assert slope == pytest.approx((ahead - behind) / 2e-7, rel=1e-5)


@pytest.mark.parametrize("function", AHEAD)
def test_no_product_is_left_in_the_loop(function):
    [loop] = loops_of(function)
    assert not any(isinstance(node, Matmul) for node in loop.body.nodes)


def test_no_table_is_made_for_a_few_of_its_entries():
    [loop] = loops_of(one_entry_each)
    assert any(isinstance(node, Matmul) for node in loop.body.nodes)


def test_a_gradient_has_no_product_in_its_loops_and_runs_the_steps_once():
    loops = loops_of(lt.value_and_grad(lambda *a: recurrence(*a).sum(), argnums=(0, 2)))
    assert len(loops) == 2
    assert not any(isinstance(node, Matmul) for loop in loops for node in loop.body.nodes)


def test_lanes_do_not_each_get_a_long_table():
    ensemble = lt.jit(lambda x, ws: lt.vmap(lambda w: recurrence(x, x, w))(ws))
    graph = ensemble.program(np.zeros((20_000, 23)), np.zeros((300, 19, 23)))._computation.graph
    assert max(np.prod(node.shape) for node in optimize(graph).nodes) <= 20_000 * 23


def test_entries_that_the_loop_skips_spoil_nothing():
    x, y = X.copy(), Y.copy()
    x[0, 0], y[-1, 0] = np.inf, np.nan  # the first row meets no other, and neither does the last
    compiled = lt.jit(lower_rows)
    np.testing.assert_allclose(compiled(x, y, W), lower_rows(X, Y, W), rtol=1e-11)
    with np.errstate(all="raise"):
        np.testing.assert_allclose(compiled(x, y, W), lower_rows(X, Y, W), rtol=1e-11)
    gradient = lt.grad(lambda x, y: lower_rows(x, y, W).sum(), argnums=(0, 1))
    np.testing.assert_allclose(gradient(x, y)[0], np.tri(37, k=-1) @ Y, atol=1e-12)
    np.testing.assert_allclose(gradient(x, y)[1], np.tri(37, k=-1).T @ X, atol=1e-12)


def test_steps_that_read_only_unwritten_rows_are_independent():
    assert "its steps are independent" in lt.jit(later_rows).program(X, Y, W).explain()
    assert "its steps are independent" not in lt.jit(earlier_rows).program(X, Y, W).explain()
