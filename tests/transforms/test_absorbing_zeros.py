"""In a derivative, zero times infinity or NaN is zero: in both modes, and in matrix products too."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lazytensor as lt
from tests.export.harness import exported

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(params=["c", "numpy"])
def backend(request, monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", request.param)


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape)


def in_both_modes(f, x):
    def gradients(x):
        directions = np.eye(x.size).reshape(x.size, *x.shape)
        return lt.grad(f)(x), lt.vmap(lambda t: lt.jvp(f, (x,), (t,))[1])(directions).reshape(x.shape)

    return lt.jit(gradients)(np.asarray(x, float))


ELEMENTWISE = {
    "zero before": (lambda k: np.sqrt(k * np.array([0.0, 1, 4])).sum(), [1], [1.5]),
    "zero after": (lambda x: (np.sqrt(x) * np.array([0.0, 1])).sum(), [0, 4], [0, 0.25]),
    "logistic": (lambda x: (1 / (1 + np.exp(-x))).sum(), [-800, 0, 800], [0, 0.25, 0]),
    "where": (lambda x: np.where(x > 0, np.sqrt(x), 0).sum(), [-1, 0, 4], [0, 0, 0.25]),
    "prod": (lambda x: np.prod(x), [0, 0, np.inf], [0, 0, 0]),
    "cumprod": (lambda x: np.cumprod(x)[1], [2, 3, np.nan], [3, 2, 0]),
    "complex": (lambda k: np.sqrt(k * np.array([0j, 4])).real.sum(), [1], [1]),
    "loop": (
        lambda k: lt.scan(lambda s, d: (s + np.sqrt(k[0] * d), None), 0.0, np.array([0.0, 4]))[0],
        [1],
        [1],
    ),
    "no zero": (lambda x: np.sqrt(x).sum(), [0, -1, 4], [np.inf, np.nan, 0.25]),
}


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_either_factor_may_be_the_zero(name, backend):
    f, x, expected = ELEMENTWISE[name]
    for found in in_both_modes(f, x):
        assert_allclose(found, expected, atol=1e-30)


LEFT_OUT = {
    "nanmean": lambda r, keep: np.nanmean(r**2) * keep.sum(),
    "nansum": lambda r, keep: np.nansum(r**2),
    "where": lambda r, keep: np.where(keep, r**2, 0).sum(),
    "where=": lambda r, keep: np.sum(r**2, where=keep),
    "mask": lambda r, keep: (r[keep] ** 2).sum(),
}


@pytest.mark.parametrize("name", LEFT_OUT)
def test_rows_that_are_left_out_never_reach_a_gradient(name, backend):
    data, w, keep = normal(6, 2), normal(2), np.arange(6) != 3
    data[3, 0] = np.nan

    def loss(w):
        return LEFT_OUT[name](data @ w - 1, keep)

    for found in in_both_modes(loss, w):
        assert_allclose(found, 2 * data[keep].T @ (data[keep] @ w - 1))
    assert_allclose(lt.hessian(loss)(w), 2 * data[keep].T @ data[keep])


def test_a_matrix_that_is_left_out_of_a_stack_never_reaches_a_gradient(backend):
    stack = np.array([2 * np.eye(2), np.full((2, 2), np.nan)])
    for found in in_both_modes(lambda k: np.nansum(np.linalg.inv(k * stack)), [1]):
        assert_allclose(found, [-1])


def factors(m, k, n, dtype):
    """Small whole numbers, which sum exactly, among a few infinities and NaN."""
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-1, 2, shape).astype(dtype) for shape in ((m, k), (k, n)))
    for x in (a, b):
        x.flat[rng.choice(x.size, 3)] = np.inf, -np.inf, np.nan
    terms = np.where((a[:, :, None] == 0) | (b == 0), 0, a[:, :, None] * b)
    return a, b, terms.sum(1)


def products(a, b):
    forward = lt.jvp(lambda x: a @ x, (np.ones_like(b),), (b,))[1]
    return forward, lt.vjp(lambda x: a.T @ x, np.ones((len(a), b.shape[1]), a.dtype))[1](b)[0]


@pytest.mark.parametrize(
    ("sizes", "dtype"),
    [((3, 4, 2), "f8"), ((40, 70, 1), "f8"), ((53, 600, 45), "f4"), ((61, 37, 70), "f8")],
    ids=str,
)
def test_terms_of_a_matrix_product(sizes, dtype, backend):
    a, b, expected = factors(*sizes, dtype)
    for found in lt.jit(products)(a, b):
        assert_array_equal(found, expected)


def test_terms_of_an_exported_matrix_product(tmp_path):
    a, b, expected = factors(21, 37, 30, "f8")
    for found in exported(products, (a, b), tmp_path)(a, b):
        assert_array_equal(found, expected)


def test_a_saved_derivative_keeps_its_rule(tmp_path):
    a, b, expected = factors(3, 4, 2, "f8")
    lt.jit(products).program(a, b).save(tmp_path / "products.lt")
    for found in lt.load(tmp_path / "products.lt")(a, b):
        assert_array_equal(found, expected)


def test_the_value_of_a_product_is_still_numpys(backend):
    a, b, expected = factors(61, 37, 70, "f8")
    value, tangent = lt.jit(lambda a, b: lt.jvp(lambda x: a @ x, (b,), (b,)))(a, b)
    assert_array_equal(value, (a[:, :, None] * b).sum(1))
    assert_array_equal(tangent, expected)
