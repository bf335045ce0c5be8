"""Gamma, Poisson and binomial variates, which are drawn again until every element has been accepted."""

import math
from collections.abc import Callable

from lazytensor.errors import LazyTensorError
from lazytensor.graph import build
from lazytensor.graph.dtypes import BOOL, FLOAT64, INT64
from lazytensor.graph.graph import Graph
from lazytensor.graph.terms import Term, as_node, f
from lazytensor.random.variates import Noise, exponential, normal, open_uniform, uniform
from lazytensor.tensor.streams import KEY

_MOST_ROUNDS = 200  # each rejects under a third
_SMALL_MEAN = 10  # below it, counts come from their distribution function
_MOST_OF_SMALL_MEAN = 48  # the chance of more is below 2**-53


def _settled(step: Callable[..., list[Term]], most: int, state: list[Term], *given: Term) -> Term:
    """The last array of `state`, once `step(number, *state, *given)` has made the first false everywhere."""
    count, carries = build.constant(most, INT64), [build.constant(True), *[x.node for x in state]]
    invariants = [f.stop_gradient(x).node for x in given]
    inputs = [build.placeholder(node.shape, node.dtype) for node in (count, *carries, *invariants)]
    number, _, *arrays = map(Term, inputs)
    state = step(number, *arrays)
    rank = len(state[0].shape)
    goes_on = state[0].reduced("logical_or", *range(-rank, 0)).reshaped(rank) if rank else state[0]
    body = Graph([x.node for x in (goes_on, *state)], inputs)
    loop = build.loop("loop", body, count, carries, invariants=invariants, length=None, stops=True)
    return Term(build.results(loop)[-1])


def _filled(noise: Noise, value: Term | float) -> Term:
    return Term(build.broadcast(f.stop_gradient(Term(as_node(value, FLOAT64))).node, noise.shape))


def _accepted(attempt: Callable[..., tuple[Term, Term]], noise: Noise, *parameters: Term) -> Term:
    """Each element's first candidate to pass. `attempt(noise, *parameters)` gives some, and which fail."""

    def step(number: Term, waiting: Term, found: Term, key: Term, *given: Term) -> list[Term]:
        candidate, fails = attempt(Noise(f.threefry(key, number.cast(KEY)), noise.shape), *given)
        return [waiting & fails, f.where(waiting, candidate, found)]

    state = [_filled(noise, 1).cast(BOOL), _filled(noise, 0)]
    return _settled(step, _MOST_ROUNDS, state, noise.key, *parameters)


def _without_gradient(variate: Term, shape: Term) -> Term:
    """`variate`, whose derivative by `shape` raises: whether a candidate passes has no slope."""
    inputs = [build.placeholder(x.shape, x.dtype) for x in (variate, variate, shape)]
    message = "there is no gradient by the shape of a gamma variate. Pass it through lt.stop_gradient"
    refused = Term(inputs[-1]).required(Term(build.constant(False)), LazyTensorError, message)
    backward = Graph([refused.node], inputs)
    return Term(build.ruled(build.rule("gamma", backward, [variate.node], [shape.node], (), ()))[0])


def _gamma_attempt(noise: Noise, shape: Term) -> tuple[Term, Term]:
    """Marsaglia and Tsang's method, for a shape of 1 or more."""
    first, second = noise.split(2)
    x, d = normal(first), shape - 1 / 3
    t = x / f.sqrt(9 * d)
    growth = t * (3 + t * (3 + t))  # (1 + t)**3 - 1
    fails = (t <= -1) | (-exponential(second) >= 0.5 * x * x + d * (3 * f.log1p(t) - growth))
    return d * (1 + t) * f.square(1 + t), fails


def _gamma_factors(noise: Noise, shape: Term) -> tuple[Term, Term]:
    """One factor, and the logarithm of another that may underflow."""
    first, second = noise.split(2)
    factor = _accepted(_gamma_attempt, first, f.where(shape < 1, shape + 1, shape))
    return _without_gradient(factor, shape), f.where(shape < 1, f.log(open_uniform(second)) / abs(shape), 0)


def gamma(noise: Noise, shape: Term) -> Term:
    factor, exponent = _gamma_factors(noise, shape)
    return factor * f.exp(exponent)


