"""`scipy.stats`: its distributions, and the summaries of samples."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from lazytensor import numpy as xp
from lazytensor.numpy.checks import required
from lazytensor.scipy import summaries
from lazytensor.scipy.arguments import decline, only
from lazytensor.scipy.distributions import Distribution, real
from lazytensor.scipy.families import FAMILIES
from lazytensor.scipy.linalg import cholesky, solve_triangular
from lazytensor.scipy.stand_ins import StandIn, adopts, named
from lazytensor.tensor.tensor import Tensor

__all__ = [*FAMILIES, *summaries.__all__, "multivariate_normal"]

globals().update({name: getattr(summaries, name) for name in summaries.__all__})
globals().update({name: Distribution(name) for name in FAMILIES})


@dataclasses.dataclass
class FrozenNormal(StandIn):
    mean: Any
    cov: Any

    def original(self) -> Any:
        return named("scipy.stats.multivariate_normal")(self.mean, self.cov)

    def original_class(self) -> Any:
        return type(named("scipy.stats.multivariate_normal"))

    def logpdf(self, x: Any) -> Tensor:
        n, points = len(self.mean), real(x)
        if points.ndim < 2:
            points = points.reshape(-1, 1) if n == 1 else points.reshape(1, -1)
        root, offsets = cholesky(self.cov, lower=True), points - self.mean
        # SciPy takes an eigenvalue below 1e6 epsilons of the largest for zero. A pivot is at least the least.
        pivots = xp.diagonal(root)
        is_regular = xp.min(pivots) ** 2 > 1e6 * np.finfo(float).eps * xp.max(xp.diagonal(self.cov))
        pivots = required(
            pivots, is_regular, LinAlgError, "the covariance must be symmetric positive definite"
        )
        whitened = offsets @ solve_triangular(root, xp.eye(n), lower=True, check_finite=False).T
        distances = xp.sum(whitened**2, axis=-1)
        return xp.squeeze(-0.5 * (n * math.log(math.tau) + distances) - xp.sum(xp.log(pivots)))[()]

    def pdf(self, x: Any) -> Tensor:
        return xp.exp(self.logpdf(x))


@dataclasses.dataclass
class MultivariateNormal(StandIn):
    def original(self) -> Any:
        return named("scipy.stats.multivariate_normal")

    def __call__(self, mean: Any = None, cov: Any = 1, allow_singular: bool = False) -> FrozenNormal:
        only("allow_singular", allow_singular, False)
        if isinstance(cov, named("scipy.stats.Covariance")):
            decline("a Covariance object")
        cov = real(1 if cov is None else cov)
        mean = xp.zeros(len(cov) if cov.ndim == 2 else 1) if mean is None else xp.atleast_1d(real(mean))
        n = mean.size
        cov = cov * xp.eye(n) if cov.ndim == 0 else xp.diag(cov) if cov.ndim == 1 else cov
        if mean.shape != (n,) or cov.shape != (n, n):
            decline("these shapes")
        return FrozenNormal(mean, cov)

    def logpdf(self, x: Any, mean: Any = None, cov: Any = 1, allow_singular: bool = False) -> Tensor:
        return self(mean, cov, allow_singular).logpdf(x)

    def pdf(self, x: Any, mean: Any = None, cov: Any = 1, allow_singular: bool = False) -> Tensor:
        return self(mean, cov, allow_singular).pdf(x)


multivariate_normal = MultivariateNormal()


@adopts("scipy.stats._multivariate.multivariate_normal_frozen")
def _frozen(theirs: Any) -> FrozenNormal | None:
    return None if theirs.allow_singular else FrozenNormal(theirs.mean, theirs.cov)
