"""The special functions and their derivatives against mpmath, in kernels and on the NumPy backend."""

import math

import mpmath
import numpy as np
import pytest

import lazytensor as lt
from lazytensor.graph.scalar_ops import OPS

F32, F64 = np.dtype(np.float32), np.dtype(np.float64)
each_dtype = pytest.mark.parametrize("dtype", [F32, F64], ids=str)


def erfc(x):
    if abs(x) < 1e6:
        return mpmath.erfc(x)
    return 2 if x < 0 else mpmath.exp(-x * x) / (x * mpmath.sqrt(mpmath.pi)) * (1 - 0.5 / x**2 + 0.75 / x**4)


def ndtr(x):
    return erfc(-x / mpmath.sqrt(2)) / 2


def digamma(x):
    return (
        mpmath.digamma(x) if x > 0 else mpmath.digamma(1 - x) - mpmath.pi * mpmath.cospi(x) / mpmath.sinpi(x)
    )


EXACT = {
    "erfc": erfc,
    "ndtr": ndtr,
    "log_ndtr": lambda x: mpmath.log(ndtr(x)) if x < 0 else mpmath.log1p(-ndtr(-x)),
    "expit": lambda x: 1 / (1 + mpmath.exp(-x)),
    "logit": lambda x: mpmath.log(x / (1 - x)),
    "gammaln": lambda x: mpmath.loggamma(x).real,
    "digamma": digamma,
}
# Left of zero these are a difference of two terms, whose size sets the unit.
REFLECTED = {"gammaln": lambda x: mpmath.loggamma(1 - x), "digamma": lambda x: mpmath.digamma(1 - x)}
MOST_ULP = 4
LOOSER = 6  # for those differences, and for the NumPy backend


def points(name, dtype, count):
    rng, limits = np.random.default_rng(0), np.finfo(dtype)
    sizes = np.exp2(rng.uniform(limits.minexp - limits.nmant, limits.maxexp - 0.01, count))
    small = rng.choice([-1, 1], count) * np.exp2(rng.uniform(-limits.nmant, 0, count))
    if name == "logit":
        x = np.concatenate([sizes, rng.random(3 * count), 0.5 + small, 1 + small], dtype=dtype)
        return x[(x > 0) & (x < 1)]
    centres = rng.choice([-30, -3, -1, -0.5, 0, 0.5, 1, 1.4616321449683622, 2, 8, 10], count)
    everyday = [rng.uniform(-reach, reach, count) for reach in (1, 3, 15, 40)]
    x = np.concatenate([sizes * rng.choice([-1, 1], count), centres + small, *everyday], dtype=dtype)
    return x[(x > 0) | (x != np.rint(x))] if name in REFLECTED else x


def worst_errors(name, x, *results):
    """For each array of results, the worst error in ULP and its argument."""
    limits, errors = np.finfo(x.dtype), []
    with mpmath.workprec(120):
        for at, *values in zip(*(each.tolist() for each in (x, *results)), strict=True):
            exact = EXACT[name](mpmath.mpf(at))
            size = max(abs(exact), float(limits.tiny))
            if at < 0 and name in REFLECTED:
                size = max(size, 1, abs(REFLECTED[name](mpmath.mpf(at))))
            if size > float(limits.max):
                errors.append([0 if value == mpmath.sign(exact) * math.inf else math.inf for value in values])
            else:
                unit = math.ldexp(1, math.frexp(size)[1] - limits.nmant - 1)
                errors.append([float(abs(value - exact) / unit) for value in values])
    return [(column.max(), x[column.argmax()]) for column in np.array(errors).T]


def check_values(dtype, count):
    inputs = {name: points(name, dtype, count) for name in EXACT}
    compiled = lt.jit(lambda xs: {name: getattr(lt.special, name)(x) for name, x in xs.items()})(inputs)
    for name, x in inputs.items():
        is_left = (x < 0) & (name in REFLECTED)
        for side, chosen, most in (("", ~is_left, MOST_ULP), (", left of 0", is_left, LOOSER)):
            if chosen.any():
                found = worst_errors(name, x[chosen], compiled[name][chosen], OPS[name].numpy(x[chosen]))
                (in_c, _), (in_numpy, _) = found
                print(f"\n{name} {dtype}{side}: {in_c:.2f} ULP, and {in_numpy:.2f} on the NumPy backend")
                assert in_c <= most and in_numpy <= LOOSER, (name, found)


@each_dtype
def test_values(dtype):
    check_values(dtype, 80)


@pytest.mark.slow
@each_dtype
def test_values_densely(dtype):
    check_values(dtype, 2000)


TAILS = {
    "erf": [-8, -1, 0, 0.3, 4],
    "erfc": [-8, -1, 0, 0.3, 8],
    "ndtr": [-12, -3, 0, 1, 12],
    "log_ndtr": [-1e9, -1e4, -40, -5.01, -4.99, -3.01, -2.99, -1, 0, 2, 12],
    "expit": [-80, -20, -1, 0.5, 20, 80],
    "logit": [1e-12, 0.1, 0.25, 0.5, 0.9, 1 - 2**-20],
    "gammaln": [-1000.25, -7.999, -2.3, -0.3, -1e-6, 1e-9, 0.5, 1, 2, 8, 1e3, 1e12],
    "digamma": [-1000.25, -7.999, -2.3, -0.3, -1e-6, 1e-9, 0.5, 1, 2, 8, 1e3, 1e12],
}


@each_dtype
@pytest.mark.slow
def test_first_and_second_derivatives_keep_their_digits_in_the_tails(dtype):
    def slopes(name, x):
        first = lt.grad(lambda x: getattr(lt.special, name)(x).sum())
        return first(x), lt.grad(lambda x: first(x).sum())(x), lt.jvp(first, (x,), (lt.ones_like(x),))[1]

    inputs = {name: np.array(values, dtype) for name, values in TAILS.items()}
    found = lt.jit(lambda xs: {name: slopes(name, x) for name, x in xs.items()})(inputs)
    for name, x in inputs.items():
        with mpmath.workprec(250):
            function = EXACT.get(name, mpmath.erf)
            exact = {
                n: [float(mpmath.diff(function, at, n, h=2.0**-80)) for at in x.tolist()] for n in (1, 2)
            }
        for got, order in zip(found[name], (1, 2, 2), strict=True):
            np.testing.assert_allclose(
                got,
                exact[order],
                rtol=100 * np.finfo(dtype).eps,
                atol=1e-40,
                err_msg=f"{name}, order {order}",
            )
