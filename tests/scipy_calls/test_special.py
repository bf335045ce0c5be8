import itertools

import numpy as np
import pytest
import scipy
from scipy import special

import lazytensor as lt

EDGES = np.array([0.0, -0.0, 1.0, -1.0, 2.0, -2.0, 5.0, 8.0, np.inf, -np.inf, np.nan])
WIDE = np.r_[np.geomspace(1e-300, 1e-3, 20), np.geomspace(1e-3, 160, 300)]
SHARES = np.r_[np.geomspace(1e-300, 0.1, 100), np.linspace(0.1, 0.9, 50), 1 - np.geomspace(1e-16, 0.1, 50)]
OF_ONE = "gamma gammasgn erfcx i0 i1 i0e i1e k0 k1 k0e k1e j0 j1 y0 y1 ndtri erfinv erfcinv".split()  # noqa: SIM905


@pytest.mark.parametrize("name", OF_ONE)
def test_functions_of_one_argument(check, name):
    x = SHARES if name.endswith(("inv", "tri")) else WIDE
    atol = 3e-15 if name[0] in "jy" else 0
    check(lambda call, x: call(getattr(special, name), x), np.r_[x, -x, EDGES], rtol=2e-13, atol=atol)


@pytest.mark.slow
@pytest.mark.parametrize("name", OF_ONE)
def test_their_slopes(check, name):
    x = np.array([0.03, 0.3, 0.5, 0.95] if name.endswith(("inv", "tri")) else [0.3, 1, 2, 4.5, 5.5])
    x = np.r_[x, 0, -1.3, 9] if name in ("j0", "j1", "i1e", "erfcx") else x
    check(lambda call, x: call(getattr(special, name), x), x, wrt=(0,))


def test_gamma_is_exact_at_whole_numbers_and_float32_stays():
    assert lt.special.gamma(np.arange(1, 24)).tolist() == special.gamma(np.arange(1, 24)).tolist()
    assert lt.special.gamma(np.float32([2.5])).dtype == np.float32


@pytest.mark.parametrize("n", [0, 1, 2, 7])
def test_polygamma(check, n):
    x = np.r_[np.geomspace(1e-3, 1e5, 40), -0.3, -7.8, 0, -2, np.nan]
    check(lambda call, x: call(special.polygamma, n, x), x, rtol=1e-12, atol=0)
    check(lambda call, x: call(special.polygamma, n, x), np.array([3.0, 20.0]), wrt=(0,))


@pytest.mark.parametrize("name", ["beta", "betaln"])
@pytest.mark.slow
def test_beta(check, name):
    a = np.array([1e-8, 0.5, 1, 2, 3, 11.9, 12, 150, 1e9, -0.5, -2.25, -3, 0, np.nan])
    check(
        lambda call, a, b: call(getattr(special, name), a, b),
        a[:, None],
        np.r_[a[:8], -0.5, -2.25],
        rtol=1e-11,
        atol=1e-14,
    )
    check(lambda call, a, b: call(getattr(special, name), a, b), a[1:8, None], a[1:8], wrt=(0, 1))


@pytest.mark.parametrize("name", ["gammainc", pytest.param("gammaincc", marks=pytest.mark.slow)])
@pytest.mark.slow
def test_incomplete_gamma(check, name):
    def program(call, a, x):
        return call(getattr(special, name), a, x)

    a = np.array([1e-3, 0.5, 1, 3, 11.5, 12, 100, 1e4, 1e5])[:, None]
    check(
        program, a, np.c_[a * np.geomspace(0.01, 30, 40), a + 1, a, a + np.sqrt(a)], rtol=1e-10, atol=1e-300
    )
    check(program, EDGES[:, None], EDGES)
    check(program, np.array([0.5, 1, 3, 30.0])[:, None], np.array([0.2, 2.1, 5, 29]), wrt=(0, 1))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gammainc", "gammaincc"])
def test_incomplete_gamma_of_extreme_parameters(check, name):
    def program(call, a, x):
        return call(getattr(special, name), a, x)

    tiny, huge = np.geomspace(1e-30, 9e-4, 9)[:, None], np.array([2e15, 1e17, 1e20])[:, None]
    check(program, tiny, np.array([0, 1e-100, 1e-3, 0.5, 1, 3]), rtol=1e-10, atol=0)
    check(
        program, huge, np.c_[huge * [0, 1e-9, 0.5, 2], huge + np.sqrt(huge) * [-3, 0, 1]], rtol=1e-10, atol=0
    )
    check(
        lambda call, a, x: program(call, a / 1000, x), np.array([0.1, 0.7]), np.array([0.2, 0.9]), wrt=(0, 1)
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", ["betainc", "betaincc"])
def test_incomplete_beta(check, name):
    def program(call, a, b, x):
        return call(getattr(special, name), a, b, x)

    a = np.array([0.01, 0.5, 1, 3, 40, 1e4])
    x = np.r_[0, 1e-9, 1e-4, 3e-4, np.linspace(0.01, 0.99, 21), 0.499, 1 - 1e-4, 1, -1, 2, np.nan]
    check(program, a[:, None, None], a[:, None], x, rtol=1e-10, atol=1e-280)
    check(program, EDGES[:, None], EDGES, 0.3)
    check(program, a[1:5, None, None], a[1:5, None], np.array([0.1, 0.6]), wrt=(0, 1, 2))


UFUNCS = [name for name in lt.special.__all__ if isinstance(getattr(special, name), np.ufunc)]
OF_TWO = "huber pseudo_huber rel_entr kl_div boxcox boxcox1p inv_boxcox inv_boxcox1p".split()  # noqa: SIM905


@pytest.mark.skipif(not scipy.__version__.startswith("1.17"), reason="other versions list other loops")
@pytest.mark.parametrize("name", UFUNCS)
@pytest.mark.slow
def test_dtypes(name):
    theirs, arrays = getattr(special, name), [np.ones(1, code) for code in "?bHif"]
    for first, rest in itertools.product(arrays, [*arrays[1:], 1, 1.0] if theirs.nin > 1 else [None]):
        given = [first, *[rest] * (theirs.nin - 1)]
        assert getattr(lt.special, name)(*given).dtype == theirs(*given).dtype, given


@pytest.mark.parametrize("name", OF_TWO)
def test_losses_and_power_transforms(check, name):
    def program(call, a, b):
        return call(getattr(special, name), a, b)

    values = np.array([-2, -1, -0.4, 0, 1e-9, 0.02, 0.3, 1, 1.01, 7])
    check(program, np.r_[values, np.inf, np.nan][:, None], values, rtol=1e-12, atol=1e-16)
    second = np.array([0.01, 0.45, 2, 0 if "boxcox" in name else 1])
    check(program, np.array([[0.2], [0.9], [1.6]]), second, wrt=(0, 1))


@pytest.mark.parametrize("name", ["exprel", "expm1", "log1p"])
def test_functions_that_would_cancel_at_zero(check, name):
    check(lambda call, x: call(getattr(special, name), x), np.r_[WIDE, -WIDE, EDGES], rtol=2e-13, atol=0)
    check(lambda call, x: call(getattr(special, name), x), np.array([0, 1e-12, 0.02, -0.5, 1]), wrt=(0,))
