"""A distribution with SciPy's methods: location and scale, the support, and NaN for bad parameters."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import numpy as np

from lazytensor import numpy as xp
from lazytensor.scipy.arguments import decline
from lazytensor.scipy.families import FAMILIES, Family
from lazytensor.scipy.stand_ins import StandIn, adopts, named, static
from lazytensor.tensor.arguments import tensor
from lazytensor.tensor.tensor import Tensor


def real(value: Any) -> Tensor:
    if (found := tensor(value)).dtype.kind == "c":
        decline("complex numbers")
    return xp.astype(found, np.float64)


class _Parameters:
    """The parameters of one call, as SciPy reads them."""

    def __init__(self, family: Family, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        shapes = family.shapes.split()
        names = [*shapes, "loc", *["scale"] * (not family.is_discrete)]
        if len(args) > len(names) or not set(shapes[len(args) :]) <= set(kwargs) <= set(names[len(args) :]):
            decline("these parameters")
        given = {"loc": 0.0, "scale": 1.0, **dict(zip(names, args, strict=False)), **kwargs}
        self.family, self.shapes = family, [real(given[name]) for name in shapes]
        self.loc, self.scale = real(given["loc"]), real(given["scale"])
        self.low, self.high = family.support(*self.shapes)
        self.is_valid = self.scale > 0
        for holds in [family.is_valid(*self.shapes)] if family.is_valid else [x > 0 for x in self.shapes]:
            self.is_valid = self.is_valid & holds

    def standard(self, x: Any) -> Tensor:
        return (real(x) - self.loc) / self.scale

    def checked(self, found: Any, x: Tensor) -> Tensor:
        return xp.where(self.is_valid & ~xp.isnan(x), found, math.nan)[()]

    def log_density(self, x: Any) -> Tensor:
        z, family = self.standard(x), self.family
        is_inside = (z > self.low) & (z < self.high) if family.is_open else (z >= self.low) & (z <= self.high)
        if family.is_discrete:
            is_inside = is_inside & (z == xp.floor(z))
        found = family.log_density(z, *self.shapes) - xp.log(self.scale)
        return self.checked(xp.where(is_inside, found, -math.inf), z)

    def tail(self, x: Any, upper: bool, logarithm: bool = False) -> Tensor:
        z, family = self.standard(x), self.family
        formula, of_log = (family.sf, family.logsf) if upper else (family.cdf, family.logcdf)
        if logarithm and of_log is None:
            near, other = self.tail(x, upper), self.tail(x, not upper)
            return xp.where(near < 0.5, xp.log(near), xp.log1p(-other))[()]
        z, ends = xp.floor(z) if family.is_discrete else z, (-math.inf, 0.0) if logarithm else (0.0, 1.0)
        is_below = z < self.low if family.is_discrete else z <= self.low
        found = (of_log if logarithm and of_log else formula)(z, *self.shapes)
        return self.checked(
            xp.where(is_below, ends[upper], xp.where(z >= self.high, ends[not upper], found)), z
        )

    def quantile(self, q: Any, upper: bool) -> Tensor:
        if (formula := self.family.isf if upper else self.family.ppf) is None:
            decline("this distribution's quantiles")
        q, ends = real(q), (self.low, self.high)
        z = xp.where(q == 0, ends[upper], xp.where(q == 1, ends[not upper], formula(q, *self.shapes)))
        return self.checked(xp.where((q < 0) | (q > 1), math.nan, z * self.scale + self.loc), q)


@dataclasses.dataclass
class Distribution(StandIn):
    """It is frozen if it has `args` and `kwds`."""

    name: str = static()
    args: tuple[Any, ...] | None = None
    kwds: dict[str, Any] | None = None

    def original(self) -> Any:
        theirs = named(f"scipy.stats.{self.name}")
        return theirs if self.args is None else theirs(*self.args, **self.kwds or {})

    def original_class(self) -> Any:
        return type(named(f"scipy.stats.{self.name}"))

    def _with(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], discrete: bool | None = None
    ) -> _Parameters:
        family = FAMILIES[self.name]
        if discrete not in (None, family.is_discrete) or (self.args is not None and (args or kwargs)):
            decline("this method or these parameters")
        return _Parameters(family, self.args or args, self.kwds or kwargs)

    def __call__(self, *args: Any, **kwargs: Any) -> Distribution:
        self._with(args, kwargs)
        return Distribution(self.name, args, kwargs)

    def logpdf(self, x: Any, *args: Any, **kwargs: Any) -> Tensor:
        return self._with(args, kwargs, False).log_density(x)

    def logpmf(self, k: Any, *args: Any, **kwargs: Any) -> Tensor:
        return self._with(args, kwargs, True).log_density(k)

    def pdf(self, x: Any, *args: Any, **kwargs: Any) -> Tensor:
        return xp.exp(self.logpdf(x, *args, **kwargs))

    def pmf(self, k: Any, *args: Any, **kwargs: Any) -> Tensor:
        return xp.exp(self.logpmf(k, *args, **kwargs))

    def cdf(self, x: Any, *args: Any, **kwargs: Any) -> Tensor:
        return self._with(args, kwargs).tail(x, upper=False)

    def sf(self, x: Any, *args: Any, **kwargs: Any) -> Tensor:
        return self._with(args, kwargs).tail(x, upper=True)

    def logcdf(self, x: Any, *args: Any, **kwargs: Any) -> Tensor:
        return self._with(args, kwargs).tail(x, upper=False, logarithm=True)

    def logsf(self, x: Any, *args: Any, **kwargs: Any) -> Tensor:
        return self._with(args, kwargs).tail(x, upper=True, logarithm=True)

    def ppf(self, q: Any, *args: Any, **kwargs: Any) -> Tensor:
        return self._with(args, kwargs).quantile(q, upper=False)

    def isf(self, q: Any, *args: Any, **kwargs: Any) -> Tensor:
        return self._with(args, kwargs).quantile(q, upper=True)


@adopts("scipy.stats.distributions.rv_frozen")
def _frozen(theirs: Any) -> Distribution | None:
    name = theirs.dist.name
    if name in FAMILIES and type(theirs.dist) is type(named(f"scipy.stats.{name}")):
        return Distribution(name, tuple(theirs.args), dict(theirs.kwds))
    return None
