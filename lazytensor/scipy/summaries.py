"""`scipy.stats`: moments, t tests, correlation and regression. A sample's length may depend on data."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from lazytensor import numpy as xp
from lazytensor import special
from lazytensor.functional.derive import stop_gradient
from lazytensor.graph.shapes import may_agree
from lazytensor.numpy.checks import required
from lazytensor.scipy.arguments import decline, only, whole
from lazytensor.scipy.distributions import Distribution
from lazytensor.scipy.stand_ins import StandIn, named, static
from lazytensor.tensor.arguments import one_axis, tensor
from lazytensor.tensor.tensor import Tensor, size_value

__all__ = [
    "entropy",
    "kurtosis",
    "linregress",
    "pearsonr",
    "sem",
    "skew",
    "ttest_1samp",
    "ttest_ind",
    "ttest_rel",
    "zscore",
]

_EPSILON = float(np.finfo(float).eps)


@dataclasses.dataclass
class Outcome(StandIn):
    """A test's result. SciPy's own is made by running its test on the `samples`."""

    samples: tuple[Any, ...]
    items: tuple[Any, ...]
    named_items: dict[str, Any]
    test: str = static()
    options: tuple[tuple[str, Any], ...] = static()

    def original(self) -> Any:
        return named(f"scipy.stats.{self.test}")(*self.samples, **dict(self.options))

    def original_class(self) -> Any:
        return type(named(f"scipy.stats.{self.test}")([0, 1, 3], 0 if "1samp" in self.test else [2, 0, 1]))

    def __getattr__(self, name: str) -> Any:
        found = vars(self).get("named_items", {})
        if name == "df" and name in found:  # which SciPy makes NaN, as an integer cannot be
            has_nan = xp.any(xp.stack([xp.any(xp.isnan(x)) for x in self.samples]))
            return required(tensor(found[name]), ~has_nan, ValueError, "a sample with NaN has no df")[()]
        return found[name] if name in found else super().__getattr__(name)  # type: ignore[misc]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.items)

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, key: Any) -> Any:
        return self.items[key]


def _sample(a: Any, axis: Any = 0) -> tuple[Tensor, Any]:
    """A copy with the observations along its first axis, and how many those are."""
    x = tensor(a)
    if not x.ndim or 0 in x.shape or not (x.dtype == np.float64 or x.dtype.kind in "iu"):
        decline(f"a sample of {x.dtype} and shape {x.shape}")
    x = x.ravel() if axis is None else xp.moveaxis(x, one_axis(whole(axis), x.ndim), 0)
    return xp.astype(x, float).copy(), size_value(x.shape[0])


def _pair(a: Any, b: Any, axis: Any = 0, *, is_paired: bool = True) -> tuple[Tensor, Tensor, Any, Any]:
    (x, m), (y, n) = _sample(a, axis), _sample(b, axis)
    if x.shape[1:] != y.shape[1:] or (is_paired and not may_agree(x.shape[0], y.shape[0])):
        decline("samples of different shapes")
    return x, y, m, n


def _variance(x: Tensor, count: Any, lost: Any = 0) -> Tensor:
    return xp.sum((x - x.mean(0)) ** 2, 0) / xp.maximum(count - lost, 0)


def _moment(a: Any, axis: Any, order: int) -> tuple[Tensor, Tensor]:
    """The standardised moment, which is NaN where the spread is only rounding error, and the count."""
    x, count = _sample(a, axis)
    mean, spread = x.mean(0), _variance(x, count)
    found = ((x - mean) ** order).mean(0) / spread ** (order / 2)
    return xp.where(spread <= (_EPSILON * mean) ** 2, np.nan, found), xp.astype(tensor(count), float)


def skew(a: Any, axis: Any = 0, bias: bool = True) -> Tensor:
    found, n = _moment(a, axis, 3)
    return (found if bias else xp.where(n > 2, xp.sqrt((n - 1) * n) / (n - 2) * found, found))[()]


def kurtosis(a: Any, axis: Any = 0, fisher: bool = True, bias: bool = True) -> Tensor:
    found, n = _moment(a, axis, 4)
    if not bias:
        found = xp.where(n > 3, ((n * n - 1) * found - 3 * (n - 1) ** 2) / ((n - 2) * (n - 3)) + 3, found)
    return (found - 3 if fisher else found)[()]


def sem(a: Any, axis: Any = 0, ddof: Any = 1) -> Tensor:
    x, count = _sample(a, axis)
    return xp.sqrt(_variance(x, count, ddof) / count)


def zscore(a: Any, axis: Any = 0, ddof: Any = 0) -> Tensor:
    x, count = _sample(a, axis)
    mean, spread = x.mean(0), xp.sqrt(_variance(x, count, ddof))
    found = xp.where(spread <= abs(_EPSILON * mean), np.nan, (x - mean) / spread)
    return found.reshape(tensor(a).shape) if axis is None else xp.moveaxis(found, 0, whole(axis))


def entropy(pk: Any, qk: Any = None, base: Any = None, axis: Any = 0) -> Tensor:
    p, q, _, _ = _pair(pk, pk if qk is None else qk, axis)
    p, q = p / p.sum(0), q / q.sum(0)
    found = xp.sum(special.entr(p) if qk is None else special.rel_entr(p, q), 0)
    if base is None:
        return found
    message = "`base` must be a positive number or `None`."
    return found / xp.log(required(tensor(base), ~(tensor(base) <= 0), ValueError, message))


def _p_value(t: Tensor, freedom: Any, alternative: str) -> Tensor:
    only("alternative", alternative, "two-sided", "less", "greater")
    if alternative == "two-sided":
        return 2 * Distribution("t").sf(abs(t), freedom)
    return Distribution("t").sf(t if alternative == "greater" else -t, freedom)


def _t_test(test: str, samples: tuple[Any, ...], t: Tensor, freedom: Any, **options: Any) -> Outcome:
    p = _p_value(t, freedom, options["alternative"])
    fields = {"statistic": t, "pvalue": p, "df": xp.broadcast_to(tensor(freedom), t.shape)[()]}
    return Outcome(samples, (t, p), fields, test, tuple(options.items()))


def ttest_1samp(a: Any, popmean: Any, axis: Any = 0, *, alternative: str = "two-sided") -> Outcome:
    (x, n), centre = _sample(a, axis), tensor(popmean).copy()
    if centre.ndim:
        decline("an array of means")
    t = (x.mean(0) - centre) / sem(x)
    return _t_test("ttest_1samp", (x, centre), t, n - 1, alternative=alternative)


def ttest_rel(a: Any, b: Any, axis: Any = 0, *, alternative: str = "two-sided") -> Outcome:
    x, y, n, _ = _pair(a, b, axis)
    return _t_test("ttest_rel", (x, y), (x - y).mean(0) / sem(x - y), n - 1, alternative=alternative)


def ttest_ind(
    a: Any, b: Any, *, axis: Any = 0, equal_var: bool = True, alternative: str = "two-sided"
) -> Outcome:
    only("equal_var", equal_var, True, False)
    x, y, m, n = _pair(a, b, axis, is_paired=False)
    m, n = (xp.astype(tensor(count), float) for count in (m, n))
    if equal_var:
        freedom = m + n - 2
        noise = (_variance(x, m) * m + _variance(y, n) * n) / freedom * (1 / m + 1 / n)
    else:
        u, v = _variance(x, m, 1) / m, _variance(y, n, 1) / n
        noise, freedom = u + v, (u + v) ** 2 / (u**2 / (m - 1) + v**2 / (n - 1))
        freedom = xp.where(xp.isnan(freedom), 1.0, freedom)
    t = (x.mean(0) - y.mean(0)) / xp.sqrt(noise)
    return _t_test("ttest_ind", (x, y), t, freedom, equal_var=equal_var, alternative=alternative)


def _correlation(x: Tensor, y: Tensor, n: Any, alternative: str) -> tuple[Tensor, Tensor]:
    if x.ndim != 1 or (isinstance(n, int) and n < 3):
        decline("samples that are not vectors of three or more")
    # Scaled, so that no square overflows or vanishes.
    u, v = (w / stop_gradient(xp.max(abs(w), initial=0)) for w in (x - x.mean(), y - y.mean()))
    r = xp.clip(u @ v / (xp.sqrt(u @ u) * xp.sqrt(v @ v)), -1, 1)
    return r, _p_value(r * xp.sqrt((n - 2) / ((1 - r) * (1 + r))), n - 2, alternative)


def _is_level(x: Tensor) -> Tensor:
    return xp.equal(xp.max(x, initial=-np.inf), xp.min(x, initial=np.inf))


def pearsonr(x: Any, y: Any, *, alternative: str = "two-sided") -> Outcome:
    x, y, n, _ = _pair(x, y)
    r, p = _correlation(x, y, n, alternative)
    r = required(r, n >= 2, ValueError, "`x` and `y` must have length at least 2.")
    r, p = xp.where(n == 2, xp.round(r), r), xp.where(n == 2, 1 + 0 * r, p)
    r, p = (xp.where(_is_level(x) | _is_level(y), np.nan, each)[()] for each in (r, p))
    fields = {"statistic": r, "correlation": r, "pvalue": p}
    return Outcome((x, y), (r, p), fields, "pearsonr", (("alternative", alternative),))


def linregress(x: Any, y: Any, alternative: str = "two-sided") -> Outcome:
    x, y, n, _ = _pair(x, y)
    r, p = _correlation(x, y, n, alternative)
    message = "Cannot calculate a linear regression if all x values are identical"
    spread = required(_variance(x, n), ~_is_level(x) | (n < 2), ValueError, message)
    slope = ((x - x.mean()) * (y - y.mean())).mean() / spread
    error = xp.where(n == 2, 0.0, xp.sqrt((1 - r**2) * _variance(y, n) / spread / (n - 2)))[()]
    p = xp.where(n == 2, 1.0 * _is_level(y), p)[()]
    items = slope, y.mean() - slope * x.mean(), r, p, error
    fields = dict(zip(("slope", "intercept", "rvalue", "pvalue", "stderr"), items, strict=True))
    fields["intercept_stderr"] = error * xp.sqrt(spread + x.mean() ** 2)
    return Outcome((x, y), items, fields, "linregress", (("alternative", alternative),))
