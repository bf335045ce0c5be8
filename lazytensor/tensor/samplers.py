"""The methods of NumPy's and Python's generators that kernels can draw for, in terms of a few samplers.

Each recipe has its method's parameters. A location and a scale are applied in the graph, so they have
derivatives. It gives None for arguments that are left to a host call.
"""

from __future__ import annotations

import random
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np

from lazytensor.graph import build
from lazytensor.graph.dtypes import FLOAT32, FLOAT64, INT64
from lazytensor.graph.shapes import Shape
from lazytensor.graph.terms import Term, f
from lazytensor.runtime.generators import Form, Sampler
from lazytensor.tensor.tensor import Tensor, node_of

# What a sampler means: `meaning(generator, *parameters, shape)`.
Meaning: TypeAlias = Callable[..., Any]
Recipe: TypeAlias = Callable[..., Term | None]
Total: TypeAlias = Callable[..., Term]  # a recipe that takes any arguments


class Drawing(Protocol):
    shape: Shape  # of the call's result

    def draw(self, sampler: Sampler, meaning: Meaning, *parameters: Term) -> Term: ...

    def check(self, holds: Term, message: str, error: type[Exception] = ValueError) -> None: ...


def real(value: Any) -> Term:
    return Term(node_of(value, FLOAT64))


def change_in(x: Term) -> Term:
    """Zero, with the derivative of `x`."""
    return x - Term(build.apply("stop_gradient", x.node))


def _whole(value: Any) -> Term | None:
    """As an int64, if it fits one."""
    dtype = value.dtype if isinstance(value, Tensor) else np.asarray(value).dtype
    return Term(node_of(value, INT64)) if dtype.kind in "iu" and np.can_cast(dtype, INT64) else None


def _method(name: str, **options: Any) -> Meaning:
    return lambda generator, *arguments: getattr(generator, name)(*arguments, **options)


def _scalar_method(name: str, *arguments: Any) -> Meaning:
    return lambda generator, shape: getattr(generator, name)(*arguments)


def _not_negative(d: Drawing, value: Any, name: str) -> Term:
    x = real(value)
    d.check(~f.signbit(x) | f.isnan(x), f"{name} < 0")
    return x


def _positive(d: Drawing, value: Any, name: str) -> Term:
    x = real(value)
    d.check(~(x <= 0), f"{name} <= 0")
    return x


def _standard(sampler: Sampler, name: str, single: str = "") -> Total:
    def recipe(d: Drawing, size: Any = None, dtype: Any = FLOAT64) -> Term:
        if np.dtype(dtype) == FLOAT32:
            return d.draw(Sampler(Form.SINGLE, single), _method(name, dtype=FLOAT32))
        return d.draw(sampler, _method(name))

    return recipe


