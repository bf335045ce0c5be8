import itertools
import operator

import numpy as np
import pytest
from scipy.special import expit

import lazytensor as lt
from lazytensor import numpy as namespace
from lazytensor.graph.dtypes import REAL, SUPPORTED
from lazytensor.graph.scalar_ops import OPS

ROWS = [name for name, op in OPS.items() if isinstance(op.numpy, np.ufunc)]
COMPARISONS = ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]


def edges(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "f":
        limits = np.finfo(dtype)
        sizes = [0, limits.smallest_subnormal, 0.3, 0.5, 1, 2.5, 3, 17.25, limits.max, np.inf]
        return np.array([*sizes, *np.negative(sizes), np.nan], dtype)
    limits = np.iinfo(dtype)
    negative = [limits.min, -7, -1] if dtype.kind == "i" else []
    return np.array([*negative, 0, 1, 2, 3, 7, limits.bits, limits.max], dtype)


def pairs(left, right):
    return [grid.ravel() for grid in np.meshgrid(edges(np.dtype(left)), edges(np.dtype(right)))]


def numpy_dtype(ufunc, *operands):
    """The result's dtype by the project's rule for float16, or None where NumPy refuses."""
    try:
        with np.errstate(all="ignore"):
            dtype = ufunc(*operands).dtype
    except TypeError:
        return None
    return np.dtype(np.float32) if dtype == np.float16 else dtype


@pytest.mark.parametrize("name", ROWS)
def test_promotion_is_numpys(name):
    ufunc = getattr(np, name)
    for operands in itertools.product(
        [*[np.ones(1, d) for d in SUPPORTED], True, 3, 2.5, 1j], repeat=ufunc.nin
    ):
        want = numpy_dtype(ufunc, *operands)
        if want is None:
            with pytest.raises(TypeError):
                getattr(lt, name)(*operands)
        else:
            assert getattr(lt, name)(*operands).dtype == want, operands


@pytest.mark.parametrize("dtype", REAL, ids=str)
def test_exact_functions_on_edge_values(agree, dtype):
    def every(xp, a, b):
        found = {}
        for name in ROWS:
            ufunc = getattr(np, name)
            result = numpy_dtype(ufunc, *[np.ones(1, dtype)] * ufunc.nin)
            if OPS[name].exact and result is not None and (dtype.kind == "f" or result.kind != "f"):
                found[name] = getattr(xp, name)(*[a, b][: ufunc.nin])
        # What NumPy gives for these depends on the platform: a tie of zeros, and the integer 1 / 0.
        found["maximum"], found["minimum"] = found["maximum"] + 0, found["minimum"] + 0
        if dtype.kind != "f":
            found["reciprocal"] = xp.where(a == 0, 0, found["reciprocal"])
            found["pow"] = a ** xp.maximum(b, 0)
            found["divide"] = a / b
        return found

    agree(every, *pairs(dtype, dtype))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_elementary_functions_on_edge_values(agree, dtype):
    def every(xp, a, b):
        found = {n: getattr(xp, n)(*[a, b][: getattr(np, n).nin]) for n in ROWS if not OPS[n].exact}
        # Where logaddexp's two terms cancel, NumPy loses digits too: the bound is relative to those terms.
        larger = xp.maximum(a, b)
        found["logaddexp"] = found["logaddexp"] - xp.where((larger > -1) & (larger < 0), larger, 0)
        return found

    agree(every, *pairs(dtype, dtype), rtol=8 * np.finfo(dtype).eps)


def test_narrow_integers_compute_in_float32():
    x = np.arange(-5, 80, dtype=np.int8)
    np.testing.assert_allclose(lt.exp(x).numpy(), np.exp(x.astype(np.float32)), rtol=1e-6, strict=True)


def test_numpys_names_are_the_same_functions():
    for name in namespace.__all__:
        ufunc = getattr(np, name, None)
        if isinstance(ufunc, np.ufunc):
            assert getattr(lt, name) is getattr(lt, ufunc.__name__), name


def test_operators_with_a_scalar_on_either_side(agree):
    arithmetic = [operator.add, operator.sub, operator.mul, operator.truediv, operator.floordiv, operator.mod]
    arithmetic += [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]
    bitwise = [operator.and_, operator.or_, operator.xor, operator.lshift, operator.rshift, operator.pow]

    def every(xp, x, i):
        cases = [(op, x, 2.5) for op in arithmetic] + [(op, i, 3) for op in arithmetic + bitwise]
        cases += [(operator.mul, x, other) for other in (np.float64(0.1), np.arange(8), [2] * 8, True)]
        found = [result for op, a, b in cases for result in (op(a, b), op(b, a))]
        return [*found, -x, +x, abs(x), ~i, *divmod(x, 0.75), *divmod(50, i), *xp.divmod(x, i), (x > 0) ** 2]

    agree(every, np.linspace(-4, 3, 8, dtype=np.float32), np.arange(8, dtype=np.int16))


def test_integers_compare_by_value(agree):
    def every(xp, u, s):
        small = xp.astype(s, xp.int8)
        sides = [
            (u, s),
            (u, small),
            (u, -1),
            (small, 128),
            (small, -129),
            (small, 127),
            (s, 2**63),
            (u, 2**70),
        ]
        return [getattr(xp, n)(*pair) for n in COMPARISONS for a, b in sides for pair in ((a, b), (b, a))]

    agree(every, *pairs("uint64", "int64"))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_literal_powers(agree, dtype):
    x = edges(np.dtype(dtype))
    # Before 2.3, only NumPy's operator takes a square root for 0.5, which differs from pow at -0 and -inf.
    power = np.power if np.lib.NumpyVersion(np.__version__) >= "2.3.0" else operator.pow

    def powers(xp, x):
        forms = (operator.pow, power if xp is np else xp.power)
        return [f(x, p) for p in (0, 1, 2, 2.0, 0.5, -1) for f in forms]

    agree(powers, x)
    agree(lambda xp, x: [x**3, x**4.0, x**-2, x ** np.float32(3), 2.0**x], x, rtol=4 * np.finfo(dtype).eps)


def test_traced_floats_stay_weak_through_operators_only(agree):
    def every(xp, x, rate):
        weak = [x * rate, x * (1 - rate / 4), x * -abs(rate), xp.where(x > 1, x, rate), xp.clip(x, rate, 2)]
        return [*weak, x * xp.sqrt(rate), x * (np.float64(2) * rate), xp.stack([x[0], rate]), xp.dot(x, rate)]

    agree(every, np.arange(4, dtype=np.float32), 0.3)


def test_where_clip_and_logic(agree):
    def every(xp, x, y, i):
        return [
            *[xp.where(x, y, 1), xp.where(x > y, i, x), xp.where(True, x, y), xp.where(x > 0, 1, 2.5)],
            *[xp.clip(x, -1, 2), x.clip(0, 1), x.clip(min=1), xp.clip(x, max=y) + 0, xp.clip(x, y, 3) + 0],
            *[xp.clip(x, 2, 1), xp.clip(i, -5, 300), xp.clip(i, 2.5, 7), xp.clip(i, None, None)],
            *[xp.logical_and(x, 0.25), xp.logical_or(i, 256), xp.logical_xor(x, i), xp.add(i, i, dtype="f4")],
            *[xp.real(x), x.imag, xp.conj(x), xp.copy(x)],
        ]

    x, y = pairs("float32", "float32")
    agree(every, x, y, np.arange(x.size).astype(np.uint8))


def test_every_cast(agree):
    arrays = [
        np.resize(edges(d) if d.kind != "f" else np.array([0, -0.0, 0.9, 2.5, 127], d), 10) for d in REAL
    ]
    agree(lambda xp, *xs: [xp.astype(x, dtype) for x in xs for dtype in SUPPORTED], *arrays)


def test_rounding_to_decimals(agree):
    x = np.array([0.125, 2.675, -0.004, 1250.0, -1350.0, 1e-25, 1e30, np.nan])
    i = np.array([15, 25, -35, 149, 150, 250, 0, -1], np.int32)
    agree(lambda xp, *xs: [xp.round(x, d) for x in xs for d in (0, 2, -1, -2, 27)], x, x.astype("f4"), i)


def test_activations():
    x = edges(np.dtype(np.float64))
    relu, sigmoid = lt.evaluate(lt.nn.relu(x), lt.nn.sigmoid(x))
    np.testing.assert_array_equal(relu, np.maximum(x, 0))
    np.testing.assert_allclose(sigmoid, expit(x), rtol=1e-15)
    assert lt.nn.sigmoid([1, 2]).dtype == np.float64
    slopes = lt.grad(lambda x: lt.nn.relu(x).sum())(np.array([-1.0, 0.0, 2.0]))
    np.testing.assert_array_equal(slopes, [0, 0, 1])


@pytest.mark.parametrize(
    "mistake",
    [
        lambda xp, x, i: i + 300,
        lambda xp, x, i: i**-1,
        lambda xp, x, i: i ** np.array([1, -1, 1]),
        lambda xp, x, i: x & x,
        lambda xp, x, i: -(x > 0),
        lambda xp, x, i: (x > 0) - (x > 1),
        lambda xp, x, i: x + None,
        lambda xp, x, i: xp.add(x),
        lambda xp, x, i: xp.add(x, x, dtype=xp.int32),
        lambda xp, x, i: xp.where(x > 0, x, x.T),
        lambda xp, x, i: x.astype(xp.int8, casting="safe"),
        lambda xp, x, i: xp.clip(x, a_min=0, a_max=1, min=0),
    ],
)
def test_mistakes_raise_numpys_error(same_error, mistake):
    same_error(mistake, np.ones((2, 3)), np.ones(3, np.int8))


def test_a_broadcast_error_gives_both_shapes(same_error):
    assert "(2, 3) (4,)" in same_error(lambda xp, a, b: a * b, np.ones((2, 3)), np.ones(4))


def test_unsupported_dtypes_name_the_cast():
    with pytest.raises(TypeError, match="float32"):
        lt.ones(2).astype(np.float16)
    with pytest.raises(TypeError, match="complex128"):
        lt.ones(2) * np.clongdouble(1j)
