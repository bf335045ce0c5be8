"""Derivatives of `linalg` and `fft` against finite differences, and their use in vmap and loops."""

import numpy as np
import pytest
from numpy import fft
from numpy import linalg as la

import lazytensor as lt

slow = pytest.mark.slow


def drawn(shape, dtype=np.float64, seed=0):
    real, imag = np.random.default_rng(seed).normal(size=(2, *shape))
    return real + 1j * imag if np.dtype(dtype).kind == "c" else real


def difference(function, x, direction, step=1e-6):
    return (function(x + step * direction) - function(x - step * direction)) / (2 * step)


def without_phases(vectors):
    """Real vectors as they are. Of complex ones, something that their phases do not change."""
    return vectors * vectors[..., :1, :].conj() if vectors.dtype.kind == "c" else vectors


def eigenpairs(a, triangle):
    values, vectors = la.eigh(a, triangle)
    return values, without_phases(vectors)


def triplets(a, full=False):
    u, s, vh = la.svd(a, full_matrices=full)
    return s, without_phases(u), without_phases(vh.mT), u[..., :3] @ vh[..., :3, :]


# Each takes a stack of two 5 x 5 matrices.
ELIMINATIONS = {
    "solve": lambda a: [la.solve(a[:, :3, :3], a[:, 2:, 3:]), la.solve(a[0], a[:, :, :2]), la.inv(a)],
    "cholesky": lambda a: [la.cholesky(a + 15 * np.eye(5), upper=upper) for upper in (False, True)],
    "det": lambda a: [*[la.det(a[:, :n, :n]) for n in (1, 2, 3, 5)], *la.slogdet(a)],
}
FACTORISATIONS = {
    "eigh": lambda a: [*eigenpairs(a, "L"), *eigenpairs(a, "U"), la.eigvalsh(a), la.eigvalsh(a, "U")],
    "eig": lambda a: [*la.eig(a), la.eigvals(a)],
    "svd": lambda a: [*triplets(a[:, :3]), *triplets(a[:, :, :3]), la.svdvals(a)],
    "qr": lambda a: [*la.qr(a[:, :3]), *la.qr(a[:, :, :3]), la.qr(a[:, :, :3], "r")],
    "pinv": lambda a: [la.pinv(a[:, :3]), la.pinv(a[:, :, :4], 0.45), la.pinv(a, hermitian=True)],
    "lstsq": lambda a: [*la.lstsq(a[0, :, :3], a[1]), la.lstsq(a[0, :3], a[1, 0, :3], 0.45)[0]],
    "norm": lambda a: [la.norm(a), la.norm(a, 3, 1), la.matrix_norm(a, ord=2), la.cond(a, 1)],
    "fft": lambda a: [
        *[fft.fft(a, 7), fft.ifft2(a, norm="ortho"), fft.hfft(a, 4)],
        *[f(x, n) for f, x in ((fft.rfft, a.real), (fft.irfft, a)) for n in (5, 6)],
    ],
}
REAL_ONLY = {"completed": lambda a: [*triplets(a[:, :3, :4], True), *la.qr(a[:, :4, :3], "complete")]}
FUNCTIONS = ELIMINATIONS | FACTORISATIONS | REAL_ONLY


def loss_of(function):
    def loss(a):
        parts = [x for x in function(a) if x.dtype.kind in "fc"]
        return sum((x * drawn(x.shape, x.dtype, seed)).real.sum() for seed, x in enumerate(parts, 2))

    return loss


def cases(quick):
    real = [pytest.param(name, "f8", marks=() if name in quick else slow) for name in FUNCTIONS]
    return real + [pytest.param(name, "c16", marks=slow) for name in ELIMINATIONS]


@pytest.fixture
def evaluator(monkeypatch):
    """For long formulas around host steps, which take seconds to compile and hold no C of their own."""
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "numpy")


@pytest.mark.parametrize(("name", "dtype"), cases([*ELIMINATIONS, "eigh", "fft"]))
@pytest.mark.slow
def test_both_modes(name, dtype):
    loss, a, direction = loss_of(FUNCTIONS[name]), drawn((2, 5, 5), dtype), drawn((2, 5, 5), dtype, 1)
    gradient, tangent = lt.jit(lambda a, t: (lt.grad(loss)(a), lt.jvp(loss, (a,), (t,))[1]))(a, direction)
    expected = difference(loss, a, direction)
    np.testing.assert_allclose([(gradient * direction).real.sum(), tangent], expected, rtol=1e-6)


