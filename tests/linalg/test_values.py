"""Values, dtypes and errors of `linalg` and `fft`, against NumPy's."""

import numpy as np
import pytest
from numpy import fft
from numpy import linalg as la

import lazytensor as lt
from lazytensor.graph import build
from lazytensor.graph.array_ops import ARRAY_OPS
from tests.linalg.matrices import agree, drawn, positive

slow = pytest.mark.slow


def eliminations(a, b, p):
    # The other triangle of a Cholesky operand must not be read.
    roots = la.cholesky(p + np.triu(a, 1)), la.cholesky(p + np.tril(a, -1), upper=True)
    return la.solve(a, b), la.solve(a, b[0, :, 0]), la.inv(a), la.det(a), tuple(la.slogdet(a)), roots


@pytest.mark.parametrize(
    ("n", "dtype"),
    [
        (6, "f8"),
        (48, "f8"),
        (49, "f8"),
        (3, "c16"),
        *[pytest.param(*case, marks=slow) for case in [(1, "f8"), (17, "f8"), (5, "c8"), (25, "c16")]],
    ],
)
def test_eliminations(n, dtype):
    agree(eliminations, drawn((3, n, n), dtype), drawn((3, n, 2), dtype, 1), positive(n, dtype, (3,)))


def test_float32_is_computed_in_double():
    hilbert = (1 / (1 + np.add.outer(np.arange(5), np.arange(5)))).astype("f4")[None]
    agree(eliminations, hilbert, drawn((1, 5, 2), "f4"), hilbert, tolerance=2e-7)


def test_small_eliminations_have_their_own_c():
    program = lt.jit(eliminations).program(drawn((3, 6, 6)), drawn((3, 6, 2)), positive(6, batch=(3,)))
    source = "".join(kernel.source for kernel in program.kernels)
    assert all(f"lt_{name}_f64(" in source for name in ("solve", "inv", "det", "slogdet", "cholesky"))


def test_broadcast_matrices_and_many_columns():
    def solutions(a, b, wide):
        return la.solve(a, b), la.solve(a[0, 0], b), la.solve(a[0, 0], wide), la.solve(a, b[0, 0])

    agree(solutions, drawn((2, 1, 4, 4)), drawn((5, 1, 3, 4, 2), seed=1), drawn((4, 300)))


def test_nan_singular_and_extreme_matrices():
    nan, singular = [[1, 1, 2], [np.nan, 1, 0], [0, 3, 1]], [[1, 2, 3], [2, 4, 6], [0, 1, 5]]
    a = np.array([nan, singular, np.diag([1e200, 1e200, -1e-300]), np.eye(3)[::-1]])
    det, (sign, logarithm) = lt.jit(lambda a: (la.det(a), la.slogdet(a)))(a)
    np.testing.assert_allclose(det, [np.nan, 0, -1e100, -1], rtol=1e-15)
    np.testing.assert_allclose(logarithm, [np.nan, -np.inf, np.log(1e100), 0], rtol=1e-15)
    assert sign[1:].tolist() == [0, -1, -1]
    unknown = np.array([[4, 0], [np.nan, 1]])
    inverse, root = lt.jit(lambda a: (la.inv(a), la.cholesky(a)))(unknown)
    assert np.isnan(inverse).all()
    np.testing.assert_array_equal(root, [[2, 0], [np.nan, np.nan]])


@pytest.mark.parametrize("n", [2, 60])
@pytest.mark.parametrize("function", [la.inv, la.cholesky, lambda a: la.solve(a, a)])
def test_one_singular_matrix_of_a_stack_raises(function, n):
    with pytest.raises(la.LinAlgError, match=r"Singular|not positive definite"):
        function(lt.asarray(np.stack([np.eye(n), np.ones((n, n))]))).numpy()


