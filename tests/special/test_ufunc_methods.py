"""`reduce`, `accumulate`, `reduceat` and `outer` against NumPy's."""

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose

import lazytensor as lt

RNG = np.random.default_rng(0)
X = RNG.uniform(0.5, 2, (3, 4, 2))
N = RNG.integers(0, 4, (3, 4, 2)).astype(np.int8)
MASK = RNG.random((4, 2)) < 0.6
BINARY = sorted(
    {f for name in lt.__all__ if isinstance(f := getattr(np, name, None), np.ufunc) and f.nin == 2}
    - {np.matmul, np.vecdot, np.divmod, np.ldexp, getattr(np, "matvec", None), getattr(np, "vecmat", None)},
    key=lambda ufunc: ufunc.__name__,
)
USES = [
    lambda f, x: f.reduce(x),
    lambda f, x: f.reduce(x, axis=(0, -1), keepdims=True),
    lambda f, x: f.reduce(x, axis=None, initial=None),
    lambda f, x: f.reduce(x, axis=()),
    lambda f, x: f.reduce(x, axis=1, initial=2, where=MASK),
    lambda f, x: f.reduce(x, axis=1, where=MASK),
    lambda f, x: f.reduce(x[:0]),
    lambda f, x: f.reduce(x[:1], dtype=np.float64),
    lambda f, x: f.reduce(x[0, 0, 0]),
    lambda f, x: f.accumulate(x, axis=-2),
    lambda f, x: f.accumulate(x[:0]),
    lambda f, x: reduceat(f, x, [0, 3, 1, 1]),
    lambda f, x: f.outer(x[0], x[1, 0]),
]


def reduceat(ufunc, x, starts):
    """Along axis 1. NumPy 2.4's own is wrong for arctan2 on AVX-512, so its values come from a plain loop."""
    result = ufunc.reduceat(x, starts, axis=1)
    if isinstance(result, np.ndarray):
        for k, (start, stop) in enumerate(zip(starts, [*starts[1:], x.shape[1]], strict=True)):
            total = x[:, start].astype(result.dtype)
            for j in range(start + 1, stop):
                total = ufunc(total, x[:, j].astype(result.dtype))
            result[:, k] = total
    return result


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


def assert_same(got, expected, note=""):
    rtol = 2e-6 if expected.dtype == np.float32 else 1e-12
    assert_allclose(got, expected, rtol=rtol, strict=True, err_msg=note)


def check(ufuncs, arrays, uses):
    """Each use gives NumPy's result, or raises NumPy's kind of error."""
    expected = {}
    for key in np.ndindex(len(uses), len(ufuncs), len(arrays)):
        use, ufunc, x = uses[key[0]], ufuncs[key[1]], arrays[key[2]]
        try:
            expected[key] = use(ufunc, x)
            if expected[key].dtype == np.float16:
                expected[key] = use(ufunc, x.astype(np.float32))
        except (TypeError, ValueError) as error:
            with pytest.raises(TypeError if isinstance(error, TypeError) else ValueError):
                use(ufunc, lt.asarray(x))
    got = lt.jit(lambda xs: [uses[i](ufuncs[j], xs[k]) for i, j, k in expected])(arrays)
    for found, (key, wanted) in zip(got, expected.items(), strict=True):
        assert_same(found, wanted, f"{ufuncs[key[1]]} {key}")


def test_every_ufunc_on_the_numpy_backend(monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "numpy")
    check(BINARY, [X, N.astype(np.int32), N > 1], USES)


def test_each_form_in_kernels():
    check(
        [np.add, np.maximum, np.subtract, np.logaddexp, np.bitwise_xor], [X, N], [USES[i] for i in (4, 9, 11)]
    )


@pytest.mark.slow
def test_every_ufunc_in_kernels():
    check(BINARY, [X.astype(np.float32), N.astype(np.int32)], [USES[0], USES[9]])


@pytest.mark.slow
def test_nan_infinity_and_large_values():
    x = np.array([[np.nan, 1, 2], [np.nan] * 3, [-np.inf] * 3, [np.inf, 0, np.inf], [1000, 1001, -1000]])
    uses = [lambda f, x: f.reduce(x, 1), lambda f, x: f.accumulate(x, 1)]
    check([np.fmax, np.fmin, np.minimum, np.logaddexp, np.logaddexp2], [x], uses)


def test_out_and_scipys_ufuncs():
    def write(x, n):
        total, running, table = np.zeros_like(x[0]), np.zeros_like(x), np.zeros_like(x[0])
        np.multiply.reduce(n * 30, out=total)
        np.maximum.accumulate(x, out=running)
        scipy.special.xlogy.outer(x[0, :, 0], x[0, 0], out=table)
        return total, running, table

    for got, expected in zip(lt.jit(write)(X, N), write(X, N), strict=True):
        assert_same(got, expected)


def test_lazytensors_own_names_have_the_methods():
    x = lt.asarray(X)
    assert_same(lt.add.reduce(x).numpy(), X.sum(0))
    assert_same(lt.fmax.outer(x[0, 0], x[1, 1]).numpy(), np.fmax.outer(X[0, 0], X[1, 1]))


@pytest.mark.slow
def test_gradients():
    def total(x):
        folds = [f.reduce(x, 1) for f in (np.logaddexp, np.divide, np.hypot, np.fmax)]
        runs = [f.accumulate(x, 1) for f in (np.maximum, np.logaddexp)]
        others = [np.multiply.reduceat(x, [0, 2]), np.subtract.outer(x[0], x[1])]
        return sum((part**2).sum() for part in [*folds, *runs, *others])

    x = X[..., 0]
    steps = 1e-6 * np.eye(x.size).reshape(-1, *x.shape)
    expected = [(total(x + step) - total(x - step)) / 2e-6 for step in steps]
    assert_allclose(lt.grad(total)(x).ravel(), expected, rtol=1e-6)


def test_mistakes():
    x = lt.asarray(X)
    with pytest.raises(ValueError, match="not reorderable"):
        np.subtract.reduce(x, axis=None)
    with pytest.raises(np.exceptions.AxisError):
        np.add.accumulate(x, axis=3)
    with pytest.raises(IndexError, match="outside"):
        np.add.reduceat(x, [0, 3])
    with pytest.raises(ValueError, match="scalar"):
        np.hypot.reduce(x, initial=np.ones(2))


@pytest.mark.parametrize("starts", [[0, 3, 6, 9], [1, 3, 5], [4], [0, 1, 2]])
def test_reduceat_of_even_runs(starts):
    def run(x):
        folds = [f.reduceat(x, starts, 1) for f in (np.add, np.multiply, np.maximum)]
        return [*folds, np.add.reduceat(x.T > 0, starts)]

    x = np.array([np.arange(10.0) - 4, [-0.0] * 10, [0.0, -0.0] * 5])
    found, wanted = lt.jit(run)(x), run(x)
    for ours, theirs in zip(found, wanted, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)
    np.testing.assert_array_equal(np.signbit(found[0]), np.signbit(wanted[0]))
