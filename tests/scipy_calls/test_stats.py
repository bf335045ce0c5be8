import numpy as np
import pytest
from scipy import stats

import lazytensor as lt
from lazytensor.scipy.families import FAMILIES

SHAPES = {"binom": (7, 0.3), "nbinom": (2.5, 0.3), "geom": (0.3,), "bernoulli": (0.3,)}
SHAPES |= {"truncnorm": (-0.4, 2.0), "loguniform": (0.05, 3.0)}
X = np.array([-np.inf, -30, -1, 0, 0.5, 0.7, 1, 1.2, 2, 2.5, 3, 8, 40, np.nan])
QUICK = ("norm", "weibull_min", "geom")
EACH = [pytest.param(name, marks=[] if name in QUICK else pytest.mark.slow) for name in FAMILIES]


def shapes_of(name):
    return SHAPES.get(name, (2.5, 1.0)[: len(FAMILIES[name].shapes.split())])


@pytest.mark.parametrize("name", EACH)
def test_values_in_and_out_of_the_support(check, name):
    family, theirs = FAMILIES[name], getattr(stats, name)
    methods = ["logpmf", "pmf"] if family.is_discrete else ["logpdf", "pdf"]
    place = {"loc": 1} if family.is_discrete else {"loc": 0.5, "scale": np.array([[2.0], [-1.0]])}
    shapes = [np.array([x, -1.0])[:, None, None] for x in shapes_of(name)]

    def program(call, x, shapes, place):
        frozen = call(theirs, *shapes, **place)
        found = [call(getattr(frozen, method), x) for method in (*methods, "cdf", "sf")]
        return found, call(theirs.logcdf, x, *shapes_of(name), **place)

    check(program, X, shapes, place, atol=1e-15)
    if family.ppf:
        q = np.array([-1, 0, 1e-9, 0.3, 0.5, 0.9, 1, 2, np.nan])
        check(lambda call, q: call(theirs.ppf, q, *shapes, **place), q)


@pytest.mark.parametrize("name", EACH)
def test_slopes(check, name):
    theirs, shapes = getattr(stats, name), shapes_of(name)
    if FAMILIES[name].is_discrete:
        k = np.array([1, 1, 4, 0]) if name != "bernoulli" else np.array([0, 1])
        check(lambda c, p: [c(m, k, *shapes[:-1], p) for m in (theirs.pmf, theirs.cdf)], shapes[-1], wrt=(0,))
    else:
        x = np.array([0.1, 0.3, 1.2, 3.0]) + (name not in ("t", "norm", "logistic")) * 0.05
        arguments = (x, *shapes, 0.1, 2.0)
        check(lambda c, *xs: [c(theirs.pdf, *xs), c(theirs.cdf, *xs)], *arguments, wrt=range(len(arguments)))


def test_distributions_that_were_frozen_outside(check):
    prior, joint = stats.gamma(a=3, scale=2), stats.multivariate_normal([0, 1], [[2, 1], [1, 3]])
    check(lambda call, x: [call(prior.logpdf, x), call(joint.logpdf, x)], np.array([1.0, 2.0]), wrt=(0,))
    check(lambda call, x: call(stats.norm.logpdf, x), np.float32([1, 2]), rtol=1e-6)


@pytest.mark.parametrize("shape", [(3,), (1, 3), (4, 2, 3)])
def test_multivariate_normal(check, shape):
    def program(call, x, mean, root):
        return [
            call(stats.multivariate_normal.logpdf, x, mean, root @ root.T + np.eye(3)),
            call(call(stats.multivariate_normal, mean, cov=root[0] ** 2).pdf, x),
            call(stats.multivariate_normal.pdf, mean, 0.5, 2.0),
        ]

    rng = np.random.default_rng(1)
    check(program, rng.normal(size=shape), rng.normal(size=3), rng.normal(size=(3, 3)), wrt=(0, 1, 2))


def test_what_has_no_rule_goes_to_the_host(call):
    for method in (stats.gamma.ppf, stats.gamma.entropy, stats.skewnorm.pdf):
        with pytest.raises(AssertionError, match="went to the host"):
            lt.jit(lambda x, method=method: call(method, x, 2.0))(0.5)


def test_truncated_normal_in_the_tails_and_with_an_open_end(check):
    def program(call, x, a, b):
        return [call(getattr(stats.truncnorm, name), x, a, b) for name in ("logpdf", "logcdf", "sf")]

    x, a, b = np.array([[40.1, 40, 41], [-40.1, -np.inf, -40], [1, 0, np.inf], [0, -np.inf, np.inf]]).T
    check(program, x, a, b, wrt=(0, 1, 2))


@pytest.mark.parametrize("axis", [0, 1, None])
def test_entropy(check, axis):
    def program(call, p, q):
        return call(stats.entropy, p, axis=axis), call(stats.entropy, p, q, base=2, axis=axis)

    p, q = np.random.default_rng(0).random((2, 3, 4))
    check(program, p, q, wrt=(0, 1))
    check(program, np.eye(3, 4, dtype=int), np.tri(3, 4))
