"""The Radau IIA method of order 5, with Hairer and Wanner's estimate of the error and choice of step."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lazytensor import numpy as xp
from lazytensor.functional.derive import stop_gradient
from lazytensor.functional.loops import cond
from lazytensor.scipy.arguments import decline
from lazytensor.scipy.ode.implicit import Implicit
from lazytensor.scipy.ode.stepping import (
    LEAST_FACTOR,
    MOST_FACTOR,
    Counts,
    Piece,
    Problem,
    State,
    chosen,
    combined,
    count,
    rms,
    value_of,
)
from lazytensor.tensor.tensor import Tensor


class _Memory(NamedTuple):
    slope: Tensor
    jacobian: Tensor
    wants_jacobian: Tensor
    is_current: Tensor  # the Jacobian is that at the step's start
    inverses: tuple[Tensor, Tensor]
    wants_inverses: Tensor
    was_rejected: Tensor  # for its error, in this step
    proposed: Tensor  # the size first proposed for this step
    last_size: Tensor  # and for the last one, or NaN
    last_error: Tensor


class Radau(Implicit):
    """The stages are solved for in a basis that splits them into a real system and a complex one."""

    error_order, most_turns = 3, 6

    def __init__(self, problem: Problem, theirs: type) -> None:
        super().__init__(problem)
        self.tableau: Any = sys.modules[theirs.__module__]
        if not all(
            hasattr(self.tableau, name) for name in ("C", "E", "P", "T", "TI", "MU_REAL", "MU_COMPLEX")
        ):
            decline("Radau in this version of SciPy")

    def begin(self, state: State, slope: Tensor) -> State:
        n, no, unknown = len(slope), xp.zeros((), bool), xp.full((), np.nan)
        inverses = xp.zeros((n, n)), xp.zeros((2 * n, 2 * n))
        jacobian = self.jacobian(state.t, state.y)
        return state._replace(
            piece=state.piece._replace(terms=(state.y, *[xp.zeros_like(slope)] * 3)),
            counts=state.counts._replace(jacobians=count(not self.has_fixed_jacobian)),
            own=_Memory(slope, jacobian, no, ~no, inverses, ~no, no, state.size, unknown, unknown),
        )

    def _inverses(self, jacobian: Tensor, h: Tensor) -> tuple[Tensor, Tensor]:
        """Times `h`. The complex one acts on the real parts and then the imaginary ones."""
        one, mu = xp.eye(len(jacobian)), complex(self.tableau.MU_COMPLEX)
        real, imag = mu.real * one - h * jacobian, mu.imag * one
        pair = xp.concat([xp.concat([real, -imag], 1), xp.concat([imag, real], 1)])
        single = float(self.tableau.MU_REAL) * one - h * jacobian
        return stop_gradient(h * self.inverse(single)), stop_gradient(h * self.inverse(pair))

    def attempt(self, state: State, is_needed: Callable[[Tensor], Any]) -> State:
        def correction(w: Tensor) -> Tensor:
            rises = [combined(row, w) for row in tableau.T]
            slopes = [problem.slope(at, state.y + rise) for at, rise in zip(times, rises, strict=True)]
            f, mu = [combined(row, slopes) for row in tableau.TI], complex(tableau.MU_COMPLEX)
            pair = [
                f[1] - (mu.real * w[1] - mu.imag * w[2]) * rate,
                f[2] - (mu.real * w[2] + mu.imag * w[1]) * rate,
            ]
            single = inverses[0] @ (f[0] - float(tableau.MU_REAL) * rate * w[0])
            return xp.concat([single, inverses[1] @ xp.concat(pair)]).reshape(3, -1)

        problem, tableau, own, (t, _) = self.problem, self.tableau, state.own, self.reach(state)
        h = t - state.t
        times, rate = [state.t + h * float(node) for node in tableau.C], 1 / xp.where(h == 0, 1.0, h)
        jacobian = cond(own.wants_jacobian, lambda: self.jacobian(state.t, state.y), lambda: own.jacobian)
        inverses = cond(own.wants_inverses, lambda: self._inverses(jacobian, h), lambda: own.inverses)
        guesses = [value_of(state.piece, at, self.form) - state.y for at in times]
        found = self.solved(
            correction, xp.stack([combined(row, guesses) for row in tableau.TI]), self.scale(state.y)
        )
        rises = [combined(row, found.x) for row in tableau.T]
        y, is_current = state.y + rises[-1], own.is_current | own.wants_jacobian | self.has_fixed_jacobian

        scale, defect = self.scale(state.y, y), combined(tableau.E, rises) * rate
        rough = inverses[0] @ (own.slope + defect)
        refines = found.converged & own.was_rejected & (rms(rough / scale) > 1)
        error = cond(
            refines,
            lambda: rms(inverses[0] @ (problem.slope(state.t, state.y + rough) + defect) / scale),
            lambda: rms(rough / scale),
        )
        accepted, retries = found.converged & ~(error > 1), ~found.converged & ~is_current

        size = abs(stop_gradient(h))
        last_size = xp.where(self.limited_size(state) == state.size, own.last_size, np.nan)
        trend = xp.fmin(1.0, size / last_size * (own.last_error / error) ** 0.25)
        factor = self.safety(found) * trend * error**-0.25
        is_slow = (found.turns > 2) & (found.rate > 1e-3) & (not self.has_fixed_jacobian)
        keeps = accepted & ~is_slow & (factor < 1.2)
        factor = xp.where(accepted, xp.fmin(MOST_FACTOR, factor), xp.fmax(LEAST_FACTOR, factor))
        size = size * xp.where(keeps | retries, 1.0, xp.where(found.converged, factor, 0.5))

        wants_jacobian = retries | (accepted & is_slow)
        own = _Memory(
            cond(accepted, lambda: problem.slope(t, y), lambda: state.own.slope),
            jacobian, wants_jacobian, is_current & ~accepted, inverses, ~keeps,
            ~accepted & (own.was_rejected | found.converged),
            *chosen(accepted, (size, own.proposed, error), (own.proposed, last_size, own.last_error)),
        )  # fmt: skip
        piece = Piece(state.t, h, (state.y, *[combined(column, rises) for column in tableau.P.T]))
        t, y, piece = chosen(accepted, (t, y, piece), (state.t, state.y, state.piece))
        slopes, jacobians, factorisations = state.counts
        counts = Counts(
            slopes + 3 * found.turns + refines + accepted,
            jacobians + wants_jacobian,
            factorisations + 2 * state.own.wants_inverses,
        )
        return State(t, y, size, accepted, piece, counts, own)
