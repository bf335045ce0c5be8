"""The Generator's methods for distributions with parameters."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from lazytensor import linalg
from lazytensor.errors import user_line
from lazytensor.graph import build
from lazytensor.graph.dtypes import FLOAT64, INT64
from lazytensor.graph.graph import Graph
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import element_count
from lazytensor.graph.terms import Term, f
from lazytensor.random.draw import Draw, parameter, real
from lazytensor.random.rejection import binomial, gamma, log_gamma, poisson
from lazytensor.random.variates import Noise, exponential, normal, open_uniform
from lazytensor.tensor.streams import RandomSource
from lazytensor.tensor.tensor import Tensor, node_of

_MOST_MEAN = 2**63 - 10 * 2**31.5  # whose counts still fit in int64

_MOST_IN_A_LOOP = 64  # counts that a round of a multinomial halves


class Distributions(RandomSource):
    """Gradients reach the parameters of the float distributions, but for the shapes of the gamma family."""

    __slots__ = ()

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Tensor:
        """Normal floats with mean `loc` and standard deviation `scale`."""
        return self._placed(normal, loc, scale, size)

    def lognormal(self, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Tensor:
        """The exponential of `normal(mean, sigma)`."""
        draw = Draw(self._stream, size, mean, sigma).not_negative(sigma=sigma)
        return draw.of(lambda noise, mean, sigma: f.exp(mean + sigma * normal(noise)))

    def exponential(self, scale: Any = 1.0, size: Any = None) -> Tensor:
        """Exponential floats with mean `scale`."""
        return self._placed(exponential, 0.0, scale, size)

    def laplace(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Tensor:
        """Floats on either side of `loc`, at an exponential distance with mean `scale`."""

        def standard(noise: Noise) -> Term:
            u = 2 * open_uniform(noise) - 1
            return f.copysign(f.log1p(-abs(u)), u)

        return self._placed(standard, loc, scale, size)

    def logistic(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Tensor:
        """Floats whose distribution function is the sigmoid of `(x - loc) / scale`."""
        return self._placed(lambda noise: f.logit(open_uniform(noise)), loc, scale, size)

    def gumbel(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Tensor:
        """Floats from the distribution of maxima, with its peak at `loc`."""
        return self._placed(lambda noise: -f.log(-f.log(open_uniform(noise))), loc, scale, size)

    def rayleigh(self, scale: Any = 1.0, size: Any = None) -> Tensor:
        """The lengths of plane vectors whose elements are `normal(0, scale)`."""
        return self._placed(lambda noise: f.sqrt(2 * exponential(noise)), 0.0, scale, size)

    def _placed(self, standard: Callable[[Noise], Term], loc: Any, scale: Any, size: Any) -> Tensor:
        draw = Draw(self._stream, size, loc, scale).not_negative(scale=scale)
        return draw.of(lambda noise, loc, scale: loc + scale * standard(noise))

    def standard_cauchy(self, size: Any = None) -> Tensor:
        """The tangents of evenly spread angles."""
        return Draw(self._stream, size).of(lambda noise: f.tan(math.pi * (open_uniform(noise) - 0.5)))

    def weibull(self, a: Any, size: Any = None) -> Tensor:
        """Exponential floats to the power `1 / a`."""
        draw = Draw(self._stream, size, a).not_negative(a=a)
        return draw.of(lambda noise, a: f.where(f.equal(a, 0), 0, f.pow(exponential(noise), 1 / a)))

    def pareto(self, a: Any, size: Any = None) -> Tensor:
        """Floats that exceed `x` with chance `(1 + x) ** -a`."""
        return Draw(self._stream, size, a).positive(a=a).of(lambda noise, a: f.expm1(exponential(noise) / a))

    def power(self, a: Any, size: Any = None) -> Tensor:
        """Floats in [0, 1] with density `a * x ** (a - 1)`."""
        return Draw(self._stream, size, a).positive(a=a).of(lambda noise, a: f.exp(-exponential(noise) / a))

    def triangular(self, left: Any, mode: Any, right: Any, size: Any = None) -> Tensor:
        """Floats whose density rises in a straight line from `left` to `mode`, and falls to `right`."""

        def variate(noise: Noise, left: Term, mode: Term, right: Term) -> Term:
            u, base = open_uniform(noise), right - left
            rising, falling = f.sqrt(u * base * (mode - left)), f.sqrt((1 - u) * base * (right - mode))
            return f.where(u * base <= mode - left, left + rising, right - falling)

        draw = Draw(self._stream, size, left, mode, right)
        message = "triangular needs left <= mode <= right, and left < right"
        draw.require(lambda a, b, c: ~((a > b) | (b > c) | (a == c)), [left, mode, right], message)
        return draw.of(variate)

    def gamma(self, shape: Any, scale: Any = 1.0, size: Any = None) -> Tensor:
        """Gamma floats with mean `shape * scale`."""
        draw = Draw(self._stream, size, shape, scale).not_negative(shape=shape, scale=scale)
        return draw.of(lambda noise, shape, scale: scale * gamma(noise, shape))

    def chisquare(self, df: Any, size: Any = None) -> Tensor:
        """The sums of `df` squares of normal floats."""
        return Draw(self._stream, size, df).positive(df=df).of(lambda noise, df: 2 * gamma(noise, df / 2))

    def standard_t(self, df: Any, size: Any = None) -> Tensor:
        """Floats from Student's distribution with `df` degrees of freedom."""

        def variate(noise: Noise, df: Term) -> Term:
            above, below = noise.split(2)
            return normal(above) * f.sqrt(df / 2 / gamma(below, df / 2))

        return Draw(self._stream, size, df).positive(df=df).of(variate)

    def beta(self, a: Any, b: Any, size: Any = None) -> Tensor:
        """Floats in [0, 1] with a density in proportion to `x ** (a - 1) * (1 - x) ** (b - 1)`."""
        draw = Draw(self._stream, size, a, b).positive(a=a, b=b)
        return draw.of(lambda noise, a, b: f.sigmoid(_log_of_gamma_ratio(noise, a, b)))

    def f(self, dfnum: Any, dfden: Any, size: Any = None) -> Tensor:
        """The ratios of two `chisquare` floats, each over its degrees of freedom."""
        draw = Draw(self._stream, size, dfnum, dfden).positive(dfnum=dfnum, dfden=dfden)
        return draw.of(lambda noise, a, b: f.exp(_log_of_gamma_ratio(noise, a / 2, b / 2)) * (b / a))

    def dirichlet(self, alpha: Any, size: Any = None) -> Tensor:
        """Shares that sum to 1 along a last axis, with means in proportion to the vector `alpha`."""
        weights = real(alpha)
        if len(weights.shape) != 1:
            raise ValueError(f"{user_line()}: alpha must be a vector, but has shape {weights.shape}")
        draw = Draw(self._stream, size).not_negative(alpha=alpha)
        logs = log_gamma(Noise(draw.key(weights.node), draw.shape + weights.shape), weights)
        shares = f.exp(logs - logs.reduced("maximum", -1))
        return Tensor((shares / shares.reduced("add", -1)).node)

    def multivariate_normal(
        self,
        mean: Any,
        cov: Any,
        size: Any = None,
        check_valid: str = "warn",
        tol: float = 1e-8,
        *,
        method: str = "svd",
    ) -> Tensor:
        """Normal vectors along a last axis. The `method` "cholesky" is the fastest, and has every gradient.

        A Tensor `cov` that is not positive semidefinite cannot warn when it is computed, so it raises.
        """
        centre, spread = Tensor(real(mean).node), Tensor(real(cov).node)
        if centre.ndim != 1 or spread.shape != centre.shape * 2:
            raise ValueError(
                f"{user_line()}: mean and cov must have shapes (n,) and (n, n), not {centre.shape} and "
                f"{spread.shape}"
            )
        if method not in ("svd", "eigh", "cholesky") or check_valid not in ("warn", "raise", "ignore"):
            raise ValueError(
                f"{user_line()}: method must be 'svd', 'eigh' or 'cholesky', and check_valid 'warn', 'raise' "
                f"or 'ignore', not {method!r} and {check_valid!r}"
            )
        draw = Draw(self._stream, size)
        if method == "cholesky":
            root = linalg.cholesky(spread)
        else:
            values, vectors = linalg.eigh(spread)
            root = vectors * abs(values) ** 0.5
            _check_covariance(draw, cov, spread, values, check_valid, tol)
        noise = Noise(draw.key(node_of(centre), node_of(spread)), draw.shape + centre.shape)
        return centre + Tensor(normal(noise).node) @ root.T

    def geometric(self, p: Any, size: Any = None) -> Tensor:
        """How many trials it takes until one succeeds, when each does with chance `p`."""

        def variate(noise: Noise, p: Term) -> Term:
            failures = f.floor(exponential(noise) / -f.log1p(-p))
            return f.where(failures < 2.0**63, failures.cast(INT64) + 1, 2**63 - 1)

        return Draw(self._stream, size, p).positive(p=p).chances(p=p).of(variate)

    def poisson(self, lam: Any = 1.0, size: Any = None) -> Tensor:
        """Counts of independent events, with mean `lam`."""
        draw = Draw(self._stream, size, lam)
        draw.require(lambda x: (x >= 0) & (x <= _MOST_MEAN), [lam], "lam is negative, too large or NaN")
        return draw.of(poisson)

    def binomial(self, n: Any, p: Any, size: Any = None) -> Tensor:
        """How many of `n` trials succeed, when each does with chance `p`."""
        draw = Draw(self._stream, size, n, p).chances(p=p)
        _check_trials(draw, n)
        return draw.of(lambda noise, n, p: binomial(noise, f.floor(n), p))

    def negative_binomial(self, n: Any, p: Any, size: Any = None) -> Tensor:
        """How many trials fail before `n` have succeeded, when each does with chance `p`."""

        def variate(noise: Noise, n: Term, p: Term) -> Term:
            first, second = noise.split(2)
            return poisson(second, gamma(first, n) * (1 - p) / p)

        draw = Draw(self._stream, size, n, p).positive(n=n, p=p).chances(p=p)
        message = "n is too large or NaN, or p too small"
        draw.require(lambda n, p: (1 - p) / p * (n + 10 * n**0.5) <= _MOST_MEAN, [n, p], message)
        return draw.of(variate)

    def multinomial(self, n: Any, pvals: Any, size: Any = None) -> Tensor:
        """How many of `n` trials have each outcome, along a last axis. The last has what chance is left."""
        chances = real(pvals)
        if not chances.shape or chances.shape[-1] == 0:
            raise ValueError(f"{user_line()}: pvals needs a last axis of outcomes, not shape {chances.shape}")
        draw = Draw(self._stream, size, n, Tensor(chances[:1].reshaped(1).node))
        _check_trials(draw, n)
        draw.chances(pvals=pvals)
        message = "sum(pvals[:-1]) > 1.0"
        draw.require(lambda x: x[..., :-1].sum(-1, dtype=FLOAT64) <= 1 + 1e-12, [pvals], message)
        noise = Noise(draw.key(chances.node), draw.shape)
        return Tensor(_dealt(noise, f.floor(real(n)), chances).node)


