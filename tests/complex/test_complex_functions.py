"""The elementary functions of complex numbers, against long double and the standard's special cases."""

import mpmath
import numpy as np
import pytest

import lazytensor as lt

INF, NAN = np.inf, np.nan
FAMILIES = [
    ("sqrt", "abs", "sign", "reciprocal", "exp", "expm1"),
    ("log", "log1p", "log2", "log10"),
    ("sin", "cos", "tan", "sinh", "cosh", "tanh"),
    ("asin", "acos", "atan", "asinh", "acosh", "atanh"),
]


def joined(real, imag):
    z = np.empty(np.broadcast(real, imag).shape, complex)
    z.real, z.imag = real, imag
    return z.ravel()


def points(dtype, count=2000):
    """Everyday sizes, every size, the branch points and the edges of overflow and underflow."""
    rng, limits = np.random.default_rng(0), np.finfo(dtype)
    least, most = np.log10(float(limits.smallest_subnormal)), np.log10(float(limits.max)) - 0.01

    def spread(low, high):
        return rng.choice([-1, 1], count) * 10 ** rng.uniform(low, high, count)

    regions = [(-1, 1), (-4, 3), (least, most), (least, least + 20), (most - 1, most)]
    found = [joined(spread(*region), spread(*region)) for region in regions]
    near_one = joined(1 + spread(-16, 0), spread(-16, 0))
    edge = joined(np.log(float(limits.max)) + rng.uniform(-2, 2, count), spread(-3, 1))
    return np.concatenate([*found, near_one, -near_one, 1j * near_one, edge, 1j * edge]).astype(dtype)


def compiled(names, z):
    return lt.jit(lambda z: {name: getattr(np, name)(z) for name in names})(z)


def reference(name, z):
    z = z.astype(np.clongdouble)
    if name == "log1p":  # NumPy's adds 1 first
        return np.where(abs(z) < 0.5, 2 * np.atanh(z / (2 + z)), np.log(1 + z))
    return getattr(np, name)(z)


@pytest.mark.parametrize("dtype", [np.complex128, pytest.param(np.complex64, marks=pytest.mark.slow)])
@pytest.mark.parametrize("names", FAMILIES, ids=lambda names: names[0])
@np.errstate(all="ignore")
@pytest.mark.slow
def test_within_four_ulp_by_norm(names, dtype):
    z = points(dtype)
    for name, got in compiled(names, z).items():
        want = reference(name, z)
        size = abs(want).astype(z.real.dtype)
        assert got.dtype == getattr(np, name)(z).dtype
        assert np.all((abs(got - want) / np.spacing(size))[np.isfinite(size)] <= 4), name


@pytest.mark.parametrize("names", FAMILIES, ids=lambda names: names[0])
@np.errstate(all="ignore")
def test_infinities_nan_and_branch_cuts_are_as_in_numpy(names):
    parts = np.array([0.0, -0.0, 0.5, 1, -1, 2, -2, -1000, INF, -INF, NAN])
    z = np.resize(joined(parts[:, None], parts), len(points(complex)))
    for name, got in compiled(names, z).items():
        want = getattr(np, name)(z)
        if name == "acosh":  # the standard's value, which NumPy gives only from 2.3
            want[(z.real == 0) & np.isnan(z.imag)] = complex(NAN, np.pi / 2)
        # There the standard differs from NumPy: see the next test.
        kept = np.isfinite(z) if name in ("expm1", "sign") else ...
        for ours, theirs in ((got.real, want.real), (got.imag, want.imag)):
            free = np.isnan(want)  # beside a NaN, no sign is specified
            ours, theirs = np.where(free, abs(ours), ours), np.where(free, abs(theirs), theirs)
            np.testing.assert_allclose(ours[kept], theirs[kept], rtol=1e-14, atol=1e-15, err_msg=name)
            signed = (theirs == 0) & np.isfinite(z) & (name not in ("expm1", "reciprocal"))
            assert np.array_equal(np.signbit(ours[signed]), np.signbit(theirs[signed])), name


@pytest.mark.parametrize("backend", ["c", "numpy"])
def test_where_the_standard_goes_beyond_numpy(backend, monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", backend)
    cases = [
        (lt.expm1, (-0.0, 0), (0, 0)),
        (lt.expm1, (INF, 0), (INF, 0)),
        (lt.expm1, (-INF, NAN), (-1, 0)),
        (lt.expm1, (NAN, 0), (NAN, 0)),
        (lt.tanh, (INF, 2), (1, 0)),
        (lt.sign, (INF, NAN), (NAN, NAN)),
        (lt.log1p, (1e-30, 1e-40), (1e-30, 1e-40)),
    ]
    for function, z, want in cases:
        assert repr(complex(function(lt.asarray(complex(*z))))) == repr(complex(*want))


@pytest.mark.slow
@np.errstate(all="ignore")
def test_powers():
    z = np.array([1j, 2 - 1j, -3, 0, 0.5 + 0.25j])[:, None]
    w = np.array([0, 1, 2, 7, -3, 0.5, 2j, 1.5 - 1j, -0.5])

    def powers(z, w):
        return [z**w, 2**w, np.exp2(w), z**0.5, z**-2, z**6, np.power(z, 0), z**1j]

    got = lt.jit(powers)(z, w)
    for ours, theirs in zip(got, powers(z, w), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=4e-15)
    assert got[0][0, :5].tolist() == [1, 1j, -1, -1j, 1j]
    assert got[5][0, 0] == -1


def worst_by_norm(got, exact):
    errors = [0.0]
    for ours, theirs in zip(got.tolist(), exact, strict=True):
        if 1e-300 < abs(theirs) < 1e300:
            errors.append(float(abs(ours - theirs)) / np.spacing(float(abs(theirs))))
    return np.max(errors)


@pytest.mark.slow
def test_large_exponents_keep_their_digits():
    rng, count = np.random.default_rng(0), 1000

    def spread(low, high):
        return 10 ** rng.uniform(low, high, count) * np.exp(2j * np.pi * rng.random(count))

    z = np.concatenate([spread(-1, 1), spread(-320, 308), spread(0, 0), 1 + spread(-12, -3), spread(-1, 1)])
    w = np.concatenate([spread(-1, 3), spread(-2, 1), spread(0, 3.7).real, spread(3, 7), np.full(count, 2.5)])
    u = joined(rng.uniform(-900, 900, count), spread(-3, 10).real)
    powers, doublings = lt.jit(lambda z, w, u: (z**w, np.exp2(u)))(z, w, u)
    with mpmath.workprec(200):
        assert worst_by_norm(powers, map(mpmath.power, z.tolist(), w.tolist())) <= 4
        assert worst_by_norm(doublings, [mpmath.power(2, each) for each in u.tolist()]) <= 4


def test_division_neither_overflows_nor_underflows():
    z = np.array([1e308 + 1e308j, 3e-320 + 4e-320j, 1e-200j, 1, 1 - 1j])
    w = np.array([1e308 - 1e308j, 3e-320 + 4e-320j, 1e-300, INF, 0])
    got = lt.jit(np.divide)(z, w)
    np.testing.assert_allclose(got[:4], [1j, 1, 1e100j, 0], rtol=1e-15)
    assert got[4] == complex(INF, -INF)
