"""Derivatives against finite differences of the same function run in NumPy, to second order."""

import numpy as np
import pytest

import lazytensor as lt
from lazytensor.graph.scalar_ops import OPS

X = np.array([[0.31, 0.72, 0.55], [0.86, 0.13, 0.44]])
INDEX = np.array([2, 0, 2, -2])


def ufuncs(xp, x):
    found = []
    for name, op in OPS.items():
        if isinstance(op.numpy, np.ufunc) and op.partials:
            operands = [x + 1 if name == "acosh" else x, x * x + 0.21]
            found.append(getattr(xp, name)(*operands[: op.numpy.nin]))
    return [sum(found)]


def selection(xp, x):
    powers = x**0 + x**1 + x**2 + x**3 + x**4 + x**0.5 + x**-1 + 2**x
    return [powers + xp.where(x > 0.5, x * x, -x) + xp.clip(x, 0.2, x[0, 1] + 0.1) + xp.round(x) + xp.tril(x)]


def reductions(xp, x):
    return [x.sum(0), x.prod(1), x.max(1), x.min(), x.mean(1, where=X > 0.2), x.var(0, ddof=1), x.std()]


def running(xp, x):
    return [x.cumsum(1), xp.cumulative_prod(x, axis=1, include_initial=True)]


def products(xp, x):
    return [x @ x.T, x @ x[0], xp.outer(x[0], x[1]), xp.vecdot(x, x[0]), xp.tensordot(x, x)]


def views(xp, x):
    return [x.T.reshape(2, 3), xp.flip(x)[:, ::2], xp.broadcast_to(x[0, None], (2, 3)), xp.linspace(*x, 3)]


def gathers(xp, x):
    return [x[:, INDEX], x[X > 0.4], xp.take_along_axis(x, INDEX.reshape(2, 2), 1), xp.repeat(x, [2, 1], 0)]


def joins(xp, x):
    return [xp.stack([x, x * x]), xp.roll(x, 1), xp.tile(x, 2), xp.pad(x[0], 4, "reflect"), xp.pad(x, 1)]


@pytest.mark.parametrize("fn", [ufuncs, selection, reductions, running, products, views, gathers, joins])
def test_first_and_second_derivatives(fn):
    def total(xp, x):
        # Weighted, so that a cotangent sent to the wrong element shows; squared, to give a curvature.
        return sum(xp.sum(y * y * np.cos(np.arange(y.size)).reshape(y.shape)) for y in fn(xp, x))

    def differences(f, step):
        units = np.eye(X.size).reshape(-1, *X.shape) * step
        return np.reshape([(f(X + unit) - f(X - unit)) / (2 * step) for unit in units], X.shape)

    direction = np.sin(np.arange(1, 7)).reshape(X.shape)
    gradient = lt.grad(lambda x: total(lt, x))
    curvature = lt.grad(lambda x: lt.sum(gradient(x) * direction))
    first, second = lt.jit(lambda x: (gradient(x), curvature(x)))(X)

    def along(x, step=2e-5):
        return (total(np, x + step * direction) - total(np, x - step * direction)) / (2 * step)

    np.testing.assert_allclose(first, differences(lambda x: total(np, x), 1e-6), rtol=1e-6, atol=1e-7)
    np.testing.assert_allclose(second, differences(along, 2e-5), rtol=1e-4, atol=1e-4)


def test_an_operation_that_changes_nothing_gives_another_variable():
    x = lt.asarray(X)
    results = [x.copy(), +x, x**1, x[...], x.reshape(2, 3), x.astype(float), x.max(axis=()), x.clip(), x.real]
    results += [lt.concat([x]), lt.roll(x, 0), lt.tile(x, 1), lt.pad(x, 0), lt.array(x), lt.full((2, 3), x)]
    results += [lt.split(x, 1)[0], x.repeat(1, 0), lt.broadcast_to(x, (2, 3)), x.transpose(0, 1)]
    total = x.sum() + sum(weight * y.sum() for weight, y in enumerate(results))
    for weight, slope in enumerate(lt.evaluate(*lt.gradients(total, results))):
        np.testing.assert_array_equal(slope, np.full((2, 3), weight))


def test_the_deviation_of_equal_values_has_slope_zero():
    np.testing.assert_array_equal(lt.grad(lt.std)(np.ones(4)), np.zeros(4))
