"""`lt.special` against SciPy: edges, dtypes, keywords, and SciPy's own functions on Tensors."""

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import lazytensor as lt
from lazytensor.graph.scalar_ops import OPS

UNARY = ["erf", "erfc", "ndtr", "log_ndtr", "gammaln", "digamma", "psi", "expit", "logit"]
COMPOSED = ["log_expit", "entr"]
EDGES = [0, -0.0, 0.5, 1, 2, -1, -2, 1e30, -1e30, 3e38, -3e38, np.inf, -np.inf, np.nan]
X = np.random.default_rng(0).normal(size=(3, 4)) * 3
INF, NAN = np.inf, np.nan


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


def assert_same(got, expected, rtol=1e-13):
    for key, wanted in expected.items():
        assert_allclose(got[key], wanted, rtol=rtol, strict=True, err_msg=str(key))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_scipys_ufuncs_trace_and_keep_their_edges(dtype):
    def table(x):
        found = {name: getattr(scipy.special, name)(x) for name in UNARY + COMPOSED}
        return found | {name: getattr(scipy.special, name)(x[:, None], x) for name in ("xlogy", "xlog1py")}

    x = np.array(EDGES, dtype)
    expected, rtol = table(x), 8 * np.finfo(dtype).eps
    got = lt.jit(table)(x)
    assert_same(got, expected, rtol)
    for name in set(UNARY) - {"psi"}:
        assert_allclose(OPS[name].numpy(x), expected[name], rtol=rtol, strict=True, err_msg=name)
        zeros = expected[name] == 0
        assert_array_equal(np.signbit(got[name][zeros]), np.signbit(expected[name][zeros]), name)
    assert (got["erfc"][0], got["ndtr"][0]) == (1, 0.5)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int64", "float32", "float64"])
def test_dtypes(dtype):
    def wanted(*operands):
        """SciPy's rule up to 1.17. From 1.18 it varies among the ufuncs."""
        return np.float32 if all(np.asarray(each).dtype == np.float32 for each in operands) else np.float64

    x = np.ones(2, dtype)
    for name in UNARY:
        assert getattr(lt.special, name)(lt.asarray(x)).dtype == wanted(x), name
    assert lt.special.logsumexp(lt.asarray(x)).dtype == scipy.special.logsumexp(x).dtype
    for other in (2, 2.0, np.ones(2, np.float32), np.ones(2, np.int8), np.ones(2, np.int32), np.ones(2)):
        assert lt.special.xlogy(lt.asarray(x), other).dtype == wanted(x, other), other
        assert lt.special.logsumexp(x, b=other).dtype == scipy.special.logsumexp(x, b=other).dtype, other


def test_out():
    def write(x):
        by_name, by_position = np.zeros_like(x), np.zeros_like(x)
        assert scipy.special.erfc(x, out=by_name) is by_name
        scipy.special.xlogy(x, 2.0, by_position)
        scipy.special.expit(x[0], out=by_name[1])
        return {"by_name": by_name, "by_position": by_position}

    assert_same(lt.jit(write)(X), write(X))


def test_what_is_not_supported_raises():
    with pytest.raises(TypeError, match="complex"):
        lt.special.erf(lt.asarray([1j]))
    with pytest.raises(TypeError, match="does not support the ufunc spence"):
        scipy.special.spence(lt.asarray(X))
    with pytest.raises(TypeError, match="takes 2 operands"):
        lt.special.xlogy(X)


@pytest.mark.parametrize("name", ["logsumexp", "softmax", "log_softmax"])
def test_scipys_plain_functions_compile(name):
    function = getattr(scipy.special, name)
    np.testing.assert_allclose(lt.jit(lambda x: function(x))(X), function(X))


def test_sums_of_exponentials():
    hard = np.array([
        [0, -40, -50], [1000, 1000, 999], [-1000, -1001, -INF], [-INF] * 3, [INF, 0, 1], [INF, INF, -INF],
        [NAN, 0, 1], [2, 2, 2],
    ])  # fmt: skip
    signed = np.array([[1, 0.5, 2], [1, -2, -3], [-1, -1, 0], [0, 0, 0]])[:, None]

    def table(special, x, hard, signed):
        found = {}
        for axis in (None, -1, (1, 0)):
            for name in ("logsumexp", "softmax", "log_softmax"):
                found[f"{name} {axis}"] = getattr(special, name)(300 * x, axis=axis)
        found["kept"] = special.logsumexp(x, 0, abs(x[0]), keepdims=True)
        found["scalar"] = special.logsumexp(x[0, 0])
        found["empty"] = special.logsumexp(x[:, :0], axis=1)
        found["hard"] = special.logsumexp(hard, axis=1)
        found["hard shares"] = special.softmax(hard, axis=1)
        found["hard logarithms"] = special.log_softmax(hard, axis=1)
        found["weighted"] = special.logsumexp(hard, -1, signed[:2] + 0.25)
        found["dropped"] = special.logsumexp(hard[4:7:2], -1, abs(signed[2, :, ::-1]))
        found["size"], found["sign"] = special.logsumexp(hard[:4], -1, signed[:3], return_sign=True)
        found["nothing"] = special.logsumexp(x[0, :3], b=signed[3, 0])
        return found

    got = lt.jit(lambda *args: table(lt.special, *args))(X, hard, signed)
    assert_same(got, table(scipy.special, X, hard, signed))


def test_leading_terms_that_cancel():
    size, sign = lt.special.logsumexp([1000.0, 1000, 999], b=[1, -1, -3], return_sign=True)
    assert_allclose([float(size), float(sign)], [999 + np.log(3), -1], rtol=1e-15)


def test_derivatives_of_sums_of_exponentials():
    x, b = np.array([700.0, 700, 699, 600, -INF]), np.array([1.0, 2, 0, 1, 1])
    shares = np.exp(x - 700) / np.exp(x - 700).sum()
    assert_allclose(lt.grad(lt.special.logsumexp)(x), shares, rtol=1e-14)
    assert_allclose(
        lt.hessian(lt.special.logsumexp)(x), np.diag(shares) - np.outer(shares, shares), rtol=1e-14
    )
    by_x, by_b = lt.grad(lambda x, b: lt.special.logsumexp(x, b=b), (0, 1))(x, b)
    assert_allclose([by_x, by_b], np.array([b * shares, shares]) / (b @ shares), rtol=1e-14)
    assert_allclose(lt.grad(lambda x: lt.special.log_softmax(x)[0])(x), np.eye(5)[0] - shares, rtol=1e-14)
    assert_allclose(
        lt.grad(lambda x: lt.special.softmax(x)[0])(x), shares[0] * (np.eye(5)[0] - shares), rtol=1e-14
    )


def test_the_slopes_of_xlogy_at_zero():
    slopes = lt.grad(lambda x, y: lt.special.xlogy(x, y).sum(), (0, 1))
    by_x, by_y = slopes(np.array([0.0, 0, 3]), np.array([2.0, 0, 4]))
    assert_allclose(by_x, [np.log(2), -INF, np.log(4)])
    assert_array_equal(by_y, [0, 0, 0.75])


def test_a_named_size():
    x = lt.placeholder(("n", 4), lt.float64)
    assert_allclose(lt.compile([x], lt.special.logsumexp(x, axis=0))(X), scipy.special.logsumexp(X, axis=0))