def _check_trials(draw: Draw, n: Any) -> None:
    draw.require(lambda x: x >= 0, [n], "n < 0 or n is NaN")
    draw.require(lambda x: x < 2.0**63, [n], "n is too large for int64", OverflowError)


def _log_of_gamma_ratio(noise: Noise, a: Term, b: Term) -> Term:
    above, below = noise.split(2)
    return log_gamma(above, a) - log_gamma(below, b)


def _check_covariance(draw: Draw, cov: Any, spread: Tensor, values: Tensor, policy: str, tol: float) -> None:
    def is_valid(matrix: Any, values: Any) -> Any:
        return (values >= -tol * (1 + abs(matrix).max())) & np.isclose(matrix, matrix.T, tol, tol)

    message = "the covariance is not symmetric and positive semidefinite"
    if policy == "ignore" or 0 in spread.shape:
        return
    if isinstance(parameter(cov), Tensor):
        draw.require(is_valid, [spread, values], message)
    elif not is_valid(np.asarray(cov, FLOAT64), np.linalg.eigvalsh(np.asarray(cov, FLOAT64))).all():
        if policy == "raise":
            raise ValueError(f"{user_line()}: {message}")
        warnings.warn(message, RuntimeWarning, stacklevel=3)


def _dealt(noise: Noise, n: Term, chances: Term) -> Term:
    """Multinomial counts. Each round deals the trials of every run of outcomes between its two halves."""
    outcomes, last = int(chances.shape[-1]), len(chances.shape) - 1
    rounds = (outcomes - 1).bit_length()
    rest = f.maximum(1 - chances[:-1].reduced("add", -1), 0)
    padded = Term(
        build.pad(build.concat([chances[:-1].node, rest.node], last), last, 0, 2**rounds - outcomes)
    )
    shares = []
    for level in range(rounds):
        halves = padded.reshaped(1, 2**level, 2, 2 ** (rounds - level - 1)).reduced("add", -1)
        both = halves.reduced("add", -2).reshaped(2)
        shares.append(f.where(both > 0, halves[:1, :].reshaped(2) / both, 1))
    counts = Term(build.broadcast(n.cast(INT64).node, noise.shape)).column
    if not all(isinstance(size, int) for size in noise.shape):
        for share, (key, _) in zip(shares, noise.split(rounds), strict=True):
            counts = _halved(key, counts, share)
        return counts[:outcomes]
    # As vectors, rounds share their kernels. Each short one would still have its own, so those go in a loop.
    shares = [_flat(Term(build.broadcast(x.node, (*noise.shape, x.shape[-1])))) for x in shares]
    short = [share for share in shares if 0 < int(share.shape[0]) <= _MOST_IN_A_LOOP]
    looped = len(short) if len(short) > 1 else 0
    counts = _halved_in_a_loop(noise.key, _flat(counts), short) if looped else _flat(counts)
    for share, (key, _) in zip(shares[looped:], noise.split(rounds)[looped:], strict=True):
        counts = _halved(key, counts, share)
    counts = counts.reshaped(1, *noise.shape, 2**rounds)
    return counts[:outcomes]


