"""Loops that read and write single elements, against plain Python and finite differences."""

import numpy as np
import pytest

import lazytensor as lt
from tests.loops.element_loops import LOOPS, PLAIN, TRACED

each_loop = pytest.mark.parametrize("f", LOOPS, ids=lambda f: f.__name__)


@pytest.fixture(autouse=True)
def compiled(monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "c")


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def loss(f, how):
    return lambda a: np.sin(f(*how, a)).sum()


def slope(f, a, v, h=1e-6):
    return (f(a + h * v) - f(a - h * v)) / (2 * h)


@each_loop
@pytest.mark.parametrize("n", [20, pytest.param(150, marks=pytest.mark.slow)])
def test_value(f, n):
    a = normal(n, n)
    np.testing.assert_allclose(lt.jit(lambda a: f(*TRACED, a))(a), f(*PLAIN, a), rtol=1e-9, atol=1e-12)


@each_loop
def test_gradient(f):
    a, v = normal(20, 20), normal(20, 20, seed=1)
    value, gradient = lt.value_and_grad(loss(f, TRACED))(a)
    assert value == pytest.approx(loss(f, PLAIN)(a))
    assert np.vdot(gradient, v) == pytest.approx(slope(loss(f, PLAIN), a, v), rel=1e-5)


@each_loop
@pytest.mark.slow
def test_forward_mode_and_second_order(f):
    a, v = normal(20, 20), normal(20, 20, seed=1)
    g = lt.grad(loss(f, TRACED))
    assert lt.jvp(loss(f, TRACED), (a,), (v,))[1] == pytest.approx(np.vdot(g(a), v))
    wanted = slope(g, a, v)
    for found in lt.jvp(g, (a,), (v,))[1], lt.grad(lambda a: np.vdot(g(a), v))(a):
        np.testing.assert_allclose(found, wanted, atol=1e-5 * np.abs(wanted).max())


@each_loop
@pytest.mark.slow
def test_lanes(f):
    a, g = normal(3, 20, 20), lt.grad(loss(f, TRACED))
    np.testing.assert_allclose(lt.vmap(lambda a: f(*TRACED, a))(a), [f(*PLAIN, x) for x in a], rtol=1e-9)
    np.testing.assert_allclose(lt.vmap(g)(a), [g(x) for x in a], rtol=1e-8, atol=1e-12)


@pytest.mark.parametrize("steps", [range(40), range(39, 0, -1)])
def test_a_costly_sum_reads_each_steps_own_carry(steps, monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "c")

    def garch(returns):
        variance, last, cost, moved = 1.0, 0.0, 0.0, 0.0
        for at in steps:
            cost += np.log(variance) + returns[at] ** 2 / variance
            moved += returns[at] - last
            variance, last = 0.1 + 0.2 * returns[at] ** 2 + 0.7 * variance, returns[at]
        return cost, moved

    returns = np.random.default_rng(0).normal(size=40)
    np.testing.assert_allclose(lt.jit(garch)(returns), garch(returns), rtol=1e-12)
