"""`scipy.optimize`: roots of functions of one variable. They are differentiated at the solution."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lazytensor import numpy as xp
from lazytensor.functional.derive import stop_gradient
from lazytensor.functional.loops import cond, while_loop
from lazytensor.numpy.checks import required
from lazytensor.scipy.arguments import decline, only, whole
from lazytensor.scipy.implicit import differentiable
from lazytensor.tensor.arguments import tensor
from lazytensor.tensor.tensor import Tensor, node_of

__all__ = ["bisect", "brentq", "newton"]

_LEAST_RTOL = 4 * float(np.finfo(float).eps)


def _number(value: Any) -> Tensor:
    x = tensor(value)
    if x.size != 1 or x.dtype.kind == "c":
        decline("a value that is not one real number")
    return xp.astype(x.reshape(()), float)[()]


def _as_python(x: Tensor) -> Tensor:
    return Tensor(node_of(x), weak=True)


def _bracketed(
    f: Callable[..., Any], args: Any, xtol: Any, rtol: Any
) -> tuple[Callable[[Tensor], Tensor], Tensor, Tensor]:
    def height(x: Tensor) -> Tensor:
        y = _number(f(_as_python(x), *(args if isinstance(args, tuple) else (args,))))
        return required(y, y == y, ValueError, "The function value is NaN; solver cannot continue.")

    xtol, rtol = _number(xtol), _number(rtol)
    xtol = required(xtol, xtol > 0, ValueError, "xtol too small")
    return height, xtol, required(rtol, rtol >= _LEAST_RTOL, ValueError, "rtol too small")


class _Point(NamedTuple):
    x: Tensor
    y: Tensor


def _chosen(condition: Tensor, yes: _Point, no: _Point) -> _Point:
    return _Point(xp.where(condition, yes.x, no.x), xp.where(condition, yes.y, no.y))


def _ends(height: Callable[[Tensor], Tensor], a: Any, b: Any) -> tuple[_Point, _Point]:
    a, b = (_Point(x, height(x)) for x in map(_number, (a, b)))
    differ = (a.y == 0) | (b.y == 0) | ((a.y < 0) != (b.y < 0))
    return _Point(required(a.x, differ, ValueError, "f(a) and f(b) must have different signs"), a.y), b


def _checked(x: Tensor, converged: Tensor, disp: bool, maxiter: int) -> Tensor:
    return (
        required(x, converged, RuntimeError, f"Failed to converge after {maxiter} iterations.") if disp else x
    )


class _Bracket(NamedTuple):
    """The root lies between `best` and `far`. `step` led to `best` from `last`, after `older`."""

    best: _Point
    last: _Point
    far: _Point
    step: Tensor
    older: Tensor
    tried: Tensor  # the latest point, which is the answer if the turns run out
    turns: Tensor

    def tidied(self) -> _Bracket:
        best, last, far, step, older, tried, turns = self
        crossed = (last.y != 0) & (best.y != 0) & ((last.y < 0) != (best.y < 0))
        far, gap = _chosen(crossed, last, far), best.x - last.x
        swaps = abs(far.y) < abs(best.y)
        points = _chosen(swaps, far, best), _chosen(swaps, best, last), _chosen(swaps, best, far)
        return _Bracket(*points, xp.where(crossed, gap, step), xp.where(crossed, gap, older), tried, turns)


def brentq(
    f: Callable[..., Any], a: Any, b: Any, args: Any = (), xtol: Any = 2e-12, rtol: Any = _LEAST_RTOL,
    maxiter: int = 100, full_output: bool = False, disp: bool = True,
) -> Tensor:  # fmt: skip
    """Brent's method: interpolation while that makes headway, and otherwise bisection."""

    def slack(state: _Bracket) -> Tensor:
        return tensor((xtol + rtol * abs(state.best.x)) / 2)

    def is_open(state: _Bracket) -> Tensor:
        return tensor((state.best.y != 0) & ~(abs(state.far.x - state.best.x) / 2 < slack(state)))

    def turn(state: _Bracket) -> _Bracket:
        (best, last, far, step, older, _, turns), least = state, slack(state)
        half, near_slope, far_slope = (
            (far.x - best.x) / 2,
            *[(p.y - best.y) / (p.x - best.x) for p in (last, far)],
        )
        quadratic = (
            -best.y * (far.y * far_slope - last.y * near_slope) / (far_slope * near_slope * (far.y - last.y))
        )
        guess = xp.where(last.x == far.x, -best.y * (best.x - last.x) / (best.y - last.y), quadratic)
        is_short = 2 * abs(guess) < xp.minimum(abs(older), 3 * abs(half) - least)
        trusts = (abs(older) > least) & (abs(best.y) < abs(last.y)) & is_short
        step, older = xp.where(trusts, guess, half), xp.where(trusts, step, half)
        x = best.x + xp.where(abs(step) > least, step, xp.where(half > 0, least, -least))
        return _Bracket(_Point(x, height(x)), best, far, step, older, x, turns + 1).tidied()

    only("full_output", full_output, False)
    (height, xtol, rtol), maxiter = _bracketed(f, args, xtol, rtol), whole(maxiter)
    if maxiter < 1:
        decline("no iterations")
    attached = differentiable(height, ())
    low, high = _ends(height, a, b)
    zero = xp.zeros(())
    first = _Bracket(_chosen(low.y == 0, low, high), low, low, zero, zero, zero, xp.zeros((), int)).tidied()
    found = while_loop(lambda state: is_open(state) & (state.turns < maxiter), turn, stop_gradient(first))
    converged = found.turns < maxiter
    x = xp.where(converged, found.best.x, found.tried)
    return _as_python(attached(_checked(x, converged, disp, maxiter)))