@pytest.mark.parametrize("name", FACTORISATIONS)
def test_both_modes_of_complex_factorisations(name, evaluator):
    test_both_modes(name, "c16")


@pytest.mark.parametrize(
    ("name", "dtype"),
    [*[(name, "f8") for name in FUNCTIONS], *[(name, "c16") for name in ELIMINATIONS | FACTORISATIONS]],
)
@pytest.mark.slow
def test_second_order(name, dtype, evaluator):
    gradient = lt.grad(loss_of(FUNCTIONS[name]))
    a, direction = drawn((2, 5, 5), dtype), drawn((2, 5, 5), dtype, 1)
    expected = difference(gradient, a, direction)
    found = lt.jvp(gradient, (a,), (direction,))[1]
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-6 * np.abs(expected).max())


def cofactors(a):
    n = len(a)
    minors = [[la.det(np.delete(np.delete(a, i, 0), j, 1)) for j in range(n)] for i in range(n)]
    return minors * (-1) ** np.add.outer(np.arange(n), np.arange(n))


@pytest.mark.parametrize("n", [3, 5, 50])
def test_gradient_of_a_singular_determinant(n):
    a = drawn((n, n))
    a[:, 1] = 0
    expected = cofactors(a)
    np.testing.assert_allclose(lt.grad(la.det)(a), expected, rtol=0, atol=1e-11 * np.abs(expected).max())


@slow
def test_hessian_of_a_singular_determinant():
    a, direction = np.diag([2.0, 0, 2, 0]), drawn((4, 4))
    found = np.tensordot(lt.hessian(la.det)(a), direction)
    np.testing.assert_allclose(found, difference(cofactors, a, direction), atol=1e-8)


def test_repeated_values_have_finite_gradients():
    def gradients(a):
        sums = [lambda a: la.eigh(a)[0], la.eigvalsh, lambda a: la.svd(a)[1], lambda a: la.eig(a)[0].real]
        sums += [lambda a: la.eigvals(a).real, lambda a: -la.trace(la.pinv(a))]
        return [lt.grad(lambda a, f=f: f(a).sum())(a) for f in sums]

    for gradient in lt.jit(gradients)(np.eye(3)):
        np.testing.assert_allclose(gradient, np.eye(3), atol=1e-15)


def with_values(values, rotated, dtype="f8"):
    basis = la.qr(drawn((len(values),) * 2)).Q if rotated else np.eye(len(values))
    return (basis * values @ basis.T).astype(dtype)


def weighted(x):
    return (x * drawn(x.shape, seed=5)).real.sum()


def rebuilt(function, w, v):
    return v * function(w) @ v.T


def polar(a):
    u, _, vh = la.svd(a)
    return u @ vh


@pytest.mark.parametrize("rotated", [False, True])
@pytest.mark.parametrize(
    ("function", "values"),
    [
        (lambda a: la.eigh(a)[1][:, 0], [1, 1, 3]),
        (lambda a: la.svd(a).U[:, 1], [1, 1, 3]),
        (lambda a: la.eig(a)[1], [1, 1, 3]),
        (lambda a: rebuilt(np.exp, *la.eigh(a)), [1, 1, 3]),
        (lambda a: rebuilt(np.exp, *la.eigh(a))[0, 1], [1, 1, 3]),
        (lambda a: rebuilt(np.log, *la.eigh(a)), [1, 1, 3]),
        (lambda a: la.svd(a[:2], full_matrices=False).Vh, [0, 0, 3]),
    ],
)
def test_vectors_of_repeated_values_have_no_gradient(function, values, rotated, evaluator):
    with pytest.raises(lt.LazyTensorError, match="repeated eigenvalue"):
        lt.grad(lambda a: weighted(function(a)))(with_values(values, rotated))


@pytest.mark.parametrize("rotated", [False, True])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    "function",
    [
        lambda a: (lambda w, v: v[:, 2] ** 2 * w.sum())(*la.eigh(a)),
        lambda a: (lambda v: v[:, :2] @ v[:, :2].T)(la.eigh(a)[1]),
        lambda a: la.svd(a).U[:, 0] ** 2,
        polar,
    ],
)
def test_what_ignores_the_basis_of_a_repeated_value_has_a_gradient(function, dtype, rotated, evaluator):
    a, direction = with_values([1, 1, 3], rotated), drawn((3, 3), seed=1)
    found = np.vdot(lt.grad(lambda a: weighted(function(a)))(a.astype(dtype)), direction)
    expected = difference(lambda a: weighted(function(a)), a, direction)
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-8)


