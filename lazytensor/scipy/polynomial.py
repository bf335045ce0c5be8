"""`numpy.polynomial`: power, Chebyshev and Legendre series, whose lowest degree comes first."""

from __future__ import annotations

import dataclasses
import importlib
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from lazytensor import numpy as xp
from lazytensor.scipy.arguments import decline
from lazytensor.scipy.stand_ins import StandIn, adopts, static
from lazytensor.tensor.arguments import tensor as as_array
from lazytensor.tensor.tensor import Tensor

__all__ = [
    "Chebyshev", "Legendre", "Polynomial", "chebder", "chebval", "chebvander", "legder", "legval",
    "legvander", "polyder", "polyval", "polyvander",
]  # fmt: skip


def _inexact(c: Any) -> Tensor:
    found: Tensor = xp.atleast_1d(as_array(c))
    return found if found.dtype.kind in "fc" else xp.astype(found, np.float64)


@dataclasses.dataclass(frozen=True)
class Basis:
    """Polynomial k + 1 is `a * x` times polynomial k, less `b` times the one before, for `a, b = step(k)`."""

    name: str
    prefix: str
    step: Callable[[int], tuple[float, float]]

    def val(self, x: Any, c: Any, tensor: bool = True) -> Tensor:
        """Clenshaw's recurrence."""
        c, x = _inexact(c), as_array(x) if isinstance(x, list | tuple | np.ndarray) else x
        if not len(c) or isinstance(x, StandIn):
            decline("no coefficients, or a series of a series")
        if tensor:
            c = c.reshape(c.shape + (1,) * np.ndim(x))
        last, before = c[-1] + x * 0, None
        for k in reversed(range(len(c) - 1)):
            b = self.step(k + 1)[1]
            rest = c[k] - b * before if b and before is not None else c[k]
            last, before = rest + last * (self.step(k)[0] * x), last
        return xp.positive(last)

    def vander(self, x: Any, deg: int) -> Tensor:
        if operator.index(deg) < 0:
            decline("a negative degree")
        x = _inexact(x)
        columns = [x * 0 + 1]
        for k in range(deg):
            a, b = self.step(k)
            columns.append(a * x * columns[k] - b * columns[k - 1] if b else x * columns[k])
        return xp.stack(columns, axis=-1)

    def der(self, c: Any, m: int = 1, scl: Any = 1, axis: int = 0) -> Tensor:
        """This is linear in the coefficients, so NumPy gives its matrix."""
        c = xp.moveaxis(_inexact(c), axis, 0)
        module = importlib.import_module(f"numpy.polynomial.{self.name.lower()}")
        matrix = getattr(module, f"{self.prefix}der")(np.eye(len(c), dtype=c.dtype), m)
        return xp.moveaxis(xp.tensordot(matrix, c, 1) * scl**m, 0, axis)

    def series(self, coef: Any, domain: Any = None, window: Any = None) -> Series:
        ends = [_inexact([-1.0, 1.0] if pair is None else pair) for pair in (domain, window)]
        if (c := _inexact(coef)).ndim != 1 or not len(c) or any(pair.shape != (2,) for pair in ends):
            decline("these shapes")
        return Series(c.copy(), ends[0], ends[1], self)


@dataclasses.dataclass
class Series(StandIn):
    coef: Any
    domain: Any
    window: Any
    basis: Basis = static()

    def original(self) -> Any:
        return getattr(np.polynomial, self.basis.name)(self.coef, self.domain, self.window)

    def original_class(self) -> Any:
        return getattr(np.polynomial, self.basis.name)

    def mapparms(self) -> tuple[Tensor, Tensor]:
        old, new = as_array(self.domain), as_array(self.window)
        return (old[1] * new[0] - old[0] * new[1]) / (old[1] - old[0]), (new[1] - new[0]) / (old[1] - old[0])

    def __call__(self, arg: Any) -> Tensor:
        if isinstance(arg, StandIn):
            decline("a series of a series")
        offset, scale = self.mapparms()
        return self.basis.val(offset + scale * as_array(arg), self.coef)

    def _combine(self, *other: Any) -> Any:
        decline("arithmetic on series")

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __pow__ = __neg__ = _combine
    __array_ufunc__ = None

    def degree(self) -> int:
        return len(self.coef) - 1

    def deriv(self, m: int = 1) -> Series:
        return dataclasses.replace(self, coef=self.basis.der(self.coef, m, self.mapparms()[1]))


_POWERS = Basis("Polynomial", "poly", lambda k: (1, 0))
_CHEBYSHEV = Basis("Chebyshev", "cheb", lambda k: (2, 1) if k else (1, 0))
_LEGENDRE = Basis("Legendre", "leg", lambda k: ((2 * k + 1) / (k + 1), k / (k + 1)))
_BASES = {basis.name: basis for basis in (_POWERS, _CHEBYSHEV, _LEGENDRE)}

polyval, polyvander, polyder, Polynomial = _POWERS.val, _POWERS.vander, _POWERS.der, _POWERS.series
chebval, chebvander, chebder, Chebyshev = _CHEBYSHEV.val, _CHEBYSHEV.vander, _CHEBYSHEV.der, _CHEBYSHEV.series
legval, legvander, legder, Legendre = _LEGENDRE.val, _LEGENDRE.vander, _LEGENDRE.der, _LEGENDRE.series


@adopts(*[f"numpy.polynomial.{name}" for name in _BASES])
def _series(theirs: Any) -> Series:
    return Series(theirs.coef, theirs.domain, theirs.window, _BASES[type(theirs).__name__])
