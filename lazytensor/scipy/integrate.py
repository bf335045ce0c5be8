"""`scipy.integrate`: initial value problems, and integrals of samples."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from lazytensor import numpy as xp
from lazytensor import tree
from lazytensor.functional.derive import stop_gradient
from lazytensor.functional.loops import scan, unfold, while_loop
from lazytensor.numpy.checks import required
from lazytensor.scipy.arguments import decline, only, sized
from lazytensor.scipy.ode.bdf import BackwardDifferences
from lazytensor.scipy.ode.explicit import DormandPrince853, RungeKutta
from lazytensor.scipy.ode.radau import Radau
from lazytensor.scipy.ode.solution import DenseOutput, Solution
from lazytensor.scipy.ode.stepping import Method, Problem, State, value_of
from lazytensor.scipy.quadrature import cumulative_trapezoid, simpson, trapezoid
from lazytensor.scipy.stand_ins import StandIn, named
from lazytensor.tensor.arguments import tensor
from lazytensor.tensor.tensor import Tensor, is_written, node_of

__all__ = ["cumulative_trapezoid", "simpson", "solve_ivp", "trapezoid"]

_EXPLICIT = {"RK23": RungeKutta, "RK45": RungeKutta, "DOP853": DormandPrince853}
_LEAST_RTOL = 100 * float(np.finfo(float).eps)


def _real(value: Any) -> Tensor:
    return Tensor(node_of(tensor(value), np.dtype(float)))


def solve_ivp(
    fun: Callable[..., Any], t_span: Any, y0: Any, method: Any = "RK45", t_eval: Any = None,
    dense_output: bool = False, events: Any = None, vectorized: bool = False, args: Any = None, *,
    rtol: Any = 1e-3, atol: Any = 1e-6, first_step: Any = None, max_step: Any = np.inf, jac: Any = None,
) -> Solution:  # fmt: skip
    def slope(t: Tensor, y: Tensor) -> Tensor:
        found = tensor(fun(t, given := (y[:, None] if vectorized else y).copy(), *extra))
        if is_written(given):  # which in SciPy changes the solver's own state
            decline("a right-hand side that writes to y")
        found = found.ravel() if vectorized else found
        if found.shape not in ((), (1,), y.shape):
            raise ValueError(f"`fun` gives shape {found.shape}, but `y0` has shape {y.shape}")
        return xp.broadcast_to(xp.astype(found, y.dtype), y.shape).copy()

    def matrix(value: Any) -> Tensor:
        if isinstance(value, StandIn) or hasattr(value, "toarray"):
            value = value.toarray()
        if (found := _real(value)).shape != (len(y), len(y)):
            raise ValueError(
                f"`jac` is expected to have shape {(len(y), len(y))}, but actually has {found.shape}."
            )
        return found

    def jacobian(t: Tensor, y: Tensor) -> Tensor:
        return matrix(jac(t, y.copy(), *extra))

    names = [
        name for name in (*_EXPLICIT, "BDF", "Radau") if method in (name, named(f"scipy.integrate.{name}"))
    ]
    y, (start, end) = sized(y0), map(_real, t_span)
    y = xp.astype(y, complex if y.dtype.kind == "c" else float)
    only("events", events, None)
    if not names or y.ndim != 1 or {np.shape(rtol), np.shape(atol)} - {(), y.shape}:
        decline("this method, state or tolerance")
    [name], extra = names, () if args is None else tuple(args)
    if (jac is not None) if name in _EXPLICIT else (y.dtype.kind == "c"):
        decline("a Jacobian for an explicit method, or a complex state for an implicit one")
    times = None if t_eval is None else _checked_times(t_eval, start, end)

    finite = "All components of the initial state `y0` must be finite."
    y = required(y, xp.all(xp.isfinite(y)), ValueError, finite)
    rtol, atol, max_step = stop_gradient([_real(x) for x in (rtol, atol, max_step)])
    atol = required(atol, ~(atol < 0), ValueError, "`atol` must be positive.")
    max_step = required(max_step, ~(max_step <= 0), ValueError, "`max_step` must be positive.")
    if first_step is not None:
        first_step = _real(first_step)
        first_step = required(first_step, first_step > 0, ValueError, "`first_step` must be positive.")
        first_step = required(
            first_step, first_step <= abs(end - start), ValueError, "`first_step` exceeds bounds."
        )
    given = None if jac is None else jacobian if callable(jac) else matrix(jac)
    direction = xp.where(end < start, -1.0, 1.0)
    problem = Problem(slope, given, start, end, direction, xp.maximum(rtol, _LEAST_RTOL), atol, max_step)
    solver = _solver(name, problem)
    first = solver.first_state(y, first_step)
    if times is None or dense_output:
        return _at_each_step(solver, first, times, bool(dense_output))
    return _at_times(solver, first, times)


def _solver(name: str, problem: Problem) -> Method:
    theirs = named(f"scipy.integrate.{name}")
    if name in _EXPLICIT:
        return _EXPLICIT[name](problem, theirs)
    return BackwardDifferences(problem) if name == "BDF" else Radau(problem, theirs)


def _checked_times(t_eval: Any, start: Tensor, end: Tensor) -> Tensor:
    times = sized(t_eval)
    if times.ndim != 1:
        decline("t_eval that is not a vector")
    outside = (times < xp.minimum(start, end)) | (times > xp.maximum(start, end))
    times = required(times, ~xp.any(outside), ValueError, "Values in `t_eval` are not within `t_span`.")
    disordered = xp.where(end > start, times[1:] <= times[:-1], (end < start) & (times[1:] >= times[:-1]))
    return required(times, ~xp.any(disordered), ValueError, "Values in `t_eval` are not properly sorted.")


def _has_passed(problem: Problem, state: State, t: Tensor) -> Tensor:
    """Whether a step has been taken that ends at `t` or beyond."""
    has_stepped = (state.t != problem.start) | (problem.start == problem.end)
    return tensor(has_stepped & (problem.direction * (state.t - t) >= 0))


def _solution(
    problem: Problem, last: State, times: Tensor, rows: Tensor, fixed: bool, dense: Any
) -> Solution:
    reached = xp.sum(_has_passed(problem, last, times)) if fixed else None
    nfev, njev, nlu = (Tensor(node_of(x), weak=True) for x in last.counts)
    return Solution(times, rows.T, reached, last.t == problem.end, nfev, njev, nlu, dense)


def _at_times(solver: Method, first: State, times: Tensor) -> Solution:
    """Only the latest step is kept, so that memory does not grow with the number of steps."""

    def advance(state: State, goal: tuple[Tensor, Tensor]) -> tuple[State, Tensor]:
        def is_needed(end: Tensor) -> Tensor:
            return is_read & (problem.direction * (end - t) >= 0)

        t, is_read = goal
        state = while_loop(
            lambda state: ~_has_passed(problem, state, t) & solver.can_go_on(state),
            lambda state: solver.attempt(state, is_needed),
            state,
        )
        return state, value_of(state.piece, t, solver.form)

    problem = solver.problem
    goals = xp.concat([_real(times), problem.end[None]])  # the solver goes on to the end, and may yet fail
    last, rows = scan(advance, first, (goals, xp.arange(len(goals)) < len(times)))
    return _solution(problem, last, times, rows[:-1], True, None)


def _at_each_step(solver: Method, first: State, times: Tensor | None, is_dense: bool) -> Solution:
    def step(state: State) -> tuple[State, Any]:
        state = solver.attempt(state, lambda _: is_dense)
        return state, (state.advanced, state.t, state.y, state.piece if is_dense else None)

    problem = solver.problem
    last, (accepted, *stacks) = unfold(
        lambda state: (
            ((state.t != problem.end) | (state.counts.slopes == first.counts.slopes))
            & solver.can_go_on(state)
        ),
        step,
        first,
    )
    steps = xp.flatnonzero(accepted)
    ends, rows, pieces = tree.map(lambda stack: stack[steps], stacks)
    ends = xp.concat([first.t[None], ends])
    dense = DenseOutput(ends, pieces, solver.form) if is_dense else None
    if times is None or dense is None:
        return _solution(problem, last, ends, xp.concat([first.y[None], rows]), False, dense)
    return _solution(problem, last, times, dense(times).T, True, dense)