def _shifted(standard: Callable[[Drawing], Term]) -> Total:
    def recipe(d: Drawing, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Term:
        return real(loc) + _not_negative(d, scale, "scale") * standard(d)

    return recipe


def _centred(name: str) -> Recipe:
    return _shifted(lambda d: d.draw(Sampler(Form.REAL_OF_2, name), _method(name), real(0.0), real(1.0)))


def _poisson(d: Drawing, lam: Any = 1.0, size: Any = None) -> Term:
    rate = real(lam)
    d.check(rate >= 0, "lam < 0 or lam is NaN")
    d.check(rate <= 2.0**63 - 10 * 2.0**31.5, "lam value too large")
    return d.draw(Sampler(Form.COUNT, "poisson"), _method("poisson"), rate)


def _numpy_recipes(normal: Total, exponential: Total, integers: Recipe) -> dict[str, Recipe]:
    """What a Generator and a RandomState have in common, given where they differ."""
    uniform = _standard(Sampler(Form.UNIFORM), "random", "standard_uniform_f")

    def between(d: Drawing, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Term:
        width = real(high) - real(low)
        d.check(f.isfinite(width), "high - low range exceeds valid bounds", OverflowError)
        if integers is _integers:
            d.check(~f.signbit(width), "high - low < 0")
        return real(low) + width * uniform(d)

    def position(d: Drawing, a: Any, size: Any = None, replace: Any = True, p: Any = None) -> Term | None:
        if replace is not True or 0 in d.shape:
            return None
        if p is None:
            return integers(d, a)
        if d.shape or not isinstance(a, int):
            return None
        given = node_of(p)
        shares, slack = real(p), np.finfo(given.dtype if given.dtype.kind == "f" else FLOAT64).eps ** 0.5
        totals = Term(build.cumulative("add", shares.node, 0))
        d.check(~f.isnan(shares), "probabilities contain NaN")
        d.check(shares >= 0, "probabilities are not non-negative")
        d.check(abs(totals[-1:] - 1) <= float(slack), "probabilities do not sum to 1")
        return (totals / totals[-1:] <= uniform(d)).cast(INT64).reduced("add", -1).reshaped(1)

    recipes: dict[str, Recipe] = {
        "random": uniform,
        "uniform": between,
        "standard_normal": normal,
        "normal": _shifted(normal),
        "lognormal": lambda d, mean=0.0, sigma=1.0, size=None: f.exp(_shifted(normal)(d, mean, sigma)),
        "standard_exponential": exponential,
        "exponential": lambda d, scale=1.0, size=None: _not_negative(d, scale, "scale") * exponential(d),
        "poisson": _poisson,
        "choice": position,
    }
    return recipes | {name: _centred(name) for name in ("laplace", "gumbel", "logistic")}


def _ends(d: Drawing, low: Any, high: Any, endpoint: Any, message: str) -> Sequence[Term] | None:
    """The least and the greatest choice."""
    least, end = map(_whole, (0, low) if high is None else (low, high))
    if least is None or end is None or not isinstance(endpoint, bool):
        return None
    d.check(least <= end if endpoint else least < end, message)
    return least, end if endpoint else end - 1


def _integers(
    d: Drawing, low: Any, high: Any = None, size: Any = None, dtype: Any = INT64, endpoint: Any = False
) -> Term | None:
    if np.dtype(dtype) != INT64 or (ends := _ends(d, low, high, endpoint, "low >= high")) is None:
        return None
    return d.draw(Sampler(Form.BOUNDED, "bounded_uint64"), _method("integers", endpoint=True), *ends)


def _randint(d: Drawing, low: Any, high: Any = None, size: Any = None, dtype: Any = "l") -> Term | None:
    if np.dtype(dtype) != INT64 or (ends := _ends(d, low, high, False, "low >= high")) is None:
        return None
    sampler = Sampler(Form.MASKED, "bounded_uint64")
    return d.draw(sampler, lambda generator, low, most, shape: generator.randint(low, most + 1, shape), *ends)


def _shaped(d: Drawing, name: str, *parameters: Term) -> Term:
    return d.draw(Sampler(Form(len(parameters)), name), _method(name), *parameters)


def _standard_gamma(d: Drawing, shape: Any, size: Any = None) -> Term:
    return _shaped(d, "standard_gamma", _not_negative(d, shape, "shape"))


def _binomial(d: Drawing, n: Any, p: Any, size: Any = None) -> Term | None:
    trials, chance = _whole(n), real(p)
    if trials is None:
        return None
    d.check((trials >= 0) & (trials <= 2**53), "n < 0, or is too large for compiled code")
    d.check((chance >= 0) & (chance <= 1), "p < 0, p > 1 or p is NaN")
    sampler = Sampler(Form.BINOMIAL, "binomial")
    return d.draw(
        sampler, lambda rng, n, *rest: rng.binomial(n.astype(INT64), *rest), trials.cast(FLOAT64), chance
    )


def _geometric(d: Drawing, p: Any, size: Any = None) -> Term:
    chance = real(p)
    d.check((chance > 0) & (chance <= 1), "p <= 0, p > 1 or p contains NaNs")
    return d.draw(Sampler(Form.COUNT, "geometric"), _method("geometric"), chance)


def _triangular(d: Drawing, left: Any, mode: Any, right: Any, size: Any = None) -> Term:
    a, b, c = real(left), real(mode), real(right)
    d.check(~((a > b) | (b > c) | f.equal(a, c)), "left > mode, mode > right or left == right")
    return _shaped(d, "triangular", a, b, c)


GENERATOR: dict[str, Recipe] = {
    **_numpy_recipes(
        _standard(Sampler(Form.REAL, "standard_normal"), "standard_normal", "standard_normal_f"),
        _standard(
            Sampler(Form.REAL, "standard_exponential"), "standard_exponential", "standard_exponential_f"
        ),
        _integers,
    ),
    "integers": _integers,
    "binomial": _binomial,
    "geometric": _geometric,
    "triangular": _triangular,
    "standard_gamma": _standard_gamma,
    "gamma": lambda d, shape, scale=1.0, size=None: (
        _not_negative(d, scale, "scale") * _standard_gamma(d, shape)
    ),
    "rayleigh": lambda d, scale=1.0, size=None: (
        _not_negative(d, scale, "scale") * _shaped(d, "rayleigh", real(1.0))
    ),
    "standard_cauchy": lambda d, size=None: _shaped(d, "standard_cauchy"),
    "beta": lambda d, a, b, size=None: _shaped(d, "beta", _positive(d, a, "a"), _positive(d, b, "b")),
    "chisquare": lambda d, df, size=None: _shaped(d, "chisquare", _positive(d, df, "df")),
    "standard_t": lambda d, df, size=None: _shaped(d, "standard_t", _positive(d, df, "df")),
    "pareto": lambda d, a, size=None: _shaped(d, "pareto", _positive(d, a, "a")),
    "power": lambda d, a, size=None: _shaped(d, "power", _positive(d, a, "a")),
    "weibull": lambda d, a, size=None: _shaped(d, "weibull", _not_negative(d, a, "a")),
    "vonmises": lambda d, mu, kappa, size=None: (
        _shaped(d, "vonmises", real(mu), _not_negative(d, kappa, "kappa")) + change_in(real(mu))
    ),
}

_LEGACY = _numpy_recipes(
    _standard(Sampler(Form.POLAR), "standard_normal"),
    _standard(Sampler(Form.LOGARITHM), "standard_exponential"),
    _randint,
)
RANDOM_STATE: dict[str, Recipe] = {
    **_LEGACY,
    "randint": _randint,
    "random_sample": _LEGACY["random"],
    "rand": lambda d, *shape: _LEGACY["random"](d),
    "randn": lambda d, *shape: _LEGACY["standard_normal"](d),
}


def _python_uniform(d: Drawing) -> Term:
    return d.draw(Sampler(Form.PYTHON_UNIFORM), _scalar_method("random"))


def _python_normal(form: Form, name: str) -> Total:
    def recipe(d: Drawing, mu: Any = 0.0, sigma: Any = 1.0) -> Term:
        return real(mu) + d.draw(Sampler(form), _scalar_method(name, 0.0, 1.0)) * real(sigma)

    return recipe


def _python_between(d: Drawing, low: Any, high: Any, endpoint: bool) -> Term | None:
    if (ends := _ends(d, low, high, endpoint, "empty range for randrange()")) is None:
        return None
    return d.draw(Sampler(Form.PYTHON_BOUNDED), lambda rng, a, b, _: rng.randint(int(a), int(b)), *ends)


_normalvariate = _python_normal(Form.PYTHON_NORMAL, "normalvariate")
PYTHON: dict[str, Recipe] = {
    "random": _python_uniform,
    "uniform": lambda d, a, b: real(a) + (real(b) - real(a)) * _python_uniform(d),
    "gauss": _python_normal(Form.PYTHON_GAUSS, "gauss"),
    "normalvariate": _normalvariate,
    "lognormvariate": lambda d, mu, sigma: f.exp(_normalvariate(d, mu, sigma)),
    "expovariate": lambda d, lambd=1.0: (
        d.draw(Sampler(Form.PYTHON_LOGARITHM), _scalar_method("expovariate", 1.0)) / real(lambd)
    ),
    "randint": lambda d, a, b: _python_between(d, a, b, True),
    "randrange": lambda d, start, stop=None: _python_between(d, start, stop, False),
}

RECIPES: dict[type, dict[str, Recipe]] = {
    np.random.Generator: GENERATOR,
    np.random.RandomState: RANDOM_STATE,
    random.Random: PYTHON,
}
