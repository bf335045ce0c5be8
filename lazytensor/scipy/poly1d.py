"""`np.poly1d`, whose highest degree comes first."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from lazytensor import numpy as xp
from lazytensor.numpy.checks import required
from lazytensor.scipy.arguments import decline, sized, whole
from lazytensor.scipy.stand_ins import StandIn
from lazytensor.tensor.aliasing import read_only
from lazytensor.tensor.arguments import tensor
from lazytensor.tensor.tensor import Tensor

__all__ = ["poly1d"]


@dataclasses.dataclass
class Poly1d(StandIn):
    terms: Any

    def original(self) -> Any:
        return np.poly1d(self.terms)

    def original_class(self) -> Any:
        return np.poly1d

    @property
    def coeffs(self) -> Tensor:
        terms = tensor(self.terms)
        message = "poly1d would drop a leading zero, and a traced shape cannot depend on that. Use np.polyval"
        found = required(terms, (terms[0] != 0) | (len(terms) == 1), ValueError, message)
        return read_only(found, "it is a copy of the coefficients. Make a new poly1d")

    c = coef = coefficients = coeffs

    def __call__(self, val: Any) -> Any:
        if isinstance(val, StandIn):
            decline("a polynomial of a polynomial")
        return xp.polyval(self.terms, val)

    def deriv(self, m: int = 1) -> Poly1d:
        if not 0 <= whole(m) < len(self.terms):
            decline("this order")
        return Poly1d(
            tensor(self.terms) @ np.array([np.polyder(row, m) for row in np.eye(len(self.terms), dtype=int)])
        )

    def _combine(self, *other: Any) -> Any:
        decline("arithmetic on polynomials")

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __pow__ = __neg__ = _combine
    __getitem__ = __len__ = _combine


def poly1d(c_or_r: Any) -> Poly1d:
    if isinstance(c_or_r, StandIn) or sized(c_or_r).ndim != 1:
        decline("coefficients that are not a vector")
    return Poly1d(tensor(c_or_r))