@pytest.mark.parametrize("dtype", ["f8", *[pytest.param(d, marks=slow) for d in ("f4", "c16", "c8")]])
def test_factorisations(dtype):
    def factors(a, tall):
        found = [
            la.eigh(a),
            la.eigh(a, "u"),
            la.eigvalsh(a),
            la.eigvalsh(a, UPLO="U"),
            la.eig(a),
            la.eigvals(a),
        ]
        found += [la.svd(a, hermitian=True), la.svd(a, compute_uv=False, hermitian=True)]
        found += [la.pinv(a, hermitian=True), la.matrix_rank(a, hermitian=True)]
        for x in (tall, tall.mT):
            found += [la.qr(x, mode) for mode in ("reduced", "complete", "r", "raw")]
            found += [la.svd(x), la.svd(x, full_matrices=False), la.svdvals(x), la.pinv(x)]
            found += [la.pinv(x, rtol=np.array([0.1, 0.7])), la.pinv(x, rtol=None), la.matrix_rank(x)]
            found += [la.matrix_rank(x, tol=1.5), la.matrix_rank(x, rtol=np.array([0.1, 0.7]))]
            found += [la.lstsq(x[0], x[1]), la.lstsq(x[0], x[1, :, 0], rcond=-1)]
        return found

    agree(factors, drawn((2, 4, 4), dtype), drawn((2, 5, 3), dtype))


