"""What `solve_ivp` returns."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

import numpy as np

from lazytensor import numpy as xp
from lazytensor.numpy.checks import required
from lazytensor.scipy.ode.stepping import Piece, value_of
from lazytensor.scipy.stand_ins import StandIn, named, static
from lazytensor.tensor.arguments import tensor
from lazytensor.tensor.effects import performed, text
from lazytensor.tensor.tensor import Tensor

_KEYS = "message", "success", "status", "t", "y", "sol", "t_events", "y_events", "nfev", "njev", "nlu"
_FAILED = "Required step size is less than spacing between numbers."
_FINISHED = "The solver successfully reached the end of the integration interval."


def _message(success: Any) -> str:
    return _FINISHED if success else _FAILED


@dataclasses.dataclass
class DenseOutput(StandIn):
    """The solution at any time, from a stack of the steps' pieces."""

    ts: Any
    pieces: Piece
    form: str = static()

    def original_class(self) -> Any:
        return named("scipy.integrate.OdeSolution")

    def original(self) -> Any:
        def value(step: int, t: Any) -> Any:
            terms = [x[step].reshape(-1, *[1] * np.ndim(t)) for x in self.pieces.terms]
            return value_of(
                Piece(self.pieces.origin[step], self.pieces.width[step], tuple(terms)), t, self.form
            )

        return self.original_class()(self.ts, [functools.partial(value, k) for k in range(len(self.ts) - 1)])

    def __call__(self, t: Any) -> Any:
        ts, t = tensor(self.ts), tensor(t)
        if t.ndim > 1:
            raise ValueError("`t` must be a float or a 1-D array.")
        sign = xp.where(ts[-1] < ts[0], -1.0, 1.0)
        step = xp.searchsorted(sign * ts[1:-1], sign * t, "right" if self.form == "newton" else "left")
        origin, width, *terms = (tensor(x)[step] for x in (*self.pieces[:2], *self.pieces.terms))
        return value_of(Piece(origin, width, tuple(x.T for x in terms)), t, self.form)


@dataclasses.dataclass
class Solution(StandIn):
    """With `t_eval`, the arrays have room for all of it, of which the first `reached` times are filled."""

    times: Any
    states: Any
    reached: Any
    success: Any
    nfev: Any
    njev: Any
    nlu: Any
    sol: DenseOutput | None

    t_events = y_events = None

    def original_class(self) -> Any:
        return named("scipy.optimize.OptimizeResult")

    def original(self) -> Any:
        found = self.original_class()({key: self[key] for key in _KEYS})
        found.update(
            success=bool(self.success), status=int(self.status), sol=self.sol and self.sol.original()
        )
        return found

    def _filled(self, values: Any) -> Any:
        """The check is made where the array is read, so that a test of `success` can guard it."""
        if self.reached is None:
            return values
        if not isinstance(values, Tensor):
            return values[..., : self.reached]
        message = f"solve_ivp stopped short of t_eval. {_FAILED} Test `success` before reading `t` or `y`"
        is_full = tensor(self.reached) == values.shape[-1]
        performed(required(is_full, is_full, RuntimeError, message))
        return values

    @property
    def t(self) -> Any:
        return self._filled(self.times)

    @property
    def y(self) -> Any:
        return self._filled(self.states)

    @property
    def status(self) -> Any:
        return self.success * 1 - 1

    @property
    def message(self) -> Any:
        return text(_message, self.success)

    def __getitem__(self, key: str) -> Any:
        if key not in _KEYS:
            raise KeyError(key)
        return getattr(self, key)
