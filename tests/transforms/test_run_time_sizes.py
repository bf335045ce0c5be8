"""Arrays whose lengths depend on data, as what goes into and comes out of the transforms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lazytensor as lt

X = np.random.default_rng(0).standard_normal(8)
SLOPES = np.diag(np.cos(X))[X > 0]


def selected(x):
    return np.sin(x[x > 0])


def test_derivatives():
    value, backward = lt.vjp(selected, X)
    assert_allclose(backward(value)[0], value @ SLOPES)
    with pytest.raises(ValueError, match="same length"):
        backward(value[1:])
    assert_allclose(lt.jvp(selected, (X,), (X,))[1], SLOPES @ X)
    assert_allclose(lt.jacobian(selected)(X), SLOPES)
    assert_allclose(lt.jit(lambda x: lt.jvp(np.sin, (x[x > 0],), (x[x > 0],))[1])(X), SLOPES @ X)


def test_lanes_must_agree():
    assert_allclose(lt.vmap(selected)(np.stack([X, 2 * X])), [selected(X), selected(2 * X)])
    with pytest.raises(ValueError, match="lengths differ"):
        lt.vmap(selected)(np.stack([X, -X]))


def test_a_lazy_result_has_a_shape_and_a_gradient():
    x = lt.asarray(X)
    y = lt.jit(selected)(x)
    assert y.shape == selected(X).shape
    assert_allclose(lt.gradients(y.sum(), x).numpy(), SLOPES.sum(0))


def test_loops_and_branches():
    def function(x):
        rest = lt.while_loop(lambda c: c.size > 3, lambda c: c[c > c.min()], x)
        sums = lt.scan(lambda c, row: (c + row[0] * row[1], c), 0.0, (x[x > 0], x[x > 0]), reverse=True)[1]
        return rest, sums, lt.cond(x[0] > 0, lambda: x[x < 0], lambda: x)

    for x in X, -X:
        rest, sums, chosen = lt.jit(function)(x)
        squares = x[x > 0] ** 2
        assert_allclose(rest, x[x >= np.sort(x)[-3]])
        assert_allclose(sums, squares.sum() - squares.cumsum(), atol=1e-14)
        assert_allclose(chosen, x[x < 0] if x[0] > 0 else x)
    total = lt.jit(lambda x: sum(y.sum() for y in function(x)))
    assert lt.grad(total)(X) @ X == pytest.approx((total(X * 1.000001) - total(X * 0.999999)) / 2e-6)


def test_a_step_beyond_memory_raises():
    def function(x, n):
        return lt.fori_loop(0, n, lambda i, c: c + np.sort(np.sin(np.arange(i * 2**40))).sum(), x)

    with pytest.raises(MemoryError):
        lt.jit(function)(0.0, np.int8(2))


def test_the_extreme_of_no_integers_is_its_initial_value():
    largest = lt.jit(lambda x: np.flatnonzero(x > 9).max(initial=-1))
    assert (largest(X), largest(X + 20)) == (-1, 7)
