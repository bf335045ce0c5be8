"""Gradients through the solvers that run on the host."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize

import lazytensor as lt

P, TURN, T = np.array([0.7, 1.3]), np.array([0.4, -0.9]), np.linspace(0, 2, 9)


def area(p):
    return integrate.quad(lambda x, rate: np.sqrt(x) * np.exp(-rate * x) * p[1], 0, p[1], args=(p[0],))[0]


def swing(p):
    def slope(y, t, pull):
        return y[1], -pull * np.sin(y[0]) + t

    return (integrate.odeint(slope, [p[0], 0], T, (p[1],), rtol=1e-11, atol=1e-12) ** 2).sum()


def fitted(p):
    y = p[0] * np.exp(-p[1] * T) + 0.05 * np.sin(9 * T)
    found, _ = optimize.curve_fit(
        lambda t, a, k: a * np.exp(-k * t), T, y, [1, 1], 1 + T, xtol=1e-14, ftol=1e-14
    )
    return found[0] * found[1] ** 2


def crossing(p):
    x, y = optimize.fsolve(lambda v, r: [v @ v - r**2, v[1] - p[0] * np.sin(v[0])], [1, 1], args=p[1])
    return x + y**2


@pytest.mark.parametrize("function", [area, swing, fitted, crossing])
def test_the_value_is_scipys_and_has_a_gradient(function):
    value, gradient = lt.value_and_grad(function)(P)
    assert_allclose(value, function(P), rtol=1e-8)
    assert_allclose(
        gradient @ TURN, (function(P + 1e-3 * TURN) - function(P - 1e-3 * TURN)) / 2e-3, rtol=1e-4
    )


def jump(p):
    return integrate.quad(lambda x: 1.0 if x < p[0] else 0.0, 0, 1)[0]


def bounded(p):
    return optimize.curve_fit(lambda t, a: a * t, T, p[1] * T, [0.5], bounds=(0, 1))[0][0]


@pytest.mark.parametrize("function", [jump, bounded])
def test_an_estimate_that_is_far_off_raises(function):
    with pytest.raises(ValueError, match="no derivative here"):
        lt.grad(function)(P)


def test_a_callback_that_cannot_be_traced_only_stops_its_own_derivative():
    def function(p):
        return p[0] * lt.stop_gradient(integrate.quad(lambda x: float(f"{x:.20f}") * p[1], 0, 1)[0])

    assert_allclose(lt.grad(function)(P), [P[1] / 2, 0])
