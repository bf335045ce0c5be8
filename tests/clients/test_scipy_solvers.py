"""SciPy's optimisers and integrators, driving compiled functions and their derivatives."""

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose
from scipy import integrate, optimize, stats

import lazytensor as lt


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


@pytest.mark.parametrize("method", ["BFGS", "L-BFGS-B", "SLSQP", "trust-exact"])
def test_minimize(method):
    curvature = {"hess": lt.hessian(rosenbrock)} if method == "trust-exact" else {}
    start = np.array([1.3, 0.7, 0.8, 1.9, 1.2])
    found = optimize.minimize(
        lt.value_and_grad(rosenbrock), start, jac=True, method=method, tol=1e-12, **curvature
    )
    assert_allclose(found.x, 1, rtol=1e-5)


def test_maximum_likelihood_through_scipys_special_functions():
    samples = np.random.default_rng(0).gamma(3, 2, 200)

    def surprise(logarithms, x):
        shape, scale = np.exp(logarithms)
        return (
            np.mean(x / scale - scipy.special.xlogy(shape - 1, x / scale))
            + scipy.special.gammaln(shape)
            + logarithms[1]
        )

    found = optimize.minimize(lt.value_and_grad(surprise), np.zeros(2), (samples,), jac=True, tol=1e-9)
    assert_allclose(np.exp(found.x), stats.gamma.fit(samples, floc=0)[::2], rtol=1e-6)


def test_least_squares_and_root():
    t = np.linspace(0, 4, 30)

    def residuals(p):
        return p[0] * np.exp(-p[1] * t) - 2.5 * np.exp(-1.3 * t)

    def equations(x):
        return np.stack([x[0] ** 2 + x[1] ** 2 - 25, x[0] - x[1] - 1])

    assert_allclose(
        optimize.least_squares(lt.jit(residuals), [1.0, 1.0], lt.jacobian(residuals)).x, [2.5, 1.3]
    )
    assert_allclose(optimize.root(lt.jit(equations), [5.0, 1.0], jac=lt.jacobian(equations)).x, [4, 3])


def test_a_stiff_system_that_assigns_its_rates():
    def robertson(t, y):
        rates = np.zeros_like(y)
        rates[0] = -0.04 * y[0] + 1e4 * y[1] * y[2]
        rates[2] = 3e7 * y[1] ** 2
        rates[1] -= rates[0] + rates[2]
        return rates

    def solved(rates, **options):
        return integrate.solve_ivp(rates, (0, 40), [1.0, 0, 0], "Radau", rtol=1e-8, atol=1e-12, **options)

    ours = solved(lt.jit(robertson), jac=lt.jacobian(robertson, argnums=1))
    assert ours.njev > 0
    assert_allclose(ours.y[:, -1], solved(robertson).y[:, -1], rtol=1e-6)


def test_scalar_solvers():
    density = lt.grad(lt.special.ndtr)
    assert_allclose(integrate.quad(density, -np.inf, 1)[0], scipy.special.ndtr(1))
    root = optimize.newton(lt.jit(lambda x: lt.special.ndtr(x) - 0.975), 1.0, density)
    assert_allclose(root, scipy.special.ndtri(0.975))
