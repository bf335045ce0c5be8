"""Derivatives with complex values, against finite differences and closed forms."""

import numpy as np
import pytest

import lazytensor as lt

RNG = np.random.default_rng(0)
HOLOMORPHIC = (
    "sqrt exp exp2 expm1 log log1p log2 log10 sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh"
)


def normal(*shape):
    return RNG.normal(size=shape) + 1j * RNG.normal(size=shape)


def raised_to(z):
    x = z.real.copy()
    np.maximum.at(x, np.array([0, 0, 2]), z.imag[:3])
    return x


FUNCTIONS = {
    **{name: getattr(np, name) for name in f"{HOLOMORPHIC} abs sign conj real imag angle".split()},
    "arithmetic": lambda z: z[0] * z / (z[1] - 2j) + z**3 + z ** z[::-1] + np.reciprocal(z),
    "mixed": lambda z: z.real * z + np.where(z.imag > 0, abs(z), z) + np.round(z, 1) + np.maximum(z, 0),
    "folds": lambda z: z.sum() + z.prod() + z.mean() * z.std() + z.cumprod() + z.cumsum() + z.max(),
    "products": lambda z: (z.reshape(2, 3) @ z.reshape(3, 2).conj())[[1, 1], 0] + np.vdot(z, z[::-1]),
    "maximum.at": raised_to,
}


@pytest.fixture
def on_numpy(monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "numpy")


@pytest.mark.usefixtures("on_numpy")
@pytest.mark.parametrize("name", FUNCTIONS)
def test_both_modes_and_the_second_order(name):
    fn, z, direction, step = FUNCTIONS[name], normal(6), normal(6), 1e-6
    value, tangent = lt.jvp(fn, (z,), (direction,))
    measured = (fn(z + step * direction) - fn(z - step * direction)) / (2 * step)
    np.testing.assert_allclose(tangent, measured, rtol=1e-6, atol=1e-7)

    weights = normal(*value.shape) if np.iscomplexobj(value) else RNG.normal(size=value.shape)
    [cotangent] = lt.vjp(fn, z)[1](weights)
    assert np.isclose((cotangent * direction).sum().real, (weights * tangent).sum().real, rtol=1e-12)
    lt.check_grad(lt.grad(lambda z: (fn(z) * weights).real.sum() ** 2), z)


def test_the_gradient_is_not_conjugated_and_abs_is_flat_at_zero():
    z = np.complex64([3 + 4j, 0])
    by_z, by_x = lt.grad(lambda z, x: abs(z).sum() + np.exp(1j * x).imag, (0, 1))(z, 0.5)
    assert (by_z.dtype, by_x.dtype) == (np.complex64, np.float64)
    np.testing.assert_allclose([*by_z, by_x], [0.6 - 0.8j, 0, np.cos(0.5)], 1e-6)


def test_through_loops_lanes_and_a_custom_rule():
    @lt.custom_vjp
    def square(z):
        return z * z

    square.defvjp(lambda z: (square(z), z), lambda z, cotangent: (2 * z * cotangent,))

    def eighth_power(z):
        return lt.fori_loop(0, 3, lambda _, w: square(w), z).real

    z = normal(5)
    np.testing.assert_allclose(lt.vmap(lt.grad(eighth_power))(z), 8 * z**7, 1e-13)


@pytest.mark.usefixtures("on_numpy")
def test_jacobians():
    x, z = RNG.normal(size=3), normal(3)
    waves, sines = lt.jacobian(lambda x: (np.exp(1j * x), np.sin(x)))(x)
    np.testing.assert_allclose([waves, sines], [np.diag(1j * np.exp(1j * x)), np.diag(np.cos(x))])
    np.testing.assert_allclose(lt.jacobian(lambda z: abs(z) ** 2)(z), np.diag(2 * z.conj()))
    np.testing.assert_allclose(lt.hessian(lambda x: np.exp(1j * x).real.sum())(x), np.diag(-np.cos(x)))
    with pytest.raises(TypeError, match="real and imaginary parts"):
        lt.jacobian(np.sin)(z)
    with pytest.raises(TypeError, match="that of a real number"):
        lt.grad(np.sin)(1j)


@pytest.mark.usefixtures("on_numpy")
def test_check_grad_finds_a_conjugated_rule():
    @lt.custom_vjp
    def square(z):
        return z * z

    square.defvjp(lambda z: (square(z), z), lambda z, cotangent: (2 * z.conj() * cotangent,))
    with pytest.raises(AssertionError, match="finite differences"):
        lt.check_grad(square, normal(2))
