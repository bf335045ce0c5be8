"""Statistics of samples, power spectra and `np.poly1d`."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal, stats

import lazytensor as lt

X, Y = np.random.default_rng(0).normal(size=(2, 40))
ANY_LENGTH = {
    "skew": lambda call, x, y: (call(stats.skew, x), call(stats.skew, y, bias=False)),
    "kurtosis": lambda call, x, y: (call(stats.kurtosis, x), call(stats.kurtosis, y, 0, False, False)),
    "sem": lambda call, x, y: (call(stats.sem, x), call(stats.zscore, y, ddof=1)),
    "one sample": lambda call, x, y: tuple(call(stats.ttest_1samp, x, y[0], alternative="less")),
    "paired": lambda call, x, y: (*(found := call(stats.ttest_rel, x, y)), found.df),
    "pooled": lambda call, x, y: (*(found := call(stats.ttest_ind, x, y[1:])), found.df),
    "welch": lambda call, x, y: tuple(call(stats.ttest_ind, x, y, equal_var=False, alternative="greater")),
    "pearson": lambda call, x, y: tuple(call(stats.pearsonr, x, y)),
    "line": lambda call, x, y: (*(found := call(stats.linregress, x, y)), found.intercept_stderr),
}
FIXED = {
    "axes": lambda call, x, y: [
        call(f, x.reshape(5, 8), at) for f in (stats.skew, stats.zscore) for at in (1, None)
    ],
    "rows": lambda call, x, y: tuple(call(stats.ttest_ind, x.reshape(5, 8), y.reshape(5, 8), axis=1)),
    "spectrum": lambda call, x, y: call(signal.welch, x, 2 + y[0], nperseg=12),
    "odd": lambda call, x, y: call(
        signal.welch, x.reshape(20, 2), 3, "hamming", 7, 2, 9, False, True, "spectrum", 0
    ),
    "periodogram": lambda call, x, y: call(signal.periodogram, x, 10),
    "poly1d": lambda call, x, y: ((p := call(np.poly1d, x[:4]))(y), p.deriv(2)(y), p.c),
}


@pytest.mark.parametrize("name", [*ANY_LENGTH, *FIXED])
@pytest.mark.slow
def test_values_and_derivatives(name, check):
    check((ANY_LENGTH | FIXED)[name], X, Y, wrt=(0, 1))


@pytest.mark.parametrize("name", ANY_LENGTH)
def test_masked_short_and_level_samples(name, call):
    def program(call, x, y, mask):
        return ANY_LENGTH[name](call, x[mask], y[mask])

    compiled = lt.jit(lambda *args: program(call, *args))
    for count, y in ((30, Y), (3, Y), (2, Y), (4, np.ones(40))):
        args = X, y, np.arange(40) < count
        with warnings.catch_warnings(action="ignore"):
            wanted = program(lambda f, *args, **kwargs: f(*args, **kwargs), *args)
        assert_allclose(np.hstack(compiled(*args)), np.hstack(wanted), rtol=1e-9, atol=1e-12)


def test_results_are_scipys_outside_and_unpack_inside():
    def program(x, y):
        t, p = found = stats.ttest_ind(x, y)
        fit = stats.linregress(x, y)
        return found, t + p + fit[1] + fit.slope + found.confidence_interval().low

    (found, total), (wanted, same) = lt.jit(program)(X, Y), program(X, Y)
    assert type(found) is type(wanted)
    assert_allclose([*found, total], [*wanted, same])


def test_a_sample_with_nan_gives_nan(call):
    x = np.where(X > 1, np.nan, X)
    assert np.isnan(lt.jit(lambda x: tuple(stats.ttest_ind(x, Y)))(x)).all()
    assert np.isnan(lt.jit(lambda x: stats.ttest_ind(x, Y))(x).df)
    with pytest.raises(ValueError, match="has no df"):
        lt.jit(lambda x: stats.ttest_ind(x, Y).df)(x)


def test_what_a_host_call_gives_can_be_called():
    def program(x):
        return np.poly1d(x[:3], True)(x) + (np.poly1d(x[:2]) * np.poly1d([1, 2]))(x)

    assert_allclose(lt.jit(program)(X), program(X))
