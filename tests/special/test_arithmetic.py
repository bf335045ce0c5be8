"""The composed elementwise functions against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lazytensor as lt

EXACT = [
    "spacing",
    "fabs",
    "deg2rad",
    "radians",
    "rad2deg",
    "degrees",
    "fix",
    "isposinf",
    "isneginf",
    "nan_to_num",
]
EXACT_PAIRS = ["fmod", "heaviside"]
UFUNCS = [
    "fabs",
    "cbrt",
    "deg2rad",
    "rad2deg",
    "fmax",
    "fmin",
    "fmod",
    "float_power",
    "logaddexp2",
    "heaviside",
]
each_float = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


def floats(dtype):
    limits, rng = np.finfo(dtype), np.random.default_rng(0)
    edges = [0, limits.smallest_subnormal, limits.tiny, 0.5, 1, 1 - limits.epsneg, 3, 8, limits.max, np.inf]
    sizes = np.exp2(rng.uniform(limits.minexp - limits.nmant, limits.maxexp - 1, 20))
    x = np.concatenate([edges, sizes, rng.uniform(0, 9, 20), [np.nan]], dtype=dtype)
    return np.concatenate([x, -x])


@each_float
def test_exact_functions_give_numpys_bits(dtype):
    def table(x, octaves):
        found = {name: getattr(np, name)(x) for name in EXACT}
        found |= {name: getattr(np, name)(x[:, None], x) for name in EXACT_PAIRS}
        found |= {name: getattr(np, name)(x[:, None], x) + 0.0 for name in ("fmax", "fmin")}
        found["fraction"], found["whole"] = np.modf(x)
        found["mantissa"], found["exponent"] = np.frexp(x)
        found["ldexp"] = np.ldexp(x[:, None], octaves)
        found["replaced"] = np.nan_to_num(x, nan=7, posinf=8.5, neginf=-1)
        return found

    x, octaves = floats(dtype), np.array([*range(-2200, 2200, 7), 2**31 - 1, -(2**31)], np.int32)
    got = lt.jit(table)(x, octaves)
    for name, expected in table(x, octaves).items():
        assert_array_equal(got[name], expected, name, strict=True)
        assert_array_equal(np.signbit(got[name])[expected == 0], np.signbit(expected)[expected == 0], name)


@each_float
def test_rounded_functions(dtype):
    def table(x):
        return np.cbrt(x), np.float_power(x[:, None], x), np.logaddexp2(x[:, None], x), np.sinc(x)

    x, eps = floats(dtype), np.finfo(dtype).eps
    roots = np.arange(-250, 250, dtype=dtype)
    got, whole = lt.jit(lambda x, cubes: (table(x), np.cbrt(cubes)))(x, roots * roots * roots)
    # logaddexp2 adds a logarithm of up to 1 to the larger operand, and the two may cancel.
    for found, expected, atol in zip(got, table(x), (0, 0, 4 * eps, 0), strict=True):
        assert_allclose(found, expected, rtol=4 * eps, atol=atol, strict=True)
    assert_array_equal(whole, roots)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int64])
def test_integers(dtype):
    def table(x):
        return (
            [f(x[:, None], x) for f in (np.fmod, np.fmax, np.fmin, np.gcd, np.lcm)],
            np.nan_to_num(x),
            np.isposinf(x),
        )

    x = np.array([0, 1, -1, 3, -3, 7, -7, 55, 89, -84, 36, np.iinfo(dtype).max, np.iinfo(dtype).min]).astype(
        dtype
    )
    for got, expected in zip(*map(lt.tree.leaves, (lt.jit(table)(x), table(x))), strict=True):
        assert_array_equal(got, expected, strict=True)


def test_complex_numbers():
    def table(z):
        return np.nan_to_num(z), np.sinc(z[:2]), np.fmax(z, z[1]), np.float_power(z[:2], 1.5)

    z = np.array([0.1 + 0.1j, 1 - 2j, complex(np.nan, np.inf)])
    for got, expected in zip(lt.jit(table)(z), table(z), strict=True):
        assert_allclose(got, expected, rtol=1e-14, strict=True)
    with pytest.raises(TypeError, match="ambiguous"):
        lt.isposinf(z)


@pytest.mark.parametrize("dtype", ["bool", "int16", "uint32", "int64", "float32", "float64"])
def test_dtypes(dtype):
    x = np.ones(2, dtype)
    for ufunc in [getattr(np, name) for name in UFUNCS]:
        for other in (x, 2, 2.0, np.ones(2, np.float32)):
            expected = ufunc(*[x, other][: ufunc.nin]).dtype
            got = ufunc(*[lt.asarray(x), other][: ufunc.nin]).dtype
            assert got == (np.float32 if expected == np.float16 else expected), (ufunc, other)
    assert lt.ldexp(np.float32(1), 3).dtype == np.float32
    with pytest.raises(TypeError):
        lt.ldexp(x, 0.5)


def test_out():
    def write(x):
        a, b, c, d = (np.zeros_like(x) for _ in range(4))
        np.fmod(x, 2, out=a)
        np.modf(x, out=(b, c))
        np.fabs(x, out=d, where=x < 0)
        e = 1 / (x - 2.5)
        np.nan_to_num(e, copy=False, posinf=9)
        return a, b, c, d, e

    x = np.array([-3.25, 2.5, 7])
    assert_array_equal(lt.jit(write)(x), write(x))


@pytest.mark.slow
def test_first_and_second_derivatives():
    def table(x):
        y = 0.7 * x[::-1] + 0.4
        pairs = [np.fmax(x, y), np.fmin(x, np.nan), np.fmod(x, y), np.logaddexp2(x, y), np.logaddexp2(x, 0.0)]
        others = [np.cbrt(x + 0.1), np.sinc(x), np.modf(x)[0], np.ldexp(x, 3), np.frexp(x + 0.1)[0]]
        return np.stack([*pairs, *others, np.nan_to_num(x), np.deg2rad(x), np.float_power(x + 3, y)])

    def slope(x):
        return lt.jvp(table, (x,), (lt.ones_like(x),))[1]

    x, h = np.array([-2.3, -0.15, 0, 1e-9, 0.17, 1.3]), 1e-5
    first, second = lt.jit(lambda x: lt.jvp(slope, (x,), (lt.ones_like(x),)))(x)
    assert_allclose(first, (table(x + h) - table(x - h)) / (2 * h), rtol=1e-6, atol=1e-8)
    assert_allclose(second, (table(x + h) - 2 * table(x) + table(x - h)) / h**2, rtol=1e-4, atol=1e-3)
    assert_allclose(lt.grad(lambda x: table(x).sum())(x).sum(), first.sum(), rtol=1e-12)