@pytest.mark.parametrize("values", [la.eigvalsh, la.svdvals, la.eigvals])
def test_second_derivatives_at_repeated_values_are_not_silently_wrong(values, evaluator):
    gradient, a = lt.grad(lambda a: (values(a) ** 2).real.sum()), with_values([1, 1, 3], True)
    assert np.isfinite(gradient(a)).all()
    with pytest.raises(lt.LazyTensorError, match="repeated eigenvalue"):
        lt.grad(lambda a: weighted(gradient(a)))(a)
    with pytest.raises(lt.LazyTensorError, match="repeated eigenvalue"):
        lt.jvp(gradient, (a,), (drawn((3, 3)),))


@slow
def test_kernels_find_repeated_values():
    gradient = lt.grad(lambda a: weighted(la.eigh(a)[1][:, 0] ** 2))
    assert np.isfinite(gradient(with_values([1, 3, 3], True))).all()
    with pytest.raises(lt.LazyTensorError, match="repeated eigenvalue"):
        gradient(with_values([1, 1, 3], True))


def test_least_squares_has_a_hessian_at_repeated_values(evaluator):
    b, direction = np.array([1.0, 2, 3]), drawn((3, 3))
    gradient = lt.grad(lambda a: (la.lstsq(a, b)[0] + la.pinv(a) @ b).sum())
    found = lt.jvp(gradient, (np.eye(3),), (direction,))[1]
    np.testing.assert_allclose(found, difference(gradient, np.eye(3), direction), atol=1e-7)


def test_norms_have_slope_zero_at_zero():
    def total(a):
        vectors = sum(la.vector_norm(a, ord=order) for order in (1, 2, 3, 0.5, np.inf))
        return vectors + sum(la.norm(a, order) for order in ("fro", "nuc", 2, 1))

    np.testing.assert_array_equal(lt.grad(total)(np.zeros((2, 3))), 0)


@pytest.mark.parametrize(
    ("function", "dtype", "message"),
    [
        (lambda a: la.svd(a).U, "f8", "full_matrices=False"),
        (lambda a: la.qr(a, "complete").Q, "f8", "mode='reduced'"),
        (lambda a: la.qr(a, "raw")[0], "f8", "mode='reduced'"),
        (lambda a: la.eigh(a[:3]).eigenvectors, "c16", "arbitrary phases"),
    ],
)
def test_missing_gradients_raise(function, dtype, message):
    with pytest.raises(lt.LazyTensorError, match=message):
        lt.grad(lambda a: function(a).real.sum())(drawn((5, 3), dtype))


def test_vmap():
    def results(a, b):
        return (
            la.solve(a, b),
            la.solve(shared, b),
            la.solve(a, shared),
            la.det(a),
            la.eigvalsh(a),
            fft.rfft(b),
        )

    shared, a, b = drawn((3, 3), seed=1), drawn((4, 3, 3)), drawn((4, 3))
    expected = zip(*map(results, a, b), strict=True)
    for got, wanted in zip(lt.vmap(results)(a, b), expected, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-11)


def test_a_shared_matrix_is_factored_once():
    a, b = lt.placeholder((3, 3), lt.float64), lt.placeholder((7, 3), lt.float64)
    for x in (lt.vmap(la.solve, (None, 0))(a, b), la.solve(a, b[..., None])):
        assert [n["shape"] for n in lt.Graph([x]).dag.nodes.values() if n["op"] == "solve"] == [(3, 7)]


def kalman(covariance, sensor):
    innovation = sensor @ covariance @ sensor.T + np.eye(2)
    gain = la.solve(innovation, sensor @ covariance).T
    return covariance - gain @ sensor @ covariance, la.slogdet(innovation)[1] + la.cholesky(innovation)[1, 0]


def spectral(state, sensor):
    return state + 0.1 * la.pinv(sensor) @ sensor, la.eigvalsh(state)[0] + abs(fft.fft(sensor)).sum()


@pytest.mark.parametrize("step", [kalman, pytest.param(spectral, marks=slow)])
def test_scan(step):
    def in_python(sensors):
        state, total = start, 0
        for sensor in sensors:
            state, term = step(state, sensor)
            total += term
        return total

    start, sensors, direction = np.diag([1.0, 2, 3]), drawn((6, 2, 3)), drawn((6, 2, 3), seed=1)
    value, gradient = lt.value_and_grad(lambda xs: lt.scan(step, start, xs)[1].sum())(sensors)
    np.testing.assert_allclose(value, in_python(sensors), rtol=1e-12)
    np.testing.assert_allclose(
        np.vdot(gradient, direction), difference(in_python, sensors, direction), rtol=1e-6
    )