def _flat(x: Term) -> Term:
    return Term(build.reshape(x.node, (element_count(x.shape),)))


def _halved(key: Term, counts: Term, share: Term) -> Term:
    """Each count along the last axis as two, of which the first has each trial with the chance `share`."""
    first = binomial(Noise(key, counts.shape), counts.cast(FLOAT64), share)
    pairs = build.concat([first.column.node, (counts - first).column.node], len(counts.shape))
    return Term(pairs).reshaped(2, 2 * int(counts.shape[-1]))


def _halved_in_a_loop(key: Term, counts: Term, shares: list[Term]) -> Term:
    """A vector, halved by each of `shares` in turn. Zeros after its end give the steps one shape."""
    width = int(shares[-1].shape[0])

    def widened(x: Term, size: int) -> Node:
        return build.pad(f.stop_gradient(x).node, 0, 0, size - int(x.shape[0]))

    steps, start = build.constant(len(shares), INT64), widened(counts, 2 * width)
    rows = build.reshape(build.concat([widened(x, width) for x in shares], 0), (len(shares), width))
    inputs = [build.placeholder(x.shape, x.dtype) for x in (steps, start, shares[-1], key)]
    level, current, share, own_key = map(Term, inputs)
    body = Graph([_halved(f.threefry(own_key, level.cast(key.dtype)), current[:width], share).node], inputs)
    loop = build.loop("loop", body, steps, [start], [rows], [key.node], length=len(shares))
    return Term(build.results(loop)[0])