def log_gamma(noise: Noise, shape: Term) -> Term:
    """The logarithm of a gamma variate, for ratios of ones whose shapes are tiny."""
    factor, exponent = _gamma_factors(noise, shape)
    return f.log(factor) + exponent


def _inverted(noise: Noise, first: Term, rise: Term, fall: Term) -> Term:
    """A small count. The chance of 0 is `first`, and each next is `(rise - k fall) / (k + 1)` times it."""

    def step(
        k: Term, was_more: Term, level: Term, chance: Term, count: Term, rise: Term, fall: Term
    ) -> list[Term]:
        is_more = was_more & (level >= chance)
        return [is_more, level - chance, chance * (rise - k * fall) / (k + 1), count + is_more]

    state = [_filled(noise, 1).cast(BOOL), uniform(noise), _filled(noise, first), _filled(noise, 0)]
    return _settled(step, _MOST_OF_SMALL_MEAN, state, rise, fall)


def _hat(noise: Noise, a: Term, b: Term, centre: Term, safe: Term) -> tuple[Term, Term, Term]:
    """Hörmann's transformed rejection: a candidate, a height under its hat, and whether it may fail."""
    u, v = (open_uniform(each) for each in noise.split(2))
    margin = 0.5 - abs(u - 0.5)
    candidate = f.floor((2 * a / margin + b) * (u - 0.5) + centre)
    return candidate, v / (a / f.square(margin) + b), (margin < 0.07) | (v > safe)


def _log_factorial(k: Term) -> Term:
    """Of a whole number, to 1e-10. Stirling's series compiles and runs in a fraction of `gammaln`'s time."""
    z = k + 1
    s = 1 / z
    t = s * s
    series = s * (1 / 12 - t * (1 / 360 - t * (1 / 1260 - t * (1 / 1680))))
    found = (z - 0.5) * f.log(z) - z + (0.5 * math.log(2 * math.pi) + series)
    for small in (4, 3, 2, 1):
        found = f.where(k <= small, math.lgamma(small + 1), found)
    return found


def _poisson_attempt(noise: Noise, mean: Term) -> tuple[Term, Term]:
    b = 0.931 + 2.53 * f.sqrt(mean)
    k, height, may_fail = _hat(noise, 0.02483 * b - 0.059, b, mean + 0.43, 0.9277 - 3.6224 / (b - 2))
    chance = k * f.log(mean) - mean - _log_factorial(k)
    return k, may_fail & ((k < 0) | (f.log(height * (1.1239 + 1.1328 / (b - 3.4))) > chance))


def poisson(noise: Noise, mean: Term) -> Term:
    first, second = noise.split(2)
    small = f.where(mean < _SMALL_MEAN, mean, 0)
    few = _inverted(first, f.exp(-small), small, 0 * small)
    many = _accepted(_poisson_attempt, second, f.maximum(mean, _SMALL_MEAN))
    return f.where(mean < _SMALL_MEAN, few, many).cast(INT64)


def _binomial_attempt(noise: Noise, n: Term, p: Term) -> tuple[Term, Term]:
    deviation, mode = f.sqrt(n * p * (1 - p)), f.floor((n + 1) * p)
    b = 1.15 + 2.53 * deviation
    k, height, may_fail = _hat(noise, 0.0248 * b + 0.01 * p - 0.0873, b, n * p + 0.5, 0.92 - 4.2 / b)
    orders = _log_factorial(mode) - _log_factorial(k) + (_log_factorial(n - mode) - _log_factorial(n - k))
    is_over = f.log(height * (2.83 + 5.1 / b) * deviation) > orders + (k - mode) * f.logit(p)
    return k, may_fail & ((k < 0) | (k > n) | is_over)


def binomial(noise: Noise, n: Term, p: Term) -> Term:
    """It counts the rarer outcome."""
    first, second = noise.split(2)
    rare = f.minimum(p, 1 - p)
    odds, is_few = rare / (1 - rare), n * rare < _SMALL_MEAN
    # Where a method is not used, any parameters will do that end its loop.
    few = _inverted(first, f.where(is_few, f.exp(n * f.log1p(-rare)), 1), n * odds, odds)
    many = _accepted(_binomial_attempt, second, f.where(is_few, 100, n), f.where(is_few, 0.5, rare))
    count = f.where(is_few, f.minimum(few, n), many)
    return f.where(p > 0.5, n - count, count).cast(INT64)
