"""Embedded Runge-Kutta pairs. The tableau is that of SciPy's class for the method."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from lazytensor import numpy as xp
from lazytensor.functional.derive import stop_gradient
from lazytensor.functional.loops import cond
from lazytensor.scipy.ode.stepping import (
    LEAST_FACTOR,
    MOST_FACTOR,
    SAFETY,
    Method,
    Piece,
    Problem,
    State,
    chosen,
    combined,
    count,
    squared,
)
from lazytensor.tensor.tensor import Tensor


class RungeKutta(Method):
    """Its own state is the slope at `t`, which is the last stage of one step and the first of the next."""

    def __init__(self, problem: Problem, tableau: Any) -> None:
        super().__init__(problem)
        self.tableau, self.error_order = tableau, tableau.error_estimator_order

    @property
    def degree(self) -> int:
        return int(self.tableau.P.shape[1])

    def begin(self, state: State, slope: Tensor) -> State:
        terms = (state.y, *[xp.zeros_like(state.y)] * self.degree)
        return state._replace(piece=state.piece._replace(terms=terms), own=slope)

    def _staged(self, state: State, h: Tensor, stages: list[Tensor], rows: Any, nodes: Any) -> list[Tensor]:
        for row, node in zip(rows, nodes, strict=True):
            y = state.y + combined(row, stages) * h
            stages = [*stages, self.problem.slope(state.t + float(node) * h, y)]
        return stages

    def attempt(self, state: State, is_needed: Callable[[Tensor], Any]) -> State:
        tableau, (t, _) = self.tableau, self.reach(state)
        h = t - state.t
        stages = self._staged(state, h, [state.own], tableau.A[1:], tableau.C[1:])
        y = state.y + h * combined(tableau.B, stages)
        stages.append(self.problem.slope(state.t + h, y))
        size = abs(stop_gradient(h))
        square = self._squared_error(stages, size, self.scale(state.y, y))
        accepted, factor = square < 1, SAFETY * square ** (-0.5 / (self.error_order + 1))
        most = xp.where(state.advanced, MOST_FACTOR, 1.0)
        size = size * xp.where(accepted, xp.minimum(most, factor), xp.fmax(LEAST_FACTOR, factor))
        # A piece is read only after an accepted step, so that of a rejected one does no harm.
        terms, extra = self._terms(state, h, y, stages, accepted & is_needed(t))
        counts = state.counts._replace(slopes=state.counts.slopes + len(stages) - 1 + extra)
        t, y, slope = chosen(accepted, (t, y, stages[-1]), (state.t, state.y, state.own))
        return State(t, y, size, accepted, Piece(state.t, h, (state.y, *terms)), counts, slope)

    def _squared_error(self, stages: list[Tensor], size: Tensor, scale: Tensor) -> Tensor:
        return squared(combined(self.tableau.E, stages) * size / scale) / len(stages[0])

    def _terms(self, state: State, h: Tensor, y: Tensor, stages: list[Tensor], needed: Tensor) -> Any:
        """The terms of the piece after the first, and how many more slopes they took."""
        return [h * combined(column, stages) for column in self.tableau.P.T], 0


class DormandPrince853(RungeKutta):
    """It blends two estimates of the error, and takes three more stages for a piece."""

    degree, form = 7, "alternating"

    def _squared_error(self, stages: list[Tensor], size: Tensor, scale: Tensor) -> Tensor:
        fine, coarse = (squared(combined(row, stages) / scale) for row in (self.tableau.E5, self.tableau.E3))
        blend = fine + 0.01 * coarse
        return xp.where(blend == 0, 0.0, size * size * fine * (fine / blend) / len(stages[0]))

    def _terms(self, state: State, h: Tensor, y: Tensor, stages: list[Tensor], needed: Tensor) -> Any:
        def higher() -> tuple[list[Tensor], Tensor]:
            more = self._staged(state, h, stages, tableau.A_EXTRA, tableau.C_EXTRA)
            return [h * combined(row, more) for row in tableau.D], count(len(more) - len(stages))

        tableau, rise = self.tableau, y - state.y
        terms, extra = cond(needed, higher, lambda: ([xp.zeros_like(y)] * len(tableau.D), count(0)))
        return [rise, h * stages[0] - rise, 2 * rise - h * (stages[-1] + stages[0]), *terms], extra
