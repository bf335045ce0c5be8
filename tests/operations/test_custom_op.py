import math

import numpy as np
import pytest

import lazytensor as lt

X, Y = np.linspace(0.2, 2, 9), np.linspace(-1, 3, 9)

wave = lt.custom_op(
    "wave",
    c="height * sin(M_PI * e) + 1e-1 /* a floor */",
    numpy=lambda e, height=2: height * np.sin(np.pi * e) + 0.1,
    partials=lambda e, height: (height * np.pi * np.cos(np.pi * e), np.sin(np.pi * e)),
)


def test_values_with_broadcasting_scalars_and_keywords():
    def every(f, x, y):
        return [f(x, y[:, None]), f(x), f(height=y, e=0.25), f(np.arange(3), 1), f(x.astype("f4"), 0.5)]

    got = lt.jit(lambda x, y: every(wave, x, y))(X, Y)
    want = every(lambda e, height=2: height * np.sin(np.pi * e) + 0.1, X, Y)
    for g, w in zip(got[:-1], want, strict=False):
        np.testing.assert_allclose(g, w, rtol=1e-13, strict=True)
    np.testing.assert_allclose(got[-1], want[-1], atol=1e-6, strict=True)


def test_it_fuses():
    assert len(lt.jit(lambda x: wave(x * 2, x) + 1).program(X).kernels) == 1


def test_derivatives_to_second_order():
    slope = lt.grad(lambda x: wave(x, x).sum())
    angle = np.pi * X
    np.testing.assert_allclose(slope(X), angle * np.cos(angle) + np.sin(angle), rtol=1e-12)
    want = np.pi * (2 * np.cos(angle) - angle * np.sin(angle))
    np.testing.assert_allclose(lt.grad(lambda x: slope(x).sum())(X), want, rtol=1e-12)


def test_slopes_may_be_numbers_or_none():
    shift = lt.custom_op(
        "shift", "3 * a + floor(b)", lambda a, b: 3 * a + np.floor(b), lambda a, b: (3, None)
    )
    by_x, by_y = lt.grad(lambda x, y: shift(x, y).sum(), argnums=(0, 1))(X, Y)
    np.testing.assert_array_equal([by_x, by_y], [np.full(9, 3), np.zeros(9)])


@pytest.mark.parametrize(("partials", "message"), [(None, "partials="), (lambda a: (a, a), "2 slopes for 1")])
def test_a_missing_derivative_is_not_taken_for_zero(partials, message):
    double = lt.custom_op("double", "a + a", lambda a: a + a, partials)
    with pytest.raises(lt.LazyTensorError, match=message):
        lt.grad(lambda x: double(x).sum())(X)


def test_integers_and_bools():
    mix = lt.custom_op("mix", "(a ^ b) + (uint8_t)b", lambda a, b: (a ^ b) + b)
    near = lt.custom_op("near", "fabs(a - b) < 0.5", lambda a, b: abs(a - b) < 0.5)
    i, p = np.arange(9, dtype=np.uint8) * 30, X > 1
    got = lt.evaluate(mix(i, 200), mix(p, Y > 0), near(X, Y))
    for g, w in zip(got, [(i ^ 200) + 200, (p ^ (Y > 0)) + (Y > 0), abs(X - Y) < 0.5], strict=True):
        np.testing.assert_array_equal(g, w, strict=True)
    with pytest.raises(lt.LazyTensorError, match=r"applies \^ to a float"):
        lt.custom_op("power", "a ^ 2", lambda a: a**2)(X)


@pytest.mark.parametrize("name", ["multiply", "reshape", 'a*/ b"\\\n{{ c }} {0}', "é"])
def test_the_name_is_only_text(name):
    op = lt.custom_op(
        name, c="erf(double) - y0", numpy=lambda double, y0: np.vectorize(math.erf)(double) - y0
    )
    np.testing.assert_allclose(lt.jit(lambda x: op(x, 1.0))(X), [math.erf(x) - 1 for x in X], rtol=1e-12)


@pytest.mark.parametrize(
    ("c", "message"),
    [
        ("", "only compute a value"),
        ("a +", "not valid C"),
        ("(a", "not valid C"),
        ("a) + (a", "not valid C"),
        ("1.2.3", "not valid C"),
        ("a * b", "'b', which is neither an operand"),
        ("abs(a)", "write fabs"),
        ("a ** 2", "write pow"),
        ("pow(a)", "takes 2"),
        ("sin + a", "only compute a value"),
        ("a(1)", "only compute a value"),
        ("a = 1", "only compute a value"),
        ("a++", "only compute a value"),
        ("*(double *)a", "only compute a value"),
        ("a % 2.0", "write fmod"),
        ("isnan(1)", "on an integer"),
        ("a; a", "holds ';'"),
        ("{0}", "holds '{'"),
    ],
)
def test_bad_c_is_refused_where_it_is_defined(c, message):
    with pytest.raises(lt.LazyTensorError, match="custom_op 'bad'") as raised:
        lt.custom_op("bad", c, lambda a: a)
    assert message in str(raised.value)


def test_the_operands_need_names():
    with pytest.raises(TypeError, match="parameters name the operands"):
        lt.custom_op("bad", "1", lambda *arrays: 1)
    with pytest.raises(TypeError, match="too many"):
        wave(X, X, X)
