"""Derivatives of solutions, where the search for them says little."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from scipy.sparse.linalg import LinearOperator, cg

import lazytensor as lt

B, V = np.array([1.0, 2, 4]), np.array([0.3, -1, 2])
COUPLING = np.array([[0, 0.1, 0], [0.1, 0, 0.2], [0, 0.2, 0]])


def forward(f):
    return lambda x: lt.jvp(f, (x,), (1.0,))[1]


def cube_root(a):
    return optimize.newton(lambda x: x**3 - a, 1.5, lambda x: 3 * x * x)


@pytest.mark.parametrize("derive", [lt.grad, forward])
def test_a_fourth_derivative_is_right_and_a_fifth_raises(derive):
    fourth = derive(derive(derive(derive(cube_root))))
    assert_allclose(fourth(8.0), math.prod(1 / 3 - k for k in range(4)) * 8 ** (1 / 3 - 4))
    with pytest.raises(lt.LazyTensorError, match="no derivative of this order"):
        derive(fourth)(8.0)


def test_coupled_roots_have_values_and_no_derivative():
    def total(a):
        return optimize.newton(lambda x: x - a + 0.1 * x[::-1], np.ones(3), lambda x: 1 + 0 * x).sum()

    assert_allclose(lt.jit(total)(B), total(B))
    with pytest.raises(ValueError, match="its own element"):
        np.asarray(lt.grad(total)(B))


@pytest.mark.parametrize("maxiter", [None, 20])
@pytest.mark.parametrize(("d", "b", "x0"), [(B, B, np.ones(3)), (B, 0 * B, None), (np.ones(3), B, None)])
def test_conjugate_gradients_that_stop_early(check, d, b, x0, maxiter):
    def program(call, d, b):
        return call(cg, call(sparse.diags, d), b, x0, rtol=1e-12, maxiter=maxiter)

    check(program, d, b, wrt=(0, 1))


def test_a_complex_system(check):
    def program(call, d, b):
        a = np.diag(d) + 1j * (np.triu(COUPLING) - np.tril(COUPLING))
        return call(cg, a, b + 1j * V, rtol=1e-13)[0]

    check(program, B, V[::-1].copy(), wrt=(0, 1))


def test_higher_derivatives_and_lanes_of_conjugate_gradients():
    def iterated(s):
        a = LinearOperator((3, 3), matvec=lambda v: COUPLING @ v + s * s * B * v)
        return np.sin(cg(a, s * V, rtol=1e-12)[0]).sum()

    def direct(s):
        return np.sin(np.linalg.solve(COUPLING + s * s * np.diag(B), s * V)).sum()

    second = lt.grad(lt.grad(direct))(1.2)
    for outer, inner in ((lt.grad, lt.grad), (forward, lt.grad), (lt.grad, forward), (forward, forward)):
        assert_allclose(outer(inner(iterated))(1.2), second)
    for derive in (lt.grad, forward):
        assert_allclose(lt.vmap(derive(iterated))(B), lt.vmap(derive(direct))(B))
        assert_allclose(derive(lambda s: lt.vmap(iterated)(s * B).sum())(1.0), lt.vmap(derive(direct))(B) @ B)
    with pytest.raises(lt.LazyTensorError, match="no derivative of this order"):
        lt.grad(lt.grad(lt.grad(iterated)))(1.2)
