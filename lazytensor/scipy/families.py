"""The distributions of one variable, in their standard forms: with location 0 and scale 1."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from lazytensor import numpy as xp
from lazytensor import special
from lazytensor.special import betaln, gammainc, gammaincc, gammaln, xlog1py, xlogy
from lazytensor.special.incomplete import beta_share

Formula: TypeAlias = Callable[..., Any]
_LOG_ROOT_TAU, _LOG_2, _LOG_PI = math.log(math.tau) / 2, math.log(2), math.log(math.pi)


class Family(NamedTuple):
    """Each formula takes a point inside the support, and then the shape parameters."""

    shapes: str
    log_density: Formula
    cdf: Formula
    sf: Formula
    ppf: Formula | None = None
    support: Formula = lambda *shapes: (0, math.inf)
    is_valid: Formula | None = None  # by default, the shapes must be positive
    is_open: bool = False  # the density is 0 at the ends
    is_discrete: bool = False
    logcdf: Formula | None = None  # where the logarithm of `cdf` would lose a tail
    logsf: Formula | None = None
    isf: Formula | None = None


def _symmetric(
    shapes: str, log_density: Formula, cdf: Formula, ppf: Any = None, logcdf: Any = None
) -> Family:
    return Family(
        shapes,
        log_density,
        cdf,
        lambda x, *rest: cdf(-x, *rest),
        ppf,
        lambda *rest: (-math.inf, math.inf),
        logcdf=logcdf,
        logsf=logcdf and (lambda x: logcdf(-x)),
        isf=ppf and (lambda q: -ppf(q)),
    )


def _by_hazard(shapes: str, log_rate: Formula, hazard: Formula, inverse: Formula, **traits: Any) -> Family:
    """From the cumulative hazard, which is `-logsf`, its inverse, and the logarithm of its slope."""
    return Family(
        shapes,
        lambda *given: log_rate(*given) - hazard(*given),
        lambda *given: -xp.expm1(-hazard(*given)),
        lambda *given: xp.exp(-hazard(*given)),
        lambda q, *rest: inverse(-xp.log1p(-q), *rest),
        logsf=lambda *given: -hazard(*given),
        isf=lambda q, *rest: inverse(-xp.log(q), *rest),
        **traits,
    )


def _gamma_density(x: Any, a: Any) -> Any:
    return xlogy(a - 1, x) - x - gammaln(a)


def _t_density(x: Any, df: Any) -> Any:
    found = -betaln(df / 2, 0.5) - xp.log(df) / 2 - (df + 1) / 2 * xp.log1p(x * x / df)
    return xp.where(df == math.inf, -x * x / 2 - _LOG_ROOT_TAU, found)


def _t_cdf(x: Any, df: Any) -> Any:
    tail = beta_share(df / 2, xp.full_like(df, 0.5), df / (df + x * x), 1 / (1 + df / (x * x))) / 2
    # The tail is not smooth at 0, where its series takes over.
    middle = 0.5 + x * xp.exp(_t_density(0, df)) * (1 - (df + 1) * x * x / (6 * df))
    found = xp.where(x * x < 1e-8 * xp.minimum(df, 1), middle, xp.where(x < 0, tail, 1 - tail))
    return xp.where(df > 1e15, special.ndtr(x), found)


def _f_density(x: Any, n: Any, m: Any) -> Any:
    return (
        n / 2 * xp.log(n / m) + xlogy(n / 2 - 1, x) - (n + m) / 2 * xp.log1p(n * x / m) - betaln(n / 2, m / 2)
    )


def _f_cdf(x: Any, n: Any, m: Any) -> Any:
    return beta_share(n / 2, m / 2, n * x / (n * x + m), m / (n * x + m))


def _binomial_mass(k: Any, n: Any, p: Any) -> Any:
    return gammaln(n + 1) - (gammaln(k + 1) + gammaln(n - k + 1)) + xlogy(k, p) + xlog1py(n - k, -p)


def _log_normal_mass(a: Any, b: Any) -> Any:
    """Of the interval, mirrored if need be into the left tail, where `log_ndtr` keeps its digits."""
    low, high = (special.log_ndtr(xp.where(a > 0, -mirrored, x)) for x, mirrored in ((a, b), (b, a)))
    return high + xp.log(-xp.expm1(low - high))


FAMILIES = {
    "norm": _symmetric(
        "", lambda x: -x * x / 2 - _LOG_ROOT_TAU, special.ndtr, special.ndtri, special.log_ndtr
    ),
    "t": _symmetric("df", _t_density, _t_cdf),
    "logistic": _symmetric(
        "",
        lambda x: special.log_expit(x) + special.log_expit(-x),
        special.expit,
        special.logit,
        special.log_expit,
    ),
    "laplace": _symmetric(
        "",
        lambda x: -abs(x) - _LOG_2,
        lambda x: xp.where(x > 0, 1 - xp.exp(-x) / 2, xp.exp(x) / 2),
        lambda q: xp.where(q > 0.5, -xp.log(2 * (1 - q)), xp.log(2 * q)),
    ),
    "cauchy": _symmetric(
        "",
        lambda x: -_LOG_PI - 2 * xp.log(xp.hypot(1, x)),
        lambda x: xp.arctan2(1, -x) / math.pi,
        lambda q: xp.sin(math.pi * (q - 0.5)) / xp.sin(math.pi * xp.minimum(q, 1 - q)),
    ),
    "uniform": Family("", lambda x: 0 * x, lambda x: x, lambda x: 1 - x, lambda q: q, lambda: (0, 1)),
    "expon": _by_hazard("", lambda x: 0, lambda x: x, lambda h: h),
    "rayleigh": _by_hazard("", xp.log, lambda x: x * x / 2, lambda h: xp.sqrt(2 * h), is_open=True),
    "weibull_min": _by_hazard(
        "c", lambda x, c: xp.log(c) + xlogy(c - 1, x), lambda x, c: x**c, lambda h, c: h ** (1 / c)
    ),
    "pareto": _by_hazard(
        "b",
        lambda x, b: xp.log(b / x),
        lambda x, b: b * xp.log(x),
        lambda h, b: xp.exp(h / b),
        support=lambda b: (1, math.inf),
    ),
    "gumbel_r": Family(
        "",
        lambda x: -x - xp.exp(-x),
        lambda x: xp.exp(-xp.exp(-x)),
        lambda x: -xp.expm1(-xp.exp(-x)),
        lambda q: -xp.log(-xp.log(q)),
        lambda: (-math.inf, math.inf),
        logcdf=lambda x: -xp.exp(-x),
    ),
    "lognorm": Family(
        "s",
        lambda x, s: -((xp.log(x) / s) ** 2) / 2 - xp.log(s * x) - _LOG_ROOT_TAU,
        lambda x, s: special.ndtr(xp.log(x) / s),
        lambda x, s: special.ndtr(-xp.log(x) / s),
        lambda q, s: xp.exp(s * special.ndtri(q)),
        is_open=True,
        logcdf=lambda x, s: special.log_ndtr(xp.log(x) / s),
        logsf=lambda x, s: special.log_ndtr(-xp.log(x) / s),
    ),
    "halfnorm": Family(
        "",
        lambda x: _LOG_2 - x * x / 2 - _LOG_ROOT_TAU,
        lambda x: special.erf(x / math.sqrt(2)),
        lambda x: 2 * special.ndtr(-x),
        lambda q: math.sqrt(2) * special.erfinv(q),
    ),
    "truncnorm": Family(
        "a b",
        lambda x, a, b: -x * x / 2 - _LOG_ROOT_TAU - _log_normal_mass(a, b),
        lambda x, a, b: xp.exp(_log_normal_mass(a, x) - _log_normal_mass(a, b)),
        lambda x, a, b: xp.exp(_log_normal_mass(x, b) - _log_normal_mass(a, b)),
        support=lambda a, b: (a, b),
        is_valid=lambda a, b: a < b,
        logcdf=lambda x, a, b: _log_normal_mass(a, x) - _log_normal_mass(a, b),
        logsf=lambda x, a, b: _log_normal_mass(x, b) - _log_normal_mass(a, b),
    ),
    "loguniform": Family(
        "a b",
        lambda x, a, b: -xp.log(x) - xp.log(xp.log(b) - xp.log(a)),
        lambda x, a, b: (xp.log(x) - xp.log(a)) / (xp.log(b) - xp.log(a)),
        lambda x, a, b: (xp.log(b) - xp.log(x)) / (xp.log(b) - xp.log(a)),
        lambda q, a, b: xp.exp(xp.log(a) + q * (xp.log(b) - xp.log(a))),
        support=lambda a, b: (a, b),
        is_valid=lambda a, b: (a > 0) & (b > a),
    ),
    "halfcauchy": Family(
        "",
        lambda x: _LOG_2 - _LOG_PI - xp.log1p(x * x),
        lambda x: 2 / math.pi * xp.arctan(x),
        lambda x: 2 / math.pi * xp.arctan2(1, x),
        lambda q: xp.tan(math.pi / 2 * q),
    ),
    "gamma": Family("a", _gamma_density, lambda x, a: gammainc(a, x), lambda x, a: gammaincc(a, x)),
    "chi2": Family(
        "df",
        lambda x, df: _gamma_density(x / 2, df / 2) - _LOG_2,
        lambda x, df: gammainc(df / 2, x / 2),
        lambda x, df: gammaincc(df / 2, x / 2),
    ),
    "invgamma": Family(
        "a",
        lambda x, a: -(a + 1) * xp.log(x) - gammaln(a) - 1 / x,
        lambda x, a: gammaincc(a, 1 / x),
        lambda x, a: gammainc(a, 1 / x),
        is_open=True,
    ),
    "beta": Family(
        "a b",
        lambda x, a, b: xlog1py(b - 1, -x) + xlogy(a - 1, x) - betaln(a, b),
        lambda x, a, b: special.betainc(a, b, x),
        lambda x, a, b: special.betaincc(a, b, x),
        support=lambda a, b: (0, 1),
    ),
    "f": Family("dfn dfd", _f_density, _f_cdf, lambda x, n, m: _f_cdf(1 / x, m, n)),
    "poisson": Family(
        "mu",
        lambda k, mu: xlogy(k, mu) - gammaln(k + 1) - mu,
        lambda k, mu: gammaincc(k + 1, mu),
        lambda k, mu: gammainc(k + 1, mu),
        is_valid=lambda mu: mu >= 0,
        is_discrete=True,
    ),
    "bernoulli": Family(
        "p",
        lambda k, p: xlogy(k, p) + xlog1py(1 - k, -p),
        lambda k, p: 1 - p,
        lambda k, p: p,
        support=lambda p: (0, 1),
        is_valid=lambda p: (p >= 0) & (p <= 1),
        is_discrete=True,
    ),
    "binom": Family(
        "n p",
        _binomial_mass,
        lambda k, n, p: special.betaincc(k + 1, n - k, p),
        lambda k, n, p: special.betainc(k + 1, n - k, p),
        support=lambda n, p: (0, n),
        is_valid=lambda n, p: (n >= 0) & (n == xp.floor(n)) & (p >= 0) & (p <= 1),
        is_discrete=True,
    ),
    "nbinom": Family(
        "n p",
        lambda k, n, p: gammaln(n + k) - gammaln(k + 1) - gammaln(n) + n * xp.log(p) + xlog1py(k, -p),
        lambda k, n, p: special.betainc(n, k + 1, p),
        lambda k, n, p: special.betaincc(n, k + 1, p),
        is_valid=lambda n, p: (n > 0) & (p > 0) & (p <= 1),
        is_discrete=True,
    ),
    "geom": Family(
        "p",
        lambda k, p: xlog1py(k - 1, -p) + xp.log(p),
        lambda k, p: -xp.expm1(k * xp.log1p(-p)),
        lambda k, p: xp.exp(k * xp.log1p(-p)),
        support=lambda p: (1, math.inf),
        is_valid=lambda p: (p > 0) & (p <= 1),
        is_discrete=True,
        logsf=lambda k, p: k * xp.log1p(-p),
    ),
}