def bisect(
    f: Callable[..., Any], a: Any, b: Any, args: Any = (), xtol: Any = 2e-12, rtol: Any = _LEAST_RTOL,
    maxiter: int = 100, full_output: bool = False, disp: bool = True,
) -> Tensor:  # fmt: skip
    def turn(state: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        start, width, turns = state[0], state[1] / 2, state[2]
        x = start + width
        y = height(x)
        is_done = (y == 0) | (abs(width) < xtol + rtol * abs(x))
        return xp.where(is_done | ((y < 0) == (low.y < 0)), x, start), width, turns + 1, is_done

    only("full_output", full_output, False)
    (height, xtol, rtol), maxiter = _bracketed(f, args, xtol, rtol), whole(maxiter)
    if maxiter < 0:
        decline("a negative number of iterations")
    attached = differentiable(height, ())
    low, high = _ends(height, a, b)
    start = xp.where((high.y == 0) & (low.y != 0), high.x, low.x)
    first = start, high.x - low.x, xp.zeros((), int), (low.y == 0) | (high.y == 0)
    x, _, _, converged = while_loop(
        lambda state: ~state[3] & (state[2] < maxiter), turn, stop_gradient(first)
    )
    return _as_python(attached(_checked(x, converged, disp, maxiter)))


class _Search(NamedTuple):
    x: Tensor
    turns: Tensor
    converged: Tensor
    is_stuck: Tensor
    points: Any = None  # the secant method's two


def newton(
    func: Callable[..., Any], x0: Any, fprime: Any = None, args: Any = (), tol: Any = 1.48e-8,
    maxiter: int = 50, fprime2: Any = None, x1: Any = None, rtol: Any = 0.0, full_output: bool = False,
    disp: bool = True,
) -> Tensor:  # fmt: skip
    """The secant method, Newton's with `fprime`, and Halley's with `fprime2` too."""

    def bound(function: Any) -> Any:
        def value(x: Tensor) -> Tensor:
            y = tensor(function(x.copy()[()], *args))
            if y.dtype.kind == "c" or np.broadcast_shapes(y.shape, x.shape) != x.shape:
                decline("a function with complex values, or more of them than x0 has")
            return xp.broadcast_to(xp.astype(y, float), x.shape)

        return function and value

    only("full_output", full_output, False)
    start, maxiter, tol = tensor(x0), whole(maxiter), _number(tol)
    if maxiter < 1 or start.dtype.kind == "c" or start.dtype == np.float32 or start.size == 0:
        decline("this start, or no iterations")
    start, tol = xp.astype(start, float), required(tol, tol > 0, ValueError, "tol too small")
    height, slope, bend = map(bound, (func, fprime, fprime2))
    attached = differentiable(height, start.shape)
    if start.size > 1:
        return attached(_many_roots(height, slope, bend, start, tol, maxiter))

    def is_close(x: Tensor, before: Tensor) -> Tensor:
        return xp.all(abs(x - before) <= tol + rtol * abs(before))

    def tangent_turn(state: _Search) -> _Search:
        def moved() -> _Search:
            rate = slope(state.x)
            step, is_flat = y / rate, xp.all(rate == 0)
            if bend:
                share = step * bend(state.x) / rate / 2
                step = xp.where(abs(share) < 1, step / (1 - share), step)
            x = xp.where(is_flat, state.x, state.x - step)
            return _Search(x, state.turns + 1, ~is_flat & is_close(x, state.x), is_flat)

        y = height(state.x)
        found: _Search = cond(xp.all(y == 0), lambda: state._replace(converged=~no), moved)
        return found

    def secant_turn(state: _Search) -> _Search:
        old, new = state.points
        lower, higher = _chosen(abs(new.y) > abs(old.y), old, new), _chosen(abs(new.y) > abs(old.y), new, old)
        is_flat, share = xp.all(old.y == new.y), lower.y / higher.y
        x = xp.where(is_flat, (old.x + new.x) / 2, (lower.x - share * higher.x) / (1 - share))
        converged = xp.where(is_flat, xp.all(old.x == new.x), is_close(x, new.x))
        y = cond(converged | is_flat, lambda: new.y, lambda: height(x))
        return _Search(x, state.turns + 1, converged, is_flat, (new, _Point(x, y)))

    no, points = xp.zeros((), bool), None
    if not slope:
        second = start * (1 + 1e-4)
        second = second + xp.where(second >= 0, 1e-4, -1e-4) if x1 is None else _number(x1) + 0 * start
        second = required(second, second != start, ValueError, "x1 and x0 must be different")
        a, b = _Point(start, height(start)), _Point(second, height(second))
        points = _chosen(abs(b.y) < abs(a.y), b, a), _chosen(abs(b.y) < abs(a.y), a, b)
    found = while_loop(
        lambda state: ~state.converged & ~state.is_stuck & (state.turns < maxiter),
        tangent_turn if slope else secant_turn,
        stop_gradient(_Search(start, xp.zeros((), int), no, no, points)),
    )
    x = found.x
    if disp:
        message = "Derivative was zero." if slope else "The secant is level."
        x = required(x, found.converged | ~found.is_stuck, RuntimeError, f"{message} Failed to converge.")
    return attached(_checked(x, found.converged, disp, maxiter))[()]


def _many_roots(height: Any, slope: Any, bend: Any, start: Tensor, tol: Tensor, maxiter: int) -> Tensor:
    """All the elements move until the last has settled. Only if none does is that an error."""

    def tangent_turn(state: _Search) -> _Search:
        y, rate = height(state.x), slope(state.x)
        step = y / rate
        step = step / (1 - 0.5 * step * bend(state.x) / rate) if bend else step
        step = xp.where((rate != 0) & xp.any(y != 0), step, 0.0)
        is_flat = (rate == 0) & xp.any(y != 0)
        return _Search(state.x - step, state.turns + 1, ~(abs(step) >= tol), is_flat)

    def secant_turn(state: _Search) -> _Search:
        old, new = state.points
        is_flat = old.y == new.y
        step = new.y * (new.x - old.x) / (new.y - old.y)
        x = xp.where(is_flat, xp.where(state.is_stuck, old.x, (old.x + new.x) / 2), new.x - step)
        converged = is_flat | ~(abs(step) >= tol)
        y = cond(xp.all(converged), lambda: new.y, lambda: height(x))
        return _Search(x, state.turns + 1, converged, state.is_stuck | is_flat, (new, _Point(x, y)))

    no, points = xp.zeros(start.shape, bool), None
    if not slope:
        nudge = float(np.finfo(float).eps) ** 0.33
        second = start * (1 + nudge) + xp.where(start >= 0, nudge, -nudge)
        points = _Point(start, height(start)), _Point(second, height(second))
    found = while_loop(
        lambda state: ~xp.all(state.converged) & (state.turns < maxiter),
        tangent_turn if slope else secant_turn,
        stop_gradient(_Search(start, xp.zeros((), int), no, no, points)),
    )
    return required(
        found.x, xp.any(found.converged), RuntimeError, f"all failed to converge after {maxiter} iterations"
    )
