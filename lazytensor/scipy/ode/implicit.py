"""What the stiff methods share: the Jacobian, and Newton's iteration with a matrix that is kept."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lazytensor import linalg
from lazytensor import numpy as xp
from lazytensor.functional.derive import stop_gradient
from lazytensor.functional.jacobians import jacobian
from lazytensor.functional.loops import while_loop
from lazytensor.scipy.ode.stepping import SAFETY, Method, count, rms
from lazytensor.tensor.arguments import tensor
from lazytensor.tensor.tensor import Tensor


class Iteration(NamedTuple):
    x: Tensor
    turns: Tensor
    change: Tensor  # the scaled size of the last correction
    rate: Tensor  # and its ratio to the one before
    converged: Tensor
    diverged: Tensor


class Implicit(Method):
    most_turns: int

    @property
    def has_fixed_jacobian(self) -> bool:
        return isinstance(self.problem.jacobian, Tensor)

    def jacobian(self, t: Tensor, y: Tensor) -> Tensor:
        """It only steers the iteration, so a derivative of the solution needs none of it."""
        given, (t, y) = self.problem.jacobian, stop_gradient((t, y))
        if given is None:
            found = jacobian(lambda y: self.problem.slope(t, y))(y)
        else:
            found = given if self.has_fixed_jacobian else given(t, y)
        # An infinite slope, as of a square root at 0, would stop every iteration.
        return tensor(stop_gradient(xp.where(xp.isfinite(found), found, 0.0)))

    @staticmethod
    def inverse(matrix: Tensor) -> Tensor:
        return linalg.inv(stop_gradient(matrix))

    def solved(self, correction: Callable[[Tensor], Tensor], x: Tensor, scale: Tensor) -> Iteration:
        """Correct `x`, and give up as soon as the rate shows that the turns that are left will not do."""

        def turn(last: Iteration) -> Iteration:
            step = correction(last.x)
            change, is_later = rms(step / scale), last.turns > 0
            rate = xp.where(is_later, change / last.change, 0.0)
            ahead = xp.power(rate, self.most_turns - last.turns) / (1 - rate) * change
            diverged = ~xp.isfinite(change) | (is_later & ((rate >= 1) | (ahead > tolerance)))
            converged = ~diverged & ((change == 0) | (is_later & (rate / (1 - rate) * change < tolerance)))
            return Iteration(last.x + step, last.turns + 1, change, rate, converged, diverged)

        def goes_on(last: Iteration) -> Tensor:
            return ~last.converged & ~last.diverged & (last.turns < self.most_turns)

        rtol, no = xp.min(self.problem.rtol), xp.zeros((), bool)
        tolerance = xp.maximum(10 * np.finfo(float).eps / rtol, xp.minimum(0.03, xp.sqrt(rtol)))
        found: Iteration = while_loop(
            goes_on, turn, Iteration(x, count(0), xp.ones(()), xp.zeros(()), no, no)
        )
        return found

    def safety(self, iteration: Iteration) -> Tensor:
        return SAFETY * (2 * self.most_turns + 1) / (2 * self.most_turns + iteration.turns)