@slow
@pytest.mark.parametrize("dtype", ["f8", "i4", "c8"])
def test_norms(dtype):
    def norms(x):
        found = [
            la.norm(x),
            la.norm(x, keepdims=True),
            la.vector_norm(x[0, 0, 0]),
            la.norm(x[:, :0], np.inf, 1),
        ]
        for order in (None, 0, 1, 2, -1, 3, 0.5, np.inf, -np.inf):
            found += [la.norm(x, order, axis=1), la.vector_norm(x, axis=(2, 0), ord=order, keepdims=True)]
        for order in (None, "fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf):
            found += [la.norm(x, order, (2, 0), True), la.matrix_norm(x, ord=order), la.cond(x[:, :3], order)]
        return found

    with np.errstate(divide="ignore"):
        agree(norms, (9 * drawn((2, 4, 3), "c8" if dtype == "c8" else "f8")).astype(dtype))


def test_condition_of_a_singular_matrix_is_infinite():
    agree(lambda a: (la.cond(a, 1), la.cond(a * 0)), np.array([np.ones((2, 2)), [[1, 2], [3, 4]]]))


def test_products():
    def products(a, t):
        v = a[0]
        found = [la.matrix_power(a, n) for n in (0, 1, 2, 5, -3)]
        found += [la.multi_dot(x) for x in ([a, a], [v, a, a, v], [a[:2], a, a[:, :1], a[:1]], [a, a, v])]
        found += [la.cross(a, v), la.outer(v, v), la.trace(t, offset=1), la.diagonal(t), la.vecdot(a, v)]
        found += [la.matmul(a, v), la.tensordot(a, a, axes=1), la.matrix_transpose(t), la.matrix_rank(v)]
        return [*found, la.tensorinv(t, 1), la.tensorsolve(t, t[:, 0, 0]), la.tensorsolve(t, t[0], axes=(0,))]

    agree(products, np.array([[2, 1, 0], [1, 3, -1], [4, 0, 1]]), drawn((4, 2, 2)))


@pytest.mark.parametrize("shape", [(0, 0), (2, 0, 0), (0, 3, 3)])
def test_empty_matrices(shape):
    def results(a):
        found = [la.inv(a), la.det(a), la.slogdet(a), la.cholesky(a), la.solve(a, a), la.eigh(a), la.svd(a)]
        return [*found, la.qr(a), la.pinv(a), la.matrix_norm(a, ord="nuc")]

    agree(results, np.zeros(shape))


def test_types_that_depend_on_values():
    triangular, flat = np.array([[1.0, 2], [0, 3]]), np.ones((3, 2))
    assert la.eig(lt.asarray(triangular))[1].dtype == lt.jit(la.eigvals)(triangular).dtype == np.complex128
    assert la.eigvals(lt.asarray(triangular, np.float32)).dtype == np.complex64
    assert [lt.roots([1, 0, last]).dtype for last in (-1, 1)] == [np.float64, np.complex128]
    assert la.lstsq(lt.asarray(flat), flat)[1].shape == (0,)
    agree(lambda a: la.lstsq(a, a)[::2], flat)
    with pytest.raises(la.LinAlgError, match="deficient rank"):
        lt.jit(lambda a: la.lstsq(a, a)[1])(flat)


@pytest.mark.parametrize("dtype", ["f8", *[pytest.param(d, marks=slow) for d in ("f4", "i2")]])
def test_fourier_transforms(dtype):
    def transforms(x, z):
        found = [fft.fftshift(x), fft.ifftshift(x, 1), fft.fftshift(z, (0, -1)), fft.irfft(x), fft.fft(x)]
        for f in (fft.fft, fft.ifft, fft.irfft, fft.hfft, fft.rfft, fft.ihfft):
            a = x if f in (fft.rfft, fft.ihfft) else z
            found += [f(a), f(a, 3, 1, "ortho"), f(a, n=9, axis=0, norm="forward")]
        for f in (fft.fftn, fft.ifftn, fft.irfftn, fft.rfftn, fft.fft2, fft.ifft2, fft.irfft2, fft.rfft2):
            a = x if f in (fft.rfftn, fft.rfft2) else z
            found += [f(a), f(a, (-1, 5), (2, 0), "ortho")]
        return found

    agree(
        transforms, (9 * drawn((3, 4, 5))).astype(dtype), drawn((3, 4, 5), "c8" if dtype == "f4" else "c16")
    )


def test_frequencies():
    cases = [(name, n) for name in ("fftfreq", "rfftfreq") for n in (1, 6, 7)]
    found = lt.evaluate(*[getattr(lt.fft, name)(n, 0.3) for name, n in cases])
    for got, (name, n) in zip(found, cases, strict=True):
        np.testing.assert_array_equal(got, getattr(fft, name)(n, 0.3), strict=True)


def test_named_batch_size():
    def results(a, b):
        return la.solve(a, b[..., None]), la.solve(shared, b[..., None]), la.det(a), la.svd(a), fft.rfft(b)

    shared, inputs = (
        drawn((3, 3)),
        [lt.placeholder(("n", 3, 3), lt.float64), lt.placeholder(("n", 3), lt.float64)],
    )
    program, args = lt.compile(inputs, results(*inputs)), (drawn((5, 3, 3)), drawn((5, 3)))
    for got, wanted in zip(lt.tree.leaves(program(*args)), lt.tree.leaves(results(*args)), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-11)


@pytest.mark.parametrize(
    "mistake",
    [
        la.inv, la.det, la.eigh, la.eig, la.cholesky,
        lambda a: la.svd(a[0]), lambda a: la.qr(a, "thin"), lambda a: la.eigh(a[:2], "X"),
        lambda a: la.solve(a[:2], a), lambda a: la.solve(a[:2], a[0, 0]), lambda a: la.lstsq(a, a[:2]),
        lambda a: la.norm(a, 3), lambda a: la.norm(a[0], "fro"), lambda a: la.norm(a[None], 1),
        lambda a: la.norm(a, axis=2), lambda a: la.matrix_power(a[:2], 0.5), lambda a: la.multi_dot([a]),
        lambda a: la.cross(a, a), lambda a: la.outer(a, a), lambda a: la.pinv(a, 0.1, rtol=0.1),
        lambda a: la.cond(a[:0]), lambda a: la.tensorinv(a, 0), lambda a: la.tensorsolve(a, a[:, 0]),
        lambda a: fft.fft(a, 0), lambda a: fft.fft(a, norm="both"), lambda a: fft.rfft(a * 1j),
        lambda a: fft.fftn(a, (2,), (0, 1)),
    ],
)  # fmt: skip
def test_mistakes_raise_what_numpy_raises(mistake):
    with pytest.raises((ValueError, TypeError)) as expected:
        mistake(np.ones((3, 2)))
    with pytest.raises(expected.type):
        mistake(lt.ones((3, 2)))


@pytest.mark.parametrize(
    ("name", "dtypes", "options"),
    [
        ("inv", ["i8"], {}),
        ("inv", ["f8"], {"mode": "r"}),
        ("solve", ["f8", "f4"], {}),
        ("svd", ["f8"], {"mode": "r"}),
        ("eigh", ["f8"], {"triangle": "L", "vectors": 2}),
        ("pinv", ["f8", "i8"], {}),
        ("fourier", ["c16"], {"kind": "fftshift", "n": 2, "norm": "ortho"}),
        ("fourier", ["c16"], {"kind": "fft", "n": 3, "norm": "ortho"}),
    ],
)
def test_operations_check_what_they_are_given(name, dtypes, options):
    with pytest.raises((TypeError, ValueError)):
        build.call(ARRAY_OPS[name], *[build.placeholder((2, 2), np.dtype(d)) for d in dtypes], **options)


def test_a_host_step_names_the_line_that_failed():
    with pytest.raises(la.LinAlgError, match=r"not positive definite \(test_values\.py:\d+\)"):
        lt.jit(lambda a: la.cholesky(a))(np.zeros((60, 60)))
