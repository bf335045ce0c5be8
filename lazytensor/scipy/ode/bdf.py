"""Shampine and Reichelt's numerical differentiation formulas, of orders 1 to 5, on backward differences."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lazytensor import numpy as xp
from lazytensor.functional.derive import stop_gradient
from lazytensor.functional.loops import cond
from lazytensor.scipy.ode.implicit import Implicit
from lazytensor.scipy.ode.stepping import LEAST_FACTOR, MOST_FACTOR, Counts, Piece, State, count, rms
from lazytensor.tensor.tensor import Tensor

_MAX_ORDER = 5
_ROWS = np.arange(_MAX_ORDER + 3)
_KAPPA = np.array([0, -0.1850, -1 / 9, -0.0823, -0.0415, 0, 0, 0])
_GAMMA = np.concatenate([[0], np.cumsum(1 / _ROWS[1:])])
_ALPHA, _ERROR = (1 - _KAPPA) * _GAMMA, _KAPPA * _GAMMA + 1 / (_ROWS + 1)


class _History(NamedTuple):
    differences: Tensor
    spacing: Tensor  # of the points that they are taken over
    order: Tensor
    equal_steps: Tensor
    is_resized: Tensor
    jacobian: Tensor
    wants_jacobian: Tensor
    is_current: Tensor  # the Jacobian has been computed for this step
    inverse: Tensor
    wants_inverse: Tensor


def _newton_basis(ratio: Any) -> Tensor:
    """Row `i` has the weight of difference `i` at the points that are `ratio` times as far apart."""
    rows = [xp.ones(len(_ROWS))]
    for i in range(1, len(_ROWS)):
        rows.append(rows[-1] * (i - 1 - ratio * _ROWS) / i)
    return xp.stack(rows)


def _respaced(differences: Tensor, order: Tensor, ratio: Tensor) -> Tensor:
    is_used = order >= np.maximum.outer(_ROWS, _ROWS)
    return xp.where(is_used, _newton_basis(ratio) @ _newton_basis(1.0), np.eye(len(_ROWS))).T @ differences


class BackwardDifferences(Implicit):
    error_order, most_turns, form = 1, 4, "newton"

    def begin(self, state: State, slope: Tensor) -> State:
        zero, no = xp.zeros_like(slope), xp.zeros((), bool)
        rows = [state.y, slope * state.size * self.problem.direction, *[zero] * (_MAX_ORDER + 1)]
        jacobian = self.jacobian(state.t, state.y)
        own = _History(
            xp.stack(rows), state.size, count(1), count(0), no, jacobian, no, no, xp.zeros_like(jacobian), ~no
        )
        return state._replace(
            piece=state.piece._replace(terms=(state.y, *[zero] * _MAX_ORDER)),
            counts=state.counts._replace(jacobians=count(not self.has_fixed_jacobian)),
            own=own,
        )

    def attempt(self, state: State, is_needed: Callable[[Tensor], Any]) -> State:
        own, (t, is_cut) = state.own, self.reach(state)
        h, order = t - state.t, own.order
        is_resized = own.is_resized | is_cut | (self.limited_size(state) != state.size)
        ratio = xp.where(own.spacing == 0, 1.0, abs(h) / own.spacing)
        respaces = is_resized | (t == self.problem.end)  # for the derivative by the end, even by a ratio of 1
        table = cond(respaces, lambda: _respaced(own.differences, order, ratio), lambda: own.differences)
        used = xp.where(order >= _ROWS[:, None], table, 0.0)
        predicted, alpha = used.sum(0), xp.take(_ALPHA, order)
        past, c = xp.sum(_GAMMA[:, None] * used, 0) / alpha, h / alpha

        jacobian = cond(own.wants_jacobian, lambda: self.jacobian(t, predicted), lambda: own.jacobian)
        inverts = own.wants_inverse | is_cut
        inverse = cond(inverts, lambda: self.inverse(xp.eye(len(past)) - c * jacobian), lambda: own.inverse)
        found = self.solved(
            lambda d: inverse @ (c * self.problem.slope(t, predicted + d) - past - d),
            xp.zeros_like(predicted),
            self.scale(predicted),
        )
        y, is_current = predicted + found.x, own.is_current | own.wants_jacobian | self.has_fixed_jacobian
        scale, safety = self.scale(y), self.safety(found)
        error = rms(xp.take(_ERROR, order) * found.x / scale)
        accepted, retries = found.converged & ~(error > 1), ~found.converged & ~is_current

        table = xp.where(accepted, _updated(table, order, found.x), table)
        equal_steps = xp.where(is_resized, 0, own.equal_steps) + accepted
        adapts = accepted & (equal_steps > order)
        best, growth = cond(
            adapts, lambda: _best_order(table, order, error, scale), lambda: (order, xp.ones(()))
        )
        shrink = xp.where(found.converged, xp.fmax(LEAST_FACTOR, safety * error ** (-1 / (order + 1))), 0.5)
        factor = xp.where(
            adapts, xp.minimum(MOST_FACTOR, safety * growth), xp.where(accepted | retries, 1.0, shrink)
        )
        own = _History(
            table, abs(h), best, equal_steps, adapts | ~(accepted | retries), jacobian, retries,
            is_current & ~accepted, inverse, adapts | ~found.converged,
        )  # fmt: skip
        terms = [xp.where(row <= best, table[row], 0.0) for row in range(_MAX_ORDER + 1)]
        slopes, jacobians, inverses = state.counts
        return State(
            xp.where(accepted, t, state.t),
            xp.where(accepted, y, state.y),
            abs(stop_gradient(h)) * factor,
            accepted,
            Piece(t, h, tuple(terms)),
            Counts(slopes + found.turns, jacobians + state.own.wants_jacobian, inverses + inverts),
            own,
        )


def _updated(table: Tensor, order: Tensor, correction: Tensor) -> Tensor:
    """The differences at the new point. The correction is that of the order after the one in use."""
    rows, total = [], correction
    for row in reversed(range(len(_ROWS))):
        total = total + xp.where(row <= order, table[row], 0.0)
        higher = xp.where(row == order + 2, correction - table[row - 1], table[row])
        rows.append(xp.where(row <= order + 1, total, higher))
    return xp.stack(rows[::-1])


def _best_order(table: Tensor, order: Tensor, error: Tensor, scale: Tensor) -> tuple[Tensor, Tensor]:
    """Of this order and its neighbours, the one that allows the longest step, and by what factor."""
    lower, higher = (rms(xp.take(_ERROR, order + k) * table[order + k + 1] / scale) for k in (-1, 1))
    errors = xp.stack(
        [xp.where(order > 1, lower, np.inf), error, xp.where(order < _MAX_ORDER, higher, np.inf)]
    )
    factors = errors ** (-1 / (order + np.arange(3)))
    return xp.clip(order + xp.argmax(factors) - 1, 1, _MAX_ORDER), xp.max(factors)
